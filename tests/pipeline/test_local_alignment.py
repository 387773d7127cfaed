import cv2
import numpy as np
import pytest

from plantweb.geometry.polyline import find_nearest_on_polyline
from plantweb.pipeline.local_alignment import align_centerline

ROWS = np.arange(50.0, 550, 5)
ROOT = np.column_stack([200 + 15 * np.sin(ROWS / 25), ROWS])


def draw_root(centerline, width_px):
    image = np.random.default_rng(len(centerline)).normal(170, 2, (1300, 900)).astype(np.uint8)
    return cv2.polylines(image, [centerline.round().astype(np.int32)], False, 120, width_px, cv2.LINE_AA)


@pytest.mark.parametrize("width_px", [2, 7])
def test_align_centerline_removes_error_of_affine_map_on_shorter_root(width_px):
    matrix = np.array([[2.0, 0, 30], [0, 2, -10]])
    expected = (ROOT * 2 + [30, -10] + [14, -10] + np.outer(ROWS / 50, [1, 0]))[:70]
    aligned = align_centerline(ROOT, draw_root(ROOT, width_px), draw_root(expected, 2 * width_px), matrix, width_px)
    assert np.percentile(find_nearest_on_polyline(expected, aligned)[0], 90) < 3 + width_px / 2


def test_align_centerline_applies_only_the_map_on_blank_image():
    aligned = align_centerline(ROOT, draw_root(ROOT, 2), np.full((1300, 900), 170, np.uint8), np.eye(2, 3), 2)
    assert find_nearest_on_polyline(aligned, ROOT)[0].max() < 0.01

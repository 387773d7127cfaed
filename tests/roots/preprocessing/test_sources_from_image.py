import cv2
import numpy as np
import pytest

from plantweb.roots.preprocessing.sources_from_image import detect_sources_in_image


def draw_seedling(image, x, *, lean=0, seed_intensity=90):
    """Draw a shoot, a seed of `seed_intensity` and three straight roots that start at (x, 200)."""
    cv2.line(image, (x + lean, 80), (x, 170), 200, 7)
    cv2.ellipse(image, (x, 180), (11, 22), 0, 0, 360, seed_intensity, -1)
    for offset_x, offset_y in ((-70, 200), (35, 300), (80, 180)):
        cv2.line(image, (x, 200), (x + offset_x, 200 + offset_y), 180, 3)
    return image


def detect_sources(image):
    return detect_sources_in_image(cv2.GaussianBlur(image, (0, 0), 0.8))


@pytest.mark.parametrize("seed_intensity", [70, 200])
def test_detect_sources_finds_seed_bottom_above_straight_roots(seed_intensity):
    image = np.zeros((600, 600), np.uint8)
    for x, lean in ((130, 0), (300, -30), (470, 20)):
        draw_seedling(image, x, lean=lean, seed_intensity=seed_intensity)
    assert detect_sources(image) == pytest.approx([130 + 200j, 300 + 200j, 470 + 200j], abs=10)


def test_detect_sources_ignores_line_that_joins_root():
    image = draw_seedling(np.zeros((600, 600), np.uint8), 300)
    cv2.line(image, (380, 190), (307, 260), 180, 3)
    assert detect_sources(image) == pytest.approx([300 + 200j], abs=10)


def test_detect_sources_ignores_dense_laterals():
    image = np.zeros((600, 600), np.uint8)
    cv2.ellipse(image, (300, 135), (60, 25), 0, 0, 360, 70, -1)
    for y in range(105, 150, 6):
        cv2.polylines(image, [np.array([(230, y + 20), (300, y), (370, y + 20)])], False, 150)
    cv2.polylines(image, [np.array([(300, 100), (300, 250), (330, 400), (320, 550)])], False, 180, 2)
    assert detect_sources(image) == pytest.approx([300 + 100j], abs=10)


def test_detect_sources_finds_nothing_in_blank_image():
    assert not len(detect_sources(np.zeros((600, 600), np.uint8)))

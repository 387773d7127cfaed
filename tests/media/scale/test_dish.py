"""`detect_dish` on drawn outlines."""

import cv2
import numpy as np
import pytest

from plantweb.media.scale.dish import detect_dish

POINTS = np.add(*np.meshgrid(np.arange(960) - 500, 1j * (np.arange(720) - 350)))


def draw_rims(distances_px):
    """Draw a lid's and a base's rim, given each pixel's signed distance from the outer one."""
    is_rim = (abs(distances_px + 2) < 2) | (abs(distances_px + 16) < 2)
    image = np.where(is_rim, 70, 170) + np.random.default_rng(0).normal(0, 4, is_rim.shape)
    return cv2.GaussianBlur(image, (0, 0), 1).astype(np.uint8)


def draw_box(width_px, height_px, corner_radius_px, angle_deg=0):
    points = POINTS * np.exp(1j * np.radians(angle_deg))
    x, y = abs(points.real) - width_px / 2 + corner_radius_px, abs(points.imag) - height_px / 2 + corner_radius_px
    return draw_rims(np.hypot(x.clip(0), y.clip(0)) + np.maximum(x, y).clip(max=0) - corner_radius_px)


@pytest.mark.parametrize(
    ("image", "shape", "width_px"),
    [
        (draw_rims(abs(POINTS) - 310), "round", 620),
        (draw_rims(abs(POINTS) - 170), "round", 340),
        (draw_box(560, 560, 60), "square", 560),
        (draw_box(450, 450, 40, 17), "square", 450),
    ],
)
def test_detect_dish_measures_outer_rim(image, shape, width_px):
    outline = detect_dish(image)
    assert outline.shape == shape
    assert abs(outline.end - outline.start) == pytest.approx(width_px, rel=0.02)
    assert (outline.start + outline.end) / 2 == pytest.approx(500 + 350j, abs=5)


@pytest.mark.parametrize(
    "image",
    [
        pytest.param(draw_box(560, 560, 0), id="sheet of paper"),
        pytest.param(draw_box(700, 500, 50), id="tray"),
        pytest.param(draw_rims(np.hypot(POINTS.real, POINTS.imag * 1.3) - 300), id="oblique view"),
        pytest.param(draw_rims(abs(POINTS - 300j) - 300), id="partly outside"),
        pytest.param(draw_rims(np.minimum(POINTS.real % 120, POINTS.imag % 120) - 4), id="grid"),
        pytest.param(np.zeros((1, 900), np.uint8), id="one row"),
        pytest.param(np.zeros((300, 400), np.uint8), id="blank"),
    ],
)
def test_detect_dish_rejects_other_outlines(image):
    assert detect_dish(image) is None

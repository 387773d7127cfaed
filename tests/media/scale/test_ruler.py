"""`detect_ruler` on drawn rulers, and on drawn patterns that are not millimeter scales."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from plantweb.media.scale.ruler import detect_ruler
from plantweb.synthetic.rulers import RulerStyle, draw_ruler

MILLIMETERS = RulerStyle()
Y, X = np.mgrid[:360, :480]
BACKGROUND = np.full(X.shape, 90, np.uint8)


def degrade_image(image):
    noisy = cv2.GaussianBlur(image, (0, 0), 0.8) + np.random.default_rng(0).normal(0, 3, image.shape)
    return cv2.imdecode(cv2.imencode(".jpg", noisy.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 0)


def detect_drawn_ruler(style, spacing_px, angle_deg=20, background=BACKGROUND):
    return detect_ruler(degrade_image(draw_ruler(background, style, (240, 180), spacing_px, angle_deg)))


@pytest.mark.parametrize(
    ("style", "spacing_px", "angle_deg"),
    [
        (MILLIMETERS, 3.0, 0),
        (MILLIMETERS, 3.4, 45),
        (MILLIMETERS, 6.7, 90),
        (replace(MILLIMETERS, ink_level=220, body_level=40), 4.1, 203),
        (replace(MILLIMETERS, tick_count=17, first_tick=118), 4.1, 3),
        (replace(MILLIMETERS, tick_count=22), 18.0, 170),
        (replace(MILLIMETERS, tick_count=130), 3.3, 12),
        (replace(MILLIMETERS, ticks_per_numeral=None), 5.0, 300),
        (replace(MILLIMETERS, tick_lengths={1: 3, 5: 5}), 5.0, 135),  # only the numerals mark the centimeters
    ],
)
def test_detect_ruler_measures_tick_spacing(style, spacing_px, angle_deg):
    assert detect_drawn_ruler(style, spacing_px, angle_deg).spacing_px == pytest.approx(spacing_px, rel=0.01)


def test_detect_ruler_ends_on_centimeter_ticks():
    span = detect_drawn_ruler(replace(MILLIMETERS, first_tick=7), 8, 0)
    first_tick_x = 240 + (2 - 43 / 2) * 8
    ticks = [7 + (end.real - first_tick_x) / 8 for end in (span.start, span.end)]
    assert sorted(ticks) == pytest.approx([10, 40], abs=0.1)


def test_detect_ruler_skips_half_millimeters():
    style = RulerStyle(80, {1: 3, 2: 5, 10: 7, 20: 9}, ticks_per_numeral=20)
    assert detect_drawn_ruler(style, 4).spacing_px == pytest.approx(8, rel=0.01)


def test_detect_ruler_reads_ticks_with_reversed_contrast():
    style = RulerStyle(tick_lengths={1: 3, 5: 5.5, 10: 7}, tick_width=0.5)
    image = draw_ruler(np.full((480, 960), 90, np.uint8), style, (478, 240), 16)
    defocused = cv2.blur(image, (23, 9))  # wider than the spacing, which makes the gaps darker than the ticks
    span = detect_ruler(cv2.resize(defocused, (132, 66), interpolation=cv2.INTER_AREA))
    assert span.spacing_px == pytest.approx(2.2, rel=0.01)


def test_detect_ruler_finds_ruler_on_fabric():
    fabric = (110 + 50 * np.sin(X * 1.3) + 30 * np.sin(Y * 1.3)).astype(np.uint8)
    assert detect_drawn_ruler(MILLIMETERS, 6, 30, fabric).spacing_px == pytest.approx(6, rel=0.01)


@pytest.mark.parametrize("spacing_px", [4, 10, 11.6])
@pytest.mark.parametrize(
    ("tick_lengths", "ticks_per_numeral"),
    [
        pytest.param({1: 2, 5: 3.5}, 5, id="2 mm"),
        pytest.param({1: 1.5, 2: 3}, None, id="5 mm"),
        pytest.param({1: 0.6, 5: 1.1, 10: 1.8}, 10, id="cm"),
        pytest.param({1: 2, 2: 3, 4: 4, 8: 5, 16: 6}, 16, id="1/16 inch"),
        pytest.param({1: 2, 4: 3, 8: 4}, 8, id="1/8 inch"),
        pytest.param({1: 1.6, 5: 2.4, 10: 3.2}, 10, id="1/10 inch"),
        pytest.param({1: 2, 5: 2.8, 10: 3.6}, 10, id="1/10 inch with long ticks"),
        pytest.param({1: 4}, None, id="comb"),
    ],
)
def test_detect_ruler_rejects_other_scales(tick_lengths, ticks_per_numeral, spacing_px):
    assert detect_drawn_ruler(RulerStyle(48, tick_lengths, ticks_per_numeral=ticks_per_numeral), spacing_px) is None


@pytest.mark.parametrize(
    "pattern",
    [
        pytest.param(128 + 90 * np.sin(X + Y / 3), id="stripes"),
        pytest.param(128 + 90 * np.sin(X) * np.sin(Y), id="fabric"),
        pytest.param(
            230 - sum(50 * ((X % period == 0) | (Y % period == 0)) for period in (5, 25, 50)), id="graph paper"
        ),
        pytest.param(np.random.default_rng(1).integers(0, 256, X.shape), id="noise"),
        pytest.param(np.where(np.random.default_rng(2).integers(170, 200, 480) > Y, X % 5 * 60, 0), id="fringe"),
    ],
)
def test_detect_ruler_rejects_periodic_texture(pattern):
    assert detect_ruler(degrade_image(pattern.astype(np.uint8))) is None


@pytest.mark.parametrize("shape", [(1, 1), (31, 500), (32, 32), (200, 200)])
def test_detect_ruler_accepts_blank_image(shape):
    assert detect_ruler(np.zeros(shape, np.uint8)) is None


def test_detect_ruler_rejects_rulers_that_disagree():
    near_ruler = draw_ruler(BACKGROUND, MILLIMETERS, (240, 100), 7)
    assert detect_ruler(degrade_image(draw_ruler(near_ruler, MILLIMETERS, (240, 260), 5))) is None
    assert detect_ruler(degrade_image(draw_ruler(near_ruler, MILLIMETERS, (240, 260), 7)))


def test_detect_ruler_rejects_strong_perspective():
    image = draw_ruler(BACKGROUND, replace(MILLIMETERS, tick_count=70), (240, 180), 6)
    homography = np.array([[1.3, 0, 0], [0.2, 1, 0], [0.0012, 0, 1]])
    assert detect_ruler(degrade_image(cv2.warpPerspective(image, homography, (480, 360)))) is None

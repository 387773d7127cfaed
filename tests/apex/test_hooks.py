import cv2
import numpy as np
import pytest

from plantweb.apex.hooks import attach_hook, trace_hook
from plantweb.apex.windows import RegisteredFrame
from plantweb.geometry.polyline import compute_complex_arc_lengths, resample_complex_polyline
from plantweb.media.array_frames import ArrayFrames
from plantweb.synthetic.drawing import fill_polygon, make_band_outline, make_ellipse_outline

RADIUS_PX = 20
LIMB = np.linspace(150 + 290j, 150 + 100j, 100)
HOOK = np.r_[LIMB, 162 + 100j - 12 * np.exp(1j * np.linspace(0.1, 3, 30)), np.linspace(174 + 100j, 174 + 116j, 9)]
SHORTCUT = resample_complex_polyline(np.array([LIMB[0], 150 + 165j, HOOK[-1]]), 32)
COLORS = {"silhouette": ((30, 30, 30), (110, 110, 110)), "lit": ((190, 220, 90), (25, 20, 40))}


def draw_seedling(centerline, cotyledons, colors, rotation=1):
    image = np.full((300, 300, 3), colors[1], np.uint8)
    for outline in (make_band_outline(centerline, np.full(len(centerline), 7)), *cotyledons):
        fill_polygon(image, rotate_points(outline, rotation), colors[0])
    return RegisteredFrame(ArrayFrames([cv2.GaussianBlur(image, (0, 0), 1.2)])[0], (300, 300))


def rotate_points(points, rotation):
    return (points - (150 + 150j)) * rotation + 150 + 150j


@pytest.mark.parametrize("rotation", [1, np.exp(0.6j), -1j])
@pytest.mark.parametrize("colors", COLORS.values(), ids=COLORS)
def test_stem_goes_around_a_hook_whose_cotyledon_touches_it(colors, rotation):
    frame = draw_seedling(HOOK, [make_ellipse_outline(168 + 142j, 28j, 0.45)], colors, rotation)
    shortcut, expected = rotate_points(SHORTCUT, rotation), rotate_points(HOOK, rotation)
    stem = attach_hook(shortcut, trace_hook(frame, shortcut, RADIUS_PX))
    assert compute_complex_arc_lengths(stem)[-1] == pytest.approx(compute_complex_arc_lengths(HOOK)[-1], rel=0.04)
    assert np.abs(stem[:, None] - expected).min(1).max() < 5
    assert stem[[0, -1]] == pytest.approx(shortcut[[0, -1]])


@pytest.mark.parametrize(
    "cotyledons",
    [
        [],
        [make_ellipse_outline(150 + 85j, 25j, 0.7)],
        [make_ellipse_outline(150 + 95j + 28 * side, 28 * side, 0.45) for side in (1 - 0.3j, -1 - 0.3j)],
    ],
    ids=["bare", "bud", "open cotyledons"],
)
def test_straight_shoot_has_no_hook(cotyledons):
    assert trace_hook(draw_seedling(LIMB, cotyledons, COLORS["lit"]), LIMB, RADIUS_PX) is None


def test_stem_without_contrast_has_no_hook():
    assert trace_hook(draw_seedling(HOOK, [], ((90,) * 3,) * 2), SHORTCUT, RADIUS_PX) is None

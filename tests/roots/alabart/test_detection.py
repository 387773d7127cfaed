import cv2
import numpy as np
import pytest

from plantweb.geometry.masks import label_components
from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.roots.alabart.detection import detect_root_tips
from plantweb.roots.preprocessing.scan_series import Scan
from plantweb.roots.preprocessing.segmentation import compute_superpixels

PRIMARY = (200, 20), (200, 560)


def draw_mask(lines):
    mask = np.zeros((600, 600), np.uint8)
    for line in lines:
        cv2.polylines(mask, [np.array(line)], False, 1, 3)
    return mask.view(bool)


def detect_tips(roots, rig=(), **settings):
    foreground = draw_mask([*roots, *rig])
    scan = Scan(0, False, foreground, foreground, foreground, draw_mask(rig), np.array([200 + 20j]), np.eye(3))
    return detect_root_tips(scan, **settings)


def test_compute_superpixels_keeps_thin_line_connected():
    line = cv2.line(np.zeros((101, 101), np.uint8), (3, 0), (60, 100), 1).view(bool)
    for block_size in (2, 5):
        labels, _ = label_components(cells := compute_superpixels(line, block_size))
        assert labels.max() == 1 and cells[0].any() and cells[-1].any()


def test_detect_root_tips_classifies_by_angle_and_shared_path():
    tips = detect_tips([PRIMARY, [(200, 20), (80, 260)], [(200, 300), (260, 350)]])
    assert [(tip.root_class, tip.parent) for tip in tips] == [("primary", None), ("lateral", 0), ("seminal", 0)]
    np.testing.assert_allclose([tip.position for tip in tips], [200 + 560j, 260 + 350j, 80 + 260j], atol=3)
    assert compute_complex_arc_lengths(tips[1].path[tips[1].fork_index :])[-1] == pytest.approx(78, abs=6)
    assert [tip.root_class for tip in detect_tips([[(200, 20), (500, 300)]])] == ["seminal"]


def test_path_crosses_rig_bar_without_following_it():
    detour = [(200, 20), (420, 60), (300, 120), (240, 260)]
    tips = detect_tips([PRIMARY, detour, [(450, 200), (450, 230)]], rig=[[(0, 200), (599, 200)]])
    assert len(tips) == 2
    assert tips[1].path.real.max() > 400 and abs(tips[1].position - (240 + 260j)) < 3


@pytest.mark.parametrize(
    ("extra_polyline", "rig"),
    [
        ([(200, 100), (300, 200)], [[(0, 200), (599, 200)]]),  # ends on the rig
        ([(200, 20), (207, 24)], []),  # part of the base
        ([(200, 300), (203, 302)], []),  # a rough edge
        ([(200, 100), (240, 150), (200, 200)], []),  # the far side of a loop
        ([(200, 20), (200, 0)], []),  # the shoot
    ],
)
def test_detect_root_tips_rejects_false_tips(extra_polyline, rig):
    assert len(detect_tips([PRIMARY, extra_polyline], rig)) == 1


def test_tip_just_above_another_root_requires_window_beyond_tip():
    roots = [PRIMARY, [(200, 300), (260, 300)], [(200, 307), (320, 307)]]
    assert len(detect_tips(roots)) == 2
    assert len(detect_tips(roots, grows_downward=False)) == 3

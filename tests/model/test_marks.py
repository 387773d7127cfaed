from dataclasses import replace

import pytest

from plantweb.model.marks import edit_tips, map_points
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point
from plantweb.pipeline.source_frames import convert_source_frames

FIRST, SECOND, NEW = Point(10, 10), Point(20, 20), Point(30, 30)
KEYFRAMES = (Point(21, 21, 4), Point(22, 22, 5), Point(23, 23, 8))
SETUP = Setup(tips=(FIRST, SECOND), keyframes=((), KEYFRAMES), target_kinds=("apex", "point"))


@pytest.mark.parametrize(
    ("tips", "expected_keyframes", "expected_kinds"),
    [
        ((SECOND,), (KEYFRAMES,), ("point",)),
        ((FIRST,), (), ("apex",)),
        ((SECOND, FIRST), (KEYFRAMES, ()), ("point", "apex")),
        ((FIRST, SECOND, NEW), ((), KEYFRAMES, ()), ("apex", "point", "auto")),
        ((FIRST, NEW), ((), KEYFRAMES), ("apex", "point")),
        ((FIRST, Point(30, 30, 5)), ((), KEYFRAMES[::2]), ("apex", "point")),
        ((NEW,), (), ()),
        ((), (), ()),
    ],
)
def test_edit_tips_keeps_settings_with_their_tip(tips, expected_keyframes, expected_kinds):
    assert edit_tips(SETUP, tips) == Setup(tips=tips, keyframes=expected_keyframes, target_kinds=expected_kinds)


def test_map_points_sorts_keyframes_and_maps_fixed_point():
    setup = map_points(replace(SETUP, fixed_point=Point(1, 2, 3)), lambda point: replace(point, frame=9 - point.frame))
    assert setup.keyframes == ((), (Point(23, 23, 1), Point(22, 22, 4), Point(21, 21, 5)))
    assert setup.fixed_point == Point(1, 2, 6)


def test_convert_source_frames_merges_keyframes_in_repeats_but_keeps_clip_indices():
    clip = Clip(100, 100, 10, None, None, "ab", source_frames=tuple(range(0, 30, 3)))
    setup = replace(SETUP, fixed_point=Point(1, 2, 7))
    converted = convert_source_frames(setup, clip)
    assert converted.keyframes == ((), (Point(21, 21, 1), Point(23, 23, 2)))
    assert convert_source_frames(setup, clip, has_clip_indices=True) == replace(setup, fixed_point=Point(1, 2, 2))

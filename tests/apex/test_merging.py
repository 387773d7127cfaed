import numpy as np

from plantweb.apex.checks import check_registration, find_collisions
from plantweb.apex.merging import Track, interpolate_gaps, merge_runs
from plantweb.apex.runs import Run
from plantweb.apex.tip_tracker import Observation
from plantweb.model.tracks import Point


def make_run(start, end, positions):
    observations = [
        Observation(complex(x), measurement=complex(x), probability=1, visibility=1, apex_probability=0.8)
        for x in positions
    ]
    return Run(0, Point(positions[0], 0, start), end, "apex", 5, observations=observations)


def test_short_gaps_are_interpolated_and_long_or_unbounded_gaps_are_lost():
    positions = np.array([np.nan, 0, np.nan, 10, *[np.nan] * 6, 50, np.nan], complex)
    positions, statuses = interpolate_gaps(Track(positions, np.where(positions == 10, 0.3, 1)))
    assert statuses.tolist() == ["lost", "tracked", "interpolated", "doubtful", *["lost"] * 6, "tracked", "lost"]
    assert np.allclose(positions[1:4], [0, 5, 10])
    assert np.isnan(positions[statuses == "lost"]).all()


def test_run_that_reaches_the_other_keyframe_replaces_one_that_is_stuck():
    expected = 10.0 * np.arange(11)
    stuck, arriving = make_run(0, 10, np.minimum(expected, 30)), make_run(10, 0, expected[::-1])
    assert np.allclose(merge_runs([stuck, arriving], 11, 5).positions, expected)


def test_tracks_collide_only_if_they_were_marked_apart():
    positions = np.array([[0, 0, 0], [50, 2, 50], [3j, 3j, 3j]])
    assert find_collisions(positions[:2], [5, 5], [0, 0]).tolist() == [[False, True, False]] * 2
    assert not find_collisions(positions[::2], [5, 5], [0, 0]).any()


def test_unregistered_frames_give_a_warning():
    [finding] = check_registration(np.array([True, False, False, True]))
    assert finding.is_warning and finding.frame_ranges == ((1, 2),)
    assert not list(check_registration(np.ones(4, bool)))

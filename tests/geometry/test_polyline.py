import numpy as np
import pytest
from pytest import approx

from plantweb.geometry.junctions import connect_to_parent, find_branch_point, join_polylines
from plantweb.geometry.polyline import (
    compute_angle_between_deg,
    compute_arc_lengths,
    compute_chord,
    compute_complex_arc_lengths,
    find_nearest_on_polyline,
    interpolate_polyline,
    move_polyline_end,
    project_onto_polyline,
    resample_complex_polyline,
    resample_polyline_batch,
    trim_polyline_start,
    truncate_polyline,
)
from plantweb.geometry.transforms import to_complex_points

# 30 px to the right, then 40 px down, with the corner vertex repeated.
POLYLINE = np.array([[0, 0], [30, 0], [30, 0], [30, 40]])
COMPLEX_POLYLINE = to_complex_points(POLYLINE)


def test_arc_lengths_agree_in_both_representations():
    assert compute_arc_lengths(POLYLINE).tolist() == [0, 30, 30, 70]
    assert compute_complex_arc_lengths(COMPLEX_POLYLINE.astype(np.complex64)).tolist() == [0, 30, 30, 70]
    assert compute_arc_lengths(POLYLINE[:1]).tolist() == compute_arc_lengths(POLYLINE[:0]).tolist() == [0]


def test_interpolate_polyline_clamps_to_ends():
    assert interpolate_polyline(POLYLINE, [-5, 10, 50, 99]).tolist() == [[0, 0], [10, 0], [30, 20], [30, 40]]


def test_resampling_spaces_points_by_arc_length():
    assert resample_complex_polyline(COMPLEX_POLYLINE, 3) == approx([0, 30 + 5j, 30 + 40j])
    vertices = np.append(COMPLEX_POLYLINE, [100, 110])
    scaled, original = resample_polyline_batch(np.array([2 * vertices, vertices]), np.array([0, 4]), np.r_[0, 0.5, 1])
    assert original == approx(np.array([[0, 30 + 5j, 30 + 40j], [100, 105, 110]]))
    assert scaled == approx(2 * original)


@pytest.mark.parametrize(
    ("point", "arc_length", "distance", "lateral_offset"), [((10, -4), 10, 4, 4), ((33, 44), 70, 5, 3)]
)
def test_projection_gives_distance_or_lateral_offset(point, arc_length, distance, lateral_offset):
    assert np.ravel(find_nearest_on_polyline(np.array([point]), POLYLINE)) == approx([distance, arc_length])
    assert project_onto_polyline(POLYLINE, np.array(point)) == approx((arc_length, lateral_offset))


def test_cutting_inserts_vertex_at_cut():
    assert truncate_polyline(POLYLINE, 10).tolist() == [[0, 0], [10, 0]]
    assert trim_polyline_start(POLYLINE, 50).tolist() == [[30, 20], [30, 40]]
    assert move_polyline_end(POLYLINE, np.array([32, 30]))[-2:].tolist() == [[30, 24], [32, 30]]


def test_angle_between_chords_is_nan_for_zero_chord():
    assert compute_angle_between_deg(compute_chord(POLYLINE, 20, 40), 1j) == approx(45)
    assert np.isnan(compute_angle_between_deg(compute_chord(POLYLINE, 80, 90), 1j))


def test_junctions_lie_where_branch_leaves_parent():
    branch = np.array([[0, 0], [20, 0], [20, 50]])
    assert find_branch_point(branch, POLYLINE, 1, 5) == approx(20)
    assert find_branch_point(branch + 100, POLYLINE, 1, 5) is None
    assert compute_arc_lengths(join_polylines(POLYLINE, branch[1:], 1))[-1] == approx(70)
    assert connect_to_parent(np.array([[20, 3], [20, 50]]), POLYLINE)[0] == approx([20, 0])

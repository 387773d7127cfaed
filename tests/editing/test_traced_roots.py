"""The roots are those of `build_root_tracking`: the primary (1) runs down from 500 + 100j, by 200 px and 300 px a scan.

Lateral 3 runs to the right from 500 + 300j. Polylines are complex, and `followed` is built here, as by a worker.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb.corrections import Move, Reclass, RedrawRoot, Remove, TraceRoot, Unusable
from plantweb.editing.apply import apply_corrections
from plantweb.errors import InputError
from plantweb.geometry.polyline import compute_arc_lengths, truncate_polyline
from plantweb.geometry.transforms import to_xy_array
from plantweb.model.tracks import Point, Tracking

HOURS = np.array([0, 30, 60, 90])
PRIMARY_LENGTHS_PX = [200, 500, 800, 1100]
# The primary as the images show it in these tests: it leaves the tracked line between y = 400 and 560.
BENT_PRIMARY = [500 + 100j, 500 + 400j, 440 + 480j, 500 + 560j, 500 + 1200j]


def to_points(*vertices):
    return tuple((vertex.real, vertex.imag) for vertex in map(complex, vertices))


def build_followed(vertices, lengths_px, frame=3):
    """Return a worker's result for the polyline `vertices`, with one length per scan, or None before it emerges."""
    polyline, rows, points = to_xy_array(np.array(vertices)), [], []
    for scan, length_px in enumerate(lengths_px):
        if length_px:
            points += [(1, scan, *point) for point in truncate_polyline(polyline, length_px)]
            rows.append((*points[-1], 0.8, "manual" if scan == frame else "tracked"))
    columns = ["track", "frame", "x_px", "y_px"]
    table = pd.DataFrame(rows, columns=[*columns, "confidence", "status"])
    return Tracking(table, np.tile(np.eye(2, 3), (len(HOURS), 1, 1)), pd.DataFrame(points, columns=columns))


def trace_root(*vertices, lengths_px=(None, None, None, 9999)):
    return TraceRoot(3, to_points(vertices[0], vertices[-1]), followed=build_followed(vertices, lengths_px))


@pytest.fixture
def recording(build_root_tracking):
    return build_root_tracking(HOURS)


@pytest.fixture
def correct(recording):
    return lambda *corrections, tracking=recording[0]: apply_corrections(tracking, recording[1], corrections)


def get_lengths(editable, track):
    return np.nan_to_num(editable.get_rows(track)["length_px"]).tolist()


def test_traced_root_has_each_scans_length_from_its_parents_axis(correct):
    editable = correct(trace_root(503 + 500j, 703 + 500j, lengths_px=(None, None, 37, 200)))
    assert editable.hierarchy[6] == (1, "lateral", 1)
    assert get_lengths(editable, 6) == pytest.approx([0, 0, 40, 203])
    assert editable.get_rows(6)["status"].tolist() == ["", "", "tracked", "manual"]


def test_trace_without_worker_result_is_doubtful_line_in_one_scan(correct):
    editable = correct(TraceRoot(2, to_points(500 + 500j, 600 + 500j)))
    assert editable.get_rows(6)["status"].tolist() == ["", "", "doubtful", "lost"]
    assert get_lengths(editable, 6) == pytest.approx([0, 0, 100, 0])


def test_traced_root_omits_unusable_scan(correct):
    editable = correct(Unusable(None, 2, 2), trace_root(500 + 500j, 700 + 500j, lengths_px=(None, 20, 90, 200)))
    assert editable.get_rows(6)["status"].tolist() == ["", "tracked", "lost", "manual"]


@pytest.mark.parametrize(
    ("earlier_corrections", "base", "expected"),
    [
        ([], 560 + 301j, (1, "lateral", 3)),
        ([], 501 + 300j, (1, "lateral", 1)),  # nearer to lateral 3, but at its base
        ([], 503 + 103j, (1, "seminal", None)),
        ([Remove(2)], 503 + 103j, (1, "lateral", 1)),
        ([Remove(1)], 500 + 100j, (1, "primary", None)),
        ([], 600 + 110j, (2, "primary", None)),
    ],
)
def test_traced_root_takes_plant_and_parent_from_its_base(correct, earlier_corrections, base, expected):
    assert correct(*earlier_corrections, trace_root(base, base + 100 + 60j)).hierarchy[6] == expected


def test_traced_primary_starts_at_source_without_roots(correct, recording):
    tracking = replace(recording[0], sources=(Point(500, 100), Point(800, 100)))
    assert correct(trace_root(800 + 140j, 800 + 600j), tracking=tracking).hierarchy[6] == (2, "primary", None)


def test_traced_root_adopts_orphaned_laterals(correct):
    editable = correct(Remove(1), trace_root(500 + 100j, 500 + 1200j))
    assert [editable.hierarchy[track].parent for track in (2, 3, 4, 5)] == [None, 6, 6, 6]


def test_traced_root_replaces_fragment_that_it_covers(correct):
    assert list(correct(trace_root(500 + 300j, 800 + 300j)).hierarchy) == [1, 2, 4, 5, 6]


def test_traced_root_does_not_count_older_root_along_its_path_in_earlier_scans(correct):
    # It starts above lateral 3, which is 50 px long in scan 2, runs along it, and leaves it downwards.
    vertices = [500 + 270j, 510 + 300j, 550 + 300j, 550 + 600j]
    editable = correct(trace_root(*vertices, lengths_px=(None, 3, 71, 9999)))
    assert get_lengths(editable, 6) == pytest.approx([0, 0, 28, 372], abs=3)
    assert editable.get_rows(6)["status"].tolist() == ["", "", "doubtful", "manual"]


def test_traced_root_replaces_lost_root_despite_registration_error(correct, recording):
    camera = recording[0].camera.copy()
    camera[3, 1, 2] = 8
    corrections = Unusable(3, 3, 3), trace_root(500 + 300j, 800 + 300j, lengths_px=(None, None, 50, 300))
    assert 3 not in correct(*corrections, tracking=replace(recording[0], camera=camera)).hierarchy


@pytest.mark.parametrize("direction", [1, -1])
def test_redrawn_middle_carries_to_each_scan_that_reaches_it(correct, direction):
    followed = build_followed(BENT_PRIMARY, (190, 540, 700, 1140))  # too short in scan 2, where the tracker is right
    editable = correct(RedrawRoot(1, 3, to_points(500 + 400j, 500 + 560j)[::direction], "middle", followed))
    assert get_lengths(editable, 1) == pytest.approx([200, 540, 840, 1140])
    assert editable.get_rows(1)["y_px"].tolist() == pytest.approx([300, 600, 900, 1200])


def test_redrawn_middle_replaces_tip_that_lies_on_wrong_stretch(correct):
    vertices = [500 + 100j, 500 + 400j, 350 + 600j, 500 + 800j, 500 + 1200j]
    followed = build_followed(vertices, (200, 550, 900, 1200))
    rows = correct(RedrawRoot(1, 3, to_points(500 + 400j, 500 + 800j), "middle", followed)).get_rows(1)
    assert rows[["x_px", "y_px"]][1].tolist() == pytest.approx((350, 600))


def test_redrawn_tip_is_dated_from_images_but_retains_moved_tip(correct):
    vertices = [500 + 100j, 500 + 500j, 900 + 800j]
    redraw = RedrawRoot(1, 3, to_points(*vertices[1:]), "tip", build_followed(vertices, (230, 450, 700, 900)))
    assert get_lengths(correct(redraw), 1) == pytest.approx([200, 450, 700, 900])
    assert correct(Move(1, 2, 500, 850), redraw).get_rows(1)[["x_px", "y_px"]][2].tolist() == (500, 850)


def test_wrong_turn_is_cut_in_scan_that_shows_no_root(correct):
    vertices = [500 + 100j, 500 + 500j, 900 + 800j]
    editable = correct(RedrawRoot(1, 3, to_points(*vertices[1:]), "tip", build_followed(vertices, (0, 0, 700, 900))))
    assert get_lengths(editable, 1) == pytest.approx([200, 400, 700, 900])
    assert editable.get_rows(1)["status"].tolist() == ["tracked", "doubtful", "tracked", "manual"]


def test_shortened_root_ends_there_in_earlier_and_later_scans(correct):
    followed = build_followed([500 + 100j, 500 + 500j], (200, 400, 400, 400), frame=2)
    editable = correct(RedrawRoot(1, 2, to_points(500 + 500j, 500 + 500j), "tip", followed))
    assert get_lengths(editable, 1) == pytest.approx([200, 400, 400, 400])


def test_redraw_in_early_scan_retains_later_growth(correct):
    followed = build_followed(BENT_PRIMARY, (200, 540, 540, 540), frame=1)
    editable = correct(RedrawRoot(1, 1, to_points(500 + 400j, 500 + 600j), "tip", followed))
    assert get_lengths(editable, 1) == pytest.approx([200, 540, 840, 1140])


def test_redraw_fills_scans_in_which_root_was_lost(correct, recording):
    tracking = recording[0]
    table = tracking.table.copy()
    table.loc[(table.track == 1) & (table.frame > 1), ["x_px", "y_px", "length_px", "status"]] = *[np.nan] * 3, "lost"
    tracking = replace(tracking, table=table, curves=tracking.curves.query("track != 1 or frame < 2"))
    followed = build_followed([500 + 100j, 500 + 1200j], PRIMARY_LENGTHS_PX)
    editable = correct(RedrawRoot(1, 3, to_points(500 + 600j, 500 + 1200j), "tip", followed), tracking=tracking)
    assert get_lengths(editable, 1) == pytest.approx(PRIMARY_LENGTHS_PX)


def test_redrawn_base_changes_parent(correct):
    vertices = [550 + 300j, 550 + 350j, 490 + 400j, 400 + 400j]
    followed = build_followed(vertices, (None, None, 160, 9999))
    editable = correct(RedrawRoot(4, 3, to_points(vertices[0], vertices[2]), "base", followed))
    assert editable.hierarchy[4] == (1, "lateral", 3)
    assert editable.get_centerline(4, 3)[0].tolist() == pytest.approx([550, 300])


def test_redraw_onto_lateral_absorbs_it_and_its_laterals(correct):
    vertices = [500 + 100j, 500 + 300j, 625 + 300j]
    sublateral = trace_root(560 + 300j, 560 + 400j)
    redraw = RedrawRoot(1, 3, to_points(*vertices[1:]), "tip", build_followed(vertices, (200, 200, 250, 325)))
    editable = correct(sublateral, redraw)
    assert 3 not in editable.hierarchy and editable.hierarchy[6].parent == 1


def test_redraw_without_worker_result_changes_one_scan(correct):
    editable = correct(RedrawRoot(1, 3, to_points(500 + 500j, 800 + 900j), "tip"))
    assert get_lengths(editable, 1) == pytest.approx([200, 500, 800, 900])
    assert compute_arc_lengths(editable.get_centerline(1, 3))[-1] == pytest.approx(900)
    assert editable.get_rows(1)["status"][3] == "doubtful"


def test_traced_root_can_be_corrected_further(correct):
    editable = correct(trace_root(500 + 500j, 700 + 500j, lengths_px=(None, None, 40, 200)), Reclass(6, "seminal"))
    assert get_lengths(editable, 6) == pytest.approx([0, 0, 440, 600])


@pytest.mark.parametrize(
    ("correction", "cause"),
    [
        (TraceRoot(3, ((5, 5), (5, 5))), "only 0.0 px"),
        (TraceRoot(3, ((5, 5), (5, 5000))), "inside the frame"),
        (TraceRoot(3, tuple((5, y) for y in range(51))), "at most 50 points"),
        (RedrawRoot(1, 3, ((500, 100), (500, 100)), "tip"), "only 0.0 px"),
        (RedrawRoot(1, 3, ((5, 5), (50, 5)), "side"), "part must be"),
        (RedrawRoot(9, 3, ((5, 5), (50, 5)), "tip"), "Track 9 is not"),
    ],
)
def test_impossible_trace_raises_input_error_with_cause(correct, correction, cause):
    with pytest.raises(InputError, match=cause):
        correct(correction)

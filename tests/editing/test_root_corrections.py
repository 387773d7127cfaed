"""Synthetic roots: a primary (1) down from the seed at (500, 100), a seminal (2) and three laterals, at 10 px/mm."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from plantweb import pipeline
from plantweb.corrections import Accept, AddRoot, Join, Label, Move, Reclass, Remove, Reparent, Split, Swap, Unusable
from plantweb.errors import InputError
from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.analyze import serialize_recording_rsml

HOURS = np.arange(0, 101, 10)


@pytest.fixture
def recording(build_root_tracking):
    return build_root_tracking(HOURS, bump_px=7)


@pytest.fixture
def analyze_corrections(recording):
    return lambda *corrections, tracking=recording[0]: pipeline.analyse(tracking, *recording[1:], corrections)


def get_summary_by_track(analysis):
    return analysis.summary.set_index("track")


def get_rsml_parents(analysis, recording):
    """Return each lateral's parent in the exported RSML."""
    document = ElementTree.fromstring(serialize_recording_rsml(analysis, *recording[1:]))
    return {
        int(root.get("id")): int(parent.get("id"))
        for parent in document.iter("root")
        for root in parent.findall("root")
    }


def build_tracking(*tracks):
    """Build a tracking without camera motion from (class, parent, function from frame to centerline or None)."""
    rows, points = [], []
    for track, (root_class, parent, make_centerline) in enumerate(tracks, 1):
        for frame in range(len(HOURS)):
            if (centerline := make_centerline(frame)) is not None:
                points += [(track, frame, vertex.real, vertex.imag) for vertex in np.array(centerline)]
                rows.append(
                    (
                        *points[-1],
                        0.9,
                        "tracked",
                        1,
                        root_class,
                        parent,
                        compute_complex_arc_lengths(np.array(centerline))[-1],
                    )
                )
    columns = ["track", "frame", "x_px", "y_px"]
    table = pd.DataFrame(rows, columns=[*columns, "confidence", "status", "plant", "root_class", "parent", "length_px"])
    camera = np.tile(np.eye(2, 3), (len(HOURS), 1, 1))
    return Tracking(table, camera, pd.DataFrame(points, columns=columns), sources=(Point(500, 100),))


def make_primary(frame):
    return [500 + 100j, 500 + 600j + 50j * frame]


def assert_analyses_match(analysis, expected):
    for name in ("tracks", "summary", "plants"):
        pd.testing.assert_frame_equal(getattr(analysis, name), getattr(expected, name), rtol=0.01, atol=0.2)


def test_join_reverts_split(analyze_corrections, recording):
    split = analyze_corrections(Split(1, 7))
    assert get_summary_by_track(split).loc[[1, 6], ["first_frame", "last_frame"]].to_numpy().tolist() == [
        [0, 6],
        [7, 10],
    ]
    assert get_rsml_parents(split, recording) == {3: 1, 4: 1, 5: 6}
    assert split.plants.primary_length_mm.tolist() == pytest.approx(20 + HOURS)
    assert_analyses_match(analyze_corrections(Split(1, 7), Join(1, 6)), analyze_corrections())


@pytest.mark.parametrize("retained_track", [1, 2])
def test_join_merges_root_continued_by_false_lateral(analyze_corrections, retained_track):
    broken = build_tracking(
        ("primary", None, lambda frame: make_primary(min(frame, 4))),
        ("lateral", 1, lambda frame: [500 + 800j, make_primary(frame)[1]] if frame > 4 else None),
        ("lateral", 2, lambda frame: [500 + 900j, 520 + 900j + frame] if frame > 7 else None),
    )
    joined = analyze_corrections(Join(retained_track, 3 - retained_track), tracking=broken)
    assert joined.tracks.query(f"track == {retained_track}").length_px.tolist() == pytest.approx(range(500, 1001, 50))
    assert get_summary_by_track(joined).root_class[retained_track] == "primary"
    assert get_summary_by_track(joined).loc[3, ["parent", "position_along_parent_mm"]].tolist() == [retained_track, 80]


def test_swap_at_crossing_keeps_bases(analyze_corrections):
    def build_scene(is_swapped):
        def make_lateral(base, direction, other_direction):
            def make_centerline(frame):
                length, crossing = 20 + 40 * frame, base + 150 * direction
                final_direction = other_direction if is_swapped else direction
                return (
                    [base, base + length * direction]
                    if length < 150
                    else [base, crossing, crossing + (length - 150) * final_direction]
                )

            return make_centerline

        downward, upward = 0.6 + 0.8j, 0.6 - 0.8j
        sublateral_base = 590 + 420j + 50 * downward
        return build_tracking(
            ("primary", None, make_primary),
            ("lateral", 1, make_lateral(500 + 300j, downward, upward)),
            ("lateral", 1, make_lateral(500 + 540j, upward, downward)),
            (
                "lateral",
                3 if is_swapped else 2,
                lambda frame: [sublateral_base, sublateral_base + 5 * frame] if frame > 7 else None,
            ),
        )

    assert_analyses_match(
        analyze_corrections(Swap(2, 3, 4), tracking=build_scene(is_swapped=True)),
        analyze_corrections(tracking=build_scene(is_swapped=False)),
    )


def test_swap_exchanges_whole_centerlines_after_identity_switch(analyze_corrections, recording):
    table, curves = (
        rows.assign(track=rows.track.mask(rows.frame >= 8, rows.track.replace({3: 4, 4: 3})))
        for rows in (recording[0].table, recording[0].curves)
    )
    assert_analyses_match(
        analyze_corrections(Swap(3, 4, 8), tracking=replace(recording[0], table=table, curves=curves)),
        analyze_corrections(),
    )


def test_swap_restores_primary_confused_with_its_lateral(analyze_corrections):
    def build_scene(is_swapped):
        def get_tips(frame):
            return [500 + 700j + (frame - 2) * step for step in (50j, 20)][:: -1 if is_swapped else 1]

        return build_tracking(
            (
                "primary",
                None,
                lambda frame: [500 + 100j, 500 + 700j, get_tips(frame)[0]] if frame > 2 else make_primary(frame),
            ),
            ("lateral", 1, lambda frame: [500 + 700j, get_tips(frame)[1]] if frame > 2 else None),
        )

    assert_analyses_match(
        analyze_corrections(Swap(1, 2, 3), tracking=build_scene(is_swapped=True)),
        analyze_corrections(tracking=build_scene(is_swapped=False)),
    )


@pytest.mark.parametrize("other", [2, 3])
def test_second_swap_reverts_first(analyze_corrections, other):
    assert_analyses_match(analyze_corrections(Swap(1, other, 8), Swap(1, other, 8)), analyze_corrections())


def test_reclass_measures_length_from_seed_or_parent(analyze_corrections, recording):
    seminal = analyze_corrections(Reclass(3, "seminal"))
    assert get_summary_by_track(seminal).length_mm[3] == pytest.approx(20 + 15) and get_rsml_parents(
        seminal, recording
    ) == {4: 1, 5: 1}
    assert seminal.plants.iloc[-1][["seminal_count", "lateral_count"]].tolist() == [2, 2]
    for reversal in (Reclass(3, "lateral"), Reparent(3, 1)):
        lateral = get_summary_by_track(analyze_corrections(Reclass(3, "seminal"), reversal)).loc[3]
        actual = lateral[["parent", "length_mm", "position_along_parent_mm", "insertion_angle_to_parent_deg"]]
        assert actual.tolist() == pytest.approx([1, 15, 20, 90], abs=0.3)


def test_reclass_keeps_one_primary_per_plant(analyze_corrections):
    analysis = analyze_corrections(Reclass(2, "primary"))
    assert get_summary_by_track(analysis).root_class[[1, 2]].tolist() == ["seminal", "primary"]
    assert analysis.plants.iloc[-1][["primary_length_mm", "seminal_length_mm"]].tolist() == pytest.approx([45, 120])


def test_reparent_moves_laterals_to_new_plant(analyze_corrections):
    other_plant, sublateral = AddRoot(10, ((900, 100), (900, 600))), AddRoot(10, ((600, 301), (600, 350)))
    analysis = analyze_corrections(other_plant, sublateral, Reparent(3, 6), Label(2, genotype="pgm"))
    assert get_summary_by_track(analysis).loc[[6, 3, 7], ["plant", "genotype"]].to_numpy().tolist() == [[2, "pgm"]] * 3
    assert analysis.labels.name.tolist() == ["Plant 1", "Plant 2"]


def test_remove_reparents_laterals_to_duplicate_root(analyze_corrections, recording):
    duplicated = build_tracking(
        ("primary", None, make_primary),
        ("seminal", None, lambda frame: np.add(make_primary(frame), 2)),
        ("lateral", 2, lambda frame: [502 + 300j, 520 + 300j + frame]),
    )
    assert get_rsml_parents(analyze_corrections(Remove(2), tracking=duplicated), recording) == {3: 1}
    assert get_summary_by_track(analyze_corrections(Remove(1))).parent.isna().all()


def test_add_root_grows_from_first_scan_then_keeps_length(analyze_corrections, recording):
    analysis = analyze_corrections(AddRoot(7, ((510, 500), (547, 500), (587, 500)), first=4))
    rows, added = analysis.tracks.query("track == 6"), get_summary_by_track(analysis).loc[6]
    assert rows.frame.tolist() == list(range(4, 11))
    assert rows.steady_x_px.tolist() == pytest.approx([520, 540, 560, 580, 580, 580, 580])
    assert rows.status.tolist() == ["doubtful", *["interpolated"] * 2, "manual", *["interpolated"] * 3]
    actual = added[["parent", "emergence_h", "length_mm", "mean_elongation_mm_h", "position_along_parent_mm"]]
    assert actual.tolist() == pytest.approx([1, 40, 8, 0.2, 40])
    added_length = analysis.plants.total_length_mm - analyze_corrections().plants.total_length_mm
    assert (
        added_length.tolist() == pytest.approx([0, 0, 0, 0, 2, 4, 6, 8, 8, 8, 8])
        and get_rsml_parents(analysis, recording)[6] == 1
    )


def test_root_added_from_first_scan_has_no_rate_until_its_first_tip_is_moved(analyze_corrections):
    drawing = AddRoot(7, ((510, 500), (547, 500), (587, 500)), first=0)
    summary = get_summary_by_track(analyze_corrections(drawing))
    assert summary.mean_elongation_mm_h.isna().tolist() == [False] * 5 + [True]
    assert summary.length_mm[6] == pytest.approx(8) and "Move its tip" in summary.notes[6]
    corrected = analyze_corrections(drawing, Move(6, 0, 545, 500))
    assert get_summary_by_track(corrected).mean_elongation_mm_h[6] == pytest.approx(3.5 / 70, rel=0.01)


def test_add_root_at_seed_is_seminal_or_primary(analyze_corrections):
    drawing = AddRoot(10, ((504, 103), (700, 250)))
    assert get_summary_by_track(analyze_corrections(drawing)).loc[6, ["root_class", "length_mm"]].tolist() == [
        "seminal",
        pytest.approx(25),
    ]
    assert get_summary_by_track(analyze_corrections(Remove(1), drawing)).root_class[6] == "primary"


def test_unusable_scan_is_excluded_from_plant_totals(analyze_corrections):
    analysis = analyze_corrections(Unusable(None, 9, 10))
    assert analysis.plants.total_length_mm.tolist() == pytest.approx(analyze_corrections().plants.total_length_mm[:9])
    assert set(analysis.tracks.query("frame > 8").status) == {"lost"} and analysis.curves.frame.max() == 8


def test_repeated_move_leaves_no_kink(analyze_corrections):
    assert_analyses_match(
        analyze_corrections(Move(1, 10, 900, 200), Move(1, 10, 500, 1350)), analyze_corrections(Move(1, 10, 500, 1350))
    )


@pytest.mark.parametrize(
    ("corrections", "cause"),
    [
        ([Reparent(1, 3)], "own laterals"),
        ([Reparent(4, 3), Reparent(5, 4), Reparent(3, 5)], "own laterals"),
        ([Remove(2), Reclass(1, "lateral")], "no root to grow from"),
        ([Join(3, 4), Move(4, 10, 5, 5)], "Track 4 is not"),
        ([Split(3, 2)], "both before"),
        ([Reclass(3, "tap")], "class must be"),
        ([AddRoot(3, ((5, 5), (5, 5)))], "too short"),
        ([AddRoot(3, ((5, 5), (np.inf, 5)))], "must be a number"),
        ([AddRoot(3, ((5, 5), (50, 5)), first=4)], "cannot emerge later"),
        ([Remove(track) for track in range(1, 6)], "No root is seen"),
    ],
)
def test_impossible_correction_raises_input_error_with_cause(analyze_corrections, corrections, cause):
    with pytest.raises(InputError, match=cause):
        analyze_corrections(*corrections)


def test_accept_makes_doubtful_rows_manual_and_moves_nothing(recording, analyze_corrections):
    table = recording[0].table
    is_doubtful = (table.track == 3) & (table.frame >= 9)
    tracking = replace(recording[0], table=table.assign(status=table.status.mask(is_doubtful, "doubtful")))
    before, after = (analyze_corrections(*corrections, tracking=tracking).tracks for corrections in ((), (Accept(3),)))
    assert (before.status == "doubtful").sum() == 2
    assert after.status.tolist() == before.status.replace("doubtful", "manual").tolist()
    pd.testing.assert_frame_equal(after[["x_px", "y_px", "length_px"]], before[["x_px", "y_px", "length_px"]])
    with pytest.raises(InputError, match="Track 1 is not doubtful"):
        analyze_corrections(Accept(1), tracking=tracking)

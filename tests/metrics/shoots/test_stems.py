"""Synthetic shoots of known shape, measured from exact centerlines and from tracked ones."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from plantweb import pipeline
from plantweb.apex.tracker import run_default_apex_tracker
from plantweb.corrections import Move
from plantweb.media.array_frames import ArrayFrames
from plantweb.metrics.shoots.summary import measure_shoots
from plantweb.model.analysis import attach_labels
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.report import shoot_charts
from plantweb.report.headlines import build_headlines
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

FRAME_COUNT = 61
CLIP = Clip(640, 480, FRAME_COUNT, None, None, "ab")
RIGHTING = SyntheticPlant(150 + 330j, sway_deg=0, lean_deg=90, bend_deg=-1.3, growth=0.4, seed=2)
SWAYING = SyntheticPlant(320 + 380j, sway_deg=25, period=26, growth=0.3, seed=2)
CURLING = SyntheticPlant(320 + 380j, sway_deg=0, bend_deg=4.5)


def compute_expected_bend(plant):
    frames = np.arange(FRAME_COUNT)
    return plant.sway_deg * np.sin(2 * np.pi * frames / plant.period) + plant.bend_deg * frames


def compute_expected_length(plant):
    return plant.length + plant.growth * np.arange(FRAME_COUNT)


def compute_centerlines(plant, vertex_stride=4):
    return np.array([plant.compute_centerline(frame)[::-vertex_stride] for frame in range(FRAME_COUNT)])


def build_tracking(centerlines, camera_shift=0j):
    """Return the tracking of `centerlines` in a recording whose image shifts by `camera_shift` halfway."""
    frames = np.arange(FRAME_COUNT)
    shifts = np.where(frames >= FRAME_COUNT // 2, camera_shift, 0j)
    centerlines = centerlines + shifts[:, None]
    table = pd.DataFrame(
        {"track": 1, "frame": frames, "x_px": centerlines[:, -1].real, "y_px": centerlines[:, -1].imag}
    )
    curves = {
        "frame": frames.repeat(centerlines.shape[1]),
        "x_px": centerlines.real.ravel(),
        "y_px": centerlines.imag.ravel(),
    }
    camera = np.tile(np.eye(2, 3), (FRAME_COUNT, 1, 1))
    camera[:, :, 2] = -np.c_[shifts.real, shifts.imag]
    return Tracking(table.assign(confidence=0.9, status="tracked"), camera, pd.DataFrame({"track": 1, **curves}))


def analyze_tracking(tracking, corrections=(), **settings):
    return pipeline.analyse(tracking, CLIP, Setup(tips=(Point(1, 1),), **settings), corrections)


def get_centerline(analysis, frame):
    return analysis.curves[analysis.curves.frame == frame][["x_px", "y_px"]].to_numpy()


@pytest.mark.parametrize("vertex_stride", [4, 1])
@pytest.mark.parametrize("plant", [RIGHTING, SWAYING, CURLING])
def test_exact_centerlines_give_known_bend_and_length_despite_camera_shift(plant, vertex_stride):
    analysis = analyze_tracking(build_tracking(compute_centerlines(plant, vertex_stride), camera_shift=12 - 7j))
    assert analysis.courses.bend_deg.to_numpy() == approx(compute_expected_bend(plant), abs=0.5)
    assert analysis.courses.stem_length_px.to_numpy() == approx(compute_expected_length(plant), rel=0.01)
    row = analysis.summary.iloc[0]
    assert row.bend_angle_deg == approx(compute_expected_bend(plant)[-1], abs=0.5)
    assert row.stem_length_px == approx(compute_expected_length(plant)[-1], rel=0.01)


@pytest.mark.parametrize("frame", [0, 1, 30, -2, -1])
@pytest.mark.parametrize("plant", [RIGHTING, CURLING, replace(SWAYING, period=50)])
@pytest.mark.parametrize("rotation", [1j, -1])
def test_bend_ignores_single_outlier_frame(plant, frame, rotation):
    centerlines = compute_centerlines(plant)
    centerlines += np.random.default_rng(0).normal(0, 0.3, (*centerlines.shape, 2)) @ [1, 1j]
    centerlines[frame, -4:-1] = centerlines[frame, -1] + (centerlines[frame, -4:-1] - centerlines[frame, -1]) * rotation
    row = analyze_tracking(build_tracking(centerlines)).summary.iloc[0]
    assert row.bend_angle_deg == approx(compute_expected_bend(plant)[-1], abs=3)
    assert row.stem_length_px == approx(compute_expected_length(plant)[-1], rel=0.015)


def test_stationary_stem_has_zero_bend():
    centerlines = compute_centerlines(SyntheticPlant(320 + 380j, sway_deg=0))
    centerlines += np.random.default_rng(0).normal(0, 0.5, (*centerlines.shape, 2)) @ [1, 1j]
    assert analyze_tracking(build_tracking(centerlines)).summary.bend_angle_deg[0] == 0


def test_estimated_base_matches_marked_base_and_is_noted():
    tracking = build_tracking(compute_centerlines(SWAYING))
    estimated, marked = analyze_tracking(tracking), analyze_tracking(tracking, bases=(Point(320, 380),))
    assert estimated.summary.circumnutation_angle_deg[0] > 20
    pd.testing.assert_frame_equal(estimated.summary.drop(columns="notes"), marked.summary.drop(columns="notes"))
    assert "found automatically" in estimated.summary.notes[0]
    assert "found automatically" not in marked.summary.notes[0]


@pytest.mark.parametrize(("x", "y", "change"), [(320, 340, -40), (320, 410, 30), (324, 340, -40)])
def test_marked_base_cuts_or_extends_stem(x, y, change):
    plant = replace(SWAYING, sway_deg=10)
    analysis = analyze_tracking(build_tracking(compute_centerlines(plant), camera_shift=10), bases=(Point(x, y),))
    assert analysis.courses.stem_length_px.to_numpy() == approx(compute_expected_length(plant) + change, abs=1.5)
    assert analysis.courses.bend_deg.to_numpy() == approx(compute_expected_bend(plant), abs=0.7)
    assert [*get_centerline(analysis, 0)[0], *get_centerline(analysis, 60)[0]] == approx([x, y, x + 10, y])
    bases = {1: np.array([x, y])}
    remeasured = measure_shoots(
        analysis.tracks, bases, view="side", mm_per_px=None, floor_px=479, curves=analysis.curves
    )
    pd.testing.assert_frame_equal(attach_labels(remeasured, {}).summary, analysis.summary, check_exact=True)


def test_stem_metrics_are_missing_in_top_view_or_without_centerlines():
    tracking = build_tracking(compute_centerlines(SWAYING))
    for analysis, expected_note in (
        (analyze_tracking(tracking, view="top"), "from above"),
        (analyze_tracking(replace(tracking, curves=None)), "no stem was followed"),
    ):
        assert analysis.summary[["lean_range_deg", "bend_angle_deg", "stem_length_px"]].isna().all(axis=None)
        assert expected_note in analysis.summary.notes[0]
        assert not {"Bend", "Stem length", "Curvature"} & {chart.heading for chart in shoot_charts(analysis)}


@pytest.mark.parametrize("plant", [RIGHTING, SWAYING, CURLING])
@pytest.mark.parametrize(
    ("gap", "has_bend", "has_length"),
    [(range(8, 50), True, True), (range(1, 60), True, True), (range(20), False, True), (range(40, 61), False, False)],
)
def test_frames_without_stem_have_no_bend_or_length(plant, gap, has_bend, has_length):
    tracking = build_tracking(compute_centerlines(plant))
    analysis = analyze_tracking(replace(tracking, curves=tracking.curves[~tracking.curves.frame.isin(gap)]))
    has_stem, courses, row = ~np.isin(np.arange(FRAME_COUNT), gap), analysis.courses, analysis.summary.iloc[0]
    assert courses[~has_stem][["bend_deg", "stem_length_px"]].isna().all(axis=None)
    bend, length = compute_expected_bend(plant)[has_stem], compute_expected_length(plant)[has_stem]
    assert courses.bend_deg[has_stem].to_numpy() == approx(bend - bend[0], abs=0.7)
    assert courses.stem_length_px[has_stem].to_numpy() == approx(length, rel=0.01)
    assert row.bend_angle_deg == approx(bend[-1] if has_bend else np.nan, abs=0.7, nan_ok=True)
    assert row.stem_length_px == approx(length[-1] if has_length else np.nan, rel=0.01, nan_ok=True)
    assert shoot_charts(analysis) and build_headlines(analysis, 1)


def test_trim_sets_frame_range_of_bend():
    analysis = analyze_tracking(build_tracking(compute_centerlines(RIGHTING)), trim=(10, 40))
    assert analysis.summary.bend_angle_deg[0] == approx(-39, abs=0.3)
    assert set(analysis.curves.frame) == set(range(10, 41))
    values = {headline.label: headline.value for headline in build_headlines(analysis, 1)}
    assert re.fullmatch(r"\N{MINUS SIGN}39(\.\d)?°", values["Final bend"])
    assert values["Stem length"] == "236 px"
    assert {"Bend", "Stem length"} < {chart.heading for chart in shoot_charts(analysis)}


def test_move_bends_stem_and_lost_frame_uses_nearest_centerline():
    tracking = build_tracking(compute_centerlines(SyntheticPlant(320 + 380j, sway_deg=0)), camera_shift=10)
    tracking.table.loc[28:30, ["x_px", "y_px", "status"]] = [np.nan, np.nan, "lost"]
    tracking = replace(tracking, curves=tracking.curves[~tracking.curves.frame.between(28, 30)])
    analysis = analyze_tracking(tracking, [Move(1, 29, 300, 162), Move(1, 50, 360, 165)])
    assert get_centerline(analysis, 29)[[0, -1]].tolist() == [[320, 380], [300, 162]]
    assert get_centerline(analysis, 50)[[0, -1]].tolist() == [[330, 380], [360, 165]]
    assert (np.diff(get_centerline(analysis, 50)[:, 0], 2) > 0).all()
    assert (get_centerline(analysis, 51)[:, 0] == 330).all()
    assert not len(get_centerline(analysis, 28))


@pytest.mark.parametrize("plant", [RIGHTING, SWAYING])
def test_default_tracker_gives_known_bend_and_length_from_one_point(plant):
    scene = ShootScene((plant,))
    tip = scene.compute_tip(0, 0)
    analysis = analyze_tracking(
        run_default_apex_tracker(
            ArrayFrames([scene.render_frame(frame) for frame in range(FRAME_COUNT)]), [Point(tip.real, tip.imag)]
        )
    )
    assert analysis.summary.bend_angle_deg[0] == approx(compute_expected_bend(plant)[-1], abs=3)
    assert analysis.courses.bend_deg.to_numpy() == approx(compute_expected_bend(plant), abs=3)
    assert analysis.courses.stem_length_px.to_numpy() == approx(compute_expected_length(plant), rel=0.08)

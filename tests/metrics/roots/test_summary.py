from dataclasses import replace

import numpy as np
import pytest

from plantweb import pipeline
from plantweb.corrections import Move
from plantweb.errors import InputError
from plantweb.metrics.roots.growth import fit_growth
from plantweb.model.calibration import Calibration

HOURS = np.arange(0, 101, 2.0)


def test_root_summary_matches_known_sizes_rates_and_angles(build_root_analysis):
    summary = build_root_analysis(HOURS).summary
    assert summary.root_class.tolist() == ["primary", "seminal", "lateral", "lateral", "lateral"]
    assert summary.parent.fillna(0).tolist() == [0, 0, 1, 1, 1]
    expected = {
        "emergence_h": [np.nan, 12, 42, 52, 72],
        "length_mm": [120, 45, 15, 12.5, 7.5],
        "mean_elongation_mm_h": [1, 0.5, 0.25, 0.25, 0.25],
        "max_elongation_mm_h": [1, 0.5, 0.25, 0.25, 0.25],
        "position_along_parent_mm": [np.nan, np.nan, 20, 30, 50],
        "insertion_angle_to_parent_deg": [np.nan, np.nan, 90, 90, 60],
        "tip_angle_to_vertical_deg": [0, 30, 90, 90, 60],
        "confidence": [0.9] * 5,
    }
    for name, values in expected.items():
        assert summary[name].tolist() == pytest.approx(values, rel=0.01, nan_ok=True), name
    assert "there in the first frame" in summary.notes[0]


def test_plant_table_sums_its_roots(build_root_analysis):
    plants = build_root_analysis(HOURS).plants
    assert plants.frame.tolist() == list(range(51)) and (plants.time_s == HOURS * 3600).all()
    first, last = plants.iloc[0], plants.iloc[-1]
    assert [first.total_length_mm, first.lateral_count, first.unbranched_tip_zone_mm] == [20, 0, 20]
    assert np.isnan(first.laterals_on_branched_zone_per_cm)
    # The hull's corners: the seed, the first lateral's tip, the primary's, and the seminal's.
    expected = {
        **{"primary_length_mm": 120, "seminal_length_mm": 45, "lateral_length_mm": 35, "total_length_mm": 200},
        **{"primary_count": 1, "seminal_count": 1, "lateral_count": 3, "lost_count": 0},
        **{"branched_zone_mm": 30, "laterals_on_branched_zone_per_cm": 1, "unbranched_tip_zone_mm": 70},
        **{"depth_mm": 120, "width_mm": 37.5, "hull_area_mm2": 120 * 37.5 / 2, "total_elongation_mm_h": 2.25},
    }
    assert last[list(expected)].to_dict() == pytest.approx(expected, rel=0.005)


def test_root_summary_ignores_sway_and_camera_motion(build_root_analysis):
    stationary, swaying = build_root_analysis(HOURS), build_root_analysis(HOURS, sway_deg=15, bump_px=40)
    tips = swaying.tracks[swaying.tracks.track == 1]
    assert np.hypot(tips.x_mm.diff(), tips.y_mm.diff()).sum() > 500
    invariant_columns = ["length_mm", "mean_elongation_mm_h", "max_elongation_mm_h", "position_along_parent_mm"]
    for name in [*invariant_columns, "insertion_angle_to_parent_deg"]:
        assert swaying.summary[name].tolist() == pytest.approx(stationary.summary[name].tolist(), rel=0.01, nan_ok=True)


def test_elongation_rate_is_independent_of_scan_spacing(build_root_analysis):
    summary = build_root_analysis(np.array([0, 14.5, 39, 41, 87, 90, 100])).summary
    for name in ("mean_elongation_mm_h", "max_elongation_mm_h"):
        assert summary[name].tolist() == pytest.approx([1, 0.5, 0.25, 0.25, 0.25], rel=1e-3)


@pytest.mark.parametrize("scan_count", [26, 51, 401])
def test_fit_growth_does_not_inflate_rates_under_noise(scan_count):
    times, rng = np.linspace(0, 100, scan_count), np.random.default_rng(scan_count)
    manual_mask = np.zeros(scan_count, bool)
    growing = [fit_growth(times, 50 + 2 * times + rng.normal(0, 3, scan_count), manual_mask) for _ in range(40)]
    assert [growth.mean_rate for growth in growing] == pytest.approx([2] * 40, rel=0.05)
    assert [growth.rates.max() for growth in growing] == pytest.approx([2] * 40, rel=0.12)
    resting = [fit_growth(times, 200 + rng.normal(0, 3, scan_count), manual_mask).rates.max() for _ in range(40)]
    assert np.quantile(resting, 0.9) == 0 and max(resting) < 0.1


def test_fit_growth_keeps_spurt_rate_and_ignores_outliers():
    times = np.arange(120.0)
    lengths = 30 + 5 * (times.clip(30, 70) - 30) + np.random.default_rng(1).normal(0, 1.5, 120)
    lengths[[0, 20, 90, 91, 119]] += [150, 200, 300, 300, -120]
    growth = fit_growth(times, lengths, np.zeros(120, bool))
    assert growth.lengths[[0, -1]] == pytest.approx([30, 230], abs=4)
    assert growth.rates.max() == pytest.approx(5, rel=0.06)


def test_fit_growth_excludes_step_change_from_rate():
    times = np.arange(40.0)
    growth = fit_growth(times, 30 + 2 * times + 400 * (times > 24), np.zeros(40, bool))
    assert [growth.lengths[-1], growth.mean_rate, growth.rates.max()] == pytest.approx([508, 2, 2], rel=0.01)


def test_single_image_has_sizes_but_no_rates(build_root_analysis):
    analysis = build_root_analysis(np.array([100.0]))
    assert analysis.summary.length_mm.tolist() == [120, 45, 15, 12.5, 7.5]
    assert analysis.summary.filter(regex="elongation|emergence").isna().all(axis=None)
    assert "takes two frames" in analysis.summary.notes[0]
    assert analysis.plants[["total_length_mm", "lateral_count"]].to_numpy().tolist() == [[200, 3]]


def test_uncalibrated_analysis_changes_units_and_keeps_track_columns(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    uncalibrated = pipeline.analyse(tracking, replace(clip, times_s=None), replace(setup, calibration=Calibration()))
    row = uncalibrated.summary.iloc[1]
    assert [row.emergence_frames, row.length_px, row.mean_elongation_px_frame] == [6, 450, 10]
    assert uncalibrated.plants[["total_length_px", "laterals_on_branched_zone_per_px"]].iloc[-1].tolist() == [
        2000,
        0.01,
    ]
    assert list(uncalibrated.tracks) == list(pipeline.analyse(tracking, clip, setup).tracks)
    assert list(uncalibrated.tracks)[-9:-3] == [
        "plant",
        "root_class",
        "parent",
        "length_px",
        "steady_length_px",
        "length_mm",
    ]
    assert uncalibrated.tracks[["time_s", "x_mm", "length_mm"]].isna().all(axis=None)


def test_root_metrics_exclude_lost_and_unreadable_scans(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    table = tracking.table
    table.loc[(table.track == 1) & (table.frame > 45), ["status", "length_px"]] = ["lost", 9999]
    table.loc[table.frame == 20, ["status", "length_px"]] = ["interpolated", 9999]
    analysis = pipeline.analyse(replace(tracking, unreadable=(20,)), clip, setup)
    assert analysis.summary.loc[0, ["length_mm", "max_elongation_mm_h"]].tolist() == [110, 1]
    assert "Last seen in frame 45" in analysis.summary.notes[0]
    last = analysis.plants.iloc[-1]
    assert np.isnan([last.primary_length_mm, last.total_length_mm]).all() and last.lost_count == 1
    assert 20 not in set(analysis.plants.frame)


def test_trim_resets_emergence_and_requires_detected_root(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    summary = pipeline.analyse(tracking, clip, replace(setup, trim=(10, 22))).summary
    assert summary.emergence_h.fillna(0).tolist() == [0, 0, 42]
    with pytest.raises(InputError, match="No root is seen"):
        pipeline.analyse(replace(tracking, table=tracking.table.query("track > 1")), clip, replace(setup, trim=(0, 3)))


@pytest.mark.parametrize(("tip", "length_px"), [((500, 1360), 1260), ((500, 1200), 1100), ((512, 1300), 1202)])
def test_move_extends_shortens_or_bends_root(build_root_tracking, tip, length_px):
    tracking, clip, setup = build_root_tracking(HOURS)
    analysis = pipeline.analyse(tracking, clip, setup, [Move(1, 50, *tip)])
    assert analysis.tracks.length_px[49:51].tolist() == pytest.approx([1180, length_px], abs=0.1)
    assert analysis.summary.length_mm[0] == pytest.approx(length_px / 10, abs=0.02)
    assert tuple(analysis.curves.query("track == 1 and frame == 50").iloc[-1][["x_px", "y_px"]]) == tip
    assert tracking.table.length_px[50] == 1200


def test_move_in_lost_frame_uses_last_centerline(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    lost_query = "track == 1 and frame > 45"
    tracking.table.loc[tracking.table.eval(lost_query), ["x_px", "y_px", "length_px", "status"]] = [
        *[np.nan] * 3,
        "lost",
    ]
    tracking = replace(tracking, curves=tracking.curves.query(f"not ({lost_query})"))
    analysis = pipeline.analyse(tracking, clip, setup, [Move(1, 50, 500, 1300)])
    assert analysis.summary.loc[0, ["length_mm", "mean_elongation_mm_h"]].tolist() == [120, 1]
    assert analysis.plants.primary_length_mm[48] == 116

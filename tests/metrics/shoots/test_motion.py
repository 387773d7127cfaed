"""Sparse series, corrections, camera shifts, random walks and impossible geometry, all in pixels."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.ndimage import gaussian_filter1d

from plantweb.metrics.shoots.summary import measure_shoots

DAY_MIN = 24 * 60


def measure_pixels(x, y, *, interval_min=2, noise=0.0, seed=0, status="tracked", base=None, view="side"):
    """Measure tracks of shape (track_count, frame_count) or (frame_count,), with y down."""
    x, y = np.broadcast_arrays(np.atleast_2d(x), np.atleast_2d(y))
    track, frame = np.indices(x.shape).reshape(2, -1)
    x_px, y_px = np.array([x.ravel(), y.ravel()]) + np.random.default_rng(seed).normal(0, noise, (2, x.size))
    columns = {"track": track + 1, "frame": frame, "time_s": frame * interval_min * 60.0, "x_px": x_px, "y_px": y_px}
    bases = {1: np.array(base, float)} if base else {}
    return measure_shoots(pd.DataFrame(columns | {"status": status}), bases, view=view, mm_per_px=None, floor_px=0)


def make_phase(frame_count, frames_per_cycle):
    return 2 * np.pi * np.arange(frame_count) / frames_per_cycle


def list_checks(analysis):
    return [finding.check for finding in analysis.findings]


@pytest.mark.parametrize("amplitude", [4, 40])
@pytest.mark.parametrize("frames_per_cycle", [4, 4.4, 5])
@pytest.mark.parametrize("start_phase", [0, 0.8])
def test_four_frames_per_cycle_keep_period_swing_and_speed(amplitude, frames_per_cycle, start_phase):
    x = amplitude * np.sin(make_phase(24, frames_per_cycle) + start_phase)
    analysis = measure_pixels(x, 0, interval_min=30, noise=0.2)
    row = analysis.summary.iloc[0]
    assert row.period_min == approx(30 * frames_per_cycle, rel=0.03)
    assert [row.swing_px, row.mean_speed_px_h] == approx([2 * amplitude, 8 * amplitude / frames_per_cycle], rel=0.1)
    assert list_checks(analysis) == ["sampling"] and "undersampled" in row.notes


@pytest.mark.parametrize("amplitude", [4, 40])
@pytest.mark.parametrize("interval_min", [30, 40, 50, 70, 80, 100])
def test_undersampled_sway_keeps_path_and_has_no_period(amplitude, interval_min):
    x = amplitude * np.sin(make_phase(30, 90 / interval_min))
    analysis = measure_pixels(x, 0, interval_min=interval_min, noise=0.1)
    row = analysis.summary.iloc[0]
    assert row.path_length_px == approx(np.abs(np.diff(x)).sum(), rel=0.2)
    assert np.isnan(row.period_min) and "Too short" not in row.notes
    assert list_checks(analysis) == ["sampling"]


def test_circadian_rhythm_is_not_rejected_as_alias():
    row = measure_pixels(30 * np.sin(make_phase(48, 12)), 0, interval_min=120, noise=0.3).summary.iloc[0]
    assert row.period_min == approx(DAY_MIN, rel=0.02)


@pytest.mark.parametrize("frame_count", [3, 4, 5, 7, 10, 20])
@pytest.mark.parametrize("seed", range(3))
def test_daily_series_passes_through_its_points(frame_count, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(0, 15, frame_count), -rng.uniform(2, 30, frame_count).cumsum()
    analysis = measure_pixels(x, y, interval_min=DAY_MIN)
    assert analysis.summary.path_length_px[0] == approx(np.hypot(np.diff(x), np.diff(y)).sum(), rel=0.05)
    assert analysis.courses.smooth_x_px.to_numpy() == approx(x, abs=2)
    assert list_checks(analysis) == ["sampling"]


def test_daily_growth_spurt_is_not_camera_shift():
    y = -(2.0 * np.arange(14) + 40 * (np.arange(14) > 6))
    assert measure_pixels(0, y, interval_min=DAY_MIN).summary.path_length_px[0] == approx(66, rel=0.05)


@pytest.mark.parametrize("noise", [1, 2, 2.5])
def test_jitter_of_few_pixels_is_not_movement(noise):
    assert measure_pixels(np.zeros(200), 0, noise=noise).summary.path_length_px[0] == 0


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("frame", [28, 60])
def test_manual_point_changes_only_its_own_stretch(frame, seed):
    frames = np.arange(110)
    x, y = 6 * np.tanh((frames - 50) / 15) + np.sin(frames / 9), -0.1 * frames
    before = measure_pixels(x, y, noise=0.4, seed=seed)
    is_moved = frames == frame
    after = measure_pixels(x + 16 * is_moved, y, noise=0.4, seed=seed, status=np.where(is_moved, "manual", "tracked"))
    assert after.summary.displacement_px[0] == approx(before.summary.displacement_px[0], rel=0.005)
    change = (after.courses.smooth_x_px - before.courses.smooth_x_px).to_numpy()
    assert change[frame] == approx(16, abs=1.5)
    assert change[~is_moved] == approx(0, abs=0.2)


@pytest.mark.parametrize("shifts", [{140: 60}, {20: -12}, {90: 30j, 200: 25 - 40j}, {150: 30, 151: 30}])
def test_camera_shift_is_not_movement(shifts):
    tip = 20 * np.sin(make_phase(300, 45)) - 0.1j * np.arange(300)
    shifted = tip + sum(shift * (np.arange(300) >= frame) for frame, shift in shifts.items())
    expected, actual = (measure_pixels(z.real, z.imag, noise=0.3, base=(0, 200)) for z in (tip, shifted))
    columns = ["swing_px", "period_min", "mean_speed_px_h", "max_speed_px_h", "rise_rate_px_h", "lean_range_deg"]
    assert actual.summary.loc[0, columns].tolist() == approx(expected.summary.loc[0, columns].tolist(), rel=0.05)
    assert list_checks(actual) == ["registration"] and not expected.findings


@pytest.mark.parametrize("view", ["side", "top"])
def test_at_most_two_percent_of_random_walks_have_period(view):
    rng, has_period = np.random.default_rng(view == "top"), []
    for frame_count, window, drift in [(24, 1, 0), (60, 1, 0.5), (60, 9, 0), (200, 21, 0.1)]:
        walks = rng.normal(drift, 3, (2, 25, frame_count + window - 1)).cumsum(axis=-1)
        x, y = np.lib.stride_tricks.sliding_window_view(walks, window, axis=-1).mean(axis=-1)
        has_period.extend(measure_pixels(x, y, view=view).summary.period_min.notna())
    assert np.mean(has_period) <= 0.02


def test_noiseless_gaussian_smoothed_walks_have_no_period():
    walks = np.random.default_rng(0).normal(0, 2, (2, 50, 100)).cumsum(axis=-1)
    assert measure_pixels(*gaussian_filter1d(walks, 6)).summary.period_min.notna().mean() <= 0.02


@pytest.mark.parametrize(("cycles", "walk_px"), [(1.6, 0), (2, 0.4), (5, 1.5)])
def test_rhythm_is_found_on_random_walk(cycles, walk_px):
    rng, phase = np.random.default_rng(0), make_phase(int(30 * cycles) + 1, 30)
    x = 20 * np.sin(phase + rng.uniform(0, 7, (8, 1))) + rng.normal(0, walk_px, (8, len(phase))).cumsum(axis=1)
    assert measure_pixels(x, 0, noise=0.5).summary.period_min.to_numpy() == approx(60, rel=0.05)


@pytest.mark.parametrize(
    ("tip", "base", "expected_note"),
    [
        (40 * np.exp(1j * make_phase(300, 45)), (0, 0), "side view"),
        (40 * np.exp(1j * make_phase(40, 45)), (10, -15), "side view"),
        (40 * np.exp(1j * make_phase(300, 45)), (0, 70), "marked base"),
        (40 * np.sin(make_phase(300, 45)) + 0j, (0, 5), "marked base"),
        (40 * np.sin(make_phase(300, 45)) + 0j, (300, 40), "marked base"),
    ],
)
def test_impossible_geometry_has_no_angles(tip, base, expected_note):
    analysis = measure_pixels(tip.real, tip.imag, noise=0.2, base=base)
    assert analysis.summary[["circumnutation_angle_deg", "lean_range_deg"]].isna().all(axis=None)
    assert analysis.courses.lean_deg.isna().all()
    assert list_checks(analysis) == ["geometry"] and expected_note in analysis.summary.notes[0]


@pytest.mark.parametrize(("start_deg", "end_deg"), [(90, -75), (110, -55), (180, 15)])
def test_gravitropic_turn_is_valid_side_view(start_deg, end_deg):
    lean, radius = np.radians(np.linspace(start_deg, end_deg, 80)), np.linspace(150, 100, 80)
    analysis = measure_pixels(radius * np.sin(lean), -radius * np.cos(lean), noise=0.3, base=(0, 0))
    assert analysis.summary.lean_range_deg[0] == approx(165, abs=1) and not analysis.findings


def test_summary_agrees_with_cycles_and_courses():
    amplitude = np.linspace(10, 60, 235)
    analysis = measure_pixels(amplitude * np.sin(make_phase(235, 60)), 0, noise=0.5)
    row, cycles, courses = analysis.summary.iloc[0], analysis.cycles, analysis.courses
    assert row.whole_cycles == len(cycles) == 4
    assert row.swing_px == approx(cycles.swing_px.median(), rel=1e-3)
    assert cycles.swing_px.max() == approx(np.ptp(courses.sway_px), rel=0.01)
    assert row.max_speed_px_h == approx(courses.speed_px_h.max(), rel=1e-4)
    assert courses.speed_px_h[row.max_speed_time_min / 2] == courses.speed_px_h.max()
    assert [row.start_min, row.end_min] == [0, 468]

"""Motions with known answers, under 0.3 mm of jitter."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx

from plantweb.metrics.shoots.summary import measure_shoots

PERIOD, SWING, NOISE = 90, 10, 0.3
SEEDS = range(5)


def make_times_min(cycles, step=2.0):
    return np.arange(0, cycles * PERIOD + step / 2, step)


def make_sway(minutes, seed=0):
    return SWING / 2 * np.sin(2 * np.pi * minutes / PERIOD + 1.3 * seed)


def compute_expected_speed(compute_positions, start, end):
    minutes = np.linspace(start, end, 20_000)
    return np.hypot(*np.gradient(np.array(compute_positions(minutes)), minutes, axis=1)) * 60


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("cycles", "step"), [(1.7, 2), (2, 16 / 60), (3, 2), (4.8, 5), (6.5, 16 / 60), (30, 10)])
def test_oscillation_metrics_match_at_any_duration_and_frame_rate(measure_track, cycles, step, seed):
    def compute_positions(minutes):
        return make_sway(minutes, seed), minutes / 200

    minutes = make_times_min(cycles, step)
    row = measure_track(minutes, *compute_positions(minutes), noise=NOISE, seed=seed).summary.iloc[0]
    speed = compute_expected_speed(compute_positions, 0, minutes[-1])
    assert row.period_min == approx(PERIOD, rel=0.02)
    assert row.cycles == approx(minutes[-1] / PERIOD, rel=0.02)
    assert row.swing_mm == approx(SWING, rel=0.05)
    assert row.mean_speed_mm_h == approx(speed.mean(), rel=0.05)
    assert row.path_length_mm == approx(speed.mean() * minutes[-1] / 60, rel=0.05)
    assert row.max_speed_mm_h == approx(speed.max(), rel=0.05)
    assert row.circumnutation_angle_deg == approx(2 * np.degrees(np.arctan(5 / (100 + minutes[-1] / 400))), rel=0.05)
    assert row.rise_rate_mm_h == approx(0.3, abs=0.15)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("cycles", "trend"),
    [
        (2.2, lambda u: 30 * u),
        (3, lambda u: 30 * u**2),
        (6.5, lambda u: 15 * np.tanh(4 * u - 2)),
        (6.5, lambda u: 40 * np.exp(-4 * u)),
    ],
)
def test_swing_excludes_trend(measure_track, cycles, trend, seed):
    minutes = make_times_min(cycles)
    x = trend(minutes / minutes[-1]) + make_sway(minutes, seed)
    row = measure_track(minutes, x, 0 * x, noise=NOISE, seed=seed).summary.iloc[0]
    assert row.period_min == approx(PERIOD, rel=0.02)
    assert row.swing_mm == approx(SWING, rel=0.05)


@pytest.mark.parametrize("seed", SEEDS)
def test_growing_swing_is_measured_per_cycle(measure_track, seed):
    minutes = make_times_min(7)
    x = make_sway(minutes, seed) * (0.5 + minutes / minutes[-1])
    analysis = measure_track(minutes, x, 0 * x, noise=NOISE, seed=seed)
    row, cycles = analysis.summary.iloc[0], analysis.cycles
    assert row.period_min == approx(PERIOD, rel=0.02)
    assert row.swing_mm == approx(SWING, rel=0.05)
    middles = (cycles.start_min + cycles.end_min).to_numpy() / 2
    assert cycles.swing_mm.to_numpy() == approx(SWING * (0.5 + middles / minutes[-1]), abs=0.5)
    assert cycles.start_frame.to_numpy() * 2 == approx(cycles.start_min.to_numpy(), abs=1.01)
    assert "changes a lot" in row.notes


def test_drifting_period_gives_mean_and_per_cycle_values(measure_track):
    minutes = make_times_min(20)
    phase = np.cumsum(2 / np.linspace(75, 105, len(minutes)))
    analysis = measure_track(minutes, 5 * np.sin(2 * np.pi * phase), 0 * minutes, noise=NOISE)
    assert analysis.summary.period_min[0] == approx(minutes[-1] / phase[-1], rel=0.02)
    assert analysis.cycles.period_min.iloc[[1, -2]].tolist() == approx([77, 102], abs=3)


def test_horizontal_shoot_has_vertical_swing(measure_track):
    minutes = make_times_min(4)
    row = measure_track(minutes, 0 * minutes, make_sway(minutes), noise=NOISE, base=(100, 0)).summary.iloc[0]
    assert row.swing_mm == approx(SWING, rel=0.05)
    assert row.circumnutation_angle_deg == approx(5.72, rel=0.05)


def test_lean_is_continuous_for_hanging_shoot(measure_track):
    minutes = make_times_min(4)
    row = measure_track(minutes, make_sway(minutes), 0 * minutes, base=(0, 100)).summary.iloc[0]
    assert [row.circumnutation_angle_deg, row.lean_range_deg] == approx([5.72, 5.72], rel=0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_shoot_metrics_accept_uneven_and_repeated_times(measure_track, seed):
    minutes = np.sort(np.random.default_rng(seed).uniform(0, 4 * PERIOD, 200)).round(0)
    row = measure_track(minutes, make_sway(minutes), 0 * minutes, noise=NOISE, seed=seed).summary.iloc[0]
    assert row.period_min == approx(PERIOD, rel=0.02)
    assert [row.swing_mm, row.mean_speed_mm_h] == approx([SWING, 2 * SWING / 1.5], rel=0.05)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("status", ["lost", "interpolated"])
@pytest.mark.parametrize("pattern", ["scattered", "one gap", "nights"])
def test_shoot_metrics_exclude_unobserved_frames(measure_track, pattern, status, seed):
    minutes = make_times_min(12 if pattern == "nights" else 6)
    unobserved = {
        "scattered": np.random.default_rng(seed).random(len(minutes)) < 0.3,
        "one gap": (minutes > 2 * PERIOD) & (minutes < 3 * PERIOD),
        "nights": minutes % (4 * PERIOD) > 2.5 * PERIOD,
    }[pattern]
    x = np.where(unobserved, 80, make_sway(minutes, seed))
    analysis = measure_track(minutes, x, 0 * x, noise=NOISE, seed=seed, status=np.where(unobserved, status, "tracked"))
    row = analysis.summary.iloc[0]
    assert row.period_min == approx(PERIOD, rel=0.02)
    assert [row.swing_mm, row.mean_speed_mm_h] == approx([SWING, 2 * SWING / 1.5], rel=0.05)
    assert (analysis.courses.speed_mm_h.isna() == unobserved).all()
    assert f"Left out {unobserved.sum()} of" in row.notes
    assert ("long gaps" in row.notes) == (pattern != "scattered")


def test_doubtful_frames_are_used_unless_they_jump(measure_track):
    minutes = make_times_min(4)
    x, status = make_sway(minutes), np.full(len(minutes), "tracked", dtype=object)
    status[20:60] = status[100:110] = "doubtful"
    x[100:110] += 15
    x[150] -= 20
    row = measure_track(minutes, x, 0 * x, noise=0.1, status=status).summary.iloc[0]
    assert row.frames_used == len(minutes) - 11
    assert "counted: 40" in row.notes
    assert row.max_speed_mm_h == approx(np.pi * SWING / 1.5, rel=0.05)


def test_manual_point_is_always_used(measure_track):
    minutes = make_times_min(2)
    x, status = make_sway(minutes), np.full(len(minutes), "tracked", dtype=object)
    x[40], status[40] = 30, "manual"
    assert measure_track(minutes, x, 0 * x, status=status).summary.frames_used[0] == len(minutes)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("frames", [30, 300, 3000])
@pytest.mark.parametrize("correlation_frames", [1, 4])
def test_stationary_plant_has_near_zero_path_and_no_period(measure_track, frames, correlation_frames, seed):
    white = np.random.default_rng(seed).normal(size=(2, frames + correlation_frames - 1))
    x, y = (np.convolve(axis, np.ones(correlation_frames), "valid") * 0.08 / correlation_frames**0.5 for axis in white)
    row = measure_track(np.arange(frames) * 2.0, x, y).summary.iloc[0]
    # Correlated jitter is hard to distinguish from motion in a few frames, but must not accumulate over many.
    assert row.path_length_mm < (0.1 if correlation_frames == 1 else 1.5)
    assert np.isnan([row.period_min, row.swing_mm]).all()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("cycles", [0.4, 0.9, 1.3])
def test_short_recording_has_path_and_lean_but_no_period(measure_track, cycles, seed):
    minutes = make_times_min(cycles, 0.5)
    x = make_sway(minutes, seed)
    row = measure_track(minutes, x, 0 * x, noise=0.1, seed=seed).summary.iloc[0]
    assert np.isnan([row.period_min, row.cycles, row.swing_mm, row.circumnutation_angle_deg]).all()
    assert "Too short for a period" in row.notes
    assert row.path_length_mm == approx(np.abs(np.diff(x)).sum(), rel=0.05)
    assert row.lean_range_deg == approx(np.degrees(np.ptp(x) / 100), rel=0.05)


@pytest.mark.parametrize("steepness", [2, 4, 8, 12])
@pytest.mark.parametrize("middle", [0.2, 0.5, 0.7])
def test_single_bend_has_no_period(measure_track, steepness, middle):
    minutes = np.arange(200.0)
    angle = np.pi / 4 * (1 - np.tanh(steepness * (minutes / 200 - middle)))
    row = measure_track(minutes, 40 * np.sin(angle), 40 * np.cos(angle), noise=0.1, base=(0, 0)).summary.iloc[0]
    assert np.isnan(row.period_min)
    assert row.lean_range_deg == approx(np.degrees(np.ptp(angle)), rel=0.02)
    assert row.displacement_mm == approx(80 * np.sin(np.ptp(angle) / 2), rel=0.02)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("rotation", "direction"), [(1, "counterclockwise"), (-1, "clockwise")])
@pytest.mark.parametrize("axis_angle_deg", [30, 90, 150])
def test_top_view_orbit_matches_known_ellipse(measure_track, axis_angle_deg, rotation, direction, seed):
    minutes = make_times_min(3.3)
    phase = rotation * 2 * np.pi * minutes / PERIOD + seed
    orbit = (8 * np.cos(phase) + 4j * np.sin(phase)) * np.exp(1j * np.radians(90 - axis_angle_deg)) + minutes / 50
    row = measure_track(minutes, orbit.real, orbit.imag, noise=NOISE, seed=seed, view="top").summary.iloc[0]
    assert row.direction == direction
    assert row.period_min == approx(PERIOD, rel=0.02)
    assert [row.swing_mm, row.axis_ratio] == approx([16, 0.5], rel=0.05)
    assert row.axis_angle_deg == approx(axis_angle_deg, abs=3)
    assert np.isnan([row.rise_rate_mm_h, row.circumnutation_angle_deg]).all()


def test_orbit_metrics_are_missing_where_undefined(measure_track):
    minutes = make_times_min(4)
    x, y = make_sway(minutes), make_sway(minutes + PERIOD / 4)
    circle = measure_track(minutes, x, y, noise=0.1, view="top").summary.iloc[0]
    pendulum = measure_track(minutes, x, x, noise=0.1, view="top").summary.iloc[0]
    side = measure_track(minutes, x, y, noise=0.1).summary.iloc[0]
    assert circle.direction == "clockwise" and np.isnan(circle.axis_angle_deg) and "No axis angle" in circle.notes
    assert pendulum.direction is None and pendulum.axis_angle_deg == approx(45, abs=2)
    assert side[["direction", "axis_ratio", "axis_angle_deg"]].isna().all() and "not measured" in side.notes


def test_shoot_metrics_work_without_times_or_base(measure_track):
    minutes = make_times_min(4)
    row = measure_track(minutes, make_sway(minutes), 0 * minutes, has_times=False, base=None).summary.iloc[0]
    assert [row.period_frames, row.mean_speed_mm_frame] == approx([45, 20 / 45], rel=0.01)
    assert np.isnan(row.circumnutation_angle_deg) and "base was not marked" in row.notes


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    count=st.integers(1, 120),
    seed=st.integers(0, 1000),
    size=st.sampled_from([0, 1e-3, 1, 1000]),
    spread=st.sampled_from([0, 1, 4]),
    lost=st.sampled_from([0, 0.3, 0.9]),
    view=st.sampled_from(["side", "top"]),
)
@example(count=117, seed=109, size=1000, spread=4, lost=0.3, view="side")  # interpolated, with manual points
def test_measure_shoots_gives_bounded_values_or_note_for_any_track(count, seed, size, spread, lost, view):
    rng = np.random.default_rng(seed)
    seconds = np.cumsum(np.exp(spread * rng.normal(size=count)))
    x, y = size * (np.sin(np.arange(count) / rng.uniform(0.5, 9)) + rng.normal(size=(2, count)) * rng.random() ** 4)
    status = np.where(rng.random(count) < lost, "lost", rng.choice(["tracked", "doubtful", "manual"], count))
    table = pd.DataFrame({"track": 1, "frame": range(count), "time_s": seconds, "x_px": x, "y_px": y, "status": status})
    row = measure_shoots(table, {1: np.array([0, 9])}, view=view, mm_per_px=None, floor_px=0).summary.iloc[0]
    if np.isnan(row.path_length_px):
        assert "Nothing to measure" in row.notes or "No path" in row.notes
    else:
        assert 0 <= row.mean_speed_px_h <= row.max_speed_px_h < np.inf
        assert row.path_length_px <= 3 * np.hypot(np.diff(x), np.diff(y)).sum() + 0.01 * count


def test_speed_excludes_discontinuity_in_gap(measure_track):
    minutes = np.arange(100.0)
    status = np.where(minutes == 30, "lost", "tracked")
    row = measure_track(
        minutes, 0.1 * minutes + 5 * (minutes > 30), 0 * minutes, noise=0.01, status=status
    ).summary.iloc[0]
    assert [row.mean_speed_mm_h, row.max_speed_mm_h, row.displacement_mm] == pytest.approx([6, 6, 14.9], rel=0.03)
    assert "sudden leaps" in row.notes

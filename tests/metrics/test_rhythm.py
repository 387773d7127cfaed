"""Phase, regularity and intervals of rhythms with known answers."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.signal import lfilter

from plantweb.metrics.experiment import infer_experiment

INTERVAL_COLUMNS = "period{}_min", "swing{}_mm", "circumnutation_angle{}_deg", "mean_speed{}_mm_h"
# The number of cycles, the minutes per frame, and the lag-1 autocorrelation of the noise.
SAMPLINGS = (2.2, 2, 0.6), (3, 2, 0), (4, 1, 0.8), (4, 0.27, 0.9), (8, 3, 0.6), (14, 5, 0.3)


def compute_positions(minutes, phase):
    return np.array([5 * np.sin(2 * np.pi * minutes / 90 + phase), minutes / 200])


def test_rhythm_intervals_cover_truth_under_correlated_noise_and_gaps(measure_track, coverage_seeds, check_coverage):
    is_covered = []
    for seed in coverage_seeds:
        rng, (cycles, step, correlation) = np.random.default_rng(seed), SAMPLINGS[seed % len(SAMPLINGS)]
        minutes, phase = np.arange(0, cycles * 90, step), rng.uniform(0, 7)
        innovations = rng.normal(0, 0.2 * np.sqrt(1 - correlation**2), (2, len(minutes) + 100))
        positions = compute_positions(minutes, phase) + lfilter([1], [1, -correlation], innovations)[:, 100:]
        is_lost, gap_start = rng.random(len(minutes)) < 0.08, rng.integers(5, len(minutes) // 2)
        is_lost[gap_start : gap_start + int(12 / step)] = True
        row = measure_track(minutes, *positions, status=np.where(is_lost, "lost", "tracked")).summary.iloc[0]
        dense_minutes = np.linspace(row.start_min, row.end_min, 5000)
        speed = np.hypot(*np.gradient(compute_positions(dense_minutes, phase), dense_minutes, axis=1)).mean() * 60
        expected = 90, 10, 2 * np.degrees(np.arctan(5 / (100 + minutes[-1] / 400))), speed
        is_covered.append(
            [
                row[column.format("_low")] <= value <= row[column.format("_high")]
                for column, value in zip(INTERVAL_COLUMNS, expected, strict=True)
            ]
        )
    check_coverage(is_covered)


def test_intervals_are_reproducible_and_contain_estimate(measure_track):
    minutes = np.arange(0, 400, 2.0)
    first, second = (measure_track(minutes, *compute_positions(minutes, 0), noise=0.3).summary for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    for column in INTERVAL_COLUMNS:
        assert first[column.format("_low")][0] < first[column.format("")][0] < first[column.format("_high")][0]


def test_swing_interval_includes_variation_between_cycles(measure_track):
    minutes = np.arange(0, 900, 2.0)
    x, y = compute_positions(minutes, 0)
    row = measure_track(minutes, x * (1 + 0.4 * np.sin(minutes / 50)), y, noise=0.02).summary.iloc[0]
    assert row.swing_low_mm < 9 and row.swing_high_mm > 11


def test_sparse_rhythm_has_no_intervals(measure_track):
    minutes = np.arange(0, 900, 22.0)
    summary = measure_track(minutes, *compute_positions(minutes, 0), noise=0.05).summary
    assert summary.period_min[0] == approx(90, rel=0.02)
    assert summary.filter(regex="_low|_high").isna().all(axis=None)


@pytest.mark.parametrize(("acrophase_h", "noise_mm"), [(3, 0.05), (11, 0.1), (20, 0.3)])
def test_circadian_rhythm_has_period_phase_and_explained_variance(measure_track, acrophase_h, noise_mm):
    hours = np.arange(0, 120, 1 / 3)
    y = np.cos(2 * np.pi * (hours - acrophase_h) / 24.6) + hours / 30
    analysis = measure_track(hours * 60, hours / 50, y, noise=noise_mm)
    row = analysis.summary.iloc[0]
    assert infer_experiment(analysis) == "rhythm"
    assert row.period_min / 60 == approx(24.6, rel=0.02)
    assert row.acrophase_h == approx(acrophase_h, rel=0.05)
    assert row.rhythm_r2 == approx(0.5 / (0.5 + noise_mm**2), rel=0.03)


def test_weak_circadian_rhythm_is_found_on_uneven_growth(measure_track):
    hours, rng = np.arange(0, 126, 2 / 3), np.random.default_rng(0)
    periods_h = []
    for phase in range(12):
        y = 0.15 * np.sin(2 * np.pi * hours / 25 + phase) + rng.normal(0, 0.028, len(hours)).cumsum()
        periods_h.append(measure_track(hours * 60, hours / 50, y, noise=0.025).summary.period_min[0] / 60)
    assert np.isclose(periods_h, 25, rtol=0.1).sum() >= 9


def test_days_of_random_walk_have_no_period_and_are_not_too_short(measure_track):
    minutes, rng = np.arange(0, 5040, 40.0), np.random.default_rng(1)
    summary = pd.concat(
        measure_track(minutes, *rng.normal(0, 0.25, (2, 126)).cumsum(axis=1)).summary for _ in range(50)
    )
    assert summary.period_min.notna().mean() <= 0.02
    assert not summary.notes.str.contains("Too short").any()

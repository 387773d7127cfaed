"""Tropism, elongation, curvature and hooks of drawn stems, at 0.25 mm per pixel."""

from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from pytest import approx
from scipy.signal import lfilter
from scipy.special import expit

from plantweb.metrics.experiment import select_experiment
from plantweb.metrics.shoots.summary import measure_shoots
from plantweb.model.analysis import attach_labels
from plantweb.plots.chart_order import order_charts
from plantweb.plots.shoots import shoot_charts
from plantweb.plots.static_images import render_chart_images
from plantweb.report.headlines import split_headlines

ARC_FRACTIONS = (np.arange(200) + 0.5) / 200
MINUTES = np.arange(0, 182, 2.0)


def draw_stems(headings_deg, lengths_px=200.0):
    """Integrate headings (frames, 200), clockwise from straight up, into complex points with y down."""
    steps = -1j * np.exp(1j * np.radians(headings_deg)) * np.reshape(lengths_px, (-1, 1)) / 200
    return 300 + 400j + np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))[:, ::4]


def draw_bending_stems(bend_deg, start_deg=90, lengths_px=200.0):
    """The top quarter is straight, so its turn is exactly `bend_deg`."""
    return draw_stems(start_deg + np.outer(bend_deg, np.interp(ARC_FRACTIONS, [0.1, 0.75], [0, 1])), lengths_px)


def measure_stems(stems, minutes=MINUTES, view="side"):
    frames = np.arange(len(stems))
    curves = pd.DataFrame({"track": 1, "frame": frames.repeat(stems.shape[1])})
    for prefix in ("", "steady_"):
        curves[f"{prefix}x_px"], curves[f"{prefix}y_px"] = stems.real.ravel(), stems.imag.ravel()
    tips = {"x_px": stems[:, -1].real, "y_px": stems[:, -1].imag}
    table = pd.DataFrame({"track": 1, "frame": frames, "time_s": minutes * 60, **tips})
    return measure_shoots(table, {}, view=view, mm_per_px=0.25, floor_px=0, curves=curves.dropna())


def compute_response_deg(minutes):
    bend = 150 * expit((minutes - 50) / 9) - 55 * expit((minutes - 125) / 12)
    return bend - bend[0]


def compute_expected_tropism():
    minutes = np.linspace(0, 180, 18001)
    bend = compute_response_deg(minutes)
    lag, half_time = (minutes[np.argmax(bend > fraction * bend.max())] for fraction in (0.1, 0.5))
    return {
        "max_bend{}_deg": bend.max(),
        "max_bend_rate{}_deg_h": np.gradient(bend, minutes).max() * 60,
        "bend_lag{}_min": lag,
        "bend_half_time{}_min": half_time,
    }


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("start_min", [0, 600])
def test_tropism_metrics_match_drawn_response(direction, start_min):
    bend = compute_response_deg(MINUTES)
    stems = draw_bending_stems(direction * bend, -90 * direction)
    analysis = measure_stems(stems + np.random.default_rng(0).normal(0, 0.1, stems.shape), MINUTES + start_min)
    row = analysis.summary.iloc[0]
    for column, expected in compute_expected_tropism().items():
        assert row[column.format("")] == approx(expected * (direction if "max_bend{" in column else 1), rel=0.03)
    assert row.overshoot_deg == approx(bend.max() - bend[-1], rel=0.03)
    assert analysis.courses.tip_angle_deg.to_numpy() == approx(direction * (bend - 90), abs=1.5)
    assert analysis.courses.hook_angle_deg.isna().all()


@pytest.mark.parametrize("bend_deg", [20 * np.sin(MINUTES / 10), 15 - 15 * np.cos(MINUTES / 10), MINUTES / 30])
def test_sway_or_slight_bend_has_no_response_times(bend_deg):
    row = measure_stems(draw_bending_stems(bend_deg, 0)).summary.iloc[0]
    assert abs(row.max_bend_deg) == approx(np.abs(bend_deg).max(), rel=0.03)
    assert row[["bend_lag_min", "bend_half_time_min", "overshoot_deg"]].isna().all()


@pytest.mark.parametrize(("bend_deg", "missing_count"), [(MINUTES / 9, 30), (90 - 90 * np.exp(-MINUTES / 8), 3)])
def test_tropism_is_empty_without_initial_stem(bend_deg, missing_count):
    stems = draw_bending_stems(bend_deg)
    stems[:missing_count, :-1] = np.nan
    assert measure_stems(stems).summary.filter(regex="max_bend|lag|half|overshoot").isna().all(axis=None)


def test_elongation_is_slope_of_length_and_not_of_height():
    row = measure_stems(draw_bending_stems(-MINUTES / 2, 90, 200 + MINUTES / 5)).summary.iloc[0]
    assert row.elongation_mm_h == approx(3, rel=0.02)
    assert row.rise_rate_mm_h > 10


@pytest.mark.parametrize("turn_deg", [120, -70])
def test_curvature_of_arc_is_signed_inverse_radius(turn_deg):
    stems = draw_stems(np.tile(turn_deg * ARC_FRACTIONS, (len(MINUTES), 1)))
    curvature = measure_stems(stems).curves.curvature_per_mm.to_numpy().reshape(len(MINUTES), -1)
    assert curvature[:, 1:-1] == approx(np.radians(turn_deg) / 50, rel=0.05)
    assert np.isnan(curvature[:, [0, -1]]).all()
    assert measure_stems(stems, view="top").curves.curvature_per_mm.isna().all()


@pytest.mark.parametrize("side", [1, -1])
def test_hook_angle_follows_opening_above_bending_stem(side):
    hook_deg = np.linspace(175, 0, len(MINUTES))
    basal_bend = np.outer(np.linspace(0, 40, len(MINUTES)), np.interp(ARC_FRACTIONS, [0, 0.4], [0, 1]))
    analysis = measure_stems(
        draw_stems(basal_bend + side * np.outer(hook_deg, np.interp(ARC_FRACTIONS, [0.7, 0.9], [0, 1])))
    )
    assert analysis.courses.hook_angle_deg.to_numpy() == approx(hook_deg, rel=0.03, abs=0.5)
    assert analysis.summary.hook_angle_deg[0] == approx(0, abs=0.5)


def test_stem_intervals_cover_truth_under_correlated_noise_and_gaps(coverage_seeds, check_coverage):
    expected, is_covered = compute_expected_tropism() | {"elongation{}_mm_h": 3}, []
    for seed in coverage_seeds:
        rng, correlation = np.random.default_rng(seed), (0, 0.3, 0.6, 0.8, 0.9)[seed % 5]
        innovations = rng.normal(0, np.sqrt(1 - correlation**2), (2, len(MINUTES) + 50))
        angle_noise, length_noise = lfilter([1], [1, -correlation], innovations)[:, 50:]
        stems = draw_bending_stems(compute_response_deg(MINUTES) + angle_noise, -90, 200 + MINUTES / 5 + length_noise)
        gap_start = rng.integers(5, 80)
        stems[gap_start : gap_start + 4] = stems[rng.integers(1, 90, 6)] = np.nan
        row = measure_stems(stems).summary.iloc[0]
        is_covered.append(
            [row[name.format("_low")] <= value <= row[name.format("_high")] for name, value in expected.items()]
        )
    check_coverage(is_covered)


@pytest.mark.parametrize(
    ("stems", "expected", "expected_chart", "expected_metrics"),
    [
        (
            draw_bending_stems(-compute_response_deg(MINUTES)),
            *("tropism", "Bend", ["max_bend", "bend_half_time", "bend_lag", "max_bend_rate"]),
        ),
        (
            draw_bending_stems(20 * np.sin(MINUTES / 10), 0),
            *("circumnutation", "Sway", ["period", "swing", "circumnutation_angle", "mean_speed"]),
        ),
        (
            draw_bending_stems(MINUTES / 30, 0, 200 + MINUTES / 2),
            *("growth", "Stem length", ["elongation", "stem_length", "rise_rate"]),
        ),
        (
            draw_stems(np.outer(170 - MINUTES / 2, np.interp(ARC_FRACTIONS, [0.7, 0.9], [0, 1]))),
            *("growth", "Stem length", ["elongation", "stem_length", "hook_angle", "rise_rate"]),
        ),
    ],
)
def test_results_lead_with_inferred_experiment(stems, expected, expected_chart, expected_metrics):
    analysis = attach_labels(measure_stems(stems), {})
    assert select_experiment(analysis) == expected
    assert order_charts(shoot_charts(analysis), analysis)[0].heading == expected_chart
    assert [headline.metric for headline in split_headlines(analysis, 1)[0]] == expected_metrics
    assert select_experiment(replace(analysis, experiment="rhythm")) == "rhythm"
    assert select_experiment(replace(analysis, experiment="germination")) == expected


def test_upward_bend_is_drawn_rising_and_card_has_sign_of_table():
    analysis = attach_labels(measure_stems(draw_bending_stems(-compute_response_deg(MINUTES))), {})
    (figure,) = (chart.figure for chart in shoot_charts(analysis) if chart.heading == "Bend")
    assert figure["layout"]["yaxis"]["autorange"] == "reversed"
    headline = split_headlines(analysis, 1)[0][0]
    assert headline.value == f"\N{MINUS SIGN}{-analysis.summary.max_bend_deg[0]:.0f}°"
    assert headline.span.startswith("counterclockwise")


def test_kymograph_shows_curvature_where_and_when_stem_bends():
    turns_deg = np.outer(MINUTES >= 90, 45 * np.interp(ARC_FRACTIONS, [0.5, 1], [0, 1]))
    (chart,) = (
        chart
        for chart in shoot_charts(attach_labels(measure_stems(draw_stems(turns_deg)), {}))
        if chart.heading == "Curvature"
    )
    trace = go.Figure(chart.figure).data[0]
    grid = pd.DataFrame(trace.z, index=trace.y, columns=trace.x)
    assert grid.loc[33:45, 90:].to_numpy() == approx(np.radians(45) / 25, rel=0.06)
    assert grid.loc[:18].to_numpy() == approx(0, abs=1e-3) and grid.loc[:, :88].to_numpy() == approx(0, abs=1e-3)
    assert b"Curvature (per mm)" in next(render_chart_images([chart], "svg"))


def test_response_times_count_from_first_kept_frame():
    stems = draw_bending_stems(compute_response_deg(MINUTES))
    expected = measure_stems(stems).summary.bend_half_time_min[0]
    stems[:4] = np.nan
    assert measure_stems(stems).summary.bend_half_time_min[0] == approx(expected, abs=0.5)
    stems[:20] = np.nan
    assert measure_stems(stems).summary.filter(regex="max_bend|lag|half").isna().all(axis=None)


def test_course_that_noise_explains_has_no_interval():
    noise = np.random.default_rng(0).normal(0, 0.5, len(MINUTES))
    row = measure_stems(draw_bending_stems(noise, 0)).summary.iloc[0]
    assert row.max_bend_deg == 0 and np.isnan(row.max_bend_high_deg)


def test_stem_that_starts_curved_upward_has_no_hook():
    turns_deg = np.outer(np.linspace(70, 120, len(MINUTES)), np.interp(ARC_FRACTIONS, [0.5, 0.8], [0, 1]))
    analysis = measure_stems(draw_stems(90 - turns_deg))
    assert analysis.courses.hook_angle_deg.isna().all() and select_experiment(analysis) == "tropism"

import numpy as np
import pytest

from plantweb.model.analysis import attach_labels
from plantweb.plots.roots import root_charts

HOURS = np.arange(0, 12.01, 1 / 6)


def draw_pivoting_root(angles_deg, noise_px=0.0):
    """Return a root whose last 40 px have `angles_deg` from straight down, below a part that grows 20 px/h."""
    rng, lines = np.random.default_rng(0), {}
    for frame, (hour, angle) in enumerate(zip(HOURS, np.radians(angles_deg), strict=True)):
        pivot = 500 + (100 + 20 * hour) * 1j
        line = np.array([500, pivot, pivot + 40j * np.exp(1j * angle)])
        lines[frame] = line + noise_px * (rng.normal(size=3) + 1j * rng.normal(size=3))
    return {"lines": lines}


@pytest.mark.parametrize("sign", [1, -1])
def test_gravitropic_turn_matches_its_known_course(measure_drawn_roots, sign):
    # A raised cosine of 100° from hour 1 to hour 6, then one of 20° back until hour 10.
    rise, fall = ((1 - np.cos(np.pi * np.interp(HOURS, span, (0, 1)))) / 2 for span in ((1, 6), (6, 10)))
    angles = sign * (100 * rise - 20 * fall - 90)
    analysis = measure_drawn_roots(HOURS, [draw_pivoting_root(angles, noise_px=0.1)])
    assert analysis.courses.tip_angle_deg.to_numpy() == pytest.approx(angles, abs=1.5)
    expected = {
        **{"max_bend_deg": sign * 100, "max_bend_rate_deg_h": 10 * np.pi, "overshoot_deg": 20},
        **{"bend_lag_min": 60 + 300 * np.arccos(0.8) / np.pi, "bend_half_time_min": 210},
    }
    assert analysis.summary.loc[0, list(expected)].to_dict() == pytest.approx(expected, rel=0.05)
    assert np.isnan(analysis.summary.period_min[0])


def test_nutation_matches_its_known_period_and_phase(measure_drawn_roots):
    angles = -15 * np.cos(2 * np.pi * (HOURS - 1.5) / 2.5)  # furthest right at 1.5 h
    analysis = measure_drawn_roots(HOURS, [draw_pivoting_root(angles, noise_px=0.3)])
    root = analysis.summary.iloc[0]
    assert [root.period_min, root.acrophase_h, root.rhythm_r2] == pytest.approx([150, 1.5, 1], rel=0.05)
    assert 145 < root.period_low_min < root.period_min < root.period_high_min < 155
    assert np.isnan(root.bend_lag_min)
    figures = {chart.heading: chart.figure for chart in root_charts(attach_labels(analysis, {}))}
    assert max(figures["Nutation"]["data"][0]["y"]) == pytest.approx(4 * np.sin(np.radians(15)), rel=0.05)
    assert max(figures["Tip angle"]["data"][0]["y"]) == pytest.approx(15, rel=0.05)


def test_laterals_have_no_tip_movement(build_root_analysis):
    analysis = build_root_analysis(np.arange(0, 101, 5.0))
    angles = analysis.courses.groupby("track").tip_angle_deg.last()
    assert angles.tolist() == pytest.approx([0, 30, np.nan, np.nan, np.nan], abs=0.5, nan_ok=True)
    # The seminal root emerges too late for a response to be timed.
    assert analysis.summary.max_bend_deg.tolist() == pytest.approx([0, *[np.nan] * 4], abs=1, nan_ok=True)

import numpy as np
import pandas as pd
import pytest

from plantweb.metrics.columns import POSITION_COLUMNS
from plantweb.metrics.roots.summary import measure_roots

SCAN_COUNT = 8


def measure_linear_roots(*roots):
    """Measure roots given as (class, length in frame 0, gain per frame, first frame, last frame)."""
    rows = [
        {"track": track, "frame": frame, "root_class": root_class, "length_px": length + gain * frame}
        for track, (root_class, length, gain, first, last) in enumerate(roots, 1)
        for frame in range(first, last + 1)
    ]
    table = pd.DataFrame(rows).assign(x_px=0.0, y_px=0.0)
    curves = pd.DataFrame(columns=["track", "frame", *POSITION_COLUMNS], dtype=float)
    return measure_roots(table, curves, pd.Series(np.nan, range(SCAN_COUNT)), mm_per_px=None, floor_px=0)


@pytest.mark.parametrize("lost_class", ["primary", "seminal", "lateral"])
def test_material_loss_empties_totals_and_reports_finding(lost_class):
    analysis = measure_linear_roots((lost_class, 100, 10, 0, 5), ("seminal", 150, 5, 0, 7))
    plants = analysis.plants
    assert plants.total_length_px[:6].tolist() == [250, 265, 280, 295, 310, 325]
    assert plants.total_elongation_px_frame[:6].tolist() == [15] * 6
    assert plants[6:][["total_length_px", "total_elongation_px_frame", f"{lost_class}_length_px"]].isna().all(axis=None)
    (finding,) = analysis.findings
    assert (finding.tracks, finding.frame_ranges) == ((1,), ((6, 7),))
    assert "root 1 was lost" in finding.message and "frames 6 to 7" in finding.message
    assert {"total_length", f"{lost_class}_length"} <= set(finding.quantities)


def test_loss_that_shrinks_total_is_material():
    analysis = measure_linear_roots(("primary", 1000, 1, 0, 7), ("lateral", 60, 0, 0, 5))
    assert analysis.plants.total_length_px.isna().tolist() == [False] * 6 + [True] * 2
    assert analysis.plants.primary_length_px.iloc[-1] == 1007


def test_negligible_loss_keeps_totals():
    analysis = measure_linear_roots(("primary", 1000, 50, 0, 7), ("lateral", 10, 0, 2, 3))
    assert analysis.plants.total_length_px.iloc[-1] == 1350 and not analysis.findings


def test_totals_resume_when_another_track_continues_lost_root():
    analysis = measure_linear_roots(("primary", 100, 10, 0, 3), ("primary", 100, 10, 5, 7))
    expected = [100, 110, 120, 130, np.nan, 150, 160, 170]
    assert analysis.plants.total_length_px.tolist() == pytest.approx(expected, nan_ok=True)
    assert analysis.findings[0].frame_ranges == ((4, 4),)

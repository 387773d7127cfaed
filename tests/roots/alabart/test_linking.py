import numpy as np
import pytest

from plantweb.model.tracks import RootClass
from plantweb.roots.alabart.assignment import MAX_GAP_SCANS, ScanDetections, link_detections, solve_assignment
from plantweb.roots.alabart.confidence import (
    compute_ambiguity_confidence,
    compute_length_confidence,
    compute_time_confidence,
)
from plantweb.roots.alabart.costs import TipMotionModel, estimate_motion_model
from plantweb.roots.alabart.tips import PATH_STEP_CELLS, RootTip
from plantweb.roots.output import MIN_TRACKED_ROOT_CONFIDENCE

MOTION_MODEL = TipMotionModel(rate=4, sigma_along=2, sigma_across=2)


def make_vertical_tip(x, length):
    path = x + 1j * np.linspace(0, length, round(length / PATH_STEP_CELLS) + 1)
    return RootTip(path, 0, RootClass.SEMINAL, None, 0, length)


def make_detections(get_tips, scan_count=24):
    return [ScanDetections(scan, scan, get_tips(scan)) for scan in range(scan_count)]


def test_solve_assignment_minimizes_total_cost_and_returns_margins():
    links = solve_assignment(np.array([[0.1, 0.2, 5], [0.2, 0.8, 5]]))
    assert links == [(0, 1, pytest.approx(0.75)), (1, 0, 0)]


def test_estimate_motion_model_recovers_rate_from_uneven_times():
    times = np.cumsum([1, 1, 2, 1, 0.5, 1, 1.5, 1])
    detections = [
        ScanDetections(n, t, [make_vertical_tip(0, 40 + 5 * t), make_vertical_tip(90, 60 + 5 * t)])
        for n, t in enumerate(times)
    ]
    assert estimate_motion_model(detections).rate == pytest.approx(5)


def test_link_costs_match_thesis_formulas():
    previous_tips, current_tips, elapsed = (
        [make_vertical_tip(0, 40)],
        [make_vertical_tip(0, 44), make_vertical_tip(4, 44), make_vertical_tip(9, 44)],
        np.ones(1),
    )
    np.testing.assert_allclose(
        MOTION_MODEL.compute_forward_cost(previous_tips, elapsed, current_tips),
        [[0, 0.5**0.5, (9 / 8) ** 0.5]],
        atol=1e-6,
    )
    np.testing.assert_allclose(
        MOTION_MODEL.compute_backward_cost(previous_tips, elapsed, current_tips), [[0, 0.5**4, (9 / 8) ** 4]], atol=1e-6
    )


@pytest.mark.parametrize("cost_function", [MOTION_MODEL.compute_forward_cost, MOTION_MODEL.compute_backward_cost])
@pytest.mark.parametrize(("gap_scan_count", "expected_track_count"), [(MAX_GAP_SCANS - 1, 1), (MAX_GAP_SCANS, 2)])
def test_link_detections_bridges_gaps_up_to_limit(cost_function, gap_scan_count, expected_track_count):
    assert (
        len(
            link_detections(
                make_detections(lambda n: [] if 8 <= n < 8 + gap_scan_count else [make_vertical_tip(0, 40 + 4 * n)]),
                cost_function,
            )
        )
        == expected_track_count
    )


def test_confidence_decreases_with_each_cue():
    early, late = compute_time_confidence(np.array([2, 80]))
    assert early == 1 > late
    assert compute_length_confidence(60, 100, is_lateral=False) > compute_length_confidence(4, 100, is_lateral=False)
    assert compute_length_confidence(90, 100, is_lateral=True) < compute_length_confidence(10, 100, is_lateral=True)
    unambiguous, ambiguous = compute_ambiguity_confidence(np.array([0.9, 0.02]))
    assert ambiguous < MIN_TRACKED_ROOT_CONFIDENCE < unambiguous < 1

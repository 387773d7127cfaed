import numpy as np
import pytest

from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.model.tracks import RootClass
from plantweb.roots.curve_tracking.initiation import create_curve
from plantweb.roots.curve_tracking.postprocessing import postprocess_curves
from plantweb.roots.curve_tracking.state import STEP, Record

SCAN_COUNT, STALL_SCAN, GROWTH_RATE = 40, 15, 10


def make_growing_curve(parent, joint, start, direction, radius, lengths):
    curve = create_curve(0, parent, joint, start + direction * np.array([0, max(lengths.values())]), radius, 0.5)
    curve.measured_node_count = 1
    for scan, length in lengths.items():
        line = curve.line[: round(length / STEP) + 1]
        curve.records[scan] = Record(line, len(line), length, True, True, 1.0, False)
    return curve


def build_trajectories(emergence_scan=STALL_SCAN, direction=1j, radius=3.0):
    """Postprocess a main root that stalls at length 250 and a root that emerges 4 cells behind its tip."""
    main = make_growing_curve(
        None, 0, 0, 1j, 3.0, {scan: 100 + GROWTH_RATE * min(scan, STALL_SCAN) for scan in range(SCAN_COUNT)}
    )
    lengths = {scan: 4 + GROWTH_RATE * (scan - emergence_scan) for scan in range(emergence_scan + 1, SCAN_COUNT)}
    return postprocess_curves(
        [main, make_growing_curve(main, 123, 246j, direction, radius, lengths)],
        list(range(SCAN_COUNT)),
        list(range(SCAN_COUNT)),
        "auto",
    )


def test_main_root_redetected_as_lateral_is_merged():
    (primary,) = build_trajectories()
    assert primary.root_class == RootClass.PRIMARY
    assert list(primary.states) == list(range(SCAN_COUNT))
    assert [state.length for state in primary.states.values()] == pytest.approx(
        100 + GROWTH_RATE * np.arange(SCAN_COUNT), abs=GROWTH_RATE
    )
    last = primary.states[SCAN_COUNT - 1]
    assert (last.centerline[-1], compute_complex_arc_lengths(last.centerline)[-1]) == pytest.approx((490j, 490))


@pytest.mark.parametrize("lateral_settings", [{"emergence_scan": STALL_SCAN + 10}, {"direction": 1}, {"radius": 1.5}])
def test_late_sideways_or_thin_root_at_stalled_tip_remains_lateral(lateral_settings):
    primary, lateral = build_trajectories(**lateral_settings)
    assert lateral.parent is primary
    assert primary.states[SCAN_COUNT - 1].length == 250

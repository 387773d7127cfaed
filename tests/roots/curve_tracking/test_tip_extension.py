import numpy as np
import pytest

from plantweb.roots.curve_tracking.initiation import create_curve
from plantweb.roots.curve_tracking.state import STEP
from plantweb.roots.curve_tracking.tip_extension import _record_tip


def create_recorded_curve(times):
    """Return a root of length 20 that grows 30 per interval, with one record at `times[-1]`."""
    curve = create_curve(0, None, 0, np.array([0, 20j]), radius=2, density=1)
    curve.support[:], curve.rate = 1, 30
    _record_tip(curve, times, wet=False, blocked=False, free=True)
    return curve


@pytest.mark.parametrize("times", [[0.0], [0.0, 1.0]], ids=["first scan", "later scan"])
def test_record_expects_no_growth_when_curve_resumes_in_same_scan(times):
    curve = create_recorded_curve(times)
    curve.replace_tail(len(curve.line), 20j + 1j * STEP * np.arange(1, 6), np.ones(5))
    _record_tip(curve, times, wet=False, blocked=True, free=False)
    assert list(curve.records) == [len(times) - 1]
    assert (curve.length, curve.records[len(times) - 1].is_detected) == (30, True)


def test_record_extrapolates_occluded_tip_over_elapsed_time():
    curve = create_recorded_curve([0.0])
    _record_tip(curve, [0.0, 2.0], wet=False, blocked=True, free=False)
    assert (curve.length, curve.records[1].is_detected) == (20 + 2 * 30, False)

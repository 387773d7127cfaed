import numpy as np

from plantweb.roots.curve_tracking.initiation import create_curve
from plantweb.roots.curve_tracking.record_selection import split_record_histories
from plantweb.roots.curve_tracking.state import Record


def select_detected_scans(lengths, is_confirmed=True):
    """Return the detected scan indices of each history of a curve traced to `lengths`."""
    curve = create_curve(0, None, 0, 1j * np.arange(200.0), 1.0, 1.0)
    for scan_index, (length, is_tip_confirmed) in enumerate(np.broadcast(lengths, is_confirmed)):
        curve.records[scan_index] = Record(curve.line, 2, length, True, is_tip_confirmed, 1.0, is_tip_confirmed)
    selected_histories = split_record_histories(curve, np.arange(len(lengths)), wet=True)
    return [
        [scan_index for scan_index, record in history.records.items() if record.is_detected]
        for history in selected_histories
    ]


def test_record_selection_drops_length_outliers():
    assert select_detected_scans([10, 14, 18, 22, 70, 74, 22, 23, 22]) == [[0, 1, 2, 3, 6, 7, 8]]


def test_record_selection_prefers_confirmed_records_to_unconfirmed_majority():
    assert select_detected_scans([30, 40, 50, 60, 12, 12, 12, 12, 12, 12], [True] * 4 + [False] * 6) == [[0, 1, 2, 3]]


def test_record_selection_splits_curve_that_tracked_two_roots():
    assert select_detected_scans([40, 50, 60, 70, 80, 90, 20, 21, 22, 23, 24]) == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]

"""Describe a tropic response by the time course of an organ's bend: its size, speed and timing."""

import numpy as np

from plantweb.metrics.intervals import compute_interval, include_intervals

_INTERVAL_QUANTITIES = {
    "max_bend": "angle",
    "max_bend_rate": "angular_rate",
    "bend_lag": "time",
    "bend_half_time": "time",
}
TROPISM_QUANTITIES = {**include_intervals(_INTERVAL_QUANTITIES), "overshoot": "angle"}
_MIN_RESPONSE_DEG = 10
_LAG_FRACTION = 0.1
# An organ that is first measured later than this fraction of the duration may have turned unseen.
_MAX_START_GAP_FRACTION = 0.1
# A bend that falls below this fraction of its maximum between two rises above half of it is a sway.
_RETURN_FRACTION = 0.25


def measure_tropism(
    times: np.ndarray, bend_deg: np.ndarray, errors_deg: np.ndarray | None, start_time: float
) -> dict[str, float]:
    """Return the columns of `TROPISM_QUANTITIES` for the smoothed `bend_deg` at two or more increasing `times`.

    Rates and times are in the unit of `times`, and count from `start_time`, which is that of the recording's first kept
    frame. Nothing is returned if the bend starts much later, and without a single response only the greatest bend and
    rate. `errors_deg` (times, replicates), from `simulate_fit_errors`, gives the intervals.
    """
    if times[0] - start_time > _MAX_START_GAP_FRACTION * (times[-1] - start_time):
        return {}
    bends = bend_deg[:, None] if errors_deg is None else np.column_stack([bend_deg, bend_deg[:, None] + errors_deg])
    bends = bends - bends[0]
    direction = np.sign(bends[np.abs(bends[:, 0]).argmax(), 0]) or 1.0
    turns = direction * bends
    max_turns = turns.max(axis=0)
    is_rising = np.arange(len(times) - 1)[:, None] < np.maximum(turns.argmax(axis=0), 1)
    rates = np.where(is_rising, np.diff(turns, axis=0) / np.diff(times)[:, None], 0)
    values = {"max_bend": direction * max_turns, "max_bend_rate": rates.max(axis=0)}
    columns = {}
    if _is_single_response(turns[:, 0]):
        values["bend_lag"] = _find_crossing_times(times, turns, _LAG_FRACTION * max_turns) - start_time
        values["bend_half_time"] = _find_crossing_times(times, turns, max_turns / 2) - start_time
        columns["overshoot"] = round(max_turns[0] - turns[-1, 0], 2)
    for name, estimates in values.items():
        columns[name] = estimates[0]
        if errors_deg is not None:
            columns |= compute_interval(name, estimates[0], estimates[1:] - estimates[0], is_signed=name == "max_bend")
    return columns


def _is_single_response(turns: np.ndarray) -> bool:
    first, last = np.flatnonzero(turns >= turns.max() / 2)[[0, -1]]
    return bool(turns.max() >= _MIN_RESPONSE_DEG and turns[first : last + 1].min() > _RETURN_FRACTION * turns.max())


def _find_crossing_times(times: np.ndarray, turns: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the time at which each column of `turns` last rises to its level before its maximum."""
    is_below = (turns < levels) & (np.arange(len(times))[:, None] < turns.argmax(axis=0))
    is_below[0] = True
    before, columns = len(times) - 1 - is_below[::-1].argmax(axis=0), np.arange(turns.shape[1])
    fractions = (levels - turns[before, columns]) / np.maximum(
        turns[before + 1, columns] - turns[before, columns], 1e-9
    )
    return times[before] + fractions * (times[before + 1] - times[before])

"""Segment an oscillation into cycles."""

import numpy as np

from plantweb.metrics.motion.kinematics import SmoothedTrajectory

# The tip has changed sides once its displacement from the trend exceeds this fraction of the local mean magnitude.
_HYSTERESIS_FRACTION = 0.3
# A cycle this many times longer or shorter than the period is a pause or a disturbance, and is excluded.
_MAX_PERIOD_RATIO = 1.38
# A cycle is measured if this fraction of it was observed, including both extremes.
_MIN_OBSERVED_FRACTION = 0.7
# Next to a zero crossing, this fraction of a period contains both extremes of a cycle.
_MIN_EDGE_CYCLE_FRACTION = 0.8
# Of two equally large sets of cycles, one is preferred if its widest swing is this many times the other's.
_WIDER_SWING_RATIO = 1.15


def find_complete_cycles(
    trajectory: SmoothedTrajectory, axial_displacement: np.ndarray, period: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and end times of the measurable cycles, (cycles, 2), and a mask of those that were timed.

    A cycle runs from one zero crossing of `axial_displacement`, which has a value per sample, to the next but one.
    """
    times = trajectory.times
    time_step, indices = times[1] - times[0], np.arange(len(times))
    half_window = int(period / time_step / 2) + 1
    low, high = np.maximum(indices - half_window, 0), np.minimum(indices + half_window, len(times))
    cumulative = np.append(0, np.cumsum(np.abs(axial_displacement)))
    is_off_trend = np.abs(axial_displacement) > _HYSTERESIS_FRACTION * (cumulative[high] - cumulative[low]) / (
        high - low
    )
    off_trend = np.flatnonzero(is_off_trend)
    side_changes = off_trend[1:][np.diff(axial_displacement[off_trend] > 0)]
    sign_changes = np.flatnonzero(np.diff(axial_displacement > 0))
    crossings = sign_changes[np.searchsorted(sign_changes, side_changes) - 1]  # the sample before each crossing
    before, after = axial_displacement[crossings], axial_displacement[crossings + 1]
    crossing_times = times[crossings] + time_step * before / (before - after)
    if not is_off_trend[0]:
        crossings, crossing_times = np.append(0, crossings), np.append(times[0], crossing_times)
    if not is_off_trend[-1]:
        crossings, crossing_times = np.append(crossings, len(times) - 1), np.append(crossing_times, times[-1])

    starts, ends, first_samples, last_samples = crossing_times[:-2], crossing_times[2:], crossings[:-2], crossings[2:]
    is_complete = (period / _MAX_PERIOD_RATIO < ends - starts) & (ends - starts < period * _MAX_PERIOD_RATIO)
    unobserved_counts = np.append(0, np.cumsum(~trajectory.observed))
    has_gap = unobserved_counts[last_samples + 1] > unobserved_counts[first_samples]
    for cycle in np.flatnonzero(is_complete & has_gap):
        samples = slice(first_samples[cycle], last_samples[cycle] + 1)
        observed, displacement = trajectory.observed[samples], axial_displacement[samples]
        has_extremes = observed[displacement.argmax()] and observed[displacement.argmin()]
        is_complete[cycle] = observed.mean() >= _MIN_OBSERVED_FRACTION and has_extremes

    # Cycles may start at upward or at downward crossings. The set nearest the middle of the recording best
    # represents an amplitude that grows or decays, unless it omits a much wider swing.
    bounds, middle = np.column_stack([starts, ends]), (times[0] + times[-1]) / 2
    cycle_sets = [_add_edge_cycles(trajectory, bounds[parity::2][is_complete[parity::2]], period) for parity in (0, 1)]
    cycle_sets.sort(key=lambda cycles: (-len(cycles[0]), abs((cycles[0] - middle).sum())))
    if len(cycle_sets[0][0]) == len(cycle_sets[1][0]) > 0:
        first, second = (
            max(np.ptp(axial_displacement[slice(*pair)]) for pair in times.searchsorted(cycles[0]))
            for cycles in cycle_sets
        )
        if second > _WIDER_SWING_RATIO * first:
            return cycle_sets[1]
    return cycle_sets[0]


def _add_edge_cycles(
    trajectory: SmoothedTrajectory, bounds: np.ndarray, period: float
) -> tuple[np.ndarray, np.ndarray]:
    """Extend `bounds` (cycles, 2) by a cycle at each end of the recording that has a swing but no second crossing.

    Without these, an amplitude that grows or decays would lose its widest swing.
    """
    if not len(bounds):
        return bounds, np.zeros(0, bool)
    times, first, last = trajectory.times, bounds[0, 0], bounds[-1, 1]
    bounds = np.vstack([[max(first - period, times[0]), first], bounds, [last, min(last + period, times[-1])]])
    is_timed = np.pad(np.ones(len(bounds) - 2, bool), 1)
    is_listed = is_timed.copy()
    for index in (0, -1):
        start, end = bounds[index]
        is_observed = trajectory.observed[slice(*times.searchsorted([start, end]))].all()
        is_listed[index] = is_observed and end - start >= _MIN_EDGE_CYCLE_FRACTION * period
    return bounds[is_listed], is_timed[is_listed]

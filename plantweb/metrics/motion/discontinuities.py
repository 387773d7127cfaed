"""Find the steps of a track that are not the tip's motion: camera shifts, pauses and tracking errors."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from plantweb.metrics.outliers import MIN_JUMP_PX
from plantweb.metrics.smoothing import find_short_runs
from plantweb.metrics.splines import estimate_time_step

# A gap that implies this many times the highest observed speed is a discontinuity, not motion.
_GAP_SPEED_FACTOR = 3
# A step is predicted by the median velocity of this many steps on each side.
_NEIGHBOR_COUNT = 3
# A shift deviates from that prediction by this distance, and by this many times the typical deviation.
_MIN_SHIFT_PX, _SHIFT_FACTOR = 5, 5
# It also deviates by this many times as much as any other step within `_ISOLATION_STEPS`, apart from other shifts.
_ISOLATION_FACTOR, _ISOLATION_STEPS = 2.5, 8
# A shift may span this many steps, as when a photo is taken while the camera moves.
_MAX_SHIFT_STEPS = 2
# More frequent jumps are the motion itself, as in a video that repeats frames.
_MAX_SHIFT_FRACTION = 0.04
# With fewer points, a track has no typical step.
_MIN_POINTS = 10


@dataclass(frozen=True)
class Discontinuities:
    """The discontinuities of a track of n points."""

    break_mask: np.ndarray  # (n - 1,): steps across which the motion is unknown
    break_offsets: np.ndarray  # (n, 2): the sum of those steps up to each point
    shift_mask: np.ndarray  # (n - 1,): steps that contain a camera shift
    shift_offsets: np.ndarray  # (n, 2): the sum of those shifts up to each point
    spike_mask: np.ndarray  # (n,): points that are entered by a jump, which the next step reverses


def detect_discontinuities(
    times: np.ndarray, points: np.ndarray, manual_mask: np.ndarray, *, is_sparse: bool, is_stabilized: bool
) -> Discontinuities:
    """Classify the steps between `points` (n, 2).

    If `is_sparse`, the plant itself can move abruptly between two frames. An abrupt step is a camera shift unless
    the track `is_stabilized` or the step leads to or from a manual point: then the positions on both sides are valid.
    """
    steps, spike_mask = np.diff(points, axis=0), np.zeros(len(points), bool)
    jumps, touches_manual = np.zeros_like(steps), manual_mask[1:] | manual_mask[:-1]
    if not is_sparse and len(points) >= _MIN_POINTS:
        jumps = _measure_jumps(times, steps, touches_manual)
        sizes = np.hypot(*jumps.T)
        spike_mask[1:-1] = np.hypot(*(jumps[1:] + jumps[:-1]).T) < np.minimum(sizes[1:], sizes[:-1]) / 2
        spike_mask[[0, -1]] = manual_mask[[0, -1]] & (sizes[[0, -1]] > 0)
        jumps[spike_mask[1:] | spike_mask[:-1]] = 0
    is_jump = jumps.any(axis=1)
    shift_mask = is_jump & ~touches_manual & (not is_stabilized)
    is_gap_jump = np.zeros_like(is_jump) if is_sparse else _detect_gap_jumps(times, steps, is_jump)
    # A jump across a gap may be the motion during a pause, so the positions after it remain.
    shift_mask &= np.diff(times) < 1.5 * estimate_time_step(times)
    break_mask = (is_jump | is_gap_jump) & ~shift_mask
    breaks = np.where(is_jump[:, None], jumps, steps) * break_mask[:, None]
    return Discontinuities(
        break_mask, _accumulate_steps(breaks), shift_mask, _accumulate_steps(jumps * shift_mask[:, None]), spike_mask
    )


def _accumulate_steps(steps: np.ndarray) -> np.ndarray:
    return np.cumsum(np.vstack([[0, 0], steps]), axis=0)


def _measure_jumps(times: np.ndarray, steps: np.ndarray, touches_manual: np.ndarray) -> np.ndarray:
    """Return the part (n - 1, 2) of each isolated, abrupt step that its neighbors do not predict, and 0 elsewhere."""
    lengths, intervals = np.hypot(*steps.T), np.diff(times)
    if lengths.max() < _MIN_SHIFT_PX / 2:
        return np.zeros_like(steps)
    velocities = np.pad(steps / intervals[:, None], ((_NEIGHBOR_COUNT,) * 2, (0, 0)), "reflect")
    windows = sliding_window_view(velocities, 2 * _NEIGHBOR_COUNT + 1, axis=0)
    deviations = steps - np.median(np.delete(windows, _NEIGHBOR_COUNT, axis=2), axis=2) * intervals[:, None]
    sizes = np.hypot(*deviations.T)
    # The prediction does not hold across a gap, in which the tip may have turned.
    sizes[intervals > 2.5 * estimate_time_step(times)] = 0
    is_jump = sizes > max(_MIN_SHIFT_PX, _SHIFT_FACTOR * np.quantile(sizes, 0.75))
    # A tip that stops abruptly, as in a repeated frame, deviates too, but has not jumped.
    is_jump = find_short_runs(is_jump & (lengths > sizes / 2), _MAX_SHIFT_STEPS)
    others = sliding_window_view(np.pad(sizes * ~is_jump, _ISOLATION_STEPS), 2 * _ISOLATION_STEPS + 1)
    is_jump[is_jump] = sizes[is_jump] > _ISOLATION_FACTOR * others[is_jump].max(axis=1)
    if (is_jump & ~touches_manual).sum() > max(_MAX_SHIFT_STEPS, _MAX_SHIFT_FRACTION * len(steps)):
        return np.zeros_like(steps)
    # The two adjacent steps predict a curved path better than the median does.
    adjacent = windows[..., [_NEIGHBOR_COUNT - 1, _NEIGHBOR_COUNT + 1]].mean(axis=2) * intervals[:, None]
    is_refined = find_short_runs(is_jump, 1) & (np.hypot(*(steps - adjacent - deviations).T) < sizes / 4)
    return np.where(is_refined[:, None], steps - adjacent, deviations) * is_jump[:, None]


def _detect_gap_jumps(times: np.ndarray, steps: np.ndarray, is_jump: np.ndarray) -> np.ndarray:
    """Return a mask (n - 1,) of the gaps across which the tip moves implausibly far, as when a recording pauses."""
    intervals, lengths = np.diff(times), np.hypot(*steps.T)
    is_gap = (intervals > 1.5 * estimate_time_step(times)) & (lengths > MIN_JUMP_PX)
    if (is_gap | is_jump).all() or not is_gap.any():
        return np.zeros_like(is_gap)
    speeds = lengths / intervals
    return is_gap & (speeds > _GAP_SPEED_FACTOR * speeds[~is_gap & ~is_jump].max())

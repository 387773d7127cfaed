"""Estimate one tip's motion from its observed positions: discontinuities, smoothing, rhythm and sampling."""

from dataclasses import dataclass, replace

import numpy as np

from plantweb.metrics.motion.discontinuities import detect_discontinuities
from plantweb.metrics.motion.kinematics import SmoothedTrajectory, sample_trajectory
from plantweb.metrics.motion.periodicity import NoPeriodReason, Oscillation, detect_oscillation
from plantweb.metrics.motion.sampling import SPARSE_TIME_STEP_S, covers_slowest_rhythm, is_undersampled, may_be_alias
from plantweb.metrics.smoothing import SmoothedSeries, SmootherSelector
from plantweb.metrics.splines import Interpolator, estimate_time_step


@dataclass(frozen=True)
class TipMotion:
    """The motion of a tip that was observed at n times."""

    points: np.ndarray  # (n, 2), without camera shifts
    shift_mask: np.ndarray  # (n - 1,): the steps that contained one
    series: SmoothedSeries  # the fit that `trajectory` samples
    trajectory: SmoothedTrajectory
    oscillation: Oscillation | NoPeriodReason
    is_undersampled: bool  # the points show movement that they cannot resolve
    is_sparse: bool  # the time step is too long for circumnutation, whatever the points show


def analyze_tip_motion(
    selector: SmootherSelector, points: np.ndarray, manual_mask: np.ndarray, *, has_times: bool, is_stabilized: bool
) -> TipMotion:
    """Analyze `points` (n, 2) at `selector.times`, which are seconds if `has_times` and otherwise frames.

    `is_stabilized` says that the camera's motion was already removed.
    """
    times, time_step = selector.times, estimate_time_step(selector.times)
    is_sparse = has_times and time_step >= SPARSE_TIME_STEP_S
    breaks = detect_discontinuities(times, points, manual_mask, is_sparse=is_sparse, is_stabilized=is_stabilized)
    points = points - breaks.shift_offsets
    continuous = points - breaks.break_offsets
    series = selector.smooth_series(continuous, manual_mask | breaks.spike_mask)
    trajectory = sample_trajectory(series, breaks)
    undersampled = is_undersampled(series)
    if trajectory.is_stationary:
        return TipMotion(
            points, breaks.shift_mask, series, trajectory, NoPeriodReason.STATIONARY, undersampled, is_sparse
        )

    # Straight segments add no movement to the points, but would cut off the extremes of a rhythm.
    curved = replace(series, smoother=Interpolator(times, is_cubic=True)) if series.is_interpolated else series
    # The rhythm is a property of the whole track, so it is sought without breaks and local deviations.
    smooth = replace(curved, deviations=np.zeros_like(series.deviations))
    is_plain = not (series.is_interpolated or series.deviations.any() or breaks.break_mask.any())
    no_offsets = replace(breaks, break_offsets=np.zeros_like(points))
    rhythm_trajectory = trajectory if is_plain else sample_trajectory(smooth, no_offsets)
    oscillation = detect_oscillation(times, continuous - series.deviations, rhythm_trajectory, has_times=has_times)
    if isinstance(oscillation, NoPeriodReason):
        if undersampled and oscillation != NoPeriodReason.TOO_FEW_FRAMES:
            oscillation = NoPeriodReason.UNDERSAMPLED
        elif oscillation == NoPeriodReason.TOO_SHORT and has_times and covers_slowest_rhythm(np.ptp(times)):
            oscillation = NoPeriodReason.IRREGULAR
    elif has_times and may_be_alias(oscillation.period, time_step):
        oscillation, undersampled = NoPeriodReason.POSSIBLE_ALIAS, True
    elif not is_plain:
        trajectory = sample_trajectory(curved, breaks)
        offsets = Interpolator(times).fit(breaks.break_offsets, trajectory.times)
        oscillation = _resample_oscillation(oscillation, rhythm_trajectory.times, trajectory.times)
        oscillation = replace(oscillation, trend=oscillation.trend + offsets)
    return TipMotion(points, breaks.shift_mask, series, trajectory, oscillation, undersampled, is_sparse)


def _resample_oscillation(oscillation: Oscillation, times: np.ndarray, new_times: np.ndarray) -> Oscillation:
    interpolator = Interpolator(times)
    return replace(
        oscillation,
        trend=interpolator.fit(oscillation.trend, new_times),
        displacement=interpolator.fit(oscillation.displacement, new_times),
        axial_displacement=np.interp(new_times, times, oscillation.axial_displacement),
    )

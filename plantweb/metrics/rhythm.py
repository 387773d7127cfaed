"""Describe the rhythm of any tracked point: its phase, its regularity, and the intervals of its period and size."""

import numpy as np

from plantweb.metrics.intervals import compute_interval, include_intervals
from plantweb.metrics.motion.kinematics import SmoothedTrajectory
from plantweb.metrics.motion.periodicity import Oscillation, build_sine_basis, compute_phase_drift

RHYTHM_QUANTITIES = {**include_intervals({"period": "time"}), "acrophase": "age", "rhythm_r2": "number"}
# The phase is fitted to this many periods, because later ones may have drifted.
_PHASE_PERIODS = 5
# Fewer cycles show too little of their own variation.
_MIN_VARYING_CYCLES = 3


class OscillationReplicates:
    """Bootstrap replicates of an oscillation, in which the errors of the track are split into trend and rhythm."""

    def __init__(self, trajectory: SmoothedTrajectory, oscillation: Oscillation, errors: np.ndarray) -> None:
        """`errors` (samples, replicates, 2) is the result of `simulate_fit_errors` at the times of `trajectory`."""
        self._times, self._oscillation = trajectory.times, oscillation
        observed = trajectory.observed
        times = trajectory.times[observed]
        smoother = oscillation.trend_smoother.with_times(times)
        basis = build_sine_basis(1 / oscillation.period, times, times)
        weights = np.linalg.pinv(basis - smoother.fit(basis))
        columns = np.column_stack([oscillation.displacement, errors.reshape(len(errors), -1)])[observed]
        coefficients = weights @ (columns - smoother.fit(columns))
        trend_errors = smoother.fit((columns - basis @ coefficients)[:, 2:], trajectory.times).reshape(errors.shape)
        self._displacement_errors = errors - trend_errors
        coefficients = coefficients.reshape(4, -1, 2)
        fitted = coefficients[:, :1]
        drifts = compute_phase_drift(fitted + coefficients[:, 1:]) - compute_phase_drift(fitted)
        self._frequency_errors = drifts / (2 * np.pi * np.ptp(times))

    def compute_period_interval(self) -> dict[str, float]:
        """Return the bounds of the period, which include the variation between cycles if it is their mean length."""
        oscillation = self._oscillation
        if not len(bounds := oscillation.averaged_cycle_bounds):
            return compute_interval("period", oscillation.period, -self._frequency_errors * oscillation.period**2)
        samples = self._times.searchsorted(bounds)
        slopes = np.gradient(oscillation.axial_displacement, self._times)[samples]
        typical_slopes = np.sign(slopes) * np.maximum(np.abs(slopes), np.median(np.abs(slopes)) / 2)
        shifts = -(self._displacement_errors[samples] @ oscillation.axis) / typical_slopes[..., None]
        errors = shifts[:, 1] - shifts[:, 0]
        variance = _estimate_excess_variance(np.diff(bounds)[:, 0], errors)
        return compute_interval("period", oscillation.period, errors.mean(axis=0), variance)

    def compute_range_interval(self, name: str, cycle_ranges: np.ndarray, gradient: np.ndarray) -> dict[str, float]:
        """Return the bounds of the median of `cycle_ranges`, the peak-to-peak ranges of a quantity in each cycle.

        `gradient`, (samples, 2) or (2,), is the change of that quantity per pixel of displacement.
        """
        oscillation = self._oscillation
        gradient = np.broadcast_to(gradient, oscillation.displacement.shape)
        signal = np.einsum("sa,sa->s", oscillation.displacement, gradient)[:, None]
        signals = np.column_stack([signal, signal + (self._displacement_errors @ gradient[..., None])[..., 0]])
        bounds = self._times.searchsorted(oscillation.cycle_bounds)
        ranges = np.array([np.ptp(signals[start:end], axis=0) for start, end in bounds])
        errors = ranges[:, 1:] - ranges[:, :1]
        variance = np.pi / 2 * _estimate_excess_variance(cycle_ranges, errors)  # a median's, not a mean's
        return compute_interval(name, float(np.median(cycle_ranges)), np.median(errors, axis=0), variance)


def _estimate_excess_variance(values: np.ndarray, errors: np.ndarray) -> float:
    """Return what the plant's own variation between cycles adds to the variance of the mean of `values`.

    That is the scatter which `errors` (cycles, replicates) does not explain, weighted by its autocorrelation.
    """
    if (count := len(values)) < _MIN_VARYING_CYCLES or not (variance := values.var(ddof=1)):
        return 0.0
    excess = max(variance - np.quantile(errors.var(axis=0, ddof=1), 0.95), 0)
    deviations = values - values.mean()
    correlation = np.clip(deviations[1:] @ deviations[:-1] / (deviations @ deviations) + 1 / count, -0.5, 0.8)
    effective_count = max(count * (1 - correlation) / (1 + correlation), 2)
    student_factor = (1 + 1.2 / (count - 1) + 2.2 / (count - 1) ** 2) ** 2  # (t / z) ** 2 at 95%, within 15%
    return float(excess / effective_count * student_factor)


def measure_rhythm(
    times: np.ndarray, points: np.ndarray, trajectory: SmoothedTrajectory, oscillation: Oscillation
) -> dict[str, float]:
    """Return the period, acrophase and rhythm_r2 of the unsmoothed `points` (n, 2) at `times`.

    The acrophase is the time of the first maximum along the oscillation's axis. `OscillationReplicates` gives the
    other columns of `RHYTHM_QUANTITIES`.
    """
    period = oscillation.period
    detrended = points @ oscillation.axis - trajectory.interpolate(times, oscillation.trend @ oscillation.axis)
    phases = 2 * np.pi * (times - times[0]) / period
    basis = np.column_stack([np.cos(phases), np.sin(phases), np.ones(len(times))])
    residuals = detrended - basis @ np.linalg.lstsq(basis, detrended)[0]
    is_early = phases <= 2 * np.pi * _PHASE_PERIODS
    cosine, sine, _ = np.linalg.lstsq(basis[is_early], detrended[is_early])[0]
    return {
        "period": period,
        "acrophase": times[0] + np.arctan2(sine, cosine) / (2 * np.pi) % 1 * period,
        "rhythm_r2": round(1 - residuals.var() / detrended.var(), 3),
    }

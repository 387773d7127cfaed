"""Decompose a track into a trend and a periodic oscillation about it, if it has one."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from plantweb.metrics.motion.cycle_detection import find_complete_cycles
from plantweb.metrics.motion.kinematics import SmoothedTrajectory, find_local_maxima
from plantweb.metrics.motion.red_noise import is_rhythm_significant
from plantweb.metrics.motion.sampling import is_circadian
from plantweb.metrics.splines import PolynomialSmoother, Smoother, SplineSmoother, estimate_time_step

MIN_CYCLES = 1.5
# Four frames a cycle, less a margin for the estimate. With fewer, the extremes fall between the frames.
_MIN_POINTS_PER_CYCLE = 3.5
# Fewer points cannot distinguish a rhythm from random movement.
MIN_PERIOD_POINTS = 12
# Points are averaged in bins before fitting, so that the cost does not grow with the frame rate.
_BINS_PER_CYCLE = 24
# Up to this many cycles, one sine is fitted to all of them. With more, the period may drift, so each is timed.
_MAX_SINGLE_SINE_CYCLES = 5
# The trend's cutoff wavelength, in periods.
_TREND_PERIODS = 2.5
# The minimum correlation at a lag of one period, and anticorrelation at half a period.
_MIN_AUTOCORRELATION = 0.4
# How often the velocity must traverse its range. A single bend does so twice, and 1.5 cycles three times.
_MIN_VELOCITY_SWEEPS = 2.4
# With fewer cycles, an oscillation that varies the velocity less than the trend does is a ripple on a slower one.
_RIPPLE_CYCLES = 3.5
# A sine must explain this many times the variance of the jitter.
_MIN_SIGNAL_TO_NOISE = 60
# Tracker drift can mimic a few cycles of this root mean square, which is a swing of about one pixel.
_MIN_OSCILLATION_RMS_PX = 0.3


class NoPeriodReason(Enum):
    """Why a track has no period."""

    STATIONARY = auto()
    TOO_SHORT = auto()
    TOO_FEW_FRAMES = auto()
    UNDERSAMPLED = auto()
    POSSIBLE_ALIAS = auto()
    IRREGULAR = auto()


NO_PERIOD_NOTES = {
    NoPeriodReason.TOO_SHORT: f"Too short for a period: timing one sway takes at least {MIN_CYCLES:g} of them. "
    "That is normal: one sway often takes 1 to 2 hours, and a shoot that only bends has none.",
    NoPeriodReason.IRREGULAR: "No period: no regular sway stands out from the jitter and the other movement.",
    NoPeriodReason.STATIONARY: "No period: the tip did not move by more than the jitter of tracking.",
    NoPeriodReason.TOO_FEW_FRAMES: "Too short for a period: telling a sway from other movement "
    f"takes at least {MIN_PERIOD_POINTS} frames.",
    NoPeriodReason.UNDERSAMPLED: "No period: no regular sway of four frames or more stands out, "
    "and a faster one cannot be timed.",
    NoPeriodReason.POSSIBLE_ALIAS: "No period: at this interval, a faster sway would give the same points (aliasing).",
}


@dataclass(frozen=True)
class Oscillation:
    """A track's periodic component. The n rows are the samples of its `SmoothedTrajectory`."""

    period: float
    trend: np.ndarray  # (n, 2)
    displacement: np.ndarray  # (n, 2), from the trend; in gaps, the fitted sine
    axial_displacement: np.ndarray  # (n,): the displacement along its principal axis
    cycle_bounds: np.ndarray  # (cycles, 2): start and end times
    timed_cycle_mask: np.ndarray  # (cycles,): False where only one bound is a zero crossing
    axis: np.ndarray  # (2,): the principal axis, which points right or up
    trend_smoother: Smoother
    averaged_cycle_bounds: np.ndarray  # of the cycles whose mean length is the period; empty if one sine gave it


@dataclass(frozen=True)
class _SineFit:
    """A trend plus a sine of one frequency, fitted jointly."""

    frequency: float
    smoother: Smoother  # of the trend
    term_count: int  # 2 for a constant amplitude, 4 for a linearly changing one
    coefficients: np.ndarray  # (term_count, 2)
    residual_sum_of_squares: float
    bic: float  # Bayesian information criterion

    def evaluate_sine(self, query_times: np.ndarray, fitted_times: np.ndarray) -> np.ndarray:
        """Return the sine (n, 2) at `query_times`, given the times that it was fitted to."""
        return build_sine_basis(self.frequency, query_times, fitted_times)[:, : self.term_count] @ self.coefficients


def detect_oscillation(
    times: np.ndarray, points: np.ndarray, trajectory: SmoothedTrajectory, *, has_times: bool
) -> Oscillation | NoPeriodReason:
    """Return the strongest oscillation in the `points` (n, 2) that `trajectory` was smoothed from, or why none."""
    if len(times) < MIN_PERIOD_POINTS:
        return NoPeriodReason.TOO_FEW_FRAMES
    frequencies = _find_candidate_frequencies(trajectory, 1 / (_MIN_POINTS_PER_CYCLE * estimate_time_step(times)))
    for frequency in frequencies:
        if oscillation := _try_frequency(frequency, times, points, trajectory, has_times):
            return oscillation
    duration = min(times[-1] - times[0], trajectory.observed_duration)
    is_too_short = not frequencies or frequencies[0] * duration < MIN_CYCLES + 0.5
    return NoPeriodReason.TOO_SHORT if is_too_short else NoPeriodReason.IRREGULAR


def _find_candidate_frequencies(trajectory: SmoothedTrajectory, max_frequency: float) -> list[float]:
    """Return up to three peaks of the velocity spectrum. In the position spectrum, a trend would mask them."""
    time_step, duration = trajectory.times[1] - trajectory.times[0], trajectory.times[-1] - trajectory.times[0]
    observed = trajectory.observed[1:] & trajectory.observed[:-1]
    if not observed.any():
        return []
    velocity = np.diff(trajectory.points, axis=0)
    velocity = (velocity - velocity[observed].mean(axis=0)) * observed[:, None]
    fft_size = 1 << int(np.ceil(np.log2(max(2 * len(velocity), 8192))))
    frequencies = np.fft.rfftfreq(fft_size, time_step)
    power = (np.abs(np.fft.rfft(velocity.T, fft_size)) ** 2).sum(axis=0)
    peaks = find_local_maxima(power)
    peaks = peaks[frequencies[peaks] <= max_frequency]
    candidates: list[float] = []
    # Dividing by the frequency favors a large, slow oscillation over its harmonics and over fast vibration.
    for peak in peaks[np.argsort(-power[peaks] / frequencies[peaks])][:30]:
        frequency = float(frequencies[peak])
        if all(abs(frequency - candidate) > max(0.3 * candidate, 0.7 / duration) for candidate in candidates):
            candidates.append(frequency)
    return candidates[:3]


def _try_frequency(
    frequency: float, times: np.ndarray, points: np.ndarray, trajectory: SmoothedTrajectory, has_times: bool
) -> Oscillation | None:
    """Fit an oscillation near `frequency`, and return it if it passes every test of periodicity."""
    duration, point_count = times[-1] - times[0], len(times)
    if frequency * duration < MIN_CYCLES - 0.4:
        return None
    center = points.mean(axis=0)
    times, points = _compute_bin_means(times, points - center, min(1 / frequency / _BINS_PER_CYCLE, duration / 100))
    if (bin_count := len(times)) < MIN_PERIOD_POINTS:
        return None
    has_few_cycles = frequency * duration <= _MAX_SINGLE_SINE_CYCLES
    if has_few_cycles:
        fit = _select_sine_fit(frequency, times, points)
    else:
        fit = _fit_sine(np.array([frequency]), SplineSmoother(times, _TREND_PERIODS / frequency), 4, times, points)
    cycle_count = fit.frequency * trajectory.observed_duration
    if cycle_count < MIN_CYCLES:
        return None

    without_sine = points - fit.evaluate_sine(times, times)
    detrended = points - fit.smoother.fit(without_sine)
    total_squares = float((detrended**2).sum())
    noise_variance = trajectory.jitter**2 * bin_count / point_count  # per bin and axis
    if total_squares - 2 * noise_variance * bin_count < _MIN_SIGNAL_TO_NOISE * noise_variance:
        return None
    explained_squares = total_squares - fit.residual_sum_of_squares
    if cycle_count < 2 * _MAX_SINGLE_SINE_CYCLES and explained_squares < _MIN_OSCILLATION_RMS_PX**2 * bin_count:
        return None
    if has_few_cycles and _is_slower_oscillation(fit, times, points):
        return None

    trend = center + fit.smoother.fit(without_sine, trajectory.times)
    sine = fit.evaluate_sine(trajectory.times, times)
    displacement = np.where(trajectory.observed[:, None], trajectory.points - trend, sine)
    if cycle_count < _RIPPLE_CYCLES and (
        _compute_velocity_variance(trend, trajectory) > _compute_velocity_variance(displacement, trajectory)
    ):
        return None
    axis = compute_principal_axis(displacement[trajectory.observed])
    axial_displacement, period = displacement @ axis, 1 / fit.frequency
    bounds, is_timed = find_complete_cycles(trajectory, axial_displacement, period)
    averaged = bounds[is_timed & (trajectory.times[0] < bounds[:, 0]) & (bounds[:, 1] < trajectory.times[-1])]
    if has_few_cycles or len(averaged) < _MAX_SINGLE_SINE_CYCLES - 1:
        averaged = averaged[:0]
    else:
        period = float(np.mean(np.diff(averaged)))
    if (
        period < _MIN_POINTS_PER_CYCLE * estimate_time_step(times)
        or _is_single_bend(trajectory, axis, period)
        or _compute_periodic_autocorrelation(times, detrended @ axis, period) < _MIN_AUTOCORRELATION
    ):
        return None
    if not is_rhythm_significant(times, points @ axis, 1 / period, is_predicted=has_times and is_circadian(period)):
        return None
    return Oscillation(period, trend, displacement, axial_displacement, bounds, is_timed, axis, fit.smoother, averaged)


def _compute_bin_means(times: np.ndarray, points: np.ndarray, bin_width: float) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(np.diff(np.floor((times - times[0]) / bin_width), prepend=-1))
    counts = np.diff(starts, append=len(times))
    return np.add.reduceat(times, starts) / counts, np.add.reduceat(points, starts) / counts[:, None]


def build_sine_basis(frequency: float, query_times: np.ndarray, fitted_times: np.ndarray) -> np.ndarray:
    """Return (n, 4): the cosine, the sine, and both multiplied by a linear ramp over `fitted_times`."""
    centered = query_times - (fitted_times[0] + fitted_times[-1]) / 2
    cos, sin = np.cos(2 * np.pi * frequency * centered), np.sin(2 * np.pi * frequency * centered)
    ramp = centered / (fitted_times[-1] - fitted_times[0])
    return np.array([cos, sin, ramp * cos, ramp * sin]).T


def _fit_sine(
    frequencies: np.ndarray, smoother: Smoother, term_count: int, times: np.ndarray, points: np.ndarray
) -> _SineFit:
    """Return the best fit among `frequencies`. The basis is detrended too, so the trend absorbs none of the sine."""
    bases = (build_sine_basis(frequency, times, times)[:, :term_count] for frequency in frequencies)
    columns = np.hstack([points, *bases])
    columns -= smoother.fit(columns)
    target, sines = columns[:, :2], columns[:, 2:].reshape(len(times), -1, term_count).transpose(1, 0, 2)
    transposed = sines.transpose(0, 2, 1)
    coefficients = np.linalg.pinv(transposed @ sines, hermitian=True) @ (transposed @ target)
    squares = ((target - sines @ coefficients) ** 2).sum(axis=(1, 2))
    best = int(np.argmin(squares))
    bic = _compute_bic(float(squares[best]), smoother.dof + term_count + 0.5, len(times))
    return _SineFit(float(frequencies[best]), smoother, term_count, coefficients[best], float(squares[best]), bic)


def _compute_bic(residual_squares: float, dof: float, count: int) -> float:
    return float(count * np.log(residual_squares + 1e-12) + dof * np.log(2 * count) * count / max(count - dof - 1, 1))


def _select_sine_fit(frequency: float, times: np.ndarray, points: np.ndarray) -> _SineFit:
    """Select the trend and sine for a few cycles by BIC, since each unnecessary term makes the period less precise."""
    duration = times[-1] - times[0]
    trends = [PolynomialSmoother(times, degree) for degree in range(1, min(6, int(frequency * duration + 1.3)) + 1)]
    coarse_frequencies = frequency + np.linspace(-0.45, 0.45, 19) / duration
    fine_offsets = np.linspace(-0.05, 0.05, 21) / duration
    fits = []
    for trend in trends:
        coarse_fit = _fit_sine(coarse_frequencies, trend, 2, times, points)
        fits.append(_fit_sine(coarse_fit.frequency + fine_offsets, trend, 2, times, points))
        fits.append(_fit_growing_sine(fits[-1], times, points))
    return min(fits, key=lambda fit: fit.bic)


def _fit_growing_sine(fit: _SineFit, times: np.ndarray, points: np.ndarray) -> _SineFit:
    """Refit with a changing amplitude. The ramp terms can also drift the phase, which is moved into the frequency."""
    duration, frequency = times[-1] - times[0], fit.frequency
    for _ in range(4):
        fit = _fit_sine(np.array([frequency]), fit.smoother, 4, times, points)
        frequency += np.clip(compute_phase_drift(fit.coefficients) / (2 * np.pi), -0.1, 0.1) / duration
    return fit


def compute_phase_drift(coefficients: np.ndarray) -> np.ndarray:
    """Return the phase (radians) that a sine gains over its duration, from its (4, ..., 2) `build_sine_basis` terms."""
    amplitude, ramp = coefficients[::2] - 1j * coefficients[1::2]
    return (amplitude.conj() * ramp).sum(axis=-1).imag / ((np.abs(amplitude) ** 2).sum(axis=-1) + 1e-12)


def _is_slower_oscillation(fit: _SineFit, times: np.ndarray, points: np.ndarray) -> bool:
    """Return whether under `MIN_CYCLES` cycles of a slower sine fit better, which a curved trend can conceal."""
    frequencies = np.linspace(0.5, MIN_CYCLES - 0.05, 39) / (times[-1] - times[0])
    return _fit_sine(frequencies, PolynomialSmoother(times, 1), 2, times, points).bic < fit.bic


def _compute_velocity_variance(points: np.ndarray, trajectory: SmoothedTrajectory) -> float:
    return float(np.diff(points, axis=0)[trajectory.observed[1:]].var(axis=0).sum())


def _is_single_bend(trajectory: SmoothedTrajectory, axis: np.ndarray, period: float) -> bool:
    """Return whether the tip accelerates and decelerates only once, as in a phototropic bend."""
    stride = max(1, int(period / 8 / (trajectory.times[1] - trajectory.times[0])))
    position = np.where(trajectory.observed, trajectory.points @ axis, np.nan)
    velocity = (position[stride:] - position[:-stride])[:: max(1, stride // 2)]
    velocity = velocity[np.isfinite(velocity)]
    return len(velocity) < 2 or bool(np.abs(np.diff(velocity)).sum() < _MIN_VELOCITY_SWEEPS * np.ptp(velocity))


def _compute_periodic_autocorrelation(times: np.ndarray, displacement: np.ndarray, period: float) -> float:
    """Return the smaller of the correlation at a lag of one period and the anticorrelation at half a period."""
    correlations = []
    for lag, sign in ((period, 1), (period / 2, -1)):
        after = np.clip(np.searchsorted(times, times + lag), 1, len(times) - 1)
        has_lagged = (times + lag <= times[-1]) & (times[after] - times[after - 1] < period / 3)
        values, lagged = displacement[has_lagged], np.interp(times[has_lagged] + lag, times, displacement)
        correlations.append(sign * values @ lagged / (np.linalg.norm(values) * np.linalg.norm(lagged) + 1e-12))
    return float(min(correlations))


def compute_principal_axis(displacement: np.ndarray) -> np.ndarray:
    """Return the unit vector along which `displacement` (n, 2) varies most, with its larger component positive."""
    axis = np.linalg.eigh(displacement.T @ displacement).eigenvectors[:, 1]
    return axis * np.sign(axis[np.abs(axis).argmax()])

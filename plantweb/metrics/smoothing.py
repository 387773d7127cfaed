"""Separate motion from jitter: select a smoother from the data, within what position noise can explain."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from plantweb.metrics.splines import (
    Interpolator,
    PolynomialSmoother,
    Smoother,
    SplineBasis,
    SplineSmoother,
    estimate_time_step,
)

# The largest standard deviation of a position that noise explains. A fit that leaves more removes motion.
MAX_JITTER_PX = 3.0
# Noise of this size needs no evidence. Larger residuals must be numerous and free of spectral lines to count as noise.
_TYPICAL_JITTER_PX = 1.0
# The limit rises from the typical jitter to the maximum between these point counts.
_JITTER_EVIDENCE_COUNTS = 8, 40
# Residuals contain an oscillation if Fisher's g test gives a lower p, and one frequency has this fraction of the power.
_SPECTRAL_LINE_P, _SPECTRAL_LINE_FRACTION = 1e-3, 0.4
# No single residual may exceed this many times the jitter, so a brief movement in a long recording remains.
_MAX_RESIDUAL_JITTERS = 7
# A fit whose path is this many times as long as the polyline through the points oscillates between uneven times.
_MAX_PATH_RATIO = 2
# With fewer points, cross-validation cannot distinguish jitter from motion.
_MIN_CROSS_VALIDATION_POINTS = 8
# A run of up to this many manual points is too short to have jitter of its own, and is not fitted.
_MAX_PINNED_RUN = 3
# Such a point is on the fit if it is within this many times the jitter, or within the precision of a click.
_PIN_JITTERS, _MIN_PIN_DISTANCE_PX = 3, 2
# A spline with a shorter cutoff, in time steps, cannot predict an omitted point, and confines its influence anyway.
_MIN_PREDICTIVE_CUTOFF_STEPS = 5
# Wavelengths are averaged with weights exp(-score / this), so that a near tie cannot switch between two of them.
_SCORE_TEMPERATURE = 4.0
# The average is rounded to this many values per octave, so that a small change of the scores usually changes nothing.
_WAVELENGTHS_PER_OCTAVE = 8
# The shortest cutoff wavelength, in time steps: just above the Nyquist limit of 2, at which nothing is smoothed.
_MIN_CUTOFF_STEPS = 2.6
# A fit whose jitter is this many times that of the most flexible fit removes real motion, as any stiffer one would.
_MAX_JITTER_RATIO = 20
# The same ratio for a fit whose cutoff is within an octave of the shortest.
_MAX_EXCESS_JITTER_RATIO = 1.5
# A fit that leaves a smaller fraction of the degrees of freedom cannot be scored by its residuals.
_MIN_RESIDUAL_DOF_FRACTION = 0.2
# The penalty per degree of freedom in addition to cross-validation's 2, which alone sometimes overfits jitter.
_EXTRA_DOF_PENALTY = 3.5
# That strict a penalty selects a cutoff that attenuates the motion's peaks, so the wavelength is divided by this.
_CUTOFF_MARGIN = 1.25
# The maximum lag-1 autocorrelation of jitter. Anything more persistent is motion.
_MAX_CORRELATION = 0.9
# Residuals below this size are tracker drift, up to this higher autocorrelation.
_TRACKER_DRIFT_PX, _TRACKER_DRIFT_CORRELATION = 0.4, 0.98
# No tracker is more precise than this, so exact or rounded tables are not fitted to their last digit.
_MIN_JITTER_PX = 0.01
_SCORE_KEY = attrgetter("score")


@dataclass(frozen=True)
class SmoothingFit:
    """A smoother, and how well it fits some points."""

    smoother: Smoother
    jitter: float  # standard deviation per axis, in the unit of the points
    score: float = 0.0  # lower is better; infinite if the residuals cannot be noise


@dataclass(frozen=True)
class SmoothedSeries:
    """A smooth fit, plus local deviations from it that noise cannot explain."""

    times: np.ndarray  # (n,)
    smoother: Smoother
    jitter: float
    center: np.ndarray  # (axes,)
    fitted_points: np.ndarray  # the smoother's input, relative to `center`
    deviations: np.ndarray  # (n, axes); mostly 0
    residuals: np.ndarray  # (n, axes): what was removed as noise

    @property
    def is_interpolated(self) -> bool:
        """Whether the points are too sparse to be smoothed."""
        return isinstance(self.smoother, Interpolator)

    @property
    def is_constant(self) -> bool:
        """Whether jitter explains all variation."""
        return self.smoother.dof == 1 and not self.deviations.any()

    def evaluate(self, query_times: np.ndarray) -> np.ndarray:
        """Return the values (m, axes) at `query_times`."""
        if self.is_constant:
            return np.tile(self.center, (len(query_times), 1))
        fitted = self.center + self.smoother.fit(self.fitted_points, query_times)
        return fitted + Interpolator(self.times).fit(self.deviations, query_times) if self.deviations.any() else fitted


class SmootherSelector:
    """Smooths series that share two or more increasing `times`, and factorizes each spline once."""

    def __init__(self, times: np.ndarray) -> None:
        self.times = times
        self._splines_by_wavelength: dict[float, list[SplineSmoother]] = {}

    def smooth_series(
        self, points: np.ndarray, edited_mask: np.ndarray, max_jitter_px: float = MAX_JITTER_PX
    ) -> SmoothedSeries:
        """Smooth `points` (n, axes). Those in `edited_mask` (n,) change the result only near their own times.

        They take no part in the selection of the smoother, unless they are a large part of the series.
        """
        times, count = self.times, len(self.times)
        if edited_mask.mean() > 0.3:
            edited_mask = np.zeros(count, bool)
        selector = SmootherSelector(times[~edited_mask]) if edited_mask.any() else self
        max_jitter_px *= np.interp(count, _JITTER_EVIDENCE_COUNTS, (_TYPICAL_JITTER_PX / MAX_JITTER_PX, 1))
        fit = selector.select_smoother(points[~edited_mask], max_jitter_px, times)
        smoother = fit.smoother
        is_pinned = find_short_runs(edited_mask, _MAX_PINNED_RUN)
        can_predict = smoother.wavelength >= _MIN_PREDICTIVE_CUTOFF_STEPS * estimate_time_step(times)
        if isinstance(smoother, Interpolator) or not can_predict:
            is_pinned[:] = False
        if edited_mask.any():
            smoother = smoother.with_times(times[~is_pinned])
        center = points[~is_pinned].mean(axis=0)
        fitted_points = points[~is_pinned] - center
        residuals = points - center - smoother.fit(fitted_points, times if is_pinned.any() else None)
        distances = np.maximum(np.linalg.norm(residuals, axis=1), 1e-12)
        weights = np.maximum(1 - _MAX_RESIDUAL_JITTERS * max(fit.jitter, _TYPICAL_JITTER_PX) / distances, 0)
        weights[is_pinned & (distances > max(_PIN_JITTERS * fit.jitter, _MIN_PIN_DISTANCE_PX))] = 1
        deviations = residuals * weights[:, None]
        series = SmoothedSeries(times, smoother, fit.jitter, center, fitted_points, deviations, residuals - deviations)
        intervals = np.diff(times)
        if intervals.max() > 4 * intervals.min():
            path = series.evaluate(np.interp(np.arange(2 * count - 1) / 2, np.arange(count), times))
            if _compute_path_length(path) > _MAX_PATH_RATIO * _compute_path_length(points):
                zeros = np.zeros_like(points)
                return SmoothedSeries(times, Interpolator(times), fit.jitter, center, points - center, zeros, zeros)
        return series

    def select_smoother(self, points: np.ndarray, max_jitter_px: float, all_times: np.ndarray) -> SmoothingFit:
        """Return the smoother, from a constant to interpolation, that best predicts `points` (n, axes).

        Its residuals have a standard deviation of at most `max_jitter_px`. The candidate cutoffs depend on
        `all_times`, which include omitted points. They are scanned from the shortest rather than optimized, because
        the score has a second minimum at which a whole oscillation is treated as noise.
        """
        times, duration = self.times, all_times[-1] - all_times[0]
        points = np.subtract(points, points.mean(axis=0), order="C")

        def score(smoother: Smoother) -> SmoothingFit:
            return _score_smoother(smoother, points, max_jitter_px)

        polynomial_fits = (score(PolynomialSmoother(times, degree)) for degree in range(min(4, len(times) - 2)))
        interpolation = SmoothingFit(Interpolator(times), _TYPICAL_JITTER_PX)
        if len(times) < _MIN_CROSS_VALIDATION_POINTS:
            best = min(polynomial_fits, key=_SCORE_KEY, default=interpolation)
            return best if np.isfinite(best.score) and best.smoother.dof <= 3 else interpolation
        min_wavelength = _MIN_CUTOFF_STEPS * estimate_time_step(all_times)
        spline_fits = []
        for spline in self._iter_octave_splines(min_wavelength, duration):
            spline_fits.append(score(spline))
            if spline_fits[-1].jitter > min(_MAX_JITTER_RATIO * spline_fits[0].jitter, 2 * max_jitter_px):
                break
        wavelength = min(spline_fits, key=_SCORE_KEY).smoother.wavelength
        for factor in (2**-0.5, 2**0.5):
            if wavelength * factor > min_wavelength:
                spline_fits.append(score(SplineSmoother(times, wavelength * factor)))
        fits = [*polynomial_fits, *spline_fits]
        best = min(fits, key=_SCORE_KEY)
        if not np.isfinite(best.score):
            return interpolation
        if best.smoother.dof <= 3:
            return best
        # White jitter has the same size under any fit. Close to the frame rate, an excess is unresolved motion.
        is_near_frame_rate = best.smoother.wavelength < 2 * min_wavelength
        if is_near_frame_rate and best.jitter > max(
            _MAX_EXCESS_JITTER_RATIO * spline_fits[0].jitter, _TYPICAL_JITTER_PX / 2
        ):
            return SmoothingFit(interpolation.smoother, spline_fits[0].jitter)
        # A fit as stiff as a cubic diverges at its ends, which would then give the maximum speed.
        octaves = np.log2([min(fit.smoother.wavelength, 0.8 * duration) / min_wavelength for fit in fits])
        weights = np.exp([(best.score - fit.score) / _SCORE_TEMPERATURE for fit in fits])
        octave = round(np.average(octaves, weights=weights) * _WAVELENGTHS_PER_OCTAVE) / _WAVELENGTHS_PER_OCTAVE
        return SmoothingFit(SplineSmoother(times, min_wavelength * max(2**octave / _CUTOFF_MARGIN, 1)), best.jitter)

    def _iter_octave_splines(self, min_wavelength: float, duration: float) -> Iterator[SplineSmoother]:
        """Yield splines whose cutoff wavelength doubles up to `duration`. Each pair shares a basis."""
        times, wavelength, splines = self.times, min_wavelength, self._splines_by_wavelength
        while wavelength <= max(duration, min_wavelength):
            if wavelength not in splines:
                basis = SplineBasis(times, wavelength)
                splines[wavelength] = [SplineSmoother(times, factor * wavelength, basis) for factor in (1, 2)]
            yield from splines[wavelength]
            wavelength *= 4


def _compute_path_length(points: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


def find_short_runs(mask: np.ndarray, max_length: int) -> np.ndarray:
    """Return `mask` without its runs of more than `max_length` consecutive True values."""
    run_ids = np.cumsum(~mask)
    return mask & (np.bincount(run_ids, mask)[run_ids] <= max_length)


def _score_smoother(smoother: Smoother, points: np.ndarray, max_jitter_px: float) -> SmoothingFit:
    """Score by generalized cross-validation with AR(1) errors, since a tracker's consecutive errors are correlated."""
    count = len(points)
    residuals = points - smoother.fit(points)
    variance = float(np.einsum("ij,ij", residuals, residuals)) / residuals.size + _MIN_JITTER_PX**2
    correlation = float(np.einsum("ij,ij", residuals[1:], residuals[:-1])) / residuals[1:].size / variance
    max_correlation = _TRACKER_DRIFT_CORRELATION if variance < _TRACKER_DRIFT_PX**2 else _MAX_CORRELATION
    # With few points, an underfitted curve is easily mistaken for correlated jitter.
    rho = min(max(correlation, 0), max_correlation * count / (count + 10))
    innovation_variance = variance * max(1 - 2 * rho * correlation + rho**2, (1 - rho) ** 2)
    dof_fraction = max(1 - smoother.dof / count, 1e-3)  # of the residuals
    score = count * np.log(innovation_variance / dof_fraction**2) + _EXTRA_DOF_PENALTY * smoother.dof * dof_fraction
    jitter = (variance / dof_fraction) ** 0.5
    is_typical = points.shape[1] * jitter**2 <= _TYPICAL_JITTER_PX**2  # the usual case, which needs no further test
    is_valid = dof_fraction > _MIN_RESIDUAL_DOF_FRACTION and (
        is_typical or _can_be_noise(residuals, dof_fraction, max_jitter_px)
    )
    return SmoothingFit(smoother, jitter, score if is_valid else np.inf)


def _can_be_noise(residuals: np.ndarray, dof_fraction: float, max_jitter_px: float) -> bool:
    """Return whether position noise explains `residuals` (n, axes), which retain `dof_fraction` of its variance."""
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals) / dof_fraction)
    if variances[-1] > max_jitter_px**2:
        return False
    if variances[-1] <= _TYPICAL_JITTER_PX**2 or len(residuals) < _MIN_CROSS_VALIDATION_POINTS:
        return True
    # A line is narrow, so the start of a long series shows it. Padding finds one between two Fourier frequencies.
    values = residuals[:512] @ axes[:, -1]
    bin_count = max(len(values) * dof_fraction / 2, 2)
    fraction = min((np.abs(np.fft.rfft(values, 2048)) ** 2).max() * 2 / len(values) / (values @ values + 1e-12), 1)
    return bool(fraction < _SPECTRAL_LINE_FRACTION or bin_count * (1 - fraction) ** (bin_count - 1) > _SPECTRAL_LINE_P)

"""Fit a root's length and elongation rate over time, separating them from measurement noise."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

# Lazy, because measuring shoots needs neither and the imports take 0.2 s.
lazy from scipy.ndimage import median_filter
lazy from scipy.optimize import isotonic_regression

from plantweb.metrics.columns import PIXEL_DECIMALS
from plantweb.metrics.intervals import compute_interval, simulate_fit_errors
from plantweb.metrics.smoothing import SmootherSelector

# With few scans, noise is hard to distinguish from a change of rate. A rough noise estimate suffices to smooth a
# rate, but overriding a measured length needs a better one.
_MIN_SCANS_TO_SMOOTH_RATES, _MIN_SCANS_TO_SMOOTH_LENGTHS = 5, 10
# No tracker measures a length more precisely than this, however smooth its output is.
_MIN_NOISE_PX = 0.3
# The scatter of a sparse series is mostly growth, so the noise estimate is limited to what a tracker plausibly
# produces. The limit rises between these scan counts, as the estimate becomes more reliable.
_MAX_NOISE_SCAN_COUNTS, _MAX_NOISE_PX = (10, 30), (3.0, 6.0)
# Roots do not shrink, so lengths that decrease in this fraction of the steps, and at least twice, prove greater noise.
_MIN_DECREASE_FRACTION = 0.05
# A window is narrowed until its RMS residual is within this multiple of the noise. The greater multiple is for a long
# series whose scatter is plausibly noise: among its many windows, some would exceed the smaller one by chance.
_MAX_RESIDUAL_RATIO, _MAX_RESIDUAL_RATIO_LONG_SERIES = 1.5, 2.5
# Windows are rounded to these sizes, so that correcting one length seldom changes the windows of all other scans.
_WINDOW_SIZES = np.array([2, 3, *(2 * np.round(2 * 1.5 ** np.arange(30)) + 1)], int)
# A length this many standard deviations from the running median comes from a path that strayed onto another root.
_OUTLIER_SIGMAS = 5
_MEDIAN_WINDOW_SCANS = 5
# A step that deviates by this many times the neighboring steps, plus two outlier thresholds, is not growth.
_JUMP_FACTOR = 4
# A root is growing if its slope is this many standard errors above zero.
_MIN_GROWTH_STANDARD_ERRORS = 3
# Windows widen until noise changes a length by this fraction of the final length, and a rate by this fraction of the
# typical rate. The maximum rate is the highest of many windows, so it is biased upward by about twice that.
_LENGTH_RELATIVE_ERROR, _RATE_RELATIVE_ERROR = 0.005, 0.025
# Errors that persist for several scans look smooth, so a rate always spans at least this fraction of a root's scans.
_MIN_RATE_WINDOW_FRACTION = 0.1
# A manually set length outweighs any number of tracked ones.
_MANUAL_WEIGHT = 1e9
# A correction changes few roots, and refitting all of them would make it about 30% slower (100 roots, 150 scans).
_FIT_CACHE_SIZE = 2048


@dataclass(frozen=True)
class GrowthCurve:
    """A root's fitted growth at each input time, in pixels and pixels per unit of time."""

    lengths: np.ndarray  # non-decreasing
    rates: np.ndarray  # NaN if there is only one time, as is `mean_rate`
    mean_rate: float
    cleaned_lengths: np.ndarray  # unsmoothed, without outliers and jumps


def fit_growth(times: np.ndarray, lengths: np.ndarray, manual_mask: np.ndarray, root_count: int = 1) -> GrowthCurve:
    """Fit `lengths` (n,) in pixels at increasing `times`, passing through those that `manual_mask` marks.

    `root_count` is the number of roots that each length sums, whose errors add up. The result is cached, so callers
    must not modify its arrays.
    """
    return _fit_growth_cached(np.array([times, lengths, manual_mask], float).tobytes(), root_count)


@lru_cache(_FIT_CACHE_SIZE)
def _fit_growth_cached(serialized_series: bytes, root_count: int) -> GrowthCurve:
    """The series is passed as bytes because arrays are not hashable."""
    times, lengths, manual_flags = np.frombuffer(serialized_series).reshape(3, -1)
    manual_mask = manual_flags > 0
    scan_count = len(times)
    if scan_count == 1:
        return GrowthCurve(lengths, np.full(1, np.nan), np.nan, lengths)
    noise = max_residual = 0.0
    if scan_count >= _MIN_SCANS_TO_SMOOTH_RATES:
        scatter, max_noise = _estimate_noise(times, lengths), _compute_max_noise(lengths, root_count)
        noise = min(scatter, max_noise)
        is_long_and_noisy = scan_count >= _MAX_NOISE_SCAN_COUNTS[1] and scatter <= _MAX_RESIDUAL_RATIO * max_noise
        ratio = _MAX_RESIDUAL_RATIO_LONG_SERIES if is_long_and_noisy else _MAX_RESIDUAL_RATIO
        # Errors that persist for several scans are missing from the scatter.
        max_residual = max(ratio * noise, _MAX_NOISE_PX[0] * root_count**0.5)
    if scan_count < _MIN_SCANS_TO_SMOOTH_LENGTHS:
        fitted = continuous = _fit_isotonic(lengths, manual_mask)
    else:
        is_inlier = manual_mask | (np.abs(lengths - _compute_running_median(lengths)) <= _OUTLIER_SIGMAS * noise)
        lengths = np.interp(times, times[is_inlier], lengths[is_inlier])
        offsets = _estimate_step_offsets(times, lengths, noise)
        lengths -= offsets
        smoothed = np.where(manual_mask, lengths, _smooth_lengths(times, lengths, noise, max_residual))
        fitted = _fit_isotonic(smoothed + offsets, manual_mask)
        continuous = _fit_isotonic(smoothed, manual_mask) if offsets.any() else fitted
    max_window = _select_rate_window(continuous, noise) if noise else 2
    rates = _fit_local_linear(times, continuous, max_window, max_residual)[1].clip(0)
    return GrowthCurve(fitted, rates, (continuous[-1] - continuous[0]) / (times[-1] - times[0]), lengths)


def compute_mean_elongation_interval(
    times: np.ndarray, growth: GrowthCurve, manual_mask: np.ndarray
) -> dict[str, float]:
    """Return the bounds of `growth.mean_rate`, or none if the lengths are too sparse to tell noise from growth.

    The bootstrap needs a linear smoother, so it describes a second fit. The interval contains the rates of both.
    """
    if len(times) < _MIN_SCANS_TO_SMOOTH_LENGTHS:
        return {}
    series = SmootherSelector(times).smooth_series(growth.cleaned_lengths[:, None], manual_mask, _MAX_NOISE_PX[1])
    end_times = times[[0, -1]]
    if (errors := simulate_fit_errors(series, end_times)) is None:
        return {}
    first, last = errors[..., 0] - series.evaluate(end_times)
    return compute_interval("mean_elongation", growth.mean_rate, growth.mean_rate + (last - first) / np.ptp(times))


def _fit_isotonic(lengths: np.ndarray, manual_mask: np.ndarray) -> np.ndarray:
    return isotonic_regression(lengths, weights=np.where(manual_mask, _MANUAL_WEIGHT, 1.0)).x.round(PIXEL_DECIMALS)


def _estimate_step_offsets(times: np.ndarray, lengths: np.ndarray, noise: float) -> np.ndarray:
    """Return the cumulative part of each length that came from jumps, where the traced path changed permanently."""
    intervals, steps = times[1:] - times[:-1], lengths[1:] - lengths[:-1]
    expected = np.maximum(median_filter(steps / intervals, _MEDIAN_WINDOW_SCANS, mode="mirror"), 0) * intervals
    is_jump = np.abs(steps - expected) > _JUMP_FACTOR * expected + 2 * _OUTLIER_SIGMAS * noise
    return np.append(0, np.where(is_jump, steps - expected, 0).cumsum())


def _smooth_lengths(times: np.ndarray, lengths: np.ndarray, noise: float, max_residual: float) -> np.ndarray:
    centered = times - times.mean()
    if centered @ lengths < _MIN_GROWTH_STANDARD_ERRORS * noise * np.sqrt(centered @ centered):
        return np.full(len(times), lengths.mean())
    # At the end of its window, a line fitted to k points has a standard error of about 2 * noise / sqrt(k).
    required_window = (2 * noise / (_LENGTH_RELATIVE_ERROR * max(lengths.max(), noise))) ** 2
    if required_window < 3 or (window := min(_select_rate_window(lengths, noise), _round_window(required_window))) < 3:
        return lengths
    return _fit_local_linear(times, lengths, window, max_residual)[0].clip(lengths.min(), lengths.max())


def _estimate_noise(times: np.ndarray, lengths: np.ndarray) -> float:
    """Return a robust standard deviation of `lengths`, from each one's residual to the line through its neighbors."""
    fractions = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
    residuals = lengths[1:-1] - (1 - fractions) * lengths[:-2] - fractions * lengths[2:]
    deviations = np.sort(np.abs(residuals) / np.sqrt(1 + fractions**2 + (1 - fractions) ** 2))
    return max(1.4826 * float(deviations[len(deviations) // 2]), _MIN_NOISE_PX)


def _compute_max_noise(lengths: np.ndarray, root_count: int) -> float:
    """Return the greatest standard deviation of `lengths` that may be attributed to noise."""
    max_noise = float(np.interp(len(lengths), _MAX_NOISE_SCAN_COUNTS, _MAX_NOISE_PX)) * root_count**0.5
    steps = lengths[:-1] - lengths[1:]
    decreases = np.sort(steps[steps > 0])
    if len(decreases) < max(2, _MIN_DECREASE_FRACTION * len(steps)):
        return max_noise
    # Growth offsets part of each decrease, so that the median one is as small as half the standard deviation.
    return max(max_noise, 2 * float(decreases[(len(decreases) - 1) // 2]))


def _compute_running_median(lengths: np.ndarray) -> np.ndarray:
    """Return a running median that leaves an increasing series unchanged, including at its ends."""
    first, last = min(lengths[0], sorted(lengths[:3])[1]), max(lengths[-1], sorted(lengths[-3:])[1])
    padded = np.concatenate([[first], lengths, [last]])
    return median_filter(padded, _MEDIAN_WINDOW_SCANS, mode="nearest")[1:-1]


def _select_rate_window(lengths: np.ndarray, noise: float) -> int:
    """Return the most scans that a rate spans, from the typical rate between 10% and 90% of the growth."""
    monotonic = isotonic_regression(lengths).x
    total_growth = max(monotonic[-1] - monotonic[0], noise)
    start, end = monotonic.searchsorted(monotonic[0] + total_growth * np.array([0.1, 0.9]))
    growth_per_scan = 0.8 * total_growth / max(end - start, 1)
    # The slope of a line fitted to k evenly spaced points has a standard error of noise * sqrt(12 / k^3).
    required_window = (12 * (noise / (_RATE_RELATIVE_ERROR * growth_per_scan)) ** 2) ** (1 / 3)
    return min(_round_window(max(np.ceil(required_window), _MIN_RATE_WINDOW_FRACTION * len(lengths))), len(lengths))


def _round_window(scan_count: float) -> int:
    return int(_WINDOW_SIZES[np.abs(_WINDOW_SIZES - scan_count).argmin()])


def _fit_local_linear(times: np.ndarray, values: np.ndarray, max_window: int, max_residual: float) -> np.ndarray:
    """Return (2, n): at each time, the value and slope of the least-squares line through the points around it.

    A line spans `max_window` points, or fewer where its RMS residual would exceed `max_residual`. The narrowest is
    the line from the previous point.
    """
    fit, pending, window = np.empty((2, len(times))), np.arange(len(times)), max_window
    while True:
        indices = (pending - window // 2).clip(0, len(times) - window)[:, None] + np.arange(window)
        centered, gains = times[indices], values[indices] - values[pending, None]
        mean_times, mean_gains = centered.sum(axis=1) / window, gains.sum(axis=1) / window
        centered -= mean_times[:, None]
        covariances = np.vecdot(centered, gains)
        slopes = covariances / np.vecdot(centered, centered)
        fit[:, pending] = values[pending] + mean_gains + slopes * (times[pending] - mean_times), slopes
        squared_residuals = np.vecdot(gains, gains) - window * mean_gains**2 - slopes * covariances
        pending = pending[squared_residuals > (window - 2) * max_residual**2]
        if window == 2 or not len(pending):
            return fit
        window = max(window // 2 | 1, 3) if window > 3 else 2

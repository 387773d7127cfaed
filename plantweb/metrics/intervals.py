"""Confidence intervals by a parametric bootstrap, which allows for correlated noise, gaps and a statistic's bias.

A smoother's residuals show the noise only above its cutoff frequency. A first-order autoregressive spectrum extends
that to the lower frequencies that the smoother retains. Each replicate draws the spectrum's shape and level by their
Whittle likelihood, so the interval also covers the uncertainty of the noise itself.
"""

from collections.abc import Mapping

import numpy as np

from plantweb.metrics.smoothing import SmoothedSeries
from plantweb.metrics.splines import estimate_time_step

# A long series gets fewer replicates, to hold about `_MAX_VALUE_COUNT` values an axis. The largest error of 19
# is still exceeded 5% of the time.
_MIN_REPLICATE_COUNT, _MAX_REPLICATE_COUNT, _MAX_VALUE_COUNT = 19, 99, 60_000
_CONFIDENCE, _NORMAL_QUANTILE = 0.95, 1.96
# The noise is simulated at this many times per cutoff wavelength, and at least this many in all, or in each frame.
_SAMPLES_PER_WAVELENGTH, _MIN_SAMPLE_COUNT = 8, 128
# A smoother attenuates the residuals' cosine coefficients up to this many times its degrees of freedom.
_CUTOFF_MARGIN = 1.2
_MIN_COEFFICIENT_COUNT = 5
# The noise's lag-1 autocorrelation between those times. Slower errors cannot be told from movement.
_CORRELATIONS = np.array([0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9])


def include_intervals(quantity_by_column: Mapping[str, str]) -> dict[str, str | None]:
    """Return `quantity_by_column` for `convert_to_output_units`, with each column followed by its two bounds."""
    return {
        name + suffix: quantity for name, quantity in quantity_by_column.items() for suffix in ("", "_low", "_high")
    }


def simulate_fit_errors(series: SmoothedSeries, query_times: np.ndarray) -> np.ndarray | None:
    """Return plausible errors of `series` at `query_times`, (times, replicates, axes). The result is deterministic.

    Return None if the series is too sparse to tell its noise from its movement, or is fitted by a constant, whose
    replicates would show no uncertainty about its movement.
    """
    if series.is_interpolated or series.smoother.dof == 1:
        return None
    frame_count, frames_per_wavelength = (
        len(series.times),
        series.smoother.wavelength / estimate_time_step(series.times),
    )
    stride = max(int(min(frames_per_wavelength / _SAMPLES_PER_WAVELENGTH, frame_count / _MIN_SAMPLE_COUNT)), 1)
    times = series.times[np.linspace(0, frame_count - 1, frame_count // stride).round().astype(int)]
    replicate_count = np.clip(_MAX_VALUE_COUNT // len(query_times), _MIN_REPLICATE_COUNT, _MAX_REPLICATE_COUNT)
    first_order = int(np.ceil(_CUTOFF_MARGIN * series.smoother.dof))
    noise = _sample_noise(series.residuals, first_order, len(times), replicate_count)
    if noise is None:
        return None
    # The fit stands in for the truth, so fitting it again shows what the smoother attenuates.
    truth = series.smoother.fit(series.fitted_points, np.append(times, query_times))[:, None]
    observations = (truth[: len(times)] + noise).reshape(len(times), -1)
    replicates = series.smoother.with_times(times).fit(observations, query_times)
    return replicates.reshape(len(query_times), replicate_count, -1) - truth[len(times) :]


def _sample_noise(residuals: np.ndarray, first_order: int, count: int, replicate_count: int) -> np.ndarray | None:
    """Return noise (count, replicates, axes) whose cosine orders from `first_order` to `count` resemble `residuals`.

    With fewer samples than `residuals` (n, axes) has, the noise is that of their local means.
    """
    if (dof := count - first_order) < _MIN_COEFFICIENT_COUNT:
        return None
    rng, (frame_count, axis_count), orders = np.random.default_rng(0), residuals.shape, np.arange(count)
    angles = np.pi * orders / frame_count
    coefficients = (np.fft.rfft(residuals.T, 2 * frame_count)[:, :count] * np.exp(-0.5j * angles)).real
    correlations = _CORRELATIONS[:, None] ** (count / frame_count)
    spectra = 1 / (1 - 2 * correlations * np.cos(angles) + correlations**2)
    # The axes share the spectrum's shape, and each has a level of its own.
    squares = (1 / spectra[:, first_order:]) @ coefficients[:, first_order:].T ** 2 + 1e-18
    deviances = dof * np.log(squares).sum(axis=1) + axis_count * np.log(spectra[:, first_order:]).sum(axis=1)
    posterior = np.exp((deviances.min() - deviances) / 2).cumsum()
    selected = posterior.searchsorted((np.arange(replicate_count) + 0.5) / replicate_count * posterior[-1])
    levels = squares[selected] / rng.chisquare(dof, (replicate_count, 1))
    weights = rng.standard_normal((replicate_count, axis_count, count))
    weights *= np.sqrt(levels[..., None] * spectra[selected, None]) * 2 * count / frame_count
    noise = np.fft.irfft(weights * np.exp(0.5j * np.pi * orders / count), 2 * count)[..., :count]
    return noise.transpose(2, 0, 1)


def compute_interval(
    name: str, estimate: float, errors: np.ndarray, extra_variance: float = 0.0, *, is_signed: bool = False
) -> dict[str, float]:
    """Return the 95% interval about `estimate`, under the column names of `include_intervals`.

    `errors` has each replicate's estimate minus the value that it estimates. `extra_variance` is added to theirs.
    Unless the quantity `is_signed`, the interval ends at 0.
    """
    half_width = np.hypot(
        np.quantile(np.abs(errors), _CONFIDENCE, method="weibull"), _NORMAL_QUANTILE * np.sqrt(extra_variance)
    )
    low, high = estimate - half_width, estimate + half_width
    return {f"{name}_low": low if is_signed else max(low, 0), f"{name}_high": high}

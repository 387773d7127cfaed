"""Smooth a track and compute its speed, in the units of its positions and times."""

from dataclasses import dataclass

import numpy as np

from plantweb.metrics.motion.discontinuities import Discontinuities
from plantweb.metrics.smoothing import SmoothedSeries
from plantweb.metrics.splines import estimate_time_step

# Samples per cutoff wavelength, so that chords and sampled peaks underestimate by well under 1%.
_SAMPLES_PER_WAVELENGTH = 24
# A gap is bridged up to this fraction of the cutoff wavelength: in a longer one, the tip could have reversed.
_MAX_BRIDGED_GAP_FRACTION = 0.5
# In a series that is too sparse to be smoothed, a gap is bridged up to this many time steps.
_MAX_SPARSE_GAP_STEPS = 4.5
# A speed peak within this many standard errors of the highest might be equally high in truth.
_PEAK_TOLERANCE_STANDARD_ERRORS = 8


@dataclass(frozen=True)
class SmoothedTrajectory:
    """A smoothed track, sampled at uniform times densely enough to measure its path."""

    times: np.ndarray  # (n,)
    points: np.ndarray  # (n, 2)
    speed: np.ndarray  # (n,)
    observed: np.ndarray  # (n,); False in long gaps and at discontinuities
    max_speed: float  # the maximum of `speed`
    jitter: float  # standard deviation per axis
    is_stationary: bool

    @property
    def path_length(self) -> float:
        """The length of the observed parts of the path."""
        return float(self.compute_path_lengths(np.zeros((1, 1, 2)))[0])

    def compute_path_lengths(self, offsets: np.ndarray) -> np.ndarray:
        """Return `path_length` for each of several sets of `offsets` to the points, (n, sets, 2)."""
        steps = np.diff(self.points[:, None] + offsets, axis=0)
        return (self.observed[1:] & self.observed[:-1]) @ np.sqrt(steps[..., 0] ** 2 + steps[..., 1] ** 2)

    @property
    def observed_duration(self) -> float:
        """The total duration of the observed parts."""
        return float(np.diff(self.times)[self.observed[1:] & self.observed[:-1]].sum())

    def interpolate(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Interpolate `values`, which has one entry per sample, at `times`."""
        return np.interp(times, self.times, values)


def sample_trajectory(series: SmoothedSeries, discontinuities: Discontinuities | None = None) -> SmoothedTrajectory:
    """Sample `series`, which was fitted to a track without its `discontinuities`, and restore their break offsets."""
    times, jitter = series.times, series.jitter
    wavelength, time_step, duration = series.smoother.wavelength, estimate_time_step(times), times[-1] - times[0]
    # Corners lie at the frames, so with even times the grid includes those.
    has_corners = series.is_interpolated or series.deviations.any()
    grid_step = time_step / 8 if has_corners else max(wavelength / _SAMPLES_PER_WAVELENGTH, time_step / 4)
    sample_count = int(np.clip(duration / grid_step, 400, 400 + 20 * len(times)))
    if has_corners:
        step_count = max(round(duration / np.median(np.diff(times))), 1)
        sample_count = step_count * (sample_count // step_count) + 1 if step_count < sample_count else sample_count
    grid, grid_step = np.linspace(times[0], times[-1], sample_count, retstep=True)
    fitted = series.evaluate(grid)
    step_speeds = np.hypot(*np.diff(fitted, axis=0).T) / grid_step
    speed = (np.append(step_speeds[0], step_speeds) + np.append(step_speeds, step_speeds[-1])) / 2

    max_gap = max(_MAX_BRIDGED_GAP_FRACTION * wavelength, 2.5 * time_step)
    if series.is_interpolated:  # sparse frames are often uneven, as when nobody takes a photo at the weekend
        max_gap = _MAX_SPARSE_GAP_STEPS * time_step
    is_gap = np.diff(times) > max_gap
    gaps = np.flatnonzero(is_gap | discontinuities.break_mask if discontinuities else is_gap)
    segment_starts, segment_ends = times[np.append(0, gaps + 1)], times[np.append(gaps, -1)]
    segment_ids = np.searchsorted(segment_starts, grid, side="right") - 1
    edge_distance = np.minimum(grid - segment_starts[segment_ids], segment_ends[segment_ids] - grid)
    observed = edge_distance >= 0
    observed[1:] &= ~observed[:-1] | (np.diff(segment_ids) == 0)  # a discontinuity may fall between two samples

    if series.is_interpolated:
        max_speed = float(speed[observed].max(initial=0))
    else:
        max_speed = _estimate_max_speed(
            series, grid_step, np.where(observed[:, None], fitted, np.nan), speed, edge_distance
        )
        # What exceeds the estimate is an artifact of the fit, which the time course must not show either.
        speed = np.minimum(speed, max_speed)
    if discontinuities:
        fitted += discontinuities.break_offsets[times.searchsorted(segment_starts)][segment_ids]
    return SmoothedTrajectory(grid, fitted, speed, observed, max_speed, jitter, series.is_constant)


def _estimate_max_speed(
    series: SmoothedSeries, grid_step: float, points: np.ndarray, speed: np.ndarray, edge_distance: np.ndarray
) -> float:
    """Return the maximum of `speed` without the errors of the fit. `points` (n, 2) is NaN where unobserved."""
    wavelength, time_step, observed = (
        series.smoother.wavelength,
        estimate_time_step(series.times),
        ~np.isnan(points[:, 0]),
    )
    # Near an end or a gap, the fit has data on one side only. Its slope is then far noisier than elsewhere, and
    # biased in proportion to the fourth derivative. A peak there must exceed the others by that uncertainty.
    speed_error = series.jitter * np.sqrt(2 * time_step / wavelength) * 2 * np.pi / wavelength / np.sqrt(3)
    stride = max(1, round(wavelength / 4 / grid_step))
    fourth_differences = np.hypot(*np.diff(points[::stride], 4, axis=0).T)
    bias = np.nanmax(fourth_differences, initial=0) / (stride * grid_step) ** 4 * (wavelength / (2 * np.pi)) ** 3
    uncertainty = (20 * speed_error + 2 * bias) * np.exp(-np.abs(edge_distance) / (0.15 * wavelength))
    max_speed = speed[np.argmax(np.where(observed, speed - uncertainty, -np.inf))]
    peaks = find_local_maxima(speed)
    peaks = peaks[(observed & (uncertainty < speed_error))[peaks] & (speed[peaks] > speed[peaks + 1])]
    max_speed = _remove_peak_selection_bias(max_speed, speed[peaks], speed_error)
    return max(max_speed, float(speed[observed].mean()) if observed.any() else 0)


def find_local_maxima(values: np.ndarray) -> np.ndarray:
    """Return the indices of the interior values that exceed the previous one and are not below the next."""
    # scipy.signal.find_peaks would add 0.6 s of import time to each command.
    return 1 + np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))


def _remove_peak_selection_bias(max_speed: float, peaks: np.ndarray, error: float) -> float:
    """Shrink `max_speed` toward the mean of similar peaks, since the highest is the one that jitter raised most."""
    is_similar = (peaks < max_speed) & (peaks > max_speed - _PEAK_TOLERANCE_STANDARD_ERRORS * error)
    similar = np.append(peaks[is_similar], max_speed)
    if len(similar) < 2:
        return float(max_speed)
    bias = min(1, error**2 / similar.var(ddof=1)) * (max_speed - similar.mean())
    # Noise seldom raises the maximum of n values by more than this, so one real burst among many peaks is kept.
    return float(max_speed - min(bias, error * np.sqrt(2 * np.log(len(similar)))))

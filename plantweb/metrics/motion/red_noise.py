"""Test an oscillation against the null hypothesis that the tip moves at random.

Under the null model the track is a random walk with drift, smoothed over an unknown time, plus white jitter. The
cosine transform of its velocity then has nearly independent coefficients whose variance is a smooth function of
frequency, which gives a Whittle likelihood. The statistic is the likelihood ratio of that model with a rhythm and
without one, each maximized over a grid of spectra.
"""

import numpy as np

# Coefficients up to this many times the rhythm's frequency are used, and at least `_MIN_COEFFICIENTS` of them.
_BAND_FACTOR, _MIN_COEFFICIENTS = 4, 32
# A longer series is tested in this many central cycles, which bounds the cost.
_MAX_CYCLES = 40
# With fewer points in those cycles, the alternatives have almost as many parameters as there are coefficients.
_MIN_POINTS = 10
# The null spectra: the corner frequency of the smoothing relative to the rhythm's, for each kind of low-pass filter.
_FIRST_ORDER_CORNERS, _GAUSSIAN_CORNERS, _MOVING_AVERAGE_CORNERS = (
    (0.7, 1.5, 3, 100),
    (0.7, 0.9, 1.15, 1.5, 2, 2.7, 4),
    (1.6, 2, 2.5, 3.2, 4, 5.5),
)
# The ends of a finite series leak this fraction of a walk's power into frequencies that a filter removes.
_LEAKAGE_FRACTIONS = 1e-3, 3e-2
# The jitter's power relative to the walk's at the rhythm's frequency.
_JITTER_POWERS = 0, 1e-4, 1e-3, 1e-2, 0.1, 1, 100
# Jitter of this relative power is always assumed. Otherwise a sine could gain evidence from a noiseless, heavily
# smoothed walk by explaining only the leakage from its ends.
_MIN_JITTER_POWER = 1.5e-3
# The spectral peaks of a rhythm whose period or amplitude varies: relative width, and height over the null spectrum.
_PEAK_WIDTHS, _PEAK_HEIGHTS = (0.08, 0.16), (4, 16, 64, 256, 2048)
# The critical values of twice the log-likelihood ratio for a constant sine, a sine with a linearly changing amplitude
# and a spectral peak. They allow for the search over frequencies, and were set by simulating plain and smoothed
# random walks of 16 to 300 frames so that about 1% get a period.
_CRITICAL_VALUES = 24, 29, 15
# A period that was predicted needs no allowance for the search over all others, which lowers the sines' values by this.
_SEARCH_ALLOWANCE = 6


def is_rhythm_significant(times: np.ndarray, positions: np.ndarray, frequency: float, *, is_predicted: bool) -> bool:
    """Return whether a rhythm of `frequency` in `positions` (n,) is too strong for the null model."""
    is_central = np.abs(times - np.median(times)) <= _MAX_CYCLES / 2 / frequency
    times, positions = times[is_central], positions[is_central]
    if len(times) < _MIN_POINTS or frequency * np.ptp(times) < 1:
        return False
    if len(times) < 2.5 * frequency * np.ptp(times):  # mostly gaps: the frequency exceeds the uniform grid's limit
        return False
    duration = times[-1] - times[0]
    cycle_count = frequency * duration
    centered = (times - times[0]) / duration - 0.5
    sine = np.exp(2j * np.pi * cycle_count * centered)
    columns = np.column_stack([positions, sine.real, sine.imag, centered * sine.real, centered * sine.imag])
    # The sines pass through the same interpolation as the positions, so gaps and uneven times affect both alike.
    grid = np.linspace(times[0], times[-1], len(times))
    velocities = np.diff([np.interp(grid, times, column) for column in columns.T])
    step_count = velocities.shape[1]
    orders = np.arange(1, min(step_count, max(int(2 * _BAND_FACTOR * cycle_count), _MIN_COEFFICIENTS)))
    transform = np.fft.rfft(velocities, 2 * step_count)[:, orders] * np.exp(-0.5j * np.pi * orders / step_count)
    values, sines = transform.real[:1], transform.real[1:]  # the omitted order 0 is the drift

    relative = orders / (2 * cycle_count)
    jitter = (np.sin(np.pi * orders / (2 * step_count)) / np.sin(np.pi * cycle_count / step_count)) ** 2
    walks = _compute_walk_spectra(relative)
    spectra = (walks[:, None] + np.multiply.outer(_JITTER_POWERS, jitter)).reshape(-1, len(orders))
    rhythm_power = (values[0, np.abs(relative - 1) < 0.35] ** 2).mean()
    powers = values.T**2 + (_MIN_JITTER_POWER * rhythm_power * jitter)[:, None]
    weights, log_determinants = 1 / spectra, np.log(spectra).sum(axis=1)[:, None]
    squares = weights @ powers + 1e-9

    def compute_deviance(residual_squares: np.ndarray, log_determinants: np.ndarray) -> np.ndarray:
        return (len(orders) * np.log(np.maximum(residual_squares, 1e-9)) + log_determinants).min(axis=0)

    weighted = weights[:, None] * sines
    grams, products = weighted @ sines.T + 1e-12 * np.eye(4), weighted @ values.T
    deviances = []
    for count in (2, 4):
        explained = (products[:, :count] * np.linalg.solve(grams[:, :count, :count], products[:, :count])).sum(axis=1)
        deviances.append(compute_deviance(squares - explained, log_determinants))
    null_deviance = compute_deviance(squares, log_determinants)
    if (null_deviance - np.concatenate(deviances) + is_predicted * _SEARCH_ALLOWANCE > _CRITICAL_VALUES[:2]).any():
        return True
    widths = np.hypot(_PEAK_WIDTHS, 0.4 / cycle_count)[:, None]
    peaks = np.multiply.outer(_PEAK_HEIGHTS, np.exp(-0.5 * ((relative - 1) / widths) ** 2)).reshape(-1, len(orders))
    levels = np.tile(1 + np.array(_JITTER_POWERS), len(walks))[:, None, None]
    peaked = (spectra[:, None] + levels * peaks).reshape(-1, len(orders))
    peak_deviance = compute_deviance((1 / peaked) @ powers, np.log(peaked).sum(axis=1)[:, None])
    return bool(null_deviance[0] - peak_deviance[0] > _CRITICAL_VALUES[2])


def _compute_walk_spectra(frequencies: np.ndarray) -> np.ndarray:
    """Return the velocity spectra (models, n) of smoothed random walks, relative to their power at frequency 1."""
    frequencies = np.append(frequencies, 1)
    first_order = 1 / (1 + np.divide.outer(frequencies, _FIRST_ORDER_CORNERS) ** 2)
    gaussian = np.exp(-(np.divide.outer(frequencies, _GAUSSIAN_CORNERS) ** 2))
    moving_average = np.sinc(np.divide.outer(frequencies, _MOVING_AVERAGE_CORNERS)) ** 2
    leakage = 1 / (1 + frequencies[:, None] ** 4)
    filtered = [np.hstack([gaussian, moving_average]) + fraction * leakage for fraction in _LEAKAGE_FRACTIONS]
    spectra = np.hstack([first_order, *filtered]).T
    return spectra[:, :-1] / spectra[:, -1:]

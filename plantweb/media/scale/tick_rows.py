"""Follow a row of evenly spaced lines from a seed, and resample the image along it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from plantweb.media.scale.tick_seeds import TickSeed

MIN_TICK_COUNT = 12  # the fewest that can hold three of every fifth tick, with a margin
ROWS_PER_SPACING = 4  # of a resampled strip
_SAMPLES_PER_SPACING = 4
# All of these are in tick spacings.
_SEARCH_RADII = (10, 25, 60)  # along the row; each pass corrects the direction for the next
_STRIP_HALF_WIDTH = 12
_BAND_HALF_WIDTH = 0.75  # of the band that every tick crosses
_DEMODULATION_SIGMA = 1.2
_MIN_AMPLITUDE_FRACTION = 0.3  # of the amplitude at the seed; the row ends below it
_MAX_FREQUENCY_DEVIATION = 0.15  # in cycles per spacing; the row ends above it
_SHEAR_CANDIDATES = np.linspace(-0.25, 0.25, 21)


@dataclass(frozen=True)
class TickRow:
    """A straight row of bright lines, and the dark lines between them. Points are complex, as in `TickSeed`."""

    image: np.ndarray
    positions: np.ndarray  # (lines,): bright and dark lines alternate, half a spacing apart
    across: complex  # along the lines, and one spacing long

    def sample_strip(self) -> np.ndarray:
        """Return the intensity along each line, (rows, lines). The middle row passes through `positions`."""
        return _sample_image(self.image, self.positions + self.across * _list_row_offsets(_STRIP_HALF_WIDTH)[:, None])


def trace_tick_row(seed: TickSeed) -> TickRow | None:
    """Return the row of lines through `seed`, or None if it has fewer than `MIN_TICK_COUNT` lines."""
    row = TickRow(seed.image, seed.center + seed.step * np.array([-0.5, 0, 0.5]), seed.step * 1j)
    for radius in _SEARCH_RADII:
        positions = _locate_lines(row, radius)
        if len(positions) < 2 * min(MIN_TICK_COUNT, radius):
            return None
        row = replace(row, positions=positions)
        if radius != _SEARCH_RADII[-1]:
            row = _align_with_band(row)
    return row


def _list_row_offsets(half_width: float) -> np.ndarray:
    row_count = round(half_width * ROWS_PER_SPACING)
    return np.arange(-row_count, row_count + 1) / ROWS_PER_SPACING


def _sample_image(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    coordinates = points.astype(np.complex64).view(np.float32).reshape(*points.shape, 2)
    return cv2.remap(image, coordinates, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)


def _smooth_columns(values: np.ndarray, sigma: float) -> np.ndarray:
    """Return the Gaussian average along the last axis of a real array of one or two dimensions."""
    return cv2.GaussianBlur(np.atleast_2d(values), (0, 1), sigma).reshape(values.shape)


def _demodulate_strip(strip: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the local complex amplitude at one cycle per unit of `offsets`, along the last axis."""
    detail = strip - _smooth_columns(strip, _SAMPLES_PER_SPACING / 2)
    product, sigma = detail * np.exp(-2j * np.pi * offsets), _DEMODULATION_SIGMA * _SAMPLES_PER_SPACING
    return _smooth_columns(product.real, sigma) + 1j * _smooth_columns(product.imag, sigma)


def _get_axis(row: TickRow) -> tuple[complex, complex]:
    """Return the middle of `row`, and the mean vector from one bright line to the next."""
    first, last = row.positions[[0, -1]]
    return (first + last) / 2, 2 * (last - first) / (len(row.positions) - 1)


def _locate_lines(row: TickRow, radius: int) -> np.ndarray:
    """Return the positions of the lines on the axis of `row`, as far as they continue within `radius` spacings."""
    center, step = _get_axis(row)
    offsets = np.arange(-radius * _SAMPLES_PER_SPACING, radius * _SAMPLES_PER_SPACING + 1) / _SAMPLES_PER_SPACING
    axis_points = center + step * offsets
    band = _sample_image(row.image, axis_points + row.across * _list_row_offsets(_BAND_HALF_WIDTH)[:, None])
    signal = _demodulate_strip(band.mean(axis=0), offsets)
    amplitudes, phases = abs(signal), np.unwrap(np.angle(signal)) / (2 * np.pi)
    middle = len(offsets) // 2
    is_periodic = (amplitudes > _MIN_AMPLITUDE_FRACTION * amplitudes[middle]) & (
        abs(np.gradient(phases, offsets)) < _MAX_FREQUENCY_DEVIATION
    )
    height, width = row.image.shape
    is_periodic &= (abs(axis_points.real - width / 2) < width / 2) & (abs(axis_points.imag - height / 2) < height / 2)
    gaps = np.flatnonzero(~is_periodic)
    span = slice(gaps[gaps <= middle].max(initial=-1) + 1, gaps[gaps >= middle].min(initial=len(offsets)))
    if span.stop - span.start < 4 * _SAMPLES_PER_SPACING:
        return np.empty(0, complex)
    # A quadratic follows the change of spacing under perspective.
    cycles = offsets[span] + phases[span]
    to_offset = Polynomial.fit(cycles, offsets[span], 2, w=amplitudes[span])
    return center + step * to_offset(np.arange(2 * np.ceil(cycles[0]), np.floor(2 * cycles[-1]) + 1) / 2)


def _align_with_band(row: TickRow) -> TickRow:
    """Return `row` with `across` parallel to the lines, and its axis in the middle of the band that they form."""
    center, step = _get_axis(row)
    half_length = (len(row.positions) - 1) / 4
    offsets = np.arange(-half_length, half_length, 1 / _SAMPLES_PER_SPACING)
    row_offsets = _list_row_offsets(_STRIP_HALF_WIDTH / 2)
    signal = _demodulate_strip(
        _sample_image(row.image, center + step * offsets + row.across * row_offsets[:, None]), offsets
    )
    # An oblique view shears the band, so its direction is found apart from that of the lines.
    amplitudes, column_offsets = abs(signal[:, ::_SAMPLES_PER_SPACING]), offsets[::_SAMPLES_PER_SPACING]
    shifts = np.rint(_SHEAR_CANDIDATES[:, None] * column_offsets * ROWS_PER_SPACING).astype(int)
    rows = np.clip(np.arange(len(row_offsets))[:, None] + shifts[:, None], 0, len(row_offsets) - 1)
    profiles = amplitudes[rows, np.arange(len(column_offsets))].mean(axis=2)
    sharpness = (np.diff(profiles) ** 2).sum(axis=1)
    best = np.lexsort((abs(_SHEAR_CANDIDATES), -sharpness))[0]
    profile, shear = profiles[best], _SHEAR_CANDIDATES[best]
    peak = int(np.where(abs(row_offsets) <= 2, profile, 0).argmax())
    weak_rows = np.flatnonzero(profile < profile[peak] / 2)
    band = slice(weak_rows[weak_rows < peak].max(initial=-1) + 1, weak_rows[weak_rows > peak].min(initial=len(profile)))
    cycles_per_row = np.angle(np.vdot(signal[band][:-1], signal[band][1:])) / (2 * np.pi)
    line_direction = row.across - step * cycles_per_row * ROWS_PER_SPACING
    center += line_direction * row_offsets[band].mean()
    axis = step + shear * row.across
    step = axis / (1 + shear * cycles_per_row * ROWS_PER_SPACING)
    return TickRow(row.image, center + step * np.array([-0.5, 0, 0.5]), line_direction * abs(step / line_direction))

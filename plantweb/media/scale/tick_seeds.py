"""Find the positions in an image that show evenly spaced parallel lines, at any spacing and orientation."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# The line spacings that one pyramid level covers. They span more than an octave, so that the levels overlap.
_MIN_SPACING_PX, _MAX_SPACING_PX = 2.0, 7.0
# Closer lines beat with the pixel grid, which can imitate longer ticks, so they are read from the finer level.
_MIN_ALIAS_FREE_SPACING_PX = 4.0
_CELL_PX = 8
_WINDOW_PX = 32
_MAX_WINDOWS_PER_LEVEL = 600
_MIN_PEAK_POWER_FRACTION = 0.2  # of a window's power at these spacings; a single edge stays below it
_MAX_SEEDS_PER_LEVEL = 8
# Fabric or a grid fills many windows with one frequency, which must not displace a ruler's.
_MAX_SEEDS_PER_FREQUENCY = 3
_SAME_FREQUENCY_TOLERANCE = 0.15


@dataclass(frozen=True)
class TickSeed:
    """A position amid parallel lines. Points and vectors are complex numbers x + iy, in pixels of `image`."""

    image: np.ndarray  # a pyramid level
    reduction: int  # pixels of the original image per pixel of `image`
    center: complex
    step: complex  # from one line to the next, perpendicular to them


def find_tick_seeds(image: np.ndarray) -> Iterator[TickSeed]:
    """Yield the most periodic positions of each level of the pyramid of a gray uint8 `image`."""
    finer_image, reduction = None, 1
    while min(image.shape) >= _WINDOW_PX:
        centers = _select_striped_cells(image)
        frequencies, scores = _measure_dominant_frequencies(image, centers)
        for index in _select_diverse_peaks(centers, frequencies, scores):
            center, step = complex(centers[index]), complex(1 / frequencies[index].conjugate())
            if finer_image is not None and abs(step) < _MIN_ALIAS_FREE_SPACING_PX:
                yield TickSeed(finer_image, reduction // 2, 2 * center, 2 * step)
            else:
                yield TickSeed(image, reduction, center, step)
        finer_image, image, reduction = image, _average_blocks(image, 2), reduction * 2


def _average_blocks(image: np.ndarray, block_px: int) -> np.ndarray:
    height, width = (side // block_px for side in image.shape)
    return cv2.resize(image[: height * block_px, : width * block_px], (width, height), interpolation=cv2.INTER_AREA)


def _select_striped_cells(image: np.ndarray) -> np.ndarray:
    """Return the centers of the cells whose fine detail continues in both neighbors along some direction.

    This is far cheaper than a spectrum, and excludes flat regions and most isolated edges.
    """
    detail = cv2.absdiff(image, cv2.blur(image, (5, 5)))
    energy = _average_blocks(_average_blocks(detail, 2).astype(np.float32), _CELL_PX // 2)
    line_kernels = np.eye(3), np.eye(3)[::-1], np.ones((1, 3)), np.ones((3, 1))
    scores = np.max([cv2.erode(energy, kernel.astype(np.uint8)) for kernel in line_kernels], axis=0)
    count = min(_MAX_WINDOWS_PER_LEVEL, np.count_nonzero(scores))
    rows, columns = np.unravel_index(np.argpartition(-scores.ravel(), count - 1)[:count], scores.shape)
    return (columns + 1j * rows) * _CELL_PX + (1 + 1j) * (_CELL_PX // 2)


def _measure_dominant_frequencies(image: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strongest frequency around each of `centers` in cycles per pixel, and a score that may be 0."""
    padded = np.pad(image, _WINDOW_PX // 2, "edge")
    views = sliding_window_view(padded, (_WINDOW_PX, _WINDOW_PX))
    windows = views[centers.imag.astype(int), centers.real.astype(int)].astype(np.float32)
    windows -= windows.mean(axis=(1, 2), keepdims=True)
    windows *= cv2.createHanningWindow((_WINDOW_PX, _WINDOW_PX), cv2.CV_32F)
    frequencies = np.fft.rfftfreq(_WINDOW_PX) + 1j * np.fft.fftfreq(_WINDOW_PX)[:, None]
    power = np.abs(np.fft.rfft2(windows)).reshape(len(centers), frequencies.size) ** 2
    frequencies = frequencies.ravel()
    is_in_band = (abs(frequencies) >= 1 / _MAX_SPACING_PX) & (abs(frequencies) <= 1 / _MIN_SPACING_PX)
    power, frequencies = power[:, is_in_band], frequencies[is_in_band]
    # Weighting by frequency flattens the spectrum of an edge, which otherwise peaks at the lowest frequency.
    weighted_power = power * (abs(frequencies) ** 2).astype(np.float32)
    is_near_peak = abs(frequencies[:, None] - frequencies) < 1.5 / _WINDOW_PX
    peak_power = weighted_power * is_near_peak[weighted_power.argmax(axis=1)]
    peak_sums = peak_power.sum(axis=1) + 1e-9
    fractions = peak_sums / (weighted_power.sum(axis=1) + 1e-6)
    scores = np.where(fractions >= _MIN_PEAK_POWER_FRACTION, fractions**2 * np.sqrt(peak_sums), 0)
    return (peak_power * frequencies).sum(axis=1) / peak_sums, scores


def _select_diverse_peaks(centers: np.ndarray, frequencies: np.ndarray, scores: np.ndarray) -> list[int]:
    """Return the indices of the best windows, no two of which show the same lines."""
    scores, selected = scores.copy(), list[int]()
    while len(selected) < _MAX_SEEDS_PER_LEVEL and scores.any():
        selected.append(best := int(scores.argmax()))
        distances = np.minimum(abs(frequencies - frequencies[best]), abs(frequencies + frequencies[best]))
        is_similar = distances <= _SAME_FREQUENCY_TOLERANCE * abs(frequencies[best])
        is_exhausted = is_similar[selected].sum() >= _MAX_SEEDS_PER_FREQUENCY
        scores[is_similar & (is_exhausted | (abs(centers - centers[best]) < _WINDOW_PX))] = 0
    return selected

"""Correct the maps along a main root from an earlier scan or the image. Positions are complex, in cells."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import RootMaps

BRIDGE_PROBABILITY = 0.3
MIN_RIDGE_CONTRAST = 0.6  # relative to a typical root's
MAX_RIDGE_GAP_CELLS = 5
MIN_RIDGE_CELLS = 40
EXTRAPOLATED_CELLS = 20


def trace_ridge_down(relative_contrasts: np.ndarray, source: complex) -> np.ndarray:
    """Return the line of the image that runs down from `source`, or an empty curve.

    The network takes a straight root for a bar, unless its seed or its tip is in view.
    """
    (row_count, column_count), top = relative_contrasts.shape, max(round(source.imag), 0)
    column, columns, length = min(max(round(source.real), 0), column_count - 1), [], 0
    for row in range(top, row_count):
        left = max(column - 1, 0)
        values = relative_contrasts[row, left : column + 2].tolist()
        columns.append(column := left + values.index(max(values)))
        if max(values) > MIN_RIDGE_CONTRAST:
            length = len(columns)
        elif len(columns) - length > MAX_RIDGE_GAP_CELLS:
            break
    if length < MIN_RIDGE_CELLS:
        return np.empty(0, complex)
    return gaussian_filter1d(np.array(columns[:length], float), 5) + 1j * np.arange(top, top + length)


def _find_cells_along(maps: RootMaps, curve: np.ndarray, radius_cells: int) -> tuple[np.ndarray, ...]:
    """Return the rows and columns of a square around each point of `curve`, and the nearest heading's index there."""
    offsets = np.arange(-radius_cells, radius_cells + 1)
    points = curve[:, None] + (offsets + 1j * offsets[:, None]).ravel()
    rows, columns = (
        np.rint(values).astype(int).clip(0, side - 1)
        for values, side in zip((points.imag, points.real), maps.centerline.shape, strict=True)
    )
    headings = np.rint(np.angle(np.gradient(curve)) * constants.HEADING_COUNT / (2 * np.pi)).astype(int)
    return rows, columns, headings[:, None]


def orient_headings(maps: RootMaps, curve: np.ndarray) -> None:
    """Reverse the headings in `maps` that oppose a root's earlier `curve`, or the straight line beyond its tip.

    Where a root's tip touches another seed, the network cannot tell from which of the two it grows.
    """
    extrapolation = np.sign(curve[-1] - curve[-6:][0]) * np.arange(1, EXTRAPOLATED_CELLS)
    rows, columns, headings = _find_cells_along(maps, np.r_[curve, curve[-1] + extrapolation], 2)
    for turn in (-1, 0, 1):
        forward, backward = (
            ((headings + turn + offset) % constants.HEADING_COUNT, rows, columns)
            for offset in (0, constants.HEADING_COUNT // 2)
        )
        values = maps.channels[forward], maps.channels[backward]
        maps.channels[forward], maps.channels[backward] = np.maximum(*values), np.minimum(*values)


def bridge_gaps(maps: RootMaps, curve: np.ndarray, min_detected_fraction: float) -> None:
    """Draw a root's likely `curve` into `maps` where it is undetected, from its base to its last detected point.

    Nothing is drawn unless more than `min_detected_fraction` of its points are detected.
    """
    is_detected = maps.sample_centerline_near(curve, 3) > 0.9 * BRIDGE_PROBABILITY
    if not len(curve) or is_detected.mean() <= min_detected_fraction:
        return
    is_gap = ~is_detected & (np.arange(len(curve)) < np.flatnonzero(is_detected)[-1])
    indices = np.flatnonzero(np.convolve(is_gap, np.ones(9))[4 : 4 + len(curve)])
    rows, columns, headings = (values[indices] for values in _find_cells_along(maps, curve, 1))
    for channel in (
        constants.CENTERLINE_CHANNEL,
        *((headings + turn) % constants.HEADING_COUNT for turn in (-1, 0, 1)),
    ):
        np.maximum.at(maps.channels, (channel, rows, columns), BRIDGE_PROBABILITY)
    maps.channels[constants.MAIN_CHANNEL, rows, columns] = 1

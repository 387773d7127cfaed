"""Convert root centerlines to the maps that the root network is trained to predict."""

from collections.abc import Sequence

import numpy as np

from plantweb.networks.roots import constants
from plantweb.synthetic.roots.geometry import RootShape
from plantweb.synthetic.roots.sampling import PATCH_SIZE_PX

CELL_COUNT = PATCH_SIZE_PX // constants.ROOT_STRIDE_PX
WIDTH_LEVELS_PER_PX = 8  # the width's channel holds this many levels for each pixel; 0 if the width is unknown
HEADING_SIGMA = 0.8  # in steps between headings
_NEIGHBORS = (np.arange(-2, 3) + 1j * np.arange(-2, 3)[:, None]).ravel()


def _spread_points(points: np.ndarray, sigmas_px: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the flat indices of the cells around `points`, their Gaussian weights, and the index of their point."""
    centers = (points + 0.5 + 0.5j) / constants.ROOT_STRIDE_PX - 0.5 - 0.5j
    cells = centers.round()[:, None] + neighbors
    weights = np.exp(-0.5 * (np.abs(cells - centers[:, None]) * constants.ROOT_STRIDE_PX / sigmas_px[:, None]) ** 2)
    is_inside = (np.minimum(cells.real, cells.imag) >= 0) & (np.maximum(cells.real, cells.imag) < CELL_COUNT)
    selected = np.nonzero(is_inside & (weights > 0.03))
    return (cells.imag * CELL_COUNT + cells.real)[selected].astype(int), weights[selected], selected[0]


def rasterize_labels(roots: Sequence[RootShape], sources: Sequence[tuple[complex, float]]) -> np.ndarray:
    """Return float32 maps, (ROOT_CHANNEL_COUNT, CELL_COUNT, CELL_COUNT), from 0 to 1, without the shoots.

    Each of `sources` is a position and the width of its root.
    """
    maps = np.zeros((constants.ROOT_CHANNEL_COUNT, CELL_COUNT**2), np.float32)
    wide_neighbors = (np.arange(-9, 10) + 1j * np.arange(-9, 10)[:, None]).ravel()
    tips = [(root.centerline[-1], root.width) for root in roots]
    for channel, marks, sigma_px in ((constants.TIP_CHANNEL, tips, 2), (constants.SOURCE_CHANNEL, sources, 3.5)):
        positions, widths = np.array(marks, complex).reshape(-1, 2).T
        cells, weights, _ = _spread_points(positions, sigma_px * (1 + 0.07 * widths.real), wide_neighbors)
        np.maximum.at(maps[channel], cells, np.minimum(1.1 * weights, 1).astype(np.float32))
    if roots:
        counts = [len(root.centerline) for root in roots]
        widths, is_main = np.repeat([(root.width, root.is_main) for root in roots], counts, axis=0).T
        headings = np.concatenate([np.angle(np.gradient(root.centerline)) for root in roots])
        points = np.concatenate([root.centerline for root in roots])
        cells, weights, indices = _spread_points(points, 1.15 + 0.06 * widths, _NEIGHBORS)
        order = np.argsort(weights)  # so that the nearest point is written last
        for channel, values in (
            (constants.CENTERLINE_CHANNEL, weights),
            (constants.MAIN_CHANNEL, is_main[indices]),
            (constants.LOG_WIDTH_CHANNEL, widths[indices] * WIDTH_LEVELS_PER_PX / 255),
        ):
            maps[channel, cells[order]] = values[order]
        steps = headings[indices] * constants.HEADING_COUNT / (2 * np.pi)
        for offset in range(-1, 3):
            bins = np.floor(steps).astype(int) + offset
            scores = weights**0.7 * np.exp(-0.5 * ((bins - steps) / HEADING_SIGMA) ** 2)
            flat_indices = bins % constants.HEADING_COUNT * CELL_COUNT**2 + cells
            np.maximum.at(maps.reshape(-1), flat_indices, scores.astype(np.float32))
    return maps.reshape(-1, CELL_COUNT, CELL_COUNT)

"""Paths between the cells of a grid, and trees of them. Points are complex."""

import numpy as np

# To the nearest cell in each of 16 headings, in order.
HEADING_STEPS = np.concatenate([np.array([1, 2 + 1j, 1 + 1j, 1 + 2j]) * 1j**turns for turns in range(4)])


def sum_to_roots(values: np.ndarray, predecessors: np.ndarray) -> np.ndarray:
    """Return the sum of `values` from each node of a forest to its root, whose item of `predecessors` is negative."""
    sums, ancestors = np.append(values, values.dtype.type(0)), np.r_[np.maximum(predecessors, -1), -1].astype(np.intp)
    while ancestors.max() >= 0:  # pointer jumping
        sums, ancestors = sums + sums[ancestors], ancestors[ancestors]
    return sums[:-1]


def smooth_grid_path(points: np.ndarray) -> np.ndarray:
    """Return a path without its staircase, which would add length. Its ends stay."""
    points = points.copy()
    for _ in range(4):
        points[1:-1] = (points[:-2] + 2 * points[1:-1] + points[2:]) / 4
    return points

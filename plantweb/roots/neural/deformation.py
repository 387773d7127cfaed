"""Estimate how roots have swayed or shifted between two scans, from their curves. Positions are complex, in cells."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

GRID_CELLS = 12
HEADING_WEIGHT_CELLS = 10  # a difference in heading of one radian counts as this distance
STAGES = (28, 80), (14, 45), (8, 24), (4, 12)  # the search radius and the smoothing, in cells
STIFFNESS = 0.04  # against displacements that few points support


def _stack_points(curves: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of all curves, and their unit headings."""
    points = np.concatenate(curves)
    ends = np.cumsum([len(curve) for curve in curves])
    indices, owners = np.arange(len(points)), np.repeat(np.arange(len(curves)), np.diff(ends, prepend=0))
    following, preceding = np.minimum(indices + 2, ends[owners] - 1), np.maximum(indices - 2, np.r_[0, ends][owners])
    return points, np.sign(points[following] - points[preceding])


def _to_features(points: np.ndarray, headings: np.ndarray) -> np.ndarray:
    return np.stack([points, HEADING_WEIGHT_CELLS * headings], 1, dtype=complex).view(float)


def deform_curves(
    curves: Sequence[np.ndarray], targets: Sequence[np.ndarray], weights: Sequence[float]
) -> list[np.ndarray]:
    """Move `curves` smoothly onto `targets`, by iterated closest points. A curve with weight 0 only moves along.

    Only distances across a root count, since a root that has grown gives none along itself.
    """
    if not curves or not targets:
        return list(curves)
    (points, headings), (target_points, target_headings) = _stack_points(curves), _stack_points(targets)
    point_weights = np.repeat(weights, [len(curve) for curve in curves])
    sampled = np.flatnonzero(point_weights)[::3]
    tree = KDTree(_to_features(target_points, target_headings), balanced_tree=False, compact_nodes=False)
    grid = (points - complex(points.real.min(), points.imag.min())) / GRID_CELLS
    cells = np.rint(grid.imag[sampled]).astype(int), np.rint(grid.real[sampled]).astype(int)
    for radius, sigma in STAGES:
        distances, nearest = tree.query(_to_features(points[sampled], headings[sampled]), distance_upper_bound=radius)
        nearest = nearest.clip(max=len(target_points) - 1)
        normals = 1j * target_headings[nearest]
        residuals = ((target_points[nearest] - points[sampled]) * normals.conj()).real
        x, y = normals.real, normals.imag
        terms = np.stack([x * x, x * y, y * y, x * residuals, y * residuals], 1)
        sums = np.zeros((int(grid.imag.max()) + 2, int(grid.real.max()) + 2, 5))
        np.add.at(sums, cells, terms * (point_weights[sampled] * (1 - distances / radius).clip(0))[:, None])
        sums = cv2.GaussianBlur(sums, (0, 0), sigma / GRID_CELLS, borderType=cv2.BORDER_CONSTANT)
        xx, xy, yy, x_residuals, y_residuals = sums.transpose(2, 0, 1)
        damping = STIFFNESS * (xx + yy + 30 / sigma)
        xx, yy = xx + damping, yy + damping
        field = (yy * x_residuals - xy * y_residuals + 1j * (xx * y_residuals - xy * x_residuals)) / (xx * yy - xy**2)
        points = points + map_coordinates(field, [grid.imag, grid.real], order=1, mode="nearest")
    return np.split(points.astype(np.complex64), np.cumsum([len(curve) for curve in curves])[:-1])

"""Detect water droplets. They occlude the end of a hanging root, but mark its tip even among dense roots."""

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from plantweb.roots.curve_tracking.residual_image import (
    IN_DROPLET,
    LEVELS_PER_DENSITY,
    MAX_DENSITY,
    NEAR_DROPLET,
    ResidualImage,
    find_cells_above,
    sample_image,
)

MIN_RADIUS = 2.4
MIN_RADIUS_RATIO = 1.6  # the smallest droplet is this many times as thick as a lateral
RADIUS_FACTORS = 1.29 ** np.arange(5, dtype=np.float32)  # that are tried, over the smallest
MIN_FOREGROUND_DENSITY = 0.1  # above which a cell shows an object
DENSEST_QUANTILE = 0.97  # of those cells: they are opaque, however pale flare or a camera's gamma leaves them
MIN_DENSITY_SCALE = 0.4  # by which the following densities are multiplied in a pale scan
MIN_FILL = 0.7  # of unexplained density around a position, for a droplet to be sought there
MIN_RIM = 0.85  # by which the density falls across a droplet's rim: water bends most light aside
RIM_RANKS = slice(2, 8)  # of the twelve falls around it, so that neither a line nor a neighbor decides
GLINT_FRACTION = 0.4  # of the light that comes through a droplet's middle counts as well
MIN_GLINT = 0.3  # of density: with less, a lump beside a droplet is taken for its neck
ROOT_FRACTION = 0.6  # of the known roots is taken away first, since their tips are not yet in position
NECK_RADII = 2.4  # how far water reaches up the root
# A tip's standard deviation about its expected position: a constant, and a fraction of its growth.
ALONG, ACROSS = (2.5, 0.6), (2.0, 0.35)
MAX_SPREADS = 2.8
_AROUND = np.exp(2j * np.pi * np.arange(12) / 12).astype(np.complex64)


def detect_droplets(image: ResidualImage, radius: float) -> np.ndarray:
    """Return the droplets' centers, and label them in `image`. `radius` is a typical lateral's."""
    unit = LEVELS_PER_DENSITY * _estimate_density_scale(image.observed[::3, ::3])
    x, y = find_cells_above(cv2.blur(image.compute_residual(), (5, 5)), MIN_FILL * unit)
    positions = (x + 1j * y)[(x + y) % 2 == 0].astype(np.complex64)
    radii, residuals = (
        max(MIN_RADIUS, MIN_RADIUS_RATIO * radius) * RADIUS_FACTORS,
        cv2.min(image.compute_residual(ROOT_FRACTION), np.array(MAX_DENSITY * unit)),
    )
    inner, outer = (
        sample_image(residuals, positions[:, None, None] + (radii[:, None] + side) * _AROUND).astype(np.float32) / unit
        for side in (-0.9, 1.1)
    )
    glint = (inner.mean(2) - sample_image(residuals, positions)[:, None] / unit).clip(-1, 1)
    falls = inner - outer
    rims = np.sort(falls, 2)[:, :, RIM_RANKS].mean(2) + GLINT_FRACTION * glint
    # A thick root has no rim either way along itself.
    rims *= np.maximum(falls[:, :, :6], falls[:, :, 6:]).min(2) > MIN_RIM / 2
    rows = np.argsort(-rims.max(1))[: (rims.max(1) > MIN_RIM).sum()]
    sizes = rims.argmax(1)[rows]
    retained = _suppress_duplicates(positions[rows], radii[sizes], glint[rows, sizes] > MIN_GLINT)
    positions, radii = positions[rows][retained], radii[sizes][retained]
    for label, label_radii in ((NEAR_DROPLET, NECK_RADII * radii), (IN_DROPLET, radii + 1)):
        for position, label_radius in zip(positions, label_radii, strict=True):
            cv2.circle(
                image.droplet_labels, (int(position.real), int(position.imag)), round(label_radius), [label], cv2.FILLED
            )
    return positions.astype(complex)


def _estimate_density_scale(observed: np.ndarray) -> float:
    """Return the density of an opaque object in this scan, as a fraction of MAX_DENSITY."""
    foreground_densities = observed[observed > MIN_FOREGROUND_DENSITY]
    return (
        float(np.clip(np.quantile(foreground_densities, DENSEST_QUANTILE) / MAX_DENSITY, MIN_DENSITY_SCALE, 1))
        if len(foreground_densities)
        else 1.0
    )


def _suppress_duplicates(positions: np.ndarray, radii: np.ndarray, glinting: np.ndarray) -> np.ndarray:
    """Return the indices of the candidates, which are sorted by score, that are not duplicates or necks."""
    free, retained = np.ones(len(positions), bool), []
    for row in range(len(positions)):
        if free[row]:
            retained.append(row)
            free &= np.abs(positions - positions[row]) > radii[row]
    positions, radii, glinting = positions[retained], radii[retained], glinting[retained]
    near = np.abs(positions - positions[:, None]) < NECK_RADII * radii + radii[:, None]
    necks = ~glinting & (near & (glinting | (radii > radii[:, None]))).any(1)
    return np.array(retained, int)[~necks]


def assign_droplets(droplets: np.ndarray, tips: np.ndarray, headings: np.ndarray, growth: np.ndarray) -> np.ndarray:
    """Return the index of the droplet at each of the expected `tips`, or -1. The assignment is one-to-one."""
    off = (droplets - tips[:, None]) / headings[:, None]
    along, across = (fixed + part * growth[:, None] for fixed, part in (ALONG, ACROSS))
    cost = (off.real / along) ** 2 + (off.imag / across) ** 2 + np.log(along * across / (ALONG[0] * ACROSS[0]))
    rows, columns = linear_sum_assignment(np.minimum(cost, MAX_SPREADS**2))
    own, near = np.full(len(tips), -1), cost[rows, columns] < MAX_SPREADS**2
    own[rows[near]] = columns[near]
    return own

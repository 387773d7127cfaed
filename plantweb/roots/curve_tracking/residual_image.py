"""Subtract the known roots from a scan, and compute from the residual the evidence for a further root."""

from collections.abc import Sequence

import cv2
import numpy as np

from plantweb.roots.curve_tracking.state import STEP, Curve, Nodes

EDGE_WIDTH = 1.8  # over which a root's side fades
MAX_DENSITY = 2.5  # behind a higher density, a further root may be invisible
DENSITY_ERROR_FRACTION = 0.2  # of a known root's density: the uncertainty of its model
EDGE_ERROR_FRACTION = 0.3  # of the density step at its edge, since its position is uncertain too
ASYMMETRY_COST = 0.35  # for a position with root on one side only, which keeps a path to the middle
MIN_VISIBLE_EVIDENCE = 0.35  # for a node to count as detected
ENCLOSED_DENSITY_RATIO = 1.4  # to a root's density, on both of its sides: it is then inside another object
MAX_ENCLOSED_EVIDENCE = 0.4  # at such a position
NEAR_DROPLET, IN_DROPLET = 1, 2
LEVELS_PER_DENSITY = 50  # of an 8-bit residual
_REMAP_ROW_LENGTH = 1024  # OpenCV samples no more than 32767 positions in a row


def sample_image(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    flat = np.zeros((positions.size // _REMAP_ROW_LENGTH + 1) * _REMAP_ROW_LENGTH, np.complex64)
    flat[: positions.size] = positions.ravel()
    values = cv2.remap(image, flat.view(np.float32).reshape(-1, _REMAP_ROW_LENGTH, 2), None, cv2.INTER_LINEAR)
    return values.ravel()[: positions.size].reshape(positions.shape)


def sample_labels(labels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    x, y = (positions.real + 0.5).astype(np.int32), (positions.imag + 0.5).astype(np.int32)
    return labels.take(y * labels.shape[1] + x, mode="clip")


def draw_label(labels: np.ndarray, line: np.ndarray, radius: float, label: int) -> None:
    corners = (line.astype(complex).view(float).reshape(-1, 2) + 0.5).astype(np.int32)
    cv2.polylines(labels, [corners], False, [label], max(2, round(2 * radius)))


def compute_profile(across: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Return the fraction of a root's density at the distances `across` from its axis."""
    return ((np.maximum(radius, EDGE_WIDTH / 2) - np.abs(across)) / EDGE_WIDTH + 0.5).clip(0, 1)


class ResidualImage:
    """The scan's `observed` density, the `modeled` density of the drawn roots, and that of the `clutter`.

    A root behind another adds the fraction `overlap_gain` of its density.
    """

    def __init__(self, observed: np.ndarray, clutter: np.ndarray, overlap_gain: float) -> None:
        self.observed, self.clutter, self.overlap_gain = observed, clutter, overlap_gain
        self.without_clutter = cv2.subtract(observed, clutter)
        self.modeled: np.ndarray = np.zeros(observed.shape, np.float32)
        self.droplet_labels: np.ndarray = np.zeros(observed.shape, np.uint8)  # NEAR_DROPLET or IN_DROPLET

    def draw_curves(self, curves: Sequence[Curve], *, tails: bool = False, sign: int = 1) -> None:
        """Add `curves` to `modeled`, or subtract them if `sign` is -1. With `tails`, omit their fixed nodes."""
        if not curves:
            return
        nodes = Nodes(curves)
        back = nodes.compute_headings().conj().astype(np.complex64)
        height, width = self.modeled.shape
        halves = np.ceil(nodes.radius + EDGE_WIDTH / 2).clip(2).astype(int)
        if tails:
            halves[nodes.along < np.repeat([curve.fixed_count for curve in curves], nodes.counts)] = 0
        for half in np.unique(halves[halves > 0]):
            side = np.arange(-half, half + 1)
            x, y = np.tile(side, len(side)), np.repeat(side, len(side))
            selected = np.flatnonzero(halves == half)[:, None]
            centers = nodes.positions[selected].round()
            off = (centers - nodes.positions[selected]).astype(np.complex64) + (x + 1j * y).astype(np.complex64)
            off *= back[selected]
            densities = compute_profile(off.imag, nodes.radius[selected].astype(np.float32)) * (
                1 - np.abs(off.real) / STEP
            )
            densities *= nodes.density[selected]
            cells = (centers.imag * width + centers.real).astype(int) + (y * width + x)
            is_drawn = (densities > 0) & (cells >= 0) & (cells < height * width)
            np.add.at(self.modeled.ravel(), cells[is_drawn], sign * densities[is_drawn])

    def compute_residual(self, fraction: float = 1.0) -> np.ndarray:
        """Return the density minus the clutter and `fraction` of the drawn roots, times LEVELS_PER_DENSITY."""
        return cv2.addWeighted(
            self.without_clutter, LEVELS_PER_DENSITY, self.modeled, -LEVELS_PER_DENSITY * fraction, 0, dtype=cv2.CV_8U
        )

    def compute_evidence(
        self,
        positions: np.ndarray,
        headings: np.ndarray,
        radius: np.ndarray,
        density: np.ndarray,
        drawn: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the evidence for a root of `radius` and `density`: 1 if present, -1 if absent, 0 if unknown.

        `drawn` is the root's own density, if it is included in `modeled`.
        """
        side = 1j * headings * (radius + 0.5)
        three = np.stack([positions, positions + side, positions - side])
        observed, modeled = sample_image(self.observed, positions), sample_image(self.modeled, three)
        if drawn is not None:
            modeled[0] -= drawn
            modeled[1:] -= drawn * compute_profile(radius + 0.5, radius)
            modeled = modeled.clip(0)
        residuals = (sample_image(self.without_clutter, three) - modeled) / density
        max_excess = (observed - self.overlap_gain * np.minimum(modeled[0], MAX_DENSITY)) / density
        sides = residuals[1:].clip(0, 1.5)
        found = (
            (2 * residuals[0] - 1).clip(0, 1)
            + (2 * max_excess - 1).clip(-1, 0)
            - ASYMMETRY_COST * np.abs(sides[0] - sides[1])
        )
        uncertainty = DENSITY_ERROR_FRACTION * modeled[0] + EDGE_ERROR_FRACTION * (modeled.max(0) - modeled.min(0))
        found = np.minimum(found / (1 + (uncertainty / density) ** 2), 2 * observed / density - 1)
        droplet_labels = sample_labels(self.droplet_labels, positions)
        found = np.minimum(found, np.where(sides.min(0) > ENCLOSED_DENSITY_RATIO, np.float32(MAX_ENCLOSED_EVIDENCE), 1))
        # Water that runs down a known root looks like a second one.
        return found * (
            (droplet_labels < NEAR_DROPLET)
            | ((droplet_labels < IN_DROPLET) & ((found < 0) | (modeled[0] < density / 2)))
        )


def find_cells_above(levels: np.ndarray, min_level: float) -> np.ndarray:
    """Return the x and y of each cell above `min_level`. This is much faster than `np.nonzero`."""
    found = cv2.findNonZero(cv2.compare(levels, min_level, cv2.CMP_GT))
    return np.zeros((2, 0), int) if found is None else found.reshape(-1, 2).T

"""Trace a stem in the network's maps, as the cheapest path from its tip to its base. Points are complex."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import dijkstra

from plantweb.apex.prediction import Prediction, compute_sigmoid
from plantweb.geometry.grid_paths import smooth_grid_path, sum_to_roots
from plantweb.geometry.polyline import compute_complex_arc_lengths, resample_complex_polyline
from plantweb.networks.shoots import constants

STEM_POINT_COUNT = 32
MIN_CELL_PROBABILITY = 0.04  # a path stays near cells above this
MAX_GAP_CELLS = 6  # between such cells
SUPPORT_PROBABILITY = 0.13  # a path gains in cells above this, and loses in the others
MAX_UNSUPPORTED_CELLS = 4  # in a row; more, and a path crosses the backdrop
MAX_UNSUPPORTED_FRACTION = 0.07  # the same for a long stem, which may pass behind something
BASE_PROBABILITY_FLOOR = 0.02  # so that a base which the network misses can still end a path
TIP_RADIUS_CELLS = 6  # no base is this near to the tip
MIN_SURVIVAL = 0.35  # so that a long, clear stem still outweighs a false base
BASE_HAZARD = 1.2  # for each cell of a path, times the probability of a base there
GAIN_PER_LOG_ODDS = 1.5  # the gain of a path that makes its end e times as probable
FOLIAGE_SIGMA_CELLS = 5  # about two apex radii
_STEPS = np.array([1, 1 + 1j, 1j, -1 + 1j, -1, -1 - 1j, -1j, 1 - 1j])


class Stem(NamedTuple):
    """A traced stem."""

    points: np.ndarray  # (STEM_POINT_COUNT,) from base to tip, evenly spaced
    is_supported: bool  # whether the network sees a stem along all of it, but for short gaps
    base_probability: float
    foliage: float  # the median along it, as in `StemGraph`

    @property
    def bending_energy(self) -> float:
        """The sum of the squared turns between segments, in radians."""
        segments = np.diff(self.points[np.r_[0 : STEM_POINT_COUNT - 1 : 2, -1]])
        return float((np.angle(segments[1:] * segments[:-1].conj()) ** 2).sum())

    @property
    def length(self) -> float:
        """The arc length in stabilized pixels."""
        return float(compute_complex_arc_lengths(self.points)[-1])


@dataclass(frozen=True)
class StemGraph:
    """The cheapest paths from a tip to the cells that may be on its stem. Each array has an item for each cell."""

    tip: complex
    cells: tuple[np.ndarray, np.ndarray]  # rows and columns in the maps
    positions: np.ndarray  # in stabilized pixels
    predecessors: np.ndarray  # negative for the tip's cell
    stem_probabilities: np.ndarray
    foliage: np.ndarray  # the fraction of the cell's surroundings that is plant
    base_probabilities: np.ndarray  # 1 where a stem leaves the frame
    is_at_border: np.ndarray  # of the frame
    end_probabilities: np.ndarray  # that the tip's stem ends in the cell; their sum is 1
    distal_gains: np.ndarray  # in cells, times probability: how much further from the base the cell is than the tip
    hook: np.ndarray | None = None  # the stem's end, if the frame's pixels show a hook

    def trace_stem(self, prior: np.ndarray | float = 1.0) -> Stem | None:
        """Return the path to the most probable end, given a `prior` over the cells, or None if it has no length."""
        path = [int((self.end_probabilities * prior).argmax())]
        while (predecessor := self.predecessors[path[-1]]) >= 0:
            path.append(predecessor)
        if len(path) < 3:
            return None
        points = smooth_grid_path(np.r_[self.positions[path[:-1]], self.tip])
        supported = np.flatnonzero(np.r_[True, self.stem_probabilities[path] > SUPPORT_PROBABILITY, True])
        is_supported = bool(
            np.diff(supported).max() - 1 <= max(MAX_UNSUPPORTED_CELLS, MAX_UNSUPPORTED_FRACTION * len(path))
        )
        points = resample_complex_polyline(points, STEM_POINT_COUNT)
        return Stem(points, is_supported, float(self.base_probabilities[path[0]]), float(np.median(self.foliage[path])))

    def compute_support(self, points: np.ndarray, tolerance: float) -> float:
        """Return the fraction of `points` that are within `tolerance` of the centerline."""
        centerline = self.positions[self.stem_probabilities > SUPPORT_PROBABILITY]
        return float(np.mean(np.abs(points[:, None] - centerline).min(1, initial=np.inf) < tolerance))


def _compute_ridge_offsets(probabilities: np.ndarray) -> np.ndarray:
    """Return the complex offset from each cell to the centroid of the probabilities around it."""
    weights, kernel = probabilities**2, np.float32([[-1, 0, 1]] * 3)
    moments = cv2.filter2D(weights, -1, kernel) + 1j * cv2.filter2D(weights, -1, kernel.T)
    return moments / (9 * cv2.blur(weights, (3, 3)) + 1e-6)


def build_stem_graph(prediction: Prediction, tip: complex, own_stem_exponent: float = 0.5) -> StemGraph:
    """Find the paths from `tip` that stay on the predicted centerline of its stem and follow its direction.

    With `own_stem_exponent` 0, it does not matter which stem the network takes for the target's.
    """
    any_stem, own_stem, base = compute_sigmoid(
        prediction.maps[[constants.STEM_CHANNEL, constants.OWN_STEM_CHANNEL, constants.BASE_CHANNEL]]
    )
    tip_cell, mask = prediction.get_cell(tip), (any_stem > MIN_CELL_PROBABILITY).astype(np.uint8)
    mask[tip_cell] = 1
    # On a stem that lies flat, the network can take either end for the base, but the tip is known.
    cv2.circle(base, tip_cell[::-1], TIP_RADIUS_CELLS, [0], cv2.FILLED)
    _, components = cv2.connectedComponents(cv2.dilate(mask, np.ones((MAX_GAP_CELLS + 1,) * 2, np.uint8)))
    rows, columns = cells = np.nonzero(components == components[tip_cell])
    indices = np.full(np.add(mask.shape, 2), -1)
    indices[rows + 1, columns + 1] = np.arange(len(rows))
    neighbors = indices[rows[:, None] + 1 + _STEPS.imag.astype(int), columns[:, None] + 1 + _STEPS.real.astype(int)]
    directions = prediction.maps[constants.DIRECTION_CHANNELS][:, rows, columns].T @ np.array([1, 1j])
    alignments = (directions.conj()[:, None] * _STEPS / np.abs(_STEPS)).real.clip(-1, 1)
    probabilities = (any_stem * own_stem**own_stem_exponent)[cells]
    # Steep enough that going around a hook is cheaper than crossing the gap beside it.
    costs = np.abs(_STEPS) * (1.4 - alignments) / (probabilities[neighbors] + 0.02) ** 1.7
    sources, steps = np.nonzero(neighbors >= 0)
    graph = csr_array((costs[sources, steps], (sources, neighbors[sources, steps])), shape=(len(rows),) * 2)
    _, predecessors = dijkstra(graph, indices=indices[tip_cell[0] + 1, tip_cell[1] + 1], return_predecessors=True)

    grid = columns + 1j * rows
    moves = np.where(predecessors >= 0, grid - grid[np.maximum(predecessors, 0)], 0)
    # Far from both ends, the network cannot tell which way a stem runs, so a path gains a little against it too.
    progress = 0.7 * np.abs(moves) + 0.3 * (moves * directions.conj()).real
    # Beyond a base, a line is probably a leaf or a root.
    survivals = np.exp(-BASE_HAZARD * sum_to_roots(base[cells] * np.abs(moves), predecessors)).clip(MIN_SURVIVAL)
    gains = sum_to_roots(survivals * probabilities * progress - SUPPORT_PROBABILITY * np.abs(moves), predecessors)
    positions = prediction.to_stabilized(grid + _compute_ridge_offsets(any_stem)[cells])
    is_at_border = prediction.frame.compute_margin(positions) < 1.5 * abs(prediction.to_stabilized.scale_rotation)
    base_probabilities = np.maximum(base[cells], is_at_border * np.minimum(2 * any_stem[cells], 1))
    end_weights = (
        np.exp((gains - gains.max()) / GAIN_PER_LOG_ODDS) * (base_probabilities + BASE_PROBABILITY_FLOOR) ** 1.5
    )
    distal_gains = sum_to_roots(
        -probabilities * (moves * directions.conj()).real - SUPPORT_PROBABILITY * np.abs(moves), predecessors
    )
    return StemGraph(
        tip,
        (rows.astype(np.int16), columns.astype(np.int16)),
        positions.astype(np.complex64),
        predecessors,
        any_stem[cells],
        cv2.GaussianBlur(compute_sigmoid(prediction.maps[constants.PLANT_CHANNEL]), (0, 0), FOLIAGE_SIGMA_CELLS)[cells],
        base_probabilities.astype(np.float32),
        is_at_border,
        (end_weights / end_weights.sum()).astype(np.float32),
        distal_gains.astype(np.float32),
    )

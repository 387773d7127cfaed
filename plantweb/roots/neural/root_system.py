"""The traced roots of one scan, and where each leaves those before it. Lengths are in cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from plantweb.geometry.transforms import to_xy_array
from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import RootMaps, find_runs, sample_nearest

TIP_RADIUS_CELLS = 2  # tips nearer than this are one, and a path must come this near
MIN_CONFIDENCE = 0.15  # of a root that other scans may yet confirm
CLEAR_TIP_PROBABILITY = 0.4  # roots with such a tip are traced before the others
MAX_DEVIATION_CELLS = 3  # a path that is off another root for no longer than this has not left it
MIN_RETURN_CELLS = 12  # a path that is back on its parent for fewer only crosses it
MAX_FORK_CELLS = 5  # by which a path leaves its parent's axis before it leaves its side
MIN_WIDTH_CELLS = 0.5  # the maps have no width where the network did not run
TURN_CELLS = 10  # on each side of a point, over which a turn is measured
TAIL_CELLS = 8
STATIC_TAIL_CELLS = 40
GAP_PROBABILITY = 0.07
CLEAR_END_PROBABILITY = 0.6  # of a tip
END_CELLS = 14  # around such a tip, in which no lateral starts
END_GAP_PROBABILITY = 0.25


@dataclass(eq=False)
class TracedRoot:
    """A path from a source to a tip. `RootSystem.attach_root` fills in the fields that have defaults."""

    path: np.ndarray  # complex points about a cell apart
    plant: int
    first_visible_index: int
    tip_probability: float
    mean_tip_probability: float  # around the tip; a fading tip has no sharp peak
    continuation: float  # the probability of a centerline beyond the tip
    parent: TracedRoot | None = None
    fork_index: int = 0  # at which it leaves its parent's axis
    free_length: int = 0  # on no earlier root
    width: float = 0.0
    support: float = 0.0  # the mean probability of a centerline, from the fork on
    tail_support: float = 0.0  # the same just behind the tip
    gap_ratio: float = 0.0  # the greatest ratio of a gap's length to the length of root beyond it
    main_probability: float = 0.0
    shoot_probability: float = 0.0
    staticness: float = 0.0  # the fraction of its end that the first scan already shows as some other line
    is_main: bool = False
    confidence: float = 0.0  # that a root has its tip here

    def compute_turn(self, position: complex) -> float:
        """Return by how many radians the path turns around its point nearest to `position`."""
        indices = np.abs(self.path - position).argmin() + np.array([-TURN_CELLS, 0, TURN_CELLS])
        before, middle, after = self.path[indices.clip(0, len(self.path) - 1)]
        return float(abs(np.angle((after - middle) * np.conj(middle - before))))


def _find_departure(owners: np.ndarray, is_free: np.ndarray) -> int:
    """Return the index at which a path leaves the roots before it, given their `owners` along it.

    A path that returns to the same root, for longer than it was away, has only made a detour.
    """
    runs = [run for run in find_runs(is_free) if run[1] - run[0] > MAX_DEVIATION_CELLS or run[1] == len(is_free)]
    departure = runs[0][0] if runs else len(is_free) - 1
    if parent := departure and owners[departure - 1]:
        for start, _ in runs[1:]:
            shared_count = (owners[departure:start] == parent).sum()
            if owners[start - 1] == parent and shared_count > max(is_free[departure:start].sum(), MIN_RETURN_CELLS):
                departure = start
    return departure


def get_first_roots(roots: Sequence[TracedRoot]) -> dict[int, TracedRoot]:
    """Return, by plant, its earliest item of `roots`, which was traced as its primary."""
    return {root.plant: root for root in reversed(roots)}


class RootSystem:
    """The roots so far, and the cells that they cover."""

    def __init__(self, maps: RootMaps, staticness: np.ndarray) -> None:
        self._maps, self.staticness = maps, staticness
        self.roots: list[TracedRoot] = []
        self.owners = np.zeros(maps.centerline.shape, np.uint16)  # 1 + the index of the first root to cover each cell

    def attach_root(self, root: TracedRoot) -> None:
        """Find where `root` leaves the roots so far, and measure it from there."""
        owners = sample_nearest(self.owners, root.path)
        is_free = owners == 0
        is_free[: root.first_visible_index] = False
        start = _find_departure(owners, is_free)
        root.parent, root.fork_index, root.free_length = None, 0, int(is_free[start:].sum())
        if start > root.first_visible_index and owners[start - 1]:
            root.parent = self.roots[owners[start - 1] - 1]
            first = max(start - MAX_FORK_CELLS - round(root.parent.width), 0)
            distances = np.abs(root.path[first:start, None] - root.parent.path).min(1)
            root.fork_index = first + int(np.flatnonzero(distances < distances.min() + 0.5)[-1])
        supports, widths, main_probabilities = (
            self._maps.sample(channel, root.path[start:])
            for channel in (constants.CENTERLINE_CHANNEL, constants.LOG_WIDTH_CHANNEL, constants.MAIN_CHANNEL)
        )
        weights = supports**2 * (is_free[start:] + 0.01) + 1e-6
        root.width = float(
            np.quantile(widths.clip(MIN_WIDTH_CELLS), 0.4, weights=weights, method="inverted_cdf")
        )  # crossings look wider
        root.main_probability = float(main_probabilities @ weights / weights.sum())
        root.support, root.tail_support = float(supports.mean()), float(supports[-TAIL_CELLS:].mean())
        root.shoot_probability = float(np.median(self._maps.sample(constants.SHOOT_CHANNEL, root.path[start:])))
        root.staticness = float(sample_nearest(self.staticness, root.path[start:][-STATIC_TAIL_CELLS:]).mean())
        is_gap = supports < GAP_PROBABILITY
        gap_cells = np.cumsum(is_gap[::-1])
        root.gap_ratio = float((gap_cells / (np.arange(len(is_gap)) - gap_cells + 4)).max())
        if not root.parent:
            hidden = 1 - self._maps.sample(constants.SHOOT_CHANNEL, root.path[:start])
            root.gap_ratio = max(root.gap_ratio, float(hidden.sum()) / (root.free_length + 4))

    def is_beyond_clear_tip(self, root: TracedRoot) -> bool:
        """Return whether `root` runs to its parent's clear tip and goes on across a gap, as onto a rim."""
        parent = root.parent
        if not parent or parent.tip_probability < CLEAR_END_PROBABILITY:
            return False
        beyond = root.path[root.fork_index :][: 2 * END_CELLS]
        is_at_tip = abs(beyond[0] - parent.path[-1]) < END_CELLS
        return bool(is_at_tip and self._maps.sample(constants.CENTERLINE_CHANNEL, beyond).min() < END_GAP_PROBABILITY)

    def add_root(self, root: TracedRoot) -> None:
        """Let `root` cover the cells that no earlier one does."""
        self.roots.append(root)
        points = to_xy_array(root.path[max(root.first_visible_index, root.fork_index) :]).round().astype(np.int32)
        thickness = max(2, round(root.width))
        (left, top), (right, bottom) = (points.min(0) - thickness).clip(0), points.max(0) + thickness + 1
        owners = self.owners[top:bottom, left:right]
        body = cv2.polylines(np.zeros(owners.shape, np.uint8), [points - np.int32([left, top])], False, [1], thickness)
        owners[(body > 0) & (owners == 0)] = len(self.roots)

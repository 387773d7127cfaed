"""The cheapest paths along the network's centerlines. Positions are complex, and lengths are in cells.

A node is a cell and one of 16 headings. A turn has a cost, which is highest where no root grows in the new heading, so
a path goes straight through a crossing.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from plantweb.geometry.grid_paths import HEADING_STEPS, sum_to_roots
from plantweb.geometry.polyline import compute_complex_arc_lengths, resample_complex_polyline
from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import RootMaps

_HALF_TURN = constants.HEADING_COUNT // 2
FAINT_PROBABILITY = 0.04  # the least from which a path may cross a gap
CREST_PROBABILITY = 0.13  # the least at which a path may start or take any heading
FLANK_FRACTION = 0.35  # of the probability at a centerline's crest, and in its best heading: below it, there is no node
CREST_FRACTION = 0.75
FULL_PROBABILITY = 0.55  # from this on, a step has the least cost
REVERSE_FRACTION = 0.45  # of the opposite heading's probability counts too, since the network may confuse them
FORWARD_RATIOS = 0.5, 0.8  # of a heading's support to the opposite one's, over which it becomes the root's direction
GAP_STEPS = 10  # that a path may take beyond the end of a centerline
BASE_STEPS = 6  # and before its start
_PADDING = 2 * GAP_STEPS + 2
STEP_COST = 0.04  # for a cell of a clear root; small, or a shortcut would pay for changing roots
GAP_COST = 3.0  # for a cell in which no root has that heading
TURN_COST = 0.5  # for a sixteenth of a turn, along a root that bends
SWERVE_COST = 7.0  # in addition, to a heading that no root has
SOURCE_RADIUS_CELLS = 90  # a root may first show this far from its source, past the seed, leaves or a clip
SOURCE_GAP_COST = 1.1  # for each cell of that distance
SHOOT_DISCOUNT = 0.75  # of that cost, across a seed or shoot
ASKEW_COST = 8.0  # for starting at a right angle to the line from the source
FAN_CELLS = 20  # a start this far away may be at a right angle, and a farther one less
PASSING_COST = 15.0  # for starting on a root that comes from beyond the source
MAX_EXTRA_START_COST = 35.0  # over the nearest root's; what starts farther away is not this plant's
SMOOTHING_CELLS = 1.5  # removes the grid's staircase, which would add length


class Start(NamedTuple):
    """The nodes at which paths from `source` may enter the graph, with their costs."""

    source: complex
    nodes: np.ndarray
    costs: np.ndarray


class RootGraph:
    """The nodes near the centerlines in `maps`.

    `positions`, `headings`, `supports`, `reverse_supports` (in the opposite heading) and `node_cells` (which numbers
    the cells in ascending order) have an item for each.
    """

    def __init__(self, maps: RootMaps) -> None:
        self.maps = maps
        centerline = np.pad(maps.centerline, _PADDING)
        steps = (HEADING_STEPS.real + centerline.shape[1] * HEADING_STEPS.imag).astype(int)
        local_maxima = cv2.dilate(centerline, np.ones((3, 3), np.uint8))
        is_near = centerline > np.maximum(FLANK_FRACTION * local_maxima, FAINT_PROBABILITY)
        is_crest = centerline > np.maximum(CREST_FRACTION * local_maxima, CREST_PROBABILITY)
        gap_cells, gap_headings = self._find_gap_nodes(is_crest, centerline, steps)
        is_near.ravel()[gap_cells] = True
        cells = np.flatnonzero(is_near)
        rows, columns = np.divmod(cells, is_near.shape[1])
        self._cell_indices = np.full(is_near.shape, -1, np.int32)
        self._cell_indices[rows, columns] = np.arange(len(cells))
        supports = self._compute_supports(cells, centerline)
        # The last row stands for every cell that is not near a root.
        is_usable = np.zeros((len(cells) + 1, constants.HEADING_COUNT), bool)
        is_usable[:-1] = supports > FLANK_FRACTION * centerline.ravel()[cells, None]
        is_usable[:-1][is_crest.ravel()[cells]] = True  # to turn into a lateral
        is_usable[self._cell_indices.ravel()[gap_cells], gap_headings] = True
        cell, heading = np.nonzero(is_usable)
        self._nodes = np.full(is_usable.shape, -1, np.int32)
        self._nodes[cell, heading] = np.arange(len(cell))
        self.positions, self.headings = (
            (columns + 1j * rows - _PADDING * (1 + 1j))[cell],
            np.sign(HEADING_STEPS)[heading],
        )
        self.supports, self.node_cells = supports[cell, heading], cell
        self.reverse_supports = supports[cell, (heading + _HALF_TURN) % constants.HEADING_COUNT]
        doubts = (
            np.log(self.supports.clip(FAINT_PROBABILITY, FULL_PROBABILITY) / FULL_PROBABILITY)
            / np.log(FAINT_PROBABILITY / FULL_PROBABILITY)
        ) ** 2
        misalignments = (1 - self.supports / (centerline.ravel()[cells[cell]] + 1e-6)).clip(0)
        turns = (self._nodes[cell, (heading + turn) % constants.HEADING_COUNT] for turn in (1, -1))
        self._targets = np.stack(
            [self._nodes[self._cell_indices.ravel()[cells[cell] + steps[heading]], heading], *turns], 1
        )
        self._costs = TURN_COST + SWERVE_COST * np.maximum(doubts, misalignments)[self._targets]
        self._costs[:, 0] = np.abs(HEADING_STEPS)[heading] * (STEP_COST + GAP_COST * doubts[self._targets[:, 0]])

    def _compute_supports(self, cells: np.ndarray, centerline: np.ndarray) -> np.ndarray:
        """Return the probability of a root in each heading, (cells, headings). `cells` are padded indices."""
        rows, columns = (
            np.clip(values - _PADDING, 0, side - 1)
            for values, side in zip(np.divmod(cells, centerline.shape[1]), self.maps.centerline.shape, strict=True)
        )
        forward = self.maps.channels[constants.HEADING_CHANNELS, rows, columns].T
        scores = forward + REVERSE_FRACTION * np.roll(forward, _HALF_TURN, 1)
        # The centerline says whether there is a root, and the headings only which way it runs.
        return scores * centerline.ravel()[cells, None] / (scores.max(1, keepdims=True) + 0.02)

    def _find_gap_nodes(
        self, is_crest: np.ndarray, centerline: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells and headings of straight lines beyond the ends of each centerline."""
        crest_cells = np.flatnonzero(is_crest)
        supports, flat = self._compute_supports(crest_cells, centerline), centerline.ravel()
        indices, headings = np.nonzero(supports > 0.6 * flat[crest_cells, None])
        has_next, has_previous = (
            flat[crest_cells[indices] + count * steps[headings]] > CREST_PROBABILITY for count in (2, -2)
        )
        # A faint lateral also ends beside its parent, whose flank hides its first cells.
        has_previous &= is_crest.ravel()[crest_cells[indices] - steps[headings]]
        cells, cell_headings = [], []
        for is_end, counts in (
            (has_previous & ~has_next, np.arange(GAP_STEPS) + 1),
            (has_next & ~has_previous, -1 - np.arange(BASE_STEPS)),
        ):
            cells.append((crest_cells[indices[is_end], None] + steps[headings[is_end], None] * counts).ravel())
            cell_headings.append(headings[is_end].repeat(len(counts)))
        return np.concatenate(cells), np.concatenate(cell_headings)

    def find_nodes_near(self, position: complex, radius_cells: int) -> np.ndarray:
        """Return the nodes in a square around `position`."""
        x, y = round(position.real) + _PADDING, round(position.imag) + _PADDING
        cells = self._cell_indices[
            *(slice(max(middle - radius_cells, 0), max(middle + radius_cells + 1, 0)) for middle in (y, x))
        ]
        nodes = self._nodes[cells[cells >= 0]].ravel()
        return nodes[nodes >= 0]

    def connect_source(self, source: complex, radius_cells: int = SOURCE_RADIUS_CELLS) -> Start:
        """Return the nodes at which a root from `source` may first show."""
        nodes = self.find_nodes_near(source, radius_cells)
        nodes = nodes[self.supports[nodes] > CREST_PROBABILITY]
        offsets = self.positions[nodes] - source
        askew = np.abs(np.angle((offsets + 3 * self.headings[nodes]) * self.headings[nodes].conj())) / (np.pi / 2)
        nodes, offsets, askew = (values[askew * np.abs(offsets) < FAN_CELLS] for values in (nodes, offsets, askew))
        on_shoot = self.maps.sample(constants.SHOOT_CHANNEL, source + offsets[:, None] * np.linspace(0, 1, 6)).mean(1)
        behind = self.positions[nodes, None] - self.headings[nodes, None] * (np.abs(offsets)[:, None] + [5, 9, 13])
        passing = self.maps.sample(constants.CENTERLINE_CHANNEL, behind).mean(1)
        costs = SOURCE_GAP_COST * (1 - SHOOT_DISCOUNT * on_shoot) * np.abs(offsets) + ASKEW_COST * askew**2
        is_near = costs < costs.min(initial=np.inf) + MAX_EXTRA_START_COST
        return Start(source, nodes[is_near], (STEP_COST + costs + PASSING_COST * passing)[is_near])

    def find_paths(self, starts: Sequence[Start], node_costs: np.ndarray | None = None) -> PathForest:
        """Return the cheapest path to each node from any of `starts`. `node_costs` are added for entering a node."""
        edge_costs = self._costs if node_costs is None else self._costs + node_costs[self._targets]
        is_linked, count = self._targets >= 0, len(self.positions)
        graph = csr_array(
            (
                np.concatenate([edge_costs[is_linked], *(start.costs for start in starts)], dtype=float),
                np.concatenate([self._targets[is_linked], *(start.nodes for start in starts)]).astype(np.int32),
                np.r_[0, is_linked.sum(1), [len(start.nodes) for start in starts]].cumsum().astype(np.int32),
            ),
            shape=(count + len(starts),) * 2,
        )
        costs, predecessors, origins = dijkstra(
            graph, indices=count + np.arange(len(starts)), min_only=True, return_predecessors=True
        )
        predecessors = np.where((predecessors >= 0) & (predecessors < count), predecessors, count)[:count]
        return PathForest(
            self, [start.source for start in starts], costs[:count], predecessors, origins[:count] - count
        )


class PathForest:
    """A path to each node of `graph`. `plants` has the index of each node's source, and is negative without a path."""

    def __init__(
        self, graph: RootGraph, sources: list[complex], costs: np.ndarray, predecessors: np.ndarray, plants: np.ndarray
    ) -> None:
        self.graph, self.sources, self.costs, self.plants = graph, sources, costs, plants
        self._predecessors = np.r_[predecessors, len(costs)].astype(np.intp)
        steps = np.abs(graph.positions - np.r_[graph.positions, 0][predecessors])
        self._step_lengths = np.where(predecessors < len(costs), steps, 0)

    @cached_property
    def direction_weights(self) -> np.ndarray:
        """For each node, 1 or less, down to 0 if it runs against its root or another plant reaches its cell first.

        Without them, a seed that has no root would take a neighbor's, from the tip backward.
        """
        graph, cells = self.graph, self.graph.node_cells
        min_costs, plants = np.full(cells[-1] + 1, np.inf), np.full(cells[-1] + 1, -1)
        np.minimum.at(min_costs, cells, self.costs)
        is_cheapest = self.costs == min_costs[cells]
        plants[cells[is_cheapest]] = self.plants[is_cheapest]
        forward_ratios = graph.supports / (graph.reverse_supports + 1e-6)
        return (plants[cells] == self.plants) * np.interp(forward_ratios, FORWARD_RATIOS, (0, 1))

    def sum_along_paths(self, values: np.ndarray) -> np.ndarray:
        """Return the integral of the nodes' `values` along each node's path."""
        predecessors = np.where(self._predecessors < len(values), self._predecessors, -1)[:-1]
        return sum_to_roots((values * self._step_lengths).astype(np.float32), predecessors)

    def trace_path(self, node: int) -> tuple[np.ndarray, int]:
        """Return the path from its source to `node`, a point for each cell, and the index at which it first shows."""
        source, nodes, predecessors, count = (
            self.sources[self.plants[node]],
            [],
            self._predecessors.data,
            len(self.costs),
        )
        while node < count:
            nodes.append(node)
            node = predecessors[node]
        vertices = np.append(source, self.graph.positions[nodes[::-1]])
        arc_lengths = compute_complex_arc_lengths(vertices)
        path = resample_complex_polyline(vertices, int(arc_lengths[-1]) + 2)
        # A path avoids turns, so it may run beside the crest.
        sections = path[:, None] + 1j * np.sign(np.gradient(path))[:, None] * np.arange(-2, 3)
        weights = self.graph.maps.sample(constants.CENTERLINE_CHANNEL, sections) ** 2 + 0.01
        path[1:-1] = ((sections * weights).sum(1) / weights.sum(1))[1:-1]
        path[1:-1] = gaussian_filter1d(path, SMOOTHING_CELLS, mode="nearest")[1:-1]
        return resample_complex_polyline(path, int(compute_complex_arc_lengths(path)[-1]) + 2), int(arc_lengths[1])

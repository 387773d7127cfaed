"""Shortest paths from the sources through a scan's foreground (Alabart, section 2.1)."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

RIG_HORIZONTAL_COST = 20.0  # per step along the rig; finite, so that a root can cross a bar obliquely
RIG_VERTICAL_COST = 2.0  # per step down the rig, so that a root beside a post is preferred to the post
GAP_COST = 12.0  # per step across a gap in a faint root
_NEIGHBOR_OFFSETS = np.array([1, 1 + 1j, 1j, -1 + 1j, -1, -1 - 1j, -1j, 1 - 1j])


@dataclass(frozen=True)
class ShortestPathTree:
    """Arrays with one element per cell of the search mask. Positions are x + iy in cells."""

    positions: np.ndarray
    distance: np.ndarray  # from the nearest source; infinite if unreachable
    is_local_maximum: np.ndarray  # whether none of the eight neighbors has a greater distance
    predecessors: np.ndarray  # the previous node on the centerline from the source; negative at a source
    plant: np.ndarray  # the index of the node's source


def compute_shortest_paths(
    search_mask: np.ndarray, rig: np.ndarray, gaps: np.ndarray, radius: np.ndarray, source_positions: np.ndarray
) -> ShortestPathTree:
    """Run Dijkstra's algorithm from `source_positions` over `search_mask`, which must be False on the image border.

    One sparse graph holds the whole scan, so it is not partitioned as in the thesis.
    """
    width = search_mask.shape[1]
    cells = np.flatnonzero(search_mask)
    node_indices = np.full(search_mask.size, -1, np.int32)
    node_indices[cells] = np.arange(len(cells))
    neighbors = node_indices[cells[:, None] + (_NEIGHBOR_OFFSETS.real + width * _NEIGHBOR_OFFSETS.imag).astype(int)]
    has_edge = neighbors >= 0
    cost = np.where(gaps.flat[cells], GAP_COST, 1.0)[:, None] * np.abs(_NEIGHBOR_OFFSETS)
    cost[rig.flat[cells]] = np.where(_NEIGHBOR_OFFSETS.real == 0, RIG_VERTICAL_COST, RIG_HORIZONTAL_COST)
    row_offsets = np.concatenate([[0], np.cumsum(has_edge.sum(1))]).astype(np.int32)
    source_nodes = node_indices[(source_positions.real + width * source_positions.imag).astype(int)]

    def run_dijkstra(cost: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        graph = csr_array((cost[has_edge], neighbors[has_edge], row_offsets), shape=(len(cells), len(cells)))
        return dijkstra(graph, indices=source_nodes, min_only=True, return_predecessors=True)

    distance, _, _ = run_dijkstra(cost)
    # Shortest paths cut the inside of every bend. Penalizing a root's border gives centerlines that can be measured.
    _, predecessors, nearest_source_nodes = run_dijkstra(cost * (0.2 + 1 / np.maximum(radius.flat[cells], 1))[:, None])
    root_distance = np.where(gaps.flat[cells] | np.isinf(distance), 0, distance)
    is_local_maximum = (root_distance > 0) & (root_distance >= np.where(has_edge, root_distance[neighbors], 0).max(1))
    plant = np.zeros(len(cells), int)
    plant[source_nodes] = np.arange(len(source_nodes))
    return ShortestPathTree(
        cells % width + 1j * (cells // width),
        distance,
        is_local_maximum,
        predecessors,
        plant[np.maximum(nearest_source_nodes, 0)],
    )

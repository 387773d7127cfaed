"""Trace whole roots from their sources in the network's maps. Positions are complex, and lengths are in cells."""

from collections.abc import Iterator

import numpy as np

from plantweb.networks.roots import constants
from plantweb.roots.neural.classification import mark_main_roots
from plantweb.roots.neural.confidence import compute_root_confidence
from plantweb.roots.neural.first_roots import select_first_nodes
from plantweb.roots.neural.inference import RootMaps, draw_curves, sample_nearest
from plantweb.roots.neural.merging import continue_merged_roots, extend_weak_tips
from plantweb.roots.neural.root_system import (
    CLEAR_TIP_PROBABILITY,
    MIN_CONFIDENCE,
    TIP_RADIUS_CELLS,
    RootSystem,
    TracedRoot,
    get_first_roots,
)
from plantweb.roots.neural.shortest_paths import PathForest, RootGraph, Start

MIN_TIP_PROBABILITY = 0.08
MISS_COST = 2.0  # for each cell by which a path ends beside its tip
CONTINUATION_COST = 12.0  # for reaching a tip along a root that continues past it
BORDER_CELLS = 2.5  # a root that ends this near to the border has probably left the image
MAX_BORDER_CONFIDENCE = 0.3
MAX_GAP_RATIO = 1.0  # what lies beyond a longer gap is dirt or another plant
MIN_STRAND_GAIN = 7.0  # of a further root that ends in no tip, such as one that runs into another
STRAND_SUPPORT = 0.2
MAX_STRAND_TRIALS = 80
MIN_REROUTED_CONFIDENCE = 0.4
MIN_REROUTED_CELLS = 12
MIN_OWNER_TIP_PROBABILITY = 0.6  # a root with a weaker tip has no claim to its base
MIN_TURN_MARGIN_RAD = 0.25
SHARING_COST = 1.6  # for a step along another lateral
SEED_PROBABILITY = 0.6
SIDE_VIEW_DOWNWARDNESS = 0.7  # if the first roots grow this steeply down, the plants are seen from the side
SIDE_VIEW_QUANTILE = 0.35  # so many first roots may be hypocotyls or bars
# There, what ends further above its source is shoot or rig: gaps from the source in cells, and the least sine at each.
MIN_SIDE_VIEW_DOWNWARDNESS = (10, 25), (-0.4, -0.1)
_TIP_NEIGHBORS = (np.arange(-4, 5) + 1j * np.arange(-4, 5)[:, None]).ravel()
_CONTINUATION_OFFSETS = np.array([5, 5 + 1.5j, 5 - 1.5j, 8])


def _find_tip_nodes(forest: PathForest) -> Iterator[tuple[int, complex]]:
    """Yield each tip with the node at which a path best arrives there."""
    graph, maps = forest.graph, forest.graph.maps
    for tip in maps.find_peaks(constants.TIP_CHANNEL, MIN_TIP_PROBABILITY, TIP_RADIUS_CELLS).tolist():
        nodes = graph.find_nodes_near(tip, TIP_RADIUS_CELLS)
        if len(nodes := nodes[forest.plants[nodes] >= 0]):
            positions = graph.positions[nodes]
            continuations = maps.sample(constants.CENTERLINE_CHANNEL, positions + 5 * graph.headings[nodes])
            costs = forest.costs[nodes] + MISS_COST * np.abs(positions - tip)
            yield int(nodes[(costs + CONTINUATION_COST * (continuations - graph.supports[nodes])).argmin()]), tip


def _trace_root(forest: PathForest, node: int, tip: complex | None = None) -> TracedRoot:
    path, first_visible_index = forest.trace_path(node)
    if tip is not None:
        path[-1] = tip
    maps, heading = forest.graph.maps, np.sign(path[-1] - path[max(len(path) - 6, 0)])
    tips = maps.sample(constants.TIP_CHANNEL, path[-1] + _TIP_NEIGHBORS)
    continuation = maps.sample(constants.CENTERLINE_CHANNEL, path[-1] + heading * _CONTINUATION_OFFSETS).max()
    return TracedRoot(
        path,
        int(forest.plants[node]),
        first_visible_index,
        float(tips[len(tips) // 2]),
        float(tips.mean()),
        float(continuation),
    )


def _try_root(system: RootSystem, root: TracedRoot, is_required: bool = False) -> bool:
    """Add `root` unless it is improbable, and return whether it was added."""
    system.attach_root(root)
    rows, columns = system.owners.shape
    x, y = root.path[-1].real, root.path[-1].imag
    has_left_image = min(x, y, columns - 1 - x, rows - 1 - y) < BORDER_CELLS
    root.confidence = min(compute_root_confidence(root), MAX_BORDER_CONFIDENCE if has_left_image else 1)
    is_connected = root.gap_ratio < MAX_GAP_RATIO and not system.is_beyond_clear_tip(root)
    if is_added := is_connected and (is_required or root.confidence > MIN_CONFIDENCE):
        system.add_root(root)
    return is_added


def _trace_first_roots(
    forest: PathForest, tips: dict[int, complex], staticness: np.ndarray, is_side_view: bool
) -> dict[int, TracedRoot]:
    """Return each plant's first root, by its last node."""
    nodes = select_first_nodes(forest, tips, staticness, is_side_view)
    return {node: _trace_root(forest, node, tips.get(node)) for node in nodes}


def _add_strands(system: RootSystem, forest: PathForest) -> None:
    """Add the long stretches of root that lead to no tip, the longest first."""
    graph = forest.graph
    weights = forest.direction_weights * (0.7 + 0.3 * graph.maps.sample(constants.MAIN_CHANNEL, graph.positions))
    values = graph.supports * weights - STRAND_SUPPORT
    is_free = sample_nearest(system.owners, graph.positions) == 0
    gains = forest.sum_along_paths(values * is_free)
    nodes = np.flatnonzero(is_free & (values > 0) & (gains > MIN_STRAND_GAIN) & (forest.plants >= 0))
    nodes, is_visited = nodes[np.argsort(-gains[nodes])], np.zeros(system.owners.shape, np.uint8)
    for _ in range(MAX_STRAND_TRIALS):
        if not len(nodes):
            break
        root = _trace_root(forest, int(nodes[0]))
        system.attach_root(root)
        if root.free_length * (root.support - STRAND_SUPPORT) > MIN_STRAND_GAIN:
            _try_root(system, root, is_required=True)
        draw_curves(is_visited, [root.path], round(root.width) + 4)
        nodes = nodes[sample_nearest(is_visited, graph.positions[nodes]) == 0]


def _reroute_branches(
    system: RootSystem, graph: RootGraph, starts: list[Start], nodes: dict[TracedRoot, int]
) -> RootSystem:
    """Give each root that branches from a lateral a base of its own, if an unused one leads to it.

    Where two roots run together for a stretch, the cheapest paths to both tips share one of the two bases.
    """
    branches = [
        root
        for root in system.roots
        if root.parent in nodes and root.confidence > MIN_REROUTED_CONFIDENCE and root.free_length > MIN_REROUTED_CELLS
    ]
    if not branches:
        return system
    order = system.roots.copy()
    for index, root in enumerate(branches):  # the path that goes straighter has the shared base
        parent, fork = root.parent, root.path[root.fork_index]
        if (
            parent
            and parent not in branches
            and parent.compute_turn(fork) > root.compute_turn(fork) + MIN_TURN_MARGIN_RAD
        ):
            first, second = order.index(parent), order.index(root)
            branches[index], order[first], order[second] = parent, root, parent
            root.fork_index = min(parent.fork_index, root.fork_index)
    is_taken = np.zeros(system.owners.shape, np.uint8)
    for root in (
        root
        for root in order
        if root in nodes and root not in branches and root.tip_probability > MIN_OWNER_TIP_PROBABILITY
    ):
        draw_curves(is_taken, [root.path[root.fork_index :]], round(root.width) + 2)
    forest = graph.find_paths(starts, SHARING_COST * sample_nearest(is_taken, graph.positions))
    rerouted = RootSystem(graph.maps, system.staticness)
    for root in order:
        _try_root(
            rerouted, _trace_root(forest, nodes[root], root.path[-1]) if root in branches else root, root not in nodes
        )
    return rerouted


def _trim_seminal_bases(maps: RootMaps, roots: list[TracedRoot]) -> None:
    """Start each further main root where it leaves the seed, which may be well away from the first root's source."""
    first_roots = get_first_roots(roots)
    for root in roots:
        if root.is_main and not root.parent and root is not first_roots[root.plant]:
            is_on_seed = (
                maps.sample(constants.SHOOT_CHANNEL, root.path[: root.first_visible_index + 1]) > SEED_PROBABILITY
            )
            start = int(np.flatnonzero(is_on_seed[: len(root.path) // 2]).max(initial=0))
            root.path, root.first_visible_index = root.path[start:], root.first_visible_index - start


def _compute_downwardness(root: TracedRoot) -> float:
    """Return the sine of the direction from the source to the tip: 1 for straight down."""
    return float(np.sign(root.path[-1] - root.path[0]).imag)


def _is_shoot(root: TracedRoot) -> bool:
    """Return whether `root` grows up from its source, in a view from the side."""
    return _compute_downwardness(root) < np.interp(root.first_visible_index, *MIN_SIDE_VIEW_DOWNWARDNESS)


def trace_roots(graph: RootGraph, sources: np.ndarray, staticness: np.ndarray | None = None) -> list[TracedRoot]:
    """Return the roots, parents before their children. Each plant's first is its likeliest primary.

    `staticness`, from 0 to 1 in each cell, marks the lines that were there before any root.
    """
    if not len(graph.positions):
        return []
    staticness = np.zeros_like(graph.maps.centerline) if staticness is None else staticness
    starts = [graph.connect_source(source) for source in sources]
    forest, system = graph.find_paths(starts), RootSystem(graph.maps, staticness)
    tips = dict(_find_tip_nodes(forest))
    first_roots = _trace_first_roots(forest, tips, staticness, is_side_view=False)
    sines = [_compute_downwardness(root) for root in first_roots.values()]
    if is_side_view := bool(sines and np.quantile(sines, SIDE_VIEW_QUANTILE) > SIDE_VIEW_DOWNWARDNESS):
        first_roots = _trace_first_roots(forest, tips, staticness, is_side_view)
    for root in first_roots.values():
        _try_root(system, root, is_required=True)
    nodes = {_trace_root(forest, node, tip): node for node, tip in tips.items() if node not in first_roots}
    if is_side_view:
        nodes = {root: node for root, node in nodes.items() if not _is_shoot(root)}
    for root in sorted(nodes, key=lambda root: (root.tip_probability < CLEAR_TIP_PROBABILITY, -len(root.path))):
        _try_root(system, root)
    system = _reroute_branches(system, graph, starts, nodes)
    _add_strands(system, forest)
    if is_side_view:
        system.roots = [root for root in system.roots if root in first_roots.values() or not _is_shoot(root)]
    extend_weak_tips(system.roots)
    continue_merged_roots(graph.maps, system.roots)
    mark_main_roots(system.roots)
    _trim_seminal_bases(graph.maps, system.roots)
    return system.roots

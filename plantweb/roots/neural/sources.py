"""Find where root systems start, without clicks. Positions are complex, and lengths are in cells."""

from typing import NamedTuple

import numpy as np

from plantweb.geometry.transforms import transform_complex_points
from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import RootMaps
from plantweb.roots.neural.series import RegisteredScan, RootSeries
from plantweb.roots.neural.shortest_paths import PathForest, RootGraph, Start

MIN_SOURCE_PROBABILITY = 0.08
SOURCE_RADIUS_CELLS = 12
SOURCE_COST = 14.0  # for starting at a source whose probability is 0
DEAD_END_COST = 50.0  # for starting at the upper end of a main root, as where a cover hides the seed
MIN_LENGTH_CELLS = 6.0
MIN_LENGTH_FRACTION = 0.2  # of the longest plant's length, for a source that the network does not see clearly
CLEAR_SOURCE_PROBABILITY = 0.35
_BEHIND_OFFSETS = (np.array([3, 6, 10, 14])[:, None] + [0, 2j, -2j]).ravel()  # far enough to look past a bar
CHAIN_RADIUS_CELLS = 30  # from a false source to the root that leads to it
MIN_CHAIN_COSINE = 0.6  # between their headings
CHAIN_COST_WEIGHT = 0.2  # of that root's cost, against its length
SAME_SOURCE_CELLS = 20  # between two scans
MIN_SEED_PROBABILITY = 0.3  # of a shoot or seed in the first scan
MAX_SEED_DISTANCE_CELLS = 70  # from a seed to where its root shows below the leaves
ROOT_SPREAD_DEG = 30  # from straight down: an unconfirmed source within this of another is on that one's roots
MIN_UNCONFIRMED_LENGTH_FRACTION = 0.5  # of the longest plant's length, for a plant that the first scan does not show


class DetectedSource(NamedTuple):
    """Where a plant's roots start."""

    position: complex
    length: float  # of its longest root, counting each cell by its probability
    path: np.ndarray  # of that root


def _find_dead_ends(graph: RootGraph) -> np.ndarray:
    """Return the nodes at which a clear main root starts."""
    nodes = np.flatnonzero(graph.supports > 0.45)
    behind = graph.positions[nodes, None] - graph.headings[nodes, None] * _BEHIND_OFFSETS
    is_outside = (behind.imag < 0) | (behind.real < 0) | (behind.real >= graph.maps.centerline.shape[1])
    is_end = (graph.maps.sample(constants.CENTERLINE_CHANNEL, behind) * ~is_outside).max(1) < 0.4
    return nodes[is_end & (graph.maps.sample(constants.MAIN_CHANNEL, graph.positions[nodes]) > 0.5)]


class _Candidates(NamedTuple):
    """Possible sources, which compete for the roots that they could lead to."""

    forest: PathForest
    probabilities: list[float]
    gains: np.ndarray  # the length of each node's path, counting each cell by its probability of being a main root
    lengths: np.ndarray  # each candidate's greatest gain

    def trace_longest_root(self, index: int) -> np.ndarray:
        """Return the path of the candidate at `index` with the greatest gain."""
        return self.forest.trace_path(int(np.where(self.forest.plants == index, self.gains, -1).argmax()))[0]


def _find_candidates(graph: RootGraph) -> _Candidates | None:
    maps = graph.maps
    peaks = maps.find_peaks(constants.SOURCE_CHANNEL, MIN_SOURCE_PROBABILITY, 5)
    probabilities = maps.sample(constants.SOURCE_CHANNEL, peaks).tolist()
    starts = []
    for peak, probability in zip(peaks.tolist(), probabilities, strict=True):
        start = graph.connect_source(peak, SOURCE_RADIUS_CELLS)
        starts.append(start._replace(costs=start.costs + SOURCE_COST * (1 - probability)))
    for node in _find_dead_ends(graph):
        starts.append(Start(complex(graph.positions[node]), np.array([node]), np.array([DEAD_END_COST])))
        probabilities.append(0)
    if not starts or not len(graph.positions):
        return None
    forest = graph.find_paths(starts)
    gains = forest.sum_along_paths(graph.supports * maps.sample(constants.MAIN_CHANNEL, graph.positions) - 0.1)
    lengths = np.zeros(len(starts))
    np.maximum.at(lengths, forest.plants[forest.plants >= 0], gains[forest.plants >= 0])
    return _Candidates(forest, probabilities, gains, lengths)


def detect_sources(graph: RootGraph) -> list[DetectedSource]:
    """Return the sources that have a root."""
    if not (candidates := _find_candidates(graph)):
        return []
    forest, probabilities, _, lengths = candidates
    sources: list[DetectedSource] = []
    traced_points = np.empty(0, complex)
    for index in np.argsort(-lengths * (0.3 + np.array(probabilities))).tolist():
        is_clear, position = probabilities[index] > CLEAR_SOURCE_PROBABILITY, forest.sources[index]
        if lengths[index] < max(MIN_LENGTH_CELLS, (not is_clear) * MIN_LENGTH_FRACTION * lengths.max()):
            continue
        path = candidates.trace_longest_root(index)
        if not _is_near(position, traced_points, 4 if is_clear else SOURCE_RADIUS_CELLS):
            sources.append(DetectedSource(position, float(lengths[index]), path))
        traced_points = np.r_[traced_points, path]
    return sources


def detect_longest_sources(graph: RootGraph, count: int) -> list[DetectedSource]:
    """Return the sources of up to `count` distinct main roots, the longest first.

    Forks along a thick root resemble sources and divide it among them, so each is chained to the one that leads to it.
    """
    if not (candidates := _find_candidates(graph)):
        return []
    forest, _, gains, lengths = candidates
    selected: list[DetectedSource] = []
    paths = {
        index: candidates.trace_longest_root(index) for index in np.flatnonzero(lengths > MIN_LENGTH_CELLS).tolist()
    }
    chains = []
    for last in paths:
        chain, length = [last], lengths[last]
        while True:
            heading = np.sign(paths[chain[0]][:CHAIN_RADIUS_CELLS][-1] - paths[chain[0]][0])
            nodes = graph.find_nodes_near(forest.sources[chain[0]], CHAIN_RADIUS_CELLS)
            is_leading = np.isin(forest.plants[nodes], list(paths.keys() - chain))
            is_leading &= (graph.headings[nodes] * heading.conjugate()).real > MIN_CHAIN_COSINE
            scores = np.where(is_leading, gains[nodes] - CHAIN_COST_WEIGHT * forest.costs[nodes].clip(max=1e4), 0)
            if not scores.max(initial=0) > 0:
                break
            chain.insert(0, int(forest.plants[nodes[scores.argmax()]]))
            length += scores.max()
        chains.append((float(length), chain))
    used = set[int]()
    for length, chain in sorted(chains, reverse=True):
        position = forest.sources[chain[0]]
        if used.isdisjoint(chain) and not any(_is_near(position, each.path, CHAIN_RADIUS_CELLS) for each in selected):
            selected.append(DetectedSource(position, length, np.concatenate([paths[index] for index in chain])))
            used.update(chain)
    return selected[:count]


def _detect_in_scan(series: RootSeries, scan: RegisteredScan, to_stabilized: np.ndarray) -> list[DetectedSource]:
    """Return the sources of one scan, with their positions transformed by `to_stabilized`."""
    maps = series.create_segmenter(scan).segment_around(series.find_plant_cells(scan))
    return [
        source._replace(position=complex(transform_complex_points(to_stabilized, np.array(source.position))))
        for source in detect_sources(RootGraph(maps))
    ]


def detect_series_sources(series: RootSeries) -> np.ndarray:
    """Return the sources in stabilized cells, from left to right: those with a root late in the series."""
    first, last = series.samples[series.first_index], series.samples[series.last_index]
    registered = [scan for scan in series.samples.values() if scan.is_registered and scan.index <= last.index][-1]
    sources = _detect_in_scan(series, registered, registered.to_stabilized)
    if registered is not last and not sources:  # seeds share too little with grown plants to be registered to them
        registered, sources = last, _detect_in_scan(series, last, registered.to_stabilized)
    positions = np.array([source.position for source in sources], complex)
    if sources and registered is not first:
        first_maps = series.create_segmenter(first).segment_around(positions)
        positions = confirm_sources(sources, first_maps)
    return np.sort(positions)


def confirm_sources(sources: list[DetectedSource], first_maps: RootMaps) -> np.ndarray:
    """Return where the plants of a later scan's `sources` are in the first scan, without duplicates.

    Later on, leaves hide a source, and forks and crossings resemble one. But a plant is there from the first scan, as a
    seedling or a seed. A source with neither is dropped, unless its root is long and it is not below another
    plant. If the first scan shows no plant, any length will do.
    """
    seedlings = detect_sources(RootGraph(first_maps))
    seeds = first_maps.find_peaks(constants.SHOOT_CHANNEL, MIN_SEED_PROBABILITY, 5)
    source_peaks = first_maps.find_peaks(constants.SOURCE_CHANNEL, MIN_SOURCE_PROBABILITY, 5)
    origins = np.array([seedling.position for seedling in seedlings], complex)
    confirmed, unconfirmed = [], []
    for source in sources:
        if _is_near(source.position, origins, SAME_SOURCE_CELLS):
            confirmed.append(_find_nearest(source.position, origins))
        elif _is_near(source.position, source_peaks, SOURCE_RADIUS_CELLS):
            confirmed.append(source.position)
        elif parents := [each for each in seedlings if _is_near(source.position, each.path, SOURCE_RADIUS_CELLS)]:
            confirmed.append(parents[0].position)
        elif _is_near(source.position, seeds, SAME_SOURCE_CELLS):
            confirmed.append(source.position)
        else:
            unconfirmed.append(source)
    min_length = bool(confirmed) * MIN_UNCONFIRMED_LENGTH_FRACTION * max(source.length for source in sources)
    for position in (source.position for source in unconfirmed if source.length >= min_length):
        if _is_near(position, seeds, MAX_SEED_DISTANCE_CELLS):
            if not _is_near(seed := _find_nearest(position, seeds), np.array(confirmed), SAME_SOURCE_CELLS):
                confirmed.append(seed)
        elif not (np.abs(np.angle((position - np.array(confirmed)) / 1j, deg=True)) < ROOT_SPREAD_DEG).any():
            confirmed.append(position)
    positions = np.empty(0, complex)
    for position in confirmed:
        if not _is_near(position, positions, SOURCE_RADIUS_CELLS):
            positions = np.append(positions, position)
    return positions


def _find_nearest(position: complex, points: np.ndarray) -> complex:
    return complex(points[np.abs(points - position).argmin()])


def _is_near(position: complex, points: np.ndarray, max_distance: float) -> bool:
    return bool(np.abs(points - position).min(initial=np.inf) < max_distance)

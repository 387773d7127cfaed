"""Choose each plant's first root, its likeliest primary, among the cheapest paths. Lengths are in cells."""

import numpy as np

from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import sample_nearest
from plantweb.roots.neural.shortest_paths import PathForest

COST_WEIGHT = 0.1  # of a path's cost, against its gain
HEADING_SINES = -1, 0, 0.6  # straight up, as a hypocotyl grows; level, like a bar or a rim; and downward
TOP_VIEW_WEIGHTS = 0.3, 1, 1  # of the gain at those headings
SIDE_VIEW_WEIGHTS = 0.15, 0.3, 1
MAX_SUPPORT = 0.4
BREAK_EVEN_SUPPORT = 0.11  # a path gains length where the support is above this, and loses it elsewhere
STATIC_DISCOUNT = 0.92  # of the gain along a line that is no root's growth
TIP_GAIN = 20.0  # for ending in a certain tip
MIN_GAIN = 3.0


def select_first_nodes(
    forest: PathForest, tips: dict[int, complex], staticness: np.ndarray, is_side_view: bool
) -> list[int]:
    """Return for each plant the last node of its longest clear path, whether or not that is one of `tips`.

    `staticness`, from 0 to 1 in each cell, marks the lines that were there before any root.
    """
    graph = forest.graph
    heading_weights = SIDE_VIEW_WEIGHTS if is_side_view else TOP_VIEW_WEIGHTS
    weights = forest.direction_weights * (0.6 + 0.4 * graph.maps.sample(constants.MAIN_CHANNEL, graph.positions))
    values = np.minimum(graph.supports, MAX_SUPPORT) * weights - BREAK_EVEN_SUPPORT
    # These reduce a gain but make no loss of it, since a root may turn up or run along a rim on the way to its tip.
    discounts = 1 - STATIC_DISCOUNT * sample_nearest(staticness, graph.positions)
    directions = np.sign(graph.positions - np.array(forest.sources)[forest.plants.clip(0)])
    # Below its source, a path that rises is a hook of the root.
    sines = np.where(directions.imag > HEADING_SINES[-1], np.abs(graph.headings.imag), graph.headings.imag)
    discounts = discounts * np.interp(sines, HEADING_SINES, heading_weights)
    gains = forest.sum_along_paths(np.minimum(values, values * discounts)) - COST_WEIGHT * forest.costs.clip(max=1e4)
    tip_nodes, positions = np.array(list(tips), int), np.array(list(tips.values()), complex)
    tip_weights = weights[tip_nodes] * np.interp(directions[tip_nodes].imag, HEADING_SINES, heading_weights)
    gains[tip_nodes] += TIP_GAIN * tip_weights * graph.maps.sample(constants.TIP_CHANNEL, positions)
    nodes = np.flatnonzero((gains > MIN_GAIN) & (forest.plants >= 0))
    by_plant = (nodes[forest.plants[nodes] == plant] for plant in np.unique(forest.plants[nodes]))
    return [int(own_nodes[gains[own_nodes].argmax()]) for own_nodes in by_plant]

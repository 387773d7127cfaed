"""Fit the known curves to a new scan: main roots first, then the laterals that move with them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from plantweb.roots.curve_tracking.residual_image import (
    EDGE_WIDTH,
    MAX_DENSITY,
    ResidualImage,
    compute_profile,
    sample_image,
)
from plantweb.roots.curve_tracking.state import Curve, Nodes


class Search(NamedTuple):
    """The range and costs of a curve's lateral displacement. Costs are in nodes of well-fitting root."""

    max_offset: float
    offset_step: float  # between the offsets tried
    knot: int  # nodes that move together
    stiffness: float  # the cost of one cell's difference between neighboring knots
    anchor_cost: float  # the cost of moving the first knot by one cell


MAIN_ROOT_SEARCH = Search(40, 1.0, 16, 0.5, 0.3)  # a hanging main root
LONG_LATERAL_SEARCH = Search(18, 0.5, 12, 4.0, 2.0)  # a long lateral
LONG_NODES = 50
SHORT_LATERAL_SEARCH = Search(6, 0.5, 8, 6.0, 2.0)  # a lateral on its parent
GROUP_COUNT = 3  # neighboring curves are in different groups, which are fitted in sequence
MAX_SLIP = 3  # offsets by which neighboring knots differ
DRIFT_COST = 0.09  # for each node moved by the whole reach, so that a hidden root stays where it is expected
SATURATION_FRACTION = 0.9  # of a perfect fit; without it, thick roots and droplets would attract thin curves
SURPLUS_FRACTION = 0.15
REST_FRACTION = 0.2  # of each scan's shape goes into the rest shape
OVERLAP_WEIGHT = 0.3  # of a root that another curve explains, which is a likelier position than bare background
EDGE_SPREAD = 0.3  # fraction of a root's density by which its two edges may differ from half of it
CENTERING_DAMPING = 0.15  # the weight of a node's current position, relative to a clear pair of edges


def fit_curves(image: ResidualImage, curves: Sequence[Curve]) -> None:
    """Move the curves onto their roots, and draw them there."""
    for order in sorted({curve.order for curve in curves}):
        rank = [curve for curve in curves if curve.order == order]
        rank.sort(key=lambda curve: (curve.plant, curve.line[-1].real > curve.line[0].real, curve.joint))
        _position_curves(image, rank)
        image.draw_curves(rank)
        # In turns, or two curves on one root would both leave it for the free one beside it.
        for group in (rank[start::GROUP_COUNT] for start in range(GROUP_COUNT)):
            image.draw_curves(group, sign=-1)
            _position_curves(image, group)
            center_curves(image, group)
            if not order:  # a swing is found less finely
                center_curves(image, group)
            image.draw_curves(group)
    for curve in sorted(curves, key=lambda curve: curve.order):
        curve.update_rest_line(REST_FRACTION)


def _position_curves(image: ResidualImage, curves: Sequence[Curve]) -> None:
    for curve in curves:
        curve.reset_to_rest_line()
    _shift_laterally(image, [curve for curve in curves if not curve.parent], MAIN_ROOT_SEARCH)
    _shift_laterally(
        image, [curve for curve in curves if curve.parent and len(curve.line) <= LONG_NODES], SHORT_LATERAL_SEARCH
    )
    _shift_laterally(
        image, [curve for curve in curves if curve.parent and len(curve.line) > LONG_NODES], LONG_LATERAL_SEARCH
    )


def center_curves(image: ResidualImage, curves: Sequence[Curve]) -> None:
    """Move each node to its root's axis by a Gauss-Newton step, which recovers the bends that tracing missed."""
    if not curves:
        return
    nodes = Nodes(curves)
    normals = 1j * nodes.compute_headings()
    sides = nodes.positions + np.array([[1], [-1]]) * normals * np.maximum(nodes.radius, EDGE_WIDTH / 2)
    observed, modeled, clutter = (sample_image(part, sides) for part in (image.observed, image.modeled, image.clutter))
    residuals = (observed - image.overlap_gain * modeled) / nodes.density
    # Only an edge that looks like this root's own is believed.
    weight = 1 / (
        1 + ((modeled + 4 * clutter).max(0) / nodes.density) ** 2 + (residuals.mean(0) - 0.5) ** 2 / EDGE_SPREAD**2
    )
    step = (EDGE_WIDTH * (residuals[0] - residuals[1]) / 2).clip(-1, 1)
    pull, weight = (nodes.smooth_values(nodes.smooth_values(part, 1), 1) for part in (weight * step, weight))
    inner = (nodes.index > nodes.first) & (nodes.index < nodes.last)
    # A little of each kink is taken out, or the steps would add up to ripples.
    kink = ((nodes.smooth_values(nodes.positions, 1) - nodes.positions) / normals).real * inner
    sideways = pull / (weight + CENTERING_DAMPING) + kink
    for curve, line in zip(curves, nodes.split_by_curve(nodes.positions + sideways * normals), strict=True):
        curve.line = line


def _shift_laterally(image: ResidualImage, curves: Sequence[Curve], search: Search) -> None:
    if not curves:
        return
    nodes = Nodes(curves)
    headings = nodes.compute_headings(search.knot // 2)
    taps = int((np.quantile(nodes.radius, 0.98) + 1) / search.offset_step)
    half = int(search.max_offset / search.offset_step)
    across = (np.arange(-half - taps, half + taps + 1) * search.offset_step).astype(np.float32)
    strips = nodes.positions.astype(np.complex64)[:, None] + (1j * headings).astype(np.complex64)[:, None] * across
    density, radius = nodes.density[:, None].astype(np.float32), nodes.radius[:, None].astype(np.float32)
    observed, clutter = sample_image(image.observed, strips), sample_image(image.clutter, strips)
    modeled = np.minimum(sample_image(image.modeled, strips), observed)
    hidden = ((1 - image.overlap_gain) * modeled + clutter + (modeled - MAX_DENSITY).clip(0)) / density
    passed = 1 - hidden.clip(0, 1)
    excess = ((observed - modeled - clutter + OVERLAP_WEIGHT * np.minimum(modeled, density)) / density).clip(
        -0.5, 1.15
    ) * passed
    # How much the squared difference from the scan falls with the root drawn at each offset.
    knots = np.flatnonzero(nodes.along % search.knot == 0)
    shape = compute_profile(across[half : half + 2 * taps + 1], radius[knots])
    excess, passed = (
        sliding_window_view(np.add.reduceat(part, knots), 2 * taps + 1, 1) for part in (excess, passed**2)
    )
    whole = np.einsum("kot,kt->ko", passed, shape**2)
    gain = 2 * np.einsum("kot,kt->ko", excess, shape) - whole
    gain -= (1 - SURPLUS_FRACTION) * (gain - SATURATION_FRACTION * whole).clip(0)
    offsets = across[taps : len(across) - taps]
    gain = gain / (shape**2).sum(1, keepdims=True) - DRIFT_COST * search.knot * np.abs(offsets) / search.max_offset
    counts = -(-nodes.counts // search.knot)
    selected = offsets[_find_best_offsets(gain, counts, offsets, search)]
    sideways = nodes.smooth_values(np.repeat(selected, np.diff(knots, append=len(nodes.along))), search.knot // 2)
    sideways = nodes.smooth_values(sideways, search.knot // 2)
    # A root does not stretch, so moving a bend sideways draws the rest along.
    bend = np.angle(headings / headings[np.maximum(nodes.index - 1, nodes.first)])
    moved = nodes.positions + (nodes.accumulate_values(sideways * bend) + 1j * sideways) * headings
    for curve, line in zip(curves, nodes.split_by_curve(moved), strict=True):
        curve.line = line


def _find_best_offsets(gain: np.ndarray, counts: np.ndarray, offsets: np.ndarray, search: Search) -> np.ndarray:
    """Return each knot's index in `offsets`, by the Viterbi algorithm. `gain` has a row for each knot."""
    starts = np.cumsum(counts) - counts
    slips = np.arange(-MAX_SLIP, MAX_SLIP + 1)
    cost = search.stiffness * (slips * search.offset_step) ** 2
    total = np.pad(gain, ((0, 0), (MAX_SLIP, MAX_SLIP)), constant_values=-np.inf)
    windows, onward = sliding_window_view(total, len(slips), 1), np.zeros(gain.shape, int)
    for knot in range(counts.max() - 1, 0, -1):
        rows = starts[counts > knot] + knot
        options = windows[rows] - cost
        onward[rows] = slips[options.argmax(2)]
        total[rows - 1, MAX_SLIP:-MAX_SLIP] += options.max(2)
    selected = np.zeros(len(gain), int)
    selected[starts] = (total[starts, MAX_SLIP:-MAX_SLIP] - search.anchor_cost * offsets**2).argmax(1)
    for knot in range(1, counts.max()):
        rows = starts[counts > knot] + knot
        selected[rows] = selected[rows - 1] + onward[rows, selected[rows - 1]]
    return selected

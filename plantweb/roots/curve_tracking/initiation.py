"""Start a root where the residual leads back to a parent or a seed, or resume a curve to which it leads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plantweb.geometry.polyline import compute_complex_arc_lengths, interpolate_complex_polyline
from plantweb.roots.curve_tracking.beam_search import search_paths
from plantweb.roots.curve_tracking.residual_image import (
    IN_DROPLET,
    LEVELS_PER_DENSITY,
    ResidualImage,
    draw_label,
    find_cells_above,
    sample_labels,
)
from plantweb.roots.curve_tracking.state import STEP, Curve, Nodes, compute_end_heading
from plantweb.roots.curve_tracking.tip_extension import MAX_STEPS, POSSIBLE_COST
from plantweb.roots.curve_tracking.width_estimation import initialize_width

BLOCK_SIDE = 9  # side of the squares in each of which one search starts
MIN_CELLS = 3  # of unexplained root in such a square
BACK_STEPS = 80  # how far an origin is sought
MIN_BACK_SCORE = -5.0
MIN_SCORE = -2.0  # of the way back and the way on together
MAX_BACK_GAIN = 0.3  # for a step, or the way back would wander to gather root
SHARED_COST = 0.15  # the most for a step along another lateral, whose curve may stand for both
YOUNG_FRACTION = 0.6  # of a typical lateral's density, which a thin new one has
MIN_NEW_SUPPORT = 1.2  # nodes of clear root that a new curve must explain
MIN_RESUMED_SUPPORT = 2.5  # and an old one that goes on
HIDDEN_COST = 0.1  # of those, for each of its nodes
BACKWARD_COST = 3.0  # for a lateral that points straight back along its parent
ALONG_COST = 1.5  # for one that leaves it without turning
END_NODES = 6  # of a curve that has lost its tip, from any of which it may go on
RESUMING_COST = 0.5
KINK_COST = 3.0  # for going on at a right angle
MIN_END_EVIDENCE = 0.2  # of evidence, at which a new curve ends
SEED_DEPTH = 6.0  # how far within a seed its roots begin
MIN_NODE_SEPARATION = 1.5  # a node this near a known root may only show that root's misfit
MIN_LINE_EVIDENCE = 0.25  # of evidence along the best direction at a start, and by which that beats the worst
BARE_NODES = 10  # behind a main root's tip, and below the seed of any but a plant's first, where no lateral springs
LATER_COST = 1.0  # for springing from any but the first, since laterals cross those on their way
MAIN, LATERAL, NEW_CURVE = 1, 2, 3  # what covers a cell: NEW_CURVE is a curve of this scan
_DIRECTIONS = np.exp(1j * np.pi * np.arange(12) / 12)


class InitiatedCurves(NamedTuple):
    new: list[Curve]
    resumed: list[Curve]


def create_curve(
    plant: int, parent: Curve | None, joint: int, line: np.ndarray, radius: float, density: float
) -> Curve:
    along = compute_complex_arc_lengths(line)
    line = interpolate_complex_polyline(line, np.arange(max(2, round(along[-1] / STEP) + 1)) * STEP)
    even = np.ones(len(line))
    curve = Curve(plant, parent, joint, line, line, radius * even, density * even, 0 * even)
    curve.update_rest_line(1)
    return curve


class Origins:
    """The cells at which a root may start: on a main root, at the end of a curve without a tip, or in a seed."""

    def __init__(self, curves: Sequence[Curve], seeds: np.ndarray) -> None:
        self.nodes = nodes = Nodes(curves)
        self.owners, self._flow = np.repeat(np.arange(len(curves)), nodes.counts), nodes.compute_headings(4)
        behind = nodes.last - nodes.index
        lost = np.array([not curve.has_confirmed_tip(2) for curve in curves])[self.owners]
        self.loose = lost & (behind < END_NODES) & (nodes.along > 2)
        mains = [curve for curve in curves if curve.parent is None]
        firsts = {curve.plant: curve for curve in reversed(mains)}.values()
        main, first = (np.array([curve in some for curve in curves])[self.owners] for some in (mains, firsts))
        self._later_root_costs = LATER_COST * ~first
        bearing = main & (behind >= BARE_NODES) & (first | (nodes.along >= BARE_NODES))
        numbers = np.concatenate([np.flatnonzero(self.loose), np.flatnonzero(bearing)])
        around = nodes.positions[numbers, None] + (np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]).ravel()
        cells = around.imag.round().astype(int) * seeds.shape[1] + around.real.round().astype(int)
        self.labels = np.negative(seeds, dtype=np.int32)  # a node's number from 1, or minus a plant's
        in_seed = self.labels.take(cells, mode="clip")
        self.labels.put(cells, np.where(in_seed < 0, in_seed, numbers[:, None] + 1), mode="clip")

    def compute_costs(self, positions: np.ndarray, headings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the costs of a backward path that crosses `positions`, and of a root that starts there."""
        label = sample_labels(self.labels, positions)
        node = np.maximum(label, 1) - 1
        cosine, loose = (headings * self._flow[node].conj()).real, (label > 0) & self.loose[node]
        branching = BACKWARD_COST * np.maximum(-cosine, 0) + ALONG_COST * np.maximum(cosine, 0) ** 8
        cost = np.where(loose, RESUMING_COST + KINK_COST * (1 - cosine), branching + self._later_root_costs[node])
        return MAX_BACK_GAIN * ((label != 0) & ~loose), np.where(label > 0, cost, np.where(label < 0, 0, np.inf))


def initiate_curves(
    image: ResidualImage,
    curves: Sequence[Curve],
    occupancy: np.ndarray,
    seeds: np.ndarray,
    sources: np.ndarray,
    radius: float,
    thin_density: float,
) -> InitiatedCurves:
    """Return the new and the resumed curves. Like `curves`, they are drawn in `image` and in `occupancy`.

    `seeds` is a label image that numbers the plants from 1.
    """
    density, thin = np.array(YOUNG_FRACTION * thin_density, np.float32), np.array(radius, np.float32)
    initiated = InitiatedCurves([], [])
    starts, headings = _find_residual_lines(image, occupancy, thin, density)
    if not len(starts):
        return initiated
    origins = Origins(curves, seeds)
    for start, line in _trace_to_origins(image, origins, occupancy, starts, headings, thin, density):
        if sample_labels(occupancy, start):
            continue
        node = int(sample_labels(origins.labels, line[0])) - 1
        owner = curves[int(origins.owners[node])] if node >= 0 else None
        if owner and origins.loose[node]:
            support = _compute_support(image, occupancy, line[1:], thin, density)
            if owner not in initiated.resumed and (support - HIDDEN_COST).sum() >= MIN_RESUMED_SUPPORT:
                image.draw_curves([owner], sign=-1)
                owner.fixed_count = min(owner.fixed_count, int(origins.nodes.along[node]) + 1)
                owner.replace_tail(int(origins.nodes.along[node]) + 1, line[1:], support)
                image.draw_curves([owner])
                draw_label(occupancy, line, radius + 1, NEW_CURVE)
                initiated.resumed.append(owner)
            continue
        if owner:
            joint = int(np.abs(owner.line - line[0]).argmin())
            curve = create_curve(
                owner.plant, owner, joint, np.concatenate([[owner.line[joint]], line[1:]]), radius, thin_density
            )
        else:
            curve = create_curve(
                -node - 2,
                None,
                0,
                np.concatenate([[_locate_base_in_seed(line, sources[-node - 2])], line]),
                radius,
                thin_density,
            )
        curve.support = _compute_support(image, occupancy, curve.line, thin, density)
        showing = np.flatnonzero(curve.support > MIN_END_EVIDENCE)
        if len(showing) and (curve.support - HIDDEN_COST)[2 : showing[-1] + 1].sum() >= MIN_NEW_SUPPORT:
            curve.replace_tail(max(2, int(showing[-1]) + 1), line[:0], np.empty(0))
            initialize_width(image, curve, thin_density)
            image.draw_curves([curve])
            draw_label(occupancy, curve.line, curve.radius[0] + 1, NEW_CURVE)
            initiated.new.append(curve)
    return initiated


def _locate_base_in_seed(line: np.ndarray, source: complex) -> complex:
    """Return the base of a root that leaves a seed along `line`."""
    return source if abs(source - line[0]) < SEED_DEPTH else line[0] + SEED_DEPTH * compute_end_heading(line[::-1])


def _trace_to_origins(
    image: ResidualImage,
    origins: Origins,
    occupancy: np.ndarray,
    starts: np.ndarray,
    headings: np.ndarray,
    radius: np.ndarray,
    density: np.ndarray,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the `starts` that lead back to an origin, each with its line from there to its tip, best first."""

    def score_forward_step(
        rows: np.ndarray, step: int, positions: np.ndarray, directions: np.ndarray
    ) -> tuple[np.ndarray, float]:
        return image.compute_evidence(positions, directions, radius, density) - POSSIBLE_COST, 0.0

    def score_backward_step(
        rows: np.ndarray, step: int, positions: np.ndarray, directions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        min_gain = np.where(sample_labels(occupancy, positions) > MAIN, -SHARED_COST, -np.inf)
        crossing_cost, ending = origins.compute_costs(positions, -directions)
        return image.compute_evidence(positions, directions, radius, density).clip(
            min_gain, MAX_BACK_GAIN
        ) - POSSIBLE_COST - crossing_cost, -ending

    both = np.concatenate([headings, -headings])
    backward_paths, scores = search_paths(
        np.tile(starts, 2), both, score_backward_step, BACK_STEPS, MIN_BACK_SCORE, MIN_BACK_SCORE
    )
    selected = np.arange(len(starts)) + len(starts) * scores.reshape(2, -1).argmax(0)
    selected = selected[scores[selected] > MIN_BACK_SCORE]
    starts = starts[selected % len(starts)]
    ends, gains = search_paths(starts, -both[selected], score_forward_step, MAX_STEPS)
    total = gains + scores[selected]
    return [
        (starts[at], np.concatenate([backward_paths[selected[at]][::-1], starts[at : at + 1], ends[at]]))
        for at in np.argsort(-total)
        if total[at] >= MIN_SCORE
    ]


def _compute_support(
    image: ResidualImage, occupancy: np.ndarray, line: np.ndarray, radius: np.ndarray, density: np.ndarray
) -> np.ndarray:
    headings = np.exp(1j * np.angle(np.gradient(line))) if len(line) > 1 else np.ones(len(line))
    return image.compute_evidence(line, headings, radius, density) * find_separate_nodes(occupancy, line)


def find_separate_nodes(occupancy: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes of `line` that are at least MIN_NODE_SEPARATION from any root in `occupancy`."""
    return ~np.any(sample_labels(occupancy, line + MIN_NODE_SEPARATION * np.array([[1], [1j], [-1], [-1j]])), axis=0)


def _find_residual_lines(
    image: ResidualImage, occupancy: np.ndarray, radius: np.ndarray, density: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return positions on lines in the residual, and their directions."""
    excess = image.compute_residual()
    x, y = find_cells_above(excess, 0.7 * LEVELS_PER_DENSITY * float(density))
    free = (image.droplet_labels[y, x] < IN_DROPLET) & (occupancy[y, x] == 0)
    x, y = x[free], y[free]
    block = y // BLOCK_SIDE * excess.shape[1] + x // BLOCK_SIDE
    order = np.lexsort((~excess[y, x], block))
    _, firsts, counts = np.unique(block[order], return_index=True, return_counts=True)
    positions = (x + 1j * y)[order[firsts[counts >= MIN_CELLS]]]
    lines = positions[:, None, None] + _DIRECTIONS[:, None] * STEP * np.arange(-2, 3)
    fits = image.compute_evidence(lines, _DIRECTIONS[:, None], radius, density).mean(2)
    linear = (fits.max(1) > MIN_LINE_EVIDENCE) & (fits.max(1) - fits.min(1) > MIN_LINE_EVIDENCE)
    return positions[linear], _DIRECTIONS[fits.argmax(1)][linear]

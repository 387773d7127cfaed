"""Continue the roots that end without a clear tip, such as one that runs into another, its host. Lengths are cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plantweb.geometry.polyline import compute_complex_arc_lengths, resample_complex_polyline
from plantweb.networks.roots import constants
from plantweb.roots.neural.confidence import compute_merged_confidence
from plantweb.roots.neural.inference import RootMaps
from plantweb.roots.neural.root_system import CLEAR_TIP_PROBABILITY, MIN_CONFIDENCE, TIP_RADIUS_CELLS, TracedRoot

MAX_HOST_DISTANCE_CELLS = 4.0  # between the two axes, in addition to half of the host's width
MAX_MERGE_ANGLE_RAD = 1.0
HEADING_CELLS = 8  # over which a direction is measured
SHARED_SCALE_CELLS = 120.0  # over which a longer shared stretch becomes less probable by a factor of e
TIP_CLEARANCE_CELLS = 5  # around a tip that another root has
MAX_PARTING_TURN_RAD = 0.9  # a branch that turns more sharply is the host's own lateral
MAX_STUB_CELLS = 8
MAX_MERGED_CONFIDENCE = 0.5  # a root with a more certain tip does not go on along the root that it touches
MIN_MERGED_CELLS = 15
MIN_HIDDEN_TIP_PROBABILITY = 0.025
MAX_EXTENSION_FORK_CELLS = 7  # a branch that starts this near to a weak tip is the rest of that root
MAX_EXTENSION_TURN_RAD = 0.6
MAX_EXTENSION_STATICNESS = 0.5


class _Continuation(NamedTuple):
    """A merged root's whole `path`. `branch` is the root that was traced to the same tip from the host's base."""

    path: np.ndarray
    score: float
    branch: TracedRoot | None


def _find_host(root: TracedRoot, others: Sequence[TracedRoot]) -> tuple[TracedRoot, int] | None:
    """Return the root on which `root` ends at an acute angle, and the index of that point on its path."""
    tip, heading = root.path[-1], root.path[-1] - root.path[-HEADING_CELLS:][0]
    best, min_distance = None, MAX_HOST_DISTANCE_CELLS
    for other in others:
        distances = np.abs(other.path[other.fork_index : -HEADING_CELLS] - tip) - other.width / 2
        if other is not root and distances.min(initial=np.inf) < min_distance:
            index = other.fork_index + int(distances.argmin())
            if abs(np.angle((other.path[index + HEADING_CELLS] - other.path[index]) / heading)) < MAX_MERGE_ANGLE_RAD:
                best, min_distance = (other, index), distances.min()
    return best


def _find_continuation(
    maps: RootMaps, tips: np.ndarray, root: TracedRoot, others: Sequence[TracedRoot]
) -> _Continuation | None:
    """Return the likeliest end of `root` along the one of `others` that it runs into, if there is one.

    That is a branch that parts from the host again, or an unclaimed one of the faint `tips` that lies on the host.
    """
    if not (merge := _find_host(root, others)):
        return None
    host, start = merge
    shared = host.path[start + 1 :]
    priors = np.exp(-np.arange(len(shared)) / SHARED_SCALE_CELLS)
    free_tips = tips[
        np.abs(tips[:, None] - [other.path[-1] for other in others if other is not root]).min(1) > TIP_CLEARANCE_CELLS
    ]
    distances = np.abs(free_tips[:, None] - shared)
    candidates = [_Continuation(root.path, 0, None)]
    for tip, tip_distances in zip(free_tips, distances, strict=True):
        if tip_distances[index := int(tip_distances.argmin())] < MAX_HOST_DISTANCE_CELLS + host.width / 2:
            score = float(maps.sample(constants.TIP_CHANNEL, tip) * priors[index])
            candidates.append(_Continuation(np.r_[root.path[:-2], shared[: max(index - 2, 0)], tip], score, None))
    for branch in others:
        if branch.parent is host and branch is not root:
            fork = branch.path[branch.fork_index]
            index = np.abs(host.path - fork).argmin() - start
            is_parting = branch.free_length < MAX_STUB_CELLS or branch.compute_turn(fork) < MAX_PARTING_TURN_RAD
            if -HEADING_CELLS < index < len(shared) and is_parting:
                index, skipped = max(index, 0), max(-index, 0)
                tail = np.r_[shared[:index], branch.path[min(branch.fork_index + skipped, len(branch.path) - 1) :]]
                score = branch.tip_probability * float(priors[index])
                candidates.append(_Continuation(np.r_[root.path[:-2], tail], score, branch))
    return max(candidates, key=lambda candidate: candidate.score)


def continue_merged_roots(maps: RootMaps, roots: list[TracedRoot]) -> None:
    """Extend each root that ends on another without a tip to its likeliest tip. A branch to that tip is removed."""
    tips = maps.find_peaks(constants.TIP_CHANNEL, MIN_HIDDEN_TIP_PROBABILITY, TIP_RADIUS_CELLS)
    for root in sorted(roots, key=lambda root: -root.free_length):
        if root.confidence > MAX_MERGED_CONFIDENCE or root.free_length < MIN_MERGED_CELLS or root not in roots:
            continue
        others = [other for other in roots if other.confidence > MIN_CONFIDENCE or not other.parent]
        if not (continuation := _find_continuation(maps, tips, root, others)):
            continue
        path = continuation.path
        root.path = resample_complex_polyline(path, int(compute_complex_arc_lengths(path)[-1]) + 2)
        root.confidence = max(root.confidence, compute_merged_confidence(root, continuation.score))
        if branch := continuation.branch:
            root.confidence = max(root.confidence, branch.confidence)
            _remove_root(roots, branch, root)


def _remove_root(roots: list[TracedRoot], removed: TracedRoot, successor: TracedRoot) -> None:
    """Remove a root, and give its laterals to `successor`."""
    roots.remove(removed)
    for root in roots:
        if root.parent is removed:
            root.parent = removed.parent if root is successor else successor


def extend_weak_tips(roots: list[TracedRoot]) -> None:
    """Join each branch that goes straight on from its parent's weak tip to that parent."""
    for branch in roots.copy():
        if not (parent := branch.parent) or parent.parent or parent.tip_probability > CLEAR_TIP_PROBABILITY:
            continue
        fork = branch.path[branch.fork_index]
        index = int(np.abs(parent.path - fork).argmin())
        if (
            len(parent.path) - index < MAX_EXTENSION_FORK_CELLS
            and branch.free_length > MIN_MERGED_CELLS
            and branch.compute_turn(fork) < MAX_EXTENSION_TURN_RAD
            and branch.staticness < MAX_EXTENSION_STATICNESS
        ):
            parent.path = np.r_[parent.path[:index], branch.path[branch.fork_index :]]
            parent.tip_probability, parent.confidence = branch.tip_probability, branch.confidence
            parent.free_length += branch.free_length
            _remove_root(roots, branch, parent)

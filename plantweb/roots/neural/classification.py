"""Tell the main roots of one scan from its laterals. Lengths are in cells."""

import cmath
from collections.abc import Sequence

from plantweb.roots.neural.root_system import TracedRoot, get_first_roots

MAX_SEMINAL_FORK_CELLS = 40  # a root that forks this near its source may come from the seed
MAX_SEMINAL_ANGLE_RAD = 0.6  # at which roots that cling together part
MIN_SEMINAL_WIDTH_RATIO = 0.6  # to the first root's
LONG_LENGTH_RATIO = 0.4  # to the first root's: most roots of a fan are longer, and most laterals shorter
MIN_FAN_FRACTION = 0.35  # of the other roots are long; no taproot has so many long laterals
MIN_BRANCHED_ROOT_COUNT = 6  # further roots for each plant; beside so many laterals, a seminal root grows steeply:
MAX_SEMINAL_SPREAD_RAD = 0.9  # from the first root's direction. A taproot's stout upper laterals spread more widely
MIN_VOTING_CONFIDENCE = 0.5


def mark_main_roots(roots: Sequence[TracedRoot]) -> None:
    """Set `is_main`. Each plant's first root is a main one, and the plants of a scan are taken to be alike.

    In seedlings with a fan of seminal roots, a lateral has to show that it is one. Otherwise a seminal root has to.
    """
    first_roots = get_first_roots(roots)
    ratios = [
        (len(root.path) - root.fork_index) / len(first_roots[root.plant].path)
        for root in roots
        if root is not first_roots[root.plant] and root.confidence > MIN_VOTING_CONFIDENCE
    ]
    is_fan = sum(ratio > LONG_LENGTH_RATIO for ratio in ratios) > MIN_FAN_FRACTION * len(ratios)
    is_branched = len(ratios) >= MIN_BRANCHED_ROOT_COUNT * len(first_roots)
    for root in roots:
        first, distance = first_roots[root.plant], root.fork_index - root.first_visible_index
        turn = max(map(root.compute_turn, root.path[root.fork_index :: 5][:2]))
        is_shallow = turn < MAX_SEMINAL_ANGLE_RAD
        if is_fan:
            max_distance = len(root.path) / 2 if turn < 2 * MAX_SEMINAL_ANGLE_RAD else 0
            root.is_main = is_shallow or distance < max(MAX_SEMINAL_FORK_CELLS / 2, max_distance)
        else:
            is_from_seed = distance < MAX_SEMINAL_FORK_CELLS * (1 if is_shallow else 0.3)
            is_stout = root.width > MIN_SEMINAL_WIDTH_RATIO * first.width and root.main_probability > 0.5
            spread = abs(cmath.phase((root.path[-1] - root.path[0]) * (first.path[-1] - first.path[0]).conjugate()))
            is_spreading = is_branched and spread > MAX_SEMINAL_SPREAD_RAD
            root.is_main = root is first or (is_from_seed and is_stout and not is_spreading)

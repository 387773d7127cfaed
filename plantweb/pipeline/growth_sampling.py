"""Select the scans in which a traced root is measured, and the measurements that fit its growth."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

# The interval in which the root emerges is split like one over which it gains this fraction of its final length.
_EMERGENCE_WEIGHT = 4.0
_MIN_WEIGHT = 0.01  # so that an interval without growth is sampled too, if the limit allows


def select_next_scan(lengths_px: Mapping[int, float], candidates: Sequence[int]) -> int:
    """Return the one of `candidates` that bisects the interval with the most uncertain growth.

    `lengths_px` holds the measured lengths by scan. `candidates` is ascending, and precedes the last measured scan.
    """
    if candidates[0] < min(lengths_px):
        return candidates[0]
    max_length_px = max(*lengths_px.values(), 1)

    def compute_priority(start: int, end: int) -> float:
        is_emergence = lengths_px[start] == 0 < lengths_px[end]
        weight = _EMERGENCE_WEIGHT if is_emergence else abs(lengths_px[end] - lengths_px[start]) / max_length_px
        return (end - start) * max(weight, _MIN_WEIGHT)

    intervals = [
        (compute_priority(start, end), inner_scans[len(inner_scans) // 2])
        for start, end in pairwise(sorted(lengths_px))
        if (inner_scans := [scan for scan in candidates if start < scan < end])
    ]
    return max(intervals)[1]


def select_consistent_scans(lengths_px: Mapping[int, float], tolerance_px: float) -> list[int]:
    """Return the most scans, ending with the last, over which the length never falls by more than `tolerance_px`.

    A fogged scan shows too little of a root, and an older root along its path too much. Of two equally large
    selections, the one with the greater lengths is returned, since the first error is the more common.
    """
    selections: dict[int, list[int]] = {}
    for scan, length_px in sorted(lengths_px.items()):
        compatible = (
            selection
            for earlier_scan, selection in selections.items()
            # A root that has emerged does not disappear, however short it is.
            if lengths_px[earlier_scan] <= (length_px and length_px + tolerance_px)
        )
        best = max(compatible, key=lambda scans: (len(scans), sum(map(lengths_px.__getitem__, scans))), default=[])
        selections[scan] = [*best, scan]
    return selections[max(lengths_px)]

"""Hungarian linking of tips from scan to scan (Alabart, section 3.2.1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from plantweb.roots.alabart.tips import RootTip

MAX_GAP_SCANS = 4  # the thesis's τ: how long a tip may be occluded, about the time it takes to cross a bar


@dataclass(frozen=True)
class ScanDetections:
    """The tips detected in one scan. `time` is in median scan intervals."""

    frame: int
    time: float
    tips: list[RootTip]


@dataclass(eq=False)
class TipTrack:
    """One root's tips, keyed by their scan's index in the list of detections."""

    tips: dict[int, RootTip]
    margins: dict[int, float] = field(default_factory=dict)  # of each link over the second best, from 0 to 1

    @property
    def first_index(self) -> int:
        """Return the scan index of the first detection."""
        return next(iter(self.tips))

    @property
    def last_index(self) -> int:
        """Return the scan index of the last detection."""
        return next(reversed(self.tips))

    @property
    def last_tip(self) -> RootTip:
        """Return the last detected tip."""
        return self.tips[self.last_index]


# (previous tips, time elapsed since each, current tips) -> cost matrix. A cost of 1 or more forbids the link.
type LinkCostFunction = Callable[[Sequence[RootTip], np.ndarray, Sequence[RootTip]], np.ndarray]


def solve_assignment(cost: np.ndarray) -> list[tuple[int, int, float]]:
    """Return (row, column, margin) for each optimal pair that costs less than 1.

    The margin, from 0 to 1, is relative to the lowest cost among the other rows of the same column.
    """
    capped_cost = np.minimum(cost, 1)
    links = []
    for row, column in zip(*linear_sum_assignment(capped_cost), strict=True):
        if capped_cost[row, column] < 1:
            second_best_cost = np.delete(capped_cost[:, column], row).min(initial=1)
            margin = (
                max(0.0, (second_best_cost - capped_cost[row, column]) / second_best_cost) if second_best_cost else 0.0
            )
            links.append((int(row), int(column), margin))
    return links


def extend_tracks(
    tracks: list[TipTrack], active_tracks: list[TipTrack], scan_index: int, tips: list[RootTip], cost: np.ndarray
) -> None:
    """Assign `tips` to `active_tracks` by `cost`, and append a new track to `tracks` for each unassigned tip."""
    unassigned_tips = dict(enumerate(tips))
    for row, column, margin in solve_assignment(cost):
        active_tracks[row].tips[scan_index], active_tracks[row].margins[scan_index] = (
            unassigned_tips.pop(column),
            margin,
        )
    tracks += [TipTrack({scan_index: tip}) for tip in unassigned_tips.values()]


def link_detections(detections: Sequence[ScanDetections], cost_function: LinkCostFunction) -> list[TipTrack]:
    """Link the tips of successive scans into tracks (algorithm 4)."""
    tracks: list[TipTrack] = []
    for scan_index, scan in enumerate(detections):
        active_tracks = [track for track in tracks if scan_index - track.last_index <= MAX_GAP_SCANS]
        costs = np.ones((len(active_tracks), len(scan.tips)))
        if costs.size:
            elapsed = np.array([scan.time - detections[track.last_index].time for track in active_tracks])
            costs = cost_function([track.last_tip for track in active_tracks], elapsed, scan.tips)
        extend_tracks(tracks, active_tracks, scan_index, scan.tips, costs)
    return tracks

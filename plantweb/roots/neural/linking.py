"""Link traced roots through time. A root grows only at its tip, so its earlier curve lies on its later path.

Positions are complex, in stabilized cells, and curves have points about a cell apart.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from plantweb.geometry.transforms import to_xy_array
from plantweb.roots.neural.classification import MAX_SEMINAL_FORK_CELLS
from plantweb.roots.neural.deformation import deform_curves
from plantweb.roots.neural.root_system import TracedRoot, get_first_roots

SEARCH_RADIUS_CELLS = 12.0  # from a track's tip to the path that continues it
TAIL_OFFSETS_CELLS = np.array([0, 3, 7, 14])  # behind the tip, at which the two are compared
DISTANCE_SIGMA_CELLS = 2.0
MAX_LINK_COST = 8.0
SAME_BASE_CELLS = 6.0
MIN_SAME_COURSE_FRACTION = 0.7  # of a main root's curve that must lie on a path which is to replace it
BASE_COST = 1.2  # for a path that comes from another base
ANCESTOR_COST = 2.5  # for a path that leaves its parent beyond the track's tip
FIRST_ROOT_GAIN = 4.0  # for linking a plant's longest root to its first track, and the cost of linking it to a lateral
MIN_NEW_LENGTH_CELLS = 3  # a tip that lies on another root may continue a track, but starts none
MIN_CURVE_SUPPORT = 0.28  # below this mean probability, a track's curve is no longer on a root
MAX_MISSED_SCANS = 3  # after which a track ends, plus one for each of its detections


class Observation(NamedTuple):
    """A track in one scan."""

    curve: np.ndarray  # from the source if the root may be a main one, and else from its fork
    fork_index: int
    growth: float  # since the previous detection
    width: float  # NaN if the root was not detected, and `curve` is the latest one, carried along
    confidence: float  # 0 if it was not detected, and NaN if the scan shows no root at all
    support: float  # the mean probability of a root along `curve`


@dataclass(eq=False)
class RootTrack:
    """One root through time."""

    plant: int
    curve: np.ndarray
    fork_index: int
    time: float  # of the latest detection
    is_first: bool  # of its plant, so far
    rate: float = math.nan  # cells per unit of time
    detection_count: int = 0
    missed_count: int = 0
    main_votes: float = 0.0  # positive for a main root
    parent_votes: defaultdict[RootTrack, float] = field(default_factory=lambda: defaultdict(float))
    observations: dict[int, Observation] = field(default_factory=dict)  # by frame


class _Link(NamedTuple):
    cost: float
    tip_index: int  # on the new path, of the track's tip
    base_index: int | None  # on the new path, of the start of the track's curve; None if it comes from elsewhere


def _evaluate_link(track: RootTrack, root: TracedRoot, elapsed: float, typical_rate: float) -> _Link:
    curve, path = track.curve, root.path
    tip_index = int(np.abs(path - curve[-1]).argmin())
    growth, overshoot = len(path) - 1 - tip_index, 0
    if not growth:  # the path may end before the track's tip
        overshoot = len(curve) - 1 - int(np.abs(curve - path[-1]).argmin())
    offsets = np.minimum(TAIL_OFFSETS_CELLS, min(len(curve) - 1 - overshoot, tip_index))
    distance = float(np.abs(curve[-1 - overshoot - offsets] - path[tip_index - offsets]).mean())
    is_known = not math.isnan(track.rate)
    expected = (track.rate if is_known else typical_rate) * elapsed
    sigma = 2.5 + (0.5 if is_known else 1) * expected
    cost = 2 * math.log1p((distance / DISTANCE_SIGMA_CELLS) ** 2) + 1.5 * math.log1p((overshoot / 3) ** 2)
    cost += math.log1p(((growth - expected) / sigma) ** 2) + 1 - root.confidence + 0.5 * math.log1p(track.missed_count)
    cost += 1 / (1 + track.detection_count)  # so that an established track wins over a recent duplicate
    base_index = int(np.abs(path[: tip_index + 1] - curve[0]).argmin())
    fork_error = abs(
        path[np.clip(tip_index - (len(curve) - 1 - overshoot - track.fork_index), 0, tip_index)]
        - curve[track.fork_index]
    )
    has_same_base = fork_error < SAME_BASE_CELLS + 0.03 * len(curve) and abs(
        path[base_index] - curve[0]
    ) < SAME_BASE_CELLS + 0.03 * len(curve)
    if root.is_main and track.main_votes > 0 and root.plant == track.plant:  # both start at a source, which may move
        distances = np.abs(curve[np.linspace(0, len(curve) - 1 - overshoot, 12).astype(int), None] - path).min(1)
        if track.is_first or (distances < SAME_BASE_CELLS).mean() > MIN_SAME_COURSE_FRACTION:
            has_same_base, base_index = True, 0
    cost += BASE_COST * (not has_same_base) + ANCESTOR_COST * (tip_index < root.fork_index - 2)
    return _Link(cost, tip_index + overshoot, base_index if has_same_base else None)


class RootLinker:
    """Builds `tracks` from the roots of consecutive scans."""

    def __init__(self) -> None:
        self.tracks: list[RootTrack] = []
        self.active_tracks: list[RootTrack] = []

    def shift_plant(self, plant: int, shift: complex) -> None:
        """Move the curves of a plant that was laid out anew."""
        for track in self.active_tracks:
            if track.plant == plant:
                track.curve = track.curve + shift

    def _assign_roots(self, roots: Sequence[TracedRoot], time: float) -> dict[TracedRoot, tuple[RootTrack, _Link]]:
        tracks = self.active_tracks
        if not tracks or not roots:
            return {}
        samples = [
            root.path[::-1][: len(root.path) if root.is_main else len(root.path) - root.fork_index + 6 : 3]
            for root in roots
        ]
        owners = np.repeat(np.arange(len(roots)), [len(points) for points in samples])
        tips = to_xy_array(np.array([track.curve[-1] for track in tracks]))
        neighbors = KDTree(to_xy_array(np.concatenate(samples))).query_ball_point(tips, SEARCH_RADIUS_CELLS)
        rates = [track.rate for track in tracks if not math.isnan(track.rate)]
        first_roots = {plant: roots.index(root) for plant, root in get_first_roots(roots).items()}
        costs, links = np.full((len(tracks), len(roots)), MAX_LINK_COST), {}
        for row, (track, indices) in enumerate(zip(tracks, neighbors, strict=True)):
            typical_rate = float(np.median(rates)) if rates else len(track.curve) / 2
            for column in set(owners[indices].tolist()):
                link = links[row, column] = _evaluate_link(track, roots[column], time - track.time, typical_rate)
                is_first_root = column == first_roots[roots[column].plant]
                role_cost = (
                    -FIRST_ROOT_GAIN * is_first_root
                    if track.is_first
                    else FIRST_ROOT_GAIN * is_first_root * (track.main_votes < 0)
                )
                costs[row, column] = min(link.cost + role_cost, MAX_LINK_COST)
            # A plant's first root remains the same one even if it was laid out in another shape.
            if (
                track.is_first
                and costs[row, column := first_roots.get(track.plant, 0)] >= MAX_LINK_COST
                and roots[column].plant == track.plant
            ):
                costs[row, column] = MAX_LINK_COST - 0.1
                links[row, column] = _Link(MAX_LINK_COST, len(track.curve) - 1, 0)
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        return {
            roots[column]: (tracks[row], links[row, column])
            for row, column in pairs
            if costs[row, column] < MAX_LINK_COST
        }

    def add_scan(
        self,
        frame: int,
        time: float,
        roots: Sequence[TracedRoot],
        measure_support: Callable[[np.ndarray], float],
        is_rearranged: bool,
    ) -> None:
        """Link the `roots` of one scan. `measure_support` gives the mean probability of a root along a curve.

        If the plants were laid out anew (`is_rearranged`), an unrecognized root says nothing against its track.
        """
        tracks = self.active_tracks
        curves = deform_curves(
            [track.curve for track in tracks],
            [root.path[root.fork_index :] for root in roots],
            [(track.missed_count < 2) * (3 if track.main_votes > 0 else 1) for track in tracks],
        )
        for track, curve in zip(tracks, curves, strict=True):
            track.curve = curve
        links, assigned = self._assign_roots(roots, time), dict[TracedRoot, RootTrack]()
        for root in roots:
            if root in links:
                track, link = links[root]
                growth = float(len(root.path) - 1 - link.tip_index)
                self._extend_track(track, root, link, measure_support)
                rate = max(growth, 0) / max(time - track.time, 1e-6)
                track.rate = rate if math.isnan(track.rate) else track.rate + 0.4 * (rate - track.rate)
            elif root.free_length < MIN_NEW_LENGTH_CELLS and root.parent:
                continue
            else:
                is_first = not any(other.is_first and other.plant == root.plant for other in tracks)
                track, growth = RootTrack(root.plant, *_cut_path(root), time, is_first), 0
                tracks.append(track)
                self.tracks.append(track)
            assigned[root] = track
            track.detection_count, track.missed_count, track.time = track.detection_count + 1, 0, time
            weight = root.confidence / math.sqrt(track.detection_count)  # a young root has crossed few others
            track.main_votes += weight * (2 * root.is_main - 1)
            if (
                root.parent
                and root.parent in assigned
                and abs(root.path[root.fork_index] - track.curve[track.fork_index]) < 2 * SAME_BASE_CELLS
            ):
                track.parent_votes[assigned[root.parent]] += weight
            support = measure_support(track.curve[track.fork_index :][-root.free_length - 2 if track.is_first else 0 :])
            track.observations[frame] = Observation(
                track.curve, track.fork_index, growth, root.width, root.confidence, support
            )
        if is_rearranged:
            tracks = [track for track in tracks if track.is_first or frame in track.observations]
        for track in tracks:
            if frame not in track.observations:
                track.missed_count += bool(roots)
                support = measure_support(track.curve[track.fork_index :]) if roots else 1
                track.observations[frame] = Observation(
                    track.curve, track.fork_index, 0, math.nan, 0 if roots else math.nan, support
                )
        self.active_tracks = [
            track
            for track in tracks
            if track.is_first or track.missed_count <= MAX_MISSED_SCANS + track.detection_count
        ]

    def _extend_track(
        self, track: RootTrack, root: TracedRoot, link: _Link, measure_support: Callable[[np.ndarray], float]
    ) -> None:
        """Take the new path if it has the track's base. Otherwise it has changed roots at a crossing."""
        if link.base_index is not None:
            track.curve = root.path[link.base_index * (not track.is_first) :]
            track.fork_index = min(track.fork_index, len(track.curve) - 2)
        elif measure_support(track.curve[track.fork_index :]) > MIN_CURVE_SUPPORT:
            tip_index = min(link.tip_index, len(root.path) - 1)
            old = track.curve[: max(len(track.curve) - (link.tip_index - tip_index), track.fork_index + 2)]
            blend = np.linspace(0, 1, len(old)) ** 2 * (root.path[tip_index] - old[-1])
            track.curve = np.r_[old + blend, root.path[tip_index + 1 :]].astype(np.complex64)
        else:
            track.curve, track.fork_index = _cut_path(root)


def _cut_path(root: TracedRoot) -> tuple[np.ndarray, int]:
    start = 0 if root.is_main or root.fork_index < MAX_SEMINAL_FORK_CELLS else min(root.fork_index, len(root.path) - 2)
    return root.path[start:].copy(), min(root.fork_index, len(root.path) - 2) - start

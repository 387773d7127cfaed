"""Assemble linked tips into root trajectories: assign each a class and a parent, and interpolate its gaps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import isotonic_regression

from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.model.tracks import RootClass
from plantweb.roots.alabart.assignment import ScanDetections, TipTrack
from plantweb.roots.alabart.confidence import (
    compute_ambiguity_confidence,
    compute_length_confidence,
    compute_time_confidence,
)
from plantweb.roots.output import RootState, RootTrajectory

LENGTH_MEDIAN_WINDOW_SCANS = 5  # median filter on lengths, since a path may switch roots at a crossing


@dataclass
class ClassifiedTrack:
    """A tip track with its plant index, root class and parent track."""

    track: TipTrack
    plant: int
    root_class: RootClass
    parent: TipTrack | None = None


def classify_tip_tracks(tracks: Sequence[TipTrack], detections: Sequence[ScanDetections]) -> list[ClassifiedTrack]:
    """Assign each track a plant, class and parent by a vote of its tips."""
    track_by_tip_id = {id(tip): track for track in tracks for tip in track.tips.values()}
    roots: dict[TipTrack, ClassifiedTrack] = {}
    for track in tracks:
        voting_tips = list(track.tips.values())
        plant = Counter(tip.plant for tip in voting_tips).most_common(1)[0][0]
        is_lateral = 2 * sum(tip.root_class == RootClass.LATERAL for tip in voting_tips) > len(voting_tips)
        roots[track] = ClassifiedTrack(track, plant, RootClass.LATERAL if is_lateral else RootClass.SEMINAL)
    for plant in {root.plant for root in roots.values()}:
        plant_roots = [root for root in roots.values() if root.plant == plant]
        # Any track may be the longest root temporarily; the primary is the longest in the most scans.
        votes = [sum(tip.root_class == RootClass.PRIMARY for tip in root.track.tips.values()) for root in plant_roots]
        lengths = [sum(len(tip.path) - tip.fork_index for tip in root.track.tips.values()) for root in plant_roots]
        dominant_root = plant_roots[int(np.argmax(votes if any(votes) else lengths))]
        dominant_root.root_class = RootClass.PRIMARY if any(votes) else RootClass.SEMINAL
        for root, vote_count in zip(plant_roots, votes, strict=True):
            if 2 * vote_count > len(root.track.tips):  # a fragment of a split primary
                root.root_class = RootClass.PRIMARY
        main_tracks = {root.track for root in plant_roots if root.root_class != RootClass.LATERAL}
        for root in plant_roots:
            if root.root_class == RootClass.LATERAL:
                tips = root.track.tips.items()
                parents = (
                    track_by_tip_id.get(id(detections[index].tips[tip.parent]))
                    for index, tip in tips
                    if tip.parent is not None
                )
                parent_votes = [track for track in parents if track in main_tracks]
                root.parent = Counter([*parent_votes, dominant_root.track]).most_common(1)[0][0]
    return list(roots.values())


def build_root_trajectories(
    roots: Sequence[ClassifiedTrack], detections: Sequence[ScanDetections]
) -> list[RootTrajectory]:
    """Return each root's centerline, length and confidence in every scan from its first detection to its last."""
    trajectories = {root.track: RootTrajectory(root.plant, root.root_class) for root in roots}
    time_confidence = compute_time_confidence(np.array([len(scan.tips) for scan in detections]))
    for root in roots:
        track, is_lateral = root.track, root.root_class == RootClass.LATERAL
        detected_indices = list(track.tips)
        centerlines = _interpolate_centerlines(track, detections, is_lateral)
        lengths = np.array([compute_complex_arc_lengths(centerlines[index])[-1] for index in detected_indices])
        margins = np.array([track.margins.get(index, 1.0) for index in detected_indices])
        lengths = isotonic_regression(median_filter(lengths, LENGTH_MEDIAN_WINDOW_SCANS, mode="nearest")).x
        confidences = (
            time_confidence[detected_indices]
            * compute_length_confidence(len(detected_indices), len(detections), is_lateral)
            * compute_ambiguity_confidence(margins)
        )
        for index, centerline in centerlines.items():
            length, confidence = (
                float(np.interp(index, detected_indices, values)) for values in (lengths, confidences)
            )
            state = RootState(centerline, length, np.nan, confidence, index in track.tips)
            trajectories[track].states[detections[index].frame] = state
        trajectories[track].parent = trajectories[root.parent] if root.parent else None
    return list(trajectories.values())


def _interpolate_centerlines(
    track: TipTrack, detections: Sequence[ScanDetections], is_lateral: bool
) -> dict[int, np.ndarray]:
    """Return the centerlines by scan index. In a gap, the next detected one is warped to the interpolated tip."""
    detected_indices = list(track.tips)
    scan_indices = range(track.first_index, track.last_index + 1)
    tip_positions = np.interp(
        [detections[index].time for index in scan_indices],
        [detections[index].time for index in detected_indices],
        [tip.position for tip in track.tips.values()],
    )
    centerlines = {}
    for index, tip_position in zip(scan_indices, tip_positions, strict=True):
        template_index = detected_indices[min(int(np.searchsorted(detected_indices, index)), len(detected_indices) - 1)]
        tip = track.tips[template_index]
        centerline = tip.path[tip.fork_index if is_lateral else 0 :]
        if template_index != index:
            centerline = centerline[: max(2, int(np.abs(centerline - tip_position).argmin()) + 1)]
            centerline = centerline + (tip_position - centerline[-1]) * np.linspace(0, 1, len(centerline))
        centerlines[index] = centerline
    return centerlines

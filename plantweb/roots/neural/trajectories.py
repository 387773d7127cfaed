"""Decide from the whole series which tracks are roots, with their classes, and their states in undetected scans."""

import math
from collections.abc import Iterable, Sequence
from itertools import dropwhile, pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.model.tracks import RootClass
from plantweb.roots.neural.linking import MIN_CURVE_SUPPORT, Observation, RootTrack
from plantweb.roots.output import RootState, RootTrajectory
from plantweb.roots.plant_type import is_cereal

NEIGHBOR_SCANS = 3  # on each side, whose detections confirm a tip
NEIGHBOR_WEIGHT = 3.0  # log odds for each unit of their mean confidence above NEUTRAL_CONFIDENCE
NEUTRAL_CONFIDENCE = 0.45
MIN_TRACK_CONFIDENCE = 0.48  # the mean over a track's detections, after that confirmation
MIN_EMERGENCE_CONFIDENCE = 0.33
MAX_WEAK_CONFIDENCE = 0.45  # of a detection that the clear ones around it may overrule
MIN_CLEAR_CONFIDENCE = 0.55
MAX_LENGTH_DEVIATION = 5.0, 0.3  # from steady growth between two clear detections: in cells, and of that growth
MAX_COURSE_DISTANCE_CELLS = 5.0  # from a curve's end to the longer curve of the same root
MAX_OFF_ROOT_CONFIDENCE = 0.45  # of a tip whose curve the image does not support
MAX_STOPPED_GROWTH_CELLS = 3.0  # an undetected root keeps its position until it would have grown this much


def _confirm_detections(track: RootTrack) -> dict[int, float]:
    """Return the confidence of each detection, by frame, given the scans around it in which the root could show."""
    evidence = {frame: each.confidence for frame, each in track.observations.items() if not math.isnan(each.confidence)}
    values = list(evidence.values())
    confidences = {}
    for index, (frame, value) in enumerate(evidence.items()):
        if value:
            others = values[max(index - NEIGHBOR_SCANS, 0) : index] + values[index + 1 : index + 1 + NEIGHBOR_SCANS]
            shift = NEIGHBOR_WEIGHT * (sum(others) - NEUTRAL_CONFIDENCE * len(others)) / (len(others) + 1)
            confidences[frame] = value / (value + (1 - value) * math.exp(-shift))
    # A weak detection before a further root's first clear one is mostly a speck on its later path.
    return dict(dropwhile(lambda item: not track.is_first and item[1] < MIN_EMERGENCE_CONFIDENCE, confidences.items()))


def _classify_tracks(tracks: Sequence[RootTrack], plant_type: str) -> dict[RootTrack, RootClass]:
    """A plant's primary is its main root that was the longest for the most time."""
    classes = dict.fromkeys(tracks, RootClass.LATERAL)
    for plant in {track.plant for track in tracks}:
        mains = [track for track in tracks if track.plant == plant and (track.is_first or track.main_votes > 0)]
        classes |= dict.fromkeys(mains, RootClass.SEMINAL)
        if mains:
            classes[
                max(
                    mains,
                    key=lambda track: sum(
                        each.confidence * math.sqrt(len(each.curve))
                        for each in track.observations.values()
                        if each.width > 0
                    ),
                )
            ] = RootClass.PRIMARY
    if not is_cereal(plant_type, [(track.plant, classes[track]) for track in tracks]):
        classes |= {track: RootClass.LATERAL for track in tracks if classes[track] == RootClass.SEMINAL}
    return classes


def _make_state(observation: Observation, is_main: bool, confidence: float) -> RootState:
    centerline = observation.curve[0 if is_main else observation.fork_index :].astype(complex)
    return RootState(
        centerline, compute_complex_arc_lengths(centerline)[-1], observation.width, confidence, observation.width > 0
    )


def _build_states(
    track: RootTrack, confidences: dict[int, float], is_main: bool, times: np.ndarray
) -> dict[int, RootState]:
    states, detected = {}, list(confidences)
    for frame, observation in track.observations.items():
        if frame in confidences:
            max_confidence = 1 if observation.support >= MIN_CURVE_SUPPORT else MAX_OFF_ROOT_CONFIDENCE
            states[frame] = _make_state(observation, is_main, min(confidences[frame], max_confidence))
            continue
        if not (rank := int(np.searchsorted(detected, frame))):
            continue
        previous = detected[rank - 1]
        elapsed = times[frame] - times[previous]
        if observation.support < MIN_CURVE_SUPPORT:
            continue
        if rank < len(detected):  # the root has grown along its next curve
            following = track.observations[detected[rank]]
            growth = following.curve[-1 - min(max(int(following.growth), 0), len(following.curve) - 1) :]
            growth = growth[
                : 1 + round((len(growth) - 1) * elapsed / max(times[detected[rank]] - times[previous], 1e-6))
            ]
            observation = observation._replace(
                curve=np.r_[observation.curve, growth[1:] + observation.curve[-1] - growth[0]]
            )
        elif not track.rate * elapsed < MAX_STOPPED_GROWTH_CELLS:
            continue
        states[frame] = _make_state(observation, is_main, confidences[previous])
    return states


def _replace_weak_outliers(states: dict[int, RootState], times: np.ndarray) -> None:
    """Interpolate each weak tip whose length contradicts the clear ones before and after it, as where a root fades."""
    clear = [frame for frame, state in states.items() if state.is_detected and state.confidence > MIN_CLEAR_CONFIDENCE]
    for first, last in pairwise(clear):
        lengths, later = (states[first].length, states[last].length), states[last].centerline
        tolerance = MAX_LENGTH_DEVIATION[0] + MAX_LENGTH_DEVIATION[1] * abs(lengths[1] - lengths[0])
        for frame in states.keys() & range(first + 1, last):
            state, length = states[frame], float(np.interp(times[frame], times[[first, last]], lengths))
            if state.confidence > MAX_WEAK_CONFIDENCE or abs(state.length - length) < tolerance:
                continue
            shorter, longer = (state.centerline, later) if state.length < length else (later, state.centerline)
            if np.abs(longer - shorter[len(shorter) // 2]).min() < MAX_COURSE_DISTANCE_CELLS:
                centerline = longer[: max(int(compute_complex_arc_lengths(longer).searchsorted(length)), 2)]
                states[frame] = RootState(centerline, length, math.nan, state.confidence, False)


def _make_lengths_monotonic(states: dict[int, RootState]) -> None:
    """Replace the lengths by the nearest non-decreasing ones, since a root does not shrink."""
    weights = [state.confidence**2 * (1 if state.is_detected else 0.1) + 1e-3 for state in states.values()]
    lengths = isotonic_regression([state.length for state in states.values()], weights=weights).x
    for (frame, state), length in zip(list(states.items()), lengths.tolist(), strict=True):
        states[frame] = state._replace(length=length)


def build_trajectories(
    tracks: Sequence[RootTrack], times: np.ndarray, plant_type: str
) -> dict[RootTrack, RootTrajectory]:
    """Return the trajectories of the tracks that the series confirms. `times` has an item for each frame."""
    confidences = {track: _confirm_detections(track) for track in tracks}
    tracks = [
        track
        for track in tracks
        if track.is_first or np.mean([*confidences[track].values()] or 0) > MIN_TRACK_CONFIDENCE
    ]
    classes = _classify_tracks(tracks, plant_type)
    trajectories = {
        track: RootTrajectory(
            track.plant,
            root_class,
            None,
            _build_states(track, confidences[track], root_class != RootClass.LATERAL, times),
        )
        for track, root_class in classes.items()
    }
    primaries = {root.plant: root for root in trajectories.values() if root.root_class == RootClass.PRIMARY}
    ranks = {track: rank for rank, track in enumerate(tracks)}
    for track, root in trajectories.items():
        _replace_weak_outliers(root.states, times)
        _make_lengths_monotonic(root.states)
        if root.root_class == RootClass.LATERAL:
            # A parent is a main root or an earlier track, so that there is no cycle.
            parents = (
                other
                for other in sorted(track.parent_votes, key=track.parent_votes.__getitem__, reverse=True)
                if other in ranks
                and other.plant == track.plant
                and (ranks[other] < ranks[track] or classes[other] != RootClass.LATERAL)
            )
            parent = next(parents, None)
            root.parent = trajectories[parent] if parent else primaries.get(root.plant)
    return trajectories


def count_off_root_tracks(tracks: Iterable[RootTrack]) -> int:
    """Return how many tracks have a clear tip at the end of a curve that the image does not support."""
    return sum(
        any(
            each.confidence > MIN_TRACK_CONFIDENCE and each.support < MIN_CURVE_SUPPORT
            for each in track.observations.values()
        )
        for track in tracks
    )

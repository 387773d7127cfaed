"""Combine a track's runs into one position and one confidence for each frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantweb.apex.confidence import compute_confidences
from plantweb.apex.prediction import UNKNOWN
from plantweb.apex.runs import Run
from plantweb.apex.smoothing import smooth_positions
from plantweb.model.tracks import MIN_TRACKED_CONFIDENCE, TrackStatus

MAX_INTERPOLATED_FRAMES = 5  # a straight line is no estimate for a longer gap
KEYFRAME_AGREEMENT_ODDS = 4.0
AGREEMENT_RADII = 1.5  # two runs this near to each other are on the same feature


@dataclass(frozen=True)
class Track:
    """Arrays with an item for each frame. Positions are complex, in stabilized pixels, and NaN where lost."""

    positions: np.ndarray
    confidences: np.ndarray


def _merge_opposite_runs(forward: Track, backward: Track, radius: float) -> Track:
    """Merge two runs between the same two keyframes, both given in the order of time."""
    # A run drifts, and it switches to another feature mostly where it is uncertain. So its reliability falls with the
    # uncertainty that it has accumulated since its keyframe.
    forward_risks, backward_risks = (
        np.r_[0, (1.02 - values[1:]).cumsum()] for values in (forward.confidences, backward.confidences[::-1])
    )
    weights = backward_risks[::-1] / (forward_risks + backward_risks[::-1])  # of the forward run
    is_agreed = np.abs(forward.positions - backward.positions) < AGREEMENT_RADII * radius
    # A run that arrives at the other's keyframe was probably right on the way.
    weights_if_different = (
        weights * (1 + KEYFRAME_AGREEMENT_ODDS * is_agreed[-1]),
        (1 - weights) * (1 + KEYFRAME_AGREEMENT_ODDS * is_agreed[0]),
    )
    scores = [
        (track.confidences + 0.1 * ~np.isnan(track.positions)) * weight
        for track, weight in zip((forward, backward), weights_if_different, strict=True)
    ]
    is_forward = scores[0] >= scores[1]
    margins = np.abs(scores[0] - scores[1]) / (scores[0] + scores[1] + 1e-9)
    return Track(
        np.select(
            [is_agreed, is_forward],
            [weights * forward.positions + (1 - weights) * backward.positions, forward.positions],
            backward.positions,
        ),
        np.select(
            [is_agreed, is_forward],
            [1 - (1 - forward.confidences) * (1 - backward.confidences), margins * forward.confidences],
            margins * backward.confidences,
        ),
    )


def merge_runs(runs: Sequence[Run], frame_count: int, radius: float) -> Track:
    """Return the track that passes through the keyframes of `runs`."""
    positions, confidences = np.full(frame_count, UNKNOWN), np.zeros(frame_count)
    tracks = {
        (run.keyframe.frame, run.end): Track(smooth_positions(run.observations), compute_confidences(run))
        for run in runs
    }
    for run in runs:
        start, end = run.keyframe.frame, run.end
        track = tracks[start, end]
        if start != end and (opposite := tracks.get((end, start))):
            if start > end:
                continue
            track = _merge_opposite_runs(track, Track(opposite.positions[::-1], opposite.confidences[::-1]), radius)
        positions[run.frames], confidences[run.frames] = track.positions, track.confidences
    for run in runs:
        positions[run.keyframe.frame], confidences[run.keyframe.frame] = run.observations[0].position, 1
    return Track(positions, confidences)


def interpolate_gaps(track: Track) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions with short gaps interpolated, and each frame's status."""
    is_observed, frames = ~np.isnan(track.positions), np.arange(len(track.positions))
    observed = np.flatnonzero(is_observed)
    gaps = np.r_[np.inf, np.diff(observed) - 1, np.inf][np.searchsorted(observed, frames)]
    is_interpolated = ~is_observed & (gaps <= MAX_INTERPOLATED_FRAMES)
    statuses = np.select(
        [is_observed & (track.confidences >= MIN_TRACKED_CONFIDENCE), is_observed, is_interpolated],
        [TrackStatus.TRACKED, TrackStatus.DOUBTFUL, TrackStatus.INTERPOLATED],
        TrackStatus.LOST,
    )
    return np.where(
        is_observed | is_interpolated, np.interp(frames, observed, track.positions[observed]), UNKNOWN
    ), statuses

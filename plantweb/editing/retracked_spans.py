"""Merge the result of retracking a shoot into its track."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantweb.corrections import Keyframe
from plantweb.editing.editable_tracks import EditableTrack, EditableTracks, OriginalTracks
from plantweb.geometry.polyline import compute_arc_lengths, move_polyline_end, project_onto_polyline
from plantweb.geometry.transforms import to_frame_px, to_stabilized_px
from plantweb.model.findings import lower_statuses
from plantweb.model.tracks import Tracking

_BASE_SAMPLE_FRAMES = 25  # a stem's base is stationary, so the median over this many frames suffices
# A stem whose lateral offset from the track's base exceeds this fraction of its length belongs to another shoot.
_MAX_BASE_DISTANCE_FRACTION = 0.25


def extract_retracked_track(editable: EditableTracks, retracking: Tracking, *, is_keyframe: bool) -> EditableTrack:
    """Return the one track of `retracking`, and add its findings to `editable`.

    A stored `TrackOn` or `AddShoot` without findings is not registered, so it ends only the warnings of changed rows.
    """
    if not (is_keyframe or retracking.findings):
        return OriginalTracks(retracking).extract_track(1)
    table = lower_statuses(retracking.table, (*editable.clip.findings, *retracking.findings))
    retracked = OriginalTracks(replace(retracking, table=table)).extract_track(1)
    editable.retracking_findings += (retracking.findings,)
    retracked.rows["retracking_number"] = len(editable.retracking_findings)
    return retracked


def apply_keyframe_span(editable: EditableTracks, keyframe: Keyframe, retracking: Tracking) -> None:
    """Replace the rows between the neighboring corrections of `keyframe`, except the unusable ones."""
    retracked = extract_retracked_track(editable, retracking, is_keyframe=True)
    edited = editable.copy_track_for_editing(keyframe.track)
    corrected_frames = edited.corrected_frames
    first = corrected_frames[corrected_frames < keyframe.frame].max(initial=-1) + 1
    stop = corrected_frames[corrected_frames > keyframe.frame].min(initial=len(edited.rows))
    if keyframe.first is not None and keyframe.last is not None:
        first, stop = max(first, keyframe.first), min(stop, keyframe.last + 1)
    frames = np.arange(first, stop)
    is_replaced = ~edited.rows["is_manual"][frames] | (frames == keyframe.frame)
    frames = frames[is_replaced & (retracked.rows["status"][frames] != "")]
    edited.mark_lost(frames)
    if edited.centerlines:
        _attach_stems_to_base(editable, retracked, _estimate_steady_base(editable, edited), frames.tolist())
    edited.copy_frames_from(retracked, frames)


def apply_forward_span(editable: EditableTracks, track: int, frame: int, retracking: Tracking) -> None:
    """Replace the rows from `frame` up to the start of an earlier correction's segment, except manual ones."""
    retracked = extract_retracked_track(editable, retracking, is_keyframe=False)
    edited = editable.copy_track_for_editing(track)
    if edited.centerlines and retracked.centerlines:
        _shear_stems_to_base(editable, retracked, _estimate_steady_base(editable, edited))
    segment_starts = np.flatnonzero(edited.rows["segment_start"])
    frames = np.arange(frame, segment_starts[segment_starts > frame].min(initial=len(edited.rows)))
    edited.copy_frames_from(retracked, frames[~edited.rows["is_manual"][frames]])
    edited.rows["segment_start"][frame] = True


def _estimate_steady_base(editable: EditableTracks, edited: EditableTrack) -> np.ndarray:
    """Each tracker run estimates its own base, and a step between two bases would be measured as growth."""
    camera, frames = editable.original.tracking.camera, sorted(edited.centerlines)[:_BASE_SAMPLE_FRAMES]
    return np.median([to_stabilized_px(camera[frame], edited.centerlines[frame][0]) for frame in frames], axis=0)


def _attach_stems_to_base(
    editable: EditableTracks, retracked: EditableTrack, steady_base: np.ndarray, frames: Sequence[int]
) -> None:
    """Cut or extend the stems in `frames` to start at `steady_base`. The rest of each stem stays on the plant."""
    bases = to_frame_px(editable.original.tracking.camera, steady_base)
    for frame in retracked.centerlines.keys() & frames:
        stem = retracked.centerlines[frame]
        max_distance_px = _MAX_BASE_DISTANCE_FRACTION * compute_arc_lengths(stem)[-1]
        if project_onto_polyline(stem, bases[frame])[1] <= max_distance_px:
            retracked.centerlines[frame] = move_polyline_end(stem[::-1], bases[frame])[::-1]


def _shear_stems_to_base(editable: EditableTracks, retracked: EditableTrack, steady_base: np.ndarray) -> None:
    """Displace each stem by an offset that falls linearly from its base to 0 at its tip."""
    frame_bases = to_frame_px(editable.original.tracking.camera[list(retracked.centerlines)], steady_base)
    weights = {size: np.linspace(1, 0, size)[:, None] for size in set(map(len, retracked.centerlines.values()))}
    for (frame, centerline), frame_base in zip(list(retracked.centerlines.items()), frame_bases, strict=True):
        retracked.centerlines[frame] = centerline + weights[len(centerline)] * (frame_base - centerline[0])

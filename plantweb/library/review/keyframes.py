"""Determine the span that a keyframe retracks, and what the tracker follows in it."""

from typing import Any

import numpy as np

from plantweb.corrections import AddShoot, Keyframe, Swap, TrackOn
from plantweb.library.review.remapping import list_marked_frames
from plantweb.library.review.replay import ReplayState
from plantweb.model.recording import Setup
from plantweb.model.tracks import TargetKind

_SAME_POSITION_PX = 0.5


def build_retracking_fields(correction: Keyframe | TrackOn, state: ReplayState, setup: Setup) -> dict[str, Any]:
    """Return the further fields of the history entry of `correction`, from which a worker tracks it.

    `state` is that before the correction. The fields are empty for an invalid track, which the replay rejects.
    """
    editable = state.editable_tracks
    if correction.track not in editable.hierarchy:
        return {}
    fields: dict[str, Any] = {"target_kind": _resolve_target_kind(correction.track, state, setup)}
    if isinstance(correction, TrackOn):
        return fields
    rows, frames = editable.get_rows(correction.track), _find_keyframe_frames(state, correction.track, setup)
    before = max((frame for frame in frames if frame < correction.frame), default=None)
    after = min((frame for frame in frames if frame > correction.frame), default=None)
    return fields | {
        "first": 0 if before is None else before,
        "last": len(rows) - 1 if after is None else after,
        "neighbors": [
            {"x": float(rows["x_px"][frame]), "y": float(rows["y_px"][frame]), "frame": frame}
            for frame in (before, after)
            if frame is not None
        ],
    }


def _find_keyframe_frames(state: ReplayState, track: int, setup: Setup) -> set[int]:
    """Return the frames in which a user has set the tip of `track`: by a correction, or by a mark that it passes."""
    editable = state.editable_tracks
    rows, frames = editable.get_rows(track), set[int]()
    if track in editable.edited_tracks:
        frames.update(editable.edited_tracks[track].corrected_frames.tolist())
    # After a swap, a track has the marks of another.
    swaps = (swap for swap in state.applied_corrections.values() if isinstance(swap, Swap))
    candidates = {track}.union(*((swap.track, swap.other) for swap in swaps))
    for marked_track in editable.original.hierarchy.keys() & candidates:
        marked_rows = editable.original.get_rows(marked_track)
        distances_px = np.hypot(rows["x_px"] - marked_rows["x_px"], rows["y_px"] - marked_rows["y_px"])
        frames.update(
            frame for frame in list_marked_frames(setup, marked_track) if distances_px[frame] <= _SAME_POSITION_PX
        )
    return frames


def _resolve_target_kind(track: int, state: ReplayState, setup: Setup) -> TargetKind:
    """Return "apex" or "point": unlike "auto", neither lets the tracker refuse the position."""
    original = state.editable_tracks.original
    if track not in original.hierarchy:
        for added in state.applied_corrections.values():
            if isinstance(added, AddShoot) and added.new == track and added.followed and added.followed.target_kinds:
                return added.followed.target_kinds[0]
        return "apex"
    for kinds in (original.tracking.target_kinds, setup.target_kinds):
        if track <= len(kinds) and kinds[track - 1] != "auto":
            return kinds[track - 1]
    # A result without target kinds has a stem for an apex, and none for any other point.
    return "apex" if len(original.centerline_index.get_frames(track)) else "point"

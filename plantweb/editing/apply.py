"""Validate corrections and apply them in order to a tracking result."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from plantweb.corrections import (
    Accept,
    AddRoot,
    AddShoot,
    Correction,
    DrawStem,
    Join,
    Keyframe,
    Label,
    Move,
    Reclass,
    RedrawRoot,
    Remove,
    Reparent,
    Split,
    Swap,
    TraceRoot,
    TrackOn,
    Trim,
    Unusable,
    deserialize_correction,
    serialize_correction,
)
from plantweb.editing.editable_tracks import EditableTrack, EditableTracks
from plantweb.editing.retracked_spans import apply_forward_span, apply_keyframe_span, extract_retracked_track
from plantweb.editing.root_hierarchy import remove_track_and_reparent_laterals, set_root_class, set_root_parent
from plantweb.editing.root_tracks import (
    accept_root,
    add_drawn_root,
    join_root_tracks,
    restore_bases_after_swap,
    split_root_track,
)
from plantweb.editing.traced_roots import add_traced_root, redraw_root
from plantweb.errors import InputError
from plantweb.model.recording import Clip, Setup, get_trim_range
from plantweb.model.tracks import Tracking, TrackStatus

_SHOOT_ONLY_CORRECTIONS = (Keyframe, DrawStem, TrackOn, AddShoot)
_ROOT_ONLY_CORRECTIONS = (Split, Join, Accept, Reclass, Reparent, AddRoot, TraceRoot, RedrawRoot)
_DETECTED_STATUSES = (TrackStatus.TRACKED, TrackStatus.DOUBTFUL, TrackStatus.MANUAL)
_MIN_STEM_EXTENT_PX = 2  # from base to tip; a shorter stem has no direction


def apply_corrections(tracking: Tracking, clip: Clip, corrections: Iterable[Correction]) -> EditableTracks:
    """Apply `corrections` in order. Raises InputError for one that is impossible after those before it."""
    return reduce(apply_correction, corrections, EditableTracks.from_tracking(tracking, clip))


def apply_correction(previous: EditableTracks, correction: Correction) -> EditableTracks:
    """Return a copy of `previous` with `correction` applied. Raises InputError if that is impossible."""
    _validate_correction(previous, correction)
    editable = previous.copy()
    match correction:
        case Move(track, frame, x, y):
            _move_tip(editable, track, frame, x, y)
        case Keyframe():
            _set_keyframe(editable, correction)
        case DrawStem(track, frame, points):
            _draw_stem(editable, track, frame, np.array(points, float))
        case TrackOn(track, frame, x, y, retracking):
            if retracking:
                apply_forward_span(editable, track, frame, retracking)
            _move_tip(editable, track, frame, x, y)
        case AddShoot(frame, x, y, new_track_id, retracking):
            _add_shoot(editable, frame, x, y, new_track_id, retracking)
        case Unusable(track, first, last):
            _mark_unusable(editable, track, range(first, last + 1))
        case Remove(track):
            has_seeds = editable.is_roots and editable.original.tracking.sources  # then `is_measurable` decides
            if len(editable.hierarchy) == 1 and not has_seeds:
                raise InputError(f"Track {track} is the only one, so add another first, or delete the recording.")
            remove_track_and_reparent_laterals(editable, track)
        case Trim(first, last):
            editable.trim = first, last
        case Label(plant):
            editable.labels[plant] = editable.labels.get(plant, {}) | correction.specified_fields
        case Split(track, frame, new_track_id):
            split_root_track(editable, track, frame, new_track_id)
        case Join(track, other):
            join_root_tracks(editable, track, other)
        case Swap(track, other, frame):
            _swap_tracks(editable, track, other, frame)
            if editable.is_roots:
                restore_bases_after_swap(editable, previous, track, other, frame)
        case Accept(track):
            accept_root(editable, track)
        case Reclass(track, root_class):
            set_root_class(editable, track, root_class)
        case Reparent(track, parent):
            set_root_parent(editable, track, parent)
        case AddRoot():
            add_drawn_root(editable, correction)
        case TraceRoot():
            add_traced_root(editable, correction)
        case RedrawRoot():
            redraw_root(editable, correction)
    return editable


def is_measurable(editable: EditableTracks, setup: Setup) -> bool:
    """Return whether the trim range can be measured. Roots need a detection, or a germination assay two scans."""
    first_frame, last_frame = get_trim_range(editable.clip, setup)
    excluded_frames = editable.unusable_frames.union(editable.original.tracking.unreadable)
    if setup.is_germination_assay and len(set(range(first_frame, last_frame + 1)) - excluded_frames) > 1:
        return True
    statuses = (editable.get_rows(track)["status"][first_frame : last_frame + 1] for track in editable.hierarchy)
    return not editable.is_roots or any(np.isin(status, _DETECTED_STATUSES).any() for status in statuses)


def _validate_correction(editable: EditableTracks, correction: Correction) -> None:
    """Check what all kinds have in common: the field types, and that the tracks, frames and positions exist."""
    clip, values = editable.clip, vars(deserialize_correction(serialize_correction(correction)))
    if isinstance(correction, _SHOOT_ONLY_CORRECTIONS if editable.is_roots else _ROOT_ONLY_CORRECTIONS):
        raise InputError(
            f"The correction “{correction.kind}” is for {'shoots' if editable.is_roots else 'roots'} only."
        )
    for track in (values.get(name) for name in ("track", "other", "parent")):
        if track is not None and track not in editable.hierarchy:
            raise InputError(f"Track {track} is not in this recording, so choose one that is.")
    if "other" in values and values["other"] == values["track"]:
        raise InputError(f"That takes two different tracks, not track {values['track']} twice, so choose another.")
    for frame in (values.get(name) for name in ("frame", "first", "last")):
        if frame is not None and not 0 <= frame < clip.frames:
            raise InputError(f"Frame {frame} is not in this recording, which has frames 0 to {clip.frames - 1}.")
    if None not in (values.get("first"), values.get("last")) and values["first"] > values["last"]:
        raise InputError(f"Frame {values['first']} comes after frame {values['last']}, so give the earlier one first.")
    for x, y in [(values["x"], values["y"])] if "x" in values else values.get("points", ()):
        if not (-1 <= x <= clip.width and -1 <= y <= clip.height):
            raise InputError(
                f"The point {x:g}, {y:g} is not in this recording; "
                f"choose one inside the frame, which is {clip.width} by {clip.height} pixels."
            )
        if values["frame"] in editable.original.tracking.unreadable:
            raise InputError(f"Frame {values['frame']} cannot be read, so correct another.")
    if isinstance(correction, Label):
        if correction.plant not in editable.plant_ids:
            raise InputError(f"Plant {correction.plant} is not in this recording, so choose one that is.")
        if not correction.specified_fields:
            raise InputError(f"Give plant {correction.plant} a name, a genotype or a treatment.")


def _move_tip(editable: EditableTracks, track: int, frame: int, x: float, y: float) -> None:
    edited = editable.copy_track_for_editing(track)
    if editable.is_roots and not edited.rows["status"][frame]:
        raise InputError(f"Track {track} has not emerged in frame {frame}, so move its tip in a later frame.")
    edited.set_manual_position(frame, x, y)


def _set_keyframe(editable: EditableTracks, keyframe: Keyframe) -> None:
    if keyframe.followed:
        apply_keyframe_span(editable, keyframe, keyframe.followed)
    edited, frame = editable.copy_track_for_editing(keyframe.track), keyframe.frame
    edited.set_manual_position(frame, keyframe.x, keyframe.y)
    edited.rows["tip_moved"][frame] = frame in edited.centerlines  # it takes no stem from another frame
    edited.rows["segment_start"][frame] = True


def _draw_stem(editable: EditableTracks, track: int, frame: int, points: np.ndarray) -> None:
    edited = editable.copy_track_for_editing(track)
    if frame not in edited.located_frames:
        raise InputError(f"Track {track} has no tip in frame {frame}, so move its tip there before you draw its stem.")
    if (distance_px := np.hypot(*(points[-1] - points[0]))) < _MIN_STEM_EXTENT_PX:
        raise InputError(f"The stem's base is only {distance_px:.1f} px from its tip, so draw it from base to tip.")
    edited.drawn_stems[frame] = points
    editable.drawn_bases = editable.drawn_bases | {track: edited.get_drawn_base(frame)}


def _add_shoot(
    editable: EditableTracks, frame: int, x: float, y: float, track_id: int | None, retracking: Tracking | None
) -> None:
    _, added = editable.add_track(track_id)
    if retracking:
        added.copy_frames_from(extract_retracked_track(editable, retracking, is_keyframe=False), range(len(added.rows)))
        added.rows["segment_start"][frame] = True
    _mark_manually_lost(added, sorted(editable.unusable_frames))
    added.set_manual_position(frame, x, y)


def _mark_unusable(editable: EditableTracks, track: int | None, frames: range) -> None:
    if track is None:
        editable.unusable_frames = editable.unusable_frames.union(frames)
    elif not any(editable.get_rows(track)["status"][frames]):
        raise InputError(f"Track {track} is not there in frames {frames[0]} to {frames[-1]}, so choose later ones.")
    for track_id in editable.hierarchy if track is None else [track]:
        edited = editable.copy_track_for_editing(track_id)
        _mark_manually_lost(edited, (np.flatnonzero(edited.rows["status"][frames] != "") + frames.start).tolist())


def _mark_manually_lost(edited: EditableTrack, frames: list[int]) -> None:
    segment_starts = edited.rows["segment_start"][frames]
    edited.mark_lost(frames)
    edited.rows["is_manual"][frames], edited.rows["segment_start"][frames] = True, segment_starts


def _swap_tracks(editable: EditableTracks, track: int, other: int, frame: int) -> None:
    first, second = editable.copy_track_for_editing(track), editable.copy_track_for_editing(other)
    for track_id, edited in ((track, first), (other, second)):
        if editable.is_roots and not (edited.located_frames >= frame).any():
            raise InputError(
                f"Track {track_id} does not show from frame {frame} on, so split or join the tracks instead."
            )
    first_before_swap, frames = first.copy(), range(frame, len(first.rows))
    first.copy_frames_from(second, frames)
    second.copy_frames_from(first_before_swap, frames)
    first.drawn_stems, second.drawn_stems = (
        {key: stem for key, stem in own.drawn_stems.items() if key < frame}
        | {key: stem for key, stem in swapped.drawn_stems.items() if key >= frame}
        for own, swapped in ((first, second), (second, first))
    )
    first.rows["segment_start"][frame] = second.rows["segment_start"][frame] = True

"""Accept, split, join, swap and add root tracks."""

import numpy as np

from plantweb.corrections import AddRoot
from plantweb.editing.editable_tracks import EditableTrack, EditableTracks, TrackHierarchy
from plantweb.editing.root_attachment import collect_emerged_centerlines
from plantweb.editing.root_hierarchy import (
    assign_nearest_parents,
    compute_attachment_radius_px,
    compute_overlap_tolerance_px,
    list_ancestors,
    list_children,
    set_hierarchy,
)
from plantweb.errors import InputError
from plantweb.geometry.junctions import connect_to_parent, join_polylines, sample_polyline_distances
from plantweb.geometry.polyline import (
    compute_arc_lengths,
    compute_distance_to_polyline,
    truncate_polyline,
)
from plantweb.model.tracks import RootClass, TrackStatus

# A drawn root whose base is further than this fraction of the image's long side from all others starts a new plant.
_NEW_PLANT_DISTANCE_FRACTION = 0.1
# A track shorter than this fraction of the root's latest length has stalled behind the tip.
_STALLED_LENGTH_FRACTION = 0.95
_INFERRED_TIP_CONFIDENCE = 0.3  # of a tip inferred from a drawing in another scan; below `MIN_TRACKED_CONFIDENCE`


def accept_root(editable: EditableTracks, track: int) -> None:
    """Make the root's doubtful rows `manual`, so that no quality warning lowers them again. Nothing moves."""
    rows = editable.copy_track_for_editing(track).rows
    if not (is_doubtful := rows["status"] == TrackStatus.DOUBTFUL).any():
        raise InputError(f"Track {track} is not doubtful in any frame, so there is nothing to accept.")
    rows["status"][is_doubtful], rows["confidence"][is_doubtful] = TrackStatus.MANUAL.value, 1


def split_root_track(editable: EditableTracks, track: int, frame: int, new_track_id: int | None) -> None:
    """Move the rows from `frame` on to a new track, and divide the laterals between the two."""
    earlier = editable.copy_track_for_editing(track)
    if not (len(earlier.located_frames) and earlier.located_frames[0] < frame <= earlier.located_frames[-1]):
        raise InputError(f"Track {track} must show both before frame {frame} and from it on, so split it elsewhere.")
    new_track_id, later = editable.add_track(new_track_id, editable.hierarchy[track])
    frames = range(frame, len(earlier.rows))
    later.copy_frames_from(earlier, frames)
    later.trim_to_emergence()
    earlier.mark_lost(frames)
    laterals = list_children(editable, track)
    for lateral in laterals:
        if not np.isfinite(editable.get_rows(lateral)["x_px"][:frame]).any():
            editable.hierarchy[lateral] = editable.hierarchy[lateral]._replace(parent=new_track_id)
    assign_nearest_parents(editable, laterals, [track, new_track_id])


def join_root_tracks(editable: EditableTracks, track: int, other: int) -> None:
    """Merge `other` into `track`, with the base of the older track and, from its first scan, the newer one's tip."""
    copies = {track_id: editable.copy_track_for_editing(track_id) for track_id in (track, other)}
    first_frames = {
        track_id: copy.located_frames.min(initial=editable.clip.frames) for track_id, copy in copies.items()
    }
    older, newer = sorted(
        copies, key=lambda track_id: (first_frames[track_id], len(list_ancestors(editable, track_id)))
    )
    joined, continuation, latest_length_px = copies[older].copy(), copies[newer], 0.0
    tolerance_px = compute_overlap_tolerance_px(editable)
    for frame in range(first_frames[newer], len(joined.rows)):
        older_row, newer_row = joined.rows[frame], continuation.rows[frame]
        if np.isfinite(newer_row["x_px"]) and (newer_row["tip_moved"] or not older_row["tip_moved"]):
            joined.copy_frames_from(continuation, [frame])
            proximal, distal = editable.get_centerline(older, frame), joined.centerlines.get(frame)
            if proximal is not None and distal is not None and np.hypot(*(distal[0] - proximal[0])) > tolerance_px:
                joined.replace_centerline(frame, join_polylines(proximal, distal, tolerance_px))
            latest_length_px = joined.rows["length_px"][frame]
        elif older_row["length_px"] < _STALLED_LENGTH_FRACTION * latest_length_px and not older_row["tip_moved"]:
            joined.mark_lost([frame])
    joined.trim_to_emergence()

    hierarchy = editable.hierarchy[newer if newer in list_ancestors(editable, older) else older]
    for lateral in list_children(editable, track, other):
        editable.hierarchy[lateral] = editable.hierarchy[lateral]._replace(parent=track)
    editable.remove_track(other)
    editable.edited_tracks[track], editable.hierarchy[track] = joined, hierarchy
    for lateral in list_children(editable, track):
        set_hierarchy(editable, lateral, editable.hierarchy[lateral]._replace(plant=hierarchy.plant))


def restore_bases_after_swap(
    editable: EditableTracks, previous: EditableTracks, track: int, other: int, frame: int
) -> None:
    """Reconnect two roots to their own bases after their rows and centerlines were swapped from `frame` on."""
    pair = track, other
    if _is_tip_only_swap(previous, track, other, frame):
        tolerance_px = compute_overlap_tolerance_px(editable)
        for track_id in pair:
            edited = editable.edited_tracks[track_id]
            for later_frame, distal in list(edited.centerlines.items()):
                if later_frame >= frame and (proximal := previous.get_centerline(track_id, later_frame)) is not None:
                    edited.replace_centerline(later_frame, join_polylines(proximal, distal, tolerance_px))
    for track_id in pair:
        editable.edited_tracks[track_id].trim_to_emergence()
    assign_nearest_parents(editable, [child for child in list_children(editable, *pair) if child not in pair], pair)


def _is_tip_only_swap(editable: EditableTracks, track: int, other: int, frame: int) -> bool:
    """Return whether the centerlines were confused only beyond a crossing, rather than along their whole length."""
    radius_px = compute_attachment_radius_px(editable)
    final, other_final = (
        editable.get_centerline(track_id, len(editable.get_rows(track_id)) - 1) for track_id in (track, other)
    )
    if final is None or other_final is None or sample_polyline_distances(final, other_final).min() > radius_px:
        return False
    # How much closer a track's earlier centerline is to its own later one than to the other track's.
    base_margin = mean_margin = 0.0
    for track_id, opposite_id in ((track, other), (other, track)):
        if earlier_frames := np.flatnonzero(np.isfinite(editable.get_rows(track_id)["x_px"][:frame])).tolist():
            earlier = editable.get_centerline(track_id, earlier_frames[-1])
            own, opposite = editable.get_centerline(track_id, frame), editable.get_centerline(opposite_id, frame)
            assert earlier is not None and own is not None and opposite is not None
            earlier = editable.transform_between_frames(earlier, earlier_frames[-1], frame)
            base_margin += np.hypot(*(opposite[0] - earlier[0])) - np.hypot(*(own[0] - earlier[0]))
            mean_margin += (
                sample_polyline_distances(earlier, opposite).mean() - sample_polyline_distances(earlier, own).mean()
            )
    return (base_margin if abs(base_margin) > radius_px else mean_margin) >= 0


def add_drawn_root(editable: EditableTracks, correction: AddRoot) -> None:
    """Add a root that grows at a constant rate from its first scan to the drawn one, and then keeps its length.

    The inferred rows are `interpolated`, so metrics exclude them. The first is `doubtful`, as it dates the emergence.
    """
    centerline, drawn_frame = np.array(correction.points, float), correction.frame
    first_frame = drawn_frame if correction.first is None else correction.first
    if first_frame > drawn_frame:
        raise InputError(
            f"A root that shows in frame {drawn_frame} cannot emerge later, in frame {first_frame}; "
            "choose an earlier frame."
        )
    if (length_px := compute_arc_lengths(centerline)[-1]) < compute_overlap_tolerance_px(editable):
        raise InputError(f"A line of {length_px:.1f} px is too short for a root, so draw it from its base to its tip.")
    hierarchy, centerline = _attach_drawn_root(editable, centerline, drawn_frame)
    _, added = editable.add_track(correction.new, hierarchy)
    times = np.array(editable.clip.times_s or range(editable.clip.frames), float)[first_frame : drawn_frame + 1]
    # The root emerged after the scan before its first, so its age starts at one mean interval.
    ages = times - times[0] + (np.ptp(times) / (len(times) - 1) if np.ptp(times) else 1)
    lengths_px = dict(enumerate(ages / ages[-1] * compute_arc_lengths(centerline)[-1], first_frame))
    excluded_frames = editable.unusable_frames.union(editable.original.tracking.unreadable) - {drawn_frame}
    frames = [frame for frame in range(first_frame, len(added.rows)) if frame not in excluded_frames]
    for frame in frames:
        inferred = truncate_polyline(centerline, lengths_px[frame]) if frame < drawn_frame else centerline
        inferred = editable.transform_between_frames(inferred, drawn_frame, frame)
        status = TrackStatus.DOUBTFUL if frame == frames[0] else TrackStatus.INTERPOLATED
        _set_drawn_centerline(added, frame, inferred, status, _INFERRED_TIP_CONFIDENCE)
    _set_drawn_centerline(added, drawn_frame, centerline, TrackStatus.MANUAL, 1)
    added.trim_to_emergence()


def _set_drawn_centerline(
    edited: EditableTrack, frame: int, centerline: np.ndarray, status: TrackStatus, confidence: float
) -> None:
    edited.centerlines[frame] = centerline
    row = *centerline[-1], confidence, compute_arc_lengths(centerline)[-1], status.value
    edited.rows[["x_px", "y_px", "confidence", "length_px", "status"]][frame] = row


def _attach_drawn_root(
    editable: EditableTracks, centerline: np.ndarray, frame: int
) -> tuple[TrackHierarchy, np.ndarray]:
    """Classify a drawn root by the seed or root nearest to its base, and connect its centerline to that if close."""
    base, radius_px = centerline[0], compute_attachment_radius_px(editable)
    axes = collect_emerged_centerlines(editable, frame)
    seeds = {
        plant: editable.transform_between_frames(np.array([[source.x, source.y]]), source.frame, frame)
        for plant, source in enumerate(editable.original.tracking.sources, 1)
    }
    seeds |= {
        editable.hierarchy[track].plant: axis[:1]
        for track, axis in axes.items()
        if editable.hierarchy[track].root_class == RootClass.PRIMARY
    }
    root_distance, parent = _find_nearest_polyline(base, axes)
    seed_distance, plant = _find_nearest_polyline(base, seeds)
    if min(root_distance, seed_distance) > _NEW_PLANT_DISTANCE_FRACTION * max(
        editable.clip.width, editable.clip.height
    ):
        return TrackHierarchy(editable.max_plant_id + 1, RootClass.PRIMARY.value), centerline
    if seed_distance <= root_distance + radius_px / 2:
        has_primary = (plant, RootClass.PRIMARY) in (existing[:2] for existing in editable.hierarchy.values())
        hierarchy = TrackHierarchy(plant, (RootClass.SEMINAL if has_primary else RootClass.PRIMARY).value)
        origin, distance = seeds[plant], seed_distance
    else:
        hierarchy = TrackHierarchy(editable.hierarchy[parent].plant, RootClass.LATERAL.value, parent)
        origin, distance = axes[parent], root_distance
    return hierarchy, connect_to_parent(centerline, origin) if distance <= radius_px else centerline


def _find_nearest_polyline(point: np.ndarray, polylines: dict[int, np.ndarray]) -> tuple[float, int]:
    """Return the distance to the nearest of `polylines` and its key. The distance is infinite if there is none."""
    distances = ((compute_distance_to_polyline(point, polyline), key) for key, polyline in polylines.items())
    return min(distances, default=(np.inf, 0))

"""Correct a root's class and parent.

Length is measured from the seed, or for a lateral from its parent's axis, so centerlines change with the hierarchy.
"""

from collections.abc import Iterable

import numpy as np

from plantweb.editing.editable_tracks import EditableTracks, TrackHierarchy
from plantweb.errors import InputError
from plantweb.geometry.junctions import connect_to_parent, find_branch_point
from plantweb.geometry.polyline import (
    compute_arc_lengths,
    compute_distance_to_polyline,
    find_nearest_on_polyline,
    trim_polyline_start,
    truncate_polyline,
)
from plantweb.model.tracks import RootClass

# Fractions of the image's long side, with a minimum in pixels for small images.
_OVERLAP_TOLERANCE_FRACTION, _MIN_OVERLAP_TOLERANCE_PX = 0.001, 2
_ATTACHMENT_RADIUS_FRACTION, _MIN_ATTACHMENT_RADIUS_PX = 0.015, 10

# Pairs of a track and its centerline, and their bounding boxes: (tracks, minimum and maximum, x and y).
type _BoundedCenterlines = tuple[list[tuple[int, np.ndarray]], np.ndarray]


def compute_overlap_tolerance_px(editable: EditableTracks) -> float:
    """Return the maximum distance between two centerlines of the same root."""
    return max(_OVERLAP_TOLERANCE_FRACTION * max(editable.clip.width, editable.clip.height), _MIN_OVERLAP_TOLERANCE_PX)


def compute_attachment_radius_px(editable: EditableTracks) -> float:
    """Return the maximum distance from a tracked or drawn root's base to its parent."""
    return max(_ATTACHMENT_RADIUS_FRACTION * max(editable.clip.width, editable.clip.height), _MIN_ATTACHMENT_RADIUS_PX)


def list_ancestors(editable: EditableTracks, track: int) -> list[int]:
    """Return the ancestors of `track`, parent first. Stops at a cycle, which an edited table may contain."""
    lineage = [track]
    while (
        (parent := editable.hierarchy[lineage[-1]].parent) is not None
        and parent in editable.hierarchy
        and parent not in lineage
    ):
        lineage.append(parent)
    return lineage[1:]


def list_children(editable: EditableTracks, *parents: int) -> list[int]:
    """Return the tracks whose parent is one of `parents`."""
    return [track for track, hierarchy in editable.hierarchy.items() if hierarchy.parent in parents]


def set_hierarchy(editable: EditableTracks, track: int, hierarchy: TrackHierarchy) -> None:
    """Set a track's plant, class and parent. If the plant changes, its descendants move with it."""
    previous, editable.hierarchy[track] = editable.hierarchy[track], hierarchy
    if previous.plant != hierarchy.plant:
        for descendant in [track_id for track_id in editable.hierarchy if track in list_ancestors(editable, track_id)]:
            editable.hierarchy[descendant] = editable.hierarchy[descendant]._replace(plant=hierarchy.plant)


def assign_nearest_parents(editable: EditableTracks, laterals: Iterable[int], parents: Iterable[int]) -> None:
    """Assign each lateral to whichever of `parents` is nearest to its base. A near tie keeps the current parent."""
    parents, centerlines_by_frame = list(parents), {}
    radius_px, tolerance_px = compute_attachment_radius_px(editable), compute_overlap_tolerance_px(editable)
    for lateral in laterals:
        hierarchy, frame = editable.hierarchy[lateral], _find_last_located_frame(editable, lateral)
        distances = {hierarchy.parent if hierarchy.parent in editable.hierarchy else None: radius_px}
        if (centerline := editable.get_centerline(lateral, frame)) is not None:
            if frame not in centerlines_by_frame:
                centerlines_by_frame[frame] = _collect_bounded_centerlines(editable, parents, frame)
            for parent, axis in _select_nearby_centerlines(centerlines_by_frame[frame], centerline[0], radius_px):
                if not _is_in_subtree(editable, parent, lateral):
                    bonus_px = tolerance_px if parent == hierarchy.parent else 0
                    distances[parent] = compute_distance_to_polyline(centerline[0], axis) - bonus_px
        nearest = min(distances, key=distances.__getitem__)
        plant = hierarchy.plant if nearest is None else editable.hierarchy[nearest].plant
        set_hierarchy(editable, lateral, hierarchy._replace(parent=nearest, plant=plant))


def remove_track_and_reparent_laterals(editable: EditableTracks, track: int) -> None:
    """Remove `track`, and assign its laterals to a root that passes their bases, such as one that it duplicated."""
    candidates = [track_id for track_id in editable.hierarchy if not _is_in_subtree(editable, track_id, track)]
    editable.remove_track(track)
    assign_nearest_parents(editable, list_children(editable, track), candidates)


def set_root_parent(editable: EditableTracks, track: int, parent: int) -> None:
    """Make `track` a lateral of `parent`, and cut its centerlines at the branch point."""
    if _is_in_subtree(editable, parent, track):
        raise InputError(f"Track {track} cannot grow from itself or from one of its own laterals; choose another root.")
    if editable.hierarchy[track][1:] == (RootClass.LATERAL, parent):
        raise InputError(f"Track {track} is a lateral of track {parent} already.")
    set_hierarchy(editable, track, TrackHierarchy(editable.hierarchy[parent].plant, RootClass.LATERAL.value, parent))
    if (branch_px := _find_track_branch_point(editable, track, parent)) is None:
        return
    edited = editable.copy_track_for_editing(track)
    for frame, centerline in list(edited.centerlines.items()):
        has_branched = compute_arc_lengths(centerline)[-1] > branch_px
        if has_branched and (axis := editable.get_centerline(parent, frame)) is not None:
            edited.replace_centerline(frame, connect_to_parent(trim_polyline_start(centerline, branch_px), axis))
        elif edited.rows["tip_moved"][frame]:
            del edited.centerlines[frame]
        else:  # the tip was still on the parent
            edited.mark_lost([frame])
    edited.trim_to_emergence()
    assign_nearest_parents(editable, list_children(editable, track), [track, parent])


def set_root_class(editable: EditableTracks, track: int, root_class: str) -> None:
    """Set a root's class. A new lateral gets an inferred parent, and a former lateral is extended to the seed."""
    hierarchy = editable.hierarchy[track]
    if hierarchy.root_class == root_class:
        raise InputError(f"Track {track} is a {root_class} root already.")
    if root_class == RootClass.LATERAL:
        set_root_parent(editable, track, _infer_parent(editable, track))
        return
    if ancestors := list_ancestors(editable, track):
        edited = editable.copy_track_for_editing(track)
        for frame, centerline in list(edited.centerlines.items()):
            for ancestor in ancestors:
                if (axis := editable.get_centerline(ancestor, frame)) is not None:
                    branch_px = find_nearest_on_polyline(centerline[:1], axis)[1][0]
                    centerline = np.vstack([truncate_polyline(axis, branch_px), centerline])
            edited.replace_centerline(frame, centerline)
    if root_class == RootClass.PRIMARY:
        _convert_other_primaries_to_seminal(editable, track)
    editable.hierarchy[track] = TrackHierarchy(hierarchy.plant, str(root_class))


def _is_in_subtree(editable: EditableTracks, track: int, subtree_root: int) -> bool:
    return subtree_root in (track, *list_ancestors(editable, track))


def _find_last_located_frame(editable: EditableTracks, track: int) -> int:
    return int(np.flatnonzero(np.isfinite(editable.get_rows(track)["x_px"])).max(initial=0))


def _collect_bounded_centerlines(editable: EditableTracks, tracks: list[int], frame: int) -> _BoundedCenterlines:
    axes = [(track, axis) for track in tracks if (axis := editable.get_centerline(track, frame)) is not None]
    return axes, np.array([(axis.min(axis=0), axis.max(axis=0)) for _, axis in axes]).reshape(-1, 2, 2)


def _select_nearby_centerlines(
    bounded: _BoundedCenterlines, point: np.ndarray, margin_px: float
) -> list[tuple[int, np.ndarray]]:
    centerlines, boxes = bounded
    is_nearby = ((boxes[:, 0] - margin_px <= point) & (point <= boxes[:, 1] + margin_px)).all(axis=1)
    return [centerlines[index] for index in np.flatnonzero(is_nearby)]


def _find_track_branch_point(editable: EditableTracks, track: int, parent: int) -> float | None:
    frame = _find_last_located_frame(editable, track)
    centerline, axis = editable.get_centerline(track, frame), editable.get_centerline(parent, frame)
    if centerline is None or axis is None:
        return None
    tolerance_px, radius_px = compute_overlap_tolerance_px(editable), compute_attachment_radius_px(editable)
    return find_branch_point(centerline, axis, tolerance_px, radius_px)


def _convert_other_primaries_to_seminal(editable: EditableTracks, track: int) -> None:
    """A plant has at most one primary root in each frame."""
    is_located = np.isfinite(editable.get_rows(track)["x_px"])
    for track_id, hierarchy in editable.hierarchy.items():
        if (
            hierarchy[:2] == (editable.hierarchy[track].plant, RootClass.PRIMARY)
            and np.isfinite(editable.get_rows(track_id)["x_px"][is_located]).any()
        ):
            editable.hierarchy[track_id] = hierarchy._replace(root_class=RootClass.SEMINAL.value)


def _infer_parent(editable: EditableTracks, track: int) -> int:
    """Of the plant's roots near the base, return the one that `track` overlaps longest, favoring the primary."""
    plant, frame = editable.hierarchy[track].plant, _find_last_located_frame(editable, track)
    radius_px = compute_attachment_radius_px(editable)
    candidates = [
        candidate
        for candidate, hierarchy in editable.hierarchy.items()
        if hierarchy.plant == plant and not _is_in_subtree(editable, candidate, track)
    ]
    if not candidates:
        raise InputError(f"Track {track} has no root to grow from, so make another root the primary first.")
    if (centerline := editable.get_centerline(track, frame)) is not None:
        distances = {
            candidate: compute_distance_to_polyline(centerline[0], editable.get_centerline(candidate, frame))
            for candidate in candidates
        }
        max_distance = min(distances.values()) + radius_px
        candidates = [candidate for candidate in candidates if distances[candidate] <= max_distance]

    def score_candidate(candidate: int) -> float:
        bonus_px = radius_px if editable.hierarchy[candidate].root_class == RootClass.PRIMARY else 0
        return (_find_track_branch_point(editable, track, candidate) or 0) + bonus_px

    return max(candidates, key=score_candidate)

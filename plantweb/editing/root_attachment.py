"""Infer the plant and parent of a traced root, and update the roots that it duplicates or carries."""

import numpy as np

from plantweb.editing.editable_tracks import EditableTracks, TrackHierarchy
from plantweb.editing.root_hierarchy import (
    assign_nearest_parents,
    compute_attachment_radius_px,
    compute_overlap_tolerance_px,
    list_ancestors,
    list_children,
    remove_track_and_reparent_laterals,
)
from plantweb.geometry.junctions import sample_polyline_distances
from plantweb.geometry.polyline import compute_arc_lengths, compute_distance_to_polyline
from plantweb.model.tracks import RootClass

# A source is marked on the seed or the shoot, so its primary may start this many attachment radii from it.
_SOURCE_RADIUS_FACTOR = 3
# A track duplicates a traced stretch if this fraction of its length overlaps it.
_MIN_DUPLICATE_FRACTION = 0.9
# In overlap tolerances. A young lateral overlaps its parent too, so shorter tracks are never duplicates.
_MIN_DUPLICATE_LENGTH = 5


def attach_traced_root(editable: EditableTracks, base: np.ndarray, frame: int) -> TrackHierarchy:
    """Return the hierarchy of a root that starts at `base` (2,), in the pixels of `frame`."""
    radius_px, tolerance_px = compute_attachment_radius_px(editable), compute_overlap_tolerance_px(editable)
    axes, hierarchies = collect_emerged_centerlines(editable, frame), editable.hierarchy
    primaries = {
        hierarchy.plant: track for track, hierarchy in hierarchies.items() if hierarchy.root_class == RootClass.PRIMARY
    }
    seeds = {
        plant: editable.transform_between_frames(np.array([[source.x, source.y]]), source.frame, frame)[0]
        for plant, source in enumerate(editable.original.tracking.sources, 1)
    }
    seeds |= {plant: axes[track][0] for plant, track in primaries.items() if track in axes}
    seed_distance_px, plant = min(
        ((np.hypot(*(seed - base)), plant) for plant, seed in seeds.items()), default=(np.inf, 0)
    )
    if plant not in primaries and seed_distance_px <= radius_px:
        return TrackHierarchy(plant, RootClass.PRIMARY.value)
    distances_px = {track: compute_distance_to_polyline(base, axis) for track, axis in axes.items()}
    # Laterals start on their parent's axis, so a near tie between a root and its lateral goes to the root.
    parent = min(
        (track for track, distance_px in distances_px.items() if distance_px <= radius_px),
        key=lambda track: distances_px[track] + tolerance_px * len(list_ancestors(editable, track)),
        default=None,
    )
    # A dicot has no seminal roots, but it has laterals just below the seed.
    has_seminals = any(hierarchy.root_class == RootClass.SEMINAL for hierarchy in hierarchies.values())
    if parent is not None and not (has_seminals and seed_distance_px <= distances_px[parent] + radius_px / 2):
        return TrackHierarchy(hierarchies[parent].plant, RootClass.LATERAL.value, parent)
    if seed_distance_px > _SOURCE_RADIUS_FACTOR * radius_px or (plant in primaries and not has_seminals):
        return TrackHierarchy(editable.max_plant_id + 1, RootClass.PRIMARY.value)
    return TrackHierarchy(plant, (RootClass.SEMINAL if plant in primaries else RootClass.PRIMARY).value)


def absorb_neighbors(editable: EditableTracks, track: int, stretch: np.ndarray, frame: int) -> None:
    """Remove the tracks that duplicate the newly traced `stretch` of `track`, and adopt the laterals that start on it.

    A primary root and the ancestors of `track` are never removed.
    """
    tolerance_px, radius_px = compute_overlap_tolerance_px(editable), compute_attachment_radius_px(editable)
    protected = {track, *list_ancestors(editable, track)}
    for other, axis in collect_nearby_centerlines(editable, stretch, frame).items():
        hierarchy = editable.hierarchy[other]
        if other in protected or hierarchy.root_class == RootClass.PRIMARY:
            continue
        distances_px = sample_polyline_distances(axis, stretch)
        # A lost root's centerline comes from an earlier scan, where the comparison has no registration error.
        last_frame = int(np.flatnonzero(np.isfinite(editable.get_rows(other)["x_px"][: frame + 1]))[-1])
        if last_frame < frame and np.isfinite(editable.get_rows(track)["x_px"][last_frame]):
            lost_axis, traced_axis = (editable.get_centerline(root, last_frame) for root in (other, track))
            assert lost_axis is not None and traced_axis is not None
            distances_px = min(distances_px, sample_polyline_distances(lost_axis, traced_axis), key=np.mean)
        is_overlapping = np.mean(distances_px <= tolerance_px) >= _MIN_DUPLICATE_FRACTION
        if is_overlapping and compute_arc_lengths(axis)[-1] >= _MIN_DUPLICATE_LENGTH * tolerance_px:
            remove_track_and_reparent_laterals(editable, other)
        elif hierarchy.root_class == RootClass.LATERAL and distances_px[0] <= radius_px:
            parents = [parent for parent in (track, hierarchy.parent) if parent in editable.hierarchy]
            assign_nearest_parents(editable, [other], parents)


def reassign_detached_laterals(editable: EditableTracks, previous: EditableTracks, track: int, frame: int) -> None:
    """Assign each lateral that started on a part of `track` that only `previous` has to the root nearest its base."""
    tolerance_px = compute_overlap_tolerance_px(editable)
    old_axis, new_axis = previous.get_centerline(track, frame), editable.get_centerline(track, frame)
    detached = [
        lateral
        for lateral in list_children(editable, track)
        if (axis := editable.get_centerline(lateral, frame)) is not None
        and compute_distance_to_polyline(axis[0], new_axis)
        > compute_distance_to_polyline(axis[0], old_axis) + tolerance_px
    ]
    assign_nearest_parents(editable, detached, [other for other in editable.hierarchy if other not in detached])


def collect_nearby_centerlines(editable: EditableTracks, polyline: np.ndarray, frame: int) -> dict[int, np.ndarray]:
    """Return the emerged centerlines whose bounding boxes come within the attachment radius of that of `polyline`."""
    radius_px = compute_attachment_radius_px(editable)
    min_corner, max_corner = polyline.min(axis=0) - radius_px, polyline.max(axis=0) + radius_px
    return {
        track: axis
        for track, axis in collect_emerged_centerlines(editable, frame).items()
        if (min_corner <= axis.max(axis=0)).all() and (axis.min(axis=0) <= max_corner).all()
    }


def collect_emerged_centerlines(editable: EditableTracks, frame: int) -> dict[int, np.ndarray]:
    """Return the centerline in `frame` of each root that was located in that scan or an earlier one."""
    emerged = (
        track for track in editable.hierarchy if np.isfinite(editable.get_rows(track)["x_px"][: frame + 1]).any()
    )
    return {track: axis for track in emerged if (axis := editable.get_centerline(track, frame)) is not None}

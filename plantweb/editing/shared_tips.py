"""Shorten a traced root in the scans in which what was found along its path is another root."""

import numpy as np

from plantweb.editing.editable_tracks import EditableTracks
from plantweb.editing.root_attachment import collect_nearby_centerlines
from plantweb.editing.root_hierarchy import compute_overlap_tolerance_px
from plantweb.geometry.polyline import (
    compute_arc_lengths,
    find_nearest_on_polyline,
    interpolate_polyline,
    truncate_polyline,
)
from plantweb.model.tracks import MIN_TRACKED_CONFIDENCE, TrackStatus

# In overlap tolerances. A shorter overlap is a crossing.
_MIN_RUN_LENGTH = 3


def trim_shared_tips(editable: EditableTracks, track: int, frame: int) -> None:
    """Cut the distal part that lies along other roots from each centerline of `track` before `frame`.

    Only `tracked` rows are compared, since their number is bounded. The cut length is interpolated for the others.
    """
    edited = editable.copy_track_for_editing(track)
    neighbors = collect_nearby_centerlines(editable, edited.centerlines[frame], frame).keys() - {track}
    located_masks = {other: np.isfinite(editable.get_rows(other)["x_px"]) for other in neighbors}
    tolerance_px = compute_overlap_tolerance_px(editable)
    shared_lengths_px = {}
    for scan in np.flatnonzero(edited.rows["status"][:frame] == TrackStatus.TRACKED.value).tolist():
        axes = [editable.get_centerline(other, scan) for other, is_located in located_masks.items() if is_located[scan]]
        shared_lengths_px[scan] = _measure_shared_tip(edited.centerlines[scan], axes, tolerance_px)
    shared_lengths_px[frame] = 0.0
    has_emerged = False
    for scan in sorted(scan for scan in edited.centerlines if scan < frame):
        shared_px = np.interp(scan, list(shared_lengths_px), list(shared_lengths_px.values()))
        row, centerline = edited.rows[scan], edited.centerlines[scan]
        length_px = compute_arc_lengths(centerline)[-1] - shared_px
        if shared_px and length_px < tolerance_px and not has_emerged:
            edited.mark_lost([scan])
            continue
        if shared_px and length_px >= tolerance_px:
            edited.replace_centerline(scan, truncate_polyline(centerline, length_px))
            row["x_px"], row["y_px"] = edited.centerlines[scan][-1]
        if shared_px and (row["status"] == TrackStatus.TRACKED.value or not has_emerged):
            row["status"], row["confidence"] = TrackStatus.DOUBTFUL.value, MIN_TRACKED_CONFIDENCE / 2
        has_emerged = True
    edited.trim_to_emergence()


def _measure_shared_tip(centerline: np.ndarray, axes: list[np.ndarray | None], tolerance_px: float) -> float:
    """Return the length of the distal part of `centerline` that lies within `tolerance_px` of any of `axes`."""
    length_px = compute_arc_lengths(centerline)[-1]
    distances_from_tip_px = np.linspace(0, length_px, int(2 * length_px / tolerance_px) + 2)
    points = interpolate_polyline(centerline, length_px - distances_from_tip_px)
    is_shared = np.zeros(len(points), bool)
    for axis in axes:
        if axis is not None:
            is_shared |= find_nearest_on_polyline(points, axis)[0] <= tolerance_px
    if is_shared.all():
        return float(length_px)
    # The cut that leaves the fewest shared samples and removes the fewest others.
    gains = np.cumsum(np.where(is_shared, 1, -2))
    shared_px = float(distances_from_tip_px[gains.argmax()])
    return shared_px if gains.max() > 0 and shared_px >= _MIN_RUN_LENGTH * tolerance_px else 0.0

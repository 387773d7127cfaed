"""Apply `TraceRoot` and `RedrawRoot`: merge the centerlines that a worker traced into the tracks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plantweb.corrections import RedrawRoot, RootPart, TraceRoot
from plantweb.editing.editable_tracks import EditableTrack, EditableTracks, OriginalTracks
from plantweb.editing.root_attachment import absorb_neighbors, attach_traced_root, reassign_detached_laterals
from plantweb.editing.root_hierarchy import (
    assign_nearest_parents,
    compute_attachment_radius_px,
    compute_overlap_tolerance_px,
)
from plantweb.editing.shared_tips import trim_shared_tips
from plantweb.errors import InputError
from plantweb.geometry.junctions import connect_to_parent, sample_polyline_distances, splice_polyline
from plantweb.geometry.polyline import (
    compute_arc_lengths,
    compute_distance_to_polyline,
    find_nearest_on_polyline,
    trim_polyline_start,
    truncate_polyline,
)
from plantweb.model.tracks import RootClass, TrackStatus

# Centerlines of different scans are compared with this multiple of the overlap tolerance, for registration errors.
_CROSS_SCAN_TOLERANCE_FACTOR = 3
# A traced length that exceeds the tracker's by less than this fraction does not replace it.
_LENGTH_TOLERANCE_FRACTION = 0.05
_UNCONFIRMED_CONFIDENCE = 0.3  # of a centerline that no image has confirmed; below `MIN_TRACKED_CONFIDENCE`


class _TracedRow(NamedTuple):
    """A root in one scan, in that scan's pixels."""

    centerline: np.ndarray
    status: str
    confidence: float


def add_traced_root(editable: EditableTracks, correction: TraceRoot) -> None:
    """Add a root with the traced centerline of each scan, in the plant and on the parent at which it starts."""
    traced_rows = _read_traced_rows(editable, correction, None)
    reference = traced_rows[correction.frame].centerline
    hierarchy = attach_traced_root(editable, reference[0], correction.frame)
    track, added = editable.add_track(correction.new, hierarchy)
    for frame, traced in traced_rows.items():
        _set_row(added, frame, _connect_base(editable, track, frame, traced))
    added.rows["is_manual"][correction.frame] = True
    added.trim_to_emergence()
    if traced_rows[correction.frame].status == TrackStatus.MANUAL:
        absorb_neighbors(editable, track, reference, correction.frame)
        if hierarchy.root_class != RootClass.PRIMARY:  # which is older than any root beside it
            trim_shared_tips(editable, track, correction.frame)


def redraw_root(editable: EditableTracks, correction: RedrawRoot) -> None:
    """Replace a part of a root in the corrected scan, and in each other scan in which the root reaches that part."""
    previous, track, frame, part = editable.copy(), correction.track, correction.frame, RootPart(correction.part)
    tracked = previous.get_centerline(track, frame)
    traced_rows = _read_traced_rows(editable, correction, tracked)
    reference, edited = traced_rows[frame], editable.copy_track_for_editing(track)
    tolerance_px = _CROSS_SCAN_TOLERANCE_FACTOR * compute_overlap_tolerance_px(editable)
    ends = np.array(correction.points, float)[[0, -1]]
    is_shortened = not part.retains_tip and tracked is not None and _passes_beyond(tracked, ends[1], tolerance_px)
    stretch = _extract_stretch(reference.centerline, ends, part)
    is_traced = reference.status == TrackStatus.MANUAL

    _set_row(edited, frame, reference)
    edited.rows["is_manual"][frame] |= not part.retains_tip
    if not part.retains_base and editable.hierarchy[track].root_class == RootClass.LATERAL:
        assign_nearest_parents(editable, [track], editable.hierarchy)
    for other_frame in range(editable.clip.frames) if is_traced else ():
        row, traced = edited.rows[other_frame], traced_rows.get(other_frame)
        is_located = np.isfinite(row["x_px"])
        if other_frame == frame or not (is_located or (traced and not row["is_manual"])):
            continue
        scan = _ScanMerge(
            edited,
            other_frame,
            tracked=previous.get_centerline(track, other_frame) if is_located else None,
            traced=traced if part.retains_base else traced and _connect_base(editable, track, other_frame, traced),
            reference=editable.transform_between_frames(reference.centerline, frame, other_frame),
            stretch=editable.transform_between_frames(stretch, frame, other_frame),
            retains_base=part.retains_base,
            tolerance_px=tolerance_px,
        )
        # In a later scan, the tracker may have followed the root beyond the corrected tip.
        if not ((part.retains_tip or (other_frame > frame and not is_shortened)) and scan.try_splice()):
            scan.replace_if_wrong()
    if not part.retains_base:
        _set_row(edited, frame, _connect_base(editable, track, frame, reference))
    edited.trim_to_emergence()
    if is_traced:
        absorb_neighbors(editable, track, stretch, frame)
        reassign_detached_laterals(editable, previous, track, frame)


@dataclass(frozen=True)
class _ScanMerge:
    """Carries a redrawn stretch to the row `frame` of `edited`. All polylines are in that scan's pixels."""

    edited: EditableTrack
    frame: int
    tracked: np.ndarray | None  # the centerline before the correction
    traced: _TracedRow | None  # what the worker found of `reference` in this scan
    reference: np.ndarray  # the whole corrected centerline, mapped with the camera motion
    stretch: np.ndarray  # the redrawn part of `reference`
    retains_base: bool
    tolerance_px: float

    def try_splice(self) -> bool:
        """Replace only the stretch if the tracked centerline passes both its ends, and return whether it does."""
        tracked, traced, stretch = self.tracked, self.traced, self.stretch
        if tracked is None:
            return False
        if traced and self._passes(traced.centerline, stretch[-1]):  # unlike the mapped stretch, this one is snapped
            part = RootPart.MIDDLE if self.retains_base else RootPart.BASE
            stretch = _extract_stretch(traced.centerline, stretch[[0, -1]], part)
        if not (self._passes(tracked, stretch[-1]) and (not self.retains_base or self._passes(tracked, stretch[0]))):
            return False
        row = self.edited.rows[self.frame]
        centerline = splice_polyline(tracked, stretch, retains_base=self.retains_base, retains_tip=True)
        spliced = _TracedRow(centerline, row["status"], row["confidence"])
        if traced and (spliced.status, traced.status) == (TrackStatus.DOUBTFUL, TrackStatus.TRACKED):
            is_same_tip = np.hypot(*(traced.centerline[-1] - centerline[-1])) <= self.tolerance_px
            spliced = traced._replace(centerline=centerline) if is_same_tip else spliced
        _set_row(self.edited, self.frame, spliced)
        return True

    def replace_if_wrong(self) -> None:
        """Take the traced row, unless the user has set this one or the correction does not contradict it."""
        tracked, traced = self.tracked, self.traced
        if self.edited.rows["is_manual"][self.frame]:
            return
        start_px = find_nearest_on_polyline(self.stretch[:1], self.reference)[1][0]
        traced_length_px = compute_arc_lengths(traced.centerline)[-1] if traced else 0
        reaches_stretch = traced_length_px > start_px + (self.tolerance_px if self.retains_base else 0)
        if tracked is None:
            if traced and (reaches_stretch or self.edited.rows["status"][self.frame]):
                _set_row(self.edited, self.frame, traced)
            return
        if sample_polyline_distances(tracked, self.reference).max() <= self.tolerance_px:
            min_gain_px = max(self.tolerance_px, _LENGTH_TOLERANCE_FRACTION * traced_length_px)
            if not reaches_stretch or traced_length_px < compute_arc_lengths(tracked)[-1] + min_gain_px:
                return
        if traced and reaches_stretch:
            _set_row(self.edited, self.frame, traced)
        elif not self.retains_base:
            self.edited.mark_lost([self.frame])
        elif _passes_beyond(tracked, self.stretch[0], self.tolerance_px):
            # The tracker took the wrong turn here too, and the image shows nothing of the right one.
            proximal = splice_polyline(tracked, self.stretch[:1], retains_base=True, retains_tip=False)
            _set_row(self.edited, self.frame, _TracedRow(proximal, TrackStatus.DOUBTFUL, _UNCONFIRMED_CONFIDENCE))

    def _passes(self, polyline: np.ndarray, point: np.ndarray) -> bool:
        return compute_distance_to_polyline(point, polyline) <= self.tolerance_px


def _passes_beyond(polyline: np.ndarray, point: np.ndarray, tolerance_px: float) -> bool:
    """Return whether `polyline` passes `point` and continues after it."""
    (distance_px,), (arc_length_px,) = find_nearest_on_polyline(point[None], polyline)
    return bool(distance_px <= tolerance_px < compute_arc_lengths(polyline)[-1] - arc_length_px)


def _extract_stretch(centerline: np.ndarray, ends: np.ndarray, part: RootPart) -> np.ndarray:
    """Return `centerline` between the points nearest to `ends` (2, 2), or up to its own end where `part` has that."""
    start_px, end_px = np.sort(find_nearest_on_polyline(ends, centerline)[1])
    stretch = truncate_polyline(centerline, end_px) if part.retains_tip else centerline
    return trim_polyline_start(stretch, start_px) if part.retains_base else stretch


def _read_traced_rows(
    editable: EditableTracks, correction: TraceRoot | RedrawRoot, tracked: np.ndarray | None
) -> dict[int, _TracedRow]:
    """Return the worker's rows by frame. Without those, return one doubtful row with straight lines through the points.

    `tracked` is the centerline of which the correction redraws a part.
    """
    straight = np.array(correction.points, float)
    if isinstance(correction, RedrawRoot) and tracked is not None:
        part = RootPart(correction.part)
        straight = splice_polyline(tracked, straight, retains_base=part.retains_base, retains_tip=part.retains_tip)
    traced_rows = {}
    if correction.followed:
        centerlines = OriginalTracks(correction.followed).centerline_index.get_centerlines(1)
        excluded_frames = editable.unusable_frames.union(editable.original.tracking.unreadable) - {correction.frame}
        traced_rows = {
            frame: _TracedRow(centerlines[frame], status, confidence)
            for frame, status, confidence in correction.followed.table[["frame", "status", "confidence"]].to_numpy()
            if frame in centerlines and frame not in excluded_frames and np.isfinite(centerlines[frame]).all()
        }
    if correction.frame in traced_rows:
        return traced_rows
    if (length_px := compute_arc_lengths(straight)[-1]) < compute_overlap_tolerance_px(editable):
        raise InputError(f"That leaves a root of only {length_px:.1f} px, so mark its tip further from its base.")
    return {correction.frame: _TracedRow(straight, TrackStatus.DOUBTFUL, _UNCONFIRMED_CONFIDENCE)}


def _connect_base(editable: EditableTracks, track: int, frame: int, traced: _TracedRow) -> _TracedRow:
    """Return `traced` with a centerline that starts on the axis of the parent of `track`, if that is near."""
    parent = editable.hierarchy[track].parent
    axis = editable.get_centerline(parent, frame) if parent in editable.hierarchy else None
    distance_px = compute_distance_to_polyline(traced.centerline[0], axis)
    if axis is None or distance_px > compute_attachment_radius_px(editable):
        return traced
    return traced._replace(centerline=connect_to_parent(traced.centerline, axis))


def _set_row(edited: EditableTrack, frame: int, traced: _TracedRow) -> None:
    centerline = edited.centerlines[frame] = traced.centerline
    values = *centerline[-1], traced.confidence, compute_arc_lengths(centerline)[-1], str(traced.status), False
    edited.rows[["x_px", "y_px", "confidence", "length_px", "status", "tip_moved"]][frame] = values

"""A copy-on-write view of a tracking result: only the tracks that a correction changes are copied from its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plantweb.editing.drawn_stems import merge_bases, propagate_drawn_stems
from plantweb.errors import InputError
from plantweb.geometry.polyline import compute_arc_lengths, move_polyline_end
from plantweb.geometry.transforms import to_frame_px, to_stabilized_px
from plantweb.model.centerlines import CenterlineIndex
from plantweb.model.findings import Finding, lower_statuses
from plantweb.model.recording import Clip
from plantweb.model.tracks import Point, Tracking, TrackStatus

IMAGE_POSITION_COLUMNS = ["x_px", "y_px"]
_NUMERIC_FIELDS = [*IMAGE_POSITION_COLUMNS, "confidence", "length_px", "diameter_px"]
_FLAG_FIELDS = [
    # The centerline and length are still the tracker's, and are bent to the tip on reading, so that a misplaced
    # tip that is moved again leaves no kink.
    "tip_moved",
    "is_manual",  # the user set this row, so retracking keeps it
    "segment_start",  # a correction applies from this frame on
]
_ROW_DTYPE = np.dtype(
    [
        *((name, float) for name in _NUMERIC_FIELDS),
        ("status", "U12"),
        *((name, bool) for name in _FLAG_FIELDS),
        ("retracking_number", np.int32),  # of the retracking that gave this row, from 1; or 0
    ]
)
ABSENT_ROW = np.array((*[np.nan] * len(_NUMERIC_FIELDS), "", False, False, False, 0), _ROW_DTYPE)
LOST_ROW = np.array((np.nan, np.nan, 0, np.nan, np.nan, TrackStatus.LOST.value, False, False, False, 0), _ROW_DTYPE)
# A moved tip in a frame without a verified stem takes the stem of a frame at most this far away.
_MAX_STEM_GAP_FRAMES = 2


class TrackHierarchy(NamedTuple):
    """A track's plant and, for a root, its class and parent track."""

    plant: int  # for a shoot, its track ID
    root_class: str = ""
    parent: int | None = None


@dataclass(eq=False)
class EditableTrack:
    """One track: a row for every frame, which may be `ABSENT_ROW`, and its centerlines by frame."""

    rows: np.ndarray
    centerlines: dict[int, np.ndarray]
    drawn_stems: dict[int, np.ndarray] = field(default_factory=dict)  # by frame; propagated on reading

    @property
    def located_frames(self) -> np.ndarray:
        """The frames in which the tip has a position."""
        return np.flatnonzero(np.isfinite(self.rows["x_px"]))

    @property
    def corrected_frames(self) -> np.ndarray:
        """The frames in which a correction has set the tip's position."""
        return np.flatnonzero((self.rows["is_manual"] | self.rows["segment_start"]) & np.isfinite(self.rows["x_px"]))

    def copy(self) -> EditableTrack:
        """Return a copy that shares only the centerline arrays."""
        return EditableTrack(self.rows.copy(), dict(self.centerlines), dict(self.drawn_stems))

    def copy_frames_from(self, source: EditableTrack, frames: Any) -> None:
        """Copy the rows and centerlines of `frames` from `source`."""
        self.mark_lost(frames)
        self.rows[frames] = source.rows[frames]
        self.centerlines |= {
            frame: source.centerlines[frame] for frame in map(int, frames) if frame in source.centerlines
        }

    def mark_lost(self, frames: Any) -> None:
        """Mark `frames` as lost, and drop their centerlines."""
        self.rows[frames] = LOST_ROW
        for frame in frames:
            self.centerlines.pop(frame, None)

    def set_manual_position(self, frame: int, x: float, y: float) -> None:
        """Set the tip in `frame` to the user's position, in that frame's pixels."""
        names = [*IMAGE_POSITION_COLUMNS, "confidence", "status", "tip_moved", "is_manual"]
        self.rows[names][frame] = x, y, 1, TrackStatus.MANUAL.value, True, True

    def get_drawn_base(self, frame: int) -> Point:
        """Return the first vertex of the stem that was drawn in `frame`."""
        x, y = self.drawn_stems[frame][0].tolist()
        return Point(x, y, frame)

    def replace_centerline(self, frame: int, centerline: np.ndarray) -> None:
        """Replace a centerline, and adjust length_px by the change in arc length.

        The length is not recomputed, because the tracker's may be more accurate than its simplified centerline's.
        """
        change = compute_arc_lengths(centerline)[-1] - compute_arc_lengths(self.centerlines[frame])[-1]
        self.rows["length_px"][frame] = np.maximum(self.rows["length_px"][frame] + change, 0)
        self.centerlines[frame] = centerline

    def trim_to_emergence(self) -> None:
        """Remove the rows before a root's first position, and mark later absent rows as lost."""
        self.rows[self.rows["status"] == ""] = LOST_ROW
        self.rows[: self.located_frames[0] if len(self.located_frames) else None] = ABSENT_ROW


class OriginalTracks:
    """An uncorrected tracking result, indexed by track."""

    def __init__(self, tracking: Tracking) -> None:
        self.tracking = tracking

    @cached_property
    def hierarchy(self) -> dict[int, TrackHierarchy]:
        """The hierarchy of each track, as of its last row."""
        table = self.tracking.table
        if "root_class" not in table:
            return {track: TrackHierarchy(track) for track in table.track.unique().tolist()}
        last_rows = (
            table.reindex(columns=["track", *TrackHierarchy._fields])
            .drop_duplicates("track", keep="last")
            .fillna({"plant": 1})
        )
        return {
            int(track): TrackHierarchy(int(plant), str(root_class), None if pd.isna(parent) else int(parent))
            for track, plant, root_class, parent in last_rows.itertuples(index=False)
        }

    @cached_property
    def centerline_index(self) -> CenterlineIndex:
        """The centerlines, in each frame's own pixels."""
        curves = self.tracking.curves
        return CenterlineIndex(
            pd.DataFrame(columns=["track", "frame", *IMAGE_POSITION_COLUMNS]) if curves is None else curves,
            IMAGE_POSITION_COLUMNS,
        )

    @cached_property
    def _columns(self) -> tuple[dict[Any, Any], dict[str, np.ndarray]]:
        table = self.tracking.table
        columns = {name: table[name].to_numpy(float) for name in _NUMERIC_FIELDS if name in table}
        columns |= {"status": table.status.to_numpy(object), "frame": table.frame.to_numpy(int)}
        return table.groupby("track").indices, columns

    def get_rows(self, track: int) -> np.ndarray:
        """Return a new structured array with a row of `track` for every frame."""
        indices_by_track, columns = self._columns
        rows, indices = np.full(len(self.tracking.camera), ABSENT_ROW), indices_by_track[track]
        for name in columns.keys() - {"frame"}:
            rows[name][columns["frame"][indices]] = columns[name][indices]
        return rows

    def extract_track(self, track: int) -> EditableTrack:
        """Return an editable copy of `track`."""
        return EditableTrack(self.get_rows(track), self.centerline_index.get_centerlines(track))


@dataclass(eq=False)
class EditableTracks:
    """A tracking result with corrections applied.

    Copies share their `edited_tracks`, so modify only a track that `copy_track_for_editing` or `add_track` returned.
    """

    original: OriginalTracks
    clip: Clip
    hierarchy: dict[int, TrackHierarchy]  # of every current track
    max_track_id: int  # including removed tracks
    max_plant_id: int
    edited_tracks: dict[int, EditableTrack] = field(default_factory=dict)  # those that differ from the original
    labels: dict[int, dict[str, str]] = field(default_factory=dict)  # by plant
    unusable_frames: frozenset[int] = frozenset()  # frames marked unusable for all tracks
    trim: tuple[int, int] | None = None
    drawn_bases: dict[int, Point] = field(default_factory=dict)  # by track: the base of its latest drawn stem
    retracking_findings: tuple[tuple[Finding, ...], ...] = ()  # in the order of the rows' retracking_number

    @classmethod
    def from_tracking(cls, tracking: Tracking, clip: Clip) -> EditableTracks:
        """Wrap an uncorrected `tracking`, with the rows that a quality warning covers marked as doubtful."""
        table = lower_statuses(tracking.table, (*clip.findings, *tracking.findings))
        original = OriginalTracks(tracking if table is tracking.table else replace(tracking, table=table))
        plants = [len(tracking.sources), *(hierarchy.plant for hierarchy in original.hierarchy.values())]
        return cls(original, clip, dict(original.hierarchy), max(original.hierarchy, default=0), max(plants))

    @property
    def is_roots(self) -> bool:
        """Whether the tracks are roots rather than shoots."""
        return "root_class" in self.original.tracking.table

    @property
    def plant_ids(self) -> set[int]:
        """The plants that have a track, and the sources of roots, which include seeds that did not germinate."""
        source_count = len(self.original.tracking.sources) if self.is_roots else 0
        return {*range(1, source_count + 1), *(hierarchy.plant for hierarchy in self.hierarchy.values())}

    def merge_bases(self, marked_bases: Sequence[Point | None]) -> tuple[Point | None, ...]:
        """Return `marked_bases`, which are in the order of the tracks, with the base of each drawn stem in place."""
        return merge_bases(marked_bases, self.drawn_bases)

    def copy(self) -> EditableTracks:
        """Return a shallow copy, to which a correction can be applied."""
        return replace(
            self, hierarchy=dict(self.hierarchy), edited_tracks=dict(self.edited_tracks), labels=dict(self.labels)
        )

    def find_changed_tracks(self, previous: EditableTracks) -> dict[int, TrackHierarchy]:
        """Return the hierarchy of the tracks that are new or differ from `previous`, which has the same original."""
        return {
            track: hierarchy
            for track, hierarchy in self.hierarchy.items()
            if hierarchy != previous.hierarchy.get(track)
            or self.edited_tracks.get(track) is not previous.edited_tracks.get(track)
        }

    def get_rows(self, track: int) -> np.ndarray:
        """Return a row of `track` for every frame. Callers must not modify the array."""
        return self.edited_tracks[track].rows if track in self.edited_tracks else self.original.get_rows(track)

    def copy_track_for_editing(self, track: int) -> EditableTrack:
        """Replace `track` with a copy that no other instance shares, and return the copy."""
        self.edited_tracks[track] = (
            self.edited_tracks[track].copy() if track in self.edited_tracks else self.original.extract_track(track)
        )
        return self.edited_tracks[track]

    def add_track(self, track_id: int | None, hierarchy: TrackHierarchy | None = None) -> tuple[int, EditableTrack]:
        """Add a track that is lost in every frame, and return its ID (by default the next free one) and the track."""
        track_id = self.max_track_id + 1 if track_id is None else track_id
        if track_id < 1 or track_id in self.hierarchy or track_id in self.original.hierarchy:
            raise InputError(f"The number {track_id} is not free for a new track, so leave the number out.")
        self.hierarchy[track_id] = hierarchy or TrackHierarchy(track_id)
        self.max_track_id = max(self.max_track_id, track_id)
        self.max_plant_id = max(self.max_plant_id, self.hierarchy[track_id].plant)
        self.edited_tracks[track_id] = EditableTrack(np.full(len(self.original.tracking.camera), LOST_ROW), {})
        return track_id, self.edited_tracks[track_id]

    def remove_track(self, track: int) -> None:
        """Remove `track`, without changing its laterals' parent."""
        del self.hierarchy[track]
        self.edited_tracks.pop(track, None)

    def transform_between_frames(self, points: np.ndarray, source_frame: int, target_frame: int) -> np.ndarray:
        """Map stationary `points` (n, 2) from the pixels of `source_frame` to those of `target_frame`."""
        if source_frame == target_frame:
            return points
        source_camera, target_camera = self.original.tracking.camera[[source_frame, target_frame]]
        return to_frame_px(target_camera, to_stabilized_px(source_camera, points))

    def get_centerline(self, track: int, frame: int) -> np.ndarray | None:
        """Return the centerline (n, 2) in the pixels of `frame`, taken from the nearest frame that has one, or None."""
        if track in self.edited_tracks:
            return self._compute_centerline_and_length(self.edited_tracks[track], frame)[0]
        index = self.original.centerline_index
        if (source_frame := index.find_nearest_frame(track, frame)) is None:
            return None
        return self.transform_between_frames(index.get_centerline(track, source_frame), source_frame, frame)

    def _compute_centerline_and_length(self, edited: EditableTrack, frame: int) -> tuple[np.ndarray | None, float]:
        row, centerlines = edited.rows[frame], edited.centerlines
        if not centerlines:
            return None, row["length_px"]
        source_frame = frame if frame in centerlines else min(centerlines, key=lambda key: (abs(key - frame), key))
        centerline = self.transform_between_frames(centerlines[source_frame], source_frame, frame)
        if not row["tip_moved"]:
            return centerline, row["length_px"]
        tip = np.array([row["x_px"], row["y_px"]])
        # Only a result with target kinds has verified stems, and so gaps in which the stem is unknown.
        if self.original.tracking.target_kinds and abs(source_frame - frame) > _MAX_STEM_GAP_FRAMES:
            return None, np.nan
        if not self.is_roots:  # a stem's deflection grows quadratically from 0 at its base
            return centerline + np.linspace(0, 1, len(centerline))[:, None] ** 2 * (tip - centerline[-1]), np.nan
        excess_px = edited.rows["length_px"][source_frame] - compute_arc_lengths(centerlines[source_frame])[-1]
        centerline = move_polyline_end(centerline, tip)
        return centerline, max(compute_arc_lengths(centerline)[-1] + np.nan_to_num(excess_px), 0)

    @cached_property
    def tracking(self) -> Tracking:
        """The corrected result. It is cached, so callers must modify neither it nor this object afterwards."""
        original = self.original.tracking
        if not self.edited_tracks and self.hierarchy == self.original.hierarchy:
            return original
        unedited = [track for track in self.hierarchy if track not in self.edited_tracks]
        tables = [original.table[original.table.track.isin(unedited)]]
        curves = [] if original.curves is None else [original.curves[original.curves.track.isin(unedited)]]
        if self.edited_tracks:
            rows, vertices = self._build_edited_tables()
            tables.append(rows.filter(list(original.table)))
            curves += [vertices] if len(vertices) else []
        table = pd.concat(tables).sort_values(["track", "frame"], ignore_index=True)
        if self.is_roots:
            hierarchy = pd.DataFrame(self.hierarchy.values(), list(self.hierarchy), TrackHierarchy._fields)
            hierarchy = hierarchy.astype({"plant": int, "parent": "Int64"})
            table = table.assign(**{name: table.track.map(column) for name, column in hierarchy.items()})
        return replace(original, table=table, curves=pd.concat(curves, ignore_index=True) if curves else None)

    def _build_edited_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the table of rows and the table of centerline vertices of all `edited_tracks`."""
        all_rows = np.array([edited.rows for edited in self.edited_tracks.values()])
        centerline_frames, centerlines = [], list[np.ndarray]()
        for rows, (track, edited) in zip(all_rows, self.edited_tracks.items(), strict=True):
            by_frame = dict(edited.centerlines)
            for frame in np.flatnonzero(rows["tip_moved"]).tolist():
                centerline, rows["length_px"][frame] = self._compute_centerline_and_length(edited, frame)
                by_frame |= {} if centerline is None else {frame: centerline}
            if edited.drawn_stems:
                # A track without a drawn base of its own has its drawn stems from a swap.
                base = self.drawn_bases.get(track) or edited.get_drawn_base(min(edited.drawn_stems))
                tips_px, camera = np.column_stack([rows["x_px"], rows["y_px"]]), self.original.tracking.camera
                by_frame |= propagate_drawn_stems(edited.drawn_stems, by_frame, tips_px, camera, base)
            centerline_frames.append(sorted(by_frame))
            centerlines += map(by_frame.__getitem__, centerline_frames[-1])
        tracks = np.array(list(self.edited_tracks))
        track_indices, frames = np.nonzero(all_rows["status"] != "")
        table = pd.DataFrame(all_rows[track_indices, frames]).assign(track=tracks[track_indices], frame=frames)
        vertex_counts = np.array([len(centerline) for centerline in centerlines], int)
        keys = {
            "track": tracks.repeat(list(map(len, centerline_frames))).repeat(vertex_counts),
            "frame": np.fromiter(chain(*centerline_frames), np.int64).repeat(vertex_counts),
        }
        x, y = np.concatenate([np.empty((0, 2)), *centerlines]).T
        return table, pd.DataFrame({**keys, "x_px": x, "y_px": y}, copy=False)

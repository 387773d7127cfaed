"""Import a table of points as a recording without images, which is then corrected and measured like any other."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plantweb.corrections import Label
from plantweb.errors import InputError
from plantweb.formats.plant_tracer.reader import MarkerTracks, infer_frame_size, parse_plant_tracer_table
from plantweb.formats.table_reader import RawTable
from plantweb.formats.tracks_table import (
    check_tracks_table_size,
    infer_table_scale,
    parse_table_view,
    parse_tracks_table,
)
from plantweb.limits import get_limits
from plantweb.metrics.columns import BASE_COLUMNS, normalize_tracks_table
from plantweb.model.analysis import format_default_plant_name
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking, TrackStatus

# A backdrop holds every point. No camera or scanner has a longer side, so a point beyond it is a typing error.
MAX_BACKDROP_SIDE_PX = 65_535


@dataclass(frozen=True)
class ImportedTable:
    """A recording made from a table. Its points are translated so that every mark lies on the backdrop."""

    clip: Clip
    setup: Setup
    tracking: Tracking
    labels: tuple[Label, ...]
    ruler: tuple[Point, ...]  # `marker_tracks.ruler`, in backdrop pixels
    marker_tracks: MarkerTracks


def import_points_table(raw_table: RawTable, name: str, sha256: str) -> ImportedTable:
    """Convert a Plant Tracer export, or plantweb's own table of shoots, to a recording."""
    marker_tracks = (
        parse_plant_tracer_table(raw_table)
        if raw_table.is_plant_tracer_export
        else _convert_native_table(parse_tracks_table(raw_table.require_point_columns()))
    )
    rows = marker_tracks.tracks
    track_count, first_frame, frame_count = len(marker_tracks.names), int(rows.frame.min()), int(rows.frame.max()) + 1
    check_tracks_table_size(track_count, frame_count, "The table", "check its frame numbers")

    # Tracked points may lie outside the image, but marks must not, so the backdrop is enlarged to contain them.
    first_rows = rows.dropna(subset="x_px").drop_duplicates("track")
    tips = [Point(row.x_px, row.y_px, row.frame) for row in first_rows.itertuples()]
    marks = [(mark.x, mark.y) for mark in (*tips, *filter(None, marker_tracks.bases), *marker_tracks.ruler)]
    left, top = np.floor(np.min([(0, 0), *marks], axis=0)).tolist()
    right, bottom = np.ceil(np.max([(marker_tracks.width - 1, marker_tracks.height - 1), *marks], axis=0)).tolist()
    width, height = int(right - left) + 1, int(bottom - top) + 1
    if max(width, height) > MAX_BACKDROP_SIDE_PX:
        raise InputError(
            f"The table's points lie more than {MAX_BACKDROP_SIDE_PX:,} px apart, so check them for a slip."
        )
    get_limits().check("pixels", width * height, "The area that the table's points cover", "check them for a slip")

    def translate_mark(mark: Point) -> Point:
        return replace(mark, x=mark.x - left, y=mark.y - top)

    full_index = pd.MultiIndex.from_product([range(1, track_count + 1), range(frame_count)], names=["track", "frame"])
    table = rows.set_index(["track", "frame"]).reindex(full_index, columns=["x_px", "y_px", "confidence", "status"])
    status = (
        table.status.astype(object).fillna(TrackStatus.TRACKED.value).mask(table.x_px.isna(), TrackStatus.LOST.value)
    )
    table = table.assign(x_px=table.x_px - left, y_px=table.y_px - top, status=status.astype(str)).reset_index()

    clip = Clip(
        width,
        height,
        frame_count,
        _interpolate_frame_times_s(rows),
        marker_tracks.end_card_start,
        sha256,
        pictures=False,
        table_start=first_frame,
    )
    setup = Setup(
        name=name,
        tips=tuple(map(translate_mark, tips)),
        bases=tuple(base and translate_mark(base) for base in marker_tracks.bases),
        view=parse_table_view(raw_table) or "side",
        calibration=Calibration(marker_tracks.mm_per_px, marker_tracks.interval_s),
        trim=(first_frame, clip.content_frame_count - 1) if first_frame else None,
    )
    labels = tuple(Label(track, marker) for track, marker in enumerate(marker_tracks.names, 1) if marker)
    camera = (
        marker_tracks.camera_motion.to_affine_matrices(frame_count)
        if marker_tracks.camera_motion
        else np.tile(np.eye(2, 3), (frame_count, 1, 1))
    )
    return ImportedTable(
        clip, setup, Tracking(table, camera), labels, tuple(map(translate_mark, marker_tracks.ruler)), marker_tracks
    )


def _convert_native_table(table: pd.DataFrame) -> MarkerTracks:
    """Convert plantweb's table, using its stabilized positions since it has no images. Tracks are renumbered from 1."""
    if "root_class" in table:
        raise InputError("A table of roots lacks their centre lines, so upload the recording's ZIP from plantweb.")
    mm_per_px, floor_px = infer_table_scale(table)
    tracks = normalize_tracks_table(table, mm_per_px, floor_px)
    tracks = tracks[tracks.groupby("track").x_px.transform("count") > 0]
    if tracks.empty:
        raise InputError("The table has no rows with positions under its header.")
    numbers = tracks.track.unique()
    bases = table.reindex(columns=["track", *BASE_COLUMNS]).groupby("track").first().loc[numbers].to_numpy().tolist()
    width, height = infer_frame_size(tracks.steady_x_px.max(), tracks.steady_y_px.max())
    return MarkerTracks(
        tracks=tracks.assign(
            track=tracks.track.rank(method="dense").astype(int), x_px=tracks.steady_x_px, y_px=tracks.steady_y_px
        ),
        names=tuple(
            "" if number == new_number else format_default_plant_name("shoots", number)
            for new_number, number in enumerate(numbers, 1)
        ),
        bases=tuple(None if np.isnan(x) else Point(x, y) for x, y in bases),
        width=width,
        height=round(floor_px) + 1 if mm_per_px and 0 < floor_px < MAX_BACKDROP_SIDE_PX else height,
        mm_per_px=mm_per_px,
    )


def _interpolate_frame_times_s(rows: pd.DataFrame) -> tuple[float, ...] | None:
    """Return every frame's time in seconds, linearly interpolated where `rows` has none, or None without times."""
    frame_times = rows.reindex(columns=["frame", "time_s"]).dropna().drop_duplicates().sort_values("frame")
    if frame_times.empty:
        return None
    if (conflicts := frame_times.frame.duplicated() | (frame_times.time_s.diff() < 0)).any():
        raise InputError(
            f"The tracks disagree on the time_s of frame {frame_times.frame[conflicts].iloc[0]}, so correct it."
        )
    return tuple(np.interp(np.arange(rows.frame.max() + 1), frame_times.frame, frame_times.time_s).tolist())

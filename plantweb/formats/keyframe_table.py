"""Read a table of keyframes: the points that each shoot's track passes through."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from plantweb.errors import InputError, prefix_input_errors
from plantweb.formats.table_reader import REQUIRED_COLUMNS, RawTable
from plantweb.formats.tracks_table import parse_tracks_table
from plantweb.model.tracks import Point


@dataclass(frozen=True)
class KeyframeTable:
    """The points of each track, in ascending order of the table's track numbers."""

    track_numbers: tuple[int, ...]
    tips: tuple[Point, ...]  # each track's earliest row
    keyframes: tuple[tuple[Point, ...], ...]  # its other rows, by frame
    has_clip_indices: bool  # a tracks.csv counts the retained frames; any other table counts those of the file

    def describe_renumbering(self) -> str | None:
        """Return a remark that maps the table's track numbers to the result's, or None if they are equal."""
        changes = [f"{old} is track {new}" for new, old in enumerate(self.track_numbers, 1) if old != new]
        return f"The keyframes' tracks are numbered from 1 in the results: {', '.join(changes)}." if changes else None


def read_keyframe_table(source: Path | pd.DataFrame) -> KeyframeTable:
    """Read the columns track, frame, x_px and y_px. Rows without a position and exact duplicates are skipped."""
    with prefix_input_errors(source.name if isinstance(source, Path) else "The keyframes"):
        raw_table = RawTable.read_points(source)
        rows = parse_tracks_table(replace(raw_table, table=raw_table.parse_numbers(REQUIRED_COLUMNS).drop_duplicates()))
        points_by_track: dict[int, list[Point]] = {track: [] for track in rows.track.tolist()}
        for track, frame, x, y in rows.dropna()[list(REQUIRED_COLUMNS)].itertuples(index=False):
            points_by_track[track].append(Point(x, y, frame))
        for track, points in points_by_track.items():
            if not points:
                raise InputError(f"Track {track} has no row with x_px and y_px, so give it one or remove its rows.")
    return KeyframeTable(
        tuple(points_by_track),
        tuple(points[0] for points in points_by_track.values()),
        tuple(tuple(points[1:]) for points in points_by_track.values()),
        has_clip_indices="steady_x_px" in raw_table.table,
    )

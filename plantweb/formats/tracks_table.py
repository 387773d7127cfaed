"""Parse and validate tables of tracks and of centerlines."""

from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.formats.table_reader import RawTable
from plantweb.limits import get_limits
from plantweb.metrics.columns import BASE_COLUMNS, POSITION_COLUMNS, TRACK_COLUMNS
from plantweb.metrics.roots.summary import ROOT_SIZE_COLUMNS
from plantweb.model.centerlines import STEADY_COLUMNS
from plantweb.model.tracks import CameraView, RootClass, TrackStatus

_COORDINATE_PAIRS = (["x_px", "y_px"], STEADY_COLUMNS, BASE_COLUMNS)
_NUMERIC_COLUMNS = ("track", "frame", "time_s", "x_mm", "y_mm", "confidence", *POSITION_COLUMNS, *BASE_COLUMNS)
_SIZE_COLUMNS = (*ROOT_SIZE_COLUMNS, *(f"steady_{name}" for name in ROOT_SIZE_COLUMNS))
_ROOT_NUMERIC_COLUMNS = ("plant", "parent", *_SIZE_COLUMNS)
# A scale is accepted if this fraction of the rows agrees with it within this tolerance, which allows for rounding.
_MIN_SCALE_INLIER_FRACTION, _SCALE_TOLERANCE_PX = 0.8, 0.25


def read_tracks(source: Path | pd.DataFrame) -> pd.DataFrame:
    """Read the known columns of a file or DataFrame, validated and sorted. A file's line numbers are the index."""
    return parse_tracks_table(RawTable.read_points(source))


def read_centerlines(path: Path) -> pd.DataFrame:
    """Read a table with a row per centerline point, in file order. Stabilized pixels default to frame pixels."""
    try:
        raw_table = RawTable.read_points(path)
        curves = raw_table.parse_numbers(["track", "frame", *POSITION_COLUMNS]).dropna(how="all")
        curves = curves.assign(
            track=raw_table.parse_nonnegative_integers(curves.track),
            frame=raw_table.parse_nonnegative_integers(curves.frame),
        )
        raw_table.reject_rows(curves.isna().any(axis=1), "has an empty cell")
    except InputError as error:
        raise InputError(f"The centre lines in {path.name} cannot be used. {error}") from error
    return curves.assign(
        steady_x_px=curves.get("steady_x_px", curves.x_px),
        steady_y_px=curves.get("steady_y_px", curves.y_px),
    )


def check_tracks_table_size(track_count: int, frame_count: int, subject: str, advice: str) -> None:
    """Raise `InputError` if a table with a row for each track in each frame would exceed the limits."""
    get_limits().check("tracks", track_count, f"{subject}, with {track_count:,} tracks,", advice)
    get_limits().check("frames", frame_count, f"{subject}, with {frame_count:,} frames,", advice)
    description = f"{subject}, with {track_count:,} tracks in {frame_count:,} frames,"
    get_limits().check("cells", track_count * frame_count * len(TRACK_COLUMNS), description, advice)


def parse_tracks_table(raw_table: RawTable, *, allow_rootless: bool = False) -> pd.DataFrame:
    """Return the result of `parse_points_table`, after checking the limits on tracks and frames.

    With `allow_rootless`, a table of roots may have no rows.
    """
    if allow_rootless and "root_class" in raw_table.table and raw_table.table.empty:
        columns = [
            name for name in (*_NUMERIC_COLUMNS, *_ROOT_NUMERIC_COLUMNS, "root_class") if name in raw_table.table
        ]
        return pd.DataFrame(columns=columns, dtype=float).astype({"track": int, "frame": int, "root_class": str})
    tracks = parse_points_table(raw_table)
    track_count, frame_count = tracks.track.nunique(), tracks.frame.max() - tracks.frame.min() + 1
    get_limits().check("tracks", track_count, f"The table, with {track_count:,} tracks,", "split it")
    get_limits().check("frames", frame_count, f"The table, with {frame_count:,} frames,", "check its frame numbers")
    return tracks


def parse_points_table(raw_table: RawTable) -> pd.DataFrame:
    """Parse, validate and sort the known columns. Any value under root_class makes it a table of roots."""
    has_roots = "root_class" in raw_table.table and raw_table.get_normalized_strings("root_class").notna().any()
    tracks = raw_table.parse_numbers([*_NUMERIC_COLUMNS, *(_ROOT_NUMERIC_COLUMNS if has_roots else ())])
    is_filled = tracks.notna().any(axis=1)
    if "status" in raw_table.table:
        tracks["status"] = raw_table.get_normalized_strings("status")
    tracks = tracks[is_filled]
    if tracks.empty:
        raise InputError("The table has no rows under its header.")
    tracks = tracks.assign(
        track=raw_table.parse_nonnegative_integers(tracks.track),
        frame=raw_table.parse_nonnegative_integers(tracks.frame),
    )
    raw_table.reject_rows(
        tracks.duplicated(["track", "frame"]), "repeats a track and frame, so remove one of the two rows"
    )
    for x, y in _COORDINATE_PAIRS:
        is_missing = tracks.reindex(columns=[x, y]).isna()
        raw_table.reject_rows(is_missing[x] != is_missing[y], f"has only one of {x} and {y}, so give both or neither")
    if "status" in tracks:
        is_valid = tracks.status.isna() | tracks.status.isin([status.value for status in TrackStatus])
        raw_table.reject_rows(~is_valid, f"has a status that is none of {', '.join(TrackStatus)}")
    tracks = tracks.sort_values(["track", "frame"])
    for name in ("time_s", "steady_x_px"):
        if name in tracks and tracks[name].notna().any():
            raw_table.reject_rows(
                tracks[name].isna() & tracks.x_px.notna(), f"has no {name}, so fill it in or remove that column"
            )
    if "time_s" in tracks:
        raw_table.reject_rows(
            tracks.groupby("track").time_s.diff() < 0, "has an earlier time_s than the frame before it"
        )
    return _parse_root_hierarchy(tracks, raw_table) if has_roots else tracks


def _parse_root_hierarchy(tracks: pd.DataFrame, raw_table: RawTable) -> pd.DataFrame:
    """Validate the root columns. A root's plant, class and parent are copied to its rows that lack them."""
    tracks = tracks.assign(root_class=raw_table.get_normalized_strings("root_class"))
    for name in ("plant", "root_class", "parent"):
        if name in tracks:
            tracks[name] = tracks[name].fillna(tracks.groupby("track")[name].transform("last"))
    is_valid = (
        tracks.root_class.isin([name.value for name in RootClass]) | tracks.x_px.isna() & tracks.root_class.isna()
    )
    raw_table.reject_rows(~is_valid, f"has a root_class that is none of {', '.join(RootClass)}")
    if "plant" in tracks and tracks.plant.notna().any():
        raw_table.parse_nonnegative_integers(tracks.plant[tracks.x_px.notna()])
    if "parent" in tracks:
        raw_table.parse_nonnegative_integers(tracks.parent.dropna())
    for name in _SIZE_COLUMNS:
        if name in tracks:
            raw_table.reject_rows(tracks[name] < 0, f"has a negative {name}")
            if (frame_px_column := name.removeprefix("steady_")) in tracks and tracks[name].notna().any():
                is_missing = tracks[name].isna() & tracks[frame_px_column].notna()
                raw_table.reject_rows(is_missing, f"has no {name}, so fill it in or remove that column")
    return tracks


def parse_table_view(raw_table: RawTable) -> CameraView | None:
    """Return the camera view that a table of shoots states in any of its rows, or None."""
    if "view" not in raw_table.table or (views := raw_table.get_normalized_strings("view").dropna()).empty:
        return None
    raw_table.reject_rows(~views.isin(get_args(CameraView)), "has a view that is neither side nor top")
    raw_table.reject_rows(
        views != views.iloc[0], "has another view than the rows above it, so make a table for each view"
    )
    return views.iloc[0]


def infer_table_scale(tracks: pd.DataFrame) -> tuple[float | None, float]:
    """Return the mm per pixel that x_mm implies (None if there is none), and the y in pixels at which y_mm is 0."""
    is_stabilized = "steady_x_px" in tracks and tracks.steady_x_px.notna().any()
    columns = STEADY_COLUMNS if is_stabilized else ["x_px", "y_px"]
    max_y_px = float(np.nan_to_num(tracks[columns[1]].max()))
    x, y, x_mm, y_mm = tracks.reindex(columns=[*columns, "x_mm", "y_mm"]).dropna().to_numpy().T
    if not x.any():
        return None, max_y_px
    # Some points may have been edited, and another tool's millimeters may have any origin.
    scale = np.median(x_mm[x != 0] / x[x != 0])
    is_inlier = np.abs(x * scale - x_mm) <= _SCALE_TOLERANCE_PX * scale
    if is_inlier.mean() < _MIN_SCALE_INLIER_FRACTION and np.ptp(x) > 0:
        scale, origin = np.polyfit(x, x_mm, 1)
        is_inlier = np.abs(x * scale + origin - x_mm) <= _SCALE_TOLERANCE_PX * scale
    if scale <= 0 or is_inlier.mean() < _MIN_SCALE_INLIER_FRACTION:
        raise InputError("x_mm does not follow from x_px at any one scale, so give the scale or remove x_mm.")
    return float(f"{scale:.7g}"), round(float(np.median(y + y_mm / scale)), 2)

"""Load ground truth: labelled clips, tables of tips and RSML tracings."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantweb.errors import InputError, prefix_input_errors
from plantweb.evaluation.rsml_tips import extract_single_frame_tips, extract_time_series_tips
from plantweb.files.paths import PathArgument
from plantweb.formats.rsml.image_matching import (
    find_traced_frame,
    list_rsml_files,
    match_frame_by_file_name,
    match_frame_by_image_name,
)
from plantweb.formats.rsml.reader import read_rsml
from plantweb.formats.table_reader import RawTable
from plantweb.formats.tracks_table import parse_points_table, read_tracks
from plantweb.geometry.transforms import fit_similarity_transform, to_complex_points
from plantweb.media.frames import Frames
from plantweb.model.centerlines import STEADY_COLUMNS
from plantweb.model.tracks import TrackStatus
from plantweb.pipeline.inputs import open_recording_frames
from plantweb.pipeline.run_directory import read_run_metadata

LabeledClipArgument = tuple[PathArgument, PathArgument | pd.DataFrame]


def wrap_read_errors(input_description: str) -> AbstractContextManager[None]:
    """Prefix the block's InputErrors with "In the {input_description}"."""
    return prefix_input_errors(f"In the {input_description}")


def resolve_tracks_source(source: PathArgument | pd.DataFrame) -> Path | pd.DataFrame:
    """Return the path of tracks.csv if `source` is a run's directory, and otherwise `source`."""
    if isinstance(source, pd.DataFrame):
        return source
    return Path(source, "tracks.csv") if Path(source).is_dir() else Path(source)


def select_reliable_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have a position and the status tracked or manual. A missing status counts as tracked."""
    table = table.assign(
        status=table.reindex(columns=["status"]).status.astype(object).fillna(TrackStatus.TRACKED.value)
    )
    return table[table.x_px.notna() & table.status.isin([TrackStatus.TRACKED.value, TrackStatus.MANUAL.value])]


def read_labeled_clips(clips: Iterable[LabeledClipArgument]) -> list[tuple[Path, Frames, pd.DataFrame]]:
    """Return each clip's path, frames and labels, after validating the labels against the frames."""
    return [_read_labeled_clip(path, resolve_tracks_source(labels)) for path, labels in parse_clip_pairs(clips)]


def parse_clip_pairs(clips: Iterable[LabeledClipArgument]) -> list[tuple[Path, Path | pd.DataFrame]]:
    """Return the path of each clip with its labels' table or path."""
    try:
        return [(Path(path), labels if isinstance(labels, pd.DataFrame) else Path(labels)) for path, labels in clips]
    except (TypeError, ValueError) as error:
        raise InputError("Give the clips as a list of pairs, such as [(recording, labels)].") from error


def _read_labeled_clip(path: Path, source: Path | pd.DataFrame) -> tuple[Path, Frames, pd.DataFrame]:
    frames = open_recording_frames(path)
    with wrap_read_errors(f"labels of {path.name}"):
        table = read_tracks(source)
        if "root_class" in table:
            raise InputError("This is a table of roots, so choose one of shoot tips.")
        if (labels := select_reliable_labels(table)).empty:
            raise InputError("No row has a position and is tracked, manual or without a status.")
        check_run_matches_frames(read_run_metadata(source, table)[1], labels, frames)
        inside = labels.x_px.between(-0.5, frames.width - 0.5) & labels.y_px.between(-0.5, frames.height - 0.5)
        if not inside.all():
            x, y = labels.loc[inside.idxmin(), ["x_px", "y_px"]]
            raise InputError(f"The point {x:g},{y:g} lies outside the {frames.width} x {frames.height} px image.")
    return path, frames, labels


def check_run_matches_frames(run_metadata: dict[str, Any], labels: pd.DataFrame, frames: Frames) -> None:
    """Raise InputError if the run had another size or length than `frames`, or `labels` has a frame beyond them."""
    clip_metadata = {"width": frames.width, "height": frames.height, "frames": len(frames)}
    if any(run_metadata.get(key, value) != value for key, value in clip_metadata.items()):
        raise InputError("The run.json beside them tells of another recording, so pair each clip with its own.")
    if labels.frame.max() >= len(frames):
        raise InputError(f"There is no frame {labels.frame.max()}: the clip has frames 0 to {len(frames) - 1}.")


def parse_truth_table(raw_table: RawTable) -> pd.DataFrame:
    """Parse a table of true tips. If its track column is empty throughout, each tip gets its own number."""
    if raw_table.parse_numbers(["track"]).track.isna().all():
        numbers = pd.Series(raw_table.table.index, raw_table.table.index).where(
            raw_table.parse_numbers(["frame"]).frame.notna()
        )
        raw_table = replace(raw_table, table=raw_table.table.assign(track=numbers))
    return parse_points_table(raw_table).join(raw_table.parse_numbers(["scored"]))


def load_rsml_truth(
    path: Path, table: pd.DataFrame, run_metadata: dict[str, Any], frame: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the true tips in an RSML file or a directory of them, and `table` in the same pixel coordinates."""
    names = run_metadata["scans"].file.dropna().to_dict() if "scans" in run_metadata else {}
    first, last = run_metadata.get("kept_frames", (table.frame.min(), table.frame.max()))
    if path.is_dir():
        files = list_rsml_files(path)
        frames = [match_frame_by_file_name(file.name, names) if frame is None else frame for file in files]
        if set(frames) == {None} and len(files) == last - first + 1:
            frames = list(range(first, last + 1))
        return extract_single_frame_tips(
            list(zip(_require_matched_frames(frames, files), (read_rsml(file).roots for file in files), strict=True))
        ), table
    tracing = read_rsml(path)
    roots, named_frame = tracing.roots, match_frame_by_image_name(tracing.image_name, names)
    if frame is None and any(root.frames is not None for root in roots):
        true_tips = extract_time_series_tips(roots)
        if named_frame is None and tracing.image_name and len(true_tips):
            named_frame = true_tips.frame.max()
        return true_tips, _remove_camera_motion(table, named_frame, run_metadata)
    if frame is None:
        frame = find_traced_frame(tracing, path.name, names)
    if roots and frame is None and first < last:
        raise InputError(
            f"{path.name} has no dates and is named after no scan, so give the frame that it shows, {first} to {last}."
        )
    return extract_single_frame_tips([(last if frame is None else frame, roots)]), table


def _remove_camera_motion(table: pd.DataFrame, frame: int | None, run_metadata: dict[str, Any]) -> pd.DataFrame:
    """Return `table` with all positions in the pixels of the file of `frame`, or else in steady pixels."""
    if "steady_x_px" not in table or table.steady_x_px.isna().all():
        return table
    steady, image = (to_complex_points(table[names].to_numpy()) for names in (STEADY_COLUMNS, ["x_px", "y_px"]))
    if (is_fitted := (table.frame == frame).to_numpy() & np.isfinite(steady + image)).any():
        steady = fit_similarity_transform(steady[is_fitted], image[is_fitted])(steady)
        if (scans := run_metadata.get("scans")) is not None and scans.turned[scans.frame == frame].any():
            steady = steady.conj() + 1j * (run_metadata.get("height", 1) - 1)
    return table.assign(x_px=steady.real, y_px=steady.imag)


def _require_matched_frames(frames: Sequence[int | None], files: Sequence[Path]) -> list[int]:
    if None in frames:
        raise InputError(f"{files[frames.index(None)].name} is named after no scan, so give it its scan's name.")
    return [frame for frame in frames if frame is not None]

"""Read the root labels of a user's files: a run's tables, or RSML tracings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from natsort import natsorted

from plantweb.errors import InputError
from plantweb.evaluation.ground_truth import check_run_matches_frames, resolve_tracks_source, wrap_read_errors
from plantweb.formats.rsml.image_matching import (
    RSML_SUFFIXES,
    check_tracing_fits_image,
    find_traced_frame,
    list_rsml_files,
)
from plantweb.formats.rsml.reader import RsmlTracing, read_rsml
from plantweb.formats.tracks_table import read_centerlines, read_tracks
from plantweb.geometry.transforms import to_complex_points
from plantweb.media.file_types import IMAGE_SUFFIXES
from plantweb.media.frames import Frames
from plantweb.model.tracks import TrackStatus
from plantweb.pipeline.inputs import open_recording_frames
from plantweb.pipeline.run_directory import RUN_FILE, has_matching_tips, read_run_metadata
from plantweb.training.labeled_scans import ScanLabels, select_scan_labels

type _NamedTracings = list[tuple[str, RsmlTracing]]  # each with its file name


class LabeledSeries(NamedTuple):
    """The arguments of `snap_scan_labels`."""

    frames: Frames
    labels: list[ScanLabels]
    crop: tuple[int, int, int, int] | None = None


def read_labeled_series(path: Path, source: Path | pd.DataFrame, *, is_rsml_complete: bool) -> LabeledSeries:
    """Pair the recording at `path` with `source`: a run's directory or tracks.csv, or an RSML file or directory."""
    if isinstance(source, pd.DataFrame):
        raise InputError("A table of tips has no centre lines, so give the run's directory or an RSML file instead.")
    frames = open_recording_frames(path, kind="roots")
    with wrap_read_errors(f"labels of {path.name}"):
        is_rsml_directory = source.is_dir() and not any((source / name).exists() for name in (RUN_FILE, "tracks.csv"))
        if not (is_rsml_directory or source.suffix.lower() in RSML_SUFFIXES):
            return _read_run_labels(frames, Path(resolve_tracks_source(source)))
        files = list_rsml_files(source) if is_rsml_directory else [source]
        tracings_by_frame = _group_tracings(files, dict(enumerate(frames.names or ())), len(frames))
        labels = [
            _merge_tracings(frames, frame, tracings, is_rsml_complete) for frame, tracings in tracings_by_frame.items()
        ]
    return LabeledSeries(frames, labels)


def read_traced_directory(directory: Path, *, is_complete: bool) -> list[LabeledSeries]:
    """Pair each RSML file in `directory` with its image there. The images are unrelated, and may differ in size."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a folder, so give the one that holds the images and their RSML files.")
    images = natsorted(path for path in directory.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    names = {index: path.name for index, path in enumerate(images)}
    series = []
    for index, tracings in _group_tracings(list_rsml_files(directory), names, len(images)).items():
        frames = open_recording_frames(images[index])
        series.append(LabeledSeries(frames, [_merge_tracings(frames, 0, tracings, is_complete)]))
    return series


def _read_run_labels(frames: Frames, tracks_path: Path) -> LabeledSeries:
    """The app's downloads are called NAME-tracks.csv and NAME-curves.csv."""
    table = read_tracks(tracks_path)
    if "root_class" not in table:
        raise InputError("This is a table of shoots, so choose one of roots.")
    prefix = tracks_path.name.removesuffix("tracks.csv") if tracks_path.name.endswith("tracks.csv") else ""
    if not (curves_path := tracks_path.with_name(f"{prefix}curves.csv")).is_file():
        raise InputError(f"The centre lines are missing, so put {curves_path.name} beside {tracks_path.name}.")
    curves = read_centerlines(curves_path)
    if not has_matching_tips(table, curves.drop_duplicates(["track", "frame"], keep="last")):
        raise InputError(f"The centre lines in {curves_path.name} do not end at the tips, so export both files again.")
    setup, run_metadata = read_run_metadata(tracks_path, table)
    check_run_matches_frames(run_metadata, table, frames)
    scans = run_metadata.get("scans")
    turned = () if scans is None else scans.frame[scans.turned].tolist()
    status = table.reindex(columns=["status"]).status.astype(object).fillna(TrackStatus.TRACKED.value)
    if not (labels := select_scan_labels(table.assign(status=status), curves, turned)):
        raise InputError("No root has a centre line and is tracked, manual or without a status.")
    return LabeledSeries(frames, labels, setup.crop)


def _group_tracings(files: Sequence[Path], names: Mapping[int, str], image_count: int) -> dict[int, _NamedTracings]:
    """Return the tracings of each image by index. Several files may trace one image, such as one for each plant."""
    tracings_by_index = defaultdict[int, _NamedTracings](list)
    for file in files:
        tracing = read_rsml(file)
        index = 0 if image_count == 1 else find_traced_frame(tracing, file.name, names)
        if index is None:
            raise InputError(f"{file.name} is named after no image and names none, so give it its image's name.")
        tracings_by_index[index].append((file.name, tracing))
    return dict(sorted(tracings_by_index.items()))


def _merge_tracings(frames: Frames, frame: int, tracings: _NamedTracings, is_complete: bool) -> ScanLabels:
    for file_name, tracing in tracings:
        check_tracing_fits_image(tracing, file_name, (frames.width, frames.height))
    roots = (root for _, tracing in tracings for root in tracing.roots if np.diff(root.points, axis=0).any())
    return ScanLabels(frame, [(to_complex_points(root.points), not root.is_lateral) for root in roots], is_complete)

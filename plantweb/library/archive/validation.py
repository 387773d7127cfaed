"""Extract a recording from an untrusted archive, and validate its rows, images and results."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np
from numpy.lib import format as npy

from plantweb.apex import APEX_TRACKING_METHODS
from plantweb.errors import InputError
from plantweb.files.zip_archive import open_zip, verify_member_sizes
from plantweb.formats.table_reader import RawTable
from plantweb.library.archive.reader import ArchiveReader, require_valid_archive, translate_archive_errors
from plantweb.library.archive.schema import (
    RECORD_FILE_NAME,
    WORK_DIRECTORY_NAME,
    ArchiveRecord,
    ArchiveRows,
    ExtractedRecording,
)
from plantweb.library.classroom.assignments import normalize_assignment_definition
from plantweb.library.review.manager import ReviewManager
from plantweb.library.storage.file_names import sanitize_relative_paths
from plantweb.library.storage.paths import ORIGINALS_DIRECTORY_NAME, PERSISTENT_FILE_PATTERN, SHA256_PATTERN
from plantweb.library.storage.results import load_result
from plantweb.library.storage.serialization import serialize_clip, validate_setup_json
from plantweb.limits import get_limits
from plantweb.media.hashing import compute_content_hash
from plantweb.media.loader import get_page_file_name
from plantweb.model.recording import Clip, Setup, compute_selection_digest, get_trim_range
from plantweb.model.tracks import RootClass, TrackStatus
from plantweb.pipeline import inputs
from plantweb.pipeline.inputs import hash_reference_image
from plantweb.pipeline.table_import import import_points_table
from plantweb.roots import ROOT_PLANT_TYPES, ROOT_POLARITIES, ROOT_RESOLUTIONS, ROOT_TRACKING_METHODS
from plantweb.workers.pool import ProcessPool

_CELL_BYTES = 8  # the size of a number; a string counts as several cells
_REQUIRED_FIELD_BY_ENTRY_KIND = {"setup": "changed", "failed": "error", "trim": "before"}
_POINT_COLUMNS = ("track", "frame", "x_px", "y_px")


def check_npz_cell_limit(path: Path) -> None:
    """Raise LimitError if the NPZ file has too many cells, and BadZipFile or ValueError if it is malformed."""
    check_cell_count = partial(
        get_limits().check, "cells", subject="A result in this ZIP", advice="track fewer plants at a time"
    )
    with open_zip(path) as arrays:
        check_cell_count(sum(member.file_size for member in arrays.infolist()) / _CELL_BYTES)
        verify_member_sizes(arrays)
        cell_count = 0
        for member in arrays.infolist():
            with arrays.open(member) as file:
                if npy.read_magic(file) != (1, 0):  # later NPY versions are for dtypes that results never use
                    raise ValueError(f"{member.filename} is not an NPY 1.0 array")
                shape, _, dtype = npy.read_array_header_1_0(file)
            # An empty row takes no space in the file, but does once it is converted to a list or DataFrame.
            cell_count += math.prod(max(length, 1) for length in shape) * max(dtype.itemsize // _CELL_BYTES, 1)
            check_cell_count(cell_count)


@dataclass(frozen=True)
class _HistoryBodySchema:
    """The body fields that are read directly, without the validation that parsing a correction performs."""

    note: str = ""
    error: str = ""
    changed: tuple[str, ...] = ()
    genotype: str | None = None
    treatment: str | None = None
    before: tuple[int, int] | None = None


def extract_and_validate_recording(
    archive_reader: ArchiveReader, recording_number: int, output_directory: Path, decoder_pool: ProcessPool
) -> ExtractedRecording:
    """Extract the recording with the 1-based `recording_number` into `output_directory`, and validate its files."""
    record = archive_reader.read_json(f"{recording_number}/{RECORD_FILE_NAME}", ArchiveRecord)
    with translate_archive_errors(ValueError, RecursionError):
        _validate_rows(record.rows)
    declared_clip = msgspec.json.decode(record.rows.recording.clip, type=Clip)
    get_limits().check("frames", declared_clip.frames, "A recording in this ZIP", "shorten it")
    file_names = [*record.originals, *record.work]
    require_valid_archive(record.originals and len(set(file_names)) == len(file_names), "its list of files is wrong")
    paths = sanitize_relative_paths(record.originals)
    for name, path in zip(record.originals, paths, strict=True):
        archive_reader.extract_member(
            f"{recording_number}/{ORIGINALS_DIRECTORY_NAME}/{name}", output_directory / ORIGINALS_DIRECTORY_NAME / path
        )
    source = PurePosixPath(ORIGINALS_DIRECTORY_NAME, *paths[0].parts[: record.depth])
    is_renamed = list(map(str, paths)) != record.originals
    _validate_timeline(declared_clip)
    # The clip names its images from the source directory, or by its own name if the source is one file.
    start = min(record.depth, len(paths[0].parts) - 1)
    new_names = {
        "/".join(name.split("/")[start:]): "/".join(path.parts[start:])
        for name, path in zip(record.originals, paths, strict=True)
    }
    clip = _validate_clip(_rename_images(declared_clip, new_names), output_directory / source, is_renamed, decoder_pool)

    for name in record.work:
        require_valid_archive(PERSISTENT_FILE_PATTERN.fullmatch(name), "its list of files is wrong")
        archive_reader.extract_member(f"{recording_number}/{WORK_DIRECTORY_NAME}/{name}", output_directory / name)
        if name.startswith("rig-"):
            reference = decoder_pool.call(hash_reference_image, output_directory / name, clip)
            require_valid_archive(name == f"rig-{reference}", "the rig's image has changed")
        elif name.startswith("tracing-"):
            tracing_hash = compute_content_hash(output_directory / name)
            require_valid_archive(name == f"tracing-{tracing_hash}", "a tracing has changed")
        else:
            _validate_result(output_directory / name, clip)
    recording = replace(record.rows.recording, clip=serialize_clip(clip))
    assignment = record.assignment and normalize_assignment_definition(record.assignment)
    return ExtractedRecording(replace(record.rows, recording=recording), str(source), assignment)


def validate_imported_recording(library: ReviewManager, id: str) -> None:
    """Run every query that the app will run on the recording `id`, so that none of them fails after the import."""
    recording = library.recording_store.get(id)
    require_valid_archive(
        not recording.rig_image_path or recording.rig_image_path.is_file(), "the rig's image is missing"
    )
    require_valid_archive(not recording.tracing_path or recording.tracing_path.is_file(), "its tracing is missing")
    first, last = get_trim_range(recording.clip, recording.setup)
    require_valid_archive(0 <= first <= last < recording.clip.frames, "its trim lies outside the recording")
    library.get_audit_log(id)
    library.get_review(id)
    library.get_tracking(id)
    with suppress(InputError):  # the setup may be incomplete, which the app reports
        library.get_analysis(id)


def _validate_rows(rows: ArchiveRows) -> None:
    validate_setup_json(rows.recording.setup)
    for text in (rows.recording.setup, *(result.request for result in rows.results)):
        setup = msgspec.json.decode(text, type=Setup)
        is_known_method = setup.method in (ROOT_TRACKING_METHODS if setup.kind == "roots" else APEX_TRACKING_METHODS)
        require_valid_archive(
            is_known_method and setup.resolution in ROOT_RESOLUTIONS, "its set-up names an unknown method"
        )
        require_valid_archive(
            setup.polarity in ROOT_POLARITIES and setup.plant_type in ROOT_PLANT_TYPES,
            "its set-up names an unknown polarity or plant type",
        )
        hashes = filter(None, (setup.reference, setup.weights, setup.tracing))
        require_valid_archive(all(re.fullmatch(SHA256_PATTERN, digest) for digest in hashes), "its set-up names a file")
    keys = {result.key for result in rows.results}
    require_valid_archive(all(re.fullmatch(SHA256_PATTERN, key) for key in keys), "a result has a wrong name")
    # A recording with a changed timeline has its labels before it has their result.
    referenced_keys = {entry.result for entry in rows.history if entry.kind != "label"}
    require_valid_archive(referenced_keys <= {None, *keys}, "a correction has no result")
    require_valid_archive(
        [entry.number for entry in rows.history] == list(range(1, len(rows.history) + 1)), "its history has gaps"
    )
    for entry in rows.history:
        msgspec.json.decode(entry.body, type=_HistoryBodySchema)
        required_field = _REQUIRED_FIELD_BY_ENTRY_KIND.get(entry.kind)
        require_valid_archive(
            not required_field or required_field in msgspec.json.decode(entry.body),
            "an entry of its history is incomplete",
        )
    timestamps = [rows.recording.created_at, *(row.created_at for row in rows.results + rows.history)]
    require_valid_archive(all(datetime.fromisoformat(text).tzinfo for text in timestamps), "a time has no zone")


def _validate_clip(declared_clip: Clip, source: Path, is_renamed: bool, decoder_pool: ProcessPool) -> Clip:
    """Verify `declared_clip` against `source`. Results are shared by content hash, so the hash is recomputed."""
    if declared_clip.pictures:
        actual_clip = decoder_pool.call(inputs.measure_stored_clip, source, declared_clip)
    else:
        actual_clip = import_points_table(RawTable.read(source), "", compute_content_hash(source)).clip
    # A directory's hash covers its file names, which sanitizing may have changed.
    is_same_content = (
        actual_clip.sha256 == declared_clip.sha256 or is_renamed
    ) and actual_clip.frames == declared_clip.frames
    require_valid_archive(
        is_same_content and (actual_clip.width, actual_clip.height) == (declared_clip.width, declared_clip.height),
        "the images have changed",
    )
    return replace(declared_clip, sha256=actual_clip.sha256)


def _validate_timeline(clip: Clip) -> None:
    per_frame_fields = clip.times_s, clip.names, clip.source_frames, clip.capture_steps
    source_keys = clip.timeline.get_source_keys()
    require_valid_archive(
        all(values is None or len(values) == clip.frames for values in per_frame_fields)
        and 0 < clip.content_frame_count <= clip.frames == len(set(source_keys))
        and min(np.diff(clip.times_s or ()), default=0) >= 0
        and min(np.diff((-1, *(clip.capture_steps or ()))), default=1) > 0
        and max(clip.capture_steps or (0,)) < 2**31,
        "its frames do not add up",
    )
    # The digest is part of a path, and of the key by which results are shared.
    is_legacy = not (clip.selection_digest or clip.source_frames or clip.orientations)
    require_valid_archive(
        is_legacy or clip.selection_digest == compute_selection_digest(clip.timeline), "its frames do not add up"
    )


def _rename_images(clip: Clip, new_names: dict[str, str]) -> Clip:
    """Return `clip` with the file names that its images were extracted to."""

    def rename(name: str) -> str:
        file_name = get_page_file_name(name)
        return new_names.get(file_name, file_name) + name.removeprefix(file_name)

    renamed = replace(
        clip,
        names=clip.names and tuple(map(rename, clip.names)),
        orientations=tuple((rename(name), code) for name, code in clip.orientations),
        unreadable_names=tuple(map(rename, clip.unreadable_names)),
    )
    return replace(renamed, selection_digest=clip.selection_digest and compute_selection_digest(renamed.timeline))


def _validate_result(path: Path, clip: Clip) -> None:
    with translate_archive_errors(ValueError, RuntimeError):
        check_npz_cell_limit(path)
    with translate_archive_errors(ValueError, KeyError):
        tracking = load_result(path)
    table, frame_range = tracking.table, range(clip.frames)
    has_columns = {"status", "confidence"} <= set(table) and tracking.camera.dtype.kind in "fiu"
    for rows in (table, tracking.curves):
        has_columns = has_columns and (rows is None or set(_POINT_COLUMNS) <= set(rows.select_dtypes("number")))
    require_valid_archive(has_columns, "a result lacks a column")
    track_count = table.track.nunique()
    get_limits().check(
        "tracks", track_count, f"A result in this ZIP, with {track_count:,} tracks,", "track fewer plants at a time"
    )
    matches_clip = (
        tracking.camera.shape == (clip.frames, 2, 3)
        and np.isfinite(tracking.camera).all()
        and table.status.isin(list(TrackStatus)).all()
        and ("root_class" not in table or table.root_class.isin(list(RootClass)).all())
        and not table.duplicated(["track", "frame"]).any()
        and all(frame in frame_range for frame in (*tracking.turned, *tracking.unreadable))
    )
    for rows in (table, tracking.curves):
        if rows is not None:
            matches_clip = (
                matches_clip
                and rows.frame.isin(frame_range).all()
                and not np.isinf(rows[["x_px", "y_px"]]).any(axis=None)
            )
    require_valid_archive(matches_clip, "a result does not fit the images")

"""Write recordings with their results and history as a library archive. docs/server.md describes the layout."""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import IO

from plantweb.files.zip_archive import READ_CHUNK_BYTES
from plantweb.library.archive.schema import (
    MANIFEST_FILE_NAME,
    RECORD_FILE_NAME,
    WORK_DIRECTORY_NAME,
    ArchiveManifest,
    ArchiveRecord,
    read_archive_rows,
)
from plantweb.library.classroom.assignments import AssignmentStore
from plantweb.library.storage.context import StorageContext
from plantweb.library.storage.database import FORMAT_VERSION
from plantweb.library.storage.file_names import replace_surrogates
from plantweb.library.storage.paths import ORIGINALS_DIRECTORY_NAME, PERSISTENT_FILE_PATTERN
from plantweb.library.storage.recordings import Recording
from plantweb.media.images.listings import iter_image_listings
from plantweb.model.tracks import ProgressCallback
from plantweb.version import __version__
from plantweb.workers.progress import make_subtask_progress

_ZIP64_THRESHOLD_BYTES = 2 * 10**9  # zipfile needs `force_zip64` in advance for a member that may reach 2 GiB


def write_archive(
    library: StorageContext, recording_ids: Iterable[str], file: IO[bytes], progress: ProgressCallback | None = None
) -> None:
    """Write the ZIP to `file`, which need not be seekable. A missing recording raises before anything is written."""
    recordings = [library.recording_store.get(id) for id in dict.fromkeys(recording_ids)]
    for recording in recordings:
        recording.check_source_unchanged()
    definitions = {each.id: each.definition for each in AssignmentStore(library.database).list_assignments()}
    # Images and results are already compressed. Deflate at level 0, because some tools cannot read streamed ZIP_STORED.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        _write_json(archive, MANIFEST_FILE_NAME, ArchiveManifest(FORMAT_VERSION, __version__, len(recordings)))
        for number, recording in enumerate(recordings, 1):
            # The rows are read first, because a file is always written before the row that references it.
            rows = read_archive_rows(library.database, recording.id)
            originals, depth = _list_original_files(recording)
            work_files = {
                path.name: path
                for path in sorted(recording.directory.iterdir())
                if PERSISTENT_FILE_PATTERN.fullmatch(path.name)
            }
            assignment = definitions.get(recording.assignment_id)
            record = ArchiveRecord(rows, list(originals), depth, list(work_files), assignment)
            _write_json(archive, f"{number}/{RECORD_FILE_NAME}", record)
            paths = {f"{number}/{WORK_DIRECTORY_NAME}/{name}": path for name, path in work_files.items()}
            paths |= {f"{number}/{ORIGINALS_DIRECTORY_NAME}/{name}": path for name, path in originals.items()}
            _write_files(archive, paths, make_subtask_progress(progress, number - 1, len(recordings)))
            recording.check_source_unchanged()


def _list_original_files(recording: Recording) -> tuple[dict[str, Path], int]:
    """Return the files by member name, and the number of leading path components that form the source's path."""
    source = recording.source
    if recording.source_fingerprint is None:
        base_directory = recording.directory / ORIGINALS_DIRECTORY_NAME
        paths = sorted(path for path in base_directory.rglob("*") if path.is_file())
    else:  # only the images, because a linked directory may also hold unrelated private files
        base_directory = source.parent
        paths = [source]
        if source.is_dir():
            paths = [source / name for name in sorted(set().union(*iter_image_listings(source)))]
    names = (replace_surrogates(path.relative_to(base_directory).as_posix()) for path in paths)
    return dict(zip(names, paths, strict=True)), len(source.relative_to(base_directory).parts)


def _write_files(archive: zipfile.ZipFile, paths: dict[str, Path], progress: ProgressCallback) -> None:
    written_bytes, sizes = 0, {name: path.stat().st_size for name, path in paths.items()}
    total_bytes = sum(sizes.values())
    for name, path in paths.items():
        with (
            path.open("rb") as file,
            archive.open(name, "w", force_zip64=sizes[name] >= _ZIP64_THRESHOLD_BYTES) as member,
        ):
            while chunk := file.read(READ_CHUNK_BYTES):
                written_bytes += member.write(chunk)
                progress(written_bytes, total_bytes)


def _write_json(archive: zipfile.ZipFile, name: str, document: ArchiveManifest | ArchiveRecord) -> None:
    archive.writestr(name, json.dumps(asdict(document), indent=1), compresslevel=6)

"""Back up a library while it is in use."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from plantweb.errors import InputError
from plantweb.files.atomic_write import sync_path, sync_tree
from plantweb.library.storage.context import StorageContext
from plantweb.library.storage.database import Database
from plantweb.library.storage.deletion import ERASABLE_SQL
from plantweb.library.storage.paths import (
    BACKUP_TIMES_FILE_NAME,
    BATCH_STATE_FILE_NAME,
    DATABASE_FILE_NAME,
    ORIGINALS_DIRECTORY_NAME,
    PERSISTENT_FILE_PATTERN,
    ROSTER_FILE_NAME,
    WEIGHTS_DIRECTORY_NAME,
)
from plantweb.model.tracks import ProgressCallback


def backup_library(library: StorageContext, output_directory: Path, progress: ProgressCallback | None = None) -> int:
    """Copy everything committed so far into a new library at `output_directory`, and return its recording count."""
    output_directory = output_directory.resolve()
    staging_directory = output_directory.with_name(f"{output_directory.name}.unfinished")
    if output_directory.is_relative_to(library.root):
        raise InputError(f"{output_directory} is inside the library; choose a folder elsewhere, best on another disk.")
    for directory in (output_directory, staging_directory):
        if directory.exists():
            raise InputError(f"{directory} already exists; delete it, or name a new folder.")
    staging_directory.mkdir(mode=0o700, parents=True)
    try:
        recording_count = _copy_library(library, staging_directory, progress)
        sync_tree(staging_directory)
        staging_directory.rename(output_directory)
    except BaseException:
        shutil.rmtree(staging_directory, ignore_errors=True)
        raise
    sync_path(output_directory.parent)
    # Without the path, which may contain a name. A library on a full disk must still be backed up.
    with suppress(OSError), (library.root / BACKUP_TIMES_FILE_NAME).open("a", encoding="ascii") as file:
        file.write(f"{datetime.now(UTC).isoformat(timespec='seconds')}\n")
    return recording_count


def read_backup_times(library_root: Path) -> list[datetime]:
    """Return the times at which `backup_library` has copied the library, oldest first."""
    times = []
    with suppress(FileNotFoundError):
        for line in (library_root / BACKUP_TIMES_FILE_NAME).read_text(encoding="ascii", errors="replace").splitlines():
            with suppress(ValueError):  # an interrupted write
                times.append(datetime.fromisoformat(line))
    return times


def _copy_library(library: StorageContext, output_directory: Path, progress: ProgressCallback | None) -> int:
    # The database is copied first: files are immutable, and are written before the rows that reference them.
    library.database.copy_to(output_directory / DATABASE_FILE_NAME)
    snapshot = Database(output_directory / DATABASE_FILE_NAME)
    snapshot.execute(f"DELETE FROM recordings WHERE {ERASABLE_SQL} OR id IN (SELECT recording FROM arrivals)")
    snapshot.execute("DELETE FROM arrivals")
    with suppress(FileNotFoundError):  # after the database, so that the roster lists every owner in the snapshot
        shutil.copy(library.root / ROSTER_FILE_NAME, output_directory)
    _copy_weights(library.root / WEIGHTS_DIRECTORY_NAME, output_directory / WEIGHTS_DIRECTORY_NAME)
    recording_ids = [id for (id,) in snapshot.fetch_rows("SELECT id FROM recordings")]
    for completed_count, id in enumerate(recording_ids, 1):
        source = library.recording_store.get_directory(id)
        destination = output_directory / source.relative_to(library.root)
        try:
            _copy_recording_files(source, destination)
        except OSError:
            if _is_retained(library.database, id):
                raise
        if not _is_retained(library.database, id):  # erased during the copy, which may therefore be incomplete
            snapshot.execute("DELETE FROM recordings WHERE id = ?", id)
            shutil.rmtree(destination, ignore_errors=True)
        if progress:
            progress(completed_count, len(recording_ids))
    snapshot.vacuum()
    return snapshot.fetch_rows("SELECT count(*) FROM recordings WHERE NOT deleted")[0][0]


def _is_retained(database: Database, id: str) -> bool:
    return bool(database.fetch_rows(f"SELECT 1 FROM recordings WHERE id = ? AND NOT {ERASABLE_SQL}", id))


def _copy_recording_files(source: Path, destination: Path) -> None:
    """Skip cache files: their revision may be newer than the snapshot, which would reuse its number for other edits."""
    destination.mkdir(parents=True)
    for path in source.iterdir():
        if path.name == ORIGINALS_DIRECTORY_NAME:
            shutil.copytree(path, destination / ORIGINALS_DIRECTORY_NAME, copy_function=shutil.copyfile)
        elif path.name == BATCH_STATE_FILE_NAME or PERSISTENT_FILE_PATTERN.fullmatch(path.name):
            shutil.copyfile(path, destination / path.name)


def _copy_weights(source: Path, destination: Path) -> None:
    """Copy the records before the weights, since a file is written before the record that references it."""
    for pattern in ("*.json", "*.pt"):
        for path in source.glob(pattern):
            destination.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # deleted meanwhile
                shutil.copyfile(path, destination / path.name)

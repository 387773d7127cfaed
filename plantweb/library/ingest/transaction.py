"""Import an upload as recordings atomically, wherever the process may be killed.

A recording's ID is inserted into the table `arrivals` before any of its data is stored. Listings omit it until the
commit deletes that row.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from plantweb.files.atomic_write import sync_path, sync_tree
from plantweb.files.random_ids import generate_id
from plantweb.library.classroom.roster import read_students
from plantweb.library.ingest.uploads import ASSEMBLED_DIRECTORY_NAME, UploadExpiredError, UploadStore
from plantweb.library.review.edits import Edit, EditResponse
from plantweb.library.storage.context import StorageContext
from plantweb.library.storage.paths import ORIGINALS_DIRECTORY_NAME
from plantweb.library.storage.results import ResultStore
from plantweb.workers.pool import ProcessPool

_SCRATCH_DIRECTORY_NAME = "scratch"


class ImportContext(StorageContext, Protocol):
    """The members of `Library` that imports and cleanup use."""

    result_store: ResultStore
    uploads: UploadStore
    decoder_pool: ProcessPool

    def submit_edits(self, id: str, outbox: str, edits: Iterable[Edit]) -> EditResponse: ...

    def notify_workers(self) -> None: ...


@dataclass
class ImportTransaction:
    """The import of one upload, and the recordings that it has reserved so far."""

    library: ImportContext
    upload_id: str
    recording_ids: list[str] = field(default_factory=list)

    def reserve_recording_id(self) -> str:
        """Return the ID for one more recording. The first recording gets the upload's ID."""
        id = generate_id() if self.recording_ids else self.upload_id
        self.library.database.execute("INSERT INTO arrivals VALUES (?, ?)", id, self.upload_id)
        self.recording_ids.append(id)
        return id

    def create_scratch_directory(self) -> Path:
        """Create an empty directory on the library's file system, which is removed with the upload."""
        directory = self.library.uploads.get_directory(self.upload_id) / _SCRATCH_DIRECTORY_NAME / generate_id()
        directory.mkdir(parents=True)
        return directory


@contextmanager
def open_import_transaction(library: ImportContext, upload_id: str) -> Iterator[ImportTransaction]:
    """Commit the recordings that the block reserves to the upload's owner, or roll them back if it raises."""
    with library.uploads.finalize(upload_id), _create_import_lock(library, upload_id):
        _roll_back_import(library, upload_id)
        try:
            yield (transaction := ImportTransaction(library, upload_id))
            for id in transaction.recording_ids:
                sync_tree(library.recording_store.get_directory(id), include_files=False)
            sync_path(library.recording_store.get_directory(upload_id).parent)
            owner = library.uploads.get_owner(upload_id)
            student = read_students(library.root).get(owner) if owner else None
            with library.database.open_transaction() as connection:
                connection.execute(
                    """UPDATE recordings SET owner = :owner, student = coalesce(:student, student), upload = :upload
                    WHERE id IN (SELECT recording FROM arrivals WHERE arrivals.upload = :upload)""",
                    {"owner": owner, "student": student and student.name, "upload": upload_id},
                )
                connection.execute("DELETE FROM arrivals WHERE upload = ?", (upload_id,))
        except BaseException:
            _roll_back_import(library, upload_id)
            raise


def is_upload_imported(library: StorageContext, upload_id: str) -> bool:
    """Return whether the upload has been committed as a recording, even one that has been deleted since."""
    query = "SELECT 1 FROM recordings WHERE id = ? AND id NOT IN (SELECT recording FROM arrivals)"
    return bool(library.database.fetch_rows(query, upload_id))


def recover_interrupted_imports(library: ImportContext) -> None:
    """Roll back the imports of processes that have exited. Their uploads remain, and can be imported again."""
    for (upload_id,) in library.database.fetch_rows("SELECT DISTINCT upload FROM arrivals"):
        try:
            with _create_import_lock(library, upload_id, blocking=False):
                _roll_back_import(library, upload_id)
        except Timeout:  # the import is still running
            continue
        except UploadExpiredError:
            _roll_back_import(library, upload_id)


def _create_import_lock(library: ImportContext, upload_id: str, *, blocking: bool = True) -> FileLock:
    """The operating system releases a file lock when its process exits."""
    return FileLock(library.uploads.get_directory(upload_id) / "lock", blocking=blocking)


def _roll_back_import(library: ImportContext, upload_id: str) -> None:
    with suppress(UploadExpiredError):
        shutil.rmtree(library.uploads.get_directory(upload_id) / _SCRATCH_DIRECTORY_NAME, ignore_errors=True)
    for (id,) in library.database.fetch_rows("SELECT recording FROM arrivals WHERE upload = ?", upload_id):
        recording_directory = library.recording_store.get_directory(id)
        originals_directory = recording_directory / ORIGINALS_DIRECTORY_NAME
        with suppress(UploadExpiredError):
            assembled_directory = library.uploads.get_directory(upload_id) / ASSEMBLED_DIRECTORY_NAME
            if originals_directory.exists() and not assembled_directory.exists():
                originals_directory.rename(assembled_directory)
        shutil.rmtree(recording_directory, ignore_errors=True)
        with library.database.open_transaction() as connection:
            connection.execute("DELETE FROM recordings WHERE id = ?", (id,))
            connection.execute("DELETE FROM arrivals WHERE recording = ?", (id,))

"""Stored recordings: one database row and one directory each."""

import sqlite3
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from plantweb.errors import InputError
from plantweb.files.atomic_write import sync_path
from plantweb.library.storage.database import RECORDING_NOT_FOUND_MESSAGE, Database
from plantweb.library.storage.file_names import replace_surrogates
from plantweb.library.storage.linked_sources import verify_source_fingerprint
from plantweb.library.storage.paths import ORIGINALS_DIRECTORY_NAME
from plantweb.library.storage.serialization import (
    deserialize_clip,
    deserialize_setup,
    serialize_clip,
    serialize_setup,
    validate_setup_json,
)
from plantweb.library.storage.trained_weights import find_weights_file
from plantweb.media.array_frames import create_placeholder_frames
from plantweb.media.frames import Frames
from plantweb.model.calibration import Ruler
from plantweb.model.recording import Clip, Setup
from plantweb.pipeline.inputs import open_recording_frames
from plantweb.text import format_qualified_title


@dataclass(frozen=True)
class Recording:
    """A recording in the library, as read from its row."""

    id: str  # unguessable, so it also serves as the token in image and download URLs
    file_name: str  # of the upload, such as "IMG_0042.MOV" or "96 files"; untrusted
    created_at: datetime  # in UTC
    clip: Clip
    setup: Setup
    ruler: Ruler
    directory: Path
    source: Path  # the video, image, ZIP or image directory; without `clip.pictures`, the table
    source_fingerprint: str | None  # from `compute_source_fingerprint`; None unless the source is linked
    owner: str = ""  # a student's ID, or empty
    student: str = ""  # the student's name, which outlasts the roster entry and is part of a ZIP; untrusted
    assignment_id: str = ""
    is_from_archive: bool = False

    @property
    def title(self) -> str:
        """The display name, which is untrusted user input."""
        return self.setup.name or self.file_name

    @property
    def qualified_title(self) -> str:
        """The title, preceded by the student's name, since a whole class may upload files named IMG_0001."""
        return format_qualified_title(self.student, self.title)

    @property
    def rig_image_path(self) -> Path | None:
        """The image of the empty rig, if the setup has one."""
        return self.get_rig_image_path(self.setup.reference) if self.setup.reference else None

    @property
    def tracing_path(self) -> Path | None:
        """The RSML file that replaces tracking, if the setup has one."""
        return self.get_tracing_path(self.setup.tracing) if self.setup.tracing else None

    @property
    def weights_path(self) -> Path | None:
        """The file of the setup's weights, if it names any and the library has them."""
        return find_weights_file(self.directory.parents[1], self.setup.weights) if self.setup.weights else None

    def get_tracing_path(self, tracing_hash: str) -> Path:
        """Return the path of the RSML file whose content hash is `tracing_hash`."""
        return self.directory / f"tracing-{tracing_hash}"

    def get_rig_image_path(self, reference_hash: str) -> Path:
        """Return the path of the rig image whose content hash is `reference_hash`."""
        return self.directory / f"rig-{reference_hash}"

    def check_source_unchanged(self) -> None:
        """Raise InputError if the source is linked, and has been moved or modified."""
        verify_source_fingerprint(self.source, self.source_fingerprint)

    def require_images(self) -> None:
        """Raise InputError if the recording was imported from a table, and so has no images to track."""
        if not self.clip.pictures:
            raise InputError("This recording is a table without images; to track a plant, upload its video.")

    def open_frames(self) -> Frames:
        """Open the frames of the stored timeline. A table gets blank placeholder frames."""
        if not self.clip.pictures:
            return create_placeholder_frames(self.clip.width, self.clip.height, self.clip.frames)
        self.check_source_unchanged()
        return open_recording_frames(self.source, self.clip)


class StoredOwner(NamedTuple):
    """The fields of a `Recording` that say whose it is."""

    recording_id: str
    owner: str
    student: str


def store_setup(connection: sqlite3.Connection, id: str, setup: Setup, ruler: Ruler) -> None:
    """Validate the field types of `setup` and `ruler`, and store them.

    A client can send any value, even for a radio button, and a reviewer's export reads every student's setup.
    """
    try:
        validate_setup_json(text := serialize_setup(setup, ruler))
    except msgspec.ValidationError as error:
        raise InputError(f"That change was not saved ({error}); load the page again.") from error
    connection.execute("UPDATE recordings SET setup = ? WHERE id = ?", (text, id))


def serialize_source_path(source: Path) -> str:
    """Return `source` as text for SQLite, which requires UTF-8, whereas a Linux file name may be any bytes."""
    if (text := replace_surrogates(str(source))) != str(source):
        raise InputError(f"The path {text} has a name that is not UTF-8; rename that file or folder.")
    return text


class RecordingStore:
    """The `recordings` table, and the recordings' subdirectories of `directory`."""

    def __init__(self, database: Database, directory: Path) -> None:
        self._database = database
        self._directory = directory
        directory.mkdir(exist_ok=True)

    def insert(
        self, id: str, originals_directory: Path, source: Path, file_name: str, clip: Clip, setup: Setup
    ) -> Recording:
        """Add a recording, and move `originals_directory` into it. `source` is that directory or a path inside it."""
        relative_source = (ORIGINALS_DIRECTORY_NAME / source.relative_to(originals_directory)).as_posix()
        (self._directory / id).mkdir()
        originals_directory.rename(self._directory / id / ORIGINALS_DIRECTORY_NAME)
        return self._insert_row(id, relative_source, None, file_name, clip, setup)

    def insert_linked(self, id: str, source: Path, source_fingerprint: str, clip: Clip, setup: Setup) -> Recording:
        """Add a recording whose `source` remains outside the library."""
        (self._directory / id).mkdir()
        sync_path(self._directory)
        return self._insert_row(id, serialize_source_path(source), source_fingerprint, source.name, clip, setup)

    def get_directory(self, id: str) -> Path:
        """Return the directory of the recording `id`, which need not exist yet."""
        return self._directory / id

    def update_linked_source(self, id: str, source: Path, source_fingerprint: str) -> None:
        """Point a linked recording at `source`."""
        self._database.execute(
            "UPDATE recordings SET source = ?, stamp = ? WHERE id = ?",
            serialize_source_path(source),
            source_fingerprint,
            id,
        )

    def list_recordings(self, owner: str | None = None) -> list[Recording]:
        """Return all committed recordings, or those of `owner`, newest first."""
        query = """SELECT * FROM recordings WHERE NOT deleted AND owner = coalesce(?, owner)
            AND id NOT IN (SELECT recording FROM arrivals) ORDER BY created_at DESC, rowid DESC"""
        return [self.parse_row(row) for row in self._database.fetch_rows(query, owner)]

    def list_same_upload(self, id: str) -> list[Recording]:
        """Return the recordings that were imported from the same upload as `id`, including it, in their order."""
        query = """SELECT * FROM recordings
            WHERE NOT deleted AND upload = (SELECT upload FROM recordings WHERE id = ?) ORDER BY rowid"""
        return [self.parse_row(row) for row in self._database.fetch_rows(query, id)]

    def list_stored_owners(self) -> list[StoredOwner]:
        """Return the owner of each recording, including the deleted ones whose files are still stored."""
        return [StoredOwner(*row) for row in self._database.fetch_rows("SELECT id, owner, student FROM recordings")]

    def find(self, id: str) -> Recording | None:
        """Return the recording `id`, or None if there is no such recording."""
        rows = self._database.fetch_rows("SELECT * FROM recordings WHERE id = ? AND NOT deleted", id)
        return self.parse_row(rows[0]) if rows else None

    def find_owner(self, id: str) -> str | None:
        """Return the owner of the recording `id`, or None if there is no such recording."""
        rows = self._database.fetch_rows("SELECT owner FROM recordings WHERE id = ? AND NOT deleted", id)
        return rows[0]["owner"] if rows else None

    def get(self, id: str) -> Recording:
        """Return the recording `id`, or raise InputError."""
        if recording := self.find(id):
            return recording
        raise InputError(RECORDING_NOT_FOUND_MESSAGE)

    def update_setup(self, id: str, setup: Setup, ruler: Ruler) -> None:
        """Store `setup` and `ruler` without adding a history entry."""
        with self._database.open_transaction() as connection:
            store_setup(connection, id, setup, ruler)

    def copy_student_and_assignment(self, source: Recording, id: str) -> None:
        """Give the recording `id` the student's name and the assignment of `source`, from whose files it is made."""
        statement = "UPDATE recordings SET student = ?, assignment = ? WHERE id = ?"
        self._database.execute(statement, source.student, source.assignment_id, id)

    def parse_row(self, row: sqlite3.Row) -> Recording:
        """Convert a row of the `recordings` table."""
        directory = self._directory / row["id"]
        setup, ruler = deserialize_setup(row["setup"])
        return Recording(
            id=row["id"],
            file_name=row["file_name"],
            created_at=datetime.fromisoformat(row["created_at"]),
            clip=deserialize_clip(row["clip"]),
            setup=setup,
            ruler=ruler,
            directory=directory,
            source=directory / row["source"],  # a linked source is absolute, so the join returns it unchanged
            source_fingerprint=row["stamp"],
            owner=row["owner"],
            student=row["student"],
            assignment_id=row["assignment"],
            is_from_archive=bool(row["imported"]),
        )

    def _insert_row(
        self, id: str, source: str, source_fingerprint: str | None, file_name: str, clip: Clip, setup: Setup
    ) -> Recording:
        ruler = Ruler(given_mm_per_px=setup.calibration.mm_per_px)
        self._database.execute(
            "INSERT INTO recordings (id, source, stamp, file_name, clip, setup) VALUES (?, ?, ?, ?, ?, ?)",
            *(id, source, source_fingerprint, file_name, serialize_clip(clip), serialize_setup(setup, ruler)),
        )
        return self.get(id)

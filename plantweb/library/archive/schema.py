"""The archive's JSON documents: a recording's database rows, without the IDs and paths of its library.

The field names are stored JSON keys, and those of the row classes are also SQL column names.
"""

import sqlite3
from dataclasses import asdict, dataclass, fields

from plantweb.errors import InputError
from plantweb.library.classroom.assignments import AssignmentDefinition
from plantweb.library.storage.database import Database

MANIFEST_FILE_NAME = "plantweb.json"
RECORD_FILE_NAME = "recording.json"
WORK_DIRECTORY_NAME = "work"


@dataclass(frozen=True)
class ArchiveManifest:
    """The content of `MANIFEST_FILE_NAME`."""

    format: int  # the format version of the source library
    plantweb: str  # the version that wrote the archive
    recordings: int  # the recording count


@dataclass(frozen=True)
class RecordingRow:
    """The portable columns of the `recordings` table."""

    file_name: str
    created_at: str
    clip: str
    setup: str
    student: str = ""  # absent in format 1


@dataclass(frozen=True)
class ResultRow:
    """The portable columns of the `results` table."""

    key: str
    request: str
    created_at: str


@dataclass(frozen=True)
class HistoryRow:
    """The portable columns of the `history` table."""

    number: int
    kind: str
    body: str
    result: str | None
    target: int | None
    author: str
    created_at: str


@dataclass(frozen=True)
class ArchiveRows:
    """All database rows of one recording."""

    recording: RecordingRow
    results: list[ResultRow]
    history: list[HistoryRow]


@dataclass(frozen=True)
class ArchiveRecord:
    """The content of `RECORD_FILE_NAME`: one recording's rows and file lists."""

    rows: ArchiveRows
    originals: list[str]
    depth: int  # the number of leading path components of `originals` that form the source's path
    work: list[str]  # the names of result files, rig images and tracings
    assignment: AssignmentDefinition | None = None  # absent in format 1


@dataclass(frozen=True)
class ExtractedRecording:
    """The rows of a recording whose files are extracted. `source` is relative to the recording's directory."""

    rows: ArchiveRows
    source: str
    assignment: AssignmentDefinition | None


def read_archive_rows(database: Database, id: str) -> ArchiveRows:
    """Read the rows of the recording `id` in one transaction, so that concurrent edits are atomic."""
    with database.open_transaction() as connection:

        def select_rows[Row: (RecordingRow, ResultRow, HistoryRow)](row_type: type[Row], from_clause: str) -> list[Row]:
            columns = ", ".join(field.name for field in fields(row_type))
            return [row_type(*row) for row in connection.execute(f"SELECT {columns} FROM {from_clause}", (id,))]

        if not (recordings := select_rows(RecordingRow, "recordings WHERE id = ? AND NOT deleted")):
            raise InputError("A recording was deleted meanwhile, so download the ZIP again.")
        results = select_rows(ResultRow, "results WHERE recording = ? ORDER BY id")
        return ArchiveRows(
            recordings[0], results, select_rows(HistoryRow, "history WHERE recording = ? ORDER BY number")
        )


def insert_archive_rows(connection: sqlite3.Connection, id: str, extracted: ExtractedRecording) -> None:
    """Insert the rows of `extracted` as the recording `id`, flagged as imported."""

    def insert_row(table: str, row: RecordingRow | ResultRow | HistoryRow, **extra_columns: object) -> None:
        values = asdict(row) | extra_columns
        connection.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})", values)

    insert_row("recordings", extracted.rows.recording, id=id, source=extracted.source, imported=True)
    for result in extracted.rows.results:
        insert_row("results", result, recording=id)
    for entry in extracted.rows.history:
        insert_row("history", entry, recording=id)

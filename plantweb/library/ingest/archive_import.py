"""Import the recordings of a library archive, which is untrusted input."""

import json
import sqlite3
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from plantweb.corrections import CORRECTION_TYPES
from plantweb.errors import InputError
from plantweb.library.archive.reader import open_archive, translate_archive_errors
from plantweb.library.archive.schema import ExtractedRecording, HistoryRow, insert_archive_rows
from plantweb.library.archive.validation import extract_and_validate_recording, validate_imported_recording
from plantweb.library.classroom.assignments import AssignmentDefinition, AssignmentStore
from plantweb.library.classroom.roster import User, read_students
from plantweb.library.ingest.transaction import ImportContext, ImportTransaction, open_import_transaction
from plantweb.library.review.manager import ReviewManager
from plantweb.library.storage.recordings import Recording

_RETAINED_ENTRY_KINDS = {*CORRECTION_TYPES, "undo", "redo", "setup", "result", "followed", "failed"}


def import_archive(library: ImportContext, path: Path) -> list[Recording]:
    """Atomically import every recording of the ZIP, or extracted ZIP, at `path`. Each gets a new ID."""
    with open_import_transaction(library, library.uploads.create()) as transaction:
        import_archive_in_transaction(transaction, path)
    library.notify_workers()
    return [library.recording_store.get(id) for id in transaction.recording_ids]


def import_archive_in_transaction(transaction: ImportTransaction, path: Path) -> None:
    """Validate every recording of the archive at `path`, then add them all to `transaction`."""
    library = transaction.library
    owner = library.uploads.get_owner(transaction.upload_id)
    extracted_by_id = {}
    with open_archive(path) as archive_reader:
        library.uploads.reserve_extraction_space(transaction.upload_id, sum(archive_reader.member_sizes.values()))
        # The recordings are first opened in a temporary library, where invalid content cannot affect other data.
        staging_library = ReviewManager(transaction.create_scratch_directory())
        with translate_archive_errors():
            for recording_number in range(1, archive_reader.read_manifest().recordings + 1):
                id = transaction.reserve_recording_id()
                directory = staging_library.recording_store.get_directory(id)
                extracted = extract_and_validate_recording(
                    archive_reader, recording_number, directory, library.decoder_pool
                )
                extracted_by_id[id] = _sanitize_student_history(extracted, library.root, owner) if owner else extracted
                with (
                    staging_library.database.open_transaction() as connection,
                    translate_archive_errors(sqlite3.IntegrityError, OverflowError),
                ):
                    insert_archive_rows(connection, id, extracted_by_id[id])
                validate_imported_recording(staging_library, id)
    if not extracted_by_id:
        raise InputError("This ZIP holds no recording, so download it again with one chosen.")
    assignment_ids = {id: _import_assignment(library, each.assignment) for id, each in extracted_by_id.items()}
    with library.database.open_transaction() as connection:
        for id, extracted in extracted_by_id.items():
            staging_library.recording_store.get_directory(id).rename(library.recording_store.get_directory(id))
            insert_archive_rows(connection, id, extracted)
            connection.execute(
                """UPDATE recordings SET assignment = assignments.id FROM assignments
                WHERE assignments.id = ? AND recordings.id = ?""",  # no row, if it has just been deleted
                (assignment_ids[id], id),
            )


def _import_assignment(library: ImportContext, definition: AssignmentDefinition | None) -> str:
    """Return the ID of the assignment with the title and kind of `definition`, or "".

    A missing one is created only in a library without students, since they would see it as a new task.
    """
    if definition is None:
        return ""
    store = AssignmentStore(library.database)
    if namesake := store.find_by_title(definition.title):
        return namesake.id if namesake.definition.kind == definition.kind else ""
    return "" if read_students(library.root) else store.save(definition).id


def _sanitize_student_history(extracted: ExtractedRecording, root: Path, student_id: str) -> ExtractedRecording:
    """Attribute every history entry to the uploading student and void review decisions, since both can be forged."""
    student = read_students(root).get(student_id)
    author = User(student.name if student else "?", student_id).author
    # In SQLite's format, because timestamps are sorted as text.
    imported_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def create_note(number: int, note: str, created_at: str) -> HistoryRow:
        return HistoryRow(number, "imported", json.dumps({"note": note}), None, None, author, created_at)

    # Entries are replaced, not dropped, because other entries and file names refer to entry numbers.
    voided_note = "a remark or verdict from elsewhere, which does not count here."
    history = [
        replace(entry, author=author)
        if entry.kind in _RETAINED_ENTRY_KINDS
        else create_note(entry.number, voided_note, entry.created_at)
        for entry in extracted.rows.history
    ]
    history.append(create_note(len(history) + 1, "the tracks and all earlier entries came in a ZIP.", imported_at))
    recording = replace(extracted.rows.recording, created_at=imported_at, student="")
    return replace(extracted, rows=replace(extracted.rows, recording=recording, history=history))

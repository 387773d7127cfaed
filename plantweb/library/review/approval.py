"""Review decisions and hand-ins, which are history entries, and the review state that follows from them.

An approval is valid until the recording changes. A returned recording stays so until it is handed in again or approved.
"""

import json
import sqlite3
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, get_args

from plantweb.errors import InputError
from plantweb.library.jobs.correction_queue import list_pending_correction_jobs
from plantweb.library.storage.database import Database
from plantweb.library.storage.file_names import replace_surrogates
from plantweb.library.storage.history import append_history_entry, read_revision
from plantweb.library.storage.recordings import RecordingStore
from plantweb.library.storage.results import ResultStore
from plantweb.text import replace_unprintable

ReviewDecision = Literal["approved", "returned"]
ReviewState = Literal["approved", "open", "returned"]
REVIEW_STATE_NAMES: tuple[str, ...] = get_args(ReviewState)
MAX_REVIEW_NOTE_LENGTH = 5000  # characters: about two pages

_LAST_NUMBER_SQL = "(SELECT coalesce(max(number), 0) FROM history WHERE recording = id AND {})"
_REVIEWS_SQL = f"""SELECT id, decision.*, {_LAST_NUMBER_SQL.format("true")} AS revision,
    {_LAST_NUMBER_SQL.format("kind NOT IN ('approved', 'returned', 'handed_in', 'deleted', 'restored')")} AS change,
    {_LAST_NUMBER_SQL.format("kind = 'assigned'")} AS assigned,
    coalesce(hand_in.number, 0) AS handed_in, hand_in.created_at AS handed_in_at
    FROM recordings
    LEFT JOIN history AS decision ON decision.recording = id
        AND decision.number = {_LAST_NUMBER_SQL.format("kind IN ('approved', 'returned')")}
    LEFT JOIN history AS hand_in ON hand_in.recording = id
        AND hand_in.number = {_LAST_NUMBER_SQL.format("kind = 'handed_in'")}
    WHERE NOT deleted"""


@dataclass(frozen=True)
class Review:
    """A recording's review state. `note` and `author` are user input."""

    state: ReviewState = "open"
    note: str = ""
    author: str = ""
    reviewed_at: datetime | None = None  # in UTC
    changed_since_review: bool = False
    handed_in_at: datetime | None = None  # in UTC; None again after a return or a change of assignment
    superseded: Review | None = None  # of an open review: the decision that a change or a hand-in has ended


def record_review_decision(
    database: Database,
    recording_store: RecordingStore,
    result_store: ResultStore,
    recording_id: str,
    decision: ReviewDecision,
    note: str,
    author: str,
    expected_revision: int,
) -> None:
    """Append `decision` to the history. Raise InputError unless the recording is at `expected_revision`."""
    if decision not in get_args(ReviewDecision):
        raise InputError(f"A recording can only be approved or returned, not {decision!r}.")
    if len(note) > MAX_REVIEW_NOTE_LENGTH:
        raise InputError(f"The note has {len(note)} characters, so shorten it to {MAX_REVIEW_NOTE_LENGTH}.")
    note = replace_surrogates(note.strip())
    if decision == "returned" and not replace_unprintable(note).strip():
        raise InputError("The note is empty. Say what should be changed, so that the recording can be corrected.")
    with database.open_transaction() as connection:
        result = result_store.find_current(recording_store.get(recording_id))
        if read_revision(database, recording_id) != expected_revision:
            raise InputError("This recording has changed since you looked at it, so check it again before you decide.")
        if decision == "approved" and not result:
            raise InputError("This recording has no tracking result, so there is nothing to approve.")
        if decision == "approved" and list_pending_correction_jobs(database, recording_id):
            raise InputError("A correction is still being tracked, so wait for it and check it before you approve.")
        result_key = result.key if result else None
        append_history_entry(connection, recording_id, decision, {"note": note}, result=result_key, author=author)


def read_reviews(database: Database, recording_id: str | None = None) -> dict[str, tuple[int, Review]]:
    """Return the revision and review by recording id, for `recording_id` or for all recordings."""
    condition, parameters = ("", ()) if recording_id is None else ("AND id = ?", (recording_id,))
    rows = database.fetch_rows(f"{_REVIEWS_SQL} {condition}", *parameters)
    return {row["id"]: (row["revision"], _parse_review(row)) for row in rows}


def _parse_review(row: sqlite3.Row) -> Review:
    handed_in_at = datetime.fromisoformat(row["handed_in_at"]) if row["handed_in"] > row["assigned"] else None
    if not row["kind"]:
        return Review(handed_in_at=handed_in_at)
    has_changed, reviewed_at = row["change"] > row["number"], datetime.fromisoformat(row["created_at"])
    decision = Review(row["kind"], json.loads(row["body"]).get("note", ""), row["author"], reviewed_at, has_changed)
    if decision.state == "returned" and row["handed_in"] < row["number"]:
        return decision
    if decision.state == "approved" and not has_changed:
        return replace(decision, handed_in_at=handed_in_at)
    return Review(handed_in_at=handed_in_at, superseded=decision)

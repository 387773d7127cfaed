"""The queue of corrections that need tracking. It has no table: a job is pending until the history has its outcome."""

from typing import NamedTuple

from plantweb.library.storage import history
from plantweb.library.storage.database import Database

# A failed job is pending again after an undo and a redo.
_PENDING_CORRECTIONS_SQL = """SELECT own.recording, own.number, own.kind, own.body, request, key, owner
    FROM history AS own
    JOIN results ON results.recording = own.recording AND key = own.result
    JOIN recordings ON recordings.id = own.recording AND NOT deleted
    WHERE own.kind IN ('keyframe', 'track_on', 'add_shoot', 'trace_root', 'redraw_root')
    AND NOT EXISTS (SELECT * FROM history WHERE recording = own.recording AND target = own.number AND kind = 'followed')
    AND coalesce((SELECT kind FROM history WHERE recording = own.recording AND target = own.number
        ORDER BY number DESC LIMIT 1), 'redo') = 'redo'"""

# Only failures at the end of a history: a retry must not change what a user has since corrected or reviewed.
_RETRYABLE_CORRECTIONS_SQL = """SELECT recording, target FROM history AS own WHERE kind = 'failed' AND NOT EXISTS (
    SELECT * FROM history WHERE recording = own.recording AND number > own.number
    AND kind NOT IN ('failed', 'followed')) ORDER BY rowid"""


class CorrectionJob(NamedTuple):
    """The history entry of a `WorkerCorrection` that has not been tracked yet."""

    recording_id: str
    entry_number: int
    kind: str
    body: str
    request: str  # the tracking request of the result that it corrects
    result_key: str
    owner: str  # of the recording


def list_pending_correction_jobs(database: Database, recording_id: str | None = None) -> list[CorrectionJob]:
    """Return the waiting and running jobs of one recording or of all, oldest first."""
    condition, parameters = ("", ()) if recording_id is None else ("AND own.recording = ?", (recording_id,))
    return [
        CorrectionJob(*row)
        for row in database.fetch_rows(f"{_PENDING_CORRECTIONS_SQL} {condition} ORDER BY own.rowid", *parameters)
    ]


def finish_correction_job(database: Database, job: CorrectionJob, error: str | None) -> None:
    """Record the outcome, unless the correction has been undone or its recording deleted meanwhile."""
    with database.open_transaction() as connection:
        if job in list_pending_correction_jobs(database, job.recording_id):
            kind, fields = ("failed", {"error": error}) if error else ("followed", {})
            history.append_history_entry(connection, job.recording_id, kind, fields, target=job.entry_number)


def retry_failed_correction_jobs(database: Database) -> None:
    """Queue the failed corrections at the end of each recording's history again."""
    with database.open_transaction() as connection:
        for recording_id, entry_number in connection.execute(_RETRYABLE_CORRECTIONS_SQL).fetchall():
            history.append_history_entry(connection, recording_id, "redo", target=entry_number)


def get_correction_job_error(database: Database, recording_id: str) -> str | None:
    """Return the error message if the recording's last history entry is a failed job, or else None."""
    rows = database.fetch_rows(
        "SELECT json_extract(body, '$.error') FROM history WHERE recording = ? ORDER BY number DESC LIMIT 1",
        recording_id,
    )
    return rows[0][0] if rows else None

"""The rows of deleted recordings.

A row with `deleted` is hidden from all other queries. It can be restored while it has `deleted_at`. Without that, it is
marked for erasure. The row outlives the files, so that an interrupted erasure can be finished.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from plantweb.errors import InputError
from plantweb.library.storage.database import Database
from plantweb.library.storage.history import append_history_entry
from plantweb.library.storage.recordings import Recording, RecordingStore

RETENTION_DAYS = 30
ERASABLE_SQL = f"(deleted AND (deleted_at IS NULL OR julianday('now') - julianday(deleted_at) >= {RETENTION_DAYS}))"
_RESTORABLE_SQL = f"deleted AND NOT {ERASABLE_SQL}"


@dataclass(frozen=True)
class DeletedRecording:
    """A recording that can be restored."""

    recording: Recording
    deleted_at: datetime  # in UTC
    deleted_by: str  # untrusted

    @property
    def expires_at(self) -> datetime:
        """The time from which it is erased."""
        return self.deleted_at + timedelta(days=RETENTION_DAYS)


class DeletionStore:
    """Marks rows of the `recordings` table as deleted, restored or to be erased."""

    def __init__(self, database: Database, recording_store: RecordingStore) -> None:
        self._database, self._recording_store = database, recording_store

    def mark_deleted(self, id: str, author: str) -> None:
        """Hide the recording, and start its retention period. Idempotent."""
        statement = "UPDATE recordings SET deleted = 1, deleted_at = ? WHERE id = ? AND NOT deleted"
        with self._database.open_transaction() as connection:
            if connection.execute(statement, (datetime.now(UTC).isoformat(timespec="seconds"), id)).rowcount:
                append_history_entry(connection, id, "deleted", author=author)

    def restore(self, id: str, author: str) -> None:
        """Undo `mark_deleted`. Idempotent. Raises InputError if the retention period has ended."""
        statement = f"UPDATE recordings SET deleted = 0, deleted_at = NULL WHERE id = ? AND {_RESTORABLE_SQL}"
        with self._database.open_transaction() as connection:
            if connection.execute(statement, (id,)).rowcount:
                append_history_entry(connection, id, "restored", author=author)
            elif not self._recording_store.find(id):
                raise InputError("This recording has been erased, so it cannot be restored.")

    def mark_erased(self, id: str) -> None:
        """Hide the recording, deleted or not, and end its retention period."""
        self._database.execute("UPDATE recordings SET deleted = 1, deleted_at = NULL WHERE id = ?", id)

    def list_restorable(self) -> list[DeletedRecording]:
        """Return the recordings in their retention period, the latest deletion first."""
        rows = self._database.fetch_rows(
            f"""SELECT *, (SELECT author FROM history WHERE recording = id AND kind = 'deleted' ORDER BY number DESC)
            AS author FROM recordings WHERE {_RESTORABLE_SQL} ORDER BY deleted_at DESC"""
        )
        parse_row = self._recording_store.parse_row
        return [
            DeletedRecording(parse_row(row), datetime.fromisoformat(row["deleted_at"]), row["author"]) for row in rows
        ]

    def list_erasable(self) -> list[Recording]:
        """Return the recordings that are marked for erasure, or whose retention period has ended."""
        rows = self._database.fetch_rows(f"SELECT * FROM recordings WHERE {ERASABLE_SQL}")
        return [self._recording_store.parse_row(row) for row in rows]

    def remove_row(self, id: str) -> None:
        """Delete the recording's row, and with it those of its results, history and jobs."""
        self._database.execute("DELETE FROM recordings WHERE id = ?", id)

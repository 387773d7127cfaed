"""The append-only log of changes to a recording. An undo is an additional entry."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from plantweb.corrections import CORRECTION_TYPES
from plantweb.library.storage.database import Database


class HistoryEntry(NamedTuple):
    """A row of the `history` table. docs/server.md lists the kinds and their bodies."""

    number: int  # 1-based within the recording; the highest is the recording's revision
    kind: str
    body: str = "{}"
    result: str | None = None  # the key of the result that was current, whose track numbers the body uses
    target: int | None = None  # the number of the entry that this one undoes, redoes or completes
    author: str = ""
    outbox: str | None = None
    created_at: str = ""

    @property
    def fields(self) -> dict[str, Any]:
        """The decoded JSON `body`."""
        return json.loads(self.body)


def read_history(database: Database, recording_id: str) -> list[HistoryEntry]:
    """Return the recording's entries, oldest first."""
    rows = database.fetch_rows(
        f"SELECT {', '.join(HistoryEntry._fields)} FROM history WHERE recording = ? ORDER BY number", recording_id
    )
    return [HistoryEntry(*row) for row in rows]


def read_revision(database: Database, recording_id: str) -> int:
    """Return the recording's highest entry number, or 0 if it has no entries or does not exist."""
    return database.fetch_rows("SELECT coalesce(max(number), 0) FROM history WHERE recording = ?", recording_id)[0][0]


def append_history_entry(
    connection: sqlite3.Connection,
    recording_id: str,
    kind: str,
    fields: Mapping[str, Any] | None = None,
    *,
    result: str | None = None,
    target: int | None = None,
    author: str = "",
    outbox: str | None = None,
) -> None:
    """Append an entry with the next number, and with `fields` as its JSON body."""
    connection.execute(
        """INSERT INTO history (recording, number, kind, body, result, target, author, outbox)
        SELECT ?, coalesce(max(number), 0) + 1, ?, ?, ?, ?, ?, ? FROM history WHERE recording = ?""",
        (recording_id, kind, json.dumps(fields or {}, allow_nan=False), result, target, author, outbox, recording_id),
    )


def filter_active_corrections(rows: Sequence[HistoryEntry]) -> list[HistoryEntry]:
    """Return the corrections that are not undone. A redone correction keeps its original position."""
    last_action_by_target = {row.target: row.kind for row in rows if row.kind in ("undo", "redo")}
    return [row for row in rows if row.kind in CORRECTION_TYPES and last_action_by_target.get(row.number) != "undo"]


def build_redo_stacks(rows: Sequence[HistoryEntry]) -> dict[str, list[HistoryEntry]]:
    """Return, by author, the entries undone since that author's last correction. The last is the next to redo."""
    rows_by_number = {row.number: row for row in rows}
    stacks: dict[str, list[HistoryEntry]] = {}
    for row in rows:
        stack = stacks.setdefault(row.author, [])
        if row.kind in CORRECTION_TYPES:
            stack.clear()
        elif row.kind in ("undo", "redo") and row.target in rows_by_number:
            for any_stack in stacks.values():  # a reviewer can revert and reapply another author's entry
                any_stack[:] = [undone_row for undone_row in any_stack if undone_row.number != row.target]
            stack += [rows_by_number[row.target]] if row.kind == "undo" else []
    return stacks

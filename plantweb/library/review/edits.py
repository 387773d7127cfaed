"""Validate a viewer's edits and append them to a recording's history."""

import json
import sqlite3
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from plantweb.corrections import (
    Correction,
    Join,
    Keyframe,
    Label,
    RedrawRoot,
    Split,
    Swap,
    TrackOn,
    Trim,
    Unusable,
    WorkerCorrection,
    deserialize_correction,
    serialize_correction,
)
from plantweb.editing.apply import is_measurable
from plantweb.errors import InputError
from plantweb.library.review.analysis_cache import get_cache_entry
from plantweb.library.review.audit_log import build_audit_log
from plantweb.library.review.edit_history import EditHistory
from plantweb.library.review.keyframes import build_retracking_fields
from plantweb.library.review.replay import ReplayState
from plantweb.library.review.root_redrawing import build_redrawing_fields
from plantweb.library.review.setup_history import build_setup_entry_body
from plantweb.library.storage import history
from plantweb.library.storage.database import Database
from plantweb.library.storage.history import HistoryEntry, build_redo_stacks, filter_active_corrections
from plantweb.library.storage.recordings import RecordingStore, store_setup
from plantweb.library.storage.results import ResultStore, read_max_track_and_plant_numbers
from plantweb.model.calibration import Ruler
from plantweb.model.experiments import NO_GERMINATION_ADVICE
from plantweb.model.recording import Setup
from plantweb.pipeline.validation import validate_setup


@dataclass(frozen=True)
class HistoryAction:
    """Revert a correction or a setup change, or reapply an undone correction. The field names are JSON keys."""

    kind: Literal["revert", "reapply"]
    entry: int  # the number of the history entry


# A mapping is an unvalidated correction in the format of `serialize_correction`.
type EditAction = Correction | Literal["undo", "redo"] | HistoryAction | Mapping[str, Any]
# Undoing or redoing one of these changes the meaning of later corrections of the same tracks.
_STRUCTURAL_CORRECTIONS = (Split, Join, Swap, Trim)
_ALL_TRACKS_TARGET, _TRIM_TARGET = "every track", "trim"


@dataclass(frozen=True)
class Edit:
    """An entry in a viewer's outbox."""

    number: int  # starts at 1 and increases within the outbox
    action: EditAction
    base_revision: int | None = None  # the revision that the viewer showed; None for the current one


@dataclass(frozen=True)
class EditResponse:
    """The outcome of submitting an outbox."""

    acknowledged_number: int  # the highest edit number that has been applied or rejected
    errors: list[str]  # a message for each edit that this request rejected; may contain user input


def read_acknowledged_number(database: Database, recording_id: str, outbox: str) -> int:
    """Return the highest edit number of `outbox` that has been applied or rejected, or 0."""
    rows = database.fetch_rows(
        "SELECT acknowledged FROM outboxes WHERE recording = ? AND outbox = ?", recording_id, outbox
    )
    return rows[0][0] if rows else 0


def commit_edits(
    database: Database,
    recording_store: RecordingStore,
    result_store: ResultStore,
    recording_id: str,
    outbox: str,
    edits: Iterable[Edit],
    author: str,
    is_reviewer: bool,
) -> EditResponse:
    """Apply or reject each unacknowledged edit, in one transaction with its acknowledgment.

    A rejected edit is acknowledged too, since it would otherwise block the rest of the outbox. A `HistoryAction` on
    another author's entry needs `is_reviewer`.
    """
    errors = []
    acknowledged_number = read_acknowledged_number(database, recording_store.get(recording_id).id, outbox)
    for edit in sorted((edit for edit in edits if edit.number > acknowledged_number), key=lambda edit: edit.number):
        with database.open_transaction() as connection:
            if edit.number <= read_acknowledged_number(database, recording_id, outbox):
                continue  # a concurrent request has handled it
            edit_history = EditHistory(database, result_store, recording_store.get(recording_id))
            try:
                _EditTransaction(edit_history, edit, author, outbox).validate_and_append(connection, is_reviewer)
            except InputError as error:
                errors.append(str(error))
            connection.execute("REPLACE INTO outboxes VALUES (?, ?, ?)", (recording_id, outbox, edit.number))
    return EditResponse(read_acknowledged_number(database, recording_id, outbox), errors)


class _EditTransaction:
    """Validates one edit against the history, and writes nothing unless it is valid."""

    def __init__(self, edit_history: EditHistory, edit: Edit, author: str, outbox: str) -> None:
        if not (edit_history.current_result and edit_history.replay_state):
            raise InputError("That edit was not saved: the current set-up has no tracking result, so track it first.")
        self._edit_history, self._recording = edit_history, edit_history.recording
        self._result, self._state_before = edit_history.current_result, edit_history.replay_state
        self._edit, self._author, self._outbox = edit, author, outbox
        self._base_revision = len(edit_history.entries) if edit.base_revision is None else edit.base_revision

    def validate_and_append(self, connection: sqlite3.Connection, is_reviewer: bool) -> None:
        """Append the edit to the history, or raise InputError."""
        edit_history, recording = self._edit_history, self._recording
        self._check_base_result()
        target = self._find_target(is_reviewer)
        if target and target.kind == "setup":
            return self._revert_setup(connection, target)
        new_entry, correction_entry = self._build_entry(target)
        correction = edit_history.map_to_current(correction_entry)
        assert correction
        self._check_concurrent_edits(correction)
        if new_entry.target:
            self._check_dependent_edits(correction_entry, correction)
        setup = self._apply_trim(new_entry, correction_entry, correction)
        proposed_entries = [*edit_history.entries, new_entry]
        state_after = get_cache_entry(recording, self._result, edit_history.results, proposed_entries).replay_state
        self._check_state_after(state_after, correction_entry, setup)

        history.append_history_entry(
            connection,
            recording.id,
            new_entry.kind,
            new_entry.fields,
            result=new_entry.result,
            target=new_entry.target,
            author=new_entry.author,
            outbox=new_entry.outbox,
        )
        if setup != recording.setup:
            store_setup(connection, recording.id, setup, recording.ruler)

    def _check_base_result(self) -> None:
        """Reject an edit whose track numbers are those of an earlier result."""
        entries = self._edit_history.entries
        result_keys = [entry.result for entry in entries if entry.number <= self._base_revision and entry.result]
        if result_keys and result_keys[-1] != self._result.key:
            raise InputError("That edit was not saved: the recording was tracked again, so check the new tracks.")

    def _find_target(self, is_reviewer: bool) -> HistoryEntry | None:
        """Return the entry that the edit undoes or redoes, or None if the edit is a new correction."""
        edit_history, action = self._edit_history, self._edit.action
        if isinstance(action, HistoryAction):
            targets = (entry for entry in build_audit_log(edit_history) if entry.id == action.entry)
            if not any(entry.can_revert if action.kind == "revert" else entry.can_reapply for entry in targets):
                raise InputError(f"There is nothing to {action.kind} in entry {action.entry} of the history any more.")
            entry = edit_history.entries[action.entry - 1]
            if entry.author != self._author and not is_reviewer:
                raise InputError(f"Only a reviewer can {action.kind} another person's change.")
            return entry
        if not isinstance(action, str):
            return None
        find_target = edit_history.find_undo_target if action == "undo" else edit_history.find_redo_target
        if action not in ("undo", "redo") or not (target := find_target(self._author)):
            raise InputError(f"You have no correction of your own to {action}.")
        if action == "undo":
            self._check_latest_change(target)
        return target

    def _check_latest_change(self, target: HistoryEntry) -> None:
        """Reject an undo that would skip another author's later change, which its user probably means to undo."""
        for entry in reversed(self._edit_history.entries[target.number :]):
            is_change = entry.number in self._state_before.applied_corrections or (
                entry.kind == "setup" and entry.author
            )
            if is_change and entry.author != self._author:
                raise InputError(
                    f"Nothing was undone: {_format_author(entry)} has changed this recording since your last "
                    "correction. To take a change back, press Revert beside it in History."
                )

    def _revert_setup(self, connection: sqlite3.Connection, target: HistoryEntry) -> None:
        recording, reverted = self._recording, self._edit_history.find_reverted_setup(target)
        assert reverted
        setup, result = reverted
        if any(entry.outbox != self._outbox for entry in self._edit_history.entries[self._base_revision :]):
            raise InputError("That was not reverted: the recording has just changed in another tab, so check it again.")
        validate_setup(recording.clip, setup, require_tips=False)
        mm_per_px = setup.calibration.mm_per_px
        is_same_scale = mm_per_px == recording.setup.calibration.mm_per_px
        store_setup(
            connection, recording.id, setup, recording.ruler if is_same_scale else Ruler(given_mm_per_px=mm_per_px)
        )
        body = build_setup_entry_body(recording.setup, setup)
        history.append_history_entry(
            connection, recording.id, "setup", body, result=result.key, author=self._author, outbox=self._outbox
        )

    def _build_entry(self, target: HistoryEntry | None) -> tuple[HistoryEntry, HistoryEntry]:
        """Return the entry to append and the entry of its correction, which differ for an undo or a redo."""
        edit_history, action = self._edit_history, self._edit.action
        number = max((entry.number for entry in edit_history.entries), default=0) + 1
        entry = HistoryEntry(number, "", result=self._result.key, author=self._author, outbox=self._outbox)
        if isinstance(action, str | HistoryAction):
            assert target
            is_undo = action == "undo" if isinstance(action, str) else action.kind == "revert"
            return entry._replace(kind="undo" if is_undo else "redo", target=target.number), target
        correction = deserialize_correction(action if isinstance(action, Mapping) else serialize_correction(action))
        if isinstance(correction, WorkerCorrection):
            self._recording.require_images()
        fields = serialize_correction(correction)
        if isinstance(correction, Keyframe | TrackOn):
            fields |= build_retracking_fields(correction, self._state_before, self._recording.setup)
        if isinstance(correction, RedrawRoot):
            fields |= build_redrawing_fields(correction, self._state_before, edit_history.entries)
        if "new" in fields:
            fields["new"] = self._find_unused_track_number()
        if isinstance(correction, Trim):
            fields["before"] = self._recording.setup.trim
        entry = entry._replace(kind=fields.pop("kind"), body=json.dumps(fields))
        return entry, entry

    def _find_unused_track_number(self) -> int:
        """Return a number above that of every track that exists or that a redo can restore, in any result."""
        entries = self._edit_history.entries
        # This edit clears the author's own redo stack.
        redoable_entries = [*stack for author, stack in build_redo_stacks(entries).items() if author != self._author]
        result_paths = {result.key: result.path for result in self._edit_history.results if result.path.exists()}
        new_tracks = [
            (result_paths[entry.result], track)
            for entry in (*filter_active_corrections(entries), *redoable_entries)
            if entry.result in result_paths and (track := entry.fields.get("new"))
        ]
        paths = {self._result.path, *(path for path, _ in new_tracks)}
        max_tracks = {path: read_max_track_and_plant_numbers(path)[0] for path in paths}
        max_offset = max((track - max_tracks[path] for path, track in new_tracks), default=0)
        return max_tracks[self._result.path] + max_offset + 1

    def _check_concurrent_edits(self, correction: Correction) -> None:
        """Reject an edit whose target another tab has changed since the base revision."""
        entries_by_number = {entry.number: entry for entry in self._edit_history.entries}
        for entry in entries_by_number.values():
            if entry.number <= self._base_revision or entry.outbox == self._outbox:
                continue
            if entry.kind == "setup":
                changed_targets: set[Hashable] = set(entry.fields["changed"]) & {_TRIM_TARGET}
            elif entry.outbox is not None:
                correction_entry = entries_by_number.get(entry.target or 0, entry)
                changed_targets = _get_edit_targets(self._edit_history.map_to_current(correction_entry))
            else:
                continue
            if conflict := _describe_conflict(_get_edit_targets(correction), changed_targets):
                raise InputError(
                    f"That edit was not saved: {_format_author(entry)} has just changed {conflict} in another tab, "
                    "so check it again."
                )

    def _check_dependent_edits(self, correction_entry: HistoryEntry, correction: Correction) -> None:
        """Reject an undo or redo that would change the meaning of a later correction that it does not cover."""
        if not isinstance(correction, _STRUCTURAL_CORRECTIONS):
            return
        is_sequential = isinstance(self._edit.action, str)  # undo and redo go through an author's entries in order
        for entry in self._edit_history.entries:
            if entry.number <= correction_entry.number or (is_sequential and entry.author == self._author):
                continue
            later_targets = _get_edit_targets(self._state_before.applied_corrections.get(entry.number))
            if conflict := _describe_conflict(_get_edit_targets(correction), later_targets):
                raise InputError(
                    f"Since then {_format_author(entry)} has changed {conflict} too, so revert that first, or "
                    "correct it by hand."
                )

    def _apply_trim(self, new_entry: HistoryEntry, correction_entry: HistoryEntry, correction: Correction) -> Setup:
        """Return the setup after the edit. It holds the effective trim; an undo preserves a trim set there later."""
        setup = self._recording.setup
        if not isinstance(correction, Trim):
            return setup
        trim: tuple[int, int] | None = correction.first, correction.last
        if new_entry.kind == "undo":
            previous_trim = correction_entry.fields["before"]
            trim = (previous_trim and tuple(previous_trim)) if trim == setup.trim else setup.trim
        setup = replace(setup, trim=trim)
        validate_setup(self._recording.clip, setup, require_tips=False)
        return setup

    def _check_state_after(self, state_after: ReplayState, correction_entry: HistoryEntry, setup_after: Setup) -> None:
        """Reject an edit that is invalid, invalidates an applied correction or leaves nothing to measure."""
        if error := state_after.errors.get(correction_entry.number):
            raise InputError(error)
        for entry in self._edit_history.entries:
            if entry.number in state_after.errors and entry.number in self._state_before.applied_corrections:
                raise InputError(
                    f"That would take back a later correction by {_format_author(entry)}, so revert that first, or "
                    "correct it by hand."
                )
        if is_measurable(state_after.editable_tracks, setup_after):
            return
        if is_measurable(self._state_before.editable_tracks, self._recording.setup):
            raise InputError(
                "That would leave no root to measure, so keep at least one frame that shows one. "
                + NO_GERMINATION_ADVICE
            )


def _get_edit_targets(correction: Correction | None) -> set[Hashable]:
    """Return what `correction` changes: track numbers, and a description of any other target."""
    match correction:
        case Trim():
            return {_TRIM_TARGET}
        case Label(plant):
            return {f"labels of plant {plant}"}
        case Unusable(None):
            return {_ALL_TRACKS_TARGET}
    return {getattr(correction, name, None) for name in ("track", "other", "new")} - {None}


def _describe_conflict(first_targets: set[Hashable], second_targets: set[Hashable]) -> str | None:
    """Describe a target that is in both sets, or return None."""
    for targets, other_targets in ((first_targets, second_targets), (second_targets, first_targets)):
        for target in targets:
            if isinstance(target, int) and not other_targets.isdisjoint({target, _ALL_TRACKS_TARGET}):
                return f"track {target}"
    for target in first_targets & second_targets:
        return _ALL_TRACKS_TARGET if target == _ALL_TRACKS_TARGET else f"the {target}"
    return None


def _format_author(entry: HistoryEntry) -> str:
    return entry.author or "someone"

"""Describe a recording's history entries as text."""

from dataclasses import dataclass
from datetime import datetime

from plantweb.corrections import CORRECTION_TYPES, describe_correction
from plantweb.library.review.edit_history import EditHistory
from plantweb.library.review.remapping import parse_correction
from plantweb.library.review.setup_history import build_tracked_setups, is_repeated_setup_change
from plantweb.library.storage.history import HistoryEntry, filter_active_corrections
from plantweb.model.recording import Setup

_SETUP_FIELD_LABELS = {
    "calibration": "scale or time",
    "reference": "empty rig",
    "kind": "kind of recording",
    "plant_type": "plant type",
    "tracing_name": "tracing's name",
    "unet": "U-Net's settings",
}


@dataclass(frozen=True)
class AuditLogEntry:
    """A history entry as the app and the exports show it."""

    id: int  # the revision that the entry created
    created_at: datetime  # in UTC
    author: str  # "" for plantweb itself
    text: str  # plain text, which may contain user input
    is_undone: bool
    is_applied: bool  # False for a correction that is undone or does not apply to the current result
    kind: str  # a correction's kind, or another kind that docs/server.md lists
    previous_setup: Setup | None = None  # for a `setup` entry: the setup before it, if that was recorded
    tracked_setup: Setup | None = None  # for a `result` entry whose file exists: the setup that shows this result
    can_revert: bool = False
    can_reapply: bool = False


def build_audit_log(edit_history: EditHistory) -> list[AuditLogEntry]:
    """Return the audit log, oldest first. Corrections use the current track numbers where they map to them."""
    active_numbers = {entry.number for entry in filter_active_corrections(edit_history.entries)}
    correction_texts: dict[int | None, str] = {}
    audit_log: list[AuditLogEntry] = []
    has_result = False
    previous_setups = edit_history.earlier_setups
    tracked_setups = build_tracked_setups(edit_history.recording.setup, previous_setups, edit_history.results)
    for index, entry in enumerate(edit_history.entries):
        is_undone, is_applied, can_revert, can_reapply = False, True, False, False
        if entry.kind in CORRECTION_TYPES:
            mapped_correction = edit_history.map_to_current(entry)
            correction = mapped_correction or parse_correction(entry.kind, entry.body)
            text = correction_texts[entry.number] = describe_correction(correction)
            state = edit_history.replay_state
            is_undone = entry.number not in active_numbers
            is_applied = state is not None and entry.number in state.applied_corrections
            can_revert, can_reapply = is_applied, is_undone and mapped_correction is not None
            if state and (error := state.errors.get(entry.number)):
                text += f" Not in force: {error}"
        else:
            text = _describe_entry(entry, correction_texts.get(entry.target, ""), has_result)
            has_result |= entry.kind == "result"
            can_revert = entry.kind == "setup" and edit_history.find_reverted_setup(entry) is not None
        previous_setup = previous_setups.get(entry.number)
        tracked_setup = tracked_setups.get(entry.result or "") if entry.kind == "result" else None
        if index and is_repeated_setup_change(edit_history.entries[index - 1], entry):
            audit_log.pop()
        created_at = datetime.fromisoformat(entry.created_at)
        audit_log.append(
            AuditLogEntry(
                entry.number,
                created_at,
                entry.author,
                text,
                is_undone,
                is_applied,
                entry.kind,
                previous_setup,
                tracked_setup,
                can_revert,
                can_reapply,
            )
        )
    return audit_log


def _describe_entry(entry: HistoryEntry, target_text: str, has_earlier_result: bool) -> str:
    """Describe an entry that is not a correction."""
    match entry.kind:
        case "undo":
            return f"Undid: {target_text}"
        case "redo":
            return f"Redid: {target_text}"
        case "setup":
            labels = (_SETUP_FIELD_LABELS.get(name, name) for name in entry.fields["changed"])
            return f"Changed the set-up: {', '.join(labels)}."
        case "result":
            return "Tracked again." if has_earlier_result else "Tracked."
        case "assigned":
            title = entry.fields.get("note")
            return f"Chose the assignment “{title}”." if title else "Chose no assignment."
        case "handed_in":
            return "Handed in."
        case "followed":
            return "Finished tracking from the point that was set by hand."
        case "failed":
            return f"Could not track from the point that was set by hand. {entry.fields['error']}"
    note = entry.fields.get("note")
    return f"{entry.kind.capitalize()}: {note}" if note else f"{entry.kind.capitalize()}."

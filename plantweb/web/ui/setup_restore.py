"""The set-ups of a recording that were tracked earlier, and buttons that restore them with their results."""

import streamlit as st

from plantweb.library.review.audit_log import AuditLogEntry
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.serialization import is_same_tracking_request
from plantweb.model.recording import Setup
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_current_user
from plantweb.web.ui.autosave import discard_invalid_input
from plantweb.web.viewer.setup_state import RECORDING_EDIT_LOCK

_MAX_LISTED_SETUPS = 10


def list_earlier_setups(recording: Recording) -> list[Setup]:
    """Return the set-ups that the recording's history has recorded, newest first."""
    audit_log = get_authorized_library().get_audit_log(recording.id)
    return [entry.previous_setup for entry in reversed(audit_log) if entry.previous_setup]


def show_tracked_setups(recording: Recording) -> None:
    """Offer the last tracked set-up if the current one has no result, and all other tracked ones in an expander."""
    result_entries = [entry for entry in get_authorized_library().get_audit_log(recording.id) if entry.tracked_setup]
    # A later tracker version gives the same set-up a second result.
    entries_by_setup = {entry.tracked_setup: entry for entry in result_entries if entry.tracked_setup}
    others = [
        (setup, entry)
        for setup, entry in reversed(entries_by_setup.items())
        if not is_same_tracking_request(setup, recording.setup)
    ]
    if others and len(others) == len(entries_by_setup):
        last_setup = next(
            (
                setup
                for earlier_setup in list_earlier_setups(recording)
                for setup in entries_by_setup
                if is_same_tracking_request(setup, earlier_setup)
            ),
            others[0][0],
        )
        others = [(setup, entry) for setup, entry in others if setup != last_setup]
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown("The set-up has changed since it was tracked. The earlier result is kept.")
            _show_restore_button("Restore marks and result", recording, entries_by_setup[last_setup])
    if others:
        with st.expander("Earlier set-ups"):
            st.caption("Each comes back with its result and corrections. Scale, time and trim stay as they are.")
            for setup, entry in others[:_MAX_LISTED_SETUPS]:
                with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                    st.text(_describe_setup(setup, entry), width="stretch")
                    _show_restore_button("Restore", recording, entry)


def _describe_setup(setup: Setup, entry: AuditLogEntry) -> str:
    if setup.kind == "shoots":
        marks_text = format_noun_count(len(setup.tips), "tip")
        marks_text += ", keyframes" if any(setup.keyframes) else ""
        marks_text += ", chosen targets" if setup.target_kinds else ""
        marks_text += ", fixed point" if setup.fixed_point else ""
    else:
        marks_text = format_noun_count(len(setup.sources), "plant") if setup.sources else "Proposed plants"
        marks_text += ", cropped" if setup.crop else ""
    return f"{marks_text}, {setup.method} method, tracked {entry.created_at.astimezone():%d %b %Y, %H:%M}"


def _show_restore_button(label: str, recording: Recording, entry: AuditLogEntry) -> None:
    st.button(
        label, f"restore-{entry.id}", icon=":material/history:", on_click=_restore_setup, args=(recording.id, entry.id)
    )


def _restore_setup(recording_id: str, entry_id: int) -> None:
    """The set-up is read again, since the fields that a restore keeps may have changed after the page was drawn."""
    with RECORDING_EDIT_LOCK:
        library = get_authorized_library()
        if setup := next(entry for entry in library.get_audit_log(recording_id) if entry.id == entry_id).tracked_setup:
            discard_invalid_input(recording_id)
            library.update_setup(recording_id, setup, author=get_current_user().author)

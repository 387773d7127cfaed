"""The page of deleted recordings, on which a reviewer restores or erases them."""

import streamlit as st

from plantweb.library.storage.deletion import RETENTION_DAYS, DeletedRecording
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_current_user
from plantweb.web.formatting import format_frame_count, format_local_datetime
from plantweb.web.ui.elements import show_paragraphs, show_recording_card, show_title
from plantweb.web.ui.navigation import open_app_page, show_next_step_button, show_page_header
from plantweb.web.ui.recording_list import show_erasure_scope, show_paginated_rows


@st.dialog("Erase this recording?")
def confirm_erasure(deleted: DeletedRecording) -> None:
    """Ask before erasing the recording."""
    show_paragraphs([deleted.recording.qualified_title, "Its files, tracks and history cannot be restored afterwards."])
    show_erasure_scope(deleted.recording)
    with st.container(horizontal=True):
        if st.button("Erase it now", type="primary"):
            get_authorized_library().erase_recording(deleted.recording.id)
            st.rerun()
        if st.button("Keep it"):
            st.rerun()


def show_deleted_row(deleted: DeletedRecording) -> None:
    """Show who deleted the recording and when, with buttons to restore and erase it."""
    recording, author_text = deleted.recording, f" by {deleted.deleted_by}" if deleted.deleted_by else ""
    text_column, button_column = st.container(border=True).columns([3, 1], vertical_alignment="center")
    with text_column:
        show_recording_card(
            None,
            recording.qualified_title,
            f"{recording.setup.kind.capitalize()} · {format_frame_count(recording)}",
            f"Deleted{author_text}, {format_local_datetime(deleted.deleted_at)}",
            f"Kept until {format_local_datetime(deleted.expires_at)}",
        )
    with button_column.container(horizontal=True, horizontal_alignment="right"):
        if st.button("Restore", key=f"restore-{recording.id}"):
            get_authorized_library().restore_recording(recording.id, get_current_user().author)
            st.rerun()
        if st.button("Erase", key=f"erase-{recording.id}"):
            confirm_erasure(deleted)


if not get_current_user().is_reviewer:
    open_app_page("upload", None)
show_page_header("deleted")
show_title("Deleted recordings")
if deleted_recordings := get_authorized_library().list_deleted_recordings():
    st.caption(f"Each is erased {RETENTION_DAYS} days after its deletion, and takes up its space until then.")
    with show_paginated_rows(deleted_recordings, "deleted") as page_rows:
        for row in page_rows:
            show_deleted_row(row)
else:
    st.info("No deleted recording is left.")
    show_next_step_button("All recordings", "upload", None)

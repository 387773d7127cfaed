"""The paginated list of recordings, with buttons to open and delete each."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import streamlit as st

from plantweb.library.jobs.status import JobState
from plantweb.library.storage.deletion import RETENTION_DAYS
from plantweb.library.storage.recordings import Recording
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_classroom_context, get_current_user, is_class_reviewer
from plantweb.web.formatting import describe_backups, format_frame_count, format_local_datetime, format_review_status
from plantweb.web.ui.elements import show_recording_card
from plantweb.web.ui.navigation import format_recording_title, open_app_page
from plantweb.web.urls import build_frame_url

ROWS_PER_PAGE = 10

# Each job state's label, and the page that opens a recording in that state.
_JOB_STATE_LABELS_AND_PAGES = {
    JobState.IDLE: ("not tracked yet", "upload"),
    JobState.QUEUED: ("waiting to be tracked", "tracking"),
    JobState.RUNNING: ("being tracked", "tracking"),
    JobState.DONE: ("tracked", "review"),
    JobState.FAILED: ("tracking failed", "tracking"),
    JobState.CANCELLED: ("tracking cancelled", "tracking"),
}


def show_recording_list() -> None:
    """Show the recordings that the user can access, and a reviewer's link to the deleted ones."""
    library = get_authorized_library()
    recordings = library.list_recordings()
    if recordings:
        _show_searchable_rows(recordings)
    else:
        location = "the class's server" if get_classroom_context() else "this computer"
        st.caption(f"Nothing here yet. What you upload is kept on {location}, and listed here to open again.")
    if get_current_user().is_reviewer and (deleted_count := len(library.list_deleted_recordings())):
        st.page_link("pages/deleted.py", label=f"Deleted recordings ({deleted_count:,})", icon=":material/delete:")


def _show_searchable_rows(recordings: Sequence[Recording]) -> None:
    if len(recordings) > ROWS_PER_PAGE:
        student_hint = "student, " if is_class_reviewer() else ""
        search_text = st.text_input(f"Find by {student_hint}name, genotype or treatment").strip().casefold()
        recordings = [
            recording
            for recording in recordings
            if search_text
            in f"{recording.qualified_title} {recording.setup.genotype} {recording.setup.treatment}".casefold()
        ]
        if not recordings:
            st.caption("No recording matches.")
    with show_paginated_rows(recordings, "recordings") as page_rows:
        for recording in page_rows:
            show_recording_row(recording)


@contextmanager
def show_paginated_rows[Row](rows: Sequence[Row], widget_key: str) -> Iterator[Sequence[Row]]:
    """Show a pagination widget and yield the selected page's rows. The block's elements appear above the widget."""
    container = st.container()
    page_count = math.ceil(len(rows) / ROWS_PER_PAGE)
    start_index = (
        (st.pagination(page_count, key=f"page-of-{widget_key}-{page_count}") - 1) * ROWS_PER_PAGE
        if page_count > 1
        else 0
    )
    with container:
        yield rows[start_index : start_index + ROWS_PER_PAGE]


def show_recording_row(recording: Recording) -> None:
    """Show a recording's card and state, with buttons to open and delete it."""
    job_state = get_authorized_library().get_job_status(recording.id).state
    review = get_authorized_library().get_review(recording.id)
    status_label, page = _JOB_STATE_LABELS_AND_PAGES[job_state]
    created_text = format_local_datetime(recording.created_at)
    details = f"{recording.setup.kind.capitalize()} · {format_frame_count(recording)} · {status_label} · {created_text}"
    has_review = job_state is JobState.DONE or review.state != "open"
    review_lines = (format_review_status(recording, review), review.note) if has_review else ()
    card_column, button_column = st.container(border=True).columns([3, 1], vertical_alignment="center")
    with card_column:
        show_card_with_labels(recording, details, *review_lines)
    with button_column.container(horizontal=True, horizontal_alignment="right"):
        if st.button("Set up" if page == "upload" else "Open", key=f"open-{recording.id}"):
            open_app_page(page, recording)
        if st.button("Delete", key=f"delete-{recording.id}"):
            _confirm_deletion(recording)


def show_card_with_labels(recording: Recording, *details: str) -> None:
    """Show the recording's thumbnail, title, genotype and treatment, and a line for each of `details`."""
    labels = " · ".join(filter(None, (recording.setup.genotype, recording.setup.treatment)))
    image_url = build_frame_url(recording.id, recording.clip.first_readable_frame)
    show_recording_card(image_url, format_recording_title(recording), labels, *details)


def show_erasure_scope(recording: Recording) -> None:
    """Tell a reviewer what else the erasure of a student's `recording` removes, and what it does not reach."""
    if recording.owner or recording.student:
        backup_warning = describe_backups(get_authorized_library().list_backup_times())
        st.caption(f"Erasing also removes any weights that were fine-tuned on it. {backup_warning}")


@st.dialog("Delete this recording?")
def _confirm_deletion(recording: Recording) -> None:
    library, user = get_authorized_library(), get_current_user()
    show_card_with_labels(recording)
    if user.is_reviewer:
        st.write(
            f"You can restore it for {RETENTION_DAYS} days, with its tracks and corrections. Erasing it frees its "
            "space now, and cannot be undone. Your original files are not touched."
        )
        show_erasure_scope(recording)
    else:
        st.write(
            f"Your instructor can restore it for {RETENTION_DAYS} days. Until then it counts toward your storage "
            "space. Your original files are not touched."
        )
    with st.container(horizontal=True):
        if st.button("Delete it", type="primary"):
            library.delete_recording(recording.id, user.author)
            st.rerun()
        if user.is_reviewer and st.button("Erase it now"):
            library.erase_recording(recording.id)
            st.rerun()
        if st.button("Keep it"):
            st.rerun()

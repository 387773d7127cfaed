"""The page header, navigation, and preconditions that stop a page with an empty state.

The URL alone determines the current recording.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import NoReturn

import streamlit as st

from plantweb.errors import InputError
from plantweb.library.classroom.roster import User
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import Analysis
from plantweb.model.tracks import Tracking
from plantweb.pipeline.validation import validate_setup
from plantweb.web.active_library import get_authorized_library
from plantweb.web.assets import FRONTEND_DIRECTORY
from plantweb.web.auth.session import (
    authenticate_class_member,
    get_classroom_context,
    get_current_user,
    is_own_recording,
)
from plantweb.web.formatting import format_review_status
from plantweb.web.ui.autosave import redirect_if_input_invalid
from plantweb.web.ui.charts import prefetch_plotly_script
from plantweb.web.ui.elements import show_busy_indicator, show_error, show_note, show_title
from plantweb.web.urls import CLASS_URL, PERSONAL_LINK_URL

WORKFLOW_PAGES = ("upload", "tracking", "review", "metrics")
# Pages about the whole library, which have no current recording, with their labels.
OVERVIEW_PAGES = {"upload": "Recordings", "review_queue": "Review queue", "compare": "Compare"}


def show_page_header(page: str) -> Recording | None:
    """Show the navigation bar and title of `page`, and return the recording in the query parameter `recording`."""
    recording_id = st.query_params.get("recording")
    recording = get_authorized_library().find_recording(recording_id) if recording_id else None
    if recording and page in WORKFLOW_PAGES[1:]:
        redirect_if_input_invalid(recording.id)
    st.html(FRONTEND_DIRECTORY / "page.css")
    with st.container(key="steps", horizontal=True, gap=None):
        for target_page, label in _get_navigation_labels(page, recording).items():
            with st.container(key="current-step" if target_page == page else None, width="content"):
                st.page_link(_get_page_path(target_page), label=label, query_params=_build_recording_query(recording))
        if user := authenticate_class_member():
            st.html(_render_account_link(user), width="stretch")
        prefetch_plotly_script()
    if recording:
        with st.container(horizontal=True, vertical_alignment="center"):
            show_title(format_recording_title(recording))
            if _is_in_queue():
                queue_path = _get_page_path("review_queue")
                st.page_link(queue_path, label="Review queue", icon=":material/checklist:")
                st.page_link(
                    queue_path, label="Skip this one", icon=":material/skip_next:", query_params={"skip": recording.id}
                )
            else:
                st.page_link(_get_page_path("upload"), label="All recordings", icon=":material/video_library:")
        _show_review_note(recording)
        _check_linked_source(recording)
    elif recording_id:
        reason = "not among yours" if user and user.owner else "no longer in the library"
        st.warning(f"That recording is {reason}.")
    return recording


def format_recording_title(recording: Recording) -> str:
    """Return the recording's title, preceded by the student's name for anyone but that student."""
    return recording.title if is_own_recording(recording) and recording.owner else recording.qualified_title


def open_app_page(page: str, recording: Recording | None, **query: object) -> NoReturn:
    """Navigate to `page` for `recording`, with additional query parameters."""
    st.switch_page(
        _get_page_path(page),
        query_params=_build_recording_query(recording) | {key: str(value) for key, value in query.items()},
    )


def show_next_step_button(label: str, page: str, recording: Recording | None, **query: object) -> None:
    """Show a primary button that calls `open_app_page`."""
    if st.button(label, type="primary", icon=":material/arrow_forward:", icon_position="right"):
        open_app_page(page, recording, **query)


def require_recording(page: str, purpose: str) -> Recording:
    """Show the page header and return the recording. Without one, show the sentence `purpose` and stop the page."""
    if recording := show_page_header(page):
        return recording
    st.info(f"{purpose} No recording is open yet: upload one, or try the example.")
    show_next_step_button("Choose a recording", "upload", None)
    st.stop()


def require_tracking(recording: Recording) -> Tracking:
    """Return the recording's corrected tracks, or show the missing step and stop the page."""
    require_tips(recording)
    if tracking := get_authorized_library().get_tracking(recording.id):
        with _handle_setup_error(recording):
            validate_setup(recording.clip, recording.setup, require_tips=False)
        return tracking
    if (job := get_authorized_library().get_job_status(recording.id)).error:
        show_error(f"{job.state.missing_result_reason} {job.error}")
    else:
        st.info(job.state.missing_result_reason)
    show_next_step_button("Go to tracking", "tracking", recording)
    st.stop()


def require_analysis(recording: Recording) -> Analysis:
    """Return the recording's analysis, or show the missing step and stop the page."""
    require_tracking(recording)
    with _handle_setup_error(recording), st.spinner("Measuring…"):
        analysis = get_authorized_library().get_analysis(recording.id)
    if analysis is None:  # another tab has just changed the set-up
        st.rerun()
    return analysis


def is_missing_tips(recording: Recording) -> bool:
    """Return whether `recording` shows shoots and has no marked tip."""
    return recording.setup.kind == "shoots" and not recording.setup.tips


def require_tips(recording: Recording) -> None:
    """Stop the page, with a link to the set-up, if no shoot tip is marked."""
    if is_missing_tips(recording):
        st.info("plantweb does not know yet what to track. Mark the tip of each plant first.")
        show_next_step_button("Mark the tips", "upload", recording, tab="shoots")
        st.stop()


def get_visible_overview_pages() -> dict[str, str]:
    """Return the `OVERVIEW_PAGES` that the current user's role can open."""
    return {
        page: label
        for page, label in OVERVIEW_PAGES.items()
        if page != "review_queue" or get_current_user().is_reviewer
    }


def show_overview_links() -> None:
    """Show links to the comparison and, for a reviewer, to the review queue."""
    for page, icon in (("review_queue", "checklist"), ("compare", "bar_chart")):
        if page in get_visible_overview_pages():
            st.page_link(_get_page_path(page), label=OVERVIEW_PAGES[page], icon=f":material/{icon}:")


@contextmanager
def _handle_setup_error(recording: Recording) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        show_error(error)
        show_next_step_button("Go to the set-up", "upload", recording)
        st.stop()


def _get_navigation_labels(page: str, recording: Recording | None) -> dict[str, str]:
    if page not in WORKFLOW_PAGES:
        return get_visible_overview_pages()
    labels = ("Set up" if step == "upload" and recording else step.capitalize() for step in WORKFLOW_PAGES)
    return {
        step: f"{number} {label}" for number, (step, label) in enumerate(zip(WORKFLOW_PAGES, labels, strict=True), 1)
    }


def _is_in_queue() -> bool:
    return "queue" in st.query_params and get_current_user().is_reviewer


def _show_review_note(recording: Recording) -> None:
    if (review := get_authorized_library().get_review(recording.id)).state == "returned":
        advice = (
            "\nWhen it is corrected, press Hand in again, in Review or Metrics." if is_own_recording(recording) else ""
        )
        show_note(format_review_status(recording, review), review.note + advice)


def _render_account_link(user: User) -> str:
    url, label = (CLASS_URL, "Class") if user.is_reviewer else (PERSONAL_LINK_URL, "My link")
    return f'<p class="plantweb-member"><span>{escape(user.name)}</span><a href="{url}">{label}</a></p>'


def _check_linked_source(recording: Recording) -> None:
    """Report a linked directory that has moved or changed and, in local mode, ask for its new path."""
    try:
        recording.check_source_unchanged()
    except InputError as error:
        show_error(f"{error} Results are kept, but zooming in and tracking again need the images as they were.")
        if get_classroom_context():
            return
        with st.form("relocate", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
            new_path = st.text_input("Where are the images now?", str(recording.source))
            is_submitted = st.form_submit_button("Look there")
        if is_submitted:
            try:
                with show_busy_indicator("Comparing the images…"):
                    get_authorized_library().relink_source(recording.id, new_path)
            except InputError as relink_error:
                show_error(relink_error)
            else:
                st.rerun()


def _get_page_path(page: str) -> str:
    return f"pages/{page}.py"


def _build_recording_query(recording: Recording | None) -> dict[str, str]:
    """A reviewer stays in the queue on each of a recording's pages."""
    return {"recording": recording.id, **({"queue": "1"} if _is_in_queue() else {})} if recording else {}

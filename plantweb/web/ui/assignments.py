"""A student's side of an assignment: the list of assignments, choosing one for a recording, and handing in."""

from html import escape

import streamlit as st

from plantweb.errors import InputError
from plantweb.library.review.hand_in import get_hand_in_stage
from plantweb.library.storage.recordings import Recording
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_current_user, is_own_recording
from plantweb.web.formatting import describe_assignment, format_review_status
from plantweb.web.ui.elements import show_error, show_paragraphs
from plantweb.web.urls import build_class_comparison_url
from plantweb.web.viewer.setup_state import RECORDING_EDIT_LOCK

_STAGE_TEXTS = {
    "not uploaded": "To do: upload a recording, and choose this assignment in its set-up",
    "uploaded": "Uploaded, and not handed in yet",
    "handed in": "Handed in",
    "returned": "Returned: correct it, and hand it in again",
    "approved": "Approved",
}


def show_student_assignments() -> None:
    """Show a student each assignment, the stage of their recordings for it, and its comparison if it is released."""
    library = get_authorized_library()
    if get_current_user().is_reviewer or not (assignments := library.list_assignments()):
        return
    stages_by_id = {id: get_hand_in_stage(review) for id, (_, review) in library.get_all_reviews().items()}
    recordings = library.list_recordings()
    for assignment in assignments:
        stages = {
            stages_by_id.get(recording.id) for recording in recordings if recording.assignment_id == assignment.id
        }
        texts = [text for stage, text in _STAGE_TEXTS.items() if stage in stages] or [_STAGE_TEXTS["not uploaded"]]
        url = build_class_comparison_url(assignment.id)
        link = f'<br><a href="{url}" style="color: inherit">See the comparison of the whole class</a>'
        link = link if assignment.is_released else ""
        st.container(border=True).html(
            f'<div class="plantweb-card"><div><b>Assignment: {escape(assignment.definition.title)}</b>'
            f"<small>{escape(describe_assignment(assignment.definition))}</small>{'. '.join(texts)}.{link}</div></div>"
        )


def show_assignment_picker(recording: Recording) -> None:
    """Let the user choose one of the assignments for the recording's kind. It shows nothing if there is none."""
    definitions = {
        assignment.id: assignment.definition
        for assignment in get_authorized_library().list_assignments()
        if assignment.definition.kind == recording.setup.kind or assignment.id == recording.assignment_id
    }
    if not definitions:
        return
    # With the stored value in the key, a choice that another tab has made replaces the widget.
    key, options = f"assignment-{recording.id}-{recording.assignment_id}", ["", *definitions]
    st.selectbox(
        "**Assignment**",
        options,
        options.index(recording.assignment_id) if recording.assignment_id in options else 0,
        format_func=lambda id: definitions[id].title if id else "None",
        key=key,
        on_change=_save_assignment,
        args=(recording.id, key),
        filter_mode=None,
    )
    if definition := definitions.get(recording.assignment_id):
        label_names = " and ".join(definition.label_choices)
        advice = (
            f"In Review, choose each plant's {label_names}, and hand in." if label_names else "Hand in from Review."
        )
        st.caption(f"{describe_assignment(definition)}. {advice}")  # neither has text that a user wrote
    elif not get_current_user().is_reviewer:
        st.caption("Choose one if you are going to hand this recording in.")


def show_hand_in(recording: Recording) -> None:
    """Show the hand-in's state or, while it is due, what is missing and its button. Without one, it shows nothing."""
    library = get_authorized_library()
    status = library.get_hand_in_status(recording.id)
    if not (status.assignment or status.is_due):
        return
    with st.container(border=True):
        title = f"{status.assignment.definition.title}. " if status.assignment else ""
        show_paragraphs([f"{title}{format_review_status(recording, status.review)}."])
        if not (status.is_due and is_own_recording(recording)):
            return
        show_paragraphs([*status.missing, *status.deviations], muted=True)
        label = "Hand in again" if status.review.state == "returned" else "Hand in"
        if st.button(label, type="primary", disabled=bool(status.missing), key="hand-in"):
            try:
                library.hand_in_recording(recording.id, get_current_user().author)
            except InputError as error:
                show_error(error)
            else:
                st.rerun()


def _save_assignment(recording_id: str, widget_key: str) -> None:
    with RECORDING_EDIT_LOCK:
        get_authorized_library().assign_recording(recording_id, st.session_state[widget_key], get_current_user().author)

"""The fine-tuning page's form and its list of jobs, and the set-up's choice of weights."""

import time
from dataclasses import replace

import streamlit as st

from plantweb.errors import InputError
from plantweb.library.jobs.status import JobState, JobStatus
from plantweb.library.operations.fine_tuning import MAX_WEIGHTS_NAME_LENGTH
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.trained_weights import TrainedWeights
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_current_user
from plantweb.web.formatting import format_local_datetime
from plantweb.web.ui.autosave import AutosaveField, FieldValues
from plantweb.web.ui.elements import show_busy_indicator, show_error, show_paragraphs
from plantweb.web.ui.job_progress import format_job_progress

POLL_INTERVAL_S = 1.0  # a job takes minutes


def show_fine_tuning_form() -> None:
    """Show the choice of recordings to learn from, and the button that queues the job."""
    library = get_authorized_library()
    candidates = library.list_training_candidates()
    if not candidates:
        st.info("No recording has been corrected or approved yet. Correct some in Review, and come back.")
        return
    kinds = sorted({recording.setup.kind for recording in candidates}, reverse=True)
    kind = st.radio("**Tracker**", kinds, format_func=str.capitalize, horizontal=True)
    states = {id: review.state for id, (_, review) in library.get_all_reviews().items()}
    labels = {
        recording.id: _format_candidate(recording, states.get(recording.id, "open"))
        for recording in candidates
        if recording.setup.kind == kind
    }
    with st.form(f"fine-tune-{kind}", border=False):
        approved_ids = [id for id in labels if states.get(id) == "approved"]
        recording_ids = st.multiselect("**Recordings**", list(labels), approved_ids, format_func=labels.__getitem__)
        st.caption("Their tracks are taken as right, so choose only recordings that you have checked throughout.")
        name = st.text_input("**Name**", max_chars=MAX_WEIGHTS_NAME_LENGTH, placeholder="such as Tan dishes")
        if st.form_submit_button("Fine-tune", type="primary"):
            try:
                with show_busy_indicator("Checking the recordings…"):
                    library.start_fine_tuning(recording_ids, name, get_current_user().author)
            except InputError as error:
                show_error(error)


def _format_candidate(recording: Recording, review_state: str) -> str:
    """The end of the id tells apart recordings with one name, since Streamlit identifies an option by its label."""
    state_text = "corrected" if review_state == "open" else review_state
    return " · ".join((recording.qualified_title, state_text, recording.id[:6]))


def poll_fine_tuning_jobs() -> None:
    """List the jobs, newest first, and show the progress of active ones until one ends. Call it last on the page."""
    library = get_authorized_library()
    progress_bars = {}
    if jobs := library.list_fine_tuning_jobs():
        st.subheader("Fine-tuned weights", anchor=False)
    for record, status in reversed(jobs):
        with st.container(border=True):
            show_paragraphs([f"{record.name}: {_describe_record(record)}"])
            if status.is_active:
                progress_bars[record.id] = st.empty()
            elif status.error:
                show_error(f"Fine-tuning failed. {status.error}")
            else:
                st.caption("Ready. To track a recording with them, choose them under **Weights** in its Set up.")
            _show_remove_button(record, status)
    while progress_bars:
        statuses = {record.id: status for record, status in library.list_fine_tuning_jobs() if status.is_active}
        if statuses.keys() != progress_bars.keys():
            st.rerun()
        for id, status in statuses.items():
            progress_bars[id].progress(min(status.progress, 1.0), format_job_progress(status, "Training"))
        time.sleep(POLL_INTERVAL_S)


def _describe_record(record: TrainedWeights) -> str:
    source_text = f"for {record.kind}, from {format_noun_count(len(record.recording_ids), 'recording')}"
    return ", ".join(filter(None, (source_text, record.author, format_local_datetime(record.created_at))))


def _show_remove_button(record: TrainedWeights, status: JobStatus) -> None:
    key = f"remove-weights-{record.id}"
    if status.state is JobState.DONE:
        with st.popover("Delete"):
            st.write("Results that were tracked with these weights stay, but cannot be tracked with them again.")
            is_clicked = st.button("Delete these weights", key=key)
    else:
        is_clicked = st.button("Cancel" if status.is_active else "Remove", key=key)
    if is_clicked:
        get_authorized_library().delete_fine_tuning_job(record.id)
        st.rerun()


def show_weights_field(recording: Recording) -> Recording:
    """Show the choice of weights, if there are any besides the shipped ones, and return the current recording."""
    field = AutosaveField(recording.id, "weights", _read_weights, _apply_weights)
    recording = field.sync_values()
    labels = {"": "Those of plantweb"} | get_authorized_library().list_weights_names(recording.setup.kind)
    if sha256 := recording.setup.weights:
        labels.setdefault(sha256, f"Not in this library ({sha256[:12]})")
    if len(labels) > 1:
        st.selectbox(
            "**Weights**",
            format_func=labels.__getitem__,
            help="The default tracker's network as it is shipped, or as a reviewer has fine-tuned it on corrections.",
            **field.get_widget_kwargs("weights", list(labels)),
        )
    return recording


def _read_weights(recording: Recording) -> FieldValues:
    return {"weights": recording.setup.weights or ""}


def _apply_weights(recording: Recording, values: FieldValues) -> Recording:
    return replace(recording, setup=replace(recording.setup, weights=values["weights"] or None))

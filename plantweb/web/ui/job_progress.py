"""Start a recording's tracking job and show its progress."""

import math
import time
from contextlib import suppress
from typing import NoReturn

import streamlit as st

from plantweb.errors import InputError, InternalError
from plantweb.library.jobs.status import JobState, JobStatus
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import format_duration
from plantweb.pipeline.validation import validate_setup
from plantweb.web.active_library import get_authorized_library
from plantweb.web.routes.recordings import LONG_POLL_TIMEOUT_S
from plantweb.web.ui.autosave import save_setup_fields
from plantweb.web.ui.elements import show_busy_indicator, show_error
from plantweb.web.ui.navigation import is_missing_tips, open_app_page, show_next_step_button
from plantweb.web.viewer.setup_state import RECORDING_EDIT_LOCK

POLL_INTERVAL_S = 0.2  # often enough for a smooth progress bar
SLOW_POLL_INTERVAL_S = 1.0  # while the job needs more than `SLOW_POLL_REMAINING_S`, so that its bar moves little
SLOW_POLL_REMAINING_S = 3.0
# Near the end of a short job, polling is faster, so that the result is shown without delay.
FINAL_POLL_INTERVAL_S = 0.04
FINAL_PROGRESS_FRACTION = 0.85
MAX_POLL_INTERVAL_S = 4  # far back in the queue, where a whole class polls and nothing changes for seconds


def start_tracking(recording: Recording) -> None:
    """Start tracking and open the progress page, or the result if it is cached. Returns only after showing an error."""
    try:
        validate_setup(recording.clip, recording.setup, require_tips=False)
        if is_missing_tips(recording):
            open_app_page("tracking", recording, then="review")
        job = get_authorized_library().start_tracking(recording.id)
    except InputError as error:
        show_error(error)
    else:
        open_result_or_progress(recording, job, "review")


def track_proposed_tips(recording: Recording) -> NoReturn:
    """Wait for automatic tip detection and track its tips, unless the user has marked tips in the meantime."""
    try:
        with show_busy_indicator("Looking for tips…"):
            placeholder = st.empty()
            while (tips := get_authorized_library().poll_proposed_tips(recording.id, LONG_POLL_TIMEOUT_S)) is None:
                if not is_missing_tips(get_authorized_library().get_recording(recording.id)):
                    break
                placeholder.empty()  # if the user has left, Streamlit can stop the run only inside one of its own calls
        with RECORDING_EDIT_LOCK:
            if is_missing_tips(recording := get_authorized_library().get_recording(recording.id)):
                if not tips:
                    raise InputError("No moving plant was found, so mark the tip of each plant yourself.")
                recording = save_setup_fields(recording, tips=tips, bases=(None,) * len(tips))
    except (InputError, InternalError) as error:
        show_error(error)
    else:
        start_tracking(recording)
    show_next_step_button("Mark the tips", "upload", recording, tab="shoots")
    st.stop()


def open_result_or_progress(recording: Recording, job: JobStatus, result_page: str) -> None:
    """Open `result_page` if `job` is done, and otherwise the progress page, which opens it later."""
    if job.state is JobState.DONE:
        open_app_page(result_page, recording)
    open_app_page("tracking", recording, then=result_page)


def poll_tracking_progress(recording: Recording) -> NoReturn:
    """Show the job's progress until it ends.

    It polls in a loop, because a timed fragment's tick that arrives just after navigation blanks the next page.
    """
    progress_bar = st.empty()
    if st.button("Cancel"):
        get_authorized_library().cancel_tracking(recording.id)
    st.caption("You can close this page: tracking goes on, and the result is kept.")
    with suppress(InputError):  # the recording has been deleted, which the rerun reports
        while (job := get_authorized_library().get_job_status(recording.id)).is_active:
            progress_bar.progress(min(job.progress, 1.0), format_job_progress(job))
            time.sleep(_compute_poll_interval_s(job))
        if job.state is JobState.DONE:
            open_app_page("metrics" if st.query_params.get("then") == "metrics" else "review", recording)
    st.rerun()


def _compute_poll_interval_s(job: JobStatus) -> float:
    if job.queue_index:
        return min(job.queue_index, MAX_POLL_INTERVAL_S)  # one second per preceding job
    if (job.remaining_s or 0) > SLOW_POLL_REMAINING_S:
        return SLOW_POLL_INTERVAL_S
    is_finishing = job.progress > FINAL_PROGRESS_FRACTION and (job.remaining_s or 0) < POLL_INTERVAL_S
    return FINAL_POLL_INTERVAL_S if is_finishing else POLL_INTERVAL_S


def format_job_progress(job: JobStatus, activity: str = "Tracking the tips") -> str:
    """Format an active job's queue position, or its progress and remaining time."""
    if job.state is JobState.QUEUED:
        return (
            f"Waiting: number {job.queue_index + 1} in the queue…"
            if job.queue_index
            else "Next in the queue, and about to start…"
        )
    remaining_text = "" if job.remaining_s is None else f", about {format_duration(math.ceil(job.remaining_s))} left"
    return f"{activity}: {job.progress:.0%}{remaining_text}"

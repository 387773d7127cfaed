"""The tracking page: the job's progress, and the next step once it is done, failed or cancelled."""

import streamlit as st

from plantweb.library.jobs.status import JobState
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.formatting import format_frame_count
from plantweb.web.ui.elements import show_error, show_recording_card
from plantweb.web.ui.job_progress import poll_tracking_progress, start_tracking, track_proposed_tips
from plantweb.web.ui.navigation import (
    is_missing_tips,
    open_app_page,
    require_recording,
    require_tips,
    show_next_step_button,
)
from plantweb.web.urls import build_frame_url

recording = require_recording("tracking", "Here plantweb tracks each tip from frame to frame.")
if is_missing_tips(recording) and "then" in st.query_params:  # the user has clicked Track
    track_proposed_tips(recording)
require_tips(recording)
job = get_authorized_library().get_job_status(recording.id)

setup = recording.setup
if setup.kind == "roots":
    thumbnail_frame, card_title = (
        recording.clip.first_readable_frame,
        f"Roots of {format_noun_count(len(setup.sources), 'plant')}" if setup.sources else "Roots",
    )
else:
    thumbnail_frame, card_title = setup.tips[0].frame, format_noun_count(len(setup.tips), "plant")
show_recording_card(build_frame_url(recording.id, thumbnail_frame), card_title, format_frame_count(recording))
if job.is_active:
    poll_tracking_progress(recording)
elif job.state is JobState.DONE:
    st.success("Tracking is done. A new scale, time or trim does not need it again.")
    show_next_step_button("Check the result", "review", recording)
else:
    if job.error:
        show_error(f"{job.state.missing_result_reason} {job.error}")
    else:
        st.info("Tracking was cancelled." if job.state is JobState.CANCELLED else "The recording is ready to track.")
    if job.error and st.button("Change the set-up", type="primary"):
        open_app_page("upload", recording)
    if st.button(
        "Track" if job.state is JobState.IDLE else "Track again", type="secondary" if job.error else "primary"
    ):
        start_tracking(recording)

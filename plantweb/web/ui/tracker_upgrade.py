"""Offer to track a recording again whose result is from an earlier version of the tracker."""

import streamlit as st

from plantweb.errors import InputError
from plantweb.library.storage.recordings import Recording
from plantweb.web.active_library import get_authorized_library
from plantweb.web.ui.elements import show_error
from plantweb.web.ui.job_progress import open_result_or_progress
from plantweb.web.ui.navigation import show_next_step_button

_CONSEQUENCES_BY_KIND = {
    "shoots": (
        "Labels and corrections are applied to the new tracks. Frames that were tracked from a correction stay as "
        "they are, so undo that correction to see the new track there."
    ),
    "roots": "Labels and corrections are applied to the roots that match. The history lists any that do not apply.",
}


def show_tracker_upgrade(recording: Recording) -> None:
    """Show what tracking again would do, and a button for it. Shows nothing if the result is up to date."""
    library = get_authorized_library()
    if not (job := library.get_upgrade_status(recording.id)):
        return
    with st.expander("Tracked by an earlier version of plantweb", expanded=bool(job.error or job.is_active)):
        if job.error:
            show_error(f"Tracking again failed, so the earlier tracks remain. {job.error}")
        st.write(
            "These tracks stay until you track the recording again. That replaces them and clears an approval, and "
            f"cannot be undone. {_CONSEQUENCES_BY_KIND[recording.setup.kind]}"
        )
        if job.is_active:
            show_next_step_button("See the progress", "tracking", recording)
        elif st.button("Track again with this version"):
            try:
                job = library.start_tracking(recording.id, upgrade=True)
            except InputError as error:
                show_error(error)
            else:
                open_result_or_progress(recording, job, "review")

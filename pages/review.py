"""The review page: check and correct the tracks, and approve or return the recording."""

from contextlib import suppress

import streamlit as st

from plantweb.errors import InputError
from plantweb.web.active_library import get_authorized_library
from plantweb.web.ui.downloads import show_report_link
from plantweb.web.ui.findings import show_findings
from plantweb.web.ui.frame_viewer import show_review_viewer
from plantweb.web.ui.navigation import open_app_page, require_recording, require_tracking
from plantweb.web.ui.review_queue import open_next_review
from plantweb.web.ui.root_setup_form import show_scan_order
from plantweb.web.ui.tracker_upgrade import show_tracker_upgrade

recording = require_recording("review", "Here you check that each mark stays on its tip.")
tracking = require_tracking(recording)
if recording.setup.calibration.mm_per_px:  # Set up starts the search too, but an import can bypass it
    get_authorized_library().poll_scale_proposals(recording.id)

findings_placeholder = st.empty()  # filled last, so that the viewer does not wait for the analysis
destination = show_review_viewer(recording)
if destination == "metrics":
    open_app_page("metrics", recording)
if destination == "next":
    open_next_review()
show_report_link(recording)
show_tracker_upgrade(recording)
if recording.setup.kind == "roots":
    show_scan_order(recording, tracking)
with suppress(InputError), findings_placeholder:  # tracks that cannot be measured can still be corrected
    if analysis := get_authorized_library().get_analysis(recording.id):
        show_findings(analysis)

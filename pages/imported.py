"""The page that lists the recordings of an imported ZIP, or of several imported tables."""

import streamlit as st

from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.ui.elements import show_title
from plantweb.web.ui.navigation import open_app_page, show_next_step_button, show_page_header
from plantweb.web.ui.recording_list import show_paginated_rows, show_recording_row

if not (recordings := get_authorized_library().list_same_upload(st.query_params.get("first", ""))):
    open_app_page("upload", None)
show_page_header("imported")
show_title(f"Imported {format_noun_count(len(recordings), 'recording')}")
with show_paginated_rows(recordings, "imported") as page_rows:
    for recording in page_rows:
        show_recording_row(recording)
show_next_step_button("All recordings", "upload", None)

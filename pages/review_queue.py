"""The review queue page: tracked recordings by review state, the most doubtful first."""

import streamlit as st

from plantweb.web.auth.session import get_current_user
from plantweb.web.ui.auto_refresh import enable_auto_refresh
from plantweb.web.ui.elements import show_title
from plantweb.web.ui.navigation import open_app_page, show_next_step_button, show_page_header
from plantweb.web.ui.review_queue import load_review_queue, open_next_review, show_review_queue

if not get_current_user().is_reviewer:
    open_app_page("upload", None)
if "skip" in st.query_params:
    open_next_review(st.query_params["skip"])
show_page_header("review_queue")
enable_auto_refresh()
with st.container(horizontal=True, vertical_alignment="center"):
    show_title("Review queue")
    st.page_link("pages/fine_tuning.py", label="Fine-tuning", icon=":material/model_training:")
if entries := load_review_queue():
    show_review_queue(entries)
else:
    st.info("Tracked recordings wait here to be checked and approved. None has been tracked yet.")
    show_next_step_button("Upload a recording", "upload", None)

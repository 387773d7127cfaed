"""The fine-tuning page: train a default tracker's network on corrected recordings."""

import streamlit as st

from plantweb.web.auth.session import get_current_user
from plantweb.web.ui.elements import show_title
from plantweb.web.ui.fine_tuning import poll_fine_tuning_jobs, show_fine_tuning_form
from plantweb.web.ui.navigation import open_app_page, show_page_header

if not get_current_user().is_reviewer:
    open_app_page("upload", None)
show_page_header("review_queue")  # which links here; a phone has no space for a further tab
show_title("Fine-tuning")
st.write(
    "Teach the default tracker your kind of images, from recordings that have been corrected. "
    "It takes some minutes, and goes on if you close this page. No existing result changes."
)
show_fine_tuning_form()
poll_fine_tuning_jobs()

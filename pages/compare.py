"""The comparison page: all plants by genotype and treatment."""

from contextlib import suppress

import streamlit as st
from streamlit.errors import StreamlitAPIException

from plantweb.web.ui.comparison import get_comparison_return_query, show_comparison
from plantweb.web.ui.navigation import show_page_header

# Streamlit changes the query before the path, so after Back this page gets the query of the recording's page.
if (query := get_comparison_return_query()) is not None:
    with suppress(StreamlitAPIException):  # raised if the filter widgets are still bound to the query
        st.switch_page("pages/compare.py", query_params=query)
    for name in ("recording", "plant", "back"):
        st.query_params.pop(name, None)
show_page_header("compare")
show_comparison()

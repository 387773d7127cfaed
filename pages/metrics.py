"""The metrics page: one recording's metrics, charts and downloads or, without a recording, the comparison."""

import streamlit as st

from plantweb.report.headlines import split_headlines
from plantweb.web.ui.assignments import show_hand_in
from plantweb.web.ui.auto_refresh import enable_auto_refresh
from plantweb.web.ui.comparison import get_comparison_return_query, show_comparison
from plantweb.web.ui.downloads import show_recording_downloads
from plantweb.web.ui.elements import show_headlines
from plantweb.web.ui.findings import show_findings
from plantweb.web.ui.navigation import require_analysis, show_page_header
from plantweb.web.ui.results import (
    apply_experiment_selector,
    select_plant,
    show_calibration,
    show_camera_correction,
    show_chart_tabs,
    show_detail_table,
    show_notes,
    show_plant_tracer_worksheet,
)

if not (recording := show_page_header("metrics")):
    show_comparison()
    st.stop()
enable_auto_refresh(recording.id)
analysis = require_analysis(recording)
show_hand_in(recording)

with st.container(horizontal=True, vertical_alignment="bottom"):
    analysis = apply_experiment_selector(recording, analysis)
    plant = select_plant(analysis)
show_findings(analysis)
lead_headlines, other_headlines = split_headlines(analysis, plant)
show_headlines(lead_headlines, is_lead=True)
show_calibration(analysis)
show_chart_tabs(recording, analysis)
show_notes(analysis, plant)
if other_headlines:
    st.subheader("Other numbers", anchor=False)
    show_headlines(other_headlines, is_lead=False)
if analysis.kind == "shoots":
    show_camera_correction(recording, analysis)

with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
    st.subheader("Downloads", anchor=False, width="content")
    return_query = get_comparison_return_query()
    st.page_link(
        "pages/compare.py",
        label="Compare with other plants" if return_query is None else "Back to the comparison",
        icon=":material/bar_chart:",
        query_params={"kind": analysis.kind.capitalize()} if return_query is None else return_query,
    )
show_recording_downloads(recording)
if analysis.kind == "shoots":
    show_plant_tracer_worksheet(analysis, plant)
show_detail_table(analysis)

"""The sections of the metrics page. Only open tabs and expanders are computed and sent."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from plantweb.formats.column_names import format_table_headings
from plantweb.formats.number_format import format_number
from plantweb.formats.plant_tracer.writer import build_plant_tracer_worksheet
from plantweb.library.storage.recordings import Recording
from plantweb.metrics.experiment import infer_experiment, select_experiment
from plantweb.model.analysis import Analysis
from plantweb.model.experiments import EXPERIMENT_TITLES, EXPERIMENTS_BY_KIND
from plantweb.plots.chart_order import order_charts
from plantweb.report.camera import build_camera_section
from plantweb.report.summary_text import build_calibration_facts, list_plant_notes
from plantweb.web.active_library import get_authorized_library
from plantweb.web.ui.autosave import save_setup_fields
from plantweb.web.ui.charts import show_chart
from plantweb.web.ui.elements import show_html_table, show_paragraphs
from plantweb.web.ui.navigation import open_app_page
from plantweb.web.urls import build_recording_downloads_url


def select_plant(analysis: Analysis) -> int:
    """Show a plant selector and return the selection. It defaults to the query parameter `plant`, or the first."""
    labels = analysis.labels.set_index("plant")
    titles = {plant: " · ".join(filter(None, row)) for plant, *row in labels.itertuples()}
    if len(titles) == 1:
        st.text(*titles.values())
        return next(iter(titles))
    if len(set(titles.values())) < len(titles):  # Streamlit identifies options by their text
        titles = {plant: f"{plant}: {title}" for plant, title in titles.items()}
    requested_plant = st.query_params.get("plant")
    default_index = next((index for index, plant in enumerate(titles) if str(plant) == requested_plant), 0)
    label = f"Plant (one of {len(titles)})"
    return st.selectbox(
        label,
        titles,
        default_index,
        titles.__getitem__,
        key=(key := f"plant-{st.query_params['recording']}"),
        on_change=lambda: st.query_params.update(plant=str(st.session_state[key])),
        filter_mode=None,
        width=320,
    )


def apply_experiment_selector(recording: Recording, analysis: Analysis) -> Analysis:
    """Show a selector for the kind of experiment, and return `analysis` with the selected kind.

    The selection is saved, so that the report follows it, unless that would end an approval.
    """
    inferred = infer_experiment(analysis)
    stored = select_experiment(analysis) if analysis.experiment else inferred
    is_approved = get_authorized_library().get_review(recording.id).state == "approved"
    options = (stored,) if analysis.is_ungerminated else EXPERIMENTS_BY_KIND[analysis.kind]  # others need a root
    key = f"experiment-{recording.id}-{stored}"

    def save_selection() -> None:
        charts = get_authorized_library().get_charts(recording.id)
        for chart in order_charts(charts, replace(analysis, experiment=st.session_state[key]))[:1]:
            st.session_state["chart"] = chart.heading  # selects its tab
        if not is_approved:
            save_setup_fields(recording, experiment=st.session_state.pop(key))

    selected = st.selectbox(
        "Kind of experiment",
        options,
        options.index(stored),
        lambda option: EXPERIMENT_TITLES[option] + (" (from the tracks)" if option == inferred else ""),
        key=key,
        on_change=save_selection,
        filter_mode=None,
        width=320,
    )
    if selected != stored:
        st.caption(f"The approved report still leads with {EXPERIMENT_TITLES[stored].lower()}.")
    return replace(analysis, experiment=selected)


def show_calibration(analysis: Analysis) -> None:
    """Show the scale and the interval that the metrics use."""
    st.caption(" · ".join(f"{name}: {text}" for name, text in build_calibration_facts(analysis).items()))


def show_notes(analysis: Analysis, plant: int) -> None:
    """Show the caveats for one plant's metrics, and the reasons for missing ones."""
    show_paragraphs(filter(None, (" ".join(list_plant_notes(analysis, plant)), " ".join(analysis.remarks))))


def show_camera_correction(recording: Recording, analysis: Analysis) -> None:
    """Show a sentence on the camera correction that the metrics of a recording of shoots include."""
    if tracking := get_authorized_library().get_tracking(recording.id):
        section = build_camera_section(analysis, tracking, recording.clip, recording.setup)
        st.caption(section.text + (" The report has a chart of it." if section.figure else ""))


def show_plant_tracer_worksheet(analysis: Analysis, plant: int) -> None:
    """Show an expander with one shoot's metrics as Plant Tracer defines them."""
    if (expander := st.expander("Plant Tracer's worksheet", on_change="rerun", key="worksheet")).open:
        rows = build_plant_tracer_worksheet(analysis)
        cells = [
            (row.number, format_number(row.value, row.unit.replace("deg", "°")) or "not known", row.definition)
            for row in rows[rows.track == plant].itertuples()
        ]
        with expander:
            st.caption("As Plant Tracer works them out, with no smoothing, so they can differ from those above.")
            show_html_table(pd.DataFrame(cells, columns=["Number", "Value", "Definition"]))


def show_chart_tabs(recording: Recording, analysis: Analysis) -> None:
    """Show one tab per chart, the experiment's first. Clicking a point opens its frame on the review page."""
    if not (charts := order_charts(get_authorized_library().get_charts(recording.id), analysis)):
        return
    headings = [chart.heading for chart in charts]
    # Streamlit changes the query before the path, so after Back this page gets the review page's query.
    previous_heading = next((heading for heading in headings if heading == st.query_params.get("via")), None)
    tabs = st.tabs(headings, default=previous_heading, key="chart", on_change="rerun", bind="query-params")
    for tab, chart in zip(tabs, charts, strict=True):
        if tab.open:
            with tab:
                caption = f"{chart.caption} Select a point for its frame."
                frame = show_chart(chart._replace(caption=caption), build_recording_downloads_url(recording.id))
            if frame is not None:
                open_app_page("review", recording, frame=frame, via=chart.heading)


def show_detail_table(analysis: Analysis) -> None:
    """Show an expander with one row per root or per circumnutation cycle."""
    heading, rows = ("Each root", analysis.summary) if analysis.kind == "roots" else ("Each sway", analysis.cycles)
    if len(rows) and (expander := st.expander(heading, on_change="rerun", key="details")).open:
        if analysis.kind == "shoots":  # a phone shows only the first columns
            timing_columns = list(rows.filter(regex="^(start|end)_"))
            rows = rows.drop(columns=timing_columns).join(rows[timing_columns])
            rows = rows if len(analysis.summary) > 1 else rows.drop(columns="track")
        expander.dataframe(format_table_headings(rows).round(2), hide_index=True, placeholder="")

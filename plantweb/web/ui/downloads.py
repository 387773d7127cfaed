"""Download links for the exports of a recording or a selection."""

from collections.abc import Sequence
from html import escape

import streamlit as st

from plantweb.library.export.formats import ExportFormat, list_recording_formats, list_selection_formats
from plantweb.library.export.selection import Selection
from plantweb.library.storage.recordings import Recording
from plantweb.plots.chart_files import CHART_IMAGE_FORMATS
from plantweb.plots.style import Chart
from plantweb.web.assets import FRONTEND_DIRECTORY
from plantweb.web.routes.downloads import register_selection_url
from plantweb.web.urls import build_recording_downloads_url


def show_recording_downloads(recording: Recording) -> None:
    """Show links to all of a recording's exports."""
    _show_download_panel(build_recording_downloads_url(recording.id), list_recording_formats(recording))


def show_report_link(recording: Recording) -> None:
    """Show the link to a recording's report."""
    _show_download_panel(build_recording_downloads_url(recording.id), list_recording_formats(recording)[:1])


def show_selection_downloads(selection: Selection) -> None:
    """Show links to all of a selection's exports."""
    _show_download_panel(register_selection_url(selection), list_selection_formats(selection.kind))


def show_chart_links(downloads_url: str, chart: Chart) -> None:
    """Show links to a chart's image files. The page must also have a download panel, whose script handles them."""
    links = "".join(
        f'<a href="{escape(downloads_url + chart.make_file_name(image_format))}" download'
        f' aria-label="Save {escape(chart.heading)} as {image_format.upper()}">{image_format.upper()}</a>'
        for image_format in CHART_IMAGE_FORMATS
    )
    st.html(f'<div class="plantweb-files chart">Save as {links}<p role="alert"></p></div>')


def _show_download_panel(downloads_url: str, export_formats: Sequence[ExportFormat]) -> None:
    def render_links(category: str) -> str:
        link_template = '<a href="{}" download><b>{}</b><small>{}</small></a>'
        return "".join(
            link_template.format(
                *map(escape, (downloads_url + export_format.name, export_format.title, export_format.description))
            )
            for export_format in export_formats
            if export_format.category == category
        )

    categories = [export_format.category for export_format in export_formats]
    primary_links = render_links("")
    sections = "".join(
        f"<h6>{category}</h6><div>{render_links(category)}</div>" for category in dict.fromkeys(categories) if category
    )
    collapsed_sections = sections and f"<details><summary>More downloads</summary>{sections}</details>"
    st.html(
        f'<div class="plantweb-files panel"><div>{primary_links}</div>'
        f'{collapsed_sections}<p role="alert"></p>'
        f"{(FRONTEND_DIRECTORY / 'downloads.html').read_text(encoding='utf-8')}</div>",
        unsafe_allow_javascript=True,
    )

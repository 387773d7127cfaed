"""Interactive Plotly charts."""

import json
from typing import Any

import streamlit as st

from plantweb.plots.style import PLOTLY_TEMPLATE, Chart
from plantweb.web.ui.components import FrontendComponent
from plantweb.web.ui.downloads import show_chart_links
from plantweb.web.urls import PLOTLY_URL

# `st.plotly_chart` draws each figure twice, reports clicks only on visible markers, and blocks touch scrolling.
_CHART_COMPONENT = FrontendComponent("chart", isolated=False)


def prefetch_plotly_script() -> None:
    """Make the browser load Plotly in the background, before the first chart needs it."""
    _CHART_COMPONENT.show("plotly", {"script": PLOTLY_URL})


def show_chart(chart: Chart, downloads_url: str) -> int | None:
    """Show `chart` with download links under `downloads_url`, and return the `customdata` of a newly clicked point."""
    st.caption(chart.caption)
    if not chart.figure["data"]:
        st.caption("There is too little to draw this.")
        return None
    key, figure = f"chart-{chart.heading.lower().replace(' ', '-')}", chart.figure
    data = {
        "figure": json.dumps(figure),
        "height": _compute_css_height(figure["layout"]),
        "template": PLOTLY_TEMPLATE,
        "script": PLOTLY_URL,
    }
    clicked_data = _CHART_COMPONENT.show(key, data, "clicked").get("clicked")
    show_chart_links(downloads_url, chart)
    return clicked_data


def _compute_css_height(layout: dict[str, Any]) -> str:
    """Return the chart's CSS height. A chart over an image keeps its aspect ratio on a narrow screen."""
    if "images" not in layout:
        return f"{layout['height']}px"
    (left, right), (bottom, top) = layout["xaxis"]["range"], layout["yaxis"]["range"]
    return f"min({layout['height']}px, {layout['margin']['t']}px + {100 * (bottom - top) / (right - left):.1f}cqi)"

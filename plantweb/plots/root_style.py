"""The trace style and the axes that the charts of roots share."""

from typing import Any

from plantweb.model.analysis import Analysis, get_plant_names
from plantweb.plots.style import (
    PlotlyFigure,
    escape_plotly_text,
    get_color_and_dash,
    make_base_layout,
    make_line_style,
    select_time_axis,
)

_CHART_HEIGHT_PX = 340


def make_plant_style(analysis: Analysis, plant: int) -> dict[str, Any]:
    """Return the line style of `plant`, which is the same in every chart."""
    plants = analysis.plants.plant.unique().tolist()
    name = escape_plotly_text(get_plant_names(analysis)[plant])
    return make_line_style(name, *get_color_and_dash(plants.index(plant)), show_legend=len(plants) > 1)


def plot_traces(traces: list[dict[str, Any]], x_title: str, y_title: str) -> PlotlyFigure:
    """Return a figure of `traces` whose y axis includes 0."""
    x_axis = {"title": {"text": x_title}, "zeroline": False}
    y_axis = {"title": {"text": y_title}, "rangemode": "tozero", "automargin": True}
    return {"data": traces, "layout": make_base_layout(_CHART_HEIGHT_PX) | {"xaxis": x_axis, "yaxis": y_axis}}


def plot_time_series(analysis: Analysis, traces: list[dict[str, Any]], y_title: str) -> PlotlyFigure:
    """Like `plot_traces`, with the time axis of `analysis`."""
    return plot_traces(traces, select_time_axis(analysis)[2], y_title)

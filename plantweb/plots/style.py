"""Colors, trace styles and layouts shared by all figures.

Figures are the plain dictionaries that `plotly.io` and plotly.js accept, because `plotly.graph_objects` would take
longer than the analysis. They set no background or text color, so they inherit the page's theme. The `customdata` of
every point is its frame number.
"""

import base64
import html
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from plantweb.model.analysis import Analysis

type PlotlyFigure = dict[str, Any]

# The color-blind-safe palette of Okabe and Ito, without black and yellow, which are invisible on one of the themes.
TRACK_COLORS = ("#0088d1", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
DASH_STYLES = ("solid", "8px,5px", "dot")  # a legend entry fits only one dash of Plotly's built-in "dash"
_MARKER_SYMBOLS = ("circle", "square", "diamond")
# Colors that are similar under red-green color blindness, such as green and pink, get different dash styles.
_DASH_INDEX_BY_COLOR = (0, 0, 1, 2, 1, 1)
_AXIS_STYLE = {"gridcolor": "rgba(128,128,128,.2)", "zerolinecolor": "rgba(128,128,128,.5)"}
_TRANSPARENT = "rgba(0,0,0,0)"
# The template that a page applies to a figure, for legibility on light and dark backgrounds.
PLOTLY_TEMPLATE = {
    "layout": {
        **dict.fromkeys(("paper_bgcolor", "plot_bgcolor"), _TRANSPARENT),
        **dict.fromkeys(("xaxis", "yaxis"), _AXIS_STYLE),
        "modebar": {"bgcolor": _TRANSPARENT},
    }
}
# Browsers render this many SVG points without noticeable delay.
MAX_POINTS_PER_FIGURE = 6000
# Fits one row of the legend. Plotly expands the margin for more.
_TOP_MARGIN_PX = 30
# Prefixes a hover label with the trace's name. Plotly's secondary box for the name is unreadable on a dark page.
HOVER_NAME_PREFIX = "%{fullData.name}, "
# Longer recordings get their time axis in hours.
HOUR_AXIS_THRESHOLD_H = 4


class Chart(NamedTuple):
    """A figure with its heading and caption."""

    heading: str
    caption: str
    figure: PlotlyFigure

    def make_file_name(self, image_format: str) -> str:
        """Derive a file name from the heading, such as "stem-length.svg"."""
        return f"{'-'.join(re.findall('[a-z0-9]+', self.heading.lower()))}.{image_format}"


def escape_plotly_text(text: str) -> str:
    """Escape user text for a name, title or tick label, in which Plotly would interpret links and other tags."""
    return html.escape(text, quote=False)


def select_time_axis(analysis: Analysis) -> tuple[str, int, str]:
    """Return the time axis's column, the divisor that converts its values to the axis's unit, and its title."""
    if not analysis.units.has_times:
        return "frame", 1, "Frame"
    if analysis.kind == "roots" or analysis.courses.time_s.max() > HOUR_AXIS_THRESHOLD_H * 3600:
        return "time_s", 3600, "Time (h)"
    return "time_s", 60, "Time (min)"


def get_color_and_dash(series_index: int) -> tuple[str, str]:
    """Return the color and dash style of the series with this zero-based index."""
    palette_cycle, color_index = divmod(series_index, len(TRACK_COLORS))
    return TRACK_COLORS[color_index], DASH_STYLES[
        (_DASH_INDEX_BY_COLOR[color_index] + palette_cycle) % len(DASH_STYLES)
    ]


def get_marker_symbol(dash: str) -> str:
    """Return the marker symbol that corresponds to a dash style."""
    return _MARKER_SYMBOLS[DASH_STYLES.index(dash)]


def make_line_style(name: str, color: str, dash: str = "solid", show_legend: bool = True) -> dict[str, Any]:
    """Return the trace attributes of a line. Traces with the same `name` share a legend entry."""
    appearance = {"mode": "lines", "marker": {"color": color, "size": 3}}
    line = {"color": color, "width": 2, "dash": dash}
    return {"name": name, "legendgroup": name, "showlegend": show_legend, **appearance, "line": line}


def make_marker_style(style: dict[str, Any], symbol: str | list[str], size: int = 9) -> dict[str, Any]:
    """Return `style` with markers in place of the line, and without a legend entry."""
    marker = style["marker"] | {"size": size, "symbol": symbol, "line": {"color": "white", "width": 1}}
    return style | {"mode": "markers", "marker": marker, "showlegend": False}


def make_scatter_trace(
    x: ArrayLike, y: ArrayLike, frames: ArrayLike, style: dict[str, Any], hover_template: str
) -> dict[str, Any]:
    """Return a scatter trace, whose line has a gap wherever x or y is NaN."""

    def to_json_list(values: ArrayLike) -> list[float | None]:
        return [None if value != value else value for value in np.asarray(values, float).round(5).tolist()]

    points = {"x": to_json_list(x), "y": to_json_list(y), "customdata": np.asarray(frames, int).tolist()}
    # A point between two gaps needs a marker to be visible. Other lines omit markers, which are slow to render.
    if style["mode"] == "lines" and find_isolated_points(np.asarray(y, float)).any():
        style = style | {"mode": "lines+markers"}
    return {"type": "scatter", **points, "hovertemplate": f"{hover_template}<extra></extra>", **style}


def find_isolated_points(values: np.ndarray) -> np.ndarray:
    """Return a mask of the finite `values` that have no finite neighbor."""
    is_finite = np.pad(np.isfinite(values), 1)
    return is_finite[1:-1] & ~is_finite[:-2] & ~is_finite[2:]


def make_base_layout(height: int) -> dict[str, Any]:
    """Return the layout that all figures share. `height` is in CSS pixels."""
    return {
        "height": height,
        "margin": {"l": 52, "r": 8, "t": _TOP_MARGIN_PX, "b": 44},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemsizing": "constant"},
        "hovermode": "closest",
    }


def make_image_layout(height: int, jpeg: bytes | None, size: tuple[int, int]) -> dict[str, Any]:
    """Return a layout with axes in pixels, over `jpeg` if given. `size` is the original frame's (width, height)."""
    x_axis: dict[str, Any] = {"title": {"text": "Across (px)"}, "zeroline": False}
    y_axis: dict[str, Any] = {"title": {"text": "Down (px)"}, "zeroline": False, "scaleanchor": "x"}
    layout = make_base_layout(height) | {"xaxis": x_axis, "yaxis": y_axis}
    if jpeg is None:
        y_axis |= {"autorange": "reversed", "automargin": True}
    else:
        x_axis |= {"range": [-0.5, size[0] - 0.5], "visible": False, "constrain": "domain"}
        y_axis |= {"range": [size[1] - 0.5, -0.5], "visible": False, "constrain": "domain"}
        source = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
        placement = {"xref": "x", "yref": "y", "x": -0.5, "y": -0.5, "sizex": size[0], "sizey": size[1]}
        layout["images"] = [{"source": source, "sizing": "stretch", "layer": "below", **placement}]
        layout["margin"] = {"l": 0, "r": 0, "t": _TOP_MARGIN_PX, "b": 0}
    return layout

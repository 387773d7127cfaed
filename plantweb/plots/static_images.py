"""Render Plotly figure dictionaries as PNG or SVG with Matplotlib.

Only the part of Plotly's schema that this package uses is supported: scatter and heatmap traces on stacked axes.
"""

import base64
import html
import io
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from plantweb.plots.fonts import select_font_families, transliterate_labels
from plantweb.plots.style import DASH_STYLES, Chart, find_isolated_points
from plantweb.text import replace_unprintable
from plantweb.workers.threads import map_in_threads

_WIDTH_PX = 720
_PX_PER_INCH = 96  # CSS pixels, the unit of Plotly's sizes
_PT_PER_PX = 72 / _PX_PER_INCH
_DPI = 220  # sharp at the width of a printed page
_LEGEND_WIDTH_CHARS, _CAPTION_WIDTH_CHARS = 85, 115  # per line
_INTERACTIVE_HINT_PATTERN = re.compile(r" ?(Select|Point at) [^.]*\.")
_RC_PARAMS: Any = {
    "text.parse_math": False,  # otherwise a name with two $ is typeset as a formula
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "plantweb",  # makes the output reproducible
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
}
_LINE_STYLES = dict(zip(DASH_STYLES, ("-", "--", ":"), strict=True))
_MARKER_SYMBOLS = {"circle": "o", "square": "s", "diamond": "D"}

_matplotlib_lock = threading.Lock()  # Matplotlib's settings and fonts are shared by all threads


def render_chart_images(charts: Iterable[Chart], image_format: str) -> Iterator[bytes]:
    """Render each chart with its heading and caption, as "png" or "svg". PNG encoding overlaps with drawing."""
    return map(_render_svg, charts) if image_format == "svg" else map_in_threads(_encode_png, map(_render_rgba, charts))


@contextmanager
def _open_figure(chart: Chart, *, is_raster: bool) -> Iterator[Figure]:
    """Draw `chart`. An SVG stores its text as text, so only a raster image depends on the installed fonts."""
    with _matplotlib_lock, matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if is_raster:
            labels: dict[str, str] = {}
            _map_chart_labels(chart, lambda label: labels.setdefault(label, label))
            matplotlib.rcParams["font.family"], missing = select_font_families(frozenset("".join(labels)))
            replacements = transliterate_labels(labels, missing)
            chart = _map_chart_labels(chart, lambda label: replacements.get(label, label))
        yield _draw_chart(chart)


def _map_chart_labels(chart: Chart, convert: Callable[[str], str]) -> Chart:
    """Return `chart` with `convert` applied to each line of the labels that can contain a user's text."""

    def convert_label(label: str) -> str:
        return "<br>".join(html.escape(convert(html.unescape(line))) for line in label.split("<br>"))

    traces = [trace | {"name": convert_label(trace.get("name") or "")} for trace in chart.figure["data"]]
    layout = dict(chart.figure["layout"])
    for name, axis in layout.items():
        if "axis" in name and "title" in axis:
            layout[name] = axis = axis | {"title": {"text": convert_label(axis["title"]["text"])}}
        if "axis" in name and "ticktext" in axis:
            layout[name] = axis | {"ticktext": list(map(convert_label, axis["ticktext"]))}
    return Chart(convert(chart.heading), convert(chart.caption), {"data": traces, "layout": layout})


def _render_svg(chart: Chart) -> bytes:
    with _open_figure(chart, is_raster=False) as figure:
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return file.getvalue()


def _render_rgba(chart: Chart) -> np.ndarray:
    """Return the chart's pixels, (height, width, 4). `savefig` would draw everything twice."""
    with _open_figure(chart, is_raster=True) as figure:
        (canvas := FigureCanvasAgg(figure)).draw()
    return np.asarray(canvas.buffer_rgba())


def _encode_png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).convert("RGB").save(file := io.BytesIO(), "png", compress_level=1, dpi=(_DPI, _DPI))
    return file.getvalue()


def _draw_chart(chart: Chart) -> Figure:
    traces, layout = chart.figure["data"], chart.figure["layout"]
    figure = Figure((_WIDTH_PX / _PX_PER_INCH, (layout["height"] + 70) / _PX_PER_INCH), _DPI, layout="constrained")
    y_axis_names = sorted(name for name in layout if name.startswith("yaxis"))
    stacked_panels = figure.subplots(len(y_axis_names), sharex=True, squeeze=False)[:, 0]
    panels = {name.replace("axis", ""): panel for name, panel in zip(y_axis_names, stacked_panels, strict=True)}
    caption = textwrap.fill(_INTERACTIVE_HINT_PATTERN.sub("", chart.caption), _CAPTION_WIDTH_CHARS)
    # The caption's leading blank lines reserve space for the heading.
    figure.suptitle(f"\n\n{caption}", x=0.01, ha="left", fontsize=8, color="#555555")
    figure.text(0.01, 0.985, chart.heading, va="top", fontsize=11, fontweight="bold")
    for image in layout.get("images", ()):
        _draw_background_image(stacked_panels[0], image)
    legend_entries = []
    for order, trace in enumerate(traces):
        panel = panels[trace.get("yaxis", "y")]
        if trace["type"] == "heatmap":
            _draw_heatmap(figure, panel, trace)
        elif "colorbar" in (marker := trace["marker"]):
            _draw_color_bar(figure, [panel], marker, _make_mappable(marker, marker["cmin"], marker["cmax"]))
        elif (legend_handle := _draw_trace(panel, trace)) and trace.get("showlegend", True) and trace.get("name"):
            legend_entries.append(
                (trace.get("legendrank", 1000), order, legend_handle, _decode_plotly_text(trace["name"]))
            )
    for name, panel in zip(y_axis_names, stacked_panels, strict=True):
        for vertical_line in layout.get("shapes", ()):
            panel.axvline(vertical_line["x0"], zorder=1, **_convert_line_style(vertical_line["line"]))
        _configure_axis(panel, panel.yaxis, layout[name])
    _configure_axis(stacked_panels[-1], stacked_panels[-1].xaxis, layout["xaxis"])
    if legend_entries and layout.get("showlegend", True):
        _draw_legend(figure, [entry[2:] for entry in sorted(legend_entries)])
    return figure


def _draw_trace(panel: Axes, trace: dict[str, Any]) -> Line2D | None:
    """Draw `trace` and return its legend handle."""
    x, y = (np.array(trace[name], float) for name in "xy")
    mode, marker, opacity = trace["mode"], trace["marker"], trace.get("opacity")
    if "lines" in mode:
        is_isolated = find_isolated_points(y)
        marker_options: dict[str, Any] = (
            {"marker": ".", "markersize": 3, "markevery": is_isolated} if is_isolated.any() else {}
        )
        return panel.plot(x, y, alpha=opacity, **_convert_line_style(trace["line"]), **marker_options)[0]
    symbols, outline = np.broadcast_to(marker.get("symbol", "circle"), len(x)), marker.get("line", {})
    legend_handle = None
    for symbol in np.unique(symbols):
        (legend_handle,) = panel.plot(
            *(x[symbols == symbol], y[symbols == symbol], _MARKER_SYMBOLS[symbol]),
            color=_parse_css_color(marker["color"]),
            alpha=opacity,
            markersize=marker["size"] * _PT_PER_PX,
            markeredgecolor=_parse_css_color(outline.get("color", marker["color"])),
            markeredgewidth=outline.get("width", 0) * _PT_PER_PX,
        )
    return legend_handle


def _convert_line_style(line: dict[str, Any]) -> dict[str, Any]:
    width = line.get("width", 2) * _PT_PER_PX
    return {
        "color": _parse_css_color(line["color"]),
        "linewidth": width,
        "linestyle": _LINE_STYLES[line.get("dash", "solid")],
    }


def _configure_axis(panel: Axes, axis: Axis, settings: dict[str, Any]) -> None:
    set_range = panel.set_xlim if axis is panel.xaxis else panel.set_ylim
    axis.set_label_text(_decode_plotly_text(settings.get("title", {}).get("text", "")))
    if "tickvals" in settings:
        axis.set_ticks(settings["tickvals"], [_decode_plotly_text(text) for text in settings["ticktext"]])
    axis.grid(settings.get("showgrid", True))
    if "range" in settings:
        set_range(*settings["range"])
    elif settings.get("rangemode") == "tozero" and axis.get_data_interval()[0] >= 0:
        panel.update_datalim([(0, 0)], updatex=False)
        panel.autoscale_view()
        set_range(0, None)
    if settings.get("autorange") == "reversed":
        axis.set_inverted(True)
    if "scaleanchor" in settings:
        panel.set_aspect("equal", "box" if "range" in settings else "datalim")
    if not settings.get("visible", True):
        panel.set_axis_off()


def _draw_background_image(panel: Axes, image: dict[str, Any]) -> None:
    decoded = Image.open(io.BytesIO(base64.b64decode(image["source"].partition(",")[2])))
    left, top = image["x"], image["y"]
    extent = left, left + image["sizex"], top + image["sizey"], top
    panel.imshow(decoded, extent=extent, interpolation="none", zorder=0)


def _make_mappable(settings: dict[str, Any], low: float, high: float) -> ScalarMappable:
    colormap = LinearSegmentedColormap.from_list("", [tuple(step) for step in settings["colorscale"]])
    return ScalarMappable(Normalize(low, high), colormap)


def _draw_color_bar(figure: Figure, panels: list[Axes], settings: dict[str, Any], mappable: ScalarMappable) -> None:
    figure.colorbar(mappable, ax=panels, shrink=0.6, label=_decode_plotly_text(settings["colorbar"]["title"]["text"]))


def _draw_heatmap(figure: Figure, panel: Axes, trace: dict[str, Any]) -> None:
    mappable, values = _make_mappable(trace, trace["zmin"], trace["zmax"]), np.array(trace["z"], float)
    mesh = panel.pcolormesh(trace["x"], trace["y"], values, cmap=mappable.cmap, rasterized=True)
    mesh.set_clim(trace["zmin"], trace["zmax"])
    if trace["showscale"]:
        _draw_color_bar(figure, figure.axes, trace, mappable)


def _draw_legend(figure: Figure, entries: list[tuple[Line2D, str]]) -> None:
    column_count = max(1, _LEGEND_WIDTH_CHARS // (max(len(name) for _, name in entries) + 8))
    # Labels are set afterwards, because Matplotlib may omit one that starts with an underscore.
    legend = figure.legend(
        [line for line, _ in entries], ["-"] * len(entries), loc="outside lower left", ncols=column_count
    )
    legend.set_frame_on(False)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)


def _decode_plotly_text(text: str) -> str:
    """Invert `escape_plotly_text`, and convert <br> to newlines."""
    return "\n".join(replace_unprintable(html.unescape(line)) for line in text.split("<br>"))


def _parse_css_color(css: str) -> tuple[float, float, float, float]:
    if not css.startswith("rgba("):
        return to_rgba(css)
    red, green, blue, opacity = map(float, css[5:-1].split(","))
    return red / 255, green / 255, blue / 255, opacity

"""Plot root systems. Roots share a few traces, because rendering time grows with the number of traces."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from plantweb.geometry.transforms import to_complex_points
from plantweb.metrics.roots.node_times import compute_timed_centerlines
from plantweb.model.analysis import Analysis, get_plant_names
from plantweb.model.centerlines import STEADY_COLUMNS
from plantweb.model.tracks import RootClass
from plantweb.plots.root_experiments import (
    plot_depth_widths,
    plot_diameter_classes,
    plot_germination,
    plot_main_root_course,
)
from plantweb.plots.root_style import make_plant_style, plot_time_series
from plantweb.plots.style import (
    DASH_STYLES,
    HOVER_NAME_PREFIX,
    MAX_POINTS_PER_FIGURE,
    TRACK_COLORS,
    Chart,
    PlotlyFigure,
    escape_plotly_text,
    get_marker_symbol,
    make_image_layout,
    make_line_style,
    make_marker_style,
    make_scatter_trace,
    select_time_axis,
)

# Blue, red and orange are distinct under all three kinds of color blindness. Green would make the thin laterals gray on
# a gray scan, and pink resembles either the blue or the orange.
ROOT_CLASS_COLORS = dict(zip(map(str, RootClass), (TRACK_COLORS[0], "#d62f4b", TRACK_COLORS[1]), strict=True))
_TOTAL_COLOR = "#8a8f8c"
# From oldest to newest: Matplotlib's plasma, without its ends, which are invisible on a dark or a bright scan.
_AGE_COLORS = ("#6a00a8", "#8f0da4", "#b12a90", "#cc4778", "#e16462", "#f2844b", "#fca636", "#fcce25")
_IMAGE_HEIGHT_PX = 620
# The margin around the roots, as a fraction of their extent.
_MARGIN_FRACTION = 0.08


def root_charts(analysis: Analysis, jpeg: bytes | None = None, size: tuple[int, int] = (0, 0)) -> list[Chart]:
    """Return every chart that has data. `jpeg` is the last readable scan, and `size` its original (width, height)."""
    is_series = len(analysis.timeline) > 1
    germination_chart = Chart(
        "Germination",
        "The seeds that show a radicle. Those that cannot be dated are left out.",
        plot_germination(analysis),
    )
    if analysis.is_ungerminated:
        return [germination_chart]
    charts = [
        Chart(
            "Root system",
            f"Coloured by {'when each part grew' if is_series else 'class'}.",
            _plot_architecture(analysis, jpeg, size, is_series),
        )
    ]
    if is_series:
        charts += [
            Chart("Primary length", "The primary root of each plant.", _plot_primary_lengths(analysis)),
            Chart(
                "Paths of the tips",
                "Each ends at a dot. A tip also moves when its root sways.",
                _plot_tip_paths(analysis),
            ),
            Chart(
                "Length by class",
                "Added up for each plant. Point at a line for its plant.",
                _plot_class_lengths(analysis),
            ),
            Chart("Length of each root", "Select a class in the key to hide it.", _plot_root_lengths(analysis)),
            Chart("Number of laterals", "Side roots of every order, for each plant.", _plot_lateral_counts(analysis)),
            Chart(
                "Lateral emergence",
                "When each lateral first shows, and where on its parent.",
                _plot_lateral_emergence(analysis),
            ),
            germination_chart,
            Chart(
                "Tip angle",
                "The heading of each main root's tip: 0° is straight down, and positive is clockwise.",
                plot_main_root_course(analysis, "tip_angle", "deg"),
            ),
            Chart(
                "Nutation",
                "The sway of each main root's tip about its path, where it is rhythmic.",
                plot_main_root_course(analysis, "sway", analysis.units.length_unit),
            ),
        ]
    charts += [
        Chart(
            "Diameter classes",
            "The length of each plant's roots by their mean diameter, in its last complete frame.",
            plot_diameter_classes(analysis),
        ),
        Chart(
            "Width by depth",
            "The width of each root system in horizontal bands, in its last complete frame.",
            plot_depth_widths(analysis),
        ),
    ]
    return [chart for chart in charts if any(any(trace["y"]) for trace in chart.figure["data"])]


def _plot_architecture(analysis: Analysis, jpeg: bytes | None, size: tuple[int, int], is_series: bool) -> PlotlyFigure:
    centerlines = compute_timed_centerlines(analysis)
    layout = make_image_layout(_IMAGE_HEIGHT_PX, jpeg, size)
    if not centerlines:
        return {"data": [], "layout": layout}
    positions = to_complex_points(np.concatenate([centerline.points for centerline in centerlines.values()]))
    if jpeg:
        _set_axis_ranges(layout, positions, size)
    nodes = pd.DataFrame(
        {
            "track": np.repeat(list(centerlines), [len(centerline.points) for centerline in centerlines.values()]),
            "x": positions.real.round(1),
            "y": positions.imag.round(1),
            "frame": np.concatenate([centerline.frames for centerline in centerlines.values()]),
            "time": np.concatenate([centerline.times for centerline in centerlines.values()]),
            "is_vertex": np.concatenate([centerline.vertex_mask for centerline in centerlines.values()]),
        }
    )
    if not is_series:
        return {
            "data": list(_iter_class_traces(analysis, nodes[nodes.is_vertex], "frame %{customdata}")),
            "layout": layout,
        }

    start, end = nodes.time.min(), nodes.time.max()
    color_count = len(_AGE_COLORS)
    nodes["age"] = np.linspace(start, end, color_count + 1)[1:-1].searchsorted(nodes.time)
    nodes = nodes[nodes.is_vertex | (nodes.age != nodes.age.shift(-1))].reset_index(drop=True)
    traces = []
    for age, color in enumerate(_AGE_COLORS):
        # A segment has the color of its end node, so each run of one color starts one node earlier.
        precedes_run = (nodes.age.shift(-1) == age) & (nodes.track.shift(-1) == nodes.track)
        style = make_line_style("", color, show_legend=False)
        traces.append(
            _make_multiline_trace(
                _sample_rows(nodes[(nodes.age == age) | precedes_run], color_count),
                style,
                "grown by frame %{customdata}",
            )
        )
    color_scale = [[(index + edge) / color_count, color] for index, color in enumerate(_AGE_COLORS) for edge in (0, 1)]
    color_bar = {
        "title": {"text": select_time_axis(analysis)[2], "side": "right"},
        "thickness": 12,
        "len": 0.6,
        "outlinewidth": 0,
    }
    color_bar_marker = {
        "color": [start, end],
        "cmin": start,
        "cmax": end,
        "colorscale": color_scale,
        "colorbar": color_bar,
    }
    traces.append(
        make_scatter_trace(
            [np.nan] * 2, [np.nan] * 2, [0, 0], {"mode": "markers", "marker": color_bar_marker, "showlegend": False}, ""
        )
    )
    return {"data": [trace for trace in traces if trace["x"]], "layout": layout}


def _set_axis_ranges(layout: dict[str, Any], positions: np.ndarray, size: tuple[int, int]) -> None:
    """Zoom the initial view to the roots, which may fill only a small part of a long scan."""
    margin = _MARGIN_FRACTION * max(np.ptp(positions.real), np.ptp(positions.imag), 1)
    for axis, values, side_px, direction in (
        ("xaxis", positions.real, size[0], 1),
        ("yaxis", positions.imag, size[1], -1),
    ):
        layout[axis]["range"] = np.clip([values.min() - margin, values.max() + margin], -0.5, side_px - 0.5).tolist()[
            ::direction
        ]


def _plot_tip_paths(analysis: Analysis) -> PlotlyFigure:
    tips = analysis.tracks.assign(
        x=analysis.tracks[STEADY_COLUMNS[0]].round(1), y=analysis.tracks[STEADY_COLUMNS[1]].round(1)
    )
    tips = tips.dropna(subset="x")
    hover_template = "frame %{customdata}"
    end_traces = _iter_class_traces(analysis, tips.groupby("track").tail(1), hover_template)
    traces = [
        *_iter_class_traces(analysis, tips, hover_template),
        *(make_marker_style(trace, "circle", 6) for trace in end_traces),
    ]
    return {"data": traces, "layout": make_image_layout(_IMAGE_HEIGHT_PX, None, (0, 0))}


def _plot_root_lengths(analysis: Analysis) -> PlotlyFigure:
    unit, (time_column, time_divisor, _) = analysis.units.length_unit, select_time_axis(analysis)
    rows = analysis.courses.assign(x=analysis.courses[time_column] / time_divisor, y=analysis.courses[f"length_{unit}"])
    traces = _iter_class_traces(analysis, rows.dropna(subset="y"), f"%{{y:.3~r}} {unit}, frame %{{customdata}}")
    return plot_time_series(analysis, list(traces), f"Length ({unit})")


def _plot_primary_lengths(analysis: Analysis) -> PlotlyFigure:
    unit, (time_column, time_divisor, _) = analysis.units.length_unit, select_time_axis(analysis)
    hover_template = HOVER_NAME_PREFIX + f"frame %{{customdata}}<br>Primary: %{{y:.3~r}} {unit}"
    traces = []
    for plant, rows in analysis.plants.groupby("plant"):
        style = make_plant_style(analysis, plant) | {"showlegend": True}
        times, lengths = rows[time_column] / time_divisor, rows[f"primary_length_{unit}"]
        traces.append(make_scatter_trace(times, lengths, rows.frame, style, hover_template))
    figure = plot_time_series(analysis, traces, f"Primary length ({unit})")
    figure["layout"]["showlegend"] = True  # Plotly hides the legend of a single trace
    return figure


def _plot_class_lengths(analysis: Analysis) -> PlotlyFigure:
    unit, (time_column, time_divisor, _) = analysis.units.length_unit, select_time_axis(analysis)
    traces = []
    for index, (plant, rows) in enumerate(analysis.plants.groupby("plant")):
        for name, color in {**ROOT_CLASS_COLORS, "total": _TOTAL_COLOR}.items():
            if analysis.plants[column := f"{name}_length_{unit}"].any():
                style = make_line_style(
                    name.capitalize(), color, DASH_STYLES[index % len(DASH_STYLES)], show_legend=not index
                )
                style["meta"] = escape_plotly_text(get_plant_names(analysis)[plant])
                hover_template = f"%{{meta}}, frame %{{customdata}}<br>{name.capitalize()}: %{{y:.3~r}} {unit}"
                traces.append(
                    make_scatter_trace(
                        rows[time_column] / time_divisor, rows[column], rows.frame, style, hover_template
                    )
                )
    return plot_time_series(analysis, traces, f"Length ({unit})")


def _plot_lateral_counts(analysis: Analysis) -> PlotlyFigure:
    time_column, time_divisor, _ = select_time_axis(analysis)
    traces = []
    for plant, rows in analysis.plants.groupby("plant"):
        style = make_plant_style(analysis, plant)
        hover_template = HOVER_NAME_PREFIX + "frame %{customdata}<br>Laterals: %{y}"
        traces.append(
            make_scatter_trace(rows[time_column] / time_divisor, rows.lateral_count, rows.frame, style, hover_template)
        )
    return plot_time_series(analysis, traces, "Laterals")


def _plot_lateral_emergence(analysis: Analysis) -> PlotlyFigure:
    unit = analysis.units.length_unit
    time_column, position_column = (
        f"emergence_{analysis.units.get_conversion_factors()['age'][0]}",
        f"position_along_parent_{unit}",
    )
    traces = []
    for plant, rows in analysis.summary.dropna(subset=[time_column, position_column]).groupby("plant"):
        style = make_plant_style(analysis, plant)
        marker_style = make_marker_style(style, get_marker_symbol(style["line"]["dash"]), 8)
        marker_style |= {"showlegend": style["showlegend"], "text": rows.track.tolist(), "cliponaxis": False}
        hover_template = HOVER_NAME_PREFIX + "root %{text}, frame %{customdata}"
        traces.append(
            make_scatter_trace(rows[time_column], rows[position_column], rows.first_frame, marker_style, hover_template)
        )
    figure = plot_time_series(analysis, traces, f"Along the parent ({unit})")
    figure["layout"]["yaxis"]["autorange"] = "reversed"
    return figure


def _iter_class_traces(analysis: Analysis, rows: pd.DataFrame, hover_template: str) -> Iterator[dict[str, Any]]:
    """Yield a trace per root class from rows with track, frame, x and y. Laterals are drawn beneath the main roots."""
    rows = rows.reset_index(drop=True)
    classes = rows.track.map(analysis.summary.set_index("track").root_class)
    for rank, (name, color) in enumerate(reversed(ROOT_CLASS_COLORS.items())):
        if len(class_rows := rows[classes == name]):
            style = make_line_style(name.capitalize(), color)
            style["legendrank"] = len(ROOT_CLASS_COLORS) - rank
            if name == RootClass.LATERAL:
                style["line"]["width"] = 1.2
            yield _make_multiline_trace(_sample_rows(class_rows, 2), style, hover_template)


def _find_line_starts(rows: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows that start a polyline: those of a new track, or after a gap in the index."""
    return (np.diff(rows.track, prepend=-1) != 0) | (np.diff(rows.index, prepend=-1) != 1)


def _sample_rows(rows: pd.DataFrame, trace_count: int) -> pd.DataFrame:
    """Downsample `rows` to about one trace's point budget. Retain each polyline's ends, and add the column `start`."""
    starts = _find_line_starts(rows)
    stride = -(-len(rows) * trace_count // MAX_POINTS_PER_FIGURE) or 1
    return rows.assign(start=starts)[starts | np.roll(starts, -1) | (np.arange(len(rows)) % stride == 0)]


def _make_multiline_trace(rows: pd.DataFrame, style: dict[str, Any], hover_template: str) -> dict[str, Any]:
    """Return one trace for many polylines, separated by gaps."""
    breaks = np.flatnonzero(rows.start)[1:]
    x, y = (np.insert(rows[name].to_numpy(float), breaks, np.nan) for name in ("x", "y"))
    frames, tracks = (np.insert(rows[name].to_numpy(int), breaks, 0) for name in ("frame", "track"))
    return make_scatter_trace(x, y, frames, style | {"text": tracks.tolist()}, f"Root %{{text}}: {hover_template}")

"""Plot the trajectory and time series of shoots."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from plantweb.formats.column_names import format_unit
from plantweb.model.analysis import Analysis, get_plant_names
from plantweb.plots.kymograph import MAX_KYMOGRAPH_COUNT, plot_kymograph
from plantweb.plots.style import (
    HOUR_AXIS_THRESHOLD_H,
    HOVER_NAME_PREFIX,
    MAX_POINTS_PER_FIGURE,
    TRACK_COLORS,
    Chart,
    PlotlyFigure,
    escape_plotly_text,
    get_color_and_dash,
    make_base_layout,
    make_image_layout,
    make_line_style,
    make_marker_style,
    make_scatter_trace,
    select_time_axis,
)

_AXIS_SUFFIXES = "", "2"
_CYCLE_LINE_COLOR = "rgba(128,128,128,0.55)"
# More cycle markers than this would hide the curve.
_MAX_CYCLE_MARKERS = 60


def get_track_color(analysis: Analysis, track: int) -> str:
    """Return the color that every figure uses for `track`."""
    return TRACK_COLORS[analysis.summary.track.tolist().index(track) % len(TRACK_COLORS)]


def plot_trajectory(analysis: Analysis, jpeg: bytes | None = None, size: tuple[int, int] = (0, 0)) -> PlotlyFigure:
    """Plot each tip's smoothed trajectory in stabilized pixels.

    `jpeg` is the frame of the first click, at any resolution, and `size` is its original (width, height).
    """
    traces = []
    for rows, style in _iter_styled_tracks(analysis):
        sampled = _sample_rows(rows, ["smooth_x_px", "smooth_y_px"], len(analysis.summary))
        hover_template = HOVER_NAME_PREFIX + "frame %{customdata}"
        traces.append(
            make_scatter_trace(sampled.smooth_x_px, sampled.smooth_y_px, sampled.frame, style, hover_template)
        )
        endpoints = rows.dropna(subset="smooth_x_px")
        if len(endpoints):
            endpoints = endpoints.iloc[[0, -1]]
            marker_style = make_marker_style(style, ["circle", "square"])
            traces.append(
                make_scatter_trace(
                    endpoints.smooth_x_px, endpoints.smooth_y_px, endpoints.frame, marker_style, hover_template
                )
            )
    return {"data": traces, "layout": make_image_layout(460, jpeg, size)}


def plot_position(analysis: Analysis) -> PlotlyFigure:
    """Plot each tip's horizontal and vertical displacement from its first position."""
    unit = analysis.units.length_unit
    panels = {f"across_{unit}": f"To the right ({unit})", f"up_{unit}": f"Up ({unit})"}
    if analysis.view == "top":
        panels[f"up_{unit}"] = f"Up the frame ({unit})"
    return _plot_time_series(analysis, panels, from_start=True)


def plot_speed(analysis: Analysis) -> PlotlyFigure:
    """Plot each tip's speed along its smoothed trajectory."""
    unit = analysis.units.speed_unit
    figure = _plot_time_series(analysis, {f"speed_{unit}": f"Speed ({format_unit(unit)})"})
    figure["layout"]["yaxis"]["rangemode"] = "tozero"
    return figure


def _plot_course(analysis: Analysis, column: str, title: str) -> PlotlyFigure | None:
    """Plot one column of `courses`, or return None if it is empty."""
    return _plot_time_series(analysis, {column: title}) if analysis.courses[column].notna().any() else None


def _plot_turn(analysis: Analysis, column: str, title: str) -> PlotlyFigure | None:
    """Plot a clockwise angle. If the stems mostly turn the other way, the axis is reversed, so a response rises."""
    figure, bends = _plot_course(analysis, column, f"{title} (°)"), analysis.courses.bend_deg
    if figure and bends.mean() < 0:
        figure["layout"]["yaxis"]["autorange"] = "reversed"
    return figure


def _plot_cycles(analysis: Analysis) -> PlotlyFigure | None:
    """Plot each cycle's period and swing at its middle, or return None unless a shoot has two cycles."""
    cycles, units = analysis.cycles, analysis.units
    if not cycles.track.duplicated().any():
        return None
    _, time_divisor, _ = select_time_axis(analysis)
    to_axis_unit = 60 / time_divisor if units.has_times else 1
    period_unit = (
        "h" if time_divisor == 3600 and cycles.period_min.median() > 60 * HOUR_AXIS_THRESHOLD_H else units.time_unit
    )
    panels = {
        f"Period ({period_unit})": cycles[f"period_{units.time_unit}"] / (60 if period_unit == "h" else 1),
        f"Swing ({units.length_unit})": cycles[f"swing_{units.length_unit}"],
    }
    times = (cycles[f"start_{units.time_unit}"] + cycles[f"end_{units.time_unit}"]) / 2 * to_axis_unit
    frames, traces, layout = (
        (cycles.start_frame + cycles.end_frame) // 2,
        [],
        _make_panel_layout(analysis, list(panels)),
    )
    for rows, style in _iter_styled_tracks(analysis):
        is_own = cycles.track == rows.track.iloc[0]
        for (title, values), suffix in zip(panels.items(), _AXIS_SUFFIXES, strict=True):
            layout[f"yaxis{suffix}"]["rangemode"] = "tozero"
            panel_style = _select_panel(style, suffix) | {
                "mode": "lines+markers",
                "marker": style["marker"] | {"size": 7},
            }
            hover_template = f"{HOVER_NAME_PREFIX}{title}: %{{y:.3~r}}"
            traces.append(
                make_scatter_trace(times[is_own], values[is_own], frames[is_own], panel_style, hover_template)
            )
    return {"data": [trace for trace in traces if trace["x"]], "layout": layout}


def shoot_charts(analysis: Analysis, jpeg: bytes | None = None, size: tuple[int, int] = (0, 0)) -> list[Chart]:
    """Return every chart that the recording supports. `jpeg` and `size` are passed to `plot_trajectory`."""
    unit = analysis.units.length_unit
    cycles_note = " Diamonds mark where each sway starts and ends." if len(analysis.cycles) else ""
    charts = [
        ("Path of the tip", "It starts at the circle and ends at the square.", plot_trajectory(analysis, jpeg, size)),
        ("Position", f"Measured from where the tip started.{cycles_note}", plot_position(analysis)),
        ("Speed", "Along the smoothed path.", plot_speed(analysis)),
        (
            "Sway",
            f"The tip's distance from its trend, along the main axis of its movement.{cycles_note}",
            _plot_course(analysis, f"sway_{unit}", f"Sway ({unit})"),
        ),
        ("Period and swing", "A point for each whole sway.", _plot_cycles(analysis)),
        (
            "Lean",
            "The angle between straight up and the line from base to tip.",
            _plot_course(analysis, "lean_deg", "Lean to the right (°)"),
        ),
        (
            "Bend",
            "How far the top fifth of the stem has turned since the start. Counterclockwise is negative.",
            _plot_turn(analysis, "bend_deg", "Bend"),
        ),
        (
            "Tip angle",
            "Where the top fifth of the stem points: 0° is straight up, and 90° is to the right.",
            _plot_turn(analysis, "tip_angle_deg", "Tip angle"),
        ),
        (
            "Curvature",
            "A kymograph of where and when the stem curves: orange is clockwise, and blue counterclockwise."
            + (f" It shows up to {MAX_KYMOGRAPH_COUNT} shoots." if len(analysis.summary) > MAX_KYMOGRAPH_COUNT else ""),
            plot_kymograph(analysis),
        ),
        (
            "Stem length",
            "From base to tip. A stem looks shorter while it leans towards the camera or away.",
            _plot_course(analysis, f"stem_length_{unit}", f"Stem length ({unit})"),
        ),
        (
            "Hook angle",
            "180° is a closed hook, and 0° an open one.",
            _plot_course(analysis, "hook_angle_deg", "Hook angle (°)"),
        ),
    ]
    return [Chart(heading, caption, figure) for heading, caption, figure in charts if figure]


def _plot_time_series(analysis: Analysis, panels: dict[str, str], from_start: bool = False) -> PlotlyFigure:
    """Plot stacked panels on one time axis, with a diamond at each cycle boundary.

    `panels` maps a column to its axis title. `from_start` subtracts each track's first value.
    """
    track_count = len(analysis.summary)
    time_column, time_divisor, _ = select_time_axis(analysis)
    layout = _make_panel_layout(analysis, list(panels.values()))
    axis_suffixes = dict(zip(panels, _AXIS_SUFFIXES, strict=False))

    traces = []
    for rows, style in _iter_styled_tracks(analysis):
        observed = rows.dropna(subset="smooth_x_px")
        boundaries = _select_cycle_boundaries(analysis, observed)
        for column, axis_suffix in axis_suffixes.items():
            hover_template = f"{HOVER_NAME_PREFIX}frame %{{customdata}}<br>{panels[column]}: %{{y:.3~r}}"
            origin = observed[column].iloc[0] if from_start and len(observed) else 0
            line_style = _select_panel(style, axis_suffix)
            for points, trace_style in (
                (_sample_rows(rows, [column], track_count * len(panels)), line_style),
                (boundaries, make_marker_style(line_style, "diamond")),
            ):
                traces.append(
                    make_scatter_trace(
                        points[time_column] / time_divisor,
                        points[column] - origin,
                        points.frame,
                        trace_style,
                        hover_template,
                    )
                )
        if track_count == 1:
            vertical_line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
            vertical_line["line"] = {"color": _CYCLE_LINE_COLOR, "width": 1, "dash": "dot"}
            layout["shapes"] = [
                vertical_line | {"x0": time, "x1": time} for time in (boundaries[time_column] / time_divisor).tolist()
            ]
    return {"data": [trace for trace in traces if trace["x"]], "layout": layout}


def _make_panel_layout(analysis: Analysis, titles: list[str]) -> dict[str, Any]:
    """Return the layout of one or two stacked panels on one time axis."""
    layout, time_title = make_base_layout(120 + 190 * len(titles)), select_time_axis(analysis)[2]
    layout["xaxis"] = {
        "title": {"text": time_title},
        "anchor": f"y{_AXIS_SUFFIXES[len(titles) - 1]}",
        "zeroline": False,
    }
    for index, title in enumerate(titles):
        top = 1 - index / len(titles)
        domain = [max(0, top - 1 / len(titles) + (0.06 if index < len(titles) - 1 else 0)), top]
        layout[f"yaxis{_AXIS_SUFFIXES[index]}"] = {"title": {"text": title}, "domain": domain, "automargin": True}
    return layout


def _select_panel(style: dict[str, Any], axis_suffix: str) -> dict[str, Any]:
    return style | {"yaxis": f"y{axis_suffix}", "showlegend": style["showlegend"] and not axis_suffix}


def _select_cycle_boundaries(analysis: Analysis, observed: pd.DataFrame) -> pd.DataFrame:
    cycles = analysis.cycles[analysis.cycles.track.isin(observed.track.iloc[:1])]
    boundaries = observed[observed.frame.isin([*cycles.start_frame, *cycles.end_frame])]
    return boundaries if len(boundaries) <= _MAX_CYCLE_MARKERS else boundaries.iloc[:0]


def _iter_styled_tracks(analysis: Analysis) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    names = get_plant_names(analysis)
    for track, rows in analysis.courses.groupby("track"):
        color, dash = get_color_and_dash(analysis.summary.track.tolist().index(track))
        yield (
            rows,
            make_line_style(escape_plotly_text(names[track]), color, dash, show_legend=len(analysis.summary) > 1),
        )


def _sample_rows(rows: pd.DataFrame, columns: list[str], trace_count: int) -> pd.DataFrame:
    """Downsample `rows` to one trace's point budget, retaining each bin's extrema and all-missing bins."""
    max_points = max(MAX_POINTS_PER_FIGURE // trace_count, 400)
    if len(rows) <= max_points:
        return rows
    bin_size = -(-len(rows) * 2 * len(columns) // max_points)
    bin_starts = np.arange(0, len(rows), bin_size)
    indices = [np.array([0, len(rows) - 1])]
    for column in columns:
        values = np.pad(rows[column].to_numpy(), (0, -len(rows) % bin_size), "edge").reshape(-1, bin_size)
        indices.append(bin_starts + np.nan_to_num(values, nan=np.inf).argmin(axis=1))
        indices.append(bin_starts + np.nan_to_num(values, nan=-np.inf).argmax(axis=1))
    return rows.iloc[np.unique(np.concatenate(indices))]

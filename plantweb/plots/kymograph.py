"""Plot the curvature of stems against arc length and time."""

from typing import Any

import numpy as np
import pandas as pd

from plantweb.model.analysis import Analysis, get_plant_names
from plantweb.plots.style import PlotlyFigure, escape_plotly_text, make_base_layout, select_time_axis

MAX_KYMOGRAPH_COUNT = 6  # panels in one figure
_ARC_SAMPLE_COUNT, _MAX_TIME_SAMPLE_COUNT = 32, 120
_PANEL_GAP = 0.12  # of a panel's height
# The colour scale ends at this quantile of the magnitudes, so that a few kinks do not wash out the rest.
_COLOR_LIMIT_QUANTILE = 0.99
_COLOR_SCALE = [[0, "#0b5c9e"], [0.5, "#f0f0f0"], [1, "#b84a00"]]


def plot_kymograph(analysis: Analysis) -> PlotlyFigure | None:
    """Plot a heatmap for each of the first shoots with a curvature, or return None if there is none."""
    unit = analysis.units.length_unit
    curves, column = analysis.curves, f"curvature_per_{unit}"
    tracks = curves.track[curves[column].notna()].unique()[:MAX_KYMOGRAPH_COUNT].tolist()
    traces = {track: trace for track in tracks if (trace := _make_heatmap(analysis, curves[curves.track == track]))}
    if not traces:
        return None
    magnitudes = np.abs(np.concatenate([np.array(trace["z"], float).ravel() for trace in traces.values()]))
    limit = float(np.nanquantile(magnitudes, _COLOR_LIMIT_QUANTILE)) or 1e-6
    color_bar = {"title": {"text": f"Curvature (per {unit})", "side": "right"}, "thickness": 12}
    layout, names = make_base_layout(max(360, 80 + 130 * len(traces))), get_plant_names(analysis)
    for index, (track, trace) in enumerate(traces.items()):
        suffix, top = str(index + 1) if index else "", 1 - index / len(traces)
        title = f"{escape_plotly_text(names[track])}<br>" if len(analysis.summary) > 1 else ""
        layout[f"yaxis{suffix}"] = {
            "title": {"text": f"{title}From the base ({unit})"},
            "domain": [top - (1 - _PANEL_GAP * (index < len(traces) - 1)) / len(traces) + 1e-9, top],
            "automargin": True,
            "showgrid": False,
        }
        layout["xaxis"] = {"title": {"text": select_time_axis(analysis)[2]}, "anchor": f"y{suffix}", "showgrid": False}
        trace |= {"yaxis": f"y{suffix}", "zmin": -limit, "zmax": limit, "colorscale": _COLOR_SCALE}
        trace |= {"showscale": not index, "colorbar": color_bar}
    return {"data": list(traces.values()), "layout": layout}


def _make_heatmap(analysis: Analysis, points: pd.DataFrame) -> dict[str, Any] | None:
    """Resample one shoot's rows of `curves` to a grid. A frame without a stem is an empty column."""
    time_column, time_divisor, _ = select_time_axis(analysis)
    courses = analysis.courses[analysis.courses.track == points.track.iloc[0]].drop_duplicates(time_column)
    courses = courses.iloc[:: -(-len(courses) // _MAX_TIME_SAMPLE_COUNT)]
    points, unit = points[points.frame.isin(courses.frame)], analysis.units.length_unit
    if (frame_count := points.frame.nunique()) < 2:
        return None
    stems = (points.steady_x_px + 1j * points.steady_y_px).to_numpy().reshape(frame_count, -1)
    arc_lengths = np.abs(np.diff(stems, prepend=stems[:, :1])).cumsum(axis=1) * (analysis.units.mm_per_px or 1)
    curvature = points[f"curvature_per_{unit}"].to_numpy().reshape(frame_count, -1)
    arc_samples = (np.arange(_ARC_SAMPLE_COUNT) + 0.5) / _ARC_SAMPLE_COUNT * arc_lengths.max()
    grid = np.full((_ARC_SAMPLE_COUNT, len(courses)), np.nan)
    for index, lengths, values in zip(
        np.flatnonzero(courses.frame.isin(points.frame)), arc_lengths, curvature, strict=True
    ):
        grid[:, index] = np.where(
            arc_samples <= lengths[-1], np.interp(arc_samples, lengths[1:-1], values[1:-1]), np.nan
        )
    return {
        "type": "heatmap",
        "x": (courses[time_column] / time_divisor).round(5).tolist(),
        "y": arc_samples.round(3).tolist(),
        "z": [[None if value != value else float(f"{value:.3g}") for value in row] for row in grid.tolist()],
        "customdata": [courses.frame.tolist()] * _ARC_SAMPLE_COUNT,
        "hoverongaps": False,
        "hovertemplate": f"frame %{{customdata}}<br>%{{y:.3~r}} {unit} from the base: %{{z}} per {unit}<extra></extra>",
    }

"""Plot the camera correction that a recording's measurements include."""

from typing import Any

import numpy as np

from plantweb.model.analysis import Analysis
from plantweb.model.camera_correction import CameraCorrection
from plantweb.plots.style import (
    HOVER_NAME_PREFIX,
    MAX_POINTS_PER_FIGURE,
    PlotlyFigure,
    get_color_and_dash,
    make_base_layout,
    make_line_style,
    make_scatter_trace,
    select_time_axis,
)

_PANEL_HEIGHT_PX, _MARGINS_HEIGHT_PX = 110, 110
_PANEL_GAP_FRACTION = 0.06


def plot_camera_correction(analysis: Analysis, correction: CameraCorrection) -> PlotlyFigure:
    """Plot the shift, above a panel each for the rotation and the zoom if there is any.

    `correction.frames` must be those of `analysis.timeline`.
    """
    panels = {"Shift (px)": {"To the right": correction.right_px, "Up": correction.up_px}}
    if correction.has_rotation:
        panels["Rotation (°)"] = {"Clockwise": correction.rotation_deg}
    if correction.has_zoom:
        panels["Zoom (%)"] = {"Enlarged": correction.zoom_percent}
    time_column, time_divisor, time_title = select_time_axis(analysis)
    times = analysis.timeline[time_column].to_numpy(float) / time_divisor
    max_point_count = MAX_POINTS_PER_FIGURE // (len(panels) + 1)
    indices = np.linspace(0, len(times) - 1, min(len(times), max_point_count)).round().astype(int)
    layout = make_base_layout(_MARGINS_HEIGHT_PX + _PANEL_HEIGHT_PX * len(panels))
    traces: list[dict[str, Any]] = []
    for panel_index, (title, series) in enumerate(panels.items()):
        axis_suffix = str(panel_index + 1) if panel_index else ""
        bottom, top = (1 - (panel_index + offset) / len(panels) for offset in (1, 0))
        domain = [bottom + _PANEL_GAP_FRACTION if panel_index < len(panels) - 1 else 0, top]
        layout[f"yaxis{axis_suffix}"] = {"title": {"text": title}, "domain": domain, "automargin": True}
        for name, values in series.items():
            style = make_line_style(name, *get_color_and_dash(len(traces))) | {"yaxis": f"y{axis_suffix}"}
            hover_template = f"{HOVER_NAME_PREFIX}frame %{{customdata}}<br>{title}: %{{y:.3~r}}"
            traces.append(
                make_scatter_trace(times[indices], values[indices], correction.frames[indices], style, hover_template)
            )
    layout["xaxis"] = {"title": {"text": time_title}, "anchor": traces[-1]["yaxis"], "zeroline": False}
    return {"data": traces, "layout": layout}

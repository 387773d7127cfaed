"""Plot germination, the movement of main roots, and the distributions of root systems."""

import numpy as np

from plantweb.formats.column_names import format_column_heading, format_unit
from plantweb.model.analysis import Analysis, list_initially_rooted_plants
from plantweb.plots.root_style import make_plant_style, plot_time_series, plot_traces
from plantweb.plots.style import (
    HOVER_NAME_PREFIX,
    MAX_POINTS_PER_FIGURE,
    PlotlyFigure,
    escape_plotly_text,
    get_color_and_dash,
    make_line_style,
    make_scatter_trace,
    select_time_axis,
)

# A germination time is rounded to five digits, so it matches its scan's time within this relative error.
_TIME_TOLERANCE = 1e-4


def plot_germination(analysis: Analysis) -> PlotlyFigure:
    """Plot the germinated percentage of each genotype and treatment as steps, unless no radicle can be dated."""
    (time_column, time_divisor, _), scans = select_time_axis(analysis), analysis.timeline
    scan_times, frames = scans[time_column].to_numpy() / time_divisor, scans.frame.to_numpy()
    seeds = analysis.seeds.merge(analysis.labels, on="plant")
    times = seeds[f"germination_{analysis.units.get_conversion_factors()['age'][0]}"]
    has_curve = times.notna().any() or analysis.is_ungerminated
    is_there_at_start = seeds.plant.isin(list_initially_rooted_plants(analysis))
    seeds["time"] = times.mask(is_there_at_start, -np.inf).mask(~seeds.germinated, np.inf) * (1 - _TIME_TOLERANCE)
    groups = seeds.dropna(subset="time").groupby(["genotype", "treatment"]) if has_curve else ()
    traces = []
    for index, (labels, group) in enumerate(groups):
        name = f"{' · '.join(filter(None, labels)) or 'Seeds'} (n = {len(group)})"
        percentages = 100 * np.sort(group.time).searchsorted(scan_times, "right") / len(group)
        steps = scan_times.repeat(2)[1:], percentages.repeat(2)[:-1], frames.repeat(2)[1:]
        style = make_line_style(escape_plotly_text(name), *get_color_and_dash(index))
        traces.append(make_scatter_trace(*steps, style, HOVER_NAME_PREFIX + "frame %{customdata}<br>%{y:.0f}%"))
    figure = plot_time_series(analysis, traces, "Germinated (%)")
    figure["layout"]["yaxis"]["range"] = [-2, 102]
    figure["layout"]["showlegend"] = True  # Plotly hides the legend of a single trace
    return figure


def plot_main_root_course(analysis: Analysis, quantity: str, unit: str) -> PlotlyFigure:
    """Plot a column of `courses` that only main roots have, with a line per root and a trace per plant."""
    column, (time_column, time_divisor, _) = f"{quantity}_{unit}", select_time_axis(analysis)
    courses = analysis.courses.reindex(columns=["track", "frame", "time_s", column]).dropna(subset=column)
    courses = courses[courses.track.duplicated(keep=False)]
    stride = -(-len(courses) // MAX_POINTS_PER_FIGURE) or 1
    hover_template = HOVER_NAME_PREFIX + f"root %{{text}}, frame %{{customdata}}<br>%{{y:.3~r}} {format_unit(unit)}"
    traces = []
    for plant, rows in courses.groupby(courses.track.map(analysis.summary.set_index("track").plant)):
        rows = rows.iloc[::stride]
        breaks = np.flatnonzero(np.diff(rows.track)) + 1
        times, values = (np.insert(rows[name].to_numpy(float), breaks, np.nan) for name in (time_column, column))
        frames, tracks = (np.insert(rows[name].to_numpy(int), breaks, 0) for name in ("frame", "track"))
        style = make_plant_style(analysis, plant) | {"text": tracks.tolist()}
        traces.append(make_scatter_trace(times / time_divisor, values, frames, style, hover_template))
    return plot_time_series(analysis, traces, format_column_heading(column))


def plot_diameter_classes(analysis: Analysis) -> PlotlyFigure:
    """Plot each plant's length per diameter class as the outline of a histogram."""
    unit, table = analysis.units.length_unit, analysis.diameter_classes
    limits = table[f"diameter_from_{unit}"].unique()
    hover_template = HOVER_NAME_PREFIX + f"frame %{{customdata}}<br>%{{y:.3~r}} {unit}"
    traces = []
    for plant, rows in table.groupby("plant"):
        edges, lengths = np.arange(len(rows) + 1).repeat(2), np.pad(rows[f"length_{unit}"].to_numpy().repeat(2), 1)
        frames = np.full(len(edges), rows.frame.iloc[0])
        traces.append(make_scatter_trace(edges, lengths, frames, make_plant_style(analysis, plant), hover_template))
    figure = plot_traces(traces, f"Diameter ({unit})", f"Length ({unit})")
    tick_labels = [*(f"{limit:g}" for limit in limits), "∞"]
    figure["layout"]["xaxis"] |= {"tickvals": list(range(len(tick_labels))), "ticktext": tick_labels}
    return figure


def plot_depth_widths(analysis: Analysis) -> PlotlyFigure:
    """Plot each plant's width per depth band as steps, with depth downwards."""
    unit = analysis.units.length_unit
    hover_template = HOVER_NAME_PREFIX + f"frame %{{customdata}}<br>%{{x:.3~r}} {unit} wide at %{{y:.3~r}} {unit}"
    traces = []
    for plant, rows in analysis.depth_bands.groupby("plant"):
        depths = rows[[f"depth_from_{unit}", f"depth_to_{unit}"]].to_numpy().ravel()
        widths, frames = rows[f"width_{unit}"].repeat(2), rows.frame.repeat(2)
        traces.append(make_scatter_trace(widths, depths, frames, make_plant_style(analysis, plant), hover_template))
    figure = plot_traces(traces, f"Width ({unit})", f"Depth ({unit})")
    figure["layout"]["yaxis"]["autorange"] = "reversed"
    return figure

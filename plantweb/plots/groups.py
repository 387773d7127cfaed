"""Plot a group comparison. A point's `customdata` is its plant's row in `Comparison.plants`."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from plantweb.comparison.germination import build_germination_sample, compute_germination_curve
from plantweb.comparison.groups import Comparison, format_sample_size
from plantweb.comparison.statistics import SIGNIFICANCE_LEVEL
from plantweb.comparison.traits import GERMINATION_COLUMN, TIME_COURSE_TRAITS_BY_KIND, Trait
from plantweb.plots.style import (
    HOUR_AXIS_THRESHOLD_H,
    Chart,
    escape_plotly_text,
    get_color_and_dash,
    make_base_layout,
    make_line_style,
    make_marker_style,
    make_scatter_trace,
)

_GRAY = "#808080"
_ROW_HEIGHT_PX, _TIME_COURSE_HEIGHT_PX = 76, 420
# Labels wrap at this width, which leaves space for the points on a phone.
_LABEL_WIDTH_CHARS = 16
# In row heights: the maximum jitter of a point, and the offset of the median below the points.
_JITTER_ROWS, _MEDIAN_OFFSET_ROWS = 0.17, 0.32
# Points closer than this fraction of the axis would overlap.
_OVERLAP_FRACTION = 0.03
# More lines or groups than this are illegible and slow to render.
_MAX_LINES, _MAX_COURSE_GROUPS = 48, 12
_MAX_INTERPOLATED_GAP_FRACTION = 0.1  # of a plant's time range
_MEDIAN_POINTS, _MIN_PLANTS_FOR_MEDIAN = 100, 3
# The plants oscillate out of phase, so the median of this column would suggest no motion.
_NO_MEDIAN_COLUMN = "across_mm"


def build_group_charts(comparison: Comparison) -> list[Chart]:
    """Return a chart for each trait that has values, followed by the time course charts."""
    charts = [build_trait_chart(comparison, trait) for trait in comparison.traits]
    return charts + [build_time_course_chart(comparison, trait) for trait in list_time_course_traits(comparison)]


def list_time_course_traits(comparison: Comparison) -> list[Trait]:
    """Return the time course traits for which at least one plant has a value after time 0."""
    is_after_start = comparison.courses.time_h > 0
    return [
        trait
        for trait in TIME_COURSE_TRAITS_BY_KIND[comparison.kind]
        if (is_after_start & comparison.courses[trait.column].notna()).any()
    ]


def build_trait_chart(comparison: Comparison, trait: Trait) -> Chart:
    """Plot the groups' values of one of `comparison.traits`."""
    return (_build_germination_chart if trait.column == GERMINATION_COLUMN else _build_dot_chart)(comparison, trait)


def _build_germination_chart(comparison: Comparison, trait: Trait) -> Chart:
    """Plot each group's percentage of germinated seeds against time, as steps."""
    plants, traces = comparison.plants, []
    pooled_sample = build_germination_sample(plants)
    for group in comparison.group_order[:_MAX_COURSE_GROUPS]:
        is_selected = (plants.group == group).to_numpy() & np.isfinite(pooled_sample[:, 0])
        if not (seed_count := is_selected.sum()):
            continue
        times_h, fractions = compute_germination_curve(pooled_sample[is_selected])
        x = np.concatenate([[0], times_h.repeat(2), [plants.observed_h[is_selected].max()]])
        style = make_line_style(f"{_wrap_label(group, ' ')} (n = {seed_count})", *_get_group_style(comparison, group))
        traces.append(_make_summary_trace(x, 100 * np.append(0, fractions).repeat(2), style) | {"showlegend": True})
    layout = make_base_layout(_TIME_COURSE_HEIGHT_PX) | {
        "showlegend": True,
        "xaxis": {"title": {"text": "Time (h)"}, "zeroline": False},
        "yaxis": {"title": {"text": "Germinated (%)"}, "range": [-2, 102], "automargin": True},
    }
    caption = "Each line is the percentage of a group's seeds that show a root. Seeds that never germinate count too."
    if plants.germinated_before_h.notna().any():
        caption += " A seed with a root in its first frame counts at the time of that frame."
    if len(comparison.group_order) > _MAX_COURSE_GROUPS:
        caption += f" The first {_MAX_COURSE_GROUPS} groups are drawn."
    return Chart(trait.label, caption, {"data": traces, "layout": layout})


def _build_dot_chart(comparison: Comparison, trait: Trait) -> Chart:
    """Plot a row for each group, with a point for each plant above the median and its interval."""
    values = comparison.included_values[trait.column].dropna()
    if values.empty:
        caption = f"{trait.description} Every plant's value is left out, for the reasons under Left out."
        return Chart(trait.label, caption, {"data": [], "layout": make_base_layout(_ROW_HEIGHT_PX)})
    row_by_group = {group: row for row, group in enumerate(comparison.group_order)}
    rows = comparison.plants.group[values.index].map(row_by_group).astype(int)
    y_positions = rows + _compute_jitter_offsets(values, rows)
    colors = np.array([_get_group_style(comparison, group)[0] for group in comparison.group_order])[rows.to_numpy(int)]
    hover_template = f"%{{text}}<br>%{{x:.3~r}} {trait.unit}"
    traces = []
    for color in dict.fromkeys(colors.tolist()):
        plant_rows = values.index[colors == color]
        style = make_marker_style(make_line_style("", color), "circle", 11 if len(values) < 200 else 6)
        traces.append(
            make_scatter_trace(
                values[plant_rows],
                y_positions[plant_rows],
                plant_rows,
                style | {"text": _format_hover_names(comparison, plant_rows)},
                hover_template,
            )
        )

    groups = comparison.groups[comparison.groups.metric == trait.column].reset_index(drop=True)
    has_full_coverage = groups.coverage >= 1 - SIGNIFICANCE_LEVEL
    for selected_groups, dash in (
        (groups[has_full_coverage], "solid"),
        (groups[~has_full_coverage & (groups.n > 1)], "dot"),
    ):
        endpoints = selected_groups[["low", "high"]].assign(gap=np.nan).to_numpy().ravel()
        traces.append(
            _make_summary_trace(
                endpoints, selected_groups.index.repeat(3) + _MEDIAN_OFFSET_ROWS, make_line_style("", _GRAY, dash)
            )
        )
    traces.append(
        _make_summary_trace(
            groups["median"],
            groups.index + _MEDIAN_OFFSET_ROWS,
            make_marker_style(make_line_style("", _GRAY), "diamond", 13),
        )
    )

    tick_labels = [f"{_wrap_label(group.group)}<br>n = {format_sample_size(group)}" for group in groups.itertuples()]
    layout = make_base_layout(110 + _ROW_HEIGHT_PX * len(groups))
    layout["xaxis"] = {"title": {"text": trait.heading}, "zeroline": False, "showgrid": True, "automargin": True}
    layout["yaxis"] = {
        "tickvals": [row + _MEDIAN_OFFSET_ROWS / 3 for row in range(len(groups))],
        "ticktext": tick_labels,
    }
    layout["yaxis"] |= {"range": [len(groups) - 0.4, -0.4], "showgrid": False, "zeroline": False, "automargin": True}
    view_note = " Seen from the side." if comparison.view == "side" else ""
    caption = (
        f"{trait.description}{view_note} Each dot is a plant. The diamond is the median, and its line the 95% interval"
    )
    caption += (
        "."
        if has_full_coverage[groups.n > 1].all()
        else ", or if dotted the range, since fewer than six plants have none."
    )
    return Chart(trait.label, caption, {"data": [trace for trace in traces if trace["x"]], "layout": layout})


def format_time_course_heading(trait: Trait) -> str:
    """Return the heading of the chart that `build_time_course_chart` makes for `trait`."""
    return f"{trait.label} over time"


def build_time_course_chart(comparison: Comparison, trait: Trait) -> Chart:
    """Plot each plant's time course as a thin line, and each group's median as a thick one."""
    courses = comparison.courses
    units_per_hour, title = (1, "Time (h)") if courses.time_h.max() > HOUR_AXIS_THRESHOLD_H else (60, "Time (min)")
    times, values = courses.time_h.to_numpy() * units_per_hour, courses[trait.column].to_numpy()
    measured_plants = np.unique(courses.index[np.isfinite(values)])
    rows_by_plant, plant_groups = courses.groupby(level=0).indices, comparison.plants.group.to_numpy()[measured_plants]
    members = [
        (group, plants) for group in comparison.group_order if len(plants := measured_plants[plant_groups == group])
    ]
    members = members[:_MAX_COURSE_GROUPS]
    hover_template = f"%{{text}}<br>%{{y:.3~r}} {trait.unit}"
    plant_traces: list[dict[str, Any]] = []
    median_traces, drawn_count = [], 0
    for group, plants in members:
        style = make_line_style(_wrap_label(group, " "), *_get_group_style(comparison, group))
        style |= {"legendgroup": str(len(plant_traces)), "legendrank": len(plant_traces) + 1}
        sample_size = (
            len(plants) if len(measured_plants) <= _MAX_LINES else min(len(plants), _MAX_LINES // len(members))
        )
        sampled_plants = plants[np.linspace(0, len(plants) - 1, sample_size).round().astype(int)]
        drawn_count += len(sampled_plants)
        # A group's lines share one trace, separated by gaps, because rendering time grows with the number of traces.
        x, y = (
            np.concatenate([[*column[rows_by_plant[plant]], np.nan] for plant in sampled_plants])
            for column in (times, values)
        )
        point_counts = [len(rows_by_plant[plant]) + 1 for plant in sampled_plants]
        plant_style = style | {
            "text": np.repeat(_format_hover_names(comparison, sampled_plants), point_counts).tolist()
        }
        if (
            len(plants) >= _MIN_PLANTS_FOR_MEDIAN
            and trait.column != _NO_MEDIAN_COLUMN
            and group not in comparison.untested_groups
        ):
            median_course = _compute_median_time_course(
                [(times[rows_by_plant[plant]], values[rows_by_plant[plant]]) for plant in plants]
            )
            median_style = style | {"line": style["line"] | {"width": 4}}
            median_traces.append(_make_summary_trace(*median_course, median_style) | {"showlegend": True})
            plant_style |= {"opacity": 0.6, "showlegend": False, "line": style["line"] | {"width": 1}}
        plant_traces.append(
            make_scatter_trace(x, y, np.repeat(sampled_plants, point_counts), plant_style, hover_template)
        )

    layout = make_base_layout(_TIME_COURSE_HEIGHT_PX) | {
        "showlegend": True,
        "xaxis": {"title": {"text": title}, "zeroline": False},
    }
    layout["yaxis"] = {"title": {"text": trait.heading}, "automargin": True}
    caption = f"{trait.description} Each {'thin ' if median_traces else ''}line is a plant."
    caption += " A thick one is a group's median, for as long as all its plants are tracked." if median_traces else ""
    caption += (
        f" {drawn_count} of {len(measured_plants):,} plants are drawn." if drawn_count < len(measured_plants) else ""
    )
    return Chart(format_time_course_heading(trait), caption, {"data": plant_traces + median_traces, "layout": layout})


def _compute_median_time_course(courses: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Return (times, median) over the time range that all `courses` cover, since dropouts would bias the median."""
    finite_courses = [(times[np.isfinite(values)], values[np.isfinite(values)]) for times, values in courses]
    start, end = max(times[0] for times, _ in finite_courses), min(times[-1] for times, _ in finite_courses)
    grid = np.linspace(start, end, _MEDIAN_POINTS if end > start else 0)
    return grid, np.median([_resample_course(times, values, grid) for times, values in courses], axis=0)


def _resample_course(times: np.ndarray, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Interpolate `values` at the times `grid`. The result is NaN within a long run of missing values."""
    indices = np.flatnonzero(np.isfinite(values))
    times = times[indices]
    resampled = np.interp(grid, times, values[indices])
    is_long_gap = (np.diff(indices) > 1) & (np.diff(times) > _MAX_INTERPOLATED_GAP_FRACTION * np.ptp(times))
    for start, end in zip(times[:-1][is_long_gap], times[1:][is_long_gap], strict=True):
        resampled[(start < grid) & (grid < end)] = np.nan
    return resampled


def _compute_jitter_offsets(values: pd.Series, rows: pd.Series) -> pd.Series:
    """Return vertical offsets, in row heights, that separate the overlapping points of a row."""
    min_separation = _OVERLAP_FRACTION * (values.max() - values.min()) or 1
    ordered = pd.DataFrame({"row": rows, "value": values}).sort_values(["row", "value"])
    clusters = ordered.groupby(((ordered.row.diff() != 0) | (ordered.value.diff() > min_separation)).cumsum()).value
    index_in_cluster, cluster_size = clusters.cumcount(), clusters.transform("size")
    # A golden-ratio sequence fills the band evenly and keeps consecutive points apart.
    fractions = np.where(
        cluster_size <= 4, (index_in_cluster + 0.5) / cluster_size, (index_in_cluster * 0.618 + 0.5) % 1
    )
    return pd.Series(_JITTER_ROWS * (2 * fractions - 1), ordered.index)


def _make_summary_trace(x: Any, y: Any, style: dict[str, Any]) -> dict[str, Any]:
    """Return a trace that represents no single plant, and so has no hover label or click target."""
    trace = make_scatter_trace(x, y, [], style | {"showlegend": False, "hoverinfo": "skip"}, "")
    return {key: value for key, value in trace.items() if key not in ("customdata", "hovertemplate")}


def _get_group_style(comparison: Comparison, group: str) -> tuple[str, str]:
    if group in comparison.untested_groups and len(comparison.group_order) > 1:
        return _GRAY, "dot"
    return get_color_and_dash(comparison.group_order.index(group))


def _format_hover_names(comparison: Comparison, rows: Any) -> list[str]:
    plants = comparison.plants.loc[rows]
    pairs = zip(plants.name.tolist(), plants.recording.tolist(), strict=True)
    return [f"{escape_plotly_text(name)}<br>{escape_plotly_text(recording)}" for name, recording in pairs]


def _wrap_label(label: str, separator: str = "<br>") -> str:
    return separator.join(
        map(escape_plotly_text, textwrap.wrap(label, _LABEL_WIDTH_CHARS, max_lines=3, placeholder="…"))
    )

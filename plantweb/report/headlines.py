"""Format a plant's key metrics under the field's terms, and select those that answer the experiment.

All output is plain text, so callers must escape it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from plantweb.formats.column_names import format_unit
from plantweb.formats.number_format import format_number
from plantweb.metrics.experiment import select_experiment
from plantweb.model.analysis import Analysis
from plantweb.model.calibration import Units, format_duration
from plantweb.model.experiments import Experiment
from plantweb.model.tracks import RootClass
from plantweb.text import format_noun_count

_LEAD_COUNT = 4
# The metrics that answer each experiment, in order. Later ones stand in for those that have no value.
_LEAD_METRICS: dict[Experiment, tuple[str, ...]] = {
    "circumnutation": (
        "period",
        "swing",
        "circumnutation_angle",
        "direction",
        "mean_speed",
        "lean_range",
        "path_length",
    ),
    "tropism": (
        "max_bend",
        "bend_half_time",
        "bend_lag",
        "max_bend_rate",
        "lean_range",
        "rise_rate",
        "mean_elongation",
    ),
    "growth": ("elongation", "mean_elongation", "stem_length", "length", "hook_angle", "rise_rate", "total_length"),
    "rhythm": ("period", "acrophase", "swing", "rhythm_r2", "mean_speed", "mean_elongation"),
    "germination": ("germination", "germinated", "length", "mean_elongation"),
    "root_system": ("total_length", "length", "lateral_count", "depth", "width"),
}
_DIGITS = "\N{MINUS SIGN},.0123456789"
_SIGNED_BENDS = "bend_angle", "max_bend"


@dataclass(frozen=True)
class Headline:
    """One key metric, formatted for display."""

    metric: str  # the column's name without its unit
    label: str
    value: str  # with its unit
    description: str
    span: str  # when it applies, such as "at 4 d 4 h (frame 50)" or "from 0 s to 9 h 50 min"
    interval: str = ""  # such as "95% interval: 32 to 35 min"


class _Metric(NamedTuple):
    name: str
    quantity: str  # a key of `Units.get_conversion_factors`, or "" for a column without a unit
    label: str
    description: str


_RHYTHM_METRICS = (
    _Metric("acrophase", "age", "Acrophase", "When the rhythm first peaks: furthest up, or furthest right."),
    _Metric("rhythm_r2", "", "Rhythm strength (R²)", "1 for a perfectly regular rhythm, and 0 for none."),
)
_TROPISM_METRICS = (
    _Metric("max_bend", "angle", "Greatest bend", "The furthest that the tip turned from its first direction."),
    _Metric("bend_half_time", "time", "Half time", "How long the tip took to turn half that far."),
    _Metric("bend_lag", "time", "Lag", "How long it took to turn a tenth that far."),
    _Metric("max_bend_rate", "angular_rate", "Greatest bending rate", "How fast it turned, at its fastest."),
    _Metric("overshoot", "angle", "Overshoot", "How far it turned back after its greatest bend."),
)
# In a description, {side} stands for the remark on a side view.
_SHOOT_METRICS = (
    _Metric("period", "time", "Period", "The time of one sway. The track spans {cycles:.1f} periods."),
    _Metric("swing", "length", "Swing", "From one end of a sway to the other{side}. {median}"),
    _Metric("circumnutation_angle", "angle", "Circumnutation angle", "The swing about the stem's base. {median}"),
    _Metric("direction", "", "Direction", "The way round, as the camera sees it from above."),
    _Metric("axis_ratio", "", "Roundness", "The shape of the tip's loop: 1 is a circle, 0 a straight line."),
    _Metric("mean_speed", "speed", "Average speed", "How fast the tip moves along its path{side}."),
    *_RHYTHM_METRICS,
    *_TROPISM_METRICS,
    _Metric("bend_angle", "angle", "Final bend", "How far the top fifth of the stem turned from start to finish."),
    _Metric("elongation", "speed", "Elongation rate", "How fast the stem lengthens{side}."),
    _Metric("stem_length", "length", "Stem length", "Along the stem from base to tip at the end{side}."),
    _Metric("hook_angle", "angle", "Hook angle", "180° is a closed hook, and 0° an open one."),
    _Metric("path_length", "length", "Distance travelled", "The length of the tip's whole path."),
    _Metric("displacement", "length", "Start to finish", "In a straight line from the first position to the last."),
    _Metric("rise_rate", "speed", "Rise", "How fast the tip gains height. It is negative if the tip sinks."),
    _Metric("lean_range", "angle", "Range of lean", "Between the stem's furthest leans one way and the other."),
)
_STEM_METRIC_NAMES = {"bend_angle", "elongation", *(metric.name for metric in _TROPISM_METRICS)}
_PRIMARY_LENGTH = _Metric("length", "length", "Primary root", "From the seed to its tip, as last seen.")
_PRIMARY_METRICS = (
    _Metric("mean_elongation", "speed", "Growth of the primary", "Its elongation rate. Swaying does not count."),
    _Metric("period", "time", "Period", "The time of one sway of the primary's tip."),
    *_RHYTHM_METRICS,
)
_ROOT_SYSTEM_METRICS = (
    _Metric("total_length", "length", "Total root length", "The lengths of all roots, added up."),
    _Metric("seminal_count", "", "Number of seminal roots", "Further main roots that start at the seed."),
    _Metric("lateral_count", "", "Number of laterals", "Side roots, including those of other laterals."),
    _Metric("laterals_on_branched_zone", "density", "Density of laterals", "Along the primary's branched part."),
    _Metric("depth", "length", "Depth", "From the root system's highest point to its lowest."),
    _Metric("width", "length", "Width", "From its leftmost point to its rightmost."),
    _Metric("volume", "volume", "Root volume", "With each root taken as a cylinder."),
    _Metric("surface_area", "area", "Root surface area", "Of the same cylinders."),
)
_GERMINATION = _Metric("germination", "age", "Germination time", "From the start to the first frame with a radicle.")
_FIRST_LATERAL = _Metric("emergence", "age", "First lateral after", "From the start to the first frame with one.")


def build_headlines(analysis: Analysis, plant: int) -> list[Headline]:
    """Return the key metrics of one shoot or root system. Those without a value are omitted."""
    iterate = _iter_shoot_headlines if analysis.kind == "shoots" else _iter_root_system_headlines
    return [headline for headline in iterate(analysis, plant) if headline]


def split_headlines(analysis: Analysis, plant: int) -> tuple[list[Headline], list[Headline]]:
    """Return the few headlines that answer the recording's experiment, and the others."""
    headlines = {headline.metric: headline for headline in build_headlines(analysis, plant)}
    preferred = [name for name in _LEAD_METRICS[select_experiment(analysis)] if name in headlines][:_LEAD_COUNT]
    lead = [headlines.pop(name) for name in preferred or list(headlines)[:_LEAD_COUNT]]
    return lead, list(headlines.values())


def format_quantity(value: float, unit: str, digit_count: int = 3) -> str:
    """Format `value` of a column with the suffix `unit`: a time as a duration, and with one digit fewer below 1."""
    if unit == "min":
        return format_duration(value * 60 if value < 10 or digit_count > 3 else round(value) * 60)
    if unit == "h":
        return format_duration(value * 3600)
    if unit == "frames" and value == 1:
        return "1 frame"
    return format_number(value, format_unit(unit), digit_count - (abs(value) < 1))


def _build_headline(metric: _Metric, row: pd.Series, units: Units, span: str, **fields: object) -> Headline | None:
    """Return None if `row` has no value for `metric`. `fields` fill in its description."""
    unit = units.get_conversion_factors()[metric.quantity][0] if metric.quantity else ""
    value, low, high = (row.get(f"{metric.name}{bound}_{unit}".rstrip("_")) for bound in ("", "_low", "_high"))
    if pd.isna(value):
        return None
    if isinstance(value, str):
        text = value.capitalize()
    else:
        text = f"{value:.0f}" if metric.name.endswith("_count") else format_quantity(value, unit)
    if metric.name in _SIGNED_BENDS and value:
        span = f"{'clockwise' if value > 0 else 'counterclockwise'}, {span}"
    interval = ""
    if pd.notna(low) and pd.notna(high):
        digit_count = 3 + (format_quantity(low, unit) == format_quantity(high, unit))
        low_text, high_text = (format_quantity(bound, unit, digit_count) for bound in (low, high))
        if low_text.lstrip(_DIGITS) == high_text.lstrip(_DIGITS):  # the unit is written once
            low_text = low_text.removesuffix(low_text.lstrip(_DIGITS))
        interval = f"95% interval: {low_text} to {high_text}"
    return Headline(metric.name, metric.label, text, metric.description.format(**fields), span, interval)


def _iter_shoot_headlines(analysis: Analysis, track: int) -> Iterator[Headline | None]:
    row, units = analysis.summary.set_index("track").loc[track], analysis.units
    cycles = analysis.cycles[analysis.cycles.track == track]
    fields = {
        "side": " as seen from the side" if analysis.view == "side" else "",
        "median": f"The median of {format_noun_count(len(cycles), 'whole sway')}.",
        "cycles": row["cycles"],
    }
    start_column, end_column = f"start_{units.time_unit}", f"end_{units.time_unit}"

    def format_time(time: float) -> str:
        return "" if pd.isna(time) else format_quantity(time, "min") if units.has_times else f"frame {time:.0f}"

    def format_span(start: float, end: float) -> str:
        return f"from {format_time(start)} to {format_time(end)}"

    spans = {
        **dict.fromkeys(_STEM_METRIC_NAMES, format_span(row[f"stem_{start_column}"], row[f"stem_{end_column}"])),
        **dict.fromkeys(("stem_length", "hook_angle"), f"at {format_time(row[f'stem_{end_column}'])}"),
        **dict.fromkeys(
            ("swing", "circumnutation_angle"), format_span(cycles[start_column].min(), cycles[end_column].max())
        ),
    }
    track_span = format_span(row[start_column], row[end_column])
    for metric in _SHOOT_METRICS:
        yield _build_headline(metric, row, units, spans.get(metric.name, track_span), **fields)


def _iter_root_system_headlines(analysis: Analysis, plant: int) -> Iterator[Headline | None]:
    """Yield each total at the last scan that supports it."""
    units, times_s = analysis.units, analysis.timeline.set_index("frame").time_s
    scans = analysis.plants[analysis.plants.plant == plant].set_index("frame")
    roots = analysis.summary[analysis.summary.plant == plant]

    def format_scan(frame: int) -> str:
        return format_duration(times_s[frame]) if units.has_times else f"frame {frame}"

    def format_date(frame: int) -> str:
        has_date = units.has_times and len(times_s) > 1
        return f"at {format_scan(frame)} (frame {frame})" if has_date else f"in frame {frame}"

    length_column = f"length_{units.length_unit}"
    primaries = roots[roots.root_class == RootClass.PRIMARY].dropna(subset=length_column)
    for _, primary in primaries.sort_values(length_column).tail(1).iterrows():
        yield _build_headline(_PRIMARY_LENGTH, primary, units, format_date(primary.last_frame))
        span = f"from {format_scan(primary.first_frame)} to {format_scan(primary.last_frame)}"
        metrics = _PRIMARY_METRICS + (_TROPISM_METRICS if select_experiment(analysis) == "tropism" else ())
        yield from (_build_headline(metric, primary, units, span) for metric in metrics)
    for metric in _ROOT_SYSTEM_METRICS if len(roots) else ():
        values = scans.filter(regex=f"^{metric.name}").iloc[:, :1].dropna()
        if len(values) and (metric.name != "seminal_count" or values.iloc[-1, 0]):
            yield _build_headline(metric, values.iloc[-1], units, format_date(values.index[-1]))
    laterals = roots[roots.root_class == RootClass.LATERAL]
    if len(laterals) and (emergence := laterals.filter(like=_FIRST_LATERAL.name)).notna().all(axis=None):
        yield _build_headline(_FIRST_LATERAL, emergence.min(), units, f"in frame {laterals.first_frame.min()}")
    if len(times_s) > 1:
        yield from _iter_germination_headlines(analysis, plant, format_date(times_s.index[-1]))


def _iter_germination_headlines(analysis: Analysis, plant: int, last_date: str) -> Iterator[Headline | None]:
    seeds, unit = analysis.seeds, analysis.units.get_conversion_factors()["age"][0]
    for _, seed in seeds[seeds.plant == plant].iterrows():
        if not seed.germinated:
            yield Headline(_GERMINATION.name, _GERMINATION.label, "Not yet", "This seed shows no radicle.", last_date)
        elif pd.notna(earlier_time := seed[f"germination_low_{unit}"]):
            yield _build_headline(
                _GERMINATION, seed, analysis.units, f"not yet at {format_quantity(earlier_time, unit)}"
            )
    if len(seeds) > 1 and (seeds[f"germination_{unit}"].notna().any() or not seeds.germinated.all()):
        count = f"{seeds.germinated.sum()} of {len(seeds)}"
        yield Headline("germinated", "Seeds germinated", count, "All seeds of this recording.", last_date)

"""Read the names of a series as times: dates, or elapsed times such as day3 and 1h30."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

from plantweb.media.timeline.name_dates import (
    DAY_S,
    HOUR_S,
    TIMES_OF_DAY,
    NameReading,
    find_date_readings,
    parse_time_of_day_s,
    unwrap_cycle,
)
from plantweb.model.timeline import Assumption

# dpi, das, dag, dap and dat are days after inoculation, sowing, germination, planting and treatment.
SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours", "hpi", "hpt", "hag", "hat", "zt"), HOUR_S),
    **dict.fromkeys(("d", "day", "days", "dpi", "dpg", "dai", "das", "dag", "dap", "dat", "tag", "jour", "dia"), DAY_S),
    **dict.fromkeys(("wk", "week", "weeks"), 7 * DAY_S),
}
_UNIT = "|".join(sorted(SECONDS_PER_UNIT, key=len, reverse=True))
_NUMBER = r"\d{1,6}(?:[.,]\d{1,3})?"
_UNIT_LAST_PATTERN = re.compile(
    rf"""(?P<minus>(?:(?<![^_ /])|(?<=(?<![a-z])t))-)? (?<![\d.,]) (?P<number>{_NUMBER}) (?P<gap>[-_ ]?)
    (?P<unit>{_UNIT}) (?![a-z]) (?:(?<=h)(?P<minutes>[0-5]\d)(?![\da-z]))?""",
    re.VERBOSE,
)
_UNIT_FIRST_PATTERN = re.compile(
    rf"""(?<![a-z]) (?!(?:s|m|h)(?![a-z])|d[-_ ]|d\d{{3}}) (?P<unit>{_UNIT}) [-_ ]? (?P<number>{_NUMBER}) (?!\d)
    (?:[-_ /] (?P<clock> \d\d? (?:[-_:.][0-5]\d){{0,2}} [-_ ]? [ap]m (?![a-z])
        | (?:[01]\d|2[0-3]) [-:.] [0-5]\d (?!\d)))?""",
    re.VERBOSE,
)
_MIN_RESOLUTION_DPI = 72  # from here on, dpi is a scanner's resolution
_MAX_PLAUSIBLE_STEP_S = 180 * DAY_S
# A reading is discarded if it is this many times longer and less even than another.
_MIN_SPAN_RATIO, _MIN_IRREGULARITY_RATIO = 5, 3


def read_name_times(stems: Sequence[str], assumptions: Collection[Assumption] = ()) -> list[NameReading]:
    """Return the plausible readings of `stems`, which are lower-case paths without a suffix.

    More than one means that the names are ambiguous. Times may repeat, as for several images of one date.
    """
    dates = [reading for reading in find_date_readings(stems) if np.ptp(reading.times_s)]
    dates = _prefer(dates, lambda reading: reading.assumption in assumptions)
    dates = _select_plausible_readings(dates)
    elapsed = _read_elapsed_times(stems)
    if elapsed and (not dates or _count_distinct(elapsed) > _count_distinct(dates[0])):
        return [elapsed, *_read_as_overnight_clock(stems, elapsed)]
    if elapsed and dates[0].description == TIMES_OF_DAY:
        return [elapsed]
    if len(dates) == 1 and dates[0].assumption not in assumptions:
        return [*dates, *_read_as_twelve_hour_clock(dates[0])]
    return dates


def _read_as_twelve_hour_clock(reading: NameReading) -> list[NameReading]:
    """Return the second reading of one day's hours 11, 12, 01, 02, which lack AM and PM, if it alone is even."""
    days, clocks_s = np.divmod(reading.times_s, DAY_S)
    is_in_range = clocks_s.min() >= HOUR_S and 12 * HOUR_S <= clocks_s.max() < 13 * HOUR_S
    if not reading.is_wall_clock or np.ptp(days) or not is_in_range or _count_distinct(reading) < 4:
        return []
    times_s = days * DAY_S + unwrap_cycle(clocks_s, 12 * HOUR_S)
    clock = NameReading("times on a 12-hour clock", times_s, is_wall_clock=True)
    return [clock] if _compute_irregularity(clock) < 1.1 < _compute_irregularity(reading) else []


def _read_as_overnight_clock(stems: Sequence[str], elapsed: NameReading) -> list[NameReading]:
    """Return the second reading of names such as 22h30, 23h30, 00h30, if it alone is even."""
    if elapsed.times_s.max() >= DAY_S or len(stems) < 4 or not all(re.search(r"\dh\d\d", stem) for stem in stems):
        return []
    clock = NameReading(TIMES_OF_DAY, unwrap_cycle(elapsed.times_s, DAY_S))
    return [clock] if _compute_irregularity(clock) < 1.1 < _compute_irregularity(elapsed) else []


def _count_distinct(reading: NameReading) -> int:
    return len(np.unique(reading.times_s))


def _prefer(readings: list[NameReading], predicate: Callable[[NameReading], object]) -> list[NameReading]:
    return [reading for reading in readings if predicate(reading)] or readings


def _compute_irregularity(reading: NameReading) -> float:
    steps_s = np.diff(np.unique(reading.times_s))
    return float(steps_s.max() / np.median(steps_s))


def _select_plausible_readings(readings: list[NameReading]) -> list[NameReading]:
    if not readings:
        return []
    readings = _prefer(readings, lambda reading: np.diff(np.unique(reading.times_s)).max() < _MAX_PLAUSIBLE_STEP_S)
    max_coverage = max((_count_distinct(reading), reading.digit_count) for reading in readings)
    readings = [reading for reading in readings if (_count_distinct(reading), reading.digit_count) == max_coverage]
    # Dates that are read as times of day jump at the end of each month.
    max_irregularity = _MIN_IRREGULARITY_RATIO * min(map(_compute_irregularity, readings))
    readings = _prefer(
        readings,
        lambda reading: reading.description != TIMES_OF_DAY or _compute_irregularity(reading) <= max_irregularity,
    )
    shortest, *others = sorted(readings, key=lambda reading: (np.ptp(reading.times_s), not reading.is_wall_clock))
    selected = [shortest]
    for reading in others:
        is_implausible = np.ptp(reading.times_s) > _MIN_SPAN_RATIO * np.ptp(shortest.times_s) and _compute_irregularity(
            reading
        ) > _MIN_IRREGULARITY_RATIO * _compute_irregularity(shortest)
        if not is_implausible and all(np.ptp(reading.times_s - other.times_s) > 1e-3 for other in selected):
            selected.append(reading)
    return selected


def _read_elapsed_times(stems: Sequence[str]) -> NameReading | None:
    times_s = np.array([_parse_elapsed_s(stem) for stem in stems])
    missing_indices = np.flatnonzero(np.isnan(times_s))
    if len(missing_indices) == 1 and len(stems) > 2 and re.search(r"(?<!\d)0+$", stems[missing_indices[0]]):
        times_s[missing_indices] = 0  # t0, t30min, t1h
    if np.isnan(times_s).any() or not np.ptp(times_s):
        return None
    return NameReading("elapsed times", times_s)


def _parse_elapsed_s(stem: str) -> float:
    """Return the sum of the durations in `stem`, or NaN. A constant one, as in 16h_light, cancels out later."""
    durations_s = []

    def consume_duration(match: re.Match[str]) -> str:
        fields = match.groupdict()
        number = float(fields["number"].replace(",", "."))
        # In plate2_day3, the unit belongs to the number after it.
        is_unit_of_next = fields.get("gap") and re.match(r"[-_ ]?\d", match.string[match.end() :])
        is_identifier = fields["unit"] in ("s", "m", "d") and fields.get("gap")
        if is_unit_of_next or is_identifier or (fields["unit"] == "dpi" and number >= _MIN_RESOLUTION_DPI):
            return match[0]
        duration_s = number * SECONDS_PER_UNIT[fields["unit"]]
        duration_s += (
            parse_time_of_day_s(clock) if (clock := fields.get("clock")) else int(fields.get("minutes") or 0) * 60
        )
        durations_s.append(-duration_s if fields.get("minus") else duration_s)
        return "#"

    # In p1d3 and plate2day3, digits that follow a word are an index.
    stem = re.sub(r"(?<![a-z\d])(?!t\d|day|d\d)([a-z]+\d+)(?=(?:day|das|dag|d)\d)", r"\1_", stem)
    _UNIT_FIRST_PATTERN.sub(consume_duration, _UNIT_LAST_PATTERN.sub(consume_duration, stem))
    return sum(durations_s) if durations_s else np.nan

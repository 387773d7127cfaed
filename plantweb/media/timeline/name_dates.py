"""Find every way to read the names of a series as dates and times of day.

A date library guesses the field order for each text separately, which is what misorders a series. Here one format must
fit all names. Times are wall-clock seconds from 1970, as float arrays with one item per name.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from plantweb.model.timeline import Assumption

HOUR_S, DAY_S = 3600, 86400
TIMES_OF_DAY = "times of day"  # the description of a reading without dates
_EPOCH = date(1970, 1, 1)
# English, German, French, Spanish, Portuguese, Italian and Dutch. Three or more initial letters identify a month.
_MONTH_NAMES = (
    "january januar janvier enero janeiro gennaio januari",
    "february februar février fevrier febrero fevereiro febbraio februari",
    "march märz maerz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dezembro dicembre",
)
MONTH_NUMBERS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, len(name))
    if name[:length] not in ("jui", "set", "out", "gen", "mag")  # ambiguous, or common in names
}
_FIELD_PATTERNS = {
    "Y": r"(?P<year>(?:19|20)\d\d)",
    "y": r"(?P<year>[1-3]\d)",  # 2010 to 2039: lower values are more often indices
    "m": r"(?P<month>\d\d?)",
    "d": r"(?P<day>\d\d?)",
    "M": r"(?P<month>\d\d)",
    "D": r"(?P<day>\d\d)",
    "b": rf"(?<![a-z])(?P<month>{'|'.join(sorted(MONTH_NUMBERS, key=len, reverse=True))})(?![a-z])",
    "o": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "-": r"(?P<gap>[-_.:/ ])",
    "=": r"(?P=gap)",
    "~": r"[-_.,/ ]{0,2}",
}
_MERIDIEM = r"(?:[-_.\s]?(?P<half>[ap])\.?m(?![a-z]))"
_SEPARATED_CLOCK = (
    r"(?P<hour>\d\d?)(?:(?P<gap>[-_.: ])|h[-_]?)(?P<minute>\d\d)"
    rf"(?:(?(gap)(?P=gap)|m[-_]?)(?P<second>\d\d)(?:\.(?P<fraction>\d{{1,6}}))?)?(?!\d){_MERIDIEM}?"
)
_COMPACT_CLOCK = (
    r"(?P<digits>(?P<hour>\d\d|\d(?=\d\d[-_\s]?[ap]m))(?P<minute>\d\d)(?P<second>\d\d)?)"
    rf"(?(second)(?:\.?(?P<fraction>\d{{1,6}}))?)(?!\d){_MERIDIEM}?"
)
_DATE_CLOCK_GAP = r"(?:[ _]at[ _]|[-_t.,/\s]{0,3})"
_CLOCK_AFTER_DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        _DATE_CLOCK_GAP + _SEPARATED_CLOCK,
        _DATE_CLOCK_GAP + _COMPACT_CLOCK,
        rf"{_DATE_CLOCK_GAP}(?P<hour>\d\d?)(?:{_MERIDIEM}|h(?![a-z]))",
        rf"/?[-_a-z ]+{_SEPARATED_CLOCK}",
        rf"/[-_a-z ]+(?=\d{{6}}){_COMPACT_CLOCK}",
        rf"{_DATE_CLOCK_GAP}(?P<bare>(?P<hour>\d\d))(?!\d)",
    )
]
_LONE_CLOCK_PATTERNS = [
    re.compile(rf"(?<!\d){pattern}") for pattern in (_SEPARATED_CLOCK, rf"(?P<hour>\d\d?){_MERIDIEM}")
]
_LEADING_MERIDIEM_PATTERN = re.compile(r"(?<![a-z\d])([ap]m) ?(\d\d?[-_.:]\d\d(?:[-_.:]\d\d)?)(?![-_.:]?\d)")
_EAST_ASIAN_UNITS = str.maketrans("年月日时時分秒", "--_....")
_COMPACT_TIME_PATTERN = re.compile(r"(?<!\d)(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?(?=\D*$)")
_UNIX_TIME_PATTERN = re.compile(r"(?<!\d)(1[1-9]\d{8})(?:\.?(\d{3}|\d{6}|\d{9}))?(?!\d)")


@dataclass(frozen=True)
class NameReading:
    """One interpretation of all names."""

    description: str
    times_s: np.ndarray
    assumption: Assumption | None = None
    is_wall_clock: bool = False  # the year and the time of day are known, so daylight saving may apply
    digit_count: int = 0  # how many digits of the first name it explains


class _DateFormat(NamedTuple):
    fields: str  # keys of `_FIELD_PATTERNS`
    assumption: Assumption | None
    needs_support: bool = False  # without a time of day it may be a counter

    def find_matches(self, text: str) -> list[re.Match[str]]:
        """Return all matches, overlapping ones too. The group `date` spans each."""
        body = "".join(_FIELD_PATTERNS[field] for field in self.fields)
        boundary = "" if self.fields.startswith("b") else r"(?<!\d)"
        clock_digits = r"(?:\d{4}|\d{6,12})?" if self.fields in ("YMD", "yMD", "DMY", "MDY") else ""
        hour_digits = r"|\d\d(?!\d)" if self.fields == "YMD" else ""
        return list(re.finditer(rf"{boundary}(?=(?P<date>{body})(?:{clock_digits}(?!\d){hour_digits}))", text))


# A later tier is tried only if no format of an earlier one fits.
_DATE_FORMAT_TIERS = (
    (
        *(_DateFormat(fields, "year-first") for fields in ("Y-m=d", "YMD", "Y~b~o")),
        *(_DateFormat(fields, "day-first") for fields in ("d-m=Y", "o~b~Y")),
        *(_DateFormat(fields, "month-first") for fields in ("m-d=Y", "b~o~Y")),
    ),
    (_DateFormat("DMY", "day-first"), _DateFormat("MDY", "month-first")),
    (
        *(_DateFormat(fields, "day-first") for fields in ("o~b~y", "o~b")),
        *(_DateFormat(fields, "month-first") for fields in ("b~o~y", "b~o")),
        _DateFormat("y~b~o", "year-first"),
    ),
    (
        _DateFormat("y-M=D", "year-first"),
        _DateFormat("d-m=y", "day-first"),
        _DateFormat("m-d=y", "month-first"),
        _DateFormat("yMD", "year-first", needs_support=True),
        *(_DateFormat(fields, "day-first", needs_support=True) for fields in ("DMy", "d-m", "DM")),
        *(_DateFormat(fields, "month-first", needs_support=True) for fields in ("MDy", "m-d", "MD")),
    ),
)


def find_date_readings(stems: Sequence[str]) -> list[NameReading]:
    """Return each reading that fits all `stems`, which are lower-case paths without a suffix."""
    stems = [stem.translate(_EAST_ASIAN_UNITS) for stem in stems]
    stems = [_LEADING_MERIDIEM_PATTERN.sub(r"\2\1", stem) for stem in stems]  # PM3.15, as in East Asia
    for formats in _DATE_FORMAT_TIERS:
        readings = [reading for date_format in formats for reading in _iter_format_readings(stems, date_format)]
        if formats is _DATE_FORMAT_TIERS[-1]:
            readings += [*_iter_unix_readings(stems), *_iter_time_of_day_readings(stems)]
            readings = readings or list(_iter_compact_time_readings(stems))
        if readings:
            return readings
    return []


def has_explicit_date(stem: str) -> bool:
    """Return whether `stem` has a date with a four-digit year."""
    return any(date_format.find_matches(stem) for date_format in _DATE_FORMAT_TIERS[0])


def _iter_format_readings(stems: Sequence[str], date_format: _DateFormat) -> Iterator[NameReading]:
    all_matches = []
    for stem in stems:
        matches = [match for match in date_format.find_matches(stem) if _parse_date(match)]
        if not matches:
            return
        all_matches.append(matches)
    occurrences = list(zip(*all_matches, strict=False))
    last_matches = tuple(matches[-1] for matches in all_matches)
    # In pot1_03_04, also 1_03 is a date, so the matches must be aligned from the end.
    if last_matches not in occurrences and len({match.string[match.end("date") :] for match in last_matches}) == 1:
        occurrences.append(last_matches)
    for occurrence in occurrences:
        has_year = "year" in occurrence[0].groupdict()
        dates_s = _compute_dates_s(occurrence)
        clocks_s = _parse_clocks_s(occurrence, dates_s, allow_bare_hour=not date_format.needs_support)
        if date_format.needs_support and not _is_supported(dates_s, clocks_s, occurrence, date_format):
            continue
        clock = None if clocks_s is None else _find_clock(occurrence[0])
        yield NameReading(
            f"dates written {str(date_format.assumption).replace('-', ' ')}",
            dates_s if clocks_s is None else dates_s + clocks_s,
            date_format.assumption,
            has_year and clocks_s is not None,
            _count_digits(occurrence[0]["date"]) + _count_digits(clock[0] if clock else ""),
        )


def _count_digits(text: str) -> int:
    return sum(map(str.isdecimal, text))


def _parse_date(match: re.Match[str], default_year: int = 2000) -> date | None:
    year = int(match.groupdict().get("year") or default_year)
    month = MONTH_NUMBERS.get(match["month"]) or int(match["month"])
    try:
        return date(year + 2000 * (year < 100), month, int(match["day"]))
    except ValueError:
        return None


def _compute_dates_s(matches: Sequence[re.Match[str]]) -> np.ndarray:
    """Return each match's midnight. Without a year, the series starts after the longest gap in the calendar."""
    if not all(_parse_date(match, 2001) for match in matches):
        return _compute_calendar_dates_s(matches, is_leap=True)
    common_dates_s, leap_dates_s = (_compute_calendar_dates_s(matches, is_leap=is_leap) for is_leap in (False, True))
    # No name has 29 February, but a series that is even only with that day shows a leap year.
    leap_steps_s = np.diff(np.unique(leap_dates_s))
    return leap_dates_s if len(leap_steps_s) > 2 and not np.ptp(leap_steps_s) else common_dates_s


def _compute_calendar_dates_s(matches: Sequence[re.Match[str]], *, is_leap: bool) -> np.ndarray:
    dates = [_parse_date(match, 2000 if is_leap else 2001) or _EPOCH for match in matches]
    dates_s = np.array([(day - _EPOCH).days for day in dates], float) * DAY_S
    return dates_s if "year" in matches[0].groupdict() else unwrap_cycle(dates_s, (365 + is_leap) * DAY_S)


def unwrap_cycle(values: np.ndarray, period: float) -> np.ndarray:
    """Add `period` to the values below the largest gap, where the gap around the cycle's end counts too."""
    distinct = np.unique(values)
    gaps = np.diff(distinct, prepend=distinct[-1] - period)
    return np.where(values < distinct[gaps.argmax()], values + period, values)


def _find_clock(date_match: re.Match[str]) -> re.Match[str] | None:
    text, (start, end) = date_match.string, date_match.span("date")
    for pattern in _CLOCK_AFTER_DATE_PATTERNS:
        if clock := pattern.match(text, end):
            return clock
    clock = _LONE_CLOCK_PATTERNS[0].search(text[:start])
    if clock is None or clock["second"] or clock["half"] or not clock["gap"]:
        return clock
    # Two bare numbers are more often indices.
    has_full_year = len(date_match.groupdict().get("year") or "") == 4
    return clock if has_full_year and len(clock["hour"]) == 2 and clock["gap"] != text[start - 1] else None


def _parse_clock_s(clock: re.Match[str] | None) -> float:
    """Return the time of day in seconds, or NaN if it is missing or invalid."""
    if clock is None:
        return np.nan
    fields = clock.groupdict()
    hour, minute, second = (int(fields.get(name) or 0) for name in ("hour", "minute", "second"))
    if hour > 23 or minute > 59 or second > 59:
        return np.nan
    if fields.get("half"):
        hour = hour % 12 + 12 * (fields["half"] == "p")
    return hour * HOUR_S + minute * 60 + second + float(f"0.{fields.get('fraction') or 0}")


def parse_time_of_day_s(text: str) -> float:
    """Return the seconds from midnight of a time such as 9:15 pm, or NaN."""
    return _parse_clock_s(_LONE_CLOCK_PATTERNS[0].search(text) or _LONE_CLOCK_PATTERNS[1].search(text))


def _parse_clocks_s(matches: Sequence[re.Match[str]], dates_s: np.ndarray, allow_bare_hour: bool) -> np.ndarray | None:
    """Return the time of day beside each date, or None unless all have one."""
    clocks = [clock for match in matches if (clock := _find_clock(match))]
    clocks_s = np.array([_parse_clock_s(clock) for clock in clocks])
    if len(clocks) < len(matches) or np.isnan(clocks_s).any():
        return None
    if any("bare" in clock.groupdict() for clock in clocks):
        # Two digits may be a counter. Hours run evenly through midnight, or recur on each day without being 1, 2, 3.
        steps_s, day_count = np.diff(np.sort(dates_s + clocks_s)), len(np.unique(dates_s))
        hours_s = np.unique(clocks_s)
        is_schedule = len(hours_s) < len(clocks) and np.diff(hours_s).min(initial=DAY_S) > HOUR_S
        is_hour = day_count > 1 and (is_schedule or np.ptp(steps_s) == 0)
        return clocks_s if allow_bare_hour and (is_hour or all("t" in clock[0] for clock in clocks)) else None
    if all(digits := [clock.groupdict().get("digits") or "" for clock in clocks]):
        steps = {later - earlier for earlier, later in pairwise(sorted(map(int, digits)))}
        prefixes = {text[:-2] for text in digits}
        # Deleted images leave gaps in a counter, so a time of day is recognized only by its rollover from 59 to 00.
        is_single_day = len(np.unique(dates_s)) == 1
        if steps == {1} or (1 in steps and len(prefixes) == 1 and (is_single_day or not int(prefixes.pop()))):
            return None
    return clocks_s


def _is_supported(
    dates_s: np.ndarray, clocks_s: np.ndarray | None, matches: Sequence[re.Match[str]], date_format: _DateFormat
) -> bool:
    """Return whether digits that could be indices behave as dates do."""
    if clocks_s is not None:
        is_padded = all(len(match["month"]) == len(match["day"]) == 2 for match in matches)
        return is_padded or all(re.search(r"\d(?:[:h]\d|\s?[ap]m)", match.string) for match in matches)
    steps_s = np.diff(np.sort(dates_s))
    if len(steps_s) < 2 or len({match["month"] for match in matches}) < 2 or steps_s.min() == 0:
        return False
    # A counter has no reason to stay even across the end of a month.
    max_ratio = 1 if date_format.fields in ("DM", "MD") else 4
    return bool(steps_s.max() <= min(max_ratio * np.median(steps_s), 14 * DAY_S))


def _iter_unix_readings(stems: Sequence[str]) -> Iterator[NameReading]:
    matches = [match for stem in stems if (match := _UNIX_TIME_PATTERN.search(stem))]
    if len(matches) == len(stems):
        times_s = np.array([float(f"{match[1]}.{match[2] or 0}") for match in matches])
        yield NameReading("Unix times", times_s, digit_count=_count_digits(matches[0][0]))


def _iter_compact_time_readings(stems: Sequence[str]) -> Iterator[NameReading]:
    """Yield the reading of names such as 2230, 2300, 2330, 0000: even as times of day, but not as a counter."""
    clocks = [clock for stem in stems if (clock := _COMPACT_TIME_PATTERN.search(stem))]
    clocks_s = np.array([_parse_clock_s(clock) for clock in clocks])
    if len(clocks) < max(len(stems), 4) or np.isnan(clocks_s).any():
        return
    times_s = unwrap_cycle(clocks_s, DAY_S)
    steps_s = np.diff(np.sort(times_s))
    if steps_s[0] > 60 and not np.ptp(steps_s) and np.ptp(np.diff(sorted(int(clock[0]) for clock in clocks))):
        yield NameReading(TIMES_OF_DAY, times_s, digit_count=len(clocks[0][0]))


def _iter_time_of_day_readings(stems: Sequence[str]) -> Iterator[NameReading]:
    """Yield the reading of names that have only a time of day, such as 10-30-00 or 9.15 pm."""
    clocks = [
        clock
        for stem in stems
        if (clock := _LONE_CLOCK_PATTERNS[0].search(stem) or _LONE_CLOCK_PATTERNS[1].search(stem))
    ]
    clocks_s = np.array([_parse_clock_s(clock) for clock in clocks])
    if len(clocks) < len(stems) or np.isnan(clocks_s).any():
        return
    has_meridiem = all(clock["half"] for clock in clocks)
    has_seconds = all(len(clock["hour"]) == 2 and clock.groupdict().get("second") for clock in clocks)
    times_s = unwrap_cycle(clocks_s, DAY_S)
    # Dates and indices read as a time of day step by one second or one minute.
    if has_meridiem or (has_seconds and len(stems) > 1 and np.median(np.diff(np.sort(times_s))) > 60):
        yield NameReading(TIMES_OF_DAY, times_s, digit_count=_count_digits(clocks[0][0]))

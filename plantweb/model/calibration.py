"""Convert pixels and frames to millimeters and time, and parse durations and lengths."""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from plantweb.errors import InputError
from plantweb.model.tracks import Point

MM_PER_INCH = 25.4

_SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", '"'), 1),
    **dict.fromkeys(("m", "mn", "min", "mins", "minute", "minutes", "'"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 604800),
}
_NEXT_SMALLER_UNIT_S = {60: 1, 3600: 60, 86400: 3600}
_MM_PER_METRIC_PREFIX = {"micro": 0.001, "milli": 1.0, "centi": 10.0, "deci": 100.0, "": 1000.0}
_MM_PER_UNIT = {
    **dict.fromkeys(("\N{GREEK SMALL LETTER MU}m", "um", "micron", "microns"), 0.001),
    **dict.fromkeys(("in", "inch", "inches", '"'), MM_PER_INCH),
    **dict.fromkeys(("ft", "foot", "feet", "'"), 304.8),
    **{"": 1.0, "mm": 1.0, "cm": 10.0, "dm": 100.0, "m": 1000.0},
    **{
        prefix + name: factor
        for prefix, factor in _MM_PER_METRIC_PREFIX.items()
        for name in ("metre", "metres", "meter", "meters")
    },
}
# Phone keyboards replace straight quotes with typographic ones.
_STRAIGHT_QUOTES = str.maketrans(
    dict.fromkeys("\u2018\u2019\u2032\u00b4", "'") | dict.fromkeys("\u201c\u201d\u2033", '"')
)
_VULGAR_FRACTION_PATTERN = re.compile("[\u00bc-\u00be\u2150-\u215e]")
# A fraction ("1 1/2") or a decimal. The look-behind prevents quadratic backtracking on a long run of digits.
_NUMBER_REGEX = r"(?<!\d)((?:\d+ )?\d+/[1-9]\d*|\d+(?:[.,]\d+|\.)?|[.,]\d+)"
_DURATION_PART_PATTERN = re.compile(_NUMBER_REGEX + r""" ?([a-z]+|['"])\.?(?:[ ,]*and\b)?[ ,]*""")
_TRAILING_NUMBER_PATTERN = re.compile(r"(.*[a-z'])\.? ?(\d\d?)")
_CLOCK_PATTERN = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([a-z]*)\.?")
_LENGTH_PATTERN = re.compile(_NUMBER_REGEX + r" ?([^\d .,/]*)\.?")
# Wider than any real recording or scale needs, and far from floating-point overflow.
_MIN_CALIBRATION_VALUE, _MAX_CALIBRATION_VALUE = 1e-9, 1e9


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as "2min", "1,5 h", "9 h 50 min", "1h30", "1:30:00" or "4'"."""
    normalized = _normalize_quantity_text(text).removeprefix("every ")
    normalized = _append_implied_unit(_expand_clock_notation(normalized, text))
    parts = _DURATION_PART_PATTERN.findall(normalized)
    if (
        not parts
        or _DURATION_PART_PATTERN.sub("", normalized)
        or any(unit not in _SECONDS_PER_UNIT for _, unit in parts)
    ):
        example = f"{normalized} min or {normalized} h" if re.fullmatch(_NUMBER_REGEX, normalized) else "2min or 1h30"
        raise InputError(f"The time {text!r} needs a number and a unit (s, min, h or d), as in {example}.")
    seconds = sum(_parse_number(number, text) * _SECONDS_PER_UNIT[unit] for number, unit in parts)
    if not _MIN_CALIBRATION_VALUE <= seconds <= _MAX_CALIBRATION_VALUE:
        raise InputError(f"The time {text!r} must be more than zero and less than 30 years.")
    return seconds


def parse_length_mm(text: str) -> float:
    """Return the millimeters in a length such as "20", "0,5 cm", "500 um" or "1 inch". The default unit is mm."""
    normalized = _normalize_quantity_text(text).replace("\N{MINUS SIGN}", "-")
    match = _LENGTH_PATTERN.fullmatch(normalized.removeprefix("-"))
    if not match or match[2] not in _MM_PER_UNIT:
        raise InputError(f"The distance {text!r} must be one number in mm, cm, µm or inches, as in 20 mm or 1 inch.")
    length_mm = _parse_number(match[1], text) * _MM_PER_UNIT[match[2]]
    if normalized.startswith("-") or not _MIN_CALIBRATION_VALUE <= length_mm <= _MAX_CALIBRATION_VALUE:
        raise InputError(f"The distance {text!r} must be more than zero and less than 1,000 km.")
    return float(f"{length_mm:.12g}")  # without the rounding error of the unit conversion


def _normalize_quantity_text(text: str) -> str:
    """Return `text` in lowercase, with single spaces, straight quotes, and fractions such as " 1/2"."""
    separated = _VULGAR_FRACTION_PATTERN.sub(r" \g<0>", text).translate(_STRAIGHT_QUOTES).replace("''", '"')
    return " ".join(unicodedata.normalize("NFKC", separated).replace("\N{FRACTION SLASH}", "/").lower().split())


def _parse_number(number: str, text: str) -> float:
    """Parse a match of `_NUMBER_REGEX`. `text` is the whole input, for the error message."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
        raise InputError(f"The comma in {text!r} could mark thousands or decimals, so write the number without it.")
    if "/" not in number:
        return float(number.replace(",", "."))
    *whole, numerator, denominator = map(float, re.split("[ /]", number))
    return sum(whole) + numerator / denominator


def _expand_clock_notation(normalized: str, text: str) -> str:
    """Rewrite "1:30:00" or "1:30 h" with a unit after each number. Any other value is returned unchanged."""
    if not (match := _CLOCK_PATTERN.fullmatch(normalized)):
        return normalized
    first, second, third, unit = match.groups()
    if not third and not unit:
        raise InputError(
            f"The time {text!r} could be hours and minutes, or minutes and seconds. "
            f"Write {first} h {second} min or {first} min {second} s."
        )
    if not unit or _SECONDS_PER_UNIT.get(unit) == 3600:
        return f"{first}h {second}min {third or 0}s"
    return f"{first}min {second}s" if _SECONDS_PER_UNIT.get(unit) == 60 and not third else normalized


def _append_implied_unit(normalized: str) -> str:
    """Give a last number without a unit the next smaller one, so that "1h30" is 1 h 30 min."""
    if (match := _TRAILING_NUMBER_PATTERN.fullmatch(normalized)) and (
        parts := _DURATION_PART_PATTERN.findall(match[1])
    ):
        number, unit = parts[-1]
        unit_s = _SECONDS_PER_UNIT.get(unit, 0)
        if number.isdecimal() and 0 <= (seconds := int(match[2]) * _NEXT_SMALLER_UNIT_S.get(unit_s, math.nan)) < unit_s:
            return f"{match[1]} {seconds}s"
    return normalized


def format_duration(seconds: float) -> str:
    """Format a duration in its two largest units, such as "9 h 50 min"."""
    if round(seconds, 1) < 60:
        return f"{Decimal(format(seconds, '.3g')):f} s"  # without an exponent, so that it can be parsed
    if round(seconds) < 3600:
        major_unit, minor_unit = "min", "s"
    elif round(seconds / 60) < 48 * 60:
        major_unit, minor_unit = "h", "min"
    else:
        major_unit, minor_unit = "d", "h"
    major, minor = divmod(
        round(seconds / _SECONDS_PER_UNIT[minor_unit]), _SECONDS_PER_UNIT[major_unit] // _SECONDS_PER_UNIT[minor_unit]
    )
    return f"{major} {major_unit} {minor} {minor_unit}" if minor else f"{major} {major_unit}"


@dataclass(frozen=True)
class Calibration:
    """A recording's scale, and either its frame interval or the duration from its first frame to its last."""

    mm_per_px: float | None = None
    interval_s: float | None = None
    duration_s: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("scale", self.mm_per_px), ("interval", self.interval_s), ("duration", self.duration_s)):
            if value is not None and not (
                math.isfinite(value) and _MIN_CALIBRATION_VALUE <= value <= _MAX_CALIBRATION_VALUE
            ):
                raise InputError(f"The {name} must be a positive number of a plausible size, not {value:g}.")
        if self.interval_s is not None and self.duration_s is not None:
            raise InputError("Give either the interval or the duration, because each follows from the other.")

    def compute_interval_s(self, frame_count: int, table_start_frame: int = 0) -> float | None:
        """Return the frame interval, given that the duration spans `frame_count` frames, or None if unknown.

        `table_start_frame` is the first frame of a table that was cut from a recording of unknown length.
        """
        if self.duration_s is None:
            return self.interval_s
        if table_start_frame:
            raise InputError(
                f"The table begins at frame {table_start_frame}, so a duration could be that of its rows or of the "
                "whole recording: give the time between frames instead."
            )
        if frame_count < 2:
            raise InputError("A single frame has no duration, so leave the duration out.")
        return self.duration_s / (frame_count - 1)


@dataclass(frozen=True)
class Units:
    """The output units: millimeters and clock time where calibrated, otherwise pixels and frames."""

    mm_per_px: float | None
    has_times: bool

    @property
    def length_unit(self) -> str:
        """The suffix of length columns."""
        return "px" if self.mm_per_px is None else "mm"

    @property
    def time_unit(self) -> str:
        """The suffix of time columns."""
        return "min" if self.has_times else "frames"

    @property
    def speed_unit(self) -> str:
        """The suffix of speed columns."""
        return f"{self.length_unit}_{'h' if self.has_times else 'frame'}"

    def get_conversion_factors(self) -> dict[str, tuple[str, float]]:
        """Return each quantity's output unit, and its conversion factor from pixels and seconds (or frames)."""
        scale = self.mm_per_px or 1.0
        return {
            "length": (self.length_unit, scale),
            "time": (self.time_unit, 1 / 60 if self.has_times else 1.0),
            "age": ("h", 1 / 3600) if self.has_times else ("frames", 1.0),
            "area": (f"{self.length_unit}2", scale**2),
            "angle": ("deg", 1.0),
            "volume": (f"{self.length_unit}3", scale**3),
            "curvature": (f"per_{self.length_unit}", 1 / scale),
            "angular_rate": ("deg_h", 3600.0) if self.has_times else ("deg_frame", 1.0),
            "density": ("per_px", 1.0) if self.mm_per_px is None else ("per_cm", 10 / scale),
            "speed": (self.speed_unit, scale * 3600 if self.has_times else scale),
        }


@dataclass(frozen=True)
class Ruler:
    """A known distance marked in a frame, from which the scale is derived."""

    ends: tuple[Point, ...] = ()  # up to two marked points
    length_mm: float | None = None  # between the ends
    given_mm_per_px: float | None = None  # a scanner's or an example's scale, used while the ruler is incomplete

    @property
    def mm_per_px(self) -> float | None:
        """The marked scale or, while the ruler is incomplete, the given one."""
        if not self.ends:
            return self.given_mm_per_px
        first, last = self.ends[0], self.ends[-1]
        length_px = math.hypot(last.x - first.x, last.y - first.y)
        return self.length_mm / length_px if self.length_mm and length_px else self.given_mm_per_px

"""Detect changes of a camera's clock. Times are wall-clock seconds from 1970."""

from bisect import bisect_left
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from plantweb.media.timeline.name_dates import DAY_S, HOUR_S

MIN_RESET_S = 300 * DAY_S  # no series pauses for this long
# One zone for each common rule of daylight saving.
_TIME_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "America/Santiago", "America/Mexico_City"),
    *("America/Sao_Paulo", "Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem", "Africa/Cairo"),
)
_EPOCH = datetime(1970, 1, 1)
_MIN_STEADY_FRACTION = 0.6  # of the steps that equal the cadence
_MIN_TOLERANCE_S, _MAX_TOLERANCE_S, _RELATIVE_TOLERANCE = 2, 120, 0.05  # of a timer's jitter


class Cadence(NamedTuple):
    """The interval of a timer, per increment of the counter."""

    interval_s: float
    tolerance_s: float


def estimate_cadence(steps_s: np.ndarray, increments: np.ndarray) -> Cadence | None:
    """Return the cadence if most of `steps_s`, the times between consecutive images, follow one."""
    if len(steps_s) < 3 or (interval_s := float(np.median(steps_s / increments))) <= 0:
        return None
    tolerance_s = float(np.clip(_RELATIVE_TOLERANCE * interval_s, _MIN_TOLERANCE_S, _MAX_TOLERANCE_S))
    is_steady = np.mean(abs(steps_s - interval_s * increments) <= tolerance_s) >= _MIN_STEADY_FRACTION
    return Cadence(interval_s, tolerance_s) if is_steady else None


def _spans_transition(start_s: float, end_s: float, shift_s: int) -> bool:
    """Return whether clocks somewhere moved by `shift_s` between two readings of a wall clock."""
    with suppress(ZoneInfoNotFoundError, OverflowError):
        for zone in map(ZoneInfo, _TIME_ZONES):
            # For a skipped time, the folds give offsets that differ in the opposite direction, so it never matches.
            start, end = (_EPOCH + timedelta(seconds=time_s) for time_s in (start_s, end_s))
            start_offsets, end_offsets = (
                [time.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1)]
                for time in (start, end)
            )
            is_skipped = start_offsets[0] < start_offsets[1] or end_offsets[0] < end_offsets[1]
            if not is_skipped and (end_offsets[1] - start_offsets[0]).total_seconds() == shift_s:
                return True
    return False


def correct_daylight_saving(times_s: np.ndarray, increments: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Undo steps of one hour in `times_s`, which are in capture order.

    Return the corrected times, and the index of the first image after each change.
    """
    steps_s = np.diff(times_s)
    shifts_s = np.zeros(len(steps_s))
    if cadence := estimate_cadence(steps_s, increments):
        errors_s = steps_s - cadence.interval_s * increments
        for index in np.flatnonzero(abs(abs(errors_s) - HOUR_S) <= cadence.tolerance_s):
            shift_s = int(np.sign(errors_s[index])) * HOUR_S
            is_only_anomaly = np.count_nonzero(abs(errors_s) > cadence.tolerance_s) == 1
            if _spans_transition(times_s[index], times_s[index + 1], shift_s) or (
                is_only_anomaly and _is_clock_change(times_s[index], steps_s[index], cadence)
            ):
                shifts_s[index] = shift_s
    for index in np.flatnonzero((steps_s <= 0) & (steps_s > -HOUR_S)):
        if _spans_transition(times_s[index], times_s[index + 1], -HOUR_S):
            shifts_s[index] = -HOUR_S
    return times_s - np.cumsum([0, *shifts_s]), (np.flatnonzero(shifts_s) + 1).tolist()


def _is_clock_change(time_s: float, step_s: float, cadence: Cadence) -> bool:
    """Return whether a step that is off by an hour, on a date without a known transition, cannot be a pause."""
    if step_s <= 0:
        return True
    shorter_s, longer_s = sorted((cadence.interval_s, HOUR_S))
    is_on_schedule = abs(longer_s - round(longer_s / shorter_s) * shorter_s) <= cadence.tolerance_s
    is_night = time_s % DAY_S < 4 * HOUR_S
    return is_night and not is_on_schedule


def unfold_repeated_hour(times_s: np.ndarray) -> np.ndarray | None:
    """Return true times if the sorted `times_s` are an even series whose clock went back an hour, else None.

    This needs no counter: the two passes through the repeated hour interleave, each at the series' cadence.
    """
    steps_s = np.diff(times_s)
    if len(steps_s) < 4 or steps_s[0] <= 0:
        return None
    for interval_s in dict.fromkeys((float(np.median(steps_s)), steps_s[0], steps_s[-1])):
        tolerance_s = max(_MIN_TOLERANCE_S, min(_RELATIVE_TOLERANCE * interval_s, _MAX_TOLERANCE_S))
        if (offsets_s := _follow_cadence(times_s.tolist(), interval_s, tolerance_s)) is not None:
            return times_s + offsets_s
    return None


def _follow_cadence(times_s: list[float], interval_s: float, tolerance_s: float) -> np.ndarray | None:
    """Return 0 or one hour for each time, if stepping by `interval_s` visits all with one transition."""
    offsets_s = np.full(len(times_s), np.nan)
    current = offset_s = offsets_s[0] = 0

    def find_unvisited(target_s: float) -> int | None:
        for index in range(bisect_left(times_s, target_s - tolerance_s), len(times_s)):
            if times_s[index] > target_s + tolerance_s:
                break
            if np.isnan(offsets_s[index]):
                return index
        return None

    for _ in times_s[1:]:
        following = find_unvisited(times_s[current] + interval_s)
        if following is None and not offset_s:
            following, offset_s = find_unvisited(times_s[current] + interval_s - HOUR_S), HOUR_S
            if following is None or not _spans_transition(times_s[current], times_s[following], -HOUR_S):
                return None
        if following is None:
            return None
        current = following
        offsets_s[current] = offset_s
    return offsets_s if offset_s else None


def bridge_clock_jumps(
    times_s: np.ndarray, increments: np.ndarray, jump_mask: np.ndarray
) -> tuple[np.ndarray | None, bool]:
    """Replace the steps in `jump_mask`, (n - 1,), with the cadence of the others.

    Return the times, or None without a cadence, and whether the times of day confirm them: only the date changed.
    """
    steps_s = np.diff(times_s)
    cadence = estimate_cadence(steps_s[~jump_mask], increments[~jump_mask])
    if cadence is None:
        return None, False
    expected_s = cadence.interval_s * increments
    residuals_s = (steps_s - expected_s + DAY_S / 2) % DAY_S - DAY_S / 2
    is_confirmed = bool((abs(residuals_s[jump_mask]) <= cadence.tolerance_s).all())
    return np.cumsum([0, *np.where(jump_mask, expected_s, steps_s)]), is_confirmed

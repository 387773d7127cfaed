"""Decide whether a row of lines is a millimeter scale, from the pattern of its lines' lengths.

Every fifth tick must be longer, and every tenth longer still or numbered. Stripes and grids have no such pattern, an
inch scale doubles instead, and a 2 mm scale treats all of its fifth ticks alike. Half millimeters are skipped.
Tenths of an inch and centimeters have the same pattern, but their ticks are shorter relative to their spacing.
"""

from typing import NamedTuple

import numpy as np

from plantweb.media.scale.tick_rows import MIN_TICK_COUNT, ROWS_PER_SPACING

# Lengths are in tick spacings.
_MIN_TICK_LENGTH, _MAX_TICK_LENGTH = 1.4, 10.0
_MIN_CENTIMETER_TICK_LENGTH = 4.2  # on a scale in tenths of an inch, that would be nearly 11 mm
_MIN_TICK_CONTRAST, _MIN_VISIBLE_FRACTION = 0.4, 0.85  # relative to the median tick, and of all ticks
_MIN_LENGTH_DIFFERENCE = 0.45  # between one level of the hierarchy and the next
_MIN_AGREEING_FRACTION = 0.75  # of the ticks of a level; numerals, glare or a leaf spoil some
_MIN_ALTERNATING_FRACTION = 0.8  # of neighboring pairs, so that up to four pairs must all agree
_MAX_LONG_MINOR_FRACTION = 0.15
_MIN_MAJOR_TICK_COUNT = 3
_MAX_REVERSED_SPACING_PX = 3.0
_REVERSAL_LENGTH = 1.0  # over which the contrast passes through zero
_REVERSED_TICK_CONTRAST = 0.5
_NUMERAL_ZONE_HEIGHT = 6
_MIN_NUMERAL_INK_RATIO = 2.5
_NUMERAL_INK_NOISE = 0.01  # relative to a tick's contrast


class MillimeterTicks(NamedTuple):
    """The lines of a `TickRow` that are millimeter ticks."""

    line_indices: np.ndarray
    centimeter_index: int  # the first item of `line_indices` that is a whole centimeter
    score: int  # the number of ticks whose length fits the pattern


def classify_tick_strip(strip: np.ndarray, spacing_px: float) -> MillimeterTicks | None:
    """Return the best reading of a `TickRow.sample_strip` as bright or dark millimeter ticks, or None."""
    readings = []
    for polarity, first_line in ((1, 2), (-1, 1)):
        lines = np.arange(first_line, strip.shape[1] - 1, 2)
        ink = polarity * strip
        contrast = ink[:, lines] - (ink[:, lines - 1] + ink[:, lines + 1]) / 2
        middle = len(strip) // 2
        if len(lines) < MIN_TICK_COUNT or (typical_contrast := np.median(contrast[middle - 1 : middle + 2])) <= 0:
            continue
        contrast, ink = contrast / typical_contrast, ink[:, lines] / typical_contrast
        tick_contrasts = contrast[middle - 1 : middle + 2].mean(axis=0)
        if np.mean(tick_contrasts > _MIN_TICK_CONTRAST) < _MIN_VISIBLE_FRACTION:
            continue
        # A thin tick's contrast depends on where it falls between pixels, which must not change its length.
        contrast /= np.maximum(tick_contrasts, _MIN_TICK_CONTRAST)
        lengths = {direction: _measure_tick_lengths(contrast[middle::direction]) for direction in (1, -1)}
        for direction in (1, -1):
            ticks = _select_whole_ticks(lengths[direction])
            tick_length = np.median((lengths[1] + lengths[-1])[ticks]) / ticks.step
            if len(lines[ticks]) < MIN_TICK_COUNT or not _MIN_TICK_LENGTH <= tick_length <= _MAX_TICK_LENGTH:
                continue
            outer_lengths = lengths[direction][ticks]
            pattern = _match_decimal_pattern(outer_lengths, ink[middle::direction, ticks])
            if not pattern and ticks.step == 1 and spacing_px < _MAX_REVERSED_SPACING_PX:
                outer_lengths = _measure_reversed_lengths(contrast[middle::direction], lengths[direction])
                pattern = _match_decimal_pattern(outer_lengths, -ink[middle::direction])
            if pattern:
                full_lengths = (outer_lengths + lengths[-direction][ticks]) / ticks.step
                if np.median(full_lengths[pattern[0] :: 10]) >= _MIN_CENTIMETER_TICK_LENGTH:
                    readings.append(MillimeterTicks(lines[ticks], *pattern))
    return max(readings, key=lambda reading: reading.score, default=None)


def _measure_reversed_lengths(contrast: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Like `_measure_tick_lengths`, if the ticks have the opposite sign beyond their common length.

    At the limit of a camera's resolution, blur reverses the contrast of closely spaced lines, but not of single ones.
    """
    is_common = np.arange(len(contrast))[:, None] <= (np.median(lengths) + _REVERSAL_LENGTH) * ROWS_PER_SPACING
    return _measure_tick_lengths(np.where(is_common, 1, -contrast / _REVERSED_TICK_CONTRAST))


def _select_whole_ticks(lengths: np.ndarray) -> slice:
    """Return every second tick if those between them are shorter, as half millimeters are, and otherwise all."""
    parity = _find_greater_parity(lengths, _MIN_LENGTH_DIFFERENCE)
    return slice(0, None, 1) if parity is None else slice(parity, None, 2)


def _find_greater_parity(values: np.ndarray, min_difference: float) -> int | None:
    """Return 0 if the even `values` exceed their neighbors by `min_difference`, 1 if the odd ones do, or None."""
    odd_minus_even = np.diff(values) * (-1) ** np.arange(len(values) - 1)
    for parity, differences in enumerate((-odd_minus_even, odd_minus_even)):
        if np.mean(differences >= min_difference) >= _MIN_ALTERNATING_FRACTION:
            return parity
    return None


def _measure_tick_lengths(contrast: np.ndarray) -> np.ndarray:
    """Return the distance from row 0 at which each column of `contrast` best fits a step from 1 to 0."""
    presence = np.clip(contrast, 0, 1)
    end_rows = np.cumsum(presence - 0.55, axis=0).argmax(axis=0)
    # Summing up to just past the end gives a fraction of a row.
    return np.where(np.arange(len(presence))[:, None] <= end_rows + 1, presence, 0).sum(axis=0) / ROWS_PER_SPACING


def _match_decimal_pattern(lengths: np.ndarray, ink: np.ndarray) -> tuple[int, int] | None:
    """Return the index of the first centimeter tick and the number of fitting ticks, or None."""
    extensions = lengths - np.median(lengths)
    first_major = int(np.argmax([np.median(extensions[start::5]) for start in range(5)]))
    majors = np.arange(first_major, len(lengths), 5)
    threshold = max(_MIN_LENGTH_DIFFERENCE, np.percentile(extensions[majors], 25) / 2)
    is_long, minor_extensions = extensions[majors] >= threshold, np.delete(extensions, majors)
    is_regular = abs(minor_extensions) < threshold
    if (
        is_long.sum() < _MIN_MAJOR_TICK_COUNT
        or min(is_long.mean(), is_regular.mean()) < _MIN_AGREEING_FRACTION
        or np.mean(minor_extensions >= threshold) > _MAX_LONG_MINOR_FRACTION
    ):
        return None
    if (parity := _find_greater_parity(lengths[majors], _MIN_LENGTH_DIFFERENCE)) is None:
        numeral_ink = _measure_numeral_ink(ink, majors, float(np.median(lengths)))
        parity = _find_greater_parity(np.log(numeral_ink + _NUMERAL_INK_NOISE), np.log(_MIN_NUMERAL_INK_RATIO))
    return None if parity is None else (int(majors[parity]), int(is_long.sum() + is_regular.sum()))


def _measure_numeral_ink(ink: np.ndarray, majors: np.ndarray, minor_length: float) -> np.ndarray:
    """Return the mean ink beside each of the ticks `majors`, beyond the ends of the minor ticks."""
    first_row = min(round((minor_length + 0.5) * ROWS_PER_SPACING), len(ink) - 1)
    zone = ink[first_row : first_row + _NUMERAL_ZONE_HEIGHT * ROWS_PER_SPACING]
    column_ink = np.maximum(zone - np.percentile(zone, 25, axis=1, keepdims=True) - _MIN_TICK_CONTRAST, 0).mean(axis=0)
    return np.pad(column_ink, 1, "reflect")[majors[:, None] + [0, 2]].mean(axis=1)

"""Order names naturally, and read the counter in them."""

import re
from collections.abc import Sequence
from itertools import groupby
from posixpath import basename, dirname

import numpy as np
from natsort import natsort_keygen

from plantweb.media.timeline.name_dates import unwrap_cycle

TIME_OF_DAY_RANKS = {"morning": 1, "am": 1, "noon": 2, "midday": 2, "afternoon": 3, "pm": 3, "evening": 4, "night": 5}
_TIME_OF_DAY_PATTERN = re.compile(rf"(?<![a-z])(?:{'|'.join(TIME_OF_DAY_RANKS)})(?![a-z])")
_NUMBER_PATTERN = re.compile(r"[0-9]{1,15}")
_CAMERA_MODULUS = 10_000  # cameras number their files from 0001 to 9999
_CAMERA_COUNTER_PATTERN = re.compile(r"(?<![0-9])[0-9]{4}(?=[^0-9]*$)")
_MAX_ROLLOVER_INCREMENT = 20
_MIN_ROLLOVER_GAP_RATIO = 20  # of the gap between the low and high values to that from the highest around to the lowest
_MIN_STEADY_FRACTION = 0.7  # of a counter's increments that are equal, for larger ones to mean missing images
_MAX_MISSING_FRACTION = 0.5  # of all captures: more is a jump of the counter


def sort_names(stems: Sequence[str]) -> list[int]:
    """Return the indices of `stems` in natural order (2 before 10), with 0001 after 9999 where a counter rolls over."""
    natural_key = natsort_keygen()
    ranked = [_TIME_OF_DAY_PATTERN.sub(lambda match: f"#{TIME_OF_DAY_RANKS[match[0]]}#", stem) for stem in stems]
    ranked = _unwrap_camera_counter(ranked)
    # natsort converts digit runs to int, which rejects thousands of digits.
    keys = [[natural_key(part[:255]) for part in stem.split("/")] for stem in ranked]
    order = []
    for _, group in groupby(sorted(range(len(stems)), key=keys.__getitem__), lambda index: dirname(stems[index])):
        indices = list(group)
        values, modulus = _find_counter([stems[index] for index in indices]) or (np.empty(0), None)
        if modulus and np.diff(np.sort(values)).max() > _MIN_ROLLOVER_GAP_RATIO * (modulus - np.ptp(values)):
            indices = [indices[rank] for rank in np.argsort(unwrap_cycle(values, modulus), kind="stable")]
        order += indices
    return order


def _unwrap_camera_counter(stems: list[str]) -> list[str]:
    """Continue a last number that passes 9999 with 10001, whatever else varies between `stems`."""
    matches = [match for stem in stems if (match := _CAMERA_COUNTER_PATTERN.search(stem))]
    values = np.array([int(match[0]) for match in matches])
    # A counter that rolled over is unique in the series, and nearly continuous around the modulus.
    if len(set(values)) < max(len(stems), 2) or _CAMERA_MODULUS - np.ptp(values) > _MAX_ROLLOVER_INCREMENT:
        return stems
    if np.diff(np.sort(values)).max() < _CAMERA_MODULUS / 2:
        return stems
    return [
        f"{match.string[: match.start()]}{value}{match.string[match.end() :]}"
        for match, value in zip(matches, unwrap_cycle(values, _CAMERA_MODULUS), strict=True)
    ]


def _find_counter(stems: Sequence[str]) -> tuple[np.ndarray, int | None] | None:
    """Return the only number that varies between the file names, and the modulus at which it may roll over."""
    names = [basename(stem) for stem in stems]
    if len({_NUMBER_PATTERN.sub("#", name) for name in names}) != 1:
        return None
    fields = [field for field in zip(*map(_NUMBER_PATTERN.findall, names), strict=False) if len(set(field)) > 1]
    if len(fields) != 1:
        return None
    values, widths = np.array(list(map(int, fields[0]))), set(map(len, fields[0]))
    if 0.9 * _CAMERA_MODULUS < values.max() < _CAMERA_MODULUS:  # whatever the padding, as in DSC09999
        return values, _CAMERA_MODULUS
    return values, 10 ** widths.pop() if len(widths) == 1 else None


def sort_by_counter_field(stems: Sequence[str]) -> list[int] | None:
    """Return the indices of `stems` by the first of their numbers that is consecutive, or None if none is."""
    for field in zip(*map(_NUMBER_PATTERN.findall, stems), strict=False):
        values = np.array(list(map(int, field)))
        if (np.diff(np.sort(values)) == 1).all():
            return [int(index) for index in values.argsort()]
    return None


def compute_counter_increments(stems: Sequence[str]) -> np.ndarray | None:
    """Return the counter's increment between consecutive `stems`, (n - 1,), or None if there is no counter."""
    if not (counter := _find_counter(stems)):
        return None
    values, modulus = counter
    increments = np.diff(values)
    if modulus:
        is_rollover = increments < -0.9 * modulus
        # Most cameras continue with 0001, not 0000.
        increments = np.where(is_rollover, increments + modulus - (values.min() > 0), increments)
    # G0019999 is followed by G0020001, where the leading digits count directories.
    return np.where(
        (increments == 2) & (values[1:] % _CAMERA_MODULUS == 1) & (np.median(increments) == 1), 1, increments
    )


def compute_capture_steps(increments: np.ndarray | None) -> np.ndarray | None:
    """Return each image's capture step, (n,), if a steady counter skips some images. Otherwise return None."""
    if increments is None or len(increments) < 4 or (unit := increments.min()) <= 0 or (increments % unit).any():
        return None
    steps = np.cumsum([0, *increments // unit])
    missing_count = steps[-1] - len(increments)
    is_steady = np.mean(increments == unit) >= _MIN_STEADY_FRACTION
    return steps if is_steady and 0 < missing_count <= _MAX_MISSING_FRACTION * steps[-1] else None

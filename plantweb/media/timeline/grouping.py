"""Detect several series in one input from its directories and file names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from posixpath import basename, dirname

import numpy as np

from plantweb.media.timeline.counters import TIME_OF_DAY_RANKS, sort_names
from plantweb.media.timeline.evidence import ImageEvidence, convert_to_seconds
from plantweb.media.timeline.name_dates import MONTH_NUMBERS
from plantweb.media.timeline.name_times import SECONDS_PER_UNIT, read_name_times
from plantweb.model.timeline import SeriesGroup

_SPECIMEN = r"(?:plant|pot|plate|dish|tray|pouch|box|well|seedling|sample|line|rep|pos|camera|cam|p)"
# A word, or a word with an index such as pot2. In plate_27-03, the number is not an index.
_LABEL_PATTERN = re.compile(rf"{_SPECIMEN}(?:\d{{1,3}}(?!\d)|[-_ ]\d{{1,3}}(?!\d|[-_. ]\d\d?(?!\d)))|[^\W\d_]+")
_TIME_WORDS = {
    *TIME_OF_DAY_RANKS,
    *MONTH_NUMBERS,
    *(unit for unit in SECONDS_PER_UNIT if len(unit) > 1),
    *("light", "dark", "st", "nd", "rd", "th"),
    *(day[:length] for day in ("monday", "tuesday", "wednesday", "thursday", "friday") for length in (3, None)),
    *("sat", "saturday", "sun", "sunday"),
}
_UNIT_AFTER_NUMBER_PATTERN = re.compile(r"(?<=\d)[smhd](?![a-z])")
_CAMERA_DIRECTORY_PATTERN = re.compile(r"(?<![^/])[1-9]\d\d(?=\w{5}$)")  # 100APPLE, 101APPLE: one roll of a camera
_MAX_COMPARED_GROUPS = 20


def find_series_groups(images: Sequence[ImageEvidence]) -> list[SeriesGroup]:
    """Return the groups of images that cover the same time, by directory or else by name. One series gives []."""
    directories = [_CAMERA_DIRECTORY_PATTERN.sub("", dirname(image.stem)) for image in images]
    labels = [_extract_label(image.stem) for image in images]
    numbers = _extract_leading_numbers(images)
    if len(set(directories)) == len(set(labels)) == 1 and not numbers:
        return []
    times_s = _estimate_times_s(images)
    is_time_directory = {directory: _is_time_directory(directory) for directory in set(directories)}
    candidates = [labels] if all(is_time_directory.values()) else [directories, labels]
    for keys in filter(None, [*candidates, numbers]):
        groups = defaultdict(list)
        for index in sort_names([image.stem for image in images]):
            groups[keys[index]].append(index)
        series = [indices for indices in groups.values() if len(indices) > 1]
        if sum(map(len, series)) >= 0.75 * len(images) and any(
            _overlap(images, times_s, first, second) for first, second in combinations(series[:_MAX_COMPARED_GROUPS], 2)
        ):
            return [_build_group(key, [images[index].name for index in indices]) for key, indices in groups.items()]
    return []


def _extract_leading_numbers(images: Sequence[ImageEvidence]) -> list[str]:
    """Return the first number that varies, as in 1_003 and 2_003, if EXIF times can show that it is no time."""
    fields = zip(*(re.findall(r"\d+", image.stem) for image in images), strict=False)
    numbers = next((list(field) for field in fields if len(set(field)) > 1), [])
    is_label = numbers and 3 * len(set(numbers)) <= len(images) and all(image.captured_at for image in images)
    if not is_label or len({image.captured_at for image in images}) <= len(set(numbers)):
        return []
    return [] if read_name_times([image.stem for image in images]) else numbers


def _extract_label(stem: str) -> str:
    """Return what identifies the subject in `stem`: its words, without those for times."""
    words = _LABEL_PATTERN.findall(_UNIT_AFTER_NUMBER_PATTERN.sub("", stem))
    return " ".join(word for word in words if word not in _TIME_WORDS)


def _is_time_directory(directory: str) -> bool:
    """Return whether the directory is named only for a part of the day, as "night" is."""
    return not _extract_label(basename(directory)) and not re.search(r"\d", basename(directory))


def _estimate_times_s(images: Sequence[ImageEvidence]) -> np.ndarray | None:
    capture_times_s, _ = convert_to_seconds([image.captured_at for image in images])
    if np.isnan(capture_times_s).mean() < 0.25 and np.nanmin(capture_times_s) < np.nanmax(capture_times_s):
        return capture_times_s
    readings = read_name_times([image.stem for image in images])
    return readings[0].times_s if readings else None


def _overlap(images: Sequence[ImageEvidence], times_s: np.ndarray | None, first: list[int], second: list[int]) -> bool:
    """Return whether two groups cover the same time or, without times, repeat the same numbers."""
    if times_s is not None:
        first_s, second_s = (times_s[indices][~np.isnan(times_s[indices])] for indices in (first, second))
        return bool(
            len(first_s) and len(second_s) and first_s.min() < second_s.max() and second_s.min() < first_s.max()
        )
    first_numbers, second_numbers = (
        {number for index in indices for number in re.findall(r"\d+", basename(images[index].stem))[-1:]}
        for indices in (first, second)
    )
    return len(first_numbers & second_numbers) > max(1, min(len(first), len(second)) / 2)


def _build_group(key: str, names: Sequence[str]) -> SeriesGroup:
    """Label the group as its files spell `key`."""
    start = names[0].lower().find(key)
    label = names[0][start : start + len(key)] if key and start >= 0 else key
    return SeriesGroup(label or names[0], tuple(names))

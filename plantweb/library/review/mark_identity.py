"""Follow each mark (a shoot's tip or a plant's source) through the edits of a setup.

Marks are numbered from 1, like their plants. A mark keeps its identity from its creation to its removal, however far it
is moved and whatever happens to the other marks.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Literal

import msgspec
lazy from scipy.optimize import linear_sum_assignment

from plantweb.library.storage.history import HistoryEntry
from plantweb.model.tracks import Point

# Of the image's long side: above the error of a fingertip on a phone, about 40 of 360 screen pixels.
MAX_ADJUSTMENT_FRACTION = 0.12

type Marks = tuple[Point, ...]


def read_mark_versions(
    entries: Sequence[HistoryEntry], field_name: Literal["tips", "sources"]
) -> tuple[Marks, ...] | None:
    """Return the marks before each of `entries` that changes them, or None if one has not recorded those."""
    bodies = [entry.fields for entry in entries if entry.kind == "setup"]
    try:
        return tuple(
            msgspec.convert(body["previous"][field_name], Marks) for body in bodies if field_name in body["changed"]
        )
    except KeyError, TypeError, msgspec.ValidationError:
        return None


def trace_marks(versions: Sequence[Marks], long_side_px: int) -> dict[int, int]:
    """Return the number in the last of `versions` of each mark of the first that no edit in between has removed."""
    numbers = {number: number for number in range(1, len(versions[0]) + 1)}
    removed_marks: dict[Point, int] = {}  # an undo adds exactly the mark that was removed
    for before, after in pairwise(versions):
        step = _match_edited_marks(before, after, long_side_px)
        removed_marks |= {before[number - 1]: first for first, number in numbers.items() if number not in step}
        numbers = {first: step[number] for first, number in numbers.items() if number in step}
        for number, mark in enumerate(after, 1):
            if mark in removed_marks and number not in numbers.values():
                numbers[removed_marks.pop(mark)] = number
    return numbers


def match_adjusted_marks(before: Marks, after: Marks, long_side_px: int) -> dict[int, int]:
    """Match the marks that are each other's nearest, and close enough for one to be an adjustment of the other."""

    def find_nearest(mark: Point, candidates: Marks) -> int:
        return min(range(len(candidates)), key=lambda index: _compute_distance_px(mark, candidates[index]))

    return {
        old_index + 1: new_index + 1
        for old_index, old_mark in enumerate(before if after else ())
        if find_nearest(new_mark := after[new_index := find_nearest(old_mark, after)], before) == old_index
        and _compute_distance_px(old_mark, new_mark) <= MAX_ADJUSTMENT_FRACTION * long_side_px
    }


def _match_edited_marks(before: Marks, after: Marks, long_side_px: int) -> dict[int, int]:
    """Match the marks across one edit. The viewer saves each gesture separately, so its edits are unambiguous."""
    matches: dict[int, int] = {}
    for (old_number, old_mark), (new_number, new_mark) in product(enumerate(before, 1), enumerate(after, 1)):
        if old_mark == new_mark and old_number not in matches and new_number not in matches.values():
            matches[old_number] = new_number
    old_numbers = [number for number in range(1, len(before) + 1) if number not in matches]
    new_numbers = [number for number in range(1, len(after) + 1) if number not in matches.values()]
    if not (old_numbers and new_numbers):
        return matches
    if len(old_numbers) != len(new_numbers):  # marks were moved, and others added or removed, in one edit
        adjusted = match_adjusted_marks(before, after, long_side_px)
        return matches | {old: new for old, new in adjusted.items() if old in old_numbers and new in new_numbers}
    # Squared distances preserve the order of marks that all shift in one direction.
    costs = [[_compute_distance_px(before[old - 1], after[new - 1]) ** 2 for new in new_numbers] for old in old_numbers]
    columns = linear_sum_assignment(costs)[1] if len(costs) > 1 else [0]
    return matches | {old: new_numbers[column] for old, column in zip(old_numbers, columns, strict=True)}


def _compute_distance_px(first: Point, second: Point) -> float:
    return math.hypot(first.x - second.x, first.y - second.y)

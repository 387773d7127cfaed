"""Decide which plant of a later result each plant of an earlier one is, from their positions and their marks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from plantweb.library.review.mark_identity import Marks, match_adjusted_marks, trace_marks
from plantweb.library.review.track_matching import match_plants, match_plants_by_tracks, match_tracks
from plantweb.library.storage.results import StoredResult, load_result


class PlantMatch(NamedTuple):
    """A plant's number in the later result."""

    plant: int
    is_confirmed: bool = True  # False if its mark may have been moved to another plant


def match_result_plants(
    earlier: StoredResult, later: StoredResult, mark_versions: Sequence[Marks] | None, long_side_px: int
) -> dict[int, PlantMatch]:
    """Return the match of each plant of `earlier` that has one.

    `mark_versions` are the marks before each edit between the two results, or None if they were not recorded.
    Positions take precedence over their identity, since a mark dragged to another marked plant is that plant's.
    """
    is_shoots = later.request_setup.kind == "shoots"
    old_marks, new_marks = _get_marks(earlier), _get_marks(later)
    by_marks = (
        match_tracks(earlier, later, frozenset(), long_side_px)
        if is_shoots
        else match_plants(earlier, later, long_side_px)
    )
    matches = _convert_to_matches(by_marks)
    if old_marks and len(matches) == min(len(old_marks), len(new_marks)):
        return matches
    by_tracks = _convert_to_matches(match_plants_by_tracks(earlier, later, long_side_px))
    by_identity = _match_by_identity(earlier, later, mark_versions, long_side_px)
    # A shoot's track may have jumped to a neighbor, often the reason for moving its mark. A root system cannot.
    preferred, others = (by_identity, by_tracks) if is_shoots else (by_tracks, by_identity)
    return merge_matches(merge_matches(matches, preferred), others)


def merge_matches(preferred: Mapping[int, PlantMatch], others: Mapping[int, PlantMatch]) -> dict[int, PlantMatch]:
    """Extend the one-to-one matches `preferred` by those of `others` that do not contradict them."""
    matches = dict(preferred)
    for old_plant, match in others.items():
        is_unused = old_plant not in matches and all(match.plant != other.plant for other in matches.values())
        if is_unused or matches.get(old_plant) == PlantMatch(match.plant, False):
            matches[old_plant] = match
    return matches


def chain_matches(first: Mapping[int, PlantMatch], second: Mapping[int, PlantMatch]) -> dict[int, PlantMatch]:
    """Compose the matches from one result to a second with those from the second to a third."""
    return {
        old_plant: PlantMatch(last.plant, middle.is_confirmed and last.is_confirmed)
        for old_plant, middle in first.items()
        if (last := second.get(middle.plant))
    }


def _match_by_identity(
    earlier: StoredResult, later: StoredResult, mark_versions: Sequence[Marks] | None, long_side_px: int
) -> dict[int, PlantMatch]:
    """Follow the marks through the edits. Where no recorded edit links them, match those that are close."""
    old_marks, new_marks = _get_marks(earlier), _get_marks(later)
    adjusted = match_adjusted_marks(old_marks, new_marks, long_side_px)
    are_sources_detected = later.request_setup.kind == "roots" and not later.request_setup.sources
    if not mark_versions or are_sources_detected:
        return {old: PlantMatch(new, False) for old, new in adjusted.items()}
    # `old_marks` replace the first version, which is empty if the user went on from the detected sources.
    traced = trace_marks([old_marks, *mark_versions[1:], new_marks], long_side_px)
    return {old: PlantMatch(new, adjusted.get(old) == new) for old, new in traced.items()}


def _convert_to_matches(plants: Mapping[int, int]) -> dict[int, PlantMatch]:
    return {old_plant: PlantMatch(new_plant) for old_plant, new_plant in plants.items()}


def _get_marks(result: StoredResult) -> Marks:
    setup = result.request_setup
    return setup.tips if setup.kind == "shoots" else setup.sources or load_result(result.path).sources

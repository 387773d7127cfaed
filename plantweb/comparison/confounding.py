"""Decide whether a difference between groups could be one between their pots, that is, their recordings."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

Confounding = Literal["none", "partial", "complete"]


def classify_confounding(recording_ids_by_group: Sequence[Sequence[str]]) -> Confounding:
    """Classify the design of one test, given the recording of each plant with a value.

    It is complete if one recording holds all plants of some groups and none of the others: the two effects are then
    one. It is partial if half the plants are in clusters that no other group matches within their recording.
    """
    recording_sets = [set(recording_ids) for recording_ids in recording_ids_by_group]
    for recording_id in {min(recordings) for recordings in recording_sets if len(recordings) == 1}:
        sharing_sets = [recordings for recordings in recording_sets if recording_id in recordings]
        if len(sharing_sets) < len(recording_sets) and all(len(recordings) == 1 for recordings in sharing_sets):
            return "complete"
    plant_counts = Counter(recording_id for recording_ids in recording_ids_by_group for recording_id in recording_ids)
    if len(plant_counts) == 1:
        return "none"
    clustered_count = 0
    for recording_ids in recording_ids_by_group:
        for recording_id, count in Counter(recording_ids).items():
            # Plants that no plant of another group matches in their recording; a single one is still independent.
            surplus = count - (plant_counts[recording_id] - count)
            clustered_count += surplus if surplus > 1 else 0
    return "partial" if 2 * clustered_count >= plant_counts.total() else "none"

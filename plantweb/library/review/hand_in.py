"""What a recording lacks before it can be handed in, and how far it has come."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from plantweb.library.classroom.assignments import Assignment, AssignmentDefinition
from plantweb.library.review.approval import Review
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import format_duration
from plantweb.model.recording import compute_frame_times_s
from plantweb.model.tracks import VIEW_DESCRIPTIONS

HandInStage = Literal["not uploaded", "uploaded", "handed in", "returned", "approved"]
_INTERVAL_TOLERANCE_FRACTION = 0.05  # a camera's timer is less exact than the interval that it is set to


@dataclass(frozen=True)
class HandInStatus:
    """A recording's checklist. Its sentences are plain text, and quote labels."""

    assignment: Assignment | None
    review: Review
    missing: tuple[str, ...]  # each blocks the hand-in
    deviations: tuple[str, ...]  # from the assignment's interval and view; they may be true, so they block nothing

    @property
    def is_due(self) -> bool:
        """Whether the recording waits for its owner to hand it in, for the first time or after a return."""
        stage = get_hand_in_stage(self.review)
        return stage == "returned" or (stage == "uploaded" and self.assignment is not None)


def get_hand_in_stage(review: Review) -> HandInStage:
    """Return the review state of an uploaded recording, with "open" divided by whether it is handed in."""
    if review.state != "open":
        return review.state
    return "handed in" if review.handed_in_at else "uploaded"


def build_hand_in_status(
    recording: Recording, assignment: Assignment | None, review: Review, labels: pd.DataFrame | None
) -> HandInStatus:
    """Check `recording` against `assignment`. `labels` is its `Analysis.labels`, or None if it is not tracked."""
    missing = [] if labels is not None else ["Track the recording."]
    if not assignment:
        return HandInStatus(None, review, tuple(missing), ())
    missing += _iter_missing_items(recording, assignment.definition, labels)
    return HandInStatus(assignment, review, tuple(missing), tuple(_iter_deviations(recording, assignment.definition)))


def list_missing_calibration(recording: Recording) -> list[str]:
    """Return those of "scale" and "time" that the recording lacks. A single frame needs no time."""
    calibration = recording.setup.calibration
    has_time = recording.clip.frames == 1 or compute_frame_times_s(recording.clip, calibration) is not None
    return [name for name, is_set in (("scale", calibration.mm_per_px), ("time", has_time)) if not is_set]


def compute_median_interval_s(recording: Recording) -> float | None:
    """Return the median time between frames, or None if that is unknown."""
    times_s = compute_frame_times_s(recording.clip, recording.setup.calibration)
    return None if times_s is None or len(times_s) < 2 else float(np.median(np.diff(times_s)))


def _iter_missing_items(
    recording: Recording, definition: AssignmentDefinition, labels: pd.DataFrame | None
) -> Iterator[str]:
    if recording.setup.kind != definition.kind:
        yield f"The assignment is about {definition.kind}. Track those instead, or choose another one, in Set up."
    for name in list_missing_calibration(recording):
        yield f"Give the {name} in Set up."
    if labels is None:
        return
    if labels.empty:
        yield "No plant was found. Mark one in Set up."
    for name, choices in definition.label_choices.items():
        if plants := labels.plant[~labels[name].isin(choices)].tolist():
            yield f"Choose the {name} of plant{'s' * (len(plants) > 1)} {', '.join(map(str, plants))} in Review."


def _iter_deviations(recording: Recording, definition: AssignmentDefinition) -> Iterator[str]:
    expected_s, actual_s = definition.interval_s, compute_median_interval_s(recording)
    if expected_s and actual_s and not math.isclose(expected_s, actual_s, rel_tol=_INTERVAL_TOLERANCE_FRACTION):
        yield (
            f"The assignment asks for a frame every {format_duration(expected_s)}, and this recording has one every "
            f"{format_duration(actual_s)}."
        )
    if recording.setup.kind == definition.kind == "shoots" and recording.setup.view != definition.view:
        yield f"The assignment asks for a view from {VIEW_DESCRIPTIONS[definition.view]}, and this is another."

"""Apply the corrections of a recording's history to its current result."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from plantweb.corrections import Correction, Trim, WorkerCorrection
from plantweb.editing.apply import apply_correction
from plantweb.editing.editable_tracks import EditableTracks
from plantweb.errors import InputError
from plantweb.library.review.remapping import CorrectionRemapper
from plantweb.library.storage.history import HistoryEntry, filter_active_corrections
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.results import get_correction_result_path, load_result


class ReplayStep(NamedTuple):
    """A correction that is not undone, with everything that determines its effect."""

    entry_number: int
    correction_or_error: Correction | str  # in the current track numbers, or why it cannot be mapped to them
    body: str  # as stored
    has_result: bool  # whether a worker has finished tracking from this correction


@dataclass(frozen=True, eq=False)
class ReplayState:
    """A result after `steps`. Callers share it and must not modify it."""

    editable_tracks: EditableTracks  # untrimmed: the library stores the trim in the setup
    applied_corrections: dict[int, Correction] = field(default_factory=dict)  # by entry number
    errors: dict[int, str] = field(default_factory=dict)  # by entry number: why a step was not applied
    steps: tuple[ReplayStep, ...] = ()


def build_replay_steps(remapper: CorrectionRemapper, history_entries: Sequence[HistoryEntry]) -> tuple[ReplayStep, ...]:
    """Return a step for each correction that is not undone, oldest first."""
    finished_numbers = {entry.target for entry in history_entries if entry.kind == "followed"}

    def build_step(entry: HistoryEntry) -> ReplayStep:
        try:
            correction = remapper.map_to_current(entry)
        except InputError as error:
            return ReplayStep(entry.number, str(error), entry.body, False)
        return ReplayStep(entry.number, correction, entry.body, entry.number in finished_numbers)

    return tuple(map(build_step, filter_active_corrections(history_entries)))


def replay_steps(recording: Recording, state: ReplayState, steps: tuple[ReplayStep, ...]) -> ReplayState:
    """Return `state` after the further `steps`. An invalid step is skipped and recorded in `errors`."""
    if not steps:
        return state
    tracks, applied_corrections, errors = state.editable_tracks, dict(state.applied_corrections), dict(state.errors)
    for number, correction, _, has_result in steps:
        if isinstance(correction, str):
            errors[number] = correction
            continue
        if has_result and isinstance(correction, WorkerCorrection):
            # The file is missing after a partial restore of a backup. The manually set point still applies.
            with suppress(FileNotFoundError):
                correction = replace(correction, followed=load_result(get_correction_result_path(recording, number)))
        try:
            corrected_tracks = apply_correction(tracks, correction)
        except InputError as error:
            errors[number] = str(error)
            continue
        applied_corrections[number] = correction
        if not isinstance(correction, Trim):
            tracks = corrected_tracks
    return ReplayState(tracks, applied_corrections, errors, state.steps + steps)

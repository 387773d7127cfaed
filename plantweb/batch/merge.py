"""Merge a manifest's settings and labels into a recording, preserving the changes made in the app."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec

from plantweb.batch.entries import BatchEntry
from plantweb.corrections import Label
from plantweb.files.atomic_write import write_atomically
from plantweb.files.random_ids import generate_id
from plantweb.library.review.edit_history import EditHistory
from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.library.storage.paths import BATCH_STATE_FILE_NAME
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import LABEL_COLUMNS
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.model.tracks import Point

BATCH_AUTHOR = "plantweb batch"  # of the history entries that a batch appends
# Setup fields that are merged together, by their description in notes.
_SETUP_FIELD_GROUPS = {
    "points or crop": ("tips", "bases", "keyframes", "target_kinds", "sources", "crop"),
    "fixed point": ("fixed_point",),
    "stabilisation": ("is_stabilized",),
    "tracker's settings": ("method", "resolution", "polarity", "plant_type", "weights", "unet"),
    "tracing": ("tracing", "tracing_name"),
    "scale": ("mm_per_px",),
    "time": ("interval_s", "duration_s"),
    "empty rig": ("reference",),
    **{name: (name,) for name in ("view", "trim", "experiment", *LABEL_COLUMNS)},
}


@dataclass(frozen=True)
class AppliedBatchSettings:
    """The settings that a batch last applied to a recording: the base of the merge. The fields are stored JSON keys."""

    setup: Setup
    found: bool  # whether the tips were detected rather than marked
    plants: list[Mapping[str, str]]  # `BatchEntry.plant_labels`
    key: str  # of the result that the labels were applied to
    notes: list[str] = field(default_factory=list, compare=False)
    scale_proposals: ScaleProposals | None = None  # None if the images have not been searched

    @classmethod
    def read(cls, recording: Recording) -> AppliedBatchSettings | None:
        """Read the recording's batch.json, or return None if no batch has written one."""
        try:
            fields = json.loads((recording.directory / BATCH_STATE_FILE_NAME).read_bytes())
        except FileNotFoundError:
            return None
        proposals = msgspec.convert(fields.get("scale_proposals"), ScaleProposals | None)
        return cls(**fields | {"setup": Setup.from_dict(fields["setup"]), "scale_proposals": proposals})

    def write(self, recording: Recording) -> None:
        """Write the recording's batch.json."""
        with write_atomically(recording.directory / BATCH_STATE_FILE_NAME) as file:
            file.write(json.dumps(asdict(self)).encode())


def replace_tips(setup: Setup, tips: tuple[Point, ...]) -> Setup:
    """Return `setup` with `tips` and no bases, keyframes or target kinds."""
    return replace(setup, tips=tips, bases=(None,) * len(tips), keyframes=(), target_kinds=())


def merge_setups(requested: Setup, last_applied: Setup, current: Setup) -> tuple[Setup, list[str]]:
    """Return `requested`, except where `current` was changed from `last_applied`, and descriptions of those parts."""
    merged_fields, applied_fields, current_fields = map(_flatten_setup, (requested, last_applied, current))
    preserved_groups = []
    for description, names in _SETUP_FIELD_GROUPS.items():
        has_cleared_tips = "tips" in names and current.kind == "shoots" and not current.tips
        if not has_cleared_tips and all(
            any(current_fields[name] != fields[name] for name in names) for fields in (applied_fields, merged_fields)
        ):
            merged_fields |= {name: current_fields[name] for name in names}
            preserved_groups.append(description)
    # Missing bases can be omitted or None. Keep the current form, since any change of the setup ends an approval.
    if merged_fields["bases"] == current_fields["bases"]:
        merged_fields["bases"] = current.bases
    merged_fields["calibration"] = Calibration(
        **{name: merged_fields.pop(name) for name in vars(requested.calibration)}
    )
    return Setup(**merged_fields), preserved_groups


def apply_entry_labels(library: Library, recording: Recording, entry: BatchEntry) -> list[str]:
    """Apply the entry's labels to its plants, except labels that a user has set. Return notes for recordings.csv."""
    edit_history = EditHistory(library.database, library.result_store, recording)
    state, notes = edit_history.replay_state, []
    assert state
    user_entry_numbers = {row.number for row in edit_history.entries if row.author != BATCH_AUTHOR}
    user_label_fields = {
        (correction.plant, key)
        for number, correction in state.applied_corrections.items()
        if number in user_entry_numbers and isinstance(correction, Label)
        for key in correction.specified_fields
    }
    plants = state.editable_tracks.plant_ids
    entry_points, tracked_points = (setup.tips or setup.sources for setup in (entry.setup, recording.setup))
    labels_by_plant = {} if entry_points else dict.fromkeys(plants, entry.plant_labels[0])
    for point, labels in zip(entry_points, entry.plant_labels, strict=False):
        if point in tracked_points and (plant := tracked_points.index(point) + 1) in plants:
            labels_by_plant[plant] = labels
        else:
            notes.append(f"No plant is tracked from {point.x:g},{point.y:g}, so its row's labels were not applied.")
    corrections = []
    for plant, labels in sorted(labels_by_plant.items()):
        current_labels = state.editable_tracks.labels.get(plant, {})
        changed_labels = {
            key: labels.get(key, "")
            for key in LABEL_COLUMNS
            if current_labels.get(key, "") != labels.get(key, "") and (plant, key) not in user_label_fields
        }
        if changed_labels:
            corrections.append(Label(plant, **changed_labels))
    if unapplied_count := len(user_entry_numbers & state.errors.keys()):
        notes.append(f"{unapplied_count} of its corrections did not fit the new tracks; its history still has them.")
    if edits := [Edit(number, correction) for number, correction in enumerate(corrections, 1)]:
        notes += library.submit_edits(recording.id, generate_id(), edits, BATCH_AUTHOR).errors
    return notes


def _flatten_setup(setup: Setup) -> dict[str, Any]:
    """Return the fields of `setup` and of its calibration, with a base or None for every tip."""
    padded_bases = setup.bases + (None,) * (len(setup.tips) - len(setup.bases))
    return vars(setup) | vars(setup.calibration) | {"bases": padded_bases}

"""The description of one recording in a batch, and its validation."""

import stat
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from plantweb.errors import InputError
from plantweb.media.hashing import compute_content_hash
from plantweb.model.recording import Clip, Setup
from plantweb.model.timeline import Assumption
from plantweb.pipeline.source_frames import convert_source_frames, count_source_frames
from plantweb.pipeline.validation import validate_experiment, validate_tracker_setup
from plantweb.text import replace_unprintable


@dataclass(frozen=True)
class BatchEntry:
    """One recording and its settings. Paths are absolute, so that every worker resolves them identically."""

    name: str  # the path relative to the input directory, or as written in the manifest
    path: Path
    setup: Setup
    trim: tuple[int, int | None] | None = None  # first and last frame; a last frame of None is the end of the clip
    # Labels that differ from the setup's: one mapping for each marked plant, or one for all detected plants.
    plant_labels: Sequence[Mapping[str, str]] = ({},)
    reference: Path | None = None
    weights: Path | None = None
    assumptions: tuple[Assumption, ...] = ()  # for reading the timeline of a recording that is not stored yet
    has_clip_indices: bool = False  # as in `KeyframeTable`
    is_scale_automatic: bool = False  # the setup then has no scale

    def build_setup(self, clip: Clip) -> Setup:
        """Return the setup with its trim and frame numbers resolved against `clip`."""
        first, last = self.trim or (0, None)
        trim = self.trim and (first, count_source_frames(clip) - 1 if last is None else last)
        return convert_source_frames(replace(self.setup, trim=trim), clip, has_clip_indices=self.has_clip_indices)


def validate_batch_entry(entry: BatchEntry, file_hashes: dict[Path, str]) -> BatchEntry:
    """Return `entry` with its name and file hashes in its setup, after all checks that do not open the recording.

    `file_hashes` is shared by a batch's entries and extended here, since they often use the same rig image or weights.
    """
    for path in (entry.reference, entry.weights):
        if path and path not in file_hashes:
            file_hashes[path] = _hash_file(path)
    setup = replace(
        entry.setup,
        name=replace_unprintable(entry.path.name if Path(entry.name).is_absolute() else entry.name),
        reference=file_hashes[entry.reference] if entry.reference else None,
        weights=file_hashes[entry.weights] if entry.weights else None,
    )
    if entry.reference and setup.kind != "roots":
        raise InputError(f"An image of the empty rig is for roots, so leave out the reference {entry.reference}.")
    if (setup.polarity, setup.plant_type) != ("auto", "auto") and setup.kind != "roots":
        raise InputError("The polarity and the plant type are for roots, so leave them out.")
    validate_experiment(setup)
    min_frame_count = 1 + max((point.frame for point in setup.points), default=0)
    validate_tracker_setup(setup, sys.maxsize, sys.maxsize, min_frame_count, require_tips=False)
    return replace(entry, setup=setup)


def _hash_file(path: Path) -> str:
    try:
        if stat.S_ISREG(path.stat().st_mode):
            return compute_content_hash(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    raise InputError(f"{path} is not a file.")

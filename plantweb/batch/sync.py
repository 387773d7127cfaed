"""Update one recording of a batch in its library, repeating only the steps whose inputs have changed."""

import shutil
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from plantweb.batch.entries import BatchEntry
from plantweb.batch.merge import BATCH_AUTHOR, AppliedBatchSettings, apply_entry_labels, merge_setups, replace_tips
from plantweb.batch.summary import ensure_batch_summary, has_batch_summary
from plantweb.batch.tasks import (
    UnresolvedSource,
    inspect_batch_recording,
    measure_batch_recording,
    search_batch_scale,
    track_batch_recording,
)
from plantweb.errors import InputError
from plantweb.files.atomic_write import write_atomically
from plantweb.files.random_ids import generate_id
from plantweb.library.service import Library
from plantweb.library.storage.history import read_history
from plantweb.library.storage.linked_sources import compute_source_fingerprint, has_source_fingerprint
from plantweb.library.storage.recordings import Recording, serialize_source_path
from plantweb.library.storage.results import get_result_path, save_result
from plantweb.library.storage.serialization import find_changed_setup_fields
from plantweb.model.calibration import Ruler
from plantweb.model.recording import Setup
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.pipeline.validation import validate_setup

_SOURCE_CHANGED_NOTE = "Its images have changed since this work was done, and were tracked again as a new recording."
_EARLIER_VERSION_NOTE = "Its tracks are from an earlier tracker version; --upgrade tracks it again."

type EntryState = Literal["tracked", "updated", "skipped", "failed"]
type TaskRunner = Callable[[partial[Any]], Any]  # executes the call in a worker and returns its value


@dataclass(frozen=True)
class EntryOutcome:
    """The last three columns of an entry's row in recordings.csv."""

    state: EntryState
    note: str = ""
    recording_id: str = ""


class BatchSynchronizer:
    """Updates a library from a batch's entries. Threads may call it concurrently for different entries.

    With `workers_share_library`, workers compute the metrics too. With `upgrade`, results of an earlier tracker
    version are replaced.
    """

    def __init__(
        self, library: Library, entries: Iterable[BatchEntry], *, workers_share_library: bool, upgrade: bool
    ) -> None:
        self._upgrade = upgrade
        self._library, self._workers_share_library = library, workers_share_library
        self._entry_paths = {entry.path for entry in entries}
        self._lock = threading.Lock()
        self._relinked_ids: set[str] = set()
        self._recordings_by_path: dict[Path, list[Recording]] = {}
        self._recordings_by_hash: dict[str, list[Recording]] = {}
        for recording in library.list_recordings():
            if recording.source_fingerprint:
                self._recordings_by_path.setdefault(recording.source, []).append(recording)
                self._recordings_by_hash.setdefault(recording.clip.sha256, []).append(recording)

    def sync_entry(self, entry: BatchEntry, run_task: TaskRunner | None) -> EntryOutcome | None:
        """Track, relabel and measure the entry's recording as far as necessary.

        Without `run_task`, change nothing and return None unless the recording is up to date.
        """
        serialize_source_path(entry.path)  # reject a path that cannot be stored before tracking, not after
        fingerprint, kind = compute_source_fingerprint(entry.path), entry.setup.kind
        unchanged_recordings = (
            candidate
            for candidate in self._recordings_by_path.get(entry.path, ())
            if candidate.setup.kind == kind
            and (candidate.source_fingerprint == fingerprint or _is_unchanged_since_format_1(candidate))
        )
        state: EntryState = "updated" if run_task else "skipped"
        if recording := next(unchanged_recordings, None):
            clip = recording.clip
        elif run_task:
            inspected = run_task(
                partial(inspect_batch_recording, entry.path, fingerprint, entry.setup, entry.assumptions)
            )
            recording = self._relink_matching_recording(entry, fingerprint, inspected.sha256)
            if recording:
                clip = recording.clip  # its corrections refer to the stored timeline
            elif isinstance(inspected, UnresolvedSource):
                raise InputError(inspected.message)
            else:
                clip = inspected
        else:
            return None
        requested = entry.build_setup(clip)
        applied = AppliedBatchSettings.read(recording) if recording else None
        proposals = applied.scale_proposals if applied else None
        if not proposals and run_task and (entry.is_scale_automatic or requested.calibration.mm_per_px):
            proposals = run_task(partial(search_batch_scale, entry.path, clip))
        if entry.is_scale_automatic:
            if not proposals:
                return None
            requested = proposals.apply_automatic_scale(requested)
        if recording and applied and applied.found and not requested.tips:
            detected_setup = replace_tips(requested, applied.setup.tips)
            requested = detected_setup if self._find_result_key(recording, detected_setup) else requested
        while True:  # tracks more than once only if a user concurrently moves a point in the app
            recording = recording and self._library.get_recording(recording.id)
            setup, preserved_groups = merge_setups(
                requested, applied.setup if applied else requested, recording.setup if recording else requested
            )
            validate_setup(clip, setup, require_tips=False)
            if recording and (result_key := self._find_result_key(recording, setup)):
                break
            if not run_task:
                return None
            rig_path = (
                recording.rig_image_path if recording and setup.reference != requested.reference else entry.reference
            )
            weights_path = entry.weights if setup.weights else None
            tips, tracking = run_task(
                partial(track_batch_recording, entry.path, fingerprint, clip, setup, rig_path, weights_path)
            )
            if tips != setup.tips:
                requested, setup = replace_tips(requested, tips), replace_tips(setup, tips)
            recording = recording or self._library.recording_store.insert_linked(
                generate_id(), entry.path, fingerprint, clip, setup
            )
            save_result(tracking, _get_result_path(recording, setup))
            state = "tracked"

        expected = AppliedBatchSettings(
            requested, not entry.setup.tips, list(entry.plant_labels), result_key, scale_proposals=proposals
        )
        if (
            not applied
            or expected != applied
            or state == "tracked"
            or find_changed_setup_fields(setup, recording.setup)
        ):
            if not run_task:
                return None
            applied = self._apply_entry_settings(entry, recording, setup, expected)
        if run_task:
            self._update_summary(recording.id, run_task)
        elif not has_batch_summary(recording, self._library.get_revision(recording.id)):
            return None
        notes = [f"What was set in the app holds for its {', '.join(preserved_groups)}."] if preserved_groups else []
        if result_key != compute_tracking_key(clip, setup):
            notes.append(_EARLIER_VERSION_NOTE)
        is_automatic = entry.is_scale_automatic and "scale" not in preserved_groups
        if scale_note := proposals and proposals.describe_scale(setup.calibration.mm_per_px, is_automatic=is_automatic):
            notes.append(scale_note)
        return EntryOutcome(state, " ".join(notes + applied.notes), recording.id)

    def prune_outdated_recordings(self, entry: BatchEntry, outcome: EntryOutcome) -> EntryOutcome:
        """Delete the batch's recordings of earlier content at `entry.path`, except those that a user has edited."""
        for outdated in self._recordings_by_path.get(entry.path, ()):
            if (
                outcome.recording_id in ("", outdated.id)
                or outdated.id in self._relinked_ids
                or not AppliedBatchSettings.read(outdated)
            ):
                continue
            history = read_history(self._library.database, outdated.id)
            if all(row.author == BATCH_AUTHOR or row.kind == "result" for row in history):
                self._library.delete_recording(outdated.id)
                continue
            # Returning the recording excludes it from comparisons.
            if history[-1].author != BATCH_AUTHOR or history[-1].kind != "returned":
                self._library.submit_review(
                    outdated.id, "returned", _SOURCE_CHANGED_NOTE, BATCH_AUTHOR, history[-1].number
                )
            note = f"The work done on its earlier images is kept in recording {outdated.id[:8]}."
            outcome = replace(outcome, note=f"{outcome.note} {note}".strip())
        return outcome

    def _find_result_key(self, recording: Recording, setup: Setup) -> str | None:
        """Return the key of a usable result for `setup`, preferring this tracker version's, or None."""
        if _get_result_path(recording, setup).exists():
            return compute_tracking_key(recording.clip, setup)
        result = None if self._upgrade else self._library.result_store.find_current(replace(recording, setup=setup))
        return result.key if result else None

    def _relink_matching_recording(self, entry: BatchEntry, fingerprint: str, sha256: str) -> Recording | None:
        """Link the recording with the same content to `entry.path`, if its files were touched, moved or copied."""
        with self._lock:
            candidates = (
                candidate
                for candidate in self._recordings_by_hash.get(sha256, ())
                if candidate.setup.kind == entry.setup.kind
            )
            for recording in sorted(candidates, key=lambda candidate: candidate.source != entry.path):
                is_available = recording.source == entry.path or recording.source not in self._entry_paths
                if is_available and recording.id not in self._relinked_ids:
                    self._relinked_ids.add(recording.id)
                    self._library.recording_store.update_linked_source(recording.id, entry.path, fingerprint)
                    return recording
        return None

    def _apply_entry_settings(
        self, entry: BatchEntry, recording: Recording, setup: Setup, applied: AppliedBatchSettings
    ) -> AppliedBatchSettings:
        """Each step is idempotent and batch.json is written last, so the next run completes an interrupted update."""
        if entry.reference and not (rig_path := recording.get_rig_image_path(str(entry.setup.reference))).exists():
            with entry.reference.open("rb") as original, write_atomically(rig_path) as copy:
                shutil.copyfileobj(original, copy)
        if find_changed_setup_fields(recording.setup, setup):
            mm_per_px = setup.calibration.mm_per_px
            ruler = None if mm_per_px == recording.setup.calibration.mm_per_px else Ruler(given_mm_per_px=mm_per_px)
            recording = self._library.update_setup(recording.id, setup, ruler, BATCH_AUTHOR)
        if applied.key == compute_tracking_key(recording.clip, setup):  # otherwise an earlier version's result stays
            self._library.result_store.attach_cached_result(recording)
        applied = replace(applied, notes=apply_entry_labels(self._library, recording, entry))
        applied.write(recording)
        return applied

    def _update_summary(self, recording_id: str, run_task: TaskRunner) -> None:
        if self._workers_share_library:
            run_task(partial(measure_batch_recording, self._library.root, recording_id))
        else:
            with self._lock:  # one analysis at a time, since a large one needs much memory and evicts the others
                ensure_batch_summary(self._library, recording_id)


def _get_result_path(recording: Recording, setup: Setup) -> Path:
    return get_result_path(recording, compute_tracking_key(recording.clip, setup))


def _is_unchanged_since_format_1(recording: Recording) -> bool:
    """Return whether a recording of format 1 is unchanged. Its fingerprint omits image formats that it did not read."""
    return recording.clip.has_raw_pages and has_source_fingerprint(recording.source, recording.source_fingerprint)

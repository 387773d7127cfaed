"""Choose recordings to fine-tune a tracker on, and manage the jobs and their weights."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime

from plantweb.corrections import CORRECTION_TYPES, Label, Trim
from plantweb.errors import InputError
from plantweb.files.random_ids import generate_id
from plantweb.library.jobs.status import JobStatus
from plantweb.library.operations.base import LibraryBase
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.trained_weights import TrainedWeights
from plantweb.model.analysis import RecordingKind
from plantweb.text import replace_unprintable

MAX_WEIGHTS_NAME_LENGTH = 80  # characters


class FineTuningOperations(LibraryBase):
    """The methods of `Library` for fine-tuning."""

    def list_training_candidates(self) -> list[Recording]:
        """Return the tracked recordings with images that are approved or whose tracks were corrected, newest first."""
        reviews, corrected_ids = self.get_all_reviews(), self._list_corrected_recording_ids()
        return [
            recording
            for recording in self.list_recordings()
            if (
                recording.id in corrected_ids
                or (recording.id in reviews and reviews[recording.id][1].state == "approved")
            )
            and recording.clip.pictures
            and self.result_store.find_current(recording)
        ]

    def start_fine_tuning(self, recording_ids: Iterable[str], name: str, author: str = "") -> TrainedWeights:
        """Queue the fine-tuning of the default tracker on recordings of one kind. `name` labels the result."""
        recording_ids, name = tuple(dict.fromkeys(recording_ids)), replace_unprintable(name).strip()
        if not 0 < len(name) <= MAX_WEIGHTS_NAME_LENGTH:
            raise InputError(f"Give the weights a name of 1 to {MAX_WEIGHTS_NAME_LENGTH} characters.")
        recordings = [self.load_training_labels(id).recording for id in recording_ids]
        kinds = {recording.setup.kind for recording in recordings}
        if len(kinds) != 1:
            raise InputError("Choose at least one recording to learn from, and only shoots or only roots.")
        students = tuple(sorted({recording.owner or recording.student for recording in recordings} - {""}))
        record = TrainedWeights(
            generate_id(), name, kinds.pop(), recording_ids, author, datetime.now(UTC), students=students
        )
        self._fine_tuning_queue.submit(record)
        return record

    def list_fine_tuning_jobs(self) -> list[tuple[TrainedWeights, JobStatus]]:
        """Return the waiting, running, failed and finished jobs, oldest first. Cheap enough to poll."""
        return self._fine_tuning_queue.list_jobs()

    def list_weights_names(self, kind: RecordingKind) -> dict[str, str]:
        """Return the name of each finished job for `kind`, by its value for `Setup.weights`."""
        records = (record for record, _ in self.list_fine_tuning_jobs() if record.kind == kind)
        return {record.sha256: record.name for record in records if record.sha256}

    def delete_fine_tuning_job(self, job_id: str) -> None:
        """Cancel the job if it is active, and delete its weights. Results that were tracked with them remain."""
        self._fine_tuning_queue.remove(job_id)

    def _list_corrected_recording_ids(self) -> set[str]:
        kinds = json.dumps([kind for kind in CORRECTION_TYPES if kind not in (Label.kind, Trim.kind)])
        query = "SELECT DISTINCT recording FROM history WHERE kind IN (SELECT value FROM json_each(?))"
        return {id for (id,) in self.database.fetch_rows(query, kinds)}

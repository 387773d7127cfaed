"""The operations for running a course, most of which need a reviewer: erasure, assignments and fine-tuning."""

from collections.abc import Iterable
from datetime import datetime

import pandas as pd

from plantweb.errors import InputError
from plantweb.library.authorization.policy import AccessPolicy, redact_errors
from plantweb.library.classroom.assignments import Assignment, AssignmentDefinition
from plantweb.library.jobs.status import JobStatus
from plantweb.library.review.hand_in import HandInStatus
from plantweb.library.storage.deletion import DeletedRecording
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.trained_weights import TrainedWeights
from plantweb.model.analysis import RecordingKind


class AuthorizedCourseOperations(AccessPolicy):
    """Part of `AuthorizedLibrary`. The methods are documented in `plantweb.library.operations`."""

    # Restoring and erasing

    @redact_errors
    def list_deleted_recordings(self) -> list[DeletedRecording]:
        self._require_reviewer("see deleted recordings")
        return self._library.list_deleted_recordings()

    @redact_errors
    def restore_recording(self, id: str, author: str = "") -> None:
        self._require_reviewer("restore a recording")
        self._library.restore_recording(id, self._resolve_author(author))

    @redact_errors
    def erase_recording(self, id: str) -> None:
        self._require_reviewer("erase a recording")
        self._library.erase_recording(id)

    @redact_errors
    def list_former_students(self) -> dict[str, str]:
        self._require_reviewer("see former students")
        return self._library.list_former_students()

    @redact_errors
    def list_backup_times(self) -> list[datetime]:
        self._require_reviewer("see the backups")
        return self._library.list_backup_times()

    @redact_errors
    def erase_student(self, student_id: str) -> None:
        self._require_reviewer("erase a student")
        self._library.erase_student(student_id)

    @redact_errors
    def erase_class(self) -> None:
        self._require_reviewer("erase the class")
        self._library.erase_class()

    # Assignments

    @redact_errors
    def list_assignments(self) -> list[Assignment]:
        return self._library.list_assignments()

    @redact_errors
    def get_assignment(self, assignment_id: str) -> Assignment:
        return self._library.get_assignment(assignment_id)

    @redact_errors
    def save_assignment(self, definition: AssignmentDefinition, assignment_id: str | None = None) -> Assignment:
        self._require_reviewer("define an assignment")
        return self._library.save_assignment(definition, assignment_id)

    @redact_errors
    def delete_assignment(self, assignment_id: str) -> None:
        self._require_reviewer("delete an assignment")
        self._library.delete_assignment(assignment_id)

    @redact_errors
    def set_comparison_released(self, assignment_id: str, is_released: bool) -> None:
        self._require_reviewer("release a comparison")
        self._library.set_comparison_released(assignment_id, is_released)

    @redact_errors
    def assign_recording(self, id: str, assignment_id: str, author: str = "") -> Recording:
        id, author = self._authorize_recording(id), self._resolve_author(author)
        return self._library.assign_recording(id, assignment_id, author)

    @redact_errors
    def get_hand_in_status(self, id: str) -> HandInStatus:
        return self._library.get_hand_in_status(self._authorize_recording(id))

    @redact_errors
    def hand_in_recording(self, id: str, author: str = "") -> None:
        self._library.hand_in_recording(self._authorize_recording(id), self._resolve_author(author))

    @redact_errors
    def build_marking_table(self, assignment_id: str) -> pd.DataFrame:
        self._require_reviewer("download the class's table")
        return self._library.build_marking_table(assignment_id)

    @redact_errors
    def render_class_comparison(self, assignment_id: str) -> bytes:
        if self._student_id and not self._library.get_assignment(assignment_id).is_released:
            raise InputError("Your instructor has not released the comparison of this assignment.")
        return self._library.render_class_comparison(assignment_id)

    # Fine-tuning

    @redact_errors
    def list_training_candidates(self) -> list[Recording]:
        self._require_reviewer("fine-tune a tracker")
        return self._library.list_training_candidates()

    @redact_errors
    def start_fine_tuning(self, recording_ids: Iterable[str], name: str, author: str = "") -> TrainedWeights:
        self._require_reviewer("fine-tune a tracker")
        return self._library.start_fine_tuning(recording_ids, name, self._resolve_author(author))

    @redact_errors
    def list_fine_tuning_jobs(self) -> list[tuple[TrainedWeights, JobStatus]]:
        self._require_reviewer("see the fine-tuning jobs")
        return [(record, self._redact_status(status)) for record, status in self._library.list_fine_tuning_jobs()]

    @redact_errors
    def list_weights_names(self, kind: RecordingKind) -> dict[str, str]:
        return self._library.list_weights_names(kind)

    @redact_errors
    def delete_fine_tuning_job(self, job_id: str) -> None:
        self._require_reviewer("delete weights")
        self._library.delete_fine_tuning_job(job_id)

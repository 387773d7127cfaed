"""Define assignments, hand recordings in, and report on the class's work."""

from dataclasses import replace

import pandas as pd

from plantweb.errors import InputError
from plantweb.library.classroom.assignments import Assignment, AssignmentDefinition, AssignmentStore
from plantweb.library.classroom.roster import read_students
from plantweb.library.export.assignment import build_marking_table, render_anonymous_comparison
from plantweb.library.jobs.correction_queue import list_pending_correction_jobs
from plantweb.library.operations.base import LibraryBase
from plantweb.library.review.hand_in import HandInStatus, build_hand_in_status, list_missing_calibration
from plantweb.library.storage.history import append_history_entry
from plantweb.library.storage.recordings import Recording


class AssignmentOperations(LibraryBase):
    """The methods of `Library` for assignments. They raise InputError for an `assignment_id` that does not exist."""

    @property
    def _assignment_store(self) -> AssignmentStore:
        return AssignmentStore(self.database)

    def list_assignments(self) -> list[Assignment]:
        """Return all assignments, oldest first."""
        return self._assignment_store.list_assignments()

    def get_assignment(self, assignment_id: str) -> Assignment:
        """Return the assignment."""
        return self._assignment_store.get(assignment_id)

    def save_assignment(self, definition: AssignmentDefinition, assignment_id: str | None = None) -> Assignment:
        """Add an assignment, or replace the definition of `assignment_id`, which changes no recording."""
        return self._assignment_store.save(definition, assignment_id)

    def delete_assignment(self, assignment_id: str) -> None:
        """Remove the assignment. Its recordings stay. Idempotent."""
        self._assignment_store.delete(assignment_id)

    def set_comparison_released(self, assignment_id: str, is_released: bool) -> None:
        """Let students open the assignment's anonymous comparison, or stop that."""
        self._assignment_store.set_released(assignment_id, is_released)

    def assign_recording(self, id: str, assignment_id: str, author: str = "") -> Recording:
        """Make the recording part of the assignment, or with "" of none. A change withdraws a hand-in.

        The setup gets the assignment's experiment and view, and its interval unless the recording has a time.
        """
        with self.database.open_transaction() as connection:
            recording = self.get_recording(id)
            if recording.assignment_id == assignment_id:
                return recording
            definition = self.get_assignment(assignment_id).definition if assignment_id else None
            if definition and definition.kind != recording.setup.kind:
                raise InputError(f"That assignment is about {definition.kind}, not {recording.setup.kind}.")
            connection.execute("UPDATE recordings SET assignment = ? WHERE id = ?", (assignment_id, id))
            fields = {"note": definition.title if definition else ""}
            append_history_entry(connection, id, "assigned", fields, author=author)
        if not definition:
            return self.get_recording(id)
        setup = replace(recording.setup, experiment=definition.experiment, view=definition.view)
        if "time" in list_missing_calibration(recording):
            setup = replace(setup, calibration=replace(setup.calibration, interval_s=definition.interval_s))
        return self.update_setup(id, setup, author=author)

    def get_hand_in_status(self, id: str) -> HandInStatus:
        """Return the recording's assignment, if it has one, and what is missing for a hand-in."""
        recording = self.get_recording(id)
        assignment = self.get_assignment(recording.assignment_id) if recording.assignment_id else None
        return build_hand_in_status(recording, assignment, self.get_review(id), self.get_labels(id))

    def hand_in_recording(self, id: str, author: str = "") -> None:
        """Hand in a recording that has an assignment or was returned. Raises InputError if anything is missing.

        It does nothing if the recording is handed in or approved already.
        """
        with self.database.open_transaction() as connection:
            status = self.get_hand_in_status(id)
            if not status.is_due:
                if status.review.state == "open" and not status.review.handed_in_at:
                    raise InputError("This recording is part of no assignment, so choose one in Set up.")
                return
            if status.missing:
                raise InputError(f"It was not handed in. {' '.join(status.missing)}")
            if list_pending_correction_jobs(self.database, id):
                raise InputError("A correction is still being tracked, so wait for it and check it first.")
            append_history_entry(connection, id, "handed_in", author=author)

    def build_marking_table(self, assignment_id: str) -> pd.DataFrame:
        """Return a row per student and plant of the assignment, as docs/instructor-guide.md defines it."""
        definition, students = self.get_assignment(assignment_id).definition, read_students(self.root).values()
        return build_marking_table(self, definition, self._list_student_recordings(assignment_id), students)

    def render_class_comparison(self, assignment_id: str) -> bytes:
        """Return the assignment's pooled, anonymous comparison as self-contained HTML."""
        definition = self.get_assignment(assignment_id).definition
        return render_anonymous_comparison(self, definition, self._list_student_recordings(assignment_id))

    def _list_student_recordings(self, assignment_id: str) -> list[Recording]:
        recordings = reversed(self.list_recordings())
        return [recording for recording in recordings if recording.owner and recording.assignment_id == assignment_id]

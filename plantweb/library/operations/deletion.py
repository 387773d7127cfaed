"""Delete and restore recordings, and erase recordings, students or the class without a trace."""

import errno
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime

from plantweb.library.classroom.ownership import list_former_students
from plantweb.library.classroom.roster import Classroom
from plantweb.library.operations.base import LibraryBase
from plantweb.library.storage.backup import read_backup_times
from plantweb.library.storage.deletion import DeletedRecording, DeletionStore
from plantweb.library.storage.log_entries import remove_log_entries
from plantweb.library.storage.recordings import Recording, StoredOwner
from plantweb.library.storage.trained_weights import TrainedWeights, WeightsStore


class DeletionOperations(LibraryBase):
    """The methods of `Library` for deletion, which can be undone for `RETENTION_DAYS`, and erasure, which cannot."""

    @property
    def _deletion_store(self) -> DeletionStore:
        return DeletionStore(self.database, self.recording_store)

    def delete_recording(self, id: str, author: str = "") -> None:
        """Hide the recording and stop its jobs. Its files stay, and count toward its owner's quota. Idempotent."""
        if recording := self.find_recording(id):
            self._preview_cache.remove(recording)
            self._scheduler.discard_jobs(id)
            self._deletion_store.mark_deleted(id, author)
            self._scheduler.cancel_correction_jobs(id)  # last, or the scheduler would find them pending again

    def list_deleted_recordings(self) -> list[DeletedRecording]:
        """Return the recordings that can be restored, the latest deletion first."""
        return self._deletion_store.list_restorable()

    def restore_recording(self, id: str, author: str = "") -> None:
        """Undo `delete_recording`. The recording has its owner, results, history and review state again."""
        self._deletion_store.restore(id, author)
        self.notify_workers()

    def erase_recording(self, id: str) -> None:
        """Remove every file and row of the recording, deleted or not, and its downloads. Idempotent.

        The weights that were fine-tuned on it are removed too, if it is a student's.
        """
        if rows := [row for row in self.recording_store.list_stored_owners() if row.recording_id == id]:
            self._erase_with_weights(rows)
            self._remove_downloads(rows[0].owner)

    def list_former_students(self) -> dict[str, str]:
        """Return, by ID, the names of those who are no longer in the roster but whose recordings are still stored."""
        return list_former_students(self)

    def list_backup_times(self) -> list[datetime]:
        """Return when each backup was made, oldest first. No erasure reaches a backup."""
        return read_backup_times(self.root)

    def erase_student(self, student_id: str) -> None:
        """Remove a present or former student, with their uploads, recordings and weights, and clear the log.

        That includes the recordings that a reviewer has imported from a ZIP with the student's name. Idempotent.
        """
        classroom = Classroom(self.root)
        if (name := self._list_student_names(classroom).get(student_id)) is None:
            return
        classroom.remove_student(student_id)  # first, so that no new upload begins
        self.uploads.discard_all(student_id)
        self._erase_with_weights(
            [
                row
                for row in self.recording_store.list_stored_owners()
                if row.owner == student_id or (name and not row.owner and row.student == name)
            ]
        )
        self._remove_weights(lambda record: not {student_id, name}.isdisjoint(record.students))
        self._remove_downloads(student_id)
        WeightsStore(self.root).redact_names([name])
        remove_log_entries(self.root)  # a rejected upload's entry has no ID by which to find it

    def erase_class(self) -> None:
        """Erase all students, replace the class code, and withdraw each released comparison.

        The assignments stay, as do the recordings that belong to no student, and weights that only those trained.
        """
        classroom = Classroom(self.root)
        classroom.rotate_class_code()
        WeightsStore(self.root).redact_names(self._list_student_names(classroom).values())
        classroom.remove_all_students()
        self.uploads.discard_all()
        rows = self.recording_store.list_stored_owners()
        self._erase_with_weights([row for row in rows if row.owner or row.student])
        self._remove_weights(lambda record: bool(record.students))
        self.database.execute("UPDATE assignments SET released = 0")
        shutil.rmtree(self.root / "downloads", ignore_errors=True)
        remove_log_entries(self.root)

    def erase_expired_recordings(self) -> None:
        """Erase the recordings whose retention period has ended, and finish an interrupted erasure."""
        if not (recordings := self._deletion_store.list_erasable()):
            return
        for recording in recordings:
            self._preview_cache.remove(recording)
            shutil.rmtree(recording.directory, ignore_errors=True)
            self._preview_cache.remove(recording)  # again: previews can be written for as long as that directory exists
            self._remove_references(recording)
            if not recording.directory.exists():  # Windows cannot delete a file that is open
                self._deletion_store.remove_row(recording.id)
        with suppress(OSError):  # it needs free space; the rows themselves are overwritten already
            self.database.vacuum()

    def _list_student_names(self, classroom: Classroom) -> dict[str, str]:
        return self.list_former_students() | {student.id: student.name for student in classroom.roster.students}

    def _erase_recordings(self, ids: Collection[str]) -> None:
        for id in ids:
            try:
                self._deletion_store.mark_erased(id)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                shutil.rmtree(self.recording_store.get_directory(id), ignore_errors=True)  # for the database's journal
                self._deletion_store.mark_erased(id)
            self._scheduler.discard_jobs(id)
            self._scheduler.cancel_correction_jobs(id)
        self.erase_expired_recordings()

    def _erase_with_weights(self, rows: Collection[StoredOwner]) -> None:
        """Erase the recordings of `rows`, and the weights that were fine-tuned on those that are students'."""
        student_recording_ids = {row.recording_id for row in rows if row.owner or row.student}
        self._remove_weights(lambda record: not student_recording_ids.isdisjoint(record.recording_ids))
        self._erase_recordings([row.recording_id for row in rows])  # last, since a retry finds the weights by these

    def _remove_weights(self, is_affected: Callable[[TrainedWeights], bool]) -> None:
        """Remove the fine-tuning jobs for which `is_affected` is true, with their weights."""
        for record, _ in self._fine_tuning_queue.list_jobs():
            if is_affected(record):
                self._fine_tuning_queue.remove(record.id)

    def _remove_references(self, recording: Recording) -> None:
        """An unfinished fine-tuning job reads the recording, and a failed one's error may quote its title."""
        self._remove_weights(lambda record: record.state != "done" and recording.id in record.recording_ids)
        remove_log_entries(self.root, {recording.id, recording.title, recording.file_name})

    def _remove_downloads(self, owner: str) -> None:
        """Remove the generated files of `owner` and of the reviewers, since only those can hold the owner's data."""
        for recipient in {owner, ""}:
            for directory in self.root.glob(str(self.get_download_directory("*", recipient).relative_to(self.root))):
                shutil.rmtree(directory, ignore_errors=True)

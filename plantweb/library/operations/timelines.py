"""Edit or read again the order and times of a recording's frames."""

from contextlib import suppress
from dataclasses import replace

from plantweb.errors import InputError
from plantweb.library.ingest.questions import DEFAULT_IMPORT_OPTIONS, ImportOptions
from plantweb.library.ingest.sidecars import is_timeline_checked, mark_timeline_checked
from plantweb.library.ingest.source_import import SourceImporter
from plantweb.library.ingest.timeline_change import (
    add_retimed_copy,
    build_edited_calibration,
    check_marked_frames_retained,
    reread_timeline,
    store_times,
)
from plantweb.library.ingest.transaction import open_import_transaction
from plantweb.library.operations.deletion import DeletionOperations
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, edit_clip
from plantweb.model.timeline import TimelineEdit, has_same_frames

_COPY_SUFFIX = " (new timeline)"  # of the name of a recording whose earlier timeline is retained


class TimelineOperations(DeletionOperations):
    """The methods of `Library` for timelines."""

    def edit_timeline(self, id: str, edit: TimelineEdit, author: str = "") -> Recording:
        """Apply `edit`, and return the recording that has the new timeline.

        New times are stored in place. Other frames make a new recording with the same marks and labels, which replaces
        the old one unless that has a result or a review.
        """
        (recording := self.get_recording(id)).require_images()
        clip = edit_clip(recording.clip, edit)
        check_marked_frames_retained(recording, clip)
        calibration = build_edited_calibration(recording, clip, has_entered_times=edit.times_s is not None)
        if (clip, calibration) == (recording.clip, recording.setup.calibration):
            return recording
        mark_timeline_checked(recording)
        return self._change_timeline(recording, clip, calibration, author)

    def is_timeline_checked(self, id: str) -> bool:
        """Return whether the timeline is known to be the current reading of the files, or a user's choice."""
        return is_timeline_checked(self.get_recording(id))

    def propose_timeline(self, id: str, import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS) -> Clip | None:
        """Read the files again, and return that clip, or None if it has the stored timeline. May take minutes.

        Raises one of `QUESTION_ERRORS` if `import_options` leave the files ambiguous.
        """
        return reread_timeline(self.background_decoder_pool, self.get_recording(id), import_options)

    def separate_recording(self, id: str, import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS) -> Recording:
        """Add a recording for each series in the files of `id`, which is retained, and return the first."""
        (recording := self.get_recording(id)).check_source_unchanged()
        with open_import_transaction(self, self.uploads.create(recording.owner)) as transaction:
            importer = SourceImporter(transaction, recording.setup.kind, replace(import_options, separate_series=True))
            importer.import_recording_source(recording)
            for copy_id in transaction.recording_ids:
                self.recording_store.copy_student_and_assignment(recording, copy_id)
        mark_timeline_checked(recording)
        return self._finish_import(transaction)

    def accept_timeline(self, id: str, clip: Clip, author: str = "") -> Recording:
        """Like `edit_timeline`, for a `clip` from `propose_timeline`."""
        recording = self.get_recording(id)
        if clip.sha256 != recording.clip.sha256:
            raise InputError("That reading is of other files; read the files again.")
        changed_recording = self._change_timeline(recording, clip, recording.setup.calibration, author)
        if self.find_recording(id):
            mark_timeline_checked(recording)
        return changed_recording

    def keep_timeline(self, id: str) -> None:
        """Make `is_timeline_checked` true, so that no other reading is offered unasked."""
        mark_timeline_checked(self.get_recording(id))

    def _change_timeline(self, recording: Recording, clip: Clip, calibration: Calibration, author: str) -> Recording:
        id = recording.id
        if has_same_frames(recording.clip.timeline, clip.timeline):
            store_times(self, id, clip, calibration, author)
            return self.get_recording(id)
        recording.check_source_unchanged()
        is_retained = bool(self.result_store.list_results(recording)) or self.get_review(id).state != "open"
        setup, tracking = replace(recording.setup, calibration=calibration), self.get_tracking(id)
        if is_retained:
            setup = replace(setup, name=f"{recording.title.removesuffix(_COPY_SUFFIX)}{_COPY_SUFFIX}")
        if tracking and setup.kind == "roots" and not setup.sources:  # labels refer to the plants by number
            setup = replace(setup, sources=tracking.sources)
        copy = add_retimed_copy(self, recording, clip, setup, self.list_corrections(id), author)
        self._preview_cache.schedule_prefetch(copy)
        if not is_retained:
            self._erase_recordings([id])
        elif tracking:
            with suppress(InputError):  # the queue is full or the setup is invalid, which Track reports
                self.start_tracking(copy.id)
        return copy

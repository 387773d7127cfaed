"""The recordings that a user may access, with their jobs, results and downloads."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from plantweb.comparison.groups import Comparison
from plantweb.corrections import Correction
from plantweb.library.authorization.course import AuthorizedCourseOperations
from plantweb.library.authorization.policy import redact_errors
from plantweb.library.authorization.uploads import AuthorizedUploadStore
from plantweb.library.export.exporter import export_library_files, get_recording_charts
from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.library.export.selection import Selection
from plantweb.library.ingest.questions import DEFAULT_IMPORT_OPTIONS, ImportOptions, ImportQuestion
from plantweb.library.jobs.status import JobStatus
from plantweb.library.previews.renderer import PixelBox
from plantweb.library.review.approval import Review, ReviewDecision
from plantweb.library.review.audit_log import AuditLogEntry
from plantweb.library.review.edits import Edit, EditResponse
from plantweb.library.review.summaries import ReviewQueueEntry, build_review_queue_entries
from plantweb.library.storage.quota import check_download_disk_space
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import Analysis, RecordingKind
from plantweb.model.calibration import Ruler
from plantweb.model.recording import Clip, Setup
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.model.timeline import TimelineEdit
from plantweb.model.tracks import Point, ProgressCallback, Tracking
from plantweb.plots.style import Chart


class AuthorizedLibrary(AuthorizedCourseOperations):
    """`Library`, restricted for a student to their own recordings. Methods of the same name are documented there."""

    @property
    def uploads(self) -> AuthorizedUploadStore:
        return AuthorizedUploadStore(self._library, self._user)

    # Recordings

    @redact_errors
    def list_recordings(self, owner: str | None = None) -> list[Recording]:
        return self._library.list_recordings(self._resolve_owner(owner))

    @redact_errors
    def find_recording(self, id: str) -> Recording | None:
        return self._library.find_recording(self._authorize_recording(id))

    @redact_errors
    def get_recording(self, id: str) -> Recording:
        return self._library.get_recording(self._authorize_recording(id))

    @redact_errors
    def list_used_labels(self, owner: str | None = None) -> dict[str, list[str]]:
        return self._library.list_used_labels(self._resolve_owner(owner))

    @redact_errors
    def add_upload(
        self, upload: str, kind: RecordingKind = "shoots", import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS
    ) -> Recording:
        return self._library.add_upload(self._authorize_upload(upload), kind, import_options)

    @redact_errors
    def list_upload_questions(self) -> dict[str, ImportQuestion]:
        return self._library.list_upload_questions(self._student_id)

    @redact_errors
    def list_group(self, id: str) -> list[Recording]:
        return self._library.list_group(self._authorize_recording(id))

    @redact_errors
    def list_same_upload(self, id: str) -> list[Recording]:
        return self._library.list_same_upload(self._authorize_recording(id))

    @redact_errors
    def add_example(self, kind: RecordingKind = "shoots", owner: str = "") -> Recording:
        return self._library.add_example(kind, self._resolve_owner(owner))

    @redact_errors
    def add_rig_image(self, id: str, upload: str, author: str = "") -> Recording:
        id, upload = self._authorize_recording(id), self._authorize_upload(upload)
        return self._library.add_rig_image(id, upload, self._resolve_author(author))

    @redact_errors
    def add_tracing(self, id: str, upload: str, author: str = "") -> Recording:
        id, upload = self._authorize_recording(id), self._authorize_upload(upload)
        return self._library.add_tracing(id, upload, self._resolve_author(author))

    def add_linked_source(
        self, path_text: str, kind: RecordingKind, import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS
    ) -> Recording:
        self._require_local_user()
        return self._library.add_linked_source(path_text, kind, import_options)

    def relink_source(self, id: str, path_text: str) -> None:
        self._require_local_user()
        self._library.relink_source(id, path_text)

    @redact_errors
    def update_setup(self, id: str, setup: Setup, ruler: Ruler | None = None, author: str = "") -> Recording:
        return self._library.update_setup(self._authorize_recording(id), setup, ruler, self._resolve_author(author))

    @redact_errors
    def delete_recording(self, id: str, author: str = "") -> None:
        self._library.delete_recording(self._authorize_recording(id), self._resolve_author(author))

    @redact_errors
    def get_preview(self, id: str, frame: int, *, flipped: bool = False) -> bytes:
        return self._library.get_preview(self._authorize_recording(id), frame, flipped=flipped)

    @redact_errors
    def render_region(self, id: str, frame: int, box: PixelBox, long_side: int, *, flipped: bool = False) -> bytes:
        return self._library.render_region(self._authorize_recording(id), frame, box, long_side, flipped=flipped)

    # Timelines

    @redact_errors
    def edit_timeline(self, id: str, edit: TimelineEdit, author: str = "") -> Recording:
        return self._library.edit_timeline(self._authorize_recording(id), edit, self._resolve_author(author))

    @redact_errors
    def is_timeline_checked(self, id: str) -> bool:
        return self._library.is_timeline_checked(self._authorize_recording(id))

    @redact_errors
    def propose_timeline(self, id: str, import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS) -> Clip | None:
        return self._library.propose_timeline(self._authorize_recording(id), import_options)

    @redact_errors
    def accept_timeline(self, id: str, clip: Clip, author: str = "") -> Recording:
        return self._library.accept_timeline(self._authorize_recording(id), clip, self._resolve_author(author))

    @redact_errors
    def separate_recording(self, id: str, import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS) -> Recording:
        return self._library.separate_recording(self._authorize_recording(id), import_options)

    @redact_errors
    def keep_timeline(self, id: str) -> None:
        self._library.keep_timeline(self._authorize_recording(id))

    # Tracking

    @redact_errors
    def propose_sources(self, id: str) -> tuple[Point, ...]:
        return self._library.propose_sources(self._authorize_recording(id))

    @redact_errors
    def poll_scale_proposals(self, id: str) -> ScaleProposals | None:
        return self._library.poll_scale_proposals(self._authorize_recording(id))

    @redact_errors
    def poll_proposed_tips(self, id: str, timeout_s: float = 0) -> tuple[Point, ...] | None:
        return self._library.poll_proposed_tips(self._authorize_recording(id), timeout_s)

    @redact_errors
    def start_tracking(self, id: str, *, upgrade: bool = False) -> JobStatus:
        return self._redact_status(self._library.start_tracking(self._authorize_recording(id), upgrade=upgrade))

    @redact_errors
    def get_upgrade_status(self, id: str) -> JobStatus | None:
        status = self._library.get_upgrade_status(self._authorize_recording(id))
        return status and self._redact_status(status)

    @redact_errors
    def get_job_status(self, id: str) -> JobStatus:
        return self._redact_status(self._library.get_job_status(self._authorize_recording(id)))

    @redact_errors
    def cancel_tracking(self, id: str) -> None:
        self._library.cancel_tracking(self._authorize_recording(id))

    # Results and corrections

    @redact_errors
    def get_tracking(self, id: str) -> Tracking | None:
        return self._library.get_tracking(self._authorize_recording(id))

    @redact_errors
    def get_analysis(self, id: str) -> Analysis | None:
        return self._library.get_analysis(self._authorize_recording(id))

    @redact_errors
    def get_labels(self, id: str) -> pd.DataFrame | None:
        return self._library.get_labels(self._authorize_recording(id))

    @redact_errors
    def list_corrections(self, id: str) -> list[Correction]:
        return self._library.list_corrections(self._authorize_recording(id))

    @redact_errors
    def submit_edits(self, id: str, outbox: str, edits: Iterable[Edit], author: str = "") -> EditResponse:
        id, author = self._authorize_recording(id), self._resolve_author(author)
        return self._library.submit_edits(id, outbox, edits, author, is_reviewer=not self._student_id)

    @redact_errors
    def can_undo(self, id: str, author: str = "") -> bool:
        return self._library.can_undo(self._authorize_recording(id), self._resolve_author(author))

    @redact_errors
    def can_redo(self, id: str, author: str = "") -> bool:
        return self._library.can_redo(self._authorize_recording(id), self._resolve_author(author))

    @redact_errors
    def get_correction_job_status(self, id: str) -> JobStatus | None:
        status = self._library.get_correction_job_status(self._authorize_recording(id))
        return self._redact_status(status) if status else None

    @redact_errors
    def get_revision(self, id: str) -> int:
        return self._library.get_revision(self._authorize_recording(id))

    @redact_errors
    def get_audit_log(self, id: str) -> list[AuditLogEntry]:
        return self._library.get_audit_log(self._authorize_recording(id))

    # Reviews

    @redact_errors
    def submit_review(self, id: str, decision: ReviewDecision, note: str, author: str, expected_revision: int) -> None:
        self._require_reviewer()
        self._library.submit_review(id, decision, note, self._resolve_author(author), expected_revision)

    @redact_errors
    def get_review(self, id: str) -> Review:
        return self._library.get_review(self._authorize_recording(id))

    @redact_errors
    def get_all_reviews(self) -> dict[str, tuple[int, Review]]:
        visible_ids = {recording.id for recording in self.list_recordings()}
        return {id: review for id, review in self._library.get_all_reviews().items() if id in visible_ids}

    @redact_errors
    def list_review_queue_entries(self, progress: ProgressCallback | None = None) -> list[ReviewQueueEntry]:
        """Return a review queue entry for each recording that the user can access."""
        return build_review_queue_entries(self._library, self.list_recordings(), progress)

    # Charts and downloads

    @redact_errors
    def compare_recordings(self, recordings: Iterable[Recording], kind: RecordingKind, **options: Any) -> Comparison:
        """Call `compare_stored_recordings` on those of `recordings` that the user can access."""
        visible_recordings = [recording for recording in recordings if self._student_id in ("", recording.owner)]
        return compare_stored_recordings(self._library, visible_recordings, kind, **options)

    @redact_errors
    def get_charts(self, id: str) -> list[Chart]:
        """Return the charts of a tracked recording."""
        return get_recording_charts(self._library, self.get_recording(id))

    @redact_errors
    def export_files(
        self,
        subject: str | Selection,
        file_names: Sequence[str],
        output_directory: Path,
        progress: ProgressCallback | None = None,
    ) -> list[Path]:
        """Call `export_library_files`, and abort it with an OSError if a large download reaches the disk reserve."""
        if isinstance(subject, str):
            subject = self._authorize_recording(subject)
        else:
            subject = replace(subject, ids=[self._authorize_recording(id) for id in subject.ids])

        def report_progress(completed_count: int, total_count: int) -> None:
            check_download_disk_space(output_directory)
            if progress:
                progress(completed_count, total_count)

        return export_library_files(self._library, subject, file_names, output_directory, report_progress)

    def get_download_directory(self, download_id: str) -> Path:
        """Return the staging directory of a download. The same `download_id` maps to another one for each student."""
        return self._library.get_download_directory(download_id, self._student_id)

"""The base class of `Library`: read, correct and review results by recording id."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from plantweb.corrections import Correction, Trim
from plantweb.library.jobs.scheduler import JobScheduler
from plantweb.library.jobs.status import JobStatus
from plantweb.library.review.analysis_cache import AnalysisCacheEntry
from plantweb.library.review.approval import Review, ReviewDecision, read_reviews, record_review_decision
from plantweb.library.review.audit_log import AuditLogEntry, build_audit_log
from plantweb.library.review.edit_history import EditHistory
from plantweb.library.review.edits import Edit, EditResponse, commit_edits, read_acknowledged_number
from plantweb.library.storage.database import Database
from plantweb.library.storage.history import read_revision
from plantweb.library.storage.paths import DATABASE_FILE_NAME
from plantweb.library.storage.recordings import RecordingStore
from plantweb.library.storage.results import ResultStore
from plantweb.model.analysis import Analysis, build_label_table
from plantweb.model.tracks import Tracking


class ReviewManager:
    """The stores of the library at `root`, and all operations on results. It starts no thread and needs no closing.

    `database`, `recording_store` and `result_store` are for the library's own modules. Callers must not modify a
    returned value, which may be cached.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = Database(root / DATABASE_FILE_NAME)
        self.recording_store = RecordingStore(self.database, root / "recordings")
        self.result_store = ResultStore(self.database, self.recording_store)
        self._scheduler = JobScheduler(self.database, self.recording_store, self.result_store, root)

    @property
    def review_manager(self) -> ReviewManager:
        """This object as a `ReviewManager`, for protocols that need one plus members of `Library`."""
        return self

    # Results

    def get_cache_entry(self, id: str) -> AnalysisCacheEntry | None:
        """Return the derived data of the current revision, or None if the current setup has not been tracked."""
        return self._load_edit_history(id).cache_entry

    def get_tracking(self, id: str) -> Tracking | None:
        """Return the corrected, untrimmed result of the current setup, or None if that has not been tracked."""
        state = self._load_edit_history(id).replay_state
        return state.editable_tracks.tracking if state else None

    def get_analysis(self, id: str) -> Analysis | None:
        """Return the result of `get_tracking`, trimmed, calibrated, measured and labeled."""
        entry = self.get_cache_entry(id)
        return entry.get_analysis() if entry else None

    def get_labels(self, id: str) -> pd.DataFrame | None:
        """Return `Analysis.labels` without computing the analysis."""
        if not (entry := self.get_cache_entry(id)):
            return None
        tracks, setup = entry.replay_state.editable_tracks, entry.recording.setup
        return build_label_table(setup.kind, tracks.plant_ids, tracks.labels, setup.genotype, setup.treatment)

    def list_used_labels(self, owner: str | None = None) -> dict[str, list[str]]:
        """Return the genotypes and treatments of all recordings, or of those of `owner`, for autocompletion."""
        query = """WITH visible AS (SELECT id, setup FROM recordings WHERE NOT deleted AND owner = coalesce(?, owner))
            SELECT trim(json_extract(setup, '$.' || ?)) FROM visible
            UNION SELECT trim(json_extract(body, '$.' || ?)) FROM history AS label
            WHERE kind = 'label' AND recording IN (SELECT id FROM visible) AND coalesce((
                SELECT kind FROM history WHERE recording = label.recording AND target = label.number
                ORDER BY number DESC LIMIT 1), '') != 'undo' ORDER BY 1"""
        return {
            key: [text for (text,) in self.database.fetch_rows(query, owner, key, key) if text]
            for key in ("genotype", "treatment")
        }

    # Corrections

    def list_corrections(self, id: str) -> list[Correction]:
        """Return the applied corrections in the current track numbers, oldest first.

        Only the last trim is included, and only if the setup still has it.
        """
        if not (entry := self.get_cache_entry(id)):
            return []
        corrections = entry.replay_state.applied_corrections.values()
        trim = next((correction for correction in reversed(corrections) if isinstance(correction, Trim)), None)
        if trim and (trim.first, trim.last) != entry.recording.setup.trim:
            trim = None
        return [correction for correction in corrections if correction is trim or not isinstance(correction, Trim)]

    def submit_edits(
        self, id: str, outbox: str, edits: Iterable[Edit], author: str = "", *, is_reviewer: bool = False
    ) -> EditResponse:
        """Apply or reject each edit exactly once, however often it is submitted. A trim also changes the setup.

        `outbox` is a random id that the viewer generates when it loads. Each request repeats all its edits above the
        acknowledged number. With `is_reviewer`, the edits may revert other authors' entries.
        """
        response = commit_edits(
            self.database, self.recording_store, self.result_store, id, outbox, edits, author, is_reviewer
        )
        self._scheduler.notify_workers()
        return response

    def get_acknowledged_number(self, id: str, outbox: str) -> int:
        """Return the highest edit number of `outbox` that has been applied or rejected, or 0."""
        return read_acknowledged_number(self.database, self.recording_store.get(id).id, outbox)

    def can_undo(self, id: str, author: str = "") -> bool:
        """Return whether `author` has a correction to undo. Authors undo and redo only their own corrections."""
        return self._load_edit_history(id).find_undo_target(author) is not None

    def can_redo(self, id: str, author: str = "") -> bool:
        """Return whether `author` has a correction to redo."""
        return self._load_edit_history(id).find_redo_target(author) is not None

    def get_correction_job_status(self, id: str) -> JobStatus | None:
        """Return the status of a pending or just failed `WorkerCorrection`. Cheap enough to poll."""
        return self._scheduler.get_correction_job_status(id)

    def get_revision(self, id: str) -> int:
        """Return the number of the last history entry, or 0 for an unknown `id`. Cheap enough to poll."""
        return read_revision(self.database, id)

    def get_audit_log(self, id: str) -> list[AuditLogEntry]:
        """Return all corrections, setup changes, new results and review decisions, oldest first."""
        return build_audit_log(self._load_edit_history(id))

    # Review decisions

    def submit_review(self, id: str, decision: ReviewDecision, note: str, author: str, expected_revision: int) -> None:
        """Approve or return the recording. Raise InputError unless it is still at `expected_revision`."""
        record_review_decision(
            self.database, self.recording_store, self.result_store, id, decision, note, author, expected_revision
        )

    def get_review(self, id: str) -> Review:
        """Return the review state. Any change after an approval reopens the review."""
        return read_reviews(self.database, self.recording_store.get(id).id).get(id, (0, Review()))[1]

    def get_all_reviews(self) -> dict[str, tuple[int, Review]]:
        """Return the revision and review of every recording, by id."""
        return read_reviews(self.database)

    def _load_edit_history(self, id: str) -> EditHistory:
        return EditHistory(self.database, self.result_store, self.recording_store.get(id))

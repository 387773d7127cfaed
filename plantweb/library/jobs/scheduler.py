"""Run the library's pending jobs on worker pools, store their outcomes, and report their status.

A tracking job is a row in `jobs`, and a correction job is an entry in the history. A tip search is not stored: it
lasts while a page polls for it. The scheduler keeps one pool task for each pending job, under the owner of its
recording. The pools decide which task starts when, and in which process.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from plantweb.diagnostics import is_bug, replace_log_path, report_error
from plantweb.errors import InputError, InternalError
from plantweb.library.jobs.correction_queue import (
    CorrectionJob,
    finish_correction_job,
    get_correction_job_error,
    list_pending_correction_jobs,
)
from plantweb.library.jobs.queue import TrackingJob, find_job_row, insert_tracking_job, is_long_job, list_tracking_jobs
from plantweb.library.jobs.status import JobState, JobStatus, ProgressEstimator
from plantweb.library.jobs.tasks import load_tracker_model, run_correction_job, run_tip_search_job, run_tracking_job
from plantweb.library.storage.database import Database
from plantweb.library.storage.decoder_failures import record_decoder_failures
from plantweb.library.storage.recordings import Recording, RecordingStore
from plantweb.library.storage.results import ResultStore
from plantweb.library.storage.serialization import deserialize_tracking_request, serialize_tracking_request
from plantweb.library.storage.tip_proposals import load_tip_proposals
from plantweb.model.tracks import Point
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.workers.pool import PoolSettings, ProcessPool
from plantweb.workers.process import CallCanceledError
from plantweb.workers.task_queue import Task
from plantweb.workers.threads import count_available_cores

# A worker uses little more than one core, and about 300 MB.
DEFAULT_WORKER_COUNT: int = min(count_available_cores(), 4)
SCHEDULER_RETRY_DELAY_S = 5.0  # after a database error, such as a full disk
TIP_SEARCH_POLL_TIMEOUT_S = 10.0  # without a poll; the page that requested the search has then been closed
MAX_TIP_SEARCHES_PER_OWNER = 3  # waiting or running; each needs an open page

TIP_SEARCH_BUSY_MESSAGE = "plantweb is too busy with your other recordings to look for tips, so mark them yourself."
TIP_SEARCH_FAILED_MESSAGE = "The search for tips failed, so mark each tip yourself."

# The idle timeout is one lesson. The stall timeout covers the end of a long root series, when no frame is read.
_JOB_POOL = PoolSettings(idle_timeout_s=3600.0, stall_timeout_s=300.0)
# Pages have priority; at a higher niceness, the computer's other programs would starve tracking.
SHORT_JOB_POOL = replace(_JOB_POOL, niceness=4, keep_alive_count=1, warm_up=load_tracker_model)
# A long job gets a third of a short one's CPU time, so it is slowed but never starved.
LONG_JOB_POOL = replace(_JOB_POOL, niceness=9)
# For corrections that would wait in the short pool, or would occupy it for too long.
OVERFLOW_POOL = replace(_JOB_POOL, niceness=2)


@dataclass(frozen=True)
class TipSearchJob:
    """A search for the moving tips of a recording."""

    recording_id: str
    owner: str


type Job = CorrectionJob | TrackingJob | TipSearchJob

# Orders the jobs of one owner. A page waits for the first two kinds, whereas tracking goes on without one.
_PRIORITY_BY_JOB_TYPE = {CorrectionJob: 0, TipSearchJob: 1, TrackingJob: 2}


@dataclass(eq=False, kw_only=True)
class _JobTask(Task):
    pool: ProcessPool
    estimator: ProgressEstimator = field(default_factory=ProgressEstimator)


class JobScheduler:
    """The scheduler of one library. Thread-safe. Jobs wait until `start_workers` is called."""

    def __init__(
        self, database: Database, recording_store: RecordingStore, result_store: ResultStore, log_directory: Path
    ) -> None:
        self._database, self._recording_store, self._result_store = database, recording_store, result_store
        self._log_directory = log_directory
        self._short_pool = ProcessPool(SHORT_JOB_POOL, log_directory)
        self._long_pool = ProcessPool(LONG_JOB_POOL, log_directory)
        self._overflow_pool = ProcessPool(OVERFLOW_POOL, log_directory)
        self._lock = threading.RLock()  # guards the `jobs` table and the dictionaries below
        self._tasks: dict[Job, _JobTask] = {}
        self._tip_search_poll_times_s: dict[TipSearchJob, float] = {}  # in the order of the first poll
        self._tip_search_errors: dict[str, Exception] = {}  # by recording id, to raise at the next poll
        self._tip_search_ended = threading.Condition(self._lock)
        self._sync_requested, self._closed = threading.Event(), threading.Event()
        self._sync_thread = threading.Thread(target=self._run_sync_loop, daemon=True)

    def start_workers(self, worker_count: int, command: Sequence[str]) -> None:
        """Begin to run jobs: `worker_count` short ones at once, and half as many long ones."""
        self._short_pool.start(command, size=worker_count)
        self._long_pool.start(command, size=max(worker_count // 2, 1))
        self._overflow_pool.start(command)
        self._sync_thread.start()
        self.notify_workers()

    def close(self) -> None:
        """Kill the workers. Unfinished tracking and correction jobs stay pending in the database."""
        self._closed.set()
        self._sync_requested.set()
        for pool in (self._short_pool, self._long_pool, self._overflow_pool):
            pool.close()
        if self._sync_thread.is_alive():
            self._sync_thread.join()

    def notify_workers(self) -> None:
        """Request a check for jobs that another module has added or removed, such as corrections."""
        self._sync_requested.set()

    # Tracking jobs

    def submit(self, recording: Recording, *, upgrade: bool = False) -> None:
        """Queue the tracking of `recording`, unless it is already queued or its result is cached.

        A result of an earlier tracker version is replaced only with `upgrade`.
        """
        with self._lock:
            status = self.get_status(recording)
            if status.is_active or (status.state is JobState.DONE and not upgrade):
                return
            self.discard_jobs(recording.id)
            if not self._result_store.attach_cached_result(recording):
                request = serialize_tracking_request(recording.setup)
                insert_tracking_job(self._database, recording.id, recording.owner, request)
                self._sync_tracking_jobs()

    def get_status(self, recording: Recording) -> JobStatus:
        """Return the status of the tracking of the recording's current setup."""
        with self._lock:
            status = self._read_job_status(recording)
            if not status.is_active and self._result_store.find_current(recording):
                return JobStatus(JobState.DONE, progress=1.0)
            return status

    def get_upgrade_status(self, recording: Recording) -> JobStatus | None:
        """Return the status of replacing a result of an earlier tracker version, or None if the result is not one."""
        with self._lock:
            result = self._result_store.find_current(recording)
            is_outdated = result and result.key != compute_tracking_key(recording.clip, recording.setup)
            return self._read_job_status(recording) if is_outdated and recording.clip.pictures else None

    def cancel(self, recording_id: str) -> None:
        """Stop the recording's tracking job, and mark it as canceled."""
        with self._lock:
            self._database.execute(
                "UPDATE jobs SET state = 'cancelled' WHERE recording = ? AND state = 'queued'", recording_id
            )
            self._cancel_tasks(recording_id, TrackingJob)

    def discard_jobs(self, recording_id: str) -> None:
        """Delete the recording's tracking job and tip search, because its tips have changed or it is being deleted."""
        with self._lock:
            self._database.execute("DELETE FROM jobs WHERE recording = ?", recording_id)
            self._tip_search_poll_times_s = {
                job: time_s for job, time_s in self._tip_search_poll_times_s.items() if job.recording_id != recording_id
            }
            self._cancel_tasks(recording_id, TrackingJob, TipSearchJob)

    def is_saturated(self) -> bool:
        """Return whether a short job has to wait for a worker."""
        return bool(self._short_pool.list_blocked_tasks())

    def _read_job_status(self, recording: Recording) -> JobStatus:
        """Return the status of the row in `jobs` for the recording's current setup, whether or not it has a result."""
        if not (row := find_job_row(self._database, recording)):
            return JobStatus(JobState.IDLE)
        if row["state"] == JobState.QUEUED:
            return self._get_active_status(row["id"])
        error = row["error"] and replace_log_path(row["error"], self._log_directory)
        return JobStatus(JobState(row["state"]), error=error)

    def _get_active_status(self, job_id: int) -> JobStatus:
        if not self._sync_thread.is_alive():  # without workers, nothing else reads the rows that determine the position
            self._sync_tracking_jobs()
        tasks = (task for job, task in self._tasks.items() if isinstance(job, TrackingJob) and job.id == job_id)
        if (task := next(tasks, None)) is None:
            return JobStatus(JobState.QUEUED)
        if task in (waiting_tasks := task.pool.list_waiting_tasks()):
            return JobStatus(JobState.QUEUED, queue_index=waiting_tasks.index(task))
        return task.estimator.status

    # Correction jobs and tip searches

    def get_correction_job_status(self, recording_id: str) -> JobStatus | None:
        """Return the status of the recording's pending or just failed correction job, or None if it has neither."""
        with self._lock:
            if jobs := list_pending_correction_jobs(self._database, recording_id):
                return next(filter(None, map(self._find_running_status, jobs)), JobStatus(JobState.QUEUED))
        error = get_correction_job_error(self._database, recording_id)
        return JobStatus(JobState.FAILED, error=replace_log_path(error, self._log_directory)) if error else None

    def cancel_correction_jobs(self, recording_id: str) -> None:
        """Stop the correction jobs of a recording that is being deleted."""
        with self._lock:
            self._cancel_tasks(recording_id, CorrectionJob)

    def poll_proposed_tips(self, recording: Recording, timeout_s: float = 0) -> tuple[Point, ...] | None:
        """Return the detected tips, or request a search and return None if it has not ended within `timeout_s`.

        Raises if the search failed or cannot run now. `timeout_s` must be well below `TIP_SEARCH_POLL_TIMEOUT_S`.
        """
        with self._lock:
            if (tips := self._read_tip_search_outcome(recording)) is not None:
                return tips
            job = TipSearchJob(recording.id, recording.owner)
            owner_jobs = [requested for requested in self._list_tip_searches() if requested.owner == job.owner]
            if job not in owner_jobs:
                if len(owner_jobs) >= MAX_TIP_SEARCHES_PER_OWNER:
                    raise InputError(TIP_SEARCH_BUSY_MESSAGE)
                self.notify_workers()
            self._tip_search_poll_times_s[job] = time.monotonic()
            self._tip_search_ended.wait_for(lambda: job not in self._tip_search_poll_times_s, timeout_s)
            return self._read_tip_search_outcome(recording) if timeout_s else None

    def _read_tip_search_outcome(self, recording: Recording) -> tuple[Point, ...] | None:
        if (tips := load_tip_proposals(recording)) is None and recording.id in self._tip_search_errors:
            raise self._tip_search_errors.pop(recording.id)
        return tips

    def _list_tip_searches(self) -> list[TipSearchJob]:
        return list(filter(self._is_tip_search_requested, self._tip_search_poll_times_s))

    def _is_tip_search_requested(self, job: TipSearchJob) -> bool:
        poll_time_s = self._tip_search_poll_times_s.get(job)
        return poll_time_s is not None and time.monotonic() - poll_time_s < TIP_SEARCH_POLL_TIMEOUT_S

    def _find_running_status(self, job: Job) -> JobStatus | None:
        task = self._tasks.get(job)
        return task.estimator.status if task and task.process else None

    # Keeping the pools' tasks in sync with the pending jobs

    def _run_sync_loop(self) -> None:
        while self._sync_requested.wait() and not self._closed.is_set():
            try:
                with self._lock:
                    self._sync_requested.clear()
                    if self._closed.is_set():  # the request of `close` has just been cleared
                        return
                    self._sync_correction_jobs()
                    self._sync_tracking_jobs()
                    self._sync_tip_searches()
                    self._move_blocked_correction()
            except Exception as error:
                self._delay_retry(error)

    def _delay_retry(self, error: Exception) -> None:
        report_error(error, self._log_directory, "The tracking queue will try again")
        self._closed.wait(SCHEDULER_RETRY_DELAY_S)
        self.notify_workers()

    def _sync_tracking_jobs(self) -> None:
        jobs = list_tracking_jobs(self._database)
        self._withdraw_obsolete_tasks(TrackingJob, jobs)
        for job in jobs:
            if job not in self._tasks:
                self._submit_task(job, self._long_pool if job.is_long else self._short_pool)

    def _sync_correction_jobs(self) -> None:
        jobs = list_pending_correction_jobs(self._database)
        self._withdraw_obsolete_tasks(CorrectionJob, jobs)
        for job in jobs:
            if job not in self._tasks and (recording := self._recording_store.find(job.recording_id)):
                clip = recording.clip
                is_long = is_long_job(recording.setup.kind, clip.frames, clip.width * clip.height)
                self._submit_task(job, self._overflow_pool if is_long else self._short_pool)

    def _move_blocked_correction(self) -> None:
        """Start the next blocked correction in the overflow pool, if that is free. It uses its owner's turn."""
        jobs_by_task: dict[Task, Job] = {task: job for job, task in self._tasks.items()}
        for task in self._short_pool.list_blocked_tasks() if self._overflow_pool.has_spare_worker() else ():
            job = jobs_by_task.get(task)
            if isinstance(job, CorrectionJob) and self._short_pool.withdraw(task, end_turn=True):
                self._submit_task(job, self._overflow_pool)
                return

    def _sync_tip_searches(self) -> None:
        jobs = self._list_tip_searches()
        self._withdraw_obsolete_tasks(TipSearchJob, jobs)
        for job in jobs:
            if job not in self._tasks and self._recording_store.find(job.recording_id):
                self._submit_task(job, self._short_pool)

    def _submit_task(self, job: Job, pool: ProcessPool) -> None:
        task = self._tasks[job] = _JobTask(pool=pool, owner=job.owner, priority=_PRIORITY_BY_JOB_TYPE[type(job)])
        pool.submit(task, partial(self._run_job, job, task))

    def _withdraw_obsolete_tasks(self, job_type: type[Job], pending_jobs: Sequence[Job]) -> None:
        for job in self._tasks.keys() - pending_jobs:
            if isinstance(job, job_type) and self._tasks[job].pool.withdraw(self._tasks[job]):
                del self._tasks[job]

    def _cancel_tasks(self, recording_id: str, *job_types: type[Job]) -> None:
        for job, task in list(self._tasks.items()):
            if job.recording_id == recording_id and isinstance(job, job_types):
                self._remove_task(job, task)

    def _remove_task(self, job: Job, task: _JobTask) -> None:
        with self._lock:
            task.pool.cancel(task)  # for a finished task, this tells the pool that its process is about to be free
            if self._tasks.get(job) is task:
                del self._tasks[job]
                self.notify_workers()

    # Running a job, in a thread of its pool

    def _run_job(self, job: Job, task: _JobTask) -> None:
        try:
            try:
                if recording := self._recording_store.find(job.recording_id):
                    self._execute_and_store_outcome(job, task, recording)
            finally:
                self._remove_task(job, task)
        except Exception as error:  # the outcome is not stored, so the job is still pending
            self._delay_retry(error)

    def _execute_and_store_outcome(self, job: Job, task: _JobTask, recording: Recording) -> None:
        if isinstance(job, TrackingJob):
            recording = replace(recording, setup=deserialize_tracking_request(job.request, recording.setup))
        error: Exception | None = None
        try:
            self._execute_job(job, task, recording)
        except CallCanceledError:  # the job has been removed, or stays pending for the next start
            return
        except Exception as failure:
            message = report_error(failure, self._log_directory, f"Work on recording {recording.id} failed")
            error = InternalError(message) if is_bug(failure) else InputError(message)
        with self._lock:
            self._store_outcome(job, recording, error)
            self._remove_task(job, task)

    def _execute_job(self, job: Job, task: _JobTask, recording: Recording) -> None:
        call = partial(task.call, progress=task.estimator.update)
        if isinstance(job, TipSearchJob):
            with record_decoder_failures(recording, "tips"):
                call(run_tip_search_job, recording, should_continue=lambda: self._is_tip_search_requested(job))
        elif isinstance(job, CorrectionJob):
            # Even if its file exists: a backup or a ZIP may hold one that was made for another entry of that number.
            call(run_correction_job, recording, job)
        elif not self._result_store.attach_cached_result(recording):
            call(run_tracking_job, recording)

    def _store_outcome(self, job: Job, recording: Recording, error: Exception | None) -> None:
        # Without the log's path, since the library may be moved and its history exported.
        message = replace_log_path(str(error), None) if error else None
        if isinstance(job, TipSearchJob):
            if self._tip_search_poll_times_s.pop(job, None) and error:
                self._tip_search_errors[recording.id] = type(error)(f"{TIP_SEARCH_FAILED_MESSAGE} {error}")
            self._tip_search_ended.notify_all()
        elif isinstance(job, CorrectionJob):
            finish_correction_job(self._database, job, message)
        elif self._recording_store.find(recording.id) and self._result_store.attach_cached_result(recording):
            self._database.execute("DELETE FROM jobs WHERE id = ?", job.id)
        else:
            statement = "UPDATE jobs SET state = 'failed', error = ? WHERE id = ? AND state = 'queued'"
            self._database.execute(statement, message, job.id)

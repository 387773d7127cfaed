"""Run the library's fine-tuning jobs, one at a time, in a worker of their own."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from plantweb.diagnostics import replace_log_path, report_error
from plantweb.errors import InputError
from plantweb.library.jobs.fine_tuning_task import LabeledRecording, run_fine_tuning_job
from plantweb.library.jobs.status import JobState, JobStatus, ProgressEstimator
from plantweb.library.storage.trained_weights import TrainedWeights, WeightsStore
from plantweb.workers.pool import PoolSettings, ProcessPool
from plantweb.workers.process import CallCanceledError
from plantweb.workers.task_queue import Task

MAX_QUEUED_FINE_TUNINGS = 5  # each takes minutes
# Tracking has priority. The worker exits at once, because torch holds much memory.
FINE_TUNING_POOL = PoolSettings(niceness=12, idle_timeout_s=0, stall_timeout_s=600.0)


@dataclass(eq=False, kw_only=True)
class _FineTuningTask(Task):
    estimator: ProgressEstimator = field(default_factory=ProgressEstimator)


class FineTuningQueue:
    """The fine-tuning jobs of the library at `root`. Thread-safe. Jobs wait until `start_worker` is called.

    `load_labels` returns the current labels of a recording by id, when its job starts.
    """

    def __init__(self, root: Path, load_labels: Callable[[str], LabeledRecording]) -> None:
        self._root, self._load_labels = root, load_labels
        self._store, self._pool = WeightsStore(root), ProcessPool(FINE_TUNING_POOL, root)
        self._lock = threading.RLock()  # guards the store and `_tasks`
        self._tasks: dict[str, _FineTuningTask] = {}  # by record id

    def start_worker(self, command: Sequence[str]) -> None:
        """Begin to run jobs, including those that a restart interrupted."""
        with self._lock:
            for record in self._list_queued_records():
                if record.id not in self._tasks:
                    self._submit_task(record)
        self._pool.start(command)

    def close(self) -> None:
        """Kill the worker. Unfinished jobs stay queued."""
        self._pool.close()

    def submit(self, record: TrainedWeights) -> None:
        """Store and queue `record`. Raises InputError if its name is taken or the queue is full."""
        with self._lock:
            if any((other.kind, other.name) == (record.kind, record.name) for other in self._store.list_records()):
                raise InputError(f"There are weights called “{record.name}” already, so choose another name.")
            if len(self._list_queued_records()) >= MAX_QUEUED_FINE_TUNINGS:
                raise InputError(
                    f"{MAX_QUEUED_FINE_TUNINGS} fine-tuning jobs are waiting, which is the limit: wait, or cancel one."
                )
            self._store.save_record(record)
            self._submit_task(record)

    def list_jobs(self) -> list[tuple[TrainedWeights, JobStatus]]:
        """Return every record with its status, oldest first."""
        with self._lock:
            return [(record, self._get_status(record)) for record in self._store.list_records()]

    def remove(self, record_id: str) -> None:
        """Stop the job if it is active, and delete its record and weights. Idempotent."""
        with self._lock:
            if task := self._tasks.pop(record_id, None):
                self._pool.cancel(task)
            for record in self._store.list_records():
                if record.id == record_id:
                    self._store.delete_record(record)

    def _list_queued_records(self) -> list[TrainedWeights]:
        return [record for record in self._store.list_records() if record.state == "queued"]

    def _get_status(self, record: TrainedWeights) -> JobStatus:
        if record.state != "queued":
            return JobStatus(JobState(record.state), error=record.error and replace_log_path(record.error, self._root))
        task, waiting_tasks = self._tasks.get(record.id), self._pool.list_waiting_tasks()
        if task and task.process:
            return task.estimator.status
        return JobStatus(JobState.QUEUED, queue_index=waiting_tasks.index(task) if task in waiting_tasks else 0)

    def _submit_task(self, record: TrainedWeights) -> None:
        task = self._tasks[record.id] = _FineTuningTask()
        self._pool.submit(task, partial(self._run_job, record, task))

    def _run_job(self, record: TrainedWeights, task: _FineTuningTask) -> None:
        staging_path = self._store.get_staging_path(record)
        try:
            recordings = list(map(self._load_labels, record.recording_ids))
            task.call(run_fine_tuning_job, staging_path, recordings, progress=task.estimator.update)
            with self._lock:
                if record.id in self._tasks:
                    sha256 = self._store.commit_staged_file(record)
                    self._store.save_record(replace(record, state="done", sha256=sha256))
        except CallCanceledError:  # the job has been removed, or stays queued for the next start
            pass
        except Exception as error:
            # Without the log's path, since the library may be moved.
            message = replace_log_path(report_error(error, self._root, f"Fine-tuning job {record.id} failed"), None)
            with self._lock:
                if record.id in self._tasks:
                    self._store.save_record(replace(record, state="failed", error=message))
        finally:
            staging_path.unlink(missing_ok=True)
            with self._lock:
                self._tasks.pop(record.id, None)

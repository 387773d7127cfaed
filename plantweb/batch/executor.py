"""The interface between a batch and its worker processes, and the part that the local and Dask executors share.

Dask's scheduler and workers import this module, so it stays light, and tasks and results pass through them as bytes.
"""

import pickle
import sys
from typing import Protocol

from plantweb.diagnostics import capture_error
from plantweb.errors import InputError
from plantweb.model.calibration import format_duration
from plantweb.model.tracks import ProgressCallback
from plantweb.workers.pool import PoolSettings, ProcessPool
from plantweb.workers.process import DEFAULT_WORKER_COMMAND, CallCanceledError, WorkerTimeoutError


class BatchAbortedError(InputError):
    """The whole batch cannot continue."""


class BatchExecutor(Protocol):
    """Runs a batch's tasks, on this computer or on a cluster."""

    description: str  # such as "4 workers"

    def has_capacity(self, running_count: int) -> bool:
        """Return whether another recording may start. Polled every few seconds; may raise BatchAbortedError."""

    def execute_task(self, pickled_task: bytes, stall_timeout_s: float) -> bytes:
        """Return the result of `execute_pickled_task` in a worker process. Raises as `execute_in_pool` does."""

    def stop_idle_workers(self) -> None:
        """Kill the idle processes, to release their memory."""

    def close(self) -> None:
        """Make every `execute_task` return soon. Idempotent."""


def start_batch_pool(threads_per_worker: int) -> ProcessPool:
    """Return a pool with a process for each concurrent call, so that the caller decides how many run."""
    pool = ProcessPool(PoolSettings(size=sys.maxsize, thread_limit=threads_per_worker, detached=True))
    pool.start(DEFAULT_WORKER_COMMAND)
    return pool


def execute_in_pool(pool: ProcessPool, pickled_task: bytes, stall_timeout_s: float) -> bytes:
    """Run `execute_pickled_task` in `pool`. Nothing is retried or logged: the batch's runner does both.

    Raises WorkerCrashError, WorkerTimeoutError after `stall_timeout_s` without progress, or BatchAbortedError if
    `pool` is closed.
    """
    try:
        return pool.call_once(execute_pickled_task, pickled_task, stall_timeout_s=stall_timeout_s)
    except WorkerTimeoutError:
        raise WorkerTimeoutError(
            f"It made no progress for {format_duration(stall_timeout_s)}; if it is only slow, raise --patience."
        ) from None
    except CallCanceledError:
        raise BatchAbortedError("The batch was stopped.") from None


def execute_pickled_task(pickled_task: bytes, progress: ProgressCallback) -> bytes:
    """Call the pickled callable with `progress`, and return the pickle of its result or of its exception."""
    try:
        return pickle.dumps(pickle.loads(pickled_task)(progress))
    except InputError as error:
        return pickle.dumps(InputError(str(error)))
    except Exception as error:
        return pickle.dumps(capture_error(error))

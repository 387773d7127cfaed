"""Run a batch's tasks on a Dask cluster. Each thread of a Dask worker calls a worker process of its own.

A recording that crashes therefore never kills a Dask worker, after which the scheduler would send it to three more.
If a Dask worker dies for another reason, the scheduler reruns its tasks elsewhere.
"""

import asyncio
import os
import pickle
import sys
import time
from collections.abc import Awaitable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version

from plantweb import apex
from plantweb.batch.executor import BatchAbortedError, execute_in_pool, start_batch_pool
from plantweb.diagnostics import capture_error
from plantweb.errors import InputError
from plantweb.model.calibration import format_duration
from plantweb.roots import ROOT_TRACKER_VERSION
from plantweb.version import __version__
from plantweb.workers.process import WorkerCrashError

DASK_CONNECT_TIMEOUT_S = 10  # for the scheduler to respond, and then for its first worker to join
# One task runs and one waits on each thread, so that no worker is idle while a result is stored.
_TASKS_PER_THREAD = 2
_PROGRAMMING_ERRORS = (AssertionError, AttributeError, ImportError, LookupError, NameError, TypeError)

_worker_pool = start_batch_pool(threads_per_worker=1)  # starts processes only in a Dask worker


@cache
def get_software_versions() -> dict[str, str]:
    """Return the versions, by name, that determine a result and whether it can be unpickled."""
    return {
        "plantweb": __version__,
        "shoot tracker": apex.APEX_TRACKER_VERSION,
        "root tracker": ROOT_TRACKER_VERSION,
        "Python": "{}.{}".format(*sys.version_info),
        "numpy": version("numpy"),
        "pandas": version("pandas"),
    }


def _find_environment_mismatch(expected_versions: dict[str, str], paths: Sequence[str] = ()) -> str | None:
    for name, expected in expected_versions.items():
        if (installed := get_software_versions().get(name)) != expected:
            return f"has {name} {installed} where this computer has {expected}; install the same versions on both."
    unreadable_path = next((path for path in paths if not os.access(path, os.R_OK)), None)
    if unreadable_path:
        return f"cannot read {unreadable_path}; every worker needs the recordings at the same paths as this computer."
    return None


def _execute_on_dask_worker(expected_versions: dict[str, str], pickled_task: bytes, stall_timeout_s: float) -> bytes:
    if mismatch := _find_environment_mismatch(expected_versions):
        raise BatchAbortedError(f"A worker that joined later {mismatch}")
    try:
        return execute_in_pool(_worker_pool, pickled_task, stall_timeout_s)
    except InputError:
        raise
    except Exception as error:  # returned, since a task that raises counts as a failure of the cluster
        return pickle.dumps(capture_error(error))


def _stop_idle_workers() -> None:
    _worker_pool.stop_idle_workers()


async def _wait_for_result(task: Awaitable[bytes]) -> bytes:
    return await task


class DaskExecutor:
    """A `BatchExecutor` on the cluster at `address`. Its workers must have the same versions, and read `paths`."""

    def __init__(self, address: str, paths: Sequence[str], stall_timeout_s: float) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("A cluster needs Dask, so install it with: pip install 'dask[distributed]'") from error
        self._address, self._stall_timeout_s = address, stall_timeout_s
        self._stopped: Future[bytes] = Future()
        try:
            self._client = Client(address, timeout=DASK_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"No Dask scheduler answers at {address}, so check the address ({error}).") from error
        try:
            with self._translate_dask_errors():
                self._validate_workers(paths)
            self.description = f"the cluster (threads: {self._count_threads()})"
        except BaseException:
            self._client.close()
            raise
        self._workers_available_at = time.monotonic()

    def _validate_workers(self, paths: Sequence[str]) -> None:
        try:
            self._client.wait_for_workers(1, DASK_CONNECT_TIMEOUT_S)
        except TimeoutError as error:
            raise InputError(f"The scheduler at {self._address} has no workers, so start some first.") from error
        try:
            self._client.run_on_scheduler(get_software_versions)  # it unpickles every task
        except (ImportError, AttributeError) as error:
            raise InputError(f"Install plantweb {__version__} for the scheduler and every worker ({error}).") from error
        for worker, mismatch in self._client.run(
            _find_environment_mismatch, get_software_versions(), paths, on_error="return"
        ).items():
            if isinstance(mismatch, Exception):  # Dask returns a plain Exception, whatever the worker raised
                mismatch = f"cannot run plantweb {__version__}; see that it is installed there ({mismatch})."
            if mismatch:
                raise InputError(f"The worker at {worker} {mismatch}")

    def _count_threads(self) -> int:
        with self._translate_dask_errors():
            return sum(self._client.nthreads().values())

    def has_capacity(self, running_count: int) -> bool:
        """Return whether a thread can take another task. Raises BatchAbortedError after the timeout without workers."""
        if thread_count := self._count_threads():
            self._workers_available_at = time.monotonic()
        elif time.monotonic() - self._workers_available_at > self._stall_timeout_s:
            raise BatchAbortedError(f"The cluster has had no workers for {format_duration(self._stall_timeout_s)}.")
        return running_count < max(1, _TASKS_PER_THREAD * thread_count)

    def execute_task(self, pickled_task: bytes, stall_timeout_s: float) -> bytes:
        """Submit the task to the cluster, and wait for its result or for `close`."""
        from distributed import KilledWorker

        with self._translate_dask_errors():
            dask_future = self._client.submit(
                _execute_on_dask_worker, get_software_versions(), pickled_task, stall_timeout_s, pure=False
            )
            # Not the client's executor, whose future never ends if the result is lost and the retry fails.
            loop = self._client.loop.asyncio_loop  # type: ignore[union-attr]
            task = asyncio.run_coroutine_threadsafe(_wait_for_result(dask_future), loop)
            wait([task, self._stopped], return_when=FIRST_COMPLETED)
            try:
                return task.result(timeout=0)
            except KilledWorker as error:
                raise WorkerCrashError("Every Dask worker that took it died; their logs have the cause.") from error

    def stop_idle_workers(self) -> None:
        """Kill the idle processes of every Dask worker."""
        with self._translate_dask_errors():
            self._client.run(_stop_idle_workers, on_error="ignore")

    def close(self) -> None:
        """Stop waiting for results, and disconnect. Dask cannot stop the tasks that have begun."""
        if not self._stopped.done():
            self._stopped.set_result(b"")
            if self._client.status == "running":  # or it would wait for a scheduler that has gone
                with suppress(BatchAbortedError):
                    self.stop_idle_workers()
            self._client.close()

    @contextmanager
    def _translate_dask_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # Dask raises several kinds, down to a bare Exception
            if isinstance(error, _PROGRAMMING_ERRORS) and self._client.status == "running":
                raise
            raise BatchAbortedError(f"The cluster at {self._address} has failed ({error!r}).") from error

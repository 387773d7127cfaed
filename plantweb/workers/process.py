"""The parent's handle on one worker process: calls, cancellation, timeouts and crash retry."""

import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from plantweb.diagnostics import WorkerError, describe_exit, report_error, write_log
from plantweb.errors import InputError, InternalError
from plantweb.model.tracks import ProgressCallback
from plantweb.workers.ipc import CANCEL_REQUEST, PipedSubprocess, Response
from plantweb.workers.watchdog import WATCHDOG_INTERVAL_S, Watchdog

# -P keeps the files of the working directory from being imported.
DEFAULT_WORKER_COMMAND: tuple[str, ...] = (sys.executable, "-P", "-m", "plantweb.workers.main")
CANCEL_TIMEOUT_S = 5.0  # then the process is killed; a call checks between frames, and a large scan takes seconds

WORKER_CRASHED_MESSAGE = "Work on this recording stopped unexpectedly, twice: its process {exit}."
WORKER_TIMEOUT_MESSAGE = "Work on this recording got stuck, and was stopped after {timeout_s:g} s without progress."

# By default, torch, NumPy, OpenCV and the decoders each use every core in every process.
_THREAD_COUNT_ENV_VARS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("OPENCV_FOR_THREADS_NUM", "PLANTWEB_THREADS"),
)


class WorkerFailureError(InputError):
    """A call crashed its process or hung."""


class WorkerCrashError(WorkerFailureError):
    """The process exited during a call. `exit_description` is such as "was ended by SIGSEGV"."""

    def __init__(self, message: str, exit_description: str = "") -> None:
        super().__init__(message)
        self.exit_description = exit_description


class WorkerTimeoutError(WorkerFailureError):
    """A call made no progress within the stall timeout."""


class CallCanceledError(InputError):
    """The caller canceled the call, or its pool was closed."""

    def __init__(self, message: str = "This was stopped before it was done; try again.") -> None:
        super().__init__(message)


class WorkerProcess:
    """A process that starts on its first call and is reused. Only `close` may be called concurrently with a call.

    `niceness` is relative to this process. A call counts as hung after `stall_timeout_s` without progress. Bugs,
    crashes and hangs are logged in `log_directory`, or else on standard error. `thread_limit` caps the threads of each
    library. A `detached` process has its own session, so that Ctrl+C does not reach it even while it starts.
    """

    def __init__(
        self,
        command: Sequence[str],
        niceness: int,
        stall_timeout_s: float,
        log_directory: Path | None = None,
        *,
        thread_limit: int | None = None,
        detached: bool = False,
    ) -> None:
        self.stall_timeout_s = stall_timeout_s
        self._command, self._niceness, self._log_directory = command, niceness, log_directory
        self._thread_limit, self._detached = thread_limit, detached
        self._lock = threading.Lock()
        self._subprocess: PipedSubprocess | None = None
        self._closed = False

    @property
    def is_alive(self) -> bool:
        """Whether the process has started and not exited."""
        return (child := self._subprocess) is not None and child.process.poll() is None

    def kill(self) -> None:
        """Kill the process. The next call starts another."""
        with self._lock:
            if self._subprocess:
                self._subprocess.kill()
            self._subprocess = None

    def close(self) -> None:
        """Kill the process, and make the current and all later calls raise CallCanceledError."""
        self._closed = True
        self.kill()

    def call[T](
        self,
        function: Callable[..., T],
        *arguments: object,
        progress: ProgressCallback | None = None,
        should_continue: Callable[[], bool] = lambda: True,
    ) -> T:
        """Like `call_once`, but retry once in a new process after a crash or a MemoryError, and log failures.

        A bug is raised as InternalError.
        """
        # The recording's id or the file's path, without the other fields of a recording.
        subject = getattr(arguments[0], "id", arguments[0]) if arguments else ""
        context = f"Worker call {getattr(function, '__name__', function)}({str(subject)!r})"
        attempt = partial(self.call_once, function, *arguments, progress=progress, should_continue=should_continue)
        try:
            with suppress(WorkerCrashError, MemoryError):  # a user or another process's memory use may have caused it
                return self._call_and_log_failure(attempt, context)
            return self._call_and_log_failure(attempt, context)
        except WorkerError as error:
            raise InternalError(report_error(error, self._log_directory, f"{context} failed")) from error

    def call_once[T](
        self,
        function: Callable[..., T],
        *arguments: object,
        progress: ProgressCallback | None = None,
        should_continue: Callable[[], bool] = lambda: True,
    ) -> T:
        """Return `function(*arguments)`, computed in the process. With `progress`, it gets a callback as last argument.

        Raises WorkerCrashError, WorkerTimeoutError, or `capture_error`'s equivalent of the function's exception.
        Raises CallCanceledError if the call ends because `should_continue` returned False.
        """
        request = pickle.dumps((function, arguments, progress is not None))
        child = self._ensure_started()
        try:
            child.send(request)
            kind, value = self._wait_for_response(child, progress, should_continue)
        except BaseException:
            self.kill()  # or the next call would receive this call's response
            raise
        if kind == "returned":
            result: T = value
            return result
        if not isinstance(value, InputError | OSError):
            self.kill()  # after a bug or a MemoryError, the state of the process is unknown
        raise value

    def _call_and_log_failure[T](self, attempt: Callable[[], T], context: str) -> T:
        try:
            return attempt()
        except WorkerTimeoutError as error:
            log_reference = write_log(self._log_directory, f"{context} made no progress for {self.stall_timeout_s:g} s")
            raise WorkerTimeoutError(f"{error} {log_reference}") from None
        except WorkerCrashError as error:
            log_reference = write_log(self._log_directory, f"{context} crashed: its process {error.exit_description}")
            message = WORKER_CRASHED_MESSAGE.format(exit=error.exit_description)
            raise WorkerCrashError(f"{message} {log_reference}", error.exit_description) from None

    def _ensure_started(self) -> PipedSubprocess:
        if not self.is_alive:
            self.kill()
        with self._lock:
            if self._closed:
                raise CallCanceledError
            if self._subprocess is None:
                environment = _build_environment(self._thread_limit)
                self._subprocess = PipedSubprocess(self._command, env=environment, start_new_session=self._detached)
                if self._niceness:
                    _lower_priority(self._subprocess.process.pid, self._niceness)
            return self._subprocess

    def _wait_for_response(
        self, child: PipedSubprocess, progress: ProgressCallback | None, should_continue: Callable[[], bool]
    ) -> Response:
        watchdog, cancel_deadline_s = Watchdog(child.process.pid), None
        while True:
            if cancel_deadline_s is None and not should_continue():
                cancel_deadline_s = time.monotonic() + CANCEL_TIMEOUT_S
                child.send(CANCEL_REQUEST)
            if cancel_deadline_s is not None and time.monotonic() > cancel_deadline_s:
                raise CallCanceledError
            try:
                response = child.responses.get(timeout=WATCHDOG_INTERVAL_S)
            except queue.Empty:
                if watchdog.update_stall_time() > self.stall_timeout_s:
                    raise WorkerTimeoutError(WORKER_TIMEOUT_MESSAGE.format(timeout_s=self.stall_timeout_s)) from None
                continue
            if response is None:
                if self._closed or not should_continue():
                    raise CallCanceledError
                exit_description = describe_exit(child.process)
                raise WorkerCrashError(f"The process {exit_description}.", exit_description)
            kind, value = response
            if kind != "progress":
                return response
            watchdog = Watchdog(child.process.pid)
            if progress and value:
                progress(*value)


def _build_environment(thread_limit: int | None) -> dict[str, str]:
    environment = os.environ | dict.fromkeys(_THREAD_COUNT_ENV_VARS if thread_limit else (), str(thread_limit))
    # Dask sets this for its workers. With it, glibc maps new memory for each frame, and tracking takes far longer.
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    return environment


def _lower_priority(pid: int, niceness: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS if psutil.WINDOWS else process.nice() + niceness)

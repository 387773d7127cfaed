"""The worker pool: it assigns tasks to processes, and starts, reuses and stops those processes.

All decoding and tracking for the server and for batches runs in instances of `ProcessPool`.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from plantweb.diagnostics import report_error
from plantweb.errors import InputError, InternalError
from plantweb.model.tracks import ProgressCallback
from plantweb.workers.process import CallCanceledError, WorkerProcess, WorkerTimeoutError
from plantweb.workers.task_queue import Task, TaskQueue

SLOW_CALL_THRESHOLD_S = 5.0  # a call that has run this long, or hangs, no longer counts towards a pool's `size`


@dataclass(frozen=True, kw_only=True)
class PoolSettings:
    """The size of a pool, and how its processes run. `WorkerProcess` describes the fields that it takes."""

    size: int = 1  # tasks that run at once
    extra_size: int = 0  # further processes, which let a `call` overtake slow ones
    idle_timeout_s: float = math.inf  # an idle process then exits, to release its memory
    keep_alive_count: int = 0  # idle processes that are exempt from the timeout
    warm_up: Callable[[], object] | None = None  # starts a process ahead of the first task, and again after a crash
    niceness: int = 0
    stall_timeout_s: float = 60.0  # for one packet or one image; the largest images take a third of that
    thread_limit: int | None = None
    detached: bool = False


@dataclass(eq=False)
class _Worker:
    process: WorkerProcess
    task: Task | None = None
    task_start_s: float = 0.0
    thread: threading.Thread | None = None  # of the latest submitted task
    affinity_key: str | None = None  # the latest one that a task had
    idle_timer: threading.Timer | None = None


class ProcessPool:
    """A pool of worker processes, which start on demand. Thread-safe.

    Until `start`, as in a command or a script, `call` runs in the calling process and submitted tasks wait.
    """

    def __init__(self, settings: PoolSettings, log_directory: Path | None = None) -> None:
        self._settings, self._log_directory = settings, log_directory
        self._condition = threading.Condition()
        self._command: Sequence[str] | None = None
        self._workers: list[_Worker] = []
        self._queue = TaskQueue()
        self._task_bodies: dict[Task, Callable[[], object]] = {}  # of the submitted tasks that wait
        self._warm_up_task: Task | None = None
        self._closed = False

    def start(self, command: Sequence[str], size: int | None = None) -> None:
        """Begin to run tasks, in processes that `command` starts. `size` overrides that of the settings."""
        with self._condition:
            self._command, self._settings = command, replace(self._settings, size=size or self._settings.size)
            self._ensure_warm_process()
            self._dispatch_tasks()

    def close(self) -> None:
        """Kill the processes and wait for the submitted tasks that are running. No further task starts."""
        with self._condition:
            self._closed = True
            self._condition.notify_all()
        for worker in self._workers:
            worker.process.close()
        for worker in self._workers:
            if worker.thread:
                worker.thread.join()
            if worker.idle_timer:
                worker.idle_timer.cancel()

    # Blocking calls

    def call[T](
        self,
        function: Callable[..., T],
        *arguments: object,
        affinity_key: str | None = None,
        progress: ProgressCallback | None = None,
    ) -> T:
        """Wait for a process and run `WorkerProcess.call` on it. `Task` describes `affinity_key`.

        `progress` runs in the calling thread. An InputError that it raises cancels the call.
        """
        if self._command is None:
            return function(*arguments, progress) if progress else function(*arguments)
        task = Task(affinity_key=affinity_key)

        def report_progress(done: int, total: int) -> None:
            try:
                assert progress
                progress(done, total)
            except InputError:
                task.is_canceled = True

        with self._acquire_worker(task) as worker:
            previous_key, worker.affinity_key = worker.affinity_key, affinity_key or worker.affinity_key
            try:
                result = task.call(function, *arguments, progress=progress and report_progress)
            except WorkerTimeoutError:
                if previous_key in (None, worker.affinity_key):
                    raise
                # Closing the previous key's file waits for its decoder, which may have hung while prefetching.
                result = task.call(function, *arguments, progress=progress and report_progress)
        if task.is_canceled:
            raise CallCanceledError
        return result

    def call_once[T](self, function: Callable[..., T], *arguments: object, stall_timeout_s: float) -> T:
        """Wait for a process and run `WorkerProcess.call_once` on it, for a caller that retries and logs by itself.

        `function` gets a progress callback as last argument, whose only effect is to reset the stall timeout.
        """
        with self._acquire_worker(Task()) as worker:
            worker.process.stall_timeout_s = stall_timeout_s
            try:
                return worker.process.call_once(function, *arguments, progress=lambda done, total: None)
            finally:
                worker.process.stall_timeout_s = self._settings.stall_timeout_s

    def call_on_idle_processes(self, function: Callable[..., object], *arguments: object) -> None:
        """Call `function` in each idle process that has had an affinity key, and ignore its errors."""
        if self._command is None:
            function(*arguments)
        for worker in list(self._workers):
            with self._condition:
                if not (worker in self._list_idle_workers() and worker.affinity_key):
                    continue
                self._assign_task(worker, task := Task())
            try:
                with suppress(InputError, InternalError):
                    task.call(function, *arguments)
            finally:
                self._release_worker(worker)

    # Background tasks

    def submit(self, task: Task, body: Callable[[], object]) -> None:
        """Queue `task`. Once it has a process, a thread runs `body`, which makes its calls with `Task.call`."""
        with self._condition:
            self._task_bodies[task] = body
            self._queue.add(task)
            self._dispatch_tasks()

    def withdraw(self, task: Task, *, end_turn: bool = False) -> bool:
        """Remove `task` if it is still waiting, and return whether it was. `end_turn` is that of `TaskQueue.remove`."""
        with self._condition:
            self._task_bodies.pop(task, None)
            return self._queue.remove(task, end_turn=end_turn)

    def cancel(self, task: Task) -> None:
        """Withdraw `task`, or stop its call at the next progress report. Its process is reused if it responds."""
        task.is_canceled = True
        self.withdraw(task)

    def list_waiting_tasks(self) -> list[Task]:
        """Return the tasks that have not started, in the order in which they will."""
        with self._condition:
            return list(self._queue)

    def list_blocked_tasks(self) -> list[Task]:
        """Return the waiting tasks for which no process is free or about to be. There are none before `start`."""
        with self._condition:
            return [] if self._command is None else list(self._queue)[self._count_available_workers() :]

    def has_spare_worker(self) -> bool:
        """Return whether a further task would start now, or as soon as a canceled one has stopped."""
        with self._condition:
            return self._command is not None and self._count_available_workers() > len(list(self._queue))

    def stop_idle_workers(self) -> None:
        """Kill the idle processes, to release their memory."""
        with self._condition:
            for worker in self._list_idle_workers():
                worker.process.kill()

    # Scheduling. Methods that do not acquire the condition require the caller to hold it.

    def _dispatch_tasks(self) -> None:
        while (task := next(iter(self._queue), None)) and (worker := self._select_worker(task)):
            self._queue.remove(task, end_turn=True)
            self._assign_task(worker, task, self._task_bodies.pop(task, None))
            self._condition.notify_all()

    def _select_worker(self, task: Task) -> _Worker | None:
        if self._command is None or self._closed or not self._has_capacity():
            return None
        if idle_workers := self._list_idle_workers():
            return max(idle_workers, key=lambda worker: worker.affinity_key == task.affinity_key)
        if any(map(self._is_finishing, self._workers)):
            return None  # waiting for that process is quicker than starting another
        return self._get_stopped_worker()

    def _get_stopped_worker(self) -> _Worker:
        """Return a worker without a task, adding one if necessary."""
        if all(worker.task for worker in self._workers):
            assert self._command
            settings = self._settings
            process = WorkerProcess(
                self._command,
                settings.niceness,
                settings.stall_timeout_s,
                self._log_directory,
                thread_limit=settings.thread_limit,
                detached=settings.detached,
            )
            self._workers.append(_Worker(process))
        return next(worker for worker in self._workers if not worker.task)

    def _has_capacity(self) -> bool:
        durations_s = [time.monotonic() - worker.task_start_s for worker in self._workers if worker.task]
        slow_count = sum(duration_s >= SLOW_CALL_THRESHOLD_S for duration_s in durations_s)
        return len(durations_s) < self._settings.size + min(slow_count, self._settings.extra_size)

    def _is_finishing(self, worker: _Worker) -> bool:
        return worker.task is not None and (worker.task.is_canceled or worker.task is self._warm_up_task)

    def _count_available_workers(self) -> int:
        busy_count = sum(worker.task is not None and not self._is_finishing(worker) for worker in self._workers)
        return max(self._settings.size - busy_count, 0)

    def _list_idle_workers(self) -> list[_Worker]:
        return [worker for worker in self._workers if not worker.task and worker.process.is_alive]

    def _assign_task(self, worker: _Worker, task: Task, body: Callable[[], object] | None = None) -> None:
        if worker.idle_timer:
            worker.idle_timer.cancel()
        worker.task, worker.task_start_s, worker.idle_timer, task.process = task, time.monotonic(), None, worker.process
        if body:
            worker.thread = threading.Thread(target=self._run_task_body, args=(worker, body), daemon=True)
            worker.thread.start()

    def _run_task_body(self, worker: _Worker, body: Callable[[], object]) -> None:
        try:
            body()
        except Exception as error:
            report_error(error, self._log_directory, "A background task failed")
        finally:
            self._release_worker(worker)

    @contextmanager
    def _acquire_worker(self, task: Task) -> Iterator[_Worker]:
        try:
            with self._condition:
                self._queue.add(task)
                self._dispatch_tasks()
                while not task.process:
                    if self._closed:
                        raise CallCanceledError
                    # The timeout is for a running call that becomes slow, which no event announces.
                    self._condition.wait(SLOW_CALL_THRESHOLD_S / 5)
                    self._dispatch_tasks()
            yield next(worker for worker in self._workers if worker.task is task)
        finally:
            if not self.withdraw(task):
                self._release_worker(next(worker for worker in self._workers if worker.task is task))

    def _release_worker(self, worker: _Worker) -> None:
        with self._condition:
            finished_task, worker.task = worker.task, None
            self._dispatch_tasks()
            if finished_task is not self._warm_up_task:  # or a process that cannot start would be restarted forever
                self._ensure_warm_process()
            if self._settings.idle_timeout_s < math.inf and self._is_surplus(worker):
                worker.idle_timer = threading.Timer(self._settings.idle_timeout_s, self._stop_if_surplus, [worker])
                worker.idle_timer.daemon = True
                worker.idle_timer.start()

    def _is_surplus(self, worker: _Worker) -> bool:
        idle_workers = self._list_idle_workers()
        return worker in idle_workers and len(idle_workers) > self._settings.keep_alive_count

    def _stop_if_surplus(self, worker: _Worker) -> None:
        with self._condition:
            if self._is_surplus(worker):
                worker.process.kill()

    def _ensure_warm_process(self) -> None:
        warm_up = self._settings.warm_up
        if warm_up is None or self._closed or any(worker.task or worker.process.is_alive for worker in self._workers):
            return

        task = self._warm_up_task = Task()

        def run_warm_up() -> None:
            with suppress(InputError, InternalError, MemoryError):  # the first task will report the cause
                task.call(warm_up)

        self._assign_task(self._get_stopped_worker(), task, run_warm_up)

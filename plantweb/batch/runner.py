"""Run a batch: synchronize its entries with a library concurrently, retry crashes, and write the tables."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from plantweb.batch.dask_executor import DaskExecutor
from plantweb.batch.entries import BatchEntry
from plantweb.batch.executor import BatchAbortedError, BatchExecutor
from plantweb.batch.local_executor import LocalExecutor
from plantweb.batch.summary import BATCH_SUMMARY_FILE, write_batch_tables
from plantweb.batch.sync import BatchSynchronizer, EntryOutcome, TaskRunner
from plantweb.diagnostics import is_file_error, report_error, write_log
from plantweb.errors import InputError
from plantweb.library.service import Library
from plantweb.library.storage.paths import DATABASE_FILE_NAME
from plantweb.media.images.sources import is_hidden_or_system_name
from plantweb.model.calibration import format_duration
from plantweb.model.tracks import ProgressCallback
from plantweb.pipeline.run_directory import check_output_directory
from plantweb.text import replace_unprintable
from plantweb.workers.process import WorkerCrashError, WorkerTimeoutError

_CAPACITY_POLL_INTERVAL_S = 2.0  # for memory or workers that become free while no recording finishes
_RESUME_HINT = "What is finished is kept, and the same command goes on from there."


@dataclass(frozen=True)
class BatchResult:
    """The outcome of each recording of a batch, and the path of its summary table."""

    recordings: pd.DataFrame  # columns: recording, path, kind, state, note, recording_id
    summary_path: Path

    @property
    def failures(self) -> pd.DataFrame:
        """The recordings that failed; `note` says why."""
        return self.recordings[self.recordings.state == "failed"]


def run_batch(
    entries: Sequence[BatchEntry],
    output_directory: Path,
    *,
    worker_count: int | None,
    scheduler_address: str | None,
    stall_timeout_s: float,
    upgrade: bool,
    progress: ProgressCallback,
    log: Callable[[str], None],
) -> BatchResult:
    """Bring every entry up to date in the library `output_directory`, and write the tables there.

    With `upgrade`, recordings whose results are from an earlier tracker version are tracked again.
    """
    _validate_batch_directory(output_directory, entries)
    with ExitStack() as stack:
        executor: BatchExecutor | None = None
        if scheduler_address:
            paths = {str(path) for entry in entries for path in (entry.path, entry.reference, entry.weights) if path}
            executor = stack.enter_context(closing(DaskExecutor(scheduler_address, sorted(paths), stall_timeout_s)))
        library = stack.enter_context(_open_locked_library(output_directory))
        synchronizer = BatchSynchronizer(library, entries, workers_share_library=not scheduler_address, upgrade=upgrade)
        outcomes = {}
        for index, entry in enumerate(entries):
            if outcome := _try_sync_entry(synchronizer, entry, None, library.root):
                outcomes[index] = outcome
                progress(len(outcomes), len(entries))
        if pending_entries := {index: entry for index, entry in enumerate(entries) if index not in outcomes}:
            executor = executor or stack.enter_context(closing(LocalExecutor(len(pending_entries), worker_count)))
            log(f"{len(pending_entries)} of {len(entries)} recordings to do, on {executor.description}.")
            start_time_s = time.monotonic()
            finished_entries = stack.enter_context(
                closing(
                    _sync_entries_concurrently(synchronizer, pending_entries, executor, stall_timeout_s, library.root)
                )
            )
            for done_count, (index, outcome) in enumerate(finished_entries, 1):
                outcomes[index] = outcome
                progress(len(outcomes), len(entries))
                remaining_s = (time.monotonic() - start_time_s) * (len(pending_entries) - done_count) / done_count
                estimate_text = (
                    f" (about {format_duration(round(remaining_s))} left)" if done_count < len(pending_entries) else ""
                )
                log(f"{len(outcomes)}/{len(entries)} {entries[index].name}: {outcome.state}{estimate_text}")
        rows = [
            {
                "recording": replace_unprintable(entry.name),
                "path": replace_unprintable(str(entry.path)),
                "kind": entry.setup.kind,
            }
            | vars(synchronizer.prune_outdated_recordings(entry, outcomes[index]))
            for index, entry in enumerate(entries)
        ]
        write_batch_tables(library, recordings := pd.DataFrame(rows))
        return BatchResult(recordings, output_directory / BATCH_SUMMARY_FILE)


def _validate_batch_directory(output_directory: Path, entries: Sequence[BatchEntry]) -> None:
    check_output_directory(output_directory, (), None)
    resolved_directory = output_directory.resolve()
    if containing_entry := next((entry for entry in entries if resolved_directory.is_relative_to(entry.path)), None):
        raise InputError(
            f"{output_directory} lies inside the recording {containing_entry.name}, "
            "so choose another folder for the results."
        )
    if contained_entry := next((entry for entry in entries if entry.path.is_relative_to(resolved_directory)), None):
        raise InputError(
            f"{output_directory} holds the recording {contained_entry.name}, "
            "so choose a folder of their own for the results."
        )
    is_other_directory = output_directory.is_dir() and not (output_directory / DATABASE_FILE_NAME).is_file()
    if is_other_directory and not all(is_hidden_or_system_name(path.name) for path in output_directory.iterdir()):
        raise InputError(
            f"{output_directory} has other files in it, so choose a new folder, or that of an earlier batch."
        )


@contextmanager
def _open_locked_library(output_directory: Path) -> Iterator[Library]:
    try:
        with closing(Library(output_directory)) as library, FileLock(library.root / "batch.lock", blocking=False):
            yield library
    except Timeout:
        raise InputError(f"Another batch is running in {output_directory}, so wait for it to end.") from None
    except BatchAbortedError as error:
        raise InputError(f"{error} {_RESUME_HINT}") from error
    except OSError as error:
        if not is_file_error(error):
            raise
        raise InputError(
            f"The results cannot be written in {output_directory} ({error.strerror}). {_RESUME_HINT}"
        ) from error


def _try_sync_entry(
    synchronizer: BatchSynchronizer, entry: BatchEntry, run_task: TaskRunner | None, log_directory: Path
) -> EntryOutcome | None:
    """Return a recording's failure as its outcome. Errors of the disk or cluster, and those to retry, are raised."""
    context = f"Recording {entry.name!r} failed"
    try:
        return synchronizer.sync_entry(entry, run_task)
    except WorkerTimeoutError as error:
        return EntryOutcome("failed", f"{error} {write_log(log_directory, f'{context}: {error}')}")
    except Exception as error:
        if (
            isinstance(error, WorkerCrashError | BatchAbortedError)
            or is_file_error(error)
            or (run_task and isinstance(error, MemoryError))
        ):
            raise
        return EntryOutcome("failed", replace_unprintable(report_error(error, log_directory, context)))


def _sync_entries_concurrently(
    synchronizer: BatchSynchronizer,
    pending_entries: dict[int, BatchEntry],
    executor: BatchExecutor,
    stall_timeout_s: float,
    log_directory: Path,
) -> Generator[tuple[int, EntryOutcome]]:
    """Yield (index, outcome) as entries finish. One that crashed or ran out of memory is retried last, alone."""

    def run_task(task: partial[Any]) -> Any:
        result = pickle.loads(executor.execute_task(pickle.dumps(task), stall_timeout_s))
        if isinstance(result, OSError):  # on the worker, so it fails this recording and not the whole batch
            raise InputError(report_error(result, log_directory, "A worker's file access failed"))
        if isinstance(result, Exception):
            raise result
        return result

    waiting, crashed, is_retry = deque(pending_entries), deque[int](), False
    running: dict[Future[EntryOutcome | None], int] = {}
    # The executor is closed first, or the thread pool would wait for the running recordings.
    with ThreadPoolExecutor(len(pending_entries)) as pool, closing(executor):
        while waiting or running or crashed:
            if not (waiting or running):
                waiting, crashed, is_retry = crashed, deque(), True
                executor.stop_idle_workers()
            while executor.has_capacity(len(running)) and waiting and not (is_retry and running):
                index = waiting.popleft()
                future = pool.submit(_try_sync_entry, synchronizer, pending_entries[index], run_task, log_directory)
                running[future] = index
            for future in wait(running, _CAPACITY_POLL_INTERVAL_S, FIRST_COMPLETED).done:
                index = running.pop(future)
                context = f"Recording {pending_entries[index].name!r}"
                try:
                    outcome = future.result()
                except WorkerCrashError as error:
                    log_reference = write_log(log_directory, f"{context} crashed: {error}")
                    message = f"It crashed its worker twice. {error} {log_reference}"
                    outcome = EntryOutcome("failed", message) if is_retry else None
                except MemoryError as error:
                    message = report_error(error, log_directory, f"{context} ran out of memory")
                    outcome = EntryOutcome("failed", message) if is_retry else None
                if outcome:
                    yield index, outcome
                else:
                    crashed.append(index)

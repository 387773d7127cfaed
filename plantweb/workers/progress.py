"""Combine the progress of several subtasks into one progress callback."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from plantweb.errors import InputError
from plantweb.model.tracks import ProgressCallback
from plantweb.workers.threads import count_available_cores

_PROGRESS_STEP_COUNT = 1000  # the combined total, whatever units the subtasks report


def make_subtask_progress(
    progress: ProgressCallback | None, subtask_index: int, subtask_count: int
) -> ProgressCallback:
    """Return the callback for subtask `subtask_index` (from 0) of `subtask_count` equal, consecutive subtasks."""

    def report_progress(done: int, total: int) -> None:
        if progress:
            progress(
                round(_PROGRESS_STEP_COUNT * (subtask_index + done / max(total, 1)) / subtask_count),
                _PROGRESS_STEP_COUNT,
            )

    return report_progress


def run_concurrently_with_progress(
    jobs: Sequence[Callable[[ProgressCallback], None]], progress: ProgressCallback | None
) -> None:
    """Run `jobs` in threads. After an error or Ctrl+C, the remaining ones stop at their next progress report."""
    fractions, progress_lock, stopped = [0.0] * len(jobs), threading.Lock(), threading.Event()

    def report_progress(job_index: int, done: int, total: int) -> None:
        if stopped.is_set():
            raise InputError("This was stopped before it was done.")
        with progress_lock:
            fractions[job_index] = done / max(total, 1)
            if progress:
                progress(round(_PROGRESS_STEP_COUNT * sum(fractions) / len(jobs)), _PROGRESS_STEP_COUNT)

    with ThreadPoolExecutor(count_available_cores()) as pool:
        try:
            futures = [pool.submit(job, partial(report_progress, job_index)) for job_index, job in enumerate(jobs)]
            for future in as_completed(futures):
                future.result()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)

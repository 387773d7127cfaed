"""Record the tasks that crashed or hung a decoder, so that the same code version does not retry them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plantweb.diagnostics import compute_code_version
from plantweb.errors import InputError
from plantweb.library.storage.paths import DECODER_FAILURES_FILE_TEMPLATE
from plantweb.library.storage.recordings import Recording
from plantweb.workers.process import WorkerFailureError

MAX_DECODER_FAILURES = 5  # per recording; without a limit, each of its frames could hang a decoder once

RETRY_BLOCKED_MESSAGE = (
    "Reading this crashed or got stuck before, so it is not tried again until plantweb is updated. "
    "Another export of the recording may work."
)


def check_no_previous_failure(recording: Recording, task_name: str) -> None:
    """Raise InputError if `task_name` has failed before, or `recording` has reached `MAX_DECODER_FAILURES`."""
    with suppress(FileNotFoundError):
        failed_tasks = _get_failure_log_path(recording).read_text().splitlines()
        if task_name in failed_tasks or len(failed_tasks) >= MAX_DECODER_FAILURES:
            raise InputError(RETRY_BLOCKED_MESSAGE)


@contextmanager
def record_decoder_failures(recording: Recording, task_name: str) -> Iterator[None]:
    """Reject `task_name` if it has failed before, and record it if the block raises WorkerFailureError."""
    check_no_previous_failure(recording, task_name)
    try:
        yield
    except WorkerFailureError:
        # The recording may have been deleted, or the disk may be full.
        with suppress(OSError), _get_failure_log_path(recording).open("a") as file:
            print(task_name, file=file)
        raise


def _get_failure_log_path(recording: Recording) -> Path:
    return recording.directory / DECODER_FAILURES_FILE_TEMPLATE.format(code_version=compute_code_version())

"""Retry what failed under another version of plantweb or of its libraries."""

from pathlib import Path

from plantweb.diagnostics import compute_code_version
from plantweb.files.atomic_write import write_atomically
from plantweb.library.jobs.correction_queue import retry_failed_correction_jobs
from plantweb.library.storage.database import Database
from plantweb.library.storage.paths import DECODER_FAILURES_FILE_TEMPLATE

CODE_VERSION_FILE_NAME = "code-version.txt"  # outside the library's format; version 0.1.0 and backups have none


def retry_after_upgrade(root: Path, database: Database) -> None:
    """Queue the failed work again, unless this version was the last to run workers on the library in `root`."""
    path, version = root / CODE_VERSION_FILE_NAME, compute_code_version()
    if path.exists() and path.read_bytes() == version.encode():
        return
    # A recording that has a result for the job's request may have been corrected and approved since the failure.
    database.execute(
        """UPDATE jobs SET state = 'queued', error = NULL WHERE state = 'failed'
        AND NOT EXISTS (SELECT * FROM results WHERE recording = jobs.recording AND request = jobs.request)"""
    )
    retry_failed_correction_jobs(database)
    failure_log_pattern = DECODER_FAILURES_FILE_TEMPLATE.format(code_version="*")
    for failure_log_path in root.glob(f"recordings/*/{failure_log_pattern}"):
        if version not in failure_log_path.name:
            failure_log_path.unlink(missing_ok=True)
    with write_atomically(path) as file:  # last, so that an interrupted call is repeated
        file.write(version.encode())

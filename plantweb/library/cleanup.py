"""Periodically remove what crashes and abandoned uploads leave in the library of a running server."""

import shutil
import threading
import time
from contextlib import suppress
from typing import Protocol

from plantweb.diagnostics import report_error
from plantweb.files.atomic_write import TEMPORARY_FILE_GLOB
from plantweb.library.ingest.transaction import ImportContext, is_upload_imported, recover_interrupted_imports
from plantweb.library.ingest.uploads import UPLOAD_EXPIRY_S

CLEANUP_INTERVAL_S = 3600
TEMPORARY_FILE_MAX_AGE_S = 3600  # a temporary file that is unmodified for this long no longer has a writer


class CleanupContext(ImportContext, Protocol):
    """The members of `Library` that the cleanup uses."""

    def erase_expired_recordings(self) -> None: ...


def run_cleanup_loop(library: CleanupContext, closed: threading.Event) -> None:
    """Call `clean_up_library` every `CLEANUP_INTERVAL_S`, until `closed` is set."""
    while not closed.is_set():
        try:
            clean_up_library(library)
        except Exception as error:  # the next iteration retries
            report_error(error, library.root, "The cleanup of temporary files failed")
        closed.wait(CLEANUP_INTERVAL_S)


def clean_up_library(library: CleanupContext) -> None:
    """Remove stale temporary files, downloads and uploads, interrupted imports and expired recordings."""
    for directory_glob in ("", "recordings/*/", "previews/*/", "weights/"):
        for path in library.root.glob(directory_glob + TEMPORARY_FILE_GLOB):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > TEMPORARY_FILE_MAX_AGE_S:
                    path.unlink()
    for download_directory in library.root.glob("downloads/*"):
        with suppress(FileNotFoundError):
            # No export takes this long, so the server that wrote it has stopped.
            if time.time() - download_directory.stat().st_mtime > UPLOAD_EXPIRY_S:
                shutil.rmtree(download_directory, ignore_errors=True)
    for upload_directory in (library.root / "uploads").iterdir():
        if is_upload_imported(library, upload_directory.name):
            library.uploads.discard(upload_directory.name)
    library.uploads.delete_expired()
    recover_interrupted_imports(library)
    library.erase_expired_recordings()

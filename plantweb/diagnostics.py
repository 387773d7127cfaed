"""Classify and log the exceptions that reach a boundary: a command, a batch, a worker process, a route or a page.

An exception is bad input, a file system error, a lack of memory, or else a bug. A boundary calls `report_error` and
shows the message that it returns. A worker process sends `capture_error`'s result to its parent, which logs it.
"""

import errno
import hashlib
import logging
import platform
import re
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache
from logging.handlers import RotatingFileHandler
from pathlib import Path
lazy from importlib import metadata

from plantweb.errors import InputError, InternalError
from plantweb.version import __version__

LOG_FILE = "plantweb.log"
MAX_LOG_BYTES = 1_000_000  # of the log, and of its one rotated predecessor
EXIT_TIMEOUT_S = 5.0  # between a process closing its pipe and exiting
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_DISK_ERRNOS = (*DISK_FULL_ERRNOS, errno.EIO, errno.EROFS, errno.EBUSY, errno.EACCES, errno.EPERM, errno.ESTALE)
# torch and OpenCV report a failed allocation with their general exception types.
_ALLOCATION_FAILURE = re.compile(r"DefaultCPUAllocator: (can't allocate|not enough) memory|\(-4:Insufficient memory\)")
_DISTRIBUTIONS = (
    *("av", "imagecodecs", "opencv-python-headless", "pillow", "pillow-heif", "tifffile"),
    *("numpy", "pandas", "scipy", "torch"),
)
_LOG_REFERENCE = re.compile(rf"The details are in .*?{re.escape(LOG_FILE)}\.", re.DOTALL)
_log_lock = threading.Lock()


class WorkerError(Exception):
    """A worker process's bug, not yet logged. The message is the exception's type, and the note is its traceback."""


class _RaisingHandler(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        raise  # the default would swallow the error, and the message would name a log that lacks the entry


@cache
def describe_environment() -> str:
    """Return the versions of Python and of the libraries that decode and compute."""
    versions = [f"Python {platform.python_version()}"]
    for name in _DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    return ", ".join(versions)


@cache
def compute_code_version() -> str:
    """Return `__version__` plus a hash of the package's files and the environment, such as `0.1.0+3f9a0c17be52`.

    An installation from git changes without a new `__version__`.
    """
    digest = hashlib.sha256(describe_environment().encode())
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.parent.name != "__pycache__":
            with suppress(OSError):  # a directory, or a file that an upgrade has just removed
                digest.update(path.read_bytes())
    return f"{__version__}+{digest.hexdigest()[:12]}"


def is_memory_error(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation."""
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or _ALLOCATION_FAILURE.search(str(error)) is not None


def is_file_error(error: BaseException) -> bool:
    """Return whether the file system raised `error`. Libraries also raise OSError for other reasons."""
    if not isinstance(error, OSError) or error.errno in (None, errno.ENOMEM):
        return False
    return error.errno in _DISK_ERRNOS or error.filename is not None


def is_bug(error: BaseException) -> bool:
    """Return whether `error` is caused by none of bad input, the file system and a lack of memory."""
    return not (isinstance(error, InputError) or is_file_error(error) or is_memory_error(error))


def capture_error(error: Exception) -> Exception:
    """Return an equivalent of `error` that a worker process can pickle for its parent."""
    if isinstance(error, InputError):
        return error
    captured: Exception
    if isinstance(error, OSError) and is_file_error(error):
        captured = OSError(error.errno, error.strerror, error.filename)
    else:
        captured = MemoryError() if is_memory_error(error) else WorkerError(type(error).__name__)
    captured.add_note("".join(traceback.format_exception(error)))
    return captured


def report_error(error: Exception, log_directory: Path | None, context: str) -> str:
    """Return the message for the user, after logging `error` under `context`.

    Bad input, a full disk and an InternalError, which has been logged already, are not logged.
    """
    if isinstance(error, InputError | InternalError):
        return str(error)
    if isinstance(error, OSError) and is_file_error(error):
        if error.errno not in DISK_FULL_ERRNOS:
            write_log(log_directory, context, error)
        # SQLite reports some failures of a full disk as EIO.
        advice = "see if the disk is full" if error.errno in (*DISK_FULL_ERRNOS, errno.EIO) else "check the disk"
        return f"A file could not be read or written ({error.strerror}); {advice}, and try again."
    log_reference = write_log(log_directory, context, error)
    if is_memory_error(error):
        return "plantweb ran out of memory; close other programs or use a smaller recording, and try again."
    cause = str(error) if isinstance(error, WorkerError) else type(error).__name__
    return f"This is a fault in plantweb, not in your file ({cause}). {log_reference}"


def write_log(log_directory: Path | None, context: str, error: BaseException | None = None) -> str:
    """Append an entry to the log in `log_directory`, or else to standard error. Return a sentence that says where."""
    entry = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} plantweb {compute_code_version()} ({describe_environment()})\n"
    entry += f"{context}\n{''.join(traceback.format_exception(error)) if error else ''}"
    if log_directory:
        path = log_directory / LOG_FILE
        with _log_lock, suppress(OSError):
            log_directory.mkdir(parents=True, exist_ok=True)
            handler = _RaisingHandler(path, "a", MAX_LOG_BYTES, 1, "utf-8", errors="backslashreplace")
            with closing(handler):
                handler.handle(logging.makeLogRecord({"msg": entry}))
            return f"The details are in {path}."
    with suppress(OSError):  # standard error may be redirected to the same full disk
        print(entry, file=sys.stderr)
    return "The log could not be written, so the details went to standard error."


def replace_log_path(message: str, log_directory: Path | None) -> str:
    """Point `message` to the log in `log_directory`. None leaves no path, for text that is stored or exported."""
    location = log_directory / LOG_FILE if log_directory else f"the library's {LOG_FILE}"
    return _LOG_REFERENCE.sub(lambda _: f"The details are in {location}.", message)


def redact_log_path(message: str) -> str:
    """Reword `message` for a class, whose members must not see the server's paths."""
    message = _LOG_REFERENCE.sub(f"Tell your instructor: the details are in {LOG_FILE} on the server.", message)
    return message.replace("The log could not be written", "Tell your instructor: the log could not be written")


def describe_exit(process: subprocess.Popen[bytes]) -> str:
    """Return how a worker process that has closed its pipe ended, such as "was ended by SIGSEGV".

    Raises WorkerError for status 1, with which Python exits on an uncaught exception, such as a failed import.
    """
    try:
        status = process.wait(EXIT_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return "closed its pipe"
    if status == 1:
        error = WorkerError("a worker process exited with status 1")
        error.add_note("The process wrote its traceback to standard error.")
        raise error
    if -status in signal.Signals:
        return f"was ended by {signal.Signals(-status).name}"
    return f"exited with status {status}"

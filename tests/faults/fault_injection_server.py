"""Run the real server on port argv[1] with scripted trackers, and kill it at the point named in `CRASH_POINT_PATH`."""

import os
import signal
import sys
from functools import partialmethod
from pathlib import Path

from plantweb.cli import main
from plantweb.library.service import Library
from plantweb.library.storage import history
from plantweb.library.storage.recordings import RecordingStore
from plantweb.web.routes import uploads

CRASH_POINT_PATH = Path("crash_point")


def is_crash_point(name):
    return CRASH_POINT_PATH.exists() and CRASH_POINT_PATH.read_text() == name


def kill_process():
    CRASH_POINT_PATH.unlink()
    os.kill(os.getpid(), signal.SIGKILL)


def insert_recording(*arguments, original=RecordingStore.insert):
    recording = original(*arguments)
    if is_crash_point("finishing"):
        kill_process()
    return recording


def append_history_entry(connection, *arguments, original=history.append_history_entry, **options):
    original(connection, *arguments, **options)
    if is_crash_point("writing"):
        # Larger than SQLite's page cache, so that the crash interrupts a large uncommitted write.
        connection.execute("CREATE TABLE padding AS SELECT zeroblob(5000000)")
        kill_process()


RecordingStore.insert, history.append_history_entry = insert_recording, append_history_entry
uploads.LOCAL_UPLOAD_CHUNK_BYTES = uploads.UPLOAD_CHUNK_BYTES  # as on a class server
worker_command = sys.executable, str(Path(__file__).parents[1] / "library" / "scripted_worker.py"), str(Path.cwd())
Library.start_workers = partialmethod(Library.start_workers, command=worker_command)
main(["serve", "--port", sys.argv[1], "--data", "data"])

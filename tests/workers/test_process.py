import os
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from plantweb.errors import InputError
from plantweb.media import open_frames
from plantweb.media.encoding import write_video
from plantweb.workers.process import DEFAULT_WORKER_COMMAND, WorkerFailureError, WorkerProcess

READ_FOR_2_S_SCRIPT = """
import pathlib, time
from plantweb import media
deadline = time.process_time() + 2
while time.process_time() < deadline:
    media.open_frames(pathlib.Path({video!r}))
"""

WINDOWS_WORKER_SCRIPT = """
import sys, types
from plantweb.workers import main

def create_pipe(on_request, original=main.ParentPipe):
    assert "scipy.linalg" in sys.modules
    return original(on_request)

assert "scipy.linalg" not in sys.modules
main.sys, main.ParentPipe = types.SimpleNamespace(platform="win32"), create_pipe
main.main()
"""


def test_watchdog_measures_time_without_progress(tmp_path):
    write_video(video := tmp_path / "clip.mp4", np.zeros((4, 48, 64, 3), np.uint8))
    with closing(WorkerProcess(DEFAULT_WORKER_COMMAND, 0, 60)) as worker:
        pid = worker.call(os.getpid)
        worker.call(
            exec, f"import pathlib; from plantweb import media; media.open_frames(pathlib.Path({str(video)!r}))"
        )
        worker.stall_timeout_s = 1
        worker.call(exec, READ_FOR_2_S_SCRIPT.format(video=str(video)))
        with pytest.raises(InputError, match="no file or folder"):
            worker.call(open_frames, video.with_name("none"))
        assert worker.call(os.getpid) == pid
        with pytest.raises(WorkerFailureError, match="got stuck"):
            worker.call(exec, "while True: pass")
        assert not psutil.pid_exists(pid)


def test_worker_imports_scipy_before_reading_standard_input_on_windows():
    with closing(WorkerProcess((sys.executable, "-c", WINDOWS_WORKER_SCRIPT), 0, 600)) as worker:
        assert worker.call(abs, -1) == 1


def test_hung_worker_exits_when_parent_is_killed(wait_until):
    script = """
from plantweb.workers.process import DEFAULT_WORKER_COMMAND, WorkerProcess
worker = WorkerProcess(DEFAULT_WORKER_COMMAND, 0, 600)
worker.call(exec, "import os, sys, time; print(os.getpid(), file=sys.stderr, flush=True); time.sleep(600)")
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as parent:
        orphan = psutil.Process(int(parent.stderr.readline()))
        parent.kill()

    def has_exited():
        with suppress(psutil.NoSuchProcess):
            return orphan.status() == psutil.STATUS_ZOMBIE
        return True

    assert wait_until(has_exited)

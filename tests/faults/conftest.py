"""A real server that can be killed and restarted on the same port, and a client for its HTTP API."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests

from plantweb.library.service import Library
from plantweb.media.encoding import write_video
from plantweb.model.tracks import Point

collect_ignore_glob = [] if sys.platform == "linux" else ["*"]  # these tests need prlimit and fork


def poll_until(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


class Server:
    def __init__(self, directory, video):
        self.directory, self.video, self.edit_number = directory, video, 0
        self.library = Library(directory / "data")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [sys.executable, Path(__file__).with_name("fault_injection_server.py"), str(self.port)]
        self.process = psutil.Popen(command, cwd=self.directory, stdout=subprocess.PIPE, start_new_session=True)
        assert self.url.encode() in self.process.stdout.readline()
        assert requests.get(f"{self.url}/_stcore/health", timeout=120).ok

    def kill(self):
        """Kill the server and its workers, as a power failure would."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, 9)
        self.process.wait()
        self.process.stdout.close()

    def set_crash_point(self, name):
        (self.directory / "crash_point").write_text(name)

    def create_upload(self, data):
        response = requests.post(f"{self.url}/api/uploads", json={"files": [["clip.mp4", len(data)]]})
        return f"{self.url}/api/uploads/{response.json()['upload']}"

    def upload_video(self):
        """Upload the video without finishing the upload, and return the upload's URL."""
        upload_url = self.create_upload(data := self.video.read_bytes())
        assert requests.put(f"{upload_url}/0?offset=0", data).json() == {"received": len(data)}
        return upload_url

    def queue_tracking(self, name, x):
        """Import the video and queue its tracking. A distinct `x` avoids a hit in the result cache."""
        id = requests.post(f"{self.upload_video()}/finish").json()["recording"]
        self.library.update_setup(id, replace(self.library.get_recording(id).setup, name=name, tips=(Point(x, 20),)))
        self.library.start_tracking(id)
        self.move_tip(id, 0)  # rejected, since there is no result yet, but it makes the server check the queue
        return id

    def wait_until_tracked(self, id):
        poll_until(lambda: self.library.get_tracking(id))
        return id

    def move_tip(self, id, x, *, resend=False):
        """Correct the tip in frame 3, as the review page does."""
        self.edit_number += not resend
        revision = self.library.get_revision(id)
        edit = {"kind": "move", "track": 1, "frame": 3, "x": x, "y": 20}
        request_body = {
            "sender": "tab",
            "known": revision,
            "events": [{"number": self.edit_number, "seen": revision, "edit": edit}],
        }
        return requests.post(f"{self.url}/api/recordings/{id}/edits/review", json=request_body)

    def list_moved_x(self, id):
        return [move.x for move in self.library.list_corrections(id)]

    def assert_consistent(self):
        """Assert that each recording has its source, no orphan directory exists, and the database is intact."""
        recordings = self.library.list_recordings()
        assert {path.name for path in (self.library.root / "recordings").iterdir()} == {
            recording.id for recording in recordings
        }
        assert all(recording.source.exists() for recording in recordings)
        assert self.library.database.fetch_rows("PRAGMA integrity_check")[0][0] == "ok"


@pytest.fixture
def wait_until():
    return poll_until


@pytest.fixture(scope="package")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "clip.mp4"
    write_video(path, np.random.default_rng(0).integers(0, 255, (8, 48, 64, 3), np.uint8))
    return path


@pytest.fixture(scope="package")
def _server(tmp_path_factory, video):
    server = Server(tmp_path_factory.mktemp("faults"), video)
    with closing(server.library):
        server.start()
        yield server
        server.kill()


@pytest.fixture
def server(_server):
    if _server.process.poll() is not None:
        _server.kill()
        _server.start()
    return _server

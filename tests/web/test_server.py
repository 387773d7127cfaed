"""Tests of the real server in local mode, run as a subprocess outside the checkout."""

import csv
import io
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import psutil
import pytest
import requests
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from plantweb.errors import InputError
from plantweb.library.service import Library
from plantweb.web.active_library import open_server_library
from plantweb.web.routes.uploads import UPLOAD_CHUNK_BYTES
from plantweb.web.server import serve_locally
from plantweb.web.urls import UPLOADS_URL, build_frame_url, build_recording_downloads_url

SERVER_SCRIPT = """
from pathlib import Path
from streamlit import net_util
from plantweb.web.server import serve_locally
net_util.get_external_ip = net_util.get_internal_ip = Path("looked-up").touch
serve_locally(port=0, data_directory=Path("data"), open_browser=False)
"""
INSECURE_CONFIG = '[server]\naddress = "0.0.0.0"\nbaseUrlPath = "elsewhere"\n[browser]\ngatherUsageStats = true\n'


@contextmanager
def run_server(directory):
    (directory / ".streamlit").mkdir()
    (directory / ".streamlit" / "config.toml").write_text(INSECURE_CONFIG)
    with psutil.Popen(
        [sys.executable, "-c", SERVER_SCRIPT], cwd=directory, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert requests.get(f"{url}/_stcore/health", timeout=120).text == "ok"
            yield SimpleNamespace(url=url, process=process, directory=directory, data_directory=directory / "data")
        finally:
            if process.poll() is None:
                process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    with closing(Library(directory / "data")) as library:
        example = library.add_example()
        with run_server(directory) as server:
            server.library, server.example_id = library, example.id
            yield server


def create_upload(server, *files):
    """Create an upload of (name, size) pairs, and return its URL."""
    upload_id = requests.post(server.url + UPLOADS_URL, json={"files": files}).json()["upload"]
    return f"{server.url}{UPLOADS_URL}/{upload_id}"


def encode_png(gray_level):
    file = io.BytesIO()
    Image.new("RGB", (64, 48), (gray_level,) * 3).save(file, "PNG")
    return file.getvalue()


def test_uploaded_images_are_served_as_frames(server):
    images = {"../../../p10.png": encode_png(200), "p2.png": encode_png(50)}
    upload_url = create_upload(server, *((name, len(data)) for name, data in images.items()))
    for index, data in enumerate(images.values()):
        assert requests.put(f"{upload_url}/{index}?offset=0", data).json() == {"received": len(data)}
    recording_id = requests.post(f"{upload_url}/finish").json()["recording"]
    assert list(server.directory.rglob("p10.png")) == [server.library.get_recording(recording_id).source / "p10.png"]
    response = requests.get(server.url + build_frame_url(recording_id, 1))
    assert Image.open(io.BytesIO(response.content)).getpixel((5, 5))[0] == pytest.approx(200, abs=3)
    assert "private" in response.headers["Cache-Control"] and "immutable" in response.headers["Cache-Control"]
    assert requests.get(server.url + build_frame_url(recording_id, 2)).status_code == 400
    assert requests.get(server.url + build_frame_url("0" * 32, 0)).status_code == 404
    assert (
        "not been tracked"
        in requests.get(server.url + build_recording_downloads_url(recording_id) + "tracks.csv").json()["error"]
    )


def test_upload_rejects_empty_file(server):
    response = requests.post(f"{create_upload(server, ('a.mp4', 0))}/finish")
    assert response.status_code == 400 and "empty" in response.json()["error"]


def test_server_runs_job_queued_before_start_and_serves_downloads(server):
    wait_until(lambda: not server.library.get_job_status(server.example_id).is_active)
    names = ("tracks.csv", "summary.csv", "cycles.csv", "report.html", "roots.rsml")
    tracks, summary, cycles, report, rsml = (
        requests.get(server.url + build_recording_downloads_url(server.example_id) + name) for name in names
    )
    assert {row["track"] for row in csv.DictReader(io.StringIO(cycles.text))} == {"1", "2"}
    assert rsml.status_code == 404
    frame_count = server.library.get_recording(server.example_id).clip.frames
    assert len(list(csv.DictReader(io.StringIO(tracks.text)))) == 2 * frame_count
    assert len(list(csv.DictReader(io.StringIO(summary.text)))) == 2
    assert "<html" in report.text
    assert report.headers["Content-Disposition"] == "attachment; filename*=utf-8''Drawn%20example-report.html"


def test_large_upload_is_streamed_and_can_be_discarded(server):
    upload_url, rss_bytes = create_upload(server, ("a.mp4", 200 * UPLOAD_CHUNK_BYTES)), []
    for index in range(200):
        rss_bytes.append(server.process.memory_info().rss)
        assert requests.put(f"{upload_url}/0?offset={index * UPLOAD_CHUNK_BYTES}", bytes(UPLOAD_CHUNK_BYTES)).ok
    assert max(rss_bytes) - rss_bytes[0] < 100 * 2**20
    requests.delete(upload_url)
    assert list((server.data_directory / "uploads").iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process information")
def test_server_listens_on_loopback_without_loading_torch(server):
    assert {
        connection.laddr.ip for connection in server.process.net_connections() if connection.status == "LISTEN"
    } == {"127.0.0.1"}
    assert not any("libtorch" in region.path for region in server.process.memory_maps())


def test_server_rejects_foreign_hosts_and_origins(server):
    for path in ("/", "/_stcore/health", build_frame_url(server.example_id, 0)):
        assert requests.get(server.url + path).status_code == 200
        assert requests.get(server.url + path, headers={"Host": "localhost.example"}).status_code == 403
    for origin in ("https://site.example", "http://127.0.0.1:1", "null"):
        assert requests.post(server.url + UPLOADS_URL, headers={"Origin": origin}).status_code == 403
    for destination, expected_status in (("document", 200), ("iframe", 403)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert requests.get(server.url, headers=headers).status_code == expected_status
    stream_url = server.url.replace("http", "ws") + "/_stcore/stream"
    with connect(stream_url, origin=server.url, proxy=None) as websocket:
        assert websocket.response.status_code == 101
    with pytest.raises(InvalidStatus), connect(stream_url, origin="https://site.example", proxy=None):
        pass
    assert not (server.directory / "looked-up").exists()


def test_open_server_library_rejects_second_server(server):
    with pytest.raises(InputError, match="already running"), open_server_library(server.data_directory):
        pass


def test_serve_locally_reports_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket, pytest.raises(InputError, match="in use"):
        serve_locally(port=occupied_socket.getsockname()[1], data_directory=tmp_path, open_browser=False)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("signal_name", "expected_status"), [("SIGINT", 0), ("SIGKILL", -9)])
def test_workers_exit_with_server(tmp_path, signal_name, expected_status):
    def has_exited(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with run_server(tmp_path) as server:
        workers = server.process.children()
        assert workers
        server.process.send_signal(getattr(signal, signal_name))
        assert server.process.wait(60) == expected_status
        wait_until(lambda: all(map(has_exited, workers)))

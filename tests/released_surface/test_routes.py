"""The HTTP routes that docs/serving.md of release 0.1.0 lists, on a real server."""

import json
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from importlib.metadata import version
from pathlib import Path

import pytest
import requests

import plantweb

TIMEOUT_S = 120


@pytest.fixture(scope="module")
def send_request(library_directory, tmp_path_factory):
    """Send a request to `plantweb serve`. SHOOTS and ROOTS in the path stand for a recording's id."""
    data = shutil.copytree(library_directory, tmp_path_factory.mktemp("server") / "library")
    ids = plantweb.list_recordings(data=data).set_index("recording")["recording_id"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    script = Path(sysconfig.get_path("scripts")) / ("plantweb.exe" if sys.platform == "win32" else "plantweb")

    def send(method, path, **options):
        path = path.replace("SHOOTS", ids["Bean 1"]).replace("ROOTS", ids["Maize 1"])
        return requests.request(method, f"http://127.0.0.1:{port}{path}", timeout=TIMEOUT_S, **options)

    with subprocess.Popen([script, "serve", "--port", str(port), "--data", data]) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_S
            while True:
                try:
                    send("GET", "/api/revision")
                    break
                except requests.ConnectionError:
                    assert process.poll() is None and time.monotonic() < deadline, "plantweb serve did not start"
                    time.sleep(0.1)
            yield send
        finally:
            process.kill()


@pytest.mark.parametrize(
    "route",
    [
        "GET /api/recordings/SHOOTS/frames/0.jpg?turned",
        "GET /api/recordings/SHOOTS/details/0/0,0,64,48/64.jpg?turned",
        "GET /api/recordings/SHOOTS/overlays/0.json",
        "GET /api/recordings/SHOOTS/tips",
        "GET /api/recordings/ROOTS/proposal",
        "GET /api/recordings/SHOOTS/downloads/summary.csv",
        "GET /api/revision",
        "GET /api/revision?of=SHOOTS",
        "GET /api/plotly-VERSION.js",
        # These are rejected with a JSON error, whereas an unknown route returns HTML or plain text.
        "GET /api/selections/unknown/downloads/summary.csv",
        "POST /api/selections/unknown/downloads/summary.csv",
        "POST /api/recordings/SHOOTS/edits/setup",
        "POST /api/recordings/SHOOTS/edits/review",
    ],
)
def test_route_keeps_status_content_type_and_keys(route, send_request, assert_compatible):
    response = send_request(*route.replace("VERSION", version("plotly")).split())
    actual = {"ok": response.ok, "type": response.headers["content-type"].partition(";")[0]}
    if actual["type"] == "application/json" and isinstance(response.json(), dict):
        actual["keys"] = sorted(response.json())
    assert_compatible("routes", route, actual)


def test_download_preparation_ends_with_url(send_request):
    response = send_request("POST", "/api/recordings/SHOOTS/downloads/summary.csv")
    assert "track" in send_request("GET", json.loads(response.text.splitlines()[-1])["url"]).text


def test_verdict_route_accepts_documented_body(send_request):
    # The revision is the number of history entries, and this recording has only its result's.
    body = {"verdict": "returned", "note": "Check frame 2.", "seen": 1}
    response = send_request("POST", "/api/recordings/ROOTS/verdict", json=body)
    assert response.ok and response.headers["content-type"] == "application/json", response.text


def test_upload_routes_create_recording(send_request, shoot_clip):
    content = shoot_clip[0].read_bytes()
    announcement = {"files": [["bean.mp4", len(content)]], "key": "resume"}
    opened = send_request("POST", "/api/uploads", json=announcement).json()
    assert {"upload", "piece_bytes", "received"} <= opened.keys()
    path = f"/api/uploads/{opened['upload']}"
    assert send_request("PUT", f"{path}/0?offset=0", data=content).json()["received"] == len(content)
    assert send_request("GET", path).json()["received"][0][0] == len(content)
    assert "recording" in send_request("POST", f"{path}/finish").json()


def test_delete_route_discards_upload(send_request):
    opened = send_request("POST", "/api/uploads", json={"files": [["bean.mp4", 10]]}).json()
    path = f"/api/uploads/{opened['upload']}"
    assert send_request("DELETE", path).ok
    assert "error" in send_request("GET", path).json()

"""Tests of access control on a real class-mode server on loopback, without workers, configured for an HTTPS proxy."""

import json
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from http.cookies import SimpleCookie
from itertools import takewhile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import requests
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from plantweb.library.classroom.assignments import AssignmentDefinition
from plantweb.library.classroom.roster import Classroom
from plantweb.library.service import Library
from plantweb.media.encoding import write_video
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.report.html import load_plotly_script
from plantweb.web.auth.rate_limit import PER_ADDRESS_RATE_LIMIT
from plantweb.web.urls import PLOTLY_URL

PUBLIC_URL = "https://plants.example"
# Adds two routes without access checks of their own, and writes all of the app's routes to routes.json.
SERVER_SCRIPT = f"""
import json
from pathlib import Path
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from streamlit import net_util
from plantweb.library.service import Library
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.middleware import AccessControlMiddleware
from plantweb.web.routes.recordings import API_ROUTES
from plantweb.web.server import serve_class

def serve_unchecked(request):
    return PlainTextResponse(repr(get_authorized_library().find_recording(request.path_params["id"])))

async def record_routes(middleware, scope, receive, send, call=AccessControlMiddleware.__call__):
    if scope["type"] == "lifespan":
        routes = [
            (type(route).__name__, route.path, list(getattr(route, "methods", None) or ["GET"]))
            for route in scope["app"].routes
        ]
        Path("routes.json").write_text(json.dumps(routes))
    await call(middleware, scope, receive, send)

AccessControlMiddleware.__call__ = record_routes
API_ROUTES.extend([Route("/api/unchecked/{{id}}", serve_unchecked), Route("/unchecked/{{id}}", serve_unchecked)])
Library.start_workers = lambda library: None
net_util.get_external_ip = net_util.get_internal_ip = Path("looked-up").touch
serve_class(port=0, data_directory=Path("data"), host="127.0.0.1", url="{PUBLIC_URL}")
"""


class Client:
    """An HTTP and WebSocket client that holds one session cookie."""

    def __init__(self, url, cookie=""):
        self.url, self.cookie = url, cookie

    def __call__(self, method, path, headers=(), **kwargs):
        headers = {"Cookie": self.cookie, **dict(headers)}
        return requests.request(method, self.url + path, headers=headers, allow_redirects=False, timeout=120, **kwargs)

    def join(self, code, name="", **kwargs):
        response = self("POST", "/join", data={"code": code, "name": name}, **kwargs)
        if response.status_code == 303:
            self.cookie = response.headers["Set-Cookie"].partition(";")[0]
        return response

    def open_websocket(self, path="/_stcore/stream", headers=(), **kwargs):
        headers = {"Cookie": self.cookie, **dict(headers)}
        return connect("ws" + self.url[4:] + path, additional_headers=headers, proxy=None, max_size=None, **kwargs)


def fetch_page(websocket, name="", query=""):
    """Run a page, and return all messages that Streamlit sends for it."""
    request, received = BackMsg(), b""
    request.rerun_script.page_name, request.rerun_script.query_string = name, query
    websocket.send(request.SerializeToString())
    while True:
        received += (data := websocket.recv(120))
        message = ForwardMsg.FromString(data)
        assert not message.delta.new_element.HasField("exception")
        if message.HasField("script_finished") and message.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:
            return received


def add_private_recording(library, directory, owner):
    write_video(directory / "bean.mp4", np.random.default_rng(0).integers(0, 255, (9, 48, 64, 3), np.uint8))
    table = pd.DataFrame({"track": 1, "frame": range(9), "x_px": np.arange(9.0), "y_px": 20.0, "confidence": 1.0})
    tracking = Tracking(table.assign(status="tracked"), np.tile(np.eye(2, 3), (9, 1, 1)))
    setup = Setup(name="Her bean", tips=(Point(0, 20),), bases=(None,), calibration=Calibration(0.2, 120))
    recording = library.add_with_result(
        directory / "bean.mp4", replace(setup, genotype="Her line"), tracking, copy=True
    )
    library.database.execute("UPDATE recordings SET owner = ? WHERE id = ?", owner, recording.id)
    return recording.id


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("class")
    with closing(Library(directory / "data")) as library, (directory / "log").open("w") as log:
        classroom = Classroom(library.root)
        student = classroom.add_student("Ann")
        recording_id = add_private_recording(library, directory, student.id)
        assignment = library.save_assignment(AssignmentDefinition("Week 1", "shoots", "tropism"))
        command = [sys.executable, "-c", SERVER_SCRIPT]
        with psutil.Popen(command, cwd=directory, stdout=subprocess.PIPE, stderr=log, encoding="utf-8") as process:
            try:
                stdout_text = "".join(takewhile(lambda line: "Ctrl+C" not in line, process.stdout))
                url = re.search(r"http://127\.0\.0\.1:\d+", stdout_text)[0]
                ann, bo, reviewer = Client(url), Client(url), Client(url)
                ann.join(student.secret)
                bo.join(re.search(r"Class code: +(.*)", stdout_text)[1].lower().replace("-", " "), "Bo")
                reviewer.join(re.search(r"Reviewer key: (.*)", stdout_text)[1], "Dr X")
                yield SimpleNamespace(**locals(), routes=json.loads((directory / "routes.json").read_text()))
            finally:
                process.kill()
    assert not (directory / "looked-up").exists()
    roster, log_text = classroom.roster, (directory / "log").read_text()
    assert not any(text in log_text for text in ("Traceback", student.secret, roster.key, roster.key_digest)), log_text


def iter_requests(server, **path_params):
    """Yield (method, path pattern, path) for every route and method, with the path parameters filled in."""
    path_params = {
        "name": "tracks.csv",
        "px": "9",
        "right": "9",
        "bottom": "9",
        "student": server.student.id,
        "assignment": server.assignment.id,
    } | path_params
    for route_type, path, methods in server.routes:
        for method in methods if route_type != "WebSocketRoute" else ["SOCKET"]:
            yield method, path, re.sub(r"\{(\w+).*?}", lambda match: path_params.get(match[1], "0"), path) or "/"


def test_every_route_but_login_rejects_unauthenticated_client(server):
    visited_patterns = set()
    for method, pattern, path in iter_requests(server, id=server.recording_id):
        visited_patterns.add(pattern)
        for anonymous_client in (Client(server.url), Client(server.url, server.ann.cookie.replace("=", "=X"))):
            if method == "SOCKET":
                with pytest.raises(InvalidStatus), anonymous_client.open_websocket(path):
                    pass
            elif path != "/join":
                assert anonymous_client(method, path).status_code == 403, (method, path)
    assert {
        "/_stcore/stream",
        "/_stcore/metrics",
        "/media/{file_id:path}",
        "/api/unchecked/{id}",
        "/class",
    } <= visited_patterns


def test_unneeded_streamlit_routes_are_blocked_and_class_routes_require_reviewer(server):
    allowed_pattern = re.compile(r"/api/.*|/join|/me.*|/class.*|/_stcore/(health|host-config|stream)|")
    for method, pattern, path in iter_requests(server):
        if not allowed_pattern.fullmatch(pattern):
            assert server.reviewer(method, path).status_code == 404, path
        elif path.startswith("/class"):
            assert server.ann(method, path).status_code == server.ann(method, path + "%0A").status_code == 403, path
            assert method != "GET" or server.reviewer(method, path).status_code == 200


def test_routes_treat_other_students_resources_as_nonexistent(server):
    ann, bo, recording_id = server.ann, server.bo, server.recording_id
    with ann.open_websocket() as websocket:
        token = re.search(rb"/api/selections/(\w+)/", fetch_page(websocket, "compare"))[1].decode()
    download_url = json.loads(
        ann("POST", f"/api/recordings/{recording_id}/downloads/tracks.csv").text.splitlines()[-1]
    )["url"]
    upload_id = ann("POST", "/api/uploads", json={"files": [["a.mp4", 999]]}).json()["upload"]
    real_ids = {"id": recording_id, "token": token, "download_id": download_url.rpartition("/")[2], "upload": upload_id}
    revision = server.library.get_revision(recording_id)
    move_event = {"number": 1, "seen": revision, "edit": {"kind": "move", "track": 1, "frame": 3, "x": 5, "y": 6}}
    body = {"sender": "a", "known": 0, "events": [move_event], "verdict": "approved", "note": "", "seen": revision}
    pairs = zip(
        iter_requests(server, **real_ids), iter_requests(server, **dict.fromkeys(real_ids, "f" * 32)), strict=True
    )
    owned_requests = [
        (method, path, nonexistent_path)
        for (method, _, path), (_, _, nonexistent_path) in pairs
        if path != nonexistent_path and "/api/" in path
    ]
    assert len(owned_requests) > 15

    def fetch_responses(client, method, *paths):
        responses = (client(method, f"{path}?offset=0", json=body) for path in paths)
        return [(response.status_code, response.content) for response in responses]

    for method, *paths in owned_requests:
        real_response, nonexistent_response = fetch_responses(bo, method, *paths)
        assert real_response == nonexistent_response, (method, paths[0])
    assert server.library.get_revision(recording_id) == revision and server.library.uploads.get_checkpoints(
        upload_id
    ) == [(0, 0)]
    for (
        method,
        *paths,
    ) in owned_requests:  # the owner does get her resources, which shows that the requests above were valid
        if method in ("GET", "PUT") and not paths[0].endswith("/proposal"):
            real_response, nonexistent_response = fetch_responses(ann, method, *paths)
            assert real_response[0] == 200 and real_response != nonexistent_response, (method, paths[0])
    assert "Only a reviewer" in ann("POST", f"/api/recordings/{recording_id}/verdict", json=body).json()["error"]
    assert server.reviewer("POST", f"/api/recordings/{recording_id}/verdict", json=body).status_code == 200


def test_pages_hide_other_students_recordings(server):
    forged_headers = {"x-plantweb-pass": server.ann.cookie.partition("=")[2]}
    with (
        server.bo.open_websocket(headers=forged_headers, origin=PUBLIC_URL) as bo_websocket,
        server.reviewer.open_websocket() as reviewer_websocket,
    ):
        for name in ("", "tracking", "review", "metrics", "review_queue", "compare", "imported", "deleted"):
            for query in ("", f"recording={server.recording_id}&queue=1&first={server.recording_id}"):
                assert not re.search(b"Her (bean|line)|Ann", fetch_page(bo_websocket, name, query)), (name, query)
        reviewer_page = fetch_page(reviewer_websocket)
        assert (
            b"Her line" in reviewer_page
            and "Ann · Her bean".encode() in reviewer_page
            and b"Open a folder" not in reviewer_page
        )


def test_streamlit_session_cannot_be_resumed_by_another_user(server):
    def get_session_id(client, previous_id=None):
        with client.open_websocket(
            subprotocols=["streamlit", "none", *([previous_id] if previous_id else [])]
        ) as websocket:
            websocket.send(BackMsg(rerun_script={"page_name": "tracking"}).SerializeToString())
            while not (session_id := ForwardMsg.FromString(websocket.recv(120)).new_session.initialize.session_id):
                pass
            return session_id

    ann_session_id = get_session_id(server.ann)
    assert get_session_id(server.bo, ann_session_id) != ann_session_id == get_session_id(server.ann, ann_session_id)


def test_cookie_and_headers_are_secure_and_secrets_are_not_exposed(server):
    response = Client(server.url).join(server.student.secret, headers={"Origin": PUBLIC_URL})
    (cookie,) = SimpleCookie(response.headers["Set-Cookie"]).values()
    assert cookie.key.startswith("__Host-") and cookie["httponly"] and cookie["secure"] and cookie["samesite"] == "lax"
    for path in ("/", "/me", "/_stcore/health", f"/api/recordings/{server.recording_id}/frames/0.jpg"):
        headers = server.ann("GET", path).headers
        assert (headers["X-Frame-Options"], headers["Referrer-Policy"]) == ("DENY", "same-origin")
        assert "Set-Cookie" not in headers
    assert "Cookie" in headers["Vary"]
    roster = server.classroom.roster
    assert f"{PUBLIC_URL}/join#class={roster.invitation}" in server.stdout_text and "█" in server.stdout_text
    assert f"{PUBLIC_URL}/join#me={server.student.secret}" in server.ann("GET", "/me").text
    assert roster.key[:4] + "-" + roster.key[4:8] not in server.reviewer("GET", "/class/projector").text
    for name in ("recording.zip", "report.html"):  # neither is compressed
        download = server.ann("GET", f"/api/recordings/{server.recording_id}/downloads/{name}")
        assert download.ok and not any(
            secret.encode() in download.content for secret in (server.student.secret, roster.key)
        )


def test_cross_origin_writes_and_websockets_are_rejected(server):
    for origin in ("https://site.example", "http://plants.example", server.url, "null"):
        assert server.reviewer("POST", "/class/key", {"Origin": origin}).status_code == 403
        assert Client(server.url).join(server.student.secret, headers={"Origin": origin}).status_code == 403
        with pytest.raises(InvalidStatus), server.ann.open_websocket(origin=origin):
            pass


def test_login_redirects_only_to_local_deep_link(server):
    login_url = Client(server.url)("GET", "/review?recording=1", {"Accept": "text/html"}).headers["Location"]
    form = {"code": server.student.secret}
    assert Client(server.url)("POST", login_url, data=form).headers["Location"] == "/review?recording=1"
    for next_url in ("//site.example", "/\\site.example", "https://site.example", "/\t/site.example"):
        assert Client(server.url)("POST", "/join", params={"next": next_url}, data=form).headers["Location"] == "/"


def test_personal_link_requires_confirmation_to_replace_session(server):
    response = server.bo.join(server.student.secret)
    assert "Set-Cookie" not in response.headers and "Stay Bo" in response.text


@pytest.mark.parametrize("path", ["/me/leave", "/join"])
def test_logout_or_new_login_closes_only_that_browsers_websockets(server, path):
    (shared_browser := Client(server.url)).join(server.student.secret)
    with shared_browser.open_websocket() as tab:
        response = shared_browser("POST", path, data={"code": server.classroom.roster.code, "name": "The next"})
        assert ("Max-Age=0" in response.headers["Set-Cookie"]) == (path == "/me/leave")
        assert ForwardMsg.FromString(tab.recv(120)).auth_redirect.url == "/"
        with pytest.raises(ConnectionClosed):
            tab.recv(120)
    assert (shared_browser("GET", "/me").status_code, server.ann("GET", "/me").status_code) == (403, 200)


def test_reviewer_rotates_personal_link_and_removes_student(server):
    student = server.classroom.add_student("Di")
    student_url, di = f"/class/students/{student.id}", Client(server.url)
    assert di.join(student.secret).status_code == 303
    server.reviewer("POST", f"{student_url}/link")
    assert di("GET", "/me").status_code == di.join(student.secret).status_code == 403
    di.join(re.search(r'value="(.*#me=.*)"', server.reviewer("GET", student_url).text)[1])
    assert "<h1>Di</h1>" in di("GET", "/me").text
    server.reviewer("POST", f"{student_url}/remove")
    assert (di("GET", "/me").status_code, server.reviewer("GET", student_url).status_code) == (403, 404)


def test_assignment_form_keeps_input_after_an_error(server):
    form = {"title": "<b>Week 2", "experiment": "roots:growth", "interval": "5", "genotypes": "a\r\nb"}
    response = server.reviewer("POST", "/class/assignments", data=form)
    assert response.status_code == 422 and "needs a number and a unit" in response.text
    assert 'value="&lt;b&gt;Week 2"' in response.text and '"roots:growth" selected' in response.text
    assert server.reviewer("POST", "/class/assignments", data=form | {"interval": "5 h"}).status_code == 303
    expected = AssignmentDefinition("<b>Week 2", "roots", "growth", 18000, genotypes=("a", "b"))
    assert server.library.list_assignments()[-1].definition == expected


def test_class_is_not_erased_without_confirmation(server):
    assert server.reviewer("POST", "/class/erase", data={"confirmation": "yes"}).status_code == 400
    assert server.library.find_recording(server.recording_id)


def test_login_page_can_load_its_font(server):
    (font_url,) = re.findall(r'url\("(.*?)"\)', Client(server.url)("GET", "/join").text)
    assert Client(server.url)("GET", font_url).content.startswith(b"wOF2")


def test_login_rate_limit_ignores_forwarding_headers_and_exempts_links(server):
    roster, anonymous_client = server.classroom.roster, Client(server.url)
    forged_headers = (
        {"X-Forwarded-For": f"192.0.2.{index % 250}", "Forwarded": f"for=192.0.2.{index % 250}"} for index in range(600)
    )
    statuses = (anonymous_client.join("AAAA-AAAA", "Eve", headers=headers).status_code for headers in forged_headers)
    statuses_before_limit = list(takewhile(lambda status: status != 429, statuses))
    assert set(statuses_before_limit) == {403}
    assert (
        PER_ADDRESS_RATE_LIMIT.burst_size - 10 <= len(statuses_before_limit) < 600
    )  # earlier tests have used a few attempts
    for secret in (roster.invitation, roster.key, server.student.secret):
        assert Client(server.url).join(secret, "Cy").status_code == 303


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
def test_plotly_script_is_compressed_if_client_accepts_gzip(server, encoding):
    response = server.ann("GET", PLOTLY_URL, {"Accept-Encoding": encoding})
    assert response.headers.get("Content-Encoding", "identity") == encoding and response.content == load_plotly_script()

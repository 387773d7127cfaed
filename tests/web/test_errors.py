"""Tests of how a bug in a route, a page, a dialog or a callback is reported, with the real server and a browser."""

import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import requests

from plantweb.library.service import Library
from plantweb.media.encoding import write_video
from plantweb.web.active_library import open_server_library
from plantweb.web.auth.session import set_classroom_context
from plantweb.web.routes.errors import map_error_to_http

INTERNAL_ERROR_MESSAGE = "This is a fault in plantweb, not in your file (TypeError)."
SERVER_SCRIPT = """
from pathlib import Path
import streamlit as st
from plantweb.library.authorization.library import AuthorizedLibrary
from plantweb.library.service import Library
from plantweb.web.routes import templates
from plantweb.web.server import serve_locally

def raise_bug(*_, **__):
    raise TypeError("injected bug")

def draw_page(self):
    st.button("Callback", on_click=raise_bug)
    if st.button("Dialog"):
        st.dialog("Title")(raise_bug)()
    if st.button("Page"):
        raise_bug()

Library.get_preview = Library.update_setup = AuthorizedLibrary.export_files = templates.RedirectResponse = raise_bug
st.navigation = lambda *_, **__: type("Page", (), {"run": draw_page})()
serve_locally(port=0, data_directory=Path("data"), open_browser=False)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("errors")
    write_video(directory / "a.mp4", np.zeros((5, 48, 64, 3), np.uint8))
    with closing(Library(directory / "data")) as library:
        recording_id = library.add_from_path(directory / "a.mp4").id
    with subprocess.Popen(
        [sys.executable, "-c", SERVER_SCRIPT], cwd=directory, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url, log_path = process.stdout.readline().split()[-1], library.root / "plantweb.log"
            yield SimpleNamespace(
                url=url,
                recording_url=f"{url}/api/recordings/{recording_id}",
                log_path=log_path,
                expected=f"{INTERNAL_ERROR_MESSAGE} The details are in {log_path}.",
            )
        finally:
            process.kill()


def test_route_responds_to_bug_with_status_500_and_log_path(server):
    response = requests.get(f"{server.recording_url}/frames/0.jpg", timeout=120)
    assert (response.status_code, response.json()) == (500, {"error": server.expected})
    assert "in raise_bug" in server.log_path.read_text()
    response = requests.post(f"{server.recording_url}/downloads/tracks.csv", timeout=120)
    assert response.text.splitlines()[-1] == f'{{"error": "{server.expected}"}}'
    response = requests.get(f"{server.url}/join", timeout=120)
    assert (response.status_code, response.text) == (500, server.expected)


@pytest.mark.parametrize(("trim", "expected_status"), [([1, 3], 500), (7, 400)])
def test_setup_route_distinguishes_bug_from_malformed_event(server, trim, expected_status):
    event = {"number": 1, "changes": [{"part": "trim", "was": [0, 4], "now": trim}]}
    body = {"sender": "tab", "known": 0, "busy": False, "events": [event]}
    assert requests.post(f"{server.recording_url}/edits/setup", json=body, timeout=120).status_code == expected_status


@pytest.mark.parametrize("button", ["Page", "Dialog", "Callback"])
def test_page_reports_bug_without_traceback(server, chromium, button):
    with closing(chromium.new_page()) as page:
        page.set_default_timeout(120_000)
        page.goto(server.url)
        page.get_by_role("button", name=button).click()
        assert page.locator(".plantweb-problem").inner_text() == server.expected
        assert "injected bug" not in page.content()


def test_map_error_to_http_omits_server_path_in_class_mode(tmp_path):
    with open_server_library(tmp_path), set_classroom_context(SimpleNamespace()):
        assert map_error_to_http(TypeError(str(tmp_path))) == (
            f"{INTERNAL_ERROR_MESSAGE} Tell your instructor: the details are in plantweb.log on the server.",
            500,
        )
    assert "TypeError" in (tmp_path / "plantweb.log").read_text()

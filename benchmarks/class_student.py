"""Simulate one student's browser: the HTTP requests and Streamlit page runs that the real pages cause."""

import http.client
import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlencode

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from plantweb.model.tracks import Point
from plantweb.web.urls import PLOTLY_URL

HOST = "127.0.0.1"
TIPS_POLL_S, EDITS_POLL_S, PREFETCH_FRAME_COUNT = 0.4, 2.0, 8  # as in the viewer's scripts
DWELL_TIME_S = 3.0  # on each page, before the next click
BROWSE_INTERVAL_S = 20.0  # between the page changes of a student who has a result
TIMEOUT_S = 1800
_GZIP_HEADERS = {"Accept-Encoding": "gzip"}

Timings = defaultdict[str, list[float]]


class Student:
    """Appends each response time to `timings`. The names of page runs start with "page"."""

    def __init__(self, port: int, timings: Timings) -> None:
        self._port, self._timings = port, timings
        self._headers: dict[str, str] = {}
        self._cached_messages: dict[str, ForwardMsg] = {}  # a browser is not sent a large message twice
        self._widgets: dict[str, str] = {}  # ids, by label
        self._page = self._query = ""
        self.proposed = False

    def run_session(
        self, code: str, name: str, clip: Path, tip: Point, result: threading.Event, finished: threading.Event
    ):
        """Join, upload, mark, track and view the result until `finished`. Set `result` once it is displayed."""
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        self._request("joining", "POST", "/join", urlencode({"code": code, "name": name}), form)
        page = self._request("scripts", "GET", "/").decode()
        for path in re.findall(r'(?:src|href)="\.(/static/[^"]+)"', page):
            self._request("scripts", "GET", path, headers=_GZIP_HEADERS)
        url, cookie = f"ws://{HOST}:{self._port}/_stcore/stream", {"Cookie": self._headers["Cookie"]}
        options = {"proxy": None, "max_size": None, "max_queue": None, "open_timeout": TIMEOUT_S}
        with connect(url, subprotocols=["streamlit"], additional_headers=cookie, **options) as self._socket:
            self._open_page("upload", "")
            self._request("scripts", "GET", PLOTLY_URL, headers=_GZIP_HEADERS)
            self._id = self._upload(clip)
            self._open_page("upload", query := f"recording={self._id}", "set-up")
            self._mark_tip(tip)
            self._track()
            result.set()
            self._load_viewer("review")
            self._open_page("metrics", query)
            while not finished.wait(BROWSE_INTERVAL_S):
                self._open_page("review", query)
                self._load_viewer("review", frames=False)
                self._open_page("metrics", query)

    def _upload(self, clip: Path) -> str:
        files = json.dumps({"key": clip.stem, "files": [[clip.name, clip.stat().st_size]]})
        upload = json.loads(self._request("upload chunks", "POST", "/api/uploads", files))
        url = f"/api/uploads/{upload['upload']}"
        with clip.open("rb") as file:
            while chunk := file.read(upload["piece_bytes"]):
                self._request("upload chunks", "PUT", f"{url}/0?offset={file.tell() - len(chunk)}", chunk)
        return json.loads(self._request("upload checks", "POST", f"{url}/finish"))["recording"]

    def _mark_tip(self, true_tip: Point) -> None:
        """Wait for proposed tips while the server searches, and otherwise mark `true_tip`."""
        self._request_json("tips, held open", "GET", "tips", allow_error=True)
        state = self._load_viewer("setup")
        while not (
            (response := self._request_json("tips, held open", "GET", "tips", allow_error=True)).get("error")
            or response["tips"] == []
        ):
            if response["tips"]:
                self.proposed = True
                break
            time.sleep(TIPS_POLL_S)
        shoots = [{"tip": tip, "base": None} for tip in response.get("tips") or [asdict(true_tip)]]
        event = {"number": 1, "changes": [{"part": "shoots", "was": [], "now": shoots}]}
        request_body = {"sender": "tab", "known": state["revision"], "events": [event]}
        assert not self._request_json("edits", "POST", "edits/setup", request_body)["refusals"]
        self._run_page("page: set-up")  # the viewer has the page run again after a change

    def _track(self) -> None:
        with self._record_time("page: Track"):
            self._send(click="Track")
            self._wait_for_page(progress=True)
        self._wait_for_page()
        assert "Cancel" not in self._widgets and self._page == self._pages["review"], "tracking gave no result"

    def _load_viewer(self, layer: str, frames: bool = True) -> dict:
        """Request what the viewer does during one visit, and return its state."""
        for frame in range(PREFETCH_FRAME_COUNT + 1) if frames else ():
            self._request("previews", "GET", f"/api/recordings/{self._id}/frames/{frame}.jpg")
        request_body = {"sender": "tab", "known": -1, "events": []}
        state = self._request_json("polls", "POST", f"edits/{layer}", request_body)["state"]
        for _ in range(round(DWELL_TIME_S / EDITS_POLL_S)):
            time.sleep(EDITS_POLL_S)
            self._request_json("polls", "POST", f"edits/{layer}", request_body | {"known": state["revision"]})
        return state

    # Streamlit's WebSocket

    def _open_page(self, page: str, query: str, name: str = "") -> None:
        self._page, self._query = self._pages[page] if self._page else "", query
        self._run_page(f"page: {name or page}")

    def _run_page(self, name: str) -> None:
        with self._record_time(name):
            self._send()
            self._wait_for_page()

    def _send(self, click: str = "") -> None:
        message = BackMsg()
        run = message.rerun_script
        run.page_script_hash, run.query_string = self._page, self._query
        run.cached_message_hashes.extend(self._cached_messages)
        if click:
            run.widget_states.widgets.add(id=self._widgets[click], trigger_value=True)
        self._socket.send(message.SerializeToString())

    def _wait_for_page(self, progress: bool = False) -> None:
        """Read messages until the page run ends or, with `progress`, until it shows a progress bar."""
        while True:
            message = ForwardMsg.FromString(self._socket.recv(TIMEOUT_S))
            if message.metadata.cacheable:
                self._cached_messages.setdefault(message.hash, message)
            message = self._cached_messages.get(message.ref_hash, message)
            element = message.delta.new_element
            assert not element.HasField("exception"), "a page failed"
            if message.HasField("navigation"):
                pages = message.navigation.app_pages
                self._pages = {page.url_pathname or "upload": page.page_script_hash for page in pages}
                self._page, self._widgets = message.navigation.page_script_hash, {}
            elif element.HasField("button"):
                self._widgets[element.button.label] = element.button.id
            elif progress and element.HasField("progress"):
                return
            elif message.HasField("script_finished") and message.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:
                assert not progress, "tracking did not start"
                return

    # HTTP

    def _request_json(
        self, name: str, method: str, path: str, document: object = None, allow_error: bool = False
    ) -> dict:
        body = document and json.dumps(document)
        return json.loads(self._request(name, method, f"/api/recordings/{self._id}/{path}", body, None, allow_error))

    def _request(self, name, method, path, body=None, headers=None, allow_error=False) -> bytes:
        connection = http.client.HTTPConnection(HOST, self._port, TIMEOUT_S)
        with self._record_time(name):
            connection.request(method, path, body, self._headers | (headers or {}))
            response = connection.getresponse()
            content = response.read()
        connection.close()
        assert response.status < 400 or (allow_error and response.status == 400), (
            f"{path}: {response.status} {content!r}"
        )
        if cookie := response.getheader("Set-Cookie"):
            self._headers.setdefault("Cookie", cookie.partition(";")[0])
        return content

    @contextmanager
    def _record_time(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._timings[name].append(time.perf_counter() - start)

"""Uploads from a real browser over an unreliable connection."""

import socket
import threading
from contextlib import suppress

import numpy as np
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

TIMEOUT_MS = 120_000


class StallingProxy:
    """A TCP proxy to the server, which stalls chunk requests once `byte_limit` bytes of them have been forwarded."""

    def __init__(self, port):
        self.port, self.forwarded_bytes, self.byte_limit = port, 0, float("inf")
        self.sockets, self.stalled_requests, self.lock = [], [], threading.Lock()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def stall_after(self, byte_count):
        self.stalled_requests, self.byte_limit = [], byte_count

    def remove_limit(self):
        """Forward new requests again. Stalled ones remain stalled."""
        self.byte_limit = float("inf")

    def close_connections(self):
        for connection in self.sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept_connections(self):
        with suppress(OSError):
            while browser := self.listener.accept()[0]:
                try:
                    server = socket.create_connection(("127.0.0.1", self.port))
                except OSError:
                    browser.close()
                    continue
                self.sockets += browser, server
                for arguments in ((browser, server, True), (server, browser, False)):
                    threading.Thread(target=self._forward_data, args=arguments, daemon=True).start()

    def _forward_data(self, source, target, is_to_server):
        is_chunk_request, withheld_data = False, None
        with suppress(OSError):
            while data := source.recv(16384):
                if data.startswith((b"PUT /", b"GET /", b"POST /")):
                    is_chunk_request = is_to_server and data.startswith(b"PUT")
                with self.lock:
                    if withheld_data is None and is_chunk_request and self.forwarded_bytes >= self.byte_limit:
                        self.stalled_requests.append((target, withheld_data := bytearray()))
                    self.forwarded_bytes += len(data) if is_chunk_request and withheld_data is None else 0
                if withheld_data is None:
                    target.sendall(data)
                else:
                    withheld_data += data
        if withheld_data is None:  # on a stalled connection, the server must not see the browser disconnect
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def proxy(server):
    proxy = StallingProxy(server.port)
    yield proxy
    proxy.listener.shutdown(socket.SHUT_RDWR)
    proxy.close_connections()
    for connection in (proxy.listener, *proxy.sockets):
        connection.close()


@pytest.fixture
def page(chromium, proxy):
    with chromium.new_context() as context:
        context.set_default_timeout(TIMEOUT_MS)
        page, page_errors = context.new_page(), []
        page.on("pageerror", lambda error: page_errors.append(error))
        page.clock.install()
        page.goto(proxy.url)
        yield page
        assert page_errors == []


@pytest.fixture
def scan(tmp_path):
    """An image of 12 MB."""
    pixels = np.random.default_rng(0).integers(0, 255, (2000, 2000, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "scan.tif")
    return tmp_path / "scan.tif"


def select_scan(page, path):
    page.get_by_text("Roots in scans").click()
    page.get_by_role("button", name="Choose scans").wait_for()
    page.locator("input.files").set_input_files(path)


def wait_for_imported_bytes(page, server):
    page.wait_for_url("**recording=*", wait_until="commit")
    return server.library.get_recording(page.url.rpartition("recording=")[2][:32]).source.read_bytes()


def test_upload_resumes_after_disconnect_stall_and_server_restart(server, proxy, page, scan, wait_until):
    proxy.stall_after(2_500_000)
    select_scan(page, scan)
    wait_until(lambda: proxy.stalled_requests)
    proxy.stall_after(5_500_000)
    proxy.close_connections()

    # The connection stalls while the device sleeps, and its remaining data arrives after later chunks.
    ((stalled_socket, late_data),) = wait_until(lambda: proxy.stalled_requests)
    before = proxy.forwarded_bytes
    proxy.stall_after(9_500_000)
    wait_until(lambda: page.clock.fast_forward(20_000) or page.wait_for_timeout(500) or proxy.forwarded_bytes > before)
    wait_until(lambda: proxy.stalled_requests)
    stalled_socket.sendall(late_data)

    server.kill()
    proxy.remove_limit()
    expect(page.get_by_text("No connection to plantweb")).to_be_visible(timeout=TIMEOUT_MS)
    server.start()
    assert wait_for_imported_bytes(page, server) == scan.read_bytes()
    # Each of the three failures causes the retransmission of at most one chunk.
    assert proxy.forwarded_bytes < scan.stat().st_size + 3_000_000


@pytest.mark.parametrize("is_modified", [False, True])
def test_upload_resumes_after_reload_only_if_file_is_unchanged(server, proxy, page, scan, wait_until, is_modified):
    proxy.stall_after(6_500_000)
    select_scan(page, scan)
    wait_until(lambda: proxy.stalled_requests)
    page.reload()
    proxy.remove_limit()
    if is_modified:
        with scan.open("r+b") as file:
            file.seek(3_000_000)
            file.write(b"another plant")
    select_scan(page, scan)
    assert wait_for_imported_bytes(page, server) == scan.read_bytes()
    assert (proxy.forwarded_bytes < scan.stat().st_size + 1_000_000) != is_modified


def test_cancel_discards_upload_while_network_is_stalled(server, proxy, page, scan, wait_until):
    before = set((server.library.root / "uploads").iterdir())
    proxy.stall_after(1_500_000)
    select_scan(page, scan)
    wait_until(lambda: proxy.stalled_requests)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Choose scans")).to_be_visible()
    wait_until(lambda: set((server.library.root / "uploads").iterdir()) == before)


def test_truncated_chunk_keeps_received_bytes(server, wait_until):
    upload_url = server.create_upload(bytes(900))
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        path = upload_url.removeprefix(server.url)
        connection.sendall(f"PUT {path}/0?offset=0 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900\r\n\r\n".encode())
        connection.sendall(bytes(500))
        assert requests.get(upload_url).json()["received"][0][0] == 0
    wait_until(lambda: requests.get(upload_url).json()["received"][0][0] == 500)


def test_invalid_upload_requests_get_error_messages(server):
    upload_url, uploads_url = server.create_upload(bytes(2_000_000)), f"{server.url}/api/uploads"
    for response, message in (
        (requests.post(uploads_url, json={"files": [["a.mp4", 10**12]]}), "past the limit of 100 GB"),
        (requests.post(uploads_url, json={"files": [["a.mp4", -1]]}), "did not list"),
        (requests.put(f"{upload_url}/0?offset=0", bytes(1_000_001)), "send smaller"),
        (requests.put(f"{upload_url}/0?offset=1999999", b"ab"), "More was sent"),
        (requests.put(f"{upload_url}/0", b"a"), "where it belongs"),
    ):
        assert response.status_code == 400 and message in response.json()["error"]
    assert requests.get(upload_url).json()["received"] == [[0, 0]]

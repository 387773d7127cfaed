import os
import signal
import socket

import pytest
import requests


def list_worker_pids(server):
    path = server.directory / "runs"
    return path.read_text().split() if path.exists() else []


@pytest.fixture
def unblock_tracker(server):
    """Recordings named "slow" block in the tracker until the returned function is called."""
    (server.directory / "go").unlink(missing_ok=True)
    yield (server.directory / "go").touch
    (server.directory / "go").touch()


def test_worker_crash_loses_no_job_or_correction(server, wait_until, unblock_tracker):
    tracked_id = server.wait_until_tracked(server.queue_tracking("done", 1))
    run_count = len(list_worker_pids(server))
    slow_id = server.queue_tracking("slow", 2)
    os.kill(int(wait_until(lambda: list_worker_pids(server)[run_count:])[0]), signal.SIGKILL)
    assert server.move_tip(tracked_id, 30).json()["refusals"] == []
    other_id = server.queue_tracking("other", 3)
    unblock_tracker()
    assert server.wait_until_tracked(other_id) and server.wait_until_tracked(slow_id)
    assert server.list_moved_x(tracked_id) == [30]


def test_server_crash_during_edit_and_upload_keeps_acknowledged_data(server, wait_until, unblock_tracker):
    tracked_id = server.wait_until_tracked(server.queue_tracking("done", 4))
    assert server.move_tip(tracked_id, 30).json()["refusals"] == []
    run_count = len(list_worker_pids(server))
    slow_id = server.queue_tracking("slow", 5)
    wait_until(lambda: list_worker_pids(server)[run_count:])
    data = server.video.read_bytes()
    upload_url = server.create_upload(data)
    assert requests.put(f"{upload_url}/0?offset=0", data[:1000]).json() == {"received": 1000}
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        path = upload_url.removeprefix(server.url)
        headers = f"PUT {path}/0?offset=1000 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900"
        connection.sendall(f"{headers}\r\n\r\n".encode() + data[1000:1500])
        server.set_crash_point("writing")
        with pytest.raises(requests.ConnectionError):
            server.move_tip(tracked_id, 40)
        server.kill()
    assert (server.library.root / "library.sqlite-journal").exists()

    unblock_tracker()
    server.start()
    assert server.list_moved_x(tracked_id) == [30]
    for _ in range(2):
        assert server.move_tip(tracked_id, 40, resend=True).json()["refusals"] == []
    assert server.list_moved_x(tracked_id) == [30, 40]
    assert requests.get(upload_url).json()["received"][0][0] == 1000
    requests.put(f"{upload_url}/0?offset=1000", data[1000:])
    id = requests.post(f"{upload_url}/finish").json()["recording"]
    assert server.library.get_recording(id).source.read_bytes() == data
    assert server.wait_until_tracked(slow_id)
    server.assert_consistent()


def test_server_crash_during_import_requires_no_retransmission(server):
    upload_url, before = server.upload_video(), server.library.list_recordings()
    server.set_crash_point("finishing")
    with pytest.raises(requests.ConnectionError):
        requests.post(f"{upload_url}/finish")
    server.kill()
    assert server.library.list_recordings() == before
    server.start()
    server.assert_consistent()
    (id,) = {requests.post(f"{upload_url}/finish").json()["recording"] for _ in range(2)}
    assert server.library.get_recording(id).source.read_bytes() == server.video.read_bytes()
    assert len(server.library.list_recordings()) == len(before) + 1
    assert not (server.library.root / "uploads" / id).exists()

"""RLIMIT_FSIZE simulates a full disk, since creating a real one requires root."""

from contextlib import contextmanager

import psutil
import requests
from playwright.sync_api import expect


@contextmanager
def simulate_full_disk(processes, max_file_bytes=0):
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (max_file_bytes, psutil.RLIM_INFINITY))
    try:
        yield
    finally:
        for process in filter(psutil.Process.is_running, processes):
            process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)


def is_disk_full_response(response):
    return response.status_code == 507 and "full" in response.json()["error"]


def test_requests_rejected_by_full_disk_succeed_after_space_is_freed(server):
    tracked_id = server.wait_until_tracked(server.queue_tracking("done", 10))
    server.move_tip(tracked_id, 30)
    data, complete_upload_url = server.video.read_bytes(), server.upload_video()
    empty_upload_url = server.create_upload(data)
    with simulate_full_disk([server.process], max_file_bytes=20):
        assert is_disk_full_response(requests.post(f"{server.url}/api/uploads", json={"files": [["a.mp4", 9]]}))
        assert is_disk_full_response(requests.put(f"{empty_upload_url}/0?offset=0", data))
        assert is_disk_full_response(requests.post(f"{complete_upload_url}/finish"))
        assert is_disk_full_response(server.move_tip(tracked_id, 40))
        assert requests.get(f"{server.url}/api/recordings/{tracked_id}/overlays/3.json").ok
        assert requests.get(f"{server.url}/api/recordings/{tracked_id}/frames/3.jpg").ok
    assert server.list_moved_x(tracked_id) == [30]
    server.assert_consistent()

    assert server.move_tip(tracked_id, 40, resend=True).ok and server.list_moved_x(tracked_id) == [30, 40]
    assert requests.put(f"{empty_upload_url}/0?offset=0", data).json() == {"received": len(data)}
    for upload_url in (empty_upload_url, complete_upload_url):
        id = requests.post(f"{upload_url}/finish").json()["recording"]
        assert server.library.get_recording(id).source.read_bytes() == data


def test_job_reports_full_disk_and_can_be_restarted(server, wait_until):
    (server.directory / "go").unlink(missing_ok=True)
    runs_path = server.directory / "runs"
    runs_path.write_text("")
    id = server.queue_tracking("slow", 11)
    with simulate_full_disk([psutil.Process(int(wait_until(runs_path.read_text)))]):
        (server.directory / "go").touch()
        assert "disk" in wait_until(lambda: server.library.get_job_status(id).error)
    assert not list(server.library.get_recording(id).directory.glob(".*"))
    server.library.start_tracking(id)
    server.move_tip(id, 0)
    assert server.wait_until_tracked(id)


def test_job_finishing_while_database_is_unwritable_is_not_lost(server, wait_until):
    (server.directory / "go").unlink(missing_ok=True)
    runs_path = server.directory / "runs"
    runs_path.write_text("")
    id = server.queue_tracking("slow", 12)
    wait_until(runs_path.read_text)
    with simulate_full_disk([server.process]):
        (server.directory / "go").touch()
        wait_until(lambda: list(server.library.get_recording(id).directory.glob("result-*")))
        assert is_disk_full_response(server.move_tip(id, 0))
    assert server.wait_until_tracked(server.queue_tracking("other", 13)) and server.wait_until_tracked(id)


def test_setup_page_reports_full_disk(server, chromium):
    id = requests.post(f"{server.upload_video()}/finish").json()["recording"]
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(f"{server.url}/?recording={id}")
        (name_input := page.get_by_role("textbox", name="Name")).fill("Pea", timeout=120_000)
        with simulate_full_disk([server.process]):
            name_input.press("Enter")
            expect(page.get_by_role("alert").filter(has_text="full")).to_be_visible(timeout=120_000)
        assert page.get_by_test_id("stException").count() == 0

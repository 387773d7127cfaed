"""The download links of the metrics page, and their routes."""

import base64
import re

import requests
from playwright.sync_api import expect

PLAY_VIDEO_SCRIPT = """async (content) => {
    const src = `data:video/mp4;base64,${content}`;
    const video = Object.assign(document.createElement("video"), {src, muted: true});
    await video.play();
    await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    return video.videoWidth;
}"""


def test_download_link_shows_progress_and_errors(desktop, example_url):
    page, pending_routes = desktop.page, []
    page.goto(example_url)
    video_link = page.get_by_role("link", name="Video").first
    page.route("**/video.mp4", lambda route: pending_routes.append(route))
    with page.expect_download() as download:
        video_link.click()
        expect(video_link.locator("progress")).to_be_visible()
        pending_routes[0].continue_()
    assert download.value.suggested_filename == "Drawn example-video.mp4"
    assert page.evaluate(PLAY_VIDEO_SCRIPT, base64.b64encode(download.value.path().read_bytes()).decode()) >= 640
    expect(video_link.locator("progress")).to_have_count(0)

    video_link.evaluate("link => link.href = link.href.replace('video.mp4', 'roots.rsml')")
    video_link.click()
    desktop.expect_text("There is no file 'roots.rsml'")


def test_download_is_deleted_after_fetch_and_expired_link_is_rejected(server_url, example_url, data_directory):
    recording_id = re.search(r"recording=(\w+)", example_url)[1]
    response = requests.get(f"{server_url}/api/recordings/{recording_id}/downloads/cycles.csv")
    assert response.headers["Content-Disposition"] == "attachment; filename*=utf-8''Drawn%20example-cycles.csv"
    for path in (f"downloads/{'0' * 32}", "downloads/..%2Frecordings", f"selections/{'0' * 32}/downloads/tests.csv"):
        error_response = requests.get(f"{server_url}/api/{path}")
        assert "Content-Disposition" not in error_response.headers
    assert error_response.status_code == 404 and "load the page again" in error_response.json()["error"]
    assert not list(data_directory.glob("downloads/*/*cycles.csv"))

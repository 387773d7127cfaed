"""The steps that speed.py times in the app."""

import json
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from speed_browser import CHART_SELECTOR, PAGE_READY_SELECTORS, Tab
from speed_inputs import RESULT, Case, find_source
from speed_report import TimingReport

from plantweb.library.export.formats import list_recording_formats
from plantweb.library.previews.renderer import get_preview_path
from plantweb.library.service import Library
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.results import get_result_path
from plantweb.pipeline.cache_key import compute_tracking_key

STEPS = 10
VIDEO_PIXELS = 10**8  # the recording is trimmed to this many before its video is made: 300 frames at 640 x 480
SOURCE_BYTES = 5 * 10**8  # a larger folder is opened in place, as a researcher would, and is not packed into a ZIP


def is_huge(source: Path) -> bool:
    return sum(path.stat().st_size for path in source.glob("*")) > SOURCE_BYTES


def add_recording(report: TimingReport, tab: Tab, library: Library, case: Case, directory: Path) -> Recording:
    """Time upload, set-up and tracking, up to the review of the result."""
    source, roots = find_source(directory), case.setup.kind == "roots"
    if is_huge(source):
        with report.measure("API", "upload", "Opening the folder in place, to the first picture"):
            id = library.add_linked_source(str(source), case.setup.kind).id
            preview = library.get_preview(id, 0)
        for scan in range(library.get_recording(id).clip.frames):  # as they are by the time that tracking ends
            get_preview_path(library.root / "previews" / id, scan).write_bytes(preview)
    else:
        tab.page.get_by_role("radio").nth(int(roots)).dispatch_event("click")
        tab.wait_until(f"/roots/.test(JSON.stringify(findElement('.uploader').instance.query)) == {json.dumps(roots)}")
        tab.wait_until_idle()
        with report.measure("app", "upload", "Upload, to the first picture"):
            tab.page.locator("input.folder" if source.is_dir() else "input.files").set_input_files(source)
            tab.wait_for_element(PAGE_READY_SELECTORS["upload"])
        id = re.search(r"recording=(\w+)", tab.page.url)[1]
        with report.measure("app", "proposal", "Proposed plants" if roots else "Proposed tips"):
            while b"null" in tab.fetch_path(f"/api/recordings/{id}/{'proposal' if roots else 'tips'}"):
                time.sleep(0.2)
        _measure_page(report, tab, "First page", "")
    recording = library.update_setup(id, replace(case.setup, name=case.title))
    _measure_page(report, tab, "Set-up", "upload", id)
    if "app" in case.tracked_by:
        track = tab.page.get_by_role("button", name=re.compile(r"^Track\b")).element_handle()
        with report.measure("app", "tracking", "From Track to the result", case.track_budget_s):
            track.dispatch_event("click")
            tab.wait_for_element(PAGE_READY_SELECTORS["review"])
    else:
        key = compute_tracking_key(recording.clip, recording.setup)
        shutil.copyfile(directory / RESULT, get_result_path(recording, key))
        library.result_store.attach_cached_result(recording)
        _measure_page(report, tab, "Review, the first time", "review", id)
    return recording


def measure_pages(report: TimingReport, tab: Tab, recording: Recording) -> None:
    id, middle = recording.id, recording.clip.frames // 2
    tab.wait_until_idle()
    with report.measure("app", "preview", "A jump to the middle frame"):
        _show_frame(tab, middle)
    with report.measure("app", "preview", "A step to the next frame", count=STEPS):
        for step in range(STEPS):
            _show_frame(tab, middle + 1 + step)
    if recording.clip.width > 2000:
        with report.measure("app", "preview", "Zooming to full size"), tab.page.expect_response("**/details/**"):
            tab.page.evaluate("getViewer().viewport.zoomBy(1 / getViewer().viewport.scale), getViewer().refresh()")
    _measure_page(report, tab, "Metrics", "metrics", id)
    _measure_charts(report, tab)
    _measure_page(report, tab, "Review", "review", id)


def measure_corrections(report: TimingReport, tab: Tab, recording: Recording) -> None:
    """Time each edit until the viewer has its response and the server has measured it."""
    for label, edit in _generate_edits(recording):
        tracks = edit["kind"] in ("track_on", "add_shoot")
        with report.measure("app", "following" if tracks else "correction", label):
            _send_edit(tab, recording, edit)
        if edit["kind"] == "unusable":
            with report.measure("app", "correction", "Undo"):
                _send_edit(tab, recording, {"kind": "undo"})
        elif edit["kind"] in ("join", "remove", "trim", "reparent", "add_shoot"):
            _send_edit(tab, recording, {"kind": "undo"})
    _measure_page(report, tab, "Metrics, after corrections", "metrics", recording.id)


def measure_downloads(report: TimingReport, tab: Tab, recording: Recording) -> None:
    for name in list_download_names(recording):
        with report.measure("app", "download", name):
            tab.fetch_path(f"/api/recordings/{recording.id}/downloads/{name}")


def measure_video(report: TimingReport, tab: Tab, library: Library, recording: Recording) -> None:
    clip = recording.clip
    frames = min(max(VIDEO_PIXELS // (clip.width * clip.height), 2), clip.frames)
    library.update_setup(recording.id, replace(recording.setup, trim=(0, frames - 1)))
    tab.fetch_path(f"/api/recordings/{recording.id}/downloads/summary.csv")
    with report.measure("app", "video", f"video.mp4 of {frames} frames"):
        tab.fetch_path(f"/api/recordings/{recording.id}/downloads/video.mp4")
    with report.measure("API", "video", f"Only decoding those {frames} frames"):
        for frame in recording.open_frames().read(0, frames):
            frame.rgb(1280)
    tab.open_page("")


def list_download_names(recording: Recording) -> list[str]:
    excluded = {"video.mp4", *["recording.zip"] * is_huge(recording.source)}
    return [
        export_format.name for export_format in list_recording_formats(recording) if export_format.name not in excluded
    ]


def measure_library_pages(report: TimingReport, tab: Tab, names: list[str]) -> None:
    """Time the pages and downloads of a whole library."""
    _measure_page(report, tab, "Review queue", "review_queue")
    _measure_page(report, tab, "Compare", "compare")
    _measure_page(report, tab, "First page", "")
    _measure_page(report, tab, "Compare", "compare")
    _measure_charts(report, tab)
    address = tab.page.locator("a[href$='/comparison.html']").first.get_attribute("href").rpartition("/")[0]
    for name in names:
        with report.measure("app", "download", name):
            tab.fetch_path(f"{address}/{name}")


def _measure_page(report: TimingReport, tab: Tab, label: str, page: str, id: str = "") -> None:
    tab.wait_until_idle()
    with report.measure("app", "page", label):
        tab.open_page(page, id)
    tab.wait_until_idle()


def _measure_charts(report: TimingReport, tab: Tab) -> None:
    for number, heading in list(enumerate(tab.page.get_by_role("tab").all_inner_texts()))[1:]:
        with report.measure("app", "page", f"Chart: {heading}"):
            tab.open_chart(number)
        tab.wait_until_idle()
    assert tab.page.locator(CHART_SELECTOR).count()


def _show_frame(tab: Tab, frame: int) -> None:
    tab.page.evaluate(f"getViewer().timeline.goToFrame({frame})")
    tab.wait_until(f"getViewer().displayedFrame == {frame}")


def _send_edit(tab: Tab, recording: Recording, edit: dict) -> None:
    tab.page.evaluate("(edit) => getViewer().layer.sendEdit(edit)", edit)
    tab.wait_until("!getViewer().syncClient.hasPendingEvents && !getViewer().data.busy")
    assert not (warning := tab.page.evaluate("getViewer().warning")), warning
    tab.fetch_path(f"/api/recordings/{recording.id}/downloads/summary.csv")


def _generate_edits(recording: Recording) -> Iterator[tuple[str, dict]]:
    clip, tips = recording.clip, recording.setup.tips
    last, x, y = clip.frames - 1, clip.width / 2, clip.height / 2
    yield "Move a tip", {"kind": "move", "track": 1, "frame": last, "x": x, "y": y}
    yield "Label a plant", {"kind": "label", "plant": 1, "genotype": "pgm"}
    yield "Mark frames of all tracks unusable", {"kind": "unusable", "track": None, "first": 5, "last": 8}
    yield "Trim", {"kind": "trim", "first": 2, "last": last - 2}
    if len(tips) != 1:
        yield "Swap two tracks", {"kind": "swap", "track": 3, "other": 4, "frame": last - 2}
        yield "Remove a track", {"kind": "remove", "track": 2}
    if tips:
        position = {"x": tips[0].x, "y": tips[0].y}  # where the tip is again after every sway
        yield "Track on through 60 frames", {"kind": "track_on", "track": 1, "frame": clip.frames - 60, **position}
        if clip.frames * clip.width * clip.height < VIDEO_PIXELS:
            yield "Add a shoot", {"kind": "add_shoot", "frame": 0, **position}
    else:
        yield "Split a root", {"kind": "split", "track": 1, "frame": last // 2}
        yield "Join two roots", {"kind": "join", "track": 5, "other": 6}
        yield "Change a root's parent", {"kind": "reparent", "track": 7, "parent": 8}
        yield "Change a root's class", {"kind": "reclass", "track": 9, "root_class": "primary"}
        yield "Draw a root", {"kind": "add_root", "frame": last, "points": [[x, y], [x + 80, y + 90]], "first": 3}

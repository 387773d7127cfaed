"""Frame navigation in the viewer, and the positions of set-up marks."""

import numpy as np
import pytest
from playwright.sync_api import expect

from plantweb.media.encoding import write_video

FRAME_COUNT, BIT_COUNT, STRIPE_PX = 250, 8, 32
READ_STRIPES_SCRIPT = """canvas => {
    const row = canvas.getContext("2d").getImageData(0, canvas.height * 0.8, canvas.width, 1).data;
    const width = Math.min(canvas.width, canvas.height * 2), left = (canvas.width - width) / 2;
    const readBit = (index) => row[4 * Math.round(left + ((index + 0.5) * width) / 8)] > 128;
    return [0, 1, 2, 3, 4, 5, 6, 7].reduce((number, index) => number + (readBit(index) << index), 0);
}"""


@pytest.fixture(scope="module")
def numbered_video(tmp_path_factory):
    """A video in which every frame shows its own number in binary."""
    path = tmp_path_factory.mktemp("numbered") / "numbered.mp4"
    stripes = (np.where(frame >> np.arange(BIT_COUNT) & 1, 220, 40).astype(np.uint8) for frame in range(FRAME_COUNT))
    write_video(path, (np.tile(np.repeat(row, STRIPE_PX)[None, :, None], (128, 1, 3)) for row in stripes))
    return path


def read_displayed_frame(desktop):
    return desktop.page.locator(".frame-canvas").evaluate(READ_STRIPES_SCRIPT)


def reload_saved_marks(desktop):
    desktop.wait_until_saved()
    desktop.page.reload()
    desktop.expect_frame(0)
    return desktop.viewer.evaluate("viewer => viewer.instance.data.marks")


def test_viewer_displays_requested_frame(desktop, numbered_video):
    desktop.upload_for_manual_marking(numbered_video)
    for frame in (249, 1, 128, 127, 63):
        desktop.go_to_frame(frame)
        assert read_displayed_frame(desktop) == frame
    for key, frame in (("ArrowRight", 64), ("ArrowLeft", 63), ("Shift+ArrowRight", 73), ("Home", 0)):
        desktop.page.keyboard.press(key)
        desktop.expect_frame(frame)
        assert read_displayed_frame(desktop) == frame

    desktop.go_to_frame(243)
    desktop.click_button("Play")
    desktop.expect_frame(249)
    assert read_displayed_frame(desktop) == 249

    slider_box = desktop.page.locator(".slider").bounding_box()
    desktop.page.mouse.move(slider_box["x"] + slider_box["width"] - 10, slider_box["y"] + slider_box["height"] / 2)
    desktop.page.mouse.down()
    desktop.page.mouse.move(
        slider_box["x"] + slider_box["width"] / 3, slider_box["y"] + slider_box["height"] / 2, steps=5
    )
    dragged_frame = int(desktop.page.locator(".slider").input_value())
    desktop.expect_frame(dragged_frame)
    assert read_displayed_frame(desktop) == dragged_frame < 100


def test_click_applies_to_displayed_frame_while_another_loads(desktop, numbered_video):
    desktop.page.route("**/frames/200.jpg", lambda route: route.abort())
    desktop.upload_for_manual_marking(numbered_video)
    desktop.go_to_frame(199)
    desktop.page.keyboard.press("ArrowRight")
    desktop.expect_text("Frame 200 did not load")
    desktop.click_image(100, 40)
    assert reload_saved_marks(desktop)["shoots"][0]["tip"]["frame"] == 199


def test_frame_cache_evicts_distant_frames(desktop, numbered_video):
    desktop.upload_for_manual_marking(numbered_video)
    cached_frames = desktop.viewer.evaluate("""async ({instance}) => {
        for (let frame = 0; frame < instance.data.frames; frame++) {
            instance.timeline.goToFrame(frame);
            while (instance.displayedFrame !== frame) await new Promise((resolve) => setTimeout(resolve));
        }
        return [...Array(instance.data.frames).keys()].filter((frame) => instance.frameCache.getImage(frame));
    }""")
    assert cached_frames == list(range(FRAME_COUNT - 200, FRAME_COUNT))


def test_setup_marks_are_moved_removed_and_saved(desktop, numbered_video):
    desktop.upload_for_manual_marking(numbered_video)
    for point in ((20, 20), (200, 20)):
        desktop.click_image(*point)
    desktop.click_button("Mark base of plant 2")
    desktop.click_image(200, 100)
    desktop.click_button("Clear base of plant 2")
    desktop.click_button("Remove plant 1")
    desktop.go_to_frame(7)
    desktop.drag_on_image((200, 20), (150, 50))
    desktop.click_button("Trim")
    desktop.click_button("Start here")
    desktop.go_to_frame(3)
    desktop.expect_text("Trimmed: this frame is not measured")
    desktop.click_button("Keep all")
    desktop.click_button("Undo")
    desktop.click_button("Ruler")
    desktop.click_image(30, 110)
    desktop.click_image(158, 110)
    desktop.submit_text("Distance in mm", "1,000")
    expect(desktop.viewer.locator(".hint")).to_contain_text("type how many millimetres")
    desktop.submit_text("Distance in mm", "2,5 cm")
    desktop.expect_text("the frame is 50 mm wide")

    marks = reload_saved_marks(desktop)
    assert marks["shoots"] == [{"tip": pytest.approx({"x": 150, "y": 50, "frame": 7}, abs=0.6), "base": None}]
    assert marks["trim"] == [7, FRAME_COUNT - 1]
    assert [end["x"] for end in marks["ruler"]["ends"]] == pytest.approx([30, 158], abs=0.4)


def test_setup_rejects_conflicting_edit_from_second_tab(desktop, numbered_video):
    desktop.upload_for_manual_marking(numbered_video)
    desktop.click_image(20, 20)
    desktop.expect_text("1 tip marked")
    second_tab = desktop.duplicate_tab()
    second_tab.expect_frame(0)
    second_tab.page.route("**/edits/*", lambda route: route.abort())
    desktop.click_image(200, 20)
    desktop.wait_until_saved()
    second_tab.click_image(100, 100)
    second_tab.go_to_frame(9)
    second_tab.click_button("Trim")
    second_tab.click_button("Start here")
    second_tab.expect_text("not saved yet")
    second_tab.page.unroute("**/edits/*")
    second_tab.expect_text("Another tab had just changed the plants, so your change was not saved")
    desktop.expect_text("Frames 9 to 249 are measured")
    assert [round(shoot["tip"]["x"]) for shoot in reload_saved_marks(second_tab)["shoots"]] == [20, 200]


def test_click_maps_to_image_coordinates_after_zoom_and_pan(desktop, numbered_video):
    desktop.upload_for_manual_marking(numbered_video)
    x, y = map(round, desktop.get_screen_position(60, 40))
    desktop.page.mouse.move(x, y)
    desktop.page.mouse.wheel(0, -600)
    expect(desktop.get_button("Zoom out")).to_be_enabled()
    desktop.page.mouse.down()
    desktop.page.mouse.move(x + 90, y + 30, steps=3)
    desktop.page.mouse.up()
    desktop.page.mouse.click(x + 90, y + 30)
    assert reload_saved_marks(desktop)["shoots"][0]["tip"] == pytest.approx({"x": 60, "y": 40, "frame": 0}, abs=0.4)

"""Target kinds, the fixed point and a refused mark in Set up."""

import re
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from plantweb.library.service import Library
from plantweb.media.encoding import write_video
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

SCENE = ShootScene((SyntheticPlant(320 + 380j, radius=7, seed=3),), zoom=0.5)
DARK_FRAME = 5


@pytest.fixture(scope="module")
def clip_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "night.mp4"
    write_video(path, [SCENE.render_frame(frame) * (frame != DARK_FRAME) for frame in range(20)])
    return path


def open_expander(page, label):
    """Wait for the animation too, during which the content is clipped and scrolls, so that a click can miss."""
    summary = page.locator("summary", has=page.get_by_text(label, exact=True))
    summary.click()
    page.wait_for_function(
        "({parentElement: details}) => details.open && !details.style.overflow && !details.getAnimations().length",
        arg=summary.element_handle(),
    )


def read_setup(app_page, data_directory):
    with closing(Library(data_directory)) as library:
        return library.get_recording(re.search(r"recording=(\w+)", app_page.page.url)[1]).setup


@pytest.mark.parametrize("device", ["desktop", "phone"])
def test_target_kind_and_fixed_point_are_saved(device, request, clip_path, data_directory):
    app_page = request.getfixturevalue(device)
    page, tip = app_page.page, SCENE.compute_tip(0, 0)
    app_page.upload_for_manual_marking(clip_path)
    app_page.click_image(tip.real, tip.imag)
    open_expander(page, "What each mark follows")
    page.get_by_role("radiogroup", name="Plant 1").get_by_text("This spot").click()
    open_expander(page, "Camera")
    page.get_by_text("Mark it in the frame").click()
    frame = page.locator(".point-picker .frame")
    assert frame.locator("img[src]").evaluate("image => image.decode().then(() => image.naturalWidth)") == 320
    box = frame.bounding_box()
    frame.click(position={"x": box["width"] / 4, "y": box["height"] / 2})
    app_page.expect_text("marked at")
    setup = read_setup(app_page, data_directory)
    assert setup.target_kinds == ("point",)
    assert (setup.fixed_point.x, setup.fixed_point.y) == pytest.approx((80, 120), abs=2)

    frame.press("ArrowRight")
    app_page.expect_text(f"marked at {setup.fixed_point.x + 3:g}, {setup.fixed_point.y:g} in frame 0")
    app_page.expect_frame(0)
    app_page.click_button("Remove the fixed point")
    expect(frame.locator(".marker")).to_be_hidden()
    assert read_setup(app_page, data_directory).fixed_point is None


def test_refused_mark_is_reported_and_remains_editable(desktop, clip_path):
    tip = SCENE.compute_tip(0, 0)
    desktop.upload_for_manual_marking(clip_path)
    desktop.go_to_frame(DARK_FRAME)
    desktop.click_image(40, 40)
    desktop.expect_text("1 tip marked")
    desktop.click_button("Track")
    desktop.expect_text(f"Frame {DARK_FRAME} is too dark")
    desktop.click_button("Change the set-up")
    desktop.expect_text(f"Tracking failed. Frame {DARK_FRAME} is too dark")
    desktop.expect_frame(0)
    desktop.drag_on_image((40, 40), (tip.real, tip.imag))
    expect(desktop.page.get_by_text("Tracking failed")).to_be_hidden()
    desktop.click_button("Track")
    desktop.expect_text("Does each mark stay on its tip?")


def test_target_kind_stays_with_its_shoot_when_another_is_removed(desktop, clip_path, data_directory):
    page = desktop.page
    desktop.upload_for_manual_marking(clip_path)
    desktop.click_image(100, 100)
    desktop.click_image(200, 100)
    desktop.expect_text("2 tips marked")
    open_expander(page, "What each mark follows")
    page.get_by_role("radiogroup", name="Plant 2").get_by_text("This spot").click()
    deadline_s = time.monotonic() + 60
    while read_setup(desktop, data_directory).target_kinds != ("auto", "point"):
        assert time.monotonic() < deadline_s
        page.wait_for_timeout(100)
    desktop.click_button("Remove plant 1")
    desktop.expect_text("1 tip marked")
    expect(page.get_by_role("radiogroup", name="Plant 1").get_by_role("radio", name="This spot")).to_be_checked()
    assert read_setup(desktop, data_directory).target_kinds == ("point",)

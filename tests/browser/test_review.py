"""Correcting the synthetic example, and opening a frame from a chart."""

import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from plantweb.library.service import Library
from plantweb.library.storage.results import get_result_path, save_result
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.cache_key import compute_tracking_key


def test_rapid_corrections_are_saved_and_undone(desktop, example_url):
    desktop.page.goto(example_url.replace("/metrics", "/review"))
    before = desktop.fetch_table("tracks.csv").set_index(["track", "frame"])
    desktop.expect_frame(0)
    desktop.click_button("Move in one frame only")
    for frame in range(10, 18):  # without waiting for the server
        desktop.go_to_frame(frame)
        desktop.drag_on_image(before.loc[(2, frame), ["x_px", "y_px"]], (400 + frame, 60))
    desktop.click_button("Undo")
    desktop.page.keyboard.press("Control+z")
    desktop.expect_text("6 moved by hand")
    desktop.wait_until_saved()

    desktop.page.reload()
    desktop.go_to_frame(15)
    desktop.expect_text("Tip 2: moved by hand")
    after = desktop.fetch_table("tracks.csv").set_index(["track", "frame"])
    moved_rows = after[after.status == "manual"]
    assert moved_rows.index.tolist() == [(2, frame) for frame in range(10, 16)]
    assert moved_rows.x_px.tolist() == pytest.approx(range(410, 416), abs=1)
    assert moved_rows.y_px.tolist() == pytest.approx([60] * 6, abs=1)

    for _ in range(6):
        desktop.click_button("Undo")
    desktop.wait_until_saved()
    expect(desktop.get_button("Undo")).to_be_disabled()
    assert desktop.fetch_table("tracks.csv").set_index(["track", "frame"]).equals(before)


def test_tracking_is_cancelled_and_next_doubtful_frame_wraps(desktop, data_directory, shoot_example):
    """A job that another `Library` queues does not wake the server's worker, so it stays queued."""
    with closing(Library(data_directory)) as library:
        recording = library.add_from_path(shoot_example[0])
        recording = library.update_setup(recording.id, replace(recording.setup, tips=(Point(50, 60),)))
        library.start_tracking(recording.id)
        desktop.page.goto(f"/tracking?recording={recording.id}")
        desktop.click_button("Cancel")
        desktop.expect_text("Tracking was cancelled")

        frames = np.arange(recording.clip.frames)
        table = pd.DataFrame({"track": 1, "frame": frames, "x_px": 50.0, "y_px": 60.0, "confidence": 1.0})
        table["status"] = np.where(np.isin(frames, [20, 21, 22, 90]), "doubtful", "tracked")
        path = get_result_path(recording, compute_tracking_key(recording.clip, recording.setup))
        save_result(Tracking(table, np.tile(np.eye(2, 3), (len(frames), 1, 1))), path)
    desktop.click_button("Track again")
    desktop.expect_frame(0)
    for frame in (20, 90, 20):
        desktop.click_button("Next doubtful frame")
        desktop.expect_frame(frame)
    desktop.expect_text("Tip 1: doubtful")


def get_position_chart_point(desktop, hours):
    plot = desktop.page.locator(".st-key-chart-position .js-plotly-plot")
    return desktop.get_chart_position(plot, hours)


def test_chart_click_opens_frame(desktop, example_url):
    desktop.page.goto(f"{example_url}&chart=Position")
    x, y = get_position_chart_point(desktop, hours=1.9)
    desktop.page.mouse.move(x, y, steps=3)
    desktop.expect_text("Shoot 1, frame 57")
    desktop.expect_text("To the right (mm): ")
    desktop.page.mouse.click(x, y)
    desktop.expect_frame(57)
    desktop.page.reload()
    desktop.expect_frame(57)

    desktop.page.go_back()
    expect(desktop.page.get_by_role("tab", name="Position")).to_have_attribute("aria-selected", "true")
    desktop.expect_text("Excel workbook")


def test_chart_swipe_scrolls_and_tap_opens_frame(phone, example_url):
    phone.page.goto(f"{example_url}&chart=Position")
    x, y = get_position_chart_point(phone, hours=1.9)
    main = phone.page.get_by_test_id("stMain")
    before = main.evaluate("main => main.scrollTop")
    phone.swipe_screen([(x, y)], [(x, y + 100)])
    phone.page.wait_for_function(
        "([main, before]) => main.scrollTop < before - 50", arg=[main.element_handle(), before]
    )
    phone.page.wait_for_timeout(1000)  # a tap on a page with scroll momentum only stops it
    phone.page.touchscreen.tap(*get_position_chart_point(phone, hours=1.9))
    expect(phone.viewer).to_have_attribute("data-frame", re.compile("^5[4-9]$"))

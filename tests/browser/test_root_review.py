"""Reviewing the roots of `build_root_tracking`, on images that show them all."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from plantweb.library.service import Library

IS_IN_VIEW_SCRIPT = "({instance: {viewport}}, [x, y]) => !viewport.isOffScreen(viewport.toScreen({x, y}))"


@pytest.fixture
def review_url(data_directory, build_root_tracking, draw_root_scans, tmp_path):
    """The result lacks the seminal root (2), its primary stalls at y = 700, and laterals 3 and 4 are doubtful."""
    tracking, _, setup = build_root_tracking(np.array([0, 30, 60, 90]))
    for scan, image in enumerate(draw_root_scans(tracking)):
        Image.fromarray(image).save(tmp_path / f"{scan}.png")
    table, curves = (
        rows.assign(y_px=rows.y_px.clip(upper=700)).query("track != 2") for rows in (tracking.table, tracking.curves)
    )
    table.loc[table.track.isin([3, 4]) & (table.frame == table.track - 1), "status"] = "doubtful"
    tracking, setup = replace(tracking, table=table, curves=curves), replace(setup, sources=tracking.sources)
    with closing(Library(data_directory)) as library:
        return f"/review?recording={library.add_with_result(tmp_path, setup, tracking, copy=False).id}"


def fetch_lengths(app, track):
    return app.fetch_table("tracks.csv").query("track == @track").length_px.tolist()


def test_two_clicks_trace_and_redraw_in_every_scan(desktop, review_url):
    desktop.page.goto(review_url)
    desktop.expect_text("Roots in this frame: 4")
    desktop.click_button("Trace a missed root")
    desktop.click_image(500, 100)
    desktop.click_image(300, 446)
    expect(desktop.viewer.locator(".history")).to_contain_text("Finished tracking")
    assert fetch_lengths(desktop, 6) == pytest.approx([100, 250, 400], abs=15)

    desktop.select_root(1)
    desktop.click_button("Redraw a stretch")
    desktop.click_image(500, 650)
    desktop.click_image(500, 1200)
    expect(desktop.viewer.locator(".history li", has_text="Finished tracking")).to_have_count(2)
    expect(desktop.viewer.locator(".history")).to_contain_text("Redrew the tip of track 1 in frame 3")
    assert fetch_lengths(desktop, 1) == pytest.approx([200, 500, 800, 1100], abs=15)

    desktop.click_button("Undo")
    desktop.click_button("Undo")
    desktop.expect_text("Plant 1 in all frames: 1 primary, 3 lateral.")


def test_next_doubtful_root_selects_and_zooms(phone, review_url):
    phone.page.goto(review_url)
    phone.expect_text("4 roots")
    for count, (track, frame, tip) in enumerate([(3, 2, (550, 300)), (4, 3, (400, 400))], 1):
        phone.click_button("Next doubtful root")
        phone.expect_text(f"Root {track}: lateral of root 1")
        phone.expect_text(f"{count} of 2 seen")
        phone.expect_frame(frame)
        expect(phone.viewer.locator(f'.root-list button[data-id="{track}"][aria-pressed="true"]')).to_be_visible()
        assert phone.viewer.evaluate(IS_IN_VIEW_SCRIPT, tip) and not phone.viewer.evaluate(
            IS_IN_VIEW_SCRIPT, (500, 700)
        )
    assert phone.page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
    phone.click_button("Accept as right")
    expect(phone.viewer.locator(".history")).to_contain_text("Accepted track 4 as right")
    phone.expect_text("1 of 1 seen")

"""A synthetic shoot video from upload to download, with results checked against the ground truth."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

MARKUP_NAME = "![x](http://127.0.0.1/x.png) <b>*pot*</b> :smile:"


def test_shoot_upload_to_download_matches_ground_truth(desktop, shoot_example):
    path, example = shoot_example
    desktop.start_upload(path)
    desktop.expect_text("Found 2 moving tips")
    desktop.click_image(40, 60)
    desktop.click_image(540, 60)
    desktop.submit_text("Distance in mm", f"{500 * example.mm_per_px:.2f}".replace(".", ","))
    desktop.page.get_by_text("The recording lasted").click()
    desktop.submit_text("The recording lasted", "6")
    desktop.expect_text("needs a number and a unit")
    desktop.submit_text("The recording lasted", "6 h")
    desktop.expect_text("181 frames, 6 h: one frame every 2 min")
    desktop.submit_text("Name", MARKUP_NAME)
    expect(desktop.page.get_by_role("heading", level=1)).to_have_text(MARKUP_NAME)
    desktop.submit_text("Genotype", "Col-0")
    desktop.click_button("Track")

    desktop.expect_text("See the metrics")
    assert "&lt;b&gt;*pot*&lt;/b&gt;" in desktop.download_file("report.html").read_text(encoding="utf-8")
    desktop.click_button("See the metrics")
    desktop.expect_text("Excel workbook")
    desktop.page.reload()
    tracks, summary = (pd.read_csv(desktop.download_file(name)) for name in ("tracks.csv", "summary.csv"))

    assert tracks[["track", "frame"]].equals(example.ground_truth[["track", "frame"]])
    assert np.median(np.hypot(tracks.x_px - example.ground_truth.x_px, tracks.y_px - example.ground_truth.y_px)) < 3
    assert tracks.time_s.tolist() == (tracks.frame * 120).tolist()
    assert summary.period_min.tolist() == pytest.approx([90, 120], rel=0.02)
    positions = example.ground_truth.groupby("track")[["x_px", "y_px"]]
    displacement_mm = np.hypot(*(positions.last() - positions.first()).to_numpy().T) * example.mm_per_px
    assert summary.displacement_mm.tolist() == pytest.approx(displacement_mm, abs=4 * example.mm_per_px)
    assert summary.circumnutation_angle_deg.notna().all()
    assert summary.bend_angle_deg.tolist() == pytest.approx([0, 0], abs=4)  # both end after whole cycles
    assert summary.notes.str.contains("base was found automatically").all()
    assert summary[["name", "genotype"]].to_numpy().tolist() == [["Shoot 1", "Col-0"], ["Shoot 2", "Col-0"]]


def test_shoot_workflow_works_by_touch_at_phone_width(phone, shoot_example):
    path, example = shoot_example
    tip, base = example.tips[0], example.bases[0]

    def fits_screen_width():
        return phone.page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")

    phone.upload_for_manual_marking(path)
    phone.click_image(tip.x, tip.y)
    phone.click_button("Mark base")
    phone.click_image(base.x, base.y)
    phone.expect_text("1 tip marked")
    assert fits_screen_width()
    for button in phone.viewer.locator("button:visible").all():
        assert min(button.bounding_box()[side] for side in ("width", "height")) >= 36
    phone.click_button("Track")

    phone.expect_text("See the metrics")
    phone.expect_frame(0)
    phone.click_button("Move in one frame only")
    phone.drag_on_image((tip.x, tip.y), (tip.x + 80, tip.y + 60))
    phone.expect_text("1 moved by hand")
    moved_row = phone.fetch_table("tracks.csv").iloc[0]
    assert (moved_row.x_px, moved_row.y_px) == pytest.approx((tip.x + 80, tip.y + 60), abs=4)
    stem = phone.viewer.evaluate("viewer => viewer.instance.layer.getCenterlines(0).get(1)")
    assert stem[0] == pytest.approx({"x": base.x, "y": base.y}, abs=3)
    assert fits_screen_width()

    x, y = phone.get_screen_position(500, 200)
    phone.swipe_screen([(x - 20, y), (x + 20, y)], [(x - 60, y), (x + 60, y)])
    assert phone.viewer.evaluate("viewer => viewer.instance.viewport.zoom") == pytest.approx(3, rel=0.05)

    phone.open_step("Metrics")
    assert pd.read_csv(phone.download_file("summary.csv")).track.tolist() == [1]
    assert fits_screen_width()

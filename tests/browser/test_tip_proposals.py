"""Automatic tip proposals in the set-up viewer."""

import re

import numpy as np
import pytest

from plantweb.media.encoding import write_video


def get_saved_tips(desktop):
    desktop.wait_until_saved()
    shoots = desktop.viewer.evaluate("viewer => viewer.instance.data.marks.shoots")
    return np.array([[shoot["tip"]["x"], shoot["tip"]["y"]] for shoot in shoots])


def test_proposed_tips_can_be_moved_removed_and_extended(desktop, shoot_example):
    desktop.start_upload(shoot_example[0])
    desktop.expect_text("Found 2 moving tips")
    desktop.expect_text("2 tips marked")
    second_tip = get_saved_tips(desktop)[1]
    desktop.drag_on_image(second_tip, (500, 100))  # with the Ruler tab still active
    desktop.click_button("Plants")
    desktop.click_button("Remove plant 1")
    desktop.click_image(300, 60)
    assert get_saved_tips(desktop) == pytest.approx(np.array([[500, 100], [300, 60]]), abs=1)

    desktop.click_button("Remove plant 2")
    desktop.click_button("Remove plant 1")
    desktop.expect_text("No tip is marked yet")
    desktop.expect_text("Click the tip of a plant")


def test_late_proposal_keeps_mark_from_another_tab(desktop, shoot_example):
    unblock_proposal = desktop.block_tip_proposal()
    desktop.upload_files(shoot_example[0])
    desktop.expect_text("Looking for tips")
    second_tab = type(desktop)(desktop.page.context.new_page(), has_touch=False)
    second_tab.block_tip_proposal()
    second_tab.page.goto(desktop.page.url)
    second_tab.expect_frame(0)
    second_tab.click_button("Plants")
    second_tab.click_image(300, 60)
    second_tab.expect_text("1 tip marked")
    unblock_proposal()
    desktop.expect_text(re.compile(r"[12] tips? marked"))
    assert get_saved_tips(desktop) == pytest.approx(np.array([[300, 60]]), abs=1)


def test_static_video_reports_no_moving_shoot(desktop, tmp_path):
    write_video(tmp_path / "wall.mp4", np.full((12, 120, 160, 3), 90, np.uint8))
    desktop.upload_files(tmp_path / "wall.mp4")
    desktop.expect_text("No moving plant was found")

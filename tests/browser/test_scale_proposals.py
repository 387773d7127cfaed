"""The proposed ruler in the set-up viewer."""

import numpy as np
from playwright.sync_api import expect

from plantweb.media.encoding import write_video
from plantweb.synthetic.rulers import RulerStyle, draw_ruler


def test_proposed_ruler_is_confirmed_and_checks_marked_distance(desktop, tmp_path):
    image = draw_ruler(np.full((240, 320), 90, np.uint8), RulerStyle(), (160, 150), 4, 5)
    write_video(tmp_path / "ruler.mp4", [np.dstack([image] * 3)] * 6)
    desktop.block_tip_proposal()
    desktop.upload_files(tmp_path / "ruler.mp4")
    desktop.expect_text("Do the yellow ticks fit")
    desktop.expect_text("No scale yet")
    desktop.click_button("Plants")
    desktop.click_image(40, 40)
    desktop.expect_text("1 tip marked")
    desktop.page.reload()
    desktop.expect_text("Do the yellow ticks fit")
    desktop.click_button("Use this ruler")
    desktop.expect_text("the frame is 80 mm wide")

    desktop.submit_text("Distance in mm", "60")
    desktop.expect_text("disagrees with the ruler's ticks")
    desktop.click_button("Use the ruler\N{RIGHT SINGLE QUOTATION MARK}s ticks")
    expect(desktop.page.get_by_text("disagrees with")).to_be_hidden()
    desktop.expect_text("the frame is 80 mm wide")

"""Every correction by mouse, touch or keyboard, review decisions, and two tabs on one recording."""

import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from plantweb.library.service import Library
from plantweb.model.recording import Setup
from plantweb.model.tracks import Tracking

MARKUP_TEXT = "<img src=x> *b*"


@pytest.fixture
def library(server_url, data_directory):
    with closing(Library(data_directory)) as library:
        yield library


@pytest.fixture
def add_shoot_recording(library, shoot_example):
    """A function that adds the example with its ground-truth tracks. Shoot 2 is doubtful in `doubtful_frames`."""
    path, example = shoot_example

    def add_recording(doubtful_frames=(), shoot_count=2):
        table = (
            example.ground_truth[["track", "frame", "x_px", "y_px"]]
            .query("track <= @shoot_count")
            .assign(confidence=1.0)
        )
        table["status"] = np.where((table.track == 2) & table.frame.isin(doubtful_frames), "doubtful", "tracked")
        camera = np.tile(np.eye(2, 3), (table.frame.max() + 1, 1, 1))
        setup = Setup(name=f"{len(doubtful_frames)} doubtful", tips=example.tips[:shoot_count])
        return library.add_with_result(path, setup, Tracking(table, camera), copy=False).id

    return add_recording


def get_true_position(shoot_example, track, frame):
    return (
        shoot_example[1]
        .ground_truth.set_index(["track", "frame"])
        .loc[(track, frame), ["x_px", "y_px"]]
        .to_numpy(float)
    )


def test_shoot_review_applies_each_correction(desktop, library, add_shoot_recording, shoot_example):
    recording_id = add_shoot_recording(shoot_count=1)
    desktop.page.goto(f"/review?recording={recording_id}&frame=170")
    desktop.expect_frame(170)
    desktop.press_keys("s", "l", "ArrowRight", "ArrowRight")
    desktop.expect_text("Frames 170 to 172 will be left out")
    desktop.press_keys("l", "Escape", "c")
    desktop.go_to_frame(160)
    desktop.click_button("Start here")
    desktop.click_button("Add a missed plant")
    desktop.click_image(*get_true_position(shoot_example, 2, 160))
    desktop.expect_text(re.compile(r"Frames of plant 2: \d+ tracked"))
    tracks = library.get_analysis(recording_id).tracks.set_index(["track", "frame"])
    assert tracks.index.tolist() == [(track, frame) for track in (1, 2) for frame in range(160, 181)]
    assert tracks.index[tracks.status == "lost"].tolist() == [(1, 170), (1, 171), (1, 172)]
    assert tracks.loc[(2, 180), ["x_px", "y_px"]].tolist() == pytest.approx(
        get_true_position(shoot_example, 2, 180), abs=8
    )

    desktop.click_image(*get_true_position(shoot_example, 2, 160))
    desktop.click_button("Remove this plant")
    desktop.expect_text("No doubtful frames")  # excluded frames need no review
    desktop.go_to_frame(175)
    desktop.drag_on_image(get_true_position(shoot_example, 1, 175), get_true_position(shoot_example, 2, 175))
    desktop.wait_until_saved()
    expect(desktop.get_button("Approve")).to_be_enabled()
    desktop.fill_label("Genotype", "plant 1", MARKUP_TEXT)
    desktop.open_step("Metrics")  # with the focus still in the input
    desktop.expect_text("Excel workbook")  # which the review page does not offer
    analysis = library.get_analysis(recording_id)
    assert analysis.labels.genotype.tolist() == [MARKUP_TEXT]
    assert analysis.tracks.iloc[-1][["x_px", "y_px"]].tolist() == pytest.approx(
        get_true_position(shoot_example, 2, 180), abs=8
    )


def test_root_review_applies_each_correction_by_touch(phone, library, build_root_tracking, tmp_path):
    tracking, _, setup = build_root_tracking(np.array([0, 30, 60, 90]))
    for scan in range(4):
        Image.new("L", (1000, 1400), scan).save(tmp_path / f"{scan}.png")
    recording_id = library.add_with_result(tmp_path, replace(setup, sources=tracking.sources), tracking, copy=False).id
    tips = tracking.table[tracking.table.frame == 3].set_index("track")[["x_px", "y_px"]]

    def apply_edit(track, action, picked_track=None):
        phone.select_root(track)
        phone.click_button(action)
        if picked_track:
            phone.click_image(*tips.loc[picked_track])
        phone.wait_until_saved()
        expect(phone.viewer.get_by_role("alert")).to_have_count(0)
        table = library.get_tracking(recording_id).table
        return table[table.frame == 3].set_index("track")

    phone.page.goto(f"/review?recording={recording_id}")
    phone.expect_text("Roots in this frame: 5")
    phone.click_image(*tips.loc[3])
    phone.expect_text("Root 3: lateral of root 1")
    assert apply_edit(3, "Change its parent", picked_track=2).parent[3] == 2
    assert apply_edit(3, "Make it seminal").root_class[3] == "seminal"
    assert apply_edit(4, "Swap with another", picked_track=5).x_px[4] == tips.x_px[5]
    assert apply_edit(4, "Split off").status[[4, 6]].tolist() == ["lost", "tracked"]
    phone.go_to_frame(2)
    phone.select_root(4)
    phone.click_button("Join with another")
    phone.go_to_frame(3)
    expect(phone.viewer.locator('.root-list button[data-id="6"]')).to_have_count(1)
    phone.click_image(*tips.loc[5])
    assert apply_edit(2, "Remove this root").index.tolist() == [1, 3, 4, 5]
    phone.click_button("Draw a root by hand")
    for point in ((500, 900), (300, 1000), (100, 1100)):
        phone.click_image(*point)
    phone.click_button("Previous frame")
    phone.click_button("Add it from this frame on")
    phone.wait_until_saved()
    added_rows = library.get_tracking(recording_id).table.query("track > 6")
    assert added_rows.frame.tolist() == [2, 3]
    assert added_rows.iloc[-1][["x_px", "y_px"]].tolist() == pytest.approx([100, 1100], abs=6)
    assert phone.page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_review_queue_works_with_keyboard_shortcuts(desktop, library, add_shoot_recording, shoot_example):
    second_id, first_id = add_shoot_recording(range(40, 160)), add_shoot_recording(range(30, 180))
    desktop.page.goto("/review_queue")
    desktop.click_button("Start with the most doubtful")
    desktop.expect_frame(0)
    desktop.press_keys("n")
    desktop.expect_frame(30)
    desktop.press_keys("o", "m", "Shift+ArrowUp", "Enter", "Control+z", "Control+Shift+z", "Control+Enter")
    expect(desktop.page).to_have_url(re.compile(second_id))
    (move,) = library.list_corrections(first_id)
    assert (move.track, move.frame, move.x) == (
        2,
        30,
        pytest.approx(get_true_position(shoot_example, 2, 30)[0], abs=0.01),
    )
    assert move.y < get_true_position(shoot_example, 2, 30)[1] - 5
    assert library.get_review(first_id).state == "approved"

    desktop.expect_text("120 doubtful.")
    desktop.click_button("Return with a note")
    desktop.page.keyboard.type(MARKUP_TEXT)
    desktop.click_button("Return the recording")
    expect(desktop.page).not_to_have_url(re.compile(second_id))
    assert library.get_review(second_id).note == MARKUP_TEXT


def test_review_syncs_two_tabs_and_saves_on_unload(desktop, library, add_shoot_recording, shoot_example):
    recording_id = add_shoot_recording()
    desktop.page.goto(f"/review?recording={recording_id}")
    desktop.page.get_by_text("History", exact=True).click()
    desktop.page.get_by_label("Your name in the history").fill(MARKUP_TEXT)
    with desktop.page.expect_navigation():
        desktop.click_button("Change")
    second_tab = desktop.duplicate_tab()
    second_tab.expect_frame(0)
    second_tab.page.route("**/edits/*", lambda route: route.abort())
    desktop.expect_frame(0)
    for tab in (desktop, second_tab):
        tab.click_button("Move in one frame only")
    desktop.drag_on_image(get_true_position(shoot_example, 1, 0), (50, 50))
    desktop.wait_until_saved()
    second_tab.click_button("Approve")
    expect(second_tab.viewer.get_by_role("alert")).to_contain_text("changed")
    second_tab.drag_on_image(get_true_position(shoot_example, 1, 0), (80, 80))
    second_tab.drag_on_image(get_true_position(shoot_example, 2, 0), (400, 80))
    second_tab.expect_text("not saved yet")
    second_tab.page.unroute("**/edits/*")
    second_tab.wait_until_saved()
    expect(second_tab.viewer.get_by_role("alert")).to_be_visible()
    desktop.expect_text(f"Changed elsewhere by {MARKUP_TEXT}: Moved the tip of track 2")
    assert [(move.track, round(move.x, -1)) for move in library.list_corrections(recording_id)] == [(1, 50), (2, 400)]
    assert library.get_review(recording_id).state == "open"

    second_tab.fill_label("Name", "plant 2", "Tall one")
    second_tab.page.goto("about:blank")
    expect(desktop.page.get_by_label("Name of plant 2")).to_have_value("Tall one")

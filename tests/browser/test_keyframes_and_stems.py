"""Keyframes and stem corrections in Review, by mouse and by touch."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from plantweb.geometry.polyline import compute_distance_to_polyline
from plantweb.library.service import Library
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking

BASE, TIP = (300, 380), (300, 120)


@pytest.fixture
def library(server_url, data_directory):
    with closing(Library(data_directory)) as library:
        yield library


@pytest.fixture(params=["desktop", "phone"])
def app(request):
    return request.getfixturevalue(request.param)


def add_recording(library, path, table, setup, curves=None):
    camera = np.tile(np.eye(2, 3), (len(table), 1, 1))
    return library.add_with_result(path, setup, Tracking(table, camera, curves), copy=False).id


def test_dragged_tip_is_keyframe_unless_one_frame_is_chosen(app, library, shoot_example):
    path, example = shoot_example
    truth = example.ground_truth.query("track == 1").set_index("frame", drop=False)[["track", "frame", "x_px", "y_px"]]
    true_px = truth[["x_px", "y_px"]].to_numpy()
    table = truth.reset_index(drop=True).assign(confidence=0.9, status="tracked")
    table.loc[41:59, ["x_px", "y_px", "confidence", "status"]] = 60.0, 60.0, 0.4, "doubtful"
    table.loc[[5, 50], ["confidence", "status"]] = 0.1, "doubtful"
    keyframes = tuple(Point(*true_px[frame].tolist(), frame) for frame in (40, 60))
    id = add_recording(
        library, path, table, Setup(tips=example.tips[:1], keyframes=(keyframes,), target_kinds=("apex",))
    )
    app.page.goto(f"/review?recording={id}")
    app.expect_frame(0)
    app.click_button("Next doubtful frame")
    app.expect_frame(50)
    app.drag_on_image((60, 60), true_px[50])
    app.expect_text("Frames of plant 1: 179 tracked, 1 doubtful, 1 moved by hand.")
    corrected_px = library.get_tracking(id).table[["x_px", "y_px"]].to_numpy()
    assert corrected_px[41:60] == pytest.approx(true_px[41:60], abs=6)
    assert (np.delete(corrected_px - true_px, range(41, 60), axis=0) == 0).all()

    app.click_button("Next doubtful frame")
    app.expect_frame(5)
    app.click_button("Move in one frame only")
    expect(app.get_button("Move in one frame only")).to_have_attribute("aria-pressed", "true")
    app.drag_on_image(true_px[5], (60, 60))
    app.expect_text("No doubtful frames")
    assert [correction.kind for correction in library.list_corrections(id)] == ["keyframe", "move"]


def test_stem_is_drawn_and_dragged(app, library, shoot_example):
    frames = shoot_example[1].ground_truth.frame.unique()
    table = pd.DataFrame({"track": 1, "frame": frames, "x_px": float(TIP[0]), "y_px": float(TIP[1])})
    id = add_recording(library, shoot_example[0], table.assign(confidence=1.0, status="tracked"), Setup((Point(*TIP),)))

    def get_stem(frame):
        app.wait_until_saved()
        return library.get_tracking(id).curves.query(f"frame == {frame}")[["x_px", "y_px"]].to_numpy()

    app.page.goto(f"/review?recording={id}&frame=20")
    app.expect_frame(20)
    app.click_image(*TIP)
    app.click_button("Draw the stem")
    app.click_image(*BASE)
    app.click_button("Save the stem")
    assert get_stem(23)[[0, -1]] == pytest.approx(np.array([BASE, TIP]), abs=3)

    app.page.wait_for_function(
        "(viewer) => viewer.instance.layer.getCenterlines(20).size", arg=app.viewer.element_handle()
    )
    app.drag_on_image((300, 250), (350, 250))
    assert compute_distance_to_polyline(np.array([350, 250]), stem := get_stem(17)) < 4
    assert stem[[0, -1]] == pytest.approx(np.array([BASE, TIP]), abs=3)
    app.drag_on_image(BASE, (260, 420))
    assert get_stem(100)[[0, -1]] == pytest.approx(np.array([(260, 420), TIP]), abs=4)

    for _ in range(3):
        app.click_button("Undo")
    app.wait_until_saved()
    assert library.get_tracking(id).curves is None
    assert app.viewer.evaluate("viewer => viewer.instance.layer.getCenterlines(20).size") == 0

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from plantweb.library.storage.results import get_result_path, save_result
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.web.viewer.frame_overlay import build_overlay_json

SCAN_TIMES_H = np.array([0, 30, 60, 90])


@pytest.fixture
def scan_recording(library, tmp_path):
    (directory := tmp_path / "<b>scans").mkdir()
    for day, hour in (divmod(hour, 24) for hour in SCAN_TIMES_H):
        Image.new("L", (1000, 1400)).save(directory / f"p-2024050{day + 1}{hour:02}0000.png")
    return library.add_linked_source(str(directory), "roots")


def store_result(library, recording, tracking):
    save_result(tracking, get_result_path(recording, compute_tracking_key(recording.clip, recording.setup)))
    library.start_tracking(recording.id)


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def test_root_setup_shows_scan_times_and_saves_fields(open_page, library, scan_recording):
    app = open_page("upload", scan_recording)
    (editor,) = (element for element in app.get("bidi_component") if "timeline" in element.proto.component_name)
    assert json.loads(editor.proto.json)["times"] == ["0", "1d 6h", "2d 12h", "3d 18h"]
    assert "is not a resolution" in get_html(app.text_input(f"dpi-{scan_recording.id}").input("1,200").run())
    app.text_input(f"dpi-{scan_recording.id}").input("254 DPI").run()
    app.radio(f"method-{scan_recording.id}").set_value("backward").run()
    setup = library.get_recording(scan_recording.id).setup
    assert (setup.calibration.mm_per_px, setup.method) == (pytest.approx(0.1), "backward")

    next(button for button in app.button if "shoots" in button.label).click().run()
    assert not app.exception
    assert library.get_recording(scan_recording.id).setup == replace(setup, kind="shoots", method="default")


def test_root_setup_saves_polarity_and_plant_type_and_removes_tracing(open_page, library, scan_recording):
    id = scan_recording.id
    app = open_page("upload", scan_recording)
    app.radio(f"polarity-{id}").set_value("bright").run().radio(f"plant_type-{id}").set_value("cereal").run()
    setup = library.get_recording(id).setup
    assert (setup.polarity, setup.plant_type) == ("bright", "cereal")

    library.update_setup(id, replace(setup, tracing="a" * 64, tracing_name="<b>.rsml"))
    assert "from &lt;b&gt;.rsml" in get_html(app.run())
    next(button for button in app.button if "images instead" in button.label).click().run()
    assert not app.exception and library.get_recording(id).setup == setup


def test_metrics_page_keeps_results_and_relinks_moved_directory(
    open_page, library, scan_recording, build_root_tracking
):
    store_result(library, scan_recording, build_root_tracking(SCAN_TIMES_H)[0])
    scan_recording.source.rename(scan_recording.source.with_name("elsewhere"))
    app = open_page("metrics", scan_recording)
    assert "no longer at" in get_html(app) and "&lt;b&gt;scans" in get_html(app) and "roots.rsml" in get_html(app)
    assert "root-system.png" in get_html(app)
    app.text_input[0].input(str(scan_recording.source.with_name("elsewhere")))
    app.button[0].click()
    assert "no longer at" not in get_html(app.run())


def test_overlay_contains_one_scan_and_moves_lost_tip_with_camera(library, scan_recording, build_root_tracking):
    tracking = build_root_tracking(SCAN_TIMES_H, bump_px=7)[0]
    table, curves = tracking.table, tracking.curves
    table.loc[(table.track == 1) & (table.frame == 3), ["x_px", "y_px", "status"]] = [np.nan, np.nan, "lost"]
    store_result(library, scan_recording, replace(tracking, curves=curves[(curves.track != 1) | (curves.frame != 3)]))
    assert json.loads(build_overlay_json(scan_recording.id, 0))["lines"] == {"1": [500, 100, 500, 200, 500, 300]}
    last_overlay = json.loads(build_overlay_json(scan_recording.id, 3))
    assert list(last_overlay["lines"]) == ["2", "3", "4", "5"]
    assert [last_overlay["tips"][0][key] for key in ("track", "x_px", "y_px", "status")] == [1, 507, 900, "lost"]

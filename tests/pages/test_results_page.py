"""The metrics page of two shoots that sway with a period of 10 frames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb.library.storage.results import get_result_path, save_result
from plantweb.model.calibration import Calibration
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.cache_key import compute_tracking_key


@pytest.fixture
def swaying_recording(library, recording):
    setup = replace(recording.setup, tips=(Point(15, 20), Point(45, 20)), calibration=Calibration(interval_s=300))
    recording = library.update_setup(recording.id, setup)
    frames = np.arange(recording.clip.frames)
    table = pd.concat(
        pd.DataFrame(
            {"track": track, "frame": frames, "x_px": 30 * track - 15 + 4 * track * np.sin(frames * np.pi / 5)}
        )
        for track in (1, 2)
    ).assign(y_px=20.0, confidence=1.0, status="tracked")
    result_path = get_result_path(recording, compute_tracking_key(recording.clip, recording.setup))
    save_result(Tracking(table.reset_index(drop=True), np.tile(np.eye(2, 3), (len(frames), 1, 1))), result_path)
    library.start_tracking(recording.id)
    return recording


def get_lead_html(app):
    return next(element.proto.body for element in app.get("html") if "plantweb-numbers lead" in element.proto.body)


def test_page_leads_with_inferred_experiment_and_saves_another(open_page, library, swaying_recording):
    app = open_page("metrics", swaying_recording)
    assert app.selectbox[0].value == "circumnutation" and app.tabs[0].label == "Sway"
    assert 'Period<b class="">50 min' in get_lead_html(app)
    assert any("Interval: 5 min a frame" in caption.value for caption in app.caption)
    app.query_params["chart"] = "Speed"
    app.run().selectbox[0].set_value("rhythm").run()
    assert app.session_state["chart"] == "Sway"
    assert not app.exception and "Acrophase" in get_lead_html(app)
    assert library.get_recording(swaying_recording.id).setup.experiment == "rhythm"
    assert open_page("metrics", swaying_recording).selectbox[0].value == "rhythm"


def test_selecting_experiment_does_not_end_approval(open_page, library, swaying_recording):
    library.submit_review(swaying_recording.id, "approved", "", "Ada", library.get_revision(swaying_recording.id))
    app = open_page("metrics", swaying_recording)
    app.selectbox[0].set_value("rhythm").run()
    assert "Acrophase" in get_lead_html(app)
    assert library.get_review(swaying_recording.id).state == "approved"


def test_selected_plant_is_stored_in_url(open_page, swaying_recording):
    app = open_page("metrics", swaying_recording)
    app.selectbox[1].set_value(2).run()
    assert app.query_params["plant"] == "2" and 'Swing<b class="">16' in get_lead_html(app)

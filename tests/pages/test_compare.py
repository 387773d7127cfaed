from dataclasses import replace

import pytest

from plantweb.model.calibration import Calibration


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


@pytest.mark.parametrize("page", ["compare", "metrics"])
def test_comparison_shows_empty_state_without_recordings(open_page, page):
    app = open_page(page)
    assert "There are none yet" in app.info[0].value and app.button[0].label == "Choose a recording"


def test_comparison_excludes_recording_until_calibrated(open_page, library, lost_tip_recording):
    library.update_setup(lost_tip_recording.id, replace(lost_tip_recording.setup, name="<b>bean"))
    app = open_page("compare")
    assert "“&lt;b&gt;bean”. It has no times" in get_html(app) and "No plant can be compared yet" in app.info[0].value

    library.update_setup(lost_tip_recording.id, replace(lost_tip_recording.setup, calibration=Calibration(0.5, 60)))
    app = open_page("compare")
    assert app.dataframe[0].value.Plant.tolist() == ["Shoot 1"] and "Left out" not in get_html(app)
    assert "No plant matches" in app.multiselect(key="review").select("approved").run().info[0].value

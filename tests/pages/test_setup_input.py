"""What is typed or marked in Set up is saved, or reported, and can be restored."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from plantweb.model.calibration import Calibration
from plantweb.model.tracks import Point


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def click_button(app, label):
    assert not next(button for button in app.button if button.label == label).click().run().exception


def set_fields(library, recording, **fields):
    return library.update_setup(recording.id, replace(library.get_recording(recording.id).setup, **fields))


@pytest.mark.parametrize(
    ("calibration", "stored_option", "other_option"),
    [
        (Calibration(interval_s=240), "interval_s", "duration_s"),
        (Calibration(duration_s=3661), "duration_s", "interval_s"),
    ],
)
def test_switching_the_time_option_keeps_the_time(
    open_page, library, recording, calibration, stored_option, other_option
):
    app = open_page("upload", set_fields(library, recording, calibration=calibration))
    for option in (other_option, stored_option, other_option):
        app.radio(f"time-{recording.id}").set_value(option).run()
        assert library.get_recording(recording.id).setup.calibration == calibration
    assert any("stays in use" in caption.value for caption in app.caption)
    app.text_input(f"{other_option}-{recording.id}").input("1 h").run()
    app.radio(f"time-{recording.id}").set_value(stored_option).run()
    assert library.get_recording(recording.id).setup.calibration == Calibration(**{other_option: 3600})
    app.radio(f"time-{recording.id}").set_value(other_option).run()
    app.text_input(f"{other_option}-{recording.id}").input("").run()
    assert library.get_recording(recording.id).setup.calibration == Calibration()


def test_typed_time_returns_after_using_the_times_in_the_files(open_page, library, tmp_path):
    (tmp_path / "photos").mkdir()
    for hour in range(3):
        image = np.random.default_rng(0).integers(0, 200, (48, 64, 3), np.uint8) + hour
        Image.fromarray(image).save(tmp_path / "photos" / f"2025-03-27_1{hour}-00-00.png")
    recording = set_fields(library, library.add_from_path(tmp_path / "photos"), calibration=Calibration(interval_s=240))
    for option, expected_interval_s in (("own", None), ("interval_s", 240)):
        open_page("upload", recording).radio(f"time-{recording.id}").set_value(option).run()
        assert library.get_recording(recording.id).setup.calibration.interval_s == expected_interval_s


def test_switching_the_kind_and_back_keeps_the_method(open_page, library, marked_recording):
    expected_setup = set_fields(library, marked_recording, method="klt").setup
    app = open_page("upload", marked_recording)
    for kind in ("roots", "shoots"):
        click_button(app, f"Track {kind} in this recording instead")
    assert library.get_recording(marked_recording.id).setup == expected_setup


@pytest.mark.parametrize("page", ["tracking", "review", "metrics"])
def test_invalid_time_leads_back_to_its_field(open_page, library, lost_tip_recording, page):
    app = open_page("upload", set_fields(library, lost_tip_recording, calibration=Calibration(interval_s=240)))
    key = f"interval_s-{lost_tip_recording.id}"
    app.text_input(key).input("5").run()
    app.switch_page(f"pages/{page}.py")
    app.query_params["recording"] = lost_tip_recording.id
    assert app.run().text_input(key).value == "5" and "needs a number and a unit" in get_html(app)
    click_button(app, "Discard what I typed")
    assert app.text_input(key).value == "4 min" and "needs a number" not in get_html(app)
    app.switch_page("pages/metrics.py")
    app.query_params["recording"] = lost_tip_recording.id
    assert "summary.csv" in get_html(app.run())


def test_restore_brings_back_marks_bases_and_result(open_page, library, lost_tip_recording):
    tracked_setup = set_fields(library, lost_tip_recording, bases=(Point(12, 40),)).setup
    set_fields(library, lost_tip_recording, tips=(), bases=())
    set_fields(library, lost_tip_recording, tips=(Point(30, 20),), bases=(None,), method="klt", genotype="pgm")
    app = open_page("upload", lost_tip_recording)
    components = [json.loads(component.proto.json) for component in app.get("bidi_component")]
    assert next(data for data in components if data.get("layer") == "setup")["state"]["was_tracked"]
    click_button(app, "Restore marks and result")
    assert library.get_recording(lost_tip_recording.id).setup == replace(tracked_setup, genotype="pgm")
    assert library.get_tracking(lost_tip_recording.id) and not any("Restore" in button.label for button in app.button)

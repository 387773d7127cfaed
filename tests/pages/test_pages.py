import json
from dataclasses import replace

import pytest

from plantweb.library.storage.results import get_result_path, save_result
from plantweb.library.storage.tip_proposals import get_tip_proposals_path, save_tip_proposals
from plantweb.model.calibration import Calibration
from plantweb.model.unet_settings import UnetTracking
from plantweb.pipeline.cache_key import compute_tracking_key

PAGES_AFTER_UPLOAD = ["tracking", "review", "metrics"]


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def get_viewer_state(app):
    """Return the state that the page passes to the viewer."""
    return json.loads(app.get("bidi_component")[-1].proto.json)["state"]


def click_button(app, label):
    next(button for button in app.button if button.label == label).click().run()
    assert not app.exception


@pytest.mark.parametrize("page", PAGES_AFTER_UPLOAD)
def test_page_shows_empty_state_without_recording_or_tips(open_page, recording, page):
    app = open_page(page)
    assert page == "metrics" or "No recording is open" in app.info[0].value
    assert [button.label for button in app.button] == ["Choose a recording"]
    assert [button.label for button in open_page(page, recording).button] == ["Mark the tips"]


@pytest.mark.parametrize("page", ["review", "metrics"])
def test_result_page_requires_tracking(open_page, marked_recording, page):
    assert "not been tracked yet" in open_page(page, marked_recording).info[0].value


@pytest.mark.parametrize("page", ["tracking", "review", "metrics"])
def test_page_reports_failed_tracking(open_page, library, marked_recording, page):
    library.start_tracking(marked_recording.id)
    library.database.execute("UPDATE jobs SET state = 'failed', error = 'Too dark.'")
    app = open_page(page, marked_recording)
    assert "Tracking this recording failed. Too dark." in get_html(app) and not app.info


def test_tracking_page_offers_restart_after_cancellation(open_page, library, marked_recording):
    library.start_tracking(marked_recording.id)
    library.cancel_tracking(marked_recording.id)
    app = open_page("tracking", marked_recording)
    assert "cancelled" in app.info[0].value
    assert [button.label for button in app.button] == ["Track again"]


def test_result_pages_accept_lost_tip(open_page, lost_tip_recording):
    assert get_viewer_state(open_page("review", lost_tip_recording))["summary"] == [
        "Frames of plant 1: 1 tracked, 30 lost."
    ]
    assert "summary.csv" in get_html(open_page("metrics", lost_tip_recording))


def test_changing_tracker_invalidates_result_and_shows_model_updates(open_page, library, lost_tip_recording):
    previous_tracking = library.get_tracking(lost_tip_recording.id)
    open_page("upload", lost_tip_recording).radio(f"method-{lost_tip_recording.id}").set_value("unet").run()
    recording = library.get_recording(lost_tip_recording.id)
    assert recording.setup.method == "unet" and library.get_tracking(lost_tip_recording.id) is None
    path = get_result_path(recording, compute_tracking_key(recording.clip, recording.setup))
    save_result(UnetTracking(**vars(previous_tracking), search_px=30, model_updates=(4,)), path)
    library.start_tracking(lost_tip_recording.id)
    assert "Model Updates: 4 for shoot 1." in get_viewer_state(open_page("review", lost_tip_recording))["summary"]


def test_track_button_uses_proposed_tips_without_marks(open_page, library, lost_tip_recording):
    unmarked_recording = library.add_from_path(
        lost_tip_recording.source
    )  # the same frames, so this tip's result is cached
    save_tip_proposals((), get_tip_proposals_path(unmarked_recording))
    app = open_page("upload", unmarked_recording)
    click_button(app, "Track")
    assert "No moving plant was found" in get_html(app) and app.button[0].label == "Mark the tips"

    save_tip_proposals(lost_tip_recording.setup.tips, get_tip_proposals_path(unmarked_recording))
    click_button(open_page("upload", unmarked_recording), "Track")
    assert library.get_tracking(unmarked_recording.id).table.equals(library.get_tracking(lost_tip_recording.id).table)


def test_autosave_widget_defaults_to_stored_value(open_page, library, recording):
    setup = replace(recording.setup, view="top", calibration=Calibration(duration_s=3600))
    app = open_page("upload", library.update_setup(recording.id, setup)).run()
    assert [field.proto.default for field in app.text_input] == ["1 h", "bean", "", ""]
    assert [field.proto.default for field in app.radio] == [1, 1, 0, 0]


def test_time_fields_show_derived_interval_or_duration(open_page, library, recording):
    app = open_page("upload", recording)
    app.text_input(f"interval_s-{recording.id}").input("2min").run()
    assert app.caption[0].value == "31 frames, 1 h: one frame every 2 min."

    app.radio(f"time-{recording.id}").set_value("duration_s").run()
    app.text_input(f"duration_s-{recording.id}").input("1,5 h").run()
    assert app.caption[0].value == "31 frames, 1 h 30 min: one frame every 3 min."
    assert library.get_recording(recording.id).setup.calibration == Calibration(duration_s=5400)


def test_invalid_time_is_escaped_and_blocks_tracking(open_page, library, marked_recording):
    app = open_page("upload", marked_recording)
    app.text_input(f"interval_s-{marked_recording.id}").input("<b>2</b>")
    click_button(app, "Track")
    assert "&lt;b&gt;2&lt;/b&gt;" in get_html(app)
    assert not library.get_job_status(marked_recording.id).is_active


def test_autosave_preserves_other_fields_changed_concurrently(open_page, library, recording):
    app = open_page("upload", recording)
    concurrent_setup = replace(recording.setup, treatment="dark", calibration=Calibration(interval_s=61.25))
    library.update_setup(recording.id, concurrent_setup)
    app.text_input(f"genotype-{recording.id}").input(" pgm ").run()
    assert library.get_recording(recording.id).setup == replace(concurrent_setup, genotype="pgm")


def test_autosave_rejects_conflicting_input_and_shows_stored_value(open_page, library, recording):
    app = open_page("upload", recording)
    library.update_setup(recording.id, replace(recording.setup, genotype="Col-0", treatment="dark"))
    app.text_input(f"genotype-{recording.id}").input("pgm").run()
    assert "changed the genotype, so your answer was not saved" in app.toast[0].value
    assert [app.text_input(f"{field}-{recording.id}").value for field in ("genotype", "treatment")] == ["Col-0", "dark"]
    assert library.get_recording(recording.id).setup.genotype == "Col-0"
    app.text_input(f"genotype-{recording.id}").input("pgm").run()
    assert library.get_recording(recording.id).setup.genotype == "pgm"
    assert "In use: pgm" in get_html(open_page("upload", library.add_from_path(recording.source)))


def test_recording_list_paginates_and_filters(open_page, library, recording):
    for _ in range(11):
        library.add_from_path(recording.source)
    library.update_setup(recording.id, replace(recording.setup, genotype="Pgm-1"))
    app = open_page("upload")
    assert get_html(app).count("<img") == 10
    app.text_input[-1].input("pgm").run()
    assert get_html(app).count("<img") == 1
    assert recording.id in get_html(app)

"""The upload page's questions, timeline and common set-up."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb.library.ingest.questions import QUESTION_ERRORS, ImportOptions
from plantweb.library.jobs import queue
from plantweb.library.storage.results import get_result_path, save_result
from plantweb.library.storage.serialization import serialize_clip
from plantweb.model.calibration import Calibration
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.web.ui.series import group

DATED_NAMES = [f"2025-03-0{day}.png" for day in (1, 2, 3, 4)]


@pytest.fixture
def two_plants(tmp_path, write_photos):
    for seed, plant in enumerate(("<b>a", "b")):
        write_photos(tmp_path / "plants" / plant, DATED_NAMES, seed)
    return tmp_path / "plants"


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def click_button(app, label):
    assert not next(button for button in app.button if button.label.startswith(label)).click().run().exception


def type_text(app, label, text):
    next(field for field in (*app.text_input, *app.text_area) if field.label.startswith(label)).input(text)


def test_start_page_asks_about_ambiguous_upload(open_page, library, tmp_path, write_photos):
    upload = library.uploads.create_from_path(write_photos(tmp_path / "pea", ["01-02-2025.png", "02-01-2025.png"]))
    with pytest.raises(QUESTION_ERRORS):
        library.add_upload(upload)
    app = open_page("upload")
    assert "02-01-2025.png, 01-02-2025.png" in get_html(app)
    assert not app.button(f"day-first-{upload}-0").click().run().exception
    assert library.get_recording(upload).clip.names == ("02-01-2025.png", "01-02-2025.png")


def test_linked_directory_is_separated_and_set_up_once(open_page, library, two_plants):
    app = open_page("upload")
    type_text(app, "Path of the folder", str(two_plants))
    click_button(app, "Use this folder")
    assert "&lt;b&gt;a: " in get_html(app) and library.list_recordings() == []
    click_button(app, "Separate plants")
    type_text(app, "One frame every", "5")
    click_button(app, "Save for all")
    assert "unit" in get_html(app)
    type_text(app, "One frame every", "2 h")
    type_text(app, "Genotype", "pgm")
    click_button(app, "Save for all")
    setups = [recording.setup for recording in library.list_recordings()]
    assert [(setup.genotype, setup.calibration.interval_s) for setup in setups] == [("pgm", 7200)] * 2


def test_track_all_waits_for_job_limit_and_shows_one_table(open_page, library, two_plants, monkeypatch):
    def finish_queued_job(_):
        (job,) = queue.list_tracking_jobs(library.database)
        recording = library.get_recording(job.recording_id)
        table = pd.DataFrame({"track": 1, "frame": range(4), "x_px": 48.0, "y_px": [50.0, 47, 44, 41]})
        tracking = Tracking(table.assign(confidence=1.0, status="tracked"), np.tile(np.eye(2, 3), (4, 1, 1)))
        save_result(tracking, get_result_path(recording, compute_tracking_key(recording.clip, recording.setup)))
        library.cancel_tracking(recording.id)
        library.start_tracking(recording.id)

    monkeypatch.setattr(queue, "MAX_QUEUED_JOBS", 1)
    monkeypatch.setattr(group, "sleep", finish_queued_job)
    first = library.add_linked_source(str(two_plants), "shoots", ImportOptions(separate_series=True))
    for recording in library.list_recordings():
        calibration = Calibration(0.5 if recording.id == first.id else None)
        library.update_setup(recording.id, replace(recording.setup, tips=(Point(48, 50),), calibration=calibration))
    app = open_page("upload")
    app.query_params["group"] = first.id
    app.run().checkbox[0].check()
    click_button(app, "Track all")
    assert [recording.setup.calibration.mm_per_px for recording in library.list_recordings()] == [0.5, 0.5]
    assert sorted(app.dataframe[0].value.Recording) == ["<b>a", "b"]

    for recording in library.list_recordings():
        library.update_setup(recording.id, replace(recording.setup, calibration=Calibration()))
    assert app.run().dataframe[0].value.recording.tolist() == ["<b>a", "b"]


def test_setup_offers_to_separate_plants_stored_as_one_series(open_page, library, two_plants):
    recording = library.add_upload(
        library.uploads.create_from_path(two_plants), "roots", ImportOptions(("one-series",))
    )
    assert library.propose_timeline(recording.id) is None
    library.database.execute(
        "UPDATE recordings SET clip = ?",
        serialize_clip(replace(recording.clip, selection_digest="", has_raw_pages=True)),
    )
    click_button(open_page("upload", recording), "Separate plants")
    assert sorted(recording.clip.frames for recording in library.list_recordings()) == [4, 4, 8]
    assert library.is_timeline_checked(recording.id)


def test_pasted_times_replace_interval(open_page, library, tmp_path, write_photos):
    recording = library.add_from_path(write_photos(tmp_path / "pea", ["a.png", "b.png", "c.png"]))
    library.update_setup(recording.id, replace(recording.setup, calibration=Calibration(interval_s=60)))
    app = open_page("upload", recording)
    type_text(app, "Or paste", "0\n2 d\n1h30")
    click_button(app, "Use these times")
    assert "c.png is not later" in get_html(app)
    type_text(app, "Or paste", "0\n1h30\n2 d")
    click_button(app, "Use these times")
    recording = library.get_recording(recording.id)
    assert (recording.clip.times_s, recording.setup.calibration) == ((0, 5400, 172800), Calibration())
    assert app.radio(f"time-{recording.id}").value == "own"


@pytest.mark.parametrize(("label", "expected_step"), [("Use the new reading", 1), ("Keep the stored timeline", -1)])
def test_setup_offers_new_reading_once(open_page, library, tmp_path, write_photos, label, expected_step):
    recording = library.add_from_path(write_photos(tmp_path / "pea", DATED_NAMES))
    stored_clip = replace(
        recording.clip, names=tuple(reversed(DATED_NAMES)), times_s=None, selection_digest="", has_raw_pages=True
    )
    library.database.execute("UPDATE recordings SET clip = ?", serialize_clip(stored_clip))
    click_button(open_page("upload", recording), label)
    (recording,) = library.list_recordings()
    assert recording.clip.names == tuple(DATED_NAMES[::expected_step])
    assert label not in [button.label for button in open_page("upload", recording).button]

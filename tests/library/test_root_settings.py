"""A root recording's tracker settings and starting tracing in the library, and its results of an earlier version."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from plantweb.corrections import Move
from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.ingest.archive_import import import_archive
from plantweb.library.jobs import tasks
from plantweb.library.jobs.status import JobState
from plantweb.library.service import Library
from plantweb.library.storage.serialization import serialize_tracking_request
from plantweb.model.recording import Setup
from plantweb.model.timeline import TimelineEdit
from plantweb.pipeline import cache_key
from plantweb.pipeline.analyze import serialize_recording_rsml


@pytest.fixture
def recording(library, tmp_path, build_root_tracking):
    """A tracked and corrected series of three scans."""
    (scans := tmp_path / "scans").mkdir()
    for day in (1, 3, 5):
        Image.new("L", (1000, 1400), 200).save(scans / f"2025-03-0{day}.png")
    tracking, _, setup = build_root_tracking(np.array([0, 48, 96]))
    return library.add_with_result(scans, setup, tracking, [Move(1, 2, 510, 1300)], copy=True)


def copy_through_archive(library, id, path):
    with path.open("wb") as file:
        write_archive(library, [id], file)
    return import_archive(library, path)[0]


def test_default_settings_give_tracking_request_of_first_release():
    request = json.loads(serialize_tracking_request(Setup(kind="roots")))
    assert list(request) == ["kind", "sources", "crop", "reference", "method", "resolution"]


@pytest.mark.parametrize("change", [{"polarity": "dark"}, {"plant_type": "dicot"}, {"weights": "a" * 64}])
def test_setting_needs_new_result_and_survives_archive(library, recording, tmp_path, change):
    changed = library.update_setup(recording.id, replace(recording.setup, **change))
    assert library.get_tracking(recording.id) is None
    assert copy_through_archive(library, recording.id, tmp_path / "copy.zip").setup == changed.setup
    (restored,) = (entry.tracked_setup for entry in library.get_audit_log(recording.id) if entry.tracked_setup)
    library.update_setup(recording.id, restored)
    assert len(library.list_corrections(recording.id)) == 1


def test_archive_with_unknown_polarity_is_rejected(library, recording, tmp_path):
    library.update_setup(recording.id, replace(recording.setup, polarity="grey"))
    with pytest.raises(InputError, match="unknown polarity"):
        copy_through_archive(library, recording.id, tmp_path / "copy.zip")


@pytest.mark.parametrize("origin", ["generated", "format 1"])
def test_new_tracker_version_keeps_tracks_corrections_and_approval(
    library, recording, submit_edits, tmp_path, monkeypatch, origin
):
    if origin == "format 1":
        library = Library(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "format_1"))
    with closing(library):
        (id,) = (recording.id for recording in library.list_recordings() if recording.setup.kind == "roots")
        library.submit_review(id, "approved", "", "Ada", library.get_revision(id))
        table, corrections = library.get_tracking(id).table, library.list_corrections(id)
        monkeypatch.setattr(cache_key, "ROOT_TRACKER_VERSION", "a later one")
        assert library.start_tracking(id).state == JobState.DONE
        assert library.get_upgrade_status(id).state == JobState.IDLE
        assert library.start_tracking(id, upgrade=True).is_active
        assert library.get_tracking(id).table.equals(table) and library.list_corrections(id) == corrections
        assert library.get_review(id).state == "approved" and library.get_analysis(id)


def test_uploaded_tracing_replaces_tracking_and_travels_with_recording(library, recording, tmp_path):
    analysis = library.get_analysis(recording.id)
    (path := tmp_path / "maize.rsml").write_text("<rsml/>")
    with pytest.raises(InputError, match=r"maize\.rsml holds no root"):
        library.add_tracing(recording.id, library.uploads.create_from_path(path))
    path.write_bytes(serialize_recording_rsml(analysis, recording.clip, recording.setup))
    traced = library.add_tracing(recording.id, library.uploads.create_from_path(path))
    assert traced.setup.tracing_name == "maize.rsml" and library.get_tracking(recording.id) is None

    tasks.run_tracking_job(traced, lambda done, total: None)
    assert library.start_tracking(recording.id).state == JobState.DONE
    lengths_mm = library.get_analysis(recording.id).plants.total_length_mm
    np.testing.assert_allclose(lengths_mm, analysis.plants.total_length_mm, rtol=0.01)
    copy = copy_through_archive(library, recording.id, tmp_path / "copy.zip")
    assert copy.tracing_path.read_bytes() == path.read_bytes() and library.get_tracking(copy.id)
    assert library.edit_timeline(recording.id, TimelineEdit((1, 2))).tracing_path.is_file()

    library.update_setup(recording.id, recording.setup)
    assert library.get_analysis(recording.id).summary.equals(analysis.summary)

"""Tracing with real workers, on images of `build_root_tracking`'s roots. The result lacks the seminal root (2)."""

import io
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from plantweb.corrections import RedrawRoot, TraceRoot
from plantweb.library.archive.writer import write_archive
from plantweb.library.jobs.correction_queue import list_pending_correction_jobs
from plantweb.library.jobs.status import JobState
from plantweb.library.jobs.tasks import run_correction_job
from plantweb.library.service import Library
from plantweb.library.storage import recordings
from plantweb.library.storage.serialization import serialize_tracking_request
from plantweb.pipeline import root_tracing
from plantweb.roots.neural.inference import load_root_network

SEMINAL_TRACE = TraceRoot(3, ((500, 100), (300, 446)))


@pytest.fixture
def recording_id(library, build_root_tracking, draw_root_scans, tmp_path):
    tracking, _, setup = build_root_tracking(np.array([0, 30, 60, 90]))
    (directory := tmp_path / "scans").mkdir()
    for scan, image in enumerate(draw_root_scans(tracking)):
        Image.fromarray(image).save(directory / f"{scan}.png")
    tracking = replace(tracking, table=tracking.table.query("track != 2"), curves=tracking.curves.query("track != 2"))
    return library.add_with_result(directory, replace(setup, sources=tracking.sources), tracking, copy=True).id


def get_added_lengths(library, recording_id):
    return library.get_tracking(recording_id).table.query("track == 6").length_px.tolist()


def test_trace_is_completed_undone_and_exported(library, recording_id, submit_edits, wait_until, tmp_path):
    assert submit_edits(recording_id, SEMINAL_TRACE) == []
    assert get_added_lengths(library, recording_id) == pytest.approx([400], abs=1)
    redraw = RedrawRoot(6, 3, ((400, 273), (400, 273)), "tip")
    assert "still being traced" in submit_edits(recording_id, redraw)[0]

    library.start_workers(1)
    wait_until(lambda: not library.get_correction_job_status(recording_id))
    traced_lengths_px = get_added_lengths(library, recording_id)
    assert traced_lengths_px == pytest.approx([100, 250, 400], abs=15)
    assert submit_edits(recording_id, redraw) == []
    wait_until(lambda: not library.get_correction_job_status(recording_id))
    assert get_added_lengths(library, recording_id) == pytest.approx([100, 200, 200], abs=15)

    assert submit_edits(recording_id, "undo", "undo") == []
    assert get_added_lengths(library, recording_id) == []
    assert submit_edits(recording_id, "redo") == []
    assert get_added_lengths(library, recording_id) == traced_lengths_px

    write_archive(library, [recording_id], archive := io.BytesIO())
    (path := tmp_path / "recordings.zip").write_bytes(archive.getvalue())
    with closing(Library(tmp_path / "other")) as other_library:  # without workers, so nothing is traced again
        assert get_added_lengths(other_library, other_library.add_from_path(path).id) == traced_lengths_px


def test_failed_trace_remains_a_doubtful_line_that_can_be_redrawn(library, recording_id, submit_edits, wait_until):
    library.start_workers(1)
    assert submit_edits(recording_id, TraceRoot(3, ((50, 900), (200, 1300)))) == []
    wait_until(lambda: library.get_correction_job_status(recording_id).state == JobState.FAILED)
    assert library.get_tracking(recording_id).table.query("track == 6").status.tolist() == ["doubtful"]
    assert submit_edits(recording_id, RedrawRoot(6, 3, SEMINAL_TRACE.points, "whole")) == []


def test_trace_uses_the_weights_of_the_corrected_result(library, recording_id, submit_edits, monkeypatch, tmp_path):
    assert submit_edits(recording_id, SEMINAL_TRACE) == []
    recording, (job,) = library.get_recording(recording_id), list_pending_correction_jobs(library.database)
    job = job._replace(request=serialize_tracking_request(replace(recording.setup, weights="a" * 64)))
    monkeypatch.setattr(recordings, "find_weights_file", lambda root, digest: tmp_path / digest)
    monkeypatch.setattr(root_tracing, "load_root_network", load_network := Mock(return_value=load_root_network(None)))
    run_correction_job(recording, job, lambda done, total: None)
    load_network.assert_called_once_with(tmp_path / ("a" * 64))

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb import apex
from plantweb.library.jobs.status import JobState
from plantweb.library.storage.results import load_result, read_max_track_and_plant_numbers, save_result
from plantweb.model.calibration import Calibration
from plantweb.model.tracks import Point, Tracking, TrackStatus

TIP = Point(50, 60)


def test_load_result_round_trips_exactly(tmp_path):
    table = pd.DataFrame(
        {"track": [1, 1], "frame": [0, 1], "x_px": [1 / 3, np.nan], "status": [TrackStatus.TRACKED, TrackStatus.LOST]}
    )
    camera = np.random.default_rng(0).normal(size=(2, 2, 3))
    save_result(Tracking(table, camera, by_network=True), tmp_path / "result.npz")
    loaded = load_result(tmp_path / "result.npz")
    pd.testing.assert_frame_equal(loaded.table, table.assign(status=["tracked", "lost"]))
    assert np.array_equal(loaded.camera, camera) and loaded.by_network


@pytest.mark.parametrize(
    ("columns", "source_count", "expected"),
    [
        ({"track": [2, 5]}, 0, (5, 1)),
        ({"track": [2, 5], "plant": [3, np.nan]}, 2, (5, 3)),
        ({"track": np.array([], int), "plant": []}, 2, (0, 2)),
    ],
)
def test_read_max_track_and_plant_numbers_counts_sources_as_plants(tmp_path, columns, source_count, expected):
    tracking = Tracking(pd.DataFrame(columns), np.eye(2, 3)[None], sources=(TIP,) * source_count)
    save_result(tracking, tmp_path / "result.npz")
    assert read_max_track_and_plant_numbers(tmp_path / "result.npz") == expected


def test_calibration_bases_and_trim_do_not_invalidate_result(library, video, add_static_result):
    id = add_static_result(library, library.add_from_path(video).id, TIP)
    setup = replace(
        library.get_recording(id).setup,
        calibration=Calibration(0.5, interval_s=60),
        bases=(Point(50, 200),),
        trim=(5, 20),
    )
    library.update_setup(id, setup)
    assert library.start_tracking(id).state == JobState.DONE
    tracks = library.get_analysis(id).tracks
    assert list(tracks.frame) == list(range(5, 21))
    assert set(tracks.time_s.diff().dropna()) == {60}


def test_changing_tips_hides_result_and_reverting_restores_it(library, video, add_static_result, set_tips):
    id = add_static_result(library, library.add_from_path(video).id, TIP)
    set_tips(library, id, Point(200, 60))
    assert (library.get_job_status(id).state, library.get_analysis(id)) == (JobState.IDLE, None)
    set_tips(library, id, TIP)
    assert library.get_job_status(id).state == JobState.DONE


def test_start_tracking_reuses_result_of_identical_recording(library, video, add_static_result, set_tips):
    first = add_static_result(library, library.add_from_path(video).id, TIP)
    second = set_tips(library, library.add_from_path(video).id, TIP).id
    assert library.start_tracking(second).state == JobState.DONE
    library.erase_recording(first)
    assert set(library.get_tracking(second).table.x_px) == {50}


def test_result_remains_current_after_tracker_version_change(library, video, add_static_result, monkeypatch):
    id = add_static_result(library, library.add_from_path(video).id, TIP)
    monkeypatch.setattr(apex, "APEX_TRACKER_VERSION", "a later one")
    assert library.get_job_status(id).state == JobState.DONE
    assert set(library.get_analysis(id).tracks.x_px) == {50}
    assert library.start_tracking(id).state == JobState.DONE
    assert library.start_tracking(id, upgrade=True).state == JobState.QUEUED
    library.cancel_tracking(id)
    assert library.get_job_status(id).state == JobState.DONE


def test_load_result_is_correct_with_multiple_threads(tmp_path, monkeypatch):
    """Threads read the members of one ZipFile concurrently."""
    monkeypatch.setenv("PLANTWEB_THREADS", "4")
    table = pd.DataFrame(np.random.default_rng(0).random((3000, 10))).add_prefix("column ")
    save_result(Tracking(table, np.eye(2, 3)[None]), tmp_path / "result.npz")
    assert all(load_result.__wrapped__(tmp_path / "result.npz").table.equals(table) for _ in range(10))

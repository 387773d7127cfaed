import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.library.storage.results import get_result_path, save_result
from plantweb.media.encoding import write_video
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.cache_key import compute_tracking_key

FRAME_COUNT = 40


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """A 320 x 240 video with a bright bar centered on x = 8 n + 4 in frame n."""
    path = tmp_path_factory.mktemp("input") / "Bean 1.mp4"
    images = np.full((FRAME_COUNT, 240, 320, 3), 90, np.uint8)
    for n, image in enumerate(images):
        image[:, 8 * n : 8 * n + 8] = 250
    write_video(path, images)
    return path


@pytest.fixture
def library(tmp_path):
    with closing(Library(tmp_path / "library")) as library:
        yield library


@pytest.fixture
def submit_edits(library):
    """A function that submits actions as the edits of a browser tab, and returns the error messages."""

    def submit_edits(id, *actions, author="Ada", tab=None, revision=None):
        first_number = library.get_acknowledged_number(id, tab or author) + 1
        edits = [Edit(number, action, revision) for number, action in enumerate(actions, first_number)]
        return library.submit_edits(id, tab or author, edits, author, is_reviewer=True).errors

    return submit_edits


@pytest.fixture
def worker_command(tmp_path):
    """The command of a worker with scripted trackers, whose flag files and logs are in `tmp_path`."""
    return (sys.executable, str(Path(__file__).with_name("scripted_worker.py")), str(tmp_path))


@pytest.fixture
def wait_until():
    """A function that polls a condition for up to 120 s, and returns its first true value."""

    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return value

    return wait_until


@pytest.fixture
def set_tips():
    """A function that sets a recording's tips, and any other fields of its setup."""

    def set_tips(library, id, *tips, **fields):
        setup = replace(library.get_recording(id).setup, tips=tips, bases=(None,) * len(tips), **fields)
        return library.update_setup(id, setup)

    return set_tips


@pytest.fixture
def add_static_result(set_tips):
    """A function that sets tips and stores a result in which they do not move, without a worker."""

    def add_static_result(library, id, *tips):
        recording = set_tips(library, id, *tips)
        rows = [(n, i, tip.x, tip.y, 1.0, "tracked") for n, tip in enumerate(tips, 1) for i in range(FRAME_COUNT)]
        table = pd.DataFrame(rows, columns=["track", "frame", "x_px", "y_px", "confidence", "status"])
        path = get_result_path(recording, compute_tracking_key(recording.clip, recording.setup))
        save_result(Tracking(table, np.tile(np.eye(2, 3), (FRAME_COUNT, 1, 1))), path)
        library.start_tracking(id, upgrade=True)
        return id

    return add_static_result


@pytest.fixture
def add_shoots(library, video):
    """A function that adds a one-hour recording with a shoot for each speed in mm/h, and returns its id."""
    frame_count, default_calibration = 31, Calibration(0.5, 120)

    def add_recording(name, *speeds, calibration=default_calibration, status="tracked", **labels):
        rows = [
            (n, i, 100.0 * n, 200 - speed * i / 15) for n, speed in enumerate(speeds, 1) for i in range(frame_count)
        ]
        table = pd.DataFrame(rows, columns=["track", "frame", "x_px", "y_px"]).assign(confidence=1.0, status="tracked")
        table.loc[table.frame > 20, "status"] = status
        tips = tuple(Point(100 * n, 200) for n in range(1, len(speeds) + 1))
        setup = Setup(tips=tips, calibration=calibration, name=name, **labels)
        tracking = Tracking(table, np.tile(np.eye(2, 3), (frame_count, 1, 1)))
        return library.add_with_result(
            video, setup, tracking, copy=True, clip=Clip(320, 240, frame_count, None, None, name)
        ).id

    return add_recording

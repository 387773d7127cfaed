"""Fixtures that run pages with Streamlit's AppTest, which executes no JavaScript, on a library without workers."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from plantweb.library.storage.results import get_result_path, save_result
from plantweb.media.encoding import write_video
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.web.active_library import open_server_library

REPOSITORY_ROOT = Path(__file__).parents[2]
FRAME_COUNT = 31


@pytest.fixture
def library(tmp_path):
    with open_server_library(tmp_path / "library") as library:
        yield library


@pytest.fixture
def recording(library, tmp_path):
    write_video(tmp_path / "bean.mp4", np.random.default_rng(0).integers(0, 255, (FRAME_COUNT, 48, 64, 3), np.uint8))
    return library.add_from_path(tmp_path / "bean.mp4")


@pytest.fixture
def marked_recording(library, recording):
    """A recording with one marked tip that has not been tracked."""
    return library.update_setup(recording.id, replace(recording.setup, tips=(Point(10, 20),), bases=(None,)))


@pytest.fixture
def lost_tip_recording(library, marked_recording):
    """A tracked recording whose tip is lost in every frame after the first."""
    table = pd.DataFrame({"track": 1, "frame": range(FRAME_COUNT), "x_px": np.nan, "y_px": np.nan})
    table = table.assign(confidence=0.0, status="lost")
    table.loc[0, ["x_px", "y_px", "confidence", "status"]] = [10, 20, 1, "tracked"]
    result_path = get_result_path(marked_recording, compute_tracking_key(marked_recording.clip, marked_recording.setup))
    save_result(Tracking(table, np.tile(np.eye(2, 3), (FRAME_COUNT, 1, 1))), result_path)
    library.start_tracking(marked_recording.id)
    return marked_recording


@pytest.fixture
def open_page(library, tmp_path):
    """A function that runs a page, optionally for a recording, and returns its `AppTest`."""
    # AppTest renders nothing for a file that holds an st.App, so a script beside the pages calls the app's main().
    (tmp_path / "pages").symlink_to(REPOSITORY_ROOT / "pages")
    script_path = tmp_path / "app.py"
    script_path.write_text(f"import runpy\nrunpy.run_path({str(REPOSITORY_ROOT / 'streamlit_app.py')!r})['main']()")

    def run_page(page, recording=None):
        app = AppTest.from_file(script_path, default_timeout=60).run()
        app.switch_page(f"pages/{page}.py")
        if recording:
            app.query_params["recording"] = recording.id
        assert not app.run().exception
        return app

    return run_page

import gc
import hashlib
import os
import shutil
import threading
from copy import deepcopy

import cachetools
import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from plantweb import pipeline
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking

# Inherited by pytest-xdist's workers. Idle threads of torch and OpenBLAS would spin on the core of another worker.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

NETWORK_CACHE_BYTES = 600e6

# Class, mm along the primary, degrees from straight down, mm at hour 0, and mm/h. The seed is at (500, 100) px.
STRAIGHT_ROOTS = [
    ("primary", 0, 0, 20, 1),
    ("seminal", 0, -30, -5, 0.5),
    ("lateral", 20, 90, -10, 0.25),
    ("lateral", 30, -90, -12.5, 0.25),
    ("lateral", 50, 60, -17.5, 0.25),
]


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the marks
def pytest_collection_modifyitems(items):
    """Run each file in one worker, and all files that use `example_url` in the same one, so that fixtures run once."""
    example_paths = {item.path for item in items if "example_url" in item.fixturenames}
    for item in items:
        group_name = "example" if item.path in example_paths else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group_name))


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, which would traverse them again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def isolate_log_directory(tmp_path_factory):
    """Keep the commands' plantweb.log out of the user's own log directory."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="module")
def memoize_network():
    """Return a function that wraps a network, so that it runs once for an input that several tests share."""

    def hash_inputs(*inputs):
        return tuple((array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()) for array in inputs)

    def count_bytes(outputs):
        return sum(array.nbytes for array in outputs)

    def memoize_network(network):
        cache = cachetools.LRUCache(NETWORK_CACHE_BYTES, count_bytes)
        run_cached = cachetools.cached(cache, hash_inputs, threading.Lock())(network)
        return lambda *inputs: deepcopy(run_cached(*inputs))

    return memoize_network


@pytest.fixture
def build_root_tracking():
    """Return a factory of (tracking, clip, setup) for `STRAIGHT_ROOTS`, at 10 px/mm and without noise."""

    def build_tracking(hours, sway_deg=0, bump_px=0):
        rows, points = [], []
        shift = bump_px * (np.arange(len(hours)) % 2)
        for track, (root_class, along, angle, start, rate) in enumerate(STRAIGHT_ROOTS, 1):
            for frame, hour in enumerate(hours):
                if (length := 10 * (start + rate * hour)) > 0:
                    line = 10j * along + np.linspace(0, length, 3) * 1j * np.exp(-1j * np.radians(angle))
                    line = 500 + shift[frame] + 100j + line * np.exp(1j * np.radians(sway_deg) * np.sin(hour))
                    points += [(track, frame, node.real, node.imag) for node in line]
                    rows.append((*points[-1], root_class, 1 if along else None, length))
        columns = ["track", "frame", "x_px", "y_px"]
        table = pd.DataFrame(rows, columns=[*columns, "root_class", "parent", "length_px"])
        camera = np.tile(np.eye(2, 3), (len(hours), 1, 1))
        camera[:, 0, 2] = -shift
        table = table.assign(confidence=0.9, status="tracked", plant=1)
        return (
            Tracking(table, camera, pd.DataFrame(points, columns=columns), sources=(Point(500, 100),)),
            Clip(1000, 1400, len(hours), tuple((hours - hours[0]) * 3600.0), None, "ab"),
            Setup(kind="roots", calibration=Calibration(0.1)),
        )

    return build_tracking


@pytest.fixture
def build_root_analysis(build_root_tracking):
    return lambda *args, **options: pipeline.analyse(*build_root_tracking(*args, **options))


@pytest.fixture
def draw_root_scans():
    """Return a function that draws the roots of a `build_root_tracking` result, 4 px wide on tan, as RGB arrays."""

    def draw_root_scans(tracking):
        images = [np.full((1400, 1000, 3), (190, 165, 120), np.uint8) for _ in tracking.camera]
        for (_, frame), vertices in tracking.curves.groupby(["track", "frame"]):
            points = vertices[["x_px", "y_px"]].to_numpy().round().astype(np.int32)
            cv2.polylines(images[frame], [points], False, (130, 110, 75), 3, cv2.LINE_AA)
        return [cv2.GaussianBlur(image, (0, 0), 0.8) for image in images]

    return draw_root_scans


@pytest.fixture(scope="session")
def chromium_path():
    # The full browser spends seconds of CPU time on the user interface of each new context, even in headless mode.
    names = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    return path


@pytest.fixture(scope="session")
def chromium(chromium_path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def write_photos():
    """Return a function that writes one 96 x 64 image of a rising shoot per name, on the background of `seed`."""

    def write_photos(directory, names, seed=0):
        blocks = np.random.default_rng(seed).integers(0, 200, (8, 12), np.uint8)
        for index, name in enumerate(names):
            image = np.kron(blocks, np.ones((8, 8), np.uint8))
            image[50 - 3 * index :, 46:50] = 255
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(directory / name)
        return directory

    return write_photos

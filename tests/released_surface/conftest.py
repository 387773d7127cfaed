"""Fixtures that compare this version with release 0.1.0.

`expected/*.json` was recorded by running these scenarios against that release. Never regenerate it from the code
under test: a difference breaks a user's script or stored file. A later release only adds entries.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

from plantweb.library.service import Library
from plantweb.media.encoding import write_video
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

EXPECTED_DIRECTORY = Path(__file__).with_name("expected")
SHOOT_FRAME_COUNT = 60
SCAN_COUNT = 8


def find_differences(expected, actual, path):
    """Yield what `actual` lacks. It may have extra keys, and extra list items between the expected ones."""
    match expected, actual:
        case dict(), dict():
            for key, value in expected.items():
                if key in actual:
                    yield from find_differences(value, actual[key], f"{path}/{key}")
                else:
                    yield f"{path}: {key!r} is missing"
        case list(), list():
            if missing := [item for item in expected if item not in actual]:
                yield f"{path}: {missing} are missing"
            elif [item for item in actual if item in expected] != expected:
                yield f"{path}: expected the order {expected}, got {actual}"
        case _ if expected != actual:
            yield f"{path}: expected {expected!r}, got {actual!r}"


@pytest.fixture(scope="session")
def read_expected():
    return lambda topic: json.loads((EXPECTED_DIRECTORY / f"{topic}.json").read_bytes())


@pytest.fixture(scope="session")
def assert_compatible(read_expected):
    """Assert that `actual` has everything in the entry `name` of `expected/{topic}.json`."""

    def compare(topic, name, actual):
        differences = list(find_differences(read_expected(topic)[name], json.loads(json.dumps(actual)), name))
        assert not differences, "Incompatible with release 0.1.0:\n" + "\n".join(differences)

    return compare


@pytest.fixture(scope="session")
def list_key_paths():
    """List the keys of a JSON document at every depth, such as `settings.tips[].x`."""

    def walk(value, path):
        if isinstance(value, dict):
            for key, child in value.items():
                yield f"{path}.{key}".removeprefix(".")
                yield from walk(child, f"{path}.{key}")
        elif isinstance(value, list):
            for child in value:
                yield from walk(child, f"{path}[]")

    return lambda document: sorted(set(walk(document, "")))


@pytest.fixture(scope="session")
def shoot_clip(tmp_path_factory):
    """Return the path of a five-frame video of one drawn shoot, and the tip's (x, y) in each frame."""
    path = tmp_path_factory.mktemp("shoot") / "bean.mp4"
    scene = ShootScene((SyntheticPlant(240 + 380j, seed=3, period=30),), zoom=0.5)
    write_video(path, [scene.render_frame(frame) for frame in range(5)])
    return path, [
        (round(tip.real, 1), round(tip.imag, 1)) for tip in (scene.compute_tip(0, frame) for frame in range(5))
    ]


@pytest.fixture(scope="session")
def scan_directory(tmp_path_factory):
    """Return a directory of 240 x 320 scans in which one root grows down from (120, 30)."""
    directory = tmp_path_factory.mktemp("scans")
    for index in range(SCAN_COUNT):
        image = Image.new("L", (240, 320), 30)
        ImageDraw.Draw(image).line([(120, 30), (120, 90 + 25 * index)], fill=220, width=4)
        image.save(directory / f"scan{index}.png")
    return directory


def build_shoot_tracking(amplitude_px):
    """Return two shoots with stems that oscillate with a period of 20 frames."""
    tips, vertices = [], []
    for track in (1, 2):
        for frame in range(SHOOT_FRAME_COUNT):
            offset_px = (amplitude_px + track) * np.sin(2 * np.pi * frame / 20)
            vertices += [(track, frame, 100 * track + offset_px * t**2, 200 - 100 * t) for t in np.linspace(0, 1, 8)]
            tips.append(vertices[-1])
    columns = ["track", "frame", "x_px", "y_px"]
    table = pd.DataFrame(tips, columns=columns).assign(confidence=1.0, status="tracked")
    return Tracking(table, np.tile(np.eye(2, 3), (SHOOT_FRAME_COUNT, 1, 1)), pd.DataFrame(vertices, columns=columns))


def build_root_tracking(growth_px):
    """Return a primary root, a seminal root and three laterals, all straight."""
    tips, vertices = [], []
    roots = [("primary", 0, 1j, 0), ("seminal", 0, -0.3 + 0.6j, 1)]
    roots += [("lateral", 20, 0.5, 2), ("lateral", 35, -0.5, 3), ("lateral", 50, 0.5, 4)]
    for track, (root_class, depth_px, direction, first_frame) in enumerate(roots, 1):
        for frame in range(first_frame, SCAN_COUNT):
            extent = direction * growth_px * (frame - first_frame + 2)
            line = 120 + (30 + depth_px) * 1j + np.linspace(0, 1, 3) * extent
            vertices += [(track, frame, point.real, point.imag) for point in line]
            tips.append((*vertices[-1], root_class, 1 if depth_px else None, abs(extent)))
    columns = ["track", "frame", "x_px", "y_px"]
    table = pd.DataFrame(tips, columns=[*columns, "root_class", "parent", "length_px"])
    table = table.assign(confidence=0.9, status="tracked", plant=1, diameter_px=4.0)
    camera = np.tile(np.eye(2, 3), (SCAN_COUNT, 1, 1))
    return Tracking(table, camera, pd.DataFrame(vertices, columns=columns), sources=(Point(120, 30),))


@pytest.fixture(scope="session")
def library_directory(tmp_path_factory, scan_directory):
    """Return a library with "Bean 1" to "Bean 4" and "Maize 1" to "Maize 3".

    The third of each kind has no calibration, and "Bean 4" is a top view.
    """
    directory = tmp_path_factory.mktemp("released")
    with closing(Library(directory / "library")) as library:
        for number, genotype in enumerate(["Col-0", "pgm", "pgm", "pgm"], 1):
            # A comparison counts recordings with identical content once.
            video_path = directory / f"bean{number}.mp4"
            write_video(video_path, np.full((SHOOT_FRAME_COUNT, 240, 320, 3), 30 * number, np.uint8))
            setup = Setup(
                tips=(Point(100, 100), Point(200, 100)),
                bases=(Point(100, 200), Point(200, 200)),
                calibration=Calibration(0.5, 120) if number != 3 else Calibration(),
                name=f"Bean {number}",
                genotype=genotype,
                method="klt",
                view="top" if number == 4 else "side",
            )
            library.add_with_result(video_path, setup, build_shoot_tracking(5 * number), copy=True)
        for number, genotype in enumerate(["Col-0", "pgm", "pgm"], 1):
            scans = shutil.copytree(scan_directory, directory / f"maize{number}")
            Image.new("L", (240, 320), 30 + number).save(scans / "scan0.png")
            setup = Setup(
                kind="roots",
                sources=(Point(120, 30),),
                calibration=Calibration(0.5, 36000) if number != 3 else Calibration(),
                name=f"Maize {number}",
                genotype=genotype,
            )
            library.add_with_result(scans, setup, build_root_tracking(20 + number), copy=True)
    return directory / "library"


@pytest.fixture
def library_copy(library_directory, tmp_path):
    return shutil.copytree(library_directory, tmp_path / "library")

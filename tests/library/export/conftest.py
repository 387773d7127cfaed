"""A library with known motions, whose names and labels contain formula, HTML, template or terminal syntax."""

from contextlib import closing
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plantweb.corrections import Label, Move
from plantweb.library.export.exporter import export_library_files
from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking

FRAME_COUNT = 60
TEXTS = SimpleNamespace(
    recording='=1+1 <img src=x> ../"Müller"\x1b[2J',
    plant="_$a^$ <a href=x>b</a> %{x}",
    genotype="<r>@SUM(1)</r>",
    note="</p><script>alert(1)</script>{{ 7 * 7 }}",
)


def write_clip(path, gray_level):
    """Write a uniform 320 x 240 video with a GPS position in its metadata."""
    with av.open(str(path), "w") as container:
        container.metadata["location"] = "+48.8577+002.2950/"
        stream = container.add_stream("libx264", 20, width=320, height=240, options={"preset": "ultrafast"})
        for _ in range(FRAME_COUNT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((240, 320, 3), gray_level, np.uint8))))
        container.mux(stream.encode(None))


def add_shoots(library, path, name, swing_px, mm_per_px):
    """Add two shoots that oscillate with a period of 20 frames, the second with twice the amplitude."""
    write_clip(path, 60 + swing_px)
    frame = np.arange(FRAME_COUNT)
    offsets_px = swing_px / 2 * np.sin(2 * np.pi * frame / 20)
    table = pd.concat(
        pd.DataFrame({"track": track, "frame": frame, "x_px": 100 * track + track * offsets_px, "y_px": 100.0})
        for track in (1, 2)
    ).assign(confidence=1.0, status="tracked")
    tracking = Tracking(table.reset_index(drop=True), np.tile(np.eye(2, 3), (FRAME_COUNT, 1, 1)))
    setup = Setup(
        tips=(Point(100, 100), Point(200, 100)),
        bases=(Point(100, 200), Point(200, 200)),
        calibration=Calibration(mm_per_px, 120),
        name=name,
        genotype="Col-0",
        method="klt",
    )
    label = Label(2, TEXTS.plant, TEXTS.genotype, None)
    return library.add_with_result(path, setup, tracking, [label], copy=True).id


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sample")
    with closing(Library(directory / "library")) as library:
        first_id = add_shoots(library, directory / "1.mp4", TEXTS.recording, 20, 0.5)
        second_id = add_shoots(library, directory / "2.mp4", "Pot", 24, 0.5)
        unscaled_id = add_shoots(library, directory / "3.mp4", "Pot", 28, None)
        library.submit_edits(first_id, "tab", [Edit(1, Move(1, 30, 100.5, 100))], TEXTS.note)
        library.submit_review(first_id, "approved", TEXTS.note, "=Ann", library.get_revision(first_id))
        yield SimpleNamespace(
            library=library,
            first_id=first_id,
            ids=[first_id, second_id, unscaled_id],
            texts=TEXTS,
            frame_count=FRAME_COUNT,
        )


@pytest.fixture
def root_sample(tmp_path, build_root_tracking):
    """A separate library, and the id of a series of roots in it."""
    tracking, clip, setup = build_root_tracking(np.arange(0, 120, 10.0))
    (scans := tmp_path / "scans").mkdir()
    for frame in range(clip.frames):
        Image.new("L", (clip.width, clip.height), 40).save(scans / f"{frame:02}.jpg")
    with closing(Library(tmp_path / "library")) as library:
        yield library, library.add_with_result(scans, setup, tracking, copy=True, clip=clip).id


@pytest.fixture
def export_file(sample, tmp_path_factory):
    """Export one file to a new directory and return its path."""

    def export(subject, name, library=sample.library):
        return export_library_files(library, subject, [name], tmp_path_factory.mktemp("export"))[0]

    return export

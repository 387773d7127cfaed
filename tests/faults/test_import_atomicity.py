import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from plantweb.corrections import Label
from plantweb.library.archive.writer import write_archive
from plantweb.library.cleanup import clean_up_library
from plantweb.library.service import Library
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking


@pytest.fixture
def mixed_directory(tmp_path, video):
    """A directory with a table, and an archive of a corrected recording."""
    (directory := tmp_path / "mixed_directory").mkdir()
    table = pd.DataFrame({"track": 1, "frame": range(8), "x_px": np.arange(8.0), "y_px": 9.0})
    table.to_csv(directory / "a.csv", index=False)
    tracking = Tracking(table.assign(confidence=1.0, status="tracked"), np.tile(np.eye(2, 3), (8, 1, 1)))
    with closing(Library(tmp_path / "elsewhere")) as library, (directory / "b.zip").open("wb") as file:
        recording = library.add_with_result(video, Setup(tips=(Point(0, 9),)), tracking, [Label(1, "Left")], copy=True)
        write_archive(library, [recording.id], file)
    return directory


def snapshot_recordings(library):
    return sorted(
        (recording.file_name, recording.owner, recording.source.read_bytes(), library.get_revision(recording.id))
        for recording in library.list_recordings()
    )


@pytest.mark.parametrize(("source_fixture", "expected_count"), [("video", 1), ("mixed_directory", 2)])
def test_add_upload_is_atomic_at_every_crash_point(request, tmp_path, source_fixture, expected_count):
    with closing(Library(tmp_path / "library")) as library:
        upload = library.uploads.create_from_path(request.getfixturevalue(source_fixture), "ada")
        subprocess.run(
            [sys.executable, Path(__file__).with_name("crash_during_import.py"), library.root, upload], check=True
        )
        library.add_upload(upload)
        expected = snapshot_recordings(library)
    assert len(expected) == expected_count
    copies = list(tmp_path.glob("killed-*"))
    assert len(copies) > 5
    for copy in copies:
        with closing(Library(copy)) as library:
            assert snapshot_recordings(library) in ([], expected)
            assert len(list((copy / "recordings").iterdir())) == len(library.list_recordings())
            if library.list_recordings():
                clean_up_library(library)
            else:
                library.add_upload(upload)
            assert snapshot_recordings(library) == expected
            assert list((copy / "uploads").iterdir()) == []

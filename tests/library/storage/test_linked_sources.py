import os
import shutil

import pytest
from PIL import Image

from plantweb.errors import InputError
from plantweb.library.jobs.status import JobState
from plantweb.model.tracks import Point


@pytest.fixture
def scans(tmp_path):
    (directory := tmp_path / "rig 2").mkdir()
    for day in (3, 1, 2):
        Image.new("L", (64, 48), 60 * day).save(directory / f"maize-2024050{day}080000.png")
    return directory


def snapshot_directory(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}


@pytest.mark.parametrize("path_template", ["{}", ' "{}" ', "{}/"])
def test_linked_source_is_never_copied_modified_or_deleted(library, scans, path_template):
    before = snapshot_directory(scans)
    recording = library.add_linked_source(path_template.format(scans), "roots")
    assert (recording.setup.name, recording.clip.times_s) == ("rig 2", (0, 86400, 172800))
    assert library.get_preview(recording.id, 2).startswith(b"\xff\xd8")
    assert list(library.root.rglob("*.png")) == []
    library.erase_recording(recording.id)
    assert snapshot_directory(scans) == before


@pytest.mark.parametrize(
    ("path_template", "cause"),
    [("", "whole path"), ("scans", "whole path"), ("{}/none", "no folder"), ("{}/\0", "no folder"), ("{}", "no JPEG")],
)
def test_add_linked_source_reports_cause_of_invalid_path(library, tmp_path, path_template, cause):
    with pytest.raises(InputError, match=cause):
        library.add_linked_source(path_template.format(tmp_path), "roots")
    assert library.list_recordings() == []


def test_add_linked_source_rejects_path_inside_library(library, scans):
    with pytest.raises(InputError, match="library"):
        library.add_linked_source(str(library.add_from_path(scans).source), "roots")


def test_relink_source_restores_moved_directory(library, scans):
    id = library.add_linked_source(str(scans), "roots").id
    moved = shutil.copytree(scans, scans.with_name("backup"), copy_function=shutil.copy)
    shutil.rmtree(scans)
    with pytest.raises(InputError, match=r"no longer at .*rig 2"):
        library.render_region(id, 0, (0, 0, 8, 8), 8)
    library.relink_source(id, str(moved))
    assert library.render_region(id, 0, (0, 0, 8, 8), 8).startswith(b"\xff\xd8")


def test_modified_source_fails_tracking_and_relinking(library, scans, set_tips, worker_command, wait_until):
    id = set_tips(library, library.add_linked_source(str(scans), "shoots").id, Point(5, 5)).id
    Image.new("L", (64, 48), 7).save(changed := min(scans.iterdir()))
    os.utime(changed, (1, 1))
    library.start_workers(1, worker_command)
    library.start_tracking(id)
    wait_until(lambda: library.get_job_status(id).state == JobState.FAILED)
    assert "has changed" in library.get_job_status(id).error
    with pytest.raises(InputError, match="not the same images"):
        library.relink_source(id, str(scans))

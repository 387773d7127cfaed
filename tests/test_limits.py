import zipfile
from dataclasses import fields
from pathlib import Path
from typing import get_args

import numpy as np
import openpyxl
import pytest

from plantweb.errors import InputError
from plantweb.evaluation.rsml_tips import extract_time_series_tips
from plantweb.formats.rsml.reader import read_rsml
from plantweb.formats.table_reader import RawTable
from plantweb.formats.tracks_table import read_tracks
from plantweb.limits import LimitError, LimitName, Limits, get_limits
from plantweb.media.array_frames import ArrayFrames
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point
from plantweb.pipeline import track
from plantweb.pipeline.table_import import import_points_table
from plantweb.pipeline.validation import validate_setup

ROWS = [["track", "frame", "x_px", "y_px"], *([track, frame, 5, 6] for track in (1, 2) for frame in (0, 1, 9))]
ROOT = (
    '<root><geometry><polyline><point coord_t="1" coord_x="0" coord_y="0"/><point coord_t="1" coord_x="0" coord_y="5"/>'
    '<point coord_t="100" coord_x="0" coord_y="9"/></polyline></geometry></root>'
)


def write_table(path, rows=ROWS):
    if path.suffix == ".csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    return path


def assert_limit_boundary(name, amount, read, monkeypatch):
    monkeypatch.setenv(f"PLANTWEB_MAX_{name}", str(amount))
    read()
    monkeypatch.setenv(f"PLANTWEB_MAX_{name}", str(amount - 1))
    with pytest.raises(LimitError, match=f"is past the limit of .* or raise PLANTWEB_MAX_{name}"):
        read()
    monkeypatch.delenv(f"PLANTWEB_MAX_{name}")


@pytest.mark.parametrize(("text", "amount"), [("7", 7), (" 1.5 gb ", 1_500_000_000), ("400M", 400_000_000)])
def test_environment_variable_sets_limit(text, amount, monkeypatch):
    monkeypatch.setenv("PLANTWEB_MAX_FILE_BYTES", text)
    assert get_limits() == Limits(file_bytes=amount)


@pytest.mark.parametrize("text", ["0", "-5", "lots", "1,000", "2GiB", "inf"])
def test_invalid_limit_variable_is_named(text, monkeypatch):
    monkeypatch.setenv("PLANTWEB_MAX_FRAMES", text)
    with pytest.raises(InputError, match="PLANTWEB_MAX_FRAMES must be"):
        get_limits()


def test_docs_state_each_default_as_its_error_does():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    assert [field.name for field in fields(Limits)] == list(get_args(LimitName))
    for name in get_args(LimitName):
        limit_text = str(Limits().make_error(name, "", "")).partition("limit of ")[2].partition(":")[0]
        assert f"| `PLANTWEB_MAX_{name.upper()}` | {limit_text} |" in page


@pytest.mark.parametrize(("suffix", "cells"), [(".csv", "CELLS"), (".xlsx", "WORKBOOK_CELLS")])
def test_table_is_read_up_to_each_limit(suffix, cells, tmp_path, monkeypatch):
    path = write_table(tmp_path / f"tracks{suffix}")
    for name, amount in {cells: 28, "TRACKS": 2, "FRAMES": 10, "FILE_BYTES": path.stat().st_size}.items():
        assert_limit_boundary(name, amount, lambda: read_tracks(path), monkeypatch)


def test_zip_limits_apply_to_workbook(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := write_table(tmp_path / "tracks.xlsx")) as book:
        sizes = [member.file_size for member in book.infolist()]
    for name, amount in {"ZIP_ENTRIES": len(sizes), "ZIP_BYTES": sum(sizes)}.items():
        assert_limit_boundary(name, amount, lambda: read_tracks(path), monkeypatch)


def test_small_file_cannot_expand_to_huge_table(tmp_path):
    wide = write_table(tmp_path / "wide.csv", [[*ROWS[0], *[""] * 20_000], *[[1]] * 20_000])
    with pytest.raises(LimitError, match="PLANTWEB_MAX_CELLS"):
        RawTable.read(wide)
    book = openpyxl.load_workbook(corner := write_table(tmp_path / "corner.xlsx"))
    book.active["XFD1"] = book.active["A1000000"] = 1
    book.save(corner)
    with pytest.raises(LimitError, match="PLANTWEB_MAX_WORKBOOK_CELLS"):
        RawTable.read(corner)
    sparse = write_table(tmp_path / "sparse.csv", [ROWS[0], *([track, 199_000 + track, 5, 6] for track in range(100))])
    with pytest.raises(LimitError, match="100 tracks in 199,100 frames"):
        import_points_table(RawTable.read(sparse), "", "")


def test_table_may_have_coordinates_of_large_scan(tmp_path):
    table = import_points_table(
        RawTable.read(write_table(tmp_path / "a.csv", [ROWS[0], [1, 0, 15_299, 4_095]])), "", ""
    )
    assert (table.clip.width, table.clip.height) == (15_300, 4_096)


def test_rsml_is_read_up_to_each_limit(tmp_path, monkeypatch):
    (path := tmp_path / "roots.rsml").write_text(f"<rsml>{ROOT * 2}</rsml>")
    size = path.stat().st_size
    for name, amount in {"TRACKS": 2, "FRAMES": 100, "FILE_BYTES": size, "CELLS": 2 * 100 * 5}.items():
        assert_limit_boundary(name, amount, lambda: extract_time_series_tips(read_rsml(path).roots), monkeypatch)
    assert_limit_boundary("CELLS", -(-size // 4), lambda: read_rsml(path), monkeypatch)


@pytest.mark.parametrize("marks", [{"tips": (Point(1, 1),) * 3}, {"kind": "roots", "sources": (Point(1, 1),) * 3}])
def test_marks_count_as_tracks(marks, monkeypatch):
    clip = Clip(64, 64, 10, None, None, "")
    assert_limit_boundary("TRACKS", 3, lambda: validate_setup(clip, Setup(**marks)), monkeypatch)


def test_detected_roots_count_as_tracks(build_root_tracking, monkeypatch):
    tracking, _, setup = build_root_tracking(np.array([0, 90]))
    monkeypatch.setattr("plantweb.roots.tracker.run_root_tracker", lambda *_, **__: tracking)
    scans = ArrayFrames([np.zeros((64, 64, 3), np.uint8)] * 2)
    assert_limit_boundary("TRACKS", 5, lambda: track.track_frames(scans, setup), monkeypatch)

"""Stored recordings with known tropism and germination, from the tracks to the comparison's files."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plantweb.library.export.exporter import export_library_files
from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.library.export.selection import Selection
from plantweb.library.service import Library
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking

HOURS = np.arange(0, 12.01, 0.25)


@pytest.fixture
def library(tmp_path):
    with closing(Library(tmp_path / "library")) as library:
        yield library


@pytest.fixture
def add_recording(library, tmp_path):
    """A function that stores centerlines, which are complex pixels by track and frame, as a recording's result."""

    def add_lines(lines, setup, sources=(), sha256="a"):
        columns = ["track", "frame", "x_px", "y_px"]
        curves = pd.DataFrame([(*key, z.real, z.imag) for key, line in lines.items() for z in line], columns=columns)
        table = curves.drop_duplicates(["track", "frame"], keep="last", ignore_index=True)
        table = table.assign(confidence=1.0, status="tracked")
        if setup.kind == "roots":
            lengths_px = [np.abs(np.diff(line)).sum() for line in lines.values()]
            table = table.assign(plant=table.track, root_class="primary", parent=np.nan, length_px=lengths_px)
        tracking = Tracking(table, np.tile(np.eye(2, 3), (len(HOURS), 1, 1)), curves, sources=sources)
        Image.new("RGB", (8, 8)).save(path := tmp_path / "frame.png")
        clip = Clip(2000, 1000, len(HOURS), None, None, sha256)
        return library.add_with_result(path, setup, tracking, copy=True, clip=clip).id

    return add_lines


def draw_turning_organ(track, direction, sign):
    """Return an organ whose straight end turns by 80° from horizontal towards `direction`, half of it at 4 h."""
    turns = np.radians(80) * (1 - np.cos(np.pi * np.interp(HOURS, (1, 7), (0, 1)))) / 2
    angles = np.outer(turns, np.arange(20) >= 8)
    steps = 10 * (sign * np.cos(angles) + direction * np.sin(angles))
    lines = 500 * track + 500j + np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
    return {(track, frame): line for frame, line in enumerate(lines)}


@pytest.mark.parametrize("kind", ["shoots", "roots"])
def test_unscaled_tropism_is_compared_by_size_whichever_way_the_plant_lies(library, add_recording, kind):
    direction = -1j if kind == "shoots" else 1j
    lines = draw_turning_organ(1, direction, 1) | draw_turning_organ(2, direction, -1)
    tips = (Point(700, 500), Point(800, 500)) if kind == "shoots" else ()
    add_recording(lines, Setup(tips, kind=kind, calibration=Calibration(None, 900), genotype="WT"))
    result = compare_stored_recordings(library, library.list_recordings(), kind)
    assert sorted(result.plants.max_bend_deg) == pytest.approx([-80, 80], rel=0.05)
    medians = result.groups.set_index("metric")["median"][[trait.column for trait in result.leading_traits]]
    expected = {"max_bend_size_deg": 80, "max_bend_rate_deg_h": 80 * np.pi / 12, "bend_half_time_min": 240}
    assert medians.to_dict() == pytest.approx(expected, rel=0.05)
    assert not any("mm" in trait.unit for trait in result.traits)
    tip_angles = result.courses.groupby("plant").tip_angle_deg
    assert [*tip_angles.first(), *tip_angles.last()] == pytest.approx([90, 90, 10, 10], abs=3)


def test_seeds_without_roots_are_in_the_comparison_once_and_in_its_files(library, add_recording, tmp_path):
    def add_dish(genotype, emergences_h):
        lines = {
            (track, frame): 200 * track + 100j + np.array([0, 8j * (hour - emergence_h)])
            for track, emergence_h in enumerate(emergences_h, 1)
            for frame, hour in enumerate(HOURS)
            if hour > emergence_h
        }
        setup = Setup(kind="roots", calibration=Calibration(0.1, 900), genotype=genotype)
        return add_recording(lines, setup, tuple(Point(200 * plant, 100) for plant in (1, 2, 3)), sha256=genotype)

    ids = [add_dish("WT", [2.9, 3.9, 4.9]), add_dish("dormant", [8.9]), add_dish("dormant", [8.9])]
    names = ["comparison.xlsx", "comparison.html", "germination-time.svg"]
    workbook, report, chart = export_library_files(library, Selection(ids, "roots"), names, tmp_path / "files")
    groups = pd.read_excel(workbook, "groups").query("metric == 'germination_h'")
    assert groups[["group", "seed_count", "germinated_count"]].to_numpy().tolist() == [["dormant", 3, 1], ["WT", 3, 3]]
    assert groups["median"].tolist() == pytest.approx([np.nan, 4], nan_ok=True)
    assert '"chart"><h2>Germination time</h2>' in report.read_text(encoding="utf-8")
    assert "dormant (n = 3)" in chart.read_text(encoding="utf-8")

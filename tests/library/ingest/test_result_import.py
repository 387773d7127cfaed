import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import plantweb
from plantweb.corrections import Move, TrackOn
from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.jobs.status import JobState
from plantweb.library.review.edits import Edit
from plantweb.model.calibration import Calibration
from plantweb.model.tracks import Point


def write_plant_tracer_csv(path, swing_mm=10):
    """Write a Plant Tracer table of frames 4 to 63, at 0.25 mm/px."""
    frame = np.arange(4, 64)
    columns = {"frame_number": frame, "Bean x (mm)": 50 + swing_mm / 2 * np.sin(frame * np.pi / 10), "Bean y (mm)": 80}
    columns |= {"Base x (mm)": 50, "Base y (mm)": 10, "Ruler 0mm x (px)": 400, "Ruler 0mm y (px)": 100}
    pd.DataFrame(columns | {"Ruler 10mm x (px)": 440, "Ruler 10mm y (px)": 100}).to_csv(path, index=False)
    return path


def test_imported_table_supports_setup_edits_and_exports(library, tmp_path):
    recording = library.add_from_path(write_plant_tracer_csv(tmp_path / "week 1.csv"))
    id = recording.id
    assert (recording.setup.name, library.start_tracking(id).state) == ("week 1", JobState.DONE)
    assert library.get_analysis(id).summary.equals(plantweb.measure(tmp_path / "week 1.csv").summary)
    assert Image.open(io.BytesIO(library.get_preview(id, 63))).size == (640, 480)

    timed_setup = replace(recording.setup, calibration=Calibration(interval_s=180))
    library.update_setup(id, timed_setup, replace(recording.ruler, length_mm=20))
    row = library.get_analysis(id).summary.iloc[0]
    assert (row["name"], row.swing_mm, row.period_min) == ("Bean", pytest.approx(20, 0.03), pytest.approx(60, 0.03))

    (error,) = library.submit_edits(id, "tab", [Edit(1, Move(1, 9, 220, 150)), Edit(2, TrackOn(1, 9, 9, 9))]).errors
    assert "without images" in error
    assert library.get_analysis(id).tracks.set_index("frame").x_px[9] == 220
    with pytest.raises(InputError, match="without images"):
        library.update_setup(id, replace(timed_setup, tips=(Point(1, 1),)))

    exporter = RecordingExporter(library, id)
    for export_format in (
        export_format for export_format in exporter.formats if not export_format.name.startswith("charts")
    ):
        exporter.write_file(export_format.name, tmp_path / export_format.name, lambda *_: None)
        assert (tmp_path / export_format.name).stat().st_size
    with (tmp_path / "table.zip").open("wb") as file:
        write_archive(library, [id], file)
    assert library.get_analysis(library.add_from_path(tmp_path / "table.zip").id).summary.equals(
        library.get_analysis(id).summary
    )


def test_trimmed_table_rejects_duration_calibration(library, tmp_path):
    recording = library.add_from_path(write_plant_tracer_csv(tmp_path / "export.csv"))
    with pytest.raises(InputError, match="begins at frame 4"):
        library.update_setup(recording.id, replace(recording.setup, calibration=Calibration(duration_s=3600)))
        library.get_analysis(recording.id)


@pytest.mark.parametrize("view", ["side", "top"])
def test_imported_tracks_csv_keeps_calibration_base_and_view(library, tmp_path, view):
    original = plantweb.measure(
        write_plant_tracer_csv(tmp_path / "export.csv"), view=view, interval="3min", out=tmp_path / "run"
    )
    reimported = library.get_analysis(library.add_from_path(tmp_path / "run" / "tracks.csv").id)
    pd.testing.assert_frame_equal(reimported.tracks, original.tracks)
    pd.testing.assert_frame_equal(reimported.summary.drop(columns="name"), original.summary.drop(columns="name"))


def test_multiple_tables_import_atomically_and_can_be_compared(library, tmp_path):
    (directory := tmp_path / "class").mkdir()
    for swing_mm in (10, 20):
        write_plant_tracer_csv(directory / f"{swing_mm}.csv", swing_mm)
    (directory / "notes.csv").write_text("who,when\n")
    with pytest.raises(InputError, match=r"because of notes\.csv.*no column named"):
        library.add_from_path(directory)
    assert library.list_recordings() == []

    (directory / "notes.csv").unlink()
    library.add_from_path(directory)
    for recording in library.list_recordings():
        library.update_setup(recording.id, replace(recording.setup, calibration=Calibration(0.25, 180)))
    plants = compare_stored_recordings(library, library.list_recordings(), "shoots").plants
    assert sorted(plants.swing_mm) == pytest.approx([10, 20], 0.03)

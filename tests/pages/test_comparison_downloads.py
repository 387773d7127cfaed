"""The comparison page and its files agree, and findings reach every page."""

import re
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plantweb.batch.summary import write_batch_tables
from plantweb.corrections import Label, Move
from plantweb.errors import InputError
from plantweb.library.export.exporter import export_library_files
from plantweb.library.export.selection import Selection
from plantweb.library.review.edits import Edit
from plantweb.media.encoding import write_video
from plantweb.model.calibration import Calibration
from plantweb.model.findings import Finding
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.web.ui import comparison as comparison_page

FRAME_COUNT = 16
FINDING = Finding(
    "identity", "The tip left <its> stem.", tracks=(2,), frame_ranges=((3, 4),), quantities=("mean_speed",)
)


@pytest.fixture
def add_pot(library, tmp_path):
    """A function that adds a recording of rising shoots, and returns its id."""

    def add_recording(name, shoot_count, genotype="WT", mm_per_px=0.5, findings=()):
        gray_level = 20 * (len(library.list_recordings()) + 1)
        write_video(video := tmp_path / f"{name}.mp4", np.full((FRAME_COUNT, 48, 64, 3), gray_level, np.uint8))
        tracks = range(1, shoot_count + 1)
        rows = [
            (track, frame, 10.0 * track, 40 - (gray_level + track) * frame / 100)
            for track in tracks
            for frame in range(FRAME_COUNT)
        ]
        table = pd.DataFrame(rows, columns=["track", "frame", "x_px", "y_px"]).assign(confidence=1.0, status="tracked")
        tracking = Tracking(table, np.tile(np.eye(2, 3), (FRAME_COUNT, 1, 1)), findings=findings)
        tips = tuple(Point(10 * track, 40) for track in tracks)
        setup = Setup(tips, calibration=Calibration(mm_per_px, 120), name=name, genotype=genotype)
        return library.add_with_result(video, setup, tracking, copy=True).id

    return add_recording


@pytest.fixture
def open_comparison(open_page, library, tmp_path_factory, monkeypatch):
    """A function that runs the page, and returns it with a function that exports one of its downloads."""

    def run_page():
        selections = []
        monkeypatch.setattr(comparison_page, "show_selection_downloads", selections.append)

        def export_file(name):
            return export_library_files(library, selections[-1], [name], tmp_path_factory.mktemp("export"))[0]

        return open_page("compare"), export_file

    return run_page


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def test_returned_recording_is_counted_by_plant_and_is_in_no_download(library, add_pot, open_comparison, tmp_path):
    ids = [add_pot("open", 1), add_pot("unscaled", 2, mm_per_px=None), add_pot("returned", 3)]
    library.submit_review(ids[2], "returned", "Mark the tips again.", "Ann", library.get_revision(ids[2]))
    app, export_file = open_comparison()
    assert "5 left out" in get_html(app) and "3 plants of “returned”" in get_html(app)
    assert "5 left out" in export_file("comparison.html").read_text(encoding="utf-8")
    assert set(pd.read_csv(export_file("summary.csv")).recording) == {"open", "unscaled"}
    assert set(pd.read_excel(export_file("workbook.xlsx"), "settings").recording) == {"open", "unscaled"}
    with ZipFile(export_file("reports.zip")) as archive:
        assert sorted(archive.namelist()) == ["open-report.html", "unscaled-report.html"]
    with ZipFile(export_file("recordings.zip")) as archive:
        assert sum(name.endswith(".npz") for name in archive.namelist()) == 2
    (path,) = export_library_files(library, Selection(ids, "shoots"), ["summary.csv"], tmp_path / "unfiltered")
    assert set(pd.read_csv(path).recording) == {"open", "unscaled"}

    app.multiselect(key="review").select("open").select("returned").run()
    assert len(pd.read_csv(export_file("summary.csv"))) == 6


@pytest.mark.parametrize("change", ["delete", "label", "move", "scale", "return"])
def test_download_is_refused_until_the_page_shows_a_change(library, add_pot, open_comparison, change):
    add_pot("first", 4)
    id = add_pot("second", 3)
    app, export_file = open_comparison()
    match change:
        case "delete":
            library.delete_recording(id)
        case "label" | "move":
            correction = Label(1, None, "pgm") if change == "label" else Move(1, FRAME_COUNT - 1, 30, 5)
            library.submit_edits(id, "tab", [Edit(1, correction)])
        case "scale":
            library.update_setup(id, replace(library.get_recording(id).setup, calibration=Calibration(1, 120)))
        case "return":
            library.submit_review(id, "returned", "Again.", "Ann", library.get_revision(id))
    with pytest.raises(InputError, match="would not match"):
        export_file("summary.csv")
    page_table, file_table = app.run().dataframe[0].value, pd.read_csv(export_file("comparison.csv"))
    assert len(page_table) == (4 if change in ("delete", "return") else 7)
    assert page_table["Average speed (mm/h)"].tolist() == file_table.mean_speed_mm_h.round(2).tolist()


def test_one_recording_per_genotype_is_confounded_on_the_page_and_in_files(add_pot, open_comparison):
    add_pot("first", 4)
    add_pot("second", 4, "pgm")
    app, export_file = open_comparison()
    for text in (get_html(app), export_file("comparison.html").read_text(encoding="utf-8")):
        assert "Genotype and pot are confounded" in text and not re.search("is (higher|lower) than", text)
    assert set(pd.read_csv(export_file("tests.csv")).verdict) == {"confounded"}


def test_plant_with_a_lost_primary_is_left_out_of_totals(library, build_root_tracking, open_comparison, tmp_path):
    tracking, clip, setup = build_root_tracking(np.arange(0, 101.0, 10))
    table = tracking.table.copy()
    table.loc[(table.track == 1) & (table.frame >= 9), ["x_px", "y_px", "status"]] = np.nan, np.nan, "lost"
    (scans := tmp_path / "scans").mkdir()
    for frame in range(clip.frames):
        Image.new("L", (clip.width, clip.height), 40).save(scans / f"{frame:02}.jpg")
    library.add_with_result(scans, setup, replace(tracking, table=table), copy=True, clip=clip)
    app, export_file = open_comparison()
    sheets = pd.read_excel(export_file("comparison.xlsx"), None)
    assert sheets["comparison"][["total_length_mm", "total_gain_mm_h", "depth_mm"]].isna().all(axis=None)
    (row,) = sheets["left_out"].itertuples()
    assert "total root length" in row.metrics and "lost" in row.reason and "Left out" in get_html(app)


def test_warning_reaches_pages_queue_workbook_and_comparison(library, add_pot, open_page, open_comparison, tmp_path):
    add_pot("older", 1)
    recording = library.get_recording(add_pot("flagged", 2, findings=(FINDING,)))
    message = "Shoot 2: The tip left &lt;its&gt; stem."
    for page in ("review", "metrics"):
        assert get_html(open_page(page, recording)).count(message) == 1, page
    assert library.get_tracking(recording.id).table.query("status == 'doubtful'").frame.tolist() == [3, 4]
    queue = get_html(open_page("review_queue"))
    assert queue.index("<b>flagged") < queue.index(f"Warning: {message}") < queue.index("<b>older")
    (path,) = export_library_files(library, recording.id, ["workbook.xlsx"], tmp_path / "export")
    assert pd.read_excel(path, "findings")[["message", "emptied"]].to_numpy().tolist() == [
        [FINDING.message, "mean_speed"]
    ]
    app, _ = open_comparison()
    assert "Left out (average speed only): Shoot 2 of “flagged”. The tip left &lt;its&gt; stem." in get_html(app)


def test_batch_note_has_the_findings(library, add_pot):
    id = add_pot("flagged", 2, findings=(FINDING, Finding("input", "Skipped a.txt.", "info")))
    recordings = pd.DataFrame([{"recording": "flagged", "recording_id": id, "kind": "shoots", "note": "Kept."}])
    write_batch_tables(library, recordings)
    assert recordings.note.tolist() == [f"Kept. Shoot 2: {FINDING.message} Skipped a.txt."]

import csv
import io
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape

from plantweb.errors import InputError
from plantweb.formats import table_spool, xlsx
from plantweb.formats.column_definitions import get_column_definitions, render_column_reference
from plantweb.formats.csv_writer import serialize_csv
from plantweb.formats.table_spool import TableSpool
from plantweb.formats.xlsx import write_workbook
from plantweb.library.export.formats import list_recording_formats, list_selection_formats
from plantweb.library.export.selection import Selection

COLUMN_REFERENCE_PATH = Path(__file__).parents[3] / "docs" / "columns.md"


def test_selection_has_separate_columns_for_millimeters_and_pixels(sample, export_file):
    table = pd.read_csv(export_file(Selection(sample.ids, "shoots"), "summary.csv"))
    assert list(table.columns[:3]) == ["recording", "recording_id", "review"]
    assert table.recording_id.tolist() == np.repeat(sample.ids, 2).tolist()
    assert table.review.tolist() == ["approved"] * 2 + ["open"] * 4
    assert table.swing_mm.tolist() == pytest.approx([10, 20, 12, 24, np.nan, np.nan], rel=0.03, nan_ok=True)
    assert table.swing_px.tolist() == pytest.approx([np.nan] * 4 + [28, 56], rel=0.03, nan_ok=True)


def test_filters_select_plants_in_every_table(sample, export_file):
    tracks = pd.read_csv(
        export_file(Selection(sample.ids, "shoots", genotypes=["col-0"], states=["open"]), "tracks.csv")
    )
    assert tracks.groupby(["recording_id", "track", "genotype"]).size().to_dict() == {
        (id, 1, "Col-0"): sample.frame_count for id in sample.ids[1:]
    }
    with pytest.raises(InputError, match="fewer filters"):
        export_file(Selection(sample.ids, "shoots", treatments=["salt"]), "tracks.csv")
    with pytest.raises(InputError, match="pending"):
        export_file(Selection(sample.ids, "shoots", states=["pending"]), "comparison.csv")


def test_workbook_matches_the_analysis_and_has_no_formula(sample, export_file):
    path, analysis = export_file(sample.first_id, "workbook.xlsx"), sample.library.get_analysis(sample.first_id)
    sheets = pd.read_excel(path, None)
    for name in ("tracks", "summary", "cycles"):
        numbers = getattr(analysis, name).select_dtypes("number")
        pd.testing.assert_frame_equal(sheets[name][numbers.columns], numbers, check_dtype=False)
    assert sheets["tracks"].query("status == 'manual'")[["track", "frame"]].to_numpy().tolist() == [[1, 30]]
    settings = sheets["settings"].iloc[0]
    assert settings[["mm_per_px", "interval_s", "method", "reviewer"]].tolist() == [0.5, 120, "klt", "=Ann"]
    assert settings.recording.startswith("=1+1 <img") and settings.review_note == sample.texts.note
    assert sheets["summary"].genotype.tolist() == ["Col-0", sample.texts.genotype]
    kinds = {cell.data_type for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row}
    assert "s" in kinds and "f" not in kinds


def test_workbook_round_trips_special_text_up_to_the_cell_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "get_column_definitions", lambda *_: [])
    texts = ["a\0\x1f\r\nb", "_x0041_", "_x0041\1", "=1+1", " <b>&amp; ", "\uffff", "007"]
    table = pd.DataFrame({"text": [*texts, "\N{SEEDLING}" * 20_000], "number": [np.nan, np.inf, *range(6)]})
    write_workbook(tmp_path / "a.xlsx", "shoots", {"sheet": TableSpool.from_dataframe(table)}, lambda *_: None)
    _, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx")["sheet"].values
    # openpyxl leaves the format's _xHHHH_ codes to its caller.
    assert [unescape(text) for text, _ in rows] == [*texts, "\N{SEEDLING}" * 16_383]
    assert [number for _, number in rows] == [None, None, *range(6)]


def test_long_table_continues_on_the_next_sheet(sample, export_file, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_SHEET_ROWS", 130)
    monkeypatch.setattr(table_spool, "_BATCH_ROWS", 200)
    sheets = pd.read_excel(export_file(Selection(sample.ids, "shoots"), "workbook.xlsx"), None)
    parts = [sheets[name] for name in ("tracks", "tracks 2", "tracks 3")]
    assert [len(part) for part in parts] == [130, 130, 100]
    assert sheets["settings"].mm_per_px.tolist() == pytest.approx([0.5, 0.5, np.nan], nan_ok=True)
    assert pd.concat(parts).frame.tolist() == list(range(sample.frame_count)) * 6


def test_csv_escapes_formulas_for_any_delimiter(sample, export_file):
    for name in ("summary.csv", "comparison.csv"):
        assert f"'{sample.texts.recording}" in set(
            pd.read_csv(export_file(Selection(sample.ids, "shoots"), name)).recording
        )
    content = serialize_csv(pd.DataFrame({"name": ["a;=1+1", "b\n@x", "Col-0; salt"], "value": 1})).decode()
    cells = [cell for row in csv.reader(io.StringIO(content), delimiter=";", quoting=csv.QUOTE_NONE) for cell in row]
    assert not any(cell.startswith(("=", "@")) for cell in cells) and "Col-0; salt" in content


def test_selection_zip_disambiguates_equal_recording_names(sample, export_file):
    with ZipFile(export_file(Selection(sample.ids, "shoots"), "plant-tracer.zip")) as archive:
        first, *others = archive.namelist()
    assert others == ["Pot-plant-tracer.csv", f"Pot {sample.ids[2][:8]}-plant-tracer.csv"]
    assert first.isprintable() and not set(first) & set('/\\<>"')


def test_manual_defines_every_exported_column(sample, root_sample, export_file):
    assert COLUMN_REFERENCE_PATH.read_text(encoding="utf-8") == render_column_reference()
    checked = set()
    for library, ids, kind in ((sample.library, sample.ids, "shoots"), (root_sample[0], [root_sample[1]], "roots")):
        subjects = [(id, list_recording_formats(library.get_recording(id))) for id in {ids[0], ids[-1]}]
        for subject, formats in [*subjects, (Selection(ids, kind), list_selection_formats(kind))]:
            for name in {export_format.name for export_format in formats} - {"plant-tracer.csv"}:
                tables = {}
                if name.endswith(".csv"):
                    tables = {name.removesuffix(".csv"): pd.read_csv(export_file(subject, name, library), nrows=0)}
                elif name.endswith(".xlsx"):
                    tables = pd.read_excel(export_file(subject, name, library), None, nrows=0)
                for table, rows in tables.items():
                    assert list(dict(get_column_definitions(kind, table, rows))) == list(rows), (kind, table)
                checked |= set(tables)
    assert {"tracks", "summary", "plants", "cycles", "settings", "comparison", "tests", "left_out"} < checked

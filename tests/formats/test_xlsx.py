import errno
import subprocess
import sys
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest

from plantweb.formats.table_spool import TableSpool
from plantweb.formats.xlsx import write_workbook


def write_table(path, columns, progress=lambda *_: None):
    write_workbook(path, "shoots", {"summary": TableSpool.from_dataframe(pd.DataFrame(columns))}, progress)


def test_write_workbook_stores_strings_as_plain_text(tmp_path):
    texts = ["=1+1", "{=SUM(A1)}", "https://example.invalid", "mailto:a@example.invalid", "<r><t>a</t></r>", "12"]
    write_table(tmp_path / "a.xlsx", {"name": texts})
    _, *cells = openpyxl.load_workbook(tmp_path / "a.xlsx")["summary"]["A"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [(text, "s", None) for text in texts]


def test_write_workbook_preserves_types_and_empty_cells(tmp_path):
    write_table(tmp_path / "a.xlsx", {"track": [1, 2], "flag": [True, False], "empty": None, "name": ["", "a"]})
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx")["summary"]
    assert list(sheet.values)[1:] == [(1, True, None, None), (2, False, None, "a")]
    assert sheet["B2"].data_type == "b"
    assert sheet["A1"].font.bold and sheet.freeze_panes == "A2"
    assert [path.name for path in tmp_path.iterdir()] == ["a.xlsx"]


def test_write_workbook_removes_temporary_files_when_cancelled(tmp_path):
    def cancel(*_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        write_table(tmp_path / "a.xlsx", {"track": [1]}, cancel)
    assert {path.name for path in tmp_path.iterdir()} <= {"a.xlsx"}


def test_write_workbook_reports_full_disk_as_os_error(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ZipFile, "write", raise_disk_full)
    with pytest.raises(OSError, match="No space") as raised:
        write_table(tmp_path / "a.xlsx", {"track": [1]})
    assert raised.value.errno == errno.ENOSPC


def test_importing_xlsx_modules_loads_no_spreadsheet_library():
    code = "import sys, plantweb.formats.xlsx, plantweb.formats.xlsx_reader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openpyxl", "xlsxwriter"} & set(modules)

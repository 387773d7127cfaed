"""Read the cell values of XLSX workbooks, within the size limits."""

import warnings
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
lazy import openpyxl

from plantweb.errors import InputError
from plantweb.files.zip_archive import open_zip, verify_member_sizes
from plantweb.limits import get_limits

_XML_BYTES_PER_CELL = 40  # the size of a numeric cell; longer cells count as several
_WORKBOOK_OVERHEAD_BYTES = 1 << 20  # styles, themes and other content that is not cells


def is_workbook(path: Path) -> bool:
    """Return whether `path` is an XLSX workbook, by its content."""
    try:
        with open_zip(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except OSError, BadZipFile:
        return False


def read_workbook_sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Return each sheet's values by sheet name, with rows indexed from 0. A formula yields its saved value."""
    limits = get_limits()
    limits.check("file_bytes", path.stat().st_size, path.name, "split the table")
    size_error = limits.make_error("workbook_cells", path.name, "save the sheet with the points as CSV")
    sheets, cell_count = {}, 0
    try:
        with open_zip(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
            if unpacked_bytes > limits.workbook_cells * _XML_BYTES_PER_CELL + _WORKBOOK_OVERHEAD_BYTES:
                raise size_error
            verify_member_sizes(archive)
        # openpyxl validates a path by its suffix, so it gets an open file. Its warnings concern only styles.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets:
                sheet.reset_dimensions()  # some programs declare dimensions that exclude rows
                rows, column_count = [], 1
                for row in sheet.iter_rows(values_only=True):
                    rows.append(row)
                    column_count = max(column_count, len(row))
                    # One distant cell makes a sheet large, however few bytes it has.
                    if cell_count + len(rows) * column_count > limits.workbook_cells:
                        raise size_error
                cell_count += len(rows) * column_count
                sheets[sheet.title] = pd.DataFrame(list(map(list, rows)), dtype=object)
    except InputError:
        raise
    except Exception as error:  # openpyxl propagates whatever its parsers raise
        raise InputError(f"{path.name} is a damaged workbook, so save or download it again.") from error
    return sheets

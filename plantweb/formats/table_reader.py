"""Read CSV and XLSX tables as plantweb, other trackers or spreadsheets save them."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.formats.number_format import MAX_ABSOLUTE_VALUE
from plantweb.formats.xlsx_reader import is_workbook, read_workbook_sheets
from plantweb.limits import get_limits

REQUIRED_COLUMNS = ("track", "frame", "x_px", "y_px")
FRAME_NUMBER_COLUMN = "frame_number"  # the first column of Plant Tracer's tables, which have a row per frame
_MISSING_VALUE_TOKENS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
# Titles and blank lines above a header take fewer lines than this.
_HEADER_SEARCH_ROWS = 30
_MAX_HEADER_CHARS = 100_000  # fits 1,000 markers, and is below the csv module's field size limit
_BYTES_PER_CELL = 20  # the size of a full-precision number; longer cells count as several
_CHUNK_CHARS = 1 << 20


@dataclass(frozen=True)
class RawTable:
    """An unparsed table with normalized column names. Error messages name a row by `row_label` and its index."""

    table: pd.DataFrame
    original_headers: Sequence[str]  # the column names before normalization
    row_label: str = "Row"
    decimal_comma: bool = False
    sheets: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # a workbook's sheets, by normalized name

    @classmethod
    def read(cls, source: Path | pd.DataFrame, header_names: Sequence[str] = ()) -> RawTable:
        """Read a CSV file, the sheet of a workbook that holds the points, or a DataFrame.

        For a table of anything but points, `header_names` holds the normalized column names that identify its header.
        Text such as "NA" is then not treated as missing.
        """
        if isinstance(source, Path):
            return _read_workbook(source, header_names) if is_workbook(source) else _read_csv(source, header_names)
        return cls(source.reset_index(drop=True).rename(columns=normalize_column_name), list(map(str, source.columns)))

    @classmethod
    def read_points(cls, source: Path | pd.DataFrame) -> RawTable:
        """Read a table that must have the `REQUIRED_COLUMNS`."""
        return cls.read(source).require_point_columns()

    @property
    def is_plant_tracer_export(self) -> bool:
        """Whether the table has Plant Tracer's layout, with a row per frame."""
        return FRAME_NUMBER_COLUMN in self.table and "x_px" not in self.table

    def require_point_columns(self) -> RawTable:
        """Return `self`, or raise `InputError` if any of the `REQUIRED_COLUMNS` is missing."""
        if self.is_plant_tracer_export:
            raise InputError("This is a table of Plant Tracer's, so measure it first and use the tracks.csv from that.")
        _check_required_columns(list(self.table.columns))
        return self

    def restore_original_headers(self) -> RawTable:
        """Return a copy whose column names are `original_headers`."""
        return replace(self, table=self.table.set_axis(list(self.original_headers), axis=1))

    def parse_numbers(self, names: Sequence[str]) -> pd.DataFrame:
        """Parse as floats those of the columns `names` that the table has."""
        return _parse_numbers(self._select_columns(names), self.row_label, self.decimal_comma)

    def get_normalized_strings(self, name: str) -> pd.Series:
        """Return a column with `normalize_column_name` applied to each cell. Empty cells are missing values."""
        column = self._select_columns([name])[name]
        return column.map({text: normalize_column_name(text) or None for text in column.dropna().unique()})

    def get_strings(self, name: str) -> pd.Series:
        """Return a column as stripped strings, with "" for an empty cell."""
        return self._select_columns([name])[name].astype(object).fillna("").astype(str).str.strip()

    def get_metadata_number(self, sheet: str, name: str) -> float | None:
        """Return the number to the right of the cell `name` on the workbook's sheet `sheet`, or None."""
        cells = self.sheets.get(sheet, pd.DataFrame())
        for row, column in np.argwhere(cells.iloc[:, :-1].map(normalize_column_name).to_numpy(str) == name)[:1]:
            value = pd.DataFrame({name: [cells.iat[row, column + 1]]}, [row + 1], dtype=object)
            number = _parse_numbers(value, f"The sheet {sheet.title()}, in row", decimal_comma=False).iat[0, 0]
            return None if np.isnan(number) else float(number)
        return None

    def _select_columns(self, names: Sequence[str]) -> pd.DataFrame:
        for name in self.table.columns[self.table.columns.duplicated()].intersection(names):
            raise InputError(f"The table has two columns named {name}, so remove or rename one.")
        return self.table[[name for name in names if name in self.table]]

    def reject_rows(self, invalid_mask: pd.Series, reason: str) -> None:
        """Raise `InputError` for the first row in `invalid_mask`. `reason` is the predicate of the message."""
        if invalid_mask.any():
            raise InputError(f"{self.row_label} {invalid_mask.idxmax()} {reason}.")

    def parse_nonnegative_integers(self, column: pd.Series) -> pd.Series:
        """Convert a numeric column to integers, rejecting missing, negative and fractional values."""
        self.reject_rows(~((column >= 0) & (column % 1 == 0)), f"needs a whole number, 0 or more, under {column.name}")
        return column.astype(int)


def normalize_column_name(name: object) -> str:
    """Convert `name` to lower case, with one underscore between words."""
    return re.sub(r"[\W_]+", "_", str(name).lower()).strip("_")


def _read_csv(path: Path, header_names: Sequence[str]) -> RawTable:
    try:
        size = path.stat().st_size
        get_limits().check("file_bytes", size, path.name, "split the table")
        get_limits().check("cells", size / _BYTES_PER_CELL, path.name, "split the table")
        with path.open(encoding="utf-8-sig") as file:
            return _parse_csv(file, path.name, header_names)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text, so save the table as CSV UTF-8 or XLSX.") from error


def _parse_csv(file: TextIO, file_name: str, header_names: Sequence[str]) -> RawTable:
    line_count, is_blank, ends_with_newline = 0, True, True
    for chunk in iter(partial(file.read, _CHUNK_CHARS), ""):
        if "\0" in chunk:  # pandas would truncate a number at a null byte
            raise InputError(f"{file_name} is not UTF-8 text, so save the table as CSV UTF-8 or XLSX.")
        line_count, is_blank, ends_with_newline = (
            line_count + chunk.count("\n"),
            is_blank and chunk.isspace(),
            chunk.endswith("\n"),
        )
    if is_blank:
        raise InputError(f"{file_name} is empty.")
    file.seek(0)
    leading_lines = islice(iter(partial(file.readline, _MAX_HEADER_CHARS), ""), _HEADER_SEARCH_ROWS)
    candidates = (
        (index, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for index, line in enumerate(list(takewhile(lambda line: len(line) < _MAX_HEADER_CHARS, leading_lines)) or [""])
        for separator in ",;\t"
    )
    header_index, separator, headers = max(candidates, key=lambda candidate: _score_header(candidate[2], header_names))
    _check_header(headers, header_names)
    get_limits().check(
        "cells", (line_count + (not ends_with_newline) - header_index) * len(headers), file_name, "split the table"
    )
    file.seek(0)
    for _ in range(header_index):  # with pandas' skiprows, an unclosed quote in a title would consume the table
        file.readline()
    try:
        table = pd.read_csv(
            file,
            sep=separator,
            header=None,
            dtype=object,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=not header_names,
            na_values=[""],
        )
        table = table.set_axis(list(map(normalize_column_name, headers)), axis=1)
    except ValueError as error:
        # pandas counts lines from the header.
        cause = str(error).rpartition("error: ")[2].strip()
        cause = re.sub(r"(?<=line )\d+", lambda match: str(int(match[0]) + header_index), cause)
        raise InputError(f"{file_name} has a row that does not match its header ({cause}).") from error
    return RawTable(
        table.set_axis(table.index + header_index + 1).iloc[1:], headers, "Line", decimal_comma=separator == ";"
    )


def _read_workbook(path: Path, header_names: Sequence[str]) -> RawTable:
    sheets = {normalize_column_name(name): sheet for name, sheet in read_workbook_sheets(path).items()}
    candidates = [
        (sheet, index, list(row))
        for sheet in sheets.values()
        for index, row in enumerate(sheet.head(_HEADER_SEARCH_ROWS).fillna("").astype(str).to_numpy())
    ]
    if not candidates:
        raise InputError(f"{path.name} is empty.")
    sheet, header_index, headers = max(candidates, key=lambda candidate: _score_header(candidate[2], header_names))
    _check_header(headers, header_names)
    table = (
        sheet.set_axis(list(map(normalize_column_name, headers)), axis=1)
        .set_axis(sheet.index + 1)
        .iloc[header_index + 1 :]
    )
    return RawTable(table, headers, sheets=sheets)


def _score_header(headers: Sequence[str], header_names: Sequence[str]) -> tuple[int, bool]:
    """Return a sort key for how closely a row matches the expected header.

    In Plant Tracer's workbook the chart sheet has frame numbers too, so marker columns break the tie.
    """
    names = list(map(normalize_column_name, headers))
    if not header_names and FRAME_NUMBER_COLUMN in names and "x_px" not in names:
        return len(REQUIRED_COLUMNS) - 1, any(re.search(r"_x(_mm|_px)?$", name) for name in names)
    return len(set(header_names or REQUIRED_COLUMNS) & set(names)), False


def _check_header(headers: Sequence[str], header_names: Sequence[str]) -> None:
    if not header_names and FRAME_NUMBER_COLUMN not in (names := list(map(normalize_column_name, headers))):
        _check_required_columns(names)


def _check_required_columns(names: list[str]) -> None:
    if missing := [name for name in REQUIRED_COLUMNS if name not in names]:
        raise InputError(
            f"The table has no column named {' or '.join(missing)}: it needs track, frame, x_px and y_px, "
            f"or Plant Tracer's {FRAME_NUMBER_COLUMN} and markers, separated by commas, semicolons or tabs."
        )


def _parse_numbers(cells: pd.DataFrame, row_label: str, decimal_comma: bool) -> pd.DataFrame:
    try:
        numbers = cells.astype(float)
    except ValueError, TypeError:
        text = cells.astype(object).fillna("").astype(str).apply(lambda column: column.str.strip())
        text = _normalize_decimal_marks(text, row_label, decimal_comma).replace("\N{MINUS SIGN}", "-", regex=True)
        numbers = text.apply(pd.to_numeric, errors="coerce").astype(float)
        is_missing = text.apply(lambda column: column.str.lower().isin(_MISSING_VALUE_TOKENS))
        _reject_invalid_cell(cells, numbers.isna() & ~is_missing, row_label, "which is not a number")
    _reject_invalid_cell(cells, numbers.abs() > MAX_ABSOLUTE_VALUE, row_label, "which is too large")
    return numbers


def _normalize_decimal_marks(text: pd.DataFrame, row_label: str, decimal_comma: bool) -> pd.DataFrame:
    """Replace decimal commas with points, and reject ambiguous numbers.

    A comma is a decimal mark if no number has a point, and either `decimal_comma` is set or the digit grouping rules
    out a thousands separator.
    """

    def match_cells(pattern: str) -> pd.DataFrame:
        return text.apply(lambda column: column.str.fullmatch(pattern))

    has_comma = match_cells(r"[-+]?[\d.]*,[\d,.]+([eE][-+]?\d+)?")
    is_comma_decimal = decimal_comma or (has_comma & ~match_cells(r"[-+]?[1-9]\d{0,2}(,\d{3})+")).any(axis=None)
    has_point = match_cells(r".*\d\.\d.*")
    if has_comma.any(axis=None) and (has_point.any(axis=None) or not is_comma_decimal):
        invalid_mask = has_point if decimal_comma else has_comma
        _reject_invalid_cell(
            text, invalid_mask, row_label, "so save the table with one decimal mark and no thousands separators"
        )
    return text.mask(has_comma, text.replace(",", ".", regex=True))


def _reject_invalid_cell(cells: pd.DataFrame, invalid_mask: pd.DataFrame, row_label: str, reason: str) -> None:
    for row, column in np.argwhere(invalid_mask.to_numpy())[:1]:
        value = str(cells.iat[row, column])[:40]
        raise InputError(f"{row_label} {cells.index[row]} has {value!r} under {cells.columns[column]}, {reason}.")

"""Parse a user's own timeline, from a table or from pasted text."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from plantweb.errors import InputError, prefix_input_errors
from plantweb.formats.table_reader import RawTable, normalize_column_name
from plantweb.media.timeline.evidence import convert_to_seconds
from plantweb.media.timeline.name_dates import find_date_readings, parse_time_of_day_s
from plantweb.media.timeline.name_times import SECONDS_PER_UNIT, read_name_times
from plantweb.model.calibration import parse_duration
from plantweb.model.recording import Clip
from plantweb.model.timeline import Assumption, TimelineEdit, TimelineTable

_FILE_COLUMNS = ("file", "filename", "file_name", "name", "image", "photo", "scan", "path")
_FRAME_COLUMNS = ("frame", "frame_number", "index")
_TIME_WORDS = ("time", "times", "elapsed", "datetime", "timestamp", "date")
_HEADER_NAMES = (*_FILE_COLUMNS, *_FRAME_COLUMNS, *_TIME_WORDS, *(f"time_{unit}" for unit in ("s", "min", "h", "d")))
_NUMBER_PATTERN = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d\d?)?")
_FILE_ROW_PATTERN = re.compile(r"(.+?\.[a-z]{3,4}(?: \(page \d+\))?):?(?:\s+(.+))?", re.IGNORECASE)
_MAX_CELL_CHARS = 1000


def read_timeline_table(path: Path, clip: Clip) -> TimelineEdit:
    """Return the edit of `clip` that a CSV or XLSX file describes."""
    return load_timeline_table(path).build_edit(clip.timeline)


def parse_timeline_text(text: str, clip: Clip) -> TimelineEdit:
    """Return the edit of `clip` that `text` describes: rows of a file or frame and a time, or one time per frame."""
    return _parse_rows(_split_rows(text), ()).build_edit(clip.timeline)


def load_timeline_table(source: Path | pd.DataFrame, assumptions: Sequence[Assumption] = ()) -> TimelineTable:
    """Read a table with a file or frame column, a time column, or both. `assumptions` may give the date order."""
    with prefix_input_errors(source.name if isinstance(source, Path) else "The timeline"):
        raw_table = RawTable.read(source, _HEADER_NAMES)
        cells = raw_table.table.astype(object).fillna("").astype(str).to_numpy().tolist()
        rows = [list(raw_table.original_headers), *cells]
        if isinstance(source, Path) and len(rows[0]) == 1 and source.suffix.lower() in (".txt", ".tsv"):
            rows = _split_rows("\n".join(row[0] for row in rows))  # its columns may be separated by spaces
        return _parse_rows(rows, assumptions)


def _split_rows(text: str) -> list[list[str]]:
    lines = [line for line in text.replace("\0", "").lstrip("\ufeff").splitlines() if line.strip()]
    if len(lines) == 1 and not _FILE_ROW_PATTERN.match(lines[0]):  # a row of times
        separator = next((candidate for candidate in ("\t", ";", ", ") if candidate in lines[0]), ",")
        return [[cell] for cell in lines[0].split(separator)]
    if any(len(line) > _MAX_CELL_CHARS for line in lines):
        raise InputError(f"A line has over {_MAX_CELL_CHARS} characters: put each frame on a line of its own.")
    for separator in "\t;,":
        # In a single column, 1,5 h has a decimal comma.
        if lines and all(separator in line for line in lines):
            return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    if all(matches := [_FILE_ROW_PATTERN.fullmatch(line.strip()) for line in lines[1:]]) and matches:
        first = _FILE_ROW_PATTERN.fullmatch(lines[0].strip())
        rows = [list(match.groups("")) for match in (first, *matches) if match]
        return rows if first else [lines[0].split(maxsplit=1), *rows]
    if lines and normalize_column_name(lines[0].split()[0]) in _FRAME_COLUMNS:
        return [line.split(maxsplit=1) for line in lines]
    if all(re.match(r"\s*\d+\s+\d+(?:[.,]\d+)?\s*[a-z]", line, re.IGNORECASE) for line in lines[1:]):
        return [line.split(maxsplit=1) for line in lines]
    return [[line] for line in lines]


def _get_header_unit_s(header: str) -> int | None:
    """Return the seconds per unit that a header such as "time_h" or "day" names."""
    return next((SECONDS_PER_UNIT[word] for word in header.split("_") if word in SECONDS_PER_UNIT), None)


def _is_time_header(header: str) -> bool:
    return not re.search(r"\d", header) and bool(set(header.split("_")) & {*_TIME_WORDS} or _get_header_unit_s(header))


def _parse_rows(rows: Sequence[Sequence[str]], assumptions: Sequence[Assumption]) -> TimelineTable:
    width = max(map(len, rows), default=0)
    rows = [[*map(str.strip, row), *[""] * (width - len(row))] for row in rows if "".join(row).strip()]
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    headers = [normalize_column_name(column[0]) for column in columns]
    if any(header in _HEADER_NAMES or _is_time_header(header) for header in headers):
        columns = [column[1:] for column in columns]
    elif len(columns) == 1:
        is_file_list = all(_FILE_ROW_PATTERN.fullmatch(cell) for cell in columns[0])
        headers = ["file" if is_file_list else "time"]
    elif columns:
        key_header = "frame" if all(cell.isdecimal() for cell in columns[0]) else "file"
        headers = [key_header, *(["time"] if len(columns) == 2 else ["date", "time"])]
    named = {header: column for header, column in zip(headers, columns, strict=False) if any(column)}
    files = next((named[header] for header in _FILE_COLUMNS if header in named), None)
    frames = None if files else next((named[header] for header in _FRAME_COLUMNS if header in named), None)
    time_headers = [header for header in named if _is_time_header(header)]
    if not (files or frames or time_headers):
        raise InputError("The timeline is empty or has no known column: give it file or frame, and time.")
    times_s = None
    if "date" in named and "time" in named and not _parse_dates_s(named["time"], assumptions, allow_ambiguous=True):
        times_s = parse_times(
            [" ".join(pair) for pair in zip(named["date"], named["time"], strict=True)], None, assumptions
        )
    elif time_headers:
        times_s = parse_times(named[time_headers[0]], _get_header_unit_s(time_headers[0]), assumptions)
    return TimelineTable(files, frames and tuple(map(_parse_frame, frames)), times_s)


def _parse_frame(cell: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,9})(?:[.,]0*)?", cell)):
        raise InputError(f"The frame {cell[:40]!r} is not a whole number: count frames from 0.")
    return int(match[1])


def parse_times(
    cells: Sequence[str], unit_s: int | None = None, assumptions: Sequence[Assumption] = ()
) -> tuple[float, ...]:
    """Return the seconds, from any origin, of a column of dates or elapsed times. Bare numbers are in `unit_s`."""
    texts = [" ".join(cell[:_MAX_CELL_CHARS].lower().replace("\N{MINUS SIGN}", "-").split()) for cell in cells]
    if "" in texts:
        raise InputError(f"Time {texts.index('') + 1} of {len(texts)} is empty: give every frame a time.")
    if dates_s := _parse_dates_s(texts, assumptions):
        return dates_s
    if texts and all(re.search(r"\d\s?[ap]\.?m\b", text) for text in texts):
        return tuple(map(parse_time_of_day_s, texts))
    return tuple(_parse_elapsed_s(text, unit_s) for text in texts)


def _parse_dates_s(
    texts: Sequence[str], assumptions: Sequence[Assumption], allow_ambiguous: bool = False
) -> tuple[float, ...] | None:
    if not all(re.search(r"\d[-/.]\d+[-/.]\d|[a-z]{3}|\d{8}|\d/\d", text) for text in texts):
        return None
    with suppress(ValueError):
        return tuple(convert_to_seconds([datetime.fromisoformat(text.upper()) for text in texts])[0].tolist())
    if not find_date_readings(texts):
        return None
    # A spreadsheet omits the time of day at midnight.
    if any(":" in text for text in texts):
        texts = [text if ":" in text else f"{text} 00:00" for text in texts]
    readings = read_name_times(texts, assumptions) or find_date_readings(texts)[:1]
    readings = [reading for reading in readings if (np.diff(reading.times_s) > 0).all()] or readings[:1]
    if len(readings) > 1 and not allow_ambiguous:
        raise InputError(
            f"The dates from {texts[0]} to {texts[-1]} could be day first or month first: write them as 2025-03-27."
        )
    return tuple(readings[0].times_s.tolist()) if readings else None


def _parse_elapsed_s(text: str, unit_s: int | None) -> float:
    text = re.sub(r"^t? ?\+ ?", "", text)
    if _NUMBER_PATTERN.fullmatch(text):
        if (number := float(text.replace(",", "."))) and unit_s is None:
            raise InputError(f"The time {text!r} has no unit: write it as {text} h, or name the column time_h.")
        return number * (unit_s or 0)
    if match := re.fullmatch(r"(\d{1,5}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", text):
        if not match[3] and unit_s == 60:
            return int(match[1]) * 60 + int(match[2])
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0)
    match = re.fullmatch(r"([a-z]+) ?(\d{1,6}(?:[.,]\d+)?)|(\d{1,6}(?:\.\d+)?) ?([a-z]+)", text)  # day 3, 3 dpi
    if match and (unit := SECONDS_PER_UNIT.get(match[1] or match[4])):
        return float((match[2] or match[3]).replace(",", ".")) * unit
    if not re.search("[1-9]", text) and text.startswith("0"):
        return 0
    if re.search(r"\d[-/.]\d+[-/.]\d", text):
        raise InputError(f"The date {text[:40]!r} is invalid or unlike the others: write all as 2025-03-27 14:30.")
    return -parse_duration(text[1:]) if text.startswith("-") else parse_duration(text)

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from plantweb.errors import InputError
from plantweb.formats.csv_writer import serialize_csv
from plantweb.formats.table_reader import RawTable
from plantweb.formats.tracks_table import read_tracks
from plantweb.pipeline.table_import import import_points_table

DETERMINISTIC = settings(derandomize=True, database=None, deadline=None, max_examples=40)

POINT_COLUMNS = ["track", "frame", "x_px", "y_px"]
# Two decimals, because a comma before three digits could be a thousands separator, and is rejected.
coordinates = st.integers(-(10**6), 10**6).map(lambda hundredths: hundredths / 100)
keys = st.tuples(st.integers(0, 3), st.integers(0, 50))
tables = st.dictionaries(keys, st.tuples(coordinates, coordinates) | st.just((np.nan, np.nan)), min_size=1, max_size=6)
NATIVE_ROWS = [
    [
        *POINT_COLUMNS,
        "time_s",
        "x_mm",
        "y_mm",
        "steady_x_px",
        "steady_y_px",
        "base_x_px",
        "base_y_px",
        "status",
        "root_class",
    ],
    *([1, frame, 9 + frame, 8, 60 * frame, 9 + frame, 2, 9 + frame, 8, 9, 30, "tracked", ""] for frame in range(2)),
]
PLANT_TRACER_ROWS = [
    ["frame_number", *(f"{name} {axis} (px)" for name in ("Apex", "Ruler 0mm", "Ruler 10mm") for axis in "xy")],
    *([frame, 30 + frame, 40, 5, 5, 5, 55] for frame in range(2)),
]
malformed_cells = st.text(max_size=3) | st.sampled_from(
    [
        *(
            "",
            "0",
            "-1",
            "1e-320",
            "1e12",
            "1e400",
            "nan",
            "1,5",
            "1_0",
            "\u0663",
            '"',
            "\r",
            "\0",
            ";",
            "lost",
            "primary",
        ),
        *("track", "frame_number", "Base x (mm)", "Ruler 0mm y", "Apex x", "plant", "parent", "trackpoint_origin"),
    ]
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def to_rows(points):
    return [[*key, *position] for key, position in points.items()]


def assert_reads_points(path, points):
    np.testing.assert_array_equal(read_tracks(path)[POINT_COLUMNS], sorted(to_rows(points), key=lambda row: row[:2]))


@DETERMINISTIC
@given(tables)
def test_serialize_csv_round_trips(directory, points):
    (directory / "own.csv").write_bytes(serialize_csv(pd.DataFrame(to_rows(points), columns=POINT_COLUMNS)))
    assert_reads_points(directory / "own.csv", points)


@DETERMINISTIC
@given(
    points=tables,
    separators=st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "\ufeff", "Bean 3\n\n", '"Pot 4, the tall one\n']),
    column_order=st.permutations(range(5)),
    remark=st.text(st.sampled_from('a ,;\t"\n'), max_size=4),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_read_tracks_accepts_all_csv_dialects(
    directory, points, separators, newline, title, column_order, remark, quoting
):
    rows = [
        [str(cell).replace(".", separators[1]).replace("nan", "") for cell in row] + [remark] for row in to_rows(points)
    ]
    with (directory / "saved.csv").open("w", encoding="utf-8", newline=newline) as file:
        file.write(title)
        writer = csv.writer(file, delimiter=separators[0], lineterminator="\n", quoting=quoting)
        writer.writerows([row[index] for index in column_order] for row in [[*POINT_COLUMNS, "remark"], *rows])
    assert_reads_points(directory / "saved.csv", points)


@settings(DETERMINISTIC, max_examples=10)
@given(tables, st.integers(0, 5))
def test_read_tracks_reads_workbook(directory, points, blank_rows):
    workbook = openpyxl.Workbook()
    for row in [*[[]] * blank_rows, POINT_COLUMNS, *to_rows(points)]:
        workbook.active.append([None if cell != cell else cell for cell in row])
    workbook.save(directory / "book.xlsx")
    assert_reads_points(directory / "book.xlsx", points)


def try_import_table(path):
    """Return whether the table imports, and check the result if it does. Only `InputError` is tolerated."""
    try:
        table = import_points_table(RawTable.read(path), "", "")
    except InputError:
        return False
    assert len(table.tracking.table) == len(table.setup.tips) * table.clip.frames > 0
    assert all(0 <= tip.x < table.clip.width and 0 <= tip.y < table.clip.height for tip in table.setup.tips)
    return True


@DETERMINISTIC
@given(
    st.sampled_from([NATIVE_ROWS, PLANT_TRACER_ROWS]),
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12), malformed_cells), max_size=3),
)
def test_import_of_arbitrary_cells_succeeds_or_raises_input_error(directory, rows, changes):
    rows = [list(map(str, row)) for row in rows]
    for row, column, text in changes:
        rows[row][column % len(rows[row])] = text
    (directory / "odd.csv").write_bytes("\n".join(map(",".join, rows)).encode())
    assert try_import_table(directory / "odd.csv") or changes


@DETERMINISTIC
@given(st.sampled_from([b"", b"track,frame,x_px,y_px\n", b"frame_number,a x,a y\n", b"PK\3\4"]), st.binary(max_size=30))
@example(b"frame_number,a" + b" " * 90_000, b"z\n0,1")
@example(b"," * 200_000, b"")
def test_import_of_arbitrary_bytes_succeeds_or_raises_input_error(directory, start, rest):
    (directory / "odd.csv").write_bytes(start + rest)
    try_import_table(directory / "odd.csv")


def test_read_tracks_rejects_null_byte(directory):
    (directory / "odd.csv").write_bytes(b"track,frame,x_px,y_px\n1,0,12\x0034,5\n")
    with pytest.raises(InputError, match="not UTF-8 text"):
        read_tracks(directory / "odd.csv")

import numpy as np
import pandas as pd
import pytest

from plantweb.errors import InputError
from plantweb.formats.tracks_table import infer_table_scale, read_tracks

VALID_CSV = "track,frame,x_px,y_px\n1,0,10.5,20.25\n1,1,,\n1,2,1234.5,-3\n"


def read_content(tmp_path, content):
    path = tmp_path / "tracks.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tracks(path)


@pytest.mark.parametrize(
    "content",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace(",", ";").replace(".", ","),
        VALID_CSV.replace(",", "\t").replace(".", ","),
        "Bean 3, Tuesday\n\n" + VALID_CSV + ",,,\n\n",
        VALID_CSV.replace("track,frame,x_px,y_px", '"Track", Frame ,X (px),Y_PX').replace(",,", ",NA,#N/A"),
        'frame,track,remark,y_px,x_px\n2.0,1,"a, b",\N{MINUS SIGN}3,1234.5\n0,1,,20.25,10.5\n1,1,,,\n',
    ],
)
def test_read_tracks_accepts_spreadsheet_variants(tmp_path, content):
    table = read_content(tmp_path, content).fillna(-1)
    assert table.to_numpy().tolist() == [[1, 0, 10.5, 20.25], [1, 1, -1, -1], [1, 2, 1234.5, -3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (VALID_CSV.encode("utf-16"), "UTF-8"),
        ("track,frame,x_px,y_px\n", "no rows"),
        (VALID_CSV.replace("y_px", "height"), "no column named y_px"),
        (VALID_CSV.replace("y_px", "y_px,Y_px"), "two columns named y_px"),
        (VALID_CSV.replace("10.5", "ten"), "Line 2 has 'ten' under x_px"),
        (VALID_CSV.replace("10.5", "inf"), "Line 2 .* too large"),
        (VALID_CSV.replace("1234.5", '"1,234.5"'), "Line 4 .* thousands"),
        ('track,frame,x_px,y_px\n1,0,"1,234",5\n', "Line 2 .* thousands"),
        ("track;frame;x_px;y_px\n1;0;1.234;5,5\n", "Line 2 .* one decimal mark"),
        (VALID_CSV.replace("10.5", "10,5"), "does not match its header"),
        (VALID_CSV + "1,3,7", "Line 5 has only one of x_px and y_px"),
        (VALID_CSV + "1,2,7,7", "Line 5 repeats"),
        (VALID_CSV + "1,2.5,7,7", "Line 5 needs a whole number"),
        ("track,frame,x_px,y_px,status\n1,0,1,1,gone\n", "Line 2 has a status"),
        ("track,frame,x_px,y_px,time_s\n1,0,1,1,5\n1,1,1,1,4\n", "Line 3 has an earlier time_s"),
        ("track,frame,x_px,y_px,time_s\n1,0,1,1,5\n1,1,1,1,\n", "Line 3 has no time_s"),
    ],
)
def test_read_tracks_rejects_invalid_table_with_reason(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content)


def test_infer_table_scale_tolerates_outlier_and_offset():
    x = np.linspace(100, 140, 20)
    table = pd.DataFrame({"x_px": x, "y_px": 50.0, "x_mm": x / 4, "y_mm": 10.0})
    assert (
        infer_table_scale(table.assign(x_px=[7, *x[1:]]))
        == infer_table_scale(table.assign(x_mm=x / 4 - 25))
        == (0.25, 90)
    )
    with pytest.raises(InputError, match="x_mm does not follow"):
        infer_table_scale(table.assign(x_mm=np.sin(x)))

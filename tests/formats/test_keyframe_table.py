import pandas as pd
import pytest

from plantweb.errors import InputError
from plantweb.formats.keyframe_table import read_keyframe_table
from plantweb.model.tracks import Point


@pytest.mark.parametrize(
    "text",
    [
        "track,frame,x_px,y_px\n2,0,7,8\n1,9,3.5,4\n1,2,1,2\n",
        "\ufeffMy clicks\r\nFrame;Track;X (px);Y (px);Status\r\n0;2;7;8;good\r\n\r\n9;1;3,5;4;?\r\n2;1;1;2;\r\n",
        "track,frame,x_px,y_px,time_s\n1,0,,,9\n1,2,1,2,x\n1,9,3.5,4,\n1,9,3.5,4,\n2,0,7,8,\n",
    ],
)
def test_read_keyframe_table_sorts_rows_and_ignores_other_content(text, tmp_path):
    (path := tmp_path / "keyframes.csv").write_text(text)
    table = read_keyframe_table(path)
    assert table.tips == (Point(1, 2, 2), Point(7, 8, 0))
    assert table.keyframes == ((Point(3.5, 4, 9),), ())
    assert table.describe_renumbering() is None and not table.has_clip_indices


def test_read_keyframe_table_recognizes_tracks_table():
    tracks = pd.DataFrame({"track": [1], "frame": 0, "x_px": 1, "y_px": 2, "steady_x_px": 5, "steady_y_px": 6})
    table = read_keyframe_table(tracks)
    assert table.tips == (Point(1, 2, 0),) and table.has_clip_indices


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("track,frame,x,y\n1,0,1,2", "no column named x_px or y_px"),
        ("track,frame,x_px,y_px\n", "no rows"),
        ("track,frame,x_px,y_px\n1,0,1,2\n2,0,,", "Track 2 has no row with x_px and y_px"),
        ("track,frame,x_px,y_px\n1,0,1,", "Line 2 has only one of x_px and y_px"),
        ("track,frame,x_px,y_px\n1,0.5,1,2", "Line 2 needs a whole number, 0 or more, under frame"),
    ],
)
def test_read_keyframe_table_rejects_invalid_table(text, expected, tmp_path):
    (path := tmp_path / "keyframes.csv").write_text(text)
    with pytest.raises(InputError, match=f"^keyframes.csv: .*{expected}"):
        read_keyframe_table(path)

from datetime import datetime

import openpyxl
import pytest

from plantweb.errors import InputError
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup, compute_frame_times_s, edit_clip
from plantweb.model.timeline import TimelineEdit, map_frame_indices
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.pipeline.timeline_table import parse_timeline_text, read_timeline_table

CLIP = Clip(64, 48, 3, None, None, "ab", ("scans/a.jpg", "scans/b 1.jpg", "scans/c.jpg"))
TIMES_S = (0, 5400, 86400)
TABLES = [
    "file,time\na.jpg,0\nb 1.jpg,1h30\nc.jpg,1 d\n",
    "\ufeffFile name;Time (h);Note\r\nA.JPG;0;sown\r\nb 1;1,5;\r\nscans\\c.jpg;24;\r\n;;\r\n",
    "frame\ttime_min\n2\t1470\n0\t30\n1\t120\n",
    "file,date,time\na.jpg,31/03/2025,10:00\nb 1.jpg,31/03/2025,11:30\nc.jpg,01/04/2025,10:00\n",
    "a.jpg,2025-03-01 10:00\nb 1.jpg,2025-03-01T11:30:00\nc.jpg,2025-03-02 10:00\n",
    "0;3/1/2025 12:00 PM\n1;3/1/2025 1:30 PM\n2;3/2/2025 12:00 PM\n".replace("3/1", "3/30").replace("3/2", "3/31"),
    "hours\n0\n1.5\n24\n",
    "0\n90 min\nday 1\n",
    "0:00\n1:30\n24:00:00\n",
]


@pytest.mark.parametrize(
    "text", [*TABLES, "0, 1.5h, 24h", "0 h\n1,5 h\n24 h", "a.jpg 0\nb 1.jpg T+90min\nc.jpg  24 h", "0 0h\n1 1h30\n2 1d"]
)
def test_parse_timeline_text_reads_common_layouts(text):
    clip = edit_clip(CLIP, parse_timeline_text(text, CLIP))
    assert (clip.names, clip.times_s) == (CLIP.names, TIMES_S)


@pytest.mark.parametrize("text", TABLES)
def test_read_timeline_table_reads_common_layouts(tmp_path, text):
    (tmp_path / "times.csv").write_bytes(text.encode())
    clip = edit_clip(CLIP, read_timeline_table(tmp_path / "times.csv", CLIP))
    assert (clip.names, clip.times_s) == (CLIP.names, TIMES_S)


def test_read_timeline_table_reads_workbook_dates(tmp_path):
    workbook = openpyxl.Workbook()
    times = [datetime(2025, 3, 1), datetime(2025, 3, 1, 1, 30), datetime(2025, 3, 2)]
    for row in [("Experiment 4",), ("Frame", "Time"), *enumerate(times)]:
        workbook.active.append(row)
    workbook.save(tmp_path / "times.xlsx")
    assert edit_clip(CLIP, read_timeline_table(tmp_path / "times.xlsx", CLIP)).times_s == TIMES_S


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("0\n1\n2", "no unit"),
        ("0\n1h", "2 times for 3 frames"),
        ("0\n2h\n1h", "c.jpg is not later"),
        ("a.jpg\nd.jpg", "'d.jpg', which is not one"),
        ("a.jpg\na.jpg", "twice"),
        ("frame\n0\n3", "frames 0 to 2"),
        ("file,time\na.jpg,0\nc.jpg,", "Time 2 of 2 is empty"),
        ("01/03/2025\n02/03/2025\n03/03/2025", "day first or month first"),
        ("2025-02-27\n2025-02-28\n2025-02-30", "invalid"),
    ],
)
def test_invalid_timeline_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        edit_clip(CLIP, parse_timeline_text(text, CLIP))


def test_removed_frame_leaves_gap_in_interval_and_duration():
    clip = edit_clip(Clip(64, 48, 5, None, None, "ab"), TimelineEdit((0, 1, 3, 4)))
    assert clip.source_frames == (0, 1, 3, 4)
    for calibration in Calibration(interval_s=10), Calibration(duration_s=40):
        assert compute_frame_times_s(clip, calibration).tolist() == [0, 10, 30, 40]


def test_tracking_key_changes_with_frames_and_not_with_times():
    retimed, reordered = (edit_clip(CLIP, edit) for edit in (TimelineEdit((0, 1, 2), TIMES_S), TimelineEdit((2, 0))))
    keys = [compute_tracking_key(clip, Setup()) for clip in (CLIP, retimed, reordered)]
    assert keys[0] == keys[1] != keys[2]
    assert map_frame_indices(CLIP.timeline, reordered.timeline) == [1, None, 0]

import json
import os

import cv2
import numpy as np
import pandas as pd
import pytest

import plantweb
from plantweb.cli import main
from plantweb.media.encoding import write_video

AMBIGUOUS_NAMES = ["01-02-2025.png", "01-03-2025.png", "02-01-2025.png", "03-02-2025.png"]


def draw_shoot(step):
    """Return an RGB frame whose tip is at (60, 90 - 4 * step)."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(50, 25, (120, 160)), (0, 0), 2).astype(np.uint8)
    cv2.line(texture, (60, 119), (60, 90 - 4 * step), 150, 2)
    return cv2.cvtColor(cv2.circle(texture, (60, 90 - 4 * step), 5, 255, -1), cv2.COLOR_GRAY2RGB)


@pytest.fixture
def photos(tmp_path):
    (directory := tmp_path / "in" / "photos").mkdir(parents=True)
    for step, name in enumerate(AMBIGUOUS_NAMES):
        cv2.imwrite(directory / name, draw_shoot(step))
    return directory


def get_steps(analysis):
    return ((90 - analysis.tracks.y_px) / 4).round().tolist()


def test_ambiguous_order_stops_command_until_assumed(photos, tmp_path, capsys):
    arguments = ["track", "apex", str(photos), "--point=60,90", "--method=block", "--out", str(tmp_path / "out")]
    assert main(arguments) == 2
    assert "--assume month-first" in capsys.readouterr().err
    assert not main([*arguments, "--assume=month-first"])
    assert json.loads((tmp_path / "out" / "run.json").read_text())["names"] == AMBIGUOUS_NAMES


def test_timeline_table_selects_orders_and_times_files(photos):
    cv2.imwrite(photos / "ruler.png", np.zeros((9, 9), np.uint8))
    table = pd.DataFrame({"file": [AMBIGUOUS_NAMES[index] for index in (3, 0, 1)], "time": ["2h30", "0", "1 h"]})
    analysis = plantweb.track_apex(photos, [(60, 90)], timeline=table)
    assert (get_steps(analysis), analysis.tracks.time_s.tolist()) == ([0, 1, 3], [0, 3600, 9000])
    with pytest.raises(plantweb.InputError, match="leave out the interval"):
        plantweb.track_apex(photos, [(60, 90)], timeline=table, interval="1h")


def test_interval_spans_captures_of_video_with_repeats(tmp_path):
    write_video(tmp_path / "clip.mp4", [draw_shoot(index // 3) for index in range(45)])
    analysis = plantweb.track_apex(tmp_path / "clip.mp4", [(60, 82, 7)], interval="1h", trim=(3, 44))
    assert get_steps(analysis) == list(range(1, 15))
    assert np.diff(analysis.tracks.time_s).tolist() == [3600] * 13


def test_batch_fails_ambiguous_recording_and_keeps_stored_order(photos, tmp_path):
    def run_batch(assume):
        manifest = photos.with_name("plan.csv")
        manifest.write_text(f"recording,kind,method,x_px,y_px,assume\nphotos,shoots,block,60,90,{assume}\n")
        return plantweb.track_batch(manifest, out=tmp_path / "out", workers=1).recordings.iloc[0]

    failed = run_batch("")
    assert failed.state == "failed" and "--assume day-first" in failed.note
    assert run_batch("month-first").state == "tracked"
    os.utime(photos / AMBIGUOUS_NAMES[0], (0, 0))
    assert run_batch("").state == "updated"

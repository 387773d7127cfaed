"""The options of `track apex` that set keyframes, target kinds and the fixed point, up to the tracker's arguments."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plantweb
from plantweb.cli import main
from plantweb.media.encoding import write_video
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

SCENE = ShootScene((SyntheticPlant(200 + 380j, radius=7, seed=3), SyntheticPlant(440 + 380j, radius=7)), zoom=0.5)
FRAME_COUNT = 12
HEADER = "track,frame,x_px,y_px\n"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    write_video(path, [SCENE.render_frame(frame) for frame in range(FRAME_COUNT)])
    return path


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_tip(plant_index, frame):
    tip = SCENE.compute_tip(plant_index, frame)
    return Point(round(tip.real, 1), round(tip.imag, 1), frame)


def build_table(*rows):
    """Each row is (track, plant index, frame)."""
    return pd.DataFrame(
        (track, frame, get_tip(index, frame).x, get_tip(index, frame).y) for track, index, frame in rows
    ).set_axis(["track", "frame", "x_px", "y_px"], axis=1)


def run_track_command(clip, options):
    return main(["track", "apex", str(clip), "--out", "out", *options.split()])


def read_setup():
    return Setup.from_dict(json.loads(Path("out/run.json").read_text())["settings"])


def test_keyframes_option_stores_points_and_renumbers_tracks(clip, capsys):
    table = build_table((7, 0, 11), (3, 1, 4), (7, 0, 2), (7, 0, 6))
    table.to_csv("keyframes.csv", index=False)
    assert run_track_command(clip, "--keyframes keyframes.csv --target-kind auto --target-kind apex") == 0
    setup = read_setup()
    assert setup.tips == (get_tip(1, 4), get_tip(0, 2))
    assert setup.keyframes == ((), (get_tip(0, 6), get_tip(0, 11)))
    assert setup.target_kinds == ("auto", "apex")
    assert "3 is track 1, 7 is track 2" in capsys.readouterr().out
    rows = table.replace({"track": {3: 1, 7: 2}}).merge(pd.read_csv("out/tracks.csv"), on=["track", "frame"])
    assert len(rows) == 4 and np.hypot(rows.x_px_x - rows.x_px_y, rows.y_px_x - rows.y_px_y).max() < 4


def test_track_apex_accepts_data_frame_with_one_row_per_track_for_published_method(clip):
    analysis = plantweb.track_apex(clip, keyframes=build_table((1, 0, 0), (2, 1, 3)), method="klt", out="out")
    assert read_setup() == Setup(tips=(get_tip(0, 0), get_tip(1, 3)), method="klt")
    assert not any("numbered" in remark for remark in analysis.remarks)


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("1,0,50,50", "--point 5,5", "--keyframes replaces --point"),
        ("1,0,50,50", "--box 1,1,9,9", "--keyframes replaces --box"),
        ("1,0,50,50\n1,0,60,50", "", "keyframes.csv: Line 3 repeats a track and frame"),
        ("1,0,50,50\n1,5,900,50", "", "The keyframe 900,50 in frame 5 lies outside the 320 x 240 px frame"),
        ("1,0,50,50\n1,12,60,50", "", "There is no frame 12"),
        *(
            ("1,0,50,50\n1,5,60,50", f"--method {method}", "track 1 has 2 keyframes")
            for method in ("unet", "klt", "block")
        ),
        ("1,0,50,50", "--target-kind apex --target-kind point", "2 target kinds for 1 track"),
        ("1,0,50,50", "--target-kind point --method klt", "track 1 has the target kind point"),
        ("1,0,50,50", "--fixed-point 5,5 --method klt", "klt takes no fixed point"),
        ("1,0,50,50", "--fixed-point 5,500", "The fixed point 5,500 lies outside"),
        ("1,0,50,50", "--fixed-point 5", "Write --fixed-point as X,Y"),
    ],
)
def test_track_apex_rejects_invalid_options(clip, rows, options, expected, capsys):
    Path("keyframes.csv").write_text(HEADER + rows)
    assert run_track_command(clip, f"--keyframes keyframes.csv {options}") == 2
    assert expected in " ".join(capsys.readouterr().err.split())
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"points": [(5, 5)], "keyframes": "keyframes.csv"}, "not both"),
        ({"keyframes": "missing.csv"}, "missing.csv cannot be read"),
        ({"points": [(5, 5)], "target_kind": "leaf"}, "auto, apex or point, not 'leaf'"),
        ({"target_kind": "point"}, "needs marked points"),
    ],
)
def test_track_apex_rejects_invalid_arguments(clip, arguments, expected):
    with pytest.raises(plantweb.InputError, match=expected):
        plantweb.track_apex(clip, **arguments)

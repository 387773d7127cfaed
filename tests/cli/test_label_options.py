from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plantweb
from plantweb.cli import main
from plantweb.media.encoding import write_video

TRACK_COMMAND = ["track", "apex", "clip.mp4", "--method", "block", "--out", "out"]
POINTS = ["--point", "40,40", "--point", "90,60"]


@pytest.fixture(autouse=True)
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(Path("clip.mp4"), [np.random.default_rng(0).integers(0, 255, (96, 128, 3), np.uint8)] * 4)


def test_labels_apply_to_all_or_each_plant_and_survive_measure():
    assert main([*TRACK_COMMAND, *POINTS, "--genotype", "Col-0", "--genotype", "pgm", "--treatment", "1 µM, dark"]) == 0
    assert pd.read_csv("out/summary.csv")[["name", "genotype", "treatment"]].to_numpy().tolist() == [
        ["Shoot 1", "Col-0", "1 µM, dark"],
        ["Shoot 2", "pgm", "1 µM, dark"],
    ]
    assert main(["measure", "out/tracks.csv", "--out", "again"]) == 0
    assert Path("again/summary.csv").read_bytes() == Path("out/summary.csv").read_bytes()


@pytest.mark.parametrize(
    ("points", "expected_message"), [(POINTS, "3 names, but 2 plants"), ([], "mark the plants too")]
)
def test_label_count_must_match_plant_count(points, expected_message, capsys):
    assert main([*TRACK_COMMAND, *points, "--name", "a", "--name", "b", "--name", "c"]) == 2
    assert expected_message in capsys.readouterr().err and not Path("out").exists()


def test_label_must_be_text():
    with pytest.raises(plantweb.InputError, match="genotype as a text"):
        plantweb.track_apex("clip.mp4", [(40, 40)], genotype=7)

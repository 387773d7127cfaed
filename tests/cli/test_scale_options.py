"""`--mm-per-px auto`, the check of a given scale and `--experiment`, in `track`, `measure` and `batch`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import plantweb
from plantweb.cli import main
from plantweb.media.encoding import write_video
from plantweb.synthetic.rulers import RulerStyle, draw_ruler

BLANK = np.full((160, 240), 90, np.uint8)
RULER = draw_ruler(BLANK, RulerStyle(), (120, 110), 4, 5)
COVERED = np.where(np.arange(160)[:, None] < 108, BLANK, RULER)  # only the ticks are hidden
TRACK = "track apex --method klt --point 30,20 --out run"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, images in {"ruler": [RULER] * 6, "covered": [COVERED] + [RULER] * 5, "blank": [BLANK] * 6}.items():
        frames = np.stack([np.stack(images)] * 3, axis=-1)
        for index, frame in enumerate(frames):
            frame[16:24, 26 + index : 34 + index] = 250
        write_video(Path(f"{name}.mp4"), frames)


def run_command(command, capsys, expected_status=0):
    assert main(command.split()) == expected_status
    return "".join(capsys.readouterr())


def read_settings(directory="run"):
    return json.loads(Path(directory, "run.json").read_bytes())["settings"]


@pytest.mark.parametrize("name", ["ruler", "covered"])
def test_automatic_scale_is_read_from_ruler(name, capsys):
    assert "mm of the ruler" in run_command(f"{TRACK} {name}.mp4 --mm-per-px auto", capsys)
    assert read_settings()["calibration"]["mm_per_px"] == pytest.approx(0.25, rel=0.01)
    assert "x_mm" in pd.read_csv("run/tracks.csv")


def test_automatic_scale_without_ruler_is_rejected(capsys):
    assert "No scale was found" in run_command(f"{TRACK} blank.mp4 --mm-per-px auto", capsys, 2)
    assert not Path("run").exists()
    assert "disagrees" not in run_command(f"{TRACK} blank.mp4 --mm-per-px 0.5", capsys)
    assert "as a number" in run_command("measure run/tracks.csv --mm-per-px auto --out again", capsys, 2)


def test_automatic_scale_takes_only_unambiguous_resolution():
    def track_scans(dpi):
        Path(f"scans{dpi}").mkdir()
        for index in range(3):
            Image.fromarray(np.roll(COVERED, index, axis=1)).save(f"scans{dpi}/{index}.png", dpi=(dpi, dpi))
        return plantweb.track_apex(f"scans{dpi}", [(30, 20)], method="klt", mm_per_px="auto")

    assert track_scans(600).units.mm_per_px == pytest.approx(25.4 / 600)
    with pytest.raises(plantweb.InputError, match=r"300 dpi is a scanner's, give --mm-per-px 0\.084667"):
        track_scans(300)


def test_disagreeing_scale_warns_until_corrected(capsys):
    assert "17% too long" in run_command(f"{TRACK} ruler.mp4 --mm-per-px 0.2925", capsys)
    assert "17% too long" in Path("run/report.html").read_text()
    assert run_command("measure run/tracks.csv --out same", capsys).count("17% too long") == 1
    assert "disagrees" not in run_command("measure run/tracks.csv --mm-per-px 0.255 --out close", capsys)
    assert "disagrees" not in run_command("measure same/tracks.csv --mm-per-px auto --out found", capsys)
    assert read_settings("found")["calibration"]["mm_per_px"] == pytest.approx(0.25, rel=0.01)


def test_invalid_scale_names_auto(capsys):
    assert "or as auto, not 'ruler'" in run_command(f"{TRACK} ruler.mp4 --mm-per-px ruler", capsys, 2)


def test_experiment_is_stored_and_read_back(capsys):
    assert "choose from circumnutation" in run_command(f"{TRACK} blank.mp4 --experiment germination", capsys, 2)
    run_command(f"{TRACK} blank.mp4 --experiment tropism", capsys)
    assert plantweb.measure("run/tracks.csv").experiment == read_settings()["experiment"] == "tropism"
    run_command("measure run/tracks.csv --experiment growth --out again", capsys)
    assert read_settings("again")["experiment"] == "growth"


def test_batch_finds_and_checks_each_scale():
    rows = ["ruler.mp4,30,20,", "blank.mp4,30,20,Auto", "covered.mp4,30,20,0.2"]
    Path("plan.csv").write_text("\n".join(["recording,x_px,y_px,mm_per_px", *rows]))
    options = {"kind": "shoots", "method": "klt", "mm_per_px": "auto", "experiment": "growth", "workers": 1}
    for expected_state in ("tracked", "skipped"):
        recordings = plantweb.track_batch("plan.csv", out="trial", **options).recordings
        assert list(recordings.state) == [expected_state, "failed", expected_state]
        for note, expected in zip(recordings.note, ["of the ruler", "No scale", "20% too short"], strict=True):
            assert expected in note
    setups = [json.loads(path.read_bytes())["setup"] for path in Path("trial").rglob("batch.json")]
    assert sorted(setup["calibration"]["mm_per_px"] for setup in setups) == pytest.approx([0.2, 0.25], rel=0.01)
    assert {setup["experiment"] for setup in setups} == {"growth"}

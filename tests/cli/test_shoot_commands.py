import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import plantweb
from plantweb.apex.published.unet_tracker import detect_apex_with_unet
from plantweb.cli import main
from plantweb.media import open_frames
from plantweb.media.encoding import write_video
from plantweb.model.recording import Setup
from plantweb.networks.shoots.constants import SHOOT_WEIGHTS_PATH
from plantweb.networks.unet import UNET_WEIGHTS_PATH, compute_soft_iou_loss, load_unet, make_square_masks
from plantweb.pipeline import inputs
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant
from plantweb.training import unet as unet_training
from plantweb.training.shoots import fine_tuning

SCENE = ShootScene((SyntheticPlant(320 + 380j, radius=7, seed=3, period=70),), zoom=0.5)
FRAME_COUNT = 20
TIPS = np.array([SCENE.compute_tip(0, frame) for frame in range(FRAME_COUNT)])
TRACK_COMMAND = f"track apex clip.mp4 --point {TIPS[0].real:.1f},{TIPS[0].imag:.1f}"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    write_video(path, [SCENE.render_frame(frame) for frame in range(FRAME_COUNT)])
    return path


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, clip):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, "clip.mp4")
    make_labels(TIPS).to_csv("labels.csv", index=False)


def make_labels(tips):
    return pd.DataFrame({"track": 1, "frame": range(FRAME_COUNT), "x_px": tips.real, "y_px": tips.imag})[::3]


def run_command(command):
    return main(command.split())


def read_run_json(out):
    return json.loads(Path(out, "run.json").read_text())


@pytest.mark.parametrize("method", ["default", "klt"])
def test_track_apex_detects_prints_and_records_tips_without_point(method, capsys):
    assert run_command(f"track apex clip.mp4 --method {method} --out found") == 0
    [tip] = read_run_json("found")["found_tips"]
    assert abs(complex(tip["x"], tip["y"]) - TIPS[tip["frame"]]) < 4
    assert f"--point {tip['x']:g},{tip['y']:g}@{tip['frame']}" in capsys.readouterr().out
    assert plantweb.evaluate("found", "labels.csv").scores.success_rate[0] == 1


def test_unet_detects_its_own_apex_without_point():
    found = detect_apex_with_unet(open_frames(Path("clip.mp4")), plantweb.UnetSettings())
    assert plantweb.track_apex("clip.mp4", method="unet", unet=plantweb.UnetSettings(50)).sources == (found,)


def test_measure_preserves_stems_and_new_run_replaces_them():
    assert (
        run_command(f"{TRACK_COMMAND} --trim 2-15 --out first")
        == run_command("measure first/tracks.csv --out second")
        == 0
    )
    for name in ("curves.csv", "summary.csv"):
        assert Path("first", name).read_text() == Path("second", name).read_text()
    assert set(pd.read_csv("first/curves.csv").frame) == set(range(2, 16))
    assert run_command(f"{TRACK_COMMAND} --method block --out first") == 0
    assert pd.read_csv("first/curves.csv").empty


def test_track_apex_reports_unet_settings_and_evaluate_compares_methods(capsys):
    x, y = round(TIPS[0].real), round(TIPS[0].imag)
    assert (
        run_command(f"track apex clip.mp4 --box {x - 8},{y - 8},{x + 8},{y + 8} --method unet --max-jump 25 --out unet")
        == 0
    )
    run_metadata, printed = read_run_json("unet"), capsys.readouterr().out
    assert (
        run_metadata["settings"]["tips"] == [{"x": x, "y": y, "frame": 0}]
        and run_metadata["settings"]["unet"]["jump_px"] == 25
    )
    assert f"--search-range {run_metadata['search_px']}" in printed
    assert f"Model Updates: {run_metadata['model_updates'][0]} for shoot 1" in printed
    run_command(f"{TRACK_COMMAND} --method klt --out klt")
    assert run_command("evaluate unet labels.csv --against klt --out scores.csv") == 0
    assert "within 8.25 px" in capsys.readouterr().out
    assert 0 < pd.read_csv("scores.csv").wilcoxon_p[0] <= 1


def test_compare_trackers_runs_every_variant(capsys):
    assert run_command("compare-trackers --clip clip.mp4 labels.csv --mm-per-px 0.5 --out scores.csv") == 0
    scores = pd.read_csv("scores.csv").set_index("method")
    assert len(scores) == 7 and (scores.success_rate == 1).all() and 0 < scores.wilcoxon_p["klt"] <= 1
    assert scores.error_mean_mm.tolist() == pytest.approx(scores.error_mean_px / 2, rel=1e-3)
    assert scores.model_updates["unet R1=50 no update"] == 0
    assert "unet R1=100" in capsys.readouterr().out


def test_fine_tuning_learns_labeled_tip_offset(monkeypatch):
    monkeypatch.setattr(fine_tuning, "MAX_SCENE_COUNT", 8)
    labeled_tips = TIPS + 3j
    wrong = make_labels(TIPS - 30).assign(frame=lambda rows: rows.frame + 1, status="doubtful")
    pd.concat([make_labels(labeled_tips).assign(status="manual"), wrong]).to_csv("corrected.csv", index=False)
    assert run_command("train --clip clip.mp4 corrected.csv --steps 40 --out lab.pt") == 0
    # With no click, whose offset from the apex the tracker would keep.
    assert (
        run_command("track apex clip.mp4 --out before")
        == run_command("track apex clip.mp4 --weights lab.pt --out after")
        == 0
    )
    before, after = (
        plantweb.evaluate(out, make_labels(labeled_tips)).scores.error_mean_px[0] for out in ("before", "after")
    )
    assert after < 0.7 * before
    assert read_run_json("after")["weights"]["sha256"] == hashlib.sha256(Path("lab.pt").read_bytes()).hexdigest()


def test_fine_tuned_unet_has_lower_loss_on_unlabeled_frame(monkeypatch):
    monkeypatch.setattr(unet_training, "MAX_CROP_COUNT", 40)
    monkeypatch.setattr(unet_training, "LABELED_SAMPLE_FRACTION", 1)  # to see a change in 40 steps
    assert run_command("train --method unet --clip clip.mp4 labels.csv --steps 40 --out lab.pt") == 0
    image = torch.from_numpy(SCENE.render_frame(4)[None, 32:128, 128:224]).permute(0, 3, 1, 2).float()
    mask = make_square_masks(torch.tensor([[TIPS[4] - (128 + 32j)]]), 96, 96)
    before, after = (
        compute_soft_iou_loss(load_unet(path)(image), mask) for path in (UNET_WEIGHTS_PATH, Path("lab.pt"))
    )
    assert after < 0.8 * before


def test_unet_training_is_deterministic_and_width_is_loaded_from_file():
    for name in ("one.pt", "same.pt"):
        assert run_command(f"train --method unet --width 2 --steps 40 --seed 5 --out {name}") == 0
    assert Path("one.pt").read_bytes() == Path("same.pt").read_bytes()
    assert load_unet(Path("one.pt")).head.in_channels == 2


@pytest.mark.parametrize(
    ("method", "matching_path", "mismatched_path"),
    [("default", SHOOT_WEIGHTS_PATH, UNET_WEIGHTS_PATH), ("unet", UNET_WEIGHTS_PATH, SHOOT_WEIGHTS_PATH)],
)
def test_invalid_weights_file_is_named(method, matching_path, mismatched_path, capsys):
    weights = torch.load(matching_path)
    shutil.copy(mismatched_path, "other.pt")
    Path("cut.pt").write_bytes(matching_path.read_bytes()[:50_000])
    Path("empty.pt").touch()
    torch.save(torch.nn.Linear(2, 2), "model.pt")
    torch.save({"head.weight": torch.ones(3)}, "foreign.pt")
    torch.save(weights | {"head.bias": weights["head.bias"] * np.nan}, "nan.pt")
    causes = dict.fromkeys(["cut.pt", "empty.pt", "model.pt", "foreign.pt", "clip.mp4"], "plantweb train")
    for name, cause in (causes | {"other.pt": "for the method", "nan.pt": "not numbers"}).items():
        assert run_command(f"{TRACK_COMMAND} --method {method} --weights {name} --out out") == 2
        error = capsys.readouterr().err
        assert name in error and cause in error and not Path("out").exists()


def test_labels_of_another_recording_are_rejected(capsys):
    run_command(f"{TRACK_COMMAND} --method klt --out first")
    write_video(Path("other.mp4"), [SCENE.render_frame(0)] * 5)
    assert (
        run_command("train --clip other.mp4 first --out lab.pt")
        == run_command("compare-trackers --clip other.mp4 labels.csv")
        == 2
    )
    error = capsys.readouterr().err
    assert "another recording" in error and "no frame 18" in error and not Path("lab.pt").exists()


def test_tracking_key_includes_method_settings_and_weights():
    clip, setup = inputs.read_clip_metadata(Path("clip.mp4")), Setup(method="unet")
    changes = {}, {"method": "klt"}, {"weights": "ab"}, {"weights": "cd"}, {"unet": plantweb.UnetSettings(every=2)}
    assert len({compute_tracking_key(clip, replace(setup, **change)) for change in changes}) == len(changes)


def test_point_in_dark_frame_is_rejected_and_dark_frames_are_lost(capsys):
    write_video(
        Path("clip.mp4"), [SCENE.render_frame(frame) // (50 if frame < 8 else 1) for frame in range(FRAME_COUNT)]
    )
    assert run_command(f"{TRACK_COMMAND} --out night") == 2
    assert "Frame 0 is too dark" in capsys.readouterr().err
    tracks = plantweb.track_apex("clip.mp4", [(TIPS[8].real, TIPS[8].imag, 8)], method="block").tracks
    assert tracks.status.tolist() == ["lost"] * 8 + ["tracked"] * 12


def test_api_accepts_numpy_numbers_and_run_directory_as_truth():
    plantweb.track_apex("clip.mp4", [(TIPS[0].real, TIPS[0].imag)], method="block", trim=np.array([2, 9]), out="first")
    plantweb.measure("first/tracks.csv", mm_per_px=np.float32(0.25), out="second")
    assert read_run_json("first")["settings"]["trim"] == [2, 9]
    assert read_run_json("second")["settings"]["calibration"]["mm_per_px"] == 0.25
    assert plantweb.evaluate("first", "second").scores.loc[0, ["labels", "error_mean_px"]].tolist() == [7, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"trim": "none"}, "trim"),
        ({"trim": (3,)}, "trim"),
        ({"mm_per_px": "0,25"}, "scale"),
        ({"points": ["99"]}, "point"),
    ],
)
def test_malformed_argument_is_named(arguments, cause):
    with pytest.raises(plantweb.InputError, match=cause):
        plantweb.track_apex("clip.mp4", **arguments)


def test_compare_trackers_rejects_clip_outside_list():
    with pytest.raises(plantweb.InputError, match="list of pairs"):
        plantweb.compare_trackers(("clip.mp4", "labels.csv"))

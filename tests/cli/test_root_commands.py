import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import plantweb
from plantweb.cli import main
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.roots import tracker

TABLES = {
    f"{name}.csv"
    for name in ("tracks", "summary", "courses", "plants", "seeds", "diameter_classes", "depth_bands", "curves")
}
FILES = TABLES | {"roots.rsml", "report.html", "run.json"}
HOURS = np.array([0, 14, 24, 48, 56, 72, 80, 96, 100])
NAMES = [f"scan-202503{1 + hour // 24:02}{hour % 24:02}0000.png" for hour in HOURS]
TRACK_COMMAND = "track roots scans --out first"


def run_command(command):
    return main(command.split())


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tracker_calls(monkeypatch, build_root_tracking):
    """Write dated scans, the fourth of them corrupt, and return the calls to a stub tracker."""
    Path("scans").mkdir()
    for path in (*(Path("scans", name) for name in NAMES), Path("rig.png")):
        Image.new("1", (1000, 1400)).save(path)
    Path("scans", NAMES[3]).write_bytes(b"\x89PNG\r\n\x1a\n")
    Image.new("1", (50, 50)).save("small.png")
    tracking = build_root_tracking(HOURS, sway_deg=4, bump_px=7)[0]
    # The first scan shows nothing yet.
    table, curves = (part[~part.frame.isin([0, 3])] for part in (tracking.table, tracking.curves))
    calls = []

    def track(frames, **options):
        calls.append(options)
        return replace(tracking, table=table, curves=curves, turned=(1, 5), unreadable=(3,))

    monkeypatch.setattr(tracker, "run_root_tracker", track)
    return calls


def test_track_roots_passes_options_to_tracker(tracker_calls):
    flags = "--source 500,100 --source 20,30@2 --reference rig.png --crop 0,10,900,1400 --method backward"
    assert run_command(f"{TRACK_COMMAND} {flags} --resolution low") == 0
    (call,) = tracker_calls
    assert call["sources"] == (Point(500, 100), Point(20, 30, 2)) and len(call["reference"]) == 1
    assert [call[key] for key in ("crop", "method", "resolution")] == [(0, 10, 900, 1400), "backward", "low"]


def test_track_roots_passes_polarity_plant_type_and_weights_to_default_method_only(tracker_calls, capsys):
    for flags in ("--polarity dark", "--plant-type dicot", "--weights rig.png"):
        assert run_command(f"{TRACK_COMMAND} --method forward {flags}") == 2
        assert "The method forward" in capsys.readouterr().err
    with pytest.raises(plantweb.InputError, match="no polarity 'grey'"):
        plantweb.track_roots("scans", polarity="grey")
    assert run_command(f"{TRACK_COMMAND} --polarity bright --plant-type Cereal --weights rig.png") == 0
    (call,) = tracker_calls
    assert [call[key] for key in ("polarity", "plant_type", "weights_path")] == ["bright", "cereal", Path("rig.png")]
    assert "specified as cereals" in Path("first/report.html").read_text()


def test_rsml_of_run_and_of_measured_table_names_last_scan(tracker_calls):
    assert run_command(TRACK_COMMAND) == run_command("measure first/tracks.csv --out second") == 0
    for directory in ("first", "second"):
        assert f"<name>{NAMES[-1]}</name>" in Path(directory, "roots.rsml").read_text()


def test_track_roots_reports_order_times_and_flipped_and_unreadable_scans(tracker_calls, capsys):
    assert run_command(TRACK_COMMAND) == 0
    assert {path.name for path in Path("first").iterdir()} == FILES
    assert capsys.readouterr().out.splitlines()[:4] == [
        f"8 frames, from {NAMES[0]} to {NAMES[-1]}, 4 h to 32 h apart, over 4 d 4 h.",
        "The order and times are read from the file names, as dates written year first.",
        f"Stored upside down, and turned: {NAMES[1]}, {NAMES[5]}.",
        f"Warning: {NAMES[3]} (frame 3) could not be decoded, so nothing is measured there. "
        "The other frames keep their times.",
    ]
    scans = pd.DataFrame(json.loads(Path("first/run.json").read_text())["scans"])
    assert scans.file.tolist() == NAMES and scans.time_s.tolist() == (HOURS * 3600).tolist()
    assert scans.frame[scans.turned].tolist() == [1, 5] and scans.frame[scans.unreadable].tolist() == [3]
    assert pd.read_csv("first/summary.csv").emergence_h[0] == 14


@pytest.mark.parametrize("flags", ["", "--mm-per-px 0.123456789 --duration 7h", "--interval 2h --trim 2-6"])
def test_measure_reproduces_track_roots_output(tracker_calls, flags):
    assert run_command(f"{TRACK_COMMAND} {flags}") == run_command("measure first/tracks.csv --out second") == 0
    assert run_command("measure second/tracks.csv --out third") == 0
    for name in TABLES:
        assert Path("first", name).read_text() == Path("second", name).read_text() == Path("third", name).read_text()


def test_measure_accepts_new_scale_and_omits_deleted_root(tracker_calls):
    run_command(f"{TRACK_COMMAND} --mm-per-px 0.1")
    pd.read_csv("first/tracks.csv").query("track != 2").to_csv("first/tracks.csv", sep=";", decimal=",", index=False)
    analysis = plantweb.measure("first/tracks.csv", mm_per_px=0.2, interval="1d")
    assert analysis.summary.length_mm.tolist() == [240, 30, 25, 15] and analysis.summary.emergence_h[0] == 24
    assert 2 not in set(analysis.curves.track)


def test_measure_without_curves_gives_lengths_and_removes_stale_rsml(tracker_calls):
    run_command(TRACK_COMMAND)
    Path("table.csv").write_text("track,frame,x_px,y_px,Root class,length_px\n4,0,9,9,Primary,10\n4,1,50,9,,14\n")
    assert run_command("measure table.csv --out first --interval 2h") == 0
    assert {path.name for path in Path("first").iterdir()} == FILES - {"roots.rsml"}
    row = pd.read_csv("first/summary.csv").iloc[0]
    assert [row.plant, row.length_px, row.mean_elongation_px_h] == [1, 14, 2] and "curves.csv" in row.notes
    assert run_command("measure first/tracks.csv --out second") == 0
    assert Path("first/summary.csv").read_text() == Path("second/summary.csv").read_text()


def test_measure_ignores_curves_of_another_table(tracker_calls):
    run_command(TRACK_COMMAND)
    pd.read_csv("first/tracks.csv").eval("x_px = x_px + 50").to_csv("first/other.csv", index=False)
    assert plantweb.measure("first/other.csv").summary.tip_angle_to_vertical_deg.isna().all()


def test_measure_excludes_scan_without_detections():
    table = pd.DataFrame({"track": 1, "frame": range(3), "x_px": [5, 5, None], "y_px": [10, 20, None]})
    plants = plantweb.measure(table.assign(root_class="primary", length_px=table.y_px)).plants
    assert plants.total_length_px.tolist() == [10, 20]


def test_measure_never_uses_tip_displacement_as_length():
    table = pd.DataFrame({"track": 1, "frame": range(9), "x_px": range(9), "y_px": 5, "root_class": "primary"})
    analysis = plantweb.measure(table, out="first")
    assert analysis.summary.length_px.isna().all() and analysis.plants.total_length_px.isna().all()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{TRACK_COMMAND} --source 5000,1", "outside"),
        (f"{TRACK_COMMAND} --crop 1,2,3", "LEFT,TOP,RIGHT,BOTTOM"),
        (f"{TRACK_COMMAND} --crop 500,0,100,900", "at least"),
        (f"{TRACK_COMMAND} --crop 0,0,1001,900", "outside the 1000 x 1400"),
        (f"{TRACK_COMMAND} --crop 0,0,100,100 --source 500,100", "outside the crop"),
        (f"{TRACK_COMMAND} --reference small.png", "same size"),
        (f"{TRACK_COMMAND} --reference missing.png", "empty rig"),
        (f"{TRACK_COMMAND} --reference scans/{NAMES[-1]}", "one of the frames"),
        (f"{TRACK_COMMAND} --method sideways", "backward"),
        ("evaluate missing.csv rig.png", "In the tracks"),
        ("evaluate scans rig.png --out rig.png", "exists"),
    ],
)
def test_invalid_arguments_print_one_line_before_tracking(tracker_calls, capsys, command, cause):
    assert run_command(command) == 2
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert not tracker_calls and not Path("first").exists()


@pytest.mark.parametrize(
    ("row", "cause"),
    [("1,1,1,1,tap,1,5", "root_class"), ("2,0,1,1,lateral,1.5,5", "under parent"), ("1,1,1,1,primary,,-5", "negative")],
)
def test_measure_reports_line_of_invalid_root_row(row, cause):
    Path("table.csv").write_text(f"track,frame,x_px,y_px,root_class,parent,length_px\n1,0,1,1,primary,,4\n{row}\n")
    with pytest.raises(plantweb.InputError, match=f"Line 3 .*{cause}"):
        plantweb.measure("table.csv")


def test_tracking_key_depends_only_on_tracker_inputs():
    clip = Clip(100, 100, 2, None, None, "ab", ("a.png", "b.png"))
    setup = Setup(kind="roots", sources=(Point(5, 5),), crop=(0, 0, 50, 50), reference="cd")
    assert [type(document).from_dict(json.loads(json.dumps(asdict(document)))) for document in (clip, setup)] == [
        clip,
        setup,
    ]
    changes = {"kind": "shoots", "sources": (), "crop": None, "reference": "", "method": "forward", "resolution": "low"}
    keys = {compute_tracking_key(clip, replace(setup, **{name: value})) for name, value in changes.items()}
    equivalent_setup = replace(setup, calibration=Calibration(2), trim=(0, 0), name="Maize", tips=(Point(1, 1),))
    assert (
        len(keys | {compute_tracking_key(clip, setup), compute_tracking_key(clip, equivalent_setup)})
        == len(changes) + 1
    )


def test_evaluate_matches_rsml_files_to_scans_by_name(tracker_calls):
    run_command(f"{TRACK_COMMAND} --mm-per-px 0.1")
    tip = pd.read_csv("first/tracks.csv").query("track == 1 and frame == 2").iloc[0]
    Path("traced").mkdir()
    points = f'<point x="0" y="0"/><point x="{tip.x_px}" y="{tip.y_px}"/>'
    tracing = Path("traced", NAMES[2].replace(".png", "_plant1.rsml"))
    tracing.write_text(f"<rsml><root><geometry><polyline>{points}</polyline></geometry></root></rsml>")
    for truth in (tracing, tracing.parent):
        evaluation = plantweb.evaluate("first", truth)
        assert evaluation.frames == (2,) and evaluation.scores.matches[0] == 1


def test_root_example_runs_real_tracker_and_matches_ground_truth(capsys):
    assert (
        run_command("example roots --out drawn") == run_command("evaluate drawn drawn/truth.csv --out scores.csv") == 0
    )
    assert "false_positives" in capsys.readouterr().out
    assert pd.read_csv("scores.csv").mota[0] > 0.8
    true_mm = pd.read_csv("drawn/truth.csv").query("frame == frame.max()").groupby("plant").length_px.sum() * 0.2
    assert pd.read_csv("drawn/plants.csv").groupby("plant").total_length_mm.last().tolist() == pytest.approx(
        true_mm.tolist(), rel=0.08
    )

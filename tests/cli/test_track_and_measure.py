import errno
import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs
import pytest

import plantweb
from plantweb.cli import main
from plantweb.media import end_card
from plantweb.media.encoding import write_video
from plantweb.model.tracks import Tracking
from plantweb.pipeline import track

FILES = {
    *("tracks.csv", "summary.csv", "courses.csv", "cycles.csv", "curves.csv", "plant_tracer_worksheet.csv"),
    *("report.html", "run.json"),
}
TRACK_COMMAND = "track apex clip.mp4 --point 30,20 --out first"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platformdirs, "user_log_path", lambda *_, **__: tmp_path / "logs")
    Path("table.csv").write_text("track,frame,x_px,y_px\n" + "".join(f"7,{n},5,{100 - n}\n" for n in range(10, 31)))


@pytest.fixture
def tracker_calls(monkeypatch):
    """Write a 100-frame video whose last 10 frames count as an end card, and return the calls to a stub tracker."""
    write_video(Path("clip.mp4"), [np.full((48, 64, 3), 90, np.uint8)] * 100)
    calls = []

    def track_frames(frames, setup, progress, reference, weights, tracing):
        calls.append(setup)
        frame = np.arange(100)
        orbit = 30 + 20j + 9 * np.exp(2j * np.pi * frame / 21) + np.random.default_rng(0).normal(size=100) / 3
        table = pd.DataFrame({"track": 1, "frame": frame, "x_px": orbit.real, "y_px": orbit.imag, "confidence": 0.8})
        camera = np.tile(np.eye(2, 3), (100, 1, 1))
        camera[:, 0, 2] = frame / 70
        return Tracking(table.assign(status=np.where(frame == 40, "lost", "tracked")), camera)

    monkeypatch.setattr(track, "track_frames", track_frames)
    monkeypatch.setattr(end_card, "find_end_card", lambda frames: 90)
    return calls


def run_command(command):
    return main(command.split())


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_text"),
    [
        (
            OverflowError("injected"),
            70,
            "a fault in plantweb, not in your file (OverflowError). The details are in {}.",
        ),
        (OSError("injected"), 70, "a fault in plantweb, not in your file (OSError). The details are in {}."),
        (MemoryError("injected"), 71, "ran out of memory"),
        (OSError(errno.EIO, "injected"), 74, "could not be read or written (injected)"),
    ],
)
def test_unexpected_exception_is_logged_and_not_reported_as_bad_input(
    tracker_calls, monkeypatch, capsys, tmp_path, error, expected_status, expected_text
):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(track, "track_frames", raise_error)
    assert run_command(TRACK_COMMAND) == expected_status
    log_path = tmp_path / "logs" / "plantweb.log"
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_text.format(log_path) in line
    assert "in raise_error" in log_path.read_text()
    with pytest.raises(type(error)) as raised:
        plantweb.track_apex("clip.mp4", [(30, 20)])
    assert raised.value is error


@pytest.mark.parametrize(
    "flags", ["", "--view top --mm-per-px 0.123456789 --duration 7h", "--base 30,45@3 --interval 16s --trim 5-80"]
)
def test_measure_reproduces_track_apex_output(tracker_calls, flags):
    assert run_command(f"{TRACK_COMMAND} {flags}") == run_command("measure first/tracks.csv --out second") == 0
    assert run_command("measure second/tracks.csv --out third") == 0
    assert {path.name for path in Path("first").iterdir()} == FILES
    for name in FILES - {"report.html", "run.json"}:
        assert Path("first", name).read_text() == Path("second", name).read_text() == Path("third", name).read_text()


@pytest.mark.parametrize("view", ["side", "top"])
def test_tracks_csv_preserves_scale_times_base_and_view_without_run_json(tracker_calls, view):
    run_command(f"{TRACK_COMMAND} --mm-per-px 0.241 --interval 2min --base 30,45 --view {view}")
    Path("first/tracks.csv").rename("alone.csv")
    assert run_command("measure alone.csv --out second") == 0
    assert Path("first/summary.csv").read_text() == Path("second/summary.csv").read_text()


def test_measure_rejects_duration_for_trimmed_table_without_run_json(tracker_calls, capsys):
    run_command(f"{TRACK_COMMAND} --trim 10-19")
    Path("first/tracks.csv").rename("alone.csv")
    assert run_command("measure alone.csv --duration 89min --out second") == 2
    assert "begins at frame 10" in capsys.readouterr().err


def test_run_json_applies_only_to_matching_table(tracker_calls):
    run_command(f"{TRACK_COMMAND} --genotype pgm")
    table = pd.read_csv("first/tracks.csv")
    table.to_csv("first/copy.csv", index=False)
    table.eval("x_px = x_px + 9").to_csv("first/other.csv", index=False)
    assert [plantweb.measure(f"first/{name}.csv").summary.genotype[0] for name in ("copy", "other")] == ["pgm", ""]


def test_end_card_is_trimmed_reported_and_excluded_from_duration(tracker_calls, capsys):
    run_command(f"{TRACK_COMMAND} --duration 89min")
    assert "Frames 90 to 99 show a logo" in capsys.readouterr().out
    assert pd.read_csv("first/tracks.csv").time_s.tolist() == list(range(0, 5400, 60))
    run_metadata = json.loads(Path("first/run.json").read_text())
    assert [run_metadata[key] for key in ("width", "height", "frames", "kept_frames")] == [64, 48, 100, [0, 89]]
    run_command(f"{TRACK_COMMAND} --duration 89min --trim none")
    assert pd.read_csv("first/tracks.csv").time_s.tolist() == list(range(0, 6000, 60))
    run_command(f"{TRACK_COMMAND} --trim 10-19")
    run_command("measure first/tracks.csv --duration 89min --out second")
    assert pd.read_csv("second/tracks.csv").time_s.tolist() == list(range(600, 1200, 60))


def test_measure_needs_only_four_columns():
    assert run_command("measure table.csv --out out --duration 1h --mm-per-px 2 --base 5,200") == 0
    row = pd.read_csv("out/summary.csv").iloc[0]
    assert [row.track, row.path_length_mm, row.rise_rate_mm_h, row.lean_range_deg] == [7, 40, 40, 0]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("track apex clip.mp4 --base 1,2 --out first", "more bases than tips"),
        (f"{TRACK_COMMAND} --box 1,2,30,40", "all with --box"),
        ("track apex clip.mp4 --box 30,2,1,40 --out first", "LEFT,TOP"),
        (f"{TRACK_COMMAND} --weights missing.pt", "missing.pt"),
        (f"{TRACK_COMMAND} --weights table.csv --method klt", "no network"),
        (f"{TRACK_COMMAND} --no-model-update", "choose unet"),
        (f"{TRACK_COMMAND} --method unet --threshold nan", "threshold"),
        (f"{TRACK_COMMAND} --method unet --every 0", "from 1 to"),
        ("track apex clip.mp4 --point 1,2", "--out"),
        ("track apex missing.mp4 --point 1,2 --out first", "missing.mp4"),
        (f"{TRACK_COMMAND} --point 1,2,3", "X,Y@FRAME"),
        (f"{TRACK_COMMAND} --point 640,2", "outside"),
        (f"{TRACK_COMMAND} --point 1,2@95", "logo"),
        (f"{TRACK_COMMAND} --interval 2", "unit"),
        (f"{TRACK_COMMAND} --interval 2min --duration 2h", "either"),
        (f"{TRACK_COMMAND} --mm-per-px nan", "scale"),
        (f"{TRACK_COMMAND} --method sift", "'klt', 'block'"),
        (f"{TRACK_COMMAND} --view front", "--view"),
        (f"{TRACK_COMMAND} --trim 5", "FIRST-LAST"),
        (f"{TRACK_COMMAND} --trim 5-100", "0 to 99"),
        (f"{TRACK_COMMAND} --out clip.mp4/results", "is a file"),
        ("measure clip.mp4 --out first", "UTF-8"),
        ("measure missing.csv --out first", "missing.csv"),
        ("measure table.csv --out first --base 1,1 --base 2,2", "2 bases"),
        ("train --out table.csv", "exists"),
        ("train --out nowhere/weights.pt", "nowhere"),
        ("train --out w.pt --width 8", "only for the method unet"),
        ("train --out w.pt --method unet --width 0", "from 1 to"),
        ("train --out w.pt --steps 1", "at least"),
        ("train --out w.pt --weights table.csv", "labelled clip"),
        ("train --out w.pt --clip clip.mp4 table.csv", "5,90 lies outside"),
        ("compare-trackers --clip clip.mp4 missing.csv", "labels of clip.mp4"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(tracker_calls, capsys, command, cause):
    assert run_command(command) == 2
    out, error = capsys.readouterr()
    assert cause in error and error.count("\n") == 1 and not out
    assert not tracker_calls and sorted(path.name for path in Path().iterdir()) == ["clip.mp4", "table.csv"]


def test_measure_never_overwrites_input_or_unrelated_files(capsys):
    run_command("measure table.csv --out first")
    Path("summary.csv").write_text("mine")
    before = Path("first/tracks.csv").read_bytes()
    assert (
        run_command("measure first/tracks.csv --out first/../first --interval 1h")
        == run_command("measure table.csv --out .")
        == 2
    )
    assert Path("first/tracks.csv").read_bytes() == before and Path("summary.csv").read_text() == "mine"
    assert "replace the input" in capsys.readouterr().err


def test_measure_accepts_data_frame_and_rejects_interval_without_unit():
    table = pd.read_csv("table.csv")
    assert plantweb.measure(table, interval=timedelta(minutes=3)).summary.mean_speed_px_h[0] == 20
    assert list(table) == ["track", "frame", "x_px", "y_px"]
    with pytest.raises(plantweb.InputError, match="unit"):
        plantweb.measure(table, interval=120)
    with pytest.raises(plantweb.InputError, match=r"\(x, y\)"):
        plantweb.track_apex("clip.mp4", (30, 20))


def test_help_loads_no_heavy_library():
    code = "import sys, plantweb.cli; plantweb.cli.main(['--help']); assert not {'numpy', 'av'} & set(sys.modules)"
    assert "measure" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_shoot_example_runs_real_tracker_end_to_end():
    assert run_command("example") == 0
    assert {path.name for path in Path("plantweb-example").iterdir()} == FILES | {"plantweb-example.mp4"}
    summary = pd.read_csv("plantweb-example/summary.csv")
    assert len(summary) == 2 and summary[["period_min", "swing_mm", "circumnutation_angle_deg"]].notna().all(axis=None)

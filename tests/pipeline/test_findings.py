import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import plantweb
from plantweb.cli.output import print_analysis_summary
from plantweb.corrections import Move, Remove, Unusable
from plantweb.editing.apply import apply_correction, apply_corrections
from plantweb.library.storage.results import load_result, save_result
from plantweb.model.calibration import Calibration
from plantweb.model.findings import Finding, merge_frame_ranges
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.analyze import analyse, measure_changed_tracks, measure_corrected_tracks
from plantweb.pipeline.findings import apply_findings
from plantweb.pipeline.run_directory import write_run_directory
from plantweb.report.recording import render_analysis_report

FRAME_COUNT = 30
CLIP = Clip(width=200, height=101, frames=FRAME_COUNT, times_s=None, card_start=None, sha256="ab")
SETUP = Setup(tips=(Point(50, 80), Point(100, 80)), calibration=Calibration(0.5, 60))
MESSAGE = "The tip left <its> stem."
FINDING = Finding("identity", MESSAGE, tracks=(2,), frame_ranges=((10, 12),), quantities=("mean_speed", "speed"))


def build_tracking(*findings):
    """Return two tips that rise 1 px a frame, which is 30 mm/h."""
    rows = [(track, frame, 50.0 * track, 80.0 - frame) for track in (1, 2) for frame in range(FRAME_COUNT)]
    table = pd.DataFrame(rows, columns=["track", "frame", "x_px", "y_px"]).assign(confidence=0.9, status="tracked")
    return Tracking(table, np.tile(np.eye(2, 3), (FRAME_COUNT, 1, 1)), findings=findings)


def list_doubtful_rows(analysis):
    return analysis.tracks.query("status == 'doubtful'")[["track", "frame"]].to_numpy().tolist()


def test_warning_lowers_rows_and_empties_quantities_of_its_track_only():
    analysis = analyse(build_tracking(FINDING), CLIP, SETUP, [Move(2, 11, 100, 69)])
    assert list_doubtful_rows(analysis) == [[2, 10], [2, 12]]
    assert analysis.tracks.query("status == 'manual'").frame.tolist() == [11]
    assert analysis.summary.mean_speed_mm_h.tolist() == pytest.approx([30, np.nan], nan_ok=True)
    assert analysis.summary.rise_rate_mm_h.tolist() == pytest.approx([30, 30])
    assert analysis.summary.notes.str.count(MESSAGE).tolist() == [0, 1]
    assert analysis.courses[analysis.courses.speed_mm_h.isna()].frame.tolist() == [10, 12]


def test_info_finding_changes_no_table():
    analysis = analyse(build_tracking(replace(FINDING, severity="info")), CLIP, SETUP)
    pd.testing.assert_frame_equal(analysis.summary, analyse(build_tracking(), CLIP, SETUP).summary)
    assert [finding.message for finding in analysis.findings] == [MESSAGE] and not list_doubtful_rows(analysis)


def test_warning_of_the_clip_applies_to_every_track():
    clip = replace(CLIP, findings=(replace(FINDING, check="timeline", tracks=()),))
    analysis = analyse(build_tracking(), clip, SETUP)
    assert len(list_doubtful_rows(analysis)) == 6 and analysis.summary.mean_speed_mm_h.isna().all()


@pytest.mark.parametrize(
    ("corrections", "trim"),
    [
        ([Move(2, frame, 100, 80 - frame) for frame in (10, 11, 12)], None),
        ([Unusable(2, 10, 12)], None),
        ([Remove(2)], None),
        ([], (13, 29)),
    ],
)
def test_warning_is_resolved_once_its_rows_are_corrected_or_trimmed(corrections, trim):
    analysis = analyse(build_tracking(FINDING), CLIP, replace(SETUP, trim=trim), corrections)
    assert analysis.findings == () and np.allclose(analysis.summary.mean_speed_mm_h, 30)


@pytest.mark.parametrize("tracks", [(2,), (1, 2), ()])
@pytest.mark.parametrize("correction", [Move(1, 3, 50, 77), Unusable(2, 10, 12), Unusable(1, 10, 12), Remove(2)])
def test_measure_changed_tracks_has_the_findings_of_a_full_analysis(tracks, correction):
    previous = apply_corrections(build_tracking(replace(FINDING, tracks=tracks)), CLIP, [])
    editable = apply_correction(previous, correction)
    actual = measure_changed_tracks(editable, SETUP, previous, measure_corrected_tracks(previous, SETUP))
    expected = measure_corrected_tracks(editable, SETUP)
    assert actual.findings == expected.findings
    pd.testing.assert_frame_equal(actual.summary, expected.summary)


def test_warning_empties_root_system_in_its_frames(build_root_tracking):
    tracking, clip, setup = build_root_tracking(np.arange(0, 101.0, 10))
    finding = Finding("registration", MESSAGE, frame_ranges=((9, 10),), quantities=("total_length", "lateral_count"))
    analysis = analyse(replace(tracking, findings=(finding,)), clip, setup)
    for column in ("total_length_mm", "lateral_count"):
        assert analysis.plants.frame[analysis.plants[column].isna()].tolist() == [9, 10]
    assert analysis.plants.primary_length_mm.iloc[-1] == pytest.approx(120, rel=0.01)
    assert b"<its>" not in render_analysis_report(analysis, "Plate")


def test_stored_result_retains_findings(tmp_path):
    for name, findings in {"with.npz": (replace(FINDING, tracks=(np.int64(2),)),), "without.npz": ()}.items():
        save_result(build_tracking(*findings), tmp_path / name)
        assert load_result(tmp_path / name).findings == findings


def test_measure_retains_findings_of_the_run_except_those_of_its_metrics(tmp_path):
    analysis = analyse(build_tracking(), CLIP, SETUP)
    analysis = apply_findings(replace(analysis, findings=(Finding("geometry", "No side view."),)), [FINDING])
    write_run_directory(tmp_path / "0", analysis, b"", SETUP, {})
    assert len(json.loads((tmp_path / "0/run.json").read_text())["findings"]) == 2
    for index in range(2):
        measured = plantweb.measure(tmp_path / f"{index}/tracks.csv", out=tmp_path / str(index + 1))
        assert measured.findings == (FINDING,)
        assert measured.summary.mean_speed_mm_h.tolist() == pytest.approx([30, np.nan], nan_ok=True)


def test_measure_times_frames_by_their_capture_steps(tmp_path):
    steps = [*range(10), *range(12, FRAME_COUNT + 2)]
    run_metadata = {"frames": FRAME_COUNT, "capture_steps": steps}
    write_run_directory(tmp_path, analyse(build_tracking(), CLIP, SETUP), b"", SETUP, run_metadata)
    for options in ({"interval": "2min"}, {"duration": "62min"}):
        times_s = plantweb.measure(tmp_path / "tracks.csv", **options).timeline.time_s
        assert times_s.tolist() == [120 * step for step in steps]


def test_command_and_report_show_a_warning_once(capsys, tmp_path):
    analysis = analyse(build_tracking(FINDING), CLIP, SETUP)
    print_analysis_summary(analysis, tmp_path)
    assert [line for line in capsys.readouterr().out.splitlines() if MESSAGE in line] == [
        f"Warning: Shoot 2: {MESSAGE}"
    ]
    assert render_analysis_report(analysis, "Pot").count(b"The tip left &lt;its&gt; stem.") == 1


def test_frame_mask_handles_nested_ranges():
    frames = np.arange(12)
    mask = Finding("input", "", frame_ranges=((9, 9), (2, 3), (1, 6))).compute_frame_mask(frames, frames)
    assert merge_frame_ranges(frames[mask]) == ((1, 6), (9, 9))

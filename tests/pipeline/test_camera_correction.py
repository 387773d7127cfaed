"""Measurements with stabilization on and off, and the description of the correction."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import plantweb
from plantweb.cli import main
from plantweb.corrections import Move
from plantweb.geometry.transforms import SimilarityTransform
from plantweb.model.camera_correction import compute_camera_correction
from plantweb.model.findings import Finding
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline import analyse
from plantweb.pipeline.run_directory import write_run_directory
from plantweb.report.camera import build_camera_section
from plantweb.report.recording import render_recording_report

FRAMES = np.arange(30)
CLIP = Clip(width=201, height=101, frames=30, times_s=None, card_start=None, sha256="ab")
SETUP = Setup(tips=(Point(50, 80),), bases=(Point(60, 90, frame=15),))
UNSTABILIZED_SETUP = replace(SETUP, is_stabilized=False)
REGISTRATION_FINDING = Finding("registration", "The camera is uncertain.", frame_ranges=((10, 14),))
IDENTITY_FINDING = Finding("identity", "The tip is uncertain.", frame_ranges=((14, 15),))


@pytest.fixture
def tracking():
    """A tip that rises 1 px a frame, and a camera bump that moves the image 10 px right from frame 10."""
    bump_px = 10.0 * (FRAMES >= 10)
    table = pd.DataFrame({"track": 1, "frame": FRAMES, "x_px": 50 + bump_px, "y_px": 80.0 - FRAMES})
    table = table.assign(confidence=0.9, status="tracked")
    table.loc[11, ["confidence", "status"]] = 0.3, "doubtful"
    camera = np.tile(np.eye(2, 3), (30, 1, 1))
    camera[:, 0, 2] = -bump_px
    return Tracking(table, camera, findings=(REGISTRATION_FINDING, IDENTITY_FINDING))


def list_doubtful_frames(analysis):
    return analysis.tracks.frame[analysis.tracks.status == "doubtful"].tolist()


def test_analyse_without_stabilization_measures_frame_pixels(tracking):
    analysis = analyse(tracking, CLIP, UNSTABILIZED_SETUP, [Move(1, 20, 61, 59)])
    tracks = analysis.tracks
    assert tracks[["steady_x_px", "steady_y_px"]].to_numpy().tolist() == tracks[["x_px", "y_px"]].to_numpy().tolist()
    assert tracks.loc[20, ["x_px", "y_px", "base_x_px"]].tolist() == [61, 59, 60]
    assert analysis.courses.smooth_x_px.iloc[-1] == pytest.approx(60, abs=0.1)


def test_analyse_without_stabilization_drops_registration_findings(tracking):
    assert list_doubtful_frames(analyse(tracking, CLIP, SETUP)) == [10, 11, 12, 13, 14, 15]
    analysis = analyse(tracking, CLIP, UNSTABILIZED_SETUP)
    assert analysis.findings == (IDENTITY_FINDING,)
    assert list_doubtful_frames(analysis) == [11, 14, 15]


@pytest.mark.parametrize(("run_setup", "options"), [(SETUP, ["--no-stabilise"]), (UNSTABILIZED_SETUP, [])])
def test_measure_without_stabilization_matches_analyse(tracking, run_setup, options, tmp_path):
    fields = {"keyframes": ((Point(60, 60, 20),),), "target_kinds": ("point",), "fixed_point": Point(5, 5)}
    run_setup = replace(run_setup, bases=(), **fields)
    write_run_directory(tmp_path / "run", analyse(tracking, CLIP, run_setup), b"", run_setup, {"height": CLIP.height})
    assert main(["measure", str(tmp_path / "run/tracks.csv"), "--out", str(tmp_path / "out"), *options]) == 0
    expected_setup = replace(run_setup, is_stabilized=False)
    assert Setup.from_dict(json.loads((tmp_path / "out/run.json").read_text())["settings"]) == expected_setup
    measured, expected = plantweb.measure(tmp_path / "out/tracks.csv"), analyse(tracking, CLIP, expected_setup)
    pd.testing.assert_frame_equal(measured.summary, expected.summary)
    assert measured.findings == (IDENTITY_FINDING,) and list_doubtful_frames(measured) == [11, 14, 15]
    assert "Stabilisation is off" in (tmp_path / "out/report.html").read_text()


def test_compute_camera_correction_decomposes_about_image_center():
    center, factor = 100 + 50j, 1.02 * np.exp(1j * np.radians(3))
    camera = np.stack([np.eye(2, 3), SimilarityTransform(factor, center - factor * center + 4 - 3j).to_matrix()])
    correction = compute_camera_correction(camera, CLIP, np.array([1]))
    values = correction.right_px, correction.up_px, correction.rotation_deg, correction.zoom_percent
    assert np.ravel(values) == pytest.approx([4, 3, 3, 2])
    assert correction.has_shift and correction.has_rotation and correction.has_zoom


def test_camera_section_plots_only_components_that_occur(tracking):
    analysis = analyse(tracking, CLIP, SETUP)
    text, figure = build_camera_section(analysis, tracking, CLIP, SETUP)
    assert text.endswith("shifted by up to 10.0 px.")
    assert {trace["name"]: trace["y"][-1] for trace in figure["data"]} == {"To the right": -10, "Up": 0}
    tracking.camera[10:, :, :2] *= 1.05
    text, figure = build_camera_section(analysis, tracking, CLIP, SETUP)
    assert text.endswith("and scaled by up to 5.00%.")
    assert [trace["name"] for trace in figure["data"]] == ["To the right", "Up", "Enlarged"]


@pytest.mark.parametrize(
    ("setup", "expected", "has_chart"),
    [
        (SETUP, "shifted by up to 10.0 px", True),
        (replace(SETUP, fixed_point=Point(5, 5)), "estimated from a marked stationary object", True),
        (replace(SETUP, trim=(0, 9)), "no correction was needed", False),
        (UNSTABILIZED_SETUP, "Stabilisation is off", False),
    ],
)
def test_report_states_applied_correction(tracking, setup, expected, has_chart):
    html = render_recording_report(analyse(tracking, CLIP, setup), tracking, CLIP, setup, lambda frame: None).decode()
    assert html.count("<h2>Camera correction</h2>") == 1 and expected in html
    assert ("Shift (px)" in html) == has_chart

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from plantweb import pipeline
from plantweb.corrections import DrawStem, Move
from plantweb.errors import InputError
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.analyze import get_frame_centerlines
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.pipeline.validation import validate_setup

CLIP = Clip(width=200, height=101, frames=30, times_s=None, card_start=21, sha256="ab")
SETUP = Setup(tips=(Point(50, 80),), bases=(Point(60, 90, frame=15),), calibration=Calibration(0.5, duration_s=1200))


@pytest.fixture
def tracking():
    """A tip that rises 1 px a frame, and a camera bump that moves the image 10 px right from frame 10."""
    frame = np.arange(30)
    bump = 10.0 * (frame >= 10)
    table = pd.DataFrame({"track": 1, "frame": frame, "x_px": 50 + bump, "y_px": 80.0 - frame})
    camera = np.tile(np.eye(2, 3), (30, 1, 1))
    camera[:, 0, 2] = -bump
    return Tracking(table.assign(confidence=0.9, status="tracked"), camera)


def test_analyse_stabilizes_calibrates_and_excludes_end_card(tracking):
    analysis = pipeline.analyse(tracking, CLIP, SETUP)
    assert analysis.tracks.iloc[-1].to_dict() == {
        **{"track": 1, "frame": 20, "time_s": 1200, "x_px": 60, "y_px": 60, "steady_x_px": 50, "steady_y_px": 60},
        **{"x_mm": 25, "y_mm": 20, "confidence": 0.9, "status": "tracked", "base_x_px": 50, "base_y_px": 90},
        "view": "side",
    }
    row = analysis.summary.iloc[0]
    assert [row.path_length_mm, row.rise_rate_mm_h, row.lean_range_deg] == pytest.approx([10, 30, 0], abs=1e-6)


@pytest.mark.parametrize("trim", [(5, 12), (0, 29)])
def test_trim_preserves_frame_times(tracking, trim):
    tracks = pipeline.analyse(tracking, CLIP, replace(SETUP, trim=trim)).tracks
    assert tracks.frame.tolist() == list(range(trim[0], trim[1] + 1))
    assert (tracks.time_s == tracks.frame * 60).all()


def test_capture_times_apply_unless_calibration_overrides_them(tracking):
    clip = replace(CLIP, times_s=tuple(float(n * n) for n in range(30)))
    assert pipeline.analyse(tracking, clip, SETUP).tracks.time_s[3] == 180
    analysis = pipeline.analyse(tracking, clip, replace(SETUP, calibration=Calibration()))
    assert analysis.tracks.time_s[3] == 9
    assert {"path_length_px", "mean_speed_px_h", "period_min"} <= set(analysis.summary)


def test_last_correction_wins_and_tracking_is_not_mutated(tracking):
    tracking.table.loc[12, ["x_px", "y_px", "status"]] = [np.nan, np.nan, "lost"]
    before = tracking.table.copy()
    corrections = [Move(1, 12, 1, 1), Move(1, 12, 61, 68), Move(1, 25, 0, 0)]
    tracks = pipeline.analyse(tracking, CLIP, SETUP, corrections).tracks
    assert tracks[tracks.status == "manual"][["frame", "x_px", "steady_x_px"]].to_numpy().tolist() == [[12, 61, 51]]
    pd.testing.assert_frame_equal(tracking.table, before)


def test_tracking_key_depends_only_on_content_and_tips():
    key = compute_tracking_key(CLIP, SETUP)
    assert key == compute_tracking_key(CLIP, Setup(tips=(Point(50.0, 80.0),), view="top", trim=(1, 2), name="x"))
    assert key != compute_tracking_key(CLIP, replace(SETUP, tips=(Point(50, 80, 1),)))
    assert key != compute_tracking_key(replace(CLIP, sha256="cd"), SETUP)


def test_clip_and_setup_round_trip_through_json():
    for value in (replace(CLIP, times_s=(0.0, 1.5)), replace(SETUP, bases=(None, Point(1, 2)), trim=(1, 5)), Setup()):
        assert type(value).from_dict(json.loads(json.dumps(asdict(value)))) == value


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tips": ()}, "at least one"),
        ({"tips": (Point(200, 5),)}, "outside"),
        ({"tips": (Point(5, 5, 30),)}, "no frame 30"),
        ({"tips": (Point(5, 5, 25),)}, "logo"),
        ({"bases": (Point(1, 1), Point(2, 2))}, "more bases"),
        ({"trim": (9, 3)}, "trim"),
        ({"trim": (0, 30)}, "trim"),
    ],
)
def test_validate_setup_rejects_setup_outside_clip(change, cause):
    with pytest.raises(InputError, match=cause):
        validate_setup(CLIP, replace(SETUP, **change))


def test_get_frame_centerlines_ignores_shoot_bases_for_roots(build_root_tracking):
    tracking, _, setup = build_root_tracking(np.arange(0, 120, 10.0))
    lines = get_frame_centerlines(tracking, replace(setup, tips=SETUP.tips, bases=(Point(60, 90),)), 5)
    assert lines[1].tolist() == tracking.curves.query("track == 1 and frame == 5")[["x_px", "y_px"]].to_numpy().tolist()


def test_base_of_drawn_stem_replaces_marked_base(tracking):
    tracks = pipeline.analyse(tracking, CLIP, SETUP, [DrawStem(1, 12, ((80, 95), (70, 80), (60, 68)))]).tracks
    assert tracks[["base_x_px", "base_y_px"]].drop_duplicates().to_numpy().tolist() == [[70, 95]]

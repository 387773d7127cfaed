from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb import pipeline
from plantweb.corrections import AddShoot, Label, Move, Remove, Swap, TrackOn, Trim, Unusable
from plantweb.editing.apply import apply_correction
from plantweb.editing.editable_tracks import EditableTracks
from plantweb.media.array_frames import ArrayFrames
from plantweb.model.analysis import TABLE_NAMES_BY_KIND
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline import retrack
from plantweb.pipeline.analyze import measure_changed_tracks, measure_corrected_tracks

FRAMES = np.arange(30)
CAMERA_SHIFT_PX = 10.0 * (FRAMES >= 15)
CLIP = Clip(400, 300, len(FRAMES), None, None, "ab")
SETUP = Setup(tips=(Point(50, 80), Point(250, 80)), genotype="Col-0")


def make_stationary_tracking(*x_positions, base_y=200.0):
    """Return upright, stationary shoots at `x_positions`. The image shifts right in frame 15."""
    camera = np.tile(np.eye(2, 3), (len(FRAMES), 1, 1))
    camera[:, 0, 2] = -CAMERA_SHIFT_PX
    tips = [
        pd.DataFrame({"track": track, "frame": FRAMES, "x_px": x + CAMERA_SHIFT_PX, "y_px": 80.0})
        for track, x in enumerate(x_positions, 1)
    ]
    table = pd.concat(tips, ignore_index=True)
    curves = pd.concat([table.assign(y_px=base_y), table]).sort_index(kind="stable")
    return Tracking(table.assign(confidence=0.9, status="tracked"), camera, curves)


def analyze_corrections(*corrections):
    return pipeline.analyse(make_stationary_tracking(50, 250), CLIP, SETUP, corrections)


def get_steady_x(analysis, track=1):
    return analysis.tracks.query(f"track == {track}").steady_x_px.fillna(0).tolist()


def test_track_on_keeps_earlier_corrections():
    earlier = (
        Move(1, 2, 1, 80),
        Move(1, 8, 2, 80),
        Unusable(1, 10, 11),
        TrackOn(1, 20, 100, 80, make_stationary_tracking(90)),
    )
    analysis = analyze_corrections(*earlier, TrackOn(1, 5, 71, 80, make_stationary_tracking(70)))
    assert get_steady_x(analysis) == [50, 50, 1, 50, 50, 71, 70, 70, 2, 70, 0, 0, *[70] * 8, *[90] * 10]
    assert get_steady_x(analysis, 2) == [250] * 30


def test_track_on_keeps_stem_base():
    retracking = make_stationary_tracking(50, base_y=170)
    retracking = replace(
        retracking, curves=pd.concat([retracking.curves, retracking.table.iloc[[7], :4]])
    )  # an extra vertex
    analysis = analyze_corrections(TrackOn(1, 5, 50, 80, retracking))
    assert analysis.courses.query("track == 1").stem_length_px.tolist() == pytest.approx([120] * 30)


def test_add_shoot_uses_shared_camera_and_unusable_frames():
    own_camera = Tracking(make_stationary_tracking(150).table, np.tile(np.eye(2, 3), (len(FRAMES), 1, 1)))
    analysis = analyze_corrections(
        Unusable(None, 0, 1), Remove(2), AddShoot(20, 160, 80, followed=own_camera), Trim(0, 27)
    )
    assert get_steady_x(analysis, 3) == [0, 0, *[150] * 26] and analysis.summary.track.tolist() == [1, 3]


def test_swap_exchanges_stems():
    analysis = analyze_corrections(Swap(1, 2, 20))
    assert get_steady_x(analysis) == [50] * 20 + [250] * 10
    assert set(analysis.curves.query("track == 2 and frame >= 20").steady_x_px) == {50}


@pytest.mark.parametrize("view", ["side", "top"])
@pytest.mark.parametrize(
    "correction", [Move(2, 9, 255, 80), Unusable(1, 0, 29), Remove(1), AddShoot(3, 9, 9), Label(1, "a")]
)
def test_measure_changed_tracks_equals_full_measurement(correction, view):
    tracking, setup = make_stationary_tracking(50, 250), replace(SETUP, view=view)
    orbit = 20 * np.exp(2j * np.pi * FRAMES / 9)
    tracking.table.loc[tracking.table.track == 1, ["x_px", "y_px"]] += np.c_[orbit.real, orbit.imag]
    before = EditableTracks.from_tracking(tracking, CLIP)
    after = apply_correction(before, correction)
    assert len(measure_corrected_tracks(before, setup).cycles)
    for earlier, later in ((before, after), (after, before)):
        incremental, expected = (
            measure_changed_tracks(later, setup, earlier, measure_corrected_tracks(earlier, setup)),
            measure_corrected_tracks(later, setup),
        )
        for name in TABLE_NAMES_BY_KIND["shoots"]:
            assert getattr(incremental, name).to_csv() == getattr(expected, name).to_csv()


def test_label_overrides_setup_per_field():
    analysis = analyze_corrections(Label(2, "Tall", "pgm"), Label(2, treatment="dark"), Label(1, "Short"), Label(1, ""))
    expected = [["Shoot 1", "Col-0", ""], ["Tall", "pgm", "dark"]]
    for table in (analysis.summary, analysis.labels):
        assert table[["name", "genotype", "treatment"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("correction", "first"), [(TrackOn(1, 4, 48, 60), 4), (AddShoot(4, 48, 60), 0), (TrackOn(1, 9, 58, 60), 9)]
)
def test_track_from_correction_runs_forward_or_in_both_directions(correction, first):
    x, y = np.meshgrid(np.arange(160), np.arange(120))
    spots = [200 * np.exp(-((x - 40 - 2 * frame) ** 2 + (y - 60) ** 2) / 30) + 20 for frame in range(10)]
    frames = ArrayFrames(np.stack([spots] * 3, axis=-1).astype(np.uint8))
    table = retrack.track_from_correction(frames, Setup(method="klt"), correction).table
    assert table.frame.tolist() == list(range(first, 10))
    assert table.x_px.tolist() == pytest.approx((40 + 2 * table.frame).tolist(), abs=0.5)

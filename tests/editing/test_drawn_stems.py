from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from plantweb import pipeline
from plantweb.corrections import DrawStem, Keyframe, Swap, Unusable
from plantweb.editing.apply import apply_corrections
from plantweb.errors import InputError
from plantweb.geometry.polyline import find_nearest_on_polyline
from plantweb.geometry.transforms import to_xy_array
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking

FRAMES = np.arange(41)
CLIP = Clip(640, 480, len(FRAMES), None, None, "ab")
BASE, LENGTH_PX = 300 + 400j, 200
CAMERA_SHIFTS = np.where(FRAMES >= 25, 15 - 6j, 0)


def make_arcs(end_angles_deg):
    """Return a circular arc for each frame, (frames, 16), that rises from `BASE` and turns by its end angle."""
    angles = np.radians(np.broadcast_to(end_angles_deg, FRAMES.shape))[:, None] * (np.arange(15) + 0.5) / 15
    steps = -1j * np.exp(1j * angles) * LENGTH_PX / 15
    return BASE + CAMERA_SHIFTS[:, None] + np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))


def add_bulge(stems, offset_px):
    return stems + offset_px * np.sin(np.linspace(0, np.pi, 16))


def make_tracking(stems, stem_frames=FRAMES):
    table = pd.DataFrame({"track": 1, "frame": FRAMES, "x_px": stems[:, -1].real, "y_px": stems[:, -1].imag})
    points = stems[stem_frames].ravel()
    curves = pd.DataFrame({"track": 1, "frame": np.repeat(stem_frames, 16), "x_px": points.real, "y_px": points.imag})
    camera = np.tile(np.eye(2, 3), (len(FRAMES), 1, 1))
    camera[:, :, 2] = -to_xy_array(CAMERA_SHIFTS)
    table = table.assign(confidence=0.9, status="tracked")
    return Tracking(table, camera, curves if len(curves) else None, target_kinds=("apex",))


def draw_stem(stems, frame):
    return DrawStem(1, frame, tuple(map(tuple, to_xy_array(stems[frame]).tolist())))


def analyze(tracking, *corrections, bases=()):
    return pipeline.analyse(tracking, CLIP, Setup(tips=(Point(1, 1),), bases=bases), corrections)


def measure_errors_px(analysis, true_stems):
    """Return the largest distance of each frame's stem from the true one, or NaN for a frame without a stem."""
    errors_px = np.full(len(FRAMES), np.nan)
    for frame, rows in analysis.curves.groupby("frame"):
        points = rows[["x_px", "y_px"]].to_numpy()
        errors_px[frame] = find_nearest_on_polyline(points, to_xy_array(true_stems[frame]))[0].max()
    return errors_px


SWAYING = make_arcs(8 * np.sin(FRAMES / 3))
BENDING = make_arcs(FRAMES * 2.25)


def test_drawn_stem_corrects_wrong_stems_and_stops_at_correct_ones():
    tracked = SWAYING.copy()
    tracked[10:31] = add_bulge(SWAYING, 30)[10:31]
    tracked[35:] = add_bulge(SWAYING, -30)[35:]  # beyond correct stems, so not part of this correction
    errors_px = measure_errors_px(analyze(make_tracking(tracked), draw_stem(SWAYING, 20)), SWAYING)
    assert errors_px[:35].max() < 0.5 and errors_px[35:].min() > 25


def test_drawn_stem_replaces_stems_with_varying_errors():
    tracked = add_bulge(SWAYING, np.where(FRAMES % 2, 40, -40)[:, None])
    assert measure_errors_px(analyze(make_tracking(tracked), draw_stem(SWAYING, 19)), SWAYING).max() < 1


def test_small_correction_fades_out_as_tip_moves_away():
    errors_px = measure_errors_px(analyze(make_tracking(add_bulge(BENDING, 5)), draw_stem(BENDING, 0)), BENDING)
    assert errors_px[:5].max() < 0.3 and errors_px[11:].min() > 3
    assert np.abs(np.diff(errors_px)).max() < 1.3


def test_drawn_stem_follows_tip_and_camera_without_tracked_stems():
    analysis = analyze(make_tracking(SWAYING, FRAMES[:0]), draw_stem(SWAYING, 0), Unusable(1, 5, 6))
    errors_px = measure_errors_px(analysis, SWAYING)
    assert np.flatnonzero(np.isnan(errors_px)).tolist() == [5, 6] and np.nanmax(errors_px) < 0.5
    courses = analysis.courses.dropna(subset="bend_deg")
    assert courses.stem_length_px.tolist() == approx([LENGTH_PX] * 39, abs=0.5)
    assert courses.bend_deg.to_numpy() == approx(0.9 * 8 * np.sin(courses.frame / 3), abs=0.5)


def test_drawn_stem_is_not_extrapolated_to_distant_tips():
    analysis = analyze(make_tracking(BENDING, FRAMES[:0]), draw_stem(BENDING, 0))
    assert analysis.courses.frame[analysis.courses.bend_deg.notna()].tolist() == list(range(11))
    assert analysis.summary[["bend_angle_deg", "stem_length_px"]].isna().all(axis=None)


@pytest.mark.parametrize(("stem_frames", "drawn_frames"), [(FRAMES[:0], (0, 40)), (FRAMES[38:], (0,))])
def test_gap_is_blended_between_drawn_or_tracked_stems(stem_frames, drawn_frames):
    analysis = analyze(make_tracking(BENDING, stem_frames), *(draw_stem(BENDING, frame) for frame in drawn_frames))
    assert measure_errors_px(analysis, BENDING).max() < 1
    assert analysis.summary.bend_angle_deg[0] == approx(81, abs=1)  # the apical fifth turns by 90% of the end angle
    assert analysis.courses.stem_length_px.tolist() == approx([LENGTH_PX] * 41, abs=1.5)


@pytest.mark.parametrize("bases", [(), (Point(300, 440),)])
def test_drawn_base_applies_to_all_frames(bases):
    overlong = BENDING.copy()
    overlong[:, 0] += 40j  # continues down the pot
    analysis = analyze(make_tracking(overlong), draw_stem(BENDING, 0), bases=bases)
    assert analysis.curves.groupby("frame").steady_y_px.first().tolist() == approx([400] * 41)
    assert analysis.courses.stem_length_px.tolist() == approx([LENGTH_PX] * 41, abs=1)


def test_drawn_stem_ends_at_tip_that_is_corrected_later():
    retracked = make_tracking(make_arcs(5), FRAMES[:0])
    keyframe = Keyframe(1, 3, *retracked.table.loc[3, ["x_px", "y_px"]], followed=retracked)
    analysis = analyze(make_tracking(make_arcs(0)), draw_stem(make_arcs(0), 9), keyframe)
    assert measure_errors_px(analysis, make_arcs(5)).max() < 0.5


def test_swap_moves_drawn_stem_with_its_tip():
    first, second = make_tracking(SWAYING, FRAMES[:0]), make_tracking(SWAYING + 150, FRAMES[:0])
    tracking = replace(first, table=pd.concat([first.table, second.table.assign(track=2)], ignore_index=True))
    curves = apply_corrections(tracking, CLIP, [draw_stem(SWAYING, 30), Swap(1, 2, 20)]).tracking.curves
    assert set(curves.track) == {2} and set(curves.frame) == set(range(20, 41))


@pytest.mark.parametrize(
    ("corrections", "message"),
    [
        ([Unusable(1, 4, 4), draw_stem(SWAYING, 4)], "no tip in frame 4"),
        ([DrawStem(1, 4, ((9, 9), (9, 10)))], "only 1.0 px from its tip"),
        ([DrawStem(1, 4, ((9, 9), (999, 10)))], "999, 10 is not in this recording"),
    ],
)
def test_invalid_stem_is_rejected(corrections, message):
    with pytest.raises(InputError, match=message):
        analyze(make_tracking(SWAYING), *corrections)

import numpy as np
import pytest

from plantweb.apex.stem_tracing import STEM_POINT_COUNT, build_stem_graph
from plantweb.apex.stems import compute_stems, fill_stems, verify_stems
from plantweb.apex.tracker import run_default_apex_tracker
from plantweb.geometry.polyline import compute_complex_arc_lengths, resample_complex_polyline
from plantweb.media.array_frames import ArrayFrames
from plantweb.model.tracks import Point
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant
from tests.apex.ideal_maps import UPRIGHT, make_ideal_prediction

HOOK = np.r_[UPRIGHT, 87 + 30j - 7 * np.exp(1j * np.linspace(0, np.pi, 40)), np.linspace(94 + 30j, 94 + 60j, 60)]
LOOP = resample_complex_polyline(np.array([80 + 140j, 80 + 50j, 115 + 45j, 120 + 80j, 30 + 85j]), 400)


def build_ideal_graph(centerline, visible=slice(None), has_base=True):
    return build_stem_graph(make_ideal_prediction(centerline, visible, has_base), centerline[-1])


@pytest.mark.parametrize("centerline", [UPRIGHT, HOOK], ids=["upright", "hook"])
def test_stem_follows_centerline_from_base_to_tip(centerline):
    stem = build_ideal_graph(centerline).trace_stem()
    assert np.abs(stem.points - resample_complex_polyline(centerline, STEM_POINT_COUNT)).max() < 3


@pytest.mark.xfail(strict=True, reason="the cheapest path turns off where a stem crosses itself")
def test_stem_goes_round_a_loop():
    stem = build_ideal_graph(LOOP).trace_stem()
    assert compute_complex_arc_lengths(stem.points)[-1] == pytest.approx(
        compute_complex_arc_lengths(LOOP)[-1], rel=0.06
    )


def test_stem_that_ends_before_the_common_base_is_not_verified():
    whole, partial = build_ideal_graph(UPRIGHT), build_ideal_graph(UPRIGHT, slice(100, None))
    assert list(verify_stems({0: whole, 1: partial, 2: whole, 3: whole}, 5)) == [0, 2, 3]


def test_stems_that_never_reach_a_base_are_not_verified():
    assert verify_stems(dict.fromkeys(range(3), build_ideal_graph(UPRIGHT, has_base=False)), 5) == {}


def test_frames_around_a_trace_that_contradicts_the_other_stems_have_none():
    whole, elsewhere = build_ideal_graph(UPRIGHT), build_ideal_graph(np.linspace(20 + 100j, UPRIGHT[-1], 200))
    stems = compute_stems({0: whole, 3: whole, 6: whole, 9: elsewhere}, np.full(10, UPRIGHT[-1]), 5)
    assert np.isnan(stems[:, 0]).tolist() == [False] * 8 + [True] * 2


def test_stem_that_leaves_the_frame_may_slide_along_the_border():
    graphs = {
        frame: build_ideal_graph(np.linspace(x + 159j, 80 + 30j, 200), has_base=False)
        for frame, x in enumerate([80, 80, 80, 90, 100])
    }
    assert [stem[0].real for stem in verify_stems(graphs, 3).values()] == pytest.approx([80, 80, 80, 90, 100], abs=3)


def test_filled_stem_ends_at_tip_and_is_empty_where_tip_is_lost_or_far():
    stem = resample_complex_polyline(UPRIGHT, STEM_POINT_COUNT)
    filled = fill_stems({0: stem}, stem[-1] + np.array([0, 8, np.nan, 70]), 5)
    assert filled[0] == pytest.approx(stem)
    assert filled[1, [0, -1]] == pytest.approx([stem[0], stem[-1] + 8])
    assert np.isnan(filled[2:]).all()


@pytest.mark.parametrize(
    "plant",
    [
        SyntheticPlant(320 + 380j, seed=3, growth=0.5),
        SyntheticPlant(320 + 380j, kind="seedling", length=140, seed=1),
        SyntheticPlant(220 + 300j, kind="bare", radius=6, length=160, lean_deg=90, sway_deg=0, bend_deg=-2.5),
    ],
    ids=["swaying", "seedling", "bending up"],
)
def test_stem_is_tracked_to_base_in_every_frame(plant):
    scene, frames = ShootScene((plant,)), range(36)
    tip = scene.compute_tip(0, 0)
    curves = run_default_apex_tracker(
        ArrayFrames([scene.render_frame(frame) for frame in frames]), [Point(tip.real, tip.imag)]
    ).curves
    lines = (curves.x_px + 1j * curves.y_px).to_numpy().reshape(len(frames), STEM_POINT_COUNT)
    assert np.abs(lines[:, 0] - plant.base).max() < plant.length / 12
    for frame in frames:
        expected = resample_complex_polyline(scene.compute_centerline(0, frame), 400)
        assert np.abs(lines[frame, :, None] - expected).min(1).mean() < 2

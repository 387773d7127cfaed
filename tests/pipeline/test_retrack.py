import numpy as np
import pytest
from pytest import approx

from plantweb.corrections import Keyframe
from plantweb.media.array_frames import ArrayFrames
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point
from plantweb.pipeline.retrack import track_from_correction
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant


def render_spots(*x_positions):
    """Return frames with a bright spot in row 60 for each of `x_positions`, which give its column by frame."""
    x, y = np.meshgrid(np.arange(200), np.arange(120))
    squared_distances = (x - np.array(x_positions)[..., None, None]) ** 2 + (y - 60) ** 2
    images = 200 * np.exp(-squared_distances / 30).max(axis=0) + 20
    return ArrayFrames(np.stack([images] * 3, axis=-1).astype(np.uint8))


@pytest.mark.parametrize("method", ["klt", "block"])
def test_published_method_joins_tracks_of_neighboring_keyframes(method):
    x_positions = 40 + np.arange(20)
    setup = Setup(method=method, keyframes=((Point(43, 60, 3), Point(55, 60, 15)),), target_kinds=("point",))
    tracking = track_from_correction(render_spots(x_positions), setup, Keyframe(1, 9, 49, 60, 3, 15))
    assert tracking.table.frame.tolist() == list(range(3, 16)) and set(tracking.table.track) == {1}
    assert tracking.table.x_px.to_numpy() == approx(x_positions[3:16], abs=0.5)
    assert tracking.camera.shape == (20, 2, 3) and not tracking.findings


def test_published_method_warns_if_tracks_of_keyframes_do_not_meet():
    frames, setup = render_spots([40] * 20, [140] * 20), Setup(method="klt", keyframes=((Point(40, 60, 4),),))
    tracking = track_from_correction(frames, setup, Keyframe(1, 12, 140, 60, 4, 19))
    assert tracking.table.x_px.tolist() == approx([40] * 5 + [140] * 11, abs=0.5)
    assert [finding.frame_ranges for finding in tracking.findings] == [((5, 11),)]


@pytest.mark.parametrize(("first", "frame", "last"), [(6, 12, 20), (6, 7, 8), (28, 29, 29)])
def test_default_method_tracks_only_span_through_keyframes(first, frame, last):
    scene = ShootScene((SyntheticPlant(320 + 380j, sway_deg=15, period=40, seed=2),))
    tips = np.array([scene.compute_tip(0, index) for index in range(30)])
    neighbors = tuple(Point(tips[index].real, tips[index].imag, index) for index in {first, last} - {frame})
    setup = Setup(keyframes=(neighbors,), target_kinds=("apex",), fixed_point=Point(5, 5, 0))
    keyframe = Keyframe(1, frame, tips[frame].real, tips[frame].imag, first, last)
    table = track_from_correction(ArrayFrames(list(map(scene.render_frame, range(30)))), setup, keyframe).table
    assert table.frame.tolist() == list(range(first, last + 1))
    assert np.abs(table.x_px + 1j * table.y_px - tips[first : last + 1]).max() < 4

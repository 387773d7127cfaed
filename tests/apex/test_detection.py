import av
import numpy as np
import pytest

from plantweb.apex.detection import detect_moving_tips
from plantweb.media.array_frames import ArrayFrames
from plantweb.media.end_card import find_end_card
from plantweb.media.video.container import VideoFile
from plantweb.media.video.reader import VideoFrames
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant


def compute_errors_px(scene, points):
    return [
        abs(complex(point.x, point.y) - scene.compute_tip(plant_index, point.frame))
        for plant_index, point in enumerate(points)
    ]


@pytest.mark.parametrize("zoom", [1, 2.5])
def test_detect_moving_tips_returns_tips_in_order_and_ignores_distractors(zoom):
    kinds = "flowering", "seedling", "bare"
    plants = (
        SyntheticPlant(190 + 170 * plant_index + 380j, sway_deg=14, kind=kind, seed=plant_index + 2)
        for plant_index, kind in enumerate(kinds)
    )
    scene = ShootScene(tuple(plants), zoom)
    points = detect_moving_tips(ArrayFrames([scene.render_frame(frame) for frame in range(34)]))
    assert len(points) == 3
    assert max(compute_errors_px(scene, points)) < 8 * zoom


def test_detect_moving_tips_finds_late_emerging_shoot():
    empty, scene = ShootScene(()), ShootScene((SyntheticPlant(320 + 380j, seed=3),))
    [point] = detect_moving_tips(
        ArrayFrames([(scene if frame > 12 else empty).render_frame(frame) for frame in range(40)])
    )
    assert compute_errors_px(scene, [point])[0] < 8


@pytest.mark.parametrize("frame_count", [1, 12])
def test_detect_moving_tips_finds_nothing_in_static_video(frame_count):
    assert (
        detect_moving_tips(ArrayFrames([ShootScene((SyntheticPlant(320 + 380j),)).render_frame(0)] * frame_count)) == []
    )
    assert detect_moving_tips(ArrayFrames([np.zeros((30, 40, 3), np.uint8)] * frame_count)) == []


def test_detect_moving_tips_skips_initial_dark_frames():
    scene = ShootScene((SyntheticPlant(320 + 380j, seed=3),))
    [point] = detect_moving_tips(
        ArrayFrames([scene.render_frame(frame) // (60 if frame < 30 else 1) for frame in range(50)])
    )
    assert point.frame == 30
    assert compute_errors_px(scene, [point])[0] < 8


def test_detect_moving_tips_reads_only_intra_frames_of_long_video(tmp_path, monkeypatch):
    scene = ShootScene((SyntheticPlant(320 + 380j, seed=3),))
    images = [av.VideoFrame.from_ndarray(scene.render_frame(frame), "rgb24") for frame in range(20)]
    with av.open(tmp_path / "long.mp4", "w") as container:
        stream = container.add_stream("libx264", options={"g": "10", "preset": "ultrafast"})
        stream.cctx.width, stream.cctx.height = images[0].width, images[0].height
        for index in range(200):
            images[index // 10].pts = index
            container.mux(stream.encode(images[index // 10]))
        container.mux(stream.encode())
    frames, spans = VideoFrames(VideoFile(tmp_path / "long.mp4", "mov")), []
    find_end_card(frames)
    read = frames.read
    monkeypatch.setattr(frames, "read", lambda start, stop: spans.append((start, stop)) or read(start, stop))
    [point] = detect_moving_tips(frames)
    assert abs(complex(point.x, point.y) - scene.compute_tip(0, point.frame // 10)) < 8
    assert frames.list_intra_frames() == list(range(0, 200, 10))
    assert all(stop == start + 1 and (start % 10 == 0 or start == 199) for start, stop in spans)

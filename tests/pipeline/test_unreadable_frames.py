import av
import cv2
import numpy as np
import pytest

from plantweb.errors import InputError
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point
from plantweb.pipeline.track import track_input

FRAME_COUNT, DAMAGED_FRAME, RISE_PX = 12, 5, 4


def draw_shoot(step):
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 25, (240, 320)), (0, 0), 2)
    image = np.clip(42 + np.dstack([texture] * 3), 0, 255).astype(np.uint8)
    tip = 120, 170 - RISE_PX * step
    cv2.line(image, (120, 230), tip, (120, 190, 90), 3, cv2.LINE_AA)
    return cv2.circle(image, tip, 6, (140, 220, 100), -1, cv2.LINE_AA)


def write_damaged_photos(directory):
    directory.mkdir()
    for step in range(FRAME_COUNT):
        data = cv2.imencode(".jpg", draw_shoot(step))[1].tobytes()
        (directory / f"{step}.jpg").write_bytes(data[:900] if step == DAMAGED_FRAME else data)
    return directory


def write_damaged_video(path):
    with av.open(str(path), "w", "avi") as container:
        stream = container.add_stream("mjpeg", rate=10, width=320, height=240, pix_fmt="yuvj420p")
        for step in range(FRAME_COUNT):
            for packet in stream.encode(av.VideoFrame.from_ndarray(draw_shoot(step), format="rgb24")):
                if step == DAMAGED_FRAME:
                    packet.update(bytes(packet.size))
                container.mux(packet)
    return path


@pytest.mark.parametrize("method", ["default", "klt"])
@pytest.mark.parametrize(("write", "name"), [(write_damaged_photos, "5.jpg"), (write_damaged_video, "Frame 5")])
def test_unreadable_frame_costs_only_its_row(write, name, method, tmp_path):
    tracking = track_input(write(tmp_path / "input"), Setup(tips=(Point(120, 170),), method=method))
    table = tracking.table
    assert table.frame[table.status == "lost"].tolist() == [DAMAGED_FRAME] == list(tracking.unreadable)
    assert np.isnan(table.y_px[DAMAGED_FRAME])
    assert (table.y_px + RISE_PX * table.frame).dropna().to_numpy() == pytest.approx(170, abs=3)
    (finding,) = tracking.findings
    assert name in finding.message


def test_tip_in_unreadable_frame_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"Frame 5 \(5\.jpg\) is damaged"):
        track_input(write_damaged_photos(tmp_path / "input"), Setup(tips=(Point(120, 150, DAMAGED_FRAME),)))

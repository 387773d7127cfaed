import threading

import av
import numpy as np
import pytest

from plantweb.media import open_frames
from plantweb.media.video import reader

FRAME_COUNT = 40
B_FRAMES = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}
OPEN_GOP = {"x264-params": "keyint=10:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}
ENCODER_SETTINGS = {
    "b-frames.mp4": {"options": B_FRAMES},
    "b-frames.MOV": {"options": B_FRAMES},
    "b-frames.mkv": {"options": B_FRAMES},
    "b-frames.avi": {"options": B_FRAMES},
    "open-gop.mp4": {"options": OPEN_GOP},
    "open-gop.mkv": {"options": OPEN_GOP},
    "open-gop.avi": {"options": OPEN_GOP},
    "intra-refresh.mp4": {"options": {"x264-params": "keyint=8:intra-refresh=1:bframes=0"}},
    "edit-list.mp4": {"options": B_FRAMES, "times": range(-15, FRAME_COUNT - 15)},
    "fragments.mp4": {"options": B_FRAMES, "movflags": "frag_keyframe+empty_moov"},
    "variable-rate.mp4": {"options": B_FRAMES, "times": [index * index for index in range(FRAME_COUNT)]},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=10:bframes=3:b-adapt=0"}},
    "hevc-10-bit.mkv": {"codec": "libx265", "pix_fmt": "yuv420p10le", "options": {"g": "10"}},
    "vp8.webm": {"codec": "libvpx", "options": {"g": "10"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "10", "deadline": "realtime"}},
    "live.webm": {"codec": "libvpx-vp9", "options": {"g": "10", "deadline": "realtime"}, "live": "1"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg4-b-frames.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "dropped-frames.avi": {"codec": "mpeg4", "times": range(0, 3 * FRAME_COUNT, 3)},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
    "raw.avi": {"codec": "rawvideo", "pix_fmt": "bgr24"},
    "animation.GIF": {"codec": "gif", "pix_fmt": "rgb8"},
}


@pytest.mark.parametrize("name", ENCODER_SETTINGS)
def test_frames_match_sequential_decode_in_any_access_order(name, tmp_path, encode_video, generate_images, monkeypatch):
    monkeypatch.setattr(reader, "MAX_REVERSE_BUFFER_FRAMES", 7)
    path = encode_video(tmp_path / name, generate_images(FRAME_COUNT), **ENCODER_SETTINGS[name])
    with av.open(str(path)) as container:
        expected = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)], np.int16)
    assert len(expected) == (25 if name == "edit-list.mp4" else FRAME_COUNT)

    frames = open_frames(path)
    forwards = [frame.rgb() for frame in frames.read()]

    assert (frames.width, frames.height, len(frames), frames.times_s) == (96, 64, len(expected), None)
    assert [np.abs(expected - rgb).mean(axis=(1, 2, 3)).argmin() for rgb in forwards] == list(range(len(expected)))
    assert np.abs(expected - forwards).mean() < 7  # FFmpeg interpolates 10-bit chroma, of which the texture has much
    all_indices = range(len(expected))
    for actual, indices in [
        ([frames[index] for index in all_indices], all_indices),
        (list(frames.read(9, 23)), range(9, 23)),
        (list(frames.read_backwards(len(expected) - 1)), all_indices[::-1]),
        (list(frames.read_backwards(22, 9)), range(22, 8, -1)),
    ]:
        assert [frame.index for frame in actual] == list(indices)
        assert all(np.array_equal(frame.rgb(), forwards[frame.index]) for frame in actual)


def test_video_may_start_inside_gop(tmp_path, encode_video, generate_images):
    complete_path = encode_video(tmp_path / "whole.mkv", generate_images(FRAME_COUNT), options=OPEN_GOP)
    with av.open(str(complete_path)) as source, av.open(str(tmp_path / "cut.mkv"), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[5:-1]:
            packet.stream = stream
            cut.mux(packet)
    with av.open(str(tmp_path / "cut.mkv")) as container:
        count = sum(1 for _ in container.decode(video=0))

    frames, original = open_frames(tmp_path / "cut.mkv"), open_frames(complete_path)

    assert len(frames) == count < FRAME_COUNT - 5
    assert all(np.array_equal(frames[-index].rgb(), original[-index].rgb()) for index in range(1, count + 1))


def test_longest_track_is_selected(tmp_path, generate_images):
    with av.open(str(tmp_path / "motion.mp4"), "w") as container:
        streams = [container.add_stream("libx264", rate=25, width=side, height=side) for side in (128, 64)]
        for stream, count in zip(streams, (1, 6), strict=True):
            for image in generate_images(count, stream.cctx.width, stream.cctx.height):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            container.mux(stream.encode(None))
    frames = open_frames(tmp_path / "motion.mp4")
    assert (frames.width, len(frames), len(list(frames))) == (64, 6, 6)


def test_read_clamps_range_and_indexing_raises(tmp_path, encode_video, generate_images):
    frames = open_frames(encode_video(tmp_path / "clip.mp4", generate_images(5)))
    assert [frame.index for frame in frames.read(3, 99)] == [3, 4]
    assert list(frames.read(5)) == []
    with pytest.raises(IndexError):
        frames[5]


@pytest.mark.parametrize("backwards", [False, True])
def test_closing_reader_stops_its_thread(backwards, tmp_path, encode_video, generate_images):
    frames = open_frames(encode_video(tmp_path / "clip.mp4", generate_images(200)))
    before = set(threading.enumerate())
    reader = frames.read_backwards(199) if backwards else frames.read()
    next(reader)
    started = set(threading.enumerate()) - before
    reader.close()
    assert started
    assert not any(thread.is_alive() for thread in started)

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from plantweb.errors import InputError
from plantweb.media.video.cadence import detect_capture_sequence
from plantweb.media.video.signatures import probe_video_file

FRAME_COUNT = 30
B_FRAMES = {"x264-params": "keyint=8:bframes=3:b-adapt=0:scenecut=0"}
HEVC = {"codec": "libx265", "options": {"x265-params": "keyint=8:bframes=3:b-adapt=0"}}
MPEG2 = {"codec": "mpeg2video", "options": {"bf": "2", "g": "9", "qmax": "3"}}
ENCODER_SETTINGS = {
    "a.ts": {"options": B_FRAMES},
    "a.m2ts": {"options": B_FRAMES},
    "interlaced.mts": {"options": {"x264-params": "keyint=8:bframes=2:b-adapt=0:interlaced=1:open-gop=1"}},
    "hevc.ts": HEVC,
    "mpeg2.ts": MPEG2,
    "a.mpg": MPEG2,
    "a.vob": MPEG2,
    "a.h264": {"options": B_FRAMES},
    "a.hevc": HEVC,
    "a.mjpeg": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "a.wmv": {"codec": "wmv2", "options": {"g": "8"}},
    "a.flv": {"options": B_FRAMES},
    "sorenson.flv": {"codec": "flv", "options": {"g": "8"}},
}


def assert_shows_images(frames, images):
    forwards = [frame.rgb() for frame in frames]
    expected = np.array(images, np.int16)
    assert [np.abs(expected - rgb).mean(axis=(1, 2, 3)).argmin() for rgb in forwards] == list(range(len(images)))
    for frame in [*(frames[index] for index in range(len(images))), *frames.read_backwards(len(images) - 1)]:
        assert np.array_equal(frame.rgb(), forwards[frame.index])
        assert not frame.is_corrupt


@pytest.mark.parametrize("name", ENCODER_SETTINGS)
def test_stream_formats_match_in_any_access_order(name, tmp_path, encode_video, generate_images, open_video):
    images = generate_images(FRAME_COUNT)
    path = encode_video(tmp_path / name, images, **ENCODER_SETTINGS[name])
    frames = open_video(path.rename(tmp_path / "without-suffix"))
    assert_shows_images(frames, images)
    assert detect_capture_sequence(frames) is None


@pytest.mark.parametrize("name", ["a.ts", "a.m2ts", "a.mjpeg", "a.wmv", "a.flv"])
def test_truncated_stream_is_rejected(name, tmp_path, encode_video, generate_images, open_video):
    path = encode_video(tmp_path / name, generate_images(FRAME_COUNT), **ENCODER_SETTINGS[name])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 1])
    with pytest.raises(InputError, match="cut short"):
        open_video(path)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("first_timestamp", [0, -2])
def test_b_frames_remuxed_without_display_times(
    suffix, first_timestamp, tmp_path, encode_video, generate_images, open_video
):
    images = generate_images(FRAME_COUNT)
    source_path, path = encode_video(tmp_path / "a.mp4", images, options=B_FRAMES), tmp_path / f"b.{suffix}"
    with av.open(str(source_path)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for timestamp, packet in enumerate(list(source.demux())[:-1], first_timestamp):
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 25), 1
            packet.pts = packet.dts = timestamp
            target.mux(packet)
    assert_shows_images(open_video(path), images)


def test_palette_applies_after_seek(tmp_path, encode_video, open_video):
    rng = np.random.default_rng(0)
    palette = np.insert(rng.integers(0, 256, (256, 3), np.uint8), 0, 255, axis=1)
    indices = rng.integers(0, 256, (12, 32, 32), np.uint8)
    images = [av.VideoFrame.from_ndarray((plane, palette), format="pal8") for plane in indices]
    frames = open_video(encode_video(tmp_path / "a.avi", images, "rawvideo", "pal8"))
    for index in (0, 7, 11):
        assert np.array_equal(frames[index].rgb(), palette[indices[index], 1:])


@pytest.mark.parametrize("size_error", [8, 100_000, -8])
def test_avi_with_wrong_riff_size(size_error, tmp_path, encode_video, generate_images, open_video):
    path = encode_video(tmp_path / "a.avi", generate_images(10), "mjpeg", "yuvj420p")
    data = path.read_bytes()
    path.write_bytes(data := b"RIFF" + (len(data) - 8 + size_error).to_bytes(4, "little") + data[8:])
    assert_shows_images(open_video(path), generate_images(10))
    path.write_bytes(data[:-2000])
    with pytest.raises(InputError, match="cut short"):
        open_video(path)


def test_photo_with_embedded_images_is_not_a_video(tmp_path, generate_images):
    first, *others = map(Image.fromarray, generate_images(3))
    first.save(path := tmp_path / "a.jpg", "MPO", save_all=True, append_images=others)
    assert probe_video_file(path) is None


def test_select_reorders_frames(tmp_path, encode_video, generate_images, open_video):
    frames = open_video(encode_video(tmp_path / "a.mp4", generate_images(FRAME_COUNT), options=B_FRAMES))
    source_indices = [3, 4, 20, 1, 1, 29, 10]
    view = frames.select(source_indices)
    assert [frame.index for frame in view] == list(range(7))
    for frame in [*view, *view.read_backwards(6)]:
        assert np.array_equal(frame.rgb(), frames[source_indices[frame.index]].rgb())

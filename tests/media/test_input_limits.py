import io
import mmap
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager
from fractions import Fraction

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from plantweb.errors import InputError
from plantweb.limits import LimitError
from plantweb.media import open_frames
from plantweb.media.images import sources
from plantweb.media.images.sources import scan_zip
from plantweb.media.video import packet_reader

pillow_heif.register_heif_opener()

CODECS = [
    ("libx264", "h264", "yuv420p", ".mp4"),
    ("libx265", "hevc", "yuv420p", ".mp4"),
    ("libvpx-vp9", "vp9", "yuv420p", ".webm"),
    ("mjpeg", "mjpeg", "yuvj420p", ".avi"),
]
FAST_ENCODER_OPTIONS = {
    "libx264": {"preset": "ultrafast"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:bframes=0:repeat-headers=1"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"},
}


@contextmanager
def assert_low_peak_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()


def write_spliced_video(directory, codec, sizes):
    """Write one frame of each size to a video whose header declares the first size."""
    encoder, name, pix_fmt, suffix = codec
    with av.open(str(path := directory / f"clip{suffix}"), "w") as container:
        stream = container.add_mux_stream(name, rate=25, width=sizes[0][0], height=sizes[0][1])
        for index, (width, height) in enumerate(sizes):
            context = av.CodecContext.create(encoder, "w")
            context.width, context.height, context.pix_fmt = width, height, pix_fmt
            context.time_base, context.options = Fraction(1, 25), FAST_ENCODER_OPTIONS.get(encoder, {})
            frame = av.VideoFrame.from_ndarray(np.zeros((height, width), np.uint8), "gray").reformat(format=pix_fmt)
            (packet,) = context.encode(frame) + context.encode(None)
            packet.stream, packet.pts, packet.dts, packet.time_base = stream, index, index, Fraction(1, 25)
            container.mux(packet)
    return path


def write_zip(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def encode_image(size=(48, 32), image_format="PNG", **options):
    Image.new("RGB", size, "grey").save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def create_png_declaring_size(width, height):
    """Return a small PNG whose header declares this size."""
    data = encode_image()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("name", "limit", "message"), [("VIDEO_PIXELS", 96 * 64, "96 x 64"), ("FRAMES", 5, "4 frames")]
)
@pytest.mark.parametrize("settings", [(".mp4",), (".mkv",), (".avi", "mpeg4"), (".gif", "gif", "rgb8")])
def test_open_frames_accepts_video_up_to_each_limit(
    name, limit, message, settings, tmp_path, encode_video, generate_images, monkeypatch
):
    path = encode_video(tmp_path / f"clip{settings[0]}", generate_images(5), *settings[1:])
    monkeypatch.setenv(f"PLANTWEB_MAX_{name}", str(limit))
    assert len(list(open_frames(path))) == 5
    monkeypatch.setenv(f"PLANTWEB_MAX_{name}", str(limit - 1))
    with pytest.raises(LimitError, match=f"{message}.* raise PLANTWEB_MAX_{name}"):
        open_frames(path)


@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec[1])
def test_decoder_rejects_frame_far_above_pixel_limit(codec, tmp_path, monkeypatch):
    small, large = (64, 64), (2048, 1200)
    monkeypatch.setenv("PLANTWEB_MAX_VIDEO_PIXELS", "100k")
    with pytest.raises(LimitError, match="PLANTWEB_MAX_VIDEO_PIXELS"):
        open_frames(write_spliced_video(tmp_path, codec, [large]))
    frames = open_frames(write_spliced_video(tmp_path, codec, [small, small, large, small]))
    with pytest.raises(LimitError, match="PLANTWEB_MAX_VIDEO_PIXELS"):
        list(frames)
    monkeypatch.setattr(packet_reader, "check_video_size", lambda *_: None)
    with pytest.raises(InputError):
        frames[2].rgb()


def test_open_frames_rejects_declared_frame_count_before_opening_mp4(
    tmp_path, encode_video, generate_images, monkeypatch
):
    data = bytearray(encode_video(tmp_path / "clip.mp4", generate_images(2)).read_bytes())
    struct.pack_into(">II", data, data.index(b"stsz") + 8, 1, 80_000_000)
    (tmp_path / "clip.mp4").write_bytes(data)
    monkeypatch.delattr(av, "open")
    with pytest.raises(LimitError, match="limit of 200,000 frames"):
        open_frames(tmp_path / "clip.mp4")


def test_video_may_change_size_within_pixel_limit(tmp_path, monkeypatch):
    path = write_spliced_video(tmp_path, CODECS[0], [(64, 64), (128, 128)])
    assert [frame.rgb().shape for frame in open_frames(path)] == [(64, 64, 3)] * 2
    monkeypatch.setenv("PLANTWEB_MAX_VIDEO_PIXELS", "10k")
    with pytest.raises(LimitError, match="128 x 128"):
        list(open_frames(path))


def test_video_pixel_limit_applies_to_display_size(tmp_path, encode_video, generate_images, monkeypatch):
    path = encode_video(tmp_path / "wide.mp4", generate_images(2), options={"x264-params": "sar=4/1"})
    monkeypatch.setenv("PLANTWEB_MAX_VIDEO_PIXELS", "10k")
    with pytest.raises(LimitError, match="384 x 64"):
        open_frames(path)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "HEIF"])
@pytest.mark.parametrize("in_zip", [False, True])
def test_open_frames_names_later_image_above_pixel_limit(image_format, in_zip, tmp_path, monkeypatch):
    files = {"1.jpg": encode_image(image_format=image_format), "2.jpg": encode_image((64, 64), image_format)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("PLANTWEB_MAX_PIXELS", str(48 * 32))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)  # Pillow's own limit must not apply
    assert open_frames(tmp_path / "1.jpg")[0].rgb().shape == (32, 48, 3)
    with pytest.raises(LimitError, match=r"2\.jpg, at 64 x 64 pixels, .* PLANTWEB_MAX_PIXELS"):
        open_frames(write_zip(tmp_path / "a.zip", files) if in_zip else tmp_path, keep_unreadable=True)


def test_open_frames_enforces_default_pixel_limit_and_decoder_maximum(tmp_path, monkeypatch):
    (path := tmp_path / "scan.png").write_bytes(create_png_declaring_size(20_000, 15_000))
    assert open_frames(path).width == 20_000
    path.write_bytes(create_png_declaring_size(20_000, 15_001))
    with pytest.raises(LimitError, match="limit of 300 megapixels"), assert_low_peak_memory():
        open_frames(path)
    monkeypatch.setenv("PLANTWEB_MAX_PIXELS", "5G")
    assert open_frames(path).height == 15_001
    path.write_bytes(create_png_declaring_size(40_000, 40_000))
    with pytest.raises(LimitError, match="more than can be decoded"):
        open_frames(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(12_000, 9_000), (16_320, 12_240)], ids=["108 megapixels", "200 megapixels"])
def test_open_frames_accepts_jpeg_above_pillows_pixel_limit(size, tmp_path):
    content = bytearray(encode_image(image_format="JPEG"))
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, *size[::-1])
    (path := tmp_path / "scan.jpg").write_bytes(content)
    frames = open_frames(path)
    assert (frames.width, frames.height) == size


def test_open_frames_accepts_png_with_large_text_chunks(tmp_path):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("XML:com.adobe.xmp", "edited " * 400_000, zip=True)
    metadata.add_itxt("history", "edited " * 1_200_000)
    (tmp_path / "scan.png").write_bytes(encode_image(pnginfo=metadata))
    assert open_frames(tmp_path / "scan.png")[0].grey()[0, 0] == 128


def test_frame_limit_counts_images_and_tiff_pages(tmp_path, monkeypatch):
    (tmp_path / "1.png").write_bytes(encode_image())
    cv2.imwritemulti(str(tmp_path / "2.tif"), [np.zeros((32, 48), np.uint8)] * 3)
    for path, count in ((tmp_path, 4), (tmp_path / "2.tif", 3)):
        monkeypatch.setenv("PLANTWEB_MAX_FRAMES", str(count))
        assert len(open_frames(path)) == count
        monkeypatch.setenv("PLANTWEB_MAX_FRAMES", str(count - 1))
        with pytest.raises(LimitError, match="PLANTWEB_MAX_FRAMES"):
            open_frames(path, keep_unreadable=True)


def test_open_frames_names_later_tiff_page_above_pixel_limit(tmp_path, monkeypatch):
    cv2.imwritemulti(str(tmp_path / "a.tif"), [np.zeros((side, side), np.uint8) for side in (8, 8, 64)])
    monkeypatch.setenv("PLANTWEB_MAX_PIXELS", "1k")
    with pytest.raises(LimitError, match=r"a\.tif \(page 3\), at 64 x 64"):
        open_frames(tmp_path / "a.tif")


def test_file_size_limit_applies_to_each_image(tmp_path, monkeypatch):
    (tmp_path / "1.png").write_bytes(content := encode_image())
    monkeypatch.setenv("PLANTWEB_MAX_FILE_BYTES", str(len(content)))
    assert len(open_frames(tmp_path)) == 1
    monkeypatch.setenv("PLANTWEB_MAX_FILE_BYTES", str(len(content) - 1))
    for path in (tmp_path, tmp_path / "1.png"):
        with pytest.raises(LimitError, match="PLANTWEB_MAX_FILE_BYTES"):
            open_frames(path, keep_unreadable=True)


@pytest.mark.parametrize(("name", "limit"), [("ZIP_ENTRIES", 3), ("FRAMES", 3), ("ZIP_BYTES", 3 * len(encode_image()))])
def test_open_frames_accepts_zip_up_to_each_limit(name, limit, tmp_path, monkeypatch):
    path = write_zip(tmp_path / "a.zip", {f"{index}.png": encode_image() for index in range(3)})
    monkeypatch.setenv(f"PLANTWEB_MAX_{name}", str(limit))
    assert len(open_frames(path)) == 3
    monkeypatch.setenv(f"PLANTWEB_MAX_{name}", str(limit - 1))
    with pytest.raises(LimitError, match=f"PLANTWEB_MAX_{name}"):
        open_frames(path)


def test_zip_entry_limit_ignores_declared_count(tmp_path, monkeypatch):
    data = write_zip(tmp_path / "a.zip", {"1.png": encode_image()}).read_bytes()
    start, end = data.index(b"PK\1\2"), data.index(b"PK\5\6")
    entries = data[start:end] * 50_000
    end_record = data[end : end + 12] + struct.pack("<I", len(entries)) + data[end + 16 :]
    (tmp_path / "a.zip").write_bytes(data[:start] + entries + end_record)
    monkeypatch.setenv("PLANTWEB_MAX_ZIP_ENTRIES", "10k")
    with assert_low_peak_memory(), pytest.raises(LimitError, match="10,000 files"):
        open_frames(tmp_path / "a.zip")


def test_zip_member_extraction_is_bounded(tmp_path, monkeypatch):
    files = {"1.tif": encode_image(image_format="TIFF") + bytes(20 << 20)}
    data = write_zip(path := tmp_path / "a.zip", files).read_bytes()
    monkeypatch.setattr(sources, "MAX_IN_MEMORY_BYTES", 1 << 20)
    with assert_low_peak_memory():
        assert open_frames(path)[0].grey()[0, 0] == 128
        assert isinstance(scan_zip(path).sources[0].read_bytes(), mmap.mmap)
    monkeypatch.setenv("PLANTWEB_MAX_PIXELS", "1M")
    with assert_low_peak_memory(), pytest.raises(LimitError, match=r"What 1\.tif unpacks to"):
        open_frames(path)
    path.write_bytes(data.replace(struct.pack("<I", len(files["1.tif"])), struct.pack("<I", 5000)))
    with assert_low_peak_memory(), pytest.raises(InputError, match="damaged inside the ZIP"):
        open_frames(path)
    with pytest.raises(InputError, match="packed in a way"):
        open_frames(write_zip(path, {"1.png": encode_image()}, zipfile.ZIP_BZIP2))

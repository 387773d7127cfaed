from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from plantweb.media import open_frames

LOSSLESS = {"qp": "0"}


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frame_applies_display_matrix(degrees, mirrored, tmp_path, encode_video, generate_images):
    stored = open_frames(encode_video(tmp_path / "plain.mp4", generate_images(1)))[0].rgb()
    path = encode_video(
        tmp_path / "turned.mp4", generate_images(1), prepare=lambda s: s.set_display_rotation(degrees, mirrored)
    )
    expected = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]

    frames = open_frames(path)

    assert (frames.height, frames.width) == expected.shape[:2]
    assert np.array_equal(frames[0].rgb(), expected)
    assert np.array_equal(frames[0].region(3, 8, 40, 31), expected[8:31, 3:40])
    half = cv2.resize(expected, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(frames[0].rgb(48), half).mean() < 1.5
    assert cv2.absdiff(frames[0].grey(48), cv2.cvtColor(half, cv2.COLOR_RGB2GRAY)).mean() < 1.5


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le", "yuv411p", "gray"])
def test_region_equals_slice_of_full_frame_at_odd_sizes(pix_fmt, tmp_path, encode_video, generate_images):
    path = encode_video(tmp_path / "odd.mkv", generate_images(1, 97, 63), "ffv1", pix_fmt)
    frame = open_frames(path)[0]
    full_image = frame.rgb()
    assert full_image.shape == (63, 97, 3)
    rng = np.random.default_rng(1)
    for _ in range(100):
        (left, right), (top, bottom) = np.sort(rng.integers(0, 98, 2)), np.sort(rng.integers(0, 64, 2))
        assert np.array_equal(frame.region(left, top, right, bottom), full_image[top:bottom, left:right])


def test_frame_is_stretched_to_square_pixels(tmp_path, encode_video, generate_images):
    def set_aspect_ratio(stream):
        stream.cctx.sample_aspect_ratio = Fraction(4, 3)

    frames = open_frames(encode_video(tmp_path / "wide.mp4", generate_images(1), prepare=set_aspect_ratio))
    assert (frames.width, frames.height) == (128, 64)
    assert frames[0].rgb().shape == (64, 128, 3)


def create_uniform_frame(encode_video, path, signal, weights, bits=8, full_range=False, **tags):
    """Encode the R'G'B' color `signal` (0 to 1) by the reference formulas, and return the decoded frame."""
    red, blue = weights
    luma = np.dot(signal, [red, 1 - red - blue, blue])
    cb, cr = (signal[2] - luma) / (2 - 2 * blue), (signal[0] - luma) / (2 - 2 * red)
    codes = (
        [255 * luma, 128 + 255 * cb, 128 + 255 * cr]
        if full_range
        else [16 + 219 * luma, 128 + 224 * cb, 128 + 224 * cr]
    )
    pix_fmt = "yuv420p" if bits == 8 else "yuv420p10le"
    frame = av.VideoFrame(64, 64, pix_fmt)
    for plane, code in zip(frame.planes, codes, strict=True):
        np.frombuffer(plane, np.uint8 if bits == 8 else np.uint16)[:] = round(code * 2 ** (bits - 8))

    def set_color_tags(stream):
        for name, value in {**tags, "color_range": 2 if full_range else 1}.items():
            setattr(stream.cctx, name, value)
            setattr(frame, name, value)

    return open_frames(encode_video(path, [frame], pix_fmt=pix_fmt, options=LOSSLESS, prepare=set_color_tags))[0]


@pytest.mark.parametrize(("colorspace", "weights"), [(1, (0.2126, 0.0722)), (6, (0.299, 0.114)), (9, (0.2627, 0.0593))])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("bits", [8, 10])
def test_rgb_uses_tagged_matrix_and_range(colorspace, weights, full_range, bits, tmp_path, encode_video):
    leaf = np.array([40, 200, 70])
    frame = create_uniform_frame(
        encode_video, tmp_path / "leaf.mp4", leaf / 255, weights, bits, full_range, colorspace=colorspace
    )
    assert np.abs(frame.rgb() - leaf).max() <= (2 if bits == 8 else 3)


def encode_hlg(nits):
    scene = (nits / 1000) ** (1 / 1.2)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.178833 * np.log(np.abs(12 * scene - 0.284669)) + 0.559911)


def encode_pq(nits):
    power = (nits / 10_000) ** 0.1593018
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


@pytest.mark.parametrize(("transfer", "curve"), [(18, encode_hlg), (16, encode_pq)])
def test_hdr_is_tone_mapped_to_natural_color(transfer, curve, tmp_path, encode_video):
    def create_hdr_frame(nits):
        tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
        return create_uniform_frame(
            encode_video, tmp_path / "hdr.mp4", curve(np.array(nits)), (0.2627, 0.0593), 10, **tags
        )

    leaf = np.array([60, 130, 45])
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    assert np.abs(create_hdr_frame(203 * to_bt2020 @ (leaf / 255) ** 2.2).rgb() - leaf).max() <= 5

    gray_frames = [create_hdr_frame([nits] * 3) for nits in (0, 203, 500, 1000)]
    black, paper, bright, peak = (int(frame.rgb()[0, 0, 1]) for frame in gray_frames)
    assert black == 0 and 200 < paper < bright - 15 and bright < peak - 10 and peak >= 254
    assert all(np.abs(frame.rgb() - frame.grey()[..., None].astype(int)).max() <= 2 for frame in gray_frames)

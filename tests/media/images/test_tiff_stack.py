import numpy as np
import pytest
import tifffile

from plantweb.limits import LimitError
from plantweb.media.images.image_file import read_image_pages
from plantweb.media.images.levels import LevelScaler
from plantweb.media.images.sources import ImageSource

FLAVORS = {"imagej": {"imagej": True}, "ome": {"ome": True}, "tifffile": {}}


def write_stack(path, data, options, **metadata):
    tifffile.imwrite(path, data, photometric="minisblack", metadata=metadata, **options)
    return read_image_pages(ImageSource.from_path(path.name, path))


def decode_to_8_bits(pages):
    return np.array([LevelScaler(pages).decode(page) for page in pages])


@pytest.mark.parametrize(
    ("flavor", "axes"), [("imagej", "TZC"), ("ome", "TZC"), ("ome", "CTZ"), ("ome", "ZCT"), ("tifffile", "ZTC")]
)
def test_channels_are_combined_and_slices_projected(flavor, axes, tmp_path):
    data = np.zeros((5, 2, 3, 8, 8), np.uint8)
    for time in range(5):
        data[time, time % 2, :, time] = np.array([200, 100, 50])[:, None]
    stored = data.transpose(*map("TZC".index, axes), 3, 4)
    pages = write_stack(tmp_path / "a.tif", stored, FLAVORS[flavor], axes=axes + "YX")
    assert np.array_equal(decode_to_8_bits(pages), data.max(axis=1).transpose(0, 2, 3, 1)[..., ::-1])
    assert "3 channels" in pages[0].note
    assert "2 Z slices" in pages[0].note
    assert len(read_image_pages(pages[0].source, raw_pages=True)) == 30


def test_dark_plant_gets_minimum_projection(tmp_path):
    data = np.full((2, 3, 8, 8), 200, np.uint8)
    data[:, 1, 4] = 20
    pages = write_stack(tmp_path / "a.tif", data, FLAVORS["imagej"], axes="TZYX")
    assert np.array_equal(decode_to_8_bits(pages), data.min(axis=1))


@pytest.mark.parametrize("flavor", FLAVORS)
def test_only_z_axis_is_a_series(flavor, tmp_path):
    data = np.arange(5, dtype=np.uint8).repeat(64).reshape(5, 8, 8)
    pages = write_stack(tmp_path / "a.tif", data, FLAVORS[flavor], axes="ZYX")
    assert np.array_equal(decode_to_8_bits(pages), data)
    assert {(page.elapsed_s, page.note) for page in pages} == {(None, "")}


@pytest.mark.parametrize(
    ("flavor", "metadata", "expected_s"),
    [
        ("imagej", {"finterval": 90}, [0, 90, 180]),
        ("imagej", {"finterval": 2, "tunit": "min"}, [0, 120, 240]),
        ("imagej", {"fps": 7}, [None] * 3),
        ("ome", {"TimeIncrement": 0.5, "TimeIncrementUnit": "h"}, [0, 1800, 3600]),
        ("ome", {"Plane": {"DeltaT": [5, 65, 245]}}, [0, 60, 240]),
    ],
)
def test_stated_times_are_read(flavor, metadata, expected_s, tmp_path):
    pages = write_stack(tmp_path / "a.tif", np.zeros((3, 8, 8), np.uint8), FLAVORS[flavor], axes="TYX", **metadata)
    assert [page.elapsed_s for page in pages] == expected_s


@pytest.mark.parametrize("byteorder", "<>")
def test_imagej_stack_with_one_listed_page(byteorder, tmp_path):
    data = np.arange(1000, 7000, 1000, dtype=np.uint16).repeat(64).reshape(6, 8, 8)
    options = {"imagej": True, "truncate": True, "byteorder": byteorder}
    pages = write_stack(tmp_path / "a.tif", data, options, axes="TYX")
    assert np.array_equal([page.decode() for page in pages], data)


@pytest.mark.parametrize(
    ("flavor", "shape", "axes", "message"), [("imagej", (2, 6), "TC", "6 channels"), ("tifffile", (2, 5), "TR", "R .5")]
)
def test_unsupported_axis_is_named(flavor, shape, axes, message, tmp_path):
    with pytest.raises(LimitError, match=message):
        write_stack(tmp_path / "a.tif", np.zeros((*shape, 8, 8), np.uint8), FLAVORS[flavor], axes=axes + "YX")


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("float16", 0, 1),
        ("float32", 0, 255),
        ("float64", -0.002, 0.003),
        ("int8", -128, 127),
        ("int16", -32768, 32767),
        ("int32", 0, 65535),
        ("uint32", 0, 4_000_000_000),
        ("uint16", 0, 1023),
    ],
)
def test_wide_samples_share_one_scale(dtype, black, white, tmp_path):
    levels = np.tile(np.uint8([[0, 51], [0, 102], [0, 255]])[:, None], (1, 8, 4))
    data = (black + levels / 255 * (white - black)).astype(dtype)
    assert np.abs(decode_to_8_bits(write_stack(tmp_path / "a.tif", data, {})) - levels.astype(int)).max() <= 1


@pytest.mark.parametrize("white", [4095, 65535])
def test_16_bit_min_is_white_is_inverted(white, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.uint16([[0, white]]), photometric="miniswhite")
    assert decode_to_8_bits(read_image_pages(ImageSource.from_path(path.name, path))).tolist() == [[[255, 0]]]

import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from PIL.ExifTags import Base

from plantweb.errors import InputError
from plantweb.media import open_frames
from plantweb.media.images.image_file import read_image_pages
from plantweb.media.images.sources import ImageSource


def decode_pages(path):
    return [page.decode() for page in read_image_pages(ImageSource.from_path(path.name, path))]


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *(
            ("RGB", {"compression": compression, "strip_size": 4000})
            for compression in ("raw", "tiff_lzw", "packbits", "jpeg")
        ),
        *((mode, {"compression": "tiff_adobe_deflate"}) for mode in ("L", "P", "RGBA", "CMYK")),
        ("LA", {"compression": "jpeg"}),
        ("YCbCr", {}),
        ("1", {"compression": "group4"}),
        ("I;16B", {}),
        ("RGB", {"big_tiff": True}),
    ],
)
def test_decode_matches_opencv(mode, options, tmp_path, generate_images):
    first, *other_pages = [
        Image.fromarray(image).convert("L" if "16" in mode else mode) for image in generate_images(3)
    ]
    first, *other_pages = [page.convert(mode) for page in (first, *other_pages)]
    first.save(path := tmp_path / "stack.tif", save_all=True, append_images=other_pages, **options)
    _, expected = cv2.imreadmulti(str(path), flags=cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    decoded = decode_pages(path)
    assert len(decoded) == 3 and all(map(np.array_equal, decoded, expected, strict=False))


def test_decode_orients_later_page(tmp_path, generate_images):
    page = Image.fromarray(generate_images(1)[0])
    page.getexif()[Base.Orientation] = 6
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page], tiffinfo={Base.Orientation: 6})
    assert np.array_equal(open_frames(tmp_path / "a.tif")[1].rgb(), ImageOps.exif_transpose(page))


def test_decode_reads_tiled_page_beyond_4_gb(tmp_path):
    """The file is a sparse big-endian BigTIFF, which uses no disk space."""
    with (tmp_path / "stack.tif").open("wb") as file:
        file.write(b"MM\0+" + struct.pack(">HHQ", 8, 0, 16))
        for level, start, next_offset in ((10, 16, 5 << 30), (200, 5 << 30, 0)):
            tags = {256: 32, 257: 32, 258: 8, 259: 1, 262: 1, 322: 32, 323: 32, 324: start + 200, 325: 1024}
            entries = b"".join(struct.pack(">HHQQ", tag, 16, 1, value) for tag, value in tags.items())
            file.seek(start)
            file.write(
                (struct.pack(">Q", 9) + entries + struct.pack(">Q", next_offset)).ljust(200) + bytes([level]) * 1024
            )
    assert [frame.grey().mean() for frame in open_frames(tmp_path / "stack.tif")] == [10, 200]


def test_open_frames_rejects_stack_with_missing_pages(tmp_path):
    Image.new("RGB", (48, 32)).save(path := tmp_path / "stack.tif", description="ImageJ=1.54f\nimages=147\n")
    with pytest.raises(InputError, match="cut short"):
        open_frames(path)
    cv2.imwritemulti(str(path), [np.zeros((8, 8), np.uint8)] * 3)
    content = path.read_bytes()
    with tifffile.TiffFile(path) as tiff:
        last_page_offset = tiff.pages[2].offset
    for length in (last_page_offset, last_page_offset + 1, last_page_offset + 30):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="cut short"):
            open_frames(path)


@pytest.mark.parametrize("tile", [None, (16, 16)])
@pytest.mark.parametrize("compression", [None, "lzw", "zstd"])
@pytest.mark.parametrize("byteorder", "<>")
def test_decode_returns_planar_16_bit_samples_as_bgr(tile, compression, byteorder, tmp_path):
    planes = np.random.default_rng(0).integers(0, 65536, (3, 20, 40), np.uint16)
    options = {"tile": tile, "compression": compression, "byteorder": byteorder}
    tifffile.imwrite(path := tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate", **options)
    assert np.array_equal(decode_pages(path)[0], np.dstack(planes[::-1]))


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (np.uint8(55), {"photometric": "miniswhite"}, 200),
        (np.True_, {"photometric": "miniswhite"}, 0),
        (np.uint8(5), {"bitspersample": 4}, 85),
        (np.uint16(100), {"bitspersample": 12}, 1600),
    ],
)
def test_decode_scales_gray_samples(stored, options, expected, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.full((8, 8), stored), **options)
    assert np.array_equal(decode_pages(path)[0], np.full((8, 8), expected))


@pytest.mark.parametrize("photometric", ["rgb", "cielab"], ids=["tifffile", "libtiff"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_decode_orients_tiled_page(photometric, orientation, tmp_path, generate_images):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        for code in (1, orientation):
            tags = [(Base.Orientation, "H", 1, code, False)]
            writer.write(generate_images(1)[0], photometric=photometric, tile=(32, 32), extratags=tags)
    stored, upright = decode_pages(path)
    (image := Image.fromarray(stored)).getexif()[Base.Orientation] = orientation
    assert np.array_equal(upright, ImageOps.exif_transpose(image))


def test_open_frames_skips_thumbnails_and_reads_page_times(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        for hour in (1, 3):
            writer.write(np.full((8, 8), hour, np.uint8), datetime=f"2024:01:01 0{hour}:00:00")
            writer.write(np.zeros((2, 2), np.uint8), subfiletype=tifffile.FILETYPE.REDUCEDIMAGE)
    frames = open_frames(path)
    assert (frames.names, frames.times_s.tolist()) == (["a.tif", "a.tif (page 3)"], [0, 7200])
    assert [frame.grey().mean() for frame in frames] == [1, 3]


def test_decode_parses_only_the_requested_page(tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "a.tif", np.arange(50, dtype=np.uint8).repeat(64).reshape(50, 8, 8))
    with tifffile.TiffFile(path) as tiff:
        last_offset = tiff.pages[-1].offset
    frames, parsed_offsets, initialize = open_frames(path), [], tifffile.TiffPage.__init__

    def record_offset(page, *args, **kwargs):
        initialize(page, *args, **kwargs)
        parsed_offsets.append(page.offset)

    monkeypatch.setattr(tifffile.TiffPage, "__init__", record_offset)
    assert frames[49].grey().mean() == 49
    assert parsed_offsets == [last_offset]


@pytest.mark.parametrize(
    ("tag_name", "value"), [("StripByteCounts", (0, 0)), ("StripOffsets", (8, 60_000)), ("RowsPerStrip", 2)]
)
def test_decode_rejects_page_with_missing_strip(tag_name, value, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.ones((2, 8, 8), np.uint8), compression="lzw", rowsperstrip=4)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[1].tags[tag_name].overwrite(value)
    frames = open_frames(path)
    assert frames[0].grey().mean() == 1
    with pytest.raises(InputError, match=r"a\.tif \(page 2\) is cut short or damaged"):
        frames[1].grey()


def test_decode_rejects_jpeg_strip_above_pixel_limit_before_decoding(tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "a.tif", np.ones((8, 8), np.uint8), compression="jpeg")
    content = bytearray(path.read_bytes())
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, 2000, 2000)
    path.write_bytes(content)
    monkeypatch.setenv("PLANTWEB_MAX_PIXELS", "1M")
    monkeypatch.delattr(tifffile.TiffPage, "asarray")
    with pytest.raises(InputError, match="damaged"):
        decode_pages(path)


def test_open_frames_ignores_other_files_named_in_ome_metadata(tmp_path):
    files = "".join(
        f'<TiffData FirstT="{index}"><UUID FileName="{name}.ome.tif">urn:uuid:{name}</UUID></TiffData>'
        for index, name in enumerate("ab")
    )
    pixels = 'DimensionOrder="XYZCT" Type="uint8" SizeX="8" SizeY="8" SizeZ="1" SizeC="1" SizeT="2"'
    for name, level in (("a", 10), ("b", 200)):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{name}"><Image><Pixels {pixels}>{files}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", np.full((8, 8), level, np.uint8), description=xml, metadata=None)
    assert tifffile.imread(tmp_path / "a.ome.tif").max() == 200
    assert [frame.grey().mean() for frame in open_frames(tmp_path / "a.ome.tif")] == [10]


def test_jpeg_does_not_import_tiff_libraries(tmp_path):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "a.jpg")
    script = (
        "import pathlib, sys; from plantweb.media import open_frames; open_frames(pathlib.Path(sys.argv[1]))[0].rgb();"
        "print({'tifffile', 'imagecodecs'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "set()"

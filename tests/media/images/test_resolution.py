"""The scale that an image file states."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import IFD, Base

from plantweb.media import open_frames

PIXELS = np.zeros((20, 30), np.uint8)


def read_resolution(path):
    return open_frames(path).read_stated_resolution(0)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(
    ("dpi", "expected_dpi"),
    [((600, 600), 600), ((150, 150), 150), ((72, 72), None), ((96, 96), None), ((600, 300), None), (None, None)],
)
def test_scanner_resolution_is_read(tmp_path, suffix, dpi, expected_dpi):
    Image.fromarray(PIXELS).save(path := tmp_path / f"scan.{suffix}", **({"dpi": dpi} if dpi else {}))
    resolution = read_resolution(path)
    assert (resolution and resolution.dpi) == pytest.approx(expected_dpi)


@pytest.mark.parametrize("has_exposure", [False, True])
def test_camera_resolution_is_ignored(tmp_path, has_exposure):
    exif = Image.Exif()
    exif.update({Base.XResolution: 300, Base.YResolution: 300, Base.ResolutionUnit: 2})
    if has_exposure:
        exif.get_ifd(IFD.Exif)[Base.ExposureTime] = 0.01
    Image.fromarray(PIXELS).save(path := tmp_path / "photo.jpg", exif=exif)
    assert (read_resolution(path) is None) == has_exposure


@pytest.mark.parametrize(
    ("unit", "pixels_per_unit", "expected_mm_per_px"),
    [
        ("mm", 2.5, 0.4),
        ("cm", 80, 0.125),
        ("micron", 0.1, 0.01),
        ("µm", 0.5, 0.002),
        ("pixel", 1, None),
        ("inch", 72, None),
        (None, 1, None),
    ],
)
def test_imagej_calibration_is_read(tmp_path, unit, pixels_per_unit, expected_mm_per_px):
    metadata = {"unit": unit} if unit else {}
    tifffile.imwrite(
        path := tmp_path / "a.tif", PIXELS, imagej=True, resolution=[pixels_per_unit] * 2, metadata=metadata
    )
    resolution = read_resolution(path)
    assert (resolution and resolution.mm_per_px) == pytest.approx(expected_mm_per_px)

"""Read the physical scale that a scanner or ImageJ has stated in an image file."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import PngImagePlugin
from PIL.ExifTags import Base

from plantweb.media.images.image_file import MALFORMED_FILE_ERRORS, ImagePage, load_exif_tags
from plantweb.media.images.jpeg_header import read_header
from plantweb.model.calibration import MM_PER_INCH, parse_length_mm
from plantweb.model.scale_proposals import StatedResolution
lazy from plantweb.media.images.tiff import read_tiff_tags
lazy from plantweb.media.images.tiff_axes import parse_imagej_description

# Lower values are those of screens: 72, 96, 120 and 144 dpi.
_MIN_SCANNER_DPI, _MAX_SCANNER_DPI = 149, 20_000
_MAX_PIXEL_ASPECT_DEVIATION = 0.01
_CAMERA_TAGS = Base.ExposureTime, Base.FNumber, Base.FocalLength, Base.ISOSpeedRatings
_RESOLUTION_TAGS = Base.XResolution, Base.YResolution
_MM_PER_RESOLUTION_UNIT = {2: MM_PER_INCH, 3: 10.0}  # TIFF 6.0, ResolutionUnit; 1 means that there is none
_DEFAULT_RESOLUTION_UNIT = 2


def read_stated_resolution(page: ImagePage) -> StatedResolution | None:
    """Return the scale in the metadata of the file of `page`, or None if it is absent, malformed or a camera's."""
    with suppress(*MALFORMED_FILE_ERRORS), page.source.open_seekable() as file:
        if page.format == "tiff":
            tags = (*_CAMERA_TAGS, *_RESOLUTION_TAGS, Base.ResolutionUnit, Base.ImageDescription)
            return _interpret_metadata(read_tiff_tags(file, tags), None)
        if page.format == "jpeg":
            header = read_header(file)
            return _interpret_metadata(load_exif_tags(header.exif), header.dpi)
        if page.format == "png":
            info = PngImagePlugin.PngImageFile(file).info
            return _interpret_metadata(load_exif_tags(info.get("exif")), info.get("dpi"))
    return None


def _interpret_metadata(tags: Mapping[int, Any], dpi: tuple[float, float] | None) -> StatedResolution | None:
    """`tags` are TIFF or EXIF tags, and `dpi` is the (x, y) resolution in the file format's own header."""
    # tifffile gives a rational as (numerator, denominator), and Pillow as a number.
    pixels_per_unit = [
        value[0] / value[1] if isinstance(value := tags.get(tag) or 0, tuple) else float(value)
        for tag in _RESOLUTION_TAGS
    ]
    if (description := str(tags.get(Base.ImageDescription) or "")).startswith("ImageJ="):
        # ImageJ writes µ as an escape sequence. An uncalibrated image has no unit, or one that raises InputError here.
        unit = parse_imagej_description(description)["unit"].replace("\\u00B5", "u")
        unit_mm = parse_length_mm(f"1 {unit or 'pixel'}")
        if unit_mm != MM_PER_INCH:  # in inches, it has usually only passed on the resolution of the original file
            mm_per_px = _compute_pixel_size_mm(unit_mm, *pixels_per_unit)
            return StatedResolution(mm_per_px, "imagej") if mm_per_px else None
    if any(tags.get(tag) for tag in _CAMERA_TAGS):
        return None
    tag_unit_mm = _MM_PER_RESOLUTION_UNIT.get(tags.get(Base.ResolutionUnit) or _DEFAULT_RESOLUTION_UNIT, 0)
    for mm_per_px in (
        _compute_pixel_size_mm(MM_PER_INCH, *(dpi or (0, 0))),
        _compute_pixel_size_mm(tag_unit_mm, *pixels_per_unit),
    ):
        if mm_per_px and _MIN_SCANNER_DPI <= MM_PER_INCH / mm_per_px <= _MAX_SCANNER_DPI:
            return StatedResolution(MM_PER_INCH / round(MM_PER_INCH / mm_per_px, 1), "scanner")
    return None


def _compute_pixel_size_mm(unit_mm: float, x_per_unit: float, y_per_unit: float) -> float | None:
    """Return None unless the pixels are square and have a size."""
    is_square = math.isclose(x_per_unit, y_per_unit, rel_tol=_MAX_PIXEL_ASPECT_DEVIATION)
    return unit_mm / x_per_unit if is_square and 1e-3 < x_per_unit < 1e9 and unit_mm else None

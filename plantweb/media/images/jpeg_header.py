"""Read the size, resolution and EXIF data of a JPEG file (ITU-T T.81, annex B).

Pillow's JPEG parser applies the process-wide `Image.MAX_IMAGE_PIXELS`, which is lower than `get_limits().pixels`.
"""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from plantweb.media.image_transforms import ImageSize

_START_OF_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # all but DHT, JPG and DAC
_STANDALONE_MARKERS = frozenset({0x00, 0x01, 0xFF, *range(0xD0, 0xDA)})  # stuffing, TEM, fill, RSTn, SOI and EOI
_START_OF_SCAN_MARKER = 0xDA
_APP0_MARKER, _APP1_MARKER = 0xE0, 0xE1
_JFIF_HEADER = struct.Struct(">5s2xBHH")  # identifier, density unit, and x and y density
_JFIF_UNITS_PER_INCH = {1: 1.0, 2: 2.54}
_EXIF_PREFIX = b"Exif\0\0"


class JpegHeader(NamedTuple):
    """The image size, resolution and EXIF data of a JPEG file."""

    size: ImageSize  # as stored, before the EXIF orientation is applied
    exif: bytes  # a TIFF structure, or empty
    dpi: tuple[float, float] | None  # (x, y), from the JFIF segment


def read_header(file: IO[bytes]) -> JpegHeader:
    """Parse `file` up to its first scan. Raises ValueError, EOFError or struct.error if it is malformed."""
    size, exif_parts, dpi = None, [], None
    for marker, payload in _read_segments(file):
        if marker in _START_OF_FRAME_MARKERS:
            bit_depth, height, width, component_count = struct.unpack_from(">BHHB", payload)
            if bit_depth != 8 or not 1 <= component_count <= 4:
                raise ValueError(f"unsupported JPEG frame: {component_count} components of {bit_depth} bits")
            size = width, height
        elif marker == _APP0_MARKER and len(payload) >= _JFIF_HEADER.size:
            identifier, unit, x_density, y_density = _JFIF_HEADER.unpack_from(payload)
            if identifier == b"JFIF\0" and (factor := _JFIF_UNITS_PER_INCH.get(unit)):
                dpi = x_density * factor, y_density * factor
        elif marker == _APP1_MARKER and payload.startswith(_EXIF_PREFIX):
            exif_parts.append(payload.removeprefix(_EXIF_PREFIX))
    if size is None:
        raise ValueError("no JPEG frame header precedes the first scan")
    return JpegHeader(size, b"".join(exif_parts), dpi)


def _read_segments(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the marker and payload of each segment before the first scan. Like libjpeg, skip bytes between them."""
    previous_byte = b""
    while byte := file.read(1):
        if previous_byte == b"\xff" and (marker := byte[0]) not in _STANDALONE_MARKERS:
            if marker == _START_OF_SCAN_MARKER:
                return
            length = int.from_bytes(file.read(2))  # includes these two bytes
            yield marker, file.read(max(length - 2, 0))
        previous_byte = byte
    raise EOFError("the JPEG file ends before its first scan")

"""Read the size and EXIF data of a WebP file (RFC 9649).

Pillow's WebP plugin allocates the whole image on opening, before its size can be checked against the limits.
"""

import io
import struct
from typing import IO

from plantweb.errors import InputError
from plantweb.media.image_transforms import ImageSize

_SIZE_MASK = (1 << 14) - 1
_EXIF_FLAG, _ANIMATION_FLAG = 0x08, 0x02


def read_webp_header(file: IO[bytes], size_bytes: int, name: str) -> tuple[ImageSize, bytes]:
    """Return the stored size and the EXIF data, which may be empty. Raises ValueError or struct.error if malformed."""
    _, riff_length, _, chunk_type, chunk_length, payload = struct.unpack("<4sI4s4sI10s", file.read(30))
    if riff_length + 8 > size_bytes:
        raise ValueError(f"the WebP file declares {riff_length + 8} bytes but has {size_bytes}")
    if chunk_type == b"VP8 ":
        width, height = struct.unpack_from("<HH", payload, 6)
        return (width & _SIZE_MASK, height & _SIZE_MASK), b""
    if chunk_type == b"VP8L":
        bits = int.from_bytes(payload[1:5], "little")
        return ((bits & _SIZE_MASK) + 1, (bits >> 14 & _SIZE_MASK) + 1), b""
    if chunk_type != b"VP8X":
        raise ValueError(f"unknown first WebP chunk {chunk_type!r}")
    if payload[0] & _ANIMATION_FLAG:  # OpenCV would decode only its first frame
        raise InputError(f"{name} is an animated WebP: convert it to a video, or save each frame as a photo.")
    size = int.from_bytes(payload[4:7], "little") + 1, int.from_bytes(payload[7:10], "little") + 1
    file.seek(20 + chunk_length)
    while payload[0] & _EXIF_FLAG and len(header := file.read(8)) == 8:
        chunk_type, chunk_length = struct.unpack("<4sI", header)
        if chunk_type == b"EXIF":
            return size, file.read(min(chunk_length, size_bytes))
        file.seek(chunk_length + chunk_length % 2, io.SEEK_CUR)
    return size, b""

import io
import struct

import pytest
from PIL import Image

from plantweb.media.images.jpeg_header import read_header


def encode_image(mode="RGB", size=(48, 32), **options):
    Image.new(mode, size).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def create_exif_segment(payload):
    return b"\xff\xe1" + (len(payload) + 8).to_bytes(2) + b"Exif\0\0" + payload


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_read_header_returns_stored_size(mode, progressive):
    assert read_header(io.BytesIO(encode_image(mode, progressive=progressive))) == ((48, 32), b"", None)


def test_read_header_joins_exif_segments_and_skips_thumbnail_and_padding():
    thumbnail = encode_image(size=(8, 8))
    segments = create_exif_segment(thumbnail) + b"\0junk\xff\0\xff\xff" + create_exif_segment(b"rest")
    content = b"\xff\xd8" + segments + encode_image()[2:]
    assert read_header(io.BytesIO(content)) == ((48, 32), thumbnail + b"rest", None)


def test_read_header_rejects_truncated_header():
    content = encode_image()
    for length in range(content.index(b"\xff\xda") + 2):
        with pytest.raises((EOFError, struct.error)):
            read_header(io.BytesIO(content[:length]))


def test_read_header_rejects_missing_or_unsupported_frame():
    content = encode_image()
    with pytest.raises(ValueError, match="no JPEG frame header"):
        read_header(io.BytesIO(content.replace(b"\xff\xc0", b"\xff\xfe")))
    with pytest.raises(ValueError, match="3 components of 12 bits"):
        read_header(io.BytesIO(content.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc0\0\x11\x0c")))

"""Recognize a video file by its content, including the streams that have no container signature."""

import io
import mmap
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from plantweb.media.file_types import detect_image_format, detect_video_format
from plantweb.media.images.jpeg_header import read_header
from plantweb.media.video.container import VideoFile, find_transport_packet_size

PROBE_BYTES = 4096
_MJPEG_SUFFIXES = ".mjpeg", ".mjpg"
# Annex B: a start code, then the header of a parameter set, a delimiter or an SEI message.
_HEVC_START_PATTERN = re.compile(rb"\0{2,4}\x01[\x40\x42\x46\x4e]\x01")
_H264_START_PATTERN = re.compile(rb"\0{2,4}\x01[\x27\x47\x67\x09\x06]")
_NEXT_JPEG_PATTERN = re.compile(rb"[\0\xff\r\n]{0,4096}?(\xff\xd8\xff)")
_MULTI_PICTURE_SEGMENT_PATTERN = re.compile(rb"\xff\xe2..MPF\0", re.DOTALL)


def probe_video_file(path: Path) -> VideoFile | None:
    """Return `path` with its container format, or None if it is not a supported video. May raise OSError."""
    with path.open("rb") as file:
        header = file.read(PROBE_BYTES)
        if image_format := detect_image_format(header):
            # The suffix identifies a stream that is very short, or damaged near its start.
            is_stream = image_format == "jpeg" and (path.suffix.lower() in _MJPEG_SUFFIXES or _is_jpeg_stream(file))
            return VideoFile(path, "mjpeg") if is_stream else None
    if container_format := detect_video_format(header):
        return VideoFile(path, container_format)
    if find_transport_packet_size(header):
        return VideoFile(path, "mpegts")
    if _HEVC_START_PATTERN.match(header):
        return VideoFile(path, "hevc")
    return VideoFile(path, "h264") if _H264_START_PATTERN.match(header) else None


def _is_jpeg_stream(file: IO[bytes]) -> bool:
    """Return whether two more JPEG images of the same size follow the first.

    A photo may be followed by a preview, a gain map or a depth map, and declares those in a multi-picture segment.
    """
    with (
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        suppress(ValueError, EOFError, struct.error),
    ):
        size = read_header(cast("IO[bytes]", data)).size
        if _MULTI_PICTURE_SEGMENT_PATTERN.search(data[: data.tell()]):
            return False
        for _ in range(2):
            end_offset = data.find(b"\xff\xd9", data.tell()) + 2
            match = _NEXT_JPEG_PATTERN.match(data[end_offset : end_offset + 2 * PROBE_BYTES])
            if end_offset < 2 or not match:
                return False
            data.seek(end_offset + match.start(1), io.SEEK_SET)
            if read_header(cast("IO[bytes]", data)).size != size:
                return False
        return True
    return False

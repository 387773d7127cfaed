"""Open a video container safely, and detect truncation."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from plantweb.limits import get_limits

_MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"
_ASF_DATA_HEADER_BYTES = 50
_TRANSPORT_SYNC_OFFSETS = {188: 0, 192: 4, 204: 0}  # by packet size: AVCHD puts a 4-byte timestamp before each
_TRANSPORT_PROBE_PACKETS = 5
_PADDING_PIXELS = 2_000_000  # FFmpeg also counts a frame's margins and scratch rows


def get_decoder_options() -> dict[str, str]:
    """Return options that make a decoder fail before it allocates an oversized frame, whatever the header declares."""
    return {"max_pixels": str(min(get_limits().video_pixels + _PADDING_PIXELS, 2**31 - 1))}


@dataclass(frozen=True)
class VideoFile:
    """A video's path, and FFmpeg's name for its container format."""

    path: Path
    format: str

    def open(self) -> InputContainer:
        """Open the container. FFmpeg may use no other format or protocol."""
        # If FFmpeg probes the format, it reads text as a playlist and opens the files or URLs in it.
        whitelists = {"format_whitelist": self.format, "protocol_whitelist": "file"}
        # Opening decodes the first frame, so it needs the decoder options.
        return av.open(self.path, "r", self.format, get_decoder_options(), whitelists)

    def is_complete(self) -> bool:
        """Return whether the file has its declared length. FFmpeg reads a truncated file without an error."""
        checks = {
            "mov": _is_complete_mp4,
            "matroska": _is_complete_matroska,
            "avi": _is_complete_avi,
            "gif": _is_complete_gif,
            "mpegts": _is_complete_transport_stream,
            "mjpeg": _is_complete_jpeg_stream,
            "asf": _is_complete_asf,
            "flv": _is_complete_flv,
        }
        if self.format not in checks:  # program streams and raw H.264 or HEVC declare no length
            return True
        with self.path.open("rb") as file:
            return checks[self.format](file, file.seek(0, os.SEEK_END))

    def read_declared_frame_count(self) -> int:
        """Return the frame count of an MP4's longest video track, or 0 for other formats.

        FFmpeg allocates memory for each declared frame on opening, so the limit must be checked first.
        """
        if self.format != "mov":
            return 0
        counts = [0]
        with self.path.open("rb") as file:
            for track in _find_mp4_boxes(file, 0, file.seek(0, os.SEEK_END), b"moov", b"trak", b"mdia"):
                if any(_read_at(file, start + 8, 4) == b"vide" for start, _ in _find_mp4_boxes(file, *track, b"hdlr")):
                    size_tables = _find_mp4_boxes(file, *track, b"minf", b"stbl", b"stsz")
                    counts += [int.from_bytes(_read_at(file, start + 8, 4)) for start, _ in size_tables]
        return max(counts)


def find_transport_packet_size(header: bytes) -> int | None:
    """Return the packet size of the MPEG transport stream that starts with `header`, or None if it is not one."""
    for packet_size, sync_offset in _TRANSPORT_SYNC_OFFSETS.items():
        if header[sync_offset::packet_size].startswith(b"G" * _TRANSPORT_PROBE_PACKETS):
            return packet_size
    return None


def _read_at(file: BinaryIO, offset: int, byte_count: int) -> bytes:
    file.seek(offset)
    return file.read(byte_count)


def _iter_mp4_boxes(file: BinaryIO, offset: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type, content offset and declared end offset of each MP4 box between `offset` and `end`."""
    while offset + 8 <= end:
        box = _read_at(file, offset, 16)
        length, start = int.from_bytes(box[:4]), offset + 8
        if length == 1:
            length, start = int.from_bytes(box[8:]), offset + 16
        offset = offset + length if length >= 8 else end  # a shorter length means "to the end"
        yield box[4:8], start, offset


def _find_mp4_boxes(
    file: BinaryIO, start: int, end: int, box_type: bytes, *nested_types: bytes
) -> Iterator[tuple[int, int]]:
    for found_type, content_start, content_end in _iter_mp4_boxes(file, start, end):
        if found_type == box_type:
            span = content_start, min(content_end, end)
            yield from _find_mp4_boxes(file, *span, *nested_types) if nested_types else [span]


def _is_complete_mp4(file: BinaryIO, size: int) -> bool:
    has_index = False
    for box_type, _, end in _iter_mp4_boxes(file, 0, size):
        has_index |= box_type == b"moov"
        if end > size and box_type in (b"moov", b"moof", b"mdat"):  # other types may be a vendor's trailer
            return False
    return has_index


def _is_complete_matroska(file: BinaryIO, size: int) -> bool:
    """Check element lengths. A live recorder omits those of the segment and clusters, but not their children's."""
    offset = 0
    while offset < size:
        header = _read_at(file, offset, 12)
        id_bytes = 9 - header[0].bit_length()  # an ID or a length has a byte for each leading bit up to the first 1
        if id_bytes >= len(header):
            return False
        length_bytes = 9 - header[id_bytes].bit_length()
        unknown_length = (1 << 7 * length_bytes) - 1
        length = int.from_bytes(header[id_bytes : id_bytes + length_bytes]) & unknown_length
        offset += id_bytes + length_bytes + (0 if length == unknown_length else length)
        if header[:id_bytes] == _MATROSKA_SEGMENT_ID and length != unknown_length:
            break
    return offset <= size


def _is_complete_avi(file: BinaryIO, size: int) -> bool:
    """Check RIFF lengths. Some cameras overstate the outermost, so a whole frame list and index also suffice."""
    offset = 0
    while (chunk := _read_at(file, offset, 8)).startswith(b"RIFF"):
        length = int.from_bytes(chunk[4:], "little")
        if length == 0xFFFFFFFF:  # written to a pipe
            return True
        if offset + 8 + length > size:
            return _has_whole_avi_chunks(file, offset + 12, size)
        offset += 8 + length
    return True


def _has_whole_avi_chunks(file: BinaryIO, offset: int, size: int) -> bool:
    has_frames = False
    while len(chunk := _read_at(file, offset, 12)) >= 8:
        length = int.from_bytes(chunk[4:8], "little")
        if offset + 8 + length > size:
            return False
        has_frames |= chunk[:4] == b"LIST" and chunk[8:] == b"movi"
        if chunk[:4] == b"idx1" or not chunk[:4].strip(b"\0"):  # only padding follows
            break
        offset += 8 + length + length % 2
    return has_frames


def _is_complete_transport_stream(file: BinaryIO, size: int) -> bool:
    packet_size = find_transport_packet_size(_read_at(file, 0, max(_TRANSPORT_SYNC_OFFSETS) * _TRANSPORT_PROBE_PACKETS))
    return packet_size is None or size % packet_size == 0


def _is_complete_jpeg_stream(file: BinaryIO, size: int) -> bool:
    return _read_at(file, max(size - 8192, 0), 8192).rstrip(b"\0\xff\r\n").endswith(b"\xff\xd9")


def _is_complete_asf(file: BinaryIO, size: int) -> bool:
    """Check the lengths of the header object and of the data object after it. Each follows a 16-byte GUID."""
    data_offset = int.from_bytes(_read_at(file, 16, 8), "little")
    if data_offset + _ASF_DATA_HEADER_BYTES > size:
        return False
    return data_offset + int.from_bytes(_read_at(file, data_offset + 16, 8), "little") <= size


def _is_complete_flv(file: BinaryIO, size: int) -> bool:
    """Check the last tag, which is followed by its length. That includes an 11-byte header with the data's length."""
    tag_length = int.from_bytes(_read_at(file, size - 4, 4))
    return tag_length + 4 <= size and int.from_bytes(_read_at(file, size - 3 - tag_length, 3)) + 11 == tag_length


def _is_complete_gif(file: BinaryIO, size: int) -> bool:
    return _read_at(file, max(size - 1024, 0), 1024).rstrip(b"\0\r\n").endswith(b"\0;")

"""List the packets of a video's main track, and decode them from any packet on.

Each packet enters the decoder with its index in the list as its timestamp, and the decoded frame carries the same.
"""

from collections import Counter
from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import NamedTuple

import av
from av.container import InputContainer
from av.packet import PacketSideData

from plantweb.errors import InputError
from plantweb.limits import get_limits
from plantweb.media.video.container import VideoFile, get_decoder_options
from plantweb.workers.heartbeat import emit_heartbeat
from plantweb.workers.threads import get_thread_limit

_DOWNSCALE_ADVICE = "export it smaller"
_UNINDEXED_FORMATS = ("mpeg", "h264", "hevc", "mjpeg")  # a seek may end inside a frame, so they are read from the start
_INTERLACED_FIELD_ORDERS = range(2, 6)  # AVFieldOrder: 0 is unknown and 1 is progressive


class PacketInfo(NamedTuple):
    """The metadata of one packet. Timestamps are in the track's time base."""

    position: int | None
    pts: int | None
    dts: int | None
    size: int
    is_keyframe: bool
    is_discarded: bool  # by an edit list, as when a clip is trimmed on a phone


class PacketReader:
    """The non-empty packets of a video's main track, in stored order. Each decode reopens the file."""

    def __init__(self, file: VideoFile) -> None:
        self.file = file
        self.packets: list[PacketInfo] = []
        self._palettes: dict[int, PacketSideData] = {}  # by the index of the packet that sets each
        _check_frame_count(file.read_declared_frame_count())
        with file.open() as container:
            stream = _select_video_stream(container)
            self._stream_index = stream.index
            self.pixel_aspect_ratio = float(stream.sample_aspect_ratio or 1)
            self.codec_name = stream.cctx.name
            self.reorder_depth = stream.cctx.reorder_depth  # in frames; 0 without B-frames
            self.is_interlaced = stream.cctx.field_order in _INTERLACED_FIELD_ORDERS
            for packet in islice(_iter_demuxed_packets(container, stream), get_limits().frames + 1):
                if packet.has_sidedata("palette"):
                    self._palettes[len(self.packets)] = packet.get_sidedata("palette")
                self.packets.append(
                    PacketInfo(packet.pos, packet.pts, packet.dts, packet.size, packet.is_keyframe, packet.is_discard)
                )
        _check_frame_count(len(self.packets))
        position_counts = Counter(packet.position for packet in self.packets)
        self._index_by_position = {
            packet.position: index for index, packet in enumerate(self.packets) if position_counts[packet.position] == 1
        }

    def decode_packets(
        self,
        start_packet: int = 0,
        last_packet: int | None = None,
        *,
        required_packets: set[int] | None = None,
        is_strict: bool = False,
        is_threaded: bool = True,
    ) -> Generator[tuple[int, av.VideoFrame | None]]:
        """Yield frames in display order, each with the index of its packet, and None in place of a frame on an error.

        With `is_threaded`, an error has the index of a later packet than its cause. With `is_strict`, the decoder
        reports the errors that it otherwise conceals. Frames that `required_packets` do not depend on may be skipped.
        """
        with self.file.open() as container:
            stream = container.streams[self._stream_index]
            assert isinstance(stream, av.VideoStream)
            codec = stream.cctx
            codec.thread_type, codec.thread_count = "AUTO", get_thread_limit() if is_threaded else 1
            codec.options = {**get_decoder_options(), **({"err_detect": "explode"} if is_strict else {})}
            max_pixels, packet_index = get_limits().video_pixels, start_packet
            for packet_index, packet in self._iter_packets_from(start_packet, container, stream):
                if packet_index < start_packet:
                    continue
                if packet.is_discard and not self.packets[packet_index].is_discarded:
                    packet = av.Packet(bytes(packet))
                if packet_index == start_packet and (earlier := [key for key in self._palettes if key <= start_packet]):
                    packet.set_sidedata(self._palettes[earlier[-1]])  # a seek skips the packet that carries it
                # Not for HEVC, where other layers may refer to a "non-reference" frame.
                if required_packets and codec.name == "h264":
                    codec.skip_frame = "DEFAULT" if packet_index in required_packets else "NONREF"
                packet.pts = packet.dts = packet_index
                yield from _decode_packet(stream, packet, packet_index, max_pixels)
                if packet_index == last_packet:
                    break
            yield from _decode_packet(stream, None, packet_index, max_pixels)

    def _iter_packets_from(
        self, start_packet: int, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[tuple[int, av.Packet]]:
        """Yield packets with their indices, starting at or before `start_packet`."""
        if start_packet == 0 or self.file.format in _UNINDEXED_FORMATS:
            yield from enumerate(_iter_demuxed_packets(container, stream))
            return
        start_info = self.packets[start_packet]
        # The container determines which of the two timestamps a seek uses, and a transport stream may overshoot.
        for timestamp in (start_info.pts, start_info.dts, self.packets[max(start_packet - 4, 0)].dts):
            if timestamp is None:
                continue
            try:
                container.seek(timestamp, stream=stream)
            except av.FFmpegError:
                break
            packets = _iter_demuxed_packets(container, stream)
            if (first_packet := next(packets, None)) is None:
                continue
            packet_index = self._index_by_position.get(first_packet.pos, start_packet + 1)
            if packet_index <= start_packet and first_packet.size == self.packets[packet_index].size:
                yield from enumerate(chain([first_packet], packets), packet_index)
                return
        with self.file.open() as reopened:
            yield from enumerate(_iter_demuxed_packets(reopened, reopened.streams[self._stream_index]))


def _decode_packet(
    stream: av.VideoStream, packet: av.Packet | None, packet_index: int, max_pixels: int
) -> Iterator[tuple[int, av.VideoFrame | None]]:
    """Yield the decoded frames with their timestamps. Each size is checked, since it may differ from the header's."""
    try:
        frames = stream.decode(packet)
    except av.FFmpegError as error:
        # A decoder that rejects a size either retains it, or resets it to 0 and reports an invalid argument.
        check_video_size(stream.cctx.width, stream.cctx.height)
        if isinstance(error, av.error.ArgumentError) and not stream.cctx.width:
            raise get_limits().make_error("video_pixels", "A frame of this video", _DOWNSCALE_ADVICE) from error
        if isinstance(error, MemoryError):
            raise
        yield packet_index, None
        return
    for frame in frames:
        if frame.width * frame.height > max_pixels:
            check_video_size(frame.width, frame.height)
        if frame.pts is not None:
            yield frame.pts, frame


def _iter_demuxed_packets(container: InputContainer, stream: av.stream.Stream) -> Iterator[av.Packet]:
    for packet in container.demux(stream):
        emit_heartbeat()
        if packet.size:
            yield packet


def _check_frame_count(frame_count: int) -> None:
    get_limits().check("frames", frame_count, "This video", "shorten it")


def check_video_size(width: int, height: int) -> None:
    """Raise LimitError if a frame of this size is past the limit on video pixels."""
    get_limits().check("video_pixels", width * height, f"This video, at {width} x {height} pixels,", _DOWNSCALE_ADVICE)


def _select_video_stream(container: InputContainer) -> av.VideoStream:
    """Return the longest video track. Phones add stills and cover images as further tracks."""
    streams = [
        stream for stream in container.streams.video if not stream.disposition & av.stream.Disposition.attached_pic
    ]
    if not streams:
        raise InputError("This file has no video in it, only sound or data: choose the recording itself.")
    stream = max(streams, key=lambda stream: stream.frames)
    if stream.cctx is None:
        raise InputError("This video is compressed in a way that cannot be read: export it as an H.264 MP4.")
    check_video_size(stream.cctx.width, stream.cctx.height)
    return stream

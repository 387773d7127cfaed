"""Map frame indices to packets, and decode any range of frames exactly.

Frame n is the nth frame of a sequential decode, in which a damaged frame retains its index. Frame counts in headers are
unreliable, and seeking by time is inexact, so the file's packets are listed once.
"""

import copy
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

from plantweb.errors import InputError
from plantweb.media.video.container import VideoFile
from plantweb.media.video.packet_reader import PacketReader

MAX_NOT_CODED_PACKET_BYTES = 8  # an MPEG-4 packet this small only signals a frame that is not coded
MAX_DECODER_DELAY_FRAMES = 4
_PREDICTED_TYPES = PictureType.P, PictureType.B


class DecodedFrame(NamedTuple):
    """The result of decoding one frame."""

    frame_index: int
    frame: av.VideoFrame | None  # None if its packet is damaged
    is_corrupt: bool = False  # it may be predicted from a damaged frame


class PacketIndex:
    """A video's main track. Frame n is in packet `frame_packets[n]`; decoding starts at `keyframe_packets[n]`."""

    def __init__(self, file: VideoFile) -> None:
        self.reader = reader = PacketReader(file)
        self._damaged_packets: dict[int, frozenset[int]] = {}  # by keyframe packet, for the GOPs that needed a check
        packets = reader.packets
        self._has_ordered_timestamps = self._has_display_times() and self._has_one_frame_per_packet()
        if self._has_ordered_timestamps:
            rank = np.array([packet.pts for packet in packets])
            displayed = [index for index in np.argsort(rank).tolist() if not packets[index].is_discarded]
        else:
            displayed = self._list_frames_by_decoding() if self._has_display_times() else self._list_remuxed_frames()
            rank = np.full(len(packets), -1)
            rank[displayed] = np.arange(len(displayed))
        if not displayed:
            raise InputError("This video has no frames in it: choose another file.")
        self.frame_packets = np.array(displayed)

        keyframes = np.array([0] + [index for index, packet in enumerate(packets) if packet.is_keyframe and index])
        gop_indices = np.searchsorted(keyframes, self.frame_packets, side="right") - 1
        # In an open GOP, a frame stored after a keyframe but displayed before it needs the previous GOP too.
        gop_indices -= rank[self.frame_packets] < rank[keyframes[gop_indices]]
        self.keyframe_packets = keyframes[np.maximum(gop_indices, 0)]
        self._is_intra_only = len(keyframes) == len(packets)
        self._is_strict = True
        # In a selection these differ from the above, and the check of a GOP must not depend on the selection.
        self._source_packets, self._source_keyframes = self.frame_packets, self.keyframe_packets

    def select(self, frame_indices: Sequence[int]) -> PacketIndex:
        """Return an index of only the frames at `frame_indices`. `decode_frames` needs a range in which they ascend."""
        view = copy.copy(self)
        view.frame_packets = self.frame_packets[list(frame_indices)]
        view.keyframe_packets = self.keyframe_packets[list(frame_indices)]
        return view

    def _has_display_times(self) -> bool:
        """Return False if the codec may reorder frames but the timestamps only count packets, as after a remux."""
        reader = self.reader
        if not reader.reorder_depth:
            return True
        if reader.file.format == "mov":
            return any(packet.pts != packet.dts for packet in reader.packets)
        timestamps = [packet.pts for packet in reader.packets if packet.pts is not None]
        return reader.file.format != "avi" and timestamps != sorted(timestamps)

    def _has_one_frame_per_packet(self) -> bool:
        """Return whether each packet is one frame with its own timestamp. If not, counting requires decoding."""
        packets, codec_name = self.reader.packets, self.reader.codec_name
        timestamps = [packet.pts for packet in packets if packet.pts is not None]
        return (
            0 < len(packets) == len(set(timestamps))
            and packets[0].is_keyframe
            and timestamps[0] == min(timestamps)
            and codec_name != "vp8"  # stores invisible frames in separate packets
            and not (codec_name == "h264" and self.reader.is_interlaced)  # may store each field in a packet
            and not (codec_name == "mpeg4" and min(packet.size for packet in packets) <= MAX_NOT_CODED_PACKET_BYTES)
        )

    def _list_frames_by_decoding(self) -> list[int]:
        """Return the packets that hold frames, in display order. A damaged one is inserted at its stored position."""
        packets = self.reader.packets
        for is_threaded in (True, False):
            results = [
                (index, frame is not None) for index, frame in self.reader.decode_packets(is_threaded=is_threaded)
            ]
            displayed = [index for index, is_decoded in results if is_decoded]
            decoded = set(displayed)
            # With threads, an error in the last few packets silently ends the output.
            if packets and (
                packets[-1].is_discarded or max(decoded, default=0) + self.reader.is_interlaced + 1 >= len(packets)
            ):
                break
        if len(displayed) == len(results) or not displayed:
            return displayed
        # Packets before the first keyframe hold no frame of this clip, unless the first is a damaged keyframe.
        first_packet = next((index for index, packet in enumerate(packets) if packet.is_keyframe), 0)
        if 2 * packets[0].size > packets[first_packet].size:
            first_packet = 0
        has_field_packets = self.reader.is_interlaced and 4 * len(displayed) < 3 * len(packets)
        for index, packet in enumerate(packets[first_packet:], first_packet):
            is_frame = not packet.is_discarded and packet.size > MAX_NOT_CODED_PACKET_BYTES
            if is_frame and index not in decoded and not (has_field_packets and index - 1 in decoded):
                displayed.insert(sum(other < index for other in displayed), index)
                decoded.add(index)
        return displayed

    def _list_remuxed_frames(self) -> list[int]:
        """Like `_list_frames_by_decoding`, but restore the first packets if an edit list hides them by mistake.

        Without display times, a muxer starts below zero by the decoder's delay, which hides arbitrary frames.
        """
        packets = self.reader.packets
        hidden = {index: packet for index, packet in enumerate(packets) if packet.is_discarded}
        if not hidden or max(hidden) >= MAX_DECODER_DELAY_FRAMES:
            return self._list_frames_by_decoding()
        for index, packet in hidden.items():
            packets[index] = packet._replace(is_discarded=False)
        displayed = self._list_frames_by_decoding()
        # If no frame is reordered, the timestamps were right and so is the edit list.
        return displayed if displayed != sorted(displayed) else [index for index in displayed if index not in hidden]

    def decode_first_frame(self) -> av.VideoFrame:
        """Return the first frame that can be decoded. Call this before other reads, since it configures them."""
        for result in self._decode_undamaged(0, 1, 0):
            assert result.frame is not None
            return result.frame
        # Some cameras violate the standard harmlessly in every frame.
        self._is_strict = False
        with closing(self.reader.decode_packets(is_threaded=False)) as decoded:
            for packet_index, frame in decoded:
                if frame is not None:
                    self._is_strict = packet_index != self.frame_packets[0] or frame.is_corrupt
                    return frame
        raise InputError("This video is damaged and cannot be read: copy it again from the camera.")

    def decode_frames(self, start: int, stop: int) -> Generator[DecodedFrame]:
        """Yield frames `start` to `stop - 1`."""
        while start < stop:
            keyframe_packet = int(self.keyframe_packets[start])
            if keyframe_packet not in self._damaged_packets:
                # Some encoders flag packets as keyframes that cannot be decoded independently, so also try packet 0.
                for start_packet in dict.fromkeys((keyframe_packet, keyframe_packet if self._is_intra_only else 0)):
                    first_index = start
                    for result in self._decode_undamaged(start, stop, start_packet):
                        yield result
                        start += 1
                    if start > first_index:
                        break
                if start > first_index:
                    continue
            for result in self._decode_damaged_gop(start, stop):
                yield result
                start += 1

    def _get_last_packet(self, packets: np.ndarray) -> int:
        return int(packets.max()) + self.reader.is_interlaced  # a second field follows in its own packet

    def _decode_undamaged(self, start: int, stop: int, start_packet: int) -> Generator[DecodedFrame]:
        """Yield frames from `start` on with all threads, and return early at the first sign of damage."""
        required_packets = set(self.frame_packets[start:stop].tolist())
        is_valid_start, keyframe_packet = start_packet == 0, self.keyframe_packets[start]
        decoded = self.reader.decode_packets(
            start_packet,
            self._get_last_packet(self.frame_packets[start:stop]),
            required_packets=required_packets if self._has_ordered_timestamps else None,
            is_strict=self._is_strict,
        )
        with closing(decoded):
            for packet_index, frame in decoded:
                if frame is None or frame.is_corrupt:
                    if packet_index >= keyframe_packet:
                        return
                    continue
                is_valid_start |= packet_index == start_packet and frame.pict_type not in _PREDICTED_TYPES
                if packet_index in required_packets:
                    if not is_valid_start or packet_index != self.frame_packets[start]:
                        return
                    yield DecodedFrame(start, frame)
                    start += 1
                    if start == stop:
                        return

    def _find_damaged_packets(self, keyframe_packet: int) -> frozenset[int]:
        """Decode a GOP in one thread, which attributes each error to its packet."""
        if keyframe_packet not in self._damaged_packets:
            gop_packets = self._source_packets[self._source_keyframes == keyframe_packet]
            damaged, missing = set(), set(gop_packets.tolist())
            # The leading frames of an open GOP lack their references here.
            earlier_packets = set(self._source_packets[self._source_keyframes < keyframe_packet].tolist())
            for packet_index, frame in self.reader.decode_packets(
                keyframe_packet, self._get_last_packet(gop_packets), is_strict=self._is_strict, is_threaded=False
            ):
                if frame is not None:
                    missing.discard(packet_index)
                if (frame is None or frame.is_corrupt) and packet_index not in earlier_packets:
                    damaged.add(packet_index)
            self._damaged_packets[keyframe_packet] = frozenset(damaged | missing)
        return self._damaged_packets[keyframe_packet]

    def _decode_damaged_gop(self, start: int, stop: int) -> Generator[DecodedFrame]:
        """Yield the frames from `start` to the end of its GOP, or to `stop - 1`."""
        keyframe_packet = int(self.keyframe_packets[start])
        stop = next((index for index in range(start, stop) if self.keyframe_packets[index] != keyframe_packet), stop)
        damaged = self._find_damaged_packets(keyframe_packet)
        first_damaged = min(damaged, default=np.inf)
        if self.reader.reorder_depth and not self._has_ordered_timestamps:  # its display position is only an estimate
            first_damaged -= MAX_DECODER_DELAY_FRAMES
        index_by_packet = {int(self.frame_packets[index]): index for index in range(start, stop)}
        last_packet = self._get_last_packet(self.frame_packets[start:stop])
        with closing(self.reader.decode_packets(keyframe_packet, last_packet, is_threaded=False)) as decoded:
            for packet_index, frame in decoded:
                index = index_by_packet.get(packet_index, -1)
                if frame is not None and packet_index not in damaged and index >= start:
                    yield from (DecodedFrame(skipped, None) for skipped in range(start, index))
                    yield DecodedFrame(index, frame, packet_index > first_damaged)
                    start = index + 1
        yield from (DecodedFrame(skipped, None) for skipped in range(start, stop))

"""`Frames` for a video file."""

import copy
from collections.abc import Generator, Iterator, Sequence
from itertools import pairwise

import av
import numpy as np

from plantweb.errors import InputError
from plantweb.media.frames import Frame, Frames
from plantweb.media.unreadable import UnreadableFrame
from plantweb.media.video.container import VideoFile
from plantweb.media.video.packet_index import DecodedFrame, PacketIndex
from plantweb.media.video.packet_reader import PacketInfo, check_video_size
from plantweb.media.video.prefetch import prefetch_in_thread
from plantweb.media.video.yuv_frame import DisplayGeometry

PREFETCH_BATCH_BYTES = 8 << 20  # of decoded frames per batch; three batches are alive at once
MAX_BATCH_FRAMES = 16  # so that the first frame of a small video arrives without delay
REVERSE_BUFFER_BYTES = 192 << 20  # of frames buffered for reversal; a longer GOP is decoded more than once
MAX_REVERSE_BUFFER_FRAMES = 300  # slightly above the longest common GOP, so a larger buffer gains nothing


class VideoFrames(Frames):
    """A video. Each read reopens the file, so an instance can be shared by threads and needs no closing."""

    def __init__(self, file: VideoFile) -> None:
        if not file.is_complete():
            raise InputError("This video is cut short, as happens when a copy is interrupted: copy it again.")
        try:
            self._packet_index = PacketIndex(file)
            first_frame = self._packet_index.decode_first_frame()
        except av.FFmpegError as error:
            raise InputError("This video is damaged and cannot be read: copy it again from the camera.") from error
        self.container_format = file.format
        self.reorder_depth = self._packet_index.reader.reorder_depth
        self._source_indices = np.arange(len(self))
        self._geometry = DisplayGeometry.from_frame(first_frame, self._packet_index.reader.pixel_aspect_ratio)
        self.width, self.height = self._geometry.display_size
        check_video_size(self.width, self.height)  # after stretching to square pixels
        self.times_s = None  # a video's timestamps are playback time
        frame_bytes = sum(plane.buffer_size for plane in first_frame.planes)
        self._batch_size = min(max(PREFETCH_BATCH_BYTES // frame_bytes, 1), MAX_BATCH_FRAMES)
        self._reverse_buffer_size = min(max(REVERSE_BUFFER_BYTES // frame_bytes, 1), MAX_REVERSE_BUFFER_FRAMES)
        gop_count = len(np.unique(self._packet_index.keyframe_packets))
        self.seek_cost_frames += len(self) // gop_count // 2  # a seek decodes half a GOP on average

    def select(self, source_indices: Sequence[int]) -> VideoFrames:
        """Return a view of the frames at `source_indices`, in that order and numbered from 0."""
        view = copy.copy(self)
        view._packet_index = self._packet_index.select(source_indices)
        view._source_indices = self._source_indices[list(source_indices)]
        return view

    def get_packets(self) -> list[PacketInfo]:
        """Return the metadata of each frame's packet."""
        packets = self._packet_index.reader.packets
        return [packets[index] for index in self._packet_index.frame_packets.tolist()]

    def list_intra_frames(self) -> list[int]:
        return np.flatnonzero(self._packet_index.frame_packets == self._packet_index.keyframe_packets).tolist()

    def __len__(self) -> int:
        return len(self._packet_index.frame_packets)

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        indices = range(len(self))[start:stop]
        frames = self._iter_forward(indices.start, indices.stop)
        return prefetch_in_thread(frames, self._batch_size) if len(indices) > 1 else frames

    def read_backwards(self, start: int, first: int = 0) -> Iterator[Frame]:
        return prefetch_in_thread(self._iter_backward(first, min(start + 1, len(self))), self._batch_size)

    def _decode_frames(self, start: int, stop: int) -> Generator[DecodedFrame]:
        """Yield frames `start` to `stop - 1`, with one pass of the decoder for each ascending run of a selection."""
        run_starts = (start + 1 + np.flatnonzero(np.diff(self._source_indices[start:stop]) <= 0)).tolist()
        try:
            for run_start, run_stop in pairwise([start, *run_starts, stop]):
                yield from self._packet_index.decode_frames(run_start, run_stop)
        except av.FFmpegError as error:  # from the demuxer: a decoder's errors cost only their frames
            raise InputError("This video is damaged and cannot be read: copy it again from the camera.") from error

    def _make_frame(self, decoded: DecodedFrame) -> Frame:
        if decoded.frame is None:
            source_index = self._source_indices[decoded.frame_index]
            message = f"Frame {source_index} of this video is damaged: use another frame, or copy the video again."
            return UnreadableFrame(decoded.frame_index, message)
        frame = self._geometry.make_frame(decoded.frame_index, decoded.frame)
        frame.is_corrupt = decoded.is_corrupt
        return frame

    def _iter_forward(self, start: int, stop: int) -> Generator[Frame]:
        for decoded in self._decode_frames(start, stop):
            yield self._make_frame(decoded)

    def _iter_backward(self, first: int, stop: int) -> Generator[Frame]:
        gop_starts = np.flatnonzero(np.diff(self._packet_index.keyframe_packets, prepend=-1))
        while stop > first:
            earliest = max(stop - self._reverse_buffer_size, first)
            buffered_gop_starts = gop_starts[(gop_starts >= earliest) & (gop_starts < stop)]
            start = int(buffered_gop_starts[0]) if len(buffered_gop_starts) and earliest > first else earliest
            buffered = list(self._decode_frames(start, stop))
            while buffered:
                yield self._make_frame(buffered.pop())
            stop = start

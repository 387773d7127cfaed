from fractions import Fraction

import av
import cv2
import numpy as np
import pytest


def _generate_images(count, width=96, height=64):
    """Return a drifting texture, so that encoders use inter-frame prediction and all frames differ."""
    noise = np.random.default_rng(0).integers(0, 256, (height // 8 + 1, (width + count) // 8 + 1, 3), np.uint8)
    texture = cv2.resize(noise, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    return [texture[:height, offset : offset + width].copy() for offset in range(count)]


@pytest.fixture(scope="session")
def generate_images():
    return _generate_images


@pytest.fixture(scope="session")
def encode_video():
    """Return a function that writes RGB arrays or av frames as a video. `prepare` may modify the stream first."""

    def encode_video(path, frames, codec="libx264", pix_fmt="yuv420p", options=None, times=None, prepare=None, **muxer):
        frames = [
            av.VideoFrame.from_ndarray(frame, format="rgb24") if isinstance(frame, np.ndarray) else frame
            for frame in frames
        ]
        options = dict(options or {})
        if codec == "libx265":
            options["x265-params"] = "log-level=none:" + options.get("x265-params", "")
        with av.open(str(path), "w", container_options=muxer) as container:
            stream = container.add_stream(codec, rate=25, options=options)
            stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = frames[0].width, frames[0].height, pix_fmt
            if prepare:
                prepare(stream)
            for frame, timestamp in zip(frames, times or range(len(frames)), strict=True):
                frame.pts, frame.time_base = timestamp, Fraction(1, 25)
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path

    return encode_video

"""Write long videos cheaply, by encoding one cycle and repeating its packets."""

import io
from collections.abc import Iterable
from pathlib import Path

import av
import cv2
import numpy as np

FPS = 30
NOISE_LEVELS = 3  # of 255
_X264 = {"preset": "superfast", "g": str(FPS), "bf": "0"}  # CABAC and a key frame a second, as phones write


def write_looped_video(
    path: Path, cycle_frames: Iterable[np.ndarray], repeat_count: int, bits_per_s: int, seed: int = 0
) -> None:
    """Write the RGB images `cycle_frames`, with sensor noise, `repeat_count` times as an H.264 video."""
    rng, cycle_buffer, stream = np.random.default_rng(seed), io.BytesIO(), None
    with av.open(cycle_buffer, "w", format="mp4") as container:
        for image in cycle_frames:
            height, width = image.shape[:2]
            if stream is None:
                noise = rng.normal(0, NOISE_LEVELS, (2 * height, width)).astype(np.int8)
                stream = container.add_stream("libx264", FPS, _X264, width=width, height=height, bit_rate=bits_per_s)
            planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
            planes[:height] = cv2.add(planes[:height], noise[rng.integers(height) :][:height], dtype=cv2.CV_8U)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode(None))
    with av.open(path, "w", format="mp4") as clip:
        for repeat in range(repeat_count):
            with av.open(io.BytesIO(cycle_buffer.getvalue())) as container:
                source = container.streams.video[0]
                stream = clip.streams[0] if repeat else clip.add_stream_from_template(source)
                for packet in container.demux(source):
                    if packet.size:
                        packet.pts = packet.dts = packet.pts + repeat * source.duration
                        packet.stream = stream
                        clip.mux(packet)

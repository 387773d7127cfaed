"""Encode images as JPEG or H.264. Only pixels are written, so metadata such as a GPS position cannot leak."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

JPEG_QUALITY = 85
_BT709_MATRIX = 1  # H.273 code
# CRF 18 keeps a thin stem sharp; slower presets only reduce the file size.
_X264_OPTIONS = {"crf": "18", "preset": "veryfast"}
# For a video that is encoded on request, and is viewed but never tracked.
_X264_FAST_OPTIONS = {"crf": "23", "preset": "ultrafast"}


def encode_jpeg(rgb: np.ndarray) -> bytes:
    """Encode a uint8 RGB image, (height, width, 3), as JPEG."""
    _, data = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))
    return data.tobytes()


def write_video(path: Path, images: Iterable[np.ndarray], fps: int = 20, *, fast: bool = False) -> None:
    """Write uint8 RGB images, (height, width, 3), as an H.264 MP4 that browsers can play.

    Browsers require even dimensions, so an odd one is padded by repeating the last row or column.
    """
    images = iter(images)
    first_image = next(images)
    height, width = first_image.shape[:2]
    reformatter = VideoReformatter()
    with av.open(path, "w", format="mp4", container_options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", rate=fps, options=_X264_FAST_OPTIONS if fast else _X264_OPTIONS)
        codec = stream.cctx
        codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        codec.colorspace, codec.color_range = _BT709_MATRIX, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        for image in chain([first_image], images):
            padded = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(np.asarray(padded, np.uint8), format="rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))

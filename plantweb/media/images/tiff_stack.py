"""Group the planes of a TIFF stack into frames, and combine each frame's planes into one image."""

from collections.abc import Iterator

import numpy as np

from plantweb.media.images.sources import ImageSource
from plantweb.media.images.tiff import TiffPageInfo, decode_tiff_page, iter_tiff_pages
from plantweb.media.images.tiff_axes import read_stack_layout

PROJECTION_OUTLIER_PERCENT = 0.05  # of the pixels, which do not decide whether the plant is bright or dark


def list_tiff_frames(source: ImageSource, *, raw_pages: bool = False) -> list[TiffPageInfo]:
    """Return the first plane of each frame, with `planes` set if it has several. `raw_pages` ignores the axes."""
    planes = list(iter_tiff_pages(source))
    if raw_pages or not planes:
        return planes
    layout = read_stack_layout(planes[0].description, len(planes), planes[0].samples_per_pixel, source.name)
    if layout is None:
        return planes
    frames = []
    for frame_index, channels in enumerate(layout.plane_indices.tolist()):
        frame_planes = tuple(tuple(planes[index] for index in slices) for slices in channels)
        first = frame_planes[0][0]
        if any(plane.stored_size != first.stored_size for slices in frame_planes for plane in slices):
            raise ValueError(f"the planes of frame {frame_index} differ in size")
        frames.append(
            first._replace(
                planes=frame_planes if layout.plane_indices[frame_index].size > 1 else (),
                elapsed_s=layout.times_s[frame_index] if layout.times_s else None,
                note=layout.note,
            )
        )
    return frames


def decode_tiff_frame(source: ImageSource, info: TiffPageInfo) -> np.ndarray:
    """Like `decode_tiff_page`. Three gray channels become red, green and blue; any others are averaged."""
    if not info.planes:
        return decode_tiff_page(source, info)
    channels = [_project_slices(decode_tiff_page(source, plane) for plane in slices) for slices in info.planes]
    if len(channels) == 3 and channels[0].ndim == 2:
        return np.dstack(channels[::-1])
    return np.mean(channels, axis=0, dtype=np.float32).astype(channels[0].dtype)


def _project_slices(slices: Iterator[np.ndarray]) -> np.ndarray:
    """Return the maximum projection of a bright plant, or the minimum projection of a dark one."""
    darkest = brightest = next(slices)
    for image in slices:
        darkest, brightest = np.fmin(darkest, image), np.fmax(brightest, image)
    if darkest is brightest:
        return darkest
    bright_contrast = np.nanpercentile(brightest, 100 - PROJECTION_OUTLIER_PERCENT) - np.nanmedian(brightest)
    dark_contrast = np.nanmedian(darkest) - np.nanpercentile(darkest, PROJECTION_OUTLIER_PERCENT)
    return brightest if bright_contrast >= dark_contrast else darkest

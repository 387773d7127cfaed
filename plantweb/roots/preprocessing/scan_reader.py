"""Read a series of scans so that each is decoded once, with a few sample scans first."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from plantweb.errors import InputError
from plantweb.geometry.transforms import transform_complex_points
from plantweb.media.frames import Frame, Frames
from plantweb.model.tracks import Point

type CropBox = tuple[int, int, int, int]  # left, top, right, bottom

MIN_SCAN_SIDE_PX = 32
MAX_BLANK_STD = 1.0  # of gray levels: a flatter scan was taken with the light off
SAMPLE_FRACTIONS = (0, 0.125, 0.33, 1)  # of the series: early scans show the plants apart, and the last what grew
MIN_SHARPNESS_RATIO = 0.5  # of a scan to the other samples; below it, the scan is defocused or fogged
MAX_BLURRED_SCANS = 2  # at the end of a series
ASPECT_RATIO_TOLERANCE = 0.01  # between the image of the empty rig and the scans


def _measure_sharpness(image: np.ndarray) -> float:
    """Return the height of the steepest edges of `image`, in levels over two pixels, from every eighth row."""
    rows = image[::8].astype(np.int16)
    return float(np.quantile(np.abs(rows[:, 2:] - rows[:, :-2]), 0.999)) if rows.shape[1] > 2 else 0.0


class ScanReader:
    """Converts each frame with `convert`. `samples` has the images of a few scans, including `required_indices`."""

    def __init__(self, frames: Frames, convert: Callable[[Frame], np.ndarray], required_indices: set[int]) -> None:
        self._frames, self._convert, count = frames, convert, len(frames)
        self.unreadable: list[int] = []
        samples: dict[int, np.ndarray] = {}
        # The second scan is a sample, since a line scanner flips every other one.
        for first in sorted(
            {round(fraction * (count - 1)) for fraction in SAMPLE_FRACTIONS} | required_indices | {min(1, count - 1)}
        ):
            for index in range(first, count) if first < count - 1 else range(first, -1, -1):
                if index not in samples and (image := self._read_image(frames[index])) is not None:
                    samples[index] = image
                if index in samples:
                    break
        if not samples:
            raise InputError("None of these scans can be read: copy them again.")
        self.samples = dict(sorted(samples.items()))
        self.lit_indices = [index for index, image in self.samples.items() if self.is_lit(image)] or list(self.samples)

    @staticmethod
    def is_lit(image: np.ndarray) -> bool:
        """Return whether `image` shows anything."""
        return bool(image[::8, ::8].std((0, 1)).max() > MAX_BLANK_STD)

    def find_last_sharp_index(self) -> int:
        """Return the last lit sample's index. If that is defocused or fogged, sample and return an earlier one."""
        *earlier, last = self.lit_indices
        if not earlier:
            return last
        min_sharpness = MIN_SHARPNESS_RATIO * np.median([_measure_sharpness(self.samples[index]) for index in earlier])
        for index in range(last, max(last - MAX_BLURRED_SCANS, 0) - 1, -1):
            image = self.samples[index] if index in self.samples else self._read_image(self._frames[index])
            if image is not None and _measure_sharpness(image) >= min_sharpness:
                self.samples = dict(sorted((self.samples | {index: image}).items()))
                self.lit_indices = sorted({*self.lit_indices, index})
                return index
        return last

    def _read_image(self, frame: Frame) -> np.ndarray | None:
        if frame.index not in self.unreadable:
            try:
                return self._convert(frame)
            except InputError:
                self.unreadable.append(frame.index)
        return None

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each readable scan's index and image. The others are in `unreadable` by the end."""
        start = 0
        for stop in [*sorted({*self.samples, *self.unreadable}), len(self._frames)]:
            for frame in self._frames.read(start, stop):
                if (image := self._read_image(frame)) is not None:
                    yield frame.index, image
            if stop in self.samples:
                yield stop, self.samples[stop]
            start = stop + 1


def make_crop_mask(frames: Frames, crop: CropBox | None, shape: tuple[int, ...], to_px: np.ndarray) -> np.ndarray:
    """Return a mask with `shape` of the cells inside `crop`. `to_px`, (3, 3), maps cells to the pixels of `frames`."""
    left, top, right, bottom = crop or (0, 0, frames.width, frames.height)
    low, high = transform_complex_points(np.linalg.inv(to_px), np.array([left + 1j * top, right + 1j * bottom]))
    mask = np.zeros(shape, bool)
    mask[max(0, round(low.imag)) : round(high.imag) + 1, max(0, round(low.real)) : round(high.real) + 1] = True
    return mask


def validate_scan_inputs(
    frames: Frames, sources: Sequence[Point], reference: Frames | None, crop: CropBox | None
) -> None:
    """Raise InputError if the scans are too small, or the sources, crop or empty rig do not fit them."""
    width, height = frames.width, frames.height
    size = f"{width} x {height} pixels"
    if min(width, height) < MIN_SCAN_SIDE_PX:
        raise InputError(f"At {size}, these scans are too small to show roots: use the original files.")
    left, top, right, bottom = crop or (0, 0, width, height)
    if min(min(right, width) - max(left, 0), min(bottom, height) - max(top, 0)) < MIN_SCAN_SIDE_PX:
        raise InputError(f"The crop leaves next to nothing of the scans, which are {size}: draw it around the roots.")
    for source in sources:
        where = f"The source at {source.x:g},{source.y:g}"
        if not 0 <= source.frame < len(frames):
            raise InputError(f"{where} is in scan {source.frame}, but the last is {len(frames) - 1}: choose another.")
        if not (-0.5 <= source.x <= width - 0.5 and -0.5 <= source.y <= height - 0.5):
            raise InputError(f"{where} lies outside the scans, which are {size}: mark where the roots start.")
    if reference and abs(reference.width * height / (reference.height * width) - 1) > ASPECT_RATIO_TOLERANCE:
        raise InputError(
            f"The empty rig's picture is {reference.width} x {reference.height} but the scans are {size}: "
            "choose one taken the same way, or leave it out."
        )

"""Convert images of any sample type to 8 bits, on one scale for a whole series so that brightness is comparable."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from plantweb.errors import InputError
from plantweb.media.images.image_file import ImagePage

_SENSOR_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)  # cameras and ImageJ save 16-bit files without scaling up
_NOMINAL_WHITE_LEVELS = (1, 255, 65535)  # of samples that were converted to a wider type
MIN_NOMINAL_RANGE_FRACTION = 0.25  # samples that fill less of a nominal range are stretched instead
OUTLIER_PERCENT = 0.01  # of an image's samples at either end, such as hot pixels, which may saturate
MAX_FAINT_FRACTION = 0.125  # of the white level: 98% of a faint image's samples lie in a range this narrow
MIN_FAINT_LEVEL_COUNT = 64  # but span more levels than this, or the image is blank or a mask
MAX_RANGE_SAMPLES = 1_000_000  # per image


class _Levels(NamedTuple):
    black: float
    white: float
    is_faint: bool = False  # a 16-bit image, as of luminescence, whose detail would fit in a few levels


class LevelScaler:
    """Decodes the pages of one series to uint8. The scale comes from its first, middle and last page."""

    def __init__(self, pages: Sequence[ImagePage]) -> None:
        self._pages = pages
        self._ranges: dict[np.dtype, _Levels] = {}

    def decode(self, page: ImagePage, reduction: int = 1) -> np.ndarray:
        """Return `page.decode(reduction)` as uint8."""
        image = page.decode(reduction)
        if image.dtype == np.uint8:
            return image
        if image.dtype not in self._ranges:
            self._ranges.setdefault(image.dtype, self._find_range(page, image))
        black, white, is_faint = self._ranges[image.dtype]
        if is_faint:  # the square root gives photon noise an equal step at every level, so no faint detail is lost
            fractions = ((np.arange(65536) - black) / (white - black)).clip(0, 1)
            image = np.rint(255 * np.sqrt(fractions)).astype(np.uint8)[image]
        else:
            if image.dtype != np.uint16:
                image = np.clip(np.nan_to_num(image, nan=black), black, white) - np.float32(black)
            image = cv2.convertScaleAbs(image, alpha=255 / (white - black))
        return ~image if page.tiff_page and page.tiff_page.is_min_white else image

    def _find_range(self, decoded_page: ImagePage, decoded: np.ndarray) -> _Levels:
        """Return the black and white levels for images of the sample type of `decoded`."""
        ranges, quantiles = [], []
        readable_pages = [page for page in self._pages if not page.error_message]
        for index in sorted({0, len(readable_pages) // 2, len(readable_pages) - 1}):
            with suppress(InputError):
                page = readable_pages[index]
                image = decoded if page is decoded_page else page.decode()
                if image.dtype == decoded.dtype:
                    ranges.append(_measure_range(image))
                    if image.dtype == np.uint16:
                        quantiles.append(_measure_quantiles(image))
                        if ranges[-1][1] > _SENSOR_WHITE_LEVELS[-2] and not _is_faint(quantiles[-1], 65535):
                            break
        lows, highs = zip(*ranges or [_measure_range(decoded)], strict=True)
        low, high = min(lows), max(highs)
        if decoded.dtype == np.uint16:
            white = next(level for level in _SENSOR_WHITE_LEVELS if high <= level)
            if white > 255 and quantiles and all(_is_faint(each, white) for each in quantiles):
                return _Levels(min(each[0] for each in quantiles), max(each[-1] for each in quantiles), is_faint=True)
            return _Levels(0, white)
        for level in _NOMINAL_WHITE_LEVELS:
            if low >= 0 and high <= level and high - low >= MIN_NOMINAL_RANGE_FRACTION * level:
                return _Levels(0, level)
        return _Levels(low, high if high > low else low + 1)


def _sample_pixels(image: np.ndarray) -> np.ndarray:
    return image.ravel()[:: image.size // MAX_RANGE_SAMPLES + 1]


def _measure_quantiles(image: np.ndarray) -> list[float]:
    return np.percentile(_sample_pixels(image), [OUTLIER_PERCENT, 1, 99, 100 - OUTLIER_PERCENT]).tolist()


def _is_faint(quantiles: list[float], white: float) -> bool:
    """Return whether the samples lie in a narrow range at the dark end."""
    is_narrow = quantiles[2] - quantiles[1] < MAX_FAINT_FRACTION * white and quantiles[1] < MAX_FAINT_FRACTION * white
    return is_narrow and quantiles[3] - quantiles[0] > MIN_FAINT_LEVEL_COUNT


def _measure_range(image: np.ndarray) -> tuple[float, float]:
    if image.dtype == np.uint16:
        return 0, int(image.max())
    samples = _sample_pixels(image)
    if not (samples := samples[np.isfinite(samples)]).size:
        return 0, 0
    low, high = np.percentile(samples, [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT])
    return float(low), float(high)

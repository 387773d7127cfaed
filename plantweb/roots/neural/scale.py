"""Choose the scale at which the network sees an image's roots best, and read their polarity and direction."""

from typing import NamedTuple

import cv2
import numpy as np

from plantweb.geometry.masks import dilate_mask
from plantweb.geometry.transforms import make_scale_transform
from plantweb.media.image_transforms import resize_image
from plantweb.networks.inference import InferenceFunction
from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import CLEAR_PROBABILITY, RootMaps, RootSegmenter, compute_ridge_contrast

SURVEY_EXTENT_PX = 800  # the square root of the area at which the whole image is segmented first
THIN_WIDTH_PX = 3.2  # an image is scaled until its thinner roots are this wide
THICK_WIDTH_PX = 16.0  # a root that is then wider than this is sought in a reduced image too
CHEAP_EXTENT_PX = 1000  # up to this size, the thinner roots may be wider:
AMPLE_WIDTH_PX = 4.5
MAX_ZOOM = 2.0
MAX_ENLARGED_EXTENT_PX = 1700  # enlarging beyond this costs time and adds no detail
PROBE_SIDE_PX = 320
PROBE_COUNT = 2


class Survey(NamedTuple):
    """The segmentation of a whole image at a low resolution."""

    image: np.ndarray
    maps: RootMaps
    scale: float

    @property
    def downwardness(self) -> float:
        """The mean sine of the roots' headings: 1 if all grow down, and -1 if all grow up."""
        totals = self.maps.channels[constants.HEADING_CHANNELS][:, self.maps.centerline > CLEAR_PROBABILITY].sum(1)
        return float(totals @ np.sin(2 * np.pi * np.arange(len(totals)) / len(totals)) / (totals.sum() + 1))

    @property
    def root_contrast(self) -> float:
        """By how many gray levels a typical root is brighter than its surroundings; 0 if no root shows."""
        contrasts = compute_ridge_contrast(self.image)[self.maps.find_crests()]
        return float(np.median(contrasts)) if len(contrasts) else 0.0

    def find_plant_cells(self) -> np.ndarray:
        """Return the complex positions of roots and shoots, in the cells of the image that was surveyed."""
        rows, columns = np.nonzero(
            self.maps.channels[constants.CENTERLINE_CHANNEL : constants.MAIN_CHANNEL].max(0) > CLEAR_PROBABILITY
        )
        return make_scale_transform(1 / self.scale)(columns + 1j * rows)

    def has_thick_roots(self, scale: float) -> bool:
        """Return whether some roots are too thick for the network, in the surveyed image at `scale`."""
        widths = _read_widths_px(self.maps, self.scale) * scale
        return bool((widths > THICK_WIDTH_PX).sum() > 0.03 * len(widths) + 10)


def scale_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Resize `image` to a whole number of cells."""
    width, height = (max(round(side * scale / constants.ROOT_STRIDE_PX), 1) for side in image.shape[1::-1])
    return resize_image(image, (width * constants.ROOT_STRIDE_PX, height * constants.ROOT_STRIDE_PX))


def survey_image(network: InferenceFunction, image: np.ndarray) -> Survey:
    """Segment all of an RGB `image` at a low resolution."""
    scale = min(SURVEY_EXTENT_PX / np.sqrt(image.size / 3), 1)
    small = scale_image(image, scale)
    return Survey(small, RootSegmenter(network, small, has_thick_roots=True).segment_all(), scale)


def _read_widths_px(maps: RootMaps, scale: float) -> np.ndarray:
    """Return the width at each cell of a clear centerline's crest, so that each length of root counts alike."""
    # Enlarging an image for its root hairs would show ever more of them. A hair is short, so it lies near a tip.
    is_counted = maps.find_crests() & ~dilate_mask(maps.channels[constants.TIP_CHANNEL] > 0.3, 4)
    return maps.channels[constants.LOG_WIDTH_CHANNEL][is_counted] * constants.ROOT_STRIDE_PX / scale


def select_scale(network: InferenceFunction, image: np.ndarray, survey: Survey) -> float:
    """Return the scale for `image`. A root that is too thin reads as wider than it is, so the estimate is iterated."""
    max_scale = float(np.clip(MAX_ENLARGED_EXTENT_PX / np.sqrt(image.size / 3), 1, MAX_ZOOM))
    cheap_scale = CHEAP_EXTENT_PX / np.sqrt(image.size / 3)
    # Tips tell roots from rims, and lie where the roots are thin.
    density = cv2.GaussianBlur(
        survey.maps.centerline**2 + 10 * survey.maps.channels[constants.TIP_CHANNEL] ** 2, (0, 0), 12
    )
    centers = []
    for _ in range(PROBE_COUNT):
        centers.append(cell := cv2.minMaxLoc(density)[3])
        cv2.circle(density, cell, 40, [0], cv2.FILLED)
    scale, widths = survey.scale, _read_widths_px(survey.maps, survey.scale)
    for iteration in range(4):
        thin = float(np.quantile(widths, 0.3)) if len(widths) > 20 else 1e-3
        previous_scale, scale = scale, float(np.clip(cheap_scale, THIN_WIDTH_PX / thin, AMPLE_WIDTH_PX / thin))
        scale = float(np.clip(scale, previous_scale / 2, min(2 * previous_scale, max_scale)))
        if iteration == 3 or abs(np.log(scale / previous_scale)) < 0.1:
            break
        side, measured = round(PROBE_SIDE_PX / scale), []
        for center in centers:
            left, top = np.clip(
                np.multiply(center, constants.ROOT_STRIDE_PX / survey.scale) - side / 2,
                0,
                np.maximum(np.subtract(image.shape[1::-1], side), 0),
            ).astype(int)
            window = scale_image(image[top : top + side, left : left + side], scale)
            measured.append(_read_widths_px(RootSegmenter(network, window).segment_all(), scale))
        widths = np.concatenate(measured)
    return float(scale)

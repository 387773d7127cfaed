"""Read a series for the default root tracker: each scan decoded once, upright, scaled and registered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from plantweb.geometry.masks import dilate_mask
from plantweb.geometry.transforms import make_scale_matrix, transform_complex_points
from plantweb.media.frames import Frames
from plantweb.media.image_transforms import resize_image
from plantweb.model.tracks import Point
from plantweb.networks.inference import InferenceFunction
from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import RootSegmenter, compute_ridge_contrast
from plantweb.roots.neural.rig_lines import detect_rig_lines
from plantweb.roots.neural.scale import scale_image, select_scale, survey_image
from plantweb.roots.preprocessing.registration import FEATURE_EXTENT_PX, Alignment, ScanRegistration
from plantweb.roots.preprocessing.scan_reader import CropBox, ScanReader, make_crop_mask
from plantweb.roots.preprocessing.segmentation import compute_contrast_map

MAX_EXTENT_PX = 3400  # the square root of the area at which scans are read
RENEWAL_CORRELATION = 0.7  # below this, a scan becomes the one to which later scans are registered
MIN_REGISTERED_CORRELATION = 0.3
MIN_FLIPPED_CORRELATION = 0.5
MIN_INVERSION_MARGIN = 1.0  # in `Survey.downwardness`, to flip a series whose scans all lie the same way
RIG_WEIGHT = 0.1  # of long straight lines in the first scan, and of what looks like a root in the empty rig


@dataclass(frozen=True)
class RegisteredScan:
    """One upright scan at the network's scale."""

    index: int
    image: np.ndarray
    is_flipped: bool
    correlation: float  # with the scan to which it was registered; 0 if that failed
    to_stabilized: np.ndarray  # (3, 3), from its cells to those of the first lit scan

    @property
    def is_registered(self) -> bool:
        """Whether `to_stabilized` was measured, and not copied from an earlier scan."""
        return self.correlation > 0


class RootSeries:
    """The scans of `frames`. `crop` is in the pixels of the first scan as it is stored."""

    def __init__(
        self,
        network: InferenceFunction,
        frames: Frames,
        sources: Sequence[Point],
        reference: Frames | None,
        crop: CropBox | None,
        polarity: str,
    ) -> None:
        self.network, self._frames, self._polarity = network, frames, polarity
        long_side = max(frames.width, frames.height)
        self._long_side = round(long_side * min(MAX_EXTENT_PX / np.sqrt(frames.width * frames.height), 1))
        self.reader = ScanReader(frames, lambda frame: frame.rgb(self._long_side), {point.frame for point in sources})
        self.first_index, self.last_index = self.reader.lit_indices[0], self.reader.find_last_sharp_index()
        last = self.reader.samples[self.last_index]
        self.survey = survey_image(network, last)
        contrast = self.survey.root_contrast
        self._has_bright_roots = contrast > 0 if polarity == "auto" else polarity == "bright"
        self.root_contrast = abs(contrast) * (1 if self._has_bright_roots else -1)
        scale = select_scale(network, last, self.survey)
        self._size, self._has_thick_roots = scale_image(last, scale).shape[1::-1], self.survey.has_thick_roots(scale)
        self._long_side = min(max(self._size), self._long_side)
        self.to_px = make_scale_matrix(
            *np.multiply((frames.width, frames.height), constants.ROOT_STRIDE_PX) / self._size
        )
        self.is_first_flipped = False
        self.samples = self._register_samples()
        if self._is_inverted(last):
            self.is_first_flipped = True
            self.samples = self._register_samples()
        self._mask = self._build_mask(reference, crop, np.array(list(map(self.to_stabilized_source, sources)), complex))

    def _compute_contrast(self, image: np.ndarray) -> np.ndarray:
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        return compute_contrast_map(gray, self._has_bright_roots, self._block_size)

    @property
    def _block_size(self) -> int:
        return max(round(np.sqrt(np.prod(self._size)) / FEATURE_EXTENT_PX), 1)

    def _align_image(self, image: np.ndarray, registration: ScanRegistration) -> Alignment:
        """Return the alignment of a scaled `image`, in cells. It is the identity if the images share nothing."""
        alignment = registration.align(self._compute_contrast(image))
        if alignment.correlation < (
            MIN_FLIPPED_CORRELATION if alignment.is_flipped != self.is_first_flipped else MIN_REGISTERED_CORRELATION
        ):
            return Alignment(self.is_first_flipped, np.eye(3), 0)
        to_cells = make_scale_matrix(*[self._block_size / constants.ROOT_STRIDE_PX] * 2)
        # The last row of blocks may be incomplete, which shifts a flipped image.
        to_blocks = np.linalg.inv(to_cells) + np.outer(
            [0, alignment.is_flipped * (-len(image) % self._block_size) / self._block_size, 0], [0, 0, 1]
        )
        return alignment._replace(to_reference=to_cells @ alignment.to_reference @ to_blocks)

    def _register_scan(
        self, index: int, image: np.ndarray, registration: ScanRegistration, to_stabilized: np.ndarray
    ) -> RegisteredScan:
        image = resize_image(image, self._size)
        is_flipped, to_key, correlation = self._align_image(image, registration)
        upright = cv2.flip(image, 0) if is_flipped else image
        return RegisteredScan(index, upright, is_flipped, correlation, to_stabilized @ to_key)

    def _register_samples(self) -> dict[int, RegisteredScan]:
        """Register the lit sample scans directly to the first."""
        first = resize_image(self.reader.samples[self.first_index], self._size)
        first = cv2.flip(first, 0) if self.is_first_flipped else first
        self._registration = ScanRegistration(self._compute_contrast(first))
        return {self.first_index: RegisteredScan(self.first_index, first, self.is_first_flipped, 1, np.eye(3))} | {
            index: self._register_scan(index, self.reader.samples[index], self._registration, np.eye(3))
            for index in self.reader.lit_indices[1:]
        }

    def _is_inverted(self, last: np.ndarray) -> bool:
        """Return whether the first scan is stored upside down. The network favors down, so it sees both ways."""
        margin = 0 if any(scan.is_flipped for scan in self.samples.values()) else MIN_INVERSION_MARGIN
        downwardness = self.survey.downwardness
        is_last_flipped = (
            downwardness < 1 - margin - 0.2
            and survey_image(self.network, cv2.flip(last, 0)).downwardness - downwardness > margin
        )
        return is_last_flipped != self.samples[self.last_index].is_flipped

    def _build_mask(self, reference: Frames | None, crop: CropBox | None, sources: np.ndarray) -> np.ndarray:
        """Return the weight of roots in each stabilized cell."""
        shape = tuple(side // constants.ROOT_STRIDE_PX for side in self._size[::-1])
        mask = make_crop_mask(self._frames, crop, shape, self.to_px).astype(np.float32)
        mask = cv2.flip(mask, 0) if self.is_first_flipped else mask
        mask[detect_rig_lines(self.samples[self.first_index].image, self.root_contrast, sources) > 0] *= RIG_WEIGHT
        if reference:
            rig = self._register_scan(0, reference[0].rgb(self._long_side), self._registration, np.eye(3))
            is_root = dilate_mask(RootSegmenter(self.network, rig.image).segment_all().centerline > 0.2, 2)
            mask[cv2.warpAffine(is_root.view(np.uint8), rig.to_stabilized[:2], mask.shape[::-1]) > 0] *= RIG_WEIGHT
        return mask

    def create_segmenter(self, scan: RegisteredScan) -> RootSegmenter:
        """Return a segmenter for `scan` that ignores the rig, what is cropped off, and the other polarity."""
        flags, size = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, self._mask.shape[::-1]
        mask = cv2.warpAffine(self._mask, scan.to_stabilized[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        if self._polarity != "auto":
            contrasts = compute_ridge_contrast(scan.image) * (1 if self._has_bright_roots else -1)
            # The flank of a line of the other polarity has the right sign too, but a lower magnitude.
            is_stronger = cv2.dilate(contrasts, np.ones((7, 7), np.uint8)) > cv2.dilate(
                -contrasts, np.ones((7, 7), np.uint8)
            )
            mask = mask * is_stronger
        return RootSegmenter(self.network, scan.image, mask, self._has_thick_roots)

    def find_plant_cells(self, scan: RegisteredScan) -> np.ndarray:
        """Return the positions in `scan` at which a low-resolution segmentation shows roots or shoots."""
        return survey_image(self.network, scan.image).find_plant_cells()

    def to_stabilized_source(self, click: Point) -> complex:
        """Return a clicked source in stabilized cells.

        A click on a scan that is stored upside down may be meant before or after flipping; the higher position is.
        """
        scan = self.samples.get(click.frame, self.samples[self.first_index])
        y = min(click.y, self._frames.height - 1 - click.y) if scan.is_flipped else click.y
        return complex(
            transform_complex_points(scan.to_stabilized @ np.linalg.inv(self.to_px), np.array(complex(click.x, y)))
        )

    def __iter__(self) -> Iterator[RegisteredScan]:
        """Yield the readable scans. Each is registered to the latest one that differed much from those before."""
        registration, key = self._registration, self.samples[self.first_index]
        for index, image in self.reader:
            if index == self.first_index or (index in self.samples and key.index == self.first_index):
                scan = self.samples[index]
            else:
                scan = self._register_scan(index, image, registration, key.to_stabilized)
            if scan.correlation < RENEWAL_CORRELATION and self.reader.is_lit(image):
                registration, key = ScanRegistration(self._compute_contrast(scan.image)), scan
            yield scan

"""Prepare scans for Alabart's methods and curve tracking: registered and thresholded, with their rig."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from plantweb.geometry.masks import compute_image_extent, dilate_mask, warp_mask
from plantweb.geometry.transforms import make_scale_matrix, transform_complex_points
from plantweb.media.frames import Frames
from plantweb.media.image_transforms import resize_image
from plantweb.model.tracks import Point
from plantweb.roots.preprocessing.registration import ScanRegistration
from plantweb.roots.preprocessing.rig_mask import (
    compute_crossing_distance,
    compute_static_mask,
    detect_horizontal_bars,
    estimate_rig_mask,
    extract_plant_mask,
)
from plantweb.roots.preprocessing.scan_reader import CropBox, ScanReader, make_crop_mask
from plantweb.roots.preprocessing.segmentation import (
    compute_contrast_map,
    has_bright_roots,
    measure_root_contrast,
    remove_small_components,
    threshold_foreground,
)
from plantweb.roots.preprocessing.sources_from_image import detect_sources_in_image
from plantweb.roots.preprocessing.sources_from_series import compute_inverted_fraction, detect_crowns

TARGET_EXTENT_CELLS = 1583  # super-pixels to an image's extent, as Alabart's 5 x 5 pixels are to 15300 x 4096
RIG_MARGIN_CELLS = 2  # for the error of registration and the rig's soft edge
INVERTED_FRACTION_THRESHOLD = 0.85  # of root above the seeds, to flip a series whose scans all lie the same way
MIN_BACKLIT_CONTRAST = 100  # of 255: roots in front of a light block more of it than this


@dataclass(frozen=True)
class Scan:
    """One upright scan. Its masks and sources are in cells, the finer of Alabart's super-pixels."""

    index: int
    is_flipped: bool
    gray: np.ndarray  # one or two pixels to a cell
    contrast: np.ndarray
    foreground: np.ndarray  # inside the crop, rig included
    rig: np.ndarray
    sources: np.ndarray
    to_stabilized: np.ndarray  # (3, 3), to the cells of the first readable scan


class ScanSeries:
    """`sources` and `crop` are in the pixels of a scan as it is stored; the crop in those of the first."""

    def __init__(
        self,
        frames: Frames,
        sources: Sequence[Point] = (),
        reference: Frames | None = None,
        crop: CropBox | None = None,
    ) -> None:
        self._frames = frames
        shrink = min(1.0, 2 * TARGET_EXTENT_CELLS / np.sqrt(frames.width * frames.height))
        self._long_side = round(max(frames.width, frames.height) * shrink)
        self.reader = ScanReader(frames, lambda frame: frame.grey(self._long_side), {point.frame for point in sources})
        self._sampled_images, self._illuminated_indices = self.reader.samples, self.reader.lit_indices
        self.reference_index, last = self._illuminated_indices[0], self._illuminated_indices[-1]
        gray = self._sampled_images[self.reference_index]
        self.cell_size_px = max(1, round(compute_image_extent(gray) / TARGET_EXTENT_CELLS))
        to_working = make_scale_matrix(gray.shape[1] / frames.width, gray.shape[0] / frames.height)
        self.to_px = np.linalg.inv(to_working) @ make_scale_matrix(self.cell_size_px, self.cell_size_px)  # from cells
        clicks = np.array([complex(source.x, source.y) for source in sources], complex)
        self.has_bright_roots = has_bright_roots(
            gray, self._sampled_images[last], list(transform_complex_points(to_working, clicks))
        )
        self.crop_mask = make_crop_mask(
            frames, crop, gray[:: self.cell_size_px, :: self.cell_size_px].shape, self.to_px
        )
        rig_image = None if reference is None else resize_image(reference[0].grey(self._long_side), gray.shape[::-1])
        self.is_reference_flipped = False
        self._rig: np.ndarray
        masks, mixed = self._register_samples(rig_image)
        if compute_inverted_fraction(masks, self._rig) > (0.5 if mixed else INVERTED_FRACTION_THRESHOLD):
            self.is_reference_flipped, self.crop_mask = True, cv2.flip(self.crop_mask.view(np.uint8), 0).view(bool)
            masks, _ = self._register_samples(rig_image)
        if sources:
            self.sources = np.array([self._to_stabilized_source(source, masks[-1]) for source in sources])
        else:
            self.sources = self._detect_sources(masks)
        self._root_contrast = self._measure_contrast(masks)
        masks = self._compute_stabilized_masks(self._root_contrast)
        if not sources:  # again, now that root hairs and shadows are gone
            self.sources = self._detect_sources(masks)
        if rig_image is None:
            self._rig = dilate_mask(estimate_rig_mask(masks, list(self.sources)), RIG_MARGIN_CELLS)
        else:
            self._rig = self._segment_rig_image(self._root_contrast)

    @property
    def is_backlit(self) -> bool:
        """Whether the roots are dark against a light, so that a threshold finds them."""
        return not self.has_bright_roots and self._root_contrast > MIN_BACKLIT_CONTRAST

    def _align_image(self, gray: np.ndarray) -> tuple[bool, np.ndarray, np.ndarray]:
        """Return whether `gray` is flipped, its upright contrast map, and its map to stabilized cells."""
        contrast = compute_contrast_map(gray, self.has_bright_roots, self.cell_size_px)
        is_flipped, to_stabilized, _ = self._registration.align(contrast)
        # Made anew, since a last row of cells that is not full would shift the flipped ones.
        return (
            is_flipped,
            compute_contrast_map(cv2.flip(gray, 0), self.has_bright_roots, self.cell_size_px)
            if is_flipped
            else contrast,
            to_stabilized,
        )

    def _register_samples(self, rig_image: np.ndarray | None) -> tuple[list[np.ndarray], bool]:
        """Register the samples and estimate the rig. Return their stabilized masks, and whether their flips differ."""
        first = self._sampled_images[self.reference_index]
        key = compute_contrast_map(
            cv2.flip(first, 0) if self.is_reference_flipped else first, self.has_bright_roots, self.cell_size_px
        )
        self._registration = ScanRegistration(key)
        self._alignments = {self.reference_index: (self.is_reference_flipped, key, np.eye(3))}
        self._alignments |= {
            index: self._align_image(self._sampled_images[index]) for index in self._illuminated_indices[1:]
        }
        self._rig_alignment = None if rig_image is None else self._align_image(rig_image)
        masks = self._compute_stabilized_masks(0)
        self._rig = (
            self._segment_rig_image(0) if self._rig_alignment else detect_horizontal_bars(compute_static_mask(masks))
        )
        return masks, len({is_flipped for is_flipped, _, _ in self._alignments.values()}) > 1

    def _compute_stabilized_masks(self, root_contrast: float) -> list[np.ndarray]:
        return [
            warp_mask(remove_small_components(threshold_foreground(contrast, root_contrast)), to_stabilized)
            & self.crop_mask
            for _, contrast, to_stabilized in self._alignments.values()
        ]

    def _segment_rig_image(self, root_contrast: float) -> np.ndarray:
        assert self._rig_alignment
        _, contrast, to_stabilized = self._rig_alignment
        rig = remove_small_components(threshold_foreground(contrast, root_contrast))
        return dilate_mask(warp_mask(rig, to_stabilized), RIG_MARGIN_CELLS)

    def _to_stabilized_source(self, click: Point, mask: np.ndarray) -> complex:
        """Return `click` in stabilized cells. In a flipped scan, select the reading with more root below it."""
        is_flipped, _, to_stabilized = self._alignments.get(click.frame, self._alignments[self.reference_index])
        rows = [self._frames.height - 1 - click.y, click.y] if is_flipped else [click.y]
        positions = transform_complex_points(to_stabilized @ np.linalg.inv(self.to_px), click.x + 1j * np.array(rows))
        if len(positions) == 1:
            return complex(positions[0])
        below = [
            extract_plant_mask(mask, self._rig, [position])[max(0, int(position.imag)) :].sum()
            for position in positions
        ]
        return complex(positions[np.argmax(below)])

    def _detect_sources(self, masks: list[np.ndarray]) -> np.ndarray:
        if len(masks) == 1:
            return detect_sources_in_image(self._alignments[self.reference_index][1] * self.crop_mask)
        return np.array([crown.position for crown in detect_crowns(masks, self._rig)], complex)

    def _measure_contrast(self, masks: list[np.ndarray]) -> float:
        _, contrast, to_stabilized = self._alignments[max(self._alignments)]
        rig = self._rig | dilate_mask(
            estimate_rig_mask(masks, list(self.sources)), compute_crossing_distance(self._rig)
        )
        roots = extract_plant_mask(masks[-1], rig, list(self.sources))
        if len(self.sources):
            roots[: max(0, int(self.sources.imag.min()))] = False
        return measure_root_contrast(contrast, warp_mask(roots, np.linalg.inv(to_stabilized)))

    def __iter__(self) -> Iterator[Scan]:
        """Yield every readable scan, in order."""
        for index, gray in self.reader:
            yield self._build_scan(index, gray)

    def _build_scan(self, index: int, gray: np.ndarray) -> Scan:
        is_flipped, contrast, to_stabilized = self._alignments.get(index) or self._align_image(gray)
        from_stabilized = np.linalg.inv(to_stabilized)
        foreground = threshold_foreground(contrast, self._root_contrast)
        if not self.crop_mask.all():
            foreground &= warp_mask(self.crop_mask, from_stabilized)
        rig, sources = warp_mask(self._rig, from_stabilized), transform_complex_points(from_stabilized, self.sources)
        upright = cv2.flip(gray, 0) if is_flipped else gray
        return Scan(index, is_flipped, upright, contrast, foreground, rig, sources, to_stabilized)

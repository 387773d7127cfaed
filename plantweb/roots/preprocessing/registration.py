"""Register a scan to a reference scan: whether it is flipped, and how the rig or the camera has moved."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from plantweb.geometry.masks import compute_image_extent, dilate_mask
from plantweb.geometry.transforms import make_scale_matrix
from plantweb.media.image_transforms import resize_image

CORRELATION_EXTENT_PX = 400  # of the images that are compared; the other pixel values refer to it
FEATURE_EXTENT_PX = 900  # extent of those in which features are matched
SUFFICIENT_CORRELATION = 0.85  # above this correlation, a shift explains all and no features are matched
MIN_CORRELATION = 0.25  # below this the images fraction nothing, and the scan is taken as it is
MAX_RESIDUAL_RATIO = 0.9  # that a further degree of freedom must achieve, since growth and sway resemble motion
MIN_REFINEMENT_RATIO = 0.7  # to the better orientation's correlation; below it, the other is not refined
FLIP_MARGIN = 0.1  # in correlation, by which the flipped view must be better, since most scans are upright
MIN_FEATURE_MATCHES = 8
RANSAC_THRESHOLD_PX = 4  # generous, as a dish's lid and floor shift against each other between views
MAX_SCALE_CHANGE = 2.0


class Alignment(NamedTuple):
    is_flipped: bool  # flip it top to bottom first
    to_reference: np.ndarray  # (3, 3), from its pixels once turned
    correlation: float  # 0 if the images fraction nothing


class _Fit(NamedTuple):
    to_reference: np.ndarray
    correlation: float


class _RegistrationImage:
    def __init__(self, contrast: np.ndarray) -> None:
        self._contrast = contrast
        small, self.to_downscaled = self._resize_to_extent(CORRELATION_EXTENT_PX)
        # The square root evens out faint and strong objects.
        soft = cv2.GaussianBlur(np.sqrt(small.astype(np.float32)), (0, 0), 1)
        self.image = cv2.subtract(soft, cv2.blur(soft, (25, 25)))

    def _resize_to_extent(self, to_px: int) -> tuple[np.ndarray, np.ndarray]:
        height, width = self._contrast.shape
        scale = min(1.0, to_px / compute_image_extent(self._contrast))
        size = max(2, round(width * scale)), max(2, round(height * scale))
        return resize_image(self._contrast, size), make_scale_matrix(size[0] / width, size[1] / height)

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray | None]:
        small, shrink = self._resize_to_extent(FEATURE_EXTENT_PX)
        points, descriptors = cv2.SIFT.create(1500).detectAndCompute(cv2.convertScaleAbs(np.sqrt(small * 255.0)), None)
        positions = np.array([(*point.pt, 1) for point in points]).reshape(-1, 3)
        return (positions @ (self.to_downscaled @ np.linalg.inv(shrink)).T)[:, :2], descriptors


class ScanRegistration:
    """Alabart shifts the empty rig to the least squared difference (section 2.1). Correlation does the same in any
    light; a turn, and for a hand-held camera a zoom, are added where they fit clearly better.
    """

    def __init__(self, reference_contrast: np.ndarray) -> None:
        self._reference = _RegistrationImage(reference_contrast)
        image = self._reference.image
        # What grows later is no evidence against a placement, so only the key's own objects are compared.
        self._foreground_mask = dilate_mask(image > 2 * image.std(), 4)
        # A dish looks the same upside down, and would drown the seedlings that tell which way is up.
        mirror = _RegistrationImage(cv2.flip(reference_contrast, 0))
        mirrored = self._warp(mirror, self._refine_transform(mirror, self._estimate_translation(mirror)))
        self._asymmetry_mask = dilate_mask((image > image.std()) & ~dilate_mask(mirrored > image / 2, 1), 3)

    def align(self, contrast: np.ndarray) -> Alignment:
        if not self._asymmetry_mask.any():
            return Alignment(False, np.eye(3), 0)
        views = _RegistrationImage(contrast), _RegistrationImage(cv2.flip(contrast, 0))
        fits = [
            self._select_better_fit(view, self._score_transform(view, np.eye(3)), self._estimate_translation(view))
            for view in views
        ]
        initial_correlation = max(fit.correlation for fit in fits)
        for view_index, view in enumerate(views):
            if fits[view_index].correlation > MIN_REFINEMENT_RATIO * initial_correlation:
                fits[view_index] = self._select_better_fit(
                    view, fits[view_index], self._refine_transform(view, fits[view_index].to_reference)
                )
        if max(fit.correlation for fit in fits) < SUFFICIENT_CORRELATION:
            for view_index, view in enumerate(views):
                if (matched := self._match_features(view)) is not None:
                    fits[view_index] = self._select_better_fit(
                        view, fits[view_index], self._refine_transform(view, matched)
                    )
        upright, flipped = (
            fit.correlation + self._score_transform(view, fit.to_reference, self._asymmetry_mask).correlation
            for view, fit in zip(views, fits, strict=True)
        )
        is_flipped = flipped > upright + FLIP_MARGIN
        if fits[is_flipped].correlation < MIN_CORRELATION:
            return Alignment(False, np.eye(3), 0)
        return Alignment(
            is_flipped,
            np.linalg.inv(self._reference.to_downscaled) @ fits[is_flipped].to_reference @ views[0].to_downscaled,
            fits[is_flipped].correlation,
        )

    def _select_better_fit(self, view: _RegistrationImage, fit: _Fit, to_reference: np.ndarray) -> _Fit:
        other = self._score_transform(view, to_reference)
        return other if 1 - other.correlation < MAX_RESIDUAL_RATIO * (1 - fit.correlation) else fit

    def _warp(self, view: _RegistrationImage, to_reference: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(view.image, to_reference[:2], self._reference.image.shape[::-1])

    def _score_transform(
        self, view: _RegistrationImage, to_reference: np.ndarray, where: np.ndarray | None = None
    ) -> _Fit:
        where = self._foreground_mask if where is None else where
        reference_values, view_values = self._reference.image[where], self._warp(view, to_reference)[where]
        return _Fit(
            to_reference,
            float(
                np.sum(reference_values * view_values)
                / (np.sqrt(np.sum(reference_values**2) * np.sum(view_values**2)) + 1e-9)
            ),
        )

    def _estimate_translation(self, view: _RegistrationImage) -> np.ndarray:
        height, width = view.image.shape
        down, across = max(1, height // 5), max(1, width // 5)
        padded = cv2.copyMakeBorder(self._reference.image, down, down, across, across, cv2.BORDER_CONSTANT)
        x, y = cv2.minMaxLoc(cv2.matchTemplate(padded, view.image, cv2.TM_CCORR))[3]
        if x in (0, 2 * across) or y in (0, 2 * down):  # no peak, only the end of the search
            return np.eye(3)
        return np.array([[1, 0, x - across], [0, 1, y - down], [0, 0, 1]], float)

    def _refine_transform(self, view: _RegistrationImage, to_reference: np.ndarray) -> np.ndarray:
        """Return `to_reference`, refined by the translation and rotation that maximize the correlation."""
        key, moved = self._reference.image, self._warp(view, to_reference)
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)
        with suppress(cv2.error):  # it does not converge on images that are unlike
            start, mask = np.eye(2, 3, dtype=np.float32), self._foreground_mask.view(np.uint8)
            _, refinement = cv2.findTransformECC(moved, key, start, cv2.MOTION_EUCLIDEAN, stop, mask, 1)
            return np.vstack([refinement, [0, 0, 1]]) @ to_reference
        return to_reference

    def _match_features(self, view: _RegistrationImage) -> np.ndarray | None:
        (positions, descriptors), (reference_positions, reference_descriptors) = view.features, self._reference.features
        if (
            descriptors is None
            or reference_descriptors is None
            or min(len(positions), len(reference_positions)) < MIN_FEATURE_MATCHES
        ):
            return None
        matches = cv2.BFMatcher(crossCheck=True).match(descriptors, reference_descriptors)
        if len(matches) < MIN_FEATURE_MATCHES:
            return None
        indices, reference_indices = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
        fit, inlier_mask = cv2.estimateAffinePartial2D(
            positions[indices],
            reference_positions[reference_indices],
            ransacReprojThreshold=RANSAC_THRESHOLD_PX,
            maxIters=5000,
        )
        # A fit that turns the image over would pass an upside-down scan of a symmetric rig as upright.
        if (
            fit is None
            or inlier_mask.sum() < MIN_FEATURE_MATCHES
            or not 1 / MAX_SCALE_CHANGE < fit[0, 0] < MAX_SCALE_CHANGE
        ):
            return None
        return np.vstack([fit, [0, 0, 1]])

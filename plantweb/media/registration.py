"""Register a frame to a keyframe, and decide whether the camera or only the plants moved.

Features are small patches on corners and edges. An edge constrains motion only along its normal, so each feature
measures distances in its own metric. Points are complex numbers, x + iy, in pixels of the working image.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from plantweb.geometry.transforms import SimilarityTransform, make_scale_transform, to_complex_points, to_xy_array

WORKING_LONG_SIDE_PX = 320
CELL_PX = 16  # one feature per cell, so that a leafy plant cannot outvote a plain background
PATCH_PX = 13
TIP_MARGIN_PX = 22  # features within this distance of a tracked tip belong to the plant
FIXED_POINT_RADIUS_PX = 30
NOISE_GRADIENT = 2.0  # gray levels per pixel; a weaker feature may be sensor noise and has little weight
BLACK_OFFSET = 12  # gray levels, added so that ratios do not amplify the noise of dark pixels
MIN_CORRELATION = 0.7  # of two patches that show the same thing
MIN_FEATURE_COUNT = 6
MAX_STATIC_SHIFT_PX = 0.12  # a smaller shift is noise
MIN_REGISTERED_SHIFT_PX = 0.24  # a smaller shift accumulates before it is worth a registration
MAX_RIGID_RESIDUAL_PX = 0.6  # a feature with a larger residual moves independently of the scene
MAX_PARALLAX_PX = 3.0  # a feature with a larger residual does not support a motion, however large that is
MIN_SUPPORT = 0.15  # of the total feature weight; with less, the frame shows a different scene
SUFFICIENT_SUPPORT = 0.5  # with more, no other motion or keyframe is tried
MIN_JUMP_SUPPORT = 0.75  # of an abrupt motion that needs no vote
MIN_VOTER_FRACTION = 0.4  # of a motion's support
MIN_VOTE_RATIO = 4.0  # of the votes for a motion to those for rest
MIN_SPREAD = 0.11  # of the width and height: the voters' standard deviation along their minor axis
SEARCH_LONG_SIDE_PX = 80
SEARCH_SCALE_ROTATIONS = np.exp(
    sorted((np.linspace(-0.32, 0.32, 9)[:, None] + 1j * np.radians(np.arange(-25, 26, 5))).ravel(), key=abs)
)
_OPTICAL_FLOW_OPTIONS = {
    "winSize": (PATCH_PX, PATCH_PX),
    "maxLevel": 1,
    "minEigThreshold": 1e-6,  # admits edges
}


class WorkingImage:
    """A gray frame at the working size, and the filtered images derived from it."""

    def __init__(self, gray: np.ndarray) -> None:
        self.gray = gray

    @cached_property
    def detail(self) -> np.ndarray:
        """Fine detail relative to the local brightness, which is invariant to illumination. Zero is 128."""
        image = self.gray.astype(np.float32) + BLACK_OFFSET
        ratio = cv2.divide(cv2.GaussianBlur(image, (3, 3), 0), image + cv2.blur(image, (PATCH_PX, PATCH_PX)))
        return cv2.convertScaleAbs(ratio, alpha=600, beta=-172)

    @cached_property
    def coarse(self) -> np.ndarray:
        """The band-pass image at the search size, normalized so that strong and moderate edges are alike."""
        scale = min(1, SEARCH_LONG_SIDE_PX / max(self.gray.shape))
        size = [max(1, round(side * scale)) for side in self.gray.shape[::-1]]
        smooth = cv2.resize(self.gray.astype(np.float32), size, interpolation=cv2.INTER_AREA) + BLACK_OFFSET
        image = np.log(smooth)
        band = cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 2)
        noise = scale * cv2.mean(cv2.absdiff(self.gray, cv2.blur(self.gray, (3, 3))))[0] / smooth
        return band / (np.sqrt(cv2.GaussianBlur(band * band, (0, 0), 3)) + 0.02 + 5 * noise)

    def differs_from(self, other: WorkingImage) -> bool:
        """Return whether the two images have structure above noise, and most of it does not coincide."""
        energy = np.mean(self.coarse**2 + other.coarse**2)
        return bool(np.mean((self.coarse - other.coarse) ** 2) > 0.5 * energy + 0.02)


@dataclass(frozen=True)
class Match:
    """A motion from a keyframe to a frame, and the evidence for it."""

    motion: SimilarityTransform
    residuals_px: np.ndarray  # of each feature; infinite if it was not found
    support: float  # the fraction of the feature weight that the motion explains


class Keyframe:
    """A reference frame and its features: those around `fixed_point` if it is given, else those away from `tips`."""

    def __init__(self, image: WorkingImage, tips: np.ndarray, fixed_point: complex | None) -> None:
        self._image, self._fixed_point = image, fixed_point
        self.points, self.metrics, self._strengths = _detect_features(image.gray, tips, fixed_point)
        self.weights = self._strengths.copy()  # decays for a feature that moves independently
        self.motion = SimilarityTransform()  # to the latest frame that matched
        self._neighbor_counts = np.count_nonzero(np.abs(self.points[:, None] - self.points) < PATCH_PX, axis=1)
        self._patches = _extract_patches(image.detail, self.points)

    @property
    def is_stale(self) -> bool:
        """Whether most features have changed or moved independently."""
        return bool(self.weights.sum() < MIN_SUPPORT * self._strengths.sum())

    def accept(self, match: Match) -> None:
        """Make `match` the state of rest, and move each feature's weight towards its agreement with it."""
        self.motion = match.motion
        self.weights += 0.15 * ((match.residuals_px < MAX_RIGID_RESIDUAL_PX) * self._strengths - self.weights)

    def register(self, image: WorkingImage, prior: SimilarityTransform, *, is_abrupt: bool) -> Match | None:
        """Return the match to `image`, or None if it shows a different scene.

        The motion is `prior` unless the evidence against that is clear. `is_abrupt` says that `image` differs from its
        predecessor more than smooth growth explains.
        """
        if len(self.points) < MIN_FEATURE_COUNT:
            return None
        observed = self._track(image, prior)
        rest = self._compare(observed, prior)
        is_displaced = np.isfinite(rest.residuals_px) & (rest.residuals_px > MAX_STATIC_SHIFT_PX)
        if rest.support >= SUFFICIENT_SUPPORT and self._sum_weights(is_displaced) < MIN_VOTER_FRACTION * rest.support:
            return rest
        candidates = [self._compare(observed, self._fit_motion(observed, prior, prior.scale_rotation))]
        if candidates[0].support < SUFFICIENT_SUPPORT:
            for motion in self._search_motions(image, prior.scale_rotation):
                for _ in range(2):
                    observed = self._track(image, motion)
                    motion = self._fit_motion(observed, motion, prior.scale_rotation)
                candidates.append(self._compare(observed, motion))
        moved = max(candidates, key=lambda candidate: candidate.support)
        # A plant leaves at least its base behind, and does not jump.
        is_jump = is_abrupt and moved.support > max(MIN_JUMP_SUPPORT, MIN_VOTE_RATIO * rest.support)
        match = (
            moved
            if is_jump or self._wins_vote(moved, rest, MAX_PARALLAX_PX if is_abrupt else MAX_RIGID_RESIDUAL_PX)
            else rest
        )
        # The patches around a fixed point overlap, so more of them match by chance.
        return match if match.support >= (MIN_SUPPORT if self._fixed_point is None else SUFFICIENT_SUPPORT) else None

    def _wins_vote(self, moved: Match, rest: Match, max_residual_px: float) -> bool:
        """Return whether features all over the scene prefer `moved` to `rest`, and few prefer `rest`.

        A feature abstains if it fits both motions or neither, so a motion within the noise gets too few votes.
        """
        separations = self._measure(moved.motion(self.points) - rest.motion(self.points))
        tolerances = separations / 2 * (separations > MAX_STATIC_SHIFT_PX)
        is_moved = moved.residuals_px < np.minimum(tolerances, max_residual_px)
        is_at_rest = rest.residuals_px < np.minimum(tolerances, MAX_PARALLAX_PX / 2)
        if (
            np.count_nonzero(is_moved) < MIN_FEATURE_COUNT
            or self._sum_weights(is_moved) < MIN_VOTER_FRACTION * moved.support
        ):
            return False
        # A feature that was found is not noise, so a faint speck on the backdrop has a full vote.
        # Overlapping patches share one.
        votes = self.weights / self._strengths / self._neighbor_counts
        if self._fixed_point is not None:
            return bool(votes[is_moved].sum() > votes[is_at_rest].sum())
        positions = to_xy_array(self.points[is_moved]) / self._image.gray.shape[::-1]
        minor_variance = np.linalg.eigvalsh(np.cov(positions.T, aweights=votes[is_moved], bias=True))[0]
        return bool(minor_variance > MIN_SPREAD**2 and votes[is_moved].sum() > MIN_VOTE_RATIO * votes[is_at_rest].sum())

    def _sum_weights(self, mask: np.ndarray) -> float:
        """Return the fraction of the total weight that the features in `mask` have."""
        return float(self.weights @ mask / self.weights.sum())

    def _measure(self, offsets: np.ndarray) -> np.ndarray:
        """Return the length of each feature's offset in that feature's metric."""
        vectors = to_xy_array(offsets)
        return np.sqrt(np.abs(np.einsum("ni,nij,nj->n", vectors, self.metrics, vectors)))

    def _compare(self, observed: np.ndarray, motion: SimilarityTransform) -> Match:
        residuals_px = self._measure(observed - motion(self.points))
        residuals_px[np.isnan(residuals_px)] = np.inf
        max_residual_px = MAX_PARALLAX_PX if self._fixed_point is None else 2 * MAX_RIGID_RESIDUAL_PX
        return Match(motion, residuals_px, self._sum_weights(residuals_px < max_residual_px))

    def _track(self, image: WorkingImage, motion: SimilarityTransform) -> np.ndarray:
        """Return each feature's position in `image` near its prediction by `motion`, or NaN if it is not there."""
        detail = image.detail
        if motion != SimilarityTransform():
            detail = cv2.warpAffine(detail, motion.invert().to_matrix(), detail.shape[::-1], borderValue=[128])
        start = to_xy_array(self.points).astype(np.float32)
        end, status, _ = cv2.calcOpticalFlowPyrLK(self._image.detail, detail, start, None, **_OPTICAL_FLOW_OPTIONS)  # type: ignore[call-overload]
        positions = to_complex_points(end)
        correlations = np.einsum("np,np->n", self._patches, _extract_patches(detail, positions))
        return np.where((status[:, 0] > 0) & (correlations > MIN_CORRELATION), motion(positions), np.nan)

    def _fit_motion(
        self, observed: np.ndarray, initial: SimilarityTransform, scale_rotation: complex
    ) -> SimilarityTransform:
        """Return the dominant motion to `observed`. It keeps `scale_rotation` unless another fits much better."""
        is_found = ~np.isnan(observed)
        if np.count_nonzero(is_found) < MIN_FEATURE_COUNT:
            return initial
        features = self.points[is_found], observed[is_found], self.metrics[is_found], self.weights[is_found]
        similarity, similarity_residual_px = _fit_robustly(*features, initial, parameter_count=4)
        center = np.average(self.points[is_found], weights=self.weights[is_found])
        unrotated = SimilarityTransform(scale_rotation, similarity(center) - scale_rotation * center)
        translation, translation_residual_px = _fit_robustly(*features, unrotated, parameter_count=2)
        return similarity if similarity_residual_px < 0.7 * translation_residual_px else translation

    def _search_motions(self, image: WorkingImage, scale_rotation: complex) -> list[SimilarityTransform]:
        """Return approximate motions to `image` that may be beyond the range of optical flow."""
        motions = [_search_similarity(self._image, image, scale_rotation)]
        if self._fixed_point is not None:
            # The rest of the image may have changed, or moved differently.
            rotated = SimilarityTransform(
                scale_rotation, FIXED_POINT_RADIUS_PX * (1 + 1j) - scale_rotation * self._fixed_point
            )
            size = (2 * FIXED_POINT_RADIUS_PX + 1,) * 2
            template = cv2.warpAffine(self._image.detail, rotated.to_matrix(), size, borderValue=[128])
            padded = np.pad(image.detail, FIXED_POINT_RADIUS_PX, constant_values=128)
            peak = cv2.minMaxLoc(cv2.matchTemplate(padded, template, cv2.TM_CCOEFF_NORMED))[3]
            motions.append(SimilarityTransform(scale_rotation, complex(*peak) - scale_rotation * self._fixed_point))
        return motions


class StaticSceneDetector:
    """A cheap test for the absence of motion since `gray`, from small patches at `points`."""

    def __init__(self, gray: np.ndarray, points: np.ndarray, weights: np.ndarray) -> None:
        height, width = gray.shape
        x, y = to_xy_array(points).round().astype(int).T
        is_inside = (x >= 4) & (y >= 4) & (x < width - 4) & (y < height - 4)
        row_offsets, column_offsets = np.mgrid[-3:4, -3:4].reshape(2, -1)
        self._pixel_indices = (y[is_inside, None] + row_offsets) * width + x[is_inside, None] + column_offsets
        patches, left, right, above, below = (
            gray.take(self._pixel_indices + step).astype(float) for step in (0, -1, 1, -width, width)
        )
        # Least squares for: new patch = gain * (patch + shift . gradient) + offset.
        basis = np.stack([patches, (right - left) / 2, (below - above) / 2], 1)
        basis -= basis.mean(2, keepdims=True)
        normal_matrices = basis @ basis.mT
        metrics = normal_matrices[:, 1:, 1:] + 1e-6 * np.eye(2)
        metrics /= np.trace(metrics, axis1=1, axis2=2)[:, None, None]
        solver = np.linalg.solve(normal_matrices + 1e-3 * np.eye(3), basis)
        solver[:, 1:] = np.linalg.cholesky(metrics).mT @ solver[:, 1:]
        self._solver = solver.astype(np.float32)
        self._information = weights[is_inside, None] * metrics.reshape(-1, 4)

    def is_static(self, gray: np.ndarray) -> bool:
        """Return whether, in every direction, most of the patches that constrain it are unmoved in `gray`."""
        gain, x, y = (self._solver @ gray.take(self._pixel_indices)[..., None].astype(np.float32))[..., 0].T
        is_unmoved = (np.hypot(x, y) < MIN_REGISTERED_SHIFT_PX * gain) & (gain > 0.5)
        xx, xy, _, yy = ((is_unmoved - 0.5) @ self._information).tolist()
        return xx > 0 and xx * yy > xy**2 and int(np.count_nonzero(is_unmoved)) >= MIN_FEATURE_COUNT


def _detect_features(
    gray: np.ndarray, tips: np.ndarray, fixed_point: complex | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the best corner or edge of each grid cell: points (n,), metrics (n, 2, 2) and strengths (n,) in (0, 1)."""
    gradient_x, gradient_y = (
        cv2.Sobel(cv2.GaussianBlur(gray.astype(np.float32), (5, 5), 1), cv2.CV_32F, dx, 1 - dx, scale=1 / 8)
        for dx in (1, 0)
    )
    xx, xy, yy = (cv2.blur(term, (7, 7)) for term in (gradient_x**2, gradient_x * gradient_y, gradient_y**2))
    major = (xx + yy) / 2 + np.sqrt(((xx - yy) / 2) ** 2 + xy**2)
    minor = xx + yy - major

    mask, margin = np.zeros(gray.shape, np.uint8), PATCH_PX // 2
    centers, radius_px = (tips, TIP_MARGIN_PX) if fixed_point is None else ([fixed_point], FIXED_POINT_RADIUS_PX)
    for center in centers:
        cv2.circle(mask, (round(center.real), round(center.imag)), radius_px, [1], cv2.FILLED)
    is_allowed = (mask == (fixed_point is not None))[margin:-margin, margin:-margin]
    cell_px = CELL_PX if fixed_point is None else CELL_PX // 3
    response = (minor + 0.05 * major)[margin:-margin, margin:-margin] * is_allowed
    response = np.pad(response, [(0, -side % cell_px) for side in response.shape])
    row_count, column_count = (side // cell_px for side in response.shape)
    cells = response.reshape(row_count, cell_px, column_count, cell_px).swapaxes(1, 2)
    cells = cells.reshape(row_count, column_count, cell_px**2)
    row, column = np.nonzero(cells.max(2) > 0)
    y, x = np.divmod(cells.argmax(2)[row, column], cell_px)
    y, x = y + row * cell_px + margin, x + column * cell_px + margin

    strengths = 1 - NOISE_GRADIENT**4 / (major[y, x].astype(float) ** 2 + NOISE_GRADIENT**4)
    is_strong = strengths > 0.01
    y, x = y[is_strong], x[is_strong]
    tensors = np.stack([xx[y, x], xy[y, x], xy[y, x], yy[y, x]], 1).reshape(-1, 2, 2)
    return x + 1j * y, (tensors / major[y, x, None, None]).astype(float), strengths[is_strong]


def _extract_patches(detail: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the patch around each point as a row of zero mean and unit norm."""
    if not len(points):
        return np.empty((0, PATCH_PX**2), np.float32)
    offsets = np.mgrid[:PATCH_PX, :PATCH_PX].reshape(2, -1).astype(np.float32) - PATCH_PX // 2
    x, y = to_xy_array(points).astype(np.float32).T[..., None] + offsets[:, None]
    patches = cv2.remap(detail, x, y, cv2.INTER_LINEAR, borderValue=[128]).astype(np.float32)
    patches -= patches.mean(1, keepdims=True)
    return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6)


def _fit_robustly(
    points: np.ndarray,
    observed: np.ndarray,
    metrics: np.ndarray,
    weights: np.ndarray,
    initial: SimilarityTransform,
    parameter_count: int,
) -> tuple[SimilarityTransform, float]:
    """Return `initial` refined by reweighted least squares, and its median residual in pixels.

    A `parameter_count` of 2 refines the translation only, and 4 also the scale and rotation.
    """
    center, ones = points.mean(), np.ones_like(points)
    radial = (points - center) / WORKING_LONG_SIDE_PX
    jacobians = to_xy_array(np.stack([ones, 1j * ones, radial, 1j * radial], 1))  # (n, 4, 2)
    jacobians[:, parameter_count:] = 0
    whitening = np.linalg.cholesky(metrics + 1e-4 * np.eye(2))
    design = (jacobians @ whitening).mT.reshape(-1, 4)
    targets = (to_xy_array(observed - initial(points))[:, None] @ whitening).ravel()
    parameters = np.zeros(4)
    for _ in range(8):
        residuals = np.hypot(*(targets - design @ parameters).reshape(-1, 2).T)
        order = residuals.argsort()
        cumulative_weights = weights[order].cumsum()
        median_px = max(
            residuals[order[cumulative_weights.searchsorted(cumulative_weights[-1] / 2)]], MAX_STATIC_SHIFT_PX
        )
        # The Geman-McClure weight. The ridge holds parameters that no feature constrains.
        weighted = design.T * np.repeat(weights / (1 + (residuals / (1.5 * median_px)) ** 2) ** 2, 2)
        parameters = np.linalg.solve(weighted @ design + 1e-4 * weights.sum() * np.eye(4), weighted @ targets)
    factor = complex(*parameters[2:]) / WORKING_LONG_SIDE_PX
    translation = initial.translation + complex(*parameters[:2]) - factor * center
    return SimilarityTransform(complex(initial.scale_rotation + factor), complex(translation)), float(median_px)


def _search_similarity(source: WorkingImage, target: WorkingImage, scale_rotation: complex) -> SimilarityTransform:
    """Return the motion of highest cross-correlation among all shifts and a grid around `scale_rotation`."""
    height, width = target.coarse.shape
    size = cv2.getOptimalDFTSize(width * 3 // 2), cv2.getOptimalDFTSize(height * 3 // 2)
    spectrum = cv2.dft(np.pad(target.coarse, [(0, size[1] - height), (0, size[0] - width)]))
    center, scored_motions = complex(width, height) / 2, []
    norm = size[0] * size[1] * np.linalg.norm(source.coarse) * np.linalg.norm(target.coarse) + 1e-9
    for factor in SEARCH_SCALE_ROTATIONS:
        rotated = SimilarityTransform(factor * scale_rotation, center * (1 - factor * scale_rotation))
        warped = cv2.warpAffine(source.coarse, rotated.to_matrix(), size)
        products = cv2.mulSpectrums(spectrum, cv2.dft(warped), 0, conjB=True)
        _, peak, _, location = cv2.minMaxLoc(cv2.idft(products, flags=cv2.DFT_REAL_OUTPUT))
        shift = complex(*((index + side // 2) % side - side // 2 for index, side in zip(location, size, strict=True)))
        correlation = peak / (norm * abs(factor * scale_rotation))
        scored_motions.append((correlation, rotated.compose(SimilarityTransform(1, shift))))
        if correlation > MIN_CORRELATION:
            break
    to_coarse = make_scale_transform(max(height, width) / max(target.gray.shape))
    return to_coarse.compose(max(scored_motions, key=lambda scored: scored[0])[1]).compose(to_coarse.invert())

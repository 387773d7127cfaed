"""Compare reduced decodes of a series' images."""

from collections.abc import Sequence

import cv2
import numpy as np

from plantweb.errors import InputError
from plantweb.media.image_transforms import ImageSize, fit_to_long_side, resize_image
from plantweb.media.images.image_file import ImagePage
from plantweb.media.timeline.scan_sizes import find_padded_size

THUMBNAIL_PX = 192
_BAND_PASS_SIGMAS_PX = 0.7, 2.0  # in the thumbnail: keeps roots and stems, and removes lighting
_MARGIN_PX, _MAX_SHIFT_PX = 16, 96  # the margin shows the rig more than the plant
_MIN_DETAIL_LEVELS = 0.1  # root mean square, of 255
_MIN_KURTOSIS = 3.5  # the detail of a dark frame is sensor noise, whose kurtosis is 3
MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 5, 10  # fewer images show no trend
# Consecutive photos of different plants on one rig correlate by up to 0.3, with medians up to 0.22. Real series have
# medians from 0.13 (plants laid out anew each day) to 0.99, and the low ones have a trend of at least 0.6.
_SAME_SCENE_CORRELATION, _MIN_MEDIAN_CORRELATION, _MIN_TREND = 0.4, 0.25, 0.55
_MIN_SESSION_GAP_RATIO = 10  # of the longest step to any step within a session
_MIN_SUBJECT_RATIO, _MIN_SUBJECT_DISTANCE = 1.5, 0.05  # distances are 1 - correlation


def decode_thumbnail(page: ImagePage) -> np.ndarray | None:
    """Return the upright image as a square float32 array of gray levels up to 255, or None if it is unreadable."""
    try:
        image = page.decode(page.select_reduction(fit_to_long_side(page.size, 2 * THUMBNAIL_PX)))
    except InputError:
        return None
    thumbnail = np.nan_to_num(resize_image(image, (THUMBNAIL_PX, THUMBNAIL_PX)).astype(np.float32))
    if thumbnail.ndim == 3:
        thumbnail = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY)
    return thumbnail if image.dtype == np.uint8 else thumbnail * (255 / max(float(thumbnail.max()), 1e-9))


def apply_band_pass(thumbnail: np.ndarray) -> np.ndarray:
    """Return the fine detail of `thumbnail`."""
    fine, coarse = (cv2.GaussianBlur(thumbnail, (0, 0), sigma) for sigma in _BAND_PASS_SIGMAS_PX)
    return fine - coarse


def compute_max_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the normalized cross-correlation of two band-passed thumbnails at their best shift."""
    shape = [len(first) + _MAX_SHIFT_PX] * 2
    spectra = [np.fft.rfft2(detail, shape, (0, 1)) for detail in (first, second)]
    norm = max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-6)
    return float(np.fft.irfft2(spectra[0] * spectra[1].conj()).max()) / norm


def _extract_plant_detail(page: ImagePage) -> np.ndarray | None:
    """Return the central detail without the rig's straight edges, or None if the image shows nothing."""
    if (thumbnail := decode_thumbnail(page)) is None:
        return None
    detail = apply_band_pass(thumbnail)[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
    detail = detail - np.median(detail, axis=0) - np.median(detail, axis=1, keepdims=True)
    variance = np.mean(detail**2)
    return detail if variance > _MIN_DETAIL_LEVELS**2 and np.mean(detail**4) > _MIN_KURTOSIS * variance**2 else None


def _pad_detail(detail: np.ndarray, size: ImageSize, padded_size: ImageSize) -> np.ndarray:
    """Rescale the `detail` of an image of `size` to that of one of `padded_size`, so that crops share one scale."""
    width, height = (max(1, len(detail) * side // padded) for side, padded in zip(size, padded_size, strict=True))
    return np.pad(resize_image(detail, (width, height)), ((0, len(detail) - height), (0, len(detail) - width)))


def _compare_with_flips(first: np.ndarray, second: np.ndarray) -> float:
    correlation = compute_max_correlation(first, second)
    flipped = max(compute_max_correlation(first, variant) for variant in (second[::-1], second[::-1, ::-1]))
    return flipped if flipped > max(correlation, _SAME_SCENE_CORRELATION) else correlation


def are_images_unrelated(pages: Sequence[ImagePage]) -> bool:
    """Return whether consecutive images neither resemble each other nor change gradually, as growing plants do.

    An ordinary series is accepted after two reduced decodes.
    """
    if len(pages) < MIN_SAMPLE_COUNT:
        return False
    details, neighbor_correlations = list[np.ndarray](), list[float]()
    start = max(0, (len(pages) - _MAX_SAMPLE_COUNT) // 2)  # the first images may show no plant yet
    padded_size = find_padded_size(samples := pages[start : start + _MAX_SAMPLE_COUNT])
    for page in samples:
        if (detail := _extract_plant_detail(page)) is None:
            continue
        if padded_size:
            detail = _pad_detail(detail, page.size, padded_size)
        if details:
            neighbor_correlations.append(_compare_with_flips(details[-1], detail))
            if np.median(neighbor_correlations) >= _SAME_SCENE_CORRELATION:
                return False
        details.append(detail)
    if len(details) < MIN_SAMPLE_COUNT or np.median(neighbor_correlations) >= _MIN_MEDIAN_CORRELATION:
        return False
    return _compute_trend(details) < _MIN_TREND


def count_alternating_subjects(pages: Sequence[ImagePage], times_s: Sequence[float]) -> int:
    """Return how many subjects are photographed in turn in each session, or 1.

    Images of one session must differ more than those at the same index of consecutive sessions. Nothing is decoded
    unless the times form sessions of equal size.
    """
    steps_s = np.diff(times_s)
    if len(steps_s) < 5:
        return 1
    starts = np.flatnonzero(steps_s > steps_s.max() / _MIN_SESSION_GAP_RATIO) + 1
    sizes = np.diff([0, *starts, len(pages)])
    if len(sizes) < 3 or sizes[0] < 2 or np.ptp(sizes):
        return 1
    thumbnails = [decode_thumbnail(pages[start + offset]) for start in starts[-4:] for offset in (0, 1)]
    details = [apply_band_pass(thumbnail) for thumbnail in thumbnails if thumbnail is not None]
    if len(details) < len(thumbnails):
        return 1
    within = [1 - compute_max_correlation(*pair) for pair in zip(details[::2], details[1::2], strict=True)]
    across = [1 - compute_max_correlation(*pair) for pair in zip(details, details[2:], strict=False)]
    return int(sizes[0]) if min(within) > max(_MIN_SUBJECT_RATIO * max(across), _MIN_SUBJECT_DISTANCE) else 1


def _compute_trend(details: Sequence[np.ndarray]) -> float:
    """Return the strongest sign of gradual change, up to 1: growth, or a difference that rises with the lag."""
    magnitudes = np.abs(details)
    thresholds = np.maximum(4 * np.median(magnitudes, (1, 2)), 0.15 * np.percentile(magnitudes, 99.9, (1, 2)))
    foreground = magnitudes > np.maximum(thresholds, 1)[:, None, None]
    depth_profiles = foreground.reshape(len(details), 8, -1).mean(axis=2)
    earlier, later = np.triu_indices(len(details), 1)
    areas = depth_profiles.sum(axis=1)
    distances = np.abs(np.sqrt(depth_profiles[later]) - np.sqrt(depth_profiles[earlier])).sum(axis=1)
    correlations = [compute_max_correlation(details[i], details[j]) for i, j in zip(earlier, later, strict=True)]
    return max(
        float(np.sign(areas[later] - areas[earlier]).mean()),
        _compute_rank_correlation(later - earlier, distances),
        -_compute_rank_correlation(later - earlier, np.array(correlations)),
    )


def _compute_rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Spearman's coefficient. Importing scipy.stats for it would take longer than the whole test."""
    ranks = [np.sign(values[:, None] - values).sum(axis=1) for values in (first, second)]
    return float(ranks[0] @ ranks[1] / max(float(np.linalg.norm(ranks[0]) * np.linalg.norm(ranks[1])), 1e-9))

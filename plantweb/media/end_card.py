"""Detect the logo card that some time-lapse apps append to a recording.

An end card is a graphic on a uniform background, held or faded in over the last few frames, and unrelated to the
preceding scene. A plant against a plain wall meets the other conditions too, so the last one is decisive.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from plantweb.media.frames import Frames
from plantweb.media.unreadable import MonitoredFrames, TolerantFrames

END_CARD_LENGTH_RANGE = range(3, 41)  # in frames: fewer is a glitch, more is a separate scene
CARD_THUMBNAIL_PX = 128  # averages out noise but preserves text
BACKGROUND_TOLERANCE_LEVELS = 3  # of 255: the compression noise on a uniform color
MIN_BACKGROUND_FRACTION = 0.5  # of a card's pixels
FOREGROUND_THRESHOLD_LEVELS = 48  # of 255, from the background: more than any contrast in a dark scene
MIN_FOREGROUND_FRACTION = 0.01  # of a card's pixels: more than an indicator light in a dark scene
SAME_IMAGE_CORRELATION = 0.95  # correlation is invariant to a fade
SAME_SCENE_CORRELATION = 0.5  # of fine detail, which a swaying plant retains but does not share with text
SAME_COLOR_TOLERANCE_LEVELS = 24  # of 255: the drift of a camera's exposure
BAND_PASS_SIGMAS_PX = 1.0, 4.0  # in the thumbnail: a slight rotation destroys finer detail; coarser is lighting

# The probe and each tracker ask for the same result, and each search decodes the last GOP of a video.
_end_card_cache: WeakKeyDictionary[Frames, int | None] = WeakKeyDictionary()


def find_end_card(frames: Frames) -> int | None:
    """Return the index of the end card's first frame, or None. The result is cached while `frames` exists."""
    while isinstance(frames, MonitoredFrames):
        frames = frames.source
    if frames not in _end_card_cache:
        _end_card_cache[frames] = _search_end_card(frames)
    return _end_card_cache[frames]


def set_end_card(frames: Frames, card_start: int | None) -> None:
    """Make `find_end_card` return the result that was stored with a recording."""
    _end_card_cache[frames] = card_start


def _search_end_card(frames: Frames) -> int | None:
    thumbnails = _iter_last_thumbnails(frames, END_CARD_LENGTH_RANGE.stop)
    card = next(thumbnails)
    if (
        _compute_foreground_mask(card, BACKGROUND_TOLERANCE_LEVELS).mean() > 1 - MIN_BACKGROUND_FRACTION
        or _compute_foreground_mask(card).mean() < MIN_FOREGROUND_FRACTION
    ):
        return None
    for length, preceding in enumerate(thumbnails, start=1):
        if _compute_correlation(_to_gray(preceding), _to_gray(card)) < SAME_IMAGE_CORRELATION:
            # Also compare with the first frame: after darkness or an occlusion, the plant differs as much as a card.
            if (
                length not in END_CARD_LENGTH_RANGE
                or _is_same_scene(preceding, card)
                or _is_same_scene(TolerantFrames(frames)[0].rgb(CARD_THUMBNAIL_PX), card)
            ):
                return None
            return len(frames) - length
    return None


def _iter_last_thumbnails(frames: Frames, count: int) -> Iterator[np.ndarray]:
    """Yield thumbnails from the last frame backwards. An unreadable frame is represented by the one after it."""
    indices, tolerant = range(len(frames))[-count:], TolerantFrames(frames)
    thumbnails: Iterator[np.ndarray]
    if frames.names is None:  # in a video, decoding the last frame decodes the preceding ones anyway
        thumbnails = reversed([frame.rgb(CARD_THUMBNAIL_PX) for frame in tolerant.read(indices.start)])
    else:
        thumbnails = (tolerant[index].rgb(CARD_THUMBNAIL_PX) for index in reversed(indices))
    later = None
    for index, thumbnail in zip(reversed(indices), thumbnails, strict=True):
        if later is None or index not in tolerant.unreadable_indices:
            later = thumbnail
        yield later


def _is_same_scene(scene: np.ndarray, card: np.ndarray) -> bool:
    scene_detail, card_detail = _apply_band_pass(scene), _apply_band_pass(card)
    card_mask, scene_mask = _compute_foreground_mask(card), _compute_foreground_mask(scene)

    # The lighting changed: the visible foreground was there before.
    if abs(_compute_correlation(scene_detail[card_mask], card_detail[card_mask])) > SAME_SCENE_CORRELATION:
        return True

    # The camera moved: the detail matches at some shift.
    spectra = [
        np.fft.rfft2(detail, [2 * side for side in detail.shape], (0, 1)) for detail in (scene_detail, card_detail)
    ]
    max_correlation = np.fft.irfft2(spectra[0] * spectra[1].conj()).max()
    if max_correlation > SAME_SCENE_CORRELATION * np.linalg.norm(scene_detail) * np.linalg.norm(card_detail):
        return True

    # The camera rotated or fell: the foreground and background colors are unchanged.
    if not scene_mask.any():
        return False
    scene_colors, card_colors = (
        np.vstack([_estimate_background_color(image), np.percentile(image[mask], (25, 50, 75), axis=0)])
        for image, mask in ((scene, scene_mask), (card, card_mask))
    )
    return bool(np.abs(scene_colors - card_colors).mean(axis=1).max() < SAME_COLOR_TOLERANCE_LEVELS)


def _estimate_background_color(image: np.ndarray) -> np.ndarray:
    return np.median(image.reshape(-1, 3), axis=0)


def _compute_foreground_mask(image: np.ndarray, threshold_levels: int = FOREGROUND_THRESHOLD_LEVELS) -> np.ndarray:
    return np.abs(image - _estimate_background_color(image)).max(axis=2) > threshold_levels


def _to_gray(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _apply_band_pass(image: np.ndarray) -> np.ndarray:
    fine, coarse = (cv2.GaussianBlur(_to_gray(image), (0, 0), sigma) for sigma in BAND_PASS_SIGMAS_PX)
    return fine - coarse


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Pearson correlation, or 0 if either array is uniform."""
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1.0))

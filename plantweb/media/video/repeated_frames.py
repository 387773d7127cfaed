"""Detect a video that shows each photo for several frames, as after an export at a higher frame rate.

Such a video changes only at frames `ceil(phase + k * period)`; 2:3 pulldown has a period of 2.5.
A slow plant can also advance by a pixel at regular intervals, and an encoder can refresh the image at regular
intervals, so each change must also be evidence of a new photo: a larger movement, or new noise all over the frame.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from plantweb.errors import InputError
from plantweb.media.video.frame_changes import FrameChanges, measure_frame_changes
from plantweb.media.video.reader import VideoFrames


@dataclass(frozen=True)
class RepeatThresholds:
    """Differences are in gray levels, as in `FrameChanges`."""

    probe_frames: int = 9  # every cadence from `min_period` on has a repeat among this many frames
    min_probe_contrast: float = 5  # of the larger differences in the probe to a possible repeat's
    sample_frames: int = 48
    min_period: float = 1.15
    max_rate_denominator: int = 25  # periods are ratios of frame rates
    change_peaks: tuple[float, ...] = (5, 7, 10, 14, 20, 28, 40)  # tried in turn, since compression noise varies
    max_repeat_peak: float = 8  # the median for repeats, which lossy encoding alters slightly
    max_repeat_mean: float = 0.5
    min_contrast: float = 3  # of a new photo's difference to a repeat's
    max_peak_to_threshold: float = 10  # compression noise grows with the changes around it
    min_motion: float = 16
    min_noise_mean: float = 0.15
    max_noise_peak_to_mean: float = 250  # above this, a change is local
    max_change_mean: float = 25  # above this, the lights were switched
    min_reliable_fraction: float = 0.2  # of the changes, in frames where compression cannot explain them
    min_changes: int = 4
    min_repeats: int = 5
    min_inlier_fraction: float = 0.95  # of the changes, on the cadence
    min_consecutive_fraction: float = 0.6  # of the changes, one photo after the last; other photos show no change
    # The same for a period below 2, which nearly any scattered repeats would fit otherwise.
    min_consecutive_fraction_short_period: float = 0.93
    min_irregular_changes: int = 8
    min_irregular_fraction: float = 0.5  # of the images, repeated, for a video without a cadence to be rejected


_THRESHOLDS = RepeatThresholds()


class Cadence(NamedTuple):
    """Photo k first appears in frame `ceil(phase + k * period)`."""

    period: float
    phase: float

    def list_first_frames(self, frame_count: int) -> np.ndarray:
        """Return the first frame of each photo. Frame 0 is always one."""
        photo_numbers = np.floor((np.arange(frame_count) - self.phase) / self.period)
        return np.flatnonzero(np.diff(photo_numbers, prepend=-np.inf))


def may_repeat_frames(video: VideoFrames) -> bool:
    """Return whether a short sample, where packet sizes show activity, justifies decoding the whole video."""
    if len(video) < _THRESHOLDS.min_changes + _THRESHOLDS.min_repeats:
        return False
    is_keyframe = _get_keyframe_mask(video)
    start = _select_sample_start(np.array([packet.size for packet in video.get_packets()]), is_keyframe)
    frames = video.read(start, start + _THRESHOLDS.sample_frames)
    first_frames = list(islice(frames, _THRESHOLDS.probe_frames))
    probe = measure_frame_changes(video, first_frames)
    is_change = (probe.peak > _THRESHOLDS.max_repeat_peak) | (probe.mean > _THRESHOLDS.max_repeat_mean)
    # While an encoder's rate control settles, repeats differ too, but far less than new photos.
    is_minor = _THRESHOLDS.min_probe_contrast * probe.peak < np.quantile(probe.peak[1:], 0.75)
    if (is_change & ~is_minor)[1:].all():
        return False
    rest = measure_frame_changes(video, (frame for part in (first_frames[-1:], frames) for frame in part))
    changes = FrameChanges(*(np.concatenate([head, tail[1:]]) for head, tail in zip(probe, rest, strict=True)))
    return any(
        len(indices) < _THRESHOLDS.min_changes or _is_mostly_repeated(indices) or _fit_cadence(indices)
        for indices in _iter_change_candidates(changes, is_keyframe[start : start + len(changes.peak)])
    )


def detect_cadence(video: VideoFrames, frame_count: int) -> Cadence | None:
    """Decode the first `frame_count` frames, and return their cadence if they repeat photos.

    Raises InputError if most photos are repeated, but for no regular number of frames.
    """
    changes = measure_frame_changes(video, video.read(0, frame_count))
    candidates = list(_iter_change_candidates(changes, _get_keyframe_mask(video)[:frame_count]))
    for indices in candidates:
        if (cadence := _fit_cadence(indices)) and _is_static_between(video, indices, cadence.period):
            return cadence
    for indices in candidates[:1]:
        lengths = np.diff(indices)
        if (
            len(indices) >= _THRESHOLDS.min_irregular_changes
            and _is_mostly_repeated(indices)
            and np.median(changes.motion[indices]) >= _THRESHOLDS.min_motion
            and _is_static_between(video, indices, float(np.median(lengths)))
        ):
            raise InputError(
                f"This video repeats each photo for {lengths.min()} to {lengths.max()} frames with no regular pattern, "
                "so the time of each is unclear: use the photos, or give --assume every-frame to count each frame."
            )
    return None


def _get_keyframe_mask(video: VideoFrames) -> np.ndarray:
    return np.array([packet.is_keyframe for packet in video.get_packets()])


def _select_sample_start(sizes: np.ndarray, is_keyframe: np.ndarray) -> int:
    """Return the start of a window in which the image changes, preferably a keyframe, which is reached at no cost."""
    if len(sizes) <= _THRESHOLDS.sample_frames:
        return 0
    activity = np.abs(np.diff(sizes, prepend=sizes[0])) if is_keyframe.all() else (sizes - sizes.min()) * ~is_keyframe
    activity = np.minimum(activity, np.quantile(activity, 0.98))  # a change of lighting must not dominate
    scores = np.convolve(activity, np.ones(_THRESHOLDS.sample_frames), "valid")
    is_active = scores >= 0.7 * scores.max()
    is_preferred = is_active & is_keyframe[: len(scores)]
    return int(np.argmax(is_preferred if is_preferred.any() else is_active))


def _iter_change_candidates(changes: FrameChanges, is_keyframe: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the frames that look like new photos, for each threshold that separates those from repeats."""
    is_readable = ~np.isnan(changes.peak)
    # A keyframe renews the compression noise even of a repeat, so it needs motion, or changes in other frames.
    is_reliable = is_readable & (~is_keyframe | is_keyframe.all() | (changes.motion >= 2 * _THRESHOLDS.min_motion))
    masks = [is_reliable] if np.array_equal(is_reliable, is_readable) else [is_reliable, is_readable]
    for is_usable, threshold in product(masks, _THRESHOLDS.change_peaks):
        is_change = is_usable & (changes.peak > threshold)
        # Only frames next to a change count as repeats: in a dark night every video is static.
        is_repeat = is_usable & ~is_change & np.convolve(is_change, [1, 0, 1], "same").astype(bool)
        if not is_repeat.any() or (is_change & is_reliable).sum() < _THRESHOLDS.min_reliable_fraction * is_change.sum():
            continue
        peak, mean, motion = (np.median(values[is_change]) for values in changes)
        repeat_peak, repeat_mean, _ = (np.median(values[is_repeat]) for values in changes)
        has_new_noise = mean >= max(
            _THRESHOLDS.min_noise_mean,
            _THRESHOLDS.min_contrast * repeat_mean,
            peak / _THRESHOLDS.max_noise_peak_to_mean,
        )
        if (
            peak <= _THRESHOLDS.max_peak_to_threshold * threshold
            and repeat_peak <= min(_THRESHOLDS.max_repeat_peak, peak / _THRESHOLDS.min_contrast)
            and repeat_mean <= _THRESHOLDS.max_repeat_mean
            and mean <= _THRESHOLDS.max_change_mean
            and (motion >= _THRESHOLDS.min_motion or has_new_noise)
        ):
            yield np.flatnonzero(is_change)


def _is_mostly_repeated(change_indices: np.ndarray) -> bool:
    return bool(np.mean(np.diff(change_indices) > 1) >= _THRESHOLDS.min_irregular_fraction)


def _list_periods(low: float, high: float) -> list[float]:
    """Return the ratios of frame rates from `low` to `high`, simplest first, then those with an NTSC rate."""
    ratios = {
        Fraction(numerator, denominator)
        for denominator in range(1, _THRESHOLDS.max_rate_denominator + 1)
        for numerator in range(int(np.ceil(low * denominator)), int(high * denominator) + 1)
    }
    ordered = sorted(ratios, key=lambda ratio: (ratio.denominator, ratio))
    return [float(ratio) * factor for factor in (1, 1000 / 1001, 1001 / 1000) for ratio in ordered]


def _fit_cadence(change_indices: np.ndarray) -> Cadence | None:
    """Return the cadence on which the changes lie. Photos without a visible change may be missing from them."""
    count = len(change_indices)
    if count < _THRESHOLDS.min_changes:
        return None
    median_length = float(np.median(np.diff(change_indices)))
    fits = []
    for period in _list_periods(max(_THRESHOLDS.min_period, median_length - 1), median_length + 1):
        # On the cadence, all remainders lie in a window narrower than one frame, which may wrap around.
        remainders = np.sort(change_indices % period)
        unwrapped = np.concatenate([remainders, remainders + period])
        ends = np.searchsorted(unwrapped, remainders + 1 - 1e-6)
        first = int(np.argmax(ends - np.arange(count)))
        if (inlier_count := ends[first] - first) >= _THRESHOLDS.min_inlier_fraction * count:
            fits.append((inlier_count, Cadence(period, (unwrapped[first] + unwrapped[ends[first] - 1] - 1) / 2)))
    if not fits:
        return None
    # Select the simplest of the best, since a contrived period can accommodate one outlier.
    max_inlier_count = max(inlier_count for inlier_count, _ in fits)
    inlier_count, cadence = next(fit for fit in fits if fit[0] >= max_inlier_count - 1)
    photo_steps = np.diff(np.floor((change_indices - cadence.phase) / cadence.period))
    # Frames that the cadence predicts to be repeats, between consecutive photos, are the evidence for it.
    repeat_count = (np.diff(change_indices) - 1)[photo_steps == 1].sum()
    if change_indices[0] <= np.ceil(cadence.period):
        repeat_count += change_indices[0] - 1  # those of the first photo
    is_significant = repeat_count >= _THRESHOLDS.min_repeats and count - inlier_count <= repeat_count / 10
    min_fraction = (
        _THRESHOLDS.min_consecutive_fraction
        if cadence.period > 1.99
        else _THRESHOLDS.min_consecutive_fraction_short_period
    )
    return cadence if is_significant and np.mean(photo_steps == 1) >= min_fraction else None


def _is_static_between(video: VideoFrames, change_indices: np.ndarray, period: float) -> bool:
    """Return False if small changes add up between the large ones, as a slow plant's do between periodic events."""
    lengths = np.diff(change_indices)
    runs = np.flatnonzero((lengths > 2) & (lengths < period + 1))
    motions = [
        measure_frame_changes(video, video.select([change_indices[run], change_indices[run + 1] - 1])).motion[1]
        for run in runs[:: len(runs) // 3 + 1]
    ]
    return not motions or not np.median(motions) >= _THRESHOLDS.min_motion

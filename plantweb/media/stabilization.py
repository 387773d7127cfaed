"""Track the camera through a recording, and detect frames in which the lights are off.

Each frame is registered to a keyframe, so errors do not accumulate, and to its predecessor only if that fails.
Points are complex numbers, x + iy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from plantweb.geometry.transforms import SimilarityTransform, make_scale_transform
from plantweb.media.frames import Frame, Frames
from plantweb.media.registration import (
    SUFFICIENT_SUPPORT,
    WORKING_LONG_SIDE_PX,
    Keyframe,
    Match,
    StaticSceneDetector,
    WorkingImage,
)

DARK_CONTRAST_RATIO = 0.2  # of the mean contrast: below this the lights are off
MAX_BLANK_CONTRAST = 4  # of 255: a frame with more contrast shows enough to mark a tip
CONTRAST_SAMPLE_COUNT = 8  # frames spread over a recording, enough to include daytime


@dataclass
class _Scene:
    """A keyframe and its position in the recording's coordinates."""

    keyframe: Keyframe
    to_stabilized: SimilarityTransform  # from the keyframe's working pixels
    frame_count: int = 0  # frames that matched it


class CameraMotionEstimator:
    """Track the camera through consecutive frames. Stabilized pixels are those of `first_frame`.

    `fixed_point`, in those pixels, lies on something that does not move. If it is given, motion is measured from its
    neighborhood alone.
    """

    def __init__(
        self, first_frame: Frame, long_side_px: int, tips: Sequence[complex], fixed_point: complex | None = None
    ) -> None:
        self.to_stabilized = SimilarityTransform()  # from the latest frame's pixels
        self.is_dark = False
        self.is_registered = True  # False if the latest lit frame changed and its motion could not be determined
        self._fixed_point = fixed_point
        self._previous_image = WorkingImage(gray := first_frame.grey(WORKING_LONG_SIDE_PX))
        self._to_working = make_scale_transform(max(gray.shape) / long_side_px)
        self._mean_contrast = _measure_contrast(gray)
        self._unmatched_count = 0  # consecutive lit frames that matched no scene
        self._scene = self._create_scene(self._previous_image, tips)
        # A new scene may be only an occlusion of the lens, so the longest earlier scene is retained.
        self._retained_scene: _Scene | None = None
        self._static_detector = self._create_static_detector(gray)

    def update(self, frame: Frame, tips: Sequence[complex]) -> None:
        """Set `to_stabilized`, `is_dark` and `is_registered` for the next frame.

        `tips` are the latest, in stabilized pixels. A frame that is dark or not registered keeps `to_stabilized`.
        """
        gray = frame.grey(WORKING_LONG_SIDE_PX)
        image, self.is_dark = WorkingImage(gray), False
        if self._static_detector.is_static(gray):
            self._scene.frame_count += 1
            self._previous_image, self.is_registered, self._unmatched_count = image, True, 0
            return
        contrast = _measure_contrast(gray)
        self.is_dark = contrast < DARK_CONTRAST_RATIO * self._mean_contrast
        if self.is_dark:
            return
        self._mean_contrast += 0.2 * (contrast - self._mean_contrast)

        is_abrupt = image.differs_from(self._previous_image)
        match = self._register(image, tips, is_abrupt=is_abrupt)
        self._unmatched_count = 0 if match else self._unmatched_count + 1
        if match is None:
            if self._fixed_point is None:
                self._previous_image, self.is_registered = image, not is_abrupt
            else:  # Its position in `image` is unknown, so `image` cannot become a keyframe.
                self.is_registered = not is_abrupt and self._scene.frame_count == 0
            return
        scene, self._previous_image, self.is_registered = self._scene, image, True
        scene.keyframe.accept(match)
        scene.frame_count += 1
        to_stabilized = self._to_working.compose(match.motion.invert()).compose(scene.to_stabilized)
        # Rounding errors would give a camera at rest a motion.
        if not np.allclose(to_stabilized, self.to_stabilized, rtol=0, atol=1e-9):
            self.to_stabilized = to_stabilized
        if scene.keyframe.is_stale:
            self._replace_scene(self._create_scene(image, tips))
        self._static_detector = self._create_static_detector(gray)

    def _register(self, image: WorkingImage, tips: Sequence[complex], *, is_abrupt: bool) -> Match | None:
        """Return the best match of `image` to a scene, and make that scene the current one."""
        keyframe = self._scene.keyframe
        match = keyframe.register(image, keyframe.motion, is_abrupt=is_abrupt)
        is_at_rest = match is not None and match.motion == keyframe.motion
        if is_at_rest and (_get_support(match) >= SUFFICIENT_SUPPORT or not is_abrupt):
            return match
        if retained := self._retained_scene:
            retained_match = retained.keyframe.register(image, retained.keyframe.motion, is_abrupt=is_abrupt)
            if _get_support(retained_match) >= SUFFICIENT_SUPPORT:
                self._scene, self._retained_scene = retained, None
                return retained_match
        # Plants have moved least since the previous frame, so it measures a jump best. The keyframe then corrects it.
        previous = self._create_scene(self._previous_image, tips)
        step = previous.keyframe.register(image, SimilarityTransform(), is_abrupt=is_abrupt)
        if step is None:
            return match
        if step.motion != SimilarityTransform():
            corrected = keyframe.register(image, keyframe.motion.compose(step.motion), is_abrupt=is_abrupt)
            if is_at_rest and _get_support(corrected) <= _get_support(match):
                return match  # The step is that of an occluder, such as a hand.
            match = corrected
            if match is None and 0 < self._unmatched_count < self._scene.frame_count:
                return None  # A scene that lasted is more probably hidden than replaced.
        if _get_support(match) >= min(step.support, SUFFICIENT_SUPPORT):
            return match
        self._replace_scene(previous)
        return step

    def _replace_scene(self, scene: _Scene) -> None:
        if not self._retained_scene or self._scene.frame_count >= self._retained_scene.frame_count:
            self._retained_scene = self._scene
        self._scene = scene

    def _create_scene(self, image: WorkingImage, tips: Sequence[complex]) -> _Scene:
        """Return a scene for `image`, to which the current `to_stabilized` must apply."""
        to_working = self.to_stabilized.invert().compose(self._to_working)
        fixed_point = None if self._fixed_point is None else to_working(self._fixed_point)
        return _Scene(Keyframe(image, to_working(np.array(tips, complex)), fixed_point), to_working.invert())

    def _create_static_detector(self, gray: np.ndarray) -> StaticSceneDetector:
        keyframe = self._scene.keyframe
        is_reliable = keyframe.weights > 0.5 * keyframe.weights.max(initial=0)
        return StaticSceneDetector(gray, keyframe.motion(keyframe.points[is_reliable]), keyframe.weights[is_reliable])


def is_dark_frame(frames: Frames, index: int) -> bool:
    """Return whether frame `index` is almost blank although other parts of the recording are lit."""
    if (contrast := _measure_contrast(frames[index].grey(WORKING_LONG_SIDE_PX))) > MAX_BLANK_CONTRAST:
        return False
    # Exclude the last frame, which may be an end card.
    sample_indices = np.unique(np.linspace(0, len(frames), CONTRAST_SAMPLE_COUNT, endpoint=False).astype(int)).tolist()
    return any(
        contrast < DARK_CONTRAST_RATIO * _measure_contrast(frames[sample_index].grey(WORKING_LONG_SIDE_PX))
        for sample_index in sample_indices
    )


def _get_support(match: Match | None) -> float:
    return match.support if match else 0


def _measure_contrast(gray: np.ndarray) -> float:
    return float(cv2.meanStdDev(cv2.blur(gray, (3, 3)))[1][0, 0])

"""The frame loop of the published trackers: one step per frame, in both directions from each click, with no revision.

A `FrameTracker` works on images of the paper's size. Positions are complex numbers x + iy.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import cv2
import numpy as np
import pandas as pd

from plantweb.geometry.transforms import SimilarityTransform, make_scale_transform
from plantweb.media.end_card import find_end_card
from plantweb.media.frames import Frame, Frames
from plantweb.media.stabilization import CameraMotionEstimator
from plantweb.model.tracks import MIN_TRACKED_CONFIDENCE, Point, ProgressCallback, Tracking, TrackStatus
from plantweb.model.unet_settings import PAPER_LONG_SIDE_PX

type TipDetection = tuple[complex, float]  # position and confidence


class FrameTracker(Protocol):
    """A tracker of one tip in one direction of time."""

    def locate_tip(self, image: np.ndarray, predicted_position: complex) -> TipDetection | None:
        """Find the tip in the next `image`. `predicted_position` is its last position, corrected for camera motion."""


def resize_to_paper_size(frame: Frame) -> np.ndarray:
    """Return `frame` as an RGB image whose long side is `PAPER_LONG_SIDE_PX`."""
    image = frame.rgb(PAPER_LONG_SIDE_PX)
    scale = PAPER_LONG_SIDE_PX / max(image.shape[:2])
    return image if scale == 1 else cv2.resize(image, None, fx=scale, fy=scale)


def compute_paper_transform(frames: Frames) -> SimilarityTransform:
    """Return the transform from frame pixels to the pixels of `resize_to_paper_size`."""
    scale = PAPER_LONG_SIDE_PX / max(frames.width, frames.height)
    return make_scale_transform(scale)


def run_frame_loop(
    frames: Frames,
    points: Sequence[Point],
    create_tracker: Callable[[int, np.ndarray, complex], FrameTracker],
    progress: ProgressCallback | None,
) -> Tracking:
    """Track each of `points` forward and backward from its frame.

    `create_tracker(track_index, image, position)` is called for each point and direction.
    """
    first_click_frame = min(point.frame for point in points)
    last_click_frame = max(point.frame for point in points)
    stop_frame = max(find_end_card(frames) or len(frames), last_click_frame + 1)
    to_paper_px = compute_paper_transform(frames)
    positions = np.full((len(points), len(frames)), complex(np.nan, np.nan))  # in frame pixels
    confidence = np.zeros(positions.shape)
    to_stabilized = [SimilarityTransform()] * len(frames)
    is_dark = np.zeros(len(frames), bool)
    clicks = [complex(point.x, point.y) for point in points]
    passes = [(frames.read(first_click_frame, stop_frame), stop_frame - first_click_frame)]
    if last_click_frame > 0:
        passes.append((frames.read_backwards(last_click_frame), last_click_frame + 1))
    processed_count, total_count = 0, sum(frame_count for _, frame_count in passes)
    for pass_frames, _ in passes:
        camera, trackers = None, dict[int, FrameTracker]()
        stabilized_positions: dict[int, complex] = {}  # the last detection of each track
        for frame in pass_frames:
            frame_index, image = frame.index, resize_to_paper_size(frame)
            if camera:
                camera.update(frame, list(stabilized_positions.values()))
                to_stabilized[frame_index], is_dark[frame_index] = camera.to_stabilized, camera.is_dark
            for track_index, tracker in trackers.items() if not is_dark[frame_index] else ():
                predicted_position = to_paper_px(to_stabilized[frame_index].invert()(stabilized_positions[track_index]))
                if detection := tracker.locate_tip(image, predicted_position):
                    position = to_paper_px.invert()(detection[0])
                    if -0.5 <= position.real <= frames.width - 0.5 and -0.5 <= position.imag <= frames.height - 0.5:
                        positions[track_index, frame_index], confidence[track_index, frame_index] = (
                            position,
                            detection[1],
                        )
                        stabilized_positions[track_index] = to_stabilized[frame_index](position)
            for track_index, point in enumerate(points):
                if point.frame == frame_index:
                    trackers[track_index] = create_tracker(track_index, image, to_paper_px(clicks[track_index]))
                    positions[track_index, frame_index], confidence[track_index, frame_index] = clicks[track_index], 1
                    stabilized_positions[track_index] = to_stabilized[frame_index](clicks[track_index])
            if frame_index == first_click_frame:
                camera = CameraMotionEstimator(frame, max(frames.width, frames.height), clicks)
            processed_count += 1
            if progress:
                progress(processed_count, total_count)
    to_stabilized[stop_frame:] = [to_stabilized[stop_frame - 1]] * (len(frames) - stop_frame)
    to_click_frame = to_stabilized[points[0].frame].invert()
    camera_transforms = np.array([transform.compose(to_click_frame).to_matrix() for transform in to_stabilized])
    return Tracking(_build_tracks_table(positions, confidence), camera_transforms, sources=tuple(points))


def _build_tracks_table(positions: np.ndarray, confidence: np.ndarray) -> pd.DataFrame:
    track_index, frame_index = np.indices(positions.shape)
    status = np.select(
        [np.isnan(positions), confidence < MIN_TRACKED_CONFIDENCE],
        [TrackStatus.LOST, TrackStatus.DOUBTFUL],
        TrackStatus.TRACKED,
    )
    columns = track_index + 1, frame_index, positions.real, positions.imag, confidence, status
    names = "track", "frame", "x_px", "y_px", "confidence", "status"
    return pd.DataFrame({name: np.asarray(values).ravel() for name, values in zip(names, columns, strict=True)})

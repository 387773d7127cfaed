"""Find the moving shoot tips of a recording, with no click.

The network proposes the apices in the first and the last frame. Each proposal is tracked through a few frames spread
over the recording, and accepted if it moves, remains an apex, and is not on the stem of a better one.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np

from plantweb.apex.prediction import UNKNOWN, compute_sigmoid, fit_viewport, make_marked_reference, predict_target
from plantweb.apex.targets import clamp_radius, refine_apex
from plantweb.apex.trials import SAME_SHOOT_RADII, Proposal, TrialShoot, is_static, run_trial
from plantweb.apex.windows import RegisteredFrame
from plantweb.media.array_frames import ArrayFrames
from plantweb.media.end_card import find_end_card
from plantweb.media.frames import Frames
from plantweb.media.stabilization import CameraMotionEstimator, is_dark_frame
from plantweb.model.tracks import Point, ProgressCallback
from plantweb.networks.inference import MultiInferenceFunction, use_single_opencv_thread
from plantweb.networks.shoots import constants
from plantweb.networks.shoots.loader import load_shoot_network
from plantweb.workers.threads import map_in_threads

SUMMARY_FRAME_COUNT = 64  # frames that are decoded, to find the lit ones and the camera's motion
# A long video with this many intra-coded frames is summarized by those, which need no other frames decoded.
INTRA_SUMMARY_FRAME_COUNT = 17
SUMMARY_LONG_SIDE_PX = 1280
TRIAL_FRAME_COUNT = 9  # of those, through which a proposal is tracked
RADIUS_FRACTIONS = 1 / 95, 1 / 48, 1 / 26  # of the long side: the apex sizes that are searched for
MAX_REJECTED_COUNT = 3  # proposals come best first, so after this many false ones no true one is left
MIN_SCORE = 0.17  # a shoot's mean apex probability in the first, middle and last frame
MIN_RELATIVE_SCORE = 0.6  # the same, relative to the best shoot's
MIN_LATE_SCORE = 0.8  # for a shoot that only the last frame proposes


def _propose_apices(network: MultiInferenceFunction, frame: RegisteredFrame, other: RegisteredFrame) -> list[Proposal]:
    """Return the apices in `frame`, the most probable first. What differs in `other` shows the network what moves."""
    corners = frame.to_stabilized(np.array([0, complex(*frame.size)]))

    def propose_at_scale(radius_fraction: float) -> list[Proposal]:
        radius = clamp_radius(radius_fraction * max(frame.size), frame)
        viewport = fit_viewport(frame, corners, radius / constants.NOMINAL_RADIUS_PX, SUMMARY_LONG_SIDE_PX)
        keyframe, earlier = (make_marked_reference(each, UNKNOWN) for each in (other, frame))
        prediction = predict_target(network, frame, viewport, keyframe, earlier, "auto")
        probabilities = compute_sigmoid(prediction.maps[constants.APEX_CHANNEL])
        is_peak = probabilities >= np.maximum(cv2.dilate(probabilities, np.ones((7, 7), np.uint8)), 0.03)
        return [
            Proposal(position, clamp_radius(prediction.compute_radius(position), frame), probability)
            for position, probability in zip(
                prediction.cell_positions[is_peak].tolist(), probabilities[is_peak].tolist(), strict=True
            )
            if frame.compute_margin(position) > radius
        ]

    found = [proposal for proposals in map_in_threads(propose_at_scale, RADIUS_FRACTIONS) for proposal in proposals]
    return sorted(found, key=lambda proposal: -proposal.probability)


def _register_lit_frames(summary: Frames) -> list[RegisteredFrame]:
    size = summary.width, summary.height
    first = next((index for index in range(len(summary)) if not is_dark_frame(summary, index)), 0)
    camera, frames = CameraMotionEstimator(summary[first], max(size), []), []
    for frame in summary.read(first):
        camera.update(frame, [])
        if not camera.is_dark:
            frames.append(RegisteredFrame(frame, size, camera.to_stabilized))
    return frames


def _find_shoots(
    network: MultiInferenceFunction, frames: list[RegisteredFrame], report_progress: Callable[[], object]
) -> list[TrialShoot]:
    if len(frames) < 2:
        return []
    pairs = (frames[0], frames[-1]), (frames[len(frames) // 2], frames[0]), (frames[-1], frames[0])
    proposals = {frame.frame.index: _propose_apices(network, frame, other) for frame, other in pairs}
    shoots: list[TrialShoot] = []
    # From the end too, for shoots that emerge later.
    for ordered, min_relative_score in ((frames, MIN_RELATIVE_SCORE), (frames[::-1], MIN_LATE_SCORE)):
        index, rejected_count = ordered[0].frame.index, 0
        visited = [shoot.positions[index] for shoot in shoots if index in shoot.positions]
        for proposal in proposals[index]:
            report_progress()
            min_score = max(MIN_SCORE, min_relative_score * max((shoot.score for shoot in shoots), default=0))
            if proposal.probability < 0.7 * min_score or rejected_count == MAX_REJECTED_COUNT:
                break
            if any(abs(position - proposal.position) < SAME_SHOOT_RADII * proposal.radius for position in visited):
                continue
            visited.append(proposal.position)
            if not is_static(proposal, ordered):
                shoot = run_trial(network, proposal, ordered, proposals)
                is_rejected = shoot is None or shoot.score < min_score
                rejected_count += is_rejected
                # Of the proposals that lead to one tip, the first is the clearest.
                if shoot and not is_rejected and not any(map(shoot.has_same_tip, shoots)):
                    shoots.append(shoot)
    accepted: list[TrialShoot] = []
    ends = [
        shoot
        for shoot in shoots
        if not any(shoot.is_node_of(other) for other in shoots if other.score > MIN_RELATIVE_SCORE * shoot.score)
    ]
    min_score = MIN_RELATIVE_SCORE * max((shoot.score for shoot in ends), default=0)
    for shoot in sorted(ends, key=lambda shoot: -shoot.score * shoot.travel):  # an apex travels further than its leaves
        if shoot.score > min_score and not any(map(shoot.is_part_of, accepted)):
            accepted.append(shoot)
    return accepted


@use_single_opencv_thread()
def detect_moving_tips(
    frames: Frames, weights_path: Path | None = None, progress: ProgressCallback | None = None
) -> list[Point]:
    """Return the tip of each shoot that moves before any end card, from left to right or from top to bottom."""
    stop = find_end_card(frames) or len(frames)
    indices = np.linspace(0, stop - 1, min(stop, SUMMARY_FRAME_COUNT)).round().astype(int).tolist()
    intra_indices = [index for index in frames.list_intra_frames() if 0 < index < stop - 1]
    if uses_intra_frames := stop > 2 * SUMMARY_FRAME_COUNT and len(intra_indices) >= INTRA_SUMMARY_FRAME_COUNT:
        ranks = np.linspace(0, len(intra_indices) + 1, INTRA_SUMMARY_FRAME_COUNT).round().astype(int)
        indices = np.array([0, *intra_indices, stop - 1])[ranks].tolist()
    images: list[np.ndarray] = []

    def report_progress() -> None:
        if progress:
            progress(len(images), len(indices) + 1)

    if not uses_intra_frames and stop <= frames.seek_cost_frames * len(indices):
        decoded: Iterable[np.ndarray] = (
            frame.rgb(SUMMARY_LONG_SIDE_PX) for frame in frames.read(0, stop) if frame.index in indices
        )
    else:  # a video's decoder has threads of its own
        decoded = (map_in_threads if frames.names else map)(
            lambda index: frames[index].rgb(SUMMARY_LONG_SIDE_PX), indices
        )
    for image in decoded:
        images.append(image)
        report_progress()
    summary = ArrayFrames(images)
    lit_frames = _register_lit_frames(summary)
    ranks = np.unique(np.linspace(0, len(lit_frames) - 1, TRIAL_FRAME_COUNT).round().astype(int))
    trial_frames = {lit_frames[rank].frame.index: lit_frames[rank] for rank in ranks}
    network, points, zoom = load_shoot_network(weights_path), [], frames.width / summary.width
    for shoot in _find_shoots(network, list(trial_frames.values()), report_progress):
        index, position = next(iter(shoot.positions.items()))
        position = refine_apex(network, trial_frames[index], position, shoot.radius)
        position = (trial_frames[index].to_stabilized.invert()(position) + 0.5 + 0.5j) * zoom - 0.5 - 0.5j
        x, y = np.clip([position.real, position.imag], 0, [frames.width - 1, frames.height - 1]).round(1).tolist()
        points.append(Point(x, y, indices[index]))
    is_row = len(points) > 1 and np.ptp([point.x for point in points]) >= np.ptp([point.y for point in points])
    return sorted(points, key=lambda point: point.x if is_row else point.y)

"""Test a proposed apex by tracking it through a few frames. Positions are complex, in stabilized pixels."""

from dataclasses import dataclass, replace

import numpy as np

from plantweb.apex.optical_flow import Patch, find_contrast_axis, to_single_channel
from plantweb.apex.targets import initialize_target
from plantweb.apex.tip_tracker import TipTracker, TrackerSettings
from plantweb.apex.windows import RegisteredFrame
from plantweb.networks.inference import MultiInferenceFunction
from plantweb.networks.shoots import constants

FULL_TRAVEL_RADII = 8.0  # a shoot that travels less has a lower score, since leaves and seeds move a little too
HANGING_FACTOR = 0.7  # of the score of a tip below its base, which is more often a root's or a leaf's
TRIAL_SETTINGS = TrackerSettings(search_level_count=2, max_window_px=256, refines_stems=False)
CLEAR_PROPOSAL_PROBABILITY = 0.4
MIN_LINK_PROBABILITY = 0.6  # that two successive positions of a trial are the same tip
MAX_DISCARDED_COUNT = 2  # positions before a doubtful link
MIN_STATIC_CORRELATION = 0.85  # a stem that has grown through a tip's position can match it nearly as well
MIN_TRAVEL_RADII = 0.7  # the median distance from the proposal
SAME_SHOOT_RADII = 2.0  # a tip this near to another's stem is its leaf or flower, as is one with a stem this near


@dataclass(frozen=True)
class Proposal:
    """A peak of the network's apex map."""

    position: complex
    radius: float
    probability: float


@dataclass(frozen=True)
class TrialShoot:
    """A proposal after its trial. The dictionaries are keyed by frame, and have only the frames that show it."""

    positions: dict[int, complex]
    stems: dict[int, np.ndarray]
    radius: float
    score: float
    proposal_probability: float  # 0 unless the trial ran forward from its proposal
    travel: float  # the greatest distance from its first position

    def _is_near(self, points: dict[int, complex], other: TrialShoot) -> bool:
        """Return whether `points`, by frame, mostly lie on `other`."""
        distances = [
            np.abs(point - other.stems.get(frame, np.array(other.positions[frame]))).min()
            for frame, point in points.items()
            if frame in other.positions
        ]
        if not distances:
            return False
        # A trial can switch to a neighbor on the way, so two clear proposals must also be near in their first frame.
        is_clear = min(self.proposal_probability, other.proposal_probability) > CLEAR_PROPOSAL_PROBABILITY
        distance = max(float(np.median(distances)), is_clear * distances[0] / 2)
        return bool(distance < SAME_SHOOT_RADII * (self.radius + other.radius) / 2)

    def has_same_tip(self, other: TrialShoot) -> bool:
        """Return whether the two trials mostly agree."""
        return self._is_near(self.positions, replace(other, stems={}))

    def is_node_of(self, other: TrialShoot) -> bool:
        """Return whether this tip is on the stem of `other`, which continues beyond it."""
        return self._is_near(self.positions, other) and not self._is_near(other.positions, self)

    def is_part_of(self, other: TrialShoot) -> bool:
        """Return whether this tip, or its base, is on `other`."""
        bases = {frame: complex(stem[0]) for frame, stem in self.stems.items()}
        return self._is_near(self.positions, other) or self._is_near(bases, other)


def is_static(proposal: Proposal, frames: list[RegisteredFrame]) -> bool:
    """Return whether the proposal's patch in the first of `frames` stays where it is in most of the others."""
    scale = proposal.radius / constants.NOMINAL_RADIUS_PX
    windows = [frame.crop_window(proposal.position, scale, (32, 32)) for frame in frames]
    axis = find_contrast_axis(windows[0])
    patch = Patch(to_single_channel(windows[0], axis), proposal.position)
    fits = [patch.fit_pose(to_single_channel(window, axis), proposal.position) for window in windows[1:]]
    static_count = sum(
        correlation > MIN_STATIC_CORRELATION and abs(pose.translation - proposal.position) < proposal.radius / 2
        for pose, correlation in fits
    )
    return static_count >= 0.75 * len(fits)


def run_trial(
    network: MultiInferenceFunction,
    proposal: Proposal,
    frames: list[RegisteredFrame],
    proposals: dict[int, list[Proposal]],
) -> TrialShoot | None:
    """Track a proposal in the first of `frames` through the others, and score it by the `proposals` that it meets."""
    target = initialize_target(network, frames[0], proposal.position, "apex", proposal.radius)
    tracker, positions = TipTracker(network, target, 1, TRIAL_SETTINGS), {frames[0].frame.index: proposal.position}
    tracker.trace_keyframe_stem()
    missed_count = 0
    for frame in frames[1:]:
        tracker.check_frame(frame)
        observation = tracker.observations[-1]
        if observation.probability * observation.visibility > 0.3:
            if observation.probability < MIN_LINK_PROBABILITY and len(positions) <= MAX_DISCARDED_COUNT:
                positions.clear()  # the proposal may have been something else, which led here
            positions[frame.frame.index] = observation.position
        elif (missed_count := missed_count + 1) >= len(frames) // 2:
            break
    start, *later = positions.values()
    travels = np.abs(np.array(later) - start)
    if not later or np.median(travels) < MIN_TRAVEL_RADII * target.radius:
        return None
    probabilities = [
        max(
            (other.probability for other in others if abs(other.position - positions[frame]) < 2 * target.radius),
            default=0,
        )
        for frame, others in proposals.items()
        if frame in positions
    ]
    stems = {
        frame: stem.points
        for frame, graph in tracker.shoot.graphs.items()
        if frame in positions and (stem := graph.trace_stem()) and stem.is_supported
    }
    score = (
        sum(probabilities)
        / max(len(probabilities), 2)
        * min(travels.max() / target.radius / FULL_TRAVEL_RADII, 1) ** 0.4
    )
    is_hanging = bool(stems) and np.median([np.sign(stem[-1] - stem[0]).imag for stem in stems.values()]) > 0.5
    score *= HANGING_FACTOR if is_hanging else 1
    is_forward = min(positions) == frames[0].frame.index
    return TrialShoot(positions, stems, tracker.radius, score, is_forward * proposal.probability, travels.max())

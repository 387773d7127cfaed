"""What a tracker knows of its whole shoot: a tip is the end of a stem whose base does not move. Points are complex."""

from collections import deque
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from plantweb.apex.hooks import trace_hook
from plantweb.apex.overview import add_overview
from plantweb.apex.prediction import Prediction, compute_sigmoid, pad_points
from plantweb.apex.stem_tracing import Stem, StemGraph, build_stem_graph
from plantweb.apex.targets import Target
from plantweb.networks.inference import MultiInferenceFunction
from plantweb.networks.shoots import constants

MAX_BASE_SHIFT_RADII = 3.5  # two traces that end this near to each other have the same base
CLEAR_BASE_PROBABILITY = 0.3
MIN_RELIABILITY = 0.55  # the weighted fraction of the traces that must end at the base
CANDIDATE_COUNT = 4  # tips whose stems are compared
MIN_PRIOR = 0.01
APEX_PRIOR = 0.12  # added for a clear apex, so that a tracker on another shoot can return to its own
SWITCH_SIGMA_RADII = 5.0  # a tracker switches between shoots that touch, so its own apex is about this near
MIN_LIKELIHOOD = 0.03  # of a tip whose stem leads to another base
INTERRUPTED_LIKELIHOOD = 0.8  # of one whose stem leads nowhere, as behind a support, or makes a detour
STUMP_LIKELIHOOD = 0.1  # of one whose stem has shrunk, as where something covers the real tip
MIN_LENGTH_RATIO = 0.8
LENGTH_DECAY = 0.995  # for each trace
APEX_EXPONENT = 0.7  # of the probability that a position is an apex, relative to that of its being the target
MIN_APEX_WEIGHT = 0.05
MIN_DISTAL_GAIN = 3.0  # about three radii of clear stem, between a tip and an apex beyond it
MIN_DISTAL_APEX = 0.25  # the probability of that apex, and of the target in its keyframe
MIN_RETAINED_APEX = 0.6  # of a tip's apex probability in its keyframe
MAX_DISTAL_FRACTION = 0.5  # of the stem's length; an apex further from a tip that flow follows is another plant's
DISTAL_PROBABILITY = 0.55  # that such an apex is the target
PROXIMAL_LIKELIHOOD = 0.2  # of the tip before it
RETRY_INTERVAL = 6  # traces, between two tries of a step that did not help twice in a row


class Candidate(NamedTuple):
    """A position that the target may have."""

    position: complex
    probability: float
    stem_likelihood: float  # below 1 if the stem from there misses the shoot's base


def compute_apex_weight(apex_probability: Any, target: Target) -> Any:
    """Return a position's weight for its `apex_probability`, which is capped at that of `target` in its keyframe."""
    return (np.minimum(apex_probability, target.apex_probability) + MIN_APEX_WEIGHT) ** APEX_EXPONENT


def _is_complete(stem: Stem | None) -> bool:
    return stem is not None and stem.is_supported and stem.base_probability > CLEAR_BASE_PROBABILITY


class ShootModel:
    """The stems that have been traced in a run."""

    def __init__(self, network: MultiInferenceFunction, target: Target, refines_stems: bool = True) -> None:
        self._network, self._target, self._refines_stems = network, target, refines_stems
        self._overview_failure_count = self._hook_failure_count = 0  # traces since the step last helped
        self.graphs: dict[int, StemGraph] = {}  # by frame index
        self.extent = np.empty(0, complex)  # points that the next search should cover
        self._ends: deque[tuple[complex, float]] = deque(maxlen=40)  # of the traces, each with a weight up to 1
        self._base, self._reliability = 0j, 0.0
        self._length = self._latest_length = 0.0

    @property
    def _has_base(self) -> bool:
        return self._reliability >= MIN_RELIABILITY

    def _is_refinement_due(self, failure_count: int) -> bool:
        return self._refines_stems and (failure_count < 2 or failure_count % RETRY_INTERVAL == 0)

    def _trace_stem(self, prediction: Prediction, tip: complex, radius: float) -> tuple[StemGraph, Stem | None]:
        graph = build_stem_graph(prediction, tip)
        # Where stems touch, the other base is as good an end, and must not outvote an established one.
        is_near_base = self._is_near_base(graph.positions, radius)
        return graph, graph.trace_stem(is_near_base * self._has_base + 0.02)

    def add_stem(self, prediction: Prediction, tip: complex, radius: float) -> bool:
        """Store the stem in `prediction`, and return True, unless it continues beyond the window."""
        graph, stem = self._trace_stem(prediction, tip, radius)
        if not _is_complete(stem):
            if self._is_refinement_due(self._overview_failure_count):
                points = np.r_[self.extent, stem.points if stem else tip]
                prediction = add_overview(self._network, prediction, self._target.reference, points, radius)
                graph, stem = self._trace_stem(prediction, tip, radius)
            self._overview_failure_count = 0 if _is_complete(stem) else self._overview_failure_count + 1
        if stem is None:
            return True
        end, cell_size = complex(stem.points[0]), abs(prediction.to_stabilized.scale_rotation)
        (row, column), (_, rows, columns) = prediction.get_cell(end), prediction.maps.shape
        is_cut = (
            min(row, column, rows - 1 - row, columns - 1 - column) < 9
            and prediction.frame.compute_margin(end) > 7 * cell_size
        )
        if not is_cut:
            hook = (
                trace_hook(prediction.frame, stem.points, radius)
                if self._is_refinement_due(self._hook_failure_count)
                else None
            )
            self._hook_failure_count = self._hook_failure_count + 1 if hook is None else 0
            self.graphs[prediction.frame.frame.index] = replace(graph, hook=hook)
            self._add_end(end, stem.is_supported * min(stem.base_probability / CLEAR_BASE_PROBABILITY, 1), radius)
            # One trace may be too long, and an occluder shortens many. Foreshortening can last, so the length decays.
            self._length = max(min(stem.length, self._latest_length), LENGTH_DECAY * self._length)
            self._latest_length = stem.length
        distal_end = graph.positions[graph.distal_gains.argmax()] if graph.distal_gains.max() > MIN_DISTAL_GAIN else tip
        points = np.r_[stem.points, distal_end, end + (end - tip) * is_cut, self._base if self._ends else end]
        self.extent = pad_points(points, (8 + 4 * is_cut) * radius)
        return not is_cut

    def _is_near_base(self, positions: np.ndarray, radius: float) -> np.ndarray:
        return np.abs(positions - self._base) < MAX_BASE_SHIFT_RADII * radius

    def _add_end(self, end: complex, weight: float, radius: float) -> None:
        self._ends.append((end, weight))
        ends, weights = np.transpose(self._ends)
        votes = (np.abs(ends[:, None] - ends) < MAX_BASE_SHIFT_RADII * radius) @ (weights.real + 1e-3)
        self._base, self._reliability = complex(ends[votes.argmax()]), float(votes.max()) / (len(votes) + 1)

    def rank_candidates(self, prediction: Prediction, radius: float, is_continuous: bool) -> list[Candidate]:
        """Return the distinct positions that the target may have, the most probable first, given the whole shoot.

        `is_continuous` says that flow has followed the tip here, and that it has not jumped far since its keyframe.
        """
        candidates = self._rank_by_base(prediction, radius)
        best = candidates[0]
        if (end := self._find_distal_apex(prediction, best.position, radius, is_continuous)) is None:
            return candidates
        others = [other for other in candidates[1:] if abs(other.position - end) > 2 * radius]
        distal = Candidate(end, DISTAL_PROBABILITY, 1.0)
        proximal = Candidate(best.position, best.probability * (1 - DISTAL_PROBABILITY), PROXIMAL_LIKELIHOOD)
        return sorted([distal, proximal, *others], key=lambda candidate: -candidate.probability)

    def _rank_by_base(self, prediction: Prediction, radius: float) -> list[Candidate]:
        apices = compute_sigmoid(prediction.maps[constants.APEX_CHANNEL])
        distances = np.abs(prediction.cell_positions - prediction.position) / (SWITCH_SIGMA_RADII * radius)
        priors = prediction.target_masses + self._has_base * APEX_PRIOR * apices * np.exp(-0.5 * distances**2)
        rows, columns = np.nonzero(priors >= np.maximum(cv2.dilate(priors, np.ones((7, 7), np.uint8)), MIN_PRIOR))
        order = np.argsort(-priors[rows, columns])[:CANDIDATE_COUNT]
        if not len(order):
            return [Candidate(prediction.position, 0.0, 1.0)]
        # The target's own map places a peak exactly, unless only the apex map has that peak.
        tips = [
            prediction.refine_peak(row, column)
            if prediction.target_masses[row, column] > MIN_PRIOR
            else complex(prediction.cell_positions[row, column])
            for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True)
        ]
        tips[0] = prediction.position if abs(prediction.position - tips[0]) < radius else tips[0]
        likelihoods = np.array(
            [self._compute_likelihood(prediction, tip, radius) if self._has_base else 1 for tip in tips]
        )
        priors = priors[rows, columns][order]
        priors[1:] *= (priors[1:] > APEX_PRIOR) | (likelihoods[1:] == 1)  # only its stem can justify a faint candidate
        weights = likelihoods * compute_apex_weight(apices[rows, columns][order], self._target)
        posteriors = priors * weights * min(priors.sum(), 1) / (priors @ weights)
        candidates = map(Candidate, tips, posteriors.tolist(), likelihoods.tolist(), strict=True)
        return sorted(candidates, key=lambda candidate: -candidate.probability)

    def _find_distal_apex(
        self, prediction: Prediction, tip: complex, radius: float, is_continuous: bool
    ) -> complex | None:
        """Return an apex of the same shoot that is well beyond `tip`, which is then a leaf or a point on the stem."""
        # A tip that flow has followed, and that looks as it did, is itself even if it touches something longer.
        tip_probability = is_continuous * prediction.read_probability(constants.APEX_CHANNEL, tip)
        keyframe_probability = self._target.apex_probability
        if keyframe_probability < MIN_DISTAL_APEX or tip_probability > MIN_RETAINED_APEX * keyframe_probability:
            return None
        graph = build_stem_graph(prediction, tip, own_stem_exponent=0)
        apices = compute_sigmoid(prediction.maps[constants.APEX_CHANNEL][graph.cells])
        is_candidate = (graph.distal_gains > MIN_DISTAL_GAIN) & (apices > max(MIN_DISTAL_APEX, tip_probability))
        if is_continuous and self._length:
            is_candidate &= np.abs(graph.positions - tip) < MAX_DISTAL_FRACTION * self._length
        if not is_candidate.any():
            return None
        end = complex(graph.positions[(is_candidate * apices * graph.distal_gains.clip(0) ** 0.3).argmax()])
        if self._has_base and self._compute_likelihood(prediction, end, radius) < INTERRUPTED_LIKELIHOOD:
            return None
        return end

    def _compute_likelihood(self, prediction: Prediction, tip: complex, radius: float) -> float:
        graph = build_stem_graph(prediction, tip, own_stem_exponent=0)
        is_near_base = self._is_near_base(graph.positions, radius)
        own, other = (
            stem if stem and stem.is_supported and self._is_near_base(stem.points[:1], radius)[0] == is_own else None
            for is_own, stem in (
                (True, graph.trace_stem(is_near_base + 0.02)),
                (False, graph.trace_stem(~is_near_base)),
            )
        )
        # Where two stems cross, a tip has a path to both bases, and the wrong one has a corner.
        if other and other.base_probability > CLEAR_BASE_PROBABILITY * (0.3 if own else 1):
            is_smoother = (
                own and other.length > MIN_LENGTH_RATIO * own.length and 2 * other.bending_energy < own.bending_energy
            )
            if not own or is_smoother:
                return max((1 - self._reliability) ** 2, MIN_LIKELIHOOD)
        if not own or MIN_LENGTH_RATIO * own.length > max(self._length, self._latest_length):
            return INTERRUPTED_LIKELIHOOD
        return STUMP_LIKELIHOOD if own.length < MIN_LENGTH_RATIO * self._length else 1.0

    def copy(self) -> ShootModel:
        """Return a model to which stems can be added independently."""
        clone = copy(self)
        clone.graphs, clone._ends = self.graphs.copy(), self._ends.copy()
        return clone

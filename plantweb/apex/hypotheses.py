"""Track each plausible position of a target for some frames, and retain the one that the later frames support."""

import math
from dataclasses import dataclass, field
from statistics import fmean

from plantweb.apex.shoot_model import compute_apex_weight
from plantweb.apex.targets import Target
from plantweb.apex.tip_tracker import Observation, TipTracker
from plantweb.apex.windows import RegisteredFrame
from plantweb.networks.inference import MultiInferenceFunction

MAX_HYPOTHESIS_COUNT = 3
TRIAL_CHECK_COUNT = 8  # after which only the best hypothesis remains
INDEPENDENT_CHECK_COUNT = 4  # consecutive frames are alike, so the checks of a trial count as no more than this
SAME_POSITION_RADII = 1.2


@dataclass
class _Hypothesis:
    tracker: TipTracker
    log_prior: float = 0.0  # of the choices that led to it
    log_likelihoods: list[float] = field(default_factory=list)  # of each check in the present trial

    def compute_score(self) -> float:
        count = min(len(self.log_likelihoods), INDEPENDENT_CHECK_COUNT)
        return self.log_prior + (count and count * fmean(self.log_likelihoods))


def _compute_log_likelihood(observation: Observation, target: Target) -> float:
    probability = observation.probability * observation.visibility * observation.stem_likelihood
    return math.log((probability + 0.05) * compute_apex_weight(observation.apex_probability, target))


class HypothesisTracker:
    """Track `target` from its keyframe, like `TipTracker`. An ambiguous frame starts a trial of its candidates."""

    def __init__(self, network: MultiInferenceFunction, target: Target, frame_count: int) -> None:
        self._hypotheses = [_Hypothesis(TipTracker(network, target, frame_count))]
        self.best.trace_keyframe_stem()

    @property
    def best(self) -> TipTracker:
        """The tracker of the most probable hypothesis so far, with all its observations."""
        return self._hypotheses[0].tracker

    def track_frame(self, frame: RegisteredFrame | None) -> None:
        """Advance by one frame, which is None if it is dark."""
        trackers = [hypothesis.tracker for hypothesis in self._hypotheses]
        if frame is None:
            for tracker in trackers:
                tracker.skip_frame()
        elif sum(tracker.schedule_check(frame) for tracker in trackers):  # all look, so that scores are comparable
            self._check_frame(frame)
        else:
            for tracker in trackers:
                tracker.follow_flow(frame)

    def _check_frame(self, frame: RegisteredFrame) -> None:
        target, candidates = self.best.target, []
        for parent in self._hypotheses:
            alternative = parent.tracker.check_frame(frame)
            best_log_likelihood = _compute_log_likelihood(parent.tracker.observations[-1], target)
            parent.log_likelihoods.append(best_log_likelihood)
            candidates.append(parent)
            if alternative:
                penalty = _compute_log_likelihood(alternative.observations[-1], target) - best_log_likelihood
                candidates.append(_Hypothesis(alternative, parent.log_prior + penalty, parent.log_likelihoods.copy()))
        self._hypotheses = []
        for hypothesis in sorted(candidates, key=lambda hypothesis: -hypothesis.compute_score()):
            distances = [abs(hypothesis.tracker.position - other.tracker.position) for other in self._hypotheses]
            if min(distances, default=math.inf) > SAME_POSITION_RADII * hypothesis.tracker.radius:
                self._hypotheses.append(hypothesis)
        del self._hypotheses[MAX_HYPOTHESIS_COUNT:]
        if len(self._hypotheses) == 1 or len(self._hypotheses[0].log_likelihoods) >= TRIAL_CHECK_COUNT:
            self._hypotheses = [_Hypothesis(self.best)]

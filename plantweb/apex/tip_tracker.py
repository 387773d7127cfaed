"""Track one target from frame to frame. Positions are complex, in stabilized pixels.

Optical flow carries the target, and the network checks it in a small window whenever it has moved or changed. If the
two disagree, the network searches a window that holds the whole shoot, which also gives the stem.
"""

import math
from copy import copy
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from plantweb.apex.optical_flow import Patch, estimate_translation, find_contrast_axis, to_single_channel
from plantweb.apex.prediction import UNKNOWN, Prediction, Viewport, predict_target
from plantweb.apex.search_area import MAX_SCALE_RATIO, SearchArea
from plantweb.apex.shoot_model import INTERRUPTED_LIKELIHOOD, Candidate, ShootModel
from plantweb.apex.stems import NEIGHBOR_COUNT
from plantweb.apex.targets import Target, clamp_radius
from plantweb.apex.windows import RegisteredFrame, Window
from plantweb.geometry.transforms import SimilarityTransform
from plantweb.networks.inference import MultiInferenceFunction
from plantweb.networks.shoots import constants


@dataclass(frozen=True)
class TrackerSettings:
    """The thresholds of `TipTracker`. Distances are in apex radii."""

    min_flow_correlation: float = 0.75  # below this, flow has lost its patch
    min_jump_correlation: float = 0.9  # for the patch to correct the network's position after a jump
    correlation_drop: float = 0.04  # after which the patch is renewed; also the unit of a change in appearance
    check_distance: float = 1.5  # of travel between two checks, in a short clip
    checks_per_clip: int = 24  # at least, if the target neither moves nor changes
    short_clip_frames: int = 150  # a longer clip is checked proportionally less often
    searches_per_clip: int = 8  # at least, for the stem and the identity
    max_searches_per_clip: int = 40  # for the stem of a moving shoot
    initial_stem_count: int = 5  # traced at that rate in any case, to find the base early
    search_distance: float = 2.0  # of travel between two searches for the stem
    flow_odds: float = 8.0  # in favor of the position that flow gives
    flow_sigma: float = 0.5
    measurement_gain: float = 0.08  # the fraction of its distance to the network by which a renewed patch moves
    max_disagreement: float = 1.8  # between flow and the network
    min_check_probability: float = 0.8  # below this, a check is followed by a search
    min_reference_probability: float = 0.5  # from this on, a frame becomes the earlier reference
    renewal_probability: float = 0.85  # but only below this, or after `reference_distance`
    reference_distance: float = 3.0
    min_near_probability: float = 0.25  # the same within `reference_distance`
    min_alternative_probability: float = 0.1  # from this on, a second candidate becomes a hypothesis
    min_probability: float = 0.08  # below this, the target is lost
    sparse_jump_rate: float = 0.03  # far jumps per frame
    search_level_count: int = 3  # of ever wider windows
    max_window_px: int = 320
    refines_stems: bool = True  # with an overview, and around hooks


class Observation(NamedTuple):
    """What one frame says about the target."""

    position: complex = UNKNOWN  # the best estimate so far
    displacement: complex = UNKNOWN  # from the previous frame that was tracked, by flow
    measurement: complex = UNKNOWN  # the network's position, if it ran
    probability: float = 0.0  # that the position is right, from the network's latest run
    visibility: float = 0.0
    apex_probability: float = 0.0  # that any shoot's apex is there
    similarity: float = 1.0  # of the network's features there to those in the keyframe
    stem_likelihood: float = 1.0  # below 1 if the latest stem from there missed the shoot's base
    is_followed: bool = True  # False if later frames are searched from an earlier position
    change: float = 0.0  # in appearance since the previous frame, in units of `correlation_drop`


class _Flow(NamedTuple):
    frame: RegisteredFrame
    window: Window
    pose: SimilarityTransform
    correlation: float


class TipTracker:
    """Track `target` from its keyframe through consecutive frames, forward or backward, of `frame_count` in all."""

    def __init__(
        self,
        network: MultiInferenceFunction,
        target: Target,
        frame_count: int,
        settings: TrackerSettings = TrackerSettings(),
    ) -> None:
        self._network, self.target, self._frame_count, self._settings = network, target, frame_count, settings
        self._earlier, self.position, self.radius = target.reference, target.reference.position, target.radius
        self.shoot = ShootModel(network, target, settings.refines_stems)
        self._scores = 1.0, 1.0, target.apex_probability, 1.0  # the latest, as in `Observation`
        self._stem_likelihood = 1.0
        self.observations = [Observation(self.position, UNKNOWN, self.position, *self._scores)]  # one for each frame
        self._velocity = 0j
        self._missed_count = self._failed_search_count = self._jump_level = 0
        self._jump_count = 0  # of far jumps, after which flow may be following something else
        self._check_debt = 0.0  # the network checks when this reaches 1
        self._last_search = target.reference.frame.frame.index, self.position
        self._latest_flow: _Flow | None = None
        self._reset_flow(target.reference.frame)

    @property
    def _scale(self) -> float:
        return self.radius / constants.NOMINAL_RADIUS_PX

    def _crop_flow_window(self, frame: RegisteredFrame, center: complex) -> Window:
        return to_single_channel(frame.crop_window(center, self._flow_scale, (44, 44)), self._axis)

    def _reset_flow(self, frame: RegisteredFrame) -> None:
        self._flow_scale = self._scale
        window = frame.crop_window(self.position, self._flow_scale, (44, 44))
        self._axis = find_contrast_axis(window)
        self._window = to_single_channel(window, self._axis)
        self._patch, self._patch_change = Patch(self._window, self.position), 0.0

    def _compute_flow(self, frame: RegisteredFrame) -> _Flow:
        if self._latest_flow and self._latest_flow.frame is frame:
            return self._latest_flow
        predicted = self.position + self._velocity
        window = self._crop_flow_window(frame, predicted)
        pose, correlation = self._patch.fit_pose(window, predicted)
        if correlation < 1 - self._settings.correlation_drop * (
            self._patch_change + 1
        ):  # perhaps beyond the fit's range
            other = self._patch.fit_pose(window, estimate_translation(self._window, self.position, window, predicted))
            pose, correlation = other if other[1] > correlation else (pose, correlation)
        self._latest_flow = _Flow(frame, window, pose, correlation)
        return self._latest_flow

    def is_moving_smoothly(self, frame: RegisteredFrame) -> bool:
        """Return whether the target is where its velocity takes it, so that the camera cannot have been bumped."""
        flow = self._compute_flow(frame)
        return flow.correlation > 0.9 and abs(flow.pose.translation - self.position - self._velocity) < self.radius / 4

    def skip_frame(self) -> None:
        """Pass over a frame in which the target cannot be seen."""
        self._missed_count, self._velocity = self._missed_count + 1, 0j
        self.observations.append(Observation())

    def _predict(self, frame: RegisteredFrame, viewport: Viewport, has_flow: bool = True) -> Prediction:
        kind = self.target.kind if self.target.is_kind_given or not has_flow else "auto"
        return predict_target(self._network, frame, viewport, self.target.reference, self._earlier, kind)

    def _get_search_area(self) -> SearchArea:
        return SearchArea(self.position, self.radius, self.shoot.extent, self._settings.max_window_px)

    def trace_keyframe_stem(self) -> None:
        """Trace the stem in the keyframe. Call it before `track_frame`."""
        frame = self.target.reference.frame
        for _ in range(3 * (self.target.kind == "apex")):
            prediction = self._predict(frame, self._get_search_area().fit_viewport(frame, 1))
            if self.shoot.add_stem(prediction, self.position, self.radius):
                break

    def _is_search_due(self, flow: _Flow) -> bool:
        index, position = flow.frame.frame.index, flow.pose.translation
        settings, (last_index, last_position) = self._settings, self._last_search
        elapsed = abs(index - last_index) / self._frame_count
        elapsed *= 3 if self._stem_likelihood < INTERRUPTED_LIKELIHOOD else 1  # to leave another shoot at once
        if index in (0, self._frame_count - 1) or elapsed * settings.searches_per_clip >= 1:
            return True
        if elapsed * settings.max_searches_per_clip < 1:
            return False
        # A swaying tip returns to where its stem is known.
        searched = [
            last_position,
            *(graph.tip for graph in islice(reversed(self.shoot.graphs.values()), NEIGHBOR_COUNT)),
        ]
        has_moved = min(abs(position - other) for other in searched) > settings.search_distance * self.radius
        return has_moved or (self.target.kind == "apex" and len(self.shoot.graphs) < settings.initial_stem_count)

    def _measure_change(self, flow: _Flow) -> float:
        return max((1 - flow.correlation) / self._settings.correlation_drop - self._patch_change, 0)

    def _has_flow(self, flow: _Flow) -> bool:
        return flow.correlation > self._settings.min_flow_correlation and not self._missed_count

    def schedule_check(self, frame: RegisteredFrame) -> bool:
        """Return whether the network should look at the next frame. Call it once for each frame."""
        settings, flow = self._settings, self._compute_flow(frame)
        if self._failed_search_count > 8:  # a target that stays lost is searched for ever less often
            return self._missed_count % min(self._failed_search_count // 4, 1 + self._frame_count // 100, 64) == 0
        travel = abs(flow.pose.translation - self.position) / self.radius
        effort = self._measure_change(flow) / 2 + travel / settings.check_distance
        effort *= min(settings.short_clip_frames / self._frame_count, 1)
        self._check_debt += effort + settings.checks_per_clip / self._frame_count
        return not self._has_flow(flow) or self._check_debt >= 1 or self._is_search_due(flow)

    def follow_flow(self, frame: RegisteredFrame) -> None:
        """Move to the next frame without the network."""
        flow = self._compute_flow(frame)
        if self._has_flow(flow):
            self._advance(flow, UNKNOWN, is_consistent=True)
        else:
            self.skip_frame()

    def check_frame(self, frame: RegisteredFrame) -> TipTracker | None:
        """Move to the network's best candidate in the next frame. Return a tracker at a plausible second one."""
        flow, self._check_debt = self._compute_flow(frame), 0.0
        prediction, candidates = self._locate(flow)
        alternative = None
        if len(candidates) > 1 and candidates[1].probability > self._settings.min_alternative_probability:
            alternative = copy(self)
            alternative.shoot, alternative.observations = self.shoot.copy(), self.observations.copy()
            alternative._patch = copy(self._patch)
            alternative._accept(flow, prediction, candidates[1], is_forced=True)
        self._accept(flow, prediction, candidates[0], is_forced=alternative is not None)
        return alternative

    def _locate(self, flow: _Flow) -> tuple[Prediction, list[Candidate]]:
        """Run the network on ever larger windows until it is sure."""
        settings, frame, flowed = self._settings, flow.frame, flow.pose.translation
        has_flow = self._has_flow(flow)
        flow_prior = flowed, settings.flow_sigma * self.radius, settings.flow_odds * has_flow
        # Where a tip often jumps, a position that flow can follow is probably the edge of a support.
        is_sparse = self._jump_count >= max(2, settings.sparse_jump_rate * len(self.observations))
        if has_flow and not is_sparse and not self._is_search_due(flow):
            prediction = self._predict(frame, Viewport(flowed, self._scale, (80, 80)))
            is_near = abs(prediction.position - flowed) < settings.max_disagreement * self.radius
            if is_near and prediction.compute_probability(prediction.position) > settings.min_check_probability:
                prediction = prediction.apply_prior(*flow_prior)
                probability = prediction.compute_probability(prediction.position)
                return prediction, [Candidate(prediction.position, probability, self._stem_likelihood)]
        self._last_search = frame.frame.index, self.position
        results, area = [], self._get_search_area()
        # Where flow fails, the tip probably jumps as far as it did the last time.
        levels = range(settings.search_level_count)
        searched = levels[self._jump_level :] if not has_flow else levels[-1:] if is_sparse else levels[:-1]
        for level, viewport in area.iter_viewports(frame, searched):
            prediction = self._predict(frame, viewport, has_flow).apply_prior(*flow_prior)
            candidates = self.shoot.rank_candidates(prediction, self.radius, has_flow and not self._jump_count)
            best = candidates[0]
            # After a jump toward the window's border, the tip may as well be beyond it.
            is_central = min(area.compute_level(best.position), levels[-1]) <= level
            results.append((best.probability * best.stem_likelihood * (1 + is_central), prediction, candidates))
            if is_central and best.probability >= settings.min_reference_probability:
                break
        _, prediction, candidates = max(results, key=lambda result: result[0])
        self._jump_level = min(max(area.compute_level(candidates[0].position), self._jump_level - 1), levels[-1])
        return prediction, candidates

    def _accept(self, flow: _Flow, prediction: Prediction, candidate: Candidate, is_forced: bool) -> None:
        settings, frame = self._settings, flow.frame
        position, probability, self._stem_likelihood = candidate
        visibility = prediction.compute_visibility(position, self.radius)
        similarity = prediction.extract_reference(position).compute_similarity(self.target.reference)
        self._scores = (
            probability,
            visibility,
            prediction.read_probability(constants.APEX_CHANNEL, position),
            similarity,
        )
        is_near = abs(position - self.position) < settings.reference_distance * self.radius
        # While the tip is hidden, a stump or another shoot is no hypothesis.
        is_forced &= not self._missed_count or self._stem_likelihood >= INTERRUPTED_LIKELIHOOD
        min_probability = (
            settings.min_probability
            if is_forced
            else settings.min_near_probability
            if is_near
            else settings.min_reference_probability
        )
        if probability < min_probability or visibility < 0.4 or frame.compute_margin(position) < 0:
            # The position may be reported, but later frames are not searched from it.
            self._failed_search_count += 1
            self.skip_frame()
            if probability >= settings.min_probability and frame.compute_margin(position) >= 0:
                self.observations[-1] = Observation(
                    position, UNKNOWN, position, *self._scores, self._stem_likelihood, False
                )
            return
        if self._last_search[0] == frame.frame.index:
            self._jump_count += self._get_search_area().compute_level(position) > 0
            if self.target.kind == "apex":
                self.shoot.add_stem(prediction, position, self.radius)
            if abs(prediction.window.to_stabilized.scale_rotation) < 1.1 * MAX_SCALE_RATIO * self._scale:
                self.radius = clamp_radius(self.radius**0.7 * prediction.compute_radius(position) ** 0.3, frame)
        is_near_flow = abs(position - flow.pose.translation) < settings.max_disagreement * self.radius
        is_consistent = is_near_flow and self._has_flow(flow)
        self._advance(flow, position if is_consistent else self._refine_jump(frame, position), is_consistent)
        # Each new reference inherits the error of the one before, so one is retained for as long as it serves.
        is_outdated = abs(position - self._earlier.position) > settings.reference_distance * self.radius
        if is_outdated or probability < settings.renewal_probability:
            self._earlier = prediction.extract_reference(self.position)

    def _refine_jump(self, frame: RegisteredFrame, position: complex) -> complex:
        """Return where the patch from before a jump matches near `position`, if it does: that is more exact."""
        pose, correlation = self._patch.fit_pose(self._crop_flow_window(frame, position), position)
        is_match = correlation > self._settings.min_jump_correlation and abs(pose.translation - position) < self.radius
        return pose.translation if is_match else position

    def _advance(self, flow: _Flow, measurement: complex, is_consistent: bool) -> None:
        """Move to the flow's frame: by flow if that is consistent with the measurement, and else to the latter."""
        position, displacement, change = measurement, UNKNOWN, self._measure_change(flow)
        self._patch_change = self._patch_change + change if is_consistent else math.inf
        if is_consistent:
            position = flow.pose.translation
            displacement = position - self.position
            if measurement is not UNKNOWN and self._patch_change > 1:
                position += self._settings.measurement_gain * (measurement - position)
        if flow.frame.compute_margin(position) < 0:
            self.skip_frame()
            return
        self.position, self._velocity = position, 0.8 * displacement if is_consistent else 0j
        self._missed_count = self._failed_search_count = 0
        if not is_consistent or not 0.8 < self._scale / self._flow_scale < 1.25:
            self._reset_flow(flow.frame)
        elif self._patch_change > 1:
            self._window, self._patch, self._patch_change = flow.window, Patch(flow.window, position), 0.0
        else:
            self._window, self._patch.pose = flow.window, flow.pose
        self.observations.append(
            Observation(position, displacement, measurement, *self._scores, self._stem_likelihood, True, change)
        )

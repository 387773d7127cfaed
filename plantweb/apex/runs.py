"""Track many targets through a recording in one pass for each direction, while measuring the camera's motion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from plantweb.apex.hypotheses import HypothesisTracker
from plantweb.apex.stem_tracing import StemGraph
from plantweb.apex.targets import initialize_target
from plantweb.apex.tip_tracker import Observation
from plantweb.apex.windows import RegisteredFrame
from plantweb.geometry.transforms import SimilarityTransform
from plantweb.media.frames import Frame, Frames
from plantweb.media.stabilization import CameraMotionEstimator
from plantweb.model.tracks import Point, ProgressCallback, TargetKind
from plantweb.networks.inference import MultiInferenceFunction

CAMERA_UPDATES_PER_CLIP = 1500  # in a longer clip, slow drift can wait a few frames, and a bump shows at the targets


@dataclass
class Run:
    """One track from a keyframe to the frame `end`. Tracking fills in the other fields."""

    track: int
    keyframe: Point
    end: int
    kind: TargetKind
    radius: float | None = None
    is_kind_given: bool = False
    observations: list[Observation] = field(default_factory=list)  # from the keyframe on, in the run's direction
    stem_graphs: dict[int, StemGraph] = field(default_factory=dict)

    @property
    def frames(self) -> np.ndarray:
        """The frame index of each observation."""
        return self.keyframe.frame + np.arange(len(self.observations)) * np.sign(self.end - self.keyframe.frame)


class RunExecutor:
    """Execute runs on `frames`. Stabilized pixels are those of the frame `origin`, where the earliest run starts."""

    def __init__(
        self,
        frames: Frames,
        network: MultiInferenceFunction,
        origin: int,
        fixed_point: Point | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self._frames, self._network, self._origin, self._progress = frames, network, origin, progress
        self._size = frames.width, frames.height
        self._fixed_point = self._transfer_point(fixed_point) if fixed_point else None
        self._done_count = self._total_count = 0
        self.to_stabilized = [SimilarityTransform()] * len(frames)
        self.is_dark, self.is_registered = np.zeros(len(frames), bool), np.ones(len(frames), bool)

    def _transfer_point(self, point: Point) -> complex:
        """Return the position of a static point in the frame `origin`."""
        position = complex(point.x, point.y)
        if point.frame == self._origin:
            return position
        camera = CameraMotionEstimator(self._frames[point.frame], max(self._size), [], position)
        camera.update(self._frames[self._origin], [])
        return complex(camera.to_stabilized.invert()(position))

    def execute_runs(self, forward_runs: Sequence[Run], backward_runs: Sequence[Run]) -> None:
        """Fill in the runs. The forward ones must cover every frame from `origin` on."""
        self._total_count = (
            len(self._frames) - self._origin + sum(len(span) for span in self._merge_spans(backward_runs, -1))
        )
        self._execute_pass(forward_runs, 1)
        self._execute_pass(backward_runs, -1)

    def _merge_spans(self, runs: Sequence[Run], direction: int) -> list[range]:
        spans: list[list[int]] = []
        for start, end in sorted((direction * run.keyframe.frame, direction * run.end) for run in runs):
            if spans and start <= spans[-1][1] + self._frames.seek_cost_frames:
                spans[-1][1] = max(spans[-1][1], end)
            else:
                spans.append([start, end])
        return [range(direction * start, direction * (end + 1), direction) for start, end in spans]

    def _read_frames(self, runs: Sequence[Run], direction: int) -> Iterator[Frame]:
        for span in self._merge_spans(runs, direction):
            yield from (
                self._frames.read(span[0], span.stop)
                if direction > 0
                else self._frames.read_backwards(span[0], span[-1])
            )

    def _register_frame(
        self, frame: Frame, camera: CameraMotionEstimator | None, trackers: list[HypothesisTracker]
    ) -> RegisteredFrame:
        """Measure the camera's pose if there is a `camera`, and else take it from the previous pass."""
        index = frame.index
        if camera is None:
            return RegisteredFrame(frame, self._size, self.to_stabilized[index])
        registered = RegisteredFrame(frame, self._size, camera.to_stabilized)
        is_due = index % (1 + len(self._frames) // CAMERA_UPDATES_PER_CLIP) == 0
        if is_due or not trackers or not all(tracker.best.is_moving_smoothly(registered) for tracker in trackers):
            camera.update(frame, [tracker.best.position for tracker in trackers])
            self.is_dark[index], self.is_registered[index] = camera.is_dark, camera.is_registered
        self.to_stabilized[index] = camera.to_stabilized
        if camera.to_stabilized == registered.to_stabilized:
            return registered
        return RegisteredFrame(frame, self._size, camera.to_stabilized)

    def _start_run(self, run: Run, frame: RegisteredFrame) -> HypothesisTracker:
        position = frame.to_stabilized(complex(run.keyframe.x, run.keyframe.y))
        target = initialize_target(self._network, frame, position, run.kind, run.radius)
        run.kind, run.radius = target.kind, target.radius
        return HypothesisTracker(self._network, replace(target, is_kind_given=run.is_kind_given), len(self._frames))

    def _execute_pass(self, runs: Sequence[Run], direction: int) -> None:
        pending = sorted(runs, key=lambda run: -direction * run.keyframe.frame)
        active: list[tuple[Run, HypothesisTracker]] = []
        camera = None
        for frame in self._read_frames(runs, direction):
            registered = self._register_frame(frame, camera, [tracker for _, tracker in active])
            for _, tracker in active:
                tracker.track_frame(None if self.is_dark[frame.index] else registered)
            while pending and pending[-1].keyframe.frame == frame.index:
                active.append((pending[-1], self._start_run(pending.pop(), registered)))
            if frame.index == self._origin:
                positions = [tracker.best.position for _, tracker in active]
                camera = CameraMotionEstimator(frame, max(self._size), positions, self._fixed_point)
            for run, tracker in active:
                if run.end == frame.index:
                    run.observations, run.stem_graphs = tracker.best.observations, tracker.best.shoot.graphs
            active = [(run, tracker) for run, tracker in active if run.end != frame.index]
            self._done_count += 1
            if self._progress:
                self._progress(self._done_count, self._total_count)

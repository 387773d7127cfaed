"""Merge a main root that was lost at an obstacle with its continuation, which was detected as its lateral."""

from collections.abc import Sequence

import numpy as np

from plantweb.roots.curve_tracking.state import STEP, Curve, compute_end_heading
from plantweb.roots.output import RootTrajectory

MAX_OVERSHOOT = 40.0  # of a main root's curve, beyond the joint of its continuation
YOUNG_SCANS = 4  # a true lateral does not emerge from a part of the root as young as this
MIN_WIDTH_RATIO = 0.7  # of the main root's width there
MIN_TURN_COSINE = 0.5  # between the main root and its continuation
FIRST_NODES = 12  # of the continuation, which give its direction


def merge_continuations(trajectories: dict[Curve, RootTrajectory], frames: Sequence[int]) -> None:
    """Append to each main root the lateral that continues it. `frames` has an item for each added scan."""
    for main in [trajectory for trajectory in trajectories.values() if trajectory.parent is None]:
        continuations = [
            curve
            for curve, trajectory in trajectories.items()
            if trajectory.parent is main and _is_continuation(curve, trajectory)
        ]
        if continuations:
            continuation = max(continuations, key=lambda curve: len(curve.line))
            _append_continuation(main, continuation, trajectories.pop(continuation), frames)


def _is_continuation(curve: Curve, trajectory: RootTrajectory) -> bool:
    assert curve.parent and trajectory.parent
    lengths, start = {frame: state.length for frame, state in trajectory.parent.states.items()}, min(trajectory.states)
    earlier = [length for frame, length in lengths.items() if frame < start][-YOUNG_SCANS:]
    base, trunk = curve.joint * STEP, np.s_[max(0, curve.joint - FIRST_NODES) : curve.joint + 1]
    if not (earlier and earlier[0] < base and max(lengths.values()) - base <= MAX_OVERSHOOT):
        return False
    line, radius = curve.parent.line[trunk], curve.parent.radius[trunk]
    return bool(
        len(line) > 1
        and max(state.length for state in trajectory.states.values()) > 2 * MAX_OVERSHOOT
        and np.median(curve.radius) > MIN_WIDTH_RATIO * np.median(radius)
        and (compute_end_heading(curve.line[:FIRST_NODES]) / compute_end_heading(line)).real > MIN_TURN_COSINE
    )


def _append_continuation(main: RootTrajectory, curve: Curve, trajectory: RootTrajectory, frames: Sequence[int]) -> None:
    assert curve.parent
    trunks = {frames[number]: record.line[: curve.joint] for number, record in curve.parent.records.items()}
    start = min(trajectory.states)
    states = {frame: state for frame, state in main.states.items() if frame < start}
    last = states[max(states)]
    for frame, state in trajectory.states.items():
        trunk = trunks.get(frame, last.centerline[: curve.joint])
        length = max(last.length, len(trunk) * STEP + state.length)
        states[frame] = last = state._replace(
            centerline=np.append(trunk, state.centerline), length=length, diameter=last.diameter
        )
    main.states = states

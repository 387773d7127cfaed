"""The default shoot tracker: track each target from its keyframes in both directions, with its stem."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from plantweb.apex.checks import check_registration, find_collisions
from plantweb.apex.confidence import MAX_SUSPECT_CONFIDENCE
from plantweb.apex.merging import interpolate_gaps, merge_runs
from plantweb.apex.runs import Run, RunExecutor
from plantweb.apex.stem_tracing import STEM_POINT_COUNT, StemGraph
from plantweb.apex.stems import compute_stems
from plantweb.apex.targets import initialize_target, resolve_click
from plantweb.apex.windows import RegisteredFrame
from plantweb.geometry.transforms import SimilarityTransform
from plantweb.media.end_card import find_end_card
from plantweb.media.frames import Frames
from plantweb.model.tracks import Point, ProgressCallback, TargetKind, Tracking
from plantweb.networks.inference import MultiInferenceFunction, use_single_opencv_thread
from plantweb.networks.shoots.loader import load_shoot_network


def preload_apex_network() -> None:
    """Load and cache the network, so that the next recording does not wait for it."""
    load_shoot_network()


def _plan_runs(
    network: MultiInferenceFunction, frames: Frames, track: int, keyframes: list[Point], kind: TargetKind
) -> tuple[list[Run], list[Run]]:
    """Return a track's forward and backward runs, each from a keyframe to the next or to an end of the recording."""
    first = keyframes[0]
    frame, position = RegisteredFrame(frames[first.frame], (frames.width, frames.height)), complex(first.x, first.y)
    if kind == "auto" and len(keyframes) == 1:
        position = resolve_click(network, frame, position)
        keyframes = [replace(first, x=position.real, y=position.imag)]
    target = initialize_target(network, frame, position, kind)
    keyframes = sorted(keyframes, key=lambda point: point.frame)
    ends = [0, *(point.frame for point in keyframes), len(frames) - 1]
    forward, backward = (
        [
            Run(track, point, end, target.kind, target.radius, kind != "auto")
            for point, end in zip(keyframes, run_ends, strict=True)
        ]
        for run_ends in (ends[2:], ends[:-2])
    )
    return forward, [run for run in backward if run.keyframe.frame > 0]


def _select_stem_graphs(runs: list[Run], positions: np.ndarray, radius: float) -> dict[int, StemGraph]:
    """Return the graphs, by frame, that start at the track's final position."""
    return {
        frame: graph
        for run in runs
        for frame, graph in run.stem_graphs.items()
        if abs(graph.tip - positions[frame]) < 1.5 * radius
    }


def _make_rows(track: int, frames: np.ndarray, positions: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"track": track + 1, "frame": frames, "x_px": positions.real, "y_px": positions.imag})


@use_single_opencv_thread()
def run_default_apex_tracker(
    frames: Frames,
    points: Sequence[Point],
    progress: ProgressCallback | None = None,
    weights_path: Path | None = None,
    *,
    keyframes: Sequence[Sequence[Point]] = (),
    target_kinds: Sequence[TargetKind] = (),
    fixed_point: Point | None = None,
) -> Tracking:
    """Track each of `points` and its stem. The keyword arguments are the fields of `Setup`.

    Raises InputError for a track's only point if it is on bare backdrop and its kind is "auto".
    """
    network, frame_indices = load_shoot_network(weights_path), np.arange(len(frames))
    plans = [
        _plan_runs(network, frames, track, [point, *(further or ())], kind or "auto")
        for track, (point, further, kind) in enumerate(zip_longest(points, keyframes, target_kinds))
    ]
    forward_runs, backward_runs = ([run for plan in plans for run in plan[side]] for side in range(2))
    executor = RunExecutor(frames, network, min(run.keyframe.frame for run in forward_runs), fixed_point, progress)
    executor.execute_runs(forward_runs, backward_runs)
    to_stabilized = SimilarityTransform(*np.array(executor.to_stabilized).T)
    to_frame = to_stabilized.invert()
    card_start = max(find_end_card(frames) or len(frames), max(run.keyframe.frame for run in forward_runs) + 1)
    track_runs = [forward + backward for forward, backward in plans]
    radii = [float(np.median([run.radius or 0 for run in runs])) for runs in track_runs]
    tracks = [merge_runs(runs, len(frames), radius) for runs, radius in zip(track_runs, radii, strict=True)]
    is_suspect = find_collisions(
        np.array([track.positions for track in tracks]), radii, [point.frame for point in points]
    )
    is_suspect[:, card_start:] = (
        True  # a detected end card may be a false positive, so its frames retain their positions
    )
    tables, curves = [], []
    for index, (track, runs, radius) in enumerate(zip(tracks, track_runs, radii, strict=True)):
        np.minimum(track.confidences, MAX_SUSPECT_CONFIDENCE, out=track.confidences, where=is_suspect[index])
        positions, statuses = interpolate_gaps(track)
        rows = _make_rows(index, frame_indices, to_frame(positions))
        tables.append(rows.assign(confidence=track.confidences, status=statuses))
        if (stems := compute_stems(_select_stem_graphs(runs, positions, radius), positions, radius)) is not None:
            stem_points = to_frame(stems.T).T.ravel()
            curves.append(_make_rows(index, frame_indices.repeat(STEM_POINT_COUNT), stem_points).dropna())
    camera = to_stabilized.compose(executor.to_stabilized[points[0].frame].invert()).to_matrix().transpose(2, 0, 1)
    return Tracking(
        pd.concat(tables, ignore_index=True),
        camera,
        pd.concat(curves, ignore_index=True) if curves else None,
        sources=tuple(points),
        by_network=True,
        findings=tuple(check_registration(executor.is_registered[:card_start])),
        target_kinds=tuple(forward[0].kind for forward, _ in plans),
    )

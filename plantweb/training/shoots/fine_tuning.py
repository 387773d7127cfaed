"""Fine-tune the shoot network on a user's labeled clips."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import torch

from plantweb.apex.targets import Target, initialize_target
from plantweb.apex.windows import RegisteredFrame
from plantweb.model.tracks import ProgressCallback
from plantweb.networks.inference import MultiInferenceFunction
from plantweb.networks.shoots.constants import NOMINAL_RADIUS_PX, SHOOT_WEIGHTS_PATH
from plantweb.networks.shoots.loader import load_shoot_network
from plantweb.networks.shoots.torch_model import load_shoot_torch_model
from plantweb.networks.weights_file import save_weights
from plantweb.synthetic.time_lapse.scenes import APEX_POINT_COUNT, SCENE_SIZE_PX, TimeLapse, allocate_time_lapse
from plantweb.training.labeled_clips import LABELED_SAMPLE_FRACTION, LabeledFrames, iter_selected_frames
from plantweb.training.shoots.training import SCENE_FRAME_COUNT, TrainingSettings, fit_network, render_training_scene

FINE_TUNING_STEPS = 300
MAX_SCENE_COUNT = 64  # over all clips, which bounds memory and decoding time for any number of labels
FINE_TUNING_SETTINGS = TrainingSettings(pixels_per_step=200_000, buffer_scene_count=100, learning_rate=3e-4)


def _cut_scenes(
    clip: LabeledFrames, scene_count: int, network: MultiInferenceFunction, rng: np.random.Generator
) -> list[TimeLapse]:
    """Return scenes that each show one track in some of its labeled frames."""
    size, positions = (clip.frames.width, clip.frames.height), clip.positions
    tracks, frames = clip.labels.track.to_numpy(), clip.labels.frame.to_numpy()
    # Labels give only positions, so a target's size and kind are the network's estimates at its first label.
    targets: dict[int, Target] = {}
    selections = []
    for row in clip.sample_labels(rng, min(scene_count, 4 * len(positions))).tolist():
        track_rows = np.flatnonzero(tracks == tracks[row])
        if tracks[row] not in targets:
            first = track_rows[frames[track_rows].argmin()]
            frame = RegisteredFrame(clip.frames[int(frames[first])], size)
            targets[tracks[row]] = initialize_target(network, frame, complex(positions[first]))
        scale = targets[tracks[row]].radius / NOMINAL_RADIUS_PX
        near_rows = track_rows[np.abs(positions[track_rows] - positions[row]) < 0.45 * SCENE_SIZE_PX * scale]
        others = rng.choice(near_rows, SCENE_FRAME_COUNT - 1)
        selections.append((positions[row], scale, sorted([row, *others], key=frames.__getitem__)))
    scenes = [allocate_time_lapse(SCENE_FRAME_COUNT, is_complete=False) for _ in selections]
    for decoded in iter_selected_frames(clip.frames, frames[[rows for _, _, rows in selections]]):
        for scene, (center, scale, rows) in zip(scenes, selections, strict=True):
            for index in np.flatnonzero(frames[rows] == decoded.index):
                window = RegisteredFrame(decoded, size).crop_window(center, scale, (SCENE_SIZE_PX, SCENE_SIZE_PX))
                point = index, 0, 0 if targets[tracks[rows[0]]].kind == "apex" else APEX_POINT_COUNT
                scene.images[index, ..., :3] = window.image
                scene.points[point], scene.is_visible[point] = window.to_window_px(positions[rows[index]]), True
                scene.radii_px[0] = NOMINAL_RADIUS_PX
    return scenes


def _iter_mixed_scenes(
    scenes_by_clip: list[list[TimeLapse]], seed: int, rng: np.random.Generator
) -> Iterator[TimeLapse]:
    for index in count():
        scenes = scenes_by_clip[rng.integers(len(scenes_by_clip))]
        is_labeled = rng.random() < LABELED_SAMPLE_FRACTION
        yield scenes[rng.integers(len(scenes))] if is_labeled else render_training_scene(seed, (), index)


def fine_tune_shoot_network(
    output_path: Path,
    clips: Sequence[LabeledFrames],
    *,
    initial_weights_path: Path | None = None,
    steps: int = FINE_TUNING_STEPS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> None:
    """Fine-tune on `clips`, from `initial_weights_path` or else the shipped weights."""
    torch.manual_seed(seed)
    # It stays in evaluation mode: the batches are too small to estimate the statistics of batch normalization.
    network = load_shoot_torch_model(initial_weights_path or SHOOT_WEIGHTS_PATH)
    rng, inference_network = np.random.default_rng(seed), load_shoot_network(initial_weights_path)
    scenes_by_clip = [
        _cut_scenes(clip, max(MAX_SCENE_COUNT // len(clips), 1), inference_network, rng) for clip in clips
    ]
    fit_network(network, _iter_mixed_scenes(scenes_by_clip, seed, rng), FINE_TUNING_SETTINGS, steps, progress)
    save_weights(network, output_path)

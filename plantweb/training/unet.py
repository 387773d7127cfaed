"""Train the U-Net of Mao et al. (2023) on synthetic shoots, or fine-tune it on labeled clips."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from plantweb.apex.windows import RegisteredFrame
from plantweb.model.tracks import ProgressCallback
from plantweb.networks.unet import (
    DEFAULT_UNET_WIDTH,
    UNET_LONG_SIDE_PX,
    UNET_WEIGHTS_PATH,
    UNet,
    compute_soft_iou_loss,
    load_unet,
    make_square_masks,
)
from plantweb.networks.weights_file import save_weights
from plantweb.synthetic.shoots.unet_training_data import (
    MAX_SHOOTS_PER_PAIR,
    PAIR_SIZE_PX,
    TrainingPair,
    generate_training_pair,
)
from plantweb.training.labeled_clips import LABELED_SAMPLE_FRACTION, LabeledFrames, iter_selected_frames
from plantweb.training.loop import TrainingBatch, train_network

UNET_TRAINING_STEPS = 8000  # as for the shipped weights
UNET_FINE_TUNING_STEPS = 600
LEARNING_RATE = 5e-3
FINE_TUNING_LEARNING_RATE = 4e-3
BATCH_SIZE = 8  # as in the paper
PAIR_BUFFER_SIZE = 3000  # rendering costs as much as training, so each pair is reused with new augmentation
MAX_CROP_COUNT = 600  # over all clips, which bounds memory and decoding time for any number of labels
MAX_CROPS_PER_LABEL = 12
MAX_CENTER_OFFSET_PX = 16  # so that the network does not learn that the apex is always at the center
LOG_SCALE_STD = 0.25  # of the logarithm of a crop's scale

type PairGenerator = Callable[[np.random.Generator], TrainingPair]


def _augment_pair(pair: TrainingPair, size: int, rng: np.random.Generator) -> TrainingPair:
    """Randomly crop, rotate and flip a pair and its labels."""
    left, top = rng.integers(PAIR_SIZE_PX - size + 1, size=2)
    center, quarter_turns = (size - 1) / 2 * (1 + 1j), int(rng.integers(4))
    images = np.rot90(pair.images[:, top : top + size, left : left + size], quarter_turns, axes=(1, 2))
    apices = (pair.apices - (complex(left, top) + center)) * (-1j) ** quarter_turns
    if rng.random() < 0.5:
        images, apices = images[:, ::-1], apices.conj()
    return TrainingPair(images, (apices + center).astype(np.complex64))


def iter_unet_batches(
    rng: np.random.Generator, generate_pair: PairGenerator = generate_training_pair
) -> Iterator[TrainingBatch]:
    """Yield batches indefinitely. Each image of a batch is from a different scene."""
    buffer = deque((generate_pair(rng) for _ in range(BATCH_SIZE)), PAIR_BUFFER_SIZE)
    for time_index in cycle(range(2)):
        buffer.append(generate_pair(rng))
        # With a single crop size, the network would learn to rely on the image border.
        size = int(rng.choice([64, PAIR_SIZE_PX], p=[0.85, 0.15]))
        pairs = [
            _augment_pair(buffer[index], size, rng) for index in rng.choice(len(buffer), BATCH_SIZE, replace=False)
        ]
        images = torch.from_numpy(np.array([pair.images[time_index] for pair in pairs]))
        gains = torch.from_numpy(rng.uniform(0.8, 1.2, (BATCH_SIZE, 3, 1, 1)).astype(np.float32))
        apices = torch.from_numpy(np.array([pair.apices[time_index] for pair in pairs]))
        yield {"images": images.permute(0, 3, 1, 2) * gains, "apices": apices}


def compute_unet_loss(output: Tensor, batch: TrainingBatch) -> Tensor:
    """Return the soft IoU loss of `output`, (n, height, width), against squares around the batch's apices."""
    return compute_soft_iou_loss(output, make_square_masks(batch["apices"], *output.shape[1:]))


def train_unet(
    output_path: Path,
    *,
    width: int = DEFAULT_UNET_WIDTH,
    steps: int = UNET_TRAINING_STEPS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> None:
    """Train the U-Net of Mao et al. (2023) from scratch and write its weights."""
    torch.manual_seed(seed)
    network = UNet(width)
    train_network(
        network, iter_unet_batches(np.random.default_rng(seed)), compute_unet_loss, steps, LEARNING_RATE, progress
    )
    save_weights(network, output_path)


def _iter_crops(
    clip: LabeledFrames, crop_count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield images around the labels, at about the U-Net tracker's scale, each with the apices in it."""
    size, tips, frame_indices = (clip.frames.width, clip.frames.height), clip.positions, clip.labels.frame.to_numpy()
    selected = clip.sample_labels(rng, min(crop_count, MAX_CROPS_PER_LABEL * len(tips)))
    for frame in iter_selected_frames(clip.frames, frame_indices[selected]):
        frame_tips = tips[frame_indices == frame.index]
        for tip in tips[selected[frame_indices[selected] == frame.index]]:
            scale = max(size) / UNET_LONG_SIDE_PX * np.exp(rng.normal(0, LOG_SCALE_STD))
            center = tip + scale * complex(*rng.uniform(-MAX_CENTER_OFFSET_PX, MAX_CENTER_OFFSET_PX, 2))
            window = RegisteredFrame(frame, size).crop_window(center, scale, (PAIR_SIZE_PX, PAIR_SIZE_PX))
            nearest = window.to_stabilized.invert()(
                frame_tips[np.argsort(np.abs(frame_tips - tip))[:MAX_SHOOTS_PER_PAIR]]
            )
            yield window.image, np.pad(nearest, (0, MAX_SHOOTS_PER_PAIR - len(nearest)), constant_values=np.nan)


def fine_tune_unet(
    output_path: Path,
    clips: Sequence[LabeledFrames],
    *,
    initial_weights_path: Path | None = None,
    steps: int = UNET_FINE_TUNING_STEPS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> None:
    """Fine-tune the U-Net on `clips`, from `initial_weights_path` or else the shipped weights."""
    rng, network = np.random.default_rng(seed), load_unet(initial_weights_path or UNET_WEIGHTS_PATH)
    crops_by_clip = [list(_iter_crops(clip, max(MAX_CROP_COUNT // len(clips), 1), rng)) for clip in clips]

    def sample_pair(rng: np.random.Generator) -> TrainingPair:
        if rng.random() >= LABELED_SAMPLE_FRACTION:
            return generate_training_pair(rng)
        crops = crops_by_clip[rng.integers(len(crops_by_clip))]
        return TrainingPair(
            *map(np.array, zip(*(crops[index] for index in rng.integers(len(crops), size=2)), strict=True))
        )

    batches = iter_unet_batches(rng, sample_pair)
    train_network(network.train(), batches, compute_unet_loss, steps, FINE_TUNING_LEARNING_RATE, progress)
    save_weights(network, output_path)

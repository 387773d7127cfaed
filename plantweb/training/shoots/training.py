"""Train the shoot network on synthetic time-lapses."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from plantweb.errors import InputError
from plantweb.media.images.sources import list_directory_images
from plantweb.media.loader import open_frames
from plantweb.model.tracks import ProgressCallback
from plantweb.networks.shoots import constants
from plantweb.networks.shoots.torch_model import ShootNet
from plantweb.networks.torch_runtime import select_device, use_single_torch_thread
from plantweb.networks.weights_file import save_weights
from plantweb.synthetic.time_lapse.plants import sample_log_uniform
from plantweb.synthetic.time_lapse.scenes import SCENE_SIZE_PX, TimeLapse, render_deformed_photo, render_time_lapse
from plantweb.training.optimizer import MuonWithAdam, compute_learning_rate_factor
from plantweb.training.shoots.losses import EncodedSamples, compute_losses, encode_samples
from plantweb.training.shoots.sampling import REFERENCE_WINDOW_PX, cut_samples

BACKBONE_REPOSITORY = "timm/resnet18.a1_in1k"  # on the Hugging Face Hub; Apache-2.0
SHOOT_TRAINING_STEPS = 8400  # as for the shipped weights
SCENE_FRAME_COUNT = 4
DEFORMED_PHOTO_FRACTION = 0.07  # of the scenes


@dataclass(frozen=True)
class TrainingSettings:
    """The size of a training step, and its learning rates."""

    pixels_per_step: int = 350_000  # in all windows of a batch
    # Height and width. With a single shape, the network would learn to rely on the window's border.
    window_shapes: tuple[tuple[int, int], ...] = ((128, 128), (96, 112), (176, 128), (80, 80), (128, 160), (192, 192))
    new_scenes_per_step: int = 1  # a scene is reused with new augmentation
    buffer_scene_count: int = 500
    learning_rate: float = 2.5e-3


DEFAULT_SETTINGS = TrainingSettings()


def sample_scene_times(rng: np.random.Generator) -> np.ndarray:
    """Sample the times of a keyframe and of later frames, whose intervals range from a video's to a daily series'."""
    gaps = [
        sample_log_uniform(rng, 0.06, 0.9),
        *(sample_log_uniform(rng, 0.006, 0.35) for _ in range(SCENE_FRAME_COUNT - 2)),
    ]
    times = np.cumsum([0, *gaps]) / max(sum(gaps), 1)
    return times + rng.random() * (1 - times[-1])


def render_training_scene(seed: int, photos: Sequence[np.ndarray], index: int) -> TimeLapse:
    """Return the scene at `index` of the sequence for `seed`. `photos` are RGB backgrounds."""
    rng = np.random.default_rng([seed, index])
    if photos and rng.random() < DEFORMED_PHOTO_FRACTION:
        return render_deformed_photo(rng, sample_scene_times(rng), photos[rng.integers(len(photos))])
    return render_time_lapse(rng, sample_scene_times(rng), photos)


def fit_network(
    network: ShootNet,
    scenes: Iterator[TimeLapse],
    settings: TrainingSettings,
    step_count: int,
    progress: ProgressCallback | None,
) -> None:
    """Train `network` in place. A second thread prepares the batches, which takes about as long as the training."""
    device, buffer = select_device(), dict[str, torch.Tensor]()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    capacity = min(settings.buffer_scene_count, step_count * settings.new_scenes_per_step)

    def prepare_batch(step: int) -> EncodedSamples:
        scene_count = (step + 1) * settings.new_scenes_per_step
        for index in range(scene_count - settings.new_scenes_per_step, scene_count):
            for name, array in next(scenes)._asdict().items():
                values = torch.as_tensor(array)
                if name not in buffer:
                    buffer[name] = values.new_empty((capacity, *values.shape), device=device)
                buffer[name][index % capacity].copy_(values, non_blocking=True)
        height, width = settings.window_shapes[step % len(settings.window_shapes)]
        sample_count = settings.pixels_per_step // (height * width + 2 * REFERENCE_WINDOW_PX**2)
        return encode_samples(network, cut_samples(buffer, min(scene_count, capacity), sample_count, (height, width)))

    optimizer = MuonWithAdam([values for values in network.parameters() if values.requires_grad])
    with use_single_torch_thread(), ThreadPoolExecutor(1) as pool:
        for step, batch in enumerate(pool.map(prepare_batch, range(step_count), buffersize=3)):
            torch.stack(list(compute_losses(network, batch).values())).sum().backward()
            optimizer.apply_gradients(settings.learning_rate * compute_learning_rate_factor(step, step_count))
            if progress:
                progress(step + 1, step_count)


def read_background_photos(directory: Path) -> list[np.ndarray]:
    """Return the RGB photos in `directory`, in the order of their names."""
    return [
        open_frames(directory / source.name)[0].rgb(2 * SCENE_SIZE_PX) for source in list_directory_images(directory)
    ]


def initialize_network(backbone_path: Path) -> ShootNet:
    """Return an untrained network whose backbone has the ResNet-18 weights in a safetensors file."""
    network, pretrained = ShootNet(), load_file(backbone_path)
    network.backbone.load_state_dict({name: pretrained[name] for name in network.backbone.state_dict()})
    bias = network.get_parameter("head.bias").data.view(constants.MAP_CHANNEL_COUNT, -1)
    bias[
        [constants.STEM_CHANNEL, constants.BASE_CHANNEL, constants.APEX_CHANNEL]
    ] = -4.5  # a low prior, since such cells are rare
    bias[constants.TARGET_CHANNEL] = -4
    return network


def train_shoot_network(
    output_path: Path,
    *,
    photos: Sequence[np.ndarray] = (),
    steps: int = SHOOT_TRAINING_STEPS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> None:
    """Train the network from its pretrained backbone and write its weights. `photos` are RGB backgrounds."""
    torch.manual_seed(seed)
    try:
        backbone_path = hf_hub_download(BACKBONE_REPOSITORY, "model.safetensors")
    except OSError as error:
        raise InputError(
            f"Training from scratch needs {BACKBONE_REPOSITORY} from huggingface.co, which could not be downloaded. "
            "Connect to the internet, or fine-tune the shipped weights with a labelled clip."
        ) from error
    network = initialize_network(Path(backbone_path))
    scenes = (render_training_scene(seed, photos, index) for index in count())
    fit_network(network, scenes, DEFAULT_SETTINGS, steps, progress)
    save_weights(network, output_path)

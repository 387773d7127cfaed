"""Thread and device selection for torch, and inference on NumPy arrays."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from plantweb.networks.inference import InferenceFunction, MultiInferenceFunction, use_single_opencv_thread


@contextmanager
def use_single_torch_thread() -> Iterator[None]:
    """Limit both torch and OpenCV to one thread."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with use_single_opencv_thread():
            yield
    finally:
        torch.set_num_threads(previous_count)


def select_device() -> torch.device:
    """Return the CUDA device if one is available, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def to_inference_function(network: nn.Module) -> InferenceFunction:
    """Wrap `network` as a single-threaded function of float32 arrays, (n, channels, height, width)."""

    @use_single_torch_thread()
    @torch.inference_mode()
    def run_inference(images: np.ndarray) -> np.ndarray:
        return network(torch.from_numpy(images).contiguous(memory_format=torch.channels_last)).numpy()

    return run_inference


def to_multi_inference_function(network: nn.Module) -> MultiInferenceFunction:
    """Like `to_inference_function`, for a network with several inputs and outputs."""

    @use_single_torch_thread()
    @torch.inference_mode()
    def run_inference(*inputs: np.ndarray) -> list[np.ndarray]:
        return [output.numpy() for output in network(*(torch.from_numpy(values).float() for values in inputs))]

    return run_inference

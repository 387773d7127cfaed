"""Run the shipped networks with OpenCV, which is twice as fast as torch on small inputs and already imported."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue

import cv2
import numpy as np

# A trained network as a function of float32 arrays, (n, channels, height, width).
type InferenceFunction = Callable[[np.ndarray], np.ndarray]
# The same for a network with several inputs and outputs, each in the order of its `forward`.
type MultiInferenceFunction = Callable[..., Sequence[np.ndarray]]


@cache
def load_multi_input_onnx_network(
    weights_path: Path, input_names: tuple[str, ...], output_names: tuple[str, ...]
) -> MultiInferenceFunction:
    """Load the ONNX file that `onnx_export` wrote beside `weights_path`. Each process reads it once."""
    model = np.fromfile(weights_path.with_suffix(".onnx"), np.uint8)
    idle_networks: SimpleQueue[cv2.dnn.Net] = SimpleQueue()  # one stores its inputs, so threads cannot share it

    def run_inference(*inputs: np.ndarray) -> Sequence[np.ndarray]:
        try:
            network = idle_networks.get_nowait()
        except Empty:
            network = cv2.dnn.readNetFromONNX(model)
        for name, values in zip(input_names, inputs, strict=True):
            network.setInput(np.ascontiguousarray(values, np.float32), name)
        outputs = network.forward(output_names or network.getUnconnectedOutLayersNames())
        idle_networks.put(network)
        return outputs

    return run_inference


def load_onnx_network(weights_path: Path) -> InferenceFunction:
    """Like `load_multi_input_onnx_network`, for a network with one input and one output."""
    run_inference = load_multi_input_onnx_network(weights_path, ("",), ())
    return lambda images: run_inference(images)[0]


@contextmanager
def use_single_opencv_thread() -> Iterator[None]:
    """Limit OpenCV to one thread. The inputs are too small to parallelize, and the decoder needs the other cores."""
    previous_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(previous_count)

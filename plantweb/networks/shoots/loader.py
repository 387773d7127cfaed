"""Load the shoot network with the shipped weights or a user's."""

from pathlib import Path

from plantweb.networks.inference import MultiInferenceFunction, load_multi_input_onnx_network
from plantweb.networks.shoots.constants import INPUT_NAMES, OUTPUT_NAMES, SHOOT_WEIGHTS_PATH
lazy from plantweb.networks.shoots.torch_model import load_shoot_torch_model
lazy from plantweb.networks.torch_runtime import to_multi_inference_function


def load_shoot_network(weights_path: Path | None = None) -> MultiInferenceFunction:
    """Return `ShootNet.forward` as a function of arrays, with the shipped weights by default.

    Only custom weights need torch, whose import takes about as long as tracking a short clip.
    """
    if weights_path is None:
        return load_multi_input_onnx_network(SHOOT_WEIGHTS_PATH, INPUT_NAMES, OUTPUT_NAMES)
    return to_multi_inference_function(load_shoot_torch_model(weights_path))

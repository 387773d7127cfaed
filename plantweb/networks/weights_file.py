"""Read, validate and write the weights files of the networks."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from plantweb.errors import InputError

_METHODS_BY_TENSOR = {"backbone.conv1.weight": "default", "stem.0.0.weight": "roots", "down.0.0.weight": "unet"}


def read_weights(path: Path, method: str) -> dict[str, Tensor]:
    """Read the tensors that `save_weights` wrote for `method`: "default", "unet" or "roots". No code is executed."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            weights = torch.load(file, "cpu", weights_only=True)
    except Exception as error:  # torch documents no exception type for a file in another format
        raise _make_invalid_weights_error(path) from error
    if not (isinstance(weights, dict) and "head.weight" in weights and all(map(torch.is_tensor, weights.values()))):
        raise _make_invalid_weights_error(path)
    if "first.0.0.weight" in weights:
        network_name = "default shoot tracker" if weights["first.0.0.weight"].shape[1:2] == (3,) else "root tracker"
        raise InputError(
            f"{path.name} holds weights for the {network_name} of plantweb 0.1, whose network has been "
            "replaced. Leave out the weights, or run `plantweb train` again with the same inputs."
        )
    file_method = next((name for key, name in _METHODS_BY_TENSOR.items() if key in weights), method)
    if file_method != method:
        raise InputError(
            f"{path.name} holds weights for the method {file_method}, so choose that method or another file."
        )
    return weights


def restore_weights[Network: nn.Module](network: Network, weights: dict[str, Tensor], path: Path) -> Network:
    """Load `weights` into `network`, and return it in evaluation mode. `path` names the file in errors."""
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise _make_invalid_weights_error(path) from error
    if not all(values.isfinite().all() for values in weights.values()):
        raise InputError(f"Some weights in {path.name} are not numbers, so train them again.")
    return network.eval()


def _make_invalid_weights_error(path: Path) -> InputError:
    return InputError(f"{path.name} is not a whole file of weights from plantweb train, so choose one that is.")


def save_weights(network: nn.Module, path: Path) -> None:
    """Write the state dict of `network`, with floating-point tensors in half precision."""
    weights = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    torch.save(
        {name: values.half() if values.is_floating_point() else values for name, values in weights.items()}, path
    )

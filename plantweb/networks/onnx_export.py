"""Regenerate the shipped weights.onnx files from their weights.pt: `python -m plantweb.networks.onnx_export`.

Requires the `dev` dependency group.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir
import torch
from torch import nn

from plantweb.networks.roots.constants import ROOT_WEIGHTS_PATH
from plantweb.networks.roots.torch_model import load_root_torch_model
from plantweb.networks.shoots import constants
from plantweb.networks.shoots.constants import SHOOT_WEIGHTS_PATH
from plantweb.networks.shoots.torch_model import load_shoot_torch_model

_DYNAMIC = torch.export.Dim.DYNAMIC


def _store_weights_as_float16(graph: onnx_ir.Graph) -> None:
    """Halve the file's size. The weights are cast back when it is loaded."""
    for value in list(graph.initializers.values()):
        assert value.const_value is not None
        if value.dtype == onnx_ir.DataType.FLOAT and value.const_value.size > 1024:
            halved = onnx_ir.val(
                f"{value.name}.half", const_value=onnx_ir.tensor(value.const_value.numpy().astype(np.float16))
            )
            cast = onnx_ir.node("Cast", [halved], {"to": onnx_ir.DataType.FLOAT})
            graph.register_initializer(halved)
            graph.insert_before(graph[0], cast)
            value.replace_all_uses_with(cast.outputs[0])
            del graph.initializers[str(value.name)]


def _export_network(network: nn.Module, examples: tuple[torch.Tensor, ...], **options: Any) -> torch.onnx.ONNXProgram:
    program = torch.onnx.export(network, examples, verbose=False, **options)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which contain local paths
    return program


def export_shoot_network(weights_path: Path) -> None:
    """Write the ONNX file beside `weights_path`. It accepts one window of any height and width."""
    reference_shape = 1, 2 * len(constants.REFERENCE_OFFSETS_PX), constants.FEATURE_CHANNEL_COUNT
    examples = tuple(torch.zeros(shape) for shape in ((1, 9, 160, 192), (1, 2, 40, 48), reference_shape, (1, 1)))
    program = _export_network(
        load_shoot_torch_model(weights_path),
        examples,
        dynamic_shapes=({2: _DYNAMIC, 3: _DYNAMIC}, {2: _DYNAMIC, 3: _DYNAMIC}, None, None),
        input_names=constants.INPUT_NAMES,
        output_names=constants.OUTPUT_NAMES,
    )
    _store_weights_as_float16(program.model.graph)
    program.save(weights_path.with_suffix(".onnx"), external_data=False)


def export_root_network(weights_path: Path) -> None:
    """Write the ONNX file beside `weights_path`. It accepts any batch size, height and width."""
    example = torch.zeros(2, 3, 64, 96)  # torch treats a dimension of size 1 as constant
    program = _export_network(
        load_root_torch_model(weights_path), (example,), dynamic_shapes=(dict.fromkeys((0, 2, 3), _DYNAMIC),)
    )
    _store_weights_as_float16(program.model.graph)
    program.save(weights_path.with_suffix(".onnx"), external_data=False)


def export_shipped_networks() -> None:
    """Overwrite the weights.onnx beside each shipped weights.pt, and print its path."""
    for export, weights_path in ((export_shoot_network, SHOOT_WEIGHTS_PATH), (export_root_network, ROOT_WEIGHTS_PATH)):
        export(weights_path)
        print(weights_path.with_suffix(".onnx"))


if __name__ == "__main__":
    export_shipped_networks()

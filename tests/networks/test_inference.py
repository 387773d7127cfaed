import shutil
import subprocess
import sys

import numpy as np
import pytest

from plantweb.networks import onnx_export
from plantweb.networks.inference import load_multi_input_onnx_network, load_onnx_network
from plantweb.networks.roots.constants import ROOT_WEIGHTS_PATH
from plantweb.networks.roots.torch_model import load_root_torch_model
from plantweb.networks.shoots.constants import INPUT_NAMES, OUTPUT_NAMES, SHOOT_WEIGHTS_PATH
from plantweb.networks.shoots.loader import load_shoot_network
from plantweb.networks.torch_runtime import to_inference_function


@pytest.fixture(scope="module")
def export_directory(tmp_path_factory):
    """Run the export command on copies of the shipped weights, and return the directory of those copies."""
    directory = tmp_path_factory.mktemp("export")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_export, "SHOOT_WEIGHTS_PATH", shutil.copy(SHOOT_WEIGHTS_PATH, directory / "shoots.pt"))
        patch.setattr(onnx_export, "ROOT_WEIGHTS_PATH", shutil.copy(ROOT_WEIGHTS_PATH, directory / "roots.pt"))
        onnx_export.export_shipped_networks()
    return directory


def test_shipped_and_exported_shoot_onnx_match_torch(export_directory):
    rng, torch_network = np.random.default_rng(0), load_shoot_network(SHOOT_WEIGHTS_PATH)
    exported = load_multi_input_onnx_network(export_directory / "shoots.pt", INPUT_NAMES, OUTPUT_NAMES)
    for height, width in ((80, 80), (208, 96)):
        images, offsets = rng.uniform(0, 255, (1, 9, height, width)), rng.normal(0, 20, (1, 2, height // 4, width // 4))
        inputs = images, offsets, rng.normal(0, 0.12, (1, 64, 64)), np.ones((1, 1))
        for network in (load_shoot_network(), exported):
            for output, expected in zip(network(*inputs), torch_network(*inputs), strict=True):
                np.testing.assert_allclose(output, expected, atol=0.05)  # the ONNX file rounds its weights to float16


def test_shipped_and_exported_root_onnx_match_torch(export_directory):
    network = load_root_torch_model(ROOT_WEIGHTS_PATH)
    for batch_size, height, width in ((1, 64, 64), (3, 32, 96), (1, 224, 32)):
        images = np.random.default_rng(0).uniform(0, 255, (batch_size, 3, height, width)).astype(np.float32)
        expected = to_inference_function(network)(images)
        outputs = [load_onnx_network(path)(images) for path in (ROOT_WEIGHTS_PATH, export_directory / "roots.pt")]
        load_onnx_network(ROOT_WEIGHTS_PATH)(images[..., ::-1])  # must not overwrite an earlier output
        for output in outputs:
            np.testing.assert_allclose(output, expected, atol=0.05)  # the ONNX file rounds its weights to float16


@pytest.mark.parametrize("name", ["shoots.onnx", "roots.onnx"])
def test_exported_onnx_contains_no_source_paths(name, export_directory):
    assert b"torch_model.py" not in (export_directory / name).read_bytes()


def test_default_trackers_do_not_import_torch():
    modules = "plantweb.api, plantweb.apex.tracker, plantweb.roots.tracker"
    script = (
        f"import sys, {modules}; from plantweb.networks.shoots.loader import load_shoot_network;"
        "load_shoot_network(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

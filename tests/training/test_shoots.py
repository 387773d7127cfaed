from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import plantweb
from plantweb.networks.shoots.constants import SHOOT_WEIGHTS_PATH
from plantweb.networks.shoots.torch_model import load_shoot_torch_model
from plantweb.training.optimizer import orthogonalize_matrix
from plantweb.training.shoots import training
from plantweb.training.shoots.losses import compute_losses, encode_samples
from plantweb.training.shoots.sampling import cut_samples


@pytest.fixture(autouse=True)
def offline_backbone(tmp_path, monkeypatch):
    """Serve the shipped backbone, which training does not change, in place of the download."""
    path, backbone = tmp_path / "backbone.safetensors", load_shoot_torch_model(SHOOT_WEIGHTS_PATH).backbone
    save_file(backbone.state_dict(), path)
    monkeypatch.setattr(training, "hf_hub_download", lambda *_: str(path))
    monkeypatch.setattr(training, "DEFAULT_SETTINGS", training.TrainingSettings(80_000, ((80, 80),)))


@pytest.fixture(scope="module")
def samples():
    torch.manual_seed(0)
    buffer = torch.utils.data.default_collate([training.render_training_scene(99, (), index) for index in range(8)])
    return cut_samples(buffer._asdict(), 8, 32, (96, 112))


def test_training_is_reproducible_by_seed(tmp_path):
    for name, seed in (("first", 1), ("same", 1), ("other", 2)):
        training.train_shoot_network(tmp_path / name, steps=2, seed=seed)
    first, same_seed, other_seed = (
        load_shoot_torch_model(tmp_path / name).head.weight for name in ("first", "same", "other")
    )
    assert torch.equal(first, same_seed)
    assert not torch.equal(first, other_seed)


def test_training_lowers_loss_and_shipped_weights_lower_it_more(tmp_path, samples):
    def compute_loss(path):
        network = load_shoot_torch_model(path)
        return sum(compute_losses(network, encode_samples(network, samples)).values())

    (tmp_path / "photos").mkdir()
    cv2.imwrite(tmp_path / "photos" / "soil.png", np.random.default_rng(0).integers(0, 255, (90, 120, 3), np.uint8))
    training.train_shoot_network(tmp_path / "one_step", steps=1)
    plantweb.train(tmp_path / "forty_steps", backgrounds=tmp_path / "photos", steps=40)
    assert (
        compute_loss(SHOOT_WEIGHTS_PATH) < compute_loss(tmp_path / "forty_steps") < compute_loss(tmp_path / "one_step")
    )


def test_augmentation_transforms_labels_with_images(samples):
    is_checked = samples.is_inside & samples.is_visible & samples.is_apex
    coverages = torch.nn.functional.max_pool2d(samples.coverage, 5, 1, 2)[is_checked]
    x, y = torch.view_as_real(samples.targets[is_checked]).long().T
    assert len(x) > 10
    assert (coverages[range(len(x)), y, x] > 0.3).float().mean() > 0.9


def test_unreachable_hub_is_an_input_error(tmp_path, monkeypatch):
    def fail_download(*_):
        raise OSError("no route")

    monkeypatch.setattr(training, "hf_hub_download", fail_download)
    with pytest.raises(plantweb.InputError, match=r"timm/resnet18\.a1_in1k"):
        plantweb.train(tmp_path / "new.pt", steps=40)


def test_orthogonalized_matrix_has_singular_values_near_one():
    singular_values = torch.linalg.svdvals(orthogonalize_matrix(torch.randn(90, 30, generator=torch.manual_seed(0))))
    assert 0.6 < singular_values.min() < singular_values.max() < 1.25


def test_shipped_weights_are_under_30_mb_in_all():
    assert (
        sum(
            path.stat().st_size for path in Path(plantweb.__file__).parent.rglob("*") if path.suffix in (".pt", ".onnx")
        )
        < 30e6
    )

from functools import partial

import cv2
import numpy as np
import torch

import plantweb
from plantweb.networks.roots import constants
from plantweb.networks.roots.torch_model import load_root_torch_model
from plantweb.training.roots import training
from plantweb.training.roots.losses import compute_root_losses
from plantweb.training.roots.patches import generate_training_patch
from plantweb.training.roots.tracings import cut_traced_patch, snap_tracing


def cut_crops(patches, crop_count):
    torch.manual_seed(0)
    buffer = [torch.from_numpy(np.stack(field)) for field in zip(*patches, strict=True)]
    return training._cut_crops(buffer, len(patches), crop_count, 160)


def test_generate_training_patch_is_deterministic_per_seed():
    first, repeated, different = (generate_training_patch(np.random.default_rng(seed)) for seed in (3, 3, 4))
    assert np.array_equal(first.image, repeated.image)
    assert not np.array_equal(first.image, different.image)


def test_reflections_transform_headings_with_labels():
    _, labels, _ = cut_crops([generate_training_patch(np.random.default_rng(seed)) for seed in range(8)], 48)
    crop, y, x = torch.nonzero(labels[:, constants.TIP_CHANNEL, 5:-5, 5:-5] > 0.99, as_tuple=True)
    angles = labels[crop, constants.HEADING_CHANNELS, y + 5, x + 5].argmax(1) * 2 * np.pi / constants.HEADING_COUNT
    behind, ahead = (
        labels[
            crop,
            constants.CENTERLINE_CHANNEL,
            y + 5 + (step * angles.sin()).round().long(),
            x + 5 + (step * angles.cos()).round().long(),
        ]
        for step in (-3, 3)
    )
    assert len(crop) > 30
    assert (behind > ahead).float().mean() > 0.8


def test_tracing_beside_its_root_is_snapped_and_labels_the_patch():
    image = cv2.line(np.full((300, 200, 3), 200, np.uint8), (100, 20), (100, 280), (40, 40, 40), 7)
    traced = snap_tracing(image, [(np.array([102.5 + 20j, 102.5 + 150j, 102.5 + 280j]), True)], is_complete=True)
    assert np.abs(traced.roots[0].centerline.real - 100).mean() < 1
    patch = cut_traced_patch(np.random.default_rng(1), traced)
    assert np.median(patch.image[::2, ::2][patch.labels[constants.CENTERLINE_CHANNEL] > 200]) < 80


def test_training_is_reproducible_by_seed_and_shipped_weights_are_better(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "RootTrainingSettings", partial(training.RootTrainingSettings, 8192, (64,)))
    for name in "ab":
        plantweb.train(tmp_path / name, method="roots", steps=40)
    first, second = (torch.load(tmp_path / name) for name in "ab")
    assert all(torch.equal(first[name], second[name]) for name in first)
    images, labels, weights = cut_crops([generate_training_patch(np.random.default_rng(99))], 4)
    shipped_loss, brief_loss = (
        sum(compute_root_losses(load_root_torch_model(path)(255 * images), labels, weights).values())
        for path in (constants.ROOT_WEIGHTS_PATH, tmp_path / "a")
    )
    assert shipped_loss < brief_loss

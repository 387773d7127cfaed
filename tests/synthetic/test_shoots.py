import numpy as np
import pytest

from plantweb.media import open_frames
from plantweb.synthetic.examples import write_shoot_example
from plantweb.synthetic.shoots.scene import SyntheticPlant
from plantweb.synthetic.shoots.unet_training_data import generate_training_pair


def test_generate_training_pair_is_deterministic_per_seed():
    first, repeated, different = (generate_training_pair(np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert np.array_equal(first.images, repeated.images)
    assert not np.array_equal(first.images, different.images)


def test_swaying_stem_keeps_length_and_base():
    plant = SyntheticPlant(100 + 400j, length=200, growth=1)
    for frame in (0, 7, 30):
        stem = plant.compute_centerline(frame)
        assert stem[-1] == plant.base
        assert np.abs(np.diff(stem)).sum() == pytest.approx(200 + frame)


def test_shoot_example_shows_shoot_at_ground_truth_tips(tmp_path):
    example = write_shoot_example(tmp_path / "example.mp4")
    frames = open_frames(tmp_path / "example.mp4")
    assert len(frames) == example.ground_truth.frame.nunique()
    for row in example.ground_truth.iloc[::40].itertuples():
        assert frames[row.frame].rgb()[round(row.y_px), round(row.x_px), 1] > 100

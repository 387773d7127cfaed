import numpy as np
import pytest

from plantweb.roots.preprocessing.segmentation import compute_optical_density, threshold_foreground


@pytest.mark.parametrize("has_bright_roots", [False, True])
@pytest.mark.parametrize("cell_size_px", [1, 2])
def test_optical_density_is_additive_under_uneven_illumination(cell_size_px, has_bright_roots):
    intensity = np.tile(np.linspace(170, 220, 401), (403, 1))
    intensity[100:106] *= 0.5
    intensity[:, 300:306] *= 0.4
    intensity[10:16, 10:16] = 0
    gray = (intensity + 9).round().astype(np.uint8)
    density = compute_optical_density(255 - gray if has_bright_roots else gray, has_bright_roots, cell_size_px)
    assert density.shape == gray[::cell_size_px, ::cell_size_px].shape
    rows, columns = np.array([[250, 102, 250, 102], [60, 60, 302, 302]]) // cell_size_px
    assert density[rows, columns] == pytest.approx(-np.log([1, 0.5, 0.4, 0.2]), abs=0.1)


@pytest.mark.parametrize("clutter_contrast", [20, 45, 60, 100])
def test_threshold_keeps_root_when_clutter_covers_upper_quartile(clutter_contrast):
    contrast = np.zeros((200, 200), np.uint8)
    contrast[:, :80] = clutter_contrast
    contrast[:, 140:144] = 200
    assert np.array_equal(threshold_foreground(contrast), contrast == 200)


def test_threshold_keeps_foreground_that_covers_most_of_image():
    contrast = np.zeros((200, 200), np.uint8)
    contrast[:, :130] = 255
    assert np.array_equal(threshold_foreground(contrast, root_contrast=255), contrast == 255)

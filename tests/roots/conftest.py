import cv2
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from plantweb.media.array_frames import ArrayFrames
from plantweb.synthetic.roots.scene import RootScene

TOLERANCE_PX = 8


@pytest.fixture(scope="session")
def scene():
    return RootScene(seeds=(260 + 110j,), size=(520, 900), scan_count=12, seed=4)


@pytest.fixture(scope="session")
def images(scene):
    return [scene.render_scan(scan) for scan in range(scene.scan_count)]


@pytest.fixture(scope="session")
def make_frames():
    return lambda gray_images: ArrayFrames(
        [cv2.cvtColor(np.ascontiguousarray(gray), cv2.COLOR_GRAY2RGB) for gray in gray_images]
    )


@pytest.fixture(scope="session")
def match_tips():
    """Return a function that joins ground-truth rows to the tips within `TOLERANCE_PX`, as `*_found` columns."""

    def match_to_ground_truth(ground_truth, table):
        rows = []
        for frame, expected in ground_truth.groupby("frame"):
            found = table[table.frame == frame].dropna(subset="x_px")
            distances = np.abs(
                (expected.x_px + 1j * expected.y_px).to_numpy()[:, None] - (found.x_px + 1j * found.y_px).to_numpy()
            )
            pairs = zip(*linear_sum_assignment(np.minimum(distances, 2 * TOLERANCE_PX)), strict=True)
            rows += [(expected.index[i], found.index[j]) for i, j in pairs if distances[i, j] <= TOLERANCE_PX]
        expected_labels, found_labels = map(list, zip(*rows, strict=True))
        found = table.loc[found_labels].add_suffix("_found")
        return ground_truth.loc[expected_labels].reset_index(drop=True).join(found.reset_index(drop=True))

    return match_to_ground_truth

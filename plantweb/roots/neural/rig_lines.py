"""Find the bars, posts and grid lines of an image: lines that are straighter and longer than any root."""

import cv2
import numpy as np

from plantweb.geometry.polyline import project_onto_segments
from plantweb.geometry.transforms import make_scale_transform, to_complex_points
from plantweb.roots.neural.inference import compute_ridge_contrast, sample_nearest
from plantweb.roots.neural.scale import SURVEY_EXTENT_PX, scale_image

MIN_LENGTH_FRACTION = 0.55  # of the image's side in the line's direction
MIN_RELATIVE_CONTRAST = 0.35  # of a typical root's
MAX_GAP_CELLS = 8  # where another line crosses
MAX_BOW_CELLS = 0.8  # of a line's middle from the chord between its ends
FLANK_OFFSET_CELLS = 5
SOURCE_TOLERANCE_CELLS = 5  # a line this near to a marked source may be its root
LINE_WIDTH_CELLS = 4


def detect_rig_lines(image: np.ndarray, root_contrast: float, sources: np.ndarray) -> np.ndarray:
    """Return a uint8 mask of those lines in the cells of an RGB `image`. `sources` are complex, in the same cells."""
    mask = np.zeros((len(image) // 2, image.shape[1] // 2), np.uint8)
    scale = min(SURVEY_EXTENT_PX / np.sqrt(image.size / 3), 1)
    contrasts = compute_ridge_contrast(scale_image(image, scale)) / (root_contrast or np.inf)
    is_crest = contrasts >= np.minimum(*(cv2.dilate(contrasts, np.ones(shape, np.uint8)) for shape in ((1, 3), (3, 1))))
    is_crest &= contrasts > MIN_RELATIVE_CONTRAST
    (height, width), to_cells = contrasts.shape, make_scale_transform(1 / scale)
    min_length = MIN_LENGTH_FRACTION * min(height, width)
    lines = cv2.HoughLinesP(
        is_crest.view(np.uint8), 1, np.pi / 720, int(min_length / 2), None, min_length, MAX_GAP_CELLS
    )
    for start, end in to_complex_points(np.reshape(() if lines is None else lines, (-1, 2, 2))):
        points, normal = np.linspace(start, end, 100), 1j * np.sign(end - start) * FLANK_OFFSET_CELLS
        middle, *flanks = (
            np.quantile(sample_nearest(contrasts, points + side * normal), 0.6 if side else 0.2) for side in (0, 1, -1)
        )
        offsets = np.arange(-3, 4)
        weights = sample_nearest(contrasts, points[:, None] + 1j * np.sign(end - start) * offsets).clip(1e-3) ** 2
        if abs(np.polyfit(np.linspace(-1, 1, len(points)), weights @ offsets / weights.sum(1), 2)[0]) > MAX_BOW_CELLS:
            continue
        is_long = abs(complex((end - start).real / width, (end - start).imag / height)) > MIN_LENGTH_FRACTION
        start, end = to_cells(start), to_cells(end)
        distances = np.abs(project_onto_segments(sources, start, end - start)[1])
        if (
            is_long
            and middle > max(MIN_RELATIVE_CONTRAST, 2 * min(flanks))
            and (distances > SOURCE_TOLERANCE_CELLS).all()
        ):
            ends = [(round(point.real), round(point.imag)) for point in (start, end)]
            cv2.line(mask, ends[0], ends[1], [1], LINE_WIDTH_CELLS + round(2 * (1 / scale - 1)))
    return mask

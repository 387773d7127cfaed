"""The default root tracker's checks of its result. Messages name no frame or track, since Review renumbers them."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from plantweb.geometry.masks import dilate_mask
from plantweb.model.findings import Finding
from plantweb.roots.neural.inference import draw_curves
from plantweb.text import format_noun_count

EXPLAINED_RADIUS_CELLS = 3  # around a reported centerline
MAX_UNEXPLAINED_FRACTION = 0.2


def measure_unexplained_fraction(root_cells: np.ndarray, centerlines: Sequence[np.ndarray]) -> float:
    """Return the fraction of the `root_cells` that touch the complex `centerlines` but lie on none of them."""
    is_explained = draw_curves(np.zeros(root_cells.shape, np.uint8), centerlines, 2 * EXPLAINED_RADIUS_CELLS + 1) > 0
    _, labels = cv2.connectedComponents((dilate_mask(root_cells, 2) | is_explained).view(np.uint8))
    is_connected = np.isin(labels[root_cells], labels[is_explained])
    return float((is_connected & ~is_explained[root_cells]).sum() / max(is_connected.sum(), 1))


def check_root_tracking(unregistered_count: int, off_root_count: int, unexplained_fraction: float) -> Iterator[Finding]:
    """Yield a finding for each check that fails.

    A tip in a scan that was not registered is still right in that scan's own pixels, so its status stays.
    """
    if unregistered_count:
        yield Finding(
            "registration",
            f"{format_noun_count(unregistered_count, 'scan')} could not be aligned with the scan before, as when "
            "plants are laid out anew. Lengths are measured in each scan, but a lateral may change its number there.",
        )
    if off_root_count:
        yield Finding(
            "geometry",
            f"The line of {format_noun_count(off_root_count, 'root')} partly leaves the root in some scans, so it is "
            "doubtful there. In Review, redraw that stretch.",
        )
    if unexplained_fraction > MAX_UNEXPLAINED_FRACTION:
        yield Finding(
            "foreground",
            f"About {unexplained_fraction:.0%} of the root length that the last scan shows belongs to no track, so "
            "total and lateral lengths are too low. In Review, trace the missing roots.",
        )

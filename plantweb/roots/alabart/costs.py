"""Alabart's forward and backward link costs (section 3.2.2), with parameters estimated from the series."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from plantweb.roots.alabart.assignment import ScanDetections, TipTrack, link_detections
from plantweb.roots.alabart.tips import (
    PATH_STEP_CELLS,
    RootTip,
    compute_tip_headings,
    extract_path_tails,
    get_tip_positions,
)

FORWARD_ROOT_DEGREE = 4  # the thesis's n
BACKWARD_EXPONENT = 4  # the thesis's g
GATE_SIGMAS = 4.0  # the thesis's p, as a distance; wide, as fast main roots and slow laterals share one sigma
MIN_SIGMA_CELLS = 1.5  # the precision of a tip's position
DISPLACEMENT_QUANTILE = 0.75  # of the distances to the nearest tip; larger ones are mostly tips that appear or vanish


@dataclass(frozen=True)
class TipMotionModel:
    """Tip motion per scan interval, in cells. The isotropic model has `rate` 0 and equal sigmas."""

    rate: float
    sigma_along: float
    sigma_across: float

    def compute_forward_cost(
        self, previous_tips: Sequence[RootTip], elapsed: np.ndarray, current_tips: Sequence[RootTip]
    ) -> np.ndarray:
        """Return (-log P)^(1/n), (previous, current), with P relative to its peak. The cost is 1 at the gate."""
        headings = compute_tip_headings(previous_tips)
        predicted = get_tip_positions(previous_tips) + elapsed * self.rate * headings
        residuals = (get_tip_positions(current_tips) - predicted[:, None]) / headings[:, None]
        squared_distances = (
            (residuals.real / self.sigma_along) ** 2 + (residuals.imag / self.sigma_across) ** 2
        ) / np.sqrt(elapsed)[:, None]
        return (squared_distances / GATE_SIGMAS**2) ** (1 / FORWARD_ROOT_DEGREE)

    def compute_backward_cost(
        self, previous_tips: Sequence[RootTip], elapsed: np.ndarray, current_tips: Sequence[RootTip]
    ) -> np.ndarray:
        """Return d^g, (previous, current), where d runs from a previous tip to a path's tail. It is 1 at the gate."""
        # The thesis's T, in path points.
        tail_lengths = (elapsed * self.rate + GATE_SIGMAS * self.sigma_along * elapsed**0.25) / PATH_STEP_CELLS
        tails = extract_path_tails(current_tips, int(tail_lengths.max()) + 2)
        distances = np.array(
            [
                np.abs(tails[:, : int(tail_length) + 2] - tip.position).min(1)
                for tip, tail_length in zip(previous_tips, tail_lengths, strict=True)
            ]
        )
        return (distances / (GATE_SIGMAS * self.sigma_across)) ** BACKWARD_EXPONENT


def estimate_motion_model(detections: Sequence[ScanDetections]) -> TipMotionModel:
    """Link under the isotropic model, which needs only a typical displacement, and fit a model to those links."""
    nearest_distances = [
        np.abs(get_tip_positions(previous.tips)[:, None] - get_tip_positions(current.tips)).min(1)
        / (current.time - previous.time) ** 0.25
        for previous, current in pairwise(detections)
        if previous.tips and current.tips
    ]
    sigma = max(
        MIN_SIGMA_CELLS,
        np.quantile(np.concatenate(nearest_distances), DISPLACEMENT_QUANTILE) if nearest_distances else 0,
    )
    isotropic = TipMotionModel(0, sigma, sigma)
    displacements, intervals = _collect_displacements(
        link_detections(detections, isotropic.compute_forward_cost), detections
    )
    if not len(displacements):
        return isotropic
    rate = max(0.0, displacements.real.sum() / intervals.sum())
    residuals = (displacements - rate * intervals) / intervals**0.25
    return TipMotionModel(
        rate,
        *(
            max(MIN_SIGMA_CELLS, float(np.sqrt(np.mean(component**2))))
            for component in (residuals.real, residuals.imag)
        ),
    )


def _collect_displacements(
    tracks: Sequence[TipTrack], detections: Sequence[ScanDetections]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each displacement between consecutive scans, along (real) and across (imag) the root, and its interval."""
    links = [
        (tip, track.tips[scan_index + 1], detections[scan_index + 1].time - detections[scan_index].time)
        for track in tracks
        for scan_index, tip in track.tips.items()
        if scan_index + 1 in track.tips
    ]
    if not links:
        return np.empty(0, complex), np.empty(0)
    previous, current, intervals = zip(*links, strict=True)
    return (get_tip_positions(current) - get_tip_positions(previous)) / compute_tip_headings(previous), np.array(
        intervals
    )

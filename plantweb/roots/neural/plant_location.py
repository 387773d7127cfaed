"""Track each plant's source when the plant slides, or is laid out anew. Positions are complex, in cells."""

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from plantweb.geometry.transforms import transform_complex_points
from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import RootMaps, RootSegmenter, sample_nearest
from plantweb.roots.neural.linking import RootLinker
from plantweb.roots.neural.series import RegisteredScan, RootSeries
from plantweb.roots.neural.shortest_paths import RootGraph
from plantweb.roots.neural.sources import detect_longest_sources

MIN_COMPARED_CELLS = 30  # a shorter first root does not show whether its plant has moved
MIN_STATIONARY_SUPPORT = 0.35  # of a first root's earlier curve
MAX_SHIFT_CELLS = 48  # of a plant that has slid
MIN_SHIFTED_SUPPORT = 0.55
SHIFT_PENALTY = 0.002  # in support for each cell, since a straight root does not show a shift along itself
MIN_RELOCATED_LENGTH_FRACTION = 0.2  # of the plants' earlier length, for a source elsewhere to be one of theirs
ON_PLANT_PROBABILITY = 0.25
MAX_SEED_SHIFT_CELLS = 24  # between two scans, as roots push a seed
MIN_SEED_PROBABILITY = 0.08
MAX_PUSH_CELLS = 13  # by which a source moves along its own plant in all, to a clear peak
MIN_PUSHED_PROBABILITY = 0.45  # of that peak
MIN_PUSHED_RATIO = 2.5  # of that probability to the one at the source


def measure_support(maps: RootMaps, to_cells: np.ndarray, curve: np.ndarray, radius_cells: int = 2) -> float:
    """Return the mean along a stabilized `curve` of the greatest probability of a centerline near each point."""
    return float(maps.sample_centerline_near(transform_complex_points(to_cells, curve[::2]), radius_cells).mean())


def _find_shift(widened: np.ndarray, curve: np.ndarray) -> tuple[complex, float]:
    """Return the translation that best puts `curve` on the `widened` centerlines, and its support there."""
    offsets = np.arange(-MAX_SHIFT_CELLS, MAX_SHIFT_CELLS + 1, 2)
    shifts = (offsets + 1j * offsets[:, None]).ravel()
    supports = sample_nearest(widened, shifts[:, None] + curve[:: len(curve) // 60 + 1]).mean(1)
    best = (supports - SHIFT_PENALTY * np.abs(shifts)).argmax()
    return complex(shifts[best]), float(supports[best])


class PlantLocator:
    """Updates `sources`, which are in stabilized cells, and moves the linker's curves with them."""

    def __init__(self, series: RootSeries, sources: np.ndarray, linker: RootLinker) -> None:
        self._series, self.sources, self._linker = series, sources.copy(), linker
        self._anchors = sources.copy()  # the sources without their moves along their plants
        self._was_on_plant = np.zeros(len(sources), bool)

    def _move_plant(self, plant: int, shift: complex) -> None:
        self.sources[plant] += shift
        self._anchors[plant] += shift
        self._linker.shift_plant(plant, shift)

    def _track_seeds(self, scan: RegisteredScan, maps: RootMaps) -> None:
        """Move each source whose seed has left it, or whose roots clearly start beside it. One on a cover stays."""
        sources = transform_complex_points(np.linalg.inv(scan.to_stabilized), self.sources)
        around = sources[:, None] + np.r_[0, 2 * 1j ** np.arange(0, 4, 0.5)]
        is_on_plant = (
            np.maximum(
                *(maps.sample(channel, around) for channel in (constants.SHOOT_CHANNEL, constants.CENTERLINE_CHANNEL))
            ).max(1)
            > ON_PLANT_PROBABILITY
        )
        has_left = self._was_on_plant & ~is_on_plant
        if self._was_on_plant.any():
            peaks = maps.find_peaks(constants.SOURCE_CHANNEL, MIN_SEED_PROBABILITY, 5)
            distances, probabilities = np.abs(sources[:, None] - peaks), maps.sample(constants.SOURCE_CHANNEL, peaks)
            min_clear = np.maximum(
                MIN_PUSHED_PROBABILITY, MIN_PUSHED_RATIO * maps.sample(constants.SOURCE_CHANNEL, sources)
            )
            peaks = transform_complex_points(scan.to_stabilized, peaks)
            for plant in np.flatnonzero(self._was_on_plant):
                is_candidate = (distances[plant] < MAX_SEED_SHIFT_CELLS) & (distances.argmin(0) == plant)
                if not has_left[plant]:
                    is_candidate &= probabilities > min_clear[plant]
                    is_candidate &= np.abs(peaks - self._anchors[plant]) < MAX_PUSH_CELLS
                if is_candidate.any():
                    self.sources[plant] = peaks[np.where(is_candidate, distances[plant], np.inf).argmin()]
                    self._anchors[plant] = self.sources[plant] if has_left[plant] else self._anchors[plant]
        self._was_on_plant |= is_on_plant

    def _relocate_plants(self, scan: RegisteredScan, segmenter: RootSegmenter, min_length: float) -> bool:
        """Assign the longest root systems in the scan to the plants. Return whether there are enough of them."""
        graph = RootGraph(segmenter.segment_around(self._series.find_plant_cells(scan)))
        detected = detect_longest_sources(graph, len(self.sources))
        positions = np.array([source.position for source in detected if source.length > min_length], complex)
        if 2 * len(positions) <= len(self.sources):
            return False
        positions = transform_complex_points(scan.to_stabilized, positions)
        # Squared distances retain the plants' order.
        for plant, index in zip(*linear_sum_assignment(np.abs(self.sources[:, None] - positions) ** 2), strict=True):
            self._move_plant(plant, positions[index] - self.sources[plant])
        return True

    def locate_plants(self, scan: RegisteredScan, segmenter: RootSegmenter) -> bool:
        """Update the sources for `scan`. Return whether the plants were laid out anew."""
        to_cells, maps = np.linalg.inv(scan.to_stabilized), segmenter.maps
        curves = {
            track.plant: track.curve
            for track in self._linker.active_tracks
            if track.is_first and len(track.curve) > MIN_COMPARED_CELLS
        }
        missing = [
            plant
            for plant, curve in curves.items()
            if measure_support(maps, to_cells, curve[:200], 4) < MIN_STATIONARY_SUPPORT
        ]
        if missing:
            widened = cv2.dilate(maps.centerline, np.ones((5, 5), np.uint8))
            shifts = {
                plant: _find_shift(widened, transform_complex_points(to_cells, curves[plant])) for plant in missing
            }
            min_length = MIN_RELOCATED_LENGTH_FRACTION * float(np.median([len(curve) for curve in curves.values()]))
            lost_count = sum(support < MIN_SHIFTED_SUPPORT for _, support in shifts.values())
            is_unexplained = 2 * lost_count > len(curves) or (lost_count > 0 and not scan.is_registered)
            if is_unexplained and self._relocate_plants(scan, segmenter, min_length):
                return True
            for plant, (shift, support) in shifts.items():
                if support >= MIN_SHIFTED_SUPPORT:
                    self._move_plant(plant, shift * complex(*scan.to_stabilized[:2, 0]))
        self._track_seeds(scan, maps)
        return False

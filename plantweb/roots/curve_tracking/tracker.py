"""Track backlit roots as curves, from each scan to the next."""

import cv2
import numpy as np

from plantweb.geometry.masks import compute_distance_transform, dilate_mask
from plantweb.geometry.transforms import transform_complex_points
from plantweb.model.tracks import ProgressCallback
from plantweb.roots.alabart.detection import detect_root_tips
from plantweb.roots.curve_tracking import curve_fitting, droplet_detection, initiation, tip_extension, width_estimation
from plantweb.roots.curve_tracking.background import Clutter
from plantweb.roots.curve_tracking.droplet_tracking import recover_droplet_tips
from plantweb.roots.curve_tracking.initiation import LATERAL, MAIN, MIN_END_EVIDENCE
from plantweb.roots.curve_tracking.postprocessing import postprocess_curves
from plantweb.roots.curve_tracking.residual_image import MIN_VISIBLE_EVIDENCE, ResidualImage, draw_label, sample_labels
from plantweb.roots.curve_tracking.state import STEP, Curve
from plantweb.roots.output import RootTrajectory, TrackedSeries
from plantweb.roots.preprocessing.scan_series import Scan, ScanSeries
from plantweb.roots.preprocessing.segmentation import compute_optical_density

FOREGROUND_MARGIN = 2  # includes a root's blurred edge, and excludes the background's texture
INITIAL_OVERLAP_GAIN = 0.5  # until it is measured at crossings
LATERAL_FRACTION = 0.5  # of the main root's density and width: a lateral's, until some are known
YOUNG_SCANS = 3  # a curve must show in each of its first scans, or it was a droplet
MIN_SUPPORT = 0.7  # nodes of clear root, without which a new curve explains nothing
MIN_SEPARATE_NODES = 2  # nodes that must lie on no other root
OVERLAP_TIMEOUT_SCANS = 8  # for which a known root may overlap another without a confirmed tip
BODY_MARGIN = 0.5  # a curve this near a root's side lies on it
BLANK_FRACTION = 0.1  # of the previous foreground area: a scan with less is unlit
MAX_INITIATION_ROUNDS = 4  # of starting roots in one scan, since a new main root may bear others
LONG_NODES = 30  # a shorter one bears none


class CurveTracker:
    """Tracks scans in order. `curves` are the active roots, parents before their laterals."""

    def __init__(self) -> None:
        self.curves: list[Curve] = []
        self.ended: list[Curve] = []
        self.times: list[float] = []
        self._frames: list[int] = []
        self._droplets: dict[int, np.ndarray] = {}
        self._area = 0
        self._overlap_gain = INITIAL_OVERLAP_GAIN
        self._clutter: Clutter | None = None

    def add_scan(self, scan: Scan, density: np.ndarray, time: float) -> None:
        number = len(self.times)
        self.times.append(time)
        self._frames.append(scan.index)
        area = int(np.count_nonzero(scan.foreground))
        if area < BLANK_FRACTION * self._area:
            for curve in self.curves:
                curve.records[number] = curve.records[number - 1].to_undetected()
            return
        self._area = area
        sources = transform_complex_points(scan.to_stabilized, scan.sources)
        near = cv2.copyTo(density.clip(0), dilate_mask(scan.foreground, FOREGROUND_MARGIN).view(np.uint8))
        observed = cv2.warpAffine(near, scan.to_stabilized[:2], density.shape[::-1])
        first = self._detect_first_roots(scan, density)
        if not (roots := self.curves + first):
            return
        self._clutter = self._clutter or Clutter(scan, observed, sources)
        main_radius = float(np.median(np.concatenate([curve.radius for curve in roots if not curve.parent])))
        radius, thin_density = _estimate_lateral_appearance(roots)
        clutter = self._clutter.estimate_density(
            scan, observed, main_radius, np.concatenate([curve.line for curve in roots])
        )
        image = ResidualImage(observed, clutter, self._overlap_gain)
        curve_fitting.fit_curves(image, self.curves)
        curve_fitting.center_curves(image, first)
        image.draw_curves(first)
        droplets = self._droplets[number] = droplet_detection.detect_droplets(image, radius)
        width_estimation.measure_widths(image, roots, thin_density)
        if self.curves:
            tip_extension.extend_tips(image, self.curves, self.times, thin_density, droplets)
        tip_extension.record_tips(image, self.curves, self.times, droplets)
        self._add_curves(image, first, droplets)
        bodies = self._prune_curves(image)
        for _ in range(MAX_INITIATION_ROUNDS * bool(self.curves)):
            new, resumed = initiation.initiate_curves(
                image, self.curves, bodies, self._clutter.seeds, sources, radius, thin_density
            )
            tip_extension.record_tips(image, resumed, self.times, droplets)
            self._add_curves(image, new, droplets)
            if all(curve.parent or len(curve.line) < LONG_NODES for curve in new):
                break
        self._overlap_gain = image.overlap_gain

    def build_trajectories(self, plant_type: str) -> list[RootTrajectory]:
        """Return every root's trajectory through the scans that were added."""
        curves = self.curves + self.ended
        return postprocess_curves(
            curves + recover_droplet_tips(curves, self._droplets), self.times, self._frames, plant_type
        )

    def _detect_first_roots(self, scan: Scan, density: np.ndarray) -> list[Curve]:
        """Return the longest path from the source of each plant that has no root yet."""
        rootless_plants = set(range(len(scan.sources))) - {curve.plant for curve in self.curves}
        if not rootless_plants or not (tips := detect_root_tips(scan, grows_downward=False)):
            return []
        found, radius = [], compute_distance_transform(scan.foreground)
        for tip in tips:
            if tip.plant in rootless_plants:
                rootless_plants.remove(tip.plant)
                positions = transform_complex_points(np.linalg.inv(scan.to_stabilized), tip.path[len(tip.path) // 2 :])
                root_radius, root_density = (
                    np.median(sample_labels(radius, positions)),
                    np.median(sample_labels(density, positions)),
                )
                found.append(
                    initiation.create_curve(
                        tip.plant, None, 0, tip.path, max(root_radius - 1, 1), max(root_density, 0.02)
                    )
                )
                found[-1].support[:] = 1
        return found

    def _add_curves(self, image: ResidualImage, new: list[Curve], droplets: np.ndarray) -> None:
        for curve in new:
            peers = [other.rate for other in self.curves if other.order == curve.order and len(other.records) > 1]
            curve.rate = float(np.median(peers)) if peers else (len(curve.line) - 1) * STEP / 2
        tip_extension.record_tips(image, new, self.times, droplets)
        self.curves += new

    def _prune_curves(self, image: ResidualImage) -> np.ndarray:
        """End the unsupported curves and their laterals. Return a label image of the remaining ones."""
        bodies, active = np.zeros(image.observed.shape, np.uint8), set()
        for curve in sorted(self.curves, key=lambda curve: (curve.order, -curve.total_visibility)):
            curve.separate_node_counts.append(int(initiation.find_separate_nodes(bodies, curve.line).sum()))
            if (curve.parent is None or curve.parent in active) and _is_supported(curve):
                active.add(curve)
                kind = LATERAL if curve.parent else MAIN
                draw_label(bodies, curve.line, curve.radius[len(curve.line) // 2] + BODY_MARGIN, kind)
        removed = [curve for curve in self.curves if curve not in active]
        image.draw_curves(removed, sign=-1)
        self.ended += removed
        self.curves = [curve for curve in self.curves if curve in active]
        return bodies


def _is_supported(curve: Curve) -> bool:
    """Return whether `curve` is a root. An established one may overlap another, but a new one is a duplicate."""
    if max(
        curve.separate_node_counts[-1 - int(min(curve.total_visibility, OVERLAP_TIMEOUT_SCANS)) :]
    ) < MIN_SEPARATE_NODES and not curve.has_confirmed_tip(OVERLAP_TIMEOUT_SCANS):
        return False
    if len(curve.records) <= YOUNG_SCANS:
        return (curve.support - MIN_END_EVIDENCE).clip(0).sum() > MIN_SUPPORT and curve.support[2:].sum() > 0
    return len(curve.line) > 3 and (
        curve.has_confirmed_tip(2) or curve.support.max() > MIN_VISIBLE_EVIDENCE or curve.support.sum() > -1
    )


def _estimate_lateral_appearance(curves: list[Curve]) -> tuple[float, float]:
    """Return the radius and density of a typical lateral."""
    laterals = [c for c in curves if c.parent and len(c.records) > YOUNG_SCANS]
    fraction = 1.0 if len(laterals) > 4 else LATERAL_FRACTION
    typical = laterals if len(laterals) > 4 else [c for c in curves if not c.parent]
    radius, density = fraction * np.median(
        [(c.radius[len(c.line) // 2], c.density[len(c.line) // 2]) for c in typical], 0
    )
    return float(radius), float(density)


def run_curve_tracker(
    series: ScanSeries, times: np.ndarray, plant_type: str, progress: ProgressCallback
) -> TrackedSeries:
    """Track the backlit roots of `series`. `times` has an item for each frame."""
    result = TrackedSeries(series.sources, series.reference_index, series.to_px, series.reader.unreadable, len(times))
    tracker = CurveTracker()
    for scan in series if len(series.sources) else ():
        density = compute_optical_density(scan.gray, series.has_bright_roots, series.cell_size_px)
        tracker.add_scan(scan, density, times[scan.index])
        result.add_scan(scan.index, scan.to_stabilized, scan.is_flipped)
        progress(scan.index + 1, len(times))
    result.roots = tracker.build_trajectories(plant_type) if tracker.times else []
    return result

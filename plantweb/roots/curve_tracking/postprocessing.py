"""Correct earlier scans from later ones: a root's curve and lengths give its tip positions and emergence time."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.optimize import isotonic_regression

from plantweb.model.tracks import RootClass
from plantweb.roots.curve_tracking.record_selection import has_droplet_tips, split_record_histories
from plantweb.roots.curve_tracking.state import STEP, Curve
from plantweb.roots.curve_tracking.track_merging import merge_continuations
from plantweb.roots.output import RootState, RootTrajectory
from plantweb.roots.plant_type import is_cereal

MIN_OBSERVATIONS = 3  # since a droplet does not last
MIN_ENDED_OBSERVATIONS = 10  # for a curve that was pruned before the last scan
MIN_MEAN_VISIBILITY = 0.2  # of a curve's end; with less, it duplicates other curves
MIN_PROTRUSION = 5.0  # beyond the parent's radius, in the last observation
MIN_GROWTH = 4.0  # a dry object that appears and then grows less is a speck
SPECK_OBSERVATIONS = 4  # the minimum for that test
EMERGENCE_PROTRUSION = 2.0  # beyond the parent's radius, when a root is first reported
SMOOTH_SCANS = 5
EARLY_SCANS = 12  # observations from which a root's first rate is read
YOUNG_LENGTH = 20.0  # a root that is longer at its first observation was occluded, so its past is unknown
MAX_EARLY_SCANS = 10  # scans before its first observation in which a root is reported
MAX_LATE_SCANS = 2  # and after its last, if it was still growing
MAX_DRY_SCANS = 10  # or if it had stopped, among roots that drip: a droplet would have shown it by then
MAX_OCCLUDED_SCANS = 4  # and on each side of an observation, within a long gap
MAX_STOPPED_GROWTH = 3.0  # over the last EARLY_SCANS observations, for a root to count as stopped
CROWN_RADII = 4  # of the primary: a root that leaves it this near the source may come from the seed
SEMINAL_FRACTION = 0.7  # of the primary's width, which such a root must have too
FORK_RADII = 10  # of the primary: one that leaves a seminal this near the seed lay along it until there
LENGTH_ERROR_SCALE = 5.0  # a difference between the traced and the corrected length that halves the confidence
SUFFICIENT_VISIBILITY = 0.55  # of a root's end in the neighboring scans, for full confidence


def postprocess_curves(
    curves: Sequence[Curve], times: Sequence[float], frames: Sequence[int], plant_type: str
) -> list[RootTrajectory]:
    """Return the trajectories of the persistent curves. `times` and `frames` have an item for each added scan."""
    scan_times, wet = np.array(times), has_droplet_tips(curves)
    observations: dict[Curve, tuple[np.ndarray, np.ndarray]] = {}
    representatives: dict[Curve, Curve] = {}  # the history that stands for a curve as a parent
    for traced in sorted(curves, key=lambda curve: curve.order):
        for curve in split_record_histories(traced, scan_times, wet):
            numbers, lengths = _select_observations(curve)
            if _is_persistent(curve, numbers, lengths, len(scan_times)) and (
                curve.parent is None or curve.parent in representatives
            ):
                observations[curve] = numbers, lengths
                representatives.setdefault(traced, curve)
    rates = {
        curve: _compute_early_rate(scan_times[numbers], lengths) for curve, (numbers, lengths) in observations.items()
    }
    trajectories: dict[Curve, RootTrajectory] = {}
    for curve, (numbers, lengths) in observations.items():
        peers = [rate for other, rate in rates.items() if other.order == curve.order and rate > 0]
        typical = float(np.median(peers)) if peers else np.inf
        rate = max(rates[curve], typical / 2) if rates[curve] > 0 else typical
        if states := _build_states(curve, _estimate_lengths(curve, numbers, lengths, scan_times, rate, wet)):
            trajectories[curve] = RootTrajectory(
                curve.plant, RootClass.LATERAL, states={frames[n]: states[n] for n in sorted(states)}
            )
    _classify_roots(trajectories, representatives)
    merge_continuations(trajectories, frames)
    if not is_cereal(plant_type, [(trajectory.plant, trajectory.root_class) for trajectory in trajectories.values()]):
        _reclassify_seminal_roots(trajectories, representatives)
    return list(trajectories.values())


def _select_observations(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Return the scan numbers in which the tip was detected, and non-decreasing lengths for them."""
    numbers = np.array([number for number, record in curve.records.items() if record.is_detected])
    lengths = np.array([curve.records[number].length for number in numbers.tolist()])
    return numbers, isotonic_regression(median_filter(lengths, SMOOTH_SCANS, mode="nearest")).x


def _get_parent_radius(curve: Curve) -> float:
    return float(curve.parent.radius[: curve.joint + 1][-1]) if curve.parent else 0.0


def _is_persistent(curve: Curve, numbers: np.ndarray, lengths: np.ndarray, scans: int) -> bool:
    """Return whether `curve` is reported. One that emerges in the last scans needs fewer observations."""
    records = curve.records.values()
    appeared = numbers[0] > 0 and curve.parent is not None and not any(record.wet for record in records)
    if (
        appeared
        and len(numbers) >= SPECK_OBSERVATIONS
        and lengths[-1] - lengths[0] < MIN_GROWTH * min(1, len(numbers) / 8)
    ):
        return False
    min_count = (
        min(MIN_OBSERVATIONS, 1 + (len(records) - 1) // 2) if scans - 1 in curve.records else MIN_ENDED_OBSERVATIONS
    )
    visibility = np.mean([record.visibility for record in records])
    return bool(
        len(numbers) >= min_count
        and visibility >= MIN_MEAN_VISIBILITY
        and lengths[-1] >= _get_parent_radius(curve) + MIN_PROTRUSION
    )


def _compute_early_rate(times: np.ndarray, lengths: np.ndarray) -> float:
    last = min(EARLY_SCANS, len(times)) - 1
    return float((lengths[last] - lengths[0]) / (times[last] - times[0])) if times[last] > times[0] else 0.0


def _estimate_lengths(
    curve: Curve, numbers: np.ndarray, detected_lengths: np.ndarray, scan_times: np.ndarray, rate: float, wet: bool
) -> dict[int, float]:
    """Return the root's known or interpolated lengths, by scan number. `rate` is its early growth rate."""
    first, last = numbers[0], numbers[-1]
    lengths = np.interp(scan_times, scan_times[numbers], detected_lengths)
    lengths[:first] -= rate * (scan_times[first] - scan_times[:first])
    stopped = (
        len(detected_lengths) >= EARLY_SCANS
        and detected_lengths[-1] - detected_lengths[-EARLY_SCANS] < MAX_STOPPED_GROWTH
    )
    stop = min(
        max(curve.records), last + (MAX_LATE_SCANS if not stopped else MAX_DRY_SCANS if wet else len(scan_times))
    )
    if not stopped:
        lengths[last:] += _compute_early_rate(scan_times[numbers[-SMOOTH_SCANS:]], detected_lengths[-SMOOTH_SCANS:]) * (
            scan_times[last:] - scan_times[last]
        )
    start = max(
        0,
        first - MAX_EARLY_SCANS,
        min(curve.records)
        * (detected_lengths[0] > YOUNG_LENGTH or detected_lengths[-1] - detected_lengths[0] < 2 * MAX_STOPPED_GROWTH),
    )
    if detected_lengths[0] > YOUNG_LENGTH:
        start = max(start, first - MAX_OCCLUDED_SCANS)
    if curve.parent:
        start = max(start, min(curve.parent.records))
    is_known = lengths >= _get_parent_radius(curve) + EMERGENCE_PROTRUSION
    for before, after, gain in zip(numbers, numbers[1:], np.diff(detected_lengths), strict=False):
        if gain > YOUNG_LENGTH:  # when it grew that far is not known
            is_known[before + MAX_OCCLUDED_SCANS + 1 : max(0, after - MAX_OCCLUDED_SCANS)] = False
    return {number: float(lengths[number]) for number in range(start, stop + 1) if is_known[number]}


def _build_states(curve: Curve, lengths: dict[int, float]) -> dict[int, RootState]:
    """Return the root's states by scan number. An occluded tip lies on the line of the next observation."""
    visibility = [record.visibility for record in curve.records.values()]
    around = np.interp(list(lengths), list(curve.records), gaussian_filter1d(visibility, 2, mode="nearest"))
    states, model = {}, max(number for number, record in curve.records.items() if record.is_detected)
    for (number, length), mean_visibility in zip(reversed(lengths.items()), around[::-1], strict=True):
        own = curve.records.get(number)
        if is_detected := own is not None and own.is_detected:
            model = number
        miss = (own.length - length) / LENGTH_ERROR_SCALE if own else 1.0
        confidence = min(1.0, mean_visibility / SUFFICIENT_VISIBILITY) / (1 + miss**2)
        line = _truncate_line(curve.transfer_line(model, number), length)
        diameter = 2 * float(curve.radius[: len(line)].mean()) if curve.measured_node_count else np.nan
        states[number] = RootState(line, length, diameter, confidence, is_detected)
    return states


def _truncate_line(line: np.ndarray, length: float) -> np.ndarray:
    """Return `line` up to `length`, extrapolated if it is too short."""
    whole = min(int(length / STEP - 1e-6), len(line) - 2)
    return np.append(line[: whole + 1], line[whole] + (line[whole + 1] - line[whole]) * (length / STEP - whole))


def _classify_roots(trajectories: dict[Curve, RootTrajectory], representatives: dict[Curve, Curve]) -> None:
    """Set the classes and parents. A plant's primary is its main root that was the longest for the most time."""
    for plant in {curve.plant for curve in trajectories}:
        plant_curves = [curve for curve in trajectories if curve.plant == plant]
        mains = [curve for curve in plant_curves if curve.parent is None]
        primary = max(mains, key=lambda curve: sum(state.length for state in trajectories[curve].states.values()))
        radius = np.median(primary.radius)
        for curve in plant_curves:
            parent, depth = curve.parent and representatives[curve.parent], curve.joint * STEP / radius
            thick = np.median(curve.radius) > SEMINAL_FRACTION * radius
            if parent is None or (depth < CROWN_RADII and thick if parent is primary else depth < FORK_RADII):
                trajectories[curve].root_class = RootClass.PRIMARY if curve is primary else RootClass.SEMINAL
            else:
                trajectories[curve].parent = trajectories[parent]


def _reclassify_seminal_roots(trajectories: dict[Curve, RootTrajectory], representatives: dict[Curve, Curve]) -> None:
    """Make each seminal root a lateral of the root that it branches from or, if it has none, of the primary."""
    primaries = {
        trajectory.plant: trajectory
        for trajectory in trajectories.values()
        if trajectory.root_class == RootClass.PRIMARY
    }
    for curve, trajectory in trajectories.items():
        if trajectory.root_class == RootClass.SEMINAL:
            trajectory.root_class = RootClass.LATERAL
            trajectory.parent = (
                trajectories[representatives[curve.parent]] if curve.parent else primaries[trajectory.plant]
            )

"""Recover the tips at which no curve ended, from droplets that are stationary or move steadily."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from plantweb.geometry.transforms import to_xy_array
from plantweb.roots.curve_tracking.state import STEP, Curve, Record

MAX_ASSIGNED_DISTANCE = 4.0  # a droplet this near a confirmed tip is that tip's
MAX_DRY_SCANS = 7  # scans for which a tip may bear no droplet
SPREAD = 1.8  # of a droplet about its expected position
FIRST_SPREAD = 2.0  # more for each scan, while its motion is unknown
MOTION_SPREAD = 0.35  # and later, as a fraction of that motion
MAX_SPREADS = 2.5
MIN_DROPLET_COUNT = 5  # in a tracklet that is believed
MIN_WET_FRACTION = 0.4  # fraction of its scans
ON_ROOT_DISTANCE = 4.0  # a tracklet lies this near the curve that it belongs to
MAX_CURVE_DISTANCE = 14.0  # or, failing that, this near one that it may have left
MAX_CONFIRMED_FRACTION = 0.3  # of a tracklet's scans; if its curve had another tip in more, it is another root's
LATER_SCANS = 10  # after a tracklet's end, by when its root has been traced
CROWN_NODES = 20  # a tracklet that starts further down a main root is a lateral's
JOINT_NODES = 3  # above its first droplet
RECOVERED_VISIBILITY = 0.25  # of such a root's end, which makes it doubtful


@dataclass(eq=False)
class DropletTracklet:
    """The droplets of one tip."""

    expected: complex  # the latest one, carried along with the sway since
    motion: complex = 0j  # in a scan, sway aside
    droplets: dict[int, complex] = field(default_factory=dict)  # by the scan's number


def recover_droplet_tips(curves: Sequence[Curve], droplets: dict[int, np.ndarray]) -> list[Curve]:
    """Add tracklets of unassigned `droplets` to their curves' records. Return new curves for the other ones."""
    found = []
    for tracklet in sorted(_link_droplets(curves, droplets), key=lambda tracklet: -len(tracklet.droplets)):
        first, last = min(tracklet.droplets), max(tracklet.droplets)
        if len(tracklet.droplets) < max(MIN_DROPLET_COUNT, MIN_WET_FRACTION * (last - first)):
            continue
        options = [(curve, _cut_lines_at_droplets(curve, tracklet)) for curve in _find_near_curves(curves, tracklet)]
        if not options:
            continue
        off = np.array(
            [np.mean([abs(line[-1] - tracklet.droplets[n]) for n, line in lines.items()]) for _, lines in options]
        )
        confirmed_fractions = np.array(
            [np.mean([n in c.records and c.records[n].is_confirmed for n in tracklet.droplets]) for c, _ in options]
        )
        best = int((off + ON_ROOT_DISTANCE * (confirmed_fractions > MAX_CONFIRMED_FRACTION)).argmin())
        parent_curve, lines = options[best]
        if off[best] > MAX_CURVE_DISTANCE:
            continue
        if confirmed_fractions[best] > MAX_CONFIRMED_FRACTION:
            if parent_curve.parent is None and len(lines[first]) > CROWN_NODES:
                joint = len(lines[first]) - 1 - JOINT_NODES
                lines = {number: line[min(joint, len(line) - 1) :] for number, line in lines.items()}
                parent_curve = replace(parent_curve, parent=parent_curve, joint=joint)
            parent_curve = replace(parent_curve, records={}, measured_node_count=0)
            found.append(parent_curve)
        for number in range(first, last + 1):
            if number in lines:
                parent_curve.records[number] = _create_record(lines[number], tracklet.droplets[number])
            elif number in parent_curve.records:
                parent_curve.records[number] = parent_curve.records[number].to_undetected()
        parent_curve.records = dict(sorted(parent_curve.records.items()))
    return found


def _link_droplets(curves: Sequence[Curve], droplets: dict[int, np.ndarray]) -> list[DropletTracklet]:
    tracklets: list[DropletTracklet] = []
    active: list[DropletTracklet] = []
    for number, positions in droplets.items():
        now = [curve.records[number] for curve in curves if number in curve.records]
        tips = np.array([record.line[-1] for record in now if record.is_confirmed], complex)
        positions = np.delete(positions, _match_pairs(np.abs(tips[:, None] - positions) / MAX_ASSIGNED_DISTANCE)[1])
        active = [tracklet for tracklet in active if number - max(tracklet.droplets) <= MAX_DRY_SCANS]
        expected = np.array([tracklet.expected for tracklet in active], complex)
        expected += _estimate_sway(curves, number, expected)
        since = np.array([number - max(tracklet.droplets) for tracklet in active])
        motion = np.array([tracklet.motion for tracklet in active], complex)
        moving = np.array([len(tracklet.droplets) > 1 for tracklet in active], bool)
        spread = SPREAD + since * np.where(moving, MOTION_SPREAD * np.abs(motion), FIRST_SPREAD)
        off = np.abs(positions - (expected + since * motion)[:, None]) / spread[:, None]
        rows, columns = _match_pairs((off**2 + 2 * np.log(spread / SPREAD)[:, None]) / MAX_SPREADS**2)
        for tracklet, position in zip(active, expected, strict=True):
            tracklet.expected = position
        for row, position in zip(rows, positions[columns], strict=True):
            tracklet = active[row]
            tracklet.motion += ((position - tracklet.expected) / since[row] - tracklet.motion) / min(
                len(tracklet.droplets), 3
            )
            tracklet.expected = tracklet.droplets[number] = position
        new = [DropletTracklet(position, droplets={number: position}) for position in np.delete(positions, columns)]
        tracklets, active = tracklets + new, active + new
    return tracklets


def _match_pairs(cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the minimum-cost assignment, without pairs whose `cost` is 1 or more."""
    rows, columns = linear_sum_assignment(np.minimum(cost, 1))
    near = cost[rows, columns] < 1
    return rows[near], columns[near]


def _estimate_sway(curves: Sequence[Curve], number: int, positions: np.ndarray) -> np.ndarray:
    """Return the displacement, since the previous scan, of the root node nearest to each of `positions`."""
    both = [
        (c.records[number - 1], c.records[number]) for c in curves if number - 1 in c.records and number in c.records
    ]
    if not both or not len(positions):
        return 0 * positions
    before, after = np.concatenate(
        [[a.line[: min(a.fixed_count, b.fixed_count)], b.line[: min(a.fixed_count, b.fixed_count)]] for a, b in both], 1
    )
    nearest = KDTree(to_xy_array(before)).query(to_xy_array(positions))[1]
    return (after - before)[nearest]


def _select_model_scan(curve: Curve, tracklet: DropletTracklet) -> int:
    """Return the scan number in which the line of `curve` most likely contains the whole `tracklet`."""
    return min(curve.records, key=lambda number: abs(number - max(tracklet.droplets) - LATER_SCANS))


def _find_near_curves(curves: Sequence[Curve], tracklet: DropletTracklet) -> list[Curve]:
    position = tracklet.droplets[max(tracklet.droplets)]
    persistent = [curve for curve in curves if max(curve.records) >= max(tracklet.droplets)]
    return [
        curve
        for curve in persistent
        if np.abs(curve.records[_select_model_scan(curve, tracklet)].line - position).min() < 2 * MAX_CURVE_DISTANCE
    ]


def _cut_lines_at_droplets(curve: Curve, tracklet: DropletTracklet) -> dict[int, np.ndarray]:
    """Return the line of `curve` in each scan of `tracklet`, up to the node nearest to the droplet."""
    lines, model = {}, _select_model_scan(curve, tracklet)
    for number, position in tracklet.droplets.items():
        options = [curve.transfer_line(scan, number) for scan in {model, number} & curve.records.keys()]
        line = min(options, key=lambda line: np.abs(line - position).min())
        lines[number] = line[: max(1, np.abs(line - position).argmin()) + 1]
    return lines


def _create_record(line: np.ndarray, tip: complex) -> Record:
    fixed_count = max(1, len(line) - 2)
    steps = max(1, round(abs(tip - line[fixed_count - 1]) / STEP))
    line = np.concatenate([line[: fixed_count - 1], np.linspace(line[fixed_count - 1], tip, steps + 1)]).astype(
        np.complex64
    )
    return Record(line, fixed_count, (len(line) - 1) * STEP, True, True, RECOVERED_VISIBILITY, True)

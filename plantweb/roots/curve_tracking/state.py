"""The state of each tracked root, and flat arrays of many roots' nodes. Positions are complex, in stabilized cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

STEP = 2.0  # between nodes
TURN_NODES = 12  # on each side of a joint, over which the parent's turn is read
MAX_STEP_DIFFERENCE = 0.6  # between two scans; a larger one means that the curve was traced along another root
HEADING_NODES = 4
STUB_NODES = 15  # the density of a shorter root cannot be measured
TIP_FRACTION = 0.8  # of a root's density is left at its tapering tip


def compute_end_heading(line: np.ndarray) -> complex:
    """Return the unit direction of the last nodes of `line`."""
    chord = complex(line[-1] - line[max(0, len(line) - 1 - HEADING_NODES)])
    return chord / abs(chord) if chord else 1j


class Record(NamedTuple):
    """A root in one scan."""

    line: np.ndarray
    fixed_count: int
    length: float
    is_detected: bool  # whether the tip showed, or was only expected there
    is_confirmed: bool  # whether it surely was a tip: a droplet hung there, or bare background lay ahead
    visibility: float  # how much of its end no other object covers, from 0 to 1
    wet: bool  # whether it ends in a droplet

    def to_undetected(self) -> Record:
        return self._replace(is_detected=False, is_confirmed=False, wet=False)


@dataclass(eq=False)
class Curve:
    """The arrays have an entry for each node, from the root's origin to its tip."""

    plant: int
    parent: Curve | None
    joint: int  # the parent's node from which it springs
    line: np.ndarray  # as it hangs in the present scan
    rest_line: np.ndarray  # its mean shape, sway aside
    radius: np.ndarray
    density: np.ndarray  # the density along its middle
    support: np.ndarray  # the recent evidence for each node, from -1 to 1
    length: float = 0.0
    rate: float = 0.0  # of growth, in an interval
    fixed_count: int = 2  # nodes that are no longer traced anew
    separate_node_counts: list[int] = field(default_factory=list)  # in each scan, on no better-known root
    measured_node_count: int = 0  # nodes at which its width was read, over all scans
    total_visibility: float = 0.0  # the sum of `visibility` over its records
    records: dict[int, Record] = field(default_factory=dict)  # by the scan's number

    @property
    def order(self) -> int:
        return self.parent.order + 1 if self.parent else 0

    def has_confirmed_tip(self, scans: int) -> bool:
        """Return whether the tip was confirmed in any of the latest `scans` records."""
        return any(record.is_confirmed for record in islice(reversed(self.records.values()), scans))

    def compute_expected_density(self, thin_density: float) -> np.ndarray:
        """Return the density that counts as evidence at each node. `thin_density` is a typical lateral's."""
        return TIP_FRACTION * (np.minimum(self.density, thin_density) if len(self.line) < STUB_NODES else self.density)

    def transfer_line(self, model: int, number: int) -> np.ndarray:
        """Return the line of scan `model`, moved to the root's position in scan `number`."""
        line, own = self.records[model].line, self.records.get(number)
        if own:
            count = min(own.fixed_count, len(line))
            divergent = np.flatnonzero(np.abs(np.diff(own.line[:count] - line[:count])) > MAX_STEP_DIFFERENCE)
            shared = np.minimum(np.arange(len(line)), divergent[0] if len(divergent) else count - 1)
            return line + (own.line[shared] - line[shared])
        if self.parent and number in self.parent.records:
            return line + self.parent.records[number].line[: self.joint + 1][-1] - line[0]
        return line

    def _compute_joint_motion(self) -> tuple[complex, complex, complex]:
        """Return the joint's rest position, its current position, and the rotation between them."""
        if self.parent is None:
            return 0j, 0j, 1 + 0j
        rest_line, line = self.parent.rest_line, self.parent.line
        joint = min(self.joint, len(line) - 1)
        low, high = max(0, joint - TURN_NODES), min(len(line) - 1, joint + TURN_NODES)
        turn = (line[high] - line[low]) * (rest_line[high] - rest_line[low]).conjugate()
        return rest_line[joint], line[joint], turn / abs(turn) if turn else 1 + 0j

    def reset_to_rest_line(self) -> None:
        """Set `line` to `rest_line`, moved and rotated with the parent."""
        at_rest, now, turn = self._compute_joint_motion()
        self.line = now + (self.rest_line - at_rest) * turn

    def update_rest_line(self, fraction: float) -> None:
        """Blend `line` into `rest_line` with the weight `fraction`."""
        at_rest, now, turn = self._compute_joint_motion()
        self.rest_line = self.rest_line + fraction * (at_rest + (self.line - now) / turn - self.rest_line)

    def replace_tail(self, retained: int, path: np.ndarray, support: np.ndarray) -> None:
        """Replace the nodes after the first `retained` by `path`, whose evidence is `support`."""
        self.rest_line = np.concatenate(
            [self.rest_line[:retained], self.rest_line[retained - 1] + path - self.line[retained - 1]]
        )
        self.line = np.concatenate([self.line[:retained], path])
        self.support = np.concatenate([self.support[:retained], support])
        old = np.minimum(np.arange(len(self.line)), len(self.radius) - 1)
        self.radius, self.density = self.radius[old], self.density[old]


class Nodes:
    """The nodes of several curves in flat arrays, for vectorized operations."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        counts = [len(curve.line) for curve in curves]
        self.positions, self.radius, self.density = (
            np.concatenate([getattr(curve, name) for curve in curves]) for name in ("line", "radius", "density")
        )
        self.counts = np.array(counts)
        self.starts = np.cumsum(counts) - self.counts
        self.first = np.repeat(self.starts, counts)
        self.last = self.first + np.repeat(self.counts, counts) - 1
        self.index = np.arange(len(self.positions))
        self.along = self.index - self.first

    def compute_headings(self, span: int = 2) -> np.ndarray:
        following, preceding = np.minimum(self.index + span, self.last), np.maximum(self.index - span, self.first)
        return np.exp(1j * np.angle(self.positions[following] - self.positions[preceding]))

    def accumulate_values(self, values: np.ndarray) -> np.ndarray:
        """Return the cumulative sum of `values` along each curve."""
        sums = np.cumsum(values)
        return sums - (sums - values)[self.first]

    def smooth_values(self, values: np.ndarray, span: int) -> np.ndarray:
        low, high = np.maximum(self.index - span, self.first), np.minimum(self.index + span, self.last) + 1
        sums = np.concatenate([[0], np.cumsum(values)])
        return (sums[high] - sums[low]) / (high - low)

    def split_by_curve(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[start : start + count] for start, count in zip(self.starts, self.counts, strict=True)]

"""Find a millimeter ruler in an image."""

from typing import NamedTuple

import numpy as np

from plantweb.media.scale.tick_hierarchy import classify_tick_strip
from plantweb.media.scale.tick_rows import trace_tick_row
from plantweb.media.scale.tick_seeds import TickSeed, find_tick_seeds

# Beyond this ratio between two rulers, or between the two halves of one, no single scale holds for the image.
_MAX_SPACING_RATIO = 1.12


class RulerSpan(NamedTuple):
    """Two ticks of a ruler, as x + iy in pixels."""

    start: complex  # a whole centimeter
    end: complex
    length_mm: int

    @property
    def spacing_px(self) -> float:
        """The mean distance between ticks."""
        return abs(self.end - self.start) / self.length_mm


def detect_ruler(image: np.ndarray) -> RulerSpan | None:
    """Return the longest readable part of a ruler in a gray uint8 `image`, or None if there is none or two disagree."""
    readings = [reading for seed in find_tick_seeds(image) if (reading := _read_ticks_at(seed))]
    spacings_px = [half.mean() for positions, _ in readings for half in np.array_split(abs(np.diff(positions)), 2)]
    if not readings or max(spacings_px) > _MAX_SPACING_RATIO * min(spacings_px):
        return None
    return max((_select_span(*reading) for reading in readings), key=lambda span: span.length_mm)


def _read_ticks_at(seed: TickSeed) -> tuple[np.ndarray, int] | None:
    """Return the positions of the millimeter ticks in the original image, and the index of the first centimeter."""
    row = trace_tick_row(seed)
    if not row or not (ticks := classify_tick_strip(row.sample_strip(), abs(row.across) * seed.reduction)):
        return None
    positions = (row.positions[ticks.line_indices] + (0.5 + 0.5j)) * seed.reduction - (0.5 + 0.5j)
    return positions, ticks.centimeter_index


def _select_span(positions: np.ndarray, centimeter_index: int) -> RulerSpan:
    centimeters = np.arange(centimeter_index, len(positions), 10)
    # With a single centimeter tick, the span runs to the farther end of the row.
    first, last = centimeters[[0, -1]]
    if first == last:
        last = 0 if first > len(positions) / 2 else len(positions) - 1
    return RulerSpan(complex(positions[first]), complex(positions[last]), int(abs(last - first)))

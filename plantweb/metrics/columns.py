"""The columns that shoot and root tables share, and the conversion of measurements to output units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plantweb.model.calibration import Units
from plantweb.model.tracks import TrackStatus

TRACK_COLUMNS = [
    *("track", "frame", "time_s", "x_px", "y_px", "steady_x_px", "steady_y_px"),
    *("x_mm", "y_mm", "confidence", "status"),
]
POSITION_COLUMNS = ["x_px", "y_px", "steady_x_px", "steady_y_px"]
BASE_COLUMNS = ["base_x_px", "base_y_px"]
# Tracks are rounded before they are measured, so that measuring a saved table again gives the same digits.
PIXEL_DECIMALS = 3
_SIGNIFICANT_DIGITS = 5


def round_significant(value: float) -> float:
    """Round `value` to the five significant digits of a reported measurement."""
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def compute_mm_decimals(mm_per_px: float) -> int:
    """Return how many decimals a position in millimeters needs for the scale to be recoverable from it."""
    return 6 - int(np.floor(np.log10(mm_per_px)))


def normalize_tracks_table(table: pd.DataFrame, mm_per_px: float | None, floor_px: float) -> pd.DataFrame:
    """Return `table` sorted and rounded, with all `TRACK_COLUMNS`.

    Only track, frame, x_px and y_px are required. y_mm points up, and is 0 at the image row `floor_px`.
    """
    tracks = table.reindex(columns=TRACK_COLUMNS).sort_values(["track", "frame"], ignore_index=True)
    positions = np.array([tracks[name].to_numpy(float) for name in POSITION_COLUMNS]).round(PIXEL_DECIMALS)
    if np.isnan(positions[2]).all():  # without steady positions, the camera counts as stationary
        positions[2:] = positions[:2]
    status = tracks.status.astype(str).fillna(TrackStatus.TRACKED.value)
    is_lost = np.isnan(positions).any(axis=0) | (status == TrackStatus.LOST.value).to_numpy()
    positions[:, is_lost] = np.nan
    scale = mm_per_px or np.nan
    decimals = compute_mm_decimals(mm_per_px or 1)
    columns = {
        "track": tracks.track,
        "frame": tracks.frame,
        "time_s": tracks.time_s.to_numpy(float).round(6),
        **dict(zip(POSITION_COLUMNS, positions, strict=True)),
        "x_mm": (positions[2] * scale).round(decimals),
        "y_mm": ((floor_px - positions[3]) * scale).round(decimals),
        "confidence": tracks.confidence.to_numpy(float).round(3),
        "status": status.mask(is_lost, TrackStatus.LOST.value),
    }
    return pd.DataFrame(columns)


def build_time_course_table(tracks: pd.DataFrame, columns: Mapping[str, np.ndarray], units: Units) -> pd.DataFrame:
    """Return the smoothed `columns` with a row per row of `tracks`, rounded to suit the smallest unit."""
    min_factor = min(units.get_conversion_factors()[quantity][1] for quantity in ("length", "speed"))
    decimals = 4 - min(0, int(np.log10(min_factor)))
    keys = {name: tracks[name] for name in ("track", "frame", "time_s")}
    return pd.DataFrame(keys | {name: values.round(decimals) for name, values in columns.items()})


def convert_to_output_units(
    rows: pd.DataFrame | Sequence[Mapping[str, Any]], quantity_by_column: Mapping[str, str | None], units: Units
) -> pd.DataFrame:
    """Convert measurements from pixels and seconds (or frames) to `units`, and append the unit to each name.

    `quantity_by_column` lists the columns in order. Each value is a key of `Units.get_conversion_factors`, "number"
    to only round the column, or None to leave it unchanged.
    """
    table, factors = pd.DataFrame(rows, columns=list(quantity_by_column)), units.get_conversion_factors()
    columns = {}
    for name, quantity in quantity_by_column.items():
        if quantity is None:
            columns[name] = table[name]
        else:
            unit, factor = factors.get(quantity, ("", 1.0))
            values = (table[name].to_numpy(float) * factor).tolist()
            rounded = np.array([round_significant(value) for value in values])
            columns[f"{name}_{unit}" if unit else name] = rounded + 0.0  # turns -0.0 into 0.0
    return pd.DataFrame(columns)


def drop_lost_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` that have a position."""
    lost = table.x_px.isna() | (table.get("status") == TrackStatus.LOST.value)
    return table[~lost].reset_index(drop=True)

"""The distance within which a tracked tip matches a true one."""

import math

import pandas as pd

from plantweb.errors import InputError
from plantweb.formats.tracks_table import infer_table_scale
from plantweb.model.unet_settings import APEX_BOX_PX, PAPER_LONG_SIDE_PX

# About the width of a thick root's tip, and less than the distance between most neighbouring tips.
DEFAULT_ROOT_TOLERANCE_MM = 1.5


def resolve_shoot_tolerance_px(tolerance_px: float | None, long_side_px: int) -> float:
    """Return `tolerance_px`, or else half the side of Mao et al.'s apex box, scaled to `long_side_px`."""
    if tolerance_px is not None:
        return _validate_tolerance(tolerance_px)
    if not long_side_px:
        raise InputError("The image's size is unknown, so give a tolerance: how many pixels off counts as found.")
    return APEX_BOX_PX / 2 * long_side_px / PAPER_LONG_SIDE_PX


def resolve_root_tolerance_px(tolerance_px: float | None, table: pd.DataFrame) -> float:
    """Return `tolerance_px`, or else `DEFAULT_ROOT_TOLERANCE_MM` in the pixels of `table`."""
    if tolerance_px is not None:
        return _validate_tolerance(tolerance_px)
    if not (mm_per_px := infer_table_scale(table)[0]):
        raise InputError("The tracks have no scale, so give a tolerance: how many pixels off still counts as found.")
    return DEFAULT_ROOT_TOLERANCE_MM / mm_per_px


def _validate_tolerance(tolerance_px: float) -> float:
    if not (math.isfinite(tolerance_px) and tolerance_px > 0):
        raise InputError(f"The tolerance must be a positive number of pixels, not {tolerance_px:g}.")
    return float(tolerance_px)

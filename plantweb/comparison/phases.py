"""Make acrophases comparable by rank. They are circular: in a cycle of 24 h, 23 h and 1 h are 2 h apart."""

import numpy as np
import pandas as pd

# Only a daily rhythm is entrained by a cue that plants share. The phase of a faster one is arbitrary.
_DAILY_PERIOD_RANGE_H = 16, 32
# A group with a shorter mean resultant vector has a circular standard deviation above 4.5 h of 24.
_MIN_RESULTANT_LENGTH = 0.5
_KERNEL_CONCENTRATION = 8  # of the von Mises kernel; its standard deviation is 1.4 h of 24
_CUT_CANDIDATES_CYCLES = np.arange(96) / 96


def unwrap_acrophases(plants: pd.DataFrame) -> pd.Series:
    """Return the acrophases of daily rhythms in hours, moved by whole periods so that close ones stay close.

    The circle is cut where the pooled phases are sparsest. That ignores the groups, so a permutation test stays valid.
    """
    phases = _compute_phases(plants).dropna()
    angles = 2 * np.pi * np.subtract.outer(_CUT_CANDIDATES_CYCLES, phases.to_numpy())
    cut = _CUT_CANDIDATES_CYCLES[np.exp(_KERNEL_CONCENTRATION * np.cos(angles)).sum(axis=1).argmin()]
    unwrapped = cut + (phases - cut) % 1
    unwrapped -= np.floor(unwrapped.median()) if len(phases) else 0
    return (unwrapped * plants.period_min.astype(float) / 60).round(4)


def find_dispersed_phases(plants: pd.DataFrame) -> pd.Series:
    """Find the plants of groups whose acrophases have no center. The result is indexed like `plants`."""
    angles = 2 * np.pi * _compute_phases(plants).dropna()
    means = pd.DataFrame({"x": np.cos(angles), "y": np.sin(angles)}).groupby(plants.group).transform("mean")
    reason = "The peaks of its group are spread around the whole cycle, so they have no typical time."
    return pd.Series(reason, angles.index[np.hypot(means.x, means.y) < _MIN_RESULTANT_LENGTH], dtype=str)


def _compute_phases(plants: pd.DataFrame) -> pd.Series:
    """Return each acrophase in cycles, or NaN unless the rhythm is daily."""
    periods_h = plants.period_min.astype(float) / 60
    return plants.acrophase_h.astype(float) / periods_h.where(periods_h.between(*_DAILY_PERIOD_RANGE_H))

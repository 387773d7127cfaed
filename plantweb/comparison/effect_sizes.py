"""The size of the difference between two groups, and the number of plants that it takes to detect it."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from plantweb.comparison.statistics import SIGNIFICANCE_LEVEL, compute_critical_u

POWER = 0.8
CRITICAL_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / 2)
_PROBABILITY_GRID = np.linspace(0, 1, 2001)  # resolves Cliff's delta to 0.001


class Shift(NamedTuple):
    """The Hodges-Lehmann estimate of how much higher the first group is, with its distribution-free interval."""

    shift: float
    shift_low: float
    shift_high: float
    shift_coverage: float  # a lower bound with ties


class CliffsDelta(NamedTuple):
    """The probability that a plant of the first group exceeds one of the second, minus that of the reverse."""

    cliffs_delta: float
    cliffs_delta_low: float
    cliffs_delta_high: float


def compute_shift(first: np.ndarray, second: np.ndarray) -> Shift:
    """Return the median of all pairwise differences, and the shifts that the Mann-Whitney test does not reject.

    Groups that are too small for 95% coverage get the range of the differences, with its lower coverage.
    """
    differences = np.subtract.outer(first, second).ravel()
    count, (critical_u, coverage) = len(differences), compute_critical_u(len(first), len(second))
    indices = [critical_u, (count - 1) // 2, count // 2, count - 1 - critical_u]
    differences.partition(indices)
    low, lower_middle, upper_middle, high = differences[indices].round(10).tolist()
    return Shift(round((lower_middle + upper_middle) / 2, 10), low, high, coverage)


def compute_cliffs_delta(u: float, first_size: int, second_size: int) -> CliffsDelta:
    """Return Cliff's delta for the first group's Mann-Whitney statistic `u`, with Newcombe's 95% score interval.

    The variance is evaluated at each candidate value, so groups that do not overlap still get a wide interval.
    """
    pair_count, candidates = first_size * second_size, _PROBABILITY_GRID
    correlations = (1 - candidates) / (2 - candidates) + candidates / (1 + candidates)
    variances = candidates * (1 - candidates) * (1 + ((first_size + second_size) / 2 - 1) * correlations) / pair_count
    estimate = u / pair_count
    accepted = np.append(candidates[(candidates - estimate) ** 2 <= CRITICAL_Z**2 * variances], estimate)
    return CliffsDelta(*(round(2 * float(value) - 1, 3) for value in (estimate, accepted.min(), accepted.max())))


def compute_rank_noncentrality(u: float, first: np.ndarray, second: np.ndarray) -> float:
    """Return the squared z of the Mann-Whitney test per plant in each of two equal groups, by Noether's formula."""
    tie_counts = np.unique(np.concatenate([first, second]), return_counts=True)[1].astype(float)
    total_size = tie_counts.sum()
    tie_factor = 1 - (tie_counts**3 - tie_counts).sum() / (total_size**3 - total_size)
    return 6 * (u / (len(first) * len(second)) - 0.5) ** 2 / tie_factor if tie_factor else 0.0


def compute_required_group_size(noncentrality: float, test_count: int) -> int | None:
    """Return the plants per group that give a test `POWER`, or None if the groups do not differ at all.

    `noncentrality` is the test's squared z per plant in each group. The level is that of Holm's first step.
    """
    z = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / (2 * test_count)) + NormalDist().inv_cdf(POWER)
    return math.ceil(z**2 / noncentrality) if noncentrality > 1e-12 else None

"""Median intervals and rank tests that are exact for small samples with many ties.

SciPy's exact Mann-Whitney test ignores ties, its Kruskal-Wallis test is always approximate, and its permutation test is
too slow for interactive use. Importing scipy.stats takes a second, so the standard large-sample approximations are
implemented here too.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from plantweb.comparison.permutations import (
    MAX_PERMUTATION_SAMPLE_SIZE,
    compute_permutation_p,
    compute_smallest_p,
    list_permutations,
)

SIGNIFICANCE_LEVEL = 0.05
# The exact distribution takes milliseconds up to this product of the smaller sample size and the total: 25 plants
# against 25, or 5 against 245.
_MAX_EXACT_MANN_WHITNEY_SIZE = 1250


class MedianInterval(NamedTuple):
    """A median with its distribution-free confidence interval."""

    median: float
    low: float
    high: float
    coverage: float  # the probability that the interval contains the true median; a lower bound with ties


class RankTestResult(NamedTuple):
    """The result of a Mann-Whitney, Kruskal-Wallis or log-rank test."""

    statistic: float  # U of the first group, H, or chi-squared
    p: float
    smallest_p: float  # the p value of groups of these sizes that do not overlap
    method: str  # "exact", "permutation" or "approximate"


def compute_median_interval(values: np.ndarray) -> MedianInterval:
    """Return the median and the narrowest symmetric order-statistic interval that has 95% coverage.

    Fewer than six values have no such interval, and get their range with its lower coverage. One value gets NaN.
    """
    ordered, count = np.sort(values), len(values)
    if count < 2:
        return MedianInterval(ordered[0] if count else np.nan, np.nan, np.nan, np.nan)
    coverages = 1 - 2 * scipy.special.bdtr(np.arange(count // 2), count, 0.5)
    low_index = max(int((coverages >= 1 - SIGNIFICANCE_LEVEL).sum()) - 1, 0)
    median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    return MedianInterval(median, ordered[low_index], ordered[-1 - low_index], coverages[low_index])


def run_mann_whitney_test(first: np.ndarray, second: np.ndarray) -> RankTestResult:
    """Run a two-sided Mann-Whitney test.

    p is the fraction of all partitions of the values whose rank sum deviates at least as much from its mean.
    """
    ranks, first_size = _compute_doubled_ranks([first, second]), len(first)
    total_size, min_size = len(ranks), min(len(first), len(second))
    rank_sum = int(ranks[:first_size].sum())
    u, smallest_p = (rank_sum - first_size * (first_size + 1)) / 2, 2 / math.comb(total_size, first_size)
    deviation = abs(rank_sum - first_size * (total_size + 1))
    if min_size * total_size > _MAX_EXACT_MANN_WHITNEY_SIZE:
        standard_deviation = math.sqrt(
            first_size * (total_size - first_size) / total_size * ranks.var(ddof=1)
        )  # corrected for ties
        p = (
            min(math.erfc((deviation - 1) / standard_deviation / math.sqrt(2)), 1.0) if standard_deviation else 1.0
        )  # 1 is the continuity correction
        return RankTestResult(u, p, smallest_p, "approximate")
    partition_counts = _count_rank_sums(tuple(np.sort(ranks).tolist()), min_size)
    is_as_extreme = np.abs(np.arange(len(partition_counts)) - min_size * (total_size + 1)) >= deviation
    return RankTestResult(
        u, min(partition_counts[is_as_extreme].sum() / partition_counts.sum(), 1.0), smallest_p, "exact"
    )


@lru_cache(256)
def compute_critical_u(first_size: int, second_size: int) -> tuple[int, float]:
    """Return the greatest U that a two-sided Mann-Whitney test without ties rejects, and the probability of acceptance.

    If the groups are too small for any U to be rejected, return 0 and the probability that they overlap.
    """
    total_size, min_size, pair_count = first_size + second_size, min(first_size, second_size), first_size * second_size
    if min_size * total_size > _MAX_EXACT_MANN_WHITNEY_SIZE:
        deviations = np.arange(pair_count // 2) + 0.5 - pair_count / 2
        tail_probabilities = scipy.special.ndtr(deviations / math.sqrt(pair_count * (total_size + 1) / 12))
    else:
        counts = _count_rank_sums(tuple(range(2, 2 * total_size + 1, 2)), min_size)[min_size * (min_size + 1) :: 2]
        tail_probabilities = counts.cumsum() / counts.sum()
    critical_u = max(int((2 * tail_probabilities <= SIGNIFICANCE_LEVEL + 1e-12).sum()) - 1, 0)
    return critical_u, round(1 - 2 * float(tail_probabilities[critical_u]), 10)


def run_kruskal_wallis_test(groups: Sequence[np.ndarray]) -> RankTestResult:
    """Run a Kruskal-Wallis test.

    p is the fraction of all assignments of the values to groups of these sizes whose H is at least as large.
    """
    groups = sorted(groups, key=len)
    ranks, sizes = _compute_doubled_ranks(groups), tuple(map(len, groups))
    smallest_p = compute_smallest_p(sizes)
    if not np.ptp(ranks):
        return RankTestResult(0.0, 1.0, smallest_p, "exact")

    h = float(_compute_h_statistic(ranks, sizes))
    if len(ranks) > MAX_PERMUTATION_SAMPLE_SIZE:
        return RankTestResult(h, scipy.special.chdtrc(len(sizes) - 1, h), smallest_p, "approximate")
    # Sorting makes the result independent of the plants' order.
    p, method = compute_permutation_p(h, _compute_null_distribution(tuple(np.sort(ranks).tolist()), sizes), sizes)
    return RankTestResult(h, p, smallest_p, method)


def compute_holm_p_values(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's step-down adjustment, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1)


def _compute_doubled_ranks(groups: Sequence[np.ndarray]) -> np.ndarray:
    """Return twice the rank of each pooled value. Ties get their mean rank, which is an integer once doubled."""
    _, unique_indices, counts = np.unique(np.concatenate(groups), return_inverse=True, return_counts=True)
    return (2 * counts.cumsum() - counts + 1)[unique_indices]


@lru_cache(256)  # the metrics of one comparison mostly have the same ranks and sample sizes
def _count_rank_sums(ranks: tuple[int, ...], size: int) -> np.ndarray:
    """Return, indexed by sum, the number of subsets of `size` of the ascending `ranks` that have that sum."""
    subset_counts = np.zeros((size + 1, sum(ranks[-size:]) + 1))
    subset_counts[0, 0] = 1
    for rank in ranks:
        subset_counts[1:, rank:] += subset_counts[:-1, :-rank]  # NumPy buffers overlapping operands
    return subset_counts[size].copy()


def _compute_h_statistic(ranks: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """Return H for each row of doubled `ranks`, (..., sum(sizes)), in which the groups are consecutive."""
    sums = ranks @ np.eye(len(sizes), dtype=ranks.dtype).repeat(sizes, axis=0) - np.multiply(sizes, sum(sizes) + 1)
    return sums**2 @ np.reciprocal(sizes, dtype=float) / np.atleast_2d(ranks)[0].var(ddof=1, dtype=float)


@lru_cache(16)  # all metrics without ties share one distribution
def _compute_null_distribution(ranks: tuple[int, ...], sizes: tuple[int, ...]) -> np.ndarray:
    return _compute_h_statistic(np.array(ranks, np.float32).take(list_permutations(sizes)), sizes)

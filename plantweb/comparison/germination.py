"""Germination curves, medians and tests that count the seeds which have not germinated when a recording ends.

A sample is an array (seeds, 2): each seed's time in hours, and 1 if it germinated then or 0 if it was censored then.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from plantweb.comparison.effect_sizes import CRITICAL_Z
from plantweb.comparison.permutations import (
    MAX_PERMUTATION_SAMPLE_SIZE,
    compute_permutation_p,
    compute_smallest_p,
    list_permutations,
)
from plantweb.comparison.statistics import SIGNIFICANCE_LEVEL, MedianInterval, RankTestResult

_SCORING_STEP_COUNT = 30
_RIDGE = 1e-12  # keeps the covariance invertible if a group has no seed at risk at any event


class GerminatedFraction(NamedTuple):
    """The seeds of a group that germinated, with the exact (Clopper-Pearson) 95% interval of their fraction."""

    seed_count: int
    germinated_count: int
    fraction: float
    fraction_low: float
    fraction_high: float


class HazardRatio(NamedTuple):
    """The first group's rate of germination relative to the second's, with its 95% interval."""

    hazard_ratio: float
    hazard_ratio_low: float
    hazard_ratio_high: float


def shows_germination(plants: pd.DataFrame) -> bool:
    """Return whether a series has a seed that germinates within it, or that never does."""
    return bool(((plants.germination_h.notna() | plants.germinated.eq(False)) & (plants.observed_h > 0)).any())


def build_germination_sample(plants: pd.DataFrame) -> np.ndarray:
    """Return a sample with a row per row of `plants`. The time is NaN for a germination that cannot be dated."""
    has_germinated = plants.germinated.eq(True)
    times_h = plants.germination_h.fillna(plants.germinated_before_h).where(has_germinated, plants.observed_h)
    return np.column_stack([times_h.to_numpy(float), has_germinated.to_numpy(float)])


def compute_germinated_fraction(has_germinated: np.ndarray) -> GerminatedFraction:
    """Summarize a boolean array with one item per seed."""
    seed_count, germinated_count = len(has_germinated), int(has_germinated.sum())
    if not seed_count:
        return GerminatedFraction(0, 0, np.nan, np.nan, np.nan)
    low, high = map(float, _compute_binomial_interval(germinated_count, seed_count))
    return GerminatedFraction(seed_count, germinated_count, germinated_count / seed_count, low, high)


def compute_germination_curve(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the times at which seeds germinate, and the Kaplan-Meier estimate of the fraction germinated by each."""
    times_h, is_at_risk, event_counts = _tabulate_events(sample)
    return times_h, 1 - np.cumprod(1 - event_counts / is_at_risk.sum(axis=0))


def compute_median_germination_time(sample: np.ndarray) -> MedianInterval:
    """Return the first time by which half of the seeds have germinated, with its 95% interval.

    The interval holds the times at which the curve's binomial interval includes a half. Without censoring it is that of
    `compute_median_interval`. A time that the curve does not reach is NaN, as is a bound of fewer than six seeds.
    """
    times_h, fractions = compute_germination_curve(sample)
    # Peto's effective sample size, which is the number of seeds until one is censored.
    effective_sizes = _tabulate_events(sample)[1].sum(axis=0) / (1 - np.append(0, fractions)[:-1])
    lows, highs = _compute_binomial_interval(fractions * effective_sizes, effective_sizes)
    has_interval = len(sample) > 0 and _compute_binomial_interval(0, len(sample))[1] < 0.5
    masks = fractions >= 0.5 - 1e-9, (highs > 0.5) & has_interval, lows > 0.5
    median, low, high = (times_h[mask][0] if mask.any() else np.nan for mask in masks)
    return MedianInterval(median, low, high, 1 - SIGNIFICANCE_LEVEL if has_interval else np.nan)


def run_log_rank_test(samples: Sequence[np.ndarray]) -> RankTestResult:
    """Run a log-rank test. In small samples, p is the fraction of assignments whose statistic is at least as large."""
    samples = sorted(samples, key=len)
    sizes, pooled = tuple(map(len, samples)), np.concatenate(samples)
    statistic = float(_compute_chi_squared(pooled, sizes, np.arange(len(pooled))[None])[0])
    smallest_p = compute_smallest_p(sizes)
    if len(pooled) > MAX_PERMUTATION_SAMPLE_SIZE:
        p, method = scipy.special.chdtrc(len(sizes) - 1, statistic), "approximate"
    else:  # sorting makes the result independent of the seeds' order
        null_statistics = _compute_chi_squared(pooled[np.lexsort(pooled.T)], sizes, list_permutations(sizes))
        p, method = compute_permutation_p(statistic, null_statistics, sizes)
        # Unlike a rank sum, this statistic is not symmetric between groups of different sizes.
        smallest_p = min(smallest_p, compute_permutation_p(null_statistics.max(), null_statistics, sizes)[0])
    return RankTestResult(statistic, p, smallest_p, method)


def compute_hazard_ratio(first: np.ndarray, second: np.ndarray) -> HazardRatio:
    """Fit proportional hazards to times that are grouped by scan (Prentice and Gloeckler 1978), by Fisher scoring.

    The ratio is NaN unless each sample has a germination at a time when a seed of the other is left ungerminated.
    """
    times_h = _tabulate_events(np.concatenate([first, second]))[0]
    at_risk = np.array([(sample[:, :1] >= times_h).sum(axis=0) for sample in (first, second)])
    events = np.array([(sample[sample[:, 1] > 0, :1] == times_h).sum(axis=0) for sample in (first, second)])
    if not ((events > 0) & (at_risk > events)[::-1]).any(axis=1).all():
        return HazardRatio(np.nan, np.nan, np.nan)
    is_informative = (at_risk > 0).all(axis=0) & (at_risk > events).any(axis=0)
    at_risk, events = at_risk[:, is_informative], events[:, is_informative]
    log_hazards, log_ratio = np.log(-np.log1p(-events.sum(axis=0) / at_risk.sum(axis=0))), 0.0
    for _ in range(_SCORING_STEP_COUNT):
        hazards = np.exp(log_hazards + np.array([[log_ratio], [0]]))
        probabilities = -np.expm1(-hazards)
        scores = (events - at_risk * probabilities) * hazards / probabilities
        weights = at_risk * hazards**2 * np.exp(-hazards) / probabilities
        fractions = weights[0] / weights.sum(axis=0)
        information = fractions @ weights[1]
        step = np.clip((scores[0] - fractions * scores.sum(axis=0)).sum() / information, -1, 1)
        log_hazards += np.clip(scores.sum(axis=0) / weights.sum(axis=0) - fractions * step, -1, 1)
        log_ratio += step
    return HazardRatio(*np.exp(log_ratio + np.array([0, -1, 1]) * CRITICAL_Z / np.sqrt(information)).tolist())


def _compute_binomial_interval(count: float | np.ndarray, size: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tail, remaining = SIGNIFICANCE_LEVEL / 2, np.round(size - count, 9)
    low = np.where(count > 0, scipy.special.betaincinv(count, remaining + 1, tail), 0.0)
    return low, np.where(remaining > 0, scipy.special.betaincinv(count + 1, remaining, 1 - tail), 1.0)


def _tabulate_events(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the germination times, a mask (seeds, times) of the seeds at risk, and the germinations at each time."""
    times_h, event_counts = np.unique(sample[sample[:, 1] > 0, 0], return_counts=True)
    return times_h, sample[:, :1] >= times_h, event_counts


def _compute_excess_events(
    pooled: np.ndarray, sizes: tuple[int, ...], permutations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the observed minus the expected germinations of all groups but the last, and their covariance.

    The shapes are (permutations, groups - 1) and (permutations, groups - 1, groups - 1).
    """
    _, is_at_risk, event_counts = _tabulate_events(pooled)
    risk_counts = is_at_risk.sum(axis=0)
    group_by_seed = np.repeat(np.arange(len(sizes)), sizes)[permutations.argsort(axis=1)]
    membership = (group_by_seed[:, None] == np.arange(len(sizes) - 1)[:, None]).astype(float)
    risk_fractions = np.tensordot(membership, is_at_risk / risk_counts, 1)
    weights = event_counts * (risk_counts - event_counts) / np.maximum(risk_counts - 1, 1)
    diagonal = (risk_fractions @ weights)[..., None] * np.eye(len(sizes) - 1)
    covariance = diagonal - (risk_fractions * weights) @ risk_fractions.mT
    return membership @ pooled[:, 1] - risk_fractions @ event_counts, covariance


def _compute_chi_squared(pooled: np.ndarray, sizes: tuple[int, ...], permutations: np.ndarray) -> np.ndarray:
    excess, covariance = _compute_excess_events(pooled, sizes, permutations)
    solved = np.linalg.solve(covariance + _RIDGE * np.eye(len(sizes) - 1), excess[..., None])
    return (excess * solved[..., 0]).sum(axis=1)

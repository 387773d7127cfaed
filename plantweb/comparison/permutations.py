"""The assignments of plants to groups over which a permutation test computes its p value."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, combinations, pairwise

import numpy as np

# All assignments are enumerated up to this count (three groups of four have 34,650), else random ones are sampled, up
# to the sample size above which the chi-squared approximation is accurate.
_MAX_EXACT_PERMUTATIONS, _RANDOM_PERMUTATION_COUNT, MAX_PERMUTATION_SAMPLE_SIZE = 40_000, 9999, 60


def compute_smallest_p(sizes: Sequence[int]) -> float:
    """Return the p value of groups of `sizes` that do not overlap."""
    return math.factorial(len(sizes)) / _count_assignments(sizes)


def list_permutations(sizes: tuple[int, ...]) -> np.ndarray:
    """Return permutations of the plants, (permutations, plants), in each of which the groups are consecutive."""
    return _list_group_assignments(sizes) if _is_exact(sizes) else _sample_permutations(sum(sizes))


def compute_permutation_p(statistic: float, null_statistics: np.ndarray, sizes: tuple[int, ...]) -> tuple[float, str]:
    """Return p and its method. `null_statistics` has a value for each row of `list_permutations(sizes)`."""
    is_as_extreme = null_statistics >= statistic - 1e-9  # the tolerance absorbs rounding in equal values
    if _is_exact(sizes):
        return float(is_as_extreme.mean()), "exact"
    return (is_as_extreme.sum() + 1) / (len(is_as_extreme) + 1), "permutation"


def _count_assignments(sizes: Sequence[int]) -> int:
    return math.factorial(sum(sizes)) // math.prod(map(math.factorial, sizes))


def _is_exact(sizes: Sequence[int]) -> bool:
    return _count_assignments(sizes) <= _MAX_EXACT_PERMUTATIONS


@lru_cache(16)  # metrics with ties have different distributions, but share the assignments
def _list_group_assignments(sizes: tuple[int, ...]) -> np.ndarray:
    """Return one permutation of the plants for each assignment to groups, (assignments, plants)."""
    count = sum(sizes)
    permutations = np.arange(count, dtype=np.uint8)[None]
    for start, end in pairwise([0, *accumulate(sizes[:-1])]):
        remaining = range(start, count)
        reorderings = [
            [*range(start), *selected, *(index for index in remaining if index not in selected)]
            for selected in combinations(remaining, end - start)
        ]
        permutations = permutations[:, reorderings].reshape(-1, count)
    return permutations


@lru_cache(16)  # sampling takes several times as long as the test that uses it
def _sample_permutations(count: int) -> np.ndarray:
    """Return random permutations, with a fixed seed so that the same plants always give the same p value."""
    return np.random.default_rng(0).permuted(
        np.tile(np.arange(count, dtype=np.uint8), (_RANDOM_PERMUTATION_COUNT, 1)), axis=1
    )

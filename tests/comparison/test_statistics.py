from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from plantweb.comparison.statistics import (
    compute_holm_p_values,
    compute_median_interval,
    run_kruskal_wallis_test,
    run_mann_whitney_test,
)


def to_arrays(*groups):
    return [np.array(group, float) for group in groups]


@pytest.mark.parametrize(
    ("count", "low", "high", "coverage"),
    [
        (2, 1, 2, 1 / 2),
        (3, 1, 3, 3 / 4),
        (5, 1, 5, 30 / 32),
        (6, 1, 6, 62 / 64),
        (9, 2, 8, 492 / 512),
        (100, 40, 61, 0.9648),
    ],
)
def test_median_interval_reports_exact_coverage(count, low, high, coverage):
    assert compute_median_interval(np.arange(count, 0, -1.0)) == pytest.approx(
        ((count + 1) / 2, low, high, coverage), abs=1e-4
    )


def test_median_interval_of_one_value_has_no_bounds():
    assert compute_median_interval(np.array([4.0])) == pytest.approx((4, np.nan, np.nan, np.nan), nan_ok=True)
    assert np.isnan(compute_median_interval(np.array([]))).all()


@pytest.mark.parametrize(
    ("first", "second", "u", "p"),
    [
        ([19, 22, 16, 29, 24], [20, 11, 17, 12], 17, 1 / 9),  # the example in SciPy's documentation
        ([1, 2, 3], [4, 5, 6], 0, 2 / 20),
        ([5, 6, 7, 8], [1, 2, 3, 4], 16, 2 / 70),
        # Ranks 1.5, 1.5, 4, 4, 4 and 6: three of the 20 splits add up to 7, and three to 14.
        ([0, 0, 1], [1, 1, 2], 1, 6 / 20),
        # The normal approximation gives 0.047 here.
        ([0, 0, 0], [1, 1, 1], 0, 2 / 20),
        ([3, 3], [3, 3, 3], 3, 1),
    ],
)
def test_mann_whitney_matches_known_values(first, second, u, p):
    test = run_mann_whitney_test(*to_arrays(first, second))
    assert (test.statistic, test.p, test.method) == (u, pytest.approx(p), "exact")


@pytest.mark.parametrize(("sizes", "method"), [((25, 25), "exact"), ((60, 3), "exact"), ((40, 50), "asymptotic")])
def test_mann_whitney_agrees_with_scipy(sizes, method):
    first, second = (np.random.default_rng(size).normal(size=size) + shift for shift, size in enumerate(sizes))
    assert run_mann_whitney_test(first, second)[:2] == pytest.approx(stats.mannwhitneyu(first, second, method=method))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=2), min_size=3, max_size=3), st.booleans())
def test_rank_tests_with_ties_match_exhaustive_permutation(groups, as_pair):
    groups = to_arrays(groups[0] + groups[1], groups[2]) if as_pair else to_arrays(*groups)
    test = run_mann_whitney_test(*groups) if as_pair else run_kruskal_wallis_test(groups)
    pooled = np.concatenate(groups)
    if not np.ptp(pooled):
        assert test.p == 1
        return
    permuted_groups = np.split(
        np.array(list(permutations(pooled))), np.cumsum([len(group) for group in groups])[:-1], axis=1
    )
    h = stats.kruskal(*permuted_groups, axis=1).statistic
    assert test.p == pytest.approx((h >= h[0] - 1e-9).mean())
    assert as_pair or test.statistic == pytest.approx(h[0], abs=1e-9)


def test_kruskal_wallis_gives_smallest_p_for_disjoint_groups():
    assert run_kruskal_wallis_test(to_arrays([1, 2, 3], [7, 8, 9], [4, 5, 6]))[:3] == pytest.approx(
        (7.2, 6 / 1680, 6 / 1680)
    )


@pytest.mark.parametrize(("size", "method"), [(12, "permutation"), (30, "approximate")])
def test_kruskal_wallis_agrees_with_scipy_in_any_order(size, method):
    groups = list(np.random.default_rng(1).normal([[0], [0.3], [0.5]], size=(3, size)).round(1))
    test = run_kruskal_wallis_test(groups)
    assert test.method == method
    assert test[:2] == pytest.approx(stats.kruskal(*groups), abs=0.015)
    assert run_kruskal_wallis_test([group[::-1] for group in groups[::-1]]).p == pytest.approx(test.p)


def test_holm_p_values_match_known_values():
    assert compute_holm_p_values(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])

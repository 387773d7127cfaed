import numpy as np
import pytest
from scipy import stats

from plantweb.comparison.effect_sizes import (
    compute_cliffs_delta,
    compute_rank_noncentrality,
    compute_required_group_size,
    compute_shift,
)
from plantweb.comparison.statistics import compute_critical_u, run_mann_whitney_test

TRIAL_COUNT = 2000


def compute_u(first, second):
    return stats.rankdata(np.concatenate([first, second]))[: len(first)].sum() - len(first) * (len(first) + 1) / 2


# The two-sided 5% critical values of the published tables of U.
@pytest.mark.parametrize(("sizes", "expected_u"), [((4, 4), 0), ((5, 5), 2), ((8, 12), 22), ((20, 20), 127)])
def test_compute_critical_u_matches_tables(sizes, expected_u):
    critical_u, coverage = compute_critical_u(*sizes)
    assert critical_u == expected_u and 0.95 <= coverage < 0.98


def test_compute_shift_gives_small_groups_their_range_and_its_coverage():
    assert compute_shift(np.array([5.0, 6, 9]), np.array([1.0, 2, 4])) == pytest.approx((4, 1, 8, 0.9))


@pytest.mark.parametrize("sizes", [(4, 4), (6, 14), (40, 40)])
@pytest.mark.parametrize("true_shift", [0, 1.2])
def test_intervals_cover_true_shift_and_delta(sizes, true_shift):
    rng, covered = np.random.default_rng(0), []
    true_delta = 2 * stats.norm.cdf(true_shift / np.sqrt(2)) - 1
    for _ in range(TRIAL_COUNT // 2):
        first, second = rng.normal(true_shift, 1, sizes[0]), rng.normal(0, 1, sizes[1])
        _, shift_low, shift_high, _ = compute_shift(first, second)
        _, delta_low, delta_high = compute_cliffs_delta((first[:, None] > second).sum(), *sizes)
        covered.append((shift_low <= true_shift <= shift_high, delta_low <= true_delta <= delta_high))
    assert np.mean(covered, axis=0) == pytest.approx([0.96, 0.96], abs=0.03)


@pytest.mark.parametrize(
    ("distribution", "true_shift"),
    [(stats.norm(), 0.5), (stats.norm(), 1), (stats.norm(), 1.5), (stats.lognorm(1), 1), (stats.poisson(2), 1)],
)
def test_required_group_size_gives_the_stated_power(distribution, true_shift):
    rng = np.random.default_rng(0)

    def draw_groups(*shape):
        return distribution.rvs(shape, random_state=rng) + true_shift, distribution.rvs(shape, random_state=rng)

    first, second = draw_groups(50_000)
    group_size = compute_required_group_size(compute_rank_noncentrality(compute_u(first, second), first, second), 1)
    p_values = stats.mannwhitneyu(*draw_groups(TRIAL_COUNT, group_size), axis=1, method="asymptotic").pvalue
    assert 0.77 <= np.mean(p_values <= 0.05) <= 0.92  # the formula is conservative for large effects


@pytest.mark.parametrize("test_count", [1, 4, 16])
def test_required_group_size_lets_separated_groups_reach_significance(test_count):
    first, second = np.arange(3.0) + 10, np.arange(3.0)
    group_size = compute_required_group_size(compute_rank_noncentrality(9, first, second), test_count)
    assert run_mann_whitney_test(np.arange(group_size) + 100, np.arange(group_size)).p * test_count <= 0.05

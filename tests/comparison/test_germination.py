import numpy as np
import pandas as pd
import pytest
from scipy import stats

from plantweb.comparison.effect_sizes import compute_required_group_size
from plantweb.comparison.germination import (
    compute_germinated_fraction,
    compute_germination_curve,
    compute_hazard_ratio,
    compute_median_germination_time,
    run_log_rank_test,
)
from plantweb.comparison.group_tests import GERMINATION_METHODS
from plantweb.comparison.groups import compare_plants
from plantweb.comparison.statistics import compute_median_interval
from plantweb.comparison.traits import list_time_course_columns
from plantweb.plots.groups import build_group_charts
from plantweb.report.comparison_text import describe_test_results, format_group_table, format_tests_table


def draw_sample(rng, size, rate=1.0):
    """Exponential times with a median of 20 h at `rate` 1, censored between 25 h and 60 h."""
    times_h, ends_h = rng.exponential(20 / np.log(2) / rate, size), rng.uniform(25, 60, size)
    return np.column_stack([np.minimum(times_h, ends_h), times_h <= ends_h])


def to_censored_data(sample):
    return stats.CensoredData.right_censored(sample[:, 0], sample[:, 1] == 0)


def compare_seeds(times_by_genotype, **columns):
    """Compare seeds from one dish that is observed for 72 h. A time of None is a seed that never germinates."""
    rows = [(genotype, h is not None, h) for genotype, times_h in times_by_genotype.items() for h in times_h]
    plants = pd.DataFrame(rows, columns=["genotype", "germinated", "germination_h"]).astype({"germination_h": float})
    texts = dict.fromkeys(("recording", "recording_id", "sha256", "name", "treatment", "review"), "")
    plants = plants.assign(**texts | {"side_px": 100, "observed_h": 72.0, "duration_h": 72.0} | columns)
    return compare_plants("roots", plants, pd.DataFrame(columns=list_time_course_columns("roots"), dtype=float))


def test_curve_and_log_rank_test_match_scipy_with_ties():
    rng = np.random.default_rng(0)
    first, second = np.ceil(draw_sample(rng, 50) / [6, 1]), np.ceil(draw_sample(rng, 30, 2) / [6, 1])
    times_h, fractions = compute_germination_curve(first)
    assert fractions == pytest.approx(stats.ecdf(to_censored_data(first)).cdf.evaluate(times_h))
    expected, result = stats.logrank(*map(to_censored_data, (first, second))), run_log_rank_test([first, second])
    assert (result.statistic, result.p) == pytest.approx((expected.statistic**2, expected.pvalue))


def test_log_rank_test_is_exact_for_few_seeds():
    germinated, dormant = np.array([[10.0, 1], [11, 1], [12, 1]]), np.array([[72.0, 0]] * 3)
    assert run_log_rank_test([germinated, dormant])[1:] == pytest.approx((0.1, 0.1, "exact"))
    assert run_log_rank_test([dormant, dormant, dormant]).p == 1


def test_log_rank_test_of_three_groups_keeps_its_level():
    rng = np.random.default_rng(0)
    p_values = [run_log_rank_test([draw_sample(rng, size) for size in (20, 25, 30)]).p for _ in range(4000)]
    assert np.mean(np.array(p_values) <= 0.05) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("size", [7, 9, 25])
def test_median_interval_without_censoring_is_that_of_order_statistics(size):
    times_h = np.arange(1.0, size + 1)
    interval = compute_median_germination_time(np.column_stack([times_h, np.ones(size)]))
    assert interval[:3] == compute_median_interval(times_h)[:3]


def test_intervals_cover_true_median_and_hazard_ratio_under_censoring():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        first, second = draw_sample(rng, 20, 2), draw_sample(rng, 20)
        median, ratio = compute_median_germination_time(second), compute_hazard_ratio(first, second)
        covered.append((median.low <= 20 and not median.high < 20, ratio[1] <= 2 <= ratio[2]))
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


def test_required_seed_count_gives_the_stated_power():
    rng = np.random.default_rng(0)
    pilot_samples = [np.ceil(draw_sample(rng, 20_000, rate)) for rate in (1.8, 1)]
    size = compute_required_group_size(GERMINATION_METHODS.test_pair(*pilot_samples)["noncentrality"], 1)
    p_values = [run_log_rank_test([draw_sample(rng, size, 1.8), draw_sample(rng, size)]).p for _ in range(500)]
    assert np.mean(np.array(p_values) <= 0.05) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("germinated_count", [0, 3, 10])
def test_fraction_has_clopper_pearson_interval(germinated_count):
    expected = stats.binomtest(germinated_count, 10).proportion_ci()
    assert compute_germinated_fraction(np.arange(10) < germinated_count)[3:] == pytest.approx(tuple(expected))


def test_comparison_counts_seeds_that_never_germinate():
    result = compare_seeds({"WT": [12, 12, 18, 18, 24, 24, 30, 36], "dog": [12, 60, *[None] * 6]})
    assert format_group_table(result, "germination_h").to_numpy().tolist() == [
        ["dog", "2 of 8: 25% (3 to 65%)", "not reached (12 or later)"],
        ["WT", "8 of 8: 100% (63 to 100%)", "18 (12 to 36)"],
    ]
    (sentence,) = describe_test_results(result, "germination_h")
    assert sentence.startswith("“dog” germinates later or less often than “WT”: median not reached against 18 h (log")
    assert "Hazard ratio" in format_tests_table(result, "germination_h")
    (chart,) = build_group_charts(result)
    assert [chart.figure["data"][0][axis] for axis in "xy"] == [[0, 12, 12, 60, 60, 72], [0, 0, 12.5, 12.5, 25, 25]]


def test_comparison_reports_germination_if_no_seed_germinates():
    result = compare_seeds({"a": [None] * 3, "b": [None] * 3})
    assert result.groups.fraction.tolist() == [0, 0] and describe_test_results(result, "germination_h")


def test_comparison_omits_germination_of_plants_that_start_with_roots():
    assert compare_seeds({"a": [np.nan] * 3}, germinated_before_h=0.0).traits == []


def test_hazard_ratio_is_unbiased_for_daily_scans():
    rng = np.random.default_rng(0)

    def sample_seeds(rate_per_day):
        days = np.ceil(rng.exponential(1 / rate_per_day, 50))
        return np.column_stack([24 * np.minimum(days, 5), days <= 5])

    ratios = np.array([compute_hazard_ratio(sample_seeds(1.5), sample_seeds(0.5)) for _ in range(200)])
    assert np.median(ratios[:, 0]) == pytest.approx(3, rel=0.08)
    assert 0.9 <= np.mean((ratios[:, 1] <= 3) & (ratios[:, 2] >= 3)) <= 0.98

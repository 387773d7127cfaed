"""Test one metric between groups, and build its rows of the table `tests`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plantweb.comparison.confounding import classify_confounding
from plantweb.comparison.effect_sizes import (
    CliffsDelta,
    Shift,
    compute_cliffs_delta,
    compute_rank_noncentrality,
    compute_required_group_size,
    compute_shift,
)
from plantweb.comparison.germination import (
    HazardRatio,
    compute_hazard_ratio,
    compute_median_germination_time,
    run_log_rank_test,
)
from plantweb.comparison.statistics import (
    SIGNIFICANCE_LEVEL,
    MedianInterval,
    compute_holm_p_values,
    compute_median_interval,
    run_kruskal_wallis_test,
    run_mann_whitney_test,
)
from plantweb.model.analysis import RecordingKind

OUTCOME_SIGNIFICANT, OUTCOME_NOT_SIGNIFICANT, OUTCOME_UNDERPOWERED = "differ", "no clear difference", "too few plants"
OUTCOME_CONFOUNDED = "confounded"
LOG_RANK_TEST_NAME = "log-rank"
# With more groups, adjusting for all pairs would hide every difference, so only the omnibus test is run.
MAX_PAIRWISE_GROUPS = 6
_TEST_COLUMNS = [
    *("metric", "test", "compares", "within", "group", "other", "n", "other_n", "median_difference"),
    *("statistic", "method", "p", "smallest_p", "p_holm", "verdict", "confounding"),
    *(*Shift._fields, *CliffsDelta._fields, "required_n", "additional_n"),
]

# A factor, the label of the other factor, and the groups that differ only in the first.
type GroupFamily = tuple[str, str, list[str]]
type _TestRow = dict[str, Any]


class StatisticalMethods(NamedTuple):
    """How the samples of one kind of metric are summarized and tested."""

    compute_median: Callable[[np.ndarray], MedianInterval]
    test_pair: Callable[[np.ndarray, np.ndarray], _TestRow]  # includes `noncentrality`
    test_family: Callable[[Sequence[np.ndarray]], _TestRow]


def _test_value_pair(first: np.ndarray, second: np.ndarray) -> _TestRow:
    result = run_mann_whitney_test(first, second)
    return {
        "test": "Mann-Whitney",
        **result._asdict(),
        **compute_shift(first, second)._asdict(),
        **compute_cliffs_delta(result.statistic, len(first), len(second))._asdict(),
        "noncentrality": compute_rank_noncentrality(result.statistic, first, second),
    }


def _test_value_family(samples: Sequence[np.ndarray]) -> _TestRow:
    return {"test": "Kruskal-Wallis", **run_kruskal_wallis_test(samples)._asdict()}


def _test_germination_pair(first: np.ndarray, second: np.ndarray) -> _TestRow:
    row = _test_germination_family([first, second]) | compute_hazard_ratio(first, second)._asdict()
    # The statistic grows in proportion to the harmonic mean of the group sizes.
    return row | {"noncentrality": row["statistic"] * (1 / len(first) + 1 / len(second)) / 2}


def _test_germination_family(samples: Sequence[np.ndarray]) -> _TestRow:
    return {"test": LOG_RANK_TEST_NAME, **run_log_rank_test(samples)._asdict()}


VALUE_METHODS = StatisticalMethods(compute_median_interval, _test_value_pair, _test_value_family)
GERMINATION_METHODS = StatisticalMethods(
    compute_median_germination_time, _test_germination_pair, _test_germination_family
)


def run_group_tests(
    methods: StatisticalMethods,
    samples: Mapping[str, np.ndarray],
    medians: Mapping[str, float],
    recording_ids: Mapping[str, list[str]],
    families: Sequence[GroupFamily],
) -> list[_TestRow]:
    """Return a row for each test of one metric. The mappings are by group; `recording_ids` has one per sample item."""
    tests = []
    for factor, within, family in families:
        groups = [group for group in family if len(samples[group]) > 1]
        for tested_groups in _iter_tested_groups(groups):
            tested_samples = [samples[group] for group in tested_groups]
            confounding = classify_confounding([recording_ids[group] for group in tested_groups])
            row: _TestRow = {"compares": factor, "within": within, "confounding": confounding}
            if len(tested_groups) > 2:
                row |= {"group": f"{len(groups)} groups", "other": "", "n": sum(map(len, tested_samples))}
                row |= methods.test_family(tested_samples)
            else:
                (group, other_group), (first, second) = tested_groups, tested_samples
                row |= {"group": group, "other": other_group, "n": len(first), "other_n": len(second)}
                row["median_difference"] = round(medians[group] - medians[other_group], 10)
                row |= methods.test_pair(first, second)
            tests.append(row)
    return [test | _estimate_required_plants(test, len(tests)) for test in _apply_holm_correction(tests)]


def build_test_table(kind: RecordingKind, rows: Sequence[_TestRow]) -> pd.DataFrame:
    """Return the table `tests` from rows of `run_group_tests` that have the key `metric`."""
    columns = [*_TEST_COLUMNS, *(HazardRatio._fields if kind == "roots" else ())]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(("other_n", "required_n", "additional_n"), "Int64"))


def _iter_tested_groups(groups: Sequence[str]) -> Iterator[Sequence[str]]:
    if len(groups) > 2:
        yield groups
    if len(groups) <= MAX_PAIRWISE_GROUPS:
        yield from combinations(groups, 2)


def _estimate_required_plants(test: _TestRow, test_count: int) -> _TestRow:
    # More plants in the same pots would not resolve a confounded design.
    if test["verdict"] == OUTCOME_CONFOUNDED or not test["other"]:
        return {}
    if not (required_n := compute_required_group_size(test["noncentrality"], test_count)):
        return {}
    additional_n = sum(max(required_n - test[name], 0) for name in ("n", "other_n"))
    return {"required_n": required_n, "additional_n": additional_n}


def _apply_holm_correction(tests: list[_TestRow]) -> Iterator[_TestRow]:
    """Add the adjusted p value and the outcome to each test of one metric."""
    adjusted_p_values, smallest_p_values = (
        compute_holm_p_values(np.array([test[name] for test in tests])) for name in ("p", "smallest_p")
    )
    for test, p, smallest_p in zip(tests, adjusted_p_values, smallest_p_values, strict=True):
        if test["confounding"] == "complete":
            outcome = OUTCOME_CONFOUNDED
        elif p <= SIGNIFICANCE_LEVEL:
            outcome = OUTCOME_SIGNIFICANT
        else:
            outcome = OUTCOME_UNDERPOWERED if smallest_p > SIGNIFICANCE_LEVEL else OUTCOME_NOT_SIGNIFICANT
        yield test | {"p_holm": p, "verdict": outcome}

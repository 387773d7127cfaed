"""Describe a comparison's results. All output is plain text that quotes users' labels, so callers must escape it."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from plantweb.comparison.effect_sizes import POWER
from plantweb.comparison.group_tests import (
    LOG_RANK_TEST_NAME,
    OUTCOME_CONFOUNDED,
    OUTCOME_NOT_SIGNIFICANT,
    OUTCOME_SIGNIFICANT,
    OUTCOME_UNDERPOWERED,
)
from plantweb.comparison.groups import Comparison, format_sample_size
from plantweb.comparison.statistics import SIGNIFICANCE_LEVEL
from plantweb.comparison.traits import GERMINATION_COLUMN, get_trait
from plantweb.formats.number_format import format_number
from plantweb.text import format_noun_count

STATISTICS_METHODS_TEXT = (
    "Each plant gives one value to each metric. Groups are summarised by the median, with a distribution-free interval "
    "from order statistics that has at least 95% coverage, or by the range where there are fewer than six plants. "
    "Groups that differ in one label are compared by the two-sided Mann-Whitney test, and three or more also by the "
    "Kruskal-Wallis test. Tied values share their mean rank, and p values are exact in small samples. They are "
    "adjusted by Holm's method for all tests of one metric, but not for the number of metrics. Where a group comes "
    "from one recording that the others do not share, it is confounded with its pot, and no difference is claimed. "
    "Effect sizes are the Hodges-Lehmann shift with its distribution-free interval, and Cliff's delta with Newcombe's "
    "score interval; intervals are not adjusted. Required group sizes are for 80% power at the observed effect."
)
GERMINATION_METHODS_TEXT = (
    "Germination curves are Kaplan-Meier estimates, in which a seed without a root is censored at its last frame. "
    "Groups are compared by the log-rank test, by permutation up to 60 seeds, with a hazard ratio. The fraction "
    "germinated has a Clopper-Pearson interval."
)
_P_VALUE_EXPLANATION = (
    "p is the chance of a difference this large if the groups were alike. It takes 0.05 or less to call them "
    "different. Among many metrics one can get there by luck, so trust the one that you set out to test."
)
_CLIFFS_DELTA_EXPLANATION = (
    "Cliff's delta runs from -1 to 1: it is 0 if the groups overlap evenly, and -1 or 1 if they do not overlap."
)
_HAZARD_RATIO_EXPLANATION = "A hazard ratio above 1 means that the first group germinates sooner or more often."
_SAMPLE_SIZE_EXPLANATION = (
    "The number of plants needed is a rough guide. It takes the observed difference as the true one, which may be "
    "smaller or none, so plan a new experiment with it instead of adding plants until p is small."
)
# Up to this many tests each get a sentence. Beyond it only the most significant ones do; the table lists all.
_MAX_FINDINGS = 4
_NO_MEDIAN_TEXT = "not reached"  # fewer than half of the seeds have germinated
_MIN_DISPLAYED_P_VALUE = 0.001
_MAX_DISPLAYED_GROUP_SIZE = 1000  # beyond it, the estimate is mostly noise


def describe_test_results(comparison: Comparison, column: str) -> list[str]:
    """Return a paragraph for each test of the metric `column`, or the reason why there is no test."""
    tests = comparison.tests[comparison.tests.metric == column]
    groups = comparison.groups[comparison.groups.metric == column]
    if tests.empty:
        return [_describe_missing_tests(comparison, groups)]
    unit = get_trait(comparison.kind, column).unit
    medians = dict(zip(groups.group, groups["median"], strict=True))
    described_tests = (
        tests
        if len(tests) <= _MAX_FINDINGS
        else tests[tests.verdict == OUTCOME_SIGNIFICANT].nsmallest(_MAX_FINDINGS, "p_holm")
    )
    sentences = [_describe_test_result(test, medians, unit, len(tests)) for test in described_tests.itertuples()]
    if len(described_tests) < len(tests):
        significant_count, not_significant_count, underpowered_count = (
            (tests.verdict == outcome).sum()
            for outcome in (OUTCOME_SIGNIFICANT, OUTCOME_NOT_SIGNIFICANT, OUTCOME_UNDERPOWERED)
        )
        sentences.append(
            f"Of {len(tests)} tests, {significant_count} found a difference, {not_significant_count} found no clear "
            f"one, and {underpowered_count} had too few plants to tell. Each further test raises the bar for all, so "
            "compare only the groups that you need."
        )
        if confounded_count := (tests.verdict == OUTCOME_CONFOUNDED).sum():
            sentences.append(
                f"In {confounded_count} of the {len(tests)} tests, label and pot are confounded: a group comes from "
                "one recording, which the others do not share."
            )
    if undersized_groups := groups.group[(groups.n < 2) & ~groups.group.isin(comparison.untested_groups)].tolist():
        sentences.append(f"Not tested, with fewer than two plants that have a value: {', '.join(undersized_groups)}.")
    return sentences


def explain_statistics(comparison: Comparison, columns: Collection[str]) -> str:
    """Explain the terms that the tests of the metrics `columns` use. Returns "" if no result is quoted."""
    tests = comparison.tests[comparison.tests.metric.isin(columns) & (comparison.tests.verdict != OUTCOME_CONFOUNDED)]
    is_used_by_explanation = {
        _P_VALUE_EXPLANATION: len(tests),
        _CLIFFS_DELTA_EXPLANATION: tests.cliffs_delta.notna().any(),
        _HAZARD_RATIO_EXPLANATION: (tests.test == LOG_RANK_TEST_NAME).any(),
        _SAMPLE_SIZE_EXPLANATION: (tests.required_n.notna() & (tests.verdict != OUTCOME_SIGNIFICANT)).any(),
    }
    return " ".join(text for text, is_used in is_used_by_explanation.items() if is_used)


def describe_exclusion_counts(comparison: Comparison) -> str:
    """Return a sentence with the numbers of plants that `left_out` names, or "" if it is empty."""
    partial_count = comparison.partly_excluded_count
    count_text = f"{comparison.excluded_count + partial_count:,} left out"
    if partial_count:
        count_text += f", {partial_count:,} of them only from" if comparison.excluded_count else " of"
        count_text += " some metrics"
    sentences = [f"Some plants do not count: {count_text}."] if comparison.excluded_count or partial_count else []
    if empty_count := int((comparison.left_out.plant_count == 0).sum()):
        sentences.append(f"Without a measured plant: {format_noun_count(empty_count, 'recording')}.")
    return " ".join(sentences)


def format_group_table(comparison: Comparison, column: str) -> pd.DataFrame:
    """Return each group's sample size, median and interval for the metric `column`, as text."""
    groups = comparison.groups[comparison.groups.metric == column]
    if column == GERMINATION_COLUMN:
        return _format_germination_table(groups)
    rows = [
        (
            group.group,
            format_sample_size(group),
            format_number(group.median),
            _format_range(group.low, group.high) if group.n > 1 else "",
            f"{np.floor(100 * group.coverage):.0f}%" if group.n > 1 else "",
        )
        for group in groups.itertuples()
    ]
    median_heading = get_trait(comparison.kind, column)._replace(label="Median").heading
    table = pd.DataFrame(rows, columns=["Group", "Plants", median_heading, "Interval", "Confidence"])
    return table if (groups.n > 1).any() else table.drop(columns=["Interval", "Confidence"])


def _format_germination_table(groups: pd.DataFrame) -> pd.DataFrame:
    def format_row(group: Any) -> tuple[str, str, str]:
        fraction = f"{group.fraction:.0%} ({100 * group.fraction_low:.0f} to {group.fraction_high:.0%})"
        median = format_number(group.median) or _NO_MEDIAN_TEXT
        time_range = _format_time_range(group.low, group.high)
        return (
            group.group,
            f"{group.germinated_count} of {group.seed_count}: {fraction}" if group.seed_count else "",
            f"{median}{time_range and f' ({time_range})'}" if group.n else "",
        )

    columns = ["Group", "Germinated (95% interval)", "Median time in h (95% interval)"]
    return pd.DataFrame(map(format_row, groups.itertuples()), columns=columns)


def format_tests_table(comparison: Comparison, column: str) -> pd.DataFrame:
    """Return the tests of the metric `column`, as text. Effect sizes are of the first group against the second."""
    unit = get_trait(comparison.kind, column).unit
    tests = list(comparison.tests[comparison.tests.metric == column].itertuples())
    rows = [
        {
            "Groups": _describe_compared_groups(test),
            "Test": test.test,
            "p": _format_p_value(test.p),
            "Adjusted p": _format_p_value(test.p_holm),
            "Result": test.verdict + (", partly confounded" if test.confounding == "partial" else ""),
            **{name.capitalize(): text for name, text in _format_effect_sizes(test, unit).items()},
        }
        for test in tests
    ]
    return (
        pd.DataFrame(rows).fillna("").assign(**{"Plants needed per group": list(map(_format_required_plants, tests))})
    )


def _describe_test_result(test: Any, medians: dict[str, float], unit: str, test_count: int) -> str:
    factor = test.compares
    if test.verdict == OUTCOME_CONFOUNDED:
        return (
            f"{factor.capitalize()} and pot are confounded for {_describe_compared_groups(test)}: a group comes from "
            f"one recording, which the other{'' if test.other else 's'} {'does' if test.other else 'do'} not share, so "
            f"its pot may explain any difference. Record more pots of each {factor}, or mix them in one recording."
        )
    sentence = _describe_outcome(test, medians, unit, test_count)
    if test.confounding == "partial" and test.verdict == OUTCOME_SIGNIFICANT:
        sentence += (
            f" {factor.capitalize()} and pot are partly confounded: many plants share a recording mainly with their "
            "own group, so p overstates the evidence."
        )
    if not test.other:
        return sentence
    if effects := _format_effect_sizes(test, unit):
        effects_text = "; ".join(f"{name} {text}" for name, text in effects.items())
        sentence += f" For “{test.group}” against “{test.other}”: {effects_text}."
    return sentence + _describe_required_plants(test)


def _format_effect_sizes(test: Any, unit: str) -> dict[str, str]:
    """Return each effect size of a row of `Comparison.tests` with its interval, by name."""

    def format_estimate(column: str, unit: str = "", coverage: float = 1.0) -> str:
        value, low, high = (getattr(test, f"{column}{suffix}") for suffix in ("", "_low", "_high"))
        if column != "shift":  # a third digit of a ratio would only be noise
            value, low, high = (float(f"{number:.2g}") for number in (value, low, high))
        percent = min(np.floor(100 * coverage + 1e-6), 100 * (1 - SIGNIFICANCE_LEVEL))
        return f"{format_number(value, unit)} ({percent:.0f}% interval {_format_range(low, high)})"

    if test.test == LOG_RANK_TEST_NAME:
        return {} if np.isnan(test.hazard_ratio) else {"hazard ratio": format_estimate("hazard_ratio")}
    if not test.other:
        return {}
    return {
        "difference": format_estimate("shift", unit, test.shift_coverage),
        "Cliff's delta": format_estimate("cliffs_delta"),
    }


def _format_required_plants(test: Any) -> str:
    """Format the group size that a test needs, or return "" if it has found a difference or has enough plants."""
    if test.verdict == OUTCOME_SIGNIFICANT or pd.isna(test.required_n) or not test.additional_n:
        return ""
    is_too_large = test.required_n > _MAX_DISPLAYED_GROUP_SIZE
    return f"over {_MAX_DISPLAYED_GROUP_SIZE:,}" if is_too_large else f"about {test.required_n:,}"


def _describe_required_plants(test: Any) -> str:
    if not (size_text := _format_required_plants(test)):
        return ""
    addition = f", which is {test.additional_n:,} more in all" if test.required_n <= _MAX_DISPLAYED_GROUP_SIZE else ""
    return f" To find a difference of this size {POWER:.0%} of the time takes {size_text} plants per group{addition}."


def _format_range(low: float, high: float) -> str:
    return f"{format_number(low)} to {format_number(high)}"


def _format_time_range(low: float, high: float) -> str:
    """Format the interval of a median germination time, either bound of which may be unknown."""
    if np.isnan(low):
        return ""
    return f"{format_number(low)} or later" if np.isnan(high) else _format_range(low, high)


def _describe_outcome(test: Any, medians: dict[str, float], unit: str, test_count: int) -> str:
    p_text, groups = _format_p_value(test.p_holm), _describe_compared_groups(test)
    adjustment = f", adjusted for {test_count} tests" if test_count > 1 else ""
    evidence = f"({test.test} test, p {p_text if '<' in p_text else f'= {p_text}'}{adjustment})"
    if test.verdict == OUTCOME_UNDERPOWERED:
        sizes = f"{test.n} and {test.other_n}" if test.other else test.n
        tests_note = f" and {test_count} tests" if test_count > 1 else ""
        limitation = f"with {sizes} plants{tests_note}, p cannot reach {SIGNIFICANCE_LEVEL}"
        return f"Too few plants to tell {groups} apart: {limitation} ({test.test} test, p = {p_text})."
    if test.verdict == OUTCOME_NOT_SIGNIFICANT:
        return f"No clear difference between {groups} {evidence}. That does not show that they are the same."
    if not test.other:
        return f"At least one of {groups} differs from another {evidence}."
    if test.test == LOG_RANK_TEST_NAME:
        relation = "germinates sooner or more often" if test.hazard_ratio > 1 else "germinates later or less often"
    else:
        relation = "is higher" if test.cliffs_delta > 0 else "is lower"
    values = " against ".join(
        format_number(medians[group], unit) or _NO_MEDIAN_TEXT for group in (test.group, test.other)
    )
    return f"“{test.group}” {relation} than “{test.other}”: median {values} {evidence}."


def _describe_compared_groups(test: Any) -> str:
    if test.other:
        return f"“{test.group}” and “{test.other}”"
    return f"the {test.group} of “{test.within}”" if test.within else f"the {test.group}"


def _format_p_value(p: float) -> str:
    """Format `p` with two significant digits, or four if two would round it to the significance level."""
    if p < _MIN_DISPLAYED_P_VALUE:
        return f"< {_MIN_DISPLAYED_P_VALUE}"
    return f"{p:.4g}" if f"{p:.2g}" == str(SIGNIFICANCE_LEVEL) else f"{p:.2g}"


def _describe_missing_tests(comparison: Comparison, groups: pd.DataFrame) -> str:
    labelled = groups[~groups.group.isin(comparison.untested_groups)]
    if labelled.empty:
        return "No test: give each plant a genotype or a treatment, so that there are groups to compare."
    if len(labelled) == 1:
        return "No test: there is only one labelled group."
    if (labelled.n > 1).sum() < 2:
        return "No test: that takes two groups in which two or more plants have a value."
    return "No test: no two groups with enough plants differ in just their genotype or just their treatment."

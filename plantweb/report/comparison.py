"""Render comparison.html, which compares the plants of many recordings by genotype and treatment."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

import pandas as pd

from plantweb.comparison.group_tests import OUTCOME_CONFOUNDED
from plantweb.comparison.groups import Comparison
from plantweb.comparison.traits import GERMINATION_COLUMN, select_leading_traits
from plantweb.formats.column_definitions import get_column_definitions
from plantweb.model.experiments import EXPERIMENT_TITLES
from plantweb.model.tracks import VIEW_DESCRIPTIONS
from plantweb.plots.groups import format_time_course_heading, list_time_course_traits
from plantweb.plots.style import Chart
from plantweb.report.comparison_text import (
    GERMINATION_METHODS_TEXT,
    STATISTICS_METHODS_TEXT,
    describe_exclusion_counts,
    describe_test_results,
    explain_statistics,
    format_group_table,
)
from plantweb.report.html import build_report_table, render_report_template
from plantweb.report.methods_text import MEASUREMENT_METHODS_TEXT, list_cited_references

_METRICS_PER_TABLE = 6  # so that a table of plants fits the page width


def render_comparison_report(
    comparison: Comparison,
    charts: Sequence[Chart],
    filters: Mapping[str, str],
    tracking_descriptions: Sequence[str],
    recordings: pd.DataFrame,
) -> bytes:
    """Render the report as self-contained HTML. Charts that do not answer the experiment, and all tables, are folded.

    `tracking_descriptions` says how each recording was tracked. `recordings` has each one's review state and number of
    corrections.
    """
    kind, columns = comparison.kind, [trait.column for trait in comparison.traits]
    definitions = dict(get_column_definitions(kind, "comparison", columns))
    metrics = {
        trait.label: {
            "definition": definitions.get(trait.column),
            "findings": describe_test_results(comparison, trait.column),
            "groups": build_report_table("", format_group_table(comparison, trait.column), kind),
        }
        for trait in comparison.traits
    }
    leading_course = select_leading_traits(comparison.experiment, list_time_course_traits(comparison))[:1]
    leading_headings = [trait.label for trait in comparison.leading_traits]
    leading_headings += map(format_time_course_heading, leading_course)
    chart_by_heading = {chart.heading: chart for chart in charts}
    leading_charts = [chart_by_heading.pop(heading) for heading in leading_headings if heading in chart_by_heading]
    tables = [build_report_table("Left out", comparison.left_out.drop(columns="recording_id"), kind)]
    warned_plants = comparison.plants.loc[comparison.plants.warnings != "", ["recording", "name", "warnings"]]
    tables.append(build_report_table("Quality warnings", warned_plants, kind))
    for start in range(0, len(columns), _METRICS_PER_TABLE):
        table = comparison.plants[["recording", "name", "group", *columns[start : start + _METRICS_PER_TABLE]]]
        tables.append(build_report_table("Each plant", table, kind))
    tables.append(build_report_table("Review and corrections", recordings, kind))
    return render_report_template(
        "comparison.html",
        _build_methods_paragraphs(comparison, tracking_descriptions),
        title=f"Comparison of {kind}",
        metadata={**_build_metadata(comparison), **filters},
        warnings=_list_warnings(comparison),
        charts=[],
        tables=[],
        leading_charts=leading_charts,
        other_charts=list(chart_by_heading.values()),
        tables_by_heading={heading: list(group) for heading, group in groupby(tables, lambda table: table.heading)},
        metrics=metrics,
        explanation=explain_statistics(comparison, columns),
    )


def build_comparison_metadata_table(
    comparison: Comparison, filters: Mapping[str, str], tracking_descriptions: Sequence[str]
) -> pd.DataFrame:
    """Return the report's metadata, warnings, methods and references as a table of topic and text."""
    methods = _build_methods_paragraphs(comparison, tracking_descriptions)
    rows = [
        *_build_metadata(comparison).items(),
        *filters.items(),
        *(("Bear in mind", text) for text in _list_warnings(comparison)),
    ]
    rows += [("Methods", text) for text in methods] + [
        ("Reference", text) for text in list_cited_references(" ".join(methods))
    ]
    return pd.DataFrame(rows, columns=["topic", "text"])


def _build_metadata(comparison: Comparison) -> dict[str, str]:
    plants = comparison.plants
    metadata = {"Plants": f"{len(plants):,}", "Recordings": f"{plants.recording_id.nunique():,}"}
    metadata["Experiment"] = EXPERIMENT_TITLES[comparison.experiment]
    metadata["Grouped by"] = "genotype and treatment" if comparison.by == "both" else comparison.by
    return metadata | ({"Seen from": VIEW_DESCRIPTIONS[comparison.view]} if comparison.view else {})


def _list_warnings(comparison: Comparison) -> list[str]:
    recordings = comparison.plants.drop_duplicates("recording_id")
    sentences = [] if len(recordings) else ["No plant in this selection can be compared."]
    if unapproved_count := (recordings.review != "approved").sum():
        sentences.append(f"Recordings that no reviewer has approved: {unapproved_count:,} of {len(recordings):,}.")
    if exclusion_counts := describe_exclusion_counts(comparison):
        sentences.append(f"{exclusion_counts} The table “Left out” gives the reasons.")
    for factor in comparison.tests.compares[comparison.tests.verdict == OUTCOME_CONFOUNDED].unique():
        sentences.append(f"{factor.capitalize()} and pot are confounded where a group comes from one recording.")
    return [*sentences, *comparison.notes]


def _build_methods_paragraphs(comparison: Comparison, tracking_descriptions: Sequence[str]) -> list[str]:
    counts = Counter(tracking_descriptions)
    prefix = "For {:,} of the recordings: " if len(counts) > 1 else ""
    tracking_paragraphs = [prefix.format(count) + description for description, count in counts.most_common()]
    paragraphs = [*tracking_paragraphs, MEASUREMENT_METHODS_TEXT[comparison.kind], STATISTICS_METHODS_TEXT]
    return paragraphs + ([GERMINATION_METHODS_TEXT] if GERMINATION_COLUMN in comparison.included_values else [])

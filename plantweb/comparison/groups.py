"""Compare the plants of many recordings by genotype and treatment, as docs/comparison.md defines it.

The plant is the experimental unit: it contributes one value to a median or a test, however many frames, cycles or
laterals it has.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from natsort import natsorted, ns

from plantweb.comparison.exclusions import (
    ExcludedRecording,
    ExclusionList,
    find_duplicate_plants,
    find_duration_mismatches,
    find_incomplete_paths,
    find_view_mismatches,
)
from plantweb.comparison.germination import (
    GerminatedFraction,
    build_germination_sample,
    compute_germinated_fraction,
    shows_germination,
)
from plantweb.comparison.group_tests import (
    GERMINATION_METHODS,
    MAX_PAIRWISE_GROUPS,
    VALUE_METHODS,
    GroupFamily,
    build_test_table,
    run_group_tests,
)
from plantweb.comparison.labels import LabelNormalizer
from plantweb.comparison.phases import find_dispersed_phases, unwrap_acrophases
from plantweb.comparison.statistics import MedianInterval
from plantweb.comparison.traits import (
    BOUNDING_BOX_COLUMNS,
    GERMINATION_COLUMN,
    TRAITS_BY_KIND,
    PlantWarning,
    Trait,
    get_trait,
    list_trait_columns,
    select_common_experiment,
    select_leading_traits,
)
from plantweb.errors import InputError
from plantweb.model.analysis import RecordingKind
from plantweb.model.experiments import Experiment
from plantweb.model.tracks import CameraView

GroupBy = Literal["both", "genotype", "treatment"]
GROUPING_FACTORS = ("genotype", "treatment")
_GROUP_COLUMNS = ["metric", "group", *GROUPING_FACTORS, "n", "missing", *MedianInterval._fields]

type _LabelsByGroup = Mapping[str, Mapping[str, str]]  # each group's labels, by factor


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of `compare_plants`. docs/columns.md defines the tables."""

    kind: RecordingKind
    experiment: Experiment
    plants: pd.DataFrame  # a row per plant
    groups: pd.DataFrame  # a row per metric and group
    tests: pd.DataFrame  # a row per metric and test
    courses: pd.DataFrame  # a row per plant and time
    left_out: pd.DataFrame  # a row per recording or plant, and reason

    included_values: pd.DataFrame  # the metrics of `plants`, with NaN for the values that `left_out` excludes
    partly_excluded_count: int  # the plants of `plants` that `left_out` names
    group_order: tuple[str, ...]  # groups that lack a label come last
    untested_groups: frozenset[str]  # the groups that lack a label
    by: GroupBy
    view: CameraView | None
    filter_options: Mapping[str, list[str]]  # the available genotypes, treatments and views
    notes: tuple[str, ...]  # plain-text sentences that quote users' labels

    @property
    def excluded_count(self) -> int:
        """The number of plants that pass the filters but count in no metric."""
        return int(self.left_out.plant_count[self.left_out.metrics == "all"].sum())

    @property
    def traits(self) -> list[Trait]:
        """The traits for which at least one plant has a value."""
        return [trait for trait in TRAITS_BY_KIND[self.kind] if trait.column in self.included_values]

    @property
    def leading_traits(self) -> list[Trait]:
        """The few of `traits` that answer the question of `experiment`, most important first."""
        return select_leading_traits(self.experiment, self.traits)


def compare_plants(
    kind: RecordingKind,
    plants: pd.DataFrame,
    courses: pd.DataFrame,
    excluded_recordings: Sequence[ExcludedRecording] = (),
    plant_warnings: Sequence[tuple[int, PlantWarning]] = (),
    *,
    genotypes: Collection[str] = (),
    treatments: Collection[str] = (),
    by: GroupBy = "both",
    view: CameraView | None = None,
) -> Comparison:
    """Group, summarize and test plants.

    `plants` holds rows of `build_trait_table`, with the recording's name (`recording`), recording_id, review, sha256
    and longer side (`side_px`). `courses` holds rows of `build_plant_time_courses`, indexed by their plant's index in
    `plants`, which is also the first item of each pair in `plant_warnings`. An empty filter selects all plants, and ""
    selects those without a label. A column of `build_trait_table` that `plants` lacks counts as empty.
    """
    if by not in get_args(GroupBy):
        raise InputError(f"Group by genotype, treatment or both, not by {by!r}.")
    if view not in (None, *get_args(CameraView)):
        raise InputError(f"The view must be side or top, not {view!r}.")
    plants = plants.assign(**{column: np.nan for column in list_trait_columns(kind) if column not in plants})
    exclusions, duplicate_reasons = ExclusionList(plants), find_duplicate_plants(plants)
    duplicate_labels = plants.loc[duplicate_reasons.index, list(GROUPING_FACTORS)].to_dict("records")
    plants = plants.drop(duplicate_reasons.index).drop(columns=["sha256", "side_px", *BOUNDING_BOX_COLUMNS])
    notes, filter_options, is_selected = [], {}, pd.Series(True, plants.index)
    label_filters: dict[str, tuple[LabelNormalizer, set[str]]] = {}
    for factor, selected_labels in zip(GROUPING_FACTORS, (genotypes, treatments), strict=True):
        normalizer = LabelNormalizer(plants[factor].tolist(), plants.recording_id.tolist())
        plants[factor] = plants[factor].map({label: normalizer.normalize(label) for label in plants[factor].unique()})
        filter_options[factor] = natsorted(plants[factor].unique(), alg=ns.IGNORECASE | ns.FLOAT)
        if selected_labels:
            label_filters[factor] = normalizer, set(map(normalizer.normalize, selected_labels))
            is_selected &= plants[factor].isin(label_filters[factor][1])
        notes += [
            f"{_format_quoted_list(variants)} differ only in capitals, spaces or hyphens, "
            f"and count as one {factor}, “{variants[0]}”."
            for variants in normalizer.merged_variants
        ]
        notes += [
            f"{_format_quoted_list(variants)} are in one recording, so they count as different {factor}s. "
            "If they are one, give them one spelling."
            for variants in normalizer.distinct_case_variants
        ]
    plants = plants[is_selected]

    def matches_filters(labels: Mapping[Any, str]) -> bool:
        filters = label_filters.items()
        return all(normalizer.normalize(labels[factor]) in selected for factor, (normalizer, selected) in filters)

    for recording in excluded_recordings:
        if (plant_count := sum(map(matches_filters, recording.plant_labels))) or not recording.plant_labels:
            exclusions.add_recording(recording, plant_count)
    exclusions.add_plants(duplicate_reasons.loc[list(map(matches_filters, duplicate_labels))])
    if kind == "shoots":
        filter_options["view"] = sorted(plants.view.unique())
        view = view or ("top" if (plants.view == "top").mean() > 0.5 else "side")
        plants = plants.drop(exclusions.add_plants(find_view_mismatches(plants, view)))

    factors = [factor for factor in GROUPING_FACTORS if by in (factor, "both") and (plants[factor] != "").any()]
    plants, labels_by_group = _assign_groups(plants, factors)
    plants["warnings"] = _list_warnings(kind, plants.index, plant_warnings, exclusions)
    if warned_count := (plants.warnings != "").sum():
        notes.append(f"Plants with a quality warning, which is listed below: {warned_count} of {len(plants)}.")
    included_values = _select_included_values(kind, plants, exclusions)

    labeled_groups = {
        group: label_by_factor
        for group, label_by_factor in labels_by_group.items()
        if label_by_factor and all(label_by_factor.values())
    }
    families = list(_iter_group_families(labeled_groups, factors))
    notes += _describe_design_limitations(plants, factors, labeled_groups, families)
    groups, tests = _summarize_and_test(kind, plants, included_values, labels_by_group, families)

    courses = courses[courses.index.isin(plants.index)]
    plant_rows = plants.index.get_indexer(courses.index)
    plant_identifiers = plants[["recording", "recording_id", "name", "group"]].iloc[plant_rows].set_axis(plant_rows)
    return Comparison(
        kind=kind,
        experiment=select_common_experiment(kind, plants.experiment.tolist()),
        plants=plants.drop(columns="length_unit").reset_index(drop=True),
        groups=groups,
        tests=tests,
        courses=plant_identifiers.assign(**{name: column.to_numpy() for name, column in courses.items()}),
        left_out=exclusions.build_table(),
        partly_excluded_count=exclusions.partly_excluded_count,
        included_values=included_values.reset_index(drop=True),
        group_order=tuple(labels_by_group),
        untested_groups=frozenset(labels_by_group.keys() - labeled_groups.keys()),
        by=by,
        view=view if kind == "shoots" else None,
        filter_options=filter_options,
        notes=tuple(notes),
    )


def _list_warnings(
    kind: RecordingKind, indices: pd.Index, warnings: Sequence[tuple[int, PlantWarning]], exclusions: ExclusionList
) -> pd.Series:
    """Return the warnings of each plant in `indices` as text, and add the values that they emptied to `exclusions`."""
    messages: dict[int, list[str]] = {index: [] for index in indices}
    for index, warning in warnings:
        if index in messages:
            messages[index].append(warning.message)
            if metrics := ", ".join(get_trait(kind, column).label.lower() for column in warning.emptied_traits):
                exclusions.add_plants(pd.Series({index: warning.message}), metrics)
    return pd.Series([" ".join(plant_messages) for plant_messages in messages.values()], indices, str)


def _assign_groups(plants: pd.DataFrame, factors: Sequence[str]) -> tuple[pd.DataFrame, _LabelsByGroup]:
    """Return `plants` with the column `group`, and each group's labels in display order."""
    keys = [tuple(labels) for labels in plants[factors].to_numpy().tolist()]
    names: dict[tuple[str, ...], str] = {}
    for key in sorted(natsorted(sorted(set(keys)), alg=ns.IGNORECASE | ns.FLOAT), key=lambda key: not all(key)):
        name = " · ".join(label or f"(no {factor})" for label, factor in zip(key, factors, strict=True))
        # A label may itself contain the separator or parentheses, and group names must be unique.
        while name in names.values():
            name += "*"
        names[key] = name or "All plants"
    grouped = plants.copy()
    grouped.insert(grouped.columns.get_loc("treatment") + 1, "group", pd.array([names[key] for key in keys], str))
    return grouped, {name: dict(zip(factors, key, strict=True)) for key, name in names.items()}


def _iter_group_families(labels_by_group: _LabelsByGroup, factors: Sequence[str]) -> Iterator[GroupFamily]:
    for factor in factors:
        groups_by_other_label: dict[str, list[str]] = {}
        for group, label_by_factor in labels_by_group.items():
            groups_by_other_label.setdefault(
                "".join(label for name, label in label_by_factor.items() if name != factor), []
            ).append(group)
        yield from ((factor, within, groups) for within, groups in groups_by_other_label.items() if len(groups) > 1)


def _select_included_values(kind: RecordingKind, plants: pd.DataFrame, exclusions: ExclusionList) -> pd.DataFrame:
    """Return the metrics of `plants` with NaN for the values that do not count, which are added to `exclusions`."""
    values = plants[[trait.column for trait in TRAITS_BY_KIND[kind]]].astype(float)
    values["acrophase_h"] = unwrap_acrophases(plants)
    is_measured = values.notna().any()
    if kind == "roots":
        is_measured[GERMINATION_COLUMN] = shows_germination(plants)
    exclusions.add_unscaled_recordings(plants)
    cumulative_columns = [trait.column for trait in TRAITS_BY_KIND[kind] if trait.is_cumulative]
    values.loc[exclusions.add_plants(find_duration_mismatches(plants), "totals"), cumulative_columns] = np.nan
    values.loc[exclusions.add_plants(find_dispersed_phases(plants), "acrophase"), "acrophase_h"] = np.nan
    if kind == "shoots":
        incomplete_paths = find_incomplete_paths(plants[values.path_length_mm.notna()])
        values.loc[exclusions.add_plants(incomplete_paths, "path length"), "path_length_mm"] = np.nan
    return values.loc[:, is_measured]


def _summarize_and_test(
    kind: RecordingKind,
    plants: pd.DataFrame,
    included_values: pd.DataFrame,
    labels_by_group: _LabelsByGroup,
    families: Sequence[GroupFamily],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables `groups` and `tests`."""
    rows_by_group, groups, tests = plants.groupby("group").indices, [], []
    all_recording_ids = plants.recording_id.to_numpy()
    for metric in included_values:
        methods, values, fractions = VALUE_METHODS, included_values[metric].to_numpy(), {}
        if metric == GERMINATION_COLUMN:
            methods, values = GERMINATION_METHODS, build_germination_sample(plants)
            fractions = _compute_germinated_fractions(plants)
        has_value = np.isfinite(values.reshape(len(plants), -1)).all(axis=1)
        samples, medians, recording_ids = {}, {}, {}
        for group, label_by_factor in labels_by_group.items():
            rows = rows_by_group[group][has_value[rows_by_group[group]]]
            interval = methods.compute_median(values[rows])
            samples[group], medians[group] = values[rows], interval.median
            recording_ids[group] = all_recording_ids[rows].tolist()
            row: dict[str, Any] = {factor: label_by_factor.get(factor, "") for factor in GROUPING_FACTORS}
            row |= {"metric": metric, "group": group, "n": len(rows), "missing": len(rows_by_group[group]) - len(rows)}
            groups.append(row | interval._asdict() | (fractions[group]._asdict() if fractions else {}))
        metric_tests = run_group_tests(methods, samples, medians, recording_ids, families)
        tests += [test | {"metric": metric} for test in metric_tests]
    if kind == "shoots":
        return pd.DataFrame(groups, columns=_GROUP_COLUMNS), build_test_table(kind, tests)
    table = pd.DataFrame(groups, columns=[*_GROUP_COLUMNS, *GerminatedFraction._fields])
    return table.astype({"seed_count": "Int64", "germinated_count": "Int64"}), build_test_table(kind, tests)


def _compute_germinated_fractions(plants: pd.DataFrame) -> dict[str, GerminatedFraction]:
    """Return each group's fraction. It grows with time, so it counts only the seeds that other totals count."""
    is_counted = ~plants.index.isin(find_duration_mismatches(plants).index)
    has_germinated = plants.germinated.eq(True).to_numpy()
    return {
        str(group): compute_germinated_fraction(has_germinated[rows][is_counted[rows]])
        for group, rows in plants.groupby("group").indices.items()
    }


def _describe_design_limitations(
    plants: pd.DataFrame, factors: Sequence[str], labeled_groups: _LabelsByGroup, families: list[GroupFamily]
) -> Iterator[str]:
    for factor in GROUPING_FACTORS:
        if factor in factors and (count := (plants[factor] == "").sum()):
            yield f"Plants without a {factor} are shown but not tested: {count} of {len(plants)}. Label controls too."
        elif factors and factor not in factors and plants[factor].nunique() > 1:
            yield f"These groups pool different {factor}s, which can hide a difference or make one. Group by both."
    if len(labeled_groups) > 1 and not families:
        yield "The groups differ in genotype and treatment at once, so no test can tell which of the two matters."
    if any(len(groups) > MAX_PAIRWISE_GROUPS for *_, groups in families):
        yield f"More than {MAX_PAIRWISE_GROUPS} groups get one overall test. Filter down to fewer to test each pair."


def _format_quoted_list(labels: Sequence[str]) -> str:
    return f"{', '.join(f'“{label}”' for label in labels[:-1])} and “{labels[-1]}”"


def format_sample_size(group: Any) -> str:
    """Format n for a row of `Comparison.groups`, as in "4 of 5", since missing values may be the finding."""
    return f"{group.n} of {group.n + group.missing}" if group.missing else str(group.n)

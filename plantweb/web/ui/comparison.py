"""The comparison of plants across recordings: filters, group charts and tests, time courses, and a table of plants.

Every selection is a query parameter, so a copied link or a return from a recording restores the same comparison.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlencode

import pandas as pd
import streamlit as st

from plantweb.comparison.groups import GROUPING_FACTORS, Comparison
from plantweb.comparison.traits import Trait, select_leading_traits
from plantweb.library.export.group_comparison import DEFAULT_REVIEW_STATES, add_student_names, compute_comparison_digest
from plantweb.library.export.selection import Selection
from plantweb.library.review.approval import REVIEW_STATE_NAMES
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import RecordingKind
from plantweb.plots.groups import build_time_course_chart, build_trait_chart, list_time_course_traits
from plantweb.report.comparison_text import (
    describe_exclusion_counts,
    describe_test_results,
    explain_statistics,
    format_group_table,
    format_tests_table,
)
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_current_user
from plantweb.web.formatting import REVIEW_STATE_LABELS
from plantweb.web.routes.downloads import register_selection_url
from plantweb.web.ui.auto_refresh import enable_auto_refresh
from plantweb.web.ui.charts import show_chart
from plantweb.web.ui.downloads import show_selection_downloads
from plantweb.web.ui.elements import show_html_table, show_paragraphs, show_title
from plantweb.web.ui.navigation import open_app_page, show_next_step_button

_VIEW_LABELS = {"side": "Side", "top": "Above"}
_GROUP_BY_LABELS = {"both": "Both labels", "genotype": "Genotype alone", "treatment": "Treatment alone"}
_EXCLUSION_SCOPE_LABELS = {"all": "", "path length": " (distance travelled only)"}
_MAX_INLINE_EXCLUSIONS = 4  # more are listed in a table
_BIND_TO_QUERY_PARAMS: dict[str, Any] = {"bind": "query-params"}


def get_comparison_return_query() -> list[tuple[str, str]] | None:
    """Return the query parameters of the comparison from which the current recording was opened, if any."""
    return parse_qsl(st.query_params["back"]) if "back" in st.query_params else None


def show_comparison() -> None:
    """Show the comparison of all recordings that the user can access."""
    show_title("Compare groups")
    enable_auto_refresh()
    recordings = get_authorized_library().list_recordings()
    if not recordings:
        st.info(
            "Here the plants of all recordings are compared by genotype and treatment. There are none yet: upload "
            "a recording, give it a scale and a time, and say what each plant is."
        )
        show_next_step_button("Choose a recording", "upload", None)
        return
    filter_container = st.container(key="filters")
    kind = _select_kind(filter_container, recordings)
    recordings = [recording for recording in recordings if recording.setup.kind == kind]
    comparison, filters = _show_filters_and_compare(filter_container, recordings, kind)
    is_reviewer = get_current_user().is_reviewer
    owner_names = {recording.id: recording.student if is_reviewer else "" for recording in recordings}
    named_comparison = add_student_names(comparison, owner_names)
    _show_exclusions(named_comparison.left_out, comparison)
    if comparison.plants.empty:
        if any(filters[name] for name in ("genotypes", "treatments", "states")):
            st.info("No plant matches these filters.")
        else:
            st.info("No plant can be compared yet. That takes a tracked recording with a time.")
            show_next_step_button("Choose a recording", "upload", None)
        return

    filters["states"] = filters["states"] or DEFAULT_REVIEW_STATES
    digest = compute_comparison_digest(comparison)
    selection = Selection([recording.id for recording in recordings], kind, **filters, expected_digest=digest)
    groups_tab, time_course_tab = st.tabs(["Groups", "Over time"], key="show", on_change="rerun", bind="query-params")
    show_tab = _show_groups if groups_tab.open else _show_time_courses
    with groups_tab if groups_tab.open else time_course_tab:
        show_tab(named_comparison, register_selection_url(selection))
    _show_plant_table(comparison, owner_names)
    show_selection_downloads(selection)


def _select_kind(container: Any, recordings: Sequence[Recording]) -> RecordingKind:
    """Let the user choose between shoots and roots, which have no metric in common."""
    counts = Counter(recording.setup.kind for recording in recordings)
    default_kind = counts.most_common(1)[0][0]
    if len(counts) == 1:
        return default_kind
    widget_kwargs = {"default": default_kind, "required": True, "format_func": str.capitalize, "width": "stretch"}
    return container.segmented_control(
        "Plants", ["shoots", "roots"], key="kind", **widget_kwargs, **_BIND_TO_QUERY_PARAMS
    )


def _show_filters_and_compare(
    container: Any, recordings: Sequence[Recording], kind: RecordingKind
) -> tuple[Comparison, dict[str, Any]]:
    """Show the filters, and return the comparison together with the filter arguments that produced it."""
    widget_kwargs: dict[str, Any] = {"select_all": False, **_BIND_TO_QUERY_PARAMS}
    states = container.multiselect(
        "Review",
        REVIEW_STATE_NAMES,
        format_func=REVIEW_STATE_LABELS.__getitem__,
        key="review",
        placeholder="All but returned",
        **widget_kwargs,
    )
    progress_bar = st.empty()

    def show_progress(done: int, total: int) -> None:
        progress_bar.progress(done / total, f"Measuring recording {done + 1:,} of {total:,}. This is needed only once.")

    comparison = get_authorized_library().compare_recordings(recordings, kind, states=states, progress=show_progress)
    progress_bar.empty()
    filter_options, filters = comparison.filter_options, {}
    for factor in GROUPING_FACTORS:
        filters[f"{factor}s"] = len(filter_options[factor]) > 1 and container.multiselect(
            factor.capitalize(),
            filter_options[factor],
            format_func=lambda label, factor=factor: label or f"(no {factor})",
            key=factor,
            placeholder="All",
            **widget_kwargs,
        )
    if all(len(filter_options[factor]) > 1 for factor in GROUPING_FACTORS):
        by = container.selectbox(
            "Group by",
            _GROUP_BY_LABELS,
            format_func=_GROUP_BY_LABELS.__getitem__,
            key="by",
            filter_mode=None,
            **_BIND_TO_QUERY_PARAMS,
        )
        filters["by"] = by != "both" and by
    if len(filter_options.get("view", ())) > 1:
        widget_kwargs = {
            "default": comparison.view,
            "required": True,
            "format_func": _VIEW_LABELS.__getitem__,
            "width": "stretch",
        }
        filters["view"] = container.segmented_control(
            "Filmed from", _VIEW_LABELS, key="view", **widget_kwargs, **_BIND_TO_QUERY_PARAMS
        )
    if filters := {name: value for name, value in filters.items() if value}:
        comparison = get_authorized_library().compare_recordings(recordings, kind, states=states, **filters)
    return comparison, {"genotypes": (), "treatments": (), "states": states} | filters


def _show_exclusions(rows: pd.DataFrame, comparison: Comparison) -> None:
    scopes = [_EXCLUSION_SCOPE_LABELS.get(metrics, f" ({metrics} only)") for metrics in rows.metrics]
    heading = describe_exclusion_counts(comparison)
    plant_names = [
        row.plant or (format_noun_count(row.plant_count, "plant") if row.plant_count else "")
        for row in rows.itertuples()
    ]
    if len(rows) <= _MAX_INLINE_EXCLUSIONS:
        messages = [
            f"Left out{scope}: {plant_name and f'{plant_name} of '}“{row.recording}”. {row.reason}"
            for plant_name, scope, row in zip(plant_names, scopes, rows.itertuples(), strict=True)
        ]
        show_paragraphs([*([heading] if len(rows) > 1 else []), *messages, *comparison.notes], muted=True)
        return
    show_paragraphs(comparison.notes, muted=True)
    with st.expander(heading, expanded=comparison.plants.empty, icon=":material/warning:"):
        reasons = rows.reason + scopes
        table = rows[["recording"]].assign(plant=plant_names, reason=reasons).rename(columns=str.capitalize)
        if (row_index := _select_table_row(table, rows.recording_id, "left-out")) is not None:
            _open_recording_page("upload", rows.recording_id[row_index])


def _show_groups(comparison: Comparison, downloads_url: str) -> None:
    if not (trait := _select_trait("Compare by", comparison.traits, comparison, "metric")):
        return
    chart_column, text_column = st.columns([3, 2], gap="medium")
    with chart_column:
        _open_plant_metrics(comparison, show_chart(build_trait_chart(comparison, trait), downloads_url))
    with text_column:
        show_paragraphs(describe_test_results(comparison, trait.column))
        show_html_table(format_group_table(comparison, trait.column))
    if explanation := explain_statistics(comparison, [trait.column]):
        st.caption(explanation)
    if len(tests := format_tests_table(comparison, trait.column)) > 1:
        with st.expander(f"All {len(tests):,} tests"):
            show_html_table(tests)


def _show_time_courses(comparison: Comparison, downloads_url: str) -> None:
    if trait := _select_trait("Show over time", list_time_course_traits(comparison), comparison, "course"):
        _open_plant_metrics(comparison, show_chart(build_time_course_chart(comparison, trait), downloads_url))


def _select_trait(label: str, traits: Sequence[Trait], comparison: Comparison, key: str) -> Trait | None:
    """Let the user choose one of `traits`. Those that answer the experiment's question come first."""
    if not traits:
        st.caption("These plants are in too few frames for this.")
        return None
    traits_by_label = {trait.label: trait for trait in (*select_leading_traits(comparison.experiment, traits), *traits)}
    selected_label = st.selectbox(label, traits_by_label, key=key, filter_mode=None, width=320, **_BIND_TO_QUERY_PARAMS)
    return traits_by_label[selected_label]


def _show_plant_table(comparison: Comparison, owner_names: Mapping[str, str]) -> None:
    plants = comparison.plants
    st.subheader(format_noun_count(len(plants), "plant"), anchor=False)
    st.caption("Select a row, or a point on the chart, to open that plant's recording.")
    column_headings = {"name": "Plant", "recording": "Recording", "genotype": "Genotype", "treatment": "Treatment"}
    table = (
        plants[list(column_headings)]
        .rename(columns=column_headings)
        .assign(Review=plants.review.map(REVIEW_STATE_LABELS))
    )
    if any(student_names := plants.recording_id.map(owner_names)):
        table.insert(0, "Student", student_names)
    if any(plants.warnings):
        table["Warnings"] = plants.warnings
    column_config = {}
    for trait in (
        Trait("duration_h", "Tracked for", "h", "Totals compare only over the same time."),
        *dict.fromkeys([*comparison.leading_traits, *comparison.traits]),
    ):
        table[trait.heading] = plants[trait.column].astype(float).round(2)
        column_config[trait.heading] = st.column_config.NumberColumn(help=trait.description)
    _open_plant_metrics(comparison, _select_table_row(table, plants.recording_id, "plants", column_config))


def _select_table_row(
    table: pd.DataFrame, recording_ids: Sequence[str], key_prefix: str, column_config: dict[str, Any] | None = None
) -> int | None:
    """Show a table, and return the index of the selected row.

    The widget key depends on the rows' ids, so that a selection never applies to a row that was added since.
    """
    key = f"{key_prefix}-{hashlib.sha256(''.join(recording_ids).encode()).hexdigest()[:12]}"
    event = st.dataframe(
        table,
        key=key,
        on_select="rerun",
        selection_mode="single-row",
        hide_index=True,
        placeholder="",
        column_config=column_config,
    )
    return next(iter(event.selection.rows), None)


def _open_plant_metrics(comparison: Comparison, row_index: int | None) -> None:
    if row_index is not None:
        plant = comparison.plants.iloc[row_index]
        _open_recording_page("metrics", plant.recording_id, plant=plant.plant)


def _open_recording_page(page: str, recording_id: str, **query: object) -> None:
    return_query = urlencode({name: st.query_params.get_all(name) for name in st.query_params}, doseq=True)
    open_app_page(page, get_authorized_library().find_recording(recording_id), back=return_query, **query)

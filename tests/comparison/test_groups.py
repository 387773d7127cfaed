import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb import pipeline
from plantweb.comparison.exclusions import ExcludedRecording
from plantweb.comparison.groups import compare_plants
from plantweb.comparison.traits import (
    BOUNDING_BOX_COLUMNS,
    PlantWarning,
    build_plant_time_courses,
    build_trait_table,
    list_time_course_columns,
    list_trait_columns,
)
from plantweb.errors import InputError
from plantweb.metrics.shoots.summary import measure_shoots
from plantweb.model.analysis import attach_labels
from plantweb.plots.groups import build_group_charts
from plantweb.report.comparison import render_comparison_report
from plantweb.report.comparison_text import (
    describe_exclusion_counts,
    describe_test_results,
    explain_statistics,
    format_group_table,
)
from plantweb.report.html import remove_plotly_script

SPEED, PATH = "mean_speed_mm_h", "path_length_mm"


def make_shoots(genotype, speeds, treatment="", hours=2.0, **columns):
    defaults = {"genotype": genotype, "treatment": treatment, "duration_h": hours}
    return [defaults | {SPEED: speed, PATH: speed * hours} | columns for speed in speeds]


def compare_rows(rows, **options):
    """Compare plants, each from a separate recording by default. Every tip rises at its mean speed."""
    defaults = {"plant": 1, "name": "Shoot 1", "review": "open", "side_px": 1000, "view": "side"} | dict.fromkeys(
        BOUNDING_BOX_COLUMNS, 0
    )
    recording_columns = ("recording", "recording_id", "sha256")
    plants = pd.DataFrame(
        [defaults | dict.fromkeys(recording_columns, f"r{index}") | row for index, row in enumerate(rows)]
    )
    plants = plants.reindex(columns=[*recording_columns, "review", "side_px", *list_trait_columns("shoots")])
    courses = pd.concat([plants.assign(time_h=plants.duration_h * fraction) for fraction in (0, 1)]).sort_index(
        kind="stable"
    )
    courses = courses.assign(up_mm=courses.time_h * courses[SPEED]).reindex(columns=list_time_course_columns("shoots"))
    return compare_plants("shoots", plants, courses, **options)


def select_metric(table, metric=SPEED):
    return table[table.metric == metric]


def test_compare_plants_counts_missing_value_and_tests_two_genotypes():
    result = compare_rows(make_shoots("WT", [5, 6, 7, 9, np.nan]) + make_shoots("pgm", [1, 2, 3, 4]))
    groups, (test,) = select_metric(result.groups), select_metric(result.tests).itertuples()
    assert groups[["group", "n", "missing", "median", "low", "high", "coverage"]].to_numpy().tolist() == [
        ["pgm", 4, 0, 2.5, 1, 4, 0.875],
        ["WT", 4, 1, 6.5, 5, 9, 0.875],
    ]
    assert (test.p, test.p_holm, test.median_difference) == pytest.approx((2 / 70, 2 / 70, -4))
    assert describe_test_results(result, SPEED) == [
        "“pgm” is lower than “WT”: median 2.5 mm/h against 6.5 mm/h (Mann-Whitney test, p = 0.029). "
        "For “pgm” against “WT”: difference \N{MINUS SIGN}4 mm/h (95% interval \N{MINUS SIGN}8 to \N{MINUS SIGN}1); "
        "Cliff's delta \N{MINUS SIGN}1 (95% interval \N{MINUS SIGN}1 to \N{MINUS SIGN}0.17)."
    ]
    table = format_group_table(result, SPEED)
    assert table.iloc[1].tolist() == ["WT", "4 of 5", "6.5", "5 to 9", "87%"] and "Median (mm/h)" in table


@pytest.mark.parametrize(
    ("rows", "expected_text"),
    [
        (make_shoots("a", [1, 2, 3]) + make_shoots("b", [7, 8, 9]), "Too few plants"),
        (make_shoots("a", [1, 3, 5, 7]) + make_shoots("b", [2, 4, 6, 8]), "No clear difference"),
        (make_shoots("a", [1, 2, 3]) + make_shoots("", [7, 8, 9]), "only one labelled group"),
        (make_shoots("", [7, 8, 9]), "give each plant a genotype"),
        (make_shoots("a", [1]) + make_shoots("b", [7, 8, 9]), "two or more plants"),
        (make_shoots("a", [1, 2], "light") + make_shoots("b", [7, 8], "dark"), "differ in just their genotype"),
    ],
)
def test_describe_test_results_explains_inconclusive_comparison(rows, expected_text):
    result = compare_rows(rows)
    assert expected_text in describe_test_results(result, SPEED)[0]
    assert select_metric(result.groups).n.sum() == len(rows)


def test_compare_plants_runs_omnibus_and_adjusted_pairwise_tests():
    tests = select_metric(
        compare_rows(
            make_shoots("a", [1, 2, 3, 4]) + make_shoots("b", [5, 6, 7, 8]) + make_shoots("c", [9, 10, 11, 12])
        ).tests
    )
    assert tests.test.tolist() == ["Kruskal-Wallis", *["Mann-Whitney"] * 3]
    assert tests.p_holm.tolist() == pytest.approx([4 * 6 / 34650, *[3 * 2 / 70] * 3])
    assert tests.verdict.tolist() == ["differ", *["too few plants"] * 3]


def test_describe_test_results_lists_only_significant_of_many_tests():
    rows = [row for line in "abc" for row in make_shoots(line, range(8))] + make_shoots("d", range(10, 18))
    *differences, totals = describe_test_results(compare_rows(rows), SPEED)
    assert len(differences) == 4 and all("adjusted for 7 tests" in sentence for sentence in differences)
    assert totals.startswith("Of 7 tests, 4 found a difference, 3 found no clear one")


def test_compare_plants_runs_only_omnibus_test_for_many_groups():
    result = compare_rows([row for line in range(10) for row in make_shoots(f"line {line + 1}", [line, line + 0.5])])
    assert select_metric(result.tests).test.tolist() == ["Kruskal-Wallis"]
    assert result.group_order[-2:] == ("line 9", "line 10")


def test_compare_plants_tests_factors_separately_unless_pooled():
    rows = [row for line in "ab" for light in ("dark", "lit") for row in make_shoots(line, [1, 2, 3], light)]
    assert select_metric(compare_rows(rows).tests)[["within", "group", "other"]].to_numpy().tolist() == [
        ["dark", "a · dark", "b · dark"],
        ["lit", "a · lit", "b · lit"],
        ["a", "a · dark", "a · lit"],
        ["b", "b · dark", "b · lit"],
    ]
    pooled = compare_rows(rows, by="genotype")
    assert select_metric(pooled.groups).n.tolist() == [6, 6] and "pool different treatments" in pooled.notes[0]
    assert compare_rows(rows, by="genotype", treatments=["LIT"]).notes == ()
    with pytest.raises(InputError, match="colour"):
        compare_rows(rows, by="colour")


def test_compare_plants_merges_label_variants_unless_case_is_significant():
    result = compare_rows(
        make_shoots("Col 0", [1, 2]) + make_shoots("col0", [3]) + make_shoots(" Col  0 ", [4]), genotypes=["COL0"]
    )
    assert result.plants.genotype.tolist() == ["Col 0"] * 4 and "“col0”" in result.notes[0]
    assert len(compare_rows(make_shoots("AA", [1]) + make_shoots("Aa", [2]) + make_shoots("aa", [3])).group_order) == 3
    same_recording = (
        make_shoots("PGM", [1], recording_id="pot")
        + make_shoots("pgm", [2], recording_id="pot")
        + make_shoots("pgm", [3])
    )
    assert select_metric(compare_rows(same_recording).groups).set_index("group").n.to_dict() == {"PGM": 1, "pgm": 2}


def test_compare_plants_merges_hyphen_variants_within_one_recording():
    result = compare_rows(make_shoots("Col-0", [1, 2], recording_id="a") + make_shoots("col 0", [3], recording_id="a"))
    assert result.group_order == ("Col-0",) and "count as one genotype" in result.notes[0]


def test_compare_plants_asks_about_case_variants_within_one_recording():
    result = compare_rows(make_shoots("Wild", [1], recording_id="a") + make_shoots("wild", [3], recording_id="a"))
    assert len(result.group_order) == 2 and "give them one spelling" in result.notes[0]


@pytest.mark.parametrize("labels", [("abi1-1", "abi11"), ("-N", "N"), ("cold -4", "cold 4"), ("+/-", "+/")])
def test_compare_plants_keeps_minus_signs_and_separated_numbers(labels):
    assert len(compare_rows([row for label in labels for row in make_shoots(label, [1])]).group_order) == 2


def test_describe_test_results_says_how_many_more_plants_are_needed():
    result = compare_rows(make_shoots("a", [1, 3, 5, 7]) + make_shoots("b", [4, 6, 8, 9]))
    # Noether: (1.96 + 0.8416)² / (6 (3/16 - 1/2)²) = 13.4
    assert select_metric(result.tests)[["required_n", "additional_n"]].to_numpy().tolist() == [[14, 20]]
    assert "takes about 14 plants per group, which is 20 more in all." in describe_test_results(result, SPEED)[0]
    assert "rough guide" in explain_statistics(result, [SPEED])
    identical = compare_rows(make_shoots("a", [1, 1]) + make_shoots("b", [1, 1]))
    assert "takes" not in describe_test_results(identical, SPEED)[0]


def test_compare_plants_unwraps_daily_acrophases_and_omits_other_phases():
    def make_rhythms(genotype, acrophases_h, period_min=1440):
        return [row for h in acrophases_h for row in make_shoots(genotype, [1], acrophase_h=h, period_min=period_min)]

    rows = make_rhythms("a", [23, 23.5, 0, 0.5, 1]) + make_rhythms("b", [2, 3, 4])
    result = compare_rows(rows + make_rhythms("c", [2, 10, 18]) + make_rhythms("d", [0.5, 0.6], 90))
    groups = select_metric(result.groups, "acrophase_h")
    assert groups.n.tolist() == [5, 3, 0, 0] and groups["median"].tolist()[:2] == pytest.approx([0, 3])
    assert select_metric(result.tests, "acrophase_h")["shift"].tolist() == pytest.approx([-3])
    assert result.left_out.metrics.tolist() == ["acrophase"] * 3


def test_compare_plants_prefers_the_copy_with_a_scale():
    rows = make_shoots("a", [np.nan], sha256="x", length_unit="px") + make_shoots("a", [2], sha256="x")
    assert compare_rows(rows).plants[SPEED].tolist() == [2]


def test_report_leads_with_the_metrics_of_the_experiment_and_folds_the_others():
    columns = {"experiment": "tropism", "max_bend_size_deg": 90, "bend_half_time_min": 30, "period_min": 100}
    result = compare_rows(
        make_shoots("a", [1, 2], **columns) + make_shoots("b", [3, 4, 5], **columns | {"experiment": "growth"})
    )
    page = remove_plotly_script(render_comparison_report(result, build_group_charts(result), {}, [], pd.DataFrame()))
    assert re.findall(r'class="chart"><h2>(.*?)<', page.decode())[:2] == ["Greatest bend", "Half time"]
    assert {"Average speed", "Period", "Each plant"} <= set(re.findall("<summary>(.*?)<", page.decode()))


def test_compare_plants_excludes_cumulative_traits_of_unequal_durations():
    rows = make_shoots("a", [1, 2]) + make_shoots("b", [3], hours=2.08) + make_shoots("b", [4, 5, 6, 7], hours=9)
    result = compare_rows(rows + make_shoots("a", [8], **{PATH: 8.0}))
    assert select_metric(result.groups).n.tolist() == [3, 5]
    assert select_metric(result.groups, PATH)["median"].tolist() == [3, 6.24]
    assert result.left_out.metrics.tolist() == [*["totals"] * 4, "path length"]
    assert result.left_out.reason[0] == "It covers 9 h, and totals are compared over 2 h."
    assert result.plants[PATH].notna().all()


def test_compare_plants_uses_one_view():
    rows = make_shoots("a", [1]) + make_shoots("a", [2, 3], view="top")
    assert (compare_rows(rows).plants[SPEED].tolist(), compare_rows(rows).left_out.recording.tolist()) == (
        [2, 3],
        ["r0"],
    )
    assert compare_rows(rows, view="side").plants[SPEED].tolist() == [1]


def test_compare_plants_excludes_duplicate_plants():
    near, far = dict.fromkeys(BOUNDING_BOX_COLUMNS, 8), dict.fromkeys(BOUNDING_BOX_COLUMNS, 300)
    rows = make_shoots("a", [1], sha256="x") + make_shoots("a", [2], sha256="x", review="approved", **near)
    result = compare_rows(rows + make_shoots("a", [3], sha256="x", **far))
    assert result.plants[SPEED].tolist() == [2, 3]
    assert result.left_out.reason.tolist() == ["The same plant of the same file already counts in “r1”."]


def test_compare_plants_returns_empty_tables_for_unmatched_filter():
    result = compare_rows(make_shoots("a", [1, 2]), genotypes=["b"])
    assert (len(result.plants), len(result.groups), len(result.tests), build_group_charts(result)) == (0, 0, 0, [])
    assert result.filter_options["genotype"] == ["a"]


def test_group_charts_show_every_plant_and_escape_names():
    result = compare_rows(make_shoots("<b>a", [2, 2, 5], recording="<a href='x'>%{x}") + make_shoots("b", [4, np.nan]))
    charts = {chart.heading: chart.figure for chart in build_group_charts(result)}
    plant_traces = [trace for trace in charts["Average speed"]["data"] if "customdata" in trace]
    assert {row: x for trace in plant_traces for row, x in zip(trace["customdata"], trace["x"], strict=True)} == {
        0: 2,
        1: 2,
        2: 5,
        3: 4,
    }
    assert plant_traces[0]["y"][0] != plant_traces[0]["y"][1]
    assert charts["Average speed"]["layout"]["yaxis"]["ticktext"] == ["&lt;b&gt;a<br>n = 3", "b<br>n = 1 of 2"]
    assert "<a " not in str(charts) and "<b>" not in str(charts)
    median = charts["Position upwards over time"]["data"][-1]
    assert (median["x"][-1], median["y"][-1]) == (120, 4)


def test_build_trait_table_has_one_row_per_root_system(build_root_tracking):
    tracking, clip, setup = build_root_tracking(np.arange(0, 101.0, 10))
    analysis = pipeline.analyse(tracking, clip, replace(setup, genotype="WT", trim=(2, 10)))
    (row,) = build_trait_table(analysis).to_dict("records")
    assert (row["name"], row["genotype"], row["duration_h"], row["lateral_count"]) == ("Plant 1", "WT", 100, 3)
    names = ["primary_length_mm", "total_length_mm", "primary_elongation_mm_h", "total_gain_mm_h"]
    assert [row[name] for name in names] == pytest.approx([120, 200, 1, (200 - 45) / 80], rel=0.01)
    assert build_plant_time_courses(analysis).primary_length_mm.tolist() == pytest.approx(
        np.arange(40, 121, 10), rel=0.01
    )


def test_time_course_is_downsampled_retains_oscillation_and_starts_at_zero():
    frame = np.arange(991)
    table = pd.DataFrame({"track": 3, "frame": frame, "time_s": 600 + 60.0 * frame, "y_px": 100 - frame / 99})
    table["x_px"] = 50 + 20 * np.sin(2 * np.pi * frame / 20)  # every tenth frame lies on the midline
    analysis = attach_labels(measure_shoots(table, {}, view="side", mm_per_px=0.5, floor_px=200), {})
    course = build_plant_time_courses(analysis)
    assert len(course) <= 200 and np.ptp(course.across_mm) == pytest.approx(20, rel=0.1)
    assert course[["time_h", "up_mm"]].iloc[[0, -1]].to_numpy().ravel() == pytest.approx([0, 0, 16.5, 5], abs=0.1)
    assert build_trait_table(analysis)[["plant", "duration_h"]].to_numpy().tolist() == [[3, 16.5]]


def test_compare_plants_reports_confounding_in_place_of_a_difference():
    result = compare_rows(
        make_shoots("WT", [5, 6, 7, 9], recording_id="a") + make_shoots("pgm", [1, 2, 3, 4], recording_id="b")
    )
    assert set(result.tests.verdict) == {"confounded"}
    (sentence,) = describe_test_results(result, SPEED)
    assert sentence.startswith("Genotype and pot are confounded for “pgm” and “WT”") and "0.029" not in sentence


def test_confounding_considers_only_plants_with_a_value():
    rows = make_shoots("WT", [5, 6, 7, 9], recording_id="a") + make_shoots("pgm", [1, 2, 3, 4], recording_id="b")
    assert set(compare_rows(rows + make_shoots("WT", [np.nan], recording_id="b")).tests.verdict) == {"confounded"}
    result = compare_rows(rows + make_shoots("WT", [8], recording_id="b"))
    assert select_metric(result.tests)[["verdict", "confounding"]].to_numpy().tolist() == [["differ", "partial"]]
    assert "Genotype and pot are partly confounded" in describe_test_results(result, SPEED)[0]


def test_compare_plants_counts_each_excluded_plant_once_and_within_the_filters():
    rows = make_shoots("a", [1, 2]) + make_shoots("a", [3], hours=9) + make_shoots("a", [4], view="top")
    rows += make_shoots("b", [1, 1], sha256="x")
    labels = [{"genotype": genotype, "treatment": ""} for genotype in ("a", "A ", "b")]
    options = {
        "excluded_recordings": [ExcludedRecording("pot", "id", "No scale.", labels)],
        "plant_warnings": [(2, PlantWarning(1, "Too fast.", ["period_min", "swing_mm"]))],
    }
    result = compare_rows(rows, **options)
    assert (
        describe_exclusion_counts(result) == "Some plants do not count: 6 left out, 1 of them only from some metrics."
    )
    assert result.left_out.set_index("reason").metrics["Too fast."] == "period, swing"
    assert compare_rows(rows, genotypes=["a"], **options).excluded_count == 3


def test_group_charts_explain_a_metric_whose_only_value_is_left_out():
    result = compare_rows(make_shoots("WT", [5, 6]) + make_shoots("pgm", [7], hours=9.0, bend_size_deg=40))
    assert result.included_values.bend_size_deg.isna().all()
    (chart,) = (chart for chart in build_group_charts(result) if chart.heading == "Bend")
    assert not chart.figure["data"] and "value is left out" in chart.caption

from dataclasses import replace

import numpy as np
import pytest

from plantweb import pipeline
from plantweb.model.analysis import attach_labels
from plantweb.model.tracks import Point
from plantweb.plots.root_experiments import plot_germination

HOURS = np.arange(0, 60, 5.0)


def draw_radicle(plant, emergence_h, min_length_px=0, **columns):
    """Return a root that grows 8 px/h from `emergence_h`, and is detected above `min_length_px`."""
    lengths = 8 * (HOURS - emergence_h)
    lines = {frame: np.array([0, 1j * length]) for frame, length in enumerate(lengths) if length > min_length_px}
    return {"plant": plant, "diameter_px": 5, "lines": lines, **columns}


def test_seeds_table_has_a_row_for_every_seed(measure_drawn_roots):
    roots = [draw_radicle(1, 12), draw_radicle(1, 31, root_class="seminal"), draw_radicle(3, -4), draw_radicle(4, 53)]
    seeds = measure_drawn_roots(HOURS, roots, seed_ids=[1, 2, 3, 4]).seeds
    assert seeds.plant.tolist() == [1, 2, 3, 4]
    assert seeds.germinated.tolist() == [True, False, True, True]
    assert seeds.germination_h.tolist() == pytest.approx([15, np.nan, np.nan, 55], nan_ok=True)
    assert seeds.germination_low_h.tolist() == pytest.approx([10, np.nan, np.nan, 50], nan_ok=True)
    assert (seeds.observed_h == 55).all()
    assert "Not germinated" in seeds.notes[1] and "first frame" in seeds.notes[2]


@pytest.mark.parametrize(("status", "expected_h"), [("tracked", 15), ("manual", 20)])
def test_radicle_that_the_tracker_missed_is_dated_one_scan_earlier(measure_drawn_roots, status, expected_h):
    analysis = measure_drawn_roots(HOURS, [draw_radicle(1, 12, min_length_px=40, status=status)])
    assert analysis.summary.emergence_h[0] == 20
    assert analysis.seeds.germination_h[0] == expected_h


def test_root_that_appears_fully_grown_gives_a_warning_and_no_time(measure_drawn_roots):
    analysis = measure_drawn_roots(HOURS, [draw_radicle(1, 2, min_length_px=300)])
    assert analysis.seeds.germination_h.isna().all() and "already long" in analysis.seeds.notes[0]
    assert [(finding.is_warning, finding.tracks) for finding in analysis.findings] == [(True, (1,))]


def test_source_without_a_root_keeps_its_labels(build_root_tracking):
    tracking, clip, setup = build_root_tracking(np.arange(0, 101, 20.0))
    tracking = replace(tracking, sources=(*tracking.sources, Point(800, 100)))
    analysis = pipeline.analyse(tracking, clip, replace(setup, genotype="WT"))
    assert analysis.seeds.germinated.tolist() == [True, False]
    assert analysis.labels[["name", "genotype"]].to_numpy().tolist() == [["Plant 1", "WT"], ["Plant 2", "WT"]]
    assert set(analysis.plants.plant) == {1}


def test_germination_chart_counts_ungerminated_and_early_seeds(measure_drawn_roots):
    roots = [draw_radicle(1, 12), draw_radicle(3, -4), draw_radicle(4, 53), draw_radicle(5, 2, min_length_px=300)]
    analysis = attach_labels(measure_drawn_roots(HOURS, roots, seed_ids=[2]), {}, "WT")
    (trace,) = plot_germination(analysis)["data"]
    percentages = dict(zip(trace["x"], trace["y"], strict=True))
    assert trace["name"] == "WT (n = 4)"
    assert [percentages[hour] for hour in (0, 10, 15, 50, 55)] == [25, 25, 50, 50, 75]

"""Metrics and corrections of a root system whose laterals have laterals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb import pipeline
from plantweb.corrections import Reclass, Remove, Reparent
from plantweb.errors import InputError

SECOND_ORDER, THIRD_ORDER = 6, 7


@pytest.fixture
def analyze_corrections(build_root_tracking):
    """Lateral 3 runs right from (500, 300). Root 6 leaves it downward at x = 560, and root 7 leaves that at y = 350."""
    tracking, clip, setup = build_root_tracking(np.arange(80, 101, 5.0))
    rows, points = [], []
    for track, parent, base, step in ((SECOND_ORDER, 3, 560 + 300j, 20j), (THIRD_ORDER, SECOND_ORDER, 560 + 350j, 10)):
        for frame in range(clip.frames):
            tip = base + step * (frame + 3)
            points += [(track, frame, point.real, point.imag) for point in (base, tip)]
            rows.append((*points[-1], "lateral", parent, abs(tip - base), 0.9, "tracked", 1))
    table, curves = (
        pd.concat([part, pd.DataFrame(added, columns=part.columns)], ignore_index=True)
        for part, added in ((tracking.table, rows), (tracking.curves, points))
    )
    tracking = replace(tracking, table=table, curves=curves)
    return lambda *corrections: pipeline.analyse(tracking, clip, setup, corrections)


def test_higher_order_laterals_are_measured_against_their_own_parent(analyze_corrections):
    analysis = analyze_corrections()
    roots = analysis.summary.set_index("track").loc[[SECOND_ORDER, THIRD_ORDER]]
    assert roots.position_along_parent_mm.tolist() == [6, 5]
    assert roots.insertion_angle_to_parent_deg.tolist() == [90, 90]
    plant = analysis.plants.iloc[-1]
    assert (plant.lateral_count, plant.lateral_length_mm) == (5, pytest.approx(15 + 12.5 + 7.5 + 14 + 7))
    assert (plant.branched_zone_mm, plant.laterals_on_branched_zone_per_cm) == (30, pytest.approx(1))


def test_reclass_extends_third_order_lateral_along_all_ancestors(analyze_corrections):
    roots = analyze_corrections(Reclass(THIRD_ORDER, "seminal")).summary.set_index("track")
    assert roots.length_mm[THIRD_ORDER] == pytest.approx(20 + 6 + 5 + 7)


def test_remove_retains_hierarchy_below_removed_lateral(analyze_corrections):
    parents = analyze_corrections(Remove(3)).summary.set_index("track").parent
    assert pd.isna(parents[SECOND_ORDER]) and parents[THIRD_ORDER] == SECOND_ORDER


def test_reparent_rejects_indirect_descendant(analyze_corrections):
    with pytest.raises(InputError, match="its own laterals"):
        analyze_corrections(Reparent(3, THIRD_ORDER))

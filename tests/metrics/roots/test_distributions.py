import numpy as np
import pytest


def draw_root(start, end, diameter_px, frames=(0,), **columns):
    return {"lines": dict.fromkeys(frames, np.array([start, end])), "diameter_px": diameter_px, **columns}


# At 10 px/mm: a primary of 100 mm, a lateral of 50 mm that leaves it at a depth of 20 mm, and a lateral of that one.
ROOTS = [
    draw_root(100j, 1100j, 12),
    draw_root(300j, 400 + 600j, 4, root_class="lateral", parent=1),
    draw_root(200 + 450j, 200 + 550j, 3, root_class="lateral", parent=2),
]


def test_orders_volumes_and_surface_areas_match_the_cylinders(measure_drawn_roots):
    analysis = measure_drawn_roots([0], ROOTS)
    volumes, areas = np.pi * np.array([[36, 2, 0.225], [120, 20, 3]])
    assert analysis.summary.root_order.tolist() == [0, 1, 2]
    assert analysis.summary.volume_mm3.tolist() == pytest.approx(volumes, rel=1e-3)
    assert analysis.summary.surface_area_mm2.tolist() == pytest.approx(areas, rel=1e-3)
    totals = analysis.plants[["volume_mm3", "surface_area_mm2"]].iloc[0].tolist()
    assert totals == pytest.approx([volumes.sum(), areas.sum()], rel=1e-3)


def test_lateral_in_a_parent_cycle_has_no_order(measure_drawn_roots):
    roots = [ROOTS[0], ROOTS[1] | {"parent": 3}, ROOTS[2]]
    assert measure_drawn_roots([0], roots).summary.root_order.isna().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("mm_per_px", "unit", "expected"), [(0.1, "mm", {0.2: 60, 1: 100}), (None, "px", {2: 100, 4: 500, 8: 1000})]
)
def test_diameter_classes_hold_each_root_once(measure_drawn_roots, mm_per_px, unit, expected):
    classes = measure_drawn_roots([0], ROOTS, mm_per_px).diameter_classes.set_index(f"diameter_from_{unit}")
    assert classes[f"length_{unit}"][classes.root_count > 0].to_dict() == pytest.approx(expected)
    assert classes.root_count.sum() == 3 and len(classes) == 7


def test_depth_bands_match_the_drawn_widths_and_lengths(measure_drawn_roots):
    bands = measure_drawn_roots([0], ROOTS).depth_bands
    assert bands.depth_from_mm.tolist() == list(range(0, 100, 5))
    expected_widths = [0] * 4 + [40 / 6 * step for step in range(1, 7)] + [0] * 10
    assert bands.width_mm.tolist() == pytest.approx(expected_widths, rel=0.01)
    assert bands.length_mm[[0, 4, 7]].tolist() == pytest.approx([5, 5 + 50 / 6, 10 + 50 / 6], rel=0.01)
    assert bands.length_mm.sum() == pytest.approx(160, rel=1e-3)


def test_missing_diameter_empties_volume_and_classes_but_not_widths(measure_drawn_roots):
    analysis = measure_drawn_roots([0], [ROOTS[0], ROOTS[1] | {"diameter_px": np.nan}])
    assert analysis.summary.volume_mm3.isna().tolist() == [False, True]
    assert analysis.plants[["volume_mm3", "surface_area_mm2"]].isna().all(axis=None)
    assert analysis.diameter_classes.empty and len(analysis.depth_bands) == 20


def test_lost_root_empties_later_volumes_and_dates_the_distributions(measure_drawn_roots):
    roots = [
        draw_root(0, 1000j, 10, range(4)),
        draw_root(200j, 500 + 200j, 4, range(2), root_class="lateral", parent=1),
    ]
    analysis = measure_drawn_roots([0, 1, 2, 3], roots)
    assert analysis.plants.volume_mm3.isna().tolist() == [False, False, True, True]
    assert {*analysis.diameter_classes.frame, *analysis.depth_bands.frame} == {1}
    assert analysis.diameter_classes.length_mm.sum() == 150

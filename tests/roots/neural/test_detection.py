"""These images come from a different renderer than the network's training data."""

import cv2
import numpy as np
import pytest

from plantweb.errors import InputError
from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.geometry.transforms import to_xy_array
from plantweb.media import open_frames
from plantweb.model.tracks import Point
from plantweb.networks.roots.constants import TIP_CHANNEL
from plantweb.roots.neural.inference import RootSegmenter, load_root_network
from plantweb.roots.neural.sources import DetectedSource, confirm_sources
from plantweb.roots.preprocessing.scan_reader import ScanReader
from plantweb.roots.snapping import find_visible_part, trace_between_points
from plantweb.roots.source_detection import detect_root_sources
from plantweb.roots.tracker import run_root_tracker

SOURCE = 250 + 60j


def make_bezier_curve(start, control, end):
    fractions = np.linspace(0, 1, 200)
    return (1 - fractions) ** 2 * start + 2 * fractions * (1 - fractions) * control + fractions**2 * end


MAIN = make_bezier_curve(SOURCE, 235 + 300j, 260 + 560j)
# The last two cross.
LATERALS = [
    make_bezier_curve(MAIN[index], MAIN[index] + control, MAIN[index] + end)
    for index, control, end in [
        (45, -70 + 10j, -130 + 60j),
        (120, -40 + 5j, -80 + 40j),
        (50, 60 + 20j, 100 + 170j),
        (85, 80 + 5j, 160 + 15j),
    ]
]
TAPROOT = [(MAIN, 7), *((line, 4) for line in LATERALS)]
FAN = [
    (make_bezier_curve(SOURCE, SOURCE + end.real * 0.8 + 120j, SOURCE + end), 6)
    for end in (-170 + 300j, -50 + 440j, 60 + 380j, 180 + 320j)
]


def render_image(roots, *, hairs=False, zoom=1, shape=(640, 500)):
    rng = np.random.default_rng(1)
    supersampled = np.full((4 * shape[0], 4 * shape[1]), 80, np.uint8)
    for line, _ in roots if hairs else ():
        for index in rng.integers(170, size=round(compute_complex_arc_lengths(line)[-1])):
            hair = np.sign(line[index + 1] - line[index]) * 1j * rng.normal(0, 7) * np.exp(0.2j * rng.normal())
            cv2.line(supersampled, *to_xy_array(4 * (line[index] + np.array([0, hair]))).astype(int).tolist(), 130, 2)
    for x, y in rng.integers(2000, size=(40, 2)).tolist():
        cv2.circle(supersampled, (x, y), 7, 150, -1)
    for line, width in roots:
        cv2.polylines(
            supersampled, [to_xy_array(4 * line + 1.5 + 1.5j).round().astype(np.int32)], False, 190, 4 * width
        )
    gray = cv2.GaussianBlur(
        cv2.resize(supersampled, None, fx=zoom / 4, fy=zoom / 4, interpolation=cv2.INTER_AREA), (0, 0), 0.8
    )
    return (gray + rng.normal(0, 3, gray.shape) + np.linspace(-20, 20, gray.shape[1])).astype(np.uint8)


def match_root_rows(table, roots, zoom=1):
    """Return the row of each drawn root, and assert that all other rows (such as hair tufts) are doubtful."""
    distances = np.abs((table.x_px + 1j * table.y_px).to_numpy() / zoom - np.array([[line[-1]] for line, _ in roots]))
    assert distances.min(1).max() < 8
    rows = table.iloc[distances.argmin(1)]
    assert (table.drop(rows.index).status == "doubtful").all()
    assert (rows.status == "doubtful").sum() <= 1
    return rows


@pytest.mark.parametrize(("has_dark_roots", "hairs", "zoom"), [(False, False, 1), (True, True, 1), (False, True, 3)])
def test_taproot_is_traced_through_crossing(make_frames, has_dark_roots, hairs, zoom):
    gray = render_image(TAPROOT, hairs=hairs, zoom=zoom)
    table = run_root_tracker(
        make_frames([~gray if has_dark_roots else gray]), sources=[Point(250 * zoom, 60 * zoom)]
    ).table
    rows = match_root_rows(table, TAPROOT, zoom)
    assert hairs or len(table) == len(rows)
    assert rows.root_class.tolist() == ["primary"] + 4 * ["lateral"]
    assert (rows.parent[1:] == rows.track.iloc[0]).all()
    np.testing.assert_allclose(
        rows.length_px / zoom, [compute_complex_arc_lengths(line)[-1] for line, _ in TAPROOT], rtol=0.08
    )
    np.testing.assert_allclose(rows.diameter_px / zoom, [width for _, width in TAPROOT], rtol=0.3)


def test_root_fan_is_classified_as_seminal_without_sources(make_frames):
    table = run_root_tracker(make_frames([render_image(FAN, hairs=True)])).table
    tufts = (table.root_class == "lateral") & (table.length_px < 20)  # the hairs are drawn up to this long
    assert (table.status[tufts] == "tracked").sum() <= 1
    rows = match_root_rows(table[~tufts], FAN)
    assert rows.root_class.tolist() == ["seminal", "primary", "seminal", "seminal"]


def test_detect_root_sources_finds_seed_and_ignores_shoot_and_post(make_frames):
    gray = np.pad(render_image(FAN), [(150, 0), (200, 200)], "edge")
    cv2.polylines(
        gray, [to_xy_array(make_bezier_curve(450 + 180j, 440 + 90j, 480 + 20j)).astype(np.int32)], False, 200, 8
    )
    cv2.ellipse(gray, (450, 185), (14, 26), 0, 0, 360, 180, -1)
    gray[:, 780:786] = 200
    (source,) = detect_root_sources(make_frames([gray]))
    assert abs(complex(source.x, source.y) - (450 + 210j)) < 25


def test_confirm_sources_retains_plants_of_first_scan():
    first_image = cv2.cvtColor(render_image([(MAIN[:110], 7)]), cv2.COLOR_GRAY2RGB)
    cv2.ellipse(first_image, (250, 50), (9, 13), 0, 0, 360, (200, 200, 200), -1)
    first_maps = RootSegmenter(load_root_network(), first_image).segment_all()
    below_leaves, fork, crossing = (
        DetectedSource(position / 2, length, np.empty(0))
        for position, length in ((MAIN[60], 200), (MAIN[90], 80), (440 + 90j, 60))
    )
    assert confirm_sources([below_leaves, fork, crossing], first_maps) == pytest.approx([SOURCE / 2], abs=8)
    hidden_plant = crossing._replace(length=150)
    assert confirm_sources([below_leaves, hidden_plant], first_maps)[1] == hidden_plant.position


def test_detect_root_sources_finds_seed_that_germinates_late(make_frames):
    seed_image = render_image([])
    cv2.ellipse(seed_image, (250, 50), (9, 13), 0, 0, 360, 200, -1)
    grown_image = np.maximum(render_image(TAPROOT), seed_image)
    (source,) = detect_root_sources(make_frames([seed_image] * 5 + [grown_image]))
    assert abs(complex(source.x, source.y) - SOURCE) < 25


def test_primary_that_leaves_image_keeps_laterals(make_frames):
    table = run_root_tracker(make_frames([render_image(TAPROOT)[:500]]), sources=[Point(250, 60)]).table
    assert table.root_class.tolist() == ["primary"] + 4 * ["lateral"]
    assert table.y_px.iloc[0] > 470


def test_sparse_series_is_linked(make_frames):
    images = [
        render_image([(MAIN[:point_count], 7), (LATERALS[0][:point_count], 4)]) for point_count in (150, 175, 200)
    ]
    table = run_root_tracker(make_frames(images), sources=[Point(250, 60)]).table
    assert table.groupby("root_class").frame.agg(list).to_dict() == {"primary": [0, 1, 2], "lateral": [0, 1, 2]}


def test_distinct_lateral_new_in_last_image_is_tracked(make_frames):
    images = [render_image([(MAIN[:point_count], 7)]) for point_count in (140, 155, 170, 185)] + [
        render_image(TAPROOT[:2])
    ]
    table = run_root_tracker(make_frames(images), sources=[Point(250, 60)]).table
    assert table.status.tolist() == 6 * ["tracked"]


@pytest.mark.xfail(strict=True, reason="The network shows no tip where a root ends inside a bundle of two.")
def test_tip_adjacent_to_another_root_is_detected_with_own_base(make_frames):
    host = make_bezier_curve(MAIN[60], MAIN[60] + 80 + 10j, MAIN[60] + 185 + 40j)
    fractions = np.linspace(0, 1, 130)
    adjacent_root = host[:130] + 2.5j + (MAIN[75] - MAIN[60]) * (1 - fractions / 0.7).clip(0) ** 2
    roots = [(MAIN, 7), (host, 4), (adjacent_root, 4)]
    table = run_root_tracker(make_frames([render_image(roots)]), sources=[Point(250, 60)]).table.sort_values(
        "length_px", ascending=False
    )
    assert (table.x_px + 1j * table.y_px).tolist() == pytest.approx([line[-1] for line, _ in roots], abs=10)
    assert table.length_px.tolist() == pytest.approx(
        [compute_complex_arc_lengths(line)[-1] for line, _ in roots], rel=0.1
    )


def test_kinks_and_leaves_are_not_detected_as_tips(make_frames):
    corners = MAIN[50] + np.array([0, 30 + 4j, 26 + 40j, 60 + 60j, 55 + 120j])
    roots = [(MAIN, 5), (np.interp(np.linspace(0, 4, 200), range(5), corners), 4)]
    gray = render_image(roots)
    for side in (-1, 1):
        cv2.line(gray, (250, 58), (250 + 30 * side, 64), 250, 5)
        cv2.ellipse(gray, (250 + 48 * side, 68), (22, 7), 12 * side, 0, 360, 250, -1)
    table = run_root_tracker(make_frames([gray]), sources=[Point(250, 60)]).table
    assert len(match_root_rows(table, roots)) == len(table)


def test_image_without_roots_gives_empty_table(make_frames):
    assert run_root_tracker(make_frames([render_image([])]), sources=[Point(250, 60)]).table.empty


def test_inference_runs_only_where_roots_reach():
    image = cv2.cvtColor(np.pad(render_image(TAPROOT), [(0, 1400), (0, 1500)], "edge"), cv2.COLOR_GRAY2RGB)
    areas, network = [], load_root_network()
    segmenter = RootSegmenter(lambda window: areas.append(window[0, 0].size) or network(window), image)
    maps = segmenter.segment_around(np.array([SOURCE / 2]), MAIN / 2)
    assert sum(areas) < image.size / 3 / 4
    assert maps.sample(TIP_CHANNEL, MAIN[-1] / 2) > 0.5


def track_image(make_frames, image, source=SOURCE, **options):
    return run_root_tracker(make_frames([image]), sources=[Point(source.real, source.imag)], **options)


def test_lateral_of_lateral_has_lateral_as_parent(make_frames):
    lateral = make_bezier_curve(MAIN[50], MAIN[50] + 120 + 10j, MAIN[50] + 220 + 120j)
    roots = [(MAIN, 7), (lateral, 5), (make_bezier_curve(lateral[80], lateral[80] - 15 + 40j, lateral[80] + 100j), 3)]
    rows = match_root_rows(track_image(make_frames, render_image(roots)).table, roots)
    assert rows.parent[1:].tolist() == rows.track[:2].tolist()
    assert rows.length_px.iloc[2] == pytest.approx(compute_complex_arc_lengths(roots[2][0])[-1], rel=0.1)


def test_roots_that_spread_in_all_directions_are_traced(make_frames):
    center = 250 + 320j
    roots = [
        (make_bezier_curve(center, center + 90 * heading * (1 + 0.25j), center + 200 * heading), 5)
        for heading in (1, -1j, -1)
    ]
    gray = cv2.ellipse(render_image(roots), (250, 342), (13, 24), 0, 0, 360, 215, -1)
    rows = match_root_rows(track_image(make_frames, gray, center).table, roots)
    assert sorted(rows.root_class) == ["primary", "seminal", "seminal"]


def test_plant_type_dicot_leaves_no_seminal_root(make_frames):
    table = track_image(make_frames, render_image(FAN), plant_type="dicot").table
    assert sorted(match_root_rows(table, FAN).root_class) == ["lateral"] * 3 + ["primary"]


@pytest.mark.parametrize(("polarity", "x_px"), [("bright", 260), ("dark", 150)])
def test_polarity_selects_among_bright_and_dark_lines(make_frames, polarity, x_px):
    dark_root = make_bezier_curve(SOURCE, 120 + 200j, 150 + 560j)
    gray = cv2.polylines(
        render_image([(make_bezier_curve(SOURCE, 380 + 200j, 260 + 560j), 6)]) + 40,
        [to_xy_array(dark_root).astype(np.int32)],
        False,
        20,
        5,
    )
    assert track_image(make_frames, gray, polarity=polarity).table.x_px.tolist() == pytest.approx([x_px], abs=8)


def test_grid_and_writing_are_not_traced(make_frames):
    gray = render_image(TAPROOT)
    gray[110::140], gray[:, 60::140] = 200, 200
    cv2.putText(gray, "Col-0 7", (275, 480), 0, 1.2, 200, 2)
    table = track_image(make_frames, gray).table
    assert len(match_root_rows(table, TAPROOT)) == len(table)


def test_seed_that_has_not_germinated_has_no_root(make_frames):
    gray = cv2.ellipse(render_image(TAPROOT), (60, 50), (10, 16), 0, 0, 360, 200, -1)
    tracking = run_root_tracker(make_frames([gray]), sources=[Point(60, 64), Point(250, 60)])
    assert set(tracking.table.plant) == {2}


def test_thick_primary_is_traced_with_thin_laterals(make_frames):
    roots = [(2 * MAIN, 36), *((2 * line, 4) for line in LATERALS)]
    table = track_image(make_frames, render_image(roots, shape=(1280, 1000)), 2 * SOURCE).table
    primary = table[table.root_class == "primary"].iloc[0]
    assert primary.length_px == pytest.approx(compute_complex_arc_lengths(2 * MAIN)[-1], rel=0.06)
    assert len(match_root_rows(table[table.root_class != "primary"], roots[1:])) == 4


def test_faint_16_bit_image_is_traced(tmp_path):
    counts = 600 + (render_image(TAPROOT).astype(np.uint16) // 2) ** 2 // 40
    counts[5, 5] = 12000  # a cosmic ray
    cv2.imwrite(str(tmp_path / "glow.png"), counts)
    match_root_rows(run_root_tracker(open_frames(tmp_path / "glow.png"), sources=[Point(250, 60)]).table, TAPROOT)


def test_plant_that_is_laid_out_anew_keeps_its_primary_and_is_reported(make_frames):
    lines = (
        MAIN[:150],
        make_bezier_curve(90 + 90j, 200 + 300j, 80 + 520j),
        make_bezier_curve(400 + 40j, 330 + 330j, 420 + 590j),
    )
    images = [
        cv2.circle(render_image([(line, 7)]), to_xy_array(line[0] - 12j).astype(int).tolist(), 16, 220, -1)
        for line in lines
    ]
    tracking = run_root_tracker(make_frames(images), sources=[Point(250, 60)])
    assert tracking.table.track.tolist() == [1, 1, 1]
    assert (tracking.table.x_px + 1j * tracking.table.y_px).tolist() == pytest.approx(
        [line[-1] for line in lines], abs=8
    )
    assert [finding.check for finding in tracking.findings] == ["registration"]


def test_defocused_scan_costs_that_scan_only(make_frames):
    images = [render_image([(line[:count], width) for line, width in TAPROOT]) for count in (155, 170, 185, 200)]
    images[2] = cv2.GaussianBlur(images[2], (0, 0), 14)
    table = run_root_tracker(make_frames(images), sources=[Point(250, 60)]).table.dropna(subset="x_px")
    assert (
        match_root_rows(table[table.frame == 3], TAPROOT).track.tolist()
        == match_root_rows(table[table.frame == 1], [(line[:170], width) for line, width in TAPROOT]).track.tolist()
    )


def test_scale_is_measured_before_defocused_last_scan(make_frames):
    sharp = render_image(TAPROOT)
    frames = make_frames([sharp] * 5 + [cv2.GaussianBlur(sharp, (0, 0), 8)])
    assert ScanReader(frames, lambda frame: frame.rgb(), set()).find_last_sharp_index() == 4
    assert ScanReader(make_frames([sharp] * 6), lambda frame: frame.rgb(), set()).find_last_sharp_index() == 5


def test_trace_between_points_follows_root_through_crossing(make_frames):
    frame, line = make_frames([render_image(TAPROOT)])[0], LATERALS[2]
    path = trace_between_points(frame, (500, 640), line[0], line[-1] + 2, 4)
    assert np.abs(path[:, None] - line).min(1).max() < 4
    with pytest.raises(InputError, match="No root joins"):
        trace_between_points(frame, (500, 640), line[0], 60 + 600j, 4)


def test_find_visible_part_cuts_curve_at_tip(make_frames):
    frame = make_frames([render_image([(MAIN[:120], 6)])])[0]
    assert abs(find_visible_part(frame, (500, 640), MAIN + 3, 6)[-1] - MAIN[119]) < 6
    assert not len(find_visible_part(frame, (500, 640), LATERALS[1][30:], 6))

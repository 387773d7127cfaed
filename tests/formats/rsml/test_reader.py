import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from plantweb.errors import InputError
from plantweb.evaluation.rsml_tips import extract_single_frame_tips, extract_time_series_tips
from plantweb.formats.rsml.reader import read_rsml
from plantweb.formats.rsml.writer import serialize_rsml

HOURS = np.arange(0, 101, 2.0)
DETERMINISTIC = settings(derandomize=True, database=None, deadline=None, max_examples=60)

nodes = st.tuples(st.floats(-1e5, 1e5), st.floats(-1e5, 1e5), st.integers(0, 9))
polylines = st.lists(nodes, min_size=2, max_size=4)
plants = st.lists(st.tuples(polylines, st.lists(polylines, max_size=2)), min_size=1, max_size=2)
numbers = st.sampled_from(["0", "1", "2,5", "-3", "1e308", "1e9", "nan", "", " 4 ", "x", "&#0;"])
points = st.builds('<point coord_x="{}" y="{}" coord_t="{}"/>'.format, numbers, numbers, numbers)
tags = st.sampled_from(["root", "plant", "geometry", "polyline", "functions", "a:root"])
trees = st.recursive(
    st.lists(points | st.just('<point x="1" y="2"/>'), max_size=3).map(
        lambda parts: f"<root><geometry><polyline>{''.join(parts)}</polyline></geometry></root>"
    ),
    lambda inner: st.builds(lambda tag, parts: f"<{tag}>{''.join(parts)}</{tag}>", tags, st.lists(inner, max_size=3)),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("rsml") / "roots.rsml"


def make_root_xml(polyline, laterals=()):
    point_xml = "".join(f'<point x="{x}" y="{y}"/>' for x, y, _ in polyline)
    sample_xml = "".join(f"<sample>{frame}</sample>" for frame in sorted(frame for *_, frame in polyline))
    function_xml = f'<functions><function name="frame">{sample_xml}</function></functions>'
    lateral_xml = "".join(map(make_root_xml, laterals))
    return f"<root><geometry><polyline>{point_xml}</polyline></geometry>{function_xml}{lateral_xml}</root>"


@DETERMINISTIC
@given(plants, st.sampled_from(["", ' xmlns="urn:rsml"']), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_read_rsml_returns_points_hierarchy_and_tip_per_frame(path, main_roots, namespace, encoding):
    path.write_text(
        f"<rsml{namespace}><scene>{''.join(make_root_xml(*main) for main in main_roots)}</scene></rsml>", encoding
    )
    written = [
        (polyline, bool(index)) for main, laterals in main_roots for index, polyline in enumerate([main, *laterals])
    ]
    roots = read_rsml(path).roots
    assert [(root.points.tolist(), root.is_lateral) for root in roots] == [
        ([[x, y] for x, y, _ in polyline], is_lateral) for polyline, is_lateral in written
    ]
    last_frame = max(frame for polyline, _ in written for *_, frame in polyline)
    expected = [
        [track, frame, *polyline[node_count - 1][:2]]
        for track, (polyline, _) in enumerate(written, 1)
        for frame in range(last_frame + 1)
        if (node_count := sum(node[2] <= frame for node in polyline)) > 1
    ]
    assert extract_time_series_tips(roots).iloc[:, :4].to_numpy().tolist() == expected


@settings(DETERMINISTIC, max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(1, 30), min_size=2, max_size=5), st.text(max_size=9))
def test_serialize_rsml_round_trips_tips(path, build_root_analysis, intervals_h, name):
    analysis = build_root_analysis(np.cumsum(intervals_h))
    path.write_bytes(serialize_rsml(analysis, name, None, None))
    columns = ["frame", "x_px", "y_px"]
    actual, expected = (
        table.sort_values(columns)[columns]
        for table in (extract_time_series_tips(read_rsml(path).roots), analysis.tracks)
    )
    np.testing.assert_allclose(actual, expected, atol=0.5)


@DETERMINISTIC
@given(trees.map("<rsml>{}</rsml>".format).map(str.encode), st.integers(0, 600), st.binary(max_size=2))
@example(b"<rsml>" + b"<root>" * 5000 + b"</root>" * 5000 + b"</rsml>", 0, b"")
def test_read_rsml_returns_valid_tips_or_raises_input_error(path, content, offset, inserted):
    path.write_bytes(content[:offset] + inserted + content[offset:])
    try:
        roots = read_rsml(path).roots
        has_frames = any(root.frames is not None for root in roots)
        tips = extract_time_series_tips(roots) if has_frames else extract_single_frame_tips([(0, roots)])
    except InputError:
        return
    assert (tips.frame >= 0).all() and not np.isinf(tips.x_px.astype(float) ** 2).any()


@pytest.mark.parametrize(
    ("software", "diameter_unit", "expected_px"),
    [("other", "mm", 20), ("other", "pixel", 2), ("smartroot", "cm", 2), ("other", "furlong", np.nan)],
)
def test_read_rsml_returns_ancestors_plants_diameters_and_image_name(path, software, diameter_unit, expected_px):
    line = '<geometry><polyline><point x="0" y="0"/><point x="0" y="9"/></polyline></geometry>'
    diameters = '<functions><function name="diameter"><sample>1</sample><sample>3</sample></function></functions>'
    definition = f"<property-definition><label>diameter</label><unit>{diameter_unit}</unit></property-definition>"
    path.write_text(
        f"<rsml><metadata><unit>cm</unit><resolution>100</resolution><software>{software}</software>"
        f"<property-definitions>{definition}</property-definitions><image><label>day 3</label></image></metadata>"
        f"<scene><plant><root>{line}{diameters}<root><root>{line}<root>{line}</root></root></root></root></plant>"
        f"<plant><root>{line}</root><root>{line}</root></plant></scene></rsml>"
    )
    tracing = read_rsml(path)
    hierarchy = [(root.plant_index, root.parent_index) for root in tracing.roots]
    assert hierarchy == [(0, None), (0, 0), (0, 1), (1, None), (1, None)] and tracing.image_name == "day 3"
    assert tracing.roots[0].diameter_px == pytest.approx(expected_px, nan_ok=True)

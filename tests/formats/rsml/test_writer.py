import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from plantweb import pipeline
from plantweb.formats.rsml.writer import serialize_rsml
from plantweb.pipeline.analyze import serialize_recording_rsml

HOURS = np.arange(0, 101, 2.0)
HOURS_PER_UNIT = {"h": 1, "min": 1 / 60, "s": 1 / 3600}


def export_document(tracking, clip, setup):
    return ElementTree.fromstring(serialize_recording_rsml(pipeline.analyse(tracking, clip, setup), clip, setup))


def get_points(root):
    return np.array([[float(point.get(axis)) for axis in "xy"] for point in root.find("geometry/polyline")])


def get_function_unit(document, label):
    return document.findtext(f"metadata/property-definitions/property-definition[label='{label}']/unit")


def compute_archidart_growth(document):
    """Return mm per time unit by date and root, as archiDART's `rsmlToTable` defines it for a single plant.

    A segment's date is the time of its end node, rounded up. The interval is that to the plant's previous date.
    """
    segments = []
    for root in document.iter("root"):
        times = [float(sample.get("value")) for sample in root.find("functions/function[@name='time']")]
        lengths = np.hypot(*np.diff(get_points(root), axis=0).T) / float(document.findtext("metadata/resolution"))
        segments.append(pd.DataFrame({"root": int(root.get("id")), "date": np.ceil(times[1:]), "length": lengths}))
    gains = pd.concat(segments).pivot_table("length", "date", "root", "sum")
    return gains.div(gains.index.to_series().diff(), axis=0)


@pytest.mark.parametrize(
    ("hours", "expected_unit"),
    [
        (np.arange(0, 144, 6.0), "h"),
        (np.array([0, 24.002, 47.998, 72.01]), "h"),
        (np.array([0, 24.53, 47.2, 73.6, 97.4]), "min"),
        (np.arange(30) / 3, "min"),
        (np.arange(8) / 40, "s"),
    ],
)
def test_rsml_gives_archidart_one_date_per_scan_and_true_growth_rates(build_root_tracking, hours, expected_unit):
    document = export_document(*build_root_tracking(hours))
    assert get_function_unit(document, "time") == expected_unit
    growth, unit_h = compute_archidart_growth(document), HOURS_PER_UNIT[expected_unit]
    assert growth.index.tolist() == np.round(hours / unit_h).tolist()
    np.testing.assert_allclose(growth[1].iloc[1:] / unit_h, 1, rtol=0.01)


def test_rsml_spreads_growth_over_scans_in_which_root_is_lost(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    table = tracking.table
    table.loc[(table.track == 1) & table.frame.between(20, 22), "status"] = "lost"
    np.testing.assert_allclose(compute_archidart_growth(export_document(tracking, clip, setup))[1].iloc[1:], 1, 0.01)


def test_rsml_has_date_of_scan_without_growth(build_root_tracking):
    tracking, clip, setup = build_root_tracking(np.array([0, 4, 4, 8.0]))
    document = export_document(tracking, replace(clip, times_s=(0, 3600, 7200, 10800)), setup)
    np.testing.assert_allclose(compute_archidart_growth(document)[1].iloc[1:], [4, 0, 4], atol=0.01)


@pytest.mark.parametrize(("mm_per_px", "unit", "expected"), [(0.1, "mm", 0.6), (None, "pixel", 6)])
def test_rsml_diameter_is_in_declared_unit(build_root_tracking, mm_per_px, unit, expected):
    tracking, clip, setup = build_root_tracking(HOURS)
    tracking.table["diameter_px"] = 6.0
    document = export_document(
        tracking, clip, replace(setup, calibration=replace(setup.calibration, mm_per_px=mm_per_px))
    )
    assert get_function_unit(document, "diameter") == unit
    assert {float(node.get("value")) for node in document.findall(".//function[@name='diameter']/sample")} == {expected}


def test_rsml_lies_on_last_image_and_names_it(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS[:-1], bump_px=40)
    table = tracking.table
    table.loc[(table.track == 3) & (table.frame == 49), "status"] = "lost"
    clip = replace(clip, names=tuple(f"<{frame}>.png" for frame in range(clip.frames)))
    document = export_document(tracking, clip, setup)
    assert document.findtext("metadata/image/name") == "<49>.png"
    assert get_points(document.find(".//root[@id='1']"))[[0, -1]].tolist() == [[540, 100], [540, 1280]]
    assert get_points(document.find(".//root[@id='3']"))[0].tolist() == [540, 300]
    flipped = export_document(replace(tracking, turned=(49,)), clip, setup)
    assert get_points(flipped.find(".//root[@id='1']"))[0].tolist() == [540, 1399 - 100]
    trimmed = export_document(tracking, clip, replace(setup, trim=(0, 40)))
    assert trimmed.findtext("metadata/image/name") == "<40>.png"
    assert get_points(trimmed.find(".//root[@id='1']"))[0].tolist() == [500, 100]


def test_rsml_nests_laterals_of_laterals(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    table = tracking.table
    table["parent"] = table.track.map({3: 1, 4: 5, 5: 3})
    path = "scene/plant/root[@id='1']/root[@id='3']/"
    assert export_document(tracking, clip, setup).find(f"{path}root[@id='5']/root[@id='4']") is not None
    table.loc[table.track == 5, "status"] = "lost"
    assert export_document(tracking, clip, setup).find(f"{path}root[@id='4']") is not None


def test_serialize_rsml_nests_laterals_and_timestamps_every_node(build_root_analysis):
    document = ElementTree.fromstring(serialize_rsml(build_root_analysis(HOURS, bump_px=40), "a<b>\x00&", None, None))
    metadata = {child.tag: child.text for child in document.find("metadata")}
    assert list(metadata)[:7] == ["version", "unit", "resolution", "last-modified", "software", "user", "file-key"]
    assert [metadata[tag] for tag in ("unit", "resolution", "file-key")] == ["mm", "10", "a<b> &"]
    primary, seminal = document.findall("scene/plant/root")
    assert [child.tag for child in primary] == ["geometry", "functions", "root", "root", "root"]
    assert seminal.attrib == {"id": "2", "label": "seminal"}
    for root in document.iter("root"):
        points = root.findall("geometry/polyline/point")
        assert all(re.fullmatch(r"-?\d+\.\d+", point.get(axis)) for point in points for axis in "xy")
        assert [len(function) for function in root.find("functions")] == [len(points)] * 2
    depths = np.array([float(point.get("y")) for point in primary.find("geometry/polyline")])
    hours = [float(sample.get("value")) for sample in primary.find("functions/function[@name='time']")]
    assert hours == (2 * np.ceil((depths - 300) / 20)).clip(0).tolist()


def test_serialize_rsml_retains_roots_in_parent_cycle(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    tracking.table["parent"] = tracking.table.track.map({3: 4, 4: 3, 5: 5})
    content = serialize_rsml(pipeline.analyse(tracking, clip, setup), "roots", None, None)
    assert len(list(ElementTree.fromstring(content).iter("root"))) == 5

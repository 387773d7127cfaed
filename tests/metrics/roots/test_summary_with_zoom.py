from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import plantweb
from plantweb import pipeline
from plantweb.corrections import Move
from plantweb.errors import InputError
from plantweb.pipeline.analyze import serialize_recording_rsml

HOURS = np.arange(0, 101, 10.0)
ZOOMS = 1 + HOURS / 400


@pytest.fixture
def unzoomed_and_zoomed(build_root_tracking):
    unzoomed, clip, setup = build_root_tracking(HOURS)
    unzoomed.table["diameter_px"] = 6.0
    table, curves = unzoomed.table.copy(), unzoomed.curves.copy()
    for rows in (table, curves):
        sizes = rows.filter(like="_px")
        rows[sizes.columns] = sizes.mul(ZOOMS[rows.frame], axis=0)
    return (
        unzoomed,
        replace(unzoomed, table=table, curves=curves, camera=unzoomed.camera / ZOOMS[:, None, None]),
        clip,
        setup,
    )


def test_root_metrics_are_invariant_to_zoom(unzoomed_and_zoomed):
    *trackings, clip, setup = unzoomed_and_zoomed
    unzoomed, zoomed = (pipeline.analyse(tracking, clip, setup) for tracking in trackings)
    for name in ("summary", "courses", "plants"):
        pd.testing.assert_frame_equal(getattr(zoomed, name), getattr(unzoomed, name), atol=1e-3)
    last = zoomed.tracks.query("track == 1").iloc[-1]
    assert [last.length_px, last.steady_length_px, last.length_mm] == [1500, 1200, 120]
    assert [last.diameter_px, last.steady_diameter_px, last.diameter_mm] == [7.5, 6, 0.6]
    rsml = ElementTree.fromstring(serialize_recording_rsml(zoomed, clip, setup))
    assert {float(sample.get("value")) for sample in rsml.findall(".//function[@name='diameter']/sample")} == {0.6}
    assert float(rsml.findtext("metadata/resolution")) == pytest.approx(12.5, rel=1e-3)


def test_move_under_zoom_is_measured_in_steady_pixels(unzoomed_and_zoomed):
    _, zoomed, clip, setup = unzoomed_and_zoomed
    analysis = pipeline.analyse(zoomed, replace(clip, height=1800), setup, [Move(1, 10, 625, 1625 + 125)])
    assert analysis.summary.length_mm[0] == pytest.approx(130)


def test_measure_prefers_steady_lengths(unzoomed_and_zoomed):
    _, zoomed, clip, setup = unzoomed_and_zoomed
    tracks = pipeline.analyse(zoomed, clip, setup).tracks
    assert plantweb.measure(tracks).summary.length_mm[0] == 120
    assert plantweb.measure(tracks.drop(columns="steady_length_px")).summary.length_mm[0] == 150
    tracks.loc[3, "steady_length_px"] = np.nan
    with pytest.raises(InputError, match="has no steady_length_px"):
        plantweb.measure(tracks)

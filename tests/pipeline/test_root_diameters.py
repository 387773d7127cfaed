from xml.etree import ElementTree

import numpy as np
import pytest

from plantweb import pipeline
from plantweb.pipeline.analyze import serialize_recording_rsml


def test_root_diameter_appears_in_tracks_summary_and_rsml(build_root_tracking):
    tracking, clip, setup = build_root_tracking(np.arange(51))
    tracking.table["diameter_px"] = 8.0 - tracking.table.track
    analysis = pipeline.analyse(tracking, clip, setup)
    assert analysis.summary.diameter_mm.tolist() == pytest.approx((8 - analysis.summary.track) / 10)
    assert analysis.tracks.query("track == 2").diameter_mm.dropna().unique().tolist() == [0.6]
    for root in ElementTree.fromstring(serialize_recording_rsml(analysis, clip, setup)).iter("root"):
        samples = [float(sample.get("value")) for sample in root.find("functions/function[@name='diameter']")]
        assert samples == [(8 - int(root.get("id"))) / 10] * len(root.findall("geometry/polyline/point"))

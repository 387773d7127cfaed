import numpy as np
import pandas as pd
import pytest

from plantweb import InputError, evaluate
from plantweb.evaluation.rsml_tips import extract_time_series_tips
from plantweb.formats.rsml.reader import read_rsml
from plantweb.formats.rsml.writer import serialize_rsml

UNDATED_RSML = """<?xml version='1.0' encoding='UTF-8'?>
<rsml xmlns:po='urn:example'><metadata><unit>inch</unit><last-modified>today</last-modified></metadata>
<scene><plant><root ID='a' po:accession='x'>
  <geometry><polyline><point x='10' y='0'/><point x='10' y='90.5'/></polyline></geometry>
  <annotations><annotation><point x='1' y='1'/></annotation></annotations>
  <root><geometry><polyline><point x='10' y='20'/><point x='40' y='30'/></polyline></geometry></root>
  <root><geometry><polyline/></geometry></root>
</root></plant></scene></rsml>"""
DATED_RSML = """<rsml><scene><plant><root><geometry><polyline>
  <point coord_t="0" coord_x="5" coord_y="0"/><point coord_t="1" coord_x="5" coord_y="10"/>
  <point coord_t="1.5" coord_x="5" coord_y="15"/><point coord_t="2" coord_x="5" coord_y="20"/>
  <point coord_t="3" coord_x="5" coord_y="30"/></polyline></geometry>
  <root><geometry><polyline><point coord_t="2" coord_x="5" coord_y="8"/><point coord_t="3" coord_x="9" coord_y="8"/>
  </polyline></geometry></root></root></plant></scene></rsml>"""
TRACKS = pd.DataFrame(
    [(1, 0, 10, 50, "primary"), (1, 1, 10, 90, "primary"), (2, 1, 40, 30, "lateral")],
    columns=["track", "frame", "x_px", "y_px", "root_class"],
)


@pytest.fixture
def write_rsml(tmp_path):
    def save(content, name="tracing.rsml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        UNDATED_RSML,
        "\ufeff" + UNDATED_RSML,
        "\n  " + UNDATED_RSML.replace("90.5", "90,5"),
        UNDATED_RSML.replace("UTF-8", "UTF-16").encode("utf-16"),
        UNDATED_RSML.replace("<rsml ", "<rsml xmlns='urn:other' ").replace("<point x", "<Point X"),
        UNDATED_RSML.replace("polyline", "rootnavspline"),
    ],
)
def test_read_rsml_accepts_variants_of_other_programs(write_rsml, content):
    roots = [(root.is_lateral, root.points[-1].tolist(), root.frames) for root in read_rsml(write_rsml(content)).roots]
    assert roots == [(False, [10, 90.5], None), (True, [40, 30], None)]


def test_extract_time_series_tips_returns_tips_per_scan(write_rsml):
    assert extract_time_series_tips(read_rsml(write_rsml(DATED_RSML)).roots).to_numpy().tolist() == [
        [1, 0, 5, 10, "main"],
        [1, 1, 5, 20, "main"],
        [1, 2, 5, 30, "main"],
        [2, 2, 9, 8, "lateral"],
    ]


def test_evaluate_requires_frame_for_undated_tracing_of_series(write_rsml):
    with pytest.raises(InputError, match="give the frame that it shows, 0 to 1"):
        evaluate(TRACKS, write_rsml(UNDATED_RSML), tolerance_px=2)
    evaluation = evaluate(TRACKS[TRACKS.frame == 1], write_rsml(UNDATED_RSML), tolerance_px=2)
    assert evaluation.frames == (1,)
    assert evaluation.scores.set_index("root_class").mota.to_dict() == {"all": 1, "main": 1, "lateral": 1}
    assert evaluate(TRACKS, write_rsml(UNDATED_RSML), tolerance_px=2, frame=0).scores.misses[0] == 2


def test_evaluate_reads_one_tracing_per_scan_without_identities(write_rsml):
    write_rsml(UNDATED_RSML, "day10.rsml")
    directory = write_rsml(UNDATED_RSML.replace("90.5", "50"), "day9.rsml").parent
    row = evaluate(TRACKS, directory, tolerance_px=2).scores.iloc[0]
    assert [row.matches, row.misses] == [3, 1] and pd.isna(row.idf1)
    write_rsml(UNDATED_RSML, "day11.rsml")
    with pytest.raises(InputError, match="named after no scan"):
        evaluate(TRACKS, directory, tolerance_px=2)


def test_exported_rsml_reproduces_tracks(write_rsml, build_root_analysis):
    analysis = build_root_analysis(np.arange(0, 103, 4.0), bump_px=40)
    row = evaluate(
        analysis.tracks, write_rsml(serialize_rsml(analysis, "roots", None, None)), tolerance_px=0.5
    ).scores.iloc[0]
    assert [row.mota, row.idf1, row.true_tips] == [1, 1, len(analysis.tracks)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not whole XML"),
        (UNDATED_RSML[:-30], "not whole XML"),
        (UNDATED_RSML.replace("UTF-8", "unheard-of"), "not whole XML"),
        ("<svg/>", "not RSML"),
        ("<rsml/>", "no tip"),
        (UNDATED_RSML.replace("90.5", "NaN"), "not all numbers"),
        (DATED_RSML.replace('coord_t="3"', 'coord_t="1e12"'), "limit of 200,000 frames"),
        ('<!DOCTYPE rsml [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><rsml>&b;</rsml>', "entities"),
        ('<!DOCTYPE rsml [<!ENTITY a SYSTEM "beside.txt">]><rsml>&a;</rsml>', "entities"),
    ],
)
def test_invalid_rsml_error_names_cause(write_rsml, content, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(TRACKS, write_rsml(content), tolerance_px=2)

import json
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from plantweb import pipeline
from plantweb.corrections import Label
from plantweb.media.encoding import encode_jpeg
from plantweb.plots.roots import ROOT_CLASS_COLORS
from plantweb.report import root_charts
from plantweb.report.headlines import build_headlines
from plantweb.report.recording import render_recording_report
from plantweb.report.summary_text import list_plant_notes

HOURS = np.arange(0, 101, 2.0)


def test_root_system_headlines_have_expected_labels_and_values(build_root_analysis):
    values = {headline.label: headline.value for headline in build_headlines(build_root_analysis(HOURS), 1)}
    assert values == {
        **{"Total root length": "200 mm", "Primary root": "120 mm", "Growth of the primary": "1 mm/h"},
        **{"Number of seminal roots": "1", "Number of laterals": "3", "First lateral after": "42 h"},
        **{"Density of laterals": "1 per cm", "Depth": "120 mm", "Width": "37.5 mm"},
    }


def test_single_image_has_no_time_charts_and_a_note(build_root_analysis):
    analysis = build_root_analysis(np.array([100.0]))
    charts = root_charts(analysis)
    assert [chart.heading for chart in charts] == ["Root system", "Width by depth"]
    assert [trace.name for trace in go.Figure(charts[0].figure).data] == ["Lateral", "Seminal", "Primary"]
    assert "Growth takes a series" in list_plant_notes(analysis, 1)[0]


def test_root_charts_are_valid_and_points_have_frame_numbers(build_root_analysis):
    charts = root_charts(build_root_analysis(HOURS, bump_px=40))
    figures = {chart.heading: go.Figure(json.loads(json.dumps(chart.figure, allow_nan=False))) for chart in charts}
    for heading in ("Length by class", "Length of each root", "Number of laterals", "Lateral emergence"):
        for trace in figures[heading].data:
            assert all(x is None or x == 2 * frame for x, frame in zip(trace.x, trace.customdata, strict=True))
    assert figures["Lateral emergence"].data[0].y == (20, 30, 50)
    primary = next(trace for trace in figures["Paths of the tips"].data if trace.name == "Primary")
    assert set(primary.x) == {500} and primary.y == tuple(300 + 20 * frame for frame in primary.customdata)
    # The eight age colors are contiguous along the primary root.
    depths_by_color = [
        [y for y, root in zip(trace.y, trace.text, strict=True) if root == "1"]
        for trace in figures["Root system"].data[:8]
    ]
    assert [depths[0] for depths in depths_by_color] + [1300] == [100] + [depths[-1] for depths in depths_by_color]


def test_primary_length_chart_has_one_named_line_per_plant(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    second_table = tracking.table.assign(plant=2, length_px=tracking.table.length_px / 2)
    table, curves = (
        pd.concat([first, second.assign(track=second.track + 5)], ignore_index=True)
        for first, second in ((tracking.table, second_table), (tracking.curves, tracking.curves))
    )
    analysis = pipeline.analyse(replace(tracking, table=table, curves=curves), clip, setup, [Label(2, "<a>pgm")])
    (chart,) = (chart for chart in root_charts(analysis) if chart.heading == "Primary length")
    first, second = go.Figure(chart.figure).data
    assert [(line.name, line.showlegend) for line in (first, second)] == [("Plant 1", True), ("&lt;a&gt;pgm", True)]
    assert first.x == tuple(HOURS) and first.y == tuple(20 + HOURS) and second.y == tuple(10 + HOURS / 2)


def test_root_class_colors_are_distinct_under_color_blindness(chromium):
    swatches = "".join(f'<div style="height: 10px; background: {color}"></div>' for color in ROOT_CLASS_COLORS.values())
    with chromium.new_page(viewport={"width": 10, "height": 30}) as page:
        page.set_content(f'<body style="margin: 0">{swatches}')
        session = page.context.new_cdp_session(page)
        for kind in ("deuteranopia", "protanopia", "tritanopia"):
            session.send("Emulation.setEmulatedVisionDeficiency", {"type": kind})
            pixels = cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_COLOR)[5::10, 5:6]
            lab = cv2.cvtColor(np.float32(pixels / 255), cv2.COLOR_BGR2Lab)[:, 0]
            assert np.linalg.norm(lab - np.roll(lab, 1, axis=0), axis=1).min() > 30, kind


def test_root_charts_align_roots_with_last_scan(build_root_analysis):
    trace = root_charts(build_root_analysis(HOURS[:-1], bump_px=40), b"jpeg", (1000, 1400))[0].figure["data"][0]
    assert (trace["x"][0], trace["y"][0]) == (540, 100)


def test_root_charts_limit_traces_and_points(build_root_tracking):
    tracking, clip, setup = build_root_tracking(np.linspace(0, 100, 147))
    table, curves = (
        pd.concat([part.assign(track=part.track + 5 * copy) for copy in range(60)])
        for part in (tracking.table, tracking.curves)
    )
    for chart in root_charts(pipeline.analyse(replace(tracking, table=table, curves=curves), clip, setup)):
        assert len(chart.figure["data"]) < 10 and sum(len(trace["x"]) for trace in chart.figure["data"]) < 12_000


def test_root_report_renders_offline_on_phone_and_escapes_file_names(chromium, build_root_tracking, tmp_path):
    tracking, clip, setup = build_root_tracking(HOURS)
    clip = replace(clip, names=tuple(f"<img src=x>{frame}.png" for frame in range(clip.frames)))
    analysis = pipeline.analyse(replace(tracking, unreadable=(7,)), clip, setup)
    path = tmp_path / "report.html"
    jpeg = encode_jpeg(np.zeros((140, 100, 3), np.uint8))
    path.write_bytes(render_recording_report(analysis, tracking, clip, setup, lambda frame: jpeg))
    errors = []
    with chromium.new_page(viewport={"width": 360, "height": 700}, offline=True) as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        assert "Unreadable, and left out: <img src=x>7.png." in page.inner_text("body")
        assert page.locator(".js-plotly-plot:has(.js-line, .point)").count() == len(root_charts(analysis)) == 9
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not errors


def test_root_headlines_are_dated_at_last_scan_that_supports_them(build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    table = tracking.table
    table.loc[(table.track == 1) & (table.frame > 45), "status"] = "lost"
    headlines = build_headlines(pipeline.analyse(tracking, clip, setup), 1)
    values = {headline.label: (headline.value, headline.span) for headline in headlines}
    assert values["Total root length"] == ("178 mm", "at 3 d 18 h (frame 45)")
    assert values["Primary root"] == ("110 mm", "at 3 d 18 h (frame 45)")
    assert values["Growth of the primary"] == ("1 mm/h", "from 0 s to 3 d 18 h")
    assert values["Number of laterals"] == ("3", "at 4 d 4 h (frame 50)")

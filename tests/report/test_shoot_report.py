from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

from plantweb import measure
from plantweb.media.encoding import encode_jpeg
from plantweb.plots.shoots import plot_position, plot_trajectory, shoot_charts
from plantweb.report.headlines import build_headlines
from plantweb.report.recording import render_analysis_report
from plantweb.report.summary_text import list_plant_notes


def measure_oscillating_shoot(frame_count=181, **settings):
    frame = np.arange(frame_count)
    x = np.where((frame < 50) | (frame > 60), 100 + 20 * np.sin(2 * np.pi * frame / 45), np.nan)
    return measure(pd.DataFrame({"track": 1, "frame": frame, "x_px": x, "y_px": 0 * x + 50}), **settings)


@pytest.fixture(scope="module")
def analysis():
    return measure_oscillating_shoot(interval="2min", mm_per_px=0.25, bases=[(100, 250)])


def test_shoot_headlines_use_available_units(analysis):
    values = {headline.label: headline.value for headline in build_headlines(analysis, 1)}
    assert [values["Swing"], values["Circumnutation angle"]] == ["10 mm", "11.4°"]
    assert values["Period"] == "1 h 30 min"
    uncalibrated = measure_oscillating_shoot()
    values = {headline.label: headline.value for headline in build_headlines(uncalibrated, 1)}
    assert values["Period"] == "45 frames" and values["Average speed"].endswith(" px/frame")
    assert "Circumnutation angle" not in values
    assert "No scale was given, so lengths are in pixels (px)." in list_plant_notes(uncalibrated, 1)


def test_shoot_headlines_have_spans_that_match_the_tables(analysis):
    headlines = {headline.label: headline for headline in build_headlines(analysis, 1)}
    assert headlines["Average speed"].span == "from 0 s to 6 h"
    assert f"median of {len(analysis.cycles)} whole sways" in headlines["Swing"].description
    assert b"from 0 s to 6 h" in render_analysis_report(analysis, "Pot")
    spans = {headline.label: headline.span for headline in build_headlines(measure_oscillating_shoot(), 1)}
    assert spans["Start to finish"] == "from frame 0 to frame 180"


def test_shoot_figures_are_valid_and_points_have_frame_numbers(analysis):
    figures = {chart.heading: go.Figure(chart.figure) for chart in shoot_charts(analysis)}
    for heading in ("Position", "Speed", "Lean", "Sway"):
        line, markers = figures[heading].data[:2]
        assert line.x == pytest.approx(np.array(line.customdata) / 30, abs=1e-4)
        assert line.y[55] is None
        assert set(markers.customdata) == {*analysis.cycles.start_frame, *analysis.cycles.end_frame}
    path = go.Figure(plot_trajectory(analysis, b"jpeg", (200, 100)))
    assert path.data[0].x[11] == pytest.approx(120, abs=0.1)
    assert path.layout.yaxis.range == (99.5, -0.5)
    assert "Lean" not in [chart.heading for chart in shoot_charts(measure_oscillating_shoot())]


def test_plot_position_downsamples_and_retains_extrema():
    line = plot_position(measure_oscillating_shoot(15_000))["data"][0]
    values = pd.Series(line["y"], index=line["customdata"], dtype=float)
    assert len(values) < 3100
    assert (values[:14_985].groupby(lambda frame: frame // 45).max().drop(1) > 19.9).all()


def test_shoot_report_renders_offline_on_phone_and_escapes_names(chromium, analysis, tmp_path):
    name = "</title><script id=plotly><img src=x> & {{ 7 * 7 }}"
    jpeg = encode_jpeg(np.zeros((100, 200, 3), np.uint8))
    path = tmp_path / "report.html"
    path.write_bytes(render_analysis_report(analysis, name, metadata={"Genotype": name}, jpeg=jpeg, size=(200, 100)))
    requests, errors = [], []
    with chromium.new_page(viewport={"width": 360, "height": 700}, offline=True) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        assert page.inner_text("h1") == name
        assert page.locator(".js-plotly-plot:has(.js-line)").count() == 6
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert requests == [path.as_uri()] and not errors


def test_period_and_swing_chart_has_point_per_cycle(analysis):
    (chart,) = (chart for chart in shoot_charts(analysis) if chart.heading == "Period and swing")
    periods, swings = chart.figure["data"]
    assert swings["y"] == pytest.approx([10] * len(analysis.cycles), rel=0.02)
    assert list(filter(None, periods["y"])) == pytest.approx([90] * analysis.cycles.period_min.count(), rel=0.02)
    assert swings["x"] == pytest.approx((analysis.cycles.start_min + analysis.cycles.end_min) / 120, abs=1e-3)


def test_report_leads_with_experiment_and_its_intervals(analysis):
    text = render_analysis_report(analysis, "Pot").decode()
    positions = [
        text.index(part)
        for part in (
            "<dd>Circumnutation<",
            "2 min a frame",
            "<dt>Period<",
            "95% interval",
            "<h2>Sway<",
            "Other numbers",
        )
    ]
    assert positions == sorted(positions)
    text = render_analysis_report(replace(analysis, experiment="rhythm"), "Pot").decode()
    assert text.index("<dt>Acrophase<") < text.index("<h2>Sway<") < text.index("<dt>Average speed<")

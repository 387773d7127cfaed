"""The comparison page, on recordings that are added to the running server's library with precomputed results."""

import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from plantweb.corrections import Label
from plantweb.library.service import Library
from plantweb.media.encoding import write_video
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking

FRAME_COUNT = 31
LOW_CONTRAST_SCRIPT = Path(__file__).with_name("find_low_contrast_text.js").read_text(encoding="utf-8")
RECORD_SOCKET_SCRIPT = """const {send} = WebSocket.prototype;
WebSocket.prototype.send = function (data) { window.lastSocket = this; send.call(this, data); };"""
MUTANT_GENOTYPE = "![m](http://localhost/m) <a href='/m'>m</a>"
GET_POINT_POSITION_SCRIPT = """(plot, speed) => {
    const {x, y} = plot._fullData.find(({x}) => x.some((value) => Math.abs(value - speed) < 0.2));
    const index = x.findIndex((value) => Math.abs(value - speed) < 0.2), box = plot.getBoundingClientRect();
    const {xaxis, yaxis} = plot._fullLayout;
    return [box.x + xaxis._offset + xaxis.d2p(x[index]), box.y + yaxis._offset + yaxis.d2p(y[index])];
}"""


@pytest.fixture
def pot_recordings(server_url, data_directory, tmp_path):
    """In pot n the wild type rises at 10 + n mm/h, and the mutant at n. The fifth has no scale."""
    with closing(Library(data_directory)) as library:
        recording_ids = []
        for pot in range(1, 6):
            write_video(video := tmp_path / f"{pot}.mp4", np.full((FRAME_COUNT, 48, 64, 3), 40 * pot, np.uint8))
            rows = [
                (track, frame, 20.0 * track, 40 - (pot + 10 * (track == 1)) * frame / 15)
                for track in (1, 2)
                for frame in range(FRAME_COUNT)
            ]
            table = pd.DataFrame(rows, columns=["track", "frame", "x_px", "y_px"])
            tracking = Tracking(
                table.assign(confidence=1.0, status="tracked"), np.tile(np.eye(2, 3), (FRAME_COUNT, 1, 1))
            )
            labels = {"name": f"<i>Pot {pot}", "genotype": "wild", "treatment": "cold"}
            setup = Setup(
                (Point(20, 40), Point(40, 40)), calibration=Calibration(0.5 if pot < 5 else None, 120), **labels
            )
            recording_ids.append(
                library.add_with_result(
                    video, setup, tracking, [Label(2, f"*Slow* {pot}", MUTANT_GENOTYPE)], copy=True
                ).id
            )
        yield
        for recording_id in recording_ids:
            library.delete_recording(recording_id)


def test_comparison_point_opens_plant_and_back_restores_filters(desktop, pot_recordings):
    page = desktop.page
    page.goto("/compare?kind=Shoots&treatment=cold&review=To+review&metric=Average+speed")
    desktop.expect_text(f"“{MUTANT_GENOTYPE} · cold” is lower than “wild · cold”: median 2.5 mm/h against 12.5 mm/h")
    desktop.expect_text("p = 0.029")
    desktop.expect_text("Left out")
    plot = page.locator(".st-key-chart-average-speed .js-plotly-plot")
    desktop.get_chart_position(plot, 3)
    assert plot.locator(".cartesianlayer a").count() == 0
    page.mouse.move(*(position := plot.evaluate(GET_POINT_POSITION_SCRIPT, 3)), steps=3)
    desktop.expect_text("*Slow* 3")
    page.mouse.click(*position)

    expect(page.get_by_role("heading", name="<i>Pot 3")).to_be_visible()
    expect(page.locator(".plantweb-numbers", has_text="Average speed")).to_contain_text("Average speed3 mm/h")
    page.get_by_text("Plant Tracer's worksheet", exact=True).last.click()
    expect(page.locator(".plantweb-table")).to_contain_text("Gravitropism distance 3 mm")

    page.go_back()
    expect(page).to_have_url(re.compile(r"/compare\?(?!.*recording).*review=To"))
    page.get_by_role("tab", name="Over time").click()
    expect(page.locator(".st-key-chart-position-upwards-over-time .legend")).to_contain_text("wild · cold")


def test_text_has_contrast_in_both_themes_and_lost_connection_has_plain_notice(desktop, pot_recordings):
    page = desktop.page
    page.add_init_script(RECORD_SOCKET_SCRIPT)
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        page.goto("/compare?kind=Shoots&review=To+review")  # the filter's tag has the colors of a primary button
        desktop.expect_text("Download the comparison")
        page.wait_for_function("document.getAnimations().every(({playState}) => playState !== 'running')")
        assert page.evaluate(LOW_CONTRAST_SCRIPT) == []

    notice, health_checks = page.get_by_text("plantweb cannot be reached"), []
    expect(notice).to_be_hidden()
    page.route("**/_stcore/health", lambda route: health_checks.append(route.abort()))
    page.evaluate("lastSocket.close()")
    expect(notice).to_be_visible()
    while len(health_checks) < 7:  # Streamlit opens its dialog after six
        page.wait_for_event("requestfailed")
    assert page.get_by_role("dialog").count() == 0

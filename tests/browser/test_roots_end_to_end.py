"""A synthetic scan series from upload to report, with one scan stored upside down and one damaged."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from plantweb.synthetic.examples import write_root_example

FLIPPED_FRAME, DAMAGED_FRAME = 5, 3
READ_GRAY_LEVELS_SCRIPT = """(viewer, points) => points.map(([x, y]) => {
    const {viewport} = viewer.instance, position = viewport.toScreen({x, y});
    return viewport.context.getImageData(position.x * devicePixelRatio, position.y * devicePixelRatio, 1, 1).data[1];
})"""


@pytest.fixture
def scan_series(tmp_path):
    """Every third scan of the example, with its ground truth."""
    example = write_root_example(tmp_path)
    files = sorted(tmp_path.iterdir())[2::3]
    upright_image = np.asarray(Image.open(files[FLIPPED_FRAME]).convert("L"))
    ImageOps.flip(Image.open(files[FLIPPED_FRAME])).save(files[FLIPPED_FRAME], quality=95)
    files[DAMAGED_FRAME].write_bytes(files[DAMAGED_FRAME].read_bytes()[:2000])
    ground_truth = example.ground_truth[example.ground_truth.frame % 3 == 2]
    return (
        files,
        example,
        ground_truth.assign(frame=ground_truth.frame // 3).sort_values(["track", "frame"]),
        upright_image,
    )


def test_root_upload_to_report_matches_ground_truth(desktop, scan_series):
    files, example, ground_truth, upright_image = scan_series
    desktop.page.goto("/")
    desktop.page.get_by_text("Roots in scans").click()
    desktop.expect_text("Choose scans")
    desktop.set_upload_files(files[::-1])
    desktop.expect_text("8 frames, 5 d 6 h: one frame every 18 h")
    desktop.click_button("Keep these,")
    desktop.expect_text("2 plants marked")
    desktop.click_button("Remove plant 2")
    desktop.click_image(example.sources[1].x, example.sources[1].y)
    desktop.click_button("Crop")
    desktop.click_image(30, 40)
    desktop.expect_text(re.compile(r"Cropped to 8[67]\d x 1,0[56]\d px"))
    desktop.submit_text("Scanned at", f"{25.4 / example.mm_per_px:.2f}")
    desktop.expect_text("the frame is 180 mm wide")
    desktop.click_button("Track")

    desktop.expect_text(f"{files[DAMAGED_FRAME].name} (frame {DAMAGED_FRAME}) could not be decoded")
    desktop.expect_frame(7)
    desktop.go_to_frame(DAMAGED_FRAME)
    desktop.expect_text(f"{files[DAMAGED_FRAME].name} is cut short")
    desktop.go_to_frame(FLIPPED_FRAME)
    desktop.click_button("Hide")
    seeds = [(source.x, y) for source in example.sources for y in (source.y, len(upright_image) - 1 - source.y)]
    expected = [upright_image[round(y), round(x)] for x, y in seeds]
    assert abs(int(expected[0]) - int(expected[1])) > 60
    assert desktop.viewer.evaluate(READ_GRAY_LEVELS_SCRIPT, seeds) == pytest.approx(expected, abs=25)

    desktop.click_button("By identity")
    expect(desktop.viewer).to_have_attribute("data-roots", re.compile(r"\d"))
    tracks_before = desktop.fetch_table("tracks.csv")
    tip = tracks_before[(tracks_before.frame == FLIPPED_FRAME) & (tracks_before.root_class == "primary")].iloc[0]
    desktop.drag_on_image((tip.x_px, tip.y_px), (tip.x_px, tip.y_px + 60))
    desktop.expect_text("1 moved by hand")
    desktop.expect_text(re.compile(rf"Root {tip.track}: primary, plant 1, [\d.]+ mm, moved by hand"))
    moved_row = desktop.fetch_table("tracks.csv").loc[tip.name]
    assert (moved_row.y_px, moved_row.length_px) == pytest.approx((tip.y_px + 60, tip.length_px + 60), abs=8)
    desktop.click_button("Undo")
    expect(desktop.get_button("Undo")).to_be_disabled()
    desktop.wait_until_saved()

    desktop.click_button("See the metrics")
    desktop.expect_text(f"Stored upside down, and turned: {files[FLIPPED_FRAME].name}")
    tracks, summary, plants = (
        pd.read_csv(desktop.download_file(f"{name}.csv")) for name in ("tracks", "summary", "plants")
    )
    assert tracks.equals(tracks_before)
    actual, expected_rows = (
        rows[(rows.root_class == "primary") & (rows.frame != DAMAGED_FRAME)] for rows in (tracks, ground_truth)
    )
    assert actual[["x_px", "y_px"]].to_numpy() == pytest.approx(expected_rows[["x_px", "y_px"]].to_numpy(), abs=10)
    expected_mm = expected_rows[expected_rows.frame == 7].length_px * example.mm_per_px
    assert summary[summary.root_class == "primary"].length_mm.tolist() == pytest.approx(expected_mm.tolist(), rel=0.05)
    assert sorted(set(plants.frame)) == [0, 1, 2, 4, 5, 6, 7]
    assert desktop.download_file("roots.rsml").read_text(encoding="utf-8").count("<plant ") == 2
    assert "Lateral emergence" in desktop.download_file("report.html").read_text(encoding="utf-8")

    desktop.page.get_by_role("tab", name="Length by class").click()
    plot = desktop.page.locator(".st-key-chart-length-by-class .js-plotly-plot")
    desktop.page.mouse.move(*(point := desktop.get_chart_position(plot, 36, trace=-1)), steps=3)
    desktop.expect_text("frame 2")
    desktop.page.mouse.click(*point)
    desktop.expect_frame(2)


def test_setup_rejects_marks_in_a_second_scan(desktop, scan_series):
    files, example, _, upright_image = scan_series
    seed = example.sources[0]
    desktop.page.goto("/")
    desktop.page.get_by_text("Roots in scans").click()
    desktop.expect_text("Choose scans")
    desktop.set_upload_files(files)
    desktop.expect_frame(0)
    for tab, part, hint in (("Plants", "sources", "The rings are in"), ("Ruler", "ruler.ends", "is marked in")):
        desktop.click_button(tab)
        desktop.click_image(seed.x, seed.y)
        desktop.go_to_frame(FLIPPED_FRAME)
        desktop.expect_text(f"{hint} frame 0")
        assert desktop.viewer.evaluate(f"({{instance}}) => instance.layer.getHandles({FLIPPED_FRAME})") == []
        desktop.click_image(seed.x, len(upright_image) - 1 - seed.y)
        desktop.expect_frame(0)
        assert desktop.viewer.evaluate(f"({{instance}}) => instance.layer.marks.{part}.length") == 1


def test_zoom_loads_full_resolution_of_linked_scan(phone, tmp_path):
    stripes = np.tile(np.array([30, 30, 220, 220], np.uint8), (3000, 2000))  # too fine for any preview
    Image.fromarray(stripes).save(tmp_path / "scan.png")
    phone.page.goto("/")
    phone.page.get_by_text("Roots in scans").tap()
    phone.page.get_by_text("Open a folder on this computer").tap()
    phone.submit_text("Path of the folder", f'"{tmp_path}"')
    phone.expect_frame(0)
    assert phone.page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")

    with phone.page.expect_response("**/details/**") as detail:
        phone.viewer.evaluate("({instance: {viewport}}) => viewport.zoomBy(8 / viewport.scale)")
        phone.viewer.evaluate("({instance}) => instance.refresh()")
    assert max(Image.open(io.BytesIO(phone.page.request.get(detail.value.url).body())).size) < 100
    points = [(x, 1500) for x in range(4000, 4004)]
    is_sharp_script = f"""([viewer, points]) =>
        ({READ_GRAY_LEVELS_SCRIPT})(viewer, points).map((level) => Math.floor(level / 86)) == '0,0,2,2'"""
    phone.page.wait_for_function(is_sharp_script, arg=[phone.viewer.element_handle(), points])

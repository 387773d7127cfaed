from contextlib import contextmanager
from dataclasses import replace

import pytest

from plantweb.library.export.selection import Selection
from plantweb.library.storage.cache import SUMMARY_CACHE_FILE_NAME
from plantweb.model.recording import Clip, Setup
from plantweb.model.unet_settings import UnetSettings
from plantweb.report.methods_text import describe_tracking_method, list_cited_references

CLIP = Clip(640, 480, 50, None, None, "ab")


@contextmanager
def open_report(chromium, path):
    errors = []
    with chromium.new_page(viewport={"width": 390, "height": 800}, offline=True) as page:
        page.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri(), timeout=120_000)  # Plotly takes seconds of CPU, on a machine that may be busy
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("a").count() == 0
        yield page
    assert not errors


def test_report_escapes_user_text_and_fits_the_page(chromium, sample, export_file):
    with open_report(chromium, export_file(sample.first_id, "report.html")) as page:
        assert page.text_content("h1") == sample.texts.recording
        assert page.inner_text(".approved") == f"Approved by =Ann. {sample.texts.note}"
        assert page.locator(".legendtext").last.text_content() == sample.texts.plant
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [640] * 3
        assert "frame 30" in page.locator("tr", has_text=sample.texts.note).first.inner_text()
        assert "median over cycles" in page.locator(".meanings div", has_text="Swing (mm)").first.inner_text()
        methods = page.inner_text(".methods")
        assert all(
            fragment in methods for fragment in ("Lucas-Kanade", "1 correction was", "doi:10.1186", "2 min apart")
        )
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator(".main-svg").first.get_attribute("width") == "680"


def test_comparison_report_lists_exclusions(chromium, sample, export_file):
    with open_report(chromium, export_file(Selection(sample.ids, "shoots"), "comparison.html")) as page:
        assert "no reviewer has approved: 2 of 3" in page.inner_text(".warnings")
        assert page.locator("tr", has_text="It has no scale").count() == 1
        period = page.locator(".chart", has=page.get_by_role("heading", name="Period"))
        assert sample.texts.genotype in period.locator(".yaxislayer-above").text_content()
        assert "Too few plants" in period.inner_text()
        assert page.evaluate("document.body.scrollHeight") < 6000
        folded_chart = page.locator("details.chart", has_text="Top speed")
        folded_chart.locator("summary").click()
        folded_chart.locator(".main-svg").first.wait_for()
        page.evaluate("document.body.style.width = 0; dispatchEvent(new Event('resize'))")  # as in a hidden frame
        assert "Mann-Whitney" in page.inner_text(".methods")


@pytest.mark.parametrize(
    ("clip", "setup", "expected_text", "unexpected_text", "expected_authors"),
    [
        (CLIP, Setup(), "optical flow", "Model Update", ["Mao", "Ronneberger"]),
        (CLIP, Setup(method="unet", unet=UnetSettings(update=False, every=3)), "every = 3", "was on", ["Mao"]),
        (CLIP, Setup(weights="ab"), "user's own", "drawn shoots", ["Mao", "Ronneberger"]),
        (replace(CLIP, frames=2), Setup(), "ResNet-18", "release 0.1.0", ["He", "Mao"]),
        (CLIP, Setup(method="block"), "block matching", "network", ["Mao"]),
        (replace(CLIP, pictures=False), Setup(), "did not track", "U-Net", []),
        (CLIP, Setup(kind="roots"), "as curves", "U-Net", ["Alabart"]),
        (replace(CLIP, frames=1), Setup(kind="roots"), "U-Net", "as curves", ["Alabart", "Ronneberger"]),
        (replace(CLIP, frames=2), Setup(kind="roots"), "linked", "as curves", ["Alabart", "Kuhn", "Ronneberger"]),
        (replace(CLIP, frames=5), Setup(kind="roots"), "as curves", "U-Net", ["Alabart"]),
        (CLIP, Setup(kind="roots", method="backward"), "backward cost", "as curves", ["Alabart", "Kuhn"]),
    ],
)
def test_describe_tracking_method_matches_the_setup(clip, setup, expected_text, unexpected_text, expected_authors):
    text = describe_tracking_method(clip, setup, by_network=clip.frames <= 2)
    assert expected_text in text and unexpected_text not in text
    assert [reference.split()[0].strip(",") for reference in list_cited_references(text)] == expected_authors


def test_empty_summary_file_is_rebuilt_with_the_report(sample, export_file):
    size = export_file(sample.first_id, "report.html").stat().st_size
    (summary_path,) = sample.library.get_recording(sample.first_id).directory.glob(f"*-{SUMMARY_CACHE_FILE_NAME}")
    summary_path.write_bytes(b"")
    assert export_file(sample.first_id, "report.html").stat().st_size == size
    assert summary_path.stat().st_size

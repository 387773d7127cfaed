"""A Plant Tracer table from upload to metrics, and the import of its recording archive."""

import math


def test_plant_tracer_table_is_measured_and_reimported_from_archive(desktop):
    header = (
        "frame_number;Apex x (mm);Apex y (mm);Ruler 0mm x (px);Ruler 0mm y (px);Ruler 10mm x (px);Ruler 10mm y (px)"
    )
    rows = [
        f"{frame};{50 + 5 * math.sin(frame * math.pi / 10):.2f};60;400;100;440;100".replace(".", ",")
        for frame in range(61)
    ]
    desktop.upload_files({"name": "week 1.csv", "mimeType": "text/csv", "buffer": "\n".join([header, *rows]).encode()})
    desktop.submit_text("One frame every…", "3 min")
    desktop.expect_text("61 frames, 3 h")
    desktop.open_step("Metrics")
    desktop.expect_text("Plant Tracer's worksheet")

    with desktop.page.expect_download() as download:
        desktop.page.locator('a[href$="/downloads/recording.zip"]').first.dispatch_event("click")
    desktop.start_upload(
        {"name": "work.zip", "mimeType": "application/zip", "buffer": download.value.path().read_bytes()}
    )
    desktop.expect_text("Imported 1 recording")
    desktop.click_button("Open")
    desktop.open_step("Set up")
    desktop.expect_text("61 frames, 3 h")

"""A series with a damaged first scan, from an uploaded RSML tracing to a running fine-tuning job."""

import re

from PIL import Image

from plantweb.synthetic.roots.scene import RootScene

SCAN_INDICES = (3, 6, 9, 12)


def test_uploaded_tracing_is_measured_and_fine_tuned_on(desktop, tmp_path):
    scene, files = RootScene(), [tmp_path / f"2025-03-{scan:02}.jpg" for scan in SCAN_INDICES]
    for path, scan in zip(files, SCAN_INDICES, strict=True):
        Image.fromarray(scene.render_scan(scan)).save(path, quality=92)
    files[0].write_bytes(files[0].read_bytes()[:2000])
    plants = (
        "".join(f'<point x="{point.real}" y="{point.imag}"/>' for point in root.get_centerline_at(SCAN_INDICES[-1]))
        for root in scene.roots
        if root.root_class == "primary"
    )
    plant_xml = "".join(
        f"<plant><root><geometry><polyline>{points}</polyline></geometry></root></plant>" for points in plants
    )
    (tracing_path := tmp_path / "plants.rsml").write_text(f"<rsml><scene>{plant_xml}</scene></rsml>")

    desktop.page.goto("/")
    desktop.page.get_by_text("Roots in scans").click()
    desktop.expect_text("Choose scans")
    desktop.set_upload_files(files)
    desktop.expect_text(f"1 file cannot be read: {files[0].name} (frame 0).")
    desktop.expect_frame(1)
    desktop.page.get_by_text("Start from an RSML tracing").click()
    desktop.page.locator('.uploader input.files[accept*="rsml"]').set_input_files(tracing_path)
    desktop.expect_text("Track takes the roots from plants.rsml")
    desktop.page.get_by_role("button", name=re.compile(r"^Track( arrow_forward.*)?$")).click()
    desktop.expect_frame(3)
    desktop.click_button("Approve")
    desktop.expect_text("Approved")
    desktop.open_step("Metrics")
    desktop.page.get_by_role("tab", name="Primary length").click()
    desktop.page.locator(".st-key-chart-primary-length .legendtext", has_text="Plant 2").wait_for()

    desktop.page.goto("/review_queue")
    desktop.page.get_by_role("link", name="Fine-tuning").click()
    desktop.page.get_by_role("radio", name="Roots").check(force=True)
    desktop.expect_text(f"{files[0].stem} to {files[-1].stem} · approved")
    desktop.page.get_by_role("textbox", name="Name").fill("Seedlings")
    desktop.click_button("Fine-tune")
    desktop.expect_text(re.compile(r"Training: [1-9]"))
    desktop.click_button("Cancel")
    desktop.page.get_by_text("Seedlings: for roots").wait_for(state="detached")

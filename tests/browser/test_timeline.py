"""The question about an ambiguous upload, and the timeline editor."""

from playwright.sync_api import expect


def test_question_is_answered_and_timeline_is_edited_on_phone(phone, tmp_path, write_photos):
    names = [f"{plant}/2025-03-{day:02}.png" for plant in "ab" for day in range(1, 7)]
    page = phone.page
    phone.start_upload(write_photos(tmp_path / "pots", names), "folder")
    phone.expect_text("One series, or separate plants?")
    phone.click_button("Separate plants:")
    phone.expect_text("One set-up for all")
    phone.click_button("Set up")
    file_names = page.locator(".timeline-editor .file-name")
    expect(file_names).to_have_count(6)
    page.get_by_label("Omit 2025-03-02.png").tap()
    page.get_by_label("Position of 2025-03-06.png").fill("0")
    page.keyboard.press("Enter")
    expect(file_names.first).to_have_text("2025-03-06.png")
    page.get_by_label("Taken at, 2025-03-01.png").fill("1h30")
    page.reload()
    phone.expect_text("Not applied yet: new order, 1 removed, new times")
    phone.click_button("Track")
    phone.expect_text("Apply or discard your changes")
    phone.click_button("Apply the changes")
    phone.expect_text("5 frames, 5 d")
    expect(page.get_by_label("Taken at, 2025-03-01.png")).to_have_value("1h 30min")
    expect(file_names).to_have_text([f"2025-03-0{day}.png" for day in (6, 1, 3, 4, 5)])
    assert page.locator(".timeline-editor").evaluate("editor => editor.scrollWidth <= editor.clientWidth")

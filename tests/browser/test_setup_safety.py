"""Set up on a phone, after tracking: no gesture or typing error loses a result, a label or the scale."""

from playwright.sync_api import expect


def test_tracked_setup_survives_gestures_and_invalid_input(phone, shoot_example):
    page, (_, example) = phone.page, shoot_example
    tip = example.tips[0].x, example.tips[0].y
    page.goto("/")
    phone.click_button("Try the example")
    phone.expect_text("1 h 30 min")
    phone.open_step("Set up")
    phone.expect_text("the marks are locked")
    marks = phone.viewer.evaluate("({instance}) => instance.layer.marks")
    phone.click_image(40, 40)
    phone.drag_on_image(tip, (tip[0], tip[1] - 90))
    assert phone.viewer.evaluate("({instance}) => instance.layer.marks") == marks

    phone.click_button("Edit marks")
    phone.drag_on_image(tip, (tip[0] + 40, tip[1]))
    phone.expect_text("The earlier result is kept")
    page.reload()
    phone.click_button("Restore marks and result")
    page.wait_for_function(
        "([viewer, shoots]) => JSON.stringify(viewer.instance.layer.marks.shoots) === JSON.stringify(shoots)",
        arg=[phone.viewer.element_handle(), marks["shoots"]],
    )

    phone.click_button("Ruler")
    phone.click_button("Edit marks")
    phone.click_image(100, 100)
    phone.click_image(300, 100)
    phone.submit_text("Distance in mm", "1 inch")
    expect(phone.get_button("Ruler")).to_contain_class("done")
    page.get_by_label("Distance in mm").fill("0")
    phone.open_step("Metrics")
    phone.expect_text("empty the field to keep 25.4 mm")
    page.get_by_label("Distance in mm").fill("")

    time_input = page.get_by_role("textbox", name="One frame every")
    time_input.fill("5")
    phone.open_step("Metrics")
    phone.expect_text("Correct or discard it first")
    expect(time_input).to_have_value("5")
    phone.click_button("Discard what I typed")
    expect(time_input).not_to_have_value("5")
    phone.open_step("Metrics")
    phone.expect_text("1 h 30 min")

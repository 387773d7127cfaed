"""The charts of the metrics page on a touch screen."""

from playwright.sync_api import expect

GET_X_RANGE_SCRIPT = "plot => plot._fullLayout.xaxis.range"


def test_swipe_scrolls_page_unless_chart_is_zoomed(phone, example_url):
    phone.page.goto(f"{example_url}&chart=Position")
    plot, main = phone.page.locator(".st-key-chart-position .js-plotly-plot"), phone.page.get_by_test_id("stMain")
    x, y = phone.get_chart_position(plot, 3)
    mode_bar_box = plot.locator(".modebar").bounding_box()
    assert mode_bar_box["height"] >= 40 and mode_bar_box["y"] + mode_bar_box["height"] <= plot.bounding_box()["y"] + 1

    phone.click_button("Zoom in")
    phone.page.wait_for_function(f"plot => ({GET_X_RANGE_SCRIPT})(plot)[0] > 1", arg=plot.element_handle())
    x_min = plot.evaluate(GET_X_RANGE_SCRIPT)[0]
    phone.swipe_screen([(x, y)], [(x - 80, y)])
    phone.page.wait_for_function(f"plot => ({GET_X_RANGE_SCRIPT})(plot)[0] > {x_min + 0.5}", arg=plot.element_handle())

    phone.click_button("Reset axes")
    x, y = phone.get_chart_position(plot, 3)
    scroll_top = main.evaluate("main => main.scrollTop")
    phone.swipe_screen([(x, y)], [(x + 60, y)])  # scrolls nothing, so it ends where Plotly finds a point
    phone.swipe_screen([(x, y)], [(x, y + 100)])
    phone.page.wait_for_function(f"main => main.scrollTop < {scroll_top}", arg=main.element_handle())
    phone.page.wait_for_timeout(1000)
    assert "/metrics" in phone.page.url
    assert plot.evaluate(GET_X_RANGE_SCRIPT)[0] < 0.1


def test_image_chart_has_no_empty_margins_on_phone(phone, example_url):
    phone.page.goto(example_url)
    phone.page.get_by_role("tab", name="Path of the tip").click()
    plot = phone.page.locator(".st-key-chart-path-of-the-tip .js-plotly-plot")
    expect(plot.locator("image")).to_be_visible()
    assert plot.bounding_box()["height"] - plot.locator("image").bounding_box()["height"] < 40

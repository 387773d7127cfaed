"""The start page, the notice for unsupported browsers, and the journey with the JavaScript APIs of Safari 17.0."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import plantweb

MINIMUM_VERSIONS = "Safari 17 (iOS or iPadOS 17), Chrome or Edge 112, Firefox 121"
REJECT_REGEXP_V_FLAG = """
window.RegExp = new Proxy(RegExp, {construct(target, [pattern, flags]) {
    if (flags?.includes("v")) throw new SyntaxError("Invalid flags supplied to RegExp constructor.");
    return new target(pattern, flags);
}});
"""
# Chromium cannot be made to ignore CSS, so the stylesheets are searched for what Safari 17.0 does not support.
UNSUPPORTED_CSS = re.compile(
    r"light-dark\(|field-sizing|@starting-style|@scope|text-wrap|scrollbar-(gutter|width|color)|content-visibility"
    r"|anchor-name|transition-behavior|\(from |\{[^{}]*;[^{}]*\{"  # the last alternative is a nested rule
)
PREFIXED_CSS_PROPERTIES = ("user-select", "backdrop-filter", "text-size-adjust")


def assert_inputs_do_not_zoom(page) -> None:
    """iOS zooms the page when a text field with a font under 16 px gets the focus."""
    # Playwright's :visible needs checkVisibility, which has been removed from the page.
    fields = page.locator("input:not([type=range], [type=radio], [type=checkbox]), select, textarea")
    font_sizes_px = fields.evaluate_all(
        """fields => fields.filter((field) => field.getClientRects().length)
            .map((field) => parseFloat(getComputedStyle(field).fontSize))"""
    )
    assert min(font_sizes_px) >= 16


def test_upload_to_report_with_safari_17_apis(phone, shoot_example):
    video_path, example = shoot_example
    phone.start_upload(video_path)
    assert phone.page.evaluate("[typeof Iterator, typeof Object.groupBy]") == ["undefined", "undefined"]
    phone.expect_text("Found 2 moving tips")
    phone.page.get_by_text("The recording lasted").tap()
    phone.submit_text("The recording lasted", "6 h")
    phone.expect_text("one frame every 2 min")
    assert_inputs_do_not_zoom(phone.page)
    phone.click_button("Track")

    phone.expect_text("See the metrics")
    phone.expect_frame(0)
    tip = example.tips[0]
    phone.click_button("Move in one frame only")
    phone.drag_on_image((tip.x, tip.y), (tip.x + 40, tip.y + 30))
    phone.expect_text("1 moved by hand")
    assert_inputs_do_not_zoom(phone.page)
    phone.click_button("See the metrics")

    expect(phone.page.locator(".plantweb-chart .scatterlayer .trace").first).to_be_attached()
    phone.expect_text("1 h 30 min")
    report_html = phone.download_file("report.html").read_bytes()
    phone.page.route("**/report", lambda route: route.fulfill(body=report_html, content_type="text/html"))
    phone.page.goto("/report")
    expect(phone.page.locator(".chart:not(:has(.js-plotly-plot .main-svg))")).to_have_count(0)
    expect(phone.page.locator(".chart .scatterlayer .trace").first).to_be_attached()
    expect(phone.page.get_by_text("This chart needs JavaScript")).to_have_count(0)


def test_iterator_polyfills_match_native_helpers(chromium, desktop):
    script = """() => {
        const values = () => new Set([1, 2, 3, 4]).values(), isEven = (value) => value % 2 === 0, calls = [];
        values().forEach((value, index) => calls.push([value, index]));
        return [
            values().map((value, index) => value * index).toArray(), values().filter(isEven).toArray(),
            values().flatMap((value) => [value, value]).drop(1).take(3).toArray(), values().take(0).toArray(),
            values().reduce((sum, value) => sum + value), values().reduce((sum, value) => sum + value, 5),
            values().find(isEven), values().some(isEven), values().every(isEven), values().every(Boolean), calls,
        ];
    }"""
    desktop.page.goto("/")
    assert "native code" not in desktop.page.evaluate("String([].values().map)")
    with chromium.new_page() as unmodified_page:
        assert desktop.page.evaluate(script) == unmodified_page.evaluate(script)


@pytest.mark.parametrize("init_script", [REJECT_REGEXP_V_FLAG, "CSS.supports = () => false"], ids=["regexp", "css"])
def test_old_browser_gets_minimum_versions(chromium, server_url, init_script):
    with chromium.new_page() as page:
        page.add_init_script(init_script)
        page.goto(f"{server_url}/metrics?recording=0")
        expect(page.get_by_role("heading", name="This browser is too old")).to_be_visible()
        expect(page.locator("#plantweb-notice")).to_contain_text(MINIMUM_VERSIONS)


def test_browser_without_javascript_gets_minimum_versions(chromium, server_url):
    with chromium.new_page(java_script_enabled=False) as page:
        page.goto(server_url)
        expect(page.get_by_role("heading", name="plantweb needs JavaScript")).to_be_visible()
        assert MINIMUM_VERSIONS in page.locator("body").inner_text()


@pytest.mark.parametrize("response", [{"status": 404}, {"body": "missingFunction()"}], ids=["download", "exception"])
def test_bundle_failure_shows_notice(chromium, server_url, response):
    with chromium.new_page() as page:
        page.route("**/static/js/index.*.js", lambda route: route.fulfill(content_type="text/javascript", **response))
        page.goto(server_url)
        expect(page.get_by_role("heading", name="plantweb did not start")).to_be_visible()


@pytest.mark.parametrize("path", ["/", "/review?recording=0"])
def test_start_page_does_not_revalidate_cached_streamlit_page(desktop, path):
    response = desktop.page.request.get(path, headers={"If-Modified-Since": "Fri, 01 Jan 2100 00:00:00 GMT"})
    assert response.status == 200
    assert response.headers["cache-control"] == "no-cache"
    assert response.headers["x-frame-options"] == "DENY"
    assert MINIMUM_VERSIONS in response.text()


def test_stylesheets_use_only_safari_17_css():
    paths = list(Path(plantweb.__file__).parent.rglob("*.css"))
    assert paths
    for path in paths:
        # Margin boxes in @page are not nested rules, and a browser without them only omits the page numbers.
        css = re.sub(r"(?m)^@page .*", "", path.read_text(encoding="utf-8"))
        assert not UNSUPPORTED_CSS.search(css), path
        for name in PREFIXED_CSS_PROPERTIES:
            assert css.count(f" {name}:") == css.count(f" -webkit-{name}:"), (path, name)

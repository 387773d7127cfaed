"""Fixtures for browser tests: a real server on loopback, and a page object for the app in Chromium.

Every page of these fixtures runs with the JavaScript APIs of Safari 17.0, the oldest supported browser.
"""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from plantweb.synthetic.examples import write_shoot_example

DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True, "device_scale_factor": 2}
TIMEOUT_MS = 120_000  # loading torch or Plotly takes seconds of CPU, on a machine that may be busy

# Streamlit draws each chart a second time, which clears its hover state.
WAIT_UNTIL_IDLE_SCRIPT = """async () => {
    for (let idleCount = 0; idleCount < 5; idleCount++) {
        await new Promise((resolve) => nativeRequestIdleCallback(() => setTimeout(resolve, 100), {timeout: 2000}));
    }
}"""


class AppPage:
    """A page object for one browser tab. Points are in image pixels unless a method says otherwise."""

    def __init__(self, page, has_touch):
        self.page, self.has_touch = page, has_touch
        self.viewer = page.locator(".viewer")

    def get_button(self, name):
        return self.page.get_by_role("button", name=re.compile(rf"(^|\s){re.escape(name)}($|\s)")).first

    def click_button(self, name):
        self.get_button(name).tap() if self.has_touch else self.get_button(name).click()

    def open_step(self, name):
        self.page.get_by_role("link", name=re.compile(rf"\d {name}")).click()

    def set_upload_files(self, files, input_class="files"):
        """Select `files` on the current page, once the uploader's script has run."""
        self.page.locator(f".uploader:has(input[accept]) input.{input_class}").set_input_files(files)

    def start_upload(self, files, input_class="files"):
        self.page.goto("/")
        self.set_upload_files(files, input_class)

    def upload_files(self, files, input_class="files"):
        self.start_upload(files, input_class)
        self.expect_frame(0)

    def upload_for_manual_marking(self, files):
        """Upload `files` and open the Plants tab, with no proposed tips."""
        self.block_tip_proposal()
        self.upload_files(files)
        self.click_button("Plants")

    def block_tip_proposal(self):
        """Report tip detection as still running, until the returned function is called."""
        self.page.route("**/tips", lambda route: route.fulfill(json={"tips": None}))
        return lambda: self.page.unroute("**/tips")

    def duplicate_tab(self):
        tab = AppPage(self.page.context.new_page(), self.has_touch)
        tab.page.goto(self.page.url)
        return tab

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def fill_label(self, field, plant, text):
        """Fill a label on the review page, such as ("Genotype", "plant 2", "pgm"), and leave the focus in it."""
        self.page.get_by_label(f"{field} of {plant}").fill(text)

    def select_root(self, track):
        """Select a root in the list, and show the whole image again."""
        button = self.viewer.locator(f'.root-list button[data-id="{track}"]')
        button.evaluate("button => button.closest('details').open = true")
        button.click()
        expect(button).to_have_attribute("aria-pressed", "true")
        self.press_keys("0")

    def submit_text(self, label, text):
        self.page.get_by_role("textbox", name=label).fill(text)
        self.page.keyboard.press("Enter")

    def expect_text(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def expect_frame(self, frame):
        expect(self.viewer).to_have_attribute("data-frame", str(frame))

    def go_to_frame(self, frame):
        expect(self.viewer).to_have_attribute("data-frame", re.compile(r"\d"))  # the slider exists before its script
        self.page.locator(".slider").fill(str(frame))
        self.expect_frame(frame)

    def wait_until_saved(self):
        expect(self.viewer).to_have_attribute("data-saved", "true")

    def get_screen_position(self, x, y):
        """Return the screen position of a point of the unzoomed image, computed independently of the viewer."""
        canvas = self.page.locator(".frame-canvas")
        canvas.evaluate("canvas => canvas.scrollIntoView({block: 'nearest'})")
        box = canvas.bounding_box()
        width, height = self.viewer.evaluate("({instance: {data}}) => [data.width, data.height]")
        scale = min(box["width"] / width, box["height"] / height)
        return (
            box["x"] + box["width"] / 2 + (x + 0.5 - width / 2) * scale,
            box["y"] + box["height"] / 2 + (y + 0.5 - height / 2) * scale,
        )

    def click_image(self, x, y):
        (self.page.touchscreen.tap if self.has_touch else self.page.mouse.click)(*self.get_screen_position(x, y))

    def drag_on_image(self, start, end):
        start, end = self.get_screen_position(*start), self.get_screen_position(*end)
        if self.has_touch:
            self.swipe_screen([start], [end])
        else:
            self.page.mouse.move(*start)
            self.page.mouse.down()
            self.page.mouse.move(*end, steps=2)
            self.page.mouse.up()

    def swipe_screen(self, starts, ends):
        """Move one finger per pair of screen positions. This uses CDP, because Playwright can only tap."""
        session = self.page.context.new_cdp_session(self.page)
        for step in range(5):
            points = [
                {"x": x + (end_x - x) * step / 4, "y": y + (end_y - y) * step / 4}
                for (x, y), (end_x, end_y) in zip(starts, ends, strict=True)
            ]
            event_type = "touchMove" if step else "touchStart"
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def get_chart_position(self, plot, hours, trace=0):
        """Return the screen position of the data point of `trace` at `hours`, once the chart is stable."""
        plot.locator(".scatterlayer .trace").first.wait_for(state="attached")
        plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
        plot.evaluate(WAIT_UNTIL_IDLE_SCRIPT)
        return plot.evaluate(
            """(plot, [hours, trace]) => {
                const {x, y} = plot._fullData.at(trace), {xaxis, yaxis} = plot._fullLayout;
                const box = plot.getBoundingClientRect(), index = x.findIndex((time) => Math.abs(time - hours) < 0.001);
                return [box.x + xaxis._offset + xaxis.d2p(x[index]), box.y + yaxis._offset + yaxis.d2p(y[index])];
            }""",
            [hours, trace],
        )

    def fetch_table(self, name):
        """Return the CSV download `name` of the open recording, without using the page."""
        recording_id = re.search(r"recording=(\w+)", self.page.url)[1]
        return pd.read_csv(self.page.evaluate("location.origin") + f"/api/recordings/{recording_id}/downloads/{name}")

    def download_file(self, name):
        with self.page.expect_download() as download:
            self.page.locator(f'a[href$="/downloads/{name}"]').first.dispatch_event("click")  # even if collapsed
        assert download.value.suggested_filename.endswith(name)
        return download.value.path()


@contextmanager
def _open_app_page(browser, base_url, *, is_phone, preloads_plotly=False):
    """Yield an `AppPage` in a new context, then check that it raised no error and requested no other origin.

    Preloading Plotly takes seconds of CPU time on every page, so by default only a chart loads it.
    """
    expect.set_options(timeout=TIMEOUT_MS)
    with browser.new_context(base_url=base_url, **(PHONE if is_phone else DESKTOP)) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.add_init_script(path=Path(__file__).with_name("emulate_safari_17.js"))
        if not preloads_plotly:
            context.add_init_script("window.plotlyWarmUp = Promise.resolve()")
        page, errors, allowed_prefixes = context.new_page(), [], (base_url, "blob:", "data:")
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url))
        yield AppPage(page, has_touch=is_phone)
        assert errors == []
        assert page.get_by_test_id("stException").count() == 0


@pytest.fixture(scope="package")
def data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("library")


@pytest.fixture(scope="package")
def server_url(chromium, data_directory):
    expect.set_options(timeout=TIMEOUT_MS)
    command = [Path(sys.executable).with_name("plantweb"), "serve", "--data", data_directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            workers = psutil.Process(server.pid).children()
            server.terminate()
            for worker in psutil.wait_procs(workers, timeout=5)[1]:
                worker.kill()


@pytest.fixture
def desktop(chromium, server_url):
    with _open_app_page(chromium, server_url, is_phone=False) as app_page:
        yield app_page


@pytest.fixture
def phone(chromium, server_url):
    with _open_app_page(chromium, server_url, is_phone=True) as app_page:
        yield app_page


@pytest.fixture
def open_app_page():
    """The context manager behind `desktop` and `phone`, for tests that start their own server."""
    return _open_app_page


@pytest.fixture(scope="package")
def shoot_example(tmp_path_factory):
    """The path of the synthetic example video, and its `ShootExample` with the ground truth."""
    path = tmp_path_factory.mktemp("example") / "shoots.mp4"
    return path, write_shoot_example(path)


@pytest.fixture(scope="package")
def example_url(chromium, server_url):
    """The URL of the metrics page that "Try the example" leads to."""
    with _open_app_page(chromium, server_url, is_phone=False, preloads_plotly=True) as app_page:
        app_page.page.goto("/")
        app_page.page.wait_for_function("window.plotlyWarmUp?.then(() => Boolean(window.Plotly))")
        app_page.click_button("Try the example")
        app_page.expect_text("1 h 30 min")
        return app_page.page.url

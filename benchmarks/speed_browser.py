"""Start a real server and drive it in Chromium, polling at a finer interval than Playwright's locators do."""

import http.client
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page
from speed_report import SERVER_S, TimingReport

PLANTWEB_EXECUTABLE = str(Path(sys.executable).with_name("plantweb"))
TIMEOUT_S = 240
POLL_INTERVAL_MS = 15
CHART_SELECTOR = ".js-plotly-plot:not(.measured) .scatterlayer .trace"
# For each page, the selector of an element that indicates that it has rendered.
PAGE_READY_SELECTORS = {
    "": ".uploader",
    "upload": ".viewer.setup[data-frame]",
    "review": ".viewer.review[data-frame]",
    "review_queue": "[class*=st-key-review-]",
    "metrics": CHART_SELECTOR,
    "compare": CHART_SELECTOR,
}
# document.querySelector does not search the shadow roots of components.
_INIT_SCRIPT = """
    window.findElement = (selector) => document.querySelector(selector) ??
        [...document.querySelectorAll("div")].map((div) => div.shadowRoot?.querySelector(selector)).find(Boolean);
    window.getViewer = () => findElement(".viewer").instance;"""


class Tab:
    """A browser tab on the server at `port`."""

    def __init__(self, page: Page, port: int) -> None:
        self.page, self.port = page, port

    def wait_until(self, condition: str) -> None:
        """Wait until the JavaScript expression `condition` is truthy."""
        self.page.wait_for_function(condition, polling=POLL_INTERVAL_MS)

    def wait_for_element(self, selector: str) -> None:
        """Wait for an element that matches `selector`, and fail if the page shows an exception instead."""
        self.wait_until(f"findElement({selector!r}) || findElement('[data-testid=stException]')")
        assert self.page.evaluate("!document.querySelector('[data-testid=stException]')"), f"{self.page.url} failed"

    def open_page(self, page: str, recording_id: str = "") -> None:
        """Navigate to `page` without reloading the app, as its own links do."""
        url = f"/{'' if page == 'upload' else page}{f'?recording={recording_id}' * bool(recording_id)}"
        self.page.evaluate("url => (history.pushState({}, '', url), dispatchEvent(new PopStateEvent('popstate')))", url)
        self.wait_for_element(PAGE_READY_SELECTORS[page])

    def open_chart(self, tab_index: int) -> None:
        """Select the chart tab at `tab_index`, and wait for a newly drawn chart."""
        self.page.evaluate(
            """(tabIndex) => {
                for (const plot of document.querySelectorAll(".js-plotly-plot")) plot.classList.add("measured");
                document.querySelectorAll("[role=tab]")[tabIndex].click();
            }""",
            tab_index,
        )
        self.wait_for_element(CHART_SELECTOR)

    def wait_until_idle(self) -> None:
        """Wait until the page has finished rendering, so that its cost is not attributed to the next step."""
        self.wait_for_element("[data-test-script-state=notRunning]")
        self.page.evaluate("new Promise((resolve) => requestIdleCallback(resolve, {timeout: 1000}))")

    def fetch_path(self, path: str) -> bytes:
        """GET `path`, and return the last chunk of the response body, which is at most 1 MB."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, TIMEOUT_S)) as connection:
            connection.request("GET", path, headers={"Accept-Encoding": "gzip"})  # as a browser does
            response, last_chunk = connection.getresponse(), b""
            while chunk := response.read(10**6):
                last_chunk = chunk
        assert response.status == 200, f"{path}: {last_chunk!r}"
        return last_chunk


@contextmanager
def start_server(report: TimingReport, browser: Browser, data_directory: Path) -> Iterator[Tab]:
    """Start the server, time its startup, and yield a tab on the first page once the workers are idle."""
    command = [PLANTWEB_EXECUTABLE, "serve", "--data", data_directory]
    with browser.new_page() as page, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            report.server = psutil.Process(server.pid)
            with report.measure("app", "start", "The server answers", SERVER_S):
                tab = Tab(page, int(re.search(r":(\d+)", server.stdout.readline())[1]))
                tab.fetch_path("/")
            page.set_default_timeout(1000 * TIMEOUT_S)
            page.add_init_script(_INIT_SCRIPT)
            with report.measure("app", "start", "The first page, in a new browser"):
                page.goto(f"http://127.0.0.1:{tab.port}")
                tab.wait_for_element(PAGE_READY_SELECTORS[""])
            with report.measure("app", "start", "Plotly's script, which that page then loads by itself"):
                tab.wait_until("window.plotlyWarmUp?.then(() => true)")
            while any(child.status() != psutil.STATUS_SLEEPING for child in report.server.children()):
                time.sleep(0.2)
            yield tab
        finally:
            report.server = None
            server.terminate()

"""The student's journey in WebKitGTK, which shares its engine with Safari."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.request import urlretrieve

import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys, WebKitGTK, WebKitGTKOptions, WebKitGTKService
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

from plantweb.synthetic.examples import ShootExample

TIMEOUT_S = 120

# WebDriver's own locators do not search the shadow roots of components.
FIND_ELEMENT_SCRIPT = """
const [selector, text] = arguments;
const roots = [document, ...[...document.querySelectorAll("*")].flatMap((element) => element.shadowRoot ?? [])];
return roots.flatMap((root) => [...root.querySelectorAll(selector)]).find((element) =>
    element.type === "file" || (element.getClientRects().length && element.textContent.includes(text)));
"""
IMAGE_TO_VIEWPORT_SCRIPT = """
const [viewer, x, y] = arguments, {width, height} = viewer.instance.data;
const canvas = viewer.querySelector(".frame-canvas");
canvas.scrollIntoView({block: "nearest"});
const box = canvas.getBoundingClientRect(), scale = Math.min(box.width / width, box.height / height);
return [
    Math.round(box.x + box.width / 2 + (x + 0.5 - width / 2) * scale),
    Math.round(box.y + box.height / 2 + (y + 0.5 - height / 2) * scale),
];
"""
RECORD_ERRORS_SCRIPT = """
window.uncaughtErrors = [];
addEventListener("error", ({message}) => uncaughtErrors.push(message));
addEventListener("unhandledrejection", ({reason}) => uncaughtErrors.push(String(reason)));
"""


class AppDriver:
    """User actions in plantweb, through WebDriver."""

    def __init__(self, driver: WebDriver) -> None:
        self.driver = driver

    def wait_until(self, condition: Callable[[], Any], description: str) -> Any:
        return WebDriverWait(self.driver, TIMEOUT_S, 0.2).until(lambda _: condition(), f"Expected {description}")

    def wait_for_element(self, selector: str, text: str = "") -> WebElement:
        return self.wait_until(
            lambda: self.driver.execute_script(FIND_ELEMENT_SCRIPT, selector, text), f"{selector} with text {text!r}"
        )

    def click_element(self, selector: str, text: str = "") -> None:
        """Click through the DOM: WebDriver clicks at coordinates, and misses if a rerun moves the element."""
        self.driver.execute_script(
            "arguments[0].click()", self.wait_for_element(f":is({selector}):not(:disabled)", text)
        )

    def fill_input(self, selector: str, text: str) -> None:
        self.driver.execute_script("arguments[0].focus(); arguments[0].select()", self.wait_for_element(selector))
        ActionChains(self.driver).send_keys(text, Keys.ENTER).perform()

    def drag_on_image(self, *points_px: tuple[float, float]) -> None:
        """Press at the first of `points_px`, in image coordinates, and release at the last. One point is a click."""
        viewer = self.wait_for_element(".viewer[data-frame]")
        start, *path = (self.driver.execute_script(IMAGE_TO_VIEWPORT_SCRIPT, viewer, *point) for point in points_px)
        actions = ActionChains(self.driver, duration=50)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(*start).pointer_down()
        for position in path:
            pointer.move_to_location(*position)
        pointer.pointer_up()
        actions.perform()

    def get_download_url(self, name: str) -> str:
        return self.driver.execute_script("return arguments[0].href", self.wait_for_element(f'a[href$="/{name}"]'))


@pytest.fixture
def webkit(tmp_path: Path) -> Iterator[WebDriver]:
    """WebKitGTK's MiniBrowser, on a virtual display of its own."""
    driver_path = shutil.which("WebKitWebDriver")
    if not (driver_path and shutil.which("Xvfb")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("WebKitWebDriver or Xvfb is not on PATH")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x1100x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as xvfb:
        try:
            environment = os.environ | {
                "DISPLAY": f":{xvfb.stdout.readline().strip()}",
                "GDK_BACKEND": "x11",
                "WEBKIT_DISABLE_COMPOSITING_MODE": "1",  # there is no GPU, and software OpenGL is slow
                "XDG_CACHE_HOME": str(tmp_path / "cache"),
                "XDG_DATA_HOME": str(tmp_path / "share"),
            }
            with WebKitGTK(WebKitGTKOptions(), WebKitGTKService(driver_path, env=environment)) as driver:
                driver.set_window_size(1280, 1000)
                yield driver
        finally:
            xvfb.terminate()


def test_upload_to_report_in_webkit(
    webkit: WebDriver, server_url: str, shoot_example: tuple[Path, ShootExample], tmp_path: Path
) -> None:
    video_path, example = shoot_example
    app = AppDriver(webkit)
    webkit.get(server_url)
    webkit.execute_script(RECORD_ERRORS_SCRIPT)
    app.wait_for_element("input.files[accept]").send_keys(str(video_path))
    app.wait_for_element("p", "Found 2 moving tips")
    app.drag_on_image((40, 60))
    app.drag_on_image((540, 60))
    app.fill_input("input.length", f"{500 * example.mm_per_px:.2f}")
    app.click_element("label", "The recording lasted")
    app.fill_input('input[aria-label^="The recording lasted"]', "6 h")
    app.wait_for_element("p, span", "one frame every 2 min")
    app.click_element("button[data-testid]", "Track")

    app.wait_for_element('.viewer.review[data-frame="0"]')
    tip = example.tips[0]
    app.click_element("button", "Move in one frame only")
    app.drag_on_image((tip.x, tip.y), (tip.x + 20, tip.y + 10), (tip.x + 40, tip.y + 30))
    app.wait_for_element('.viewer[data-saved="true"]', "1 moved by hand")
    app.click_element("button", "See the metrics")

    app.wait_for_element(".plantweb-chart .scatterlayer .trace")
    app.wait_for_element(".plantweb-numbers", "1 h 30 min")
    report_url = app.get_download_url("report.html")
    tracks = pd.read_csv(report_url.replace("report.html", "tracks.csv"))
    assert tracks.status[0] == "manual"
    assert (tracks.x_px[0], tracks.y_px[0]) == pytest.approx((tip.x + 40, tip.y + 30), abs=4)
    assert webkit.execute_script("return uncaughtErrors") == []

    report_path, _ = urlretrieve(report_url, tmp_path / "report.html")
    webkit.get(Path(report_path).as_uri())
    app.wait_for_element(".chart .scatterlayer .trace")

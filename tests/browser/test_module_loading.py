"""Serving, caching and preloading of the frontend's ES modules."""

import pytest

from plantweb.web.assets import COMPONENTS_DIRECTORY, MODULE_PATHS, MODULES_URL, compute_content_hash


def test_start_page_preloads_every_module(desktop, server_url):
    requested_urls = []
    desktop.page.on("request", lambda request: requested_urls.append(request.url))
    desktop.page.route("**/static/js/*", lambda route: route.abort())  # so that no component imports anything
    desktop.page.goto("/", wait_until="networkidle")
    assert "viewer/review/side_panel.js" in MODULE_PATHS
    module_urls = sorted(url for url in requested_urls if MODULES_URL in url)
    assert module_urls == [f"{server_url}{MODULES_URL}/{path}" for path in MODULE_PATHS]


def test_module_is_served_as_immutable_javascript(desktop):
    response = desktop.page.request.get(f"{MODULES_URL}/viewer/viewer.js")
    assert response.body() == (COMPONENTS_DIRECTORY / "viewer" / "viewer.js").read_bytes()
    assert response.headers["content-type"].startswith("text/javascript")
    assert response.headers["cache-control"] == "private, max-age=31536000, immutable"


@pytest.mark.parametrize("path", ["missing.js", "viewer", "viewer/viewer.html"])
def test_module_route_rejects_other_paths(desktop, path):
    response = desktop.page.request.get(f"{MODULES_URL}/{path}")
    assert response.status == 404
    assert "There is no script" in response.json()["error"]


def test_module_route_rejects_parent_directory(desktop):
    """Streamlit's middleware rejects the path before it reaches the route."""
    assert desktop.page.request.get(f"{MODULES_URL}/..%2Fclass%2Fclass.js").status == 400


def test_compute_content_hash_changes_with_name_and_content(tmp_path):
    hashes = []
    for name, content in (("a.js", "1"), ("a.js", "2"), ("b.js", "2"), ("a.js", "1")):
        (tmp_path / name).write_text(content)
        hashes.append(compute_content_hash(tmp_path, [name]))
    assert len(set(hashes)) == 3
    assert hashes[0] == hashes[-1]

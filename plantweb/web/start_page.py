"""Serve Streamlit's start page with a browser check, polyfills for Safari 17, and preloads of the ES modules."""

import re
from functools import cache

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plantweb.web.assets import FRONTEND_DIRECTORY, MODULE_PATHS, MODULES_URL
from plantweb.web.streamlit_internals import read_index_html

_PAGE_PATH = re.compile(r"/[a-z_]*")
# These would be evaluated against Streamlit's file, and so revalidate a cached copy that lacks the polyfills.
_CONDITIONAL_HEADERS = ("if-none-match", "if-modified-since", "if-range", "range")


class StartPageMiddleware:
    """Replace each response that is Streamlit's index.html, at the root or a deep link, with `build_start_page()`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _PAGE_PATH.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        request_headers = MutableHeaders(scope=scope)
        for name in _CONDITIONAL_HEADERS:
            del request_headers[name]
        is_start_page = False

        async def send_unless_start_page(message: Message) -> None:
            nonlocal is_start_page
            if message["type"] == "http.response.start":
                # Pages that routes render, such as /join, have no ETag. Only static files do.
                headers = Headers(scope=message)
                is_start_page = "etag" in headers and headers.get("content-type", "").startswith("text/html")
            if not is_start_page:
                await send(message)

        await self._app(scope, receive, send_unless_start_page)
        if is_start_page:
            response = HTMLResponse(build_start_page(), headers={"Cache-Control": "no-cache"})
            await GZipMiddleware(response)(scope, receive, send)


@cache
def build_start_page() -> str:
    """Return Streamlit's index.html with plantweb's notices, scripts and preloads in place of its <noscript> element.

    Streamlit's bundle is a module script, so it is deferred until these inline scripts have run.
    """
    page = read_index_html()
    notice, connection_notice, check, polyfills = (
        (FRONTEND_DIRECTORY / "startup" / name).read_text(encoding="utf-8")
        for name in ("notice.html", "connection_notice.html", "browser_check.js", "polyfills.js")
    )
    # Separate elements, so that the check still runs in a browser that cannot parse the polyfills.
    markup = f"{notice}{connection_notice}<script>{check}</script><script>{polyfills}</script>"
    # Without preloads, each level of a component's import graph would cost one more round trip when it is mounted.
    markup += "".join(f'<link rel="modulepreload" href="{MODULES_URL}/{path}">' for path in MODULE_PATHS)
    page, match_count = re.subn(r"(?s)<noscript>.*?</noscript>", lambda _: markup, page)
    if match_count != 1:
        raise RuntimeError(f"Expected one <noscript> element in Streamlit's index.html, found {match_count}.")
    return page.replace("<title>Streamlit</title>", "<title>plantweb</title>")

"""Deny-by-default access control in front of every route, including Streamlit's."""

import asyncio
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

import streamlit
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from plantweb.web.auth.session import (
    SESSION_TOKEN_HEADER,
    ClassroomContext,
    NotAuthenticatedError,
    get_classroom_context,
    request_session_token,
)
from plantweb.web.network import LOCALHOST_PATTERN
from plantweb.web.streamlit_internals import encode_redirect_message
from plantweb.web.urls import CLASS_URL, JOIN_URL, PERSONAL_LINK_URL

# The app's routes and pages, and what Streamlit needs to render them. Streamlit's routes for media, uploads, metrics,
# login and agents check no ownership, so they are blocked.
_ALLOWED_PATHS = re.compile(
    rf"(/api|/static|{PERSONAL_LINK_URL}|{CLASS_URL})/.*|/[a-z_]*/?|/favicon\.png|/_stcore/(health|host-config|stream)"
)
_SESSION_CHECK_INTERVAL_S = 1.0  # between checks that an idle WebSocket's session token is still valid

# Over plain HTTP a browser sends no Sec-Fetch-* headers, so the browser itself must block embedding.
_SECURITY_HEADERS = {
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


@cache
def find_app_font_url() -> str:
    """Return the URL of Streamlit's font, which the login page uses too, and which therefore needs no session."""
    (path,) = (Path(streamlit.__file__).parent / "static" / "static" / "media").glob("SourceSansVF-Upright*.woff2")
    return f"/static/media/{path.name}"


class AccessControlMiddleware:
    """Check the origin, session token and path of each request and WebSocket, and add security headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request, context = HTTPConnection(scope), get_classroom_context()
        session_token = request.cookies.get(context.cookie_name, "") if context else ""
        rejection = _reject_cross_origin_request(request.headers, context)
        rejection = rejection or _reject_unauthorized_request(request, context, session_token)
        if scope["type"] == "http":
            if not context:  # on loopback, gzip costs more time than it saves
                del MutableHeaders(scope=scope)["accept-encoding"]
            with request_session_token.set(session_token):
                await (rejection or self._app)(scope, receive, _add_security_headers(scope, send))
        elif rejection:
            await WebSocketClose()(scope, receive, send)
        else:
            headers = MutableHeaders(scope=scope)
            # The origin has been checked. Given an unknown one, Streamlit looks up the server's IP address online.
            del headers["origin"]
            headers[SESSION_TOKEN_HEADER] = session_token
            if context:
                receive, send = _wrap_websocket_with_session_check(
                    lambda: context.classroom.authenticate(session_token) is not None, receive, send
                )
            await self._app(scope, receive, send)


def _reject_cross_origin_request(headers: Headers, context: ClassroomContext | None) -> Response | None:
    """Return a 403 response if the request comes from another site in the user's browser, otherwise None."""
    host = headers.get("host", "")
    allowed_origins = [] if context and context.uses_https else [f"http://{host}"]
    allowed_origins += context.urls[:1] if context and context.is_proxied else []
    # Browsers send Origin with every write, WebSocket and cross-site fetch. Other clients send none.
    is_same_origin = headers.get("origin", allowed_origins[0]) in allowed_origins
    # Another site may link to the app, but not embed it, which would allow clickjacking.
    is_cross_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    is_embedded = is_cross_site and headers.get("sec-fetch-dest") != "document"
    # Class mode accepts any host name: under a rebound name, no browser has a session cookie.
    if is_same_origin and not is_embedded and (context or LOCALHOST_PATTERN.fullmatch(host)):
        return None
    if not context:
        return PlainTextResponse("plantweb answers only its own pages on this computer.", 403)
    hint = f"at {context.urls[0]}." if context.is_proxied else "(behind a proxy, start it with --url)."
    return PlainTextResponse(f"plantweb answers only its own pages {hint}", 403)


def _reject_unauthorized_request(
    request: HTTPConnection, context: ClassroomContext | None, session_token: str
) -> Response | None:
    """Return a login redirect or an error response unless the user may request the path, otherwise None."""
    path = request.scope["path"]
    if context and path not in (JOIN_URL, find_app_font_url()):
        if not (user := context.classroom.authenticate(session_token)):
            if request.scope.get("method") == "GET" and "text/html" in request.headers.get("accept", ""):
                next_url = f"{path}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
                query = "" if next_url == "/" else f"?{urlencode({'next': next_url})}"
                return RedirectResponse(JOIN_URL + query, 303)
            return JSONResponse({"error": str(NotAuthenticatedError())}, 403)
        if path.startswith(CLASS_URL) and not user.is_reviewer:
            return PlainTextResponse("This page is for reviewers.", 403)
    return None if _ALLOWED_PATHS.fullmatch(path) else PlainTextResponse("Not found.", 404)


def _add_security_headers(scope: Scope, send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.update(_SECURITY_HEADERS)
            headers.append("Content-Security-Policy", "frame-ancestors 'none'")
            headers.setdefault("Cache-Control", "no-store")
            if scope["path"].startswith("/api/"):  # the next user of a shared browser must not get cached images
                headers.add_vary_header("Cookie")
        await send(message)

    return send_with_headers


def _wrap_websocket_with_session_check(
    is_authenticated: Callable[[], bool], receive: Receive, send: Send
) -> tuple[Receive, Send]:
    """Wrap a WebSocket so that, once its token is revoked, it drops all messages, redirects to login and closes."""

    async def receive_if_authenticated() -> Message:
        pending = asyncio.ensure_future(receive())
        try:
            while not pending.done() and is_authenticated():
                await asyncio.wait([pending], timeout=_SESSION_CHECK_INTERVAL_S)
            if pending.done() and (pending.result()["type"] != "websocket.receive" or is_authenticated()):
                return pending.result()
        finally:
            pending.cancel()
        await send({"type": "websocket.send", "bytes": encode_redirect_message("/")})
        await send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION})
        return {"type": "websocket.disconnect", "code": WS_1008_POLICY_VIOLATION}

    async def send_if_authenticated(message: Message) -> None:
        if message["type"] != "websocket.send" or is_authenticated():
            await send(message)

    return receive_if_authenticated, send_if_authenticated

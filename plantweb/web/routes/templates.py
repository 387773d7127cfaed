"""Jinja rendering and form routes for the login and class pages.

These pages are plain HTML, because they set cookies and precede Streamlit's WebSocket.
"""

import secrets
from collections.abc import Callable
from functools import cache

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
lazy import jinja2
lazy import segno

from plantweb.errors import InputError
from plantweb.library.classroom.access_codes import format_secret
from plantweb.library.classroom.roster import MAX_USER_NAME_LENGTH
from plantweb.text import format_noun_count
from plantweb.web.assets import FRONTEND_DIRECTORY
from plantweb.web.auth.middleware import find_app_font_url
from plantweb.web.auth.session import ClassroomContext, get_classroom_context
from plantweb.web.formatting import describe_assignment, format_local_datetime
from plantweb.web.network import LOOPBACK_HOST
from plantweb.web.routes.errors import map_error_to_http
from plantweb.web.urls import build_class_comparison_url

MAX_FORM_BYTES = 16 << 10  # enough for a code, a name and a URL; the client may be unauthenticated

type FormHandler = Callable[[Request, ClassroomContext, FormData], Response]


def create_form_route(method: str, path: str, handler: FormHandler) -> Route:
    """Create a class-mode route that runs `handler` in a thread. In local mode it redirects to the start page."""

    async def handle_request(request: Request) -> Response:
        if not (context := get_classroom_context()):
            return RedirectResponse("/", 303)
        try:
            async with request.form(max_files=0) as form:
                return await run_in_threadpool(handler, request, context, form)
        except (InputError, OSError) as error:
            message, status = map_error_to_http(error)
            return render_template("base", status, error_message=message)
        except ClientDisconnect:
            return Response(status_code=400)

    return Route(path, handle_request, methods=[method], max_body_size=MAX_FORM_BYTES)


def render_template(template_name: str, status_code: int = 200, **variables: object) -> Response:
    """Render frontend/class/`template_name`.html with a nonce-based Content Security Policy."""
    nonce = secrets.token_urlsafe(16)
    policy = (
        f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; img-src data:; font-src 'self'; "
        "form-action 'self'; base-uri 'none'"
    )
    html = _create_jinja_environment().get_template(f"{template_name}.html").render(variables, nonce=nonce)
    return HTMLResponse(html, status_code, {"Content-Security-Policy": policy})


def get_public_base_url(request: Request, context: ClassroomContext) -> str:
    """Return the base URL for links that other devices open. A remote client's Host header is known to be reachable."""
    peer_address = request.client.host if request.client else LOOPBACK_HOST
    is_remote = peer_address not in (LOOPBACK_HOST, request.scope["server"][0])
    return f"http://{request.url.netloc}" if is_remote and not context.is_proxied else context.urls[0]


def _render_qr_data_uri(link: str) -> str:
    return segno.make_qr(link).svg_data_uri(light="white", omitsize=True)


@cache
def _create_jinja_environment() -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(FRONTEND_DIRECTORY / "class"), autoescape=True)
    environment.filters |= {
        "render_qr_data_uri": _render_qr_data_uri,
        "format_secret": format_secret,
        "format_local_datetime": format_local_datetime,
        "format_noun_count": format_noun_count,
        "describe_assignment": describe_assignment,
        "build_class_comparison_url": build_class_comparison_url,
    }
    environment.globals |= {"MAX_USER_NAME_LENGTH": MAX_USER_NAME_LENGTH, "FONT_URL": find_app_font_url()}
    return environment

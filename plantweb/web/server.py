"""Run the app with uvicorn, in local mode or class mode."""

import importlib.util
import io
import socket
import sys
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Thread

import click
import uvicorn
from starlette.types import ASGIApp
lazy import segno

from plantweb.library.classroom.roster import Classroom
from plantweb.library.service import Library
from plantweb.web.active_library import open_server_library
from plantweb.web.auth.session import SESSION_TOKEN_HEADER, ClassroomContext, set_classroom_context
from plantweb.web.network import (
    ALL_INTERFACES_HOST,
    LOOPBACK_HOST,
    list_server_urls,
    normalize_public_url,
    open_listening_socket,
)
from plantweb.web.streamlit_internals import reload_streamlit_config

SHUTDOWN_TIMEOUT_S = 3  # for requests in flight; an upload would otherwise block Ctrl+C

_CLASSROOM_STREAMLIT_OPTIONS = {
    "server.allowedHosts": ["*"],
    "server.trustedUserHeaders": {SESSION_TOKEN_HEADER: SESSION_TOKEN_HEADER},
    # AccessControlMiddleware checks the origin instead, which needs no cookie that scripts can read.
    "server.enableXsrfProtection": False,
}


def serve_locally(*, port: int | None, data_directory: Path | None, open_browser: bool) -> None:
    """Serve the app on loopback until Ctrl+C. `port` defaults to the first free one from 8501."""
    with open_server_library(data_directory) as library, open_listening_socket(LOOPBACK_HOST, port) as listener:
        app, url = _load_app({}), f"http://{LOOPBACK_HOST}:{listener.getsockname()[1]}"
        click.echo(f"plantweb is at {url}")
        if open_browser:
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        _run_uvicorn(app, listener, library)


def serve_class(*, port: int | None, data_directory: Path | None, host: str | None, url: str | None) -> None:
    """Serve the app to a class until Ctrl+C. `url` is the public URL of a reverse proxy, if there is one."""
    url = url and normalize_public_url(url)
    # Behind HTTPS, a public HTTP listener would let session tokens cross the network unencrypted.
    host = host or (LOOPBACK_HOST if url and url.startswith("https:") else ALL_INTERFACES_HOST)
    with open_server_library(data_directory) as library, open_listening_socket(host, port) as listener:
        direct_urls = list_server_urls(*listener.getsockname())
        context = ClassroomContext(Classroom(library.root), [url] if url else direct_urls, is_proxied=bool(url))
        with set_classroom_context(context):
            app = _load_app(_CLASSROOM_STREAMLIT_OPTIONS)
            _print_class_invitation(context, direct_urls)
            _run_uvicorn(app, listener, library)


def _print_class_invitation(context: ClassroomContext, direct_urls: list[str]) -> None:
    url = context.urls[0]
    class_link, qr_code = context.build_class_link(url), io.StringIO()
    segno.make_qr(class_link).terminal(qr_code, border=2, compact=True)
    click.echo(f"plantweb is at {url}")
    if other_urls := [direct_url for direct_url in direct_urls if direct_url != url]:
        click.echo(f"It {'listens' if context.is_proxied else 'is also'} at {', '.join(other_urls)}")
    # A camera needs dark on light, whatever the terminal's theme. Bytes, because redirected output may not be UTF-8.
    for line in qr_code.getvalue().splitlines():
        click.echo((click.style(line, "bright_white", "black") if sys.stdout.isatty() else line).encode())
    click.echo(f"Class link:   {class_link}\n{context.classroom.roster.format_credentials()}")
    click.echo(f"Keep the key off the projector. Enter it at {url}/join?reviewer, which leads to a page to project.")


def _run_uvicorn(app: ASGIApp, listener: socket.socket, library: Library) -> None:
    config = uvicorn.Config(
        app,
        log_level="warning",
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
        proxy_headers=False,  # any client can forge forwarding headers
        ws_per_message_deflate=False,  # compression blocks the event loop; Streamlit's own server disables it too
    )
    click.echo(f"Recordings are kept in {library.root}\nPress Ctrl+C to stop.")
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _load_app(config_overrides: Mapping[str, object]) -> ASGIApp:
    """Import streamlit_app.py, which is inside the package in a wheel and beside it in a checkout."""
    package_directory = Path(__file__).resolve().parents[1]
    app_directory = package_directory / "app"
    if not app_directory.is_dir():
        app_directory = package_directory.parent
    spec = importlib.util.spec_from_file_location("streamlit_app", app_directory / "streamlit_app.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # Only now does Streamlit know the app's directory, whose .streamlit/config.toml takes precedence.
    reload_streamlit_config(config_overrides)
    return module.app

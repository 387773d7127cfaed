"""Serve scripts at versioned URLs: the frontend's ES modules and plotly.js."""

import gzip
from functools import cache

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from plantweb.report.html import load_plotly_script
from plantweb.web.assets import COMPONENTS_DIRECTORY, MODULE_PATHS, MODULES_URL
from plantweb.web.routes.errors import NotFoundError
from plantweb.web.urls import PLOTLY_URL

# The access control middleware marks every response without a Cache-Control header as no-store.
IMMUTABLE_CACHE_HEADERS = {"Cache-Control": "private, max-age=31536000, immutable"}
# Not guessed from the suffix: the Windows registry may map .js to text/plain, which browsers refuse to run.
_JAVASCRIPT_MEDIA_TYPE = "text/javascript"


async def serve_frontend_module(request: Request) -> Response:
    """Return the ES module that the path parameter `module` names."""
    path = request.path_params["module"]
    if path not in MODULE_PATHS:
        raise NotFoundError(f"There is no script {path!r}. Load the page again.")
    return FileResponse(COMPONENTS_DIRECTORY / path, media_type=_JAVASCRIPT_MEDIA_TYPE, headers=IMMUTABLE_CACHE_HEADERS)


async def serve_plotly_script(request: Request) -> Response:
    """Return plotly.js, compressed if the client accepts gzip."""
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(load_plotly_script(), media_type=_JAVASCRIPT_MEDIA_TYPE, headers=IMMUTABLE_CACHE_HEADERS)
    headers = IMMUTABLE_CACHE_HEADERS | {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
    return Response(compress_plotly_script(), media_type=_JAVASCRIPT_MEDIA_TYPE, headers=headers)


@cache
def compress_plotly_script() -> bytes:
    """Compress once per process, because a whole class requests the script at the same time."""
    return gzip.compress(load_plotly_script(), compresslevel=5)


STATIC_ROUTES = [
    ("GET", MODULES_URL + "/{module:path}", serve_frontend_module),
    ("GET", PLOTLY_URL, serve_plotly_script),
]

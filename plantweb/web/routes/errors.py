"""Map exceptions in routes and pages to a user-facing message and an HTTP status."""

from collections.abc import Awaitable, Callable
from functools import wraps

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from plantweb.diagnostics import DISK_FULL_ERRNOS, is_file_error, redact_log_path, report_error
from plantweb.errors import InputError
from plantweb.library.export.formats import UnknownExportError
from plantweb.library.ingest.uploads import UploadExpiredError
from plantweb.web.active_library import get_authorized_library, get_log_directory
from plantweb.web.auth.session import get_classroom_context

type Endpoint = Callable[[Request], Awaitable[Response]]


class NotFoundError(InputError):
    """The requested resource does not exist (HTTP 404)."""


def map_error_to_http(error: Exception) -> tuple[str, int]:
    """Return the user-facing message and the HTTP status for `error`, and log it if it is unexpected."""
    if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
        return "The disk that plantweb saves to is full; erase a recording or delete other files, and try again.", 507
    message = report_error(error, get_log_directory(), "A page or request failed")
    if get_classroom_context():
        message = redact_log_path(message)
    if isinstance(error, InputError):
        return message, 404 if isinstance(error, NotFoundError | UnknownExportError | UploadExpiredError) else 400
    return message, 507 if is_file_error(error) else 500


def handle_uncaught_error(request: HTTPConnection, error: Exception) -> Response:
    """Handle an exception that no route has caught. The response bypasses the middleware and its headers."""
    message, status = map_error_to_http(error)
    return PlainTextResponse(message, status, {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})


def wrap_with_error_handling(endpoint: Endpoint) -> Endpoint:
    """Wrap `endpoint` so that an exception becomes the JSON response {"error": message}.

    The path parameter `id`, if the route has one, must be a recording that the user can access, or the status is 404.
    """

    @wraps(endpoint)
    async def handle_request(request: Request) -> Response:
        try:
            if "id" in request.path_params and not await run_in_threadpool(
                get_authorized_library().find_recording, request.path_params["id"]
            ):
                return _build_error_response("This recording is not in the library.", 404)
            return await endpoint(request)
        except HTTPException:  # raised by Starlette, for example for an oversized body
            raise
        except Exception as error:
            return _build_error_response(*map_error_to_http(error))

    return handle_request


def _build_error_response(message: str, status: int) -> Response:
    return JSONResponse({"error": message}, status)

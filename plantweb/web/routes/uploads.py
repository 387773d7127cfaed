"""Routes of the resumable upload, listed in docs/server.md. Every request is safe to retry.

They need no Streamlit session, so an upload survives while a phone's file picker suspends the page.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import msgspec
from anyio import CapacityLimiter, to_thread
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from plantweb.errors import InputError
from plantweb.library.ingest.questions import QUESTION_ERRORS
from plantweb.library.storage.recordings import Recording
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_classroom_context, request_session_token
from plantweb.web.urls import UPLOADS_URL

UPLOAD_CHUNK_BYTES = 10**6  # by default, nginx rejects a body above 1 MiB
LOCAL_UPLOAD_CHUNK_BYTES = 16 * 10**6  # local mode has no proxy, and each chunk waits for the disk
MAX_FILE_LIST_BYTES = 32 * 10**6  # the names of half a million photos
# Idle timeout within a request body. It is shorter than the browser's, so that a retry finds the partial chunk stored.
UPLOAD_READ_TIMEOUT_S = 10

# Separate thread limits, so that uploads which wait for the disk or a decoder do not starve previews and edits.
_WRITE_LIMITER = CapacityLimiter(16)
_FINALIZE_LIMITER = CapacityLimiter(40)
_READ_LIMITER = CapacityLimiter(1)
# (session token, upload id). Without the token, the 503 response would reveal another user's upload.
_finalizing_uploads: set[tuple[str, str]] = set()


@dataclass(frozen=True)
class _CreateUploadRequest:
    files: list[tuple[str, Annotated[int, msgspec.Meta(ge=0, le=2**53)]]]  # name and size in bytes
    key: str = ""  # resumes the unfinished upload with the same files and key


def _get_max_chunk_bytes() -> int:
    return UPLOAD_CHUNK_BYTES if get_classroom_context() else LOCAL_UPLOAD_CHUNK_BYTES


async def _read_request_body(request: Request, max_bytes: int, too_large_message: str) -> bytearray:
    """Read the body until it ends, the client disconnects or the idle timeout expires."""
    body = bytearray()
    with suppress(ClientDisconnect, TimeoutError):
        async with asyncio.timeout(UPLOAD_READ_TIMEOUT_S) as timeout:
            async for data in request.stream():
                body += data
                if len(body) > max_bytes:
                    raise InputError(too_large_message)
                timeout.reschedule(asyncio.get_running_loop().time() + UPLOAD_READ_TIMEOUT_S)
                # Streamlit sends one page element per iteration of the event loop. If every upload read data in each
                # iteration, a page would take seconds.
                async with _READ_LIMITER:
                    await asyncio.sleep(0)
    return body


async def _create_upload(request: Request) -> Response:
    body = await _read_request_body(
        request, MAX_FILE_LIST_BYTES, "These are too many files for one upload; choose a ZIP of them."
    )
    if len(body) < int(request.headers.get("content-length", 0)):
        return JSONResponse({"error": "The list of files was cut short; send it again."}, 408)
    try:
        payload = msgspec.json.decode(body, type=_CreateUploadRequest)
    except msgspec.MsgspecError, UnicodeError:
        raise InputError("The upload did not list its files; load the page again.") from None

    def create_or_resume() -> Response:
        uploads = get_authorized_library().uploads
        upload_id = uploads.create(files=payload.files, resume_key=payload.key)
        checkpoints = uploads.get_checkpoints(upload_id)
        return JSONResponse({"upload": upload_id, "piece_bytes": _get_max_chunk_bytes(), "received": checkpoints})

    return await to_thread.run_sync(create_or_resume, limiter=_WRITE_LIMITER)


async def _get_upload_status(request: Request) -> Response:
    uploads = get_authorized_library().uploads
    return JSONResponse({"received": await run_in_threadpool(uploads.get_checkpoints, request.path_params["upload"])})


async def _receive_chunk(request: Request) -> Response:
    max_bytes = _get_max_chunk_bytes()
    too_large_message = f"A piece of a file may hold {max_bytes:,} bytes; send smaller ones."
    chunk = await _read_request_body(request, max_bytes, too_large_message)
    offset = request.query_params.get("offset", "")
    if not (offset.isdecimal() and len(offset) < 20):
        raise InputError("A piece of the upload did not say where it belongs; load the page again.")
    upload_id, file_index = request.path_params["upload"], request.path_params["number"]
    write_chunk = partial(get_authorized_library().uploads.write_chunk, upload_id, file_index, int(offset), chunk)
    return JSONResponse({"received": await to_thread.run_sync(write_chunk, limiter=_WRITE_LIMITER)})


async def _finalize_upload(request: Request) -> Response:
    upload_id, query = request.path_params["upload"], request.query_params

    def import_upload() -> Recording:
        if "rig" in query:
            return get_authorized_library().add_rig_image(query["rig"], upload_id)
        if "tracing" in query:
            return get_authorized_library().add_tracing(query["tracing"], upload_id)
        return get_authorized_library().add_upload(upload_id, "roots" if query.get("kind") == "roots" else "shoots")

    key = request_session_token.get(), upload_id
    if key in _finalizing_uploads:  # a browser or proxy has timed out and retried; each retry would block a thread
        return JSONResponse({"error": "The files are still being read; ask again."}, 503, {"Retry-After": "1"})
    _finalizing_uploads.add(key)
    try:
        recording = await to_thread.run_sync(import_upload, limiter=_FINALIZE_LIMITER)
    except QUESTION_ERRORS:  # the upload is retained, and the start page shows the question
        return JSONResponse({"recording": None})
    finally:
        _finalizing_uploads.discard(key)
    return JSONResponse({"recording": recording.id})


async def _discard_upload(request: Request) -> Response:
    uploads = get_authorized_library().uploads
    await to_thread.run_sync(uploads.discard, request.path_params["upload"], limiter=_WRITE_LIMITER)
    return Response(status_code=204)


UPLOAD_ROUTES = [
    ("POST", UPLOADS_URL, _create_upload),
    ("GET", UPLOADS_URL + "/{upload}", _get_upload_status),
    ("PUT", UPLOADS_URL + "/{upload}/{number:int}", _receive_chunk),
    ("POST", UPLOADS_URL + "/{upload}/finish", _finalize_upload),
    ("DELETE", UPLOADS_URL + "/{upload}", _discard_upload),
]

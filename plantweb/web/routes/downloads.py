"""Routes that export files and serve them.

    GET  PREFIX/NAME    the file, once it is exported
    POST PREFIX/NAME    JSON lines during the export: {"done": 0 to 1}, and finally {"url": ...} or {"error": ...}

PREFIX is the downloads URL of a recording or a selection. Files are written to the library's disk, because /tmp may
be in memory.
"""

import asyncio
import hashlib
import json
import shutil
import threading
from collections.abc import AsyncIterator
from pathlib import Path

from cachetools import LRUCache
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

from plantweb.errors import InputError
from plantweb.files.random_ids import generate_id, is_valid_id
from plantweb.files.zip_archive import READ_CHUNK_BYTES
from plantweb.library.export.selection import Selection
from plantweb.model.tracks import ProgressCallback
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import authenticate_class_member
from plantweb.web.routes.errors import NotFoundError, map_error_to_http
from plantweb.web.urls import PREPARED_DOWNLOADS_URL, build_recording_downloads_url, build_selection_downloads_url

_PROGRESS_INTERVAL_S = 0.25
_DOWNLOAD_TTL_S = 300  # an exported file is retained this long, because a browser may request it twice
_MAX_REGISTERED_SELECTIONS = 512  # an evicted selection is registered again by its page's next run
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".html": "text/html",
    ".mp4": "video/mp4",
    ".png": "image/png",
    ".rsml": "application/xml",
    ".svg": "image/svg+xml",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".zip": "application/zip",
}

_registered_selections: LRUCache[tuple[str, str], Selection] = LRUCache(_MAX_REGISTERED_SELECTIONS)
_registered_selections_lock = threading.Lock()


def register_selection_url(selection: Selection) -> str:
    """Store `selection`, whose ids may not fit in a URL, under a token, and return the prefix of its downloads."""
    token = hashlib.sha256(repr(selection).encode()).hexdigest()[:32]
    with _registered_selections_lock:
        _registered_selections[_build_selection_key(token)] = selection
    return build_selection_downloads_url(token)


def _build_selection_key(token: str) -> tuple[str, str]:
    """Scope `token` to the current user, because a selection's filters contain that student's private labels."""
    user = authenticate_class_member()
    return user.owner if user else "", token


def _resolve_export_target(request: Request) -> str | Selection:
    """Return the recording id or the selection that the request's path names."""
    if "id" in request.path_params:
        return str(request.path_params["id"])
    key = _build_selection_key(request.path_params["token"])
    with _registered_selections_lock:
        selection = _registered_selections.get(key)
    if selection is None:
        raise NotFoundError("This link is out of date; load the page again.")
    return selection


def _export_to_temporary_directory(
    target: str | Selection, file_name: str, progress: ProgressCallback | None = None
) -> Path:
    """Export one file into a new directory with a random name, and return the file's path."""
    library = get_authorized_library()
    directory = library.get_download_directory(generate_id())
    directory.mkdir(parents=True)
    try:
        (path,) = library.export_files(target, [file_name], directory, progress)
    except BaseException:
        _remove_download_directory(directory)
        raise
    return path


def _remove_download_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)


def _schedule_download_removal(path: Path) -> None:
    asyncio.get_running_loop().call_later(_DOWNLOAD_TTL_S, _remove_download_directory, path.parent)


def _build_file_response(path: Path, background: BackgroundTask | None = None) -> Response:
    response = FileResponse(path, media_type=_MEDIA_TYPES[path.suffix], background=background, filename=path.name)
    response.chunk_size = READ_CHUNK_BYTES  # large, because each read is dispatched to a thread
    return response


async def _serve_download(request: Request) -> Response:
    target, file_name = _resolve_export_target(request), request.path_params["name"]
    path = await run_in_threadpool(_export_to_temporary_directory, target, file_name)
    _schedule_download_removal(path)  # the background task is skipped if the client disconnects
    return _build_file_response(path, BackgroundTask(_remove_download_directory, path.parent))


async def _prepare_download(request: Request) -> Response:
    lines = _stream_export_progress(_resolve_export_target(request), request.path_params["name"])
    return StreamingResponse(lines, headers={"X-Accel-Buffering": "no"}, media_type="application/x-ndjson")


async def _stream_export_progress(target: str | Selection, file_name: str) -> AsyncIterator[str]:
    """Run an export and yield its progress as JSON lines. Closing the stream cancels the export."""
    done_fraction, is_cancelled = 0.0, False

    def update_progress(done: int, total: int) -> None:
        nonlocal done_fraction
        if is_cancelled:
            raise InputError("The page was closed.")
        done_fraction = done / total

    def schedule_removal(task: asyncio.Task[Path]) -> None:
        if not task.cancelled() and not task.exception():
            _schedule_download_removal(task.result())

    export = asyncio.create_task(run_in_threadpool(_export_to_temporary_directory, target, file_name, update_progress))
    export.add_done_callback(schedule_removal)
    try:
        while not (await asyncio.wait([export], timeout=_PROGRESS_INTERVAL_S))[0]:
            yield json.dumps({"done": round(done_fraction, 3)}) + "\n"
    finally:
        is_cancelled = True
    try:
        download_id = export.result().parent.name.partition("-")[0]
        result = {"url": PREPARED_DOWNLOADS_URL + download_id}
    except Exception as error:
        result = {"error": map_error_to_http(error)[0]}
    yield json.dumps(result) + "\n"


async def _serve_prepared_download(request: Request) -> Response:
    download_id = request.path_params["download_id"]
    if is_valid_id(download_id):
        directory = get_authorized_library().get_download_directory(download_id)
        if path := next(directory.glob("*"), None):
            return _build_file_response(path)
    raise NotFoundError("This file is no longer kept; download it again.")


DOWNLOAD_ROUTES = [
    ("GET", PREPARED_DOWNLOADS_URL + "{download_id}", _serve_prepared_download),
    *(
        (method, prefix + "{name}", endpoint)
        for prefix in (build_recording_downloads_url("{id}"), build_selection_downloads_url("{token}"))
        for method, endpoint in (("GET", _serve_download), ("POST", _prepare_download))
    ),
]

"""Routes for a recording's frames, overlays and proposals, and the table of API routes.

They carry what is too large or too frequent for Streamlit's WebSocket. An error response has a status of 400 or more
and the body {"error": a user-facing message}.
"""

from dataclasses import asdict

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from plantweb.web.active_library import get_authorized_library
from plantweb.web.routes.downloads import DOWNLOAD_ROUTES
from plantweb.web.routes.errors import wrap_with_error_handling
from plantweb.web.routes.static import IMMUTABLE_CACHE_HEADERS, STATIC_ROUTES
from plantweb.web.routes.uploads import UPLOAD_ROUTES
from plantweb.web.urls import REVISION_URL, build_recording_url
from plantweb.web.viewer.frame_overlay import build_overlay_json

# A class waits minutes for its tips, so requests are held open. Ctrl+C waits for them, up to `SHUTDOWN_TIMEOUT_S`.
LONG_POLL_TIMEOUT_S = 2.5
_REGION_PATH = "{left:int},{top:int},{right:int},{bottom:int}/{px:int}.jpg"


def get_revision_tag(recording_id: str | None) -> str:
    """Return a tag that changes with the recording or, without `recording_id`, with any that the user can access."""
    if recording_id:
        return str(get_authorized_library().get_revision(recording_id))
    revisions = [revision for revision, _ in get_authorized_library().get_all_reviews().values()]
    return f"{len(revisions)}-{sum(revisions)}"


async def _serve_frame_preview(request: Request) -> Response:
    recording_id, frame = request.path_params["id"], request.path_params["frame"]
    is_flipped = "turned" in request.query_params
    jpeg = await run_in_threadpool(get_authorized_library().get_preview, recording_id, frame, flipped=is_flipped)
    return Response(jpeg, media_type="image/jpeg", headers=IMMUTABLE_CACHE_HEADERS)


async def _serve_frame_region(request: Request) -> Response:
    params, is_flipped = request.path_params, "turned" in request.query_params
    box = params["left"], params["top"], params["right"], params["bottom"]
    jpeg = await run_in_threadpool(
        get_authorized_library().render_region, params["id"], params["frame"], box, params["px"], flipped=is_flipped
    )
    return Response(jpeg, media_type="image/jpeg", headers=IMMUTABLE_CACHE_HEADERS)


async def _serve_frame_overlay(request: Request) -> Response:
    overlay = await run_in_threadpool(build_overlay_json, request.path_params["id"], request.path_params["frame"])
    return Response(overlay, media_type="application/json")


async def _serve_proposed_sources(request: Request) -> Response:
    sources = await run_in_threadpool(get_authorized_library().propose_sources, request.path_params["id"])
    return JSONResponse({"sources": [asdict(source) for source in sources]})


async def _serve_proposed_tips(request: Request) -> Response:
    library = get_authorized_library()
    tips = await run_in_threadpool(library.poll_proposed_tips, request.path_params["id"], LONG_POLL_TIMEOUT_S)
    return JSONResponse({"tips": tips and [asdict(tip) for tip in tips]})


async def _serve_revision_tag(request: Request) -> Response:
    return JSONResponse(await run_in_threadpool(get_revision_tag, request.query_params.get("of")))


API_ROUTES = [
    Route(path, wrap_with_error_handling(endpoint), methods=[method])
    for method, path, endpoint in (
        *UPLOAD_ROUTES,
        ("GET", build_recording_url("{id}") + "frames/{frame:int}.jpg", _serve_frame_preview),
        ("GET", build_recording_url("{id}") + "details/{frame:int}/" + _REGION_PATH, _serve_frame_region),
        ("GET", build_recording_url("{id}") + "overlays/{frame:int}.json", _serve_frame_overlay),
        ("GET", build_recording_url("{id}") + "proposal", _serve_proposed_sources),
        ("GET", build_recording_url("{id}") + "tips", _serve_proposed_tips),
        ("GET", REVISION_URL, _serve_revision_tag),
        *STATIC_ROUTES,
        *DOWNLOAD_ROUTES,
    )
]

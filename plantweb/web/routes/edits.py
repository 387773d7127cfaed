"""Routes through which the viewer saves. Unlike a message on Streamlit's WebSocket, a request outlives its page.

    POST .../edits/setup or .../edits/review   {"sender", "known": a revision, "events": [{"number", ...}]}
         -> {"refusals": [error message], "state": if it has changed, "foreign": whether another client changed it,
             "length_error": {"text", "message"}, if an event's "length_text" is not a valid length of the ruler}
    POST .../verdict                           {"verdict", "note", "seen": a revision}
    POST .../hand-in                           {}
    POST .../history                           {} -> {"history": every entry; the state has only the newest}

A request without events polls for other clients' changes. With "busy", the response always includes the state, which
holds the progress of a re-tracking job.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from plantweb.errors import InputError
from plantweb.library.classroom.roster import User
from plantweb.library.review.approval import ReviewDecision
from plantweb.library.review.edits import Edit, HistoryAction
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_request_user
from plantweb.web.routes.errors import Endpoint, wrap_with_error_handling
from plantweb.web.urls import build_recording_url
from plantweb.web.viewer.review_state import build_review_state, serialize_history
from plantweb.web.viewer.setup_state import (
    RECORDING_EDIT_LOCK,
    MalformedEventError,
    apply_mark_events,
    build_setup_state,
    find_length_error,
)

_MAX_REQUEST_BYTES = 8 << 20  # the body is read into memory; this fits thousands of redrawn roots
_MALFORMED_REQUEST_MESSAGE = "plantweb did not understand the page. Reload it, and make the change again."

type JsonObject = dict[str, Any]
type _SafeInteger = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]  # JavaScript's Number.MAX_SAFE_INTEGER


# The field names of these three classes are the JSON keys of the requests.
@dataclass(frozen=True)
class _SyncRequest:
    sender: Annotated[str, msgspec.Meta(pattern=r"^[ -~]{0,100}$")]  # random id of the viewer instance
    known: int  # the last revision that the viewer has received
    events: list[JsonObject]
    busy: bool = False


@dataclass(frozen=True)
class _EditEvent:
    number: _SafeInteger  # sequence number per sender
    seen: _SafeInteger  # the revision on which the edit is based
    edit: JsonObject


@dataclass(frozen=True)
class _ReviewDecisionRequest:
    verdict: ReviewDecision
    note: str
    seen: int  # the revision that was reviewed


def _handle_setup_edits(recording_id: str, body: _SyncRequest, user: User) -> JsonObject:
    with RECORDING_EDIT_LOCK:
        library = get_authorized_library()
        revision_before = library.get_revision(recording_id)
        try:
            errors = apply_mark_events(recording_id, body.sender, body.events, user.author)
        except MalformedEventError as error:
            raise InputError(_MALFORMED_REQUEST_MESSAGE) from error
        revision_after = library.get_revision(recording_id)
    response = _build_sync_response(
        body, errors, revision_before, revision_after, lambda: build_setup_state(recording_id)
    )
    return response | ({"length_error": length_error} if (length_error := find_length_error(body.events)) else {})


def _handle_review_edits(recording_id: str, body: _SyncRequest, user: User) -> JsonObject:
    edits = [_convert_event_to_edit(_validate_payload(event, _EditEvent)) for event in body.events]
    with RECORDING_EDIT_LOCK:
        library = get_authorized_library()
        revision_before = library.get_revision(recording_id)
        errors = library.submit_edits(recording_id, body.sender, edits, user.author).errors if edits else []
        revision_after = library.get_revision(recording_id)
    return _build_sync_response(
        body, errors, revision_before, revision_after, lambda: build_review_state(recording_id, user.author)
    )


def _build_sync_response(
    body: _SyncRequest,
    errors: list[str],
    revision_before: int,
    revision_after: int,
    build_state: Callable[[], JsonObject],
) -> JsonObject:
    """Build the response to `body`, given the revisions immediately before and after its own events."""
    if not (body.busy or body.events or revision_after != body.known):
        return {"refusals": []}
    state = build_state()
    has_foreign_changes = revision_before != body.known or state["revision"] != revision_after
    return {"refusals": errors, "state": state, "foreign": has_foreign_changes}


def _convert_event_to_edit(event: _EditEvent) -> Edit:
    kind = event.edit.get("kind")
    if kind in ("revert", "reapply"):
        return Edit(event.number, _validate_payload(event.edit, HistoryAction), event.seen)
    return Edit(event.number, kind if kind in ("undo", "redo") else event.edit, event.seen)


def _handle_review_decision(recording_id: str, body: _ReviewDecisionRequest, user: User) -> JsonObject:
    get_authorized_library().submit_review(recording_id, body.verdict, body.note, user.author, body.seen)
    return {}


def _handle_hand_in(recording_id: str, body: JsonObject, user: User) -> JsonObject:
    get_authorized_library().hand_in_recording(recording_id, user.author)
    return {}


def _handle_history_request(recording_id: str, body: JsonObject, user: User) -> JsonObject:
    return {"history": serialize_history(get_authorized_library().get_audit_log(recording_id), user.author)}


def _validate_payload[Payload](payload: object, payload_type: type[Payload]) -> Payload:
    try:
        return msgspec.convert(payload, payload_type)
    except msgspec.ValidationError as error:
        raise InputError(_MALFORMED_REQUEST_MESSAGE) from error


def _create_json_endpoint[Body](handler: Callable[[str, Body, User], JsonObject], body_type: type[Body]) -> Endpoint:
    async def handle_request(request: Request) -> Response:
        try:
            payload = json.loads(await request.body())  # msgspec's parser would reject a note with a lone surrogate
        except (ValueError, RecursionError, ClientDisconnect) as error:
            raise InputError(_MALFORMED_REQUEST_MESSAGE) from error
        body, user = _validate_payload(payload, body_type), get_request_user(request.cookies)
        return JSONResponse(await run_in_threadpool(handler, request.path_params["id"], body, user))

    return wrap_with_error_handling(handle_request)


EDIT_ROUTES = [
    Route(build_recording_url("{id}") + path, endpoint, methods=["POST"], max_body_size=_MAX_REQUEST_BYTES)
    for path, endpoint in (
        ("edits/setup", _create_json_endpoint(_handle_setup_edits, _SyncRequest)),
        ("edits/review", _create_json_endpoint(_handle_review_edits, _SyncRequest)),
        ("verdict", _create_json_endpoint(_handle_review_decision, _ReviewDecisionRequest)),
        ("hand-in", _create_json_endpoint(_handle_hand_in, dict)),
        ("history", _create_json_endpoint(_handle_history_request, dict)),
    )
]

"""Tests of the routes through which the viewer saves."""

import json
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from starlette.requests import Request

from plantweb.web.routes.edits import EDIT_ROUTES

MOVE_EDIT = {"kind": "move", "track": 1, "frame": 3, "x": 5, "y": 6}


@pytest.fixture
def post_events(library, lost_tip_recording):
    scope = {
        "type": "http",
        "path_params": {"id": lost_tip_recording.id},
        "headers": [(b"cookie", b"plantweb_name=Zo%C3%AB")],
    }

    def send(path, *events, known_revision=None, **extra_fields):
        known_revision = library.get_revision(lost_tip_recording.id) if known_revision is None else known_revision
        body = {"sender": "tab", "known": known_revision, "events": events} | extra_fields
        (route,) = (route for route in EDIT_ROUTES if route.path.endswith(path))

        async def receive():
            return {"type": "http.request", "body": json.dumps(body).encode()}

        with ThreadPoolExecutor(1) as executor:  # Playwright may be running an event loop in this thread
            return json.loads(executor.submit(anyio.run, route.endpoint, Request(scope, receive)).result().body)

    return send


def make_trim_event(number, old_range, new_range):
    return {"number": number, "changes": [{"part": "trim", "was": old_range, "now": new_range}]}


def test_setup_route_applies_resent_event_once(library, lost_tip_recording, post_events):
    trim_event, restore_event = make_trim_event(1, [0, 30], [5, 30]), make_trim_event(2, [5, 30], [0, 30])
    post_events("edits/setup", trim_event, restore_event)
    response = post_events("edits/setup", trim_event)
    assert (response["refusals"], response["state"]["marks"]["trim"]) == ([], [0, 30])


@pytest.mark.parametrize("trim", [[1, 2, 3], [], ["0", "9"]])
def test_setup_route_rejects_invalid_trim(library, lost_tip_recording, post_events, trim):
    assert "not saved" in post_events("edits/setup", make_trim_event(1, [0, 30], trim))["refusals"][0]
    assert library.get_recording(lost_tip_recording.id).setup == lost_tip_recording.setup


def test_poll_returns_state_only_after_change(library, lost_tip_recording, post_events):
    known_revision = library.get_revision(lost_tip_recording.id)
    assert "state" not in post_events("edits/review")
    own_response = post_events("edits/review", {"number": 1, "seen": known_revision, "edit": MOVE_EDIT})
    assert not own_response["foreign"] and own_response["state"]["history"][0]["author"] == "Zoë"
    assert post_events("edits/review", known_revision=known_revision, sender="another")["foreign"]


def test_review_route_applies_edit_after_invalid_one(library, lost_tip_recording, post_events):
    revision = library.get_revision(lost_tip_recording.id)
    edits = (MOVE_EDIT | {"x": "left"}, MOVE_EDIT)
    response = post_events(
        "edits/review", *({"number": number, "seen": revision, "edit": edit} for number, edit in enumerate(edits, 1))
    )
    assert len(response["refusals"]) == len(library.list_corrections(lost_tip_recording.id)) == 1


def test_review_route_rejects_oversized_event_number(post_events):
    assert "Reload" in post_events("edits/review", {"number": 2**64, "seen": 0, "edit": MOVE_EDIT})["error"]


@pytest.mark.parametrize("path", ["edits/setup", "edits/review", "verdict"])
def test_edit_routes_reject_malformed_body(library, lost_tip_recording, post_events, path):
    revision_before = library.get_revision(lost_tip_recording.id)
    assert "Reload" in post_events(path, {"number": 1}, verdict="maybe", note="", seen=revision_before)["error"]
    assert library.get_revision(lost_tip_recording.id) == revision_before


@pytest.mark.parametrize(
    ("text", "expected_mm"),
    [("1 inch", 25.4), ("20 millimetres", 20), ("20.", 20), ("0", None), ("-3", None), ("long", None)],
)
def test_setup_route_parses_length_or_keeps_the_scale(library, lost_tip_recording, post_events, text, expected_mm):
    ends = [{"x": x, "y": 0, "frame": 0} for x in (0, 50)]
    # The viewer has not yet received the length when it sends the ends.
    change = {"part": "ruler", "was": {"ends": [], "length_mm": None}, "now": {"ends": ends, "length_mm": None}}
    events = {"length_text": "10"}, {"changes": [change]}, {"length_text": text}
    response = post_events("edits/setup", *({"number": number, **event} for number, event in enumerate(events, 1)))
    assert response["refusals"] == [] and ("length_error" in response) == (expected_mm is None)
    assert library.get_recording(lost_tip_recording.id).setup.calibration.mm_per_px == (expected_mm or 10) / 50

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb.corrections import Label, Move, Trim, Unusable
from plantweb.library.archive.writer import write_archive
from plantweb.library.review.edits import Edit
from plantweb.model.tracks import Tracking
from plantweb.web.routes.recordings import get_revision_tag
from plantweb.web.viewer.review_state import build_review_state

REVIEWER_NOTE = "<img src=x> **Trim** the hand"


@pytest.fixture
def queued_recordings(library, marked_recording):
    """Tracked recordings by doubtful frame count, in a library that also has an untracked one."""

    def add_recording(doubtful_count):
        frames = np.arange(marked_recording.clip.frames)
        table = pd.DataFrame({"track": 1, "frame": frames, "x_px": 10.0, "y_px": 20.0, "confidence": 1.0})
        table["status"] = np.where(frames < doubtful_count, "doubtful", "tracked")
        tracking = Tracking(table, np.tile(np.eye(2, 3), (len(frames), 1, 1)))
        setup = replace(
            marked_recording.setup,
            name=f"with {doubtful_count}",
            tips=(replace(marked_recording.setup.tips[0], x=doubtful_count),),
        )
        return library.add_with_result(marked_recording.source, setup, tracking, copy=True)

    return {doubtful_count: add_recording(doubtful_count) for doubtful_count in (2, 0, 9)}


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def list_doubtful_counts(app):
    return [int(number) for number in re.findall(r"<b>with (\d+)", get_html(app))]


def test_review_queue_shows_empty_state(open_page, marked_recording):
    assert "None has been tracked yet" in open_page("review_queue").info[0].value


def test_review_queue_sorts_by_doubt_and_reopens_recording_that_is_handed_in_again(
    open_page, library, queued_recordings
):
    assert list_doubtful_counts(open_page("review_queue")) == [9, 2, 0]
    for doubtful_count, decision, note in ((9, "returned", REVIEWER_NOTE), (0, "approved", "")):
        library.submit_review(
            queued_recordings[doubtful_count].id,
            decision,
            note,
            "lab",
            library.get_revision(queued_recordings[doubtful_count].id),
        )
    app = open_page("review_queue")
    assert list_doubtful_counts(app) == [2]
    assert list_doubtful_counts(app.button_group("queue-state").set_value("approved").run()) == [0]
    library.submit_edits(queued_recordings[9].id, "tab", [Edit(1, Move(1, 0, 5, 5))])
    assert list_doubtful_counts(open_page("review_queue")) == [2]
    assert "Returned by lab" in get_html(open_page("upload"))
    metrics_page = open_page("metrics", queued_recordings[9])
    assert "Returned by lab" in get_html(metrics_page)
    metrics_page.button("hand-in").click().run()
    for page in ("upload", "review_queue"):
        assert "To review: handed in again" in get_html(app := open_page(page))
    assert list_doubtful_counts(app) == [9, 2]


def test_queue_row_shows_omissions_labels_and_missing_calibration(open_page, library, queued_recordings):
    edits = [Edit(1, Unusable(None, 5, 24)), Edit(2, Trim(2, 30)), Edit(3, Label(1, genotype="Col-0"))]
    assert library.submit_edits(queued_recordings[0].id, "tab", edits).errors == []
    page_html = get_html(open_page("review_queue"))
    assert "22 of 31 frames left out" in page_html and "Col-0 (1 plant)" in page_html and "no scale" in page_html
    assert "Nothing doubtful" not in page_html
    state = build_review_state(queued_recordings[0].id, "lab")
    assert state["summary"] == ["Frames of plant 1: 9 tracked, 20 left out."]
    assert (state["omissions"], state["missing_calibration"]) == ("22 of 31 frames left out", ["scale", "time"])


def test_skip_opens_next_recording_and_links_stay_in_queue(open_page, queued_recordings):
    app = open_page("review_queue")
    for skipped_count, expected_count in ((9, 2), (2, 0)):
        app.switch_page("pages/review_queue.py")
        app.query_params = {"skip": queued_recordings[skipped_count].id}
        assert queued_recordings[expected_count].id in str(app.run().query_params["recording"])
    queries = {link.proto.label: link.proto.query_string for link in app.get("page_link")}
    assert queries["4 Metrics"] == f"recording={queued_recordings[0].id}&queue=1"
    assert queries["Skip this one"] == f"skip={queued_recordings[0].id}"


def test_deleted_page_restores_recording_with_its_approval(open_page, library, queued_recordings):
    id = queued_recordings[0].id
    library.submit_review(id, "approved", "", "lab", library.get_revision(id))
    library.delete_recording(id, "<i>Ann")
    assert "Deleted by &lt;i&gt;Ann" in get_html(app := open_page("deleted"))
    assert "No deleted recording" in app.button(f"restore-{id}").click().run().info[0].value
    assert library.get_review(id).state == "approved"


def test_imported_page_lists_every_recording_of_the_zip(open_page, library, queued_recordings, tmp_path):
    with (tmp_path / "work.zip").open("wb") as file:
        write_archive(library, [queued_recordings[9].id, queued_recordings[0].id], file)
    app = open_page("upload").switch_page("pages/imported.py")
    app.query_params["first"] = library.add_from_path(tmp_path / "work.zip").id
    assert "Imported 2 recordings" in get_html(app.run()) and list_doubtful_counts(app) == [9, 0]


def test_revision_tag_changes_only_with_displayed_recordings(open_page, library, queued_recordings):
    pages = {None: open_page("review_queue"), queued_recordings[2].id: open_page("metrics", queued_recordings[2])}
    rendered_tags = {
        recording_id: json.loads(app.get("bidi_component")[1].proto.json)["revision"]
        for recording_id, app in pages.items()
    }

    def get_stale_flags():
        return [get_revision_tag(recording_id) != rendered_tag for recording_id, rendered_tag in rendered_tags.items()]

    assert get_stale_flags() == [False, False]
    library.submit_edits(queued_recordings[9].id, "tab", [Edit(1, Move(1, 0, 5, 5))])
    assert get_stale_flags() == [True, False]
    library.submit_edits(queued_recordings[2].id, "tab", [Edit(1, Move(1, 0, 5, 5))])
    assert get_stale_flags() == [True, True]


@pytest.mark.parametrize("page", ["upload", "tracking", "review"])
def test_page_header_escapes_reviewer_note(open_page, library, lost_tip_recording, page):
    library.submit_review(
        lost_tip_recording.id, "returned", REVIEWER_NOTE, "<i>lab", library.get_revision(lost_tip_recording.id)
    )
    page_html = get_html(open_page(page, lost_tip_recording))
    assert "Returned by &lt;i&gt;lab" in page_html and "&lt;img src=x&gt; **Trim** the hand" in page_html

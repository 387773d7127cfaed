from dataclasses import replace

import pytest

from plantweb.corrections import Move, TrackOn
from plantweb.errors import InputError
from plantweb.library.review.approval import Review
from plantweb.model.tracks import Point


@pytest.fixture
def recording_id(library, video, add_static_result):
    return add_static_result(library, library.add_from_path(video).id, Point(50, 60))


def submit_review(library, recording_id, decision, note=""):
    library.submit_review(recording_id, decision, note, "Reviewer", library.get_revision(recording_id))


def test_approval_is_cleared_only_by_a_change(library, recording_id, submit_edits):
    def rename():
        library.update_setup(recording_id, replace(library.get_recording(recording_id).setup, name="Pea"))

    for change in (
        lambda: submit_edits(recording_id, Move(1, 1, 5, 5)),
        lambda: submit_edits(recording_id, "undo"),
        rename,
    ):
        submit_review(library, recording_id, "approved")
        library.update_setup(recording_id, library.get_recording(recording_id).setup)
        library.start_tracking(recording_id)
        submit_edits(recording_id, Move(9, 1, 5, 5))
        assert (library.get_review(recording_id).state, library.get_review(recording_id).author) == (
            "approved",
            "Reviewer",
        )
        change()
        review = library.get_review(recording_id)
        assert review == Review(superseded=review.superseded) and review.superseded.state == "approved"


def test_returned_recording_keeps_its_note_after_a_correction(library, recording_id, video, submit_edits):
    other_id = library.add_from_path(video).id
    submit_review(library, recording_id, "returned", " Look at <b>frame 3</b> ")
    assert not library.get_review(recording_id).changed_since_review
    submit_edits(recording_id, Move(1, 3, 5, 5))
    review = library.get_review(recording_id)
    assert (review.state, review.note, review.changed_since_review) == ("returned", "Look at <b>frame 3</b>", True)
    assert library.get_all_reviews() == {
        recording_id: (library.get_revision(recording_id), review),
        other_id: (0, Review()),
    }


def test_returned_recording_is_open_only_after_it_is_handed_in_again(library, recording_id):
    submit_review(library, recording_id, "returned", "Why?")
    library.hand_in_recording(recording_id, "Ada")
    review = library.get_review(recording_id)
    assert (review.state, review.note, review.superseded.note) == ("open", "", "Why?") and review.handed_in_at
    submit_review(library, recording_id, "returned", "Still?")
    assert (library.get_review(recording_id).state, library.get_review(recording_id).handed_in_at) == ("returned", None)


@pytest.mark.parametrize("note", ["", " \n", "\N{ZERO WIDTH SPACE}"])
def test_return_with_blank_note_is_rejected(library, recording_id, note):
    with pytest.raises(InputError, match="note is empty"):
        submit_review(library, recording_id, "returned", note)
    assert library.get_review(recording_id) == Review()


def test_submit_review_rejects_stale_pending_and_untracked_recordings(library, recording_id, video, submit_edits):
    base_revision = library.get_revision(recording_id)
    submit_edits(recording_id, TrackOn(1, 3, 5, 5))
    with pytest.raises(InputError, match="changed since"):
        library.submit_review(recording_id, "approved", "", "Reviewer", base_revision)
    with pytest.raises(InputError, match="still being tracked"):
        submit_review(library, recording_id, "approved")
    with pytest.raises(InputError, match="no tracking result"):
        submit_review(library, library.add_from_path(video).id, "approved")


def test_audit_log_lists_authors_and_actions(library, recording_id, submit_edits):
    for name in ("P", "Pea"):
        library.update_setup(recording_id, replace(library.get_recording(recording_id).setup, name=name), author="Ben")
    submit_edits(recording_id, Move(1, 3, 5, 6), "undo")
    submit_review(library, recording_id, "returned", "Why?")
    assert [(entry.author, entry.text, entry.is_undone) for entry in library.get_audit_log(recording_id)][1:] == [
        ("", "Tracked.", False),
        ("Ben", "Changed the set-up: name.", False),
        ("Ada", "Moved the tip of track 1 in frame 3 to 5, 6.", True),
        ("Ada", "Undid: Moved the tip of track 1 in frame 3 to 5, 6.", False),
        ("Reviewer", "Returned: Why?", False),
    ]

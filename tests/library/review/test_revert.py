from dataclasses import replace

import pytest

from plantweb.corrections import Move, Remove, Swap, Unusable
from plantweb.library.review.edits import HistoryAction
from plantweb.library.review.omissions import describe_omissions
from plantweb.model.calibration import Calibration
from plantweb.model.tracks import Point


@pytest.fixture
def recording_id(library, video, add_static_result):
    return add_static_result(library, library.add_from_path(video).id, Point(50, 60), Point(150, 60))


@pytest.fixture
def revert(library, recording_id, submit_edits):
    """A function by which the reviewer reverts the last entry whose text starts with `prefix`."""

    def revert(prefix, kind="revert"):
        *_, number = (entry.id for entry in library.get_audit_log(recording_id) if entry.text.startswith(prefix))
        return submit_edits(recording_id, HistoryAction(kind, number), author="Dr X")

    return revert


def change_setup(library, id, **fields):
    library.update_setup(id, replace(library.get_recording(id).setup, **fields), author="Ada")


def test_reviewer_sees_and_reverts_omissions_in_any_order(library, recording_id, submit_edits, revert):
    submit_edits(recording_id, own_move := Move(1, 1, 5, 5), author="Dr X")
    submit_edits(recording_id, Unusable(None, 10, 29), Remove(2))
    omissions = describe_omissions(library.get_recording(recording_id), library.list_corrections(recording_id))
    assert omissions == "20 of 40 frames left out, 1 track removed"
    assert "Nothing was undone: Ada" in submit_edits(recording_id, "undo", author="Dr X")[0]
    assert revert("Removed") == [] and "nothing to revert" in revert("Removed")[0]
    assert revert("Removed", "reapply") == [] and not library.can_redo(recording_id, "Dr X")
    unusable_number = library.get_revision(recording_id) - 3
    assert submit_edits(recording_id, HistoryAction("revert", unusable_number), author="Dr X") == []
    assert library.list_corrections(recording_id) == [own_move, Remove(2)]


def test_revert_is_rejected_until_dependent_correction_is_reverted(library, recording_id, submit_edits, revert):
    submit_edits(recording_id, Swap(1, 2, 5), Move(1, 9, 5, 5), author="Dr X")
    assert "revert that first" in revert("Swapped")[0]
    assert revert("Moved") == revert("Swapped") == library.list_corrections(recording_id) == []


def test_revert_of_setup_change_covers_its_repeats_and_keeps_later_changes(library, recording_id, submit_edits, revert):
    for trim in ((5, 39), (5, 20)):
        change_setup(library, recording_id, trim=trim)
    change_setup(library, recording_id, calibration=Calibration(0.5))
    scale_number = library.get_revision(recording_id)
    change_setup(library, recording_id, name="Pea", calibration=Calibration(0.5, 60))
    assert revert("Changed the set-up: trim") == []
    assert submit_edits(recording_id, HistoryAction("revert", scale_number), author="Dr X") == []
    recording = library.get_recording(recording_id)
    assert (recording.setup.trim, recording.title, recording.setup.calibration) == (None, "Pea", Calibration(None, 60))
    assert recording.ruler.mm_per_px is None


def test_revert_of_marks_restores_their_result(library, recording_id, add_static_result, revert):
    assert "nothing to revert" in revert("Changed the set-up")[0]  # before it, nothing was tracked
    library.submit_review(recording_id, "approved", "", "Dr X", library.get_revision(recording_id))
    add_static_result(library, recording_id, Point(50, 60))
    assert revert("Changed the set-up") == []
    assert library.get_labels(recording_id).plant.tolist() == [1, 2]


@pytest.mark.parametrize("number", [-1, 0, 2, 99])
def test_revert_rejects_entry_that_is_no_change(recording_id, submit_edits, number):
    assert "nothing to revert" in submit_edits(recording_id, HistoryAction("revert", number))[0]

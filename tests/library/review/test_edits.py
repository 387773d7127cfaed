import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from plantweb import apex
from plantweb.corrections import AddShoot, Label, Move, Remove, Split, Swap, Trim, Unusable
from plantweb.errors import InputError
from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.library.storage.results import load_result
from plantweb.model.tracks import Point

LEFT_TIP, RIGHT_TIP = Point(50, 60), Point(250, 60)


@pytest.fixture
def recording_id(library, video, add_static_result):
    return add_static_result(library, library.add_from_path(video).id, LEFT_TIP, RIGHT_TIP)


def make_move(frame, track=1):
    return Move(track, frame, 70.5, 80.25)


def test_correction_changes_the_analysis_but_not_the_stored_result(library, recording_id, submit_edits):
    submit_edits(recording_id, make_move(4))
    with closing(Library(library.root)) as reopened:
        row = reopened.get_analysis(recording_id).tracks.query("track == 1 and frame == 4").iloc[0]
        assert (row.x_px, row.y_px, row.status) == (70.5, 80.25, "manual")
        (result_path,) = reopened.get_recording(recording_id).directory.glob("result-*")
        assert set(load_result(result_path).table.status) == {"tracked"}


def test_redo_is_available_until_a_new_edit(library, recording_id, submit_edits):
    submit_edits(recording_id, make_move(1), make_move(2), make_move(3), "undo", "undo", "redo")
    assert library.list_corrections(recording_id) == [make_move(1), make_move(2)] and library.can_redo(
        recording_id, "Ada"
    )
    assert len(submit_edits(recording_id, make_move(4), "redo")) == 1
    assert library.list_corrections(recording_id) == [make_move(1), make_move(2), make_move(4)]
    assert len(submit_edits(recording_id, *["undo"] * 4)) == 1
    assert library.list_corrections(recording_id) == [] and not library.can_undo(recording_id, "Ada")


def test_undo_never_skips_another_authors_later_change(library, recording_id, submit_edits):
    submit_edits(recording_id, make_move(1))
    submit_edits(recording_id, make_move(2), author="Ben")
    assert "Nothing was undone: Ben" in submit_edits(recording_id, "undo")[0]
    assert library.list_corrections(recording_id) == [make_move(1), make_move(2)]
    assert submit_edits(recording_id, "undo", author="Ben") == submit_edits(recording_id, "undo") == []
    assert submit_edits(recording_id, "redo", author="Ben") == []
    assert [
        library.can_undo(recording_id, "Ada"),
        library.can_undo(recording_id, "Ben"),
        library.can_redo(recording_id, "Ben"),
    ] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("own_edit", "later_edit"),
    [(AddShoot(0, 9, 9), make_move(1, 3)), (Swap(1, 2, 5), make_move(9)), (Trim(1, 30), Trim(2, 20))],
)
def test_undo_is_rejected_if_another_authors_edit_depends_on_it(
    library, recording_id, submit_edits, own_edit, later_edit
):
    submit_edits(recording_id, own_edit)
    submit_edits(recording_id, later_edit, author="Ben")
    (error,) = submit_edits(recording_id, "undo")
    assert "Ben" in error and library.list_corrections(recording_id)[-1] == later_edit


def test_redo_is_rejected_if_it_invalidates_another_authors_edit(library, recording_id, submit_edits):
    submit_edits(recording_id, Remove(2), "undo")
    submit_edits(recording_id, make_move(3, 2), author="Ben")
    assert "Ben" in submit_edits(recording_id, "redo")[0] and library.list_corrections(recording_id) == [
        make_move(3, 2)
    ]


def test_concurrently_repeated_outbox_is_applied_once(library, recording_id):
    edits = [Edit(1, "undo"), Edit(2, make_move(2)), Edit(3, make_move(3)), Edit(4, "undo"), Edit(5, make_move(5))]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda edit_count: library.submit_edits(recording_id, "tab", edits[:edit_count]), [2, 5, 4, 5, 1, 3, 5]
            )
        )
    assert library.list_corrections(recording_id) == [make_move(2), make_move(5)]
    assert library.get_acknowledged_number(recording_id, "tab") == 5


def test_stale_edit_is_rejected_only_for_a_changed_track(library, recording_id, submit_edits):
    base_revision = library.get_revision(recording_id)
    assert submit_edits(recording_id, make_move(1), make_move(2), tab="one", revision=base_revision) == []
    errors = submit_edits(
        recording_id,
        make_move(3),
        make_move(3, track=2),
        Unusable(None, 0, 1),
        Label(1, "Pea"),
        tab="two",
        revision=base_revision,
    )
    assert ["track 1 in another tab" in error for error in errors] == [True, True]
    assert (
        len(submit_edits(recording_id, "undo", tab="one", revision=base_revision)) == 1
    )  # it would undo the label, which this tab has not shown
    assert library.list_corrections(recording_id) == [
        make_move(1),
        make_move(2),
        make_move(3, track=2),
        Label(1, "Pea"),
    ]


def test_edit_of_an_earlier_result_is_rejected(library, recording_id, submit_edits, add_static_result, set_tips):
    base_revision = library.get_revision(recording_id)
    set_tips(library, recording_id, RIGHT_TIP)
    assert "no tracking result" in submit_edits(recording_id, make_move(1), revision=base_revision)[0]
    add_static_result(library, recording_id, RIGHT_TIP)
    assert "tracked again" in submit_edits(recording_id, make_move(1), revision=base_revision)[0]


def test_invalid_edit_is_acknowledged_without_changing_the_history(library, recording_id):
    invalid_actions = [
        make_move(40),
        make_move(0, track=3),
        Move(1, 0, math.nan, 0),
        Move(1, 0, 0, 999),
        Split(1, 5),
        Trim(9, 2),
        "again",
    ]
    invalid_actions += [
        {"kind": "move", "track": "1"},
        {"kind": []},
        Label(3, "x"),
        Swap(1, 1, 0),
        Unusable(1, 0, 2**40),
    ]
    edits, revision = (
        [Edit(number, action) for number, action in enumerate([*invalid_actions, make_move(2)], 1)],
        library.get_revision(recording_id),
    )
    assert len(library.submit_edits(recording_id, "tab", edits).errors) == len(invalid_actions)
    response = library.submit_edits(recording_id, "tab", edits)
    assert (response.acknowledged_number, response.errors) == (len(edits), [])
    assert (
        library.list_corrections(recording_id) == [make_move(2)] and library.get_revision(recording_id) == revision + 1
    )


def test_new_track_numbers_are_stable_across_undo_and_redo(library, recording_id, submit_edits):
    submit_edits(recording_id, AddShoot(0, 9, 9))
    submit_edits(recording_id, AddShoot(0, 19, 9), Remove(1), author="Ben")
    submit_edits(recording_id, "undo")
    submit_edits(recording_id, AddShoot(0, 29, 9), author="Ben")
    submit_edits(recording_id, "redo")
    assert library.get_tracking(recording_id).table.query("frame == 0").set_index("track").x_px.to_dict() == {
        2: 250,
        3: 9,
        4: 19,
        5: 29,
    }


def test_trim_is_consistent_between_corrections_and_setup(library, recording_id, submit_edits):
    def get_trim_state():
        frames = library.get_analysis(recording_id).tracks.frame
        return (
            library.get_recording(recording_id).setup.trim,
            (frames.min(), frames.max()),
            library.list_corrections(recording_id),
        )

    submit_edits(recording_id, Trim(2, 30), Trim(4, 20))
    assert get_trim_state() == ((4, 20), (4, 20), [Trim(4, 20)])
    submit_edits(recording_id, "undo", "undo")
    assert get_trim_state() == (None, (0, 39), [])
    submit_edits(recording_id, "redo")
    assert get_trim_state() == ((2, 30), (2, 30), [Trim(2, 30)])
    library.update_setup(recording_id, replace(library.get_recording(recording_id).setup, trim=(7, 9)))
    assert get_trim_state() == ((7, 9), (7, 9), [])
    submit_edits(recording_id, "undo")
    assert get_trim_state() == ((7, 9), (7, 9), [])


def test_corrections_are_remapped_when_tips_change(library, recording_id, add_static_result, submit_edits):
    submit_edits(recording_id, make_move(1, track=1), Label(2, genotype="pgm"))
    add_static_result(library, recording_id, RIGHT_TIP)
    assert library.list_corrections(recording_id) == [Label(1, genotype="pgm")]
    add_static_result(
        library, recording_id, Point(150, 200), Point(52, 58, frame=9)
    )  # another shoot, and the left one marked again
    assert library.list_corrections(recording_id) == [make_move(1, track=2)]
    add_static_result(library, recording_id, LEFT_TIP, RIGHT_TIP)
    assert library.list_corrections(recording_id) == [make_move(1, track=1), Label(2, genotype="pgm")]


def test_corrections_survive_a_tracker_upgrade(library, recording_id, add_static_result, submit_edits, monkeypatch):
    submit_edits(recording_id, make_move(1))
    monkeypatch.setattr(apex, "APEX_TRACKER_VERSION", "a later one")
    add_static_result(library, recording_id, LEFT_TIP, RIGHT_TIP)
    assert len(list(library.get_recording(recording_id).directory.glob("*.npz"))) == 2
    assert library.list_corrections(recording_id) == [make_move(1)]


def test_get_labels_matches_the_analysis(library, recording_id, submit_edits):
    library.update_setup(recording_id, replace(library.get_recording(recording_id).setup, genotype="Col-0"))
    submit_edits(recording_id, Label(2, "=Tall", " pgm "), Label(1, treatment="typo"), "undo")
    assert library.get_labels(recording_id).to_numpy().tolist() == [
        [1, "Shoot 1", "Col-0", ""],
        [2, "=Tall", "pgm", ""],
    ]
    assert library.get_labels(recording_id).equals(library.get_analysis(recording_id).labels)
    assert library.list_used_labels() == {"genotype": ["Col-0", "pgm"], "treatment": []}


@pytest.mark.parametrize("copy", [True, False])
def test_add_with_result_is_atomic(library, recording_id, video, copy):
    setup, tracking = library.get_recording(recording_id).setup, library.get_tracking(recording_id)
    with pytest.raises(InputError, match="Track 7"):
        library.add_with_result(video, setup, tracking, [Remove(7)], copy=copy)
    added = library.add_with_result(video, setup, tracking, [Remove(1), Trim(0, 5)], copy=copy)
    assert len(library.list_recordings()) == 2 and (added.source == video) != copy
    assert library.get_analysis(added.id).tracks.track.tolist() == [2] * 6

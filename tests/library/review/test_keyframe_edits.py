from contextlib import closing
from dataclasses import replace

import pytest

from plantweb.corrections import AddShoot, DrawStem, Keyframe, Move, Unusable
from plantweb.library.archive.writer import write_archive
from plantweb.library.service import Library
from plantweb.library.storage.history import read_history
from plantweb.model.tracks import Point

TIP = Point(50, 60, 5)


@pytest.fixture
def recording_id(library, video, add_static_result, set_tips):
    """A stationary shoot that is marked in the frames 5 and 30."""
    id = set_tips(library, library.add_from_path(video).id, TIP, keyframes=((Point(50, 60, 30),),)).id
    return add_static_result(library, id, TIP)


def get_x_positions(library, recording_id):
    return library.get_analysis(recording_id).tracks.x_px.fillna(0).tolist()


@pytest.mark.parametrize(
    ("earlier", "frame", "expected_span", "expected_neighbors"),
    [
        ([], 2, (0, 5), [(50, 5)]),
        ([], 5, (0, 30), [(50, 30)]),
        ([], 20, (5, 30), [(50, 5), (50, 30)]),
        ([], 35, (30, 39), [(50, 30)]),
        ([Move(1, 12, 7, 7), Keyframe(1, 25, 8, 8)], 20, (12, 25), [(7, 12), (8, 25)]),
        ([Move(1, 12, 7, 7), "undo", Keyframe(1, 20, 8, 8)], 20, (5, 30), [(50, 5), (50, 30)]),
        ([Unusable(1, 28, 32)], 20, (5, 39), [(50, 5)]),
    ],
)
def test_keyframe_spans_neighboring_marks_and_corrections(
    library, recording_id, submit_edits, earlier, frame, expected_span, expected_neighbors
):
    assert submit_edits(recording_id, *earlier, Keyframe(1, frame, 100, 60)) == []
    fields = read_history(library.database, recording_id)[-1].fields
    assert (fields["first"], fields["last"]) == expected_span
    assert [(point["x"], point["frame"]) for point in fields["neighbors"]] == expected_neighbors


def test_keyframe_has_explicit_target_kind(library, video, add_static_result, set_tips, submit_edits):
    tips = TIP, Point(150, 60)
    id = set_tips(library, library.add_from_path(video).id, *tips, target_kinds=("apex", "auto")).id
    add_static_result(library, id, *tips)
    assert submit_edits(id, AddShoot(0, 9, 9), *(Keyframe(track, 9, 9, 9) for track in (1, 2, 3))) == []
    entries = read_history(library.database, id)[-3:]
    assert [entry.fields["target_kind"] for entry in entries] == ["apex", "point", "apex"]


def test_keyframe_and_stem_survive_undo_redo_and_archive(
    library, recording_id, submit_edits, worker_command, wait_until, tmp_path
):
    submit_edits(recording_id, Keyframe(1, 20, 100, 60), DrawStem(1, 20, ((100, 200), (100, 60))))
    library.start_workers(1, worker_command)
    wait_until(lambda: not library.get_correction_job_status(recording_id))
    expected = [*[50] * 5, *range(85, 111), *[50] * 9]  # the scripted tracker moves right by one pixel per frame
    assert get_x_positions(library, recording_id) == expected
    assert [entry.text for entry in library.get_audit_log(recording_id)[-3:-1]] == [
        "Moved the tip of track 1 in frame 20 to 100, 60, and tracked frames 5 to 30 through it.",
        "Corrected the stem of track 1 in frame 20.",
    ]
    curves = library.get_analysis(recording_id).curves
    assert set(curves.frame) == set(range(5, 31))

    submit_edits(recording_id, "undo", "undo")
    assert get_x_positions(library, recording_id) == [50] * 40 and library.get_tracking(recording_id).curves is None
    submit_edits(recording_id, "redo", "redo")
    assert not library.get_correction_job_status(recording_id) and get_x_positions(library, recording_id) == expected

    with (tmp_path / "recording.zip").open("wb") as file:
        write_archive(library, [recording_id], file)
    with closing(Library(tmp_path / "target")) as target:
        imported_id = target.add_from_path(tmp_path / "recording.zip").id
        assert get_x_positions(target, imported_id) == expected and not target.get_correction_job_status(imported_id)
        assert target.get_analysis(imported_id).curves.equals(curves)


def test_keyframe_does_not_replace_mark_of_later_setup(
    library, recording_id, submit_edits, add_static_result, worker_command, wait_until
):
    submit_edits(recording_id, Keyframe(1, 20, 100, 60))
    library.start_workers(1, worker_command)
    wait_until(lambda: not library.get_correction_job_status(recording_id))
    setup = library.get_recording(recording_id).setup
    library.update_setup(recording_id, replace(setup, keyframes=((Point(50, 60, 24),),)))
    add_static_result(library, recording_id, TIP)
    assert get_x_positions(library, recording_id) == [*[50] * 6, *range(86, 104), *[50] * 16]

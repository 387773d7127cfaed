"""Labels and corrections across changes of the marks."""

from dataclasses import replace

import numpy as np
import pytest

from plantweb.corrections import Label, Move
from plantweb.library.storage.results import get_result_path, save_result
from plantweb.model.tracks import Point
from plantweb.pipeline.cache_key import compute_tracking_key

FIRST, SECOND, THIRD = Point(50, 60), Point(150, 60), Point(250, 60)
FAR = Point(280, 220, frame=9)


@pytest.fixture
def recording_id(library, video, add_static_result, submit_edits):
    id = add_static_result(library, library.add_from_path(video).id, FIRST, SECOND, THIRD)
    assert submit_edits(id, Label(3, "Tall", "pgm", "dark"), Move(3, 5, 251, 61)) == []
    return id


def list_genotypes(library, id):
    return library.get_labels(id).genotype.tolist()


def list_findings(library, id):
    return [(finding.severity, finding.message) for finding in library.get_cache_entry(id).carry_over_findings]


@pytest.mark.parametrize(
    ("tips", "expected_plant"),
    [
        ((FIRST, SECOND, Point(262, 70)), 3),
        ((FIRST, SECOND, Point(230, 45, frame=30)), 3),
        ((Point(262, 70), SECOND, FIRST), 1),
        ((SECOND, Point(262, 70)), 2),
        ((Point(20, 200), FIRST, SECOND, Point(262, 70)), 4),
        ((Point(70, 60), Point(170, 60), Point(270, 60)), 3),
    ],
)
def test_labels_and_corrections_follow_an_adjusted_tip(library, recording_id, add_static_result, tips, expected_plant):
    add_static_result(library, recording_id, *tips)
    assert library.list_corrections(recording_id) == [
        Label(expected_plant, "Tall", "pgm", "dark"),
        Move(expected_plant, 5, 251, 61),
    ]
    assert list_findings(library, recording_id) == []


def test_labels_follow_a_distant_move_and_positions_are_reported(library, recording_id, add_static_result, set_tips):
    set_tips(library, recording_id, FIRST, SECOND, FAR)
    set_tips(library, recording_id, SECOND, FAR)
    add_static_result(library, recording_id, SECOND, FAR, Point(100, 200))
    assert library.list_corrections(recording_id) == [Label(2, "Tall", "pgm", "dark")]
    (_, label_message), (_, correction_message) = list_findings(library, recording_id)
    assert "plant 2 was moved" in label_message and "track 3 in frame 5" in correction_message
    assert label_message in [finding.message for finding in library.get_analysis(recording_id).findings]


def test_labels_of_a_removed_tip_are_reported(library, recording_id, add_static_result, set_tips, submit_edits):
    add_static_result(library, recording_id, FIRST, SECOND)
    assert list_findings(library, recording_id)[0][0] == "info"
    add_static_result(library, recording_id, FIRST, SECOND, FAR)
    severity, message = list_findings(library, recording_id)[0]
    assert list_genotypes(library, recording_id) == ["", "", ""]
    assert severity == "warning" and "name “Tall”, genotype “pgm”, treatment “dark”" in message
    submit_edits(recording_id, Label(3, "Tall", "pgm", "dark"))
    assert not any("pgm" in message for _, message in list_findings(library, recording_id))


def test_labels_stay_with_the_shoot_when_marks_are_exchanged(library, recording_id, add_static_result, set_tips):
    set_tips(library, recording_id, FIRST, SECOND, Point(51, 61))
    add_static_result(library, recording_id, Point(251, 61), SECOND, Point(51, 61))
    assert list_genotypes(library, recording_id) == ["pgm", "", ""]


def test_labels_follow_a_tip_that_is_marked_again_and_then_moved(library, recording_id, add_static_result, set_tips):
    set_tips(library, recording_id, FIRST, SECOND)
    add_static_result(library, recording_id, Point(252, 60), FIRST, SECOND)
    add_static_result(library, recording_id, FAR, FIRST, SECOND)
    assert list_genotypes(library, recording_id) == ["pgm", "", ""]


def test_labels_follow_a_tip_whose_removal_was_undone(library, recording_id, add_static_result, set_tips):
    set_tips(library, recording_id, FIRST, SECOND)
    set_tips(library, recording_id, FIRST, SECOND, THIRD)
    add_static_result(library, recording_id, FIRST, SECOND, Point(262, 70))
    set_tips(library, recording_id, FIRST, SECOND)
    set_tips(library, recording_id, FIRST, SECOND, Point(262, 70))
    add_static_result(library, recording_id, FIRST, SECOND, FAR)
    assert list_genotypes(library, recording_id) == ["", "", "pgm"]


def test_history_without_previous_values_regains_only_labels(library, recording_id, add_static_result):
    add_static_result(library, recording_id, FIRST, SECOND, Point(262, 70))
    library.database.execute("UPDATE history SET body = json_remove(body, '$.previous')")
    assert library.list_corrections(recording_id) == [Label(3, "Tall", "pgm", "dark")]


@pytest.mark.parametrize("is_marked", [True, False])
def test_labels_follow_a_root_system_whose_source_moves(library, video, build_root_tracking, submit_edits, is_marked):
    tracking, clip, setup = build_root_tracking(np.arange(0, 101, 25))
    source, moved_source, other_source = Point(500, 100), Point(500, 500), Point(900, 100)
    setup = replace(setup, sources=(source,) if is_marked else ())
    id = library.add_with_result(video, setup, replace(tracking, sources=(source,)), copy=False, clip=clip).id
    assert submit_edits(id, Label(1, genotype="pgm")) == []
    sources = other_source, moved_source
    recording = library.update_setup(id, replace(setup, sources=sources, crop=(0, 0, clip.width, clip.height - 1)))
    path = get_result_path(recording, compute_tracking_key(clip, recording.setup))
    save_result(replace(tracking, table=tracking.table.assign(plant=2), sources=sources), path)
    library.start_tracking(id)
    assert library.list_corrections(id) == [Label(2, genotype="pgm")]

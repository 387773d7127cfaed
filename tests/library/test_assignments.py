import zipfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plantweb import api
from plantweb.corrections import Label, Unusable
from plantweb.errors import InputError
from plantweb.library.authorization.library import AuthorizedLibrary
from plantweb.library.classroom.assignments import AssignmentDefinition
from plantweb.library.classroom.ownership import store_missing_student_names
from plantweb.library.classroom.roster import Classroom, User
from plantweb.library.export.exporter import export_library_files
from plantweb.library.export.selection import Selection
from plantweb.library.ingest.archive_import import import_archive
from plantweb.library.service import Library
from plantweb.library.storage.scale_proposals import get_scale_proposals_path, save_scale_proposals
from plantweb.model.calibration import Calibration, Ruler
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.model.tracks import Point

DEFINITION = AssignmentDefinition("Week 1", "shoots", "growth", 120, "side", ("Col-0", "pgm"))


@pytest.fixture
def assignment_id(library):
    return library.save_assignment(DEFINITION).id


@pytest.fixture
def add_work(library, add_shoots, assignment_id, submit_edits):
    """A function that adds a student's labeled recording of a Col-0 and a pgm plant, and returns its ID."""

    def add_work(name, *speeds):
        id = add_shoots(f"{name}-clip", *speeds, treatment=f"{name}-drug")
        library.database.execute(
            "UPDATE recordings SET owner = ? WHERE id = ?", Classroom(library.root).add_student(name).id, id
        )
        store_missing_student_names(library)
        library.assign_recording(id, assignment_id)
        submit_edits(id, Label(1, f"{name}-plant", "Col-0"), Label(2, genotype="pgm"), author=name)
        return id

    return add_work


def submit_review(library, id, decision, note=""):
    library.submit_review(id, decision, note, "Dr X", library.get_revision(id))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"title": " "}, "a title"),
        ({"title": "week  1"}, "already"),
        ({"experiment": "germination"}, "no experiment"),
        ({"kind": "leaves"}, "no experiment"),
        ({"view": "below"}, "side or top"),
        ({"interval_s": -1}, "positive"),
        ({"treatments": tuple(map(str, range(31)))}, "at most 30 treatments"),
        ({"genotypes": ("PGM", "pgm")}, "PGM and pgm as one"),
    ],
)
def test_save_assignment_rejects_invalid_definition(library, assignment_id, fields, message):
    with pytest.raises(InputError, match=message):
        library.save_assignment(replace(DEFINITION, **{"title": "Week 2"} | fields))
    assert [assignment.id for assignment in library.list_assignments()] == [assignment_id]


def test_hand_in_lists_what_is_missing_until_it_is_complete(
    library, video, assignment_id, add_static_result, submit_edits
):
    id = library.add_from_path(video).id
    with pytest.raises(InputError, match="part of no assignment"):
        library.hand_in_recording(id)
    setup = library.assign_recording(id, assignment_id).setup
    assert (setup.experiment, setup.calibration.interval_s) == ("growth", 120)
    assert library.get_hand_in_status(id).missing == ("Track the recording.", "Give the scale in Set up.")
    library.update_setup(id, replace(setup, calibration=Calibration(0.5, 120), genotype="col 0"))
    add_static_result(library, id, Point(50, 60), Point(150, 60))
    with pytest.raises(InputError, match="Choose the genotype of plants 1, 2"):
        library.hand_in_recording(id)
    submit_edits(id, Label(1, genotype="Col-0"), Label(2, genotype="pgm"))
    for _ in range(2):
        library.hand_in_recording(id, "Ada")
    assert [entry.text for entry in library.get_audit_log(id)].count("Handed in.") == 1
    assert not library.get_hand_in_status(id).is_due
    library.assign_recording(id, library.save_assignment(replace(DEFINITION, title="Week 2")).id)
    assert library.get_hand_in_status(id).is_due


def test_assignment_keeps_a_recordings_own_time(library, add_shoots, assignment_id):
    id = add_shoots("Bean", 1, calibration=Calibration(0.5, 240))
    assert library.assign_recording(id, assignment_id).setup.calibration.interval_s == 240
    assert "every 2 min, and this recording has one every 4 min" in library.get_hand_in_status(id).deviations[0]
    library.delete_assignment(assignment_id)
    assert library.get_hand_in_status(id).assignment is None


def test_marking_table_has_a_row_per_student_and_plant(library, add_work, assignment_id, submit_edits):
    bo_id, ann_id = add_work("Bo", 30, 40), add_work("Ann", 10, 20)
    Classroom(library.root).add_student("Cy")
    submit_edits(bo_id, Unusable(None, 29, 30))
    library.hand_in_recording(ann_id)
    submit_review(library, ann_id, "approved", "Good")
    table = library.build_marking_table(assignment_id)
    assert table[["student", "status", "genotype", "left_out", "review_note"]].fillna("").to_numpy().tolist() == [
        ["Ann", "approved", "Col-0", "", "Good"],
        ["Ann", "approved", "pgm", "", "Good"],
        ["Bo", "uploaded", "Col-0", "2 of 31 frames left out", ""],
        ["Bo", "uploaded", "pgm", "2 of 31 frames left out", ""],
        ["Cy", "not uploaded", "", "", ""],
    ]
    assert table.mean_speed_mm_h[:4].tolist() == pytest.approx([10, 20, 30, 40], rel=0.01)
    assert table.handed_in_at.notna().tolist() == [True, True, False, False, False]


def test_class_comparison_needs_release_and_names_nobody(library, add_work, assignment_id):
    speeds_by_name = {"Zebulon": (11, 21), "Quentin": (12, 22), "Xanthe": (13, 23), "Ysolde": (14, 24)}
    ids = [add_work(name, *speeds) for name, speeds in speeds_by_name.items()]
    for id in ids[:3]:
        library.hand_in_recording(id)
    submit_review(library, ids[0], "approved", "Well-done")
    submit_review(library, ids[2], "returned", "Once-more")
    client = AuthorizedLibrary(library, User("Ysolde", library.get_recording(ids[3]).owner))
    with pytest.raises(InputError, match="has not released"):
        client.render_class_comparison(assignment_id)
    library.set_comparison_released(assignment_id, True)
    report = client.render_class_comparison(assignment_id).decode()
    owners = [recording.owner for recording in library.list_recordings()]
    secrets = [*speeds_by_name, *ids, *owners, "Bean 1", "Well-done", "Once-more", "Dr X", "recording=", "/api/"]
    assert [secret for secret in secrets if secret in report] == []
    assert "Col-0" in report and ">11.5<" in report and ">21.5<" in report  # the medians of the first two
    library.set_comparison_released(assignment_id, False)
    with pytest.raises(InputError, match="has not released"):
        client.render_class_comparison(assignment_id)


def test_class_comparison_marks_warned_plants_without_the_message(library, add_work, assignment_id):
    ids = add_work("Zebulon", 11, 21), add_work("Quentin", 12, 22)
    path = get_scale_proposals_path(library.get_recording(ids[0]))
    save_scale_proposals(path, ScaleProposals(Ruler((Point(0, 0), Point(40, 0)), 10)))
    for id in ids:
        library.hand_in_recording(id)
    report = library.render_class_comparison(assignment_id).decode()
    assert "which is listed below: 2 of 4" in report and "2.0 times too long" not in report


@pytest.mark.parametrize("has_work", [False, True])
def test_root_assignment_has_a_table_and_a_comparison(library, video, build_root_tracking, has_work):
    assignment_id = library.save_assignment(AssignmentDefinition("Roots", "roots", "root_system")).id
    student = Classroom(library.root).add_student("Zebulon")
    if has_work:
        tracking, clip, setup = build_root_tracking(np.arange(0, 120, 24))
        id = library.add_with_result(video, setup, tracking, copy=True, clip=clip).id
        library.database.execute("UPDATE recordings SET owner = ?, student = ?", student.id, student.name)
        library.assign_recording(id, assignment_id)
        library.hand_in_recording(id)
    (row,) = library.build_marking_table(assignment_id).fillna({"primary_length_mm": 0}).itertuples()
    assert (row.student, row.primary_length_mm) == ("Zebulon", pytest.approx(116 * has_work))
    report = library.render_class_comparison(assignment_id).decode()
    assert "Zebulon" not in report and (">116<" if has_work else "No plant in this selection") in report


def test_class_files_name_each_student_after_export_and_import(library, video, add_static_result, tmp_path):
    students = map(Classroom(library.root).add_student, ("Ann", "Bo"))
    ids = [library.add_from_path(video, owner=student.id).id for student in students]
    for id in ids:
        add_static_result(library, id, Point(50, 60))
    (archive_path,) = export_library_files(library, Selection(ids, "shoots"), ["recordings.zip"], tmp_path)
    titles = ["Ann · Bean 1", "Bo · Bean 1"]
    with closing(Library(tmp_path / "other")) as other:
        ids = [recording.id for recording in import_archive(other, archive_path)]
        file_names = ["summary.csv", "plant-tracer.zip"]
        table_path, zip_path = export_library_files(other, Selection(ids, "shoots"), file_names, tmp_path)
        own_paths = export_library_files(other, ids[0], ["tracks.csv", "report.html"], tmp_path)
    assert sorted(api.list_recordings(data=tmp_path / "other").student) == ["Ann", "Bo"]
    assert pd.read_csv(table_path).recording.tolist() == titles
    with zipfile.ZipFile(zip_path) as archive:
        assert archive.namelist() == [f"{title}-plant-tracer.csv" for title in titles]
    for path in own_paths:
        assert path.name.startswith(titles[0]) and titles[0] in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("destination", ["same library", "new library", "other class"])
def test_archive_carries_the_assignment(library, video, add_static_result, assignment_id, tmp_path, destination):
    ids = [add_static_result(library, library.add_from_path(video).id, Point(50, 60)) for _ in range(2)]
    for id in ids:
        library.assign_recording(id, assignment_id)
    (path,) = export_library_files(library, Selection(ids, "shoots"), ["recordings.zip"], tmp_path / "zip")
    with closing(Library(library.root if destination == "same library" else tmp_path / "other")) as other:
        if destination == "other class":
            Classroom(other.root).add_student("Ada")
        statuses = [other.get_hand_in_status(recording.id) for recording in import_archive(other, path)]
        definitions = [assignment.definition for assignment in other.list_assignments()]
        assert definitions == ([] if destination == "other class" else [DEFINITION])
        assert [status.assignment for status in statuses] == 2 * (other.list_assignments() or [None])


def test_class_comparison_is_rendered_again_only_after_a_change(library, add_work, assignment_id):
    ids = add_work("Zebulon", 11, 21), add_work("Quentin", 12, 22)
    library.hand_in_recording(ids[0])
    first_report = library.render_class_comparison(assignment_id)
    assert library.render_class_comparison(assignment_id) is first_report
    library.hand_in_recording(ids[1])
    assert b">11.5<" in library.render_class_comparison(assignment_id) and b">11.5<" not in first_report
    library.save_assignment(replace(DEFINITION, title="Renamed"), assignment_id)
    assert b"Renamed" in library.render_class_comparison(assignment_id)

from concurrent.futures import ThreadPoolExecutor

import pytest

from plantweb.cli import main
from plantweb.errors import InputError
from plantweb.library.classroom.access_codes import format_secret, normalize_secret
from plantweb.library.classroom.roster import Classroom, User
from plantweb.library.storage.paths import ROSTER_FILE_NAME


@pytest.fixture
def classroom(tmp_path):
    return Classroom(tmp_path)


def test_roster_and_tokens_persist_across_restart(classroom, tmp_path):
    ann = classroom.add_student("Ann")
    tokens = classroom.create_student_token(ann), classroom.create_reviewer_token("Dr. Zoë")
    reopened = Classroom(tmp_path)
    assert reopened.roster == classroom.roster
    assert [reopened.authenticate(token) for token in tokens] == [User("Ann", ann.id), User("Dr. Zoë")]
    assert classroom.roster.key not in tokens[1]


def test_authenticate_rejects_forged_foreign_and_malformed_tokens(classroom, tmp_path):
    (tmp_path / "other").mkdir()
    other_classroom, roster, ann = Classroom(tmp_path / "other"), classroom.roster, classroom.add_student("Ann")
    forged = [f"{secret}.1.{b'Dr X'.hex()}" for secret in ("", "é", roster.code, roster.invitation, ann.id)]
    foreign = [
        other_classroom.create_student_token(other_classroom.add_student("Ann")),
        other_classroom.create_reviewer_token("Dr X"),
    ]
    malformed = ["", ".", f"{roster.key_digest}.1.zz", f"{roster.key_digest}.1."]
    assert not any(map(classroom.authenticate, forged + foreign + malformed))
    assert not classroom.authenticate(f"{classroom.create_student_token(ann)}.{b'Dr X'.hex()}").is_reviewer


@pytest.mark.parametrize(
    "text", ["10ab-cd2z", " 10AB  CD2Z\n", "lOab\u2013cd2z", "\uff110abcd2z", "http://a/#class=I0ABCD2Z"]
)
def test_normalize_secret_accepts_typing_variants(text):
    assert normalize_secret(text) == "10ABCD2Z"


def test_rotation_and_removal_invalidate_only_their_own_credentials(classroom):
    ann, bo = classroom.add_student("Ann"), classroom.add_student("Bo")
    tokens = [*map(classroom.create_student_token, (ann, bo)), classroom.create_reviewer_token("Dr X")]
    before = classroom.roster

    def check_tokens():
        return [classroom.authenticate(token) is not None for token in tokens]

    classroom.rotate_class_code()
    assert not classroom.roster.is_class_code(before.code) and not classroom.roster.is_invitation(before.invitation)
    assert check_tokens() == [True, True, True]
    classroom.rotate_reviewer_key()
    assert check_tokens() == [True, True, False]
    classroom.rotate_student_secret(ann.id)
    assert check_tokens() == [False, True, False]
    assert (
        classroom.authenticate(classroom.create_student_token(classroom.roster.students_by_id[ann.id])).owner == ann.id
    )
    classroom.remove_student(bo.id)
    assert check_tokens() == [False, False, False]


def test_add_student_numbers_concurrent_duplicate_names(classroom):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(classroom.add_student, ["Alex", " alex ", "Alex\n", "Alex"]))
    assert sorted(student.name.lower() for student in classroom.roster.students) == [
        "alex",
        "alex 2",
        "alex 3",
        "alex 4",
    ]


def test_student_name_is_validated_and_cannot_impersonate_reviewer(classroom):
    student = classroom.authenticate(classroom.create_student_token(classroom.add_student("Dr X\u202e\r\n")))
    assert student.author == "Dr X (student)"
    for name in ("", " \u200b ", "x" * 61):
        with pytest.raises(InputError, match="your name"):
            classroom.add_student(name)


def test_classroom_does_not_overwrite_corrupt_roster(classroom, tmp_path):
    (tmp_path / ROSTER_FILE_NAME).write_text("{")
    with pytest.raises(InputError, match="damaged"):
        Classroom(tmp_path)
    assert (tmp_path / ROSTER_FILE_NAME).read_text() == "{"


def test_class_command_rotates_reviewer_key_of_running_class(classroom, tmp_path, capsys):
    before, reviewer = classroom.roster, classroom.create_reviewer_token("Dr X")
    assert main(["class", "--data", str(tmp_path), "--new-key"]) == 0
    output = capsys.readouterr().out
    assert classroom.authenticate(reviewer) is None
    assert format_secret(before.code) in output and format_secret(classroom.roster.key) in output
    assert main(["class", "--data", str(tmp_path / "mistyped")]) == 2

"""The class roster: access codes, students and session tokens.

The roster is a small JSON file and not a database table, so that every request can read it without waiting for a lock,
and a change by `plantweb class` takes effect in a running server immediately.
"""

import hashlib
import itertools
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import msgspec
from filelock import FileLock

from plantweb.errors import InputError
from plantweb.files.atomic_write import write_atomically
from plantweb.files.random_ids import generate_id
from plantweb.library.classroom.access_codes import (
    CLASS_CODE_LENGTH,
    format_secret,
    generate_secret,
    is_matching_secret,
)
from plantweb.library.storage.paths import ROSTER_FILE_NAME
from plantweb.text import replace_unprintable

MAX_USER_NAME_LENGTH = 60  # characters


@dataclass(frozen=True)
class User:
    """An authenticated student or reviewer."""

    name: str  # untrusted
    owner: str = ""  # a student's ID, as in `Recording.owner`; empty for reviewers, whose recordings belong to the lab

    @property
    def is_reviewer(self) -> bool:
        """Whether the user is a reviewer and not a student."""
        return not self.owner

    @property
    def author(self) -> str:
        """The name in the history. The suffix keeps a student from impersonating a reviewer."""
        return f"{self.name} (student)" if self.owner else self.name


@dataclass(frozen=True)
class Student:
    """A roster entry. The field names are stored JSON keys."""

    id: str
    name: str
    secret: str  # in the student's personal link and tokens
    joined_at: datetime
    entered_name: str = ""  # the name without its numeric suffix, if `add_student` gave it one


@dataclass(frozen=True)
class Roster:
    """The content of the roster file. The field names are stored JSON keys."""

    id: str
    code: str  # the class code, which students type
    invitation: str  # the secret of the class link, which replaces the code
    key: str  # the reviewer key
    students: tuple[Student, ...] = ()

    @cached_property
    def students_by_id(self) -> dict[str, Student]:
        """The students, keyed by `Student.id`."""
        return {student.id: student for student in self.students}

    @cached_property
    def students_by_secret(self) -> dict[str, Student]:
        """The students, keyed by `Student.secret`."""
        return {student.secret: student for student in self.students}

    @cached_property
    def key_digest(self) -> str:
        """The hash that reviewers' tokens contain instead of the key."""
        return hashlib.sha256(self.key.encode()).hexdigest()

    def format_credentials(self) -> str:
        """Return the class code and the reviewer key as two lines of text."""
        return f"Class code:   {format_secret(self.code)}\nReviewer key: {format_secret(self.key)}"

    def is_class_code(self, secret: str) -> bool:
        """Return whether `secret` is the class code."""
        return is_matching_secret(secret, self.code)

    def is_invitation(self, secret: str) -> bool:
        """Return whether `secret` is the secret of the class link."""
        return is_matching_secret(secret, self.invitation)

    def is_reviewer_key(self, secret: str) -> bool:
        """Return whether `secret` is the reviewer key."""
        return is_matching_secret(secret, self.key)


class Classroom:
    """The class of the library in `root`, created on first use. Safe across threads and processes.

    A token is SECRET.DEVICE for a student, and SECRET.DEVICE.NAME for a reviewer. It is valid for as long as its secret
    is. Issuing one writes nothing, so a reviewer can log in when the disk is full.
    """

    def __init__(self, root: Path) -> None:
        self._path = root / ROSTER_FILE_NAME
        self._cached_roster: tuple[object, Roster] | None = None
        self._revoked_tokens: set[str] = set()
        with self._create_file_lock():
            if not self._path.exists():
                self._write_roster(
                    Roster(generate_id(), generate_secret(CLASS_CODE_LENGTH), generate_secret(), generate_secret())
                )
        self.id = self.roster.id

    @property
    def roster(self) -> Roster:
        """The current roster. Every request reads it, so it is parsed only when the file has changed."""
        status, cached = self._path.stat(), self._cached_roster
        version = status.st_ino, status.st_mtime_ns, status.st_size
        if not cached or cached[0] != version:
            cached = self._cached_roster = version, _load_roster(self._path)
        return cached[1]

    def authenticate(self, token: str) -> User | None:
        """Return the user of `token`, or None if it is invalid or revoked."""
        roster, (secret, *token_parts) = self.roster, token.split(".")
        if token in self._revoked_tokens:
            return None
        if student := roster.students_by_secret.get(secret):
            return User(student.name, student.id)
        if len(token_parts) == 2 and is_matching_secret(secret, roster.key_digest):
            try:
                return User(_validate_user_name(bytes.fromhex(token_parts[1]).decode()))
            except ValueError, InputError:
                return None
        return None

    def create_student_token(self, student: Student) -> str:
        """Return a session token for one of the student's devices."""
        return f"{student.secret}.{generate_id()}"

    def create_reviewer_token(self, name: str) -> str:
        """Return a session token for the reviewer `name`."""
        return f"{self.roster.key_digest}.{generate_id()}.{_validate_user_name(name).encode().hex()}"

    def revoke_token(self, token: str) -> None:
        """Log out the browser's other tabs. Their sessions end with this process, so the revocation is not stored."""
        self._revoked_tokens.add(token)

    def add_student(self, name: str) -> Student:
        """Add a student. A duplicate `name` gets a numeric suffix, and never gives access to the namesake's work."""
        name, id = _validate_user_name(name), generate_id()

        def append_student(roster: Roster) -> Roster:
            used_names = {student.name.casefold() for student in roster.students}
            candidates = itertools.chain([name], (f"{name} {number}" for number in itertools.count(2)))
            unique_name = next(candidate for candidate in candidates if candidate.casefold() not in used_names)
            student = Student(
                id, unique_name, generate_secret(), datetime.now(UTC), name if name != unique_name else ""
            )
            return replace(roster, students=(*roster.students, student))

        return self._update_roster(append_student).students_by_id[id]

    def rotate_class_code(self) -> None:
        """Replace the class code and the class link. Students who have joined keep their access."""
        self._update_roster(
            lambda roster: replace(roster, code=generate_secret(CLASS_CODE_LENGTH), invitation=generate_secret())
        )

    def rotate_reviewer_key(self) -> None:
        """Replace the reviewer key, which invalidates every reviewer's token."""
        self._update_roster(lambda roster: replace(roster, key=generate_secret()))

    def rotate_student_secret(self, student_id: str) -> None:
        """Replace the student's secret, which invalidates their tokens. Their new link opens the same recordings."""

        def replace_secret(roster: Roster) -> Roster:
            students = (
                replace(student, secret=generate_secret()) if student.id == student_id else student
                for student in roster.students
            )
            return replace(roster, students=tuple(students))

        self._update_roster(replace_secret)

    def remove_student(self, student_id: str) -> None:
        """Remove the student from the roster. Their recordings remain accessible to reviewers."""
        self._update_roster(
            lambda roster: replace(
                roster, students=tuple(student for student in roster.students if student.id != student_id)
            )
        )

    def remove_all_students(self) -> None:
        """Empty the roster."""
        self._update_roster(lambda roster: replace(roster, students=()))

    def _update_roster(self, update: Callable[[Roster], Roster]) -> Roster:
        with self._create_file_lock():
            self._write_roster(updated_roster := update(_load_roster(self._path)))
        return updated_roster

    def _create_file_lock(self) -> FileLock:
        return FileLock(self._path.with_suffix(".lock"))

    def _write_roster(self, roster: Roster) -> None:
        with write_atomically(self._path) as file:
            Path(file.name).chmod(0o600)
            file.write(msgspec.json.format(msgspec.json.encode(roster)))
        self._cached_roster = None


def read_students(root: Path) -> dict[str, Student]:
    """Return the students of the library in `root` by ID. Unlike `Classroom`, it takes no lock and creates no file."""
    path = root / ROSTER_FILE_NAME
    return _load_roster(path).students_by_id if path.exists() else {}


def _load_roster(path: Path) -> Roster:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Roster)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged; restore it from a backup.") from error


def _validate_user_name(text: str) -> str:
    name = " ".join(replace_unprintable(unicodedata.normalize("NFC", text)).split())
    if not any(character.isalnum() for character in name):
        raise InputError("Please give your name, so that your work can be told from the others'.")
    if len(name) > MAX_USER_NAME_LENGTH:
        raise InputError(f"Please shorten your name to {MAX_USER_NAME_LENGTH} characters.")
    return name

"""The exercises that an instructor defines, and their rows in the table `assignments`."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

import msgspec

from plantweb.comparison.labels import LabelNormalizer
from plantweb.corrections import MAX_LABEL_LENGTH
from plantweb.errors import InputError
from plantweb.files.random_ids import generate_id
from plantweb.library.storage.database import Database
from plantweb.model.analysis import RecordingKind
from plantweb.model.calibration import Calibration
from plantweb.model.experiments import EXPERIMENTS_BY_KIND, Experiment
from plantweb.model.tracks import CameraView
from plantweb.text import replace_unprintable

MAX_TITLE_LENGTH = 80  # characters
MAX_LABEL_CHOICES = 30  # for each of genotype and treatment
ASSIGNMENT_NOT_FOUND_MESSAGE = "This assignment no longer exists; load the page again."


@dataclass(frozen=True)
class AssignmentDefinition:
    """What an instructor enters. The field names are stored JSON keys."""

    title: str
    kind: RecordingKind
    experiment: Experiment
    interval_s: float | None = None  # None leaves the time to the student
    view: CameraView = "side"  # for shoots
    genotypes: tuple[str, ...] = ()  # if empty, that label is optional free text
    treatments: tuple[str, ...] = ()

    @property
    def label_choices(self) -> dict[str, tuple[str, ...]]:
        """The non-empty lists, by the name of their label."""
        choices = {"genotype": self.genotypes, "treatment": self.treatments}
        return {name: labels for name, labels in choices.items() if labels}


@dataclass(frozen=True)
class Assignment:
    """A stored assignment."""

    id: str
    definition: AssignmentDefinition
    is_released: bool  # whether students can open its anonymous comparison


class AssignmentStore:
    """The `assignments` table."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_assignments(self) -> list[Assignment]:
        """Return all assignments, oldest first."""
        return [_parse_row(row) for row in self._database.fetch_rows("SELECT * FROM assignments ORDER BY rowid")]

    def get(self, id: str) -> Assignment:
        """Return the assignment `id`, or raise InputError."""
        if rows := self._database.fetch_rows("SELECT * FROM assignments WHERE id = ?", id):
            return _parse_row(rows[0])
        raise InputError(ASSIGNMENT_NOT_FOUND_MESSAGE)

    def find_by_title(self, title: str) -> Assignment | None:
        """Return the assignment with this `title` in any letter case, or None."""
        matches = (each for each in self.list_assignments() if each.definition.title.casefold() == title.casefold())
        return next(matches, None)

    def save(self, definition: AssignmentDefinition, id: str | None = None) -> Assignment:
        """Add an assignment, or replace the definition of the assignment `id`. Raises InputError if it is invalid."""
        definition = normalize_assignment_definition(definition)
        with self._database.open_transaction() as connection:
            if id and self.get(id).definition.kind != definition.kind:
                raise InputError("An assignment cannot change between shoots and roots, so create another one.")
            if (namesake := self.find_by_title(definition.title)) and namesake.id != id:
                raise InputError(f"There is an assignment called “{definition.title}” already; choose another title.")
            connection.execute(
                """INSERT INTO assignments (id, definition) VALUES (?, ?)
                ON CONFLICT (id) DO UPDATE SET definition = excluded.definition""",
                (id := id or generate_id(), msgspec.json.encode(definition).decode()),
            )
        return self.get(id)

    def set_released(self, id: str, is_released: bool) -> None:
        """Release or withdraw the comparison of the assignment `id`."""
        self._database.execute("UPDATE assignments SET released = ? WHERE id = ?", is_released, self.get(id).id)

    def delete(self, id: str) -> None:
        """Remove the assignment. Its recordings stay, with no assignment. Idempotent."""
        with self._database.open_transaction() as connection:
            connection.execute("UPDATE recordings SET assignment = '' WHERE assignment = ?", (id,))
            connection.execute("DELETE FROM assignments WHERE id = ?", (id,))


def _parse_row(row: sqlite3.Row) -> Assignment:
    definition = msgspec.json.decode(row["definition"], type=AssignmentDefinition)
    return Assignment(row["id"], definition, bool(row["released"]))


def normalize_assignment_definition(definition: AssignmentDefinition) -> AssignmentDefinition:
    """Return `definition` with its text and lists tidied. Raises InputError if it is invalid."""
    title = _normalize_text(definition.title)
    if not 0 < len(title) <= MAX_TITLE_LENGTH:
        raise InputError(f"Give the assignment a title of 1 to {MAX_TITLE_LENGTH} characters.")
    if definition.experiment not in EXPERIMENTS_BY_KIND.get(definition.kind, ()):
        raise InputError(f"There is no experiment {definition.experiment!r} for {definition.kind!r}; choose another.")
    if definition.view not in get_args(CameraView):
        raise InputError(f"The view must be side or top, not {definition.view!r}.")
    Calibration(interval_s=definition.interval_s)  # raises InputError for an implausible interval
    return replace(
        definition,
        title=title,
        genotypes=_normalize_labels(definition.genotypes, "genotypes"),
        treatments=_normalize_labels(definition.treatments, "treatments"),
    )


def _normalize_labels(labels: Iterable[str], noun: str) -> tuple[str, ...]:
    unique_labels = tuple(dict.fromkeys(filter(None, map(_normalize_text, labels))))
    if len(unique_labels) > MAX_LABEL_CHOICES or any(len(label) > MAX_LABEL_LENGTH for label in unique_labels):
        raise InputError(f"List at most {MAX_LABEL_CHOICES} {noun}, each of at most {MAX_LABEL_LENGTH} characters.")
    # Each label may be the only one of a student's recording.
    for variants in LabelNormalizer(unique_labels, unique_labels).merged_variants:
        raise InputError(
            f"A comparison would count the {noun} {' and '.join(variants)} as one, so add a word that tells them apart."
        )
    return unique_labels


def _normalize_text(text: str) -> str:
    return " ".join(replace_unprintable(text).split())

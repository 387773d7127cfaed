"""Relate the roster's students to the owners of stored recordings."""

from plantweb.library.classroom.roster import read_students
from plantweb.library.storage.context import StorageContext


def store_missing_student_names(library: StorageContext) -> None:
    """Copy each student's name from the roster to their recordings of format 1, which stored only the ID."""
    rows = library.database.fetch_rows("SELECT DISTINCT owner FROM recordings WHERE owner != '' AND student = ''")
    students = read_students(library.root) if rows else {}
    for (owner,) in rows:
        if owner in students:
            library.database.execute("UPDATE recordings SET student = ? WHERE owner = ?", students[owner].name, owner)


def list_former_students(library: StorageContext) -> dict[str, str]:
    """Return, by ID, the names of those who are no longer in the roster but whose recordings are still stored."""
    students, rows = read_students(library.root), library.recording_store.list_stored_owners()
    return {row.owner: row.student for row in rows if row.owner and row.owner not in students}


def list_quota_owners(library: StorageContext, owner: str) -> set[str]:
    """Return the IDs of all who have joined under the same name as `owner`, so that joining again adds no quota."""
    students = read_students(library.root).values()
    names = list_former_students(library) | {student.id: student.entered_name or student.name for student in students}
    name = names.get(owner, "").casefold()
    return {owner} | {id for id, other_name in names.items() if name and other_name.casefold() == name}

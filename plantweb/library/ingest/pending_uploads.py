"""Uploads that wait for an answer. The question is stored with the upload, so it survives a reload or a restart."""

from contextlib import suppress

import msgspec

from plantweb.files.atomic_write import write_atomically
from plantweb.library.ingest.questions import ImportQuestion
from plantweb.library.ingest.transaction import ImportContext
from plantweb.library.ingest.uploads import QUESTION_FILE_NAME, UploadExpiredError


def save_upload_question(library: ImportContext, upload_id: str, question: ImportQuestion) -> None:
    """Store `question` with the upload, in place of any earlier one."""
    with write_atomically(library.uploads.get_directory(upload_id) / QUESTION_FILE_NAME) as file:
        file.write(msgspec.json.encode(question))


def read_upload_questions(library: ImportContext, owner: str) -> dict[str, ImportQuestion]:
    """Return the open questions about the uploads of `owner`, by upload ID."""
    questions = {}
    for path in sorted(library.root.glob(f"uploads/*/{QUESTION_FILE_NAME}")):
        with suppress(FileNotFoundError, UploadExpiredError):
            if library.uploads.get_owner(path.parent.name) == owner:
                questions[path.parent.name] = msgspec.json.decode(path.read_bytes(), type=ImportQuestion)
    return questions

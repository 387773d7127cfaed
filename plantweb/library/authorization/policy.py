"""The rules for what a user may access, and the removal of server paths from what a class member is shown."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Concatenate

from plantweb.diagnostics import redact_log_path
from plantweb.errors import InputError, InternalError
from plantweb.library.classroom.roster import User
from plantweb.library.jobs.status import JobStatus
from plantweb.library.service import Library

# Substituted for another student's ID, so that the response is exactly the one for an ID that does not exist.
_NONEXISTENT_ID = "0" * 32


class AccessPolicy:
    """The access rules for `user`: a class member, or None on a single-user server, where nothing is restricted."""

    def __init__(self, library: Library, user: User | None) -> None:
        self._library, self._user = library, user
        self._student_id = user.owner if user else ""

    def _authorize_recording(self, id: str) -> str:
        if not self._student_id or self._library.recording_store.find_owner(id) == self._student_id:
            return id
        return _NONEXISTENT_ID

    def _authorize_upload(self, id: str) -> str:
        with suppress(InputError):
            if not self._student_id or self._library.uploads.get_owner(id) == self._student_id:
                return id
        return _NONEXISTENT_ID

    def _resolve_owner[Owner: (str, str | None)](self, requested_owner: Owner) -> Owner:
        return self._student_id or requested_owner

    def _resolve_author(self, requested_author: str) -> str:
        return self._user.author if self._user else requested_author

    def _require_reviewer(self, action: str = "approve or return a recording") -> None:
        if self._student_id:
            raise InputError(f"Only a reviewer can {action}.")

    def _require_local_user(self) -> None:
        if self._user:
            raise InputError("In a class, nobody can open a folder of the server. Upload the files instead.")

    def _redact_message(self, message: str) -> str:
        """Remove the log's path for a class member, and shorten each path in the library to its file name."""
        if not self._user:
            return message
        return re.sub(rf"{re.escape(str(self._library.root))}(\S*{re.escape(os.sep)})?", "", redact_log_path(message))

    def _redact_status(self, status: JobStatus) -> JobStatus:
        return replace(status, error=self._redact_message(status.error)) if status.error else status


def redact_errors[Instance: AccessPolicy, **Parameters, Result](
    method: Callable[Concatenate[Instance, Parameters], Result],
) -> Callable[Concatenate[Instance, Parameters], Result]:
    """Decorate `method` so that the user-facing errors that it raises contain no server path."""

    @wraps(method)
    def call_method(self: Instance, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return method(self, *args, **kwargs)
        except (InputError, InternalError) as error:
            if self._user:
                error.args = (self._redact_message(str(error)),)
            raise

    return call_method

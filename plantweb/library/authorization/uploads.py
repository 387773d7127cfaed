"""The uploads that a user may access."""

from collections.abc import Sequence

from plantweb.library.authorization.policy import AccessPolicy, redact_errors


class AuthorizedUploadStore(AccessPolicy):
    """`UploadStore`, restricted for a student to their own uploads. The methods are documented there."""

    @redact_errors
    def create(self, owner: str = "", files: Sequence[tuple[str, int]] = (), resume_key: str = "") -> str:
        return self._library.uploads.create(self._resolve_owner(owner), files, resume_key)

    @redact_errors
    def get_checkpoints(self, id: str) -> list[tuple[int, int]]:
        return self._library.uploads.get_checkpoints(self._authorize_upload(id))

    @redact_errors
    def write_chunk(self, id: str, file_index: int, offset: int, data: bytes | bytearray) -> int:
        return self._library.uploads.write_chunk(self._authorize_upload(id), file_index, offset, data)

    @redact_errors
    def discard(self, id: str) -> None:
        self._library.uploads.discard(self._authorize_upload(id))

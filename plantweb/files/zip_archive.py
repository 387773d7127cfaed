"""Open untrusted ZIP files within the configured limits, which `zipfile` does not enforce."""

import io
import zipfile
from copy import copy
from functools import partial
from pathlib import Path

from plantweb.limits import get_limits

READ_CHUNK_BYTES = 1 << 20
_CENTRAL_DIRECTORY_SIGNATURE = b"PK\x01\x02"
_MAX_ENTRY_BYTES = 512  # of a central directory entry, allowing for a long path


class _EntryCountingFile(io.FileIO):
    """Limits the entry count while `zipfile` reads the central directory, which it does in one call before parsing."""

    def read(self, size: int | None = -1, /) -> bytes:
        check_count = partial(get_limits().check, "zip_entries", subject="This ZIP", advice="put fewer files in it")
        check_count((size or 0) // _MAX_ENTRY_BYTES)
        data = super().read(size)
        check_count(data.count(_CENTRAL_DIRECTORY_SIGNATURE))
        return data


def open_zip(path: Path) -> zipfile.ZipFile:
    """Open a ZIP after checking its entry count and extracted size. Raises LimitError, BadZipFile or OSError."""
    try:
        with _EntryCountingFile(path) as file, zipfile.ZipFile(file) as archive:
            extracted_bytes = sum(member.file_size for member in archive.infolist())
    except (NotImplementedError, UnicodeDecodeError) as error:
        raise zipfile.BadZipFile(error) from error
    get_limits().check("zip_bytes", extracted_bytes, "What this ZIP unpacks to", "put less in it")
    return zipfile.ZipFile(path)


def has_supported_compression(member: zipfile.ZipInfo) -> bool:
    """Return whether `zipfile` can decompress `member` in bounded memory."""
    return member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def verify_member_sizes(archive: zipfile.ZipFile) -> None:
    """Raise BadZipFile unless each member has its declared size, so that reading it whole is safe."""
    for member in archive.infolist():
        if not has_supported_compression(member):
            raise zipfile.BadZipFile(
                f"{member.filename} uses the unsupported compression method {member.compress_type}"
            )
        extended_member = copy(member)
        extended_member.file_size += 1  # zipfile stops at the declared size, which would hide excess data
        with archive.open(extended_member) as file:
            if sum(map(len, iter(partial(file.read, READ_CHUNK_BYTES), b""))) != member.file_size:
                raise zipfile.BadZipFile(f"{member.filename} does not have its stated size of {member.file_size} bytes")

"""Read an untrusted library archive, either as a ZIP or as the directory that it was extracted to."""

import errno
import json
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec

from plantweb.errors import InputError
from plantweb.files.atomic_write import write_atomically
from plantweb.files.zip_archive import READ_CHUNK_BYTES, has_supported_compression, open_zip
from plantweb.library.archive.schema import MANIFEST_FILE_NAME, ArchiveManifest
from plantweb.library.storage.database import FORMAT_VERSION
from plantweb.limits import LimitError, get_limits
from plantweb.workers.process import CallCanceledError, WorkerFailureError

MAX_RECORD_BYTES = 64 << 20  # a record is read into memory; this allows about 200,000 corrections
# The writer does not compress images, and scans that were zipped again compress far less than this.
MAX_ARCHIVE_COMPRESSION_RATIO = 200
_FIRST_NAME_OFFSET_BYTES = 30  # the fixed size of a ZIP's local file header
# Raised by the ZIP, JSON and image parsers for invalid content.
_CONTENT_ERRORS = (
    *(InputError, zipfile.BadZipFile, zlib.error, EOFError),
    *(msgspec.DecodeError, json.JSONDecodeError, UnicodeError),
)
# Raised by the file system for colliding or overlong names, a missing member, or an offset outside the ZIP.
_CONTENT_ERRNOS = (errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.EINVAL)


class _ArchiveError(InputError):
    """An error whose message states its cause. Any other InputError is reported as unreadable content."""


@dataclass(frozen=True)
class _ManifestVersion:
    """The only field that every future manifest is guaranteed to have."""

    format: int


@dataclass(frozen=True)
class ArchiveReader:
    """The members under the manifest's directory. Member names are only lookup keys, and are never used as paths."""

    member_sizes: dict[str, int]
    open_member: Callable[[str], IO[bytes]]

    def read_json[Document](self, name: str, document_type: type[Document]) -> Document:
        """Decode the member `name` as `document_type`."""
        with self._open_required_member(name) as file, translate_archive_errors(RecursionError):
            require_valid_archive(self.member_sizes[name] <= MAX_RECORD_BYTES, f"{name} is too large")
            return msgspec.json.decode(file.read(self.member_sizes[name]), type=document_type)

    def extract_member(self, name: str, destination: Path) -> None:
        """Copy the member `name` to the file `destination`."""
        destination.parent.mkdir(parents=True, exist_ok=True)
        with self._open_required_member(name) as file, write_atomically(destination) as output:
            shutil.copyfileobj(file, output, READ_CHUNK_BYTES)

    def read_manifest(self) -> ArchiveManifest:
        """Read the manifest, and raise InputError if its format is newer than `FORMAT_VERSION`."""
        if (version := self.read_json(MANIFEST_FILE_NAME, _ManifestVersion).format) > FORMAT_VERSION:
            raise _ArchiveError(
                f"This ZIP was made by a newer plantweb (format {version}, and this one reads up to "
                f"{FORMAT_VERSION}); update plantweb to import it."
            )
        return self.read_json(MANIFEST_FILE_NAME, ArchiveManifest)

    def _open_required_member(self, name: str) -> IO[bytes]:
        require_valid_archive(name in self.member_sizes, f"{name[:80]} is missing")
        with translate_archive_errors(RuntimeError):  # raised by zipfile for an encrypted member
            return self.open_member(name)


def is_library_archive(path: Path) -> bool:
    """Return whether the ZIP or directory at `path` has a manifest. Its content is not validated."""
    with suppress(InputError), _open_member_listing(path) as (sizes, _):
        if _find_root_prefix(sizes) is not None:
            return True
    return _has_manifest_header(path)


def _has_manifest_header(path: Path) -> bool:
    """Detect a truncated archive: without its central directory, `zipfile` may open an NPZ inside it instead."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(_FIRST_NAME_OFFSET_BYTES)
        return file.read(len(MANIFEST_FILE_NAME)) == MANIFEST_FILE_NAME.encode()


@contextmanager
def open_archive(path: Path) -> Iterator[ArchiveReader]:
    """Open the archive at `path`, after checking its size and compression ratio."""
    with _open_member_listing(path) as (sizes, open_member):
        if (root_prefix := _find_root_prefix(sizes)) is None:
            require_valid_archive(not _has_manifest_header(path), "it is cut short")
            raise InputError(f"{path.name} is not a ZIP of recordings from plantweb, so upload it in the app instead.")
        if path.is_file():
            archive_bytes = path.stat().st_size
            get_limits().check("file_bytes", archive_bytes, "This ZIP", "put fewer recordings in it")
            if sum(sizes.values()) > MAX_RECORD_BYTES + MAX_ARCHIVE_COMPRESSION_RATIO * archive_bytes:
                raise InputError("This ZIP unpacks to far more than plantweb puts in one, so download it again.")
        member_sizes = {
            name.removeprefix(root_prefix): size for name, size in sizes.items() if name.startswith(root_prefix)
        }
        yield ArchiveReader(member_sizes, lambda name: open_member(root_prefix + name))


@contextmanager
def _open_member_listing(path: Path) -> Iterator[tuple[dict[str, int], Callable[[str], IO[bytes]]]]:
    if path.is_dir():  # Safari extracts the ZIPs that it downloads
        regular_files = (file for file in path.rglob("*") if file.is_file() and not file.is_symlink())
        files = {file.relative_to(path).as_posix(): file for file in regular_files}
        yield {name: file.stat().st_size for name, file in files.items()}, lambda name: files[name].open("rb")
        return
    try:
        archive = open_zip(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    except zipfile.BadZipFile as error:
        raise InputError(f"{path.name} is no ZIP, or is cut short, so download or copy it again.") from error
    with archive:
        yield (
            {member.filename: member.file_size for member in filter(has_supported_compression, archive.infolist())},
            archive.open,
        )


def _find_root_prefix(names: Iterable[str]) -> str | None:
    """Return the manifest's directory prefix, which is nonempty if the archive was extracted and zipped again."""
    manifest_names = (name for name in names if PurePosixPath(name).name == MANIFEST_FILE_NAME)
    return min((name.removesuffix(MANIFEST_FILE_NAME) for name in manifest_names), key=len, default=None)


@contextmanager
def translate_archive_errors(*parser_errors: type[Exception]) -> Iterator[None]:
    """Report invalid content as a damaged ZIP. `parser_errors` are further types that the block's parsers raise."""
    try:
        yield
    except _ArchiveError, LimitError, WorkerFailureError, CallCanceledError:
        raise
    except Exception as error:
        is_invalid_name = isinstance(error, OSError) and error.errno in _CONTENT_ERRNOS
        if not (is_invalid_name or isinstance(error, _CONTENT_ERRORS + parser_errors)):
            raise
        raise _make_damaged_archive_error("its content cannot be read") from error


def _make_damaged_archive_error(cause: str) -> _ArchiveError:
    return _ArchiveError(f"This ZIP is damaged ({cause}), so nothing was imported; download it again.")


def require_valid_archive(condition: object, cause: str) -> None:
    """Raise an InputError that reports a damaged ZIP with `cause`, unless `condition` is true."""
    if not condition:
        raise _make_damaged_archive_error(cause)

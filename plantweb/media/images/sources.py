"""List the image files in a directory or a ZIP, and read their contents."""

import errno
import io
import mmap
import os
import tempfile
import weakref
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple, cast

from plantweb.errors import InputError
from plantweb.files.zip_archive import READ_CHUNK_BYTES, has_supported_compression, open_zip
from plantweb.limits import LimitError, get_limits
from plantweb.media.file_types import (
    IMAGE_FORMATS_TEXT,
    IMAGE_SUFFIXES,
    SIGNATURE_BYTES,
    VIDEO_SUFFIXES,
    detect_image_format,
)
from plantweb.model.findings import Finding
from plantweb.workers.heartbeat import emit_heartbeat

MAX_IN_MEMORY_BYTES = 64 << 20  # a larger ZIP member is extracted to a temporary file
# A ZIP member larger than any single image is a stack of scans, and those never compress by this ratio.
MAX_COMPRESSION_RATIO, MAX_BYTES_PER_PIXEL = 200, 8
MAX_UNRELATED_IMAGES = 2  # this many images beside a series' directory may show the ruler or the rig
_SYSTEM_NAMES = {
    *("__macosx", "$recycle.bin", "system volume information", "@eadir"),
    *("thumbs.db", "desktop.ini", "icon\r"),
}
_ZIP_MEMBER_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError
# These start like a JPEG or a TIFF, but hold a thumbnail or undeveloped sensor data.
_SIDECAR_SUFFIXES = (".thm", ".dng", ".cr2", ".nef", ".nrw", ".arw", ".sr2", ".pef", ".srw", ".3fr", ".iiq", ".erf")
MAX_LISTED_NAMES = 20  # per reason, in a finding

SkipReason = Literal["not_image", "video", "sidecar", "subdirectory"]
_SKIP_REASON_TEXTS: dict[SkipReason, str] = {
    "not_image": f"not {IMAGE_FORMATS_TEXT}",
    "video": "a video among photos",
    "sidecar": "a raw file, thumbnail or backup copy",
    "subdirectory": "in a deeper folder than the series",
}


class _ExtractedMember:
    """The decompressed contents of a ZIP member, in memory or in a temporary file."""

    def __init__(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        self._bytes: bytes | None = None
        with archive.open(member) as file:
            if member.file_size <= MAX_IN_MEMORY_BYTES:
                self._bytes = file.read(member.file_size)  # without a size, zipfile reads past a false one
                return
            self._temporary_file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
            weakref.finalize(self, self._temporary_file.close)
            self._temporary_file.writelines(iter_file_chunks(file))
            self._temporary_file.flush()

    def get_bytes(self) -> bytes | mmap.mmap:
        """Return the contents. Each memory map has its own position, so threads do not interfere."""
        return _map_file(self._temporary_file) if self._bytes is None else self._bytes


@dataclass(frozen=True)
class ImageSource:
    """An image file, on disk or in a ZIP."""

    name: str
    size_bytes: int  # uncompressed
    opener: Callable[[], IO[bytes]]
    extractor: Callable[[], _ExtractedMember] | None = None  # only for a ZIP member

    @classmethod
    def from_path(cls, name: str, path: Path) -> ImageSource:
        """Return the source for a file on disk."""
        return cls(name, path.stat().st_size, lambda: path.open("rb"))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file for sequential reading. I/O errors, also those in the `with` block, become InputError."""
        with self._translate_io_errors(), self.opener() as file:
            yield file

    def open_seekable(self) -> IO[bytes]:
        """Open the file for random access. A ZIP member is extracted, since each backward seek would decompress it."""
        if self.extractor is None:
            with self._translate_io_errors():
                return self.opener()
        data = self.read_bytes()
        return io.BytesIO(data) if isinstance(data, bytes) else cast("IO[bytes]", data)

    def read_bytes(self) -> bytes | mmap.mmap:
        """Return the file's contents, memory-mapped if they are on disk."""
        with self.open() as file:
            return self.extractor().get_bytes() if self.extractor else _map_file(file)

    @contextmanager
    def _translate_io_errors(self) -> Iterator[None]:
        try:
            yield
        except _ZIP_MEMBER_ERRORS as error:
            raise InputError(f"{self.name} is damaged inside the ZIP: make the ZIP again.") from error
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise LimitError(f"The temporary folder has no room for {self.name}: unpack the ZIP first.") from error
            raise InputError(f"{self.name} cannot be opened ({error.strerror}): check the file.") from error


def iter_file_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the rest of `file` in chunks, with a heartbeat for each."""
    while chunk := file.read(READ_CHUNK_BYTES):
        emit_heartbeat()
        yield chunk


def _map_file(file: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class SkippedFile(NamedTuple):
    """A file that is not part of the series. A name that ends with a slash stands for a whole directory."""

    name: str
    reason: SkipReason


@dataclass(frozen=True)
class ImageListing:
    """The images of a directory or a ZIP, sorted by name, and its other files except those of the system."""

    sources: list[ImageSource]
    skipped: tuple[SkippedFile, ...] = ()

    @property
    def subdirectories(self) -> dict[str, list[ImageSource]]:
        """The sources by parent directory, which is "" for the top level."""
        groups: dict[str, list[ImageSource]] = {}
        for source in self.sources:
            groups.setdefault(source.name.rpartition("/")[0], []).append(source)
        return groups

    @property
    def findings(self) -> tuple[Finding, ...]:
        """One finding that names the skipped files, if there are any."""
        parts = []
        for reason, text in _SKIP_REASON_TEXTS.items():
            if names := [file.name for file in self.skipped if file.reason == reason]:
                rest = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
                parts.append(f"{', '.join(names[:MAX_LISTED_NAMES])}{rest} ({text})")
        return (Finding("input", f"Not part of the series: {'; '.join(parts)}.", "info"),) if parts else ()


def list_directory_images(directory: Path) -> list[ImageSource]:
    """Return the images of `scan_directory`."""
    return scan_directory(directory).sources


def scan_directory(directory: Path) -> ImageListing:
    """List the images at the shallowest level of `directory` that has any, and the files that are left out."""
    directories, image_names, skipped = [directory], list[str](), list[SkippedFile]()
    while directories and len(image_names) <= MAX_UNRELATED_IMAGES:
        entries = {
            entry.relative_to(directory).as_posix(): entry
            for parent in directories
            for entry in parent.iterdir()
            if not is_hidden_or_system_name(entry.name)
        }
        file_names = [name for name, entry in entries.items() if entry.is_file()]
        level_images, level_skipped = _classify_files(file_names, lambda name: (directory / name).open("rb"))
        image_names += level_images
        directories = [entry for entry in entries.values() if entry.is_dir() and not entry.is_symlink()]
        skipped += level_skipped
        skipped += (  # links that are broken or that lead to a directory
            SkippedFile(name, "not_image")
            for name, entry in entries.items()
            if entry.is_symlink() and not entry.is_file()
        )
    if not (names := _select_top_level_images(image_names)):
        raise InputError(
            f"This folder has no {IMAGE_FORMATS_TEXT} photos in it: choose the photos' folder, or a video."
        )
    skipped += (SkippedFile(name, "subdirectory") for name in set(image_names) - set(names))
    skipped += (
        SkippedFile(f"{path.relative_to(directory).as_posix()}/", "subdirectory")
        for path in directories
        if any(not is_hidden_or_system_name(name) for _, *groups in islice(os.walk(path), 1) for name in chain(*groups))
    )
    return ImageListing([ImageSource.from_path(name, directory / name) for name in names], tuple(sorted(skipped)))


def scan_zip(path: Path) -> ImageListing:
    """List the images at the shallowest level of a ZIP that has any, and the files that are left out."""
    try:
        archive = open_zip(path)
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError("This ZIP is cut short or damaged: copy it again.") from error
    members = {member.filename.replace("\\", "/"): member for member in archive.infolist()}

    def open_member(name: str) -> IO[bytes]:
        member = members[name]
        return archive.open(member) if has_supported_compression(member) and not member.flag_bits & 1 else io.BytesIO()

    image_names, skipped = _classify_files(
        [
            name
            for name in members
            if not name.endswith("/") and not any(map(is_hidden_or_system_name, PurePosixPath(name).parts))
        ],
        open_member,
    )
    if not (names := _select_top_level_images(image_names)):
        raise InputError(f"This ZIP has no {IMAGE_FORMATS_TEXT} photos in it: if it holds a video, unpack it first.")
    skipped += (SkippedFile(name, "subdirectory") for name in set(image_names) - set(names))
    max_image_bytes = MAX_BYTES_PER_PIXEL * get_limits().pixels
    for name in names:
        member = members[name]
        if member.flag_bits & 1:
            raise InputError("This ZIP is locked with a password: make it again without one.")
        if not has_supported_compression(member):
            raise InputError("This ZIP is packed in a way that cannot be read: unpack it and use the photos.")
        if member.file_size > max(max_image_bytes, MAX_COMPRESSION_RATIO * member.compress_size, MAX_IN_MEMORY_BYTES):
            raise get_limits().make_error("pixels", f"What {name} unpacks to", "unpack the ZIP and use the file itself")
    extract = lru_cache(1)(partial(_ExtractedMember, archive))  # the pages of a TIFF share one extraction
    sources = [
        ImageSource(
            name, members[name].file_size, partial(archive.open, members[name]), partial(extract, members[name])
        )
        for name in names
    ]
    return ImageListing(sources, tuple(sorted(skipped)))


def is_hidden_or_system_name(name: str) -> bool:
    """Return whether a file or directory is hidden, or belongs to the operating system."""
    return (name.startswith(".") and name != "..") or name.lower() in _SYSTEM_NAMES


def _classify_files(names: list[str], open_file: Callable[[str], IO[bytes]]) -> tuple[list[str], list[SkippedFile]]:
    """Return the images among `names`, and the other files. A file without an image's suffix is judged by content."""
    images = {name for name in names if name.lower().endswith(IMAGE_SUFFIXES)}
    skipped, unlabeled_images = [], []
    for name in names:
        if name in images:
            continue
        signature = b""
        with suppress(OSError, *_ZIP_MEMBER_ERRORS), open_file(name) as file:
            signature = file.read(SIGNATURE_BYTES)
        if name.lower().endswith(VIDEO_SUFFIXES):
            skipped.append(SkippedFile(name, "video"))
        elif not detect_image_format(signature):
            skipped.append(SkippedFile(name, "not_image"))
        # A backup extends its original's name: 1.jpg.bak, 1.jpg~ or 1.jpg_original.
        elif name.lower().endswith(_SIDECAR_SUFFIXES) or any(name[:end] in images for end in range(len(name))):
            skipped.append(SkippedFile(name, "sidecar"))
        else:
            unlabeled_images.append(name)
    return [*images, *unlabeled_images], skipped


def _select_top_level_images(names: Iterable[str]) -> list[str]:
    """Return the images of minimum depth. Deeper directories hold thumbnails or results, not more of the series."""
    paths = {name: PurePosixPath(name) for name in sorted(names)}
    min_depth = min((len(path.parts) for path in paths.values()), default=0)
    selected = sorted(name for name, path in paths.items() if len(path.parts) == min_depth)
    if len(selected) <= MAX_UNRELATED_IMAGES:
        for directory, image_count in Counter(path.parent for path in paths.values()).most_common(1):
            if image_count > MAX_UNRELATED_IMAGES:
                raise InputError(
                    f"It is unclear whether {selected[0]} or the {image_count} photos in {directory} are meant: "
                    "choose that folder or that photo alone."
                )
    return selected

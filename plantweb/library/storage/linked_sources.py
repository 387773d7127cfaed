"""Resolve and fingerprint linked sources: local files that are read in place and never modified."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from plantweb.errors import InputError
from plantweb.media.images.listings import iter_image_listings
from plantweb.media.images.sources import list_directory_images


def resolve_source_path(path_text: str, library_root: Path) -> Path:
    """Validate and resolve a path that a user entered, without the quotes that "Copy as path" adds."""
    text = path_text.strip().strip("\"'")
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if not path.is_absolute():
        raise InputError(f"Give the folder's whole path, such as {Path.home() / 'scans'}.")
    try:
        path = path.resolve(strict=True)
    except PermissionError as error:
        raise InputError(f"You may not read {text}; choose another folder.") from error
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"There is no folder {text} on this computer; check the path.") from error
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{text} is neither a folder nor a file; check the path.")
    if path.is_relative_to(library_root):
        raise InputError(f"{text} belongs to plantweb's library, which may delete it; choose a folder of your own.")
    return path


def compute_source_fingerprint(source: Path) -> str:
    """Hash the names, sizes and modification times of the source's files. Hashing their content would take minutes."""
    return next(_iter_fingerprints(source))


def has_source_fingerprint(source: Path, fingerprint: str | None) -> bool:
    """Return whether `source` has the stored `fingerprint`, which may be that of library format 1."""
    return fingerprint is not None and fingerprint in _iter_fingerprints(source)


def _iter_fingerprints(source: Path) -> Iterator[str]:
    try:
        has_listing = False
        for names in iter_image_listings(source) if source.is_dir() else [[""]]:
            listing = [(name, (status := (source / name).stat()).st_size, status.st_mtime_ns) for name in names]
            has_listing = True
            yield hashlib.sha256(ascii(listing).encode()).hexdigest()
        if not has_listing:
            list_directory_images(source)  # raises the InputError that names the cause
    except OSError as error:
        raise InputError(f"{source} cannot be read ({error.strerror}); check the folder.") from error


def verify_source_fingerprint(source: Path, expected_fingerprint: str | None) -> None:
    """Raise InputError if `source` has been moved or modified. An uploaded source has no fingerprint, and passes."""
    if expected_fingerprint is None:
        return
    try:
        is_unchanged = has_source_fingerprint(source, expected_fingerprint)
    except InputError as error:
        raise InputError(
            f"The images are no longer at {source}: they were moved or renamed, or their disk is not connected."
        ) from error
    if not is_unchanged:
        raise InputError(
            f"{source} has changed since it was opened: an image was added, removed or altered. "
            "To track it as it is now, open it as a new recording."
        )

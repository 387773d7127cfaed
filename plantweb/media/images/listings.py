"""The lists of a directory's images that a stored hash or fingerprint may cover."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from plantweb.errors import InputError
from plantweb.media.images.sources import is_hidden_or_system_name, list_directory_images

_FORMAT_1_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".heic", ".heif")


def list_format_1_images(directory: Path) -> list[str]:
    """Return the sorted names that library format 1 covers: no BMP or WebP, and no image without its suffix."""
    directories = [directory]
    while directories:
        entries = [
            entry for parent in directories for entry in parent.iterdir() if not is_hidden_or_system_name(entry.name)
        ]
        if images := [
            entry for entry in entries if entry.name.lower().endswith(_FORMAT_1_SUFFIXES) and entry.is_file()
        ]:
            return sorted(image.relative_to(directory).as_posix() for image in images)
        directories = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()]
    return []


def iter_image_listings(directory: Path) -> Iterator[list[str]]:
    """Yield the names of the directory's images, and then those of format 1 if they differ. May raise OSError."""
    names: list[str] = []
    with suppress(InputError):
        names = [source.name for source in list_directory_images(directory)]
    if names:
        yield names
    if (format_1_names := list_format_1_images(directory)) and format_1_names != names:
        yield format_1_names

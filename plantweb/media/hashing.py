"""Hash the contents of a recording."""

import hashlib
from pathlib import Path

from plantweb.media.images.listings import iter_image_listings
from plantweb.media.images.sources import iter_file_chunks, list_directory_images


def compute_content_hash(path: Path) -> str:
    """Return a file's SHA-256. A directory's covers its images and their names, which set their order and times."""
    if not path.is_dir():
        digest = hashlib.sha256()
        with path.open("rb") as file:
            for chunk in iter_file_chunks(file):
                digest.update(chunk)
        return digest.hexdigest()
    return _hash_files(path, [source.name for source in list_directory_images(path)])


def has_content_hash(path: Path, sha256: str) -> bool:
    """Return whether `path` has the stored hash `sha256`, which for a directory may be that of library format 1."""
    if not path.is_dir():
        return compute_content_hash(path) == sha256
    return any(_hash_files(path, names) == sha256 for names in iter_image_listings(path))


def _hash_files(directory: Path, names: list[str]) -> str:
    listing = [(name, compute_content_hash(directory / name)) for name in names]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()

"""Locate the frontend's files, and build the versioned URLs of its ES modules."""

import hashlib
from pathlib import Path

FRONTEND_DIRECTORY = Path(__file__).with_name("frontend")
COMPONENTS_DIRECTORY = FRONTEND_DIRECTORY / "components"

# Relative to COMPONENTS_DIRECTORY, with forward slashes.
MODULE_PATHS = sorted(path.relative_to(COMPONENTS_DIRECTORY).as_posix() for path in COMPONENTS_DIRECTORY.rglob("*.js"))


def compute_content_hash(directory: Path, relative_paths: list[str]) -> str:
    """Return a hexadecimal digest of the names and contents of the files at `relative_paths` in `directory`."""
    digest = hashlib.blake2b(digest_size=8)
    for path in relative_paths:
        digest.update(b"%b\0%b\0" % (path.encode(), (directory / path).read_bytes()))
    return digest.hexdigest()


# One hash for all modules, so that their relative imports stay within one version and browsers can cache them forever.
MODULES_URL = f"/api/frontend/{compute_content_hash(COMPONENTS_DIRECTORY, MODULE_PATHS)}"

"""Sanitize untrusted file names, so that every supported file system can store them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from pathvalidate import sanitize_filename

MAX_FILE_NAME_BYTES = 200  # file systems allow 255, and a number may be appended
MAX_PATH_DEPTH = 6  # leading components beyond this are dropped, to stay within path length limits


def sanitize_relative_paths(names: Sequence[str]) -> list[PurePosixPath]:
    """Return a distinct, portable relative path for each of `names`, changed as little as possible.

    Colliding names are numbered in their given order: an iPhone may name every photo image.jpg.
    """
    paths = [_sanitize_path(name) for name in names]
    key_counts = Counter(map(_get_collision_key, paths))
    directory_keys = {_get_collision_key(directory) for path in paths for directory in path.parents}
    used_keys = set(key_counts) | directory_keys
    last_suffix_numbers: Counter[str] = Counter()
    unique_paths = []
    for path in paths:
        key, unique_path = _get_collision_key(path), path
        if key_counts[key] > 1 or key in directory_keys:
            while _get_collision_key(unique_path) in used_keys:
                last_suffix_numbers[key] += 1
                unique_path = path.with_name(f"{path.stem} ({last_suffix_numbers[key]}){path.suffix}")
            used_keys.add(_get_collision_key(unique_path))
        unique_paths.append(unique_path)
    return unique_paths


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 cannot encode, with "?". Undecodable file names contain them."""
    return text.encode(errors="replace").decode()


def _sanitize_path(name: str) -> PurePosixPath:
    components = [_sanitize_path_component(part) for part in re.split(r"[/\\]", name) if part.strip(". ")]
    return PurePosixPath(*components[-MAX_PATH_DEPTH:] or ["file"])


def _sanitize_path_component(component: str) -> str:
    # A long name loses its middle, because its end holds the sequence number and the extension.
    encoded = component.encode(errors="replace")
    if len(encoded) > MAX_FILE_NAME_BYTES:
        encoded = encoded[: MAX_FILE_NAME_BYTES // 2] + encoded[-MAX_FILE_NAME_BYTES // 2 :]
    sanitized = sanitize_filename(encoded.decode(errors="ignore"), replacement_text="_", platform="universal")
    return sanitized if sanitized.strip(".") else "_"


def _get_collision_key(path: PurePosixPath) -> str:
    """File systems on macOS and Windows may ignore both letter case and Unicode normalization."""
    return unicodedata.normalize("NFC", str(path)).casefold()

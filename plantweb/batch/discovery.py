"""Find the recordings in a batch's input directory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from natsort import natsorted, ns

from plantweb.batch.entries import BatchEntry, validate_batch_entry
from plantweb.errors import InputError
from plantweb.library.storage.paths import DATABASE_FILE_NAME
from plantweb.media.file_types import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from plantweb.media.images.sources import MAX_UNRELATED_IMAGES, is_hidden_or_system_name

_MAX_LISTED_FILE_NAMES = 3  # in one remark


def find_batch_entries(directory: Path, default_entry: BatchEntry) -> tuple[list[BatchEntry], list[str]]:
    """Return an entry with the settings of `default_entry` for each recording, and remarks on ambiguous files."""
    recording_paths, ignored_paths, remarks = [], [], []
    try:
        children = [path for path in _list_directory(directory) if path.resolve() != default_entry.reference]
        images = [path for path in children if _is_image(path)]
        if images and default_entry.setup.kind == "roots":
            recording_paths += images
            remarks.append(
                f"Each image that lies directly in the folder is a recording by itself: {_format_file_names(images)}."
            )
        else:
            ignored_paths += images
        other_paths = [path for path in children if not _is_image(path)]
        for path, is_recording in _iter_recording_candidates(other_paths, {directory}):
            (recording_paths if is_recording else ignored_paths).append(path)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}).") from error
    if not recording_paths:
        hint = "; if its photos are one recording, give the folder above it" if images else ""
        raise InputError(f"{directory} holds no video, ZIP or folder of images{hint}.")
    if ignored_paths:
        remarks.append(f"Not taken as recordings: {_format_file_names(ignored_paths)}.")
    entries: dict[Path, BatchEntry] = {}  # by resolved path, so that a symbolic link is not a second recording
    file_hashes: dict[Path, str] = {}
    for path in natsorted(recording_paths, alg=ns.PATH | ns.IGNORECASE):
        entry = replace(default_entry, name=path.relative_to(directory).as_posix(), path=path.resolve())
        entries.setdefault(entry.path, validate_batch_entry(entry, file_hashes))
    return list(entries.values()), remarks


def _iter_recording_candidates(paths: Sequence[Path], visited_directories: set[Path]) -> Iterator[tuple[Path, bool]]:
    """Yield (path, True) for each recording at any depth, and (path, False) for each other video, ZIP or image."""
    for path in paths:
        if not path.is_dir():
            if _is_video_or_zip(path) or _is_image(path):
                yield path, _is_video_or_zip(path)
        elif path.resolve() not in visited_directories and not (path / DATABASE_FILE_NAME).exists():
            visited_directories.add(path.resolve())
            children = _list_directory(path)
            image_count = sum(map(_is_image, children))
            if image_count > MAX_UNRELATED_IMAGES or (
                image_count and not any(_is_video_or_zip(child) or child.is_dir() for child in children)
            ):
                yield path, True
                yield from ((child, False) for child in children if _is_video_or_zip(child))
            else:
                yield from _iter_recording_candidates(children, visited_directories)


def _list_directory(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not is_hidden_or_system_name(path.name))


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _is_video_or_zip(path: Path) -> bool:
    return path.suffix.lower() in (*VIDEO_SUFFIXES, ".zip")


def _format_file_names(paths: Sequence[Path]) -> str:
    suffix = f" and {len(paths) - _MAX_LISTED_FILE_NAMES} more" if len(paths) > _MAX_LISTED_FILE_NAMES else ""
    return ", ".join(path.name for path in paths[:_MAX_LISTED_FILE_NAMES]) + suffix

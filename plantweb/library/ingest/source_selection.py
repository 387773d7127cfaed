"""Decide which of the selected files become recordings."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path, PurePosixPath

from plantweb.library.archive.reader import is_library_archive
from plantweb.media.file_types import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from plantweb.media.images.sources import MAX_LISTED_NAMES, MAX_UNRELATED_IMAGES, is_hidden_or_system_name

_ZIP_SUFFIX = ".zip"


@dataclass(frozen=True)
class SourceSelection:
    """The recordings in a file or directory."""

    series: Path | None  # read as a whole, which reports the files that it omits
    standalone_files: tuple[Path, ...] = ()  # videos or ZIPs, each of which is a recording
    unused_names: tuple[str, ...] = ()  # without `series`: all other files


def select_sources(source: Path) -> SourceSelection:
    """Find the videos in `source`, and decide whether its images are a series or only accompany those."""
    paths, images, videos = list[Path](), list[Path](), list[Path]()
    for level_paths in _iterate_levels(source):
        paths += level_paths
        images += (path for path in level_paths if path.suffix.lower() in IMAGE_SUFFIXES)
        videos += (path for path in level_paths if path.suffix.lower() in VIDEO_SUFFIXES)
        if len(images) > MAX_UNRELATED_IMAGES:  # deeper directories hold derived files
            image_stems = {path.with_suffix("") for path in images}  # a Live Photo's video has the name of its image
            return SourceSelection(source, tuple(path for path in videos if path.with_suffix("") not in image_stems))
    archives = [path for path in paths if path.suffix.lower() == _ZIP_SUFFIX and not is_library_archive(path)]
    if not (standalone_files := (*videos, *archives)):
        return SourceSelection(source)
    unused_names = tuple(path.relative_to(source).as_posix() for path in paths if path not in standalone_files)
    return SourceSelection(None, standalone_files, unused_names)


def narrow_source(source: Path, files: Sequence[str]) -> tuple[Path, tuple[str, ...] | None]:
    """Return the smallest part of `source` that holds `files`, and their names in it, or None if it holds no others."""
    if not (source.is_dir() and all((source / name).is_file() for name in files)):
        return source, tuple(files)
    common_path = Path(os.path.commonpath([source / name for name in files]))
    if common_path.is_file():
        return common_path, None
    paths = {source / name for name in files}
    if paths.issuperset(list_visible_files(common_path)):
        return common_path, None
    return common_path, tuple(PurePosixPath(path.relative_to(common_path)).as_posix() for path in sorted(paths))


def list_visible_files(directory: Path) -> list[Path]:
    """Return the files at any depth of `directory`, sorted, except hidden ones and those of the operating system."""
    return sorted(chain.from_iterable(_iterate_levels(directory)))


def _iterate_levels(directory: Path) -> Iterator[list[Path]]:
    """Yield the visible files at each depth of `directory`, sorted. Unreadable directories count as empty."""
    directories = [directory]
    while directories:
        parents, directories, paths = directories, [], []
        for parent, directory_names, file_names in chain.from_iterable(islice(path.walk(), 1) for path in parents):
            directories += (parent / name for name in directory_names if not is_hidden_or_system_name(name))
            paths += [parent / name for name in file_names if not is_hidden_or_system_name(name)]
        yield sorted(paths)


def format_file_names(names: Sequence[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` of `names`, and count the rest."""
    rest = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + rest

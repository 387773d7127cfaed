"""Atomic and durable file writes."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from plantweb.files.random_ids import generate_id

TEMPORARY_FILE_GLOB = f".{'[0-9a-f]' * 32}.part"  # matches the temporary files of `write_atomically`


def sync_file(file: BinaryIO) -> None:
    """Flush the open `file` to the disk."""
    file.flush()
    os.fsync(file.fileno())


def sync_path(path: Path) -> None:
    """Flush a closed file, or a directory's entries, to the disk. Syncing a file does not make its name durable."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a directory
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # a network file system may not support syncing a directory
            raise
    finally:
        os.close(descriptor)


def sync_tree(directory: Path, *, include_files: bool = True) -> None:
    """Call `sync_path` on `directory` and its subdirectories, and with `include_files` on their files."""
    for parent, _, file_names in os.walk(directory):
        for name in (*(file_names if include_files else ()), "."):
            sync_path(Path(parent, name))


@contextmanager
def write_atomically(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block succeeds. With `durable`, sync it and its name."""
    temporary_path = path.with_name(f".{generate_id()}.part")
    try:
        with temporary_path.open("xb") as file:
            yield file
            if durable:
                sync_file(file)
        temporary_path.replace(path)
        if durable:
            sync_path(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)

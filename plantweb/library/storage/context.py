"""The interface through which backups and archives read a library, without depending on the service."""

from pathlib import Path
from typing import Protocol

from plantweb.library.storage.database import Database
from plantweb.library.storage.recordings import RecordingStore


class StorageContext(Protocol):
    """A library's directory, database and recordings."""

    @property
    def root(self) -> Path: ...

    @property
    def database(self) -> Database: ...

    @property
    def recording_store(self) -> RecordingStore: ...

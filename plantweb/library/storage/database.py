"""The library's SQLite database: schema, migrations and transactions."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from plantweb.errors import InputError

APPLICATION_ID = int.from_bytes(b"plwb")

_TIMESTAMP_SQL = "TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ'))"
_RECORDING_ID_SQL = "TEXT NOT NULL REFERENCES recordings ON DELETE CASCADE"

# Migration n upgrades format n to n + 1. Never change a released migration: append a new one.
# `kind` and `state` have no CHECK constraint, because SQLite cannot change one without rebuilding the table.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        f"""CREATE TABLE recordings (
            id TEXT PRIMARY KEY, source TEXT NOT NULL, stamp TEXT, file_name TEXT NOT NULL,
            setup TEXT NOT NULL, deleted INTEGER NOT NULL DEFAULT 0, created_at {_TIMESTAMP_SQL}, clip TEXT NOT NULL,
            imported INTEGER NOT NULL DEFAULT 0, owner TEXT NOT NULL DEFAULT '')""",
        "CREATE TABLE arrivals (recording TEXT PRIMARY KEY, upload TEXT NOT NULL)",
        f"""CREATE TABLE results (
            id INTEGER PRIMARY KEY AUTOINCREMENT, recording {_RECORDING_ID_SQL}, key TEXT NOT NULL,
            request TEXT NOT NULL, created_at {_TIMESTAMP_SQL}, UNIQUE (recording, key))""",
        "CREATE INDEX results_by_key ON results (key)",
        f"""CREATE TABLE history (
            recording {_RECORDING_ID_SQL}, number INTEGER NOT NULL, kind TEXT NOT NULL, body TEXT NOT NULL, result TEXT,
            target INTEGER, author TEXT NOT NULL, outbox TEXT, created_at {_TIMESTAMP_SQL}, \
PRIMARY KEY (recording, number))""",
        "CREATE INDEX history_by_kind ON history (kind, recording, number)",
        "CREATE INDEX history_by_target ON history (recording, target, number)",
        f"""CREATE TABLE outboxes (
            recording {_RECORDING_ID_SQL}, outbox TEXT NOT NULL, acknowledged INTEGER NOT NULL,
            PRIMARY KEY (recording, outbox))""",
        f"""CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, recording {_RECORDING_ID_SQL}, request TEXT NOT NULL,
            state TEXT NOT NULL, error TEXT, created_at {_TIMESTAMP_SQL}, UNIQUE (recording))""",
    ),
    (  # Clips also gain their timeline, whose fields have defaults but which format 1 cannot read.
        "ALTER TABLE recordings ADD COLUMN deleted_at TEXT",
        "ALTER TABLE recordings ADD COLUMN student TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE recordings ADD COLUMN assignment TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE recordings ADD COLUMN upload TEXT",
        f"""CREATE TABLE assignments (
            id TEXT PRIMARY KEY, definition TEXT NOT NULL, released INTEGER NOT NULL DEFAULT 0,
            created_at {_TIMESTAMP_SQL})""",
    ),
)
FORMAT_VERSION = len(MIGRATIONS)

DATABASE_LOCK_TIMEOUT_S = 30  # far longer than any transaction here, even on a slow disk
RECORDING_NOT_FOUND_MESSAGE = "This recording is no longer in the library; choose another or upload it again."

# Disk failures are raised as OSError, as they are for any other file.
_ERRNO_BY_SQLITE_CODE = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_CANTOPEN: errno.EIO,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
}


class Database:
    """The database at `path`, created or migrated on opening. Thread-safe: each call uses its own connection.

    It uses the rollback journal. A write-ahead log does not work on network file systems, where clusters store their
    libraries, and its readers must create an index file, which fails on a full disk.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._reject_newer_format()
            with self._connect() as connection:
                is_up_to_date = self._read_format_version(connection) == FORMAT_VERSION
        except (sqlite3.DatabaseError, OSError) as error:
            raise InputError(f"{path} cannot be read ({error}); restore it or choose another folder.") from error
        if not is_up_to_date:
            self._migrate()

    def fetch_rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        """Run `query` with the parameters `values`, and return all rows."""
        with self._connect() as connection:
            return connection.execute(query, values).fetchall()

    def execute(self, statement: str, *values: object) -> None:
        """Run `statement` with the parameters `values` in its own transaction."""
        with self.open_transaction() as connection:
            connection.execute(statement, values)

    def copy_to(self, path: Path) -> None:
        """Write a consistent snapshot of the database to the new file `path`."""
        with self._connect() as connection, closing(sqlite3.connect(path)) as destination:
            connection.backup(destination)

    def vacuum(self) -> None:
        """Rewrite the file. `secure_delete` zeroes a deleted row, but not the stale copies that a page split leaves."""
        with self._connect() as connection:
            connection.execute("VACUUM")

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection that holds the write lock, so that what it reads stays valid until the commit."""
        with self._connect() as connection, connection:
            # With FULL, a power failure just after a commit can restore the deleted journal and undo the commit.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync does not flush the drive's cache
            # Spilling the page cache takes an exclusive lock, which would block all readers, even in this thread.
            connection.execute("PRAGMA cache_spill = OFF")
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(
                sqlite3.connect(self._path, timeout=DATABASE_LOCK_TIMEOUT_S, isolation_level=None)
            ) as connection:
                connection.row_factory = sqlite3.Row
                connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("PRAGMA secure_delete = ON")
                yield connection
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0)  # absent if the sqlite3 module itself raised the error
            if code == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY:  # every foreign key references a recording
                raise InputError(RECORDING_NOT_FOUND_MESSAGE) from error
            if error_number := _ERRNO_BY_SQLITE_CODE.get(code & 0xFF):  # the low byte is the primary result code
                raise OSError(error_number, str(error)) from error
            raise

    def _reject_newer_format(self) -> None:
        """Check the version read-only: a normal connection would replay a journal that the newer release left."""
        if self._path.exists():
            uri = f"{self._path.resolve().as_uri()}?immutable=1"
            # Without locks, a concurrent commit can look like corruption. The normal connection then decides.
            with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(uri, uri=True)) as connection:
                connection.execute("PRAGMA writable_schema = ON")  # tolerates a file shorter than its header declares
                self._read_format_version(connection)

    def _read_format_version(self, connection: sqlite3.Connection) -> int:
        application_id, version, schema_object_count = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if schema_object_count and application_id != APPLICATION_ID:
            raise InputError(f"{self._path} is not a plantweb library; choose another folder.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"The library in {self._path.parent} was made by a newer plantweb (format {version}, and this one "
                f"reads up to {FORMAT_VERSION}); update plantweb to open it."
            )
        # A pre-release library may be marked as format 2, but have the tables of format 1.
        if version == 2 and not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'assignments'").fetchall():
            return 1
        return version

    def _migrate(self) -> None:
        with self.open_transaction() as connection:
            for migration in MIGRATIONS[self._read_format_version(connection) :]:
                for statement in migration:
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

import errno
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from plantweb.cli import main
from plantweb.errors import InputError
from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.library.storage import database
from plantweb.library.storage.database import Database


def snapshot_directory(directory):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (directory, *directory.rglob("*"))
    }


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_library_rejects_newer_format_without_modifying_it(tmp_path, journal):
    """The library is left as by a crash: with a hot journal, and with deleted rows that this release would purge."""
    running_root = shutil.copytree(Path(__file__).parents[1] / "format_1", tmp_path / "running")
    with closing(sqlite3.connect(running_root / "library.sqlite", isolation_level=None)) as connection:
        connection.execute(f"PRAGMA user_version = {database.FORMAT_VERSION + 1}")
        connection.execute(f"PRAGMA journal_mode = {journal}")
        connection.execute("UPDATE recordings SET deleted = 1")
        connection.execute("BEGIN")
        connection.execute("CREATE TABLE padding AS SELECT zeroblob(3000000)")
        tmp_path = shutil.copytree(running_root, tmp_path / "crashed")
    before = snapshot_directory(tmp_path)
    with pytest.raises(InputError, match="newer plantweb"):
        Library(tmp_path)
    for command in (["serve", "--class", "--host", "127.0.0.1"], ["list"], ["backup", str(running_root / "backup")]):
        assert main([*command, "--data", str(tmp_path)]) == 2
    assert snapshot_directory(tmp_path) == before


def test_transaction_raises_enospc_and_rolls_back_when_database_is_full(library):
    with pytest.raises(OSError) as error_info, library.database.open_transaction() as connection:
        connection.execute("INSERT INTO arrivals VALUES ('a', 'b')")
        connection.execute("PRAGMA max_page_count = 1")
        connection.execute("INSERT INTO arrivals VALUES ('c', zeroblob(100000))")
    assert error_info.value.errno == errno.ENOSPC
    assert library.database.fetch_rows("SELECT * FROM arrivals") == []


def test_library_rejects_foreign_database_without_modifying_it(tmp_path):
    execute_sql(tmp_path / "library.sqlite", "CREATE TABLE books (title)")
    before = snapshot_directory(tmp_path)
    with pytest.raises(InputError, match="not a plantweb library"):
        Library(tmp_path)
    assert snapshot_directory(tmp_path) == before


def test_library_rejects_corrupt_database(tmp_path):
    (tmp_path / "library.sqlite").write_text("not a database " * 100)
    with pytest.raises(InputError, match="cannot be read"):
        Library(tmp_path)


def test_library_rejects_file_as_root(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot hold the library"):
        Library(tmp_path / "file")


@pytest.mark.parametrize("should_fail", [False, True])
def test_migration_is_atomic(tmp_path, monkeypatch, should_fail):
    path, version = tmp_path / "library.sqlite", database.FORMAT_VERSION
    Database(path)
    migration = ("CREATE TABLE later (x)", "invalid SQL" if should_fail else "SELECT 1")
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, migration))
    monkeypatch.setattr(database, "FORMAT_VERSION", version + 1)
    if should_fail:
        with pytest.raises(sqlite3.OperationalError):
            Database(path)
    else:
        Database(path)
    assert execute_sql(path, "PRAGMA user_version") == [(version if should_fail else version + 1,)]
    assert execute_sql(path, "SELECT count(*) FROM sqlite_master WHERE name = 'later'") == [(0 if should_fail else 1,)]


def test_transaction_larger_than_page_cache_does_not_block_readers(library, monkeypatch):
    """The writing thread is also a reader: it validates its changes through other connections."""
    monkeypatch.setattr(database, "DATABASE_LOCK_TIMEOUT_S", 0)
    with library.database.open_transaction() as connection:
        connection.execute("INSERT INTO arrivals VALUES ('a', zeroblob(5000000))")
        assert library.database.fetch_rows("SELECT * FROM arrivals") == []


def test_submit_edits_rejects_concurrently_deleted_recording(library, add_shoots):
    id = add_shoots("Bean", 1)

    def generate_edits():
        library.delete_recording(id)
        yield Edit(1, "undo", None)

    with pytest.raises(InputError, match="no longer in the library"):
        library.submit_edits(id, "tab", generate_edits(), "Ada")


def test_fetch_rows_propagates_error_without_sqlite_code(library):
    with pytest.raises(sqlite3.OperationalError, match="decode"):
        library.database.fetch_rows("SELECT CAST(x'ff' AS TEXT)")

"""The library that the running server has open, and the current user's access to it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from plantweb.errors import InputError
from plantweb.library.authorization.library import AuthorizedLibrary
from plantweb.library.service import Library
from plantweb.library.storage.paths import get_default_library_directory
from plantweb.limits import get_limits
from plantweb.web.auth.session import authenticate_class_member

_active_library: Library | None = None


def get_authorized_library() -> AuthorizedLibrary:
    """Return the active library, restricted to what the user of the current page or request may access."""
    if _active_library is None:
        raise RuntimeError("No library is open; start the app with `plantweb`.")
    return AuthorizedLibrary(_active_library, authenticate_class_member())


def get_log_directory() -> Path | None:
    """Return the directory of the server's log file, or None if no library is open."""
    return _active_library.root if _active_library else None


@contextmanager
def open_server_library(data_directory: Path | None) -> Iterator[Library]:
    """Lock the library in `data_directory` (default: the user's own) and make it the active one. Starts no workers."""
    global _active_library
    get_limits()  # rejects an invalid PLANTWEB_MAX_* variable now, not at the first upload
    with ExitStack() as stack:
        library = Library(data_directory or get_default_library_directory())
        stack.callback(library.close)
        try:
            # Two servers would claim the same jobs.
            stack.enter_context(FileLock(library.root / "server.lock", blocking=False))
        except Timeout:
            raise InputError(f"plantweb is already running on {library.root}; use that one or stop it first.") from None
        _active_library = library
        try:
            yield library
        finally:
            _active_library = None


def ensure_server_library() -> AbstractContextManager[Library]:
    """Provide the active library, or open the default one if there is none, as under `streamlit run`."""
    return nullcontext(_active_library) if _active_library else open_server_library(None)

"""The errors that users see: bad input, and a bug in plantweb."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message is one sentence that names the cause and says what to do next."""


class InternalError(Exception):
    """A bug that has been logged. The message says so and names the log; see `plantweb.diagnostics`."""


@contextmanager
def prefix_input_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix`, which names the input, to the message of an InputError raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from error

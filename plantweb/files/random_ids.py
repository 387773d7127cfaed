"""Generate and validate unguessable IDs."""

import re
import secrets


def generate_id() -> str:
    """Return 128 random bits as hexadecimal digits, enough that an ID in a URL cannot be guessed."""
    return secrets.token_hex(16)


def is_valid_id(text: str) -> bool:
    """Return whether `text` has the format of `generate_id`, and is therefore safe as a path component."""
    return re.fullmatch("[0-9a-f]{32}", text) is not None

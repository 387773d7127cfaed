"""Generate, format and compare class codes, reviewer keys and student secrets."""

import secrets
import unicodedata

# Crockford's base 32: 5 bits per character, and no two characters look alike.
_BASE32_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_AMBIGUOUS_CHARACTER_MAP = str.maketrans("OIL", "011")
CLASS_CODE_LENGTH = 8  # short enough to copy from a projector, so login attempts must be rate-limited
_SECRET_LENGTH = 24  # 120 bits, which needs no rate limit


def normalize_secret(text: str) -> str:
    """Extract the secret from a typed code or pasted link, ignoring case, spaces and dashes."""
    normalized = unicodedata.normalize("NFKC", text.rpartition("=")[2]).upper().translate(_AMBIGUOUS_CHARACTER_MAP)
    return "".join(character for character in normalized if character.isalnum())


def format_secret(secret: str) -> str:
    """Split `secret` into dash-separated groups of four characters."""
    return "-".join(secret[start : start + 4] for start in range(0, len(secret), 4))


def generate_secret(length: int = _SECRET_LENGTH) -> str:
    """Return `length` random characters of Crockford's base 32."""
    return "".join(secrets.choice(_BASE32_ALPHABET) for _ in range(length))


def is_matching_secret(given: str, secret: str) -> bool:
    """Compare the untrusted string `given` with `secret` in constant time."""
    return given.isascii() and secrets.compare_digest(given, secret)

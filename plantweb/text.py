"""Sanitize and format text for users."""


def replace_unprintable(text: str) -> str:
    """Replace each line break and control character in `text` with a space."""
    return "".join(character if character.isprintable() else " " for character in text)


def format_noun_count(count: int, noun: str) -> str:
    """Format `count` with the singular or regular plural of `noun`, such as "1,200 plants"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_qualified_title(student: str, title: str) -> str:
    """Return a recording's `title`, preceded by the name `student` unless that is empty."""
    return " · ".join(filter(None, (student, title)))

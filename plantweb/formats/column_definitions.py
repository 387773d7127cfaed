"""Look up the column definitions in columns/*.toml, which reports, workbooks and docs/columns.md share."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

from plantweb.formats.column_names import remove_unit_suffix
from plantweb.model.analysis import RecordingKind


@cache
def _load_definitions() -> dict[str, Any]:
    paths = sorted((files(__package__) / "columns").iterdir(), key=str)
    return tomllib.loads("".join(path.read_text(encoding="utf-8") for path in paths if path.name.endswith(".toml")))


def get_column_definitions(kind: RecordingKind, table_name: str, columns: Iterable[str]) -> list[tuple[str, str]]:
    """Return (column, definition) for each of `columns` that is defined, with any unit suffix."""
    definitions: dict[str, str] = {}
    for section in _load_definitions()["section"]:
        if table_name in section.get("tables", [table_name]) and section.get("kind", kind) == kind:
            definitions |= {remove_unit_suffix(name): text for name, text in section["columns"].items()} | section[
                "columns"
            ]
    entries = ((name, definitions.get(name) or definitions.get(remove_unit_suffix(name))) for name in columns)
    return [(name, text) for name, text in entries if text]


def render_column_reference() -> str:
    """Return the text of docs/columns.md."""
    parts = [_load_definitions()["preface"]]
    for section in _load_definitions()["section"]:
        rows = "".join(f"| `{name}` | {text} |\n" for name, text in section["columns"].items())
        parts.append(f"## {section['heading']}\n\n{section['about']}\n\n| Column | Definition |\n|---|---|\n{rows}")
    return "\n".join(parts)

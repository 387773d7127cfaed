"""Remove entries from a library's log, whose tracebacks can quote the names of files, recordings and students."""

import re
from collections.abc import Collection
from pathlib import Path

from plantweb.diagnostics import LOG_FILE
from plantweb.files.atomic_write import write_atomically

_ENTRY_START_PATTERN = re.compile(r"^(?=\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ plantweb )", re.MULTILINE)


def remove_log_entries(root: Path, substrings: Collection[str] | None = None) -> None:
    """Remove the entries that contain one of `substrings`, or all entries, from the log and its predecessor."""
    for path in root.glob(f"{LOG_FILE}*"):
        entries = _ENTRY_START_PATTERN.split(text := path.read_text(encoding="utf-8", errors="replace"))
        retained_text = "".join(
            entry for entry in entries if substrings is not None and not any(part in entry for part in substrings)
        )
        if not retained_text:
            path.unlink(missing_ok=True)
        elif retained_text != text:
            with write_atomically(path) as file:
                file.write(retained_text.encode())

"""Convert column names and their unit suffixes to display text."""

import re

import pandas as pd

_UNIT_SUFFIX_PATTERN = re.compile(r"_((?:mm|px)(?:_h|_frame|2|3)?|deg(?:_h|_frame)?|per_(?:cm|mm|px)|min|h|frames|s)$")


def format_unit(unit: str) -> str:
    """Convert a unit suffix to display text, such as "mm_h" to "mm/h"."""
    return unit.replace("deg", "°").replace("per_", "per ").translate(str.maketrans("_23", "/²³"))


def remove_unit_suffix(column: str) -> str:
    """Return the column name without its unit, such as "speed" for "speed_mm_h"."""
    return _UNIT_SUFFIX_PATTERN.sub("", column)


def format_column_heading(column: str) -> str:
    """Convert a column name to a heading, such as "speed_mm_h" to "Speed (mm/h)"."""
    return _UNIT_SUFFIX_PATTERN.sub(lambda match: f" ({format_unit(match[1])})", column).replace("_", " ").capitalize()


def format_table_headings(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of an analysis with display headings and without its empty columns."""
    track_heading = "Root" if "root_class" in table else "Shoot"
    return table.dropna(axis=1, how="all").rename(
        columns=lambda name: track_heading if name == "track" else format_column_heading(name)
    )

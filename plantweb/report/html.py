"""Render report templates as single HTML files that embed their scripts, images and data, and open offline."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from plantweb.formats.column_definitions import get_column_definitions
from plantweb.formats.column_names import format_table_headings
from plantweb.model.analysis import RecordingKind
from plantweb.plots.style import PLOTLY_TEMPLATE
from plantweb.report.methods_text import list_cited_references
from plantweb.version import __version__

# A longer table is unreadable in a report; the CSV file has all rows.
MAX_REPORT_TABLE_ROWS = 200
_MAX_TRANSPOSED_ROWS = 8  # as columns, this many still fit the page width
_SCRIPT_PLACEHOLDER = b"<script id=plotly>"


class ReportTable(NamedTuple):
    """A table as the templates display it."""

    heading: str
    caption: str
    columns: list[str]
    rows: list[list[Any]]
    definitions: list[tuple[str, str]]


def build_report_table(
    heading: str, rows: pd.DataFrame, kind: RecordingKind, table_name: str = "", *, transpose: bool = False
) -> ReportTable:
    """Convert `rows` to a table with display headings and the column definitions of `table_name`.

    Columns that all tables share are not defined. `transpose` applies only to tables with few rows.
    """
    rows, total_rows = rows.head(MAX_REPORT_TABLE_ROWS).replace("", None).dropna(axis=1, how="all"), len(rows)
    display_table = format_table_headings(rows).astype(object)
    headings = dict(zip(rows.columns, display_table.columns, strict=True))
    common_definitions = dict(get_column_definitions(kind, "", rows.columns))
    definitions = [
        (headings[column], text)
        for column, text in get_column_definitions(kind, table_name, rows)
        if column not in common_definitions
    ]
    caption = f"The first {len(rows)} of {total_rows:,}." if len(rows) < total_rows else ""
    if transpose and 0 < len(display_table) <= _MAX_TRANSPOSED_ROWS:
        columns, *cells = display_table.T.reset_index().to_numpy().tolist()
        return ReportTable(heading, caption, columns, cells, definitions)
    return ReportTable(heading, caption, list(display_table), display_table.to_numpy().tolist(), definitions)


def render_report_template(template_name: str, methods: Sequence[str], **content: Any) -> bytes:
    """Render a template with `content`. `methods` are paragraphs, whose citations are listed below them."""
    footer = {
        "version": __version__,
        "today": datetime.now(UTC),
        "references": list_cited_references(" ".join(methods)),
    }
    page = (
        _get_jinja_environment()
        .get_template(template_name)
        .render(methods=methods, template=PLOTLY_TEMPLATE, **footer, **content)
    )
    return insert_plotly_script(page.encode(errors="replace"))


@cache
def load_plotly_script() -> bytes:
    """Return the plotly.min.js that the plotly package bundles."""
    return (files("plotly") / "package_data" / "plotly.min.js").read_bytes()


def insert_plotly_script(page: bytes) -> bytes:
    """Replace the placeholder in `page` with the Plotly script."""
    head, tail = page.split(_SCRIPT_PLACEHOLDER)
    return b"".join((head, b"<script>", load_plotly_script(), tail))


def remove_plotly_script(page: bytes) -> bytes:
    """Invert `insert_plotly_script`. The script is most of a report's size, so cached reports omit it."""
    return page.replace(b"<script>" + load_plotly_script(), _SCRIPT_PLACEHOLDER)


@cache
def _get_jinja_environment() -> Environment:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"cell": _format_cell, "base64": lambda content: base64.b64encode(content).decode()}
    return environment


def _format_cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return f"{float(f'{value:.4g}'):.10g}" if isinstance(value, float) else str(value)

"""HTML elements that escape user-provided text.

Streamlit interprets Markdown in alerts, labels and headings, and renders links and icons even in escaped Markdown.
User-provided text must therefore go through these functions or `st.text`.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape

import pandas as pd
import streamlit as st

from plantweb.report.headlines import Headline

_MAX_SUGGESTED_LABELS = 6  # more would clutter the form
_MAX_SHORT_VALUE_LENGTH = 15  # characters; a longer value may contain a word that is wider than a tile on a phone


def show_title(text: str) -> None:
    """Show `text` as the page's heading."""
    st.html(f'<p class="plantweb-title" role="heading" aria-level="1">{escape(text)}</p>')


def show_error(error: Exception | str) -> None:
    """Show an error message as an alert."""
    st.html(f'<p class="plantweb-problem" role="alert">{escape(str(error))}</p>')


@contextmanager
def show_busy_indicator(label: str) -> Iterator[None]:
    """Show an indeterminate progress bar for the duration of the block."""
    indicator = st.html(f'<label class="plantweb-busy">{escape(label)}<progress></progress></label>')
    try:
        yield
    finally:
        indicator.empty()


def show_recording_card(image_url: str | None, name: str, *details: str) -> None:
    """Show a thumbnail, if there is one, beside `name` and one line for each non-empty detail."""
    lines = "".join(f"<small>{escape(line)}</small>" for line in details if line)
    thumbnail = f'<img src="{escape(image_url)}" alt="" loading="lazy">' if image_url else ""
    st.html(f'<div class="plantweb-card">{thumbnail}<div><b>{escape(name)}</b>{lines}</div></div>')


def show_headlines(headlines: Iterable[Headline], *, is_lead: bool) -> None:
    """Show a grid of tiles, smaller unless it `is_lead`. Descriptions are inline: touch screens have no hover."""
    tile_template = '<div>{1}<b class="{0}">{2}</b><span>{3}</span><small><i>{4}</i></small><small>{5}</small></div>'
    tiles = "".join(
        tile_template.format(
            "long" if len(headline.value) > _MAX_SHORT_VALUE_LENGTH else "",
            *map(escape, (headline.label, headline.value, headline.interval, headline.span, headline.description)),
        )
        for headline in headlines
    )
    st.html(f'<div class="plantweb-numbers {"lead" if is_lead else "other"}">{tiles}</div>')


def show_existing_labels(labels: Sequence[str]) -> None:
    """Show the labels that other plants have, to encourage consistent spelling."""
    if labels:
        label_text = ", ".join(
            [*labels[:_MAX_SUGGESTED_LABELS], *(["…"] if len(labels) > _MAX_SUGGESTED_LABELS else [])]
        )
        st.html(f'<small class="plantweb-in-use">In use: {escape(label_text)}</small>')


def show_note(heading: str, text: str) -> None:
    """Show a highlighted note, preserving its line breaks."""
    st.html(f'<div class="plantweb-returned" role="note"><b>{escape(heading)}</b><p>{escape(text)}</p></div>')


def show_html_table(rows: pd.DataFrame) -> None:
    """Show a small table whose cells wrap on a phone, unlike those of `st.dataframe`."""
    st.html(f'<div class="plantweb-table">{rows.to_html(index=False, border=0, justify="left")}</div>')


def show_paragraphs(lines: Iterable[str], *, muted: bool = False) -> None:
    """Show each of `lines` as a paragraph."""
    if paragraphs := "".join(f"<p>{escape(line)}</p>" for line in lines):
        st.html(f'<div class="plantweb-sentences{" aside" if muted else ""}">{paragraphs}</div>')

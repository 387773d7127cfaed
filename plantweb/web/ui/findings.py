"""The quality findings of a recording, as the review and metrics pages show them."""

from html import escape

import streamlit as st

from plantweb.model.analysis import Analysis
from plantweb.report.findings_text import list_finding_messages

_MAX_VISIBLE_MESSAGES = 3  # the others are collapsed, so that the page's content stays in view


def show_findings(analysis: Analysis) -> None:
    """Show the warnings and then the other findings in one element, or nothing if there are none."""
    paragraphs = [f"<p><b>Warning:</b> {escape(text)}</p>" for text in list_finding_messages(analysis, "warning")]
    paragraphs += [f"<p>{escape(text)}</p>" for text in list_finding_messages(analysis, "info")]
    if not paragraphs:
        return
    content, collapsed = "".join(paragraphs[:_MAX_VISIBLE_MESSAGES]), paragraphs[_MAX_VISIBLE_MESSAGES:]
    if collapsed:
        content += f"<details><summary>{len(collapsed):,} more</summary>{''.join(collapsed)}</details>"
    st.html(f'<div class="plantweb-sentences aside" role="note">{content}</div>')

"""Describe quality findings. All output is plain text that may quote file names, so callers must escape it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from plantweb.model.analysis import Analysis
from plantweb.model.findings import Finding

_MAX_LISTED_NUMBERS = 8
_TABLE_COLUMNS = ["severity", "check", "message", "affected_tracks", "affected_frames", "emptied"]


def list_finding_messages(analysis: Analysis, severity: str) -> list[str]:
    """Return each distinct message of `severity` once, prefixed with the shoots or plants that it concerns."""
    findings_by_message = defaultdict(list)
    for finding in analysis.findings:
        if finding.severity == severity:
            findings_by_message[finding.message].append(finding)
    return [_format_subject(analysis, findings) + message for message, findings in findings_by_message.items()]


def build_findings_table(analysis: Analysis) -> pd.DataFrame:
    """Return the workbook's sheet `findings`, with the warnings first."""
    rows = [
        (
            finding.severity,
            finding.check,
            finding.message,
            ", ".join(map(str, finding.tracks)),
            ", ".join(f"{first} to {last}" if last > first else str(first) for first, last in finding.frame_ranges),
            ", ".join(finding.quantities),
        )
        for finding in sorted(analysis.findings, key=lambda finding: not finding.is_warning)
    ]
    return pd.DataFrame(rows, columns=_TABLE_COLUMNS, dtype=str)


def _format_subject(analysis: Analysis, findings: Sequence[Finding]) -> str:
    """Return a prefix such as "Shoots 1, 3: ", or "" for the whole recording."""
    if not all(finding.tracks for finding in findings):
        return ""
    tracks = {track for finding in findings for track in finding.tracks}
    if analysis.kind == "shoots":
        subject = _format_numbers("Shoot", tracks)
    else:
        subject = _format_numbers("Plant", analysis.summary.plant[analysis.summary.track.isin(tracks)])
    return "" if findings[0].message.startswith((f"{subject} ", f"{subject}:")) else f"{subject}: "


def _format_numbers(noun: str, numbers: Iterable[int]) -> str:
    ordered = sorted(set(numbers))
    rest = f" and {len(ordered) - _MAX_LISTED_NUMBERS} more" if len(ordered) > _MAX_LISTED_NUMBERS else ""
    return f"{noun}{'s' if len(ordered) > 1 else ''} {', '.join(map(str, ordered[:_MAX_LISTED_NUMBERS]))}{rest}"

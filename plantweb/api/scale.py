"""Report where an automatic scale comes from, and whether a given one agrees with the ruler in the image."""

from dataclasses import replace

from plantweb.model.analysis import Analysis
from plantweb.model.findings import Finding
from plantweb.model.scale_proposals import ScaleProposals


def add_scale_finding(analysis: Analysis, proposals: ScaleProposals, *, is_automatic: bool) -> Analysis:
    """Return `analysis` with a finding about its scale, if there is anything to report."""
    if not (message := proposals.describe_scale(analysis.units.mm_per_px, is_automatic=is_automatic)):
        return analysis
    # `measure` may get another scale, so it must repeat this check and not read the finding back.
    finding = Finding("input", message, "info" if is_automatic else "warning", from_metrics=True)
    return replace(analysis, findings=(*analysis.findings, finding))

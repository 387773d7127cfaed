"""The measurements of one shoot, which the tip's and the stem's metrics both add to."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from plantweb.metrics.shoots.stems import StemCenterlines
from plantweb.model.findings import Finding


@dataclass
class ShootMeasurements:
    """One track's measurements, in pixels with y up and in seconds (or frames)."""

    stems: StemCenterlines
    courses: dict[str, np.ndarray]
    summary: dict[str, Any] = field(default_factory=dict)
    cycles: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    has_valid_stems: bool = False  # seen from the side, and from a plausible base

    def add_finding(self, finding: Finding) -> None:
        """Report `finding` for this track, in the notes too."""
        self.notes.append(finding.message)
        self.findings.append(replace(finding, tracks=(int(self.summary["track"]),)))

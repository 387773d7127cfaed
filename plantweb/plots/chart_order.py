"""Put the chart that answers the experiment first."""

from collections.abc import Sequence

from plantweb.metrics.experiment import select_experiment
from plantweb.model.analysis import Analysis
from plantweb.model.experiments import Experiment
from plantweb.plots.style import Chart

# The headings of the shoot and root charts that suit each experiment, best first.
_LEAD_HEADINGS: dict[Experiment, tuple[str, ...]] = {
    "circumnutation": ("Sway", "Period and swing", "Position"),
    "tropism": ("Bend", "Tip angle", "Curvature", "Lean"),
    "growth": ("Stem length", "Primary length", "Hook angle", "Position"),
    "rhythm": ("Sway", "Nutation", "Period and swing", "Position", "Paths of the tips"),
    "germination": ("Germination", "Primary length"),
    "root_system": ("Root system",),
}


def order_charts(charts: Sequence[Chart], analysis: Analysis) -> list[Chart]:
    """Return `charts` with those that suit the recording's experiment first, and the others in their order."""
    experiment = select_experiment(analysis)
    headings = _LEAD_HEADINGS[experiment]
    if (experiment, analysis.view) == ("circumnutation", "top"):
        headings = ("Path of the tip", *headings)
    return sorted(charts, key=lambda chart: (*headings, chart.heading).index(chart.heading))

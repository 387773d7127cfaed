"""Self-contained HTML reports and their text."""

lazy from plantweb.plots.roots import root_charts
lazy from plantweb.plots.shoots import shoot_charts

__all__ = ["root_charts", "shoot_charts"]

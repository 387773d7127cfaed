"""Write the labels, facts and notes that accompany a plant's results, for first-year students.

All output is plain text, so callers must escape it.
"""

import re
from collections.abc import Iterable

from plantweb.metrics.experiment import select_experiment
from plantweb.metrics.motion.periodicity import NO_PERIOD_NOTES
from plantweb.model.analysis import Analysis, format_default_plant_name
from plantweb.model.calibration import Units, format_duration
from plantweb.model.findings import remove_finding_messages
from plantweb.model.tracks import TrackStatus

_EVEN_INTERVAL_RATIO = 1.1  # of the longest interval to the shortest


def format_plant_label(analysis: Analysis, plant: int) -> tuple[str, str]:
    """Return a plant's name, and a subtitle with its number, genotype and treatment."""
    row = analysis.labels.set_index("plant").loc[plant]
    default_name = format_default_plant_name(analysis.kind, plant)
    return row["name"], " · ".join(
        filter(None, [default_name if row["name"] != default_name else "", row.genotype, row.treatment])
    )


def list_plant_notes(analysis: Analysis, plant: int) -> list[str]:
    """Return the caveats for one plant and the reasons for missing metrics, a sentence or two each."""
    return (_list_shoot_notes if analysis.kind == "shoots" else _list_root_system_notes)(analysis, plant)


def build_calibration_facts(analysis: Analysis) -> dict[str, str]:
    """Return the scale and, for a series, the interval between frames and the duration that the metrics use."""
    times_s, scale = analysis.timeline.time_s, analysis.units.mm_per_px
    facts = {"Scale": f"{scale:.4g} mm per pixel" if scale else "not given"}
    if len(times_s) > 1 and analysis.units.has_times:
        intervals_s = times_s.diff() / analysis.timeline.frame.diff()
        qualifier = "" if intervals_s.max() <= _EVEN_INTERVAL_RATIO * intervals_s.min() else "typically "
        facts["Interval"] = f"{qualifier}{format_duration(intervals_s.median())} a frame"
        facts["Duration"] = format_duration(times_s.max() - times_s.min())
    elif len(times_s) > 1:
        facts["Interval"] = "not given"
    return facts


def _list_shoot_notes(analysis: Analysis, track: int) -> list[str]:
    text = remove_finding_messages(analysis.summary.set_index("track").notes[track], analysis.findings)
    sentences: Iterable[str] = filter(None, re.split(r"(?<=\.) (?!That |Please )", text))
    if select_experiment(analysis) not in ("circumnutation", "rhythm"):  # no period is expected
        sentences = (sentence for sentence in sentences if sentence not in NO_PERIOD_NOTES.values())
    return [*sentences, *list_unit_notes(analysis.units)]


def list_unit_notes(units: Units, is_series: bool = True) -> list[str]:
    """Return a sentence for each missing calibration."""
    sentences = []
    if units.mm_per_px is None:
        sentences.append("No scale was given, so lengths are in pixels (px).")
    if is_series and not units.has_times:
        sentences.append("No time was given, so times are in frames.")
    return sentences


def _list_root_system_notes(analysis: Analysis, plant: int) -> list[str]:
    roots, tracks = (table[table.plant == plant] for table in (analysis.summary, analysis.tracks))
    if roots.first_frame.isna().all():
        return ["No root of this plant is seen in these frames."]
    frames = analysis.plants.frame
    sentences = []
    if frames.nunique() == 1:
        sentences.append("One frame shows lengths and angles. Growth takes a series.")
    if doubtful_count := tracks.track[tracks.status == TrackStatus.DOUBTFUL].nunique():
        sentences.append(
            f"Roots that are doubtful in some frames: {doubtful_count} of {len(roots)}. Please look at them."
        )
    if lost_count := analysis.plants.lost_count[analysis.plants.plant == plant].iloc[-1]:
        sentences.append(f"Roots that were lost before the last frame, and count only while seen: {lost_count}.")
    if analysis.curves.empty:
        sentences.append("No angles, zones or extents: they need the roots' centre lines, from curves.csv.")
    return sentences + list_unit_notes(analysis.units, is_series=frames.nunique() > 1)

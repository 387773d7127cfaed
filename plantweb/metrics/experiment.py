"""Infer the kind of experiment from what the tracks show."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from plantweb.metrics.motion.sampling import SPARSE_TIME_STEP_S
from plantweb.model.analysis import Analysis
from plantweb.model.experiments import EXPERIMENTS_BY_KIND, Experiment
from plantweb.model.tracks import RootClass

# A single turn of this size is a tropic response. It must be twice as large in a tip that also oscillates.
_MIN_TROPISM_DEG = 35
# Circumnutation takes hours. A longer period is a daily rhythm.
_MIN_RHYTHM_PERIOD_MIN = 12 * 60
# A shoot without a period mainly grows if its tip's displacement is this fraction of its path, and its lean is steady.
_MIN_GROWTH_STRAIGHTNESS, _MAX_GROWTH_LEAN_RANGE_DEG = 0.8, 30


def select_experiment(analysis: Analysis) -> Experiment:
    """Return the user's kind of experiment or, without one that suits the recording, `infer_experiment`."""
    if analysis.experiment in EXPERIMENTS_BY_KIND[analysis.kind]:
        return analysis.experiment
    return infer_experiment(analysis)


def resolve_experiment(analysis: Analysis) -> Analysis:
    """Return `analysis` with `select_experiment` as its experiment, so that it is not inferred again for each plant."""
    return replace(analysis, experiment=select_experiment(analysis))


def infer_experiment(analysis: Analysis) -> Experiment:
    """Return the kind of experiment that a third of the plants or more show, or else the most general kind."""
    summary = analysis.summary
    if analysis.kind == "shoots":
        votes = [_classify_shoot(analysis, row) for _, row in summary.iterrows()]
        default: Experiment = "circumnutation"
    else:
        primaries = summary[summary.root_class == RootClass.PRIMARY]
        if len(analysis.timeline) == 1 or (summary.root_class == RootClass.LATERAL).sum() > len(primaries):
            return "root_system"
        is_dated = analysis.seeds.filter(regex="^germination_(h|frames)$").notna().any(axis=1)
        if (is_dated | ~analysis.seeds.germinated).mean() >= 0.5:
            return "germination"
        votes = [_classify_movement(analysis, row, "rhythm") for _, row in primaries.iterrows()]
        default = "root_system" if len(summary) > 2 * len(primaries) else "growth"
    most_common = Counter(vote for vote in votes if vote).most_common(1)
    return most_common[0][0] if most_common and 3 * most_common[0][1] >= len(votes) else default


def _classify_movement(analysis: Analysis, row: pd.Series, periodic_kind: Experiment) -> Experiment | None:
    time_unit = analysis.units.time_unit
    has_period = pd.notna(period := row.get(f"period_{time_unit}"))
    if has_period and analysis.units.has_times and period >= _MIN_RHYTHM_PERIOD_MIN:
        return "rhythm"
    if pd.notna(row.get(f"bend_half_time_{time_unit}")) and abs(row.max_bend_deg) >= _MIN_TROPISM_DEG * (
        1 + has_period
    ):
        return "tropism"
    return periodic_kind if has_period else None


def _classify_shoot(analysis: Analysis, row: pd.Series) -> Experiment | None:
    if pd.notna(row.hook_angle_deg):  # an opening hook turns the tip, but is no tropism
        return "growth"
    if kind := _classify_movement(analysis, row, "circumnutation"):
        return kind
    unit = analysis.units.length_unit
    is_straight = row[f"displacement_{unit}"] > _MIN_GROWTH_STRAIGHTNESS * row[f"path_length_{unit}"]
    if is_straight and row.lean_range_deg >= _MAX_GROWTH_LEAN_RANGE_DEG:
        return "tropism"
    is_sparse = analysis.units.has_times and 60 * row.duration_min >= SPARSE_TIME_STEP_S * (row.frames_used - 1) > 0
    return "growth" if is_sparse or (is_straight and row[f"rise_rate_{analysis.units.speed_unit}"] > 0) else None

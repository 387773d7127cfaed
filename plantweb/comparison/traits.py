"""Reduce each plant to one row of traits and one short time course, as docs/comparison.md defines them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from plantweb.metrics.experiment import select_experiment
from plantweb.model.analysis import LABEL_COLUMNS, Analysis, RecordingKind, list_initially_rooted_plants
from plantweb.model.experiments import EXPERIMENTS_BY_KIND, Experiment
from plantweb.model.tracks import RootClass


class Trait(NamedTuple):
    """A compared metric. Chart file names derive from `label`."""

    column: str
    label: str
    unit: str
    description: str
    is_cumulative: bool = False  # it grows with time, so only plants with equal durations are comparable

    @property
    def heading(self) -> str:
        """The label with its unit."""
        return f"{self.label} ({self.unit})" if self.unit else self.label


class PlantWarning(NamedTuple):
    """A quality warning that concerns one plant."""

    plant: int
    message: str
    emptied_traits: list[str]  # the columns that are empty because of it


GERMINATION_COLUMN = "germination_h"
_PERIOD_TRAIT = Trait("period_min", "Period", "min", "How long one cycle of the tip's movement takes.")
_RHYTHM_TRAITS = (
    Trait(
        "acrophase_h",
        "Acrophase",
        "h",
        "When a daily rhythm peaks, counted from the start of each recording. Start all at the same time of day.",
    ),
    Trait("rhythm_r2", "Rhythm strength", "", "The fraction of the tip's movement that the rhythm explains."),
)
_TROPISM_TRAITS = (
    Trait("max_bend_size_deg", "Greatest bend", "°", "The tip's greatest turn since the start, whichever way.", True),
    Trait("max_bend_rate_deg_h", "Greatest bending rate", "°/h", "How fast the tip turned at most."),
    Trait("bend_lag_min", "Lag", "min", "The time to a tenth of the greatest bend."),
    Trait("bend_half_time_min", "Half time", "min", "The time to half of the greatest bend.", True),
    Trait("overshoot_deg", "Overshoot", "°", "The greatest bend minus the final one.", True),
)
_TIP_ANGLE_TRAIT = Trait(
    "tip_angle_deg", "Tip angle", "°", "Against vertical, mirrored so that each plant's greatest angle is positive."
)
TRAITS_BY_KIND: dict[RecordingKind, tuple[Trait, ...]] = {
    "shoots": (
        Trait("mean_speed_mm_h", "Average speed", "mm/h", "How fast the tip moves along its path."),
        Trait("max_speed_mm_h", "Top speed", "mm/h", "The tip's greatest speed along its path."),
        _PERIOD_TRAIT,
        Trait("swing_mm", "Swing", "mm", "From one end of a typical sway to the other."),
        Trait("circumnutation_angle_deg", "Circumnutation angle", "°", "The swing about the stem's base."),
        Trait("axis_ratio", "Roundness", "", "The shape of the tip's orbit: 1 is a circle, 0 a straight line."),
        Trait("rise_rate_mm_h", "Rise", "mm/h", "The steady change in the tip's height."),
        Trait("path_length_mm", "Distance travelled", "mm", "The length of the tip's path, with all its turns.", True),
        Trait("displacement_mm", "Start to finish", "mm", "In a straight line from first position to last.", True),
        Trait("lean_range_deg", "Range of lean", "°", "Between the furthest leans one way and the other.", True),
        Trait("bend_size_deg", "Bend", "°", "How far the top fifth of the stem turned, whichever way.", True),
        Trait("stem_length_mm", "Stem length", "mm", "Along the stem from base to tip at the end.", True),
        Trait("elongation_mm_h", "Elongation rate", "mm/h", "The steady gain in the stem's length."),
        Trait("hook_angle_deg", "Hook angle", "°", "In the last frame: 180 is a closed hook, 0 an open one.", True),
        *_TROPISM_TRAITS,
        *_RHYTHM_TRAITS,
    ),
    "roots": (
        Trait("primary_elongation_mm_h", "Growth of the primary", "mm/h", "The primary root's average gain in length."),
        Trait("total_gain_mm_h", "Growth of all roots", "mm/h", "The average gain in length of all roots together."),
        Trait("primary_length_mm", "Primary root", "mm", "From the seed to its tip in the last frame.", True),
        Trait("total_length_mm", "Total root length", "mm", "Their lengths in the last frame, added up.", True),
        Trait("lateral_length_mm", "Laterals together", "mm", "Their lengths in the last frame, added up.", True),
        Trait("lateral_count", "Number of laterals", "", "Side roots in the last frame.", True),
        Trait("seminal_count", "Number of seminal roots", "", "Further main roots in the last frame.", True),
        Trait(
            "laterals_on_branched_zone_per_cm",
            "Density of laterals",
            "per cm",
            "On the primary, between its first lateral and its last.",
        ),
        Trait("unbranched_tip_zone_mm", "Unbranched tip", "mm", "From the primary's last lateral to its tip.", True),
        Trait("lateral_angle_to_parent_deg", "Angle of laterals", "°", "The plant's median, against the parent."),
        Trait("depth_mm", "Depth", "mm", "From the top of the root system to its deepest point.", True),
        Trait("width_mm", "Width", "mm", "From the root system's leftmost point to its rightmost.", True),
        Trait("hull_area_mm2", "Area spanned", "mm²", "Inside a band stretched around the root system.", True),
        Trait("volume_mm3", "Root volume", "mm³", "Of all roots together in the last frame, as cylinders.", True),
        Trait("surface_area_mm2", "Root surface area", "mm²", "Of all roots together in the last frame.", True),
        Trait(GERMINATION_COLUMN, "Germination time", "h", "The time from the first frame until a seed shows a root."),
        *_TROPISM_TRAITS,
        _PERIOD_TRAIT,
        *_RHYTHM_TRAITS,
    ),
}
TIME_COURSE_TRAITS_BY_KIND: dict[RecordingKind, tuple[Trait, ...]] = {
    "shoots": (
        Trait("across_mm", "Position to the right", "mm", "Measured from where each tip started."),
        Trait("up_mm", "Position upwards", "mm", "Up the frame, from where each tip started."),
        Trait("speed_mm_h", "Speed", "mm/h", "Along the smoothed path."),
        Trait("bend_size_deg", "Bend", "°", "The turn of the stem's top fifth, towards the side where it ends up."),
        _TIP_ANGLE_TRAIT,
        Trait("hook_angle_deg", "Hook angle", "°", "180 is a closed hook, and 0 an open one."),
    ),
    "roots": (
        Trait("primary_length_mm", "Primary root", "mm", "From the seed to its tip."),
        Trait("total_length_mm", "Total root length", "mm", "Their lengths, added up."),
        Trait("lateral_count", "Number of laterals", "", "Side roots, including those of other laterals."),
        Trait("depth_mm", "Depth", "mm", "From the top of the root system to its deepest point."),
        _TIP_ANGLE_TRAIT,
    ),
}
# Of both kinds of recording, and of traits and time courses alike.
_LEADING_COLUMNS_BY_EXPERIMENT: dict[Experiment, tuple[str, ...]] = {
    "circumnutation": ("period_min", "circumnutation_angle_deg", "swing_mm", "mean_speed_mm_h"),
    "tropism": ("max_bend_size_deg", "max_bend_rate_deg_h", "bend_half_time_min", "tip_angle_deg", "bend_size_deg"),
    "growth": (
        "elongation_mm_h",
        "primary_elongation_mm_h",
        "rise_rate_mm_h",
        "hook_angle_deg",
        "up_mm",
        "primary_length_mm",
        "total_gain_mm_h",
    ),
    "rhythm": ("period_min", "acrophase_h", "rhythm_r2", "up_mm", "tip_angle_deg"),
    "germination": (GERMINATION_COLUMN, "primary_elongation_mm_h", "primary_length_mm"),
    "root_system": ("total_length_mm", "primary_length_mm", "lateral_count"),
}
_MAX_LEADING_TRAITS = 3
# Each is inferred from a response that a mutant may lack, so a third of the plants is enough for it.
_RESPONSE_EXPERIMENTS, _MIN_RESPONSE_FRACTION = ("tropism", "rhythm", "germination"), 1 / 3
# The quantity that a trait derives from, where that has another name.
SOURCE_QUANTITY_BY_TRAIT = {
    "bend_size_deg": "bend_angle",
    "max_bend_size_deg": "max_bend",
    "primary_elongation_mm_h": "mean_elongation",
    "total_gain_mm_h": "total_length",
    "lateral_angle_to_parent_deg": "insertion_angle_to_parent",
}
PLANT_LABEL_COLUMNS = ["plant", *LABEL_COLUMNS]
# The bounding box of a plant's tips, in frame pixels. It identifies the plants of a file that was uploaded twice.
BOUNDING_BOX_COLUMNS = ["left_px", "top_px", "right_px", "bottom_px"]
_SEED_COLUMNS = ["germinated", "germination_h", "germination_low_h", "observed_h"]
_UNTESTED_COLUMNS: dict[RecordingKind, list[str]] = {
    "shoots": ["view", "bend_angle_deg", "direction", "max_bend_deg"],
    "roots": ["max_bend_deg", "germinated", "germination_low_h", "germinated_before_h", "observed_h"],
}
# The columns of the longest primary root that stand for its plant.
_PRIMARY_ROOT_COLUMNS = [
    *("max_bend_deg", "max_bend_rate_deg_h", "bend_lag_min", "bend_half_time_min", "overshoot_deg"),
    *("period_min", "acrophase_h", "rhythm_r2", "mean_elongation_mm_h"),
]
# A time course retains this many evenly spaced points, and as many again for the extrema of an oscillation.
_TIME_COURSE_POINT_COUNT = 100


def get_trait(kind: RecordingKind, column: str) -> Trait:
    """Return the entry of `TRAITS_BY_KIND` for `column`."""
    return next(trait for trait in TRAITS_BY_KIND[kind] if trait.column == column)


def select_common_experiment(kind: RecordingKind, experiments: Sequence[str]) -> Experiment:
    """Return the kind of experiment of a comparison, given that of each plant."""

    def compute_rank(experiment: Experiment) -> tuple[bool, int]:
        count = experiments.count(experiment)
        return experiment in _RESPONSE_EXPERIMENTS and count >= max(_MIN_RESPONSE_FRACTION * len(experiments), 1), count

    return max(EXPERIMENTS_BY_KIND[kind], key=compute_rank)


def select_leading_traits(experiment: Experiment, traits: Sequence[Trait]) -> list[Trait]:
    """Return those of `traits` that answer the question of `experiment`, or the first ones if none does."""
    trait_by_column = {trait.column: trait for trait in traits}
    columns = [column for column in _LEADING_COLUMNS_BY_EXPERIMENT[experiment] if column in trait_by_column]
    return [trait_by_column[column] for column in columns or trait_by_column][:_MAX_LEADING_TRAITS]


def list_trait_columns(kind: RecordingKind) -> list[str]:
    """Return the columns of `build_trait_table`."""
    return [
        *PLANT_LABEL_COLUMNS,
        "duration_h",
        *(trait.column for trait in TRAITS_BY_KIND[kind]),
        *_UNTESTED_COLUMNS[kind],
        "experiment",
        "length_unit",
        *BOUNDING_BOX_COLUMNS,
    ]


def list_time_course_columns(kind: RecordingKind) -> list[str]:
    """Return the columns of `build_plant_time_courses`."""
    return ["plant", "frame", "time_h", *(trait.column for trait in TIME_COURSE_TRAITS_BY_KIND[kind])]


def build_trait_table(analysis: Analysis) -> pd.DataFrame:
    """Return a row per plant. A metric is NaN without the scale or the times that its unit needs."""
    traits = _build_root_traits(analysis) if analysis.kind == "roots" else _build_shoot_traits(analysis)
    # The sign of a bend reflects only how the pot was oriented or lit.
    bend_sizes = traits.reindex(columns=["bend_angle_deg", "max_bend_deg"]).abs()
    traits = traits.assign(
        bend_size_deg=bend_sizes.bend_angle_deg,
        max_bend_size_deg=bend_sizes.max_bend_deg,
        experiment=select_experiment(analysis),
        length_unit=analysis.units.length_unit,
    )
    rows = analysis.labels[PLANT_LABEL_COLUMNS].join(traits.join(_compute_bounding_boxes(analysis)), on="plant")
    return rows.reindex(columns=list_trait_columns(analysis.kind)).reset_index(drop=True)


def build_plant_time_courses(analysis: Analysis) -> pd.DataFrame:
    """Return at most 200 rows per plant. A shoot's time and position are relative to its first observation."""
    columns = list_time_course_columns(analysis.kind)
    if analysis.kind == "roots":
        tip_angles = analysis.courses.reindex(columns=["track", "frame", "tip_angle_deg"])
        tip_angles = tip_angles.merge(_select_primary_roots(analysis)[["track", "plant"]], on="track")
        courses = analysis.plants.merge(tip_angles, "left", ["plant", "frame"])
        courses["time_h"] = courses.time_s / 3600
    else:
        courses = analysis.courses.reindex(columns=[*columns, "bend_deg"])
        courses = courses.assign(plant=analysis.courses.track, time_h=analysis.courses.time_s / 3600)
        relative_columns = ["time_h", "across_mm", "up_mm"]
        observed = courses[analysis.courses.smooth_x_px.notna()].groupby("plant")
        courses[relative_columns] -= observed[relative_columns].first().reindex(courses.plant).to_numpy()
        courses["bend_size_deg"] = courses.bend_deg * np.where(courses.plant.map(observed.bend_deg.last()) < 0, -1, 1)
        courses = courses[
            courses.frame.between(courses.plant.map(observed.frame.min()), courses.plant.map(observed.frame.max()))
        ]
    courses = courses.reindex(columns=columns)
    tip_angles_by_plant = courses.groupby("plant").tip_angle_deg
    is_mirrored = tip_angles_by_plant.transform("max") < -tip_angles_by_plant.transform("min")
    courses["tip_angle_deg"] *= np.where(is_mirrored, -1, 1)
    first_trait_values = courses[TIME_COURSE_TRAITS_BY_KIND[analysis.kind][0].column].to_numpy(float)
    sample_indices = [
        rows[_select_sample_indices(first_trait_values[rows])] for rows in courses.groupby("plant").indices.values()
    ]
    return courses.iloc[np.concatenate(sample_indices) if sample_indices else []].reset_index(drop=True)


def _compute_bounding_boxes(analysis: Analysis) -> pd.DataFrame:
    """Return the `BOUNDING_BOX_COLUMNS` by plant. The box of a seed without roots is its source."""
    tips = analysis.tracks.groupby("plant" if analysis.kind == "roots" else "track")[["x_px", "y_px"]]
    boxes = pd.concat([tips.min(), tips.max()], axis=1).set_axis(BOUNDING_BOX_COLUMNS, axis=1)
    source_boxes = [(source.x, source.y) * 2 for source in analysis.sources]
    return boxes.combine_first(pd.DataFrame(source_boxes, range(1, len(source_boxes) + 1), BOUNDING_BOX_COLUMNS, float))


def _select_sample_indices(values: np.ndarray) -> np.ndarray:
    """Return evenly spaced indices and those of local extrema, since the former alone could alias an oscillation."""
    if len(values) <= 2 * _TIME_COURSE_POINT_COUNT:
        return np.arange(len(values))
    indices = np.linspace(0, len(values) - 1, _TIME_COURSE_POINT_COUNT).round().astype(int).tolist()
    for window in np.array_split(np.flatnonzero(np.isfinite(values)), _TIME_COURSE_POINT_COUNT // 2):
        indices += [window[values[window].argmin()], window[values[window].argmax()]] if len(window) else []
    return np.unique(indices)


def _build_shoot_traits(analysis: Analysis) -> pd.DataFrame:
    summary = analysis.summary.set_index("track").drop(columns=PLANT_LABEL_COLUMNS, errors="ignore")
    hours = (summary.get("duration_min", summary.frames_used * np.nan) / 60).round(4)
    return summary.assign(duration_h=hours)


def _select_primary_roots(analysis: Analysis) -> pd.DataFrame:
    """Return the row of `summary` of each plant's longest primary root."""
    primaries = analysis.summary[analysis.summary.root_class == RootClass.PRIMARY]
    primaries = primaries.sort_values(f"length_{analysis.units.length_unit}", na_position="first")
    return primaries.drop_duplicates("plant", keep="last")


def _build_root_traits(analysis: Analysis) -> pd.DataFrame:
    first, last = (analysis.plants.drop_duplicates("plant", keep=end).set_index("plant") for end in ("first", "last"))
    primaries = _select_primary_roots(analysis).set_index("plant").reindex(columns=_PRIMARY_ROOT_COLUMNS)
    laterals = analysis.summary[analysis.summary.root_class == RootClass.LATERAL].groupby("plant")
    hours = (last.time_s - first.time_s) / 3600
    gain = last.get("total_length_mm", np.nan) - first.get("total_length_mm", np.nan)
    traits = _build_seed_traits(analysis).join([last, primaries])
    # A root's size depends on its age, which trimming the first scans does not change.
    durations_h = (last.time_s / 3600).round(4).mask(last.time_s.isna() & (last.frame == first.frame), 0.0)
    return traits.assign(
        duration_h=durations_h.combine_first(traits.observed_h),
        primary_elongation_mm_h=traits.mean_elongation_mm_h,
        total_gain_mm_h=(gain / hours.where(hours > 0)).round(5),
        lateral_angle_to_parent_deg=laterals.insertion_angle_to_parent_deg.median().round(3),
    )


def _build_seed_traits(analysis: Analysis) -> pd.DataFrame:
    seeds = analysis.seeds.set_index("plant").reindex(columns=_SEED_COLUMNS)
    start = analysis.timeline.min()
    has_root_at_start = seeds.index.isin(list_initially_rooted_plants(analysis))
    return seeds.assign(germinated_before_h=np.where(has_root_at_start, round(start.time_s / 3600, 4), np.nan))

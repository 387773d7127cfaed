"""The tables measured from one recording, and their plant labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import pandas as pd

from plantweb.model.calibration import Units
from plantweb.model.experiments import Experiment
from plantweb.model.findings import Finding
from plantweb.model.tracks import CameraView, Point

RecordingKind = Literal["shoots", "roots"]
# The `Analysis` fields that each kind of recording fills.
TABLE_NAMES_BY_KIND: dict[RecordingKind, tuple[str, ...]] = {
    "shoots": ("tracks", "summary", "courses", "cycles", "curves"),
    "roots": ("tracks", "summary", "courses", "plants", "seeds", "diameter_classes", "depth_bands", "curves"),
}
LABEL_COLUMNS = ("name", "genotype", "treatment")


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The tables that docs/columns.md defines. Column names end in the units that `units` gives."""

    kind: RecordingKind
    units: Units
    tracks: pd.DataFrame  # a row per track and frame
    summary: pd.DataFrame  # a row per track
    courses: pd.DataFrame  # smoothed values: a row per track and frame
    curves: pd.DataFrame  # a row per point of each stem's or root's centerline in each frame
    # A row per plant, which is a shoot's track or a seed: plant and `LABEL_COLUMNS`; see `attach_labels`.
    labels: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["plant", *LABEL_COLUMNS]))
    experiment: Experiment | None = None  # as in `Setup`

    cycles: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per shoot and cycle
    view: CameraView = "side"

    scans: pd.DataFrame = field(default_factory=pd.DataFrame)  # the frame and time_s of each scan that is measured
    plants: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per root system and scan
    seeds: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per plant, with or without a root
    diameter_classes: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per root system and diameter class
    depth_bands: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per root system and depth band
    turned: tuple[int, ...] = ()  # these three are as in `Tracking`
    unreadable: tuple[int, ...] = ()
    sources: tuple[Point, ...] = ()
    remarks: tuple[str, ...] = ()  # sentences about the input and the tracker's automatic choices
    findings: tuple[Finding, ...] = ()  # of the input, the tracker and the metrics

    @property
    def timeline(self) -> pd.DataFrame:
        """The frame and time_s of every analyzed frame, including scans before the first root emerges."""
        rows = self.scans if self.kind == "roots" else self.tracks
        return rows[["frame", "time_s"]].drop_duplicates("frame").sort_values("frame")

    @property
    def is_ungerminated(self) -> bool:
        """Whether this is a series of seeds of which none shows a root."""
        return self.kind == "roots" and not self.seeds.germinated.any()


def format_default_plant_name(kind: RecordingKind, plant_id: int) -> str:
    """Return the name of an unlabeled plant, such as "Shoot 3" or "Plant 3"."""
    return f"{'Shoot' if kind == 'shoots' else 'Plant'} {plant_id}"


def build_label_table(
    kind: RecordingKind,
    plant_ids: Iterable[int],
    labels_by_plant: Mapping[int, Mapping[str, str]],
    genotype: str,
    treatment: str,
) -> pd.DataFrame:
    """Return a row of labels per plant. Missing ones default to a numbered name, `genotype` and `treatment`."""
    rows = []
    for plant in sorted(set(plant_ids)):
        default_name = format_default_plant_name(kind, plant)
        defaults = {"name": default_name, "genotype": genotype.strip(), "treatment": treatment.strip()}
        rows.append(
            {"plant": plant, **{key: labels_by_plant.get(plant, {}).get(key) or defaults[key] for key in LABEL_COLUMNS}}
        )
    return pd.DataFrame(rows, columns=["plant", *LABEL_COLUMNS])


def attach_labels(
    analysis: Analysis, labels_by_plant: Mapping[int, Mapping[str, str]], genotype: str = "", treatment: str = ""
) -> Analysis:
    """Return `analysis` with its `labels` table filled in, and the labels appended to each summary row."""
    plants = analysis.summary["track" if analysis.kind == "shoots" else "plant"]
    plant_ids = analysis.seeds.get("plant", plants)  # a seed that did not germinate has no row in the summary
    labels = build_label_table(analysis.kind, plant_ids, labels_by_plant, genotype, treatment)
    label_columns = {key: plants.map(labels.set_index("plant")[key]) for key in LABEL_COLUMNS}
    return replace(analysis, labels=labels, summary=analysis.summary.assign(**label_columns))


def list_initially_rooted_plants(analysis: Analysis) -> pd.Series:
    """Return the IDs of the plants that have a root in the first analyzed scan, once for each such root."""
    return analysis.summary.plant[analysis.summary.first_frame.isin(analysis.timeline.frame.iloc[:1])]


def get_plant_names(analysis: Analysis) -> dict[int, str]:
    """Return the name of each shoot or root system by plant ID."""
    return dict(zip(analysis.labels.plant, analysis.labels["name"], strict=True))

"""The kinds of experiment. The kind selects the numbers and the chart that results lead with, and changes no number."""

from typing import Literal

Experiment = Literal["circumnutation", "tropism", "growth", "rhythm", "germination", "root_system"]

EXPERIMENTS_BY_KIND: dict[str, tuple[Experiment, ...]] = {
    "shoots": ("circumnutation", "tropism", "growth", "rhythm"),
    "roots": ("root_system", "growth", "tropism", "germination", "rhythm"),
}
# Ends each error about a series without a root. `Setup.is_germination_assay` is the rule.
NO_GERMINATION_ADVICE = (
    "To record a series in which no seed germinated, mark each seed and tick Germination experiment in Set up, "
    "or pass --experiment germination."
)
EXPERIMENT_TITLES: dict[Experiment, str] = {
    "circumnutation": "Circumnutation",
    "tropism": "Tropism",
    "growth": "Growth",
    "rhythm": "Rhythm",
    "germination": "Germination",
    "root_system": "Root system",
}

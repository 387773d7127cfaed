"""Decide whether the plants of a series can have seminal roots."""

from collections.abc import Collection

from plantweb.model.tracks import RootClass

MIN_SEMINAL_FRACTION = 0.5  # of the plants have a second main root, if they are cereals


def is_cereal(plant_type: str, root_classes: Collection[tuple[int, RootClass]]) -> bool:
    """Return whether the seminal roots retain their class; otherwise they are laterals.

    `plant_type` is one of ROOT_PLANT_TYPES. "auto" is decided from `root_classes`, each root's plant index and class.
    """
    if plant_type != "auto":
        return plant_type == "cereal"
    seminal_plants = {plant for plant, root_class in root_classes if root_class == RootClass.SEMINAL}
    return len(seminal_plants) >= MIN_SEMINAL_FRACTION * len({plant for plant, _ in root_classes})

import pytest

from plantweb.model.tracks import RootClass
from plantweb.roots.plant_type import is_cereal


@pytest.mark.parametrize(
    ("plant_type", "seminal_plants", "expected"),
    [("auto", [0, 0, 0], False), ("auto", [0, 1], True), ("cereal", [0], True), ("dicot", [0, 1, 2, 3], False)],
)
def test_is_cereal_needs_seminal_roots_in_half_of_the_plants_unless_specified(plant_type, seminal_plants, expected):
    primaries = [(plant, RootClass.PRIMARY) for plant in range(4)]
    assert is_cereal(plant_type, primaries + [(plant, RootClass.SEMINAL) for plant in seminal_plants]) == expected

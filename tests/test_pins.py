"""pyproject.toml pins everything that the README's commands install."""

import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PYPROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
PINS = {pin.name: pin for pin in map(Requirement, PYPROJECT["tool"]["uv"]["constraint-dependencies"])}
DIRECT_DEPENDENCIES = PYPROJECT["project"]["dependencies"] + PYPROJECT["project"]["optional-dependencies"]["cluster"]


@pytest.mark.parametrize("requirement", [Requirement(text) for text in DIRECT_DEPENDENCIES], ids=str)
def test_direct_dependency_has_upper_bound_that_allows_its_pin(requirement):
    (pin,) = PINS[requirement.name].specifier
    assert pin.operator == "=="
    assert pin.version in requirement.specifier
    assert "<" in {specifier.operator for specifier in requirement.specifier}


def test_every_transitive_dependency_is_pinned():
    pending = [(text, "") for text in DIRECT_DEPENDENCIES + PYPROJECT["dependency-groups"]["dev"]]
    visited = set()
    while pending:
        text, parent_extra = pending.pop()
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"extra": parent_extra}):
            continue
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in visited:
                visited.add((name, extra))
                pending += [(dependency, extra) for dependency in requires(name) or ()]
    assert {name for name, _ in visited} - PINS.keys() == set()

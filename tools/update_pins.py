# /// script
# requires-python = ">=3.15"
# dependencies = ["packaging", "tomlkit"]
# ///
"""Raise every pin and version range in pyproject.toml to the latest releases that install together."""

import subprocess
from pathlib import Path

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from tomlkit.items import Array

PYPROJECT_PATH = Path(__file__).resolve().parents[1] / "pyproject.toml"


def remove_version_range(requirement: str) -> str:
    """Return the name and extras of `requirement`."""
    parsed = Requirement(requirement)
    return f"{parsed.name}[{','.join(sorted(parsed.extras))}]".removesuffix("[]")


def resolve_pins(requirements: list[str]) -> list[str]:
    """Return `name==version` for `requirements` and their dependencies on every platform, using wheels only."""
    command = ["uv", "pip", "compile", "-", "--universal", "--only-binary=:all:", "--no-config", "--quiet"]
    command += ["--no-annotate", "--no-header", "--refresh"]
    names = "\n".join(map(remove_version_range, requirements))
    return subprocess.check_output(command, input=names, text=True, cwd=PYPROJECT_PATH.parent).splitlines()


def update_ranges(requirements: Array, pins: list[str]) -> None:
    """Limit each of `requirements` to its pinned version and that version's later patch releases."""
    versions = {pin.name: Version(next(iter(pin.specifier)).version) for pin in map(Requirement, pins)}
    for index, requirement in enumerate(requirements):
        version = versions[canonicalize_name(Requirement(requirement).name)]
        requirements[index] = f"{remove_version_range(requirement)}>={version},<{version.major}.{version.minor + 1}"


def main() -> None:
    document = tomlkit.parse(PYPROJECT_PATH.read_bytes())
    tables = document.value
    project, build_requirements = tables["project"], tables["build-system"]["requires"]
    published = [project["dependencies"], *project["optional-dependencies"].values()]
    pins = resolve_pins([name for group in (*published, tables["dependency-groups"]["dev"]) for name in group])
    build_pins = resolve_pins(build_requirements)
    for requirements in published:
        update_ranges(requirements, pins)
    update_ranges(build_requirements, build_pins)
    for key, values in (("constraint-dependencies", pins), ("build-constraint-dependencies", build_pins)):
        array = tables["tool"]["uv"][key]
        array.clear()
        array.extend(values)
        array.multiline(True)
    PYPROJECT_PATH.write_text(tomlkit.dumps(document), encoding="utf-8")


if __name__ == "__main__":
    main()

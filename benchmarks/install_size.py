"""Megabytes that the package and each extra add to PyTorch and torchvision, from the installed distributions.

usage: python benchmarks/install_size.py [PYPROJECT]

Sizes are those of the unpacked wheels, without bytecode. An extra that is not installed is reported as such.
"""

import sys
import tomllib
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT_NAME = canonicalize_name("sncd_nb")


def resolve_distributions(requirements: Iterable[str], project_extras: dict[str, list[str]]) -> set[str]:
    """Return the names of the distributions that requirements install, transitively.

    Args:
        requirements: Requirement specifiers.
        project_extras: This project's optional dependencies, for specifiers such as `sncd_nb[course]`.
    """
    names = set()
    visited = set()
    pending = [(specifier, frozenset[str]()) for specifier in requirements]
    while pending:
        specifier, parent_extras = pending.pop()
        if (specifier, parent_extras) in visited:
            continue
        visited.add((specifier, parent_extras))
        requirement = Requirement(specifier)
        marker = requirement.marker
        if marker and not any(marker.evaluate({"extra": extra}) for extra in ["", *parent_extras]):
            continue
        name = canonicalize_name(requirement.name)
        if name == PROJECT_NAME:
            dependencies = [dependency for extra in requirement.extras for dependency in project_extras[extra]]
        else:
            names.add(name)
            dependencies = distribution(name).requires or []
        pending += [(dependency, frozenset(requirement.extras)) for dependency in dependencies]
    return names


def sum_megabytes(names: Iterable[str]) -> float:
    """Return the total size of installed distributions.

    Args:
        names: Their names.
    """
    return sum(file.size or 0 for name in names for file in distribution(name).files or []) / 1e6


def print_sizes(pyproject_path: Path) -> None:
    """Print the size of the required distributions, largest first, and then what each extra adds to them.

    Args:
        pyproject_path: The project's pyproject.toml.
    """
    project = tomllib.loads(pyproject_path.read_text(encoding="utf-8"))["project"]
    extras = project.get("optional-dependencies", {})
    pytorch_names = resolve_distributions(["torch", "torchvision"], extras)
    required_names = resolve_distributions(project["dependencies"], extras) - pytorch_names
    for name in sorted(required_names, key=lambda name: -sum_megabytes([name])):
        print(f"{sum_megabytes([name]):6.1f}  {name}")
    print(f"{sum_megabytes(required_names):6.1f}  required, in total")
    for extra, requirements in extras.items():
        try:
            added_names = resolve_distributions(requirements, extras) - required_names - pytorch_names
        except PackageNotFoundError as error:
            print(f"        extra {extra}: {error.name} is not installed")
        else:
            print(f"{sum_megabytes(added_names):6.1f}  extra {extra}")


if __name__ == "__main__":
    print_sizes(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "pyproject.toml")

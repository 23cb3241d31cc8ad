"""The installed package, outside the checkout."""

import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sncd_nb.io.predictions import read_predictions

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
RUN_WITH_HIDDEN_MODULES = """
import sys
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *arguments: None if name in {!r} else find_spec(name, *arguments)
from sncd_nb.cli import main
sys.exit(main())
"""


def list_core_distributions():
    """The distributions that `pip install .` brings: the required dependencies and theirs."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pending = [Requirement(line) for line in project["dependencies"]]
    visited = set()
    while pending:
        requirement = pending.pop()
        for extra in {"", *requirement.extras}:
            key = (canonicalize_name(requirement.name), extra)
            if key in visited:
                continue
            visited.add(key)
            try:
                dependencies = [Requirement(line) for line in requires(requirement.name) or []]
            except PackageNotFoundError:
                continue
            pending += [each for each in dependencies if not each.marker or each.marker.evaluate({"extra": extra})]
    return {name for name, _ in visited} | {"sncd-nb"}


@pytest.fixture
def run_core_command(wheel_directory, tmp_path):
    """Runs the wheel's `sncd` where no extra and no development tool can be imported."""
    core_distributions = list_core_distributions()
    hidden_modules = [
        module
        for module, distributions in packages_distributions().items()
        if core_distributions.isdisjoint(map(canonicalize_name, distributions))
        and module not in sys.stdlib_module_names
    ]
    assert {"anywidget", "openpyxl", "IPython"} <= set(hidden_modules)
    script = RUN_WITH_HIDDEN_MODULES.format(hidden_modules)
    environment = os.environ | {"PYTHONPATH": str(wheel_directory), "SNCD_CACHE": str(tmp_path / "cache")}

    def run_command(*arguments):
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run_command


def test_demo_runs_without_extras(run_core_command, tmp_path):
    process = run_core_command("demo")
    assert process.returncode == 0, process.stderr
    assert all(words in process.stdout for words in ("naming accuracy", "clustering accuracy", "k-means", "Chance"))
    run_directory = tmp_path / "runs" / "demo"
    assert len(read_predictions(run_directory / "predictions.csv")) == 1500
    assert (run_directory / "groups.png").stat().st_size > 10_000
    metrics = json.loads((run_directory / "metrics.json").read_text())
    assert metrics["clustering"] > 0.8
    assert metrics["naming"] > 0.8


def test_discover_names_photos_without_extras(run_core_command, wheel_directory, tmp_path):
    photos = wheel_directory / "sncd_nb" / "assets" / "photos"
    process = run_core_command("discover", "--unlabeled", photos, "--names", "cat,coffee,rocket,galaxy", "--out", "run")
    assert process.returncode == 0, process.stderr
    names = {row.path: row.name for row in read_predictions(tmp_path / "run" / "predictions.csv")}
    assert [names["cat.jpg"], names["coffee.jpg"], names["rocket.jpg"]] == ["cat", "coffee", "rocket"]


def test_missing_extra_is_named(run_core_command, tmp_path):
    import openpyxl

    openpyxl.Workbook().save(tmp_path / "names.xlsx")
    process = run_core_command("discover", "--unlabeled", ".", "--names", "names.xlsx", "--out", "run")
    assert process.returncode == 2
    assert 'pip install ".[excel]"' in process.stderr


def test_every_module_imports_from_wheel(wheel_directory, tmp_path):
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in ROOT.glob("sncd_nb/**/[!_]*.py")]
    script = "import importlib, sys\nfor name in sys.argv[1:]: print(importlib.import_module(name).__file__)"
    environment = os.environ | {"PYTHONPATH": str(wheel_directory)}
    paths = subprocess.check_output([sys.executable, "-c", script, *modules], cwd=tmp_path, env=environment, text=True)
    assert [path.startswith(str(wheel_directory)) for path in paths.splitlines()] == [True] * len(modules)

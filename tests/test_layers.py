"""The package's structure, as docs/architecture.md draws it."""

import ast
import os
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parent.parent / "sncd_nb"
EQUATIONS = "data metrics encoder clustering prototypes similarity mutual_information pseudo_labels"
# From the bottom up. Parts that a bar separates are at one level, and do not import each other.
LAYERS = [
    "base",
    "io",
    EQUATIONS,
    "trainer",
    "training baselines zero_shot | transductive",
    "encoders | review",
    "runs",
    "api estimator",
    "bench",
    "support",
    "classroom",
    "cli",
]
LEVELS = {name: level for level, layer in enumerate(LAYERS) for name in layer.replace("|", " ").split()}
PARTS = {name: part for layer in LAYERS for part in layer.split("|") for name in part.split()}
MODULE_PATHS = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts): path
    for path in PACKAGE_DIRECTORY.rglob("[!_]*.py")
}


def list_imports(module_name, source):
    """The package's modules that `source` imports, also inside functions and for type checking."""
    imported = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = module_name.split(".")[: -node.level] if node.level else []
            base = ".".join(filter(None, [*parents, node.module]))
            imported |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return imported & MODULE_PATHS.keys()


IMPORT_GRAPH = {name: list_imports(name, path.read_text(encoding="utf-8")) for name, path in MODULE_PATHS.items()}


def list_forbidden_imports(module_name, imported_modules):
    own = module_name.split(".")[1]
    forbidden = []
    for imported in imported_modules:
        other = imported.split(".")[1]
        if LEVELS[other] >= LEVELS[own] and PARTS[other] != PARTS[own]:
            forbidden.append(imported)
    return forbidden


def test_modules_import_only_from_lower_layers():
    forbidden = {name: list_forbidden_imports(name, imported) for name, imported in IMPORT_GRAPH.items()}
    assert {name: imported for name, imported in forbidden.items() if imported} == {}


def test_layer_check_detects_upward_import_inside_function():
    imported = list_imports("sncd_nb.io.images", "def f():\n    from ..runs import job\nfrom .names import x")
    assert list_forbidden_imports("sncd_nb.io.images", imported) == ["sncd_nb.runs.job"]


def test_import_graph_has_no_cycle():
    assert set(TopologicalSorter(IMPORT_GRAPH).static_order()) == set(MODULE_PATHS)


@pytest.mark.slow
def test_importing_sets_no_environment_variable():
    """Apart from those that other libraries set as they load."""
    program = (
        "import importlib, os, sys, torch, sklearn.base; before = dict(os.environ);"
        "[importlib.import_module(name) for name in sys.argv[1:]]; print(os.environ.items() - before.items())"
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith("THP_")}
    output = subprocess.check_output([sys.executable, "-c", program, *MODULE_PATHS], env=environment, text=True)
    assert output == "set()\n"

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

from notebook_files import ROOT, create_cell, get_source, list_lessons
from stamp_notebooks import generate_files, stamp_notebook

REPOSITORY = "https://github.com/OWNER/NAME"


def stamp(repository, cells=None):
    cells = cells or [
        create_cell("markdown", "# Title"),
        create_cell("markdown", "Prose"),
        create_cell("code", "x = 1"),
    ]
    return stamp_notebook({"cells": cells}, ROOT / "nbs/01_task.ipynb", repository)["cells"]


def test_every_lesson_has_the_current_stamp():
    assert not list(generate_files([ROOT / "index.ipynb", *list_lessons()])), "Run make export."


def test_badge_needs_a_repository():
    assert "http" not in "".join(map(get_source, stamp("")))
    assert get_source(stamp(REPOSITORY + ".git")[1]).endswith("/github/OWNER/NAME/blob/main/nbs/01_task.ipynb)")


def test_stamp_replaces_an_earlier_stamp():
    assert stamp(REPOSITORY, stamp("")) == stamp(REPOSITORY, stamp(REPOSITORY)) == stamp(REPOSITORY)
    assert stamp("", stamp(REPOSITORY)) == stamp("")


def test_malformed_repository_is_refused():
    with pytest.raises(SystemExit, match="Write it as"):
        stamp("OWNER/NAME")


@pytest.fixture
def run_setup_cell(monkeypatch, tmp_path):
    """Execute the set-up cell as if only the given packages were installed, and return pip's requirements."""
    monkeypatch.chdir(tmp_path)
    pillow = importlib.metadata.distribution("pillow")

    def run(repository, *installed_names):
        requirements = []

        def fake_pip(command, check):
            assert command[:6] == [sys.executable, "-m", "pip", "install", "-q", "-c"]
            assert Path(command[6]).read_text().lower() == f"pillow==={pillow.version}\n"
            requirements.extend(command[7:])

        def list_distributions(name=None):
            return [pillow] if name is None or name in installed_names else []

        monkeypatch.setattr(importlib.metadata, "distributions", list_distributions)
        monkeypatch.setattr(subprocess, "run", fake_pip)
        exec(get_source(next(cell for cell in stamp(repository) if cell["cell_type"] == "code")), {})
        return requirements

    return run


def test_setup_cell_installs_only_what_is_missing(run_setup_cell):
    assert run_setup_cell("", "sncd_nb", "ipywidgets") == []
    assert run_setup_cell("", "sncd_nb") == ["ipywidgets"]
    assert run_setup_cell(REPOSITORY, "ipywidgets") == [f"git+{REPOSITORY}"]


def test_setup_cell_installs_an_uploaded_wheel(run_setup_cell, tmp_path):
    (tmp_path / "sncd_nb-0.1.0-py3-none-any.whl").touch()
    assert run_setup_cell("") == ["sncd_nb-0.1.0-py3-none-any.whl", "ipywidgets"]


def test_setup_cell_never_installs_the_package_by_its_bare_name(run_setup_cell):
    with pytest.raises(RuntimeError, match="Upload the sncd_nb wheel"):
        run_setup_cell("", "ipywidgets")

"""Every notebook runs alone on the built wheel, with its exercises' solutions."""

import os
import re

import nbformat
import pytest
import torch
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from notebook_files import ROOT, get_source, list_lessons, read_notebook

NOTEBOOKS = [ROOT / "index.ipynb", *sorted(ROOT.glob("nbs/*.ipynb")), *sorted(ROOT.glob("nbs/[a-z]*/*.ipynb"))]
NOTEBOOKS += sorted(ROOT.glob("assignments/*.ipynb"))
USE_FAKE_DEVICE = (
    f"__import__('runpy').run_path({str(ROOT / 'tests/helpers/fake_device.py')!r})['FakeDevice']().__enter__();"
)


def get_relative_path(path):
    return path.relative_to(ROOT).as_posix()


def read_prose(path):
    if path.suffix != ".ipynb":
        return path.read_text(encoding="utf-8")
    return "\n".join(get_source(cell) for cell in read_notebook(path)["cells"] if cell["cell_type"] == "markdown")


def list_solutions(prose):
    folded_blocks = re.findall(r"<details>.*?</details>", prose, re.DOTALL)
    return [code for block in folded_blocks for code in re.findall(r"```python\n(.*?)```", block, re.DOTALL)]


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=get_relative_path)
def test_notebook_and_solutions_run_on_wheel(path, wheel_directory, tmp_path, tmp_path_factory):
    notebook = nbformat.read(path, as_version=4)
    if not torch.cuda.is_available():
        notebook.cells.insert(0, nbformat.v4.new_code_cell(USE_FAKE_DEVICE))
    uses_wheel = f"assert __import__('sncd_nb').__file__.startswith({str(wheel_directory)!r})"
    notebook.cells += map(nbformat.v4.new_code_cell, [*list_solutions(read_prose(path)), uses_wheel])
    environment = os.environ | {
        "PYTHONPATH": str(wheel_directory),
        "PATH": f"{wheel_directory / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "IPYTHONDIR": str(tmp_path_factory.mktemp("ipython")),
        "PIP_NO_INDEX": "1",
    }
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))  # this interpreter
    client = NotebookClient(notebook, km=manager, timeout=900, startup_timeout=300, shutdown_kernel="immediate")
    client.comm_open_handlers.clear()  # answering a slider's messages can leave the kernel waiting forever
    client.execute(cwd=tmp_path, env=environment, cleanup_kc=True)
    for cell in notebook.cells:
        if cell.source.startswith("interact("):  # an error in a slider's callback does not stop the notebook
            assert any("image/png" in output.get("data", {}) for output in cell.outputs), cell.outputs


@pytest.mark.parametrize("path", list_lessons(), ids=get_relative_path)
def test_every_exercise_has_difficulty_time_and_solution(path):
    exercises = re.split(r"^### Exercise ", read_prose(path), flags=re.MULTILINE)[1:]
    assert exercises
    for exercise in exercises:
        assert re.search(r"Difficulty: (easy|medium|hard)\. Time: \d+ minutes", exercise), exercise
        assert any("assert" in solution for solution in list_solutions(exercise)), exercise


@pytest.mark.parametrize("path", NOTEBOOKS, ids=get_relative_path)
def test_stored_outputs_hold_no_error(path):
    outputs = [output for cell in read_notebook(path)["cells"] for output in cell.get("outputs", [])]
    assert [output["evalue"] for output in outputs if output["output_type"] == "error"] == []


def test_relative_links_resolve():
    broken_links = []
    for page in [*NOTEBOOKS, *ROOT.glob("docs/*.md"), *ROOT.glob("*.md")]:
        text = re.sub(r"```.*?```|`[^`\n]*`|\$[^$\n]+\$", "", read_prose(page), flags=re.DOTALL)
        links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", text)
        broken_links += [f"{get_relative_path(page)}: {link}" for link in links if not (page.parent / link).exists()]
    assert broken_links == []

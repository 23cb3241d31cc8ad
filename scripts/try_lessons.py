"""Run the lessons on the CPU in each precision, with one thread and with two, and list the cells that fail.

usage: python scripts/try_lessons.py [NOTEBOOK...] [--precisions P...] [--threads N...]   (by default, every lesson)

The precision "default" leaves the choice to the package. The exercises' folded solutions run after each lesson's last
cell. The lessons are not modified: their executed copies go to --out, so that the prose can be compared with each run.
"""

import argparse
import os
import re
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from notebook_files import ROOT, Notebook, get_source, list_lessons

PRECISIONS = ["default", "fp32", "bf16"]
CELL_TIMEOUT_SECONDS = 900


def extract_solutions(notebook: Notebook) -> list[str]:
    """Return the fenced Python blocks inside a notebook's `<details>` elements, in order.

    Args:
        notebook: A parsed lesson.
    """
    markdown = "\n".join(get_source(cell) for cell in notebook["cells"] if cell["cell_type"] == "markdown")
    details = re.findall(r"<details>.*?</details>", markdown, re.DOTALL)
    return [code for block in details for code in re.findall(r"```python\n(.*?)```", block, re.DOTALL)]


def run_lesson(path: Path, precision: str, thread_count: int, output_path: Path) -> list[str]:
    """Execute a lesson and its solutions.

    Args:
        path: The lesson.
        precision: One of `PRECISIONS`.
        thread_count: The value of `OMP_NUM_THREADS`.
        output_path: Where the executed copy is saved.

    Returns:
        A description of each cell that raised an exception.
    """
    notebook = nbformat.read(path, as_version=4)
    notebook.cells += map(nbformat.v4.new_code_cell, extract_solutions(notebook))
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))  # the current interpreter
    client = NotebookClient(
        notebook, km=manager, timeout=CELL_TIMEOUT_SECONDS, allow_errors=True, shutdown_kernel="immediate"
    )
    client.comm_open_handlers.clear()  # replying to a widget's messages can deadlock the kernel
    environment = os.environ | {
        "SNCD_PRECISION": "" if precision == "default" else precision,
        "OMP_NUM_THREADS": str(thread_count),
        "ACCELERATE_USE_CPU": "true",
    }
    with TemporaryDirectory() as working_directory:
        client.execute(cwd=working_directory, env=environment, cleanup_kc=True)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, output_path)
    return [
        f"cell {index}: {output.ename} {output.evalue}"
        for index, cell in enumerate(notebook.cells)
        for output in cell.get("outputs", [])
        if output.output_type == "error"
    ]


def main() -> None:
    """Run every requested combination, and exit with status 1 if a cell failed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("notebooks", nargs="*", type=Path, default=[*list_lessons(), ROOT / "index.ipynb"])
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--out", type=Path, default=ROOT / "runs/lessons")
    options = parser.parse_args()
    has_failed = False
    for path, precision, thread_count in product(options.notebooks, options.precisions, options.threads):
        failures = run_lesson(path, precision, thread_count, options.out / f"{precision}-{thread_count}" / path.name)
        print(f"{path.stem}, {precision}, threads={thread_count}:", "; ".join(failures) or "passed", flush=True)
        has_failed |= bool(failures)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()

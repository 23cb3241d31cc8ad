"""Insert the set-up cell, and the Colab badge if settings.ini names a repository, into index.ipynb and every lesson.

usage: python scripts/stamp_notebooks.py [NOTEBOOK...]
"""

import re
import sys
from configparser import ConfigParser
from pathlib import Path

from notebook_files import (
    ROOT,
    Cell,
    Notebook,
    create_cell,
    get_source,
    list_lessons,
    read_notebook,
    serialize_notebook,
    write_files,
)

SETUP_TEMPLATE = """\
# Set-up: installs what is missing, as on Colab, and does nothing otherwise.
# To keep runs on Google Drive, run this next: from sncd_nb.support.colab import keep_on_drive; keep_on_drive()
import glob
import importlib.metadata
import subprocess
import sys
import tempfile

requirements = [name for name in ("sncd_nb", "ipywidgets") if not any(importlib.metadata.distributions(name=name))]
if "sncd_nb" in requirements:
{locate_package}
if requirements:
    # Installed packages keep their versions, since the kernel may have imported them already.
    installed_names = {{package.name for package in importlib.metadata.distributions() if package.name}}
    with tempfile.TemporaryDirectory() as temporary_directory:
        constraints_path = f"{{temporary_directory}}/constraints.txt"
        with open(constraints_path, "w") as file:
            file.writelines(f"{{name}}==={{importlib.metadata.version(name)}}\\n" for name in installed_names)
        pip_install = [sys.executable, "-m", "pip", "install", "-q"]
        subprocess.run([*pip_install, "-c", constraints_path, *requirements], check=True)
    importlib.invalidate_caches()"""
LOCATE_WHEEL = """\
    wheel_paths = glob.glob("sncd_nb-*-any.whl")
    if not wheel_paths:
        raise RuntimeError("Upload the sncd_nb wheel, which `make wheel` builds, and run this cell again.")
    requirements[0] = max(wheel_paths)"""
LOCATE_REPOSITORY = '    requirements[0] = "git+{repository}"'
BADGE = "[![Open in Colab](https://colab.research.google.com/assets/colab-badge.svg)]"


def read_repository_setting() -> str:
    """Return the `repository` URL of settings.ini, which may be empty."""
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    return settings["sncd_nb"]["repository"]


def is_setup_cell(cell: Cell) -> bool:
    """Return whether a cell is the generated set-up cell.

    Args:
        cell: A cell of any type.
    """
    return get_source(cell).startswith("# Set-up: installs")


def stamp_notebook(notebook: Notebook, path: Path, repository: str) -> Notebook:
    """Return a copy of a notebook with the badge under its title and the set-up cell before any other code.

    Args:
        notebook: A parsed notebook. An earlier badge and set-up cell are replaced.
        path: Its location in the repository, which the badge links to.
        repository: The GitHub URL. If it is empty, there is no badge and the cell installs an uploaded wheel.
    """
    repository = repository.removesuffix("/").removesuffix(".git")
    cells = [cell for cell in notebook["cells"] if not is_setup_cell(cell) and not get_source(cell).startswith(BADGE)]
    setup_source = SETUP_TEMPLATE.format(locate_package=LOCATE_WHEEL)
    if repository:
        project = re.fullmatch(r"https://github\.com/([\w.-]+/[\w.-]+)", repository)
        if not project:
            sys.exit(f"settings.ini has the repository {repository!r}. Write it as https://github.com/OWNER/NAME.")
        url = f"https://colab.research.google.com/github/{project[1]}/blob/main/{path.relative_to(ROOT).as_posix()}"
        cells.insert(1, create_cell("markdown", f"{BADGE}({url})"))
        setup_source = SETUP_TEMPLATE.format(locate_package=LOCATE_REPOSITORY.format(repository=repository))
        setup_source = setup_source.replace("import glob\n", "")
    first_code_index = next((index for index, cell in enumerate(cells) if cell["cell_type"] == "code"), len(cells))
    cells.insert(first_code_index, create_cell("code", setup_source))
    return notebook | {"cells": cells}


def generate_files(paths: list[Path]) -> dict[Path, bytes]:
    """Return the new content of the notebooks whose stamp is missing or out of date.

    Args:
        paths: Notebooks inside the repository.
    """
    files = {}
    for path in paths:
        original = read_notebook(path)
        stamped = stamp_notebook(original, path, read_repository_setting())
        if list(map(get_source, stamped["cells"])) != list(map(get_source, original["cells"])):
            files[path] = serialize_notebook(stamped)
    return files


if __name__ == "__main__":
    requested_paths = [Path(name).resolve() for name in sys.argv[1:]]
    write_files(generate_files(requested_paths or [ROOT / "index.ipynb", *list_lessons()]))

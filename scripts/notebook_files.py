"""Reads and writes the project's notebooks as plain JSON, for the scripts that generate files from them."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ANSWERS_DIRECTORY = ROOT / "nbs/answers"
Cell = dict[str, Any]
Notebook = dict[str, Any]


def list_lessons() -> list[Path]:
    """Return the lessons' notebooks in course order."""
    return sorted(ROOT.glob("nbs/[0-9]*.ipynb"))


def list_answers() -> list[Path]:
    """Return the model answers' notebooks, ordered by the number that starts each file name."""
    return sorted(ANSWERS_DIRECTORY.glob("*.ipynb"), key=lambda path: (len(path.stem.partition("_")[0]), path.name))


def read_notebook(path: Path) -> Notebook:
    """Parse a notebook without validating it.

    Args:
        path: An `.ipynb` file.
    """
    return json.loads(path.read_text(encoding="utf-8"))


def serialize_notebook(notebook: Notebook) -> bytes:
    """Return the bytes that Jupyter would save.

    Args:
        notebook: A parsed notebook.
    """
    return (json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()


def get_source(cell: Cell) -> str:
    """Return a cell's source as one string.

    Args:
        cell: A cell of any type.
    """
    return "".join(cell["source"])


def get_directives(cell: Cell) -> set[str]:
    """Return the `#| ...` lines of a code cell, such as `export` or `echo: false`.

    Args:
        cell: A cell of any type. Only code cells have directives.
    """
    if cell["cell_type"] != "code":
        return set()
    return set(re.findall(r"^# ?\| *(.+)", get_source(cell), re.MULTILINE))


def get_code(cell: Cell) -> str:
    """Return a cell's source without its directives.

    Args:
        cell: A code cell.
    """
    return re.sub(r"^# ?\|.*\n?", "", get_source(cell), flags=re.MULTILINE)


def get_alt_text(cell: Cell) -> str:
    """Return the value of a cell's `fig-alt` directive, or an empty string.

    Args:
        cell: A cell of any type.
    """
    for directive in get_directives(cell):
        if directive.startswith("fig-alt:"):
            return directive.removeprefix("fig-alt:").strip(" \"'")
    return ""


def get_output_data(output: dict[str, Any]) -> dict[str, str]:
    """Return the text and image representations of a stored output by MIME type. A stream counts as `text/plain`.

    Args:
        output: One item of a code cell's `outputs`.
    """
    representations = output.get("data", {"text/plain": output.get("text", "")})
    return {
        mime_type: "".join(lines)
        for mime_type, lines in representations.items()
        if mime_type.startswith(("text/", "image/"))
    }


def compute_cell_id(source: str) -> str:
    """Compute the id of a generated cell, so that regenerating a notebook changes nothing and an edit is detectable.

    Args:
        source: The cell's source.
    """
    return hashlib.sha256(source.encode()).hexdigest()[:8]


def create_cell(cell_type: str, source: str) -> Cell:
    """Create a cell without outputs.

    Args:
        cell_type: `code` or `markdown`.
        source: The cell's source.
    """
    cell: Cell = {
        "cell_type": cell_type,
        "id": compute_cell_id(source),
        "metadata": {},
        "source": source.splitlines(keepends=True),
    }
    if cell_type == "code":
        cell |= {"execution_count": None, "outputs": []}
    return cell


def find_stale_files(files: dict[Path, bytes]) -> list[Path]:
    """Return the paths that are missing or whose content on disk differs.

    Args:
        files: Generated content by path.
    """
    return [path for path, content in files.items() if not path.exists() or path.read_bytes() != content]


def write_files(files: dict[Path, bytes]) -> None:
    """Write the files that are stale, and print their paths.

    Args:
        files: Generated content by path.
    """
    for path in find_stale_files(files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[path])
        print("wrote", path)

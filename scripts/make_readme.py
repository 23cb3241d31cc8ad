"""Generate README.md, and its figures in docs/readme/, from the cells and stored outputs of index.ipynb.

usage: python scripts/make_readme.py
"""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from markdown_conversion import convert_html_table
from notebook_files import (
    ROOT,
    Notebook,
    get_alt_text,
    get_code,
    get_directives,
    get_output_data,
    get_source,
    read_notebook,
    write_files,
)
from stamp_notebooks import is_setup_cell

FIGURE_DIRECTORY = ROOT / "docs/readme"


def _render_output(output: dict[str, Any], figures: dict[Path, bytes], alt_text: str) -> str:
    """Return a stored output as Markdown. An image is added to `figures`."""
    data = get_output_data(output)
    for suffix in ("png", "jpeg"):
        if f"image/{suffix}" in data:
            path = FIGURE_DIRECTORY / f"{len(figures) + 1}.{suffix}"
            figures[path] = base64.b64decode(data[f"image/{suffix}"])
            return f"![{alt_text or f'Figure {len(figures)}'}]({path.relative_to(ROOT).as_posix()})"
    if "text/markdown" in data:
        return data["text/markdown"].strip()
    return convert_html_table(data.get("text/html", "")) or f"```text\n{data['text/plain'].rstrip()}\n```"


def _render_blocks(notebook: Notebook, figures: dict[Path, bytes]) -> Iterator[str]:
    yield "<!-- Generated from index.ipynb by `make export`. Edit that. -->"
    for cell in notebook["cells"]:
        directives = get_directives(cell)
        if cell["cell_type"] == "markdown":
            yield get_source(cell)
        elif cell["cell_type"] == "code" and not is_setup_cell(cell) and "hide" not in directives:
            if "echo: false" not in directives:
                yield f"```python\n{get_code(cell)}\n```"
            for output in cell["outputs"]:
                yield _render_output(output, figures, get_alt_text(cell))


def generate_files(index_path: Path = ROOT / "index.ipynb") -> dict[Path, bytes]:
    """Return the content of README.md and of its figures, by path.

    Args:
        index_path: The notebook to convert.
    """
    figures: dict[Path, bytes] = {}
    text = "\n\n".join(_render_blocks(read_notebook(index_path), figures)) + "\n"
    return {ROOT / "README.md": text.encode()} | figures


if __name__ == "__main__":
    generated_files = generate_files()
    write_files(generated_files)
    for unused_path in set(FIGURE_DIRECTORY.glob("*")) - set(generated_files):
        unused_path.unlink()

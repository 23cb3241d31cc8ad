"""Derives the students' notebooks from the model answers in nbs/answers/ and the lessons' marked solutions.

docs/teaching.md explains the `#|` directives.
"""

import ast
import io
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from notebook_files import (
    ANSWERS_DIRECTORY,
    ROOT,
    Cell,
    Notebook,
    compute_cell_id,
    create_cell,
    get_code,
    get_directives,
    get_source,
    list_lessons,
    read_notebook,
)
from sncd_nb.base.errors import InputError
from sncd_nb.base.files import read_json
from sncd_nb.classroom.checkers import CHECKED_FUNCTIONS, PRACTICE_EXERCISES
from stamp_notebooks import read_repository_setting, stamp_notebook

HANDOUT_DIRECTORY = ROOT / "assignments"
# Hashes of every line that a handout has ever had, so that an earlier edition's prose is not taken for an answer.
LINE_HISTORY_PATH = ANSWERS_DIRECTORY / "handout_lines.json"
PLANTED_BUG_PATTERN = re.compile(r"^( *)\S.*  # planted:(.*)\n?", re.MULTILINE)
ANSWER_PROMPT = "**Your answer:**"
INSTRUCTIONS = """\
Type your student id where it says `STUDENT`: it chooses your version of the tasks, and your mark is filed under it. \
Replace the dots in each function with your code, and keep its name and arguments. It is marked on inputs that you do \
not see, so test it yourself. A mistake in one of the functions above costs nothing in those that call it; a mistake \
in a helper of your own does. When you are done, restart the kernel, run every cell, and hand in this file."""
PRACTICE_INSTRUCTIONS = (
    " In the practice, `check` gives hints, and calling the package's own version of a function earns nothing."
)


def plant_bugs(source: str, only_line: str = "") -> str:
    """Replace each line `correct  # planted: wrong` by `wrong`, or delete it if nothing follows the colon.

    Args:
        source: A model answer.
        only_line: If given, only the bug of this line is planted.
    """

    def replace_line(bug: re.Match[str]) -> str:
        if only_line not in bug[0]:
            return bug[0]
        return f"{bug[1]}{bug[2].strip()}\n" if bug[2] else ""

    return PLANTED_BUG_PATTERN.sub(replace_line, source)


def execute_source(source: str, namespace: dict[str, Any]) -> str:
    """Execute a cell of the model answers, and return what it prints.

    Args:
        source: Python code.
        namespace: Its globals.
    """
    with redirect_stdout(io.StringIO()) as output:
        exec(source, namespace)
    return output.getvalue()


def get_parameters(namespace: dict[str, Any]) -> SimpleNamespace:
    """Return the result of an assignment's call to `parameters`.

    Args:
        namespace: The globals of the executed assignment.
    """
    return next(value for value in namespace.values() if isinstance(value, SimpleNamespace))


@cache
def read_lesson_solutions() -> dict[str, str]:
    """Return the source of each function that a lesson marks with `#| solution`, by name."""
    cells = [cell for path in list_lessons() for cell in read_notebook(path)["cells"]]
    sources = [get_code(cell) for cell in cells if "solution" in get_directives(cell)]
    return {get_function_name(source): source for source in sources}


def get_function_name(source: str) -> str:
    """Return the name that a cell's first statement defines or imports.

    Args:
        source: A cell that starts with `def` or `from ... import`.
    """
    statement: Any = ast.parse(source).body[0]
    return statement.names[0].name if isinstance(statement, ast.ImportFrom) else statement.name


def remove_body(source: str) -> str:
    """Keep a function's signature and docstring, and put a placeholder after them.

    Args:
        source: The definition of one function with a docstring, or the import of one that a lesson marks.
    """
    if isinstance(ast.parse(source).body[0], ast.ImportFrom):
        name = get_function_name(source)
        if name not in read_lesson_solutions():
            raise InputError(f"An assignment leaves {name} blank, but no lesson marks it with `#| solution`.")
        source = re.sub(r"\bArray\b", "Tensor", read_lesson_solutions()[name])  # students get tensors only
    definition: Any = ast.parse(source).body[0]
    return "\n".join([*source.splitlines()[: definition.body[0].end_lineno], "    ...  # your code"])


def _format_expected_output(example: str, namespace: dict[str, Any]) -> str:
    """Show what an example prints with the model answers, for each variant if they differ."""
    outputs = {}
    for variant in "ABC":
        get_parameters(namespace).variant = variant
        outputs[variant] = execute_source(example, namespace)
    text = outputs["A"]
    if len(set(outputs.values())) > 1:
        text = "".join(f"variant {variant}:\n{output}" for variant, output in outputs.items())
    return f"Expected output:\n\n```text\n{text}```"


def _derive_cells(cells: list[Cell]) -> Iterator[Cell]:
    namespace: dict[str, Any] = {}
    expected_outputs = {}
    for index, cell in enumerate(cells):
        if "example" in get_directives(cell):
            expected_outputs[index] = _format_expected_output(get_code(cell), namespace)
        elif cell["cell_type"] == "code" and "experiment" not in get_directives(cell):
            execute_source(get_code(cell), namespace)
    marks = ", ".join(f"`{name}` {mark}" for name, mark in namespace["MARKS"].items())
    instructions = f"**Marks, of 100:** {marks}. Your teacher marks the written answer.\n\n{INSTRUCTIONS}"
    if PRACTICE_EXERCISES.keys() & namespace["MARKS"]:
        instructions += PRACTICE_INSTRUCTIONS
    blank_function = ""
    for index, cell in enumerate(cells):
        if cell["cell_type"] == "markdown":
            text = re.sub(r"\]\(\.\./(?=\d)", "](../nbs/", get_source(cell))
            if index == 1:
                text += f"\n\n{instructions}"
            yield create_cell("markdown", f"{ANSWER_PROMPT}\n\n..." if text.startswith("**Model answer") else text)
        elif "blank" in get_directives(cell):
            blank_function = get_function_name(get_code(cell))
            yield create_cell("code", remove_body(get_code(cell)))
        elif "marks" not in get_directives(cell):
            yield create_cell("code", plant_bugs(get_code(cell)).rstrip())
        if index in expected_outputs:
            yield create_cell("markdown", expected_outputs[index])
            if blank_function in CHECKED_FUNCTIONS:
                yield create_cell("code", f"check({blank_function})")
            blank_function = ""


@cache
def derive_handout(answers_path: Path) -> Notebook:
    """Return an assignment with blanks and planted bugs in place of its answers. Nothing is read from assignments/.

    Args:
        answers_path: A notebook in nbs/answers/.
    """
    notebook = read_notebook(answers_path)
    handout = notebook | {"cells": list(_derive_cells(notebook["cells"]))}
    return stamp_notebook(handout, HANDOUT_DIRECTORY / answers_path.name, read_repository_setting())


def hash_line(line: str) -> str:
    """Hash a line of a notebook, ignoring its indentation.

    Args:
        line: One line of a cell's source.
    """
    return compute_cell_id(line.strip().encode(errors="replace").decode())


def collect_line_hashes(answers_path: Path) -> set[str]:
    """Return the hash of each line of an assignment's handout, in its current and all earlier editions.

    Args:
        answers_path: A notebook in nbs/answers/.
    """
    history = read_json(LINE_HISTORY_PATH) if LINE_HISTORY_PATH.exists() else {}
    lines = [line for cell in derive_handout(answers_path)["cells"] for line in get_source(cell).splitlines()]
    return {*history.get(answers_path.stem, "").split(), *map(hash_line, lines)}

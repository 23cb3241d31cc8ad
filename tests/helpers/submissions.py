"""Builds students' notebooks and answer keys, and reads what the grader writes."""

import csv
import itertools
import json
from functools import cache

from grader.key import AnswerKey
from grader.submissions import read_cells
from handouts import derive_handout, execute_source, get_parameters
from helpers.students import IMPORTS
from notebook_files import ANSWERS_DIRECTORY, ROOT, get_source
from sncd_nb.classroom.checkers import parameters

RELEASED_DIRECTORY = ROOT / "tests/stored/classroom-0.3.0"


def get_answers_path(assignment):
    return ANSWERS_DIRECTORY / f"{assignment}.ipynb"


def draw_parameters(notebook_path, student):
    source = next(cell.source for cell in read_cells(notebook_path) if cell.is_code and "STUDENT =" in cell.source)
    namespace = {"parameters": parameters}
    execute_source(source.replace('STUDENT = ""', f"STUDENT = {student!r}"), namespace)
    return vars(get_parameters(namespace))


@cache
def create_key(assignment, variant="A"):
    """Return the answer key of some student who has `variant`."""
    path = get_answers_path(assignment)
    ids = (f"s{number}" for number in itertools.count())
    student = next(student for student in ids if draw_parameters(path, student).get("variant", "A") == variant)
    return AnswerKey(path, student, seed=3)


def compute_credit(function, questions):
    return sum(question.score_function(function).credit for question in questions) / len(questions)


def write_notebook(path, code_cells, prose=""):
    cells = [{"cell_type": "code", "source": source} for source in code_cells]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"cells": [*cells, {"cell_type": "markdown", "source": prose}]}))


def write_solved_handout(path, assignment, answers, student="", prose="...", first_cells=(), handout=None):
    """Write a handout with the functions in `answers` filled in, and with no metadata or cell ids."""
    cells = [{"cell_type": "code", "source": source} for source in (*first_cells, IMPORTS)]
    for cell in (handout or derive_handout(get_answers_path(assignment)))["cells"]:
        source = get_source(cell)
        source = next((answer for name, answer in answers.items() if f"def {name}(" in source), source)
        source = source.replace("**\n\n...", f"**\n\n{prose}").replace('STUDENT = ""', f"STUDENT = {student!r}")
        cells.append({"cell_type": cell["cell_type"], "source": source})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"cells": cells}))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))

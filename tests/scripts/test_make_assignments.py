import re
import zipfile

import nbformat
import pytest

import make_assignments
import make_student_copy
from handouts import HANDOUT_DIRECTORY, derive_handout, execute_source, read_lesson_solutions
from helpers.submissions import RELEASED_DIRECTORY
from notebook_files import (
    create_cell,
    find_stale_files,
    get_source,
    list_answers,
    read_notebook,
    serialize_notebook,
)
from sncd_nb.classroom.checkers import CHECKED_FUNCTIONS, PRACTICE_EXERCISES
from stamp_notebooks import is_setup_cell


def test_handouts_are_current():
    files = make_assignments.generate_files()
    stale_paths = [path for path in find_stale_files(files) if not path.exists() or make_assignments.is_unedited(path)]
    assert not stale_paths, "Run make assignments."
    assert set(HANDOUT_DIRECTORY.glob("*.ipynb")) >= set(files)


def test_lessons_mark_every_solution_that_is_checked():
    exported = {name for name, item in PRACTICE_EXERCISES.items() if "classroom" not in item.solution.__module__}
    assert exported <= set(read_lesson_solutions())


@pytest.mark.parametrize("path", list_answers(), ids=lambda path: path.stem)
def test_handout_has_every_part_and_no_directive(path):
    handout = derive_handout(path)
    nbformat.validate(nbformat.from_dict(handout))
    text = "\n".join(map(get_source, handout["cells"]))
    for part in ("After this", "**Time:**", "**Marks", 'STUDENT = ""', "## Written question", "**Your answer:**"):
        assert part in text
    assert not re.search(r"planted|#\|", text)
    checked = [name for name in re.findall(r"^def (\w+)", text, re.MULTILINE) if name in CHECKED_FUNCTIONS]
    assert re.findall(r"^check\((\w+)\)", text, re.MULTILINE) == checked


@pytest.mark.parametrize(
    "path", [*list_answers(), *sorted(RELEASED_DIRECTORY.glob("handouts/*"))], ids=lambda path: path.name
)
def test_blank_handout_runs_to_its_end_and_passes_no_check(path):
    handout = derive_handout(path) if path.suffix == ".ipynb" else read_notebook(path)
    namespace = {}
    cells = [cell for cell in handout["cells"] if cell["cell_type"] == "code" and not is_setup_cell(cell)]
    output = "".join(execute_source(get_source(cell), namespace) for cell in cells)
    assert "Type your student id" in output
    assert "✓" not in output


def test_solved_handout_is_never_overwritten(tmp_path, capsys):
    make_assignments.write_handouts(tmp_path)
    edits = {
        "1_metrics": lambda content: content.replace(b"...  # your code", b"return 1", 1),
        "2_sinkhorn": lambda content: content.replace(b'"outputs": []', b'"outputs": [{"text": "1"}]', 1),
        "3_prototypes": lambda content: content[:500],
        "4_similarity": lambda content: (RELEASED_DIRECTORY / "submissions/007.json").read_bytes(),
    }
    contents = {}
    for name, edit in edits.items():
        path = tmp_path / f"{name}.ipynb"
        contents[path] = edit(path.read_bytes())
        path.write_bytes(contents[path])
    make_assignments.write_handouts(tmp_path)
    assert not find_stale_files(contents)
    assert capsys.readouterr().out.count("kept ") == len(edits)


def test_unedited_earlier_edition_is_updated(tmp_path):
    (tmp_path / "1_metrics.ipynb").write_bytes(serialize_notebook({"cells": [create_cell("markdown", "# Old")]}))
    make_assignments.write_handouts(tmp_path)
    assert not find_stale_files(make_assignments.generate_files(tmp_path))


@pytest.fixture(scope="module")
def student_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("student_copy")
    (directory / "package.whl").touch()
    make_student_copy.write_student_copy(directory / "copy.zip", directory / "package.whl")
    with zipfile.ZipFile(directory / "copy.zip") as archive:
        return {name.removeprefix("sncd_nb-course/"): archive.read(name) for name in archive.namelist()}


def test_student_copy_has_the_course(student_files):
    expected = {"package.whl", "Makefile", "index.ipynb", "nbs/02_metrics.ipynb", "assignments/1_metrics.ipynb"}
    assert expected <= set(student_files)


def test_student_copy_has_no_model_answer(student_files):
    assert not [name for name in student_files if re.match(r"tests/|nbs/answers/|scripts/grader|.*__pycache__", name)]
    secrets = [b"70_241"]
    for cell in (cell for path in list_answers() for cell in read_notebook(path)["cells"]):
        answer = re.match(r"\*\*Model answer|#\| blank\ndef (\w+)", get_source(cell))
        if answer and answer[1] not in PRACTICE_EXERCISES:  # `check` needs the practice's solutions in the package
            body = get_source(cell).rsplit('"""\n', 1)[-1]
            secrets.append(max(re.split(r'["\\\n]', body), key=len).encode())
    text_files = [content for name, content in student_files.items() if "/assets/" not in name]
    assert len(secrets) > 30
    assert not [secret for secret in secrets if any(secret in content for content in text_files)]

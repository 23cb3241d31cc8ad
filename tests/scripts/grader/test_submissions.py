import pytest

from grader.submissions import SourceCell, extract_written_answer, list_notebooks, read_submission
from handouts import collect_line_hashes
from helpers.submissions import RELEASED_DIRECTORY, get_answers_path, write_notebook, write_solved_handout
from notebook_files import list_answers

ANSWER = "word " * 2000 + "end"


def extract(cells, assignment="1_metrics"):
    return extract_written_answer(cells, collect_line_hashes(get_answers_path(assignment)))


@pytest.fixture
def handout_cells(tmp_path):
    write_solved_handout(tmp_path / "a.ipynb", "1_metrics", {})
    return read_submission(tmp_path, "a.ipynb").cells[1:]


def test_written_answer_is_found_wherever_it_stands(handout_cells):
    *tasks, question, prompt = handout_cells
    for cells in (
        [*tasks, question, SourceCell(False, ANSWER)],
        [*tasks, question, SourceCell(False, f"**Your answer:** {ANSWER}")],
        [*tasks, SourceCell(False, f"{question.source}\n{ANSWER}"), prompt],
        [SourceCell(False, ANSWER), *tasks, SourceCell(True, "x = 1")],
        [*handout_cells, SourceCell(True, ANSWER)],
    ):
        assert extract(cells) == (ANSWER, "")


def test_added_comments_are_separate_from_the_written_answer(handout_cells):
    added = [SourceCell(True, "x = 1\n# Answer 2: it rises"), SourceCell(True, 'STUDENT = "a"  # your student id')]
    assert extract([*added, *handout_cells]) == ("", "# Answer 2: it rises")


@pytest.mark.parametrize("path", list_answers(), ids=lambda path: path.stem)
def test_blank_handout_is_recognized_and_has_no_written_answer(path, tmp_path):
    write_solved_handout(tmp_path / "a.ipynb", path.stem, {}, student="s1")
    submission = read_submission(tmp_path, "a.ipynb")
    assert (submission.assignment, submission.student) == (path.stem, "s1")
    assert extract(submission.cells, path.stem) == ("", "")


@pytest.mark.parametrize("path", sorted(RELEASED_DIRECTORY.glob("handouts/*")), ids=lambda path: path.stem)
def test_blank_handout_of_release_0_3_0_is_recognized_and_has_no_written_answer(path):
    submission = read_submission(path.parent, path.name)
    assert submission.assignment == path.stem
    assert extract(submission.cells, path.stem) == ("", "")


def test_notebook_without_a_task_is_an_error(tmp_path):
    write_notebook(tmp_path / "a.ipynb", ["def other(): ..."])
    assert "no function" in read_submission(tmp_path, "a.ipynb").error


def test_list_notebooks_skips_hidden_files(tmp_path):
    for name in ("a.IPYNB", "week/b.ipynb", ".ipynb_checkpoints/a.ipynb", "__MACOSX/a.ipynb", "notes.txt"):
        write_notebook(tmp_path / name, [])
    assert list_notebooks(tmp_path) == ["a.IPYNB", "week/b.ipynb"]

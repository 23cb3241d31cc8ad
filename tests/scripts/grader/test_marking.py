"""Whole submissions, executed in real kernels."""

import json
import shutil

import pytest

import handouts
from grader.grading import grade_submissions
from grader.key import AnswerKey
from grader.marking import mark_submission
from grader.submissions import read_submission
from helpers.students import CORRECT_ANSWERS, IMPORTS
from helpers.submissions import RELEASED_DIRECTORY, get_answers_path, read_rows, write_notebook, write_solved_handout

pytestmark = pytest.mark.slow


def mark_file(path, timeout=300):
    submission = read_submission(path.parent, path.name)
    return mark_submission(submission, submission.student, timeout, seed=7)


def collect_model_answers(assignment, student):
    key = AnswerKey(get_answers_path(assignment), student, 0)
    return {name: key.get_source(name) or CORRECT_ANSWERS[name] for name in key.max_marks}


def test_partial_solution_gets_marks_feedback_and_an_import_file(tmp_path):
    answers = collect_model_answers("1_metrics", "007") | {
        "count_matrix": "import sncd_nb.metrics as m\ntable = m.count_matrix\ncount_matrix = lambda *a: table(*a) + 1",
        "match": CORRECT_ANSWERS["match"].replace("-1)", "0)"),
        "predicted_scores": "def predicted_scores(shares, clusters, keep):\n    return keep +\n\nhelper = 1",
    }
    answers["pair_scores"] = answers["pair_scores"].replace("(n - 1)", "(n - helper)")
    first_cells = ["%time x = 1\n!echo 100", "1 / 0", "input()", "print('{\"values\": []}')\njson = None"]
    write_solved_handout(
        tmp_path / "class/=Zoë, A.ipynb", "1_metrics", answers, "007", "=1+1 is\nmy answer", first_cells
    )

    (row,) = grade_submissions(tmp_path / "class", tmp_path / "book.csv", timeout=120, seed=7).rows

    assert list(row.entry.marks.function_marks.values()) == [0, 4.7, 6, 30, 25, 0]
    (cells,) = read_rows(tmp_path / "book.csv")
    assert (cells["file"], cells["written_answer"].split("\n\n")[0]) == ("'=Zoë, A.ipynb", "'=1+1 is\nmy answer")
    assert cells["model_experiment"].startswith("predicted: tensor([0.3000, 0.5333])")
    feedback = (tmp_path / "book/feedback/=Zoë, A.ipynb.txt").read_text(encoding="utf-8")
    for text in ("package's own", "Correct once you fix", "ZeroDivisionError", "Variant C.", "and should return"):
        assert text in feedback
    assert "at `return keep +`" in feedback.split("predicted_scores: 0 of 25")[1]
    assert (tmp_path / "book/import/1_metrics.csv").read_text().splitlines() == [
        "Student,ID,SIS User ID,SIS Login ID,Section,1_metrics",
        "007,,007,007,,65.7",
    ]


def test_handout_solved_in_place_keeps_its_written_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(handouts, "HANDOUT_DIRECTORY", tmp_path / "assignments")
    solved_path = tmp_path / "assignments/2_sinkhorn.ipynb"
    write_solved_handout(
        solved_path, "2_sinkhorn", collect_model_answers("2_sinkhorn", "s1"), "s1", "The limit is 1/2."
    )
    marks = mark_file(shutil.copy(solved_path, tmp_path / "s1.ipynb"))
    assert (marks.percent, marks.notes) == (100, "")
    assert marks.written_answer.startswith("The limit is 1/2.")


def test_handout_of_release_0_3_0_runs_and_earns_full_marks(tmp_path):
    handout = json.loads((RELEASED_DIRECTORY / "handouts/8_training.json").read_text(encoding="utf-8"))
    answers = {
        name: source.replace("assigned.", "mine.")
        .replace("create_network", "new_network")
        .replace("cluster_count", "clusters")
        for name, source in collect_model_answers("8_training", "007").items()
    }
    write_solved_handout(tmp_path / "a.ipynb", "8_training", answers, "007", handout=handout)
    marks = mark_file(tmp_path / "a.ipynb")
    assert (marks.percent, marks.notes) == (100, "No written answer was found, only comments in the code.")


@pytest.mark.parametrize("assignment", ["7_capstone", "9_label_propagation", "10_open_set", "11_ablation_capstone"])
def test_model_answers_earn_full_marks_in_a_kernel(assignment, tmp_path):
    write_solved_handout(tmp_path / "a.ipynb", assignment, collect_model_answers(assignment, "s2"), "s2", "My answer.")
    marks = mark_file(tmp_path / "a.ipynb")
    assert (marks.percent, marks.notes) == (100, ""), marks.feedback


def test_hangs_and_crashes_cost_only_the_affected_cases(tmp_path):
    crash = "\n    if labels.bincount().min() == 0: __import__('os')._exit(1)\n    return"
    hang = "    while labels.bincount().min() < k: time.sleep(1)\n    members"
    cells = [
        IMPORTS + "import time",
        CORRECT_ANSWERS["cosine"],
        CORRECT_ANSWERS["class_means"].replace("\n    return", crash),
        CORRECT_ANSWERS["sample_per_class"].replace("    members", hang),
    ]
    write_notebook(tmp_path / "a.ipynb", cells)
    marks = mark_file(tmp_path / "a.ipynb", timeout=6)
    assert list(marks.function_marks.values())[:3] == [3.5, 4.7, 6], marks.feedback
    assert "It crashed Python." in marks.feedback
    assert "It exceeded the timeout of 6 s." in marks.feedback
    assert "No student id was found." in marks.notes

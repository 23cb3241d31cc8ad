"""The gradebook over several runs, with a fake marker that executes nothing."""

import csv
import json
import shutil

import pandas as pd
import pytest

from grader import grading
from grader.gradebook import Marks
from grader.grading import grade_submissions
from helpers.submissions import RELEASED_DIRECTORY, read_rows, write_notebook
from sncd_nb.base.errors import InputError
from sncd_nb.cli import main

WEEK_1 = "1_metrics"
WEEK_2 = "2_sinkhorn"
FUNCTIONS = {WEEK_1: "match", WEEK_2: "sinkhorn"}


class Course:
    """A teacher's directory. A submission's second cell states the percent that the fake marker gives it."""

    def __init__(self, root):
        self.directory = root / "submissions"
        self.gradebook_path = root / "gradebook.csv"
        self.output_directory = root / "gradebook"
        self.marked = []

    def mark_submission(self, submission, variant_id, timeout, seed):
        self.marked.append((submission.file.removesuffix(".ipynb"), variant_id))
        if submission.error:
            return Marks(seed, notes=submission.error)
        percent = float(submission.cells[1].source)
        return Marks(seed, "A", percent, {"match": 7}, written_answer=submission.cells[-1].source, feedback="hints")

    def submit(self, name, student, percent=50.5, assignment=WEEK_1, prose=""):
        code = f"STUDENT = {student!r}\ndef {FUNCTIONS[assignment]}(): ..."
        write_notebook(self.get_path(name), [code, str(percent)], prose)

    def get_path(self, name):
        return self.directory / f"{name}.ipynb"

    def grade(self, **options):
        self.marked = []
        return grade_submissions(self.directory, self.gradebook_path, **options)

    def read_column(self, column):
        return {row["file"].removesuffix(".ipynb"): row[column] for row in read_rows(self.gradebook_path)}

    def edit(self, **edits_by_name):
        """Change cells, and save as a spreadsheet with decimal commas that drops leading zeros."""
        rows = read_rows(self.gradebook_path)
        for row in rows:
            row["percent"] = row["percent"].replace(".", ",")
            row["student"] = row["student"].lstrip("0")
            row["file_under"] = row["file_under"].lstrip("0")
            row |= edits_by_name.get(row["file"].removesuffix(".ipynb"), {})
        with self.gradebook_path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, list({column: None for row in rows for column in row}), delimiter=";")
            writer.writeheader()
            writer.writerows(rows)

    def read_import(self, name=WEEK_1):
        rows = read_rows(self.output_directory / f"import/{name}.csv")
        return {row["Student"]: [float(cell) for cell in list(row.values())[5:]] for row in rows}


@pytest.fixture
def course(tmp_path, monkeypatch):
    course = Course(tmp_path)
    monkeypatch.setattr(grading, "mark_submission", course.mark_submission)
    return course


def test_file_name_reused_for_another_assignment_gets_its_own_row(course):
    course.submit("s0421", "s0421", 70)
    course.grade()
    course.edit(s0421={"override": "95", "written_mark": "80"})
    course.submit("s0421", "s0421", 0, WEEK_2)
    for _ in range(2):
        course.grade()
        assert course.read_import(WEEK_1) == {"s0421": [95, 80]}
        assert course.read_import(WEEK_2) == {"s0421": [0]}
    feedback = [path.read_text() for path in course.output_directory.rglob("s0421.ipynb.txt")]
    assert sorted(text.splitlines()[1][:8] for text in feedback) == ["Code: 0 ", "Code: 95"]


def test_rows_survive_when_the_next_week_overwrites_only_some_files(course):
    course.submit("a", "amy")
    course.submit("b", "bob")
    course.grade()
    course.submit("a", "amy", 0, WEEK_2)
    course.grade()
    course.grade()
    assert set(course.read_import(WEEK_1)) == {"amy", "bob"}


def test_late_work_in_a_cleared_directory_keeps_the_earlier_rows(course):
    course.submit("a", "amy")
    course.grade()
    shutil.rmtree(course.directory)
    course.submit("b", "bob")
    course.grade()
    course.grade()
    assert set(course.read_import()) == {"amy", "bob"}


def test_grading_another_directory_keeps_the_earlier_rows(course, tmp_path):
    course.submit("a", "amy")
    course.submit("b", "bob")
    course.grade()
    course.directory = tmp_path / "late"
    course.submit("a", "amy")
    course.submit("b", "cy")
    course.grade()
    assert set(course.read_import()) == {"amy", "bob", "cy"}


@pytest.mark.parametrize("student", ["amy", ""])
def test_renamed_file_keeps_its_row_and_marks(course, student):
    course.submit("old", student)
    course.grade()
    course.edit(old={"override": "90", "file_under": "amy"})
    course.grade()
    course.get_path("old").rename(course.get_path("new"))
    course.grade()
    assert course.marked == []
    assert course.read_column("imported") == {"new": "True"}
    assert course.read_import() == {"amy": [90]}
    assert [path.name for path in (course.output_directory / "feedback").iterdir()] == ["new.ipynb.txt"]


def test_renamed_and_changed_file_replaces_the_students_row(course):
    course.submit("old", "amy", 10)
    course.grade()
    course.get_path("old").unlink()
    course.submit("new", "AMY", 60)
    assert "replaces old.ipynb" in course.grade().messages[0]
    assert course.read_column("percent") == {"new": "60.0"}


def test_deleted_file_is_withdrawn_with_a_message(course):
    course.submit("a", "amy")
    course.submit("b", "bob")
    course.grade()
    course.get_path("b").unlink()
    assert "(1_metrics, bob) is dropped" in course.grade().messages[0]
    assert set(course.read_column("student").values()) == set(course.read_import()) == {"amy"}


def test_restored_file_gets_its_marks_back(course):
    course.submit("a", "amy")
    course.submit("b", "bob")
    course.grade()
    course.edit(b={"override": "77"})
    course.get_path("b").unlink()
    course.grade()
    course.submit("b", "bob")
    course.grade()
    assert course.read_import()["bob"] == [77]


def test_changed_file_does_not_inherit_an_override(course):
    course.submit("a", "amy", 70, prose="first")
    course.grade()
    course.edit(a={"override": "95", "written_mark": "80", "room": "B"})
    course.submit("a", "amy", 0)
    course.grade()
    assert course.read_import() == {"amy": [0]}
    assert "override of 95" in course.read_column("to_do")["a"]
    assert "earlier one had 80" in course.read_column("to_do")["a"]
    assert course.read_column("room") == {"a": "B"}


def test_reverted_file_has_one_row_with_its_earlier_marks(course):
    course.submit("a", "amy", 70)
    course.grade()
    course.edit(a={"override": "95"})
    for percent in (0, 70):
        course.submit("a", "amy", percent)
        course.grade()
    assert course.read_import() == {"amy": [95]}


def test_file_overwritten_with_another_id_drops_no_student(course):
    course.submit("a", "amy")
    course.grade()
    course.edit(a={"override": "95"})
    course.submit("a", "bob", 10)
    to_do = [row.to_do for row in course.grade().rows]
    assert course.read_import() == {"amy": [95], "bob": [10]}
    assert "another id" in to_do[0][0]


def test_stale_spreadsheet_does_not_restore_an_old_percent(course):
    course.submit("a", "amy", 95)
    course.grade()
    stale_content = course.gradebook_path.read_bytes()
    course.submit("a", "amy", 0)
    course.grade()
    course.gradebook_path.write_bytes(stale_content)
    course.grade()
    assert course.read_import() == {"amy": [0]}


@pytest.mark.parametrize(
    "names",
    [
        ("alice_CS_231_1_metrics", "bob_CS_231_1_metrics"),
        ("alice_231_1_metrics", "bob_231_2_metrics"),
        ("CS_231_1_alice", "CS_231_2_bob"),
    ],
)
def test_names_that_resemble_canvas_uploads_drop_no_student(course, names):
    course.submit(names[0], "alice")
    course.submit(names[1], "bob")
    course.grade()
    assert set(course.read_import()) == {"alice", "bob"}


def test_latest_canvas_upload_counts(course):
    course.submit("amy_40211_99_x", "amy", 10)
    course.submit("amy_LATE_40211_100_x", "amy", 20)
    course.grade()
    assert course.read_import() == {"amy": [20]}
    assert "later upload" in course.read_column("notes")["amy_40211_99_x"]
    assert "as late" in course.read_column("notes")["amy_LATE_40211_100_x"]


def test_shared_id_is_left_to_the_teacher(course):
    course.submit("a", "ab1")
    course.submit("b", "AB1")
    course.submit("c", "cy")
    course.grade()
    assert set(course.read_import()) == {"cy"}
    assert ["has its id" in cell for cell in course.read_column("to_do").values()] == [True, True, False]


def test_canvas_resubmission_inherits_what_still_applies(course):
    course.submit("amy_1_10_x", "007", prose="same")
    course.submit("bob_2_11_x", "", prose="old")
    course.submit("cy_3_12_x", "typo", prose="same")
    course.grade()
    edits = {"student": [7.0, None, "cy"], "file_under": ["", "bob", ""], "override": [None, None, 5]}
    table = pd.read_csv(course.gradebook_path).assign(written_mark=[80, 60, 40], room="B", **edits)
    table.to_csv(course.gradebook_path, index=False)
    course.submit("amy_1_20_x", "007", prose="same")
    course.submit("bob_2_21_x", "", prose="new")
    course.submit("cy_3_22_x", "typo", prose="same")
    course.grade()
    assert ("bob_2_21_x", "bob") in course.marked
    assert course.read_import() == {"007": [50.5], "bob": [50.5], "cy": [50.5]}
    assert course.read_import(f"{WEEK_1}_written") == {"007": [80], "cy": [40]}
    to_do = {name: cell for name, cell in course.read_column("to_do").items() if cell}
    assert list(to_do) == ["bob_2_21_x", "cy_3_22_x"]
    assert set(course.read_column("room").values()) == {"B"}


def test_import_files_have_no_empty_mark(course):
    course.submit("a", "amy")
    course.submit("b", "bob")
    course.grade()
    course.edit(a={"written_mark": "0"})
    course.grade()
    assert course.read_import() == {"amy": [50.5], "bob": [50.5]}
    assert course.read_import(f"{WEEK_1}_written") == {"amy": [0]}
    course.edit(b={"written_mark": "60"})
    course.grade()
    assert course.read_import() == {"amy": [50.5, 0], "bob": [50.5, 60]}
    assert not (course.output_directory / f"import/{WEEK_1}_written.csv").exists()


def test_teachers_edits_survive_a_spreadsheet(course):
    course.submit("a", "007")
    course.submit("b", "")
    course.submit("c", "typo")
    course.grade()
    course.edit(
        a={"written_mark": "7,5", "comment": "=Good", "room": "B"},
        b={"file_under": "008", "override": "0"},
        c={"percent": "80", "student": "cy"},
    )
    course.grade()
    assert course.marked == [("b", "008")]
    course.edit()
    course.grade()
    assert course.read_import() == {"007": [50.5], "008": [0], "cy": [80]}
    assert (
        (course.output_directory / "feedback/a.ipynb.txt").read_text().endswith("Written answer: 7.5\n=Good\nhints\n")
    )


@pytest.mark.parametrize("column", ["file_under", "student"])
@pytest.mark.parametrize(
    ("typed_id", "saved_id"), [("202712349999", "2,02712E+11"), ("0042199", "42199"), ("42199", "42199")]
)
def test_id_that_a_spreadsheet_may_have_shortened_is_refused_until_typed_literally(course, column, typed_id, saved_id):
    course.submit("a", "0042137")
    course.submit("b", "")
    course.grade()
    unedited_content = course.gradebook_path.read_bytes()
    course.edit(b={column: saved_id})
    with pytest.raises(InputError, match="b.ipynb was saved as"):
        course.grade()
    course.gradebook_path.write_bytes(unedited_content)
    course.edit(b={column: f"#{typed_id}", "written_mark": "80"})
    course.grade()
    assert course.marked == [("b", typed_id)]
    course.edit(b={"file_under": saved_id})
    course.grade()
    assert course.read_import() == {"0042137": [50.5], typed_id: [50.5]}
    assert course.read_import(f"{WEEK_1}_written") == {typed_id: [80]}


def test_long_id_survives_scientific_notation(course):
    course.submit("a", "202712945678")
    course.grade()
    course.edit(a={"student": "2.02713E+11"})
    course.grade()
    assert course.read_import() == {"202712945678": [50.5]}


def test_changed_id_in_scientific_notation_is_not_ignored(course):
    course.submit("a", "202712345678")
    course.grade()
    course.edit(a={"student": "2.02812E+11"})
    with pytest.raises(InputError, match="may have dropped digits"):
        course.grade()


def test_leading_zeros_added_to_the_student_column_are_kept(course):
    course.submit("a", "42137")
    course.grade()
    course.edit(a={"student": "0042137"})
    course.grade()
    assert course.read_import() == {"0042137": [50.5]}


def test_files_that_are_not_graded_are_named(course):
    course.submit("a", "amy")
    for name in ("bob.ipynb.json", "cy.zip", ".DS_Store"):
        (course.directory / name).write_text("{}")
    messages = grade_submissions(course.directory, course.directory / "gradebook.csv").messages
    assert [message.partition(": Not graded.")[0] for message in messages] == ["bob.ipynb.json", "cy.zip"]


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_gradebook_is_read_in_a_spreadsheets_encoding(course, encoding):
    course.submit("a", "zoë", prose='One, "two";\n```python\nthree\n```')
    course.grade()
    course.edit(a={"override": "90", "comment": "Très bien"})
    course.gradebook_path.write_bytes(course.gradebook_path.read_bytes().decode("utf-8-sig").encode(encoding))
    course.grade()
    assert course.read_import() == {"zoë": [90]}
    assert course.read_column("comment") == {"a": "Très bien"}


def test_written_answer_fits_a_spreadsheet_cell(course):
    course.submit("a", "amy", prose="A" * 3_000_000)
    course.grade()
    course.grade()
    assert 30_000 < len(course.read_column("written_answer")["a"]) < 32_767


def test_second_run_changes_nothing(course):
    course.submit("a", "amy")
    course.grade()
    content = course.gradebook_path.read_bytes()
    course.grade()
    assert course.marked == []
    assert course.gradebook_path.read_bytes() == content


def test_new_seed_grades_again_and_says_so(course):
    course.submit("a", "amy")
    course.grade(seed=1)
    course.edit(a={"written_mark": "5"})
    course.grade(seed=2)
    assert course.marked == [("a", "amy")]
    assert "check them" in course.read_column("notes")["a"]


def test_interrupted_run_resumes(course, monkeypatch):
    def mark_until_b(submission, *arguments):
        if submission.student == "bob":
            raise KeyboardInterrupt
        return course.mark_submission(submission, *arguments)

    course.submit("a", "amy")
    course.submit("b", "bob")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(grading, "mark_submission", mark_until_b)
        course.grade()
    course.grade()
    assert course.marked == [("b", "bob")]
    assert set(course.read_import()) == {"amy", "bob"}


def test_edits_saved_during_a_run_are_kept(course, monkeypatch):
    def mark_while_teacher_types(*arguments):
        course.edit(a={"override": "99"})
        return course.mark_submission(*arguments)

    course.submit("a", "amy")
    course.grade()
    course.submit("b", "bob")
    monkeypatch.setattr(grading, "mark_submission", mark_while_teacher_types)
    course.grade()
    assert course.read_import()["amy"] == [99]


def test_repaired_file_replaces_its_error_row(course):
    course.directory.mkdir()
    course.get_path("a").write_text('{"cells": [')
    assert "not a notebook" in course.grade().rows[0].to_do[0]
    course.submit("a", "amy")
    assert [row.is_imported for row in course.grade().rows] == [True]


def test_invalid_mark_is_refused_and_left_in_the_file(course):
    course.submit("a", "amy")
    course.grade()
    course.edit(a={"written_mark": "good"})
    with pytest.raises(InputError, match="marks of a.ipynb"):
        course.grade()
    assert "good" in course.gradebook_path.read_text(encoding="utf-8")


@pytest.fixture
def released_course(course, tmp_path):
    shutil.copytree(RELEASED_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (course.directory / "007.json").rename(course.get_path("007"))
    return course


def test_gradebook_of_release_0_3_0_keeps_every_cell(released_course):
    (expected,) = read_rows(released_course.gradebook_path)
    for _ in range(2):
        released_course.grade()
        assert released_course.marked == []
        assert read_rows(released_course.gradebook_path) == [expected | {"row_id": "r1"}]


def test_gradebook_of_release_0_3_0_takes_the_next_assignment(released_course):
    released_course.submit("007", "007", 0, WEEK_2)
    released_course.grade()
    assert released_course.read_import(WEEK_1) == {"007": [95, 80]}
    assert released_course.read_import(WEEK_2) == {"007": [0]}


def test_store_of_a_later_release_is_refused(course):
    course.submit("a", "amy")
    course.grade()
    (course.output_directory / "marks.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        course.grade()


@pytest.mark.parametrize("options", [{"timeout": 0}, {"timeout": float("nan")}, {"seed": -1}], ids=str)
def test_invalid_option_is_refused(course, options):
    course.submit("a", "amy")
    with pytest.raises(InputError, match="must be"):
        course.grade(**options)


@pytest.mark.parametrize(
    ("name", "message"),
    [("submissions/a.ipynb/book.csv", "Cannot write"), ("book", "ends in .csv"), ("own.csv", "exists")],
)
def test_unusable_gradebook_path_is_refused_before_marking(course, tmp_path, name, message):
    course.submit("a", "amy")
    (tmp_path / "own.csv").write_text("the teacher's own marks")
    with pytest.raises(InputError, match=message):
        grade_submissions(course.directory, tmp_path / name)
    assert course.marked == []
    assert (tmp_path / "own.csv").read_text() == "the teacher's own marks"


def test_directory_without_notebooks_is_refused(course):
    with pytest.raises(InputError, match="holds .ipynb files"):
        course.grade()


def test_command_prints_what_is_left_to_do(course, capsys):
    course.submit("a", "")
    assert main(["grade", str(course.directory), "--out", str(course.gradebook_path)]) == 0
    assert "a.ipynb: Not imported. Type its id" in capsys.readouterr().out


def test_command_refuses_a_course_without_answers(tmp_path, capsys):
    assert main(["grade", str(tmp_path), "--course", str(tmp_path)]) == 2
    assert "--course" in capsys.readouterr().err

from pathlib import Path

import pytest

from helpers.annotations import discover_with_unlisted_class, edit_names, read_csv, write_answers
from helpers.runs import get_predicted_names
from sncd_nb import load
from sncd_nb.cli import main

REX_ANSWERS = {f"white/{index}.png": "Rex" for index in range(3)}


@pytest.fixture
def run_answer(synthetic_dataset, capsys):
    """Runs `sncd answer run ...`, and returns all that it prints."""
    discover_with_unlisted_class(synthetic_dataset)

    def run(*arguments, expected_status=0):
        assert main(["answer", "run", *arguments]) == expected_status
        return "".join(capsys.readouterr())

    return run


def test_answer_lists_the_changes_and_reverts_them(run_answer):
    output = run_answer(write_answers("a.csv", REX_ANSWERS))
    assert "Took 3 new answer(s), which changed the names of 9 other image(s)." in output
    assert "white/9.png: (no name) -> Rex" in output
    assert "Gave 9 image(s) their old names back" in run_answer("--revert-changes")
    assert get_predicted_names(load("run"))["white/9.png"] == ""


def test_several_files_are_one_transaction(run_answer):
    run_answer(write_answers("a.csv", REX_ANSWERS), write_answers("b.csv", {"red/0.png": "blue"}))
    run_answer("--undo")
    assert load("run").corrections == {}
    run_answer("--redo")
    assert len(load("run").corrections) == 4


def test_rename_updates_the_report(run_answer):
    assert "Renamed the class 'red' to 'Vermilion'" in run_answer("--rename", "red", "Vermilion")
    assert "Vermilion" in Path("run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--undo"], "nothing to undo"),
        (["--redo"], "nothing to redo"),
        (["a.csv", "--undo"], "Give either files"),
        (["--revert-changes"], "nothing to revert"),
        (["--spot-check", "0"], ">= 1"),
    ],
)
def test_impossible_action_is_an_input_error(run_answer, arguments, message):
    assert message in run_answer(*arguments, expected_status=2)


def test_estimate_is_unverified_until_spot_checks_are_answered(run_answer):
    assert "unverified" in run_answer("--spot-check", "20")
    paths = [row[0] for row in read_csv("run/spot_checks.csv")[1:]]
    edit_names("run/spot_checks.csv", {path: path.split("/")[0] for path in paths})
    output = run_answer()
    assert "95% interval" in output
    assert "predicted as (no name) were white" in output
    assert "unverified" not in output
    assert "Only spot checks have the name 'white'" in output


def test_typo_is_printed_once(run_answer):
    assert run_answer(write_answers("a.csv", {"red/0.png": "gren"})).count("Did you mean 'green'") == 1


def test_review_updates_the_report_when_the_server_ends(run_answer, monkeypatch):
    def answer_elsewhere(get_snapshot, *_):
        load("run").answer({"red/0.png": "Vermilion"})
        get_snapshot()

    monkeypatch.setattr("sncd_nb.review.server.serve", answer_elsewhere)
    assert main(["review", "run", "--no-browser"]) == 0
    assert "Vermilion" in Path("run/report.html").read_text(encoding="utf-8")


def test_undo_and_redo_say_what_they_apply_to(run_answer):
    run_answer(write_answers("a.csv", REX_ANSWERS))
    run_answer("--rename", "red", "crimson")
    assert "Undid the rename of 'red' to 'crimson'." in run_answer("--undo")
    assert "Undid 3 answer(s), such as that for white/0.png." in run_answer("--undo")
    assert "Restored 3 answer(s)" in run_answer("--redo")


def test_rename_to_an_existing_class_is_reported_as_a_merge(run_answer):
    assert "Merged the class 'red' into 'Blue'" in run_answer("--rename", "red", "Blue")


def test_answers_that_repeat_predictions_are_counted(run_answer):
    answers = {"red/0.png": "red", "red/1.png": "red", "red/2.png": "blue"}
    assert "2 answer(s) repeat the predicted name" in run_answer(write_answers("a.csv", answers))

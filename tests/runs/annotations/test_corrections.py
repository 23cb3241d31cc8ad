import shutil

import pytest

from helpers.annotations import edit_names, read_csv, write_answers
from helpers.runs import snapshot_directory
from sncd_nb import InputError, discover, load


def test_filled_in_questions_file_is_a_corrections_file(run_discover):
    run_discover()
    path = read_csv("run/questions.csv")[1][0]
    edit_names(shutil.copy("run/questions.csv", "filled.csv"), {path: "navy"})
    assert run_discover(corrections="filled.csv").corrections == {path: "navy"}


def test_second_round_keeps_the_first(run_discover):
    run_discover(corrections=write_answers("corrections.csv", {"red/0.png": "blue", "red/1.png": "green"}))
    write_answers("corrections.csv", {"red/1.png": "red", "blue/0.png": "none of these"})
    expected = {"blue/0.png": "", "red/0.png": "blue", "red/1.png": "red"}
    assert run_discover(corrections="corrections.csv").corrections == expected


@pytest.mark.parametrize("as_file", [True, False])
def test_repeated_command_undoes_no_later_answer(synthetic_dataset, as_file):
    answers = {"red/0.png": "blue"}
    options = synthetic_dataset.options | {"corrections": write_answers("a.csv", answers) if as_file else answers}
    discover(**options).answer({"red/0.png": "green"})
    files = snapshot_directory("run")
    with pytest.warns(UserWarning, match="repeats 1 answer"):
        assert discover(**options).corrections == {"red/0.png": "green"}
    assert snapshot_directory("run") == files


def test_later_source_in_a_list_wins(synthetic_dataset):
    sources = [{"red/0.png": "blue", "red/1.png": "blue"}, write_answers("other.csv", {"red/1.png": "green"})]
    result = discover(**synthetic_dataset.options, corrections=sources)
    assert result.corrections == {"red/0.png": "blue", "red/1.png": "green"}


def test_table_of_another_run_brings_all_its_annotations(run_discover):
    run_discover().answer({"red/3.png": "blue"}).rename("blue", "azure")
    edit_names("run/predictions.csv", {"green/0.png": "red"})
    run_discover(corrections="run/predictions.csv", out="second")
    load("second").answer({"green/0.png": "green"})
    result = run_discover(corrections="run/predictions.csv", out="second")
    assert result.corrections == {"green/0.png": "green", "red/3.png": "azure"}


def test_unedited_table_of_another_run_is_refused(run_discover):
    run_discover()
    with pytest.raises(InputError, match="No name in .* has been changed"):
        run_discover(corrections="run/predictions.csv", out="second")


def test_edited_copy_of_predictions_gives_its_edits_to_a_new_run(run_discover):
    run_discover()
    edit_names(shutil.copy("run/predictions.csv", "copy.csv"), {"red/3.png": "blue"})
    assert run_discover(corrections="copy.csv", out="second").corrections == {"red/3.png": "blue"}


@pytest.mark.parametrize("keep_revision", [True, False])
def test_copy_of_predictions_without_recognizable_edits_is_refused(run_discover, keep_revision):
    run_discover()
    edit_names(shutil.copy("run/predictions.csv", "copy.csv"), {}, keep_revision)
    with pytest.raises(InputError, match="Cannot tell which rows"):
        run_discover(corrections="copy.csv", out="second")


def test_selected_rows_of_a_dataframe_are_answers_and_the_whole_is_refused(synthetic_dataset):
    table = discover(**synthetic_dataset.options | {"out": None}).predictions
    with pytest.raises(InputError, match="cover every image"):
        discover(**synthetic_dataset.options, corrections=table)
    assert discover(**synthetic_dataset.options, corrections=table[:1]).corrections == {"blue/0.png": "blue"}

import time
from itertools import permutations

import pytest

from helpers.annotations import create_edit_id, write_download
from helpers.runs import get_predicted_names
from sncd_nb import InputError, discover


@pytest.fixture
def result(synthetic_dataset):
    return discover(**synthetic_dataset.options)


@pytest.mark.filterwarnings("ignore:.*repeats")
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_last_edit_wins_in_any_order_of_import(result, order):
    names = ["green", "blue", "green"]
    for index, name in enumerate(names):
        write_download(f"corrections ({index}).csv", [("red/0.png", name, result.revision, create_edit_id(index + 5))])
    for index in order:
        result.answer(f"corrections ({index}).csv")
    assert result.corrections == {"red/0.png": "green"}


def test_later_answer_in_the_run_stands(result):
    write_download("corrections.csv", [("red/0.png", "blue", result.revision, create_edit_id(5))])
    result.answer({"red/0.png": "green"})
    with pytest.warns(UserWarning, match="repeats 1 answer"):
        assert result.answer("corrections.csv").corrections == {"red/0.png": "green"}


def test_edit_replaces_an_answer_that_its_report_showed_despite_a_slow_clock(result):
    result.answer({"red/0.png": "green"})
    write_download("corrections.csv", [("red/0.png", "blue", result.revision, create_edit_id(5))])
    assert result.answer("corrections.csv").corrections == {"red/0.png": "blue"}


def test_undone_edit_stays_undone_in_a_later_download(result):
    first_row = ("red/0.png", "blue", result.revision, create_edit_id(5))
    second_row = ("red/1.png", "blue", result.revision, create_edit_id(6))
    result.answer(write_download("corrections.csv", [first_row])).undo()
    assert result.get_snapshot().imported_edits == [create_edit_id(5)]
    with pytest.warns(UserWarning, match="undone later"):
        result.answer(write_download("corrections.csv", [first_row, second_row]))
    assert result.corrections == {"red/1.png": "blue"}


def test_same_file_is_imported_again_after_undo(result):
    write_download("corrections.csv", [("red/0.png", "blue", result.revision, create_edit_id(5))])
    assert result.answer("corrections.csv").undo().answer("corrections.csv").corrections == {"red/0.png": "blue"}


def test_undo_in_the_browser_withdraws_an_imported_answer(result):
    revision = result.revision
    result.answer(write_download("first.csv", [("red/0.png", "blue", revision, create_edit_id(5))]))
    result.answer(write_download("second.csv", [("red/0.png", "", revision, create_edit_id(time.time_ns() // 10**6))]))
    assert result.corrections == {}


def test_rename_and_answers_apply_in_the_order_of_editing(result):
    rows = [
        ("blue/0.png", "red", result.revision, create_edit_id(5)),
        ("", "Crimson", result.revision, create_edit_id(6), "red"),
        ("green/0.png", "red", result.revision, create_edit_id(7)),
    ]
    result.answer(write_download("corrections.csv", rows))
    assert result.corrections == {"blue/0.png": "Crimson", "green/0.png": "red"}
    assert get_predicted_names(result)["red/0.png"] == "Crimson"


def test_earlier_rounds_count_only_for_another_run(result, synthetic_dataset):
    result.answer({"red/0.png": "blue"})
    write_download("corrections.csv", [("red/0.png", "blue", result.revision, "")])
    assert result.undo().answer("corrections.csv").corrections == {}
    other = discover(**synthetic_dataset.options | {"out": "other"}, corrections="corrections.csv")
    assert other.corrections == {"red/0.png": "blue"}


def test_damaged_edit_id_is_refused(result):
    with pytest.raises(InputError, match="Line 2 .* has the edit id"):
        result.answer(write_download("corrections.csv", [("red/0.png", "blue", result.revision, "1.7E+12")]))

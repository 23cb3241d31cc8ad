import shutil
from pathlib import Path

import pandas as pd
import pytest

from helpers.annotations import (
    discover_with_unlisted_class,
    edit_names,
    get_cluster,
    read_csv,
    write_answers,
    write_csv,
)
from helpers.runs import get_predicted_names
from helpers.synthetic import write_class_directories
from sncd_nb import InputError, discover, load
from sncd_nb.cli import main

REX_ANSWERS = {f"white/{index}.png": "Rex" for index in range(3)}


@pytest.fixture
def result(synthetic_dataset):
    return discover(**synthetic_dataset.options)


def replace_in_file(path, old, new):
    Path(path).write_bytes(Path(path).read_bytes().replace(old.encode(), new.encode()))


def test_tables_keep_released_columns_before_revision(result):
    assert read_csv("run/predictions.csv")[0] == ["path", "cluster", "name", "confidence", "revision"]
    assert read_csv("run/groups.csv")[0] == ["cluster", "name", "size", "confidence", "suggestions", "revision"]
    assert read_csv("run/questions.csv")[0] == ["path", "name", "revision"]
    assert read_csv("run/predictions.csv")[1][-1].startswith(result.revision)
    assert list(result.predictions.columns) == ["path", "cluster", "name", "confidence"]


@pytest.mark.parametrize("keep_revision", [True, False])
def test_emptied_cell_is_none_of_these(result, keep_revision):
    edit_names("run/predictions.csv", {"red/3.png": ""}, keep_revision)
    assert load("run").corrections == {"red/3.png": ""}


@pytest.mark.parametrize("keep_revision", [True, False])
@pytest.mark.parametrize("totals_row", [[], ["Total", "36", "", "35.2"], ["", "", "36", ""]])
def test_copy_with_cleared_cell_and_totals_gives_one_answer(result, keep_revision, totals_row):
    rows = read_csv(edit_names(shutil.copy("run/predictions.csv", "copy.csv"), {"red/3.png": "blue"}, keep_revision))
    rows[1][3] = ""
    assert result.answer(write_csv("copy.csv", [*rows, totals_row])).corrections == {"red/3.png": "blue"}


@pytest.mark.parametrize("columns", [[0, 2, 4], [0, 1, 2], [0, 2, 3]])
def test_copy_with_deleted_columns_gives_one_answer(result, columns):
    rows = read_csv(edit_names(shutil.copy("run/predictions.csv", "copy.csv"), {"red/3.png": "blue"}))
    write_csv("copy.csv", [[row[column] for column in columns] for row in rows])
    assert result.answer("copy.csv").corrections == {"red/3.png": "blue"}


def test_sorting_without_the_revision_column_gives_no_answers(result):
    header, *rows = read_csv("run/predictions.csv")
    write_csv("run/predictions.csv", [header, *([*row[:4], other[4]] for row, other in zip(rows[::-1], rows))])
    assert load("run").corrections == {}


def test_names_that_a_spreadsheet_rewrites_are_not_edits(result):
    result.rename("red", "007").rename("blue", "true")
    for table in ("run/predictions.csv", "run/groups.csv"):
        replace_in_file(table, ",007,", ",7,")
        replace_in_file(table, ",true,", ",TRUE,")
    assert load("run").revision == result.revision


@pytest.mark.parametrize("target", ["run/predictions.csv", "mine.csv"])
def test_stale_table_gives_only_its_edits(synthetic_dataset, target):
    result = discover_with_unlisted_class(synthetic_dataset)
    stale_path = shutil.copy("run/predictions.csv", "open.csv")
    result.answer(REX_ANSWERS)
    shutil.copy(edit_names(stale_path, {"red/3.png": "Blues"}), target)
    assert result.answer(target).corrections == REX_ANSWERS | {"red/3.png": "blue"}


def test_stale_table_without_revision_does_not_restore_earlier_predictions(synthetic_dataset):
    result = discover_with_unlisted_class(synthetic_dataset)
    stale_path = edit_names(shutil.copy("run/predictions.csv", "open.csv"), {"red/3.png": "blue"}, keep_revision=False)
    result.answer(REX_ANSWERS)
    with pytest.warns(UserWarning, match="are earlier predictions"):
        assert result.answer(stale_path).corrections == REX_ANSWERS | {"red/3.png": "blue"}


def test_stale_dataframe_gives_only_its_edits(synthetic_dataset):
    result = discover_with_unlisted_class(synthetic_dataset)
    table = result.predictions.copy()
    result.answer(REX_ANSWERS)
    table.loc[table.path == "red/3.png", "name"] = "blue"
    assert result.answer(table).corrections == REX_ANSWERS | {"red/3.png": "blue"}


def test_predictions_file_read_by_pandas_gives_only_its_edits(result):
    table = pd.read_csv("run/predictions.csv")
    table.loc[0, "name"] = "red"
    assert result.answer(table[:5]).corrections == {"blue/0.png": "red"}


def test_edited_predictions_attribute_is_one_transaction(result):
    result.predictions.loc[0, "name"] = "red"
    assert result.answer(result.predictions).corrections == {"blue/0.png": "red"}
    assert result.undo().corrections == {}


@pytest.mark.filterwarnings("ignore:.*answer")
@pytest.mark.parametrize("table", ["run/predictions.csv", "run/groups.csv"])
def test_open_spreadsheet_can_change_its_edit_back_and_forth(result, table):
    content = Path(table).read_bytes()
    for name in ("Rex", "red", "Rex"):
        Path(table).write_bytes(content.replace(b",red,", f",{name},".encode()))
        assert result.answer().corrections["red/0.png"] == name
    result.answer({f"red/{index}.png": "Max" for index in range(12)})
    Path(table).write_bytes(content.replace(b",red,", b",Rex,"))
    assert set(load("run").corrections.values()) == {"Max"}


def test_undone_edit_stays_undone_when_spreadsheet_saves_again(result):
    content = Path(edit_names("run/predictions.csv", {"red/3.png": "blue"})).read_bytes()
    result.answer().undo()
    Path("run/predictions.csv").write_bytes(content)
    with pytest.warns(UserWarning, match="changed or undone later"):
        assert load("run").corrections == {}


@pytest.mark.parametrize("table", ["run/predictions.csv", "run/groups.csv"])
@pytest.mark.parametrize("new_name", ["blue", "crimson", "reds", "Red"])
def test_replacing_a_name_in_a_table_changes_exactly_its_images(result, table, new_name):
    expected = {path: name.replace("red", new_name) for path, name in get_predicted_names(result).items()}
    replace_in_file(table, ",red,", f",{new_name},")
    assert get_predicted_names(result.answer()) == get_predicted_names(load("run")) == expected


def test_name_in_stale_table_follows_a_later_rename(result):
    stale_path = edit_names(shutil.copy("run/predictions.csv", "mine.csv"), {"blue/0.png": "red"})
    assert result.rename("red", "crimson").answer(stale_path).corrections == {"blue/0.png": "crimson"}


def test_groups_table_from_before_overwrite_renames_no_other_cluster(result, synthetic_dataset, capsys):
    content = Path("run/groups.csv").read_bytes()
    write_class_directories(synthetic_dataset.unlabeled_directory, {"cyan": 20, "red": 14})
    discover(**synthetic_dataset.options, overwrite=True)
    Path("run/groups.csv").write_bytes(content)
    assert main(["answer", "run"]) == 0
    assert "no new answers" in capsys.readouterr().out
    Path("run/groups.csv").write_bytes(content.replace(b",red,", b",Rex,"))
    assert main(["answer", "run"]) == 2
    assert "(Rex) has been redrawn" in capsys.readouterr().err
    assert b"Rex" in Path("run/groups.csv").read_bytes()


def test_copy_of_groups_table_is_imported(result):
    edit_names(shutil.copy("run/groups.csv", "mine.csv"), {str(get_cluster(result, "red/0.png")): "blue"})
    assert result.answer("mine.csv").corrections == {f"red/{index}.png": "blue" for index in range(12)}


def test_edit_in_stale_table_follows_the_image_not_the_path(result, synthetic_dataset):
    stale_path = edit_names(shutil.copy("run/predictions.csv", "mine.csv"), {"red/0.png": "Rex"})
    Path("new/red/0.png").rename("new/moved.png")
    shutil.copy("known/navy/0.png", "new/red/0.png")
    result = discover(**synthetic_dataset.options, overwrite=True)
    assert result.answer(stale_path).corrections == {"moved.png": "Rex"}


@pytest.mark.parametrize("path", ["corrections.csv", "run/questions.csv"])
def test_file_that_repeats_an_answer_does_not_undo_a_later_one(result, path):
    result.answer(write_answers(path, {"red/0.png": "blue"})).answer({"red/0.png": "green"})
    with pytest.warns(UserWarning, match="repeats 1 answer"):
        result.answer(write_answers(path, {"red/0.png": "blue", "red/1.png": "blue"}))
    assert load("run").corrections == {"red/0.png": "green", "red/1.png": "blue"}


def test_plain_files_apply_in_the_order_of_import(result):
    for number, name in enumerate(["blue", "green", "blue"]):
        result.answer(write_answers(f"corrections ({number}).csv", {"red/0.png": name}))
        assert result.corrections == {"red/0.png": name}


def test_correction_column_beside_the_names_is_imported(result):
    header, first_row, *rows = read_csv("run/predictions.csv")
    write_csv("run/predictions.csv", [[*header, "Correct name"], [*first_row, "green"], *rows])
    assert load("run").corrections == {"blue/0.png": "green"}


@pytest.mark.filterwarnings("ignore:.*name")
def test_similar_and_reserved_looking_names_are_stored_as_typed(result):
    answers = {"blue/0.png": "grade A", "green/0.png": "grade A-", "red/0.png": "NA", "red/1.png": "unsure"}
    result.answer(write_answers("grades.csv", answers))
    assert load("run").corrections == answers


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("table", ["run/predictions.csv", "run/groups.csv"])
def test_respelling_a_name_in_a_table_answers_no_image(result, table):
    content = Path(table).read_bytes().replace(b",red,", b",Reds,")
    for _ in range(2):  # an open spreadsheet is saved again
        Path(table).write_bytes(content)
        assert result.answer().corrections == {}
        assert get_predicted_names(result)["red/0.png"] == "Reds"


def test_export_metadata_gives_only_its_edited_labels(result):
    result.export("sorted")
    result.rename("green", "olive")
    rows = read_csv("sorted/metadata.csv")
    rows[1][rows[0].index("label")] = "red"
    assert result.answer(write_csv("sorted/metadata.csv", rows)).corrections == {"blue/0.png": "red"}


def test_output_of_predict_is_not_taken_for_answers_to_images_with_the_same_paths(result):
    Path("march/red").mkdir(parents=True)
    for index in range(12):
        shutil.copy(f"new/blue/{index}.png", f"march/red/{index}.png")
    assert main(["predict", "run", "march", "--out", "march.csv"]) == 0
    with pytest.raises(InputError, match="not a copy of this run's predictions"):
        result.answer("march.csv")
    assert load("run").corrections == {}


@pytest.mark.parametrize("table", ["other/predictions.csv", "other/questions.csv"])
def test_table_of_a_run_with_other_images_is_refused(result, synthetic_dataset, table):
    shutil.copy("known/navy/0.png", "new/red/0.png")
    discover(**synthetic_dataset.options | {"out": "other"})
    edit_names(table, {row[0]: "Rex" for row in read_csv(table)[1:3]})
    with pytest.raises(InputError, match="from a run with other images"):
        result.answer(table)

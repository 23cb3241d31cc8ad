"""No answer is lost to a kill, another process, a spreadsheet or `--overwrite`."""

import shutil
from pathlib import Path

import pytest

from helpers.annotations import (
    discover_with_unlisted_class,
    edit_names,
    kill_after_writes,
    read_csv,
    write_answers,
    write_csv,
)
from helpers.runs import get_predicted_names
from helpers.synthetic import create_swatch, write_class_directories
from sncd_nb import InputError, discover, load
from sncd_nb.io.images import ImageSet
from sncd_nb.runs import store
from sncd_nb.runs.export_rows import read_export_rows
from sncd_nb.runs.state import RunState

REX_ANSWERS = {f"white/{index}.png": "Rex" for index in range(3)}


@pytest.fixture
def result(synthetic_dataset):
    return discover(**synthetic_dataset.options)


@pytest.mark.parametrize("write_count", range(5))
def test_killed_answer_is_whole_or_absent(synthetic_dataset, write_count):
    result = discover_with_unlisted_class(synthetic_dataset)
    with kill_after_writes(write_count):
        result.answer(REX_ANSWERS)
    reopened = load("run")
    assert reopened.corrections == (REX_ANSWERS if write_count else {})
    assert (get_predicted_names(reopened)["white/9.png"] == "Rex") == (write_count > 0)


def test_two_open_results_see_each_others_answers(result):
    other = load("run")
    result.answer({"red/0.png": "blue"})
    other.answer({"red/1.png": "green"})
    result.answer({"red/2.png": None})
    assert other.get_snapshot().annotated.sum() == 3
    assert other.undo().corrections == {"red/0.png": "blue", "red/1.png": "green"}


def test_answer_after_overwrite_with_same_settings_is_stored(result, synthetic_dataset):
    discover(**synthetic_dataset.options, overwrite=True)
    result.answer({"red/0.png": "blue"})
    assert load("run").corrections == {"red/0.png": "blue"}


def test_answer_after_overwrite_with_other_settings_says_it_is_not_stored(result, synthetic_dataset):
    discover(**synthetic_dataset.options | {"names": "red,green"}, overwrite=True)
    with pytest.raises(InputError, match="was not stored"):
        result.answer({"red/0.png": "blue"})


def test_answer_after_the_run_has_moved_says_it_is_not_stored(result):
    Path("run").rename("moved")
    with pytest.raises(InputError, match="was not stored"):
        result.answer({"red/0.png": "blue"})
    assert not Path("run").exists()


def test_copy_of_a_run_has_only_its_own_answers(result):
    result.answer({"red/0.png": "blue"}).save("copy")
    result.answer({"red/1.png": "blue"})
    assert load("copy").undo().corrections == {}
    assert len(load("run").corrections) == 2


def test_overwrite_keeps_answers_renames_and_pending_edits(run_discover, synthetic_dataset):
    run_discover(corrections=write_answers("first.csv", {"green/0.png": "red"})).rename("blue", "azure")
    edit_names("run/predictions.csv", {"red/3.png": "azure"})
    write_class_directories(synthetic_dataset.unlabeled_directory / "more", {"cyan": 3})
    result = run_discover(overwrite=True, names="red,green,blue,cyan")
    assert result.corrections == {"green/0.png": "red", "red/3.png": "azure"}
    assert get_predicted_names(result)["blue/0.png"] == "azure"
    assert len(result.rows) == 39


def test_answer_follows_its_image_and_waits_while_it_is_absent(result, synthetic_dataset):
    result.answer({"red/0.png": "blue", "red/1.png": "green"})
    Path("new/red/0.png").rename("new/moved.png")
    Path("new/red/1.png").rename("away.png")
    create_swatch("red", 99).save("new/red/1.png")
    result = discover(**synthetic_dataset.options, overwrite=True)
    assert result.corrections == {"moved.png": "blue"}
    assert "1 answered image(s) are gone" in result.notes[-1]
    Path("away.png").rename("new/back.png")
    result = discover(**synthetic_dataset.options, overwrite=True)
    assert result.corrections == {"back.png": "green", "moved.png": "blue"}


def test_overwrite_without_the_answered_images_needs_consent(run_discover, synthetic_dataset):
    discover_with_unlisted_class(synthetic_dataset).answer(REX_ANSWERS)
    shutil.rmtree("new/white")
    with pytest.raises(InputError, match="would lose what they taught about Rex.*sncd add"):
        run_discover(overwrite=True)
    assert load("run").corrections == REX_ANSWERS
    assert "3 answered image(s) are gone" in run_discover(overwrite=True, allow_absent_answers=True).notes[-1]


def test_overwrite_redoes_a_run_with_emptied_result_file_and_keeps_user_files(result, synthetic_dataset):
    result.answer({"red/0.png": "blue"})
    edit_names("run/predictions.csv", {"red/1.png": "green"})
    Path("run/result.json").write_text("")
    Path("run/.tmp-notes").write_text("mine")
    result = discover(**synthetic_dataset.options, overwrite=True)
    assert result.corrections == {"red/0.png": "blue", "red/1.png": "green"}
    assert Path("run/.tmp-notes").read_text() == "mine"


@pytest.mark.parametrize(
    "file_name, message", [("predictions.csv", "may hold your edits"), ("answers.json", "damaged")]
)
def test_unreadable_file_is_never_overwritten(result, synthetic_dataset, file_name, message):
    Path("run", file_name).write_text('["my notes"]')
    with pytest.raises(InputError, match=message):
        discover(**synthetic_dataset.options, overwrite=True)
    with pytest.raises(InputError, match=message):
        result.answer({"red/0.png": "blue"})
    assert Path("run", file_name).read_text() == '["my notes"]'


def test_table_with_a_column_of_notes_is_backed_up(result):
    result.answer({"red/0.png": "red"})
    assert not Path("run/edited").exists()
    content = Path(
        write_csv("run/predictions.csv", [[*row, "mine"] for row in read_csv("run/predictions.csv")])
    ).read_bytes()
    with pytest.warns(UserWarning, match="without your other columns"):
        result.answer({"red/1.png": "red"})
    assert [path.read_bytes() for path in Path("run/edited").iterdir()] == [content]


def test_table_saved_during_a_transaction_keeps_its_edit(result, monkeypatch):
    format_tables = RunState.format_tables

    def save_spreadsheet_and_format(state):
        edit_names("run/predictions.csv", {"red/1.png": "navy"})
        return format_tables(state)

    with monkeypatch.context() as patch:
        patch.setattr(RunState, "format_tables", save_spreadsheet_and_format)
        result.answer({"red/0.png": "red"})
    assert load("run").corrections == {"red/0.png": "red", "red/1.png": "navy"}


def test_locked_table_does_not_block_answers(result, monkeypatch):
    def refuse_write(path, rows):
        raise InputError(f"Cannot write {path}.")

    edit_names("run/predictions.csv", {"red/0.png": "green"})
    monkeypatch.setattr(store, "write_table", refuse_write)
    with pytest.warns(UserWarning, match="answers are saved|repeats"):
        result.answer({"red/0.png": "blue"})
        assert load("run").corrections == {"red/0.png": "blue"}


def test_export_rows_have_pending_edits_and_renames(result):
    Path("run/groups.csv").write_bytes(Path("run/groups.csv").read_bytes().replace(b",red,", b",Rex,"))
    edit_names("run/predictions.csv", {"blue/0.png": "red"})
    rows = {row.path: (row.name, row.annotated) for row in read_export_rows(Path("run/predictions.csv"))}
    assert [rows["blue/0.png"], rows["blue/1.png"], rows["red/0.png"]] == [
        ("Rex", True),
        ("blue", False),
        ("Rex", True),
    ]


def test_report_is_updated_without_the_images_and_keeps_its_thumbnails(result, monkeypatch):
    thumbnail_count = Path("run/report.html").read_text(encoding="utf-8").count("data:image/jpeg")
    shutil.rmtree("new")
    monkeypatch.setattr(ImageSet, "open_image", None)
    load("run").answer({"red/0.png": "Tyrannosaurus"}).save()
    report = Path("run/report.html").read_text(encoding="utf-8")
    assert "Tyrannosaurus" in report
    assert report.count("data:image/jpeg") == thumbnail_count >= 36

"""Release 0.3.0 wrote tests/stored/answers-0.3.0, from the 24 swatches of `create_images`. Never regenerate it.

Its log has five entries, and each of its three tables has an edit that the release had not imported yet.
"""

import json
import shutil
from pathlib import Path

import pytest

from helpers.annotations import edit_names
from helpers.runs import snapshot_directory
from helpers.synthetic import create_swatch
from sncd_nb import discover, load

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
LOGGED_ANSWERS = {"0": "blue", "1": "", "12": "red", "13": "red", "18": "Rex", "19": "Rex"}
PENDING_ANSWERS = {"2": "navy", "14": "pink"} | {str(index): "lime" for index in range(6, 12)}


def create_images():
    return [create_swatch(name, index) for name in ("blue", "green", "red", "white") for index in range(6)]


@pytest.fixture
def run_directory(synthetic_dataset):
    return shutil.copytree(STORED_DIRECTORY / "answers-0.3.0", synthetic_dataset.run_directory)


def test_format_3_opens_with_logged_and_pending_answers_and_is_not_written(run_directory):
    files = snapshot_directory(run_directory)
    assert load(run_directory).corrections == LOGGED_ANSWERS | PENDING_ANSWERS
    assert snapshot_directory(run_directory) == files


def test_format_3_entries_are_undone_one_at_a_time(run_directory):
    result = load(run_directory).answer()
    assert result.undo().corrections == LOGGED_ANSWERS
    assert result.undo().undo().undo().corrections == {"0": "green", "1": "", "18": "Rex", "19": "Rex"}
    assert load(run_directory).redo().corrections["0"] == "blue"


def test_first_write_marks_the_run_as_the_current_format(run_directory):
    load(run_directory).answer({"3": "red"})
    assert json.loads((run_directory / "run.json").read_text())["sncd_format"] == 4
    assert load(run_directory).corrections == LOGGED_ANSWERS | PENDING_ANSWERS | {"3": "red"}


def test_format_3_answers_outlast_overwrite(run_directory):
    result = discover(None, create_images(), "red,green,blue", run_directory, overwrite=True)
    assert result.corrections == LOGGED_ANSWERS | PENDING_ANSWERS
    assert result.rows[23].name == "Rex"


def test_format_3_run_takes_more_images(run_directory):
    load(run_directory).add([create_swatch("white", 50)])
    assert load(run_directory).rows[-1].name == "Rex"


def test_browser_storage_keeps_the_keys_of_the_release(run_directory):
    snapshot = load(run_directory).get_snapshot()
    assert (snapshot.run_id, snapshot.images_hash) == ("504c94fbb573aa32", "fe4f4421cf32668f")


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("format_name", ["format-1", "format-2"])
def test_corrections_in_result_json_and_pending_edits_carry_over(synthetic_dataset, format_name, is_saved):
    run_directory = shutil.copytree(STORED_DIRECTORY / format_name / "frozen", synthetic_dataset.run_directory)
    stored = json.loads((run_directory / "result.json").read_text()) | {"corrections": {"0": "dress"}}
    (run_directory / "result.json").write_text(json.dumps(stored))
    edit_names(run_directory / "predictions.csv", {"1": "tshirt"})
    if is_saved:
        load(run_directory).save()
    assert load(run_directory).corrections == {"0": "dress", "1": "tshirt"}
    result = discover(None, create_images(), "red,green,blue", run_directory, overwrite=True)
    assert result.corrections == {"0": "dress", "1": "tshirt"}

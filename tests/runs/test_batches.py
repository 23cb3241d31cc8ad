import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers.annotations import discover_with_unlisted_class, edit_names, kill_after_writes
from helpers.runs import get_predicted_names, is_all_correct
from helpers.synthetic import create_swatch
from sncd_nb import InputError, discover, load
from sncd_nb.cli import main


@pytest.fixture
def result(synthetic_dataset):
    return discover(**synthetic_dataset.options)


def write_batch(directory, counts, first_file_number=50, first_seed=50):
    for name, count in counts.items():
        Path(directory, name).mkdir(parents=True, exist_ok=True)
        for offset in range(count):
            create_swatch(name, first_seed + offset).save(Path(directory, name, f"{first_file_number + offset}.png"))
    return directory


def test_added_images_are_named_by_earlier_answers_without_the_earlier_files(synthetic_dataset):
    discover_with_unlisted_class(synthetic_dataset).answer({f"white/{index}.png": "Rex" for index in range(3)})
    shutil.rmtree("new")
    shutil.rmtree("known")
    assert main(["add", "run", write_batch("march", {"white": 4, "red": 4})]) == 0
    result = load("run")
    names = get_predicted_names(result)
    assert (len(names), names["white/50.png"], names["red/50.png"]) == (56, "Rex", "red")
    assert result.answer({"red/50.png": "blue"}).corrections["red/50.png"] == "blue"
    assert not any("novel" in note for note in result.notes)


def test_colliding_paths_get_the_directory_name_as_prefix(result):
    result.add(write_batch("march", {"red": 2}, first_file_number=11))
    result.add(write_batch("other/march", {"red": 1}, first_file_number=11, first_seed=70))
    assert [row.path for row in result.rows[36:]] == ["march/red/11.png", "march/red/12.png", "march (2)/red/11.png"]
    assert np.array_equal(load("run").load_image(38, 16), create_swatch("red", 70))


def test_adding_a_directory_again_adds_only_its_new_files(result):
    result.add(write_batch("march", {"red": 2}, first_file_number=0))
    with pytest.warns(UserWarning, match="Nothing is added"):
        result.add("march")
    result.add(write_batch("march", {"blue": 1}))
    assert [row.path for row in result.rows[36:]] == ["march/red/0.png", "march/red/1.png", "march/blue/50.png"]


def test_images_in_memory_are_added_and_exported(synthetic_dataset):
    images = [create_swatch(name, index) for name in ("red", "blue") for index in range(6)]
    result = discover(unlabeled=images, names="red,blue").add([create_swatch("blue", 50)])
    assert (result.rows[-1].path, result.rows[-1].name) == ("batch 2/0", "blue")
    assert result.export("sorted") == 13


def test_batch_with_unseen_class_gets_a_note(result):
    assert any("look novel" in note for note in result.add(write_batch("march", {"white": 8, "red": 4})).notes)
    assert any("look novel" in note for note in load("run").notes)


def test_export_covers_every_batch_that_still_exists(result):
    result.add(write_batch("march", {"red": 2}))
    assert load("run").export("all") == 38
    shutil.rmtree("new")
    with pytest.warns(UserWarning, match="36 image.* are not exported"):
        assert load("run").export("rest") == 2


def test_open_result_follows_an_add_by_another_process(result):
    load("run").add(write_batch("march", {"red": 2}))
    assert result.answer({"red/50.png": "blue"}).corrections == {"red/50.png": "blue"}


@pytest.mark.filterwarnings("ignore:.*Nothing is added")
@pytest.mark.parametrize("write_count", [0, 2, 3, 4, 7])
def test_killed_add_is_whole_or_absent_and_can_be_repeated(result, write_count):
    result.answer({"red/0.png": "red"})
    write_batch("march", {"red": 2, "blue": 2})
    result.predict("march")  # fills the embedding cache, so that only the run's writes are counted
    with kill_after_writes(write_count):
        result.add("march")
    assert len(load("run").answer({"red/1.png": "red"}).rows) in (36, 40)
    assert main(["add", "run", "march"]) == 0
    reopened = load("run")
    assert (len(reopened.rows), len(reopened.corrections)) == (40, 2)
    assert is_all_correct(reopened)


def test_original_command_reopens_the_run_and_takes_corrections_for_added_images(result, synthetic_dataset):
    result.add(write_batch("march", {"red": 2}))
    assert discover(**synthetic_dataset.options, corrections={"red/50.png": "blue"}).corrections == {
        "red/50.png": "blue"
    }


def test_table_from_before_an_add_is_imported(result):
    stale_path = edit_names(shutil.copy("run/predictions.csv", "mine.csv"), {"red/3.png": "blue"})
    result.add(write_batch("march", {"red": 2}))
    assert load("run").answer(stale_path).corrections == {"red/3.png": "blue"}


def test_paths_without_their_batch_prefix_are_refused(result):
    result.add(write_batch("march", {"red": 2}, first_file_number=11))
    with pytest.raises(InputError, match=r"both red/11\.png and march/red/11\.png"):
        result.answer({"red/11.png": "blue", "red/12.png": "blue"})


def test_adding_a_moved_batch_stores_its_location(result, capsys):
    result.add(write_batch("march", {"red": 2}))
    shutil.move("march", "archive")
    assert main(["add", "run", "archive"]) == 0
    assert "new location of 2 earlier image(s)" in capsys.readouterr().out
    assert load("run").export("all") == 38


def test_images_option_stores_the_location(result):
    shutil.move("new", "moved")
    assert main(["answer", "run", "--images", "moved"]) == 0
    assert load("run").export("all") == 36


def test_other_images_with_the_same_paths_are_no_new_location(result):
    write_batch("march", {"red": 12, "green": 12, "blue": 12}, first_file_number=0)
    load("run", images="march").save()
    assert load("run").state.record.batches[0].source == Path("new").resolve()


def test_export_leaves_out_deleted_images(result):
    Path("new/red/0.png").unlink()
    with pytest.warns(UserWarning, match=r"1 image\(s\), such as red/0\.png, are not exported"):
        assert load("run").export("rest") == 35


def test_export_covers_a_directory_that_was_reused_for_the_next_batch(result):
    result.add(write_batch("new", {"red": 2}, first_file_number=0))
    with pytest.warns(UserWarning, match=r"2 image\(s\), such as red/0\.png, are not exported"):
        assert result.export("rest") == 36

import json
from pathlib import Path

import pytest

from helpers.annotations import discover_with_unlisted_class, edit_names, get_cluster, read_csv, write_answers
from helpers.runs import get_predicted_names, is_all_correct
from helpers.synthetic import create_swatch
from sncd_nb import InputError, discover, evaluate, load
from sncd_nb.io.predictions import read_predictions
from sncd_nb.review.snapshot import EditAction, ReviewEdit

REX_ANSWERS = {f"white/{index}.png": "Rex" for index in range(3)}


@pytest.fixture
def result(synthetic_dataset):
    return discover(**synthetic_dataset.options)


def test_questions_are_those_of_the_file(result):
    paths = [row[0] for row in read_csv("run/questions.csv")[1:]]
    assert len(set(paths)) == len(paths) == 20
    assert result.questions(3).path.tolist() == paths[:3]


def test_answered_images_are_never_asked_again(result):
    table = result.questions(5)
    result.answer(table.assign(name=table.path.str.split("/").str[0]))
    remaining_paths = set(result.questions(100).path)
    assert len(remaining_paths) == 31
    assert remaining_paths.isdisjoint(table.path)
    assert {row[0] for row in read_csv("run/questions.csv")}.isdisjoint(table.path)


@pytest.mark.parametrize("count", [-1, 2.5, "3"])
def test_invalid_question_count_is_refused(result, count):
    with pytest.raises(InputError, match="n must be an integer >= 0"):
        result.questions(count)


@pytest.mark.parametrize("name, stored_name", [(" BLUE", "blue"), ("navy", "navy"), ("Rex", "Rex"), (None, "")])
def test_answer_changes_its_image_without_running_an_encoder(result, synthetic_dataset, name, stored_name):
    expected = get_predicted_names(result) | {"red/3.png": stored_name}
    synthetic_dataset.encoder_calls.clear()
    assert result.answer({"red/3.png": name}) is result
    assert get_predicted_names(result) == get_predicted_names(load("run")) == expected
    assert read_predictions("run/predictions.csv") == result.rows
    assert not synthetic_dataset.encoder_calls


def test_two_corrections_leave_correct_names_alone(result):
    answers = {"red/3.png": "blue", "red/7.png": "blue"}
    expected = get_predicted_names(result) | answers
    assert get_predicted_names(result.answer(answers)) == expected


def test_few_answers_teach_an_unlisted_name(synthetic_dataset):
    result = discover_with_unlisted_class(synthetic_dataset).answer(REX_ANSWERS)
    result.save("copy")
    for reopened in (result, load("run"), load("copy")):
        assert reopened.predict(create_swatch("white", 77)).name[0] == "Rex"
    assert result.export("sorted") == 48
    assert len(list(Path("sorted/Rex").iterdir())) == 12


def test_invalid_answer_stores_nothing(result):
    with pytest.raises(InputError, match="nowhere.png is not among the unlabeled ones"):
        result.answer({"red/0.png": "blue", "nowhere.png": "red"})
    with pytest.raises(InputError, match="no group 99"):
        result.answer(groups={99: "blue"})
    with pytest.raises(InputError, match="'...'"):
        result.apply_edit(ReviewEdit(EditAction.NAME, ["red/0.png"], "..."))
    assert is_all_correct(load("run"))
    assert not Path("run/answers.json").exists()


@pytest.mark.parametrize("name", ["NA", "unsure", "?", "none", "skip"])
def test_page_stores_a_name_literally(result, name):
    result.apply_edit(ReviewEdit(EditAction.NAME, ["red/0.png"], name))
    assert load("run").corrections == {"red/0.png": name}


def test_near_miss_of_a_listed_name_warns(result):
    with pytest.warns(UserWarning, match="Did you mean 'green'"):
        result.answer({"red/0.png": "gren"})


@pytest.mark.parametrize("new_name", ["footwear", "reds", "Red", "blue"])
def test_rename_relabels_exactly_one_class(result, new_name):
    result.answer({"green/0.png": "red"})
    expected = [row._replace(name=new_name) if row.name == "red" else row for row in result.rows]
    assert result.rename("red", new_name).rows == load("run").rows == expected
    assert result.corrections == {"green/0.png": new_name}
    assert result.changes.empty
    assert result.predict(create_swatch("red", 77)).name[0] == new_name
    assert result.undo().changes.empty


def test_renamed_known_class_stays_known(result):
    result.rename("navy", "indigo")
    assert "indigo" in result.known
    assert result.predict("known/navy").name.tolist() == ["indigo"] * 4


@pytest.mark.parametrize("old_name, new_name", [("purple", "x"), ("red", ""), ("red", "none of these"), (None, "x")])
def test_invalid_rename_is_refused(result, old_name, new_name):
    with pytest.raises(InputError, match="There is no class|must be a class name"):
        result.rename(old_name, new_name)


@pytest.mark.parametrize("new_name", ["footwear", "reds", "Red", "blue"])
def test_naming_a_cluster_changes_exactly_its_images(result, new_name):
    expected = {path: name.replace("red", new_name) for path, name in get_predicted_names(result).items()}
    assert get_predicted_names(result.answer(groups={get_cluster(result, "red/0.png"): new_name})) == expected
    assert len(result.corrections) == 12
    assert result.predict(create_swatch("red", 77)).name[0] == new_name


def test_undo_takes_back_answers_and_groups_together(result):
    rows = result.rows
    result.answer(write_answers("a.csv", {"blue/0.png": "green"}), groups={get_cluster(result, "red/0.png"): "Rex"})
    answered_rows = result.rows
    assert result.undo().rows == rows
    assert load("run").redo().rows == answered_rows


def test_undo_keeps_pending_table_edits(result):
    result.answer({"red/0.png": "blue"})
    edit_names("run/predictions.csv", {"green/0.png": "red"})
    assert result.undo().corrections == {"green/0.png": "red"}
    assert result.redo().corrections == {"green/0.png": "red", "red/0.png": "blue"}


def test_undo_without_a_transaction_warns(result):
    with pytest.warns(UserWarning, match="nothing to undo"):
        result.undo()


def test_result_without_a_directory_has_undo_and_saves_its_log(synthetic_dataset):
    result = discover(**synthetic_dataset.options | {"out": None})
    result.answer({"red/0.png": "blue"}).answer({"red/1.png": "blue"}).undo().save("saved")
    assert result.redo().corrections == load("saved").corrections == {"red/0.png": "blue", "red/1.png": "blue"}


def test_changes_list_the_other_images_that_moved(synthetic_dataset):
    result = discover_with_unlisted_class(synthetic_dataset)
    old_names = get_predicted_names(result)
    result.answer(REX_ANSWERS)
    expected = sorted([f"white/{index}.png", old_names[f"white/{index}.png"], "Rex"] for index in range(3, 12))
    assert result.changes.to_numpy().tolist() == load("run").changes.to_numpy().tolist() == expected


def test_revert_changes_restores_predictions_without_making_them_answers(synthetic_dataset):
    result = discover_with_unlisted_class(synthetic_dataset)
    expected = get_predicted_names(result) | REX_ANSWERS
    result.answer(REX_ANSWERS).revert_changes()
    assert get_predicted_names(load("run")) == expected
    assert result.corrections == REX_ANSWERS
    assert get_predicted_names(result.undo())["white/9.png"] == "Rex"


def test_revert_changes_refuses_a_stale_revision(synthetic_dataset):
    result = discover_with_unlisted_class(synthetic_dataset).answer(REX_ANSWERS)
    load("run").answer({"red/0.png": "blue"})
    with pytest.raises(InputError, match="the run has changed since"):
        result.revert_changes()


def test_clusters_merge_and_split(result):
    paths = [row.path for row in result.rows if not row.path.startswith("green")]
    snapshot = result.apply_edit(ReviewEdit(EditAction.MERGE, paths, "red"))
    assert sorted(summary.size for summary in snapshot.cluster_summaries) == [12, 24]
    result.apply_edit(ReviewEdit(EditAction.SPLIT, paths))
    assert get_cluster(result, "red/0.png") != get_cluster(result, "blue/0.png")
    assert load("run").rows == result.rows


def test_snapshot_lists_merged_classes_once(result):
    snapshot = result.rename("red", "maroon").get_snapshot()
    top_names = [snapshot.class_names[index] for index in snapshot.top_classes[-1] if index >= 0]
    assert top_names[0] == "maroon"
    assert len(set(top_names)) == len(top_names)


def test_paper_run_is_not_editable(synthetic_dataset):
    result = discover(**synthetic_dataset.options | synthetic_dataset.paper_options)
    assert not Path("run/questions.csv").exists()
    assert not result.get_snapshot().editable
    with pytest.raises(InputError, match="Only the frozen recipe"):
        result.answer({"red/0.png": "blue"})
    with pytest.raises(InputError, match="Only the frozen recipe"):
        result.add("known")


def test_pending_edits_count_in_save_and_export(result):
    edit_names("run/predictions.csv", {"red/3.png": "blue"})
    result.predictions.loc[result.predictions.path == "green/0.png", "name"] = "red"
    result.save("copy")
    result.export("sorted", min_confidence=1)
    assert load("copy").corrections == load("run").corrections == {"green/0.png": "red", "red/3.png": "blue"}
    assert Path("sorted/blue/red_3.png").exists()
    assert Path("sorted/red/green_0.png").exists()


def test_evaluate_matches_no_cluster_to_a_renamed_known_class(result):
    result.rename("navy", "indigo")
    truth = {row.path: row.name.replace("blue", "indigo") for row in result.rows}
    assert evaluate(result, truth)["clustering"] == evaluate("run/predictions.csv", truth)["clustering"] == 2 / 3


def test_notebook_display_shows_the_images(result):
    assert "<img" in result._repr_html_()


def test_path_may_start_with_the_image_directory_but_no_other(result, synthetic_dataset):
    with pytest.raises(InputError, match="last_year/red/0.png is not among"):
        result.answer({"last_year/red/0.png": "green"})
    assert result.answer({synthetic_dataset.unlabeled_directory / "red/0.png": "green"}).corrections == {
        "red/0.png": "green"
    }


def test_placeholders_are_no_answers_and_no_truth(result):
    write_answers("run/questions.csv", {"red/1.png": "?"})
    with pytest.warns(UserWarning, match="give no label"):
        assert result.answer({"red/1.png": "n/a", "red/2.png": "None"}).corrections == {"red/2.png": ""}
        assert evaluate(result, {"red/0.png": "red", "red/1.png": "#N/A", "red/2.png": "none"})["naming"] == 1


def test_rename_and_spot_check_keep_predictions_that_another_engine_stored(synthetic_dataset):
    discover(**synthetic_dataset.options)
    record = json.loads(Path("run/result.json").read_text(encoding="utf-8"))
    record["rows"][0][2:] = ["red", 0.4]
    Path("run/result.json").write_text(json.dumps(record), encoding="utf-8")
    result = load("run").rename("red", "crimson")
    result.spot_check(5)
    assert result.rows[0][2:] == ("crimson", 0.4)
    assert result.changes.empty

from pathlib import Path

import pytest

from helpers.annotations import discover_with_unlisted_class, edit_names, get_cluster, read_csv
from helpers.runs import get_predicted_names
from helpers.synthetic import create_swatch
from sncd_nb import discover, load


@pytest.fixture
def result(synthetic_dataset):
    return discover_with_unlisted_class(synthetic_dataset)


def get_true_name(path):
    return path.split("/")[0].replace("white", "Rex")


def answer_correctly(result, paths):
    return result.answer({path: get_true_name(path) for path in paths})


def compute_accuracy(result):
    return sum(row.name == get_true_name(row.path) for row in result.rows) / len(result.rows)


def test_interval_is_none_until_a_check_is_answered(result):
    assert answer_correctly(result, ["red/0.png"]).accuracy_interval is None
    result.spot_check(10)
    assert result.accuracy_interval is None


def test_sample_is_the_same_until_it_is_answered(result):
    paths = result.spot_check(10).path.tolist()
    assert load("run").spot_check(12).path.tolist()[:10] == paths
    assert answer_correctly(result, paths[:4]).spot_check(6).path.tolist() == paths[4:]


def test_sample_has_no_answered_image_and_no_question_is_in_it(result):
    answer_correctly(result, ["red/0.png"])
    paths = set(result.spot_check(40).path)
    assert "red/0.png" not in paths
    assert len(set(result.questions(100).path) - paths) == len(result.questions(100)) == 7


def test_interval_holds_the_accuracy_and_checks_move_no_other_name(result):
    answer_correctly(result, result.spot_check(24).path)
    low, high = load("run").accuracy_interval
    assert result.changes.empty
    assert 0.5 < low <= compute_accuracy(result) <= high < 1


def test_skipped_checks_widen_the_interval(result):
    paths = result.spot_check(20).path.tolist()
    complete_low, complete_high = answer_correctly(result, paths).accuracy_interval
    low, high = answer_correctly(result.undo(), paths[10:]).accuracy_interval
    assert high - low > complete_high - complete_low + 0.1


def test_naming_a_cluster_answers_no_check(result):
    result.spot_check(20)
    assert result.answer(groups={get_cluster(result, "white/0.png"): "Rex"}).accuracy_interval is None


def test_new_round_after_learning_measures_the_improved_run(result):
    checked_paths = set(result.spot_check(16).path)
    first_low, _ = answer_correctly(result, checked_paths).accuracy_interval
    answer_correctly(result, sorted({f"white/{index}.png" for index in range(12)} - checked_paths)[:3])
    assert result.accuracy_interval[1] >= compute_accuracy(result) == 1
    assert answer_correctly(result, result.spot_check(16).path).accuracy_interval[0] > first_low + 0.05


def test_undo_skips_the_draw(result):
    answer_correctly(result, ["red/0.png"]).spot_check(5)
    assert result.undo().corrections == {}
    assert len(result.get_snapshot().spot_checks) == 5


def test_added_images_end_the_round(result):
    answer_correctly(result, result.spot_check(10).path)
    assert result.add([create_swatch("red", 50)]).accuracy_interval is None


def test_classes_and_confusion_count_the_checks(result):
    white_name = get_predicted_names(result)["white/0.png"]
    answer_correctly(result, result.spot_check(48).path).rename("red", "crimson")
    assert result.accuracy_interval == (1, 1)
    assert result.confusion.loc["Rex", white_name] == result.confusion.loc["crimson", "crimson"] == 12
    assert result.classes.set_index("name").loc["crimson"].tolist() == [12, 12, 1, 12, 12]


def test_checks_are_answered_in_their_table(synthetic_dataset):
    result = discover(**synthetic_dataset.options)
    assert not Path("run/spot_checks.csv").exists()
    paths = result.spot_check(10).path.tolist()
    assert [row[0] for row in read_csv("run/spot_checks.csv")[1:]] == paths
    edit_names("run/spot_checks.csv", {path: get_true_name(path) for path in paths})
    assert load("run").accuracy_interval[1] == 1

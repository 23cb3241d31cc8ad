import json
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from sncd_nb import InputError, evaluate
from sncd_nb.cli import main
from sncd_nb.io.predictions import Prediction, write_predictions


@pytest.fixture
def score_rows(tmp_path, monkeypatch, capsys):
    """Scores (cluster, name, true name) rows through both interfaces."""
    monkeypatch.chdir(tmp_path)

    def score(*rows):
        write_predictions("p.csv", [Prediction(f"{i}.png", *row[:2], 1) for i, row in enumerate(rows)])
        lines = (f"C:\\photos\\{i}.png;{row[2]}\n" for i, row in enumerate(rows))
        Path("truth.csv").write_text("File;Label\n" + "".join(lines))
        assert main(["evaluate", "p.csv", "--truth", "truth.csv", "--json"]) == 0
        metrics = evaluate("p.csv", "truth.csv")
        assert json.loads(capsys.readouterr().out) == metrics
        return metrics

    return score


def test_swapped_novel_names_cost_naming_but_not_clustering(score_rows):
    metrics = score_rows((3, "lynx", "Zebra"), (17, "zebra", "lynx"), (40, "maple tree", "Maple_Tree"))
    assert (metrics["naming"], metrics["clustering"], metrics["protocol"]) == (1 / 3, 1, "task-aware")


def test_swapped_known_names_cost_both(score_rows):
    metrics = score_rows((-1, "lion", "horse"), (-1, "horse", "lion"), (0, "lynx", "zebra"), (1, "zebra", "lynx"))
    assert (metrics["naming"], metrics["clustering"], metrics["protocol"]) == (0, 0.5, "task-agnostic")


def test_novel_cluster_is_never_matched_to_a_known_class(score_rows):
    assert score_rows((-1, "lion", "lion"), (0, "lynx", "lion"), (0, "lynx", "lion"))["clustering"] == 1 / 3


def test_clustering_accuracy_allows_unequal_cluster_and_class_counts(score_rows):
    assert score_rows((0, "a", "a"), (1, "b", "a"), (2, "c", "c"), (2, "c", "c"))["clustering"] == 0.75
    metrics = score_rows((0, "a", "a"), (0, "a", "b"), (0, "a", "b"), (0, "a", "c"))
    assert metrics["clustering"] == 0.5 and metrics["never_predicted"] == ["b", "c"]


def test_rows_without_truth_are_left_out_and_counted(score_rows):
    metrics = score_rows((0, "a", "a"), (0, "a", ""))
    assert metrics["naming"] == 1 and "1 of 2" in metrics["split"]


def test_no_name_is_a_wrong_name_in_a_cluster_like_any_other(score_rows):
    metrics = score_rows((0, "a", "a"), (1, "", "b"), (1, "", "b"), (2, "", "c"))
    assert (metrics["naming"], metrics["clustering"], metrics["unnamed"]) == (0.25, 1, 0.75)


def test_a_results_known_classes_are_never_matched_whatever_their_clusters():
    rows = [Prediction("0", 0, "lion", 1), Prediction("1", 1, "horse", 1), Prediction("2", 2, None, 1)]
    result = SimpleNamespace(predictions=pd.DataFrame(rows), known=["lion", "horse"])
    right = evaluate(result, ["lion", "horse", "lynx"])
    swapped = evaluate(result, ["horse", "lion", "lynx"])
    assert (right["clustering"], swapped["clustering"], right["protocol"]) == (1, 1 / 3, "task-agnostic")


@pytest.mark.parametrize("predictions, truth", [(pd.DataFrame([Prediction("0", 0, "a", 1)]), 5), (5, ["a"])])
def test_a_number_is_neither_truth_nor_predictions(predictions, truth):
    with pytest.raises(InputError, match="truth must be|Give predictions"):
        evaluate(predictions, truth)


def test_truth_table_is_aligned_by_path():
    predictions = pd.DataFrame([Prediction("a.png", 0, "lynx", 1), Prediction("b.png", 1, "zebra", 1)])
    truth = predictions[["path", "name"]][::-1]
    assert evaluate(predictions, truth)["naming"] == evaluate(predictions, truth.set_index("path").name)["naming"] == 1

import json
from itertools import permutations

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from sncd_nb.metrics import (
    Scores,
    clustering_accuracy,
    compute_metrics,
    count_matrix,
    evaluate_task_agnostic,
    evaluate_task_aware,
    match,
)

TRUE_LABELS = torch.arange(4).repeat(2)
KNOWN_COUNT = 2
PERFECT_SCORES = F.one_hot(TRUE_LABELS).float()

# (2, sample_count) tensors: true labels, then clusters
labelings = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30).map(
    lambda pairs: torch.tensor(pairs).T
)


def test_clustering_accuracy_matches_authors_code(shared_data):
    case = json.loads((shared_data / "reference.json").read_text())["clustering_accuracy"]
    accuracy = clustering_accuracy(truth=torch.tensor(case["truth"]), clusters=torch.tensor(case["clusters"]))
    assert accuracy == pytest.approx(case["expected"])


@given(labelings)
def test_clustering_accuracy_is_maximum_over_permutations(labeling):
    true_labels, clusters = labeling
    correct_counts = [int((torch.tensor(order)[clusters] == true_labels).sum()) for order in permutations(range(4))]
    assert clustering_accuracy(true_labels, clusters) == pytest.approx(max(correct_counts) / len(true_labels))


@given(labelings, st.permutations([3, 17, 40, -1]).map(torch.tensor))
def test_clustering_accuracy_accepts_arbitrary_ids(labeling, ids):
    true_labels, clusters = labeling
    assert clustering_accuracy(ids[true_labels], ids.flip(0)[clusters]) == clustering_accuracy(true_labels, clusters)


@pytest.mark.parametrize(
    ("clusters", "expected"), [([0, 1, 2, 2, 3, 4], 4 / 6), ([0, 0, 0, 0, 1, 1], 4 / 6), ([7] * 6, 2 / 6)]
)
def test_clustering_accuracy_accepts_any_cluster_count(clusters, expected):
    assert clustering_accuracy(torch.tensor([0, 0, 1, 1, 2, 2]), torch.tensor(clusters)) == pytest.approx(expected)


def test_count_matrix_has_one_row_per_cluster():
    counts = count_matrix(clusters=torch.tensor([0, 0, 1]), classes=torch.tensor([2, 2, 0]), n_clusters=2, n_classes=4)
    assert counts.tolist() == [[0, 0, 2, 0], [1, 0, 0, 0]]


def test_match_maps_rows_to_columns():
    assert match(gain=torch.eye(3)[[1, 2, 0]]).tolist() == [1, 2, 0]


def test_match_marks_unassigned_rows():
    assert match(torch.tensor([[10, 9], [1, 1], [8, 0]])).tolist() == [1, -1, 0]


@given(labelings)
def test_compute_metrics_treats_arrays_like_tensors(labeling):
    true_labels, clusters = labeling
    expected = compute_metrics(true_labels, clusters, clusters)
    assert compute_metrics(true_labels.numpy(), clusters.numpy(), clusters.numpy()) == expected


@pytest.mark.parametrize("labels", [[0], [0, 0, 0], [0, 1, 2], [0, 0, 1]])
def test_compute_metrics_scores_degenerate_perfect_clusterings_as_one(labels):
    labels = torch.tensor(labels)
    assert compute_metrics(labels, labels) == pytest.approx({"clustering": 1, "nmi": 1, "ari": 1})


def test_compute_metrics_weights_classes_equally_in_per_class_accuracy():
    true_labels = torch.tensor([0] * 9 + [1])
    predictions = torch.zeros(10, dtype=torch.long)
    expected = {"naming": 0.9, "naming_per_class": 0.5, "clustering": 0.9, "nmi": 0, "ari": 0}
    assert compute_metrics(true_labels, predictions, predictions) == pytest.approx(expected)


def test_task_agnostic_never_matches_known_classes():
    metrics = evaluate_task_agnostic(Scores(PERFECT_SCORES[:, [1, 0, 2, 3]], None), TRUE_LABELS, KNOWN_COUNT)
    assert metrics == {"clustering_labeled": 0, "clustering_unlabeled": 1, "clustering_all": 0.5}


def test_both_protocols_match_clusters_but_not_names():
    swapped = PERFECT_SCORES[:, [0, 1, 3, 2]]
    aware = evaluate_task_aware(Scores(swapped, swapped), TRUE_LABELS, KNOWN_COUNT)
    agnostic = evaluate_task_agnostic(Scores(swapped, swapped), TRUE_LABELS, KNOWN_COUNT)
    assert aware["clustering"] == agnostic["clustering_all"] == agnostic["naming_labeled"] == 1
    assert aware["naming"] == agnostic["naming_unlabeled"] == 0


def test_only_task_aware_ignores_known_class_scores():
    biased = PERFECT_SCORES + torch.tensor([2.0, 0, 0, 0])
    assert evaluate_task_aware(Scores(biased, biased), TRUE_LABELS, KNOWN_COUNT)["naming"] == 1
    assert evaluate_task_agnostic(Scores(biased, biased), TRUE_LABELS, KNOWN_COUNT)["clustering_unlabeled"] == 0


@pytest.mark.parametrize(("mask", "subset"), [(TRUE_LABELS < 2, "labeled"), (TRUE_LABELS >= 2, "unlabeled")])
def test_task_agnostic_omits_empty_subsets(mask, subset):
    metrics = evaluate_task_agnostic(Scores(PERFECT_SCORES[mask], None), TRUE_LABELS[mask], KNOWN_COUNT)
    assert metrics == {f"clustering_{subset}": 1, "clustering_all": 1}


def test_task_agnostic_counts_unmatched_cluster_as_wrong():
    scores = Scores(F.one_hot(torch.tensor([2, 1, 1])).float(), None)
    assert evaluate_task_agnostic(scores, torch.tensor([0, 1, 1]), known_count=1)["clustering_labeled"] == 0

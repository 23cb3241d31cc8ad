import pytest
import torch
import torch.nn.functional as F

from helpers.blobs import draw_gaussians
from sncd_nb.metrics import clustering_accuracy
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.clusters import (
    apply_cluster_edits,
    bisect_cluster,
    cluster_by_modularity,
    merge_clusters_by_class,
    move_reclassified_samples,
)
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.types import ClusterEdit, ClusterOperation, Features, LabelSet

CONFIG = EngineConfig()


def draw_unit_vectors(class_sizes):
    features, classes = draw_gaussians(class_sizes)
    return F.normalize(features - features.mean(0), dim=1), classes


def find_clusters(class_sizes, feature_dim):
    features, classes = draw_gaussians(class_sizes, feature_dim)
    return TransductiveClassifier().fit(Features((features,)), LabelSet(0)).predict().cluster_indices, classes


@pytest.mark.parametrize(
    "class_sizes", [[30, 30], [20] * 12, [500, 50], [10] * 40, [1800, 50, 50, 50, 50], [50], [400]]
)
def test_number_of_clusters_is_number_of_classes(class_sizes):
    clusters, classes = find_clusters(class_sizes, 384)
    assert len(clusters.unique()) == len(class_sizes)
    assert clustering_accuracy(classes, clusters) > 0.99


def test_500_classes_give_about_500_clusters():
    clusters, classes = find_clusters([10] * 500, 128)
    assert 475 <= len(clusters.unique()) <= 525
    assert clustering_accuracy(classes, clusters) > 0.95


@pytest.mark.slow
def test_class_of_15_among_50000_gets_its_own_cluster():
    clusters, classes = find_clusters([5000] * 10 + [15], 64)
    assert (clusters == clusters[-1]).equal(classes == 10)


def test_samples_beyond_dendrogram_size_join_their_class():
    features, classes = draw_unit_vectors([300, 200, 100, 15])
    assert clustering_accuracy(classes, cluster_by_modularity(features, CONFIG, max_leaf_count=100)) == 1


@pytest.mark.parametrize("features", [torch.zeros(1, 4), torch.zeros(9, 4), torch.ones(9, 4) / 2])
def test_identical_samples_are_one_cluster(features):
    assert not cluster_by_modularity(features, CONFIG).any()
    assert not bisect_cluster(features, 5).any()


@pytest.mark.parametrize("sample_count", [2, 3, 4])
def test_few_samples_get_consecutive_cluster_indices(sample_count):
    clusters = cluster_by_modularity(draw_unit_vectors([1] * sample_count)[0], CONFIG)
    assert len(clusters) == sample_count
    assert clusters.bincount().all()


@pytest.mark.parametrize("confidence, is_trusted", [(0.8, True), (0.3, False)])
def test_only_trusted_classes_replace_clusters(confidence, is_trusted):
    classes = torch.tensor([0] * 30 + [1] * 20 + [2] * 10)
    clusters = torch.arange(60) // 15
    merged = merge_clusters_by_class(clusters, classes, torch.full((60,), confidence), CONFIG)
    assert merged.equal(classes if is_trusted else clusters)


@pytest.mark.parametrize("first_class", [0, -1])
def test_unnamed_clusters_stay_separate(first_class):
    clusters = torch.tensor([0] * 30 + [1] * 20 + [2] * 10)
    classes = torch.tensor([first_class, -1, -1])[clusters]
    assert merge_clusters_by_class(clusters, classes, torch.ones(60), CONFIG).equal(clusters)


def test_only_reclassified_samples_move():
    features, true_classes = draw_unit_vectors([20, 20, 20])
    clusters = torch.tensor([7, 2, 4])[true_classes]
    classes = torch.tensor([0, 0, 1])[true_classes]
    changed = torch.tensor([0, 1, 40])
    classes[changed] = torch.tensor([1, 5, -1])
    classes[2] = 1
    moved = move_reclassified_samples(features, clusters, classes, torch.isin(torch.arange(60), changed))
    assert moved.equal(clusters.index_put((changed,), torch.tensor([4, 9, 8])))


def test_split_moves_smaller_class_to_new_cluster():
    features, classes = draw_unit_vectors([40, 10, 50])
    edits = [ClusterEdit(ClusterOperation.SPLIT, torch.arange(50))]
    assert apply_cluster_edits(features, classes // 2, classes, edits, CONFIG).equal(torch.tensor([0, 2, 1])[classes])


def test_merge_omits_samples_of_another_class():
    edits = [ClusterEdit(ClusterOperation.MERGE, torch.arange(5))]
    merged = apply_cluster_edits(
        torch.eye(5), torch.tensor([0, 0, 0, 1, 1]), torch.tensor([3, 3, 3, 3, 4]), edits, CONFIG
    )
    assert merged.tolist() == [0, 0, 0, 0, 1]

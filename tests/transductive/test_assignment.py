import torch
import torch.nn.functional as F

from helpers.blobs import CENTERS, draw_samples
from sncd_nb.transductive.assignment import (
    ClusterNameScorer,
    WordGraphScorer,
    compute_swap_gains,
    limit_cluster_count,
    match_graphs,
    name_clusters_by_images,
    name_clusters_by_votes,
)
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.types import NO_CLASS, Features, LabelSet


def create_graph(seed):
    weights = torch.randn(10, 10, generator=torch.Generator().manual_seed(seed))
    return (weights + weights.T).fill_diagonal_(0)


def test_linear_assignment_gives_each_cluster_another_class():
    classes, probabilities = name_clusters_by_votes(torch.tensor([0, 1]), torch.tensor([[0.9, 0.1, 0], [0.6, 0.4, 0]]))
    assert classes.tolist() == [0, 1]
    assert (probabilities > 0.9).all()


def test_clusters_with_equal_votes_get_even_odds():
    probabilities = name_clusters_by_votes(torch.tensor([0, 1]), torch.tensor([[0.9, 0.1], [0.9, 0.1]]))[1]
    torch.testing.assert_close(probabilities, torch.full((2,), 0.5))


def test_naming_by_images_embeds_only_requested_count():
    features, classes = draw_samples([30, 30, 30])
    embedded = []

    def compute_logits(indices):
        embedded.extend(indices.tolist())
        return 12 * features[indices] @ CENTERS[:4].T

    assert name_clusters_by_images(features, 2 - classes, compute_logits, 20)[0].tolist() == [2, 1, 0]
    assert len(embedded) == 20


def test_graph_matching_recovers_permutation():
    graph = create_graph(0)
    order = torch.tensor([0, 1, 2, 3, 4, 8, 5, 9, 7, 6])
    assert match_graphs(graph[order][:, order], graph, 5).equal(order)


def test_swap_gain_equals_change_of_agreement():
    first = create_graph(0)
    second = create_graph(1)
    order = torch.tensor([0, 1, 5, 3, 4, 2, 6, 7, 8, 9])
    expected = (first * second[order][:, order]).sum() - (first * second).sum()
    torch.testing.assert_close(compute_swap_gains(first, second)[2, 5], expected, atol=1e-4, rtol=0)


def test_cluster_limit_merges_most_similar_clusters():
    features, classes = draw_samples([20, 20])
    merged = limit_cluster_count(features, torch.arange(40) // 10, 2)
    assert merged.equal(classes) or merged.equal(1 - classes)


def test_word_graph_names_novel_classes_by_their_known_relatives():
    centers = torch.cat([CENTERS[:3], F.normalize(CENTERS[:3].roll(1, 0) + CENTERS[3:], dim=1)])
    noise, classes = draw_samples([20] * 6)
    features = Features((centers[classes] + noise - CENTERS[classes],))
    label_set = LabelSet(6, classes.where(classes < 3, NO_CLASS))
    classifier = TransductiveClassifier(scorer=WordGraphScorer([centers])).fit(features, label_set)
    assert classifier.predict().class_indices.equal(classes)


def test_namer_that_returns_none_leaves_samples_unnamed():
    classifier = TransductiveClassifier(scorer=ClusterNameScorer(lambda inputs, clusters: None))
    posterior = classifier.fit(Features((draw_samples([20, 20])[0],)), LabelSet(2)).predict()
    assert (posterior.class_indices == NO_CLASS).all()

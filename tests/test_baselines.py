import math
from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F

from helpers.feature_task import FEATURE_CONFIG, KNOWN_COUNT, create_feature_task
from sncd_nb import baselines
from sncd_nb.bench.methods import CLUSTERING_METHODS
from sncd_nb.encoder import encode_images
from sncd_nb.metrics import evaluate_task_agnostic, evaluate_task_aware
from sncd_nb.trainer.batches import Batch
from sncd_nb.trainer.device import seeded
from sncd_nb.training import Supervised


@pytest.fixture(scope="module")
def problem():
    return create_feature_task()


def test_benchmark_offers_every_baseline():
    assert tuple(baselines.BASELINES) == CLUSTERING_METHODS


@pytest.mark.parametrize("method", baselines.BASELINES)
def test_train_baseline_finds_separated_clusters(problem, method, each_precision, fake_device):
    pretrained = deepcopy(problem.pretrained).to(fake_device)
    augmentation = baselines.NeighborViews(problem.task, 2 if method == "unov2" else 0)
    learner = baselines.train_baseline(method, pretrained, problem.task, augmentation, FEATURE_CONFIG)
    features = encode_images(learner.encoder, problem.task.images, problem.task.unlabeled_indices)
    scores = learner.predict_scores(features)
    assert scores.name_scores is None
    assert evaluate_task_aware(scores, problem.hidden_labels, KNOWN_COUNT)["clustering"] > 0.9
    if method.startswith("uno"):
        assert evaluate_task_agnostic(scores, problem.hidden_labels, KNOWN_COUNT)["clustering_all"] > 0.9


@pytest.mark.parametrize("method", ["kmeans", "rs+", "uno"])
def test_train_baseline_does_not_modify_pretrained_model(problem, method):
    expected = deepcopy(problem.pretrained.state_dict())
    augmentation = baselines.NeighborViews(problem.task, 0)
    baselines.train_baseline(method, problem.pretrained, problem.task, augmentation, FEATURE_CONFIG)
    torch.testing.assert_close(problem.pretrained.state_dict(), expected, rtol=0, atol=0)


@pytest.fixture
def views(problem):
    task = problem.task
    with seeded(0):
        (views,) = baselines.NeighborViews(task, 1, "cpu")(task.images, torch.arange(len(task.images)))
    return views


def test_neighbor_views_keep_labeled_samples_within_their_class(problem, views):
    task = problem.task
    source_indices = torch.cdist(views[1, task.labeled_indices], task.images).argmin(1)
    assert torch.equal(views[0], task.images)
    assert torch.equal(task.labels[source_indices], task.labels)


def test_neighbor_views_pair_unlabeled_samples_with_other_unlabeled_samples(problem, views):
    task = problem.task
    source_indices = torch.cdist(views[1, task.unlabeled_indices], task.images).argmin(1)
    assert (source_indices >= len(task.labels)).all()
    assert (source_indices != task.unlabeled_indices).all()


def test_neighbor_views_apply_dropout_to_small_views(views):
    assert (views[2] == 0).float().mean() == pytest.approx(0.3, abs=0.03)


def compute_pair_losses(clusters, scale=30):
    classes = torch.tensor([0, 0, 1, 2])
    pair_labels = classes[:, None] == classes
    logits = scale * F.one_hot(torch.tensor(clusters)).float()
    kcl_loss = baselines.compute_kcl_loss(logits.log_softmax(1), pair_labels)
    mcl_loss = baselines.compute_mcl_loss(logits.softmax(1), logits.softmax(1), pair_labels)
    return torch.stack([kcl_loss, mcl_loss])


@pytest.mark.parametrize("clusters", [[0, 0, 1, 2], [1, 1, 2, 0]])
def test_pair_losses_vanish_for_any_numbering_of_correct_clusters(clusters):
    assert (compute_pair_losses(clusters) < 1e-4).all()


@pytest.mark.parametrize("clusters, scale", [([2, 0, 0, 1], 30), ([0, 0, 1, 2], 0)])
def test_pair_losses_penalize_wrong_and_uniform_predictions(clusters, scale):
    losses = compute_pair_losses(clusters, scale)
    assert losses.isfinite().all()
    assert (losses > 0.3).all()


def test_compare_top_ranks_ignores_order_of_coordinates():
    features = torch.tensor([[9.0, 8, 0, 1], [2, 3, 1, 0], [9, 0, 8, 1]])
    expected = [[True, True, False], [True, True, False], [False, False, True]]
    assert baselines.compare_top_ranks(features, 2).tolist() == expected


def test_dtc_targets_are_sharper_and_favor_small_cluster():
    targets = baselines.compute_dtc_targets(torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.5, 0.5]]))
    assert targets[0, 0] > 0.9
    assert targets[2].tolist() == pytest.approx([0.7 / 3, 2.3 / 3])


@pytest.mark.parametrize("progress, weight", [(0, 10 * math.exp(-5)), (0.05, 10)])
def test_dtc_loss_uses_stored_targets_and_ramped_consistency(problem, progress, weight):
    task = problem.task
    learner = baselines.Dtc(deepcopy(problem.pretrained), 3, FEATURE_CONFIG)
    learner.initialize(task)
    learner.update_state(task, progress)
    features = encode_images(learner.encoder, task.images, task.unlabeled_indices)
    targets = baselines.compute_dtc_targets(learner.compute_log_assignments(features).exp())[:4]
    views = torch.stack([features[4:8], features[9:13]])  # not the features that the targets were computed from
    g, other_g = learner.compute_log_assignments(views).exp()
    expected = ((targets * (targets / g).log()).sum() + weight * (g - other_g).square().sum()) / 4
    batch = Batch([], task.labels[:0], task.unlabeled_indices[:4])
    torch.testing.assert_close(learner.compute_losses(views, batch)["loss"], expected)


@pytest.mark.parametrize("feature_dim, k", [(128, 2), (512, 5)])
def test_rs_loss_matches_its_definition(problem, feature_dim, k):
    labels = torch.tensor([0, 1])
    with seeded(0):
        learner = baselines.Rs(Supervised(torch.nn.Identity(), feature_dim, 2), 3, FEATURE_CONFIG)
        features = torch.randn(2, 6, feature_dim)
    features[0, :, :2] = 9  # every pair shares its two largest coordinates, but not its five
    learner.initialize(problem.task)
    learner.update_state(problem.task, 0.25)
    known, novel = (logits.softmax(-1) for logits in learner.compute_logits(features))
    pair_labels = torch.eye(4, dtype=torch.bool) | (k == 2)
    expected = F.nll_loss(known[0, :2].log(), labels) + baselines.compute_mcl_loss(*novel[:, 2:], pair_labels)
    expected += 5 * sum((g[0] - g[1]).square().mean() for g in (known, novel))
    torch.testing.assert_close(learner.compute_losses(features, Batch([], labels, torch.arange(6)))["loss"], expected)

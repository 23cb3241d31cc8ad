import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from sncd_nb.prototypes import Prototypes, class_means, compute_visual_scores, sample_per_class

FEATURE_DIM = 5

label_vectors = st.lists(st.integers(0, 3), max_size=20).map(lambda labels: torch.tensor(labels, dtype=torch.long))


def draw_features(sample_count, seed=0):
    return torch.rand(sample_count, FEATURE_DIM, generator=torch.Generator().manual_seed(seed)) + 0.1


@given(label_vectors)
def test_class_means_equal_loop_with_zeros_for_empty_classes(labels):
    features = draw_features(len(labels))
    expected = torch.zeros(5, FEATURE_DIM)
    for label in labels.unique():
        expected[label] = features[labels == label].mean(0)
    assert_close(class_means(features, labels, 5), expected)


@given(label_vectors, st.integers(1, 6))
def test_sample_per_class_draws_up_to_k_distinct_samples(labels, k):
    indices = sample_per_class(labels, k)
    assert len(indices.unique()) == len(indices)
    assert torch.equal(labels[indices].bincount(minlength=4), labels.bincount(minlength=4).clamp(max=k))


def test_sample_per_class_can_draw_every_sample():
    torch.manual_seed(0)
    draws = [sample_per_class(torch.tensor([0, 1] * 3), 1) for _ in range(50)]
    assert len(torch.cat(draws).unique()) == 6


@given(st.lists(label_vectors, min_size=1, max_size=4), st.integers(1, 4))
def test_update_known_keeps_mean_of_latest_k_features(batches, k):
    prototypes = Prototypes(4, 1, FEATURE_DIM, k)
    queues = [torch.zeros(0, FEATURE_DIM)] * 5
    for step, labels in enumerate(batches):
        features = draw_features(len(labels), step)
        prototypes.update_known(features, labels)
        queues = [torch.cat([F.normalize(features[labels == label]), queue])[:k] for label, queue in enumerate(queues)]
    assert_close(prototypes(), F.normalize(torch.stack([queue.sum(0) for queue in queues])))


def test_update_novel_skips_samples_without_pseudo_label():
    prototypes = Prototypes(1, 3, FEATURE_DIM)
    features = draw_features(4)
    prototypes.update_novel(features, torch.tensor([2, 2, 0, -1]))
    expected = torch.zeros(4, FEATURE_DIM)
    expected[1] = features[2]
    expected[3] = F.normalize(features[:2]).mean(0)
    assert_close(prototypes(), F.normalize(expected))


def test_visual_scores_are_zero_without_prototype():
    assert not compute_visual_scores(draw_features(4), Prototypes(1, 3, FEATURE_DIM)()).any()


def test_update_known_does_not_invalidate_pending_gradient():
    prototypes = Prototypes(2, 1, FEATURE_DIM)
    features = draw_features(4).requires_grad_()
    prototypes.update_known(features, torch.tensor([0, 0, 1, 1]))
    scores = compute_visual_scores(features, prototypes())
    prototypes.update_known(features, torch.tensor([1, 1, 0, 0]))
    gradient = torch.autograd.grad(scores.sum(), features)[0]
    assert gradient.isfinite().all()
    assert gradient.any()
    assert not prototypes().requires_grad

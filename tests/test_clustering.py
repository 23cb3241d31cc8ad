import json

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from sncd_nb.clustering import ClusterHeads, compute_unified_targets, concatenate_logits, sinkhorn, swapped_prediction

BATCH_COMPOSITIONS = [(0, 1), (1, 0), (0, 4), (4, 0), (1, 2)]  # (labeled_count, unlabeled_count)


def draw_cosines(*shape, seed=0):
    return 2 * torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.double) - 1


score_matrices = st.builds(draw_cosines, st.integers(1, 8), st.integers(1, 8), seed=st.integers(0, 2**31))


def test_sinkhorn_matches_authors_code(shared_data):
    case = json.loads((shared_data / "reference.json").read_text())["sinkhorn"]
    scores = torch.tensor(case["scores"], dtype=torch.double)
    q = sinkhorn(scores=scores, epsilon=case["epsilon"], iterations=case["iterations"])
    assert_close(q, torch.tensor(case["expected"], dtype=torch.double))


def test_swapped_prediction_matches_authors_code(shared_data):
    case = json.loads((shared_data / "reference.json").read_text())["swapped_prediction"]
    logits = torch.tensor(case["logits"], dtype=torch.double)
    targets = torch.tensor(case["targets"], dtype=torch.double)
    expected = torch.tensor(case["expected_per_head"], dtype=torch.double)
    assert_close(swapped_prediction(logits, targets, case["temperature"]), expected)


@given(score_matrices)
def test_sinkhorn_rows_sum_to_one(scores):
    assert_close(sinkhorn(scores).sum(1), scores.new_ones(len(scores)))


@given(score_matrices)
def test_sinkhorn_is_permutation_equivariant(scores):
    assert_close(sinkhorn(scores.flip(0, 1)), sinkhorn(scores).flip(0, 1))


@given(score_matrices)
def test_sinkhorn_ignores_cluster_bias(scores):
    assert_close(sinkhorn(scores + draw_cosines(scores.shape[1])), sinkhorn(scores))


@given(score_matrices)
def test_sinkhorn_converges_to_the_marginals(scores):
    sizes = torch.arange(1, scores.shape[1] + 1).double()
    assert_close(sinkhorn(scores, 1.0, 60).mean(0), torch.ones_like(sizes) / len(sizes))
    assert_close(sinkhorn(scores, 1.0, 60, sizes).mean(0), sizes / sizes.sum())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("scores", [1000 * draw_cosines(32, 5), 1000 * draw_cosines(32, 5).sign()])
def test_sinkhorn_does_not_overflow(scores, dtype):
    q = sinkhorn(scores.to(dtype))
    assert_close(q.sum(1), torch.ones(32))
    assert_close(q.double(), sinkhorn(scores.to(dtype).double()), atol=5e-3, rtol=0)


def test_sinkhorn_splits_large_class_only_without_sizes():
    sizes = torch.tensor([500, 50, 5])
    true_labels = torch.arange(3).repeat_interleave(sizes)
    scores = 0.5 * F.one_hot(true_labels) + 0.1 * draw_cosines(555, 3)
    assert torch.equal(sinkhorn(scores, iterations=50, sizes=sizes).argmax(1), true_labels)
    assert (sinkhorn(scores, iterations=50).argmax(1) == 0).sum() < 300


def test_sinkhorn_leaves_cluster_of_size_zero_empty():
    q = sinkhorn(draw_cosines(10, 3).float(), sizes=torch.tensor([6, 0, 4]))
    assert_close(q.sum(1), torch.ones(10))
    assert q[:, 1].max() < 1e-6


def test_sinkhorn_treats_leading_axes_independently():
    logits = draw_cosines(3, 3, 3, 3)
    expected = torch.stack([sinkhorn(scores) for scores in logits.flatten(0, 1)])
    assert_close(sinkhorn(logits).flatten(0, 1), expected)


def test_swapped_prediction_equals_loop_over_view_pairs():
    logits = draw_cosines(3, 3, 3, 3)
    targets = sinkhorn(logits[:2])
    view_pairs = [(target_view, view) for target_view in range(2) for view in range(3) if view != target_view]
    for head, loss in enumerate(swapped_prediction(logits, targets)):
        terms = [F.cross_entropy(logits[view, head] / 0.1, targets[target, head]) for target, view in view_pairs]
        assert_close(loss, torch.stack(terms).mean())


@pytest.mark.parametrize("hidden_dim", [0, 3])
def test_cluster_heads_equal_loop_over_views_and_heads(hidden_dim):
    heads = ClusterHeads(3, 3, 3, hidden_dim, projection_dim=3).eval()
    features = draw_cosines(3, 3, 3).float()
    for view in range(3):
        for head in range(3):
            projected = features[view]
            if hidden_dim:
                projected = heads.expand(projected).chunk(3, dim=1)[head] @ heads.project[head]
            assert_close(heads(features)[view, head], F.normalize(projected) @ F.normalize(heads.prototypes[head]).T)


@pytest.mark.parametrize(("labeled_count", "unlabeled_count"), BATCH_COMPOSITIONS)
def test_unified_targets_separate_known_classes_from_clusters(labeled_count, unlabeled_count):
    logits = draw_cosines(2, 2, labeled_count + unlabeled_count, 7).float().requires_grad_()
    targets = compute_unified_targets(logits, torch.ones(labeled_count, dtype=torch.long), known_count=2)
    assert_close(targets.sum(-1), torch.ones(logits.shape[:-1]))
    assert (targets[..., :labeled_count, 1] == 1).all()
    assert not targets[..., labeled_count:, :2].any()
    assert not targets.requires_grad


@pytest.mark.parametrize(("labeled_count", "unlabeled_count"), BATCH_COMPOSITIONS)
@pytest.mark.parametrize("are_features_identical", [False, True])
def test_cluster_loss_is_finite_for_degenerate_batches(labeled_count, unlabeled_count, are_features_identical):
    features = draw_cosines(2, labeled_count + unlabeled_count, 4).float()
    if are_features_identical:
        features = torch.ones_like(features)
    features.requires_grad_()
    heads = ClusterHeads(4, 5, head_count=2, hidden_dim=8, projection_dim=4)
    logits = concatenate_logits(features[..., :2], heads(features))
    targets = compute_unified_targets(logits, torch.ones(labeled_count, dtype=torch.long), known_count=2)
    loss = swapped_prediction(logits, targets).mean()
    assert loss.isfinite()
    assert torch.autograd.grad(loss, features)[0].isfinite().all()

import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from sncd_nb.mutual_information import compute_head_mi_loss, compute_l2_loss, joint, mi_loss, mutual_information


def draw_probabilities(*shape, seed=0):
    return (3 * torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.double)).softmax(-1)


def compute_entropy(probabilities):
    return torch.special.entr(probabilities).sum()


@st.composite
def draw_branch_outputs(draw):
    batch_size = draw(st.integers(1, 6))
    seed = draw(st.integers(0, 2**31))
    g = draw_probabilities(batch_size, draw(st.integers(1, 6)), seed=seed)
    p = draw_probabilities(batch_size, draw(st.integers(1, 6)), seed=seed + 1)
    return g, p


def test_mi_loss_matches_authors_code_without_symmetrization(shared_data):
    case = json.loads((shared_data / "reference.json").read_text())["mutual_information_loss"]
    g = torch.tensor(case["g"], dtype=torch.double)
    p = torch.tensor(case["p"], dtype=torch.double)
    assert mi_loss(g=g, p=p).item() == pytest.approx(case["expected"], abs=1e-12)
    assert -mutual_information((joint(g, p) + joint(p, g)) / 2).item() != pytest.approx(case["expected"], abs=1e-3)


@given(draw_branch_outputs())
def test_joint_has_mean_probabilities_as_marginals(outputs):
    g, p = outputs
    assert_close(joint(g, p).sum(1), g.mean(0))
    assert_close(joint(g, p).sum(0), p.mean(0))


@given(draw_branch_outputs())
def test_mutual_information_equals_entropy_formula(outputs):
    g, p = outputs
    P = joint(g, p)
    assert_close(mutual_information(P), compute_entropy(g.mean(0)) + compute_entropy(p.mean(0)) - compute_entropy(P))


@given(draw_branch_outputs())
def test_mutual_information_is_bounded_by_smallest_axis(outputs):
    g, p = outputs
    assert -1e-9 <= mutual_information(joint(g, p)) <= math.log(min(*g.shape, *p.shape)) + 1e-9


@given(st.integers(0, 2**31), st.permutations(range(4)))
def test_mi_loss_ignores_cluster_order(seed, order):
    g, p = draw_probabilities(2, 6, 4, seed=seed)
    assert_close(mi_loss(g[:, order], p), mi_loss(g, p))


def test_l2_loss_depends_on_cluster_order():
    assert compute_l2_loss(torch.eye(3), torch.eye(3)) == 0
    assert compute_l2_loss(torch.eye(3)[:, [1, 2, 0]], torch.eye(3)) == 2


def test_mi_loss_averages_over_views_and_heads():
    g = draw_probabilities(3, 3, 3, 3)
    p = draw_probabilities(3, 1, 3, 3, seed=1)
    losses = [mi_loss(g[view, head], p[view, 0]) for view in range(3) for head in range(3)]
    assert_close(mi_loss(g, p), torch.stack(losses).mean())


@pytest.mark.parametrize(("clusters", "expected"), [([0], 0), ([0, 0, 0], 0), ([0, 1], -math.log(2))])
def test_mi_loss_handles_zero_probabilities(clusters, expected):
    g = torch.eye(3)[clusters].requires_grad_()
    loss = mi_loss(g, g)
    assert loss.item() == pytest.approx(expected, abs=1e-6)
    assert torch.autograd.grad(loss, g)[0].isfinite().all()


def test_mi_loss_gradient_matches_finite_differences():
    inputs = [(draw_probabilities(4, 3, seed=seed) + 0.01).requires_grad_() for seed in (0, 1)]
    assert torch.autograd.gradcheck(mi_loss, inputs)


def test_head_mi_loss_truncates_to_the_smaller_set():
    known = draw_probabilities(5, 2)
    clusters = draw_probabilities(3, 4)
    assert compute_head_mi_loss(known, clusters) == mi_loss(known[:3], clusters)


@pytest.mark.parametrize(("labeled_count", "unlabeled_count"), [(0, 3), (5, 0)])
def test_head_mi_loss_is_zero_without_pairs(labeled_count, unlabeled_count):
    assert compute_head_mi_loss(draw_probabilities(labeled_count, 2), draw_probabilities(unlabeled_count, 4)) == 0

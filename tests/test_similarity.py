import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from sncd_nb.similarity import semantic_scores, similarity_matrix


def draw_normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.double)


word_vector_sets = st.integers(0, 2**31).map(lambda seed: draw_normal(4, 6, seed=seed))
visual_scores = st.integers(0, 2**31).map(lambda seed: draw_normal(4, 4, 4, seed=seed).tanh())
temperatures = st.sampled_from([0, 0.01, 0.1, 1])


@given(word_vector_sets)
def test_similarity_matrix_is_symmetric_with_unit_diagonal(vectors):
    M = similarity_matrix(vectors)
    assert_close(M, M.T)
    assert_close(M.diagonal(), M.new_ones(4))


@given(word_vector_sets)
def test_similarity_matrix_ignores_vector_length(vectors):
    assert_close(similarity_matrix(vectors * torch.arange(1, 5)[:, None]), similarity_matrix(vectors))


@given(visual_scores, word_vector_sets, temperatures)
def test_semantic_scores_are_one_distribution_per_sample(s, vectors, sharpen):
    M = similarity_matrix(vectors)
    p = semantic_scores(s, M, sharpen)
    assert_close(p.sum(-1), p.new_ones(4, 4))
    assert_close(semantic_scores(s[1, 2], M, sharpen), p[1, 2])


@given(visual_scores, word_vector_sets, temperatures, st.permutations(range(4)))
def test_semantic_scores_are_permutation_equivariant(s, vectors, sharpen, order):
    expected = semantic_scores(s, similarity_matrix(vectors), sharpen)[..., order]
    assert_close(semantic_scores(s[..., order], similarity_matrix(vectors[order]), sharpen), expected)


def test_semantic_scores_default_to_equation_2():
    p = semantic_scores(torch.tensor([1.0, 0.5]), torch.tensor([[1.0, 0.2], [0.2, 1.0]]))
    assert_close(p, torch.tensor([1.1, 0.7]).softmax(0))


def test_sharpened_scores_give_omitted_classes_no_weight():
    M = similarity_matrix(draw_normal(4, 6)).float()
    assert_close(semantic_scores(torch.tensor([-0.5]), M[:1], 0.1), (M[0] / 0.1).softmax(0))


def test_sharpened_scores_do_not_treat_zero_as_missing():
    M = similarity_matrix(draw_normal(4, 6)).float()
    s = torch.tensor([-0.5, 0, -0.2, -0.9])
    assert_close(semantic_scores(s, M, 0.1), semantic_scores(s + 0.01, M, 0.1))


@pytest.mark.parametrize("sharpen", [0, 0.1])
def test_semantic_scores_are_finite_without_prototypes(sharpen):
    s = torch.zeros(2, 4, requires_grad=True)
    p = semantic_scores(s, torch.eye(4), sharpen)
    assert_close(p, torch.full((2, 4), 0.25))
    assert torch.autograd.grad(p[:, 0].sum(), s)[0].isfinite().all()


def test_sharpening_reduces_hubness():
    known_to_novel = torch.tensor([[0.8, 0.5], [0.1, 0.5], [0.1, 0.5]])  # the second name is a hub
    s = torch.tensor([0.9, 0.5, 0.5])
    assert semantic_scores(s, known_to_novel, sharpen=0).argmax() == 1
    assert semantic_scores(s, known_to_novel, sharpen=0.1).argmax() == 0

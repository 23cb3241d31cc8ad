import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from sncd_nb.pseudo_labels import anchor_counts, pseudo_labels

TRUE_LABELS = torch.arange(4).repeat(5)
PERFECT_SCORES = F.one_hot(TRUE_LABELS).float()


@given(st.integers(1, 12), st.integers(1, 4), st.integers(1, 4), st.integers(1, 16), st.integers(0, 2**31))
def test_anchor_counts_equal_loops_of_algorithm_1(sample_count, cluster_count, name_count, k, seed):
    generator = torch.Generator().manual_seed(seed)
    g = torch.rand(sample_count, cluster_count, generator=generator)
    p = torch.rand(sample_count, name_count, generator=generator)
    expected = torch.zeros(cluster_count, name_count, dtype=torch.long)
    for name in range(name_count):
        for index in p[:, name].argsort(descending=True)[:k]:
            expected[g[index].argmax(), name] += 1
    assert torch.equal(anchor_counts(g, p, k), expected)


@given(st.permutations(range(4)), st.permutations(range(4)))
def test_pseudo_labels_ignore_order_of_clusters_and_names(cluster_order, name_order):
    labels = pseudo_labels(PERFECT_SCORES[:, cluster_order], PERFECT_SCORES[:, name_order], 3)
    assert torch.equal(torch.tensor(name_order)[labels], TRUE_LABELS)


def test_pseudo_labels_give_a_hub_one_cluster():
    p = (PERFECT_SCORES + torch.tensor([5.0, 0, 0, 0])).softmax(1)
    assert (p.argmax(1) == 0).all()
    assert torch.equal(pseudo_labels(PERFECT_SCORES, p, 3), TRUE_LABELS)


def test_pseudo_labels_accept_empty_cluster_and_fewer_than_k_samples():
    g = torch.eye(3)[[0, 0, 2]]
    first, second, third = pseudo_labels(g, g, 16).tolist()
    assert first == second != third
    assert min(first, third) >= 0


def test_pseudo_labels_give_identical_samples_one_name():
    assert pseudo_labels(torch.ones(6, 3), torch.ones(6, 3)).unique().tolist() in ([0], [1], [2])


def test_pseudo_labels_leave_extra_name_unused():
    p = torch.cat([PERFECT_SCORES, torch.arange(20.0)[:, None]], 1)
    assert torch.equal(pseudo_labels(PERFECT_SCORES, p, 3), TRUE_LABELS)


def test_pseudo_labels_mark_unmatched_cluster():
    expected = TRUE_LABELS.masked_fill(TRUE_LABELS == 3, -1)
    assert torch.equal(pseudo_labels(PERFECT_SCORES, PERFECT_SCORES[:, :3], 3), expected)


def test_pseudo_labels_keep_unequal_class_sizes():
    true_labels = torch.arange(3).repeat_interleave(torch.tensor([500, 50, 5]))
    scores = F.one_hot(true_labels).float()
    assert torch.equal(pseudo_labels(scores[:, [2, 0, 1]], scores), true_labels)

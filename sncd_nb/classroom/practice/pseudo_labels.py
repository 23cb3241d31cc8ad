"""The practice functions of assignment 6: their test inputs, and the common mistakes with a hint for each."""

from collections.abc import Callable
from itertools import permutations

import torch
from torch import Tensor, randn

from ...metrics import count_matrix, match
from ...pseudo_labels import anchor_counts, anchors, pseudo_labels
from ..questions import Exercise
from .inputs import draw_probabilities


def _draw_branch_outputs(cluster_count: int, name_count: int) -> tuple[Tensor, Tensor, int]:
    return randn(60, cluster_count), draw_probabilities(60, name_count), 12


def _draw_without_ties(cluster_count: int, name_count: int) -> tuple[Tensor, Tensor, int]:
    """Draw arguments whose best matching is unique."""
    matchings = torch.tensor(list(permutations(range(cluster_count), name_count)))
    while True:
        arguments = _draw_branch_outputs(cluster_count, name_count)
        best, second_best = anchor_counts(*arguments)[matchings, torch.arange(name_count)].sum(1).topk(2).values
        if best > second_best:
            return arguments


def _create_namer(name_clusters: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda g, p, k: name_clusters(anchor_counts(g, p, k))[g.argmax(1)]


EXERCISES = [
    Exercise(
        anchors,
        {
            "many images": lambda: (draw_probabilities(30, 6), 4),
            "fewer images than k": lambda: (draw_probabilities(5, 3), 16),
        },
        {
            "The wrong axis: these are each image's best names. Ask each name for its best images.": lambda p, k: (
                p.topk(k, dim=1).indices
            ),
            "These are the least likely images.": lambda p, k: anchors(-p, k),
            "These are the probabilities. Return their indices.": lambda p, k: p.topk(k, dim=0).values,
        },
        lambda indices, p, k: indices.sort(0).values,
    ),
    Exercise(
        anchor_counts,
        {
            "as many clusters as names": lambda: _draw_branch_outputs(4, 4),
            "more clusters than names": lambda: _draw_branch_outputs(6, 4),
        },
        {
            "S is transposed: rows are clusters, columns are names.": lambda *args: anchor_counts(*args).T,
            "Every image votes for its best name. Count only each name's `k` anchors.": lambda g, p, k: count_matrix(
                g.argmax(1), p.argmax(1), g.shape[1], p.shape[1]
            ),
            "g and p are swapped: anchors come from p, clusters from g.": lambda g, p, k: anchor_counts(p, g, k),
            "No entry counts past 1: `S[i, j] += 1` with index tensors adds only once to each cell.": lambda *args: (
                anchor_counts(*args).clamp(max=1)
            ),
        },
    ),
    Exercise(
        pseudo_labels,
        {
            "as many clusters as names": lambda: _draw_without_ties(5, 5),
            "more clusters than names": lambda: _draw_without_ties(6, 4),
        },
        {
            "The matching is transposed: look up each cluster's name, not each name's cluster.": _create_namer(
                lambda S: match(S.T)
            ),
            "The sign is lost: this matching satisfies the fewest anchors.": _create_namer(lambda S: match(-S)),
            "Each cluster takes its most frequent name, so two can share one. Match them.": _create_namer(
                lambda S: S.argmax(1)
            ),
            "Each image takes its own best name. It should take its cluster's.": lambda g, p, k: p.argmax(1),
            "This names the clusters. Return a name for each image.": lambda *args: match(anchor_counts(*args)),
        },
    ),
]

"""The practice functions of assignment 1: their test inputs, and the common mistakes with a hint for each."""

import torch
from torch import Tensor, randint, randn

from ...metrics import clustering_accuracy, count_matrix, match
from ..questions import Exercise


def _match_greedily(gain: Tensor) -> Tensor:
    gain = gain.double().clone()
    columns = torch.full((len(gain),), -1)
    for _ in range(min(gain.shape)):
        row, column = divmod(int(gain.argmax()), gain.shape[1])
        columns[row] = column
        gain[row] = -torch.inf
        gain[:, column] = -torch.inf
    return columns


def _draw_clustering(class_count: int, cluster_count: int) -> tuple[Tensor, Tensor]:
    true_labels = torch.arange(200) % class_count
    permutation = torch.randperm(cluster_count)
    shifts = randint(4, (200,)) * randint(2, (200,))
    return true_labels, permutation[(true_labels + shifts) % cluster_count]


def _count_present_ids(true_labels: Tensor, clusters: Tensor) -> Tensor:
    return count_matrix(clusters, true_labels, int(clusters.max()) + 1, int(true_labels.max()) + 1)


EXERCISES = [
    Exercise(
        count_matrix,
        {
            "as many clusters as classes": lambda: (randint(4, (80,)), randint(4, (80,)), 4, 4),
            "more clusters than classes": lambda: (randint(5, (80,)), randint(3, (80,)), 5, 3),
            "an empty cluster and an empty class": lambda: (randint(3, (40,)), randint(2, (40,)), 4, 3),
        },
        {
            "The table is transposed: rows are clusters, columns are classes.": lambda *args: count_matrix(*args).T,
            "No entry counts past 1: `counts[i, j] += 1` with index tensors adds only once.": lambda *args: (
                count_matrix(*args).clamp(max=1)
            ),
            "These are fractions. Return the counts.": lambda *args: count_matrix(*args) / len(args[0]),
            "The size comes from the ids that occur. Use `n_clusters` and `n_classes`.": lambda c, y, *_: (
                _count_present_ids(y, c)
            ),
        },
    ),
    Exercise(
        match,
        {
            "a square table": lambda: (randn(8, 8),),
            "more columns than rows": lambda: (randn(5, 7),),
            "more rows than columns": lambda: (randn(7, 4),),
        },
        {
            "The sign is lost: this is the smallest total, and we want the largest.": lambda gain: match(-gain),
            "The matching is transposed: return each row's column, not each column's row.": lambda gain: match(gain.T),
            "Each row takes its best column, so two rows can share one.": lambda gain: gain.argmax(1),
            "Taking the largest entry first is greedy, and can miss the best total.": _match_greedily,
            "The rows that are left over are missing. Give them -1.": lambda gain: match(gain)[match(gain) >= 0],
        },
    ),
    Exercise(
        clustering_accuracy,
        {
            "as many clusters as classes": lambda: _draw_clustering(6, 6),
            "more clusters than classes": lambda: _draw_clustering(4, 7),
            "ids such as 3, 17 and 40": lambda: tuple(3 + 14 * ids for ids in _draw_clustering(5, 5)),
        },
        {
            "This is plain accuracy. Match the clusters to the classes first.": lambda y, c: (y == c).float().mean(),
            "This is purity: two clusters may not share a class.": lambda y, c: (
                _count_present_ids(y, c).amax(1).sum() / len(y)
            ),
            "The matching is transposed: look up each cluster's class, not each class's cluster.": lambda y, c: (
                (match(_count_present_ids(y, c).T)[c] == y).float().mean()
            ),
            "This is a count. Divide by the number of images.": lambda y, c: clustering_accuracy(y, c) * len(y),
        },
    ),
]

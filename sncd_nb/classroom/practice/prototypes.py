"""The practice functions of assignment 3: their test inputs, and the common mistakes with a hint for each."""

import torch
import torch.nn.functional as F
from torch import Tensor, randn

from ...encoder import cosine
from ...prototypes import class_means, sample_per_class
from ..questions import Exercise


def _draw_labels(*class_sizes: int) -> Tensor:
    sorted_labels = torch.arange(len(class_sizes)).repeat_interleave(torch.tensor(class_sizes))
    return sorted_labels[torch.randperm(sum(class_sizes))]


def _take_first_members(labels: Tensor, k: int) -> Tensor:
    return torch.cat([(labels == label).nonzero()[:k, 0] for label in labels.unique()])


def _summarize_sample(indices: Tensor, labels: Tensor, k: int) -> Tensor:
    """Reduce a random sample to what every correct one shares."""
    indices = indices.long().flatten()
    has_duplicates = len(indices.unique()) < len(indices)
    is_first_members = set(indices.tolist()) == set(_take_first_members(labels, k).tolist())
    class_counts = labels[indices].bincount(minlength=int(labels.max()) + 1)
    if class_counts.max() != k:
        class_counts.zero_()
    return torch.cat([class_counts, torch.tensor([has_duplicates, is_first_members, len(indices)])])


EXERCISES = [
    Exercise(
        cosine,
        {
            "two matrices": lambda: (randn(5, 5), randn(5, 5)),
            "several views at once": lambda: (randn(2, 6, 8), randn(3, 8)),
            "a row of zeros": lambda: (randn(6, 8), F.pad(randn(3, 8), (0, 0, 0, 1))),
        },
        {
            "The rows are not normalized: this is a dot product.": lambda a, b: a @ b.mT,
            "Only `a` is normalized.": lambda a, b: F.normalize(a, dim=-1) @ b.mT,
            "Only `b` is normalized.": lambda a, b: a @ F.normalize(b, dim=-1).mT,
            "The wrong axis is normalized. A vector lies along the last one.": lambda a, b: (
                F.normalize(a, dim=-2) @ F.normalize(b, dim=-2).mT
            ),
            "The result is transposed: its rows belong to `a`.": lambda a, b: cosine(a, b).mT,
        },
    ),
    Exercise(
        class_means,
        {
            "classes of equal size": lambda: (randn(12, 5), _draw_labels(4, 4, 4), 3),
            "classes of unequal size": lambda: (randn(12, 5), _draw_labels(8, 3, 1), 3),
            "classes with no members": lambda: (randn(12, 5), _draw_labels(7, 0, 5), 4),
        },
        {
            "These are sums. Divide each by its class's size.": lambda z, y, n: F.one_hot(y, n).float().T @ z,
            "The sums are divided by the number of all the images, not by each class's size.": lambda z, y, n: (
                F.one_hot(y, n).float().T @ z / len(z)
            ),
            "A class with no members is left out. It needs a row of zeros.": lambda z, y, n: class_means(z, y, n)[
                y.unique()
            ],
            "The means are scaled to unit length. Leave that to `cosine`.": lambda *args: F.normalize(
                class_means(*args)
            ),
        },
    ),
    Exercise(
        sample_per_class,
        {
            "large classes": lambda: (_draw_labels(30, 30, 30), 12),
            "a class smaller than k": lambda: (_draw_labels(40, 3, 30), 12),
        },
        {
            "These are the first members of each class. Draw them at random.": _take_first_members,
            "An index is drawn twice. Draw without replacement.": lambda y, k: torch.cat(
                [(y == c).nonzero()[:1, 0].repeat(k) for c in y.unique()]
            ),
            "That is `k` indices in all. Each class needs `k`.": lambda y, k: torch.arange(k),
        },
        _summarize_sample,
    ),
]

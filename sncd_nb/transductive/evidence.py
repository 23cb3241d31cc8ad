"""Generalized category discovery: how much labeled samples count, and which known classes occur among the others."""

import torch
from torch import Tensor

from .config import EngineConfig
from .neighbors import Neighbors

EXCLUDED_LOGIT = -1e4
"""The logit of a class that a sample cannot have. It is finite, so that differences of logits are numbers."""


def compute_label_weights(labels: Tensor, class_count: int, config: EngineConfig) -> Tensor:
    """Return the (class_count,) weight of one labeled sample of each class, relative to an unlabeled sample.

    Classes with few labels get larger weights, so that their labels are not outvoted by the soft labels.

    Args:
        labels: (sample_count,) class index, or a negative value for an unlabeled sample.
        class_count: Number of classes.
        config: Supplies `label_pseudo_count` and `mixture_prior_count`.
    """
    label_counts = labels[labels >= 0].bincount(minlength=class_count)
    return 1 + config.label_pseudo_count / (label_counts + config.mixture_prior_count)


def estimate_class_presence(labels: Tensor, neighbors: Neighbors, class_count: int, config: EngineConfig) -> Tensor:
    """Estimate which known classes occur among the unlabeled samples, by a nearest-neighbor two-sample statistic.

    If a class occurs, its labeled samples have unlabeled neighbors in proportion to the two counts. If it does not,
    their neighbors are labeled too. Each class's ratio is shrunk toward the ratio of all known classes.

    Args:
        labels: (sample_count,) class index, or a negative value for an unlabeled sample.
        neighbors: The graph of all samples.
        class_count: Number of known and novel classes.
        config: Supplies `local_neighbor_count`, `mixture_prior_count` and `iteration_count`.

    Returns:
        (class_count,) observed over expected number of unlabeled neighbors, at most 1. Novel classes have 1.
    """
    presence = torch.ones(class_count)
    is_labeled = labels >= 0
    if is_labeled.all() or not is_labeled.any():
        return presence
    nearest = neighbors.indices[is_labeled, : config.local_neighbor_count]
    label_counts = labels[is_labeled].bincount()
    observed = labels[is_labeled].bincount((~is_labeled[nearest]).float().mean(1)) / label_counts
    reliability = label_counts / (label_counts + config.mixture_prior_count)
    for _ in range(config.iteration_count):
        class_size = (~is_labeled).sum() / presence.sum().clamp(min=1)
        expected = class_size / (class_size + label_counts - 1)
        pooled_ratio = (label_counts * observed).sum() / (label_counts * expected).sum()
        presence[: len(label_counts)] = pooled_ratio.lerp(observed / expected, reliability).clamp(max=1)
    return presence


def compute_known_class_penalties(presence: Tensor, known_count: int, config: EngineConfig) -> Tensor:
    """Return the (class_count,) logits to subtract, which correct the bias toward known classes.

    Args:
        presence: (class_count,) result of `estimate_class_presence`.
        known_count: Number of known classes, which come first.
        config: Supplies `known_class_penalty` and `absent_class_penalty`.
    """
    is_known = torch.arange(len(presence)) < known_count
    return config.known_class_penalty * is_known + config.absent_class_penalty * (1 - presence)

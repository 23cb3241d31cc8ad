"""The problems of assignment 7, in which a student names clusters more accurately than the paper does."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, combinations
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data import FASHION, class_ids, fashion
from ..encoder import cosine
from ..prototypes import class_means
from ..pseudo_labels import pseudo_labels
from ..similarity import semantic_scores, similarity_matrix
from ..support.course import name_vectors
from ..trainer.device import seeded
from .guard import Restrictions
from .questions import Question, Verdict

SAMPLES_PER_CLUSTER = 20
FEATURE_DIM = 32
SPLIT_CLASS_COUNT = 2  # novel classes that are split into two clusters
# The Bayes-optimal rule that sees only the cluster sizes and the stock list reaches 62.5% on the marked problems.
ZERO_CREDIT_ACCURACY = 0.63
FULL_CREDIT_ACCURACY = 0.7


@cache
def _load_features_and_words() -> tuple[Tensor, Tensor]:
    """Return unit PCA features (class, sample, dim) of the pixels, and word vectors (class, class)."""
    images, image_classes = fashion()
    pixels = F.avg_pool2d(images[:, 0].float(), 2).flatten(1)
    pixels = pixels - pixels.mean(0)
    components = torch.linalg.eigh(pixels.T @ pixels).eigenvectors[:, -FEATURE_DIM:]
    features = F.normalize(pixels @ components, dim=1)
    features_by_class = features[class_ids(image_classes, FASHION).argsort(stable=True)].unflatten(
        0, (len(FASHION), -1)
    )
    return features_by_class, torch.linalg.qr(name_vectors(FASHION).T).R.T


def _rotate_randomly(vectors: Tensor) -> Tensor:
    return vectors @ torch.linalg.qr(torch.randn(vectors.shape[-1], vectors.shape[-1])).Q


def _draw_splits() -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Yield the known features, novel features, word vectors and true names of each choice of 3 or 4 novel classes."""
    features, word_vectors = _load_features_and_words()
    class_indices = range(len(features))
    for choice in chain(combinations(class_indices, 3), combinations(class_indices, 4)):
        order = torch.randperm(len(features))
        is_novel = torch.isin(order, torch.tensor(choice))
        known_classes = order[~is_novel]
        novel_classes = order[is_novel]
        true_names = torch.randperm(len(novel_classes))
        sample = _rotate_randomly(features[:, torch.randperm(features.shape[1])[: 2 * SAMPLES_PER_CLUSTER]])
        words = _rotate_randomly(word_vectors[torch.cat([known_classes, novel_classes])])
        yield sample[known_classes], sample[novel_classes[true_names]], words, true_names


def _sort_along_first_component(features: Tensor) -> Tensor:
    """Sort the samples of each class in `features` (class, sample, dim) by their first principal component."""
    centered = features - features.mean(1, keepdim=True)
    order = torch.linalg.svd(centered, full_matrices=False).U[..., 0].argsort()
    return features[torch.arange(len(features))[:, None], order]


def draw_piles(seed: int) -> tuple[list[tuple], list[Tensor]]:
    """Draw 330 naming problems: one for each choice of three or four novel classes among ten.

    Args:
        seed: Determines the samples, rotations and sizes.

    Returns:
        The problems, each `(known, clusters, words, sizes, stock)` as the assignment describes them, and for each
        problem the true name (cluster,) of every cluster, counted from 0 among the novel names.
    """
    with seeded(seed):
        splits = list(_draw_splits())
    problems = []
    all_true_names = []
    with seeded(seed, 1):
        for known, novel, words, true_names in splits:
            novel[:SPLIT_CLASS_COUNT] = _sort_along_first_component(novel[:SPLIT_CLASS_COUNT])
            order = torch.randperm(len(novel) + SPLIT_CLASS_COUNT)
            halves = [novel[:, :SAMPLES_PER_CLUSTER], novel[:SPLIT_CLASS_COUNT, SAMPLES_PER_CLUSTER:]]
            true_names = torch.cat([true_names, true_names[:SPLIT_CLASS_COUNT]])[order]
            sizes = (50 * 20 ** torch.rand(len(true_names))).round()
            stock = (true_names.bincount(sizes) * (0.2 * torch.randn(len(novel))).exp()).round()
            problems.append((known[:, :SAMPLES_PER_CLUSTER], torch.cat(halves)[order], words, sizes, stock))
            all_true_names.append(true_names)
    return problems, all_true_names


def paper_names(known: Tensor, clusters: Tensor, words: Tensor) -> Tensor:
    """Name clusters by the paper's Eq. 1, Eq. 2 and Algorithm 1.

    Args:
        known: (known class, sample, dim) features.
        clusters: (cluster, sample, dim) features.
        words: (name, word dim) word vectors: the known classes in order, then the novel names.

    Returns:
        (cluster,) indices among the novel names, or -1 for a cluster that is left over.
    """
    known_count, samples_per_class = known.shape[:2]
    labels = torch.arange(known_count).repeat_interleave(samples_per_class)
    prototypes = class_means(known.flatten(0, 1), labels, len(words))
    name_probabilities = semantic_scores(cosine(clusters.flatten(0, 1), prototypes), similarity_matrix(words))
    memberships = torch.eye(len(clusters)).repeat_interleave(samples_per_class, dim=0)
    novel_probabilities = F.normalize(name_probabilities[:, known_count:], p=1, dim=1)
    return pseudo_labels(memberships, novel_probabilities)[::samples_per_class]


def accuracies(answers: Sequence[Any], truths: Sequence[Tensor]) -> Tensor:
    """Compute the fraction of correctly named clusters in each problem.

    Args:
        answers: For each problem, the predicted names (cluster,).
        truths: For each problem, the true names (cluster,).

    Returns:
        (problem,) accuracies from 0 to 1.
    """
    return torch.stack([(torch.as_tensor(names) == truth).float().mean() for names, truth in zip(answers, truths)])


@cache
def create_naming_question(*seeds: int) -> Question:
    """Create the question that scores `name_clusters` by its mean accuracy.

    Args:
        *seeds: Each adds the problems of `draw_piles`.
    """
    problems = []
    true_names = []
    for seed in seeds:
        seed_problems, seed_true_names = draw_piles(seed)
        problems += seed_problems
        true_names += seed_true_names

    def score_values(answers: list) -> Verdict:
        if [torch.tensor(names).shape for names in answers] != [names.shape for names in true_names]:
            return Verdict(0, "Return one name for each cluster: a tensor of shape (cluster,).")
        if any(max(names) > expected.max() for names, expected in zip(answers, true_names)):
            return Verdict(0, "Count the novel names from 0: with three of them, each answer is 0, 1 or 2.")
        accuracy = accuracies(answers, true_names).mean().item()
        credit = (accuracy - ZERO_CREDIT_ACCURACY) / (FULL_CREDIT_ACCURACY - ZERO_CREDIT_ACCURACY)
        scale = f"Marks run from {ZERO_CREDIT_ACCURACY:.0%} to {FULL_CREDIT_ACCURACY:.0%}."
        return Verdict(min(max(credit, 0), 1), f"{accuracy:.1%} of the names are correct. {scale}")

    data_sources = (draw_piles, _draw_splits, _load_features_and_words, fashion, name_vectors)
    restrictions = Restrictions(tuple(function.__name__ for function in data_sources))
    return Question(f"{len(problems)} problems", problems, restrictions, score_values)

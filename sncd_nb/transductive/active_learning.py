"""Learning from annotations with a Gaussian process, and choosing what to annotate by facility location."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from .config import EngineConfig
from .kernels import JITTER, compute_inverse_root, compute_kernel
from .neighbors import CHUNK_SIZE, sample_indices
from .types import SampleTable


@dataclass(frozen=True)
class ProcessInputs(SampleTable):
    """The Gaussian-process prior at some samples. An outcome is a class or, in the last column, "none of these".

    Attributes:
        features: (sample_count, feature_dim) smoothed unit vectors.
        cluster_indices: (sample_count,) clusters before any annotation.
        means: (sample_count, outcome_count) prior mean of the one-hot outcome. Uncertain samples have small rows.
        deviations: (sample_count,) prior standard deviation. Confident samples have a small one.
    """

    features: Tensor
    cluster_indices: Tensor
    means: Tensor
    deviations: Tensor


def compute_correlation(first: ProcessInputs, second: ProcessInputs, config: EngineConfig) -> Tensor:
    """Return the (first_count, second_count) Gaussian kernel, reduced between different clusters.

    Args:
        first: Some samples.
        second: Other samples.
        config: Supplies `kernel_gamma` and `between_cluster_correlation`.
    """
    kernel = compute_kernel(first.features, second.features, config.kernel_gamma)
    is_same_cluster = first.cluster_indices[:, None] == second.cluster_indices
    return kernel.where(is_same_cluster, config.between_cluster_correlation * kernel)


def compute_annotation_noise(
    inputs: ProcessInputs, predicted: Tensor, annotated: Tensor, mean_confidence: float, config: EngineConfig
) -> Tensor:
    """Return the (annotation_count,) variance of the part of each annotation that says nothing about other samples.

    If a confident model receives only corrections in a region, a user has searched for its errors, and the similar
    samples that were left alone are probably right. Such a correction stays local until it is made several times.

    Args:
        inputs: The prior at the annotated samples.
        predicted: (annotation_count,) outcomes before the annotations.
        annotated: (annotation_count,) annotated outcomes.
        mean_confidence: The model's estimate of its accuracy.
        config: Supplies the kernel, `minimum_uncertainty`, `trusted_confidence` and `correction_noise`.
    """
    is_correction = (predicted != annotated).float()
    references = sample_indices(len(annotated), config.landmark_count // 4)
    correlations = compute_correlation(inputs, inputs.select(references), config)
    correction_rate = correlations @ is_correction[references] / correlations.sum(1)
    threshold = config.trusted_confidence
    selection_bias = ((mean_confidence * correction_rate - threshold).relu() / (1 - threshold)) ** 2
    pairs = predicted * (annotated.max() + 1) + annotated
    _, pair_indices, pair_counts = pairs.unique(return_inverse=True, return_counts=True)
    isolation = (-(pair_counts[pair_indices] - 1) / 2).exp()
    return config.minimum_uncertainty**2 + config.correction_noise * selection_bias * isolation * is_correction


def interleave_by_class(class_indices: Tensor) -> Tensor:
    """Return an order with the first sample of every class, then the second of every class, and so on.

    Args:
        class_indices: (sample_count,) classes.
    """
    ordered, order = class_indices.sort(stable=True)
    ranks = torch.arange(len(ordered)) - torch.searchsorted(ordered, ordered)
    return order[ranks.argsort(stable=True)]


@dataclass(frozen=True)
class GaussianProcess:
    """The posterior of a Gaussian process on the errors of the prior, through inducing points.

    Attributes:
        landmarks: The inducing points: all annotated samples, or an equal share of each class.
        weights: (landmark_count, outcome_count) map from correlations to the posterior mean of the error.
        precision: (landmark_count, landmark_count) quadratic form from correlations to the explained variance.
    """

    landmarks: ProcessInputs
    weights: Tensor
    precision: Tensor

    @classmethod
    def fit(cls, inputs: ProcessInputs, outcomes: Tensor, noise: Tensor, config: EngineConfig) -> Self:
        """Condition the process on annotations.

        Args:
            inputs: The prior at the annotated samples.
            outcomes: (annotation_count,) annotated outcomes.
            noise: (annotation_count,) variance of each annotation.
            config: Supplies the kernel. Half of `landmark_count` inducing points keep each update interactive.
        """
        landmarks = inputs.select(interleave_by_class(outcomes)[: config.landmark_count // 2])
        whitening = compute_inverse_root(compute_correlation(landmarks, landmarks, config), JITTER)
        design = compute_correlation(inputs, landmarks, config) @ whitening
        design *= (inputs.deviations / noise.sqrt())[:, None]
        residuals = (F.one_hot(outcomes, inputs.means.shape[1]) - inputs.means) / noise.sqrt()[:, None]
        shrinkage = compute_inverse_root(design.T @ design, 1.0)
        transform = whitening @ shrinkage
        weights = transform @ (shrinkage.T @ (design.T @ residuals))
        return cls(landmarks, weights, whitening @ whitening.T - transform @ transform.T)

    def predict(self, inputs: ProcessInputs, config: EngineConfig) -> tuple[Tensor, Tensor]:
        """Compute the posterior at some samples.

        Args:
            inputs: The prior at the samples.
            config: Supplies the kernel.

        Returns:
            (sample_count, outcome_count) posterior means, and the (sample_count,) fraction of the prior variance
            that the annotations explain.
        """
        means = inputs.means.clone()
        explained = torch.empty(len(means))
        for start in range(0, len(means), CHUNK_SIZE):
            rows = slice(start, start + CHUNK_SIZE)
            correlations = compute_correlation(inputs.select(rows), self.landmarks, config)
            means[rows] += inputs.deviations[rows, None] * (correlations @ self.weights)
            explained[rows] = ((correlations @ self.precision) * correlations).sum(1)
        return means, explained.clamp(0, 1) * (inputs.deviations > 0)


def maximize_coverage(similarities: Tensor, coverage: Tensor, weights: Tensor, count: int) -> Tensor:
    """Maximize the weighted facility-location function greedily, which is within 1 - 1/e of the optimum.

    Args:
        similarities: (sample_count, sample_count) symmetric, nonnegative similarities.
        coverage: (sample_count,) each sample's similarity to the nearest earlier selection.
        weights: (sample_count,) value of covering each sample.
        count: Maximum number of samples to select.

    Returns:
        The selected indices, in order of selection.
    """
    coverage = coverage.clone()
    gains = weights @ (similarities - coverage[:, None]).clamp_(min=0)
    selected = []
    for _ in range(min(count, len(gains))):
        best = int(gains.argmax())
        selected.append(best)
        improved = (similarities[best] > coverage).nonzero()[:, 0]
        before = coverage[improved, None]
        after = similarities[best, improved, None]
        gains -= weights[improved] @ (similarities[improved].clamp_(before, after) - before)
        gains[best] = -torch.inf
        coverage[improved] = after[:, 0]
    return torch.tensor(selected, dtype=torch.long)


def select_queries(
    features: Tensor,
    uncertainty: Tensor,
    is_annotated: Tensor,
    query_count: int,
    config: EngineConfig,
    max_candidate_count: int = 2000,
) -> Tensor:
    """Select samples that are similar to many uncertain samples which no annotation covers yet.

    Args:
        features: (sample_count, feature_dim) smoothed unit vectors.
        uncertainty: (sample_count,) values in [0, 1].
        is_annotated: (sample_count,) samples that must not be selected.
        query_count: Maximum number of samples to select.
        config: Supplies `kernel_gamma`; a query covers half the squared bandwidth that its annotation influences.
        max_candidate_count: Size of the random pool to select from. Further queries follow by uncertainty.

    Returns:
        Sample indices, most useful first.
    """
    remaining = (~is_annotated).nonzero()[:, 0]
    annotated = is_annotated.nonzero()[:, 0]
    pool = remaining[sample_indices(len(remaining), max_candidate_count)]
    annotated = annotated[sample_indices(len(annotated), max_candidate_count)]
    gamma = 2 * config.kernel_gamma
    coverage = F.pad(compute_kernel(features[pool], features[annotated], gamma), (0, 1)).amax(1)
    similarities = compute_kernel(features[pool], features[pool], gamma)
    selected = pool[maximize_coverage(similarities, coverage, uncertainty[pool] ** 2, query_count)]
    remaining = remaining[~torch.isin(remaining, selected)]
    return torch.cat([selected, remaining[uncertainty[remaining].argsort(descending=True, stable=True)]])[:query_count]

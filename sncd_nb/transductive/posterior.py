"""From estimates and annotations to the posterior. This is the fast stage, which runs after every annotation."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .active_learning import GaussianProcess, ProcessInputs, compute_annotation_noise
from .calibration import apply_weights, compute_update_signals
from .clusters import (
    apply_cluster_edits,
    compute_centroids,
    find_majority_classes,
    find_nearest_clusters,
    move_reclassified_samples,
)
from .config import EngineConfig
from .imputation import compute_margins
from .new_samples import NewSamples
from .state import Estimates, FittedState
from .types import NO_CLASS, Annotations, Posterior


def build_process_inputs(
    estimates: Estimates, class_count: int, annotated_clusters: Tensor, config: EngineConfig
) -> ProcessInputs:
    """Turn estimates into the prior of the Gaussian process.

    A named sample's mean is its class probabilities times its confidence. An unnamed sample follows any similar
    annotation in its own cluster, and no annotation in another cluster.

    Args:
        estimates: Predictions before any annotation.
        class_count: Number of classes including those that annotations add.
        annotated_clusters: Indices of the clusters that hold an annotation.
        config: Supplies `minimum_uncertainty` and `trusted_confidence`.
    """
    is_named = estimates.class_indices != NO_CLASS
    named_means = estimates.scores.softmax(1) * (is_named * estimates.confidence.clamp(min=0.01))[:, None]
    means = F.pad(named_means, (0, class_count + 1 - named_means.shape[1]))
    means[:, -1] = config.trusted_confidence * ~is_named
    named_deviations = (1 - estimates.confidence).clamp(min=config.minimum_uncertainty)
    deviations = named_deviations.where(is_named, torch.isin(estimates.cluster_indices, annotated_clusters).float())
    return ProcessInputs(estimates.smoothed_features.float(), estimates.cluster_indices, means, deviations)


def fit_annotations(
    estimates: Estimates, indices: Tensor, class_indices: Tensor, class_count: int, config: EngineConfig
) -> GaussianProcess:
    """Condition the Gaussian process on annotations.

    Args:
        estimates: Predictions for the fitted samples.
        indices: (annotation_count,) annotated samples, at least one.
        class_indices: (annotation_count,) their classes, or `NO_CLASS`.
        class_count: Number of classes including those that annotations add.
        config: The engine's constants.
    """
    annotated = estimates.select(indices)
    outcomes = class_indices % (class_count + 1)
    is_named = (estimates.class_indices != NO_CLASS) & (estimates.cluster_indices >= 0)
    mean_confidence = float(estimates.confidence[is_named].mean().nan_to_num())
    predicted = outcomes.where(annotated.class_indices == NO_CLASS, annotated.class_indices)
    inputs = build_process_inputs(annotated, class_count, annotated.cluster_indices, config)
    noise = compute_annotation_noise(inputs, predicted, outcomes, mean_confidence, config)
    return GaussianProcess.fit(inputs, outcomes, noise, config)


@dataclass(frozen=True)
class Beliefs:
    """Estimates, updated by annotations.

    Attributes:
        means: (sample_count, class_count + 1) posterior mean of the one-hot outcome.
        class_indices: (sample_count,) best class, or `NO_CLASS`.
        prior_logits: (sample_count,) log-odds of that outcome before the annotations.
        update_signals: Result of `compute_update_signals`.
        confidence: (sample_count,) probability that it is right.
    """

    means: Tensor
    class_indices: Tensor
    prior_logits: Tensor
    update_signals: Tensor
    confidence: Tensor

    @property
    def uncertainty(self) -> Tensor:
        """(sample_count,) 1 minus the margin between the two best outcomes."""
        return 1 - compute_margins(self.means).clamp(max=1)

    def compute_probabilities(self, scores: Tensor, temperature: float = 5.0) -> Tensor:
        """Return (sample_count, class_count) probabilities that peak where `means` does, flatter at low confidence.

        Args:
            scores: (sample_count, fitted_class_count) mean-field scores.
            temperature: Temperature of the distribution that receives the probability `1 - confidence`.
        """
        class_means = self.means[:, :-1]
        if class_means.shape[1] == 0:
            return class_means
        # An annotation raises its class a little everywhere, so the scores rank the classes below this level.
        floor = class_means.amax(1, keepdim=True).clamp(min=1e-6) / 4
        fallback = floor * F.pad(scores.softmax(1), (0, class_means.shape[1] - scores.shape[1]))
        log_means = (class_means.where(class_means > floor, fallback) + 1e-30).log()
        return (log_means / temperature).softmax(1).lerp(log_means.softmax(1), self.confidence[:, None])


def update_beliefs(
    estimates: Estimates,
    process: GaussianProcess | None,
    annotated_clusters: Tensor,
    class_count: int,
    config: EngineConfig,
    excluded_count: int = 0,
) -> Beliefs:
    """Apply the Gaussian process to some samples' estimates.

    Args:
        estimates: Predictions before any annotation.
        process: Result of `fit_annotations`, or `None` if there are no annotations.
        annotated_clusters: Indices of the clusters that hold an annotation.
        class_count: Number of classes including those that annotations add.
        config: The engine's constants.
        excluded_count: Number of leading classes that the samples cannot have.
    """
    inputs = build_process_inputs(estimates, class_count, annotated_clusters, config)
    means = inputs.means
    explained = torch.zeros(len(means))
    if process is not None:
        means, explained = process.predict(inputs, config)
    means[:, :excluded_count] = -1
    class_indices = (means.argmax(1) + 1) % (class_count + 1) - 1
    is_unchanged = class_indices == estimates.class_indices
    prior_logits = estimates.confidence.where(is_unchanged, (1 - estimates.confidence) / 2).logit(1e-3)
    signals = compute_update_signals(means, prior_logits, explained)
    confidence = (prior_logits + apply_weights(signals, config.update_weights)).sigmoid()
    confidence = estimates.confidence.where(is_unchanged & (explained == 0), confidence)
    return Beliefs(means, class_indices, prior_logits, signals, confidence)


def _compute_typicality(features: Tensor, cluster_indices: Tensor, centroids: Tensor) -> Tensor:
    return torch.linalg.vecdot(features, F.pad(centroids, (0, 0, 0, 1))[cluster_indices])


def summarize_fitted_samples(
    state: FittedState, beliefs: Beliefs, annotations: Annotations, config: EngineConfig
) -> Posterior:
    """Return the posterior of the fitted samples, in which labels and annotations outrank the model.

    Args:
        state: The fit.
        beliefs: Result of `update_beliefs` for the fitted samples.
        annotations: The annotations.
        config: The engine's constants.
    """
    indices, annotated_classes = annotations.to_tensors()
    is_annotated = (state.labels != NO_CLASS).index_fill(0, indices, True)
    given_classes = state.labels.index_put((indices,), annotated_classes)
    class_indices = given_classes.where(is_annotated, beliefs.class_indices)
    probabilities = beliefs.compute_probabilities(state.estimates.scores)
    certain = (given_classes != NO_CLASS).nonzero()[:, 0]
    probabilities[certain] = 0
    probabilities[certain, given_classes[certain]] = 1

    features = state.features.float()
    is_reclassified = is_annotated | (class_indices != state.estimates.class_indices)
    clusters = move_reclassified_samples(features, state.estimates.cluster_indices, class_indices, is_reclassified)
    clusters = apply_cluster_edits(features, clusters, class_indices, annotations.cluster_edits, config)
    centroids = compute_centroids(features, clusters, int(clusters.max()) + 1)
    return Posterior(
        probabilities=probabilities,
        class_indices=class_indices,
        confidence=beliefs.confidence.masked_fill(is_annotated, 1),
        cluster_indices=clusters,
        typicality=_compute_typicality(features, clusters, centroids),
        is_annotated=is_annotated,
        is_novel=torch.zeros_like(is_annotated),
        uncertainty=beliefs.uncertainty.clamp(min=config.minimum_uncertainty).masked_fill(is_annotated, 0),
    )


def summarize_new_samples(state: FittedState, samples: NewSamples, beliefs: Beliefs, fitted: Posterior) -> Posterior:
    """Return the posterior of new samples. Each joins the nearest cluster that has its class.

    Args:
        state: The fit.
        samples: Result of `estimate_new_samples`.
        beliefs: Result of `update_beliefs` for the new samples.
        fitted: The posterior of the fitted samples.
    """
    majorities = find_majority_classes(fitted.cluster_indices, fitted.class_indices)
    centroids = compute_centroids(state.features, fitted.cluster_indices, len(majorities))
    clusters = find_nearest_clusters(samples.features, beliefs.class_indices, centroids, majorities)
    return Posterior(
        probabilities=beliefs.compute_probabilities(samples.estimates.scores),
        class_indices=beliefs.class_indices,
        confidence=beliefs.confidence,
        cluster_indices=clusters,
        typicality=_compute_typicality(samples.features, clusters, centroids),
        is_annotated=torch.zeros_like(samples.is_novel),
        is_novel=samples.is_novel,
        uncertainty=beliefs.uncertainty,
    )

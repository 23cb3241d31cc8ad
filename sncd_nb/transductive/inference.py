"""The one inference path. Fitted and new samples take the same steps; a fitted sample only leaves itself out."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from .calibration import apply_weights, compute_confidence_signals
from .config import EngineConfig
from .evidence import EXCLUDED_LOGIT
from .neighbors import Neighbors, smooth_features
from .open_set import (
    compute_negative_label_gaps,
    compute_prototype_distances,
    compute_rejection_signals,
)
from .state import ClassModel, Estimates, GraphValues
from .types import NO_CLASS, LabelSet


def read_graph_values(graph_values: GraphValues, neighbors: Neighbors) -> GraphValues:
    """Return the mean of each value over each sample's neighbors.

    Args:
        graph_values: Values of the fitted samples.
        neighbors: Some samples' neighbors among the fitted samples.
    """
    return GraphValues(*(neighbors.average(getattr(graph_values, column.name)) for column in fields(GraphValues)))


@dataclass(frozen=True)
class ScoredSamples:
    """Fitted or new samples with their scores.

    Attributes:
        features: (sample_count, feature_dim) fused unit vectors.
        prior_logits: (sample_count, class_count) the scorer's logits plus the class offsets.
        scores: (sample_count, class_count) mean-field scores.
        own_logits: (sample_count,) best zero-shot logit of each sample; zeros without an image-text model.
        context: Result of `read_graph_values`.
    """

    features: Tensor
    prior_logits: Tensor
    scores: Tensor
    own_logits: Tensor
    context: GraphValues


@dataclass(frozen=True)
class Signals:
    """The inputs of the logistic regressions for rejection and for confidence.

    Attributes:
        rejection: Result of `compute_rejection_signals`.
        rejection_logits: (sample_count,) log-odds that no class fits.
        confidence: Result of `compute_confidence_signals`.
    """

    rejection: Tensor
    rejection_logits: Tensor
    confidence: Tensor


def compute_signals(samples: ScoredSamples, model: ClassModel, label_set: LabelSet, config: EngineConfig) -> Signals:
    """Measure how well each sample's best class fits it.

    Args:
        samples: The samples, with scores for at least one class.
        model: The fitted parameters.
        label_set: The classes.
        config: The engine's constants.
    """
    context = samples.context
    known_count = label_set.known_count
    best = samples.scores.argmax(1)
    gaps = compute_negative_label_gaps(context.max_logits, samples.own_logits, model.graph_values.max_logits, config)
    distances = compute_prototype_distances(context.features, best, model.references)
    rejection = compute_rejection_signals(gaps, distances, best, model.references, known_count, config)
    if not model.has_prior:
        # Only labels vote. A class fits where it has at least a quarter of the votes that it has at its own labels.
        rejection_logits = -(4 * context.votes.gather(1, best[:, None])[:, 0]).log()
    elif label_set.closed_set or not model.has_negative_labels:
        rejection_logits = torch.full_like(gaps, -torch.inf)
    else:
        rejection_logits = apply_weights(rejection, config.rejection_weights)
    confidence = compute_confidence_signals(
        samples.scores, samples.prior_logits, context.votes, distances, rejection_logits, known_count
    )
    return Signals(rejection, rejection_logits, confidence)


def estimate_classes(
    samples: ScoredSamples, cluster_indices: Tensor, model: ClassModel, label_set: LabelSet, config: EngineConfig
) -> Estimates:
    """Decide between each sample's best class and "none of these", with a calibrated confidence.

    Args:
        samples: The samples and their scores.
        cluster_indices: (sample_count,) their clusters.
        model: The fitted parameters.
        label_set: The classes.
        config: The engine's constants.
    """
    scores = samples.scores
    smoothed = smooth_features(samples.features, samples.context.features).half()
    if label_set.class_count == 0:
        return Estimates(
            smoothed, scores, torch.full((len(scores),), NO_CLASS), torch.zeros(len(scores)), cluster_indices
        )
    signals = compute_signals(samples, model, label_set, config)
    is_rejected = (signals.rejection_logits > 0) | (scores.amax(1) < EXCLUDED_LOGIT / 2)
    class_confidence = apply_weights(signals.confidence, config.confidence_weights).sigmoid()
    if model.has_prior and label_set.text_embeddings is None:
        # The weights are fitted to zero-shot logits, so another scorer's own probabilities count for half.
        votes = samples.context.votes.gather(1, scores.argmax(1, keepdim=True))[:, 0]
        class_confidence = (class_confidence + votes) / 2
    # "None of these" is right less often than its log-odds say where the names are vague, so it stays below 0.9.
    rejection_confidence = signals.rejection_logits.clamp(max=2).sigmoid() * model.has_prior
    confidence = rejection_confidence.where(is_rejected, class_confidence)
    return Estimates(smoothed, scores, scores.argmax(1).masked_fill(is_rejected, NO_CLASS), confidence, cluster_indices)

"""The stages of a fit that combine several methods."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from .assignment import compute_text_logits
from .config import EngineConfig
from .evidence import EXCLUDED_LOGIT, compute_known_class_penalties, compute_label_weights, estimate_class_presence
from .fusion import fit_projection, normalize_block
from .imputation import PartialEmbeddings, embed_adaptively, impute_embeddings
from .inference import ScoredSamples, read_graph_values
from .kernels import KernelRidge
from .neighbors import Neighbors, build_graph, diffuse, select_seeds, smooth_features
from .open_set import compute_max_logits, fit_class_references
from .propagation import (
    PropagationModel,
    compute_sinkhorn_offsets,
    compute_soft_labels,
    estimate_logit_bias,
    fit_mixture,
    run_mean_field,
)
from .state import ClassModel, GraphValues, Samples
from .types import NO_CLASS, Features, LabelSet

MAX_SMALL_SET_SIZE = 1500
"""Embedding a set of up to this size takes little time, so it must pass a stricter check than a large one."""

MIN_PILOT_CLASS_COUNT = 20
"""The first batch of embeddings is sized for at least this many classes, since unlisted classes may occur."""

MIN_FUSED_FRACTION = 0.25
"""The image-text embeddings become part of the fused features if more than this fraction of them is computed."""


def get_embedder(features: Features, first_index: int = 0) -> Callable[[Tensor], Tensor] | None:
    """Return the function that computes embeddings, or `None` without an image-text model.

    Args:
        features: Some samples.
        first_index: Sample index by which the returned function addresses the first of them.
    """
    embed_images = features.embed_images if features.image_embeddings is None else features.image_embeddings.__getitem__
    if embed_images is None:
        return None
    return lambda indices: normalize_block(embed_images(indices - first_index))


def select_embeddings(
    smoothed: Tensor,
    embeddings: PartialEmbeddings,
    candidates: Tensor,
    embed_images: Callable[[Tensor], Tensor],
    label_set: LabelSet,
    config: EngineConfig,
    seed: int,
) -> PartialEmbeddings:
    """Embed a pilot batch that covers the candidates, and then as many more as the held-out check requires.

    Args:
        smoothed: (sample_count, feature_dim) smoothed visual features.
        embeddings: Embeddings of earlier samples.
        candidates: Indices of the samples that may be embedded, at least one.
        embed_images: Function from sample indices to their embeddings.
        label_set: The classes.
        config: The engine's constants.
        seed: Seed of the pilot batch.
    """
    class_count = label_set.class_count - (label_set.known_count if label_set.closed_set else 0)
    has_texts = label_set.text_embeddings is not None and class_count > 1
    first_size = config.embeddings_per_class * MIN_PILOT_CLASS_COUNT
    if len(candidates) <= MAX_SMALL_SET_SIZE:
        first_size = max(first_size, len(candidates) // 3 if has_texts else len(candidates))
        config = replace(config, decisive_margin=0.0)
    # The first batch does not depend on the classes, so a run with further names finds it in the cache.
    remaining = candidates
    for batch_size in (first_size, config.embeddings_per_class * class_count - first_size):
        if batch_size > 0 and len(remaining) > 0:
            batch = remaining[select_seeds(smoothed[remaining], batch_size, seed)]
            embeddings = embeddings.extend(batch, embed_images(batch))
            remaining = remaining[~torch.isin(remaining, batch)]
    if label_set.text_embeddings is None or not has_texts:
        return embeddings
    scaled_texts = label_set.logit_scale * label_set.text_embeddings[-class_count:].float()
    return embed_adaptively(smoothed, embeddings, candidates, embed_images, scaled_texts, config)


def fuse_samples(
    visual_blocks: tuple[Tensor, ...],
    features: Features,
    embeddings: PartialEmbeddings,
    label_set: LabelSet,
    config: EngineConfig,
    seed: int,
) -> Samples:
    """Compute the necessary image-text embeddings, and fit the fused feature space.

    Args:
        visual_blocks: (sample_count, block_dim) unit vectors of all samples.
        features: The new samples, which are the last ones.
        embeddings: Embeddings of earlier samples.
        label_set: The classes, with the labels of all samples.
        config: The engine's constants.
        seed: Seed of the pilot batch.
    """
    assert label_set.labels is not None
    sample_count = len(visual_blocks[0])
    new_indices = torch.arange(sample_count - len(features), sample_count)
    embed_images = get_embedder(features, sample_count - len(features))
    minimum_count = config.embeddings_per_class * MIN_PILOT_CLASS_COUNT
    if embed_images is not None and (features.image_embeddings is not None or len(features) <= minimum_count):
        embeddings = embeddings.extend(new_indices, embed_images(new_indices))
        embed_images = None
    smoothed = torch.empty(sample_count, 0)
    if len(embeddings.indices) < sample_count:
        projection = fit_projection(visual_blocks, None, config)
        fused = projection.project(visual_blocks)
        if embed_images is None and len(embeddings.indices) == 0:
            return Samples(visual_blocks, embeddings, projection, fused)
        smoothed = smooth_features(fused, diffuse(fused, build_graph(fused, config), config))
        if embed_images is not None:
            is_candidate = (label_set.labels[new_indices] == NO_CLASS) | (label_set.labels != NO_CLASS).all()
            if sample_count <= MAX_SMALL_SET_SIZE:
                is_candidate[:] = True
            candidates = new_indices[is_candidate]
            embeddings = select_embeddings(smoothed, embeddings, candidates, embed_images, label_set, config, seed)
        # If only the labeled samples had imputed embeddings, the fused features would separate them from the others.
        is_embedded = torch.zeros(sample_count).index_fill(0, embeddings.indices, 1)
        groups = (is_embedded, is_embedded[label_set.labels != NO_CLASS])
        if any(group.mean() <= MIN_FUSED_FRACTION for group in groups):
            return Samples(visual_blocks, embeddings, projection, fused)
    image_embeddings = complete_embeddings(smoothed, embeddings, config)
    assert image_embeddings is not None
    projection = fit_projection(visual_blocks, image_embeddings, config)
    return Samples(visual_blocks, embeddings, projection, projection.project([*visual_blocks, image_embeddings]))


def complete_embeddings(smoothed: Tensor, embeddings: PartialEmbeddings, config: EngineConfig) -> Tensor | None:
    """Return (sample_count, embedding_dim) computed or imputed embeddings, or `None` if none is computed.

    Args:
        smoothed: (sample_count, feature_dim) smoothed unit vectors.
        embeddings: The computed embeddings.
        config: The engine's constants.
    """
    if len(embeddings.indices) == 0:
        return None
    if len(embeddings.indices) == len(smoothed):
        return embeddings.values[embeddings.indices.argsort()]
    return impute_embeddings(smoothed, embeddings, config)


def estimate_limited_bias(logits: Tensor, config: EngineConfig) -> Tensor:
    """Run `estimate_logit_bias` with a `bias_weight` of at most the squared diversity of the predicted classes.

    If the samples belong to only a few of the classes, the mean logits are mostly evidence for those classes, and
    removing them gives the samples to similar classes. The diversity is the Gini impurity of the mean probabilities,
    relative to that of classes of equal size.

    Args:
        logits: (sample_count, class_count) prior logits.
        config: Supplies `bias_weight` and `decisive_margin`.

    Returns:
        (class_count,) bias to subtract from the logits.
    """
    class_count = logits.shape[1]
    impurity = 1 - float(logits.softmax(1).mean(0).square().sum())
    diversity = impurity * class_count / max(class_count - 1, 1)
    return estimate_logit_bias(logits, replace(config, bias_weight=min(config.bias_weight, diversity**2)))


def compute_logit_offsets(logits: Tensor, neighbors: Neighbors, label_set: LabelSet, config: EngineConfig) -> Tensor:
    """Return the (class_count,) offsets that remove the bias toward attractive names and toward known classes.

    Args:
        logits: (sample_count, class_count) result of the scorer.
        neighbors: The samples' graph.
        label_set: The classes and labels.
        config: The engine's constants.
    """
    assert label_set.labels is not None
    is_unlabeled = label_set.labels == NO_CLASS
    known_count = label_set.known_count
    if label_set.class_count == 0:
        return torch.zeros(0)
    if label_set.closed_set and known_count < label_set.class_count and is_unlabeled.any():
        novel_offsets = -estimate_limited_bias(logits[is_unlabeled, known_count:], config)
        return F.pad(novel_offsets, (known_count, 0), value=EXCLUDED_LOGIT)
    presence = estimate_class_presence(label_set.labels, neighbors, label_set.class_count, config)
    return -estimate_limited_bias(logits, config) - compute_known_class_penalties(presence, known_count, config)


def propagate_labels(
    features: Tensor,
    logits: Tensor,
    logit_offsets: Tensor,
    labels: Tensor,
    config: EngineConfig,
    fixed_scores: Tensor | None = None,
) -> tuple[PropagationModel, Tensor]:
    """Run mean-field inference, and summarize its result for scoring any sample.

    Args:
        features: (sample_count, feature_dim) fused unit vectors.
        logits: (sample_count, class_count) result of the scorer.
        logit_offsets: (class_count,) result of `compute_logit_offsets`.
        labels: (sample_count,) known class index, or `NO_CLASS`.
        config: The engine's constants.
        fixed_scores: (sample_count, class_count) scores that replace the inference, for a migrated run.

    Returns:
        The model, and the (sample_count, class_count) leave-one-out scores of the samples under it.
    """
    class_count = logits.shape[1]
    label_weights = compute_label_weights(labels, class_count, config)
    ridge = KernelRidge.fit(features if class_count > 0 else features[:1], config)
    size_offsets = torch.zeros(class_count)
    if class_count == 0:
        return PropagationModel(ridge.solve(logits[:1]), fit_mixture(features, logits, config), size_offsets), logits
    scores = fixed_scores
    if scores is None:
        scores, size_offsets = run_mean_field(logits, -logit_offsets, features, ridge, labels, label_weights, config)
    soft_labels = compute_soft_labels(scores, labels, label_weights)
    model = PropagationModel(ridge.solve(soft_labels), fit_mixture(features, soft_labels, config), size_offsets)
    if fixed_scores is not None:
        return model, fixed_scores
    return model, logits + logit_offsets + model.score(features, config, soft_labels, ridge.leverage)


def diffuse_votes(
    logits: Tensor, labels: Tensor, has_prior: bool, neighbors: Neighbors, config: EngineConfig
) -> Tensor:
    """Diffuse the labels and the balanced prior probabilities, but not the mean-field scores.

    Args:
        logits: (sample_count, class_count) prior logits.
        labels: (sample_count,) known class index, or `NO_CLASS`.
        has_prior: Whether the logits are informative. If not, only the labels vote, and a class's votes are
            relative to those at its labeled samples.
        neighbors: The samples' graph.
        config: The engine's constants.

    Returns:
        (sample_count, class_count) votes in [0, 1].
    """
    if logits.shape[1] == 0:
        return logits
    label_weights = compute_label_weights(labels, logits.shape[1], config)
    if has_prior:
        balanced_logits = logits + compute_sinkhorn_offsets(logits, config.bias_weight, config.iteration_count)
        votes = compute_soft_labels(balanced_logits, labels, label_weights)
        return F.normalize(diffuse(votes, neighbors, config), p=1, dim=1)
    votes = compute_soft_labels(logits, labels, label_weights) * (labels != NO_CLASS)[:, None]
    diffused = diffuse(votes, neighbors, config)
    usual = (neighbors.average(diffused) * votes).sum(0) / votes.sum(0).clamp(min=1)
    return (diffused / usual.clamp(min=1e-6)).clamp(max=1)


def compute_own_logits(image_embeddings: Tensor | None, label_set: LabelSet, sample_count: int) -> Tensor:
    """Return each sample's (sample_count,) best zero-shot logit, or zeros without an image-text model.

    Args:
        image_embeddings: (sample_count, embedding_dim) computed or imputed embeddings.
        label_set: The classes.
        sample_count: Number of samples.
    """
    if image_embeddings is None or label_set.text_embeddings is None or label_set.class_count == 0:
        return torch.zeros(sample_count)
    return compute_text_logits(image_embeddings, label_set.text_embeddings, label_set.logit_scale).amax(1)


def fit_class_model(
    features: Tensor,
    diffused_features: Tensor,
    neighbors: Neighbors,
    image_embeddings: Tensor | None,
    scorer_logits: Tensor,
    label_set: LabelSet,
    config: EngineConfig,
    fixed_scores: Tensor | None = None,
) -> tuple[ClassModel, ScoredSamples]:
    """Fit all that the class of a sample depends on.

    Args:
        features: (sample_count, feature_dim) fused unit vectors.
        diffused_features: (sample_count, feature_dim) their diffusion.
        neighbors: The samples' graph.
        image_embeddings: (sample_count, embedding_dim) computed or imputed embeddings.
        scorer_logits: (sample_count, class_count) result of the scorer.
        label_set: The classes and labels.
        config: The engine's constants.
        fixed_scores: See `propagate_labels`.

    Returns:
        The model, and the samples with their leave-one-out scores.
    """
    labels = label_set.labels
    assert labels is not None
    has_prior = bool(scorer_logits.any())
    offsets = compute_logit_offsets(scorer_logits, neighbors, label_set, config)
    propagation, scores = propagate_labels(features, scorer_logits, offsets, labels, config, fixed_scores)
    prior_logits = scorer_logits + offsets

    votes = diffuse_votes(prior_logits, labels, has_prior, neighbors, config)
    max_logits = torch.zeros(len(features), 2)
    texts = label_set.text_embeddings
    vocabulary = label_set.vocabulary_embeddings
    has_negative_labels = False
    if image_embeddings is not None and texts is not None and vocabulary is not None and label_set.class_count > 0:
        has_negative_labels = True
        diffused = diffuse(image_embeddings, neighbors, config)
        columns = [compute_max_logits(diffused, words, label_set.logit_scale) for words in (vocabulary, texts)]
        max_logits = torch.stack(columns, dim=1)
    graph_values = GraphValues(diffused_features.half(), votes.half(), max_logits)

    context = read_graph_values(graph_values, neighbors)
    own_logits = compute_own_logits(image_embeddings, label_set, len(features))
    best = F.pad(scores, (0, 1), value=-torch.inf).argmax(1)
    references = fit_class_references(context.features, context.max_logits, best, labels, scores.shape[1], config)
    model = ClassModel(offsets, propagation, graph_values, references, has_prior, has_negative_labels)
    return model, ScoredSamples(features, prior_logits, scores, own_logits, context)

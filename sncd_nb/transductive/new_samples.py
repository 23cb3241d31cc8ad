"""Bringing samples that were not fitted to the start of the inference path."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .assignment import compute_text_logits
from .config import EngineConfig
from .evidence import EXCLUDED_LOGIT
from .fitting import MIN_FUSED_FRACTION, compute_own_logits, get_embedder
from .fusion import normalize_block
from .imputation import NO_EMBEDDINGS, PartialEmbeddings, embed_adaptively, impute_embeddings
from .inference import ScoredSamples, estimate_classes, read_graph_values
from .neighbors import find_neighbors, smooth_features
from .open_set import compute_neighbor_distances, detect_novel_samples
from .state import Estimates, FittedState, Samples
from .types import NO_CLUSTER, Features


@dataclass(frozen=True)
class NewSamples:
    """Samples that were not fitted, before any annotation.

    Attributes:
        features: (sample_count, feature_dim) fused unit vectors.
        estimates: Their predictions.
        is_novel: (sample_count,) whether each is unlike all fitted samples.
    """

    features: Tensor
    estimates: Estimates
    is_novel: Tensor


def project_samples(fitted: Samples, features: Features) -> Samples:
    """Map new samples into the fused space of a fit, embedding them only if that space needs it.

    Args:
        fitted: The fitted samples.
        features: The new samples.
    """
    projection = fitted.projection
    visual_blocks = tuple(normalize_block(block) for block in features.visual_blocks)
    blocks = list(visual_blocks)
    embeddings = NO_EMBEDDINGS
    if len(blocks) < len(projection.block_means):
        embed_images = get_embedder(features)
        if embed_images is not None and len(fitted.embeddings.indices) > MIN_FUSED_FRACTION * len(fitted.features):
            indices = torch.arange(len(features))
            embeddings = PartialEmbeddings(indices, embed_images(indices))
            blocks.append(embeddings.values)
        else:
            blocks.append(projection.block_means[-1].expand(len(features), -1))  # Centering makes this zero.
    fitted_blocks = visual_blocks if fitted.visual_blocks else ()
    return Samples(fitted_blocks, embeddings, projection, projection.project(blocks))


def impute_new_embeddings(
    state: FittedState, features: Features, smoothed: Tensor, is_novel: Tensor, config: EngineConfig
) -> Tensor | None:
    """Embed the novel samples and those that the held-out check requires, and impute the other embeddings.

    Args:
        state: The fit.
        features: The new samples.
        smoothed: (sample_count, feature_dim) their smoothed features.
        is_novel: (sample_count,) result of the novelty test.
        config: The engine's constants.

    Returns:
        (sample_count, embedding_dim) embeddings, or `None` if the fit has no use for them.
    """
    stored = state.samples.embeddings
    stored_count = len(stored.indices)
    texts = state.label_set.text_embeddings
    if stored_count == 0 or texts is None or state.class_count == 0:
        return None
    smoothed = torch.cat([state.estimates.smoothed_features[stored.indices].float(), smoothed])
    embeddings = PartialEmbeddings(torch.arange(stored_count), stored.values)
    embed_images = get_embedder(features, stored_count)
    if embed_images is not None:
        candidates = stored_count + torch.arange(len(features))
        required = candidates if features.image_embeddings is not None else candidates[is_novel]
        if len(required) > 0:
            embeddings = embeddings.extend(required, embed_images(required))
        scaled_texts = state.label_set.logit_scale * texts.float()
        embeddings = embed_adaptively(smoothed, embeddings, candidates, embed_images, scaled_texts, config)
    return impute_embeddings(smoothed, embeddings, config)[stored_count:]


def estimate_new_samples(
    state: FittedState, features: Features, excluded_count: int, config: EngineConfig
) -> NewSamples:
    """Classify new samples with the fitted parameters.

    Args:
        state: The fit.
        features: The new samples, at least one.
        excluded_count: Number of leading classes that they cannot have.
        config: The engine's constants.
    """
    label_set = state.label_set
    samples = project_samples(state.samples, features)
    neighbors = find_neighbors(state.features, config.neighbor_count, samples.features)
    context = read_graph_values(state.model.graph_values, neighbors)
    distances = compute_neighbor_distances(samples.primary_block, state.samples.primary_block, neighbors, config)
    is_novel = detect_novel_samples(distances, state.neighbor_distances)

    image_embeddings: Tensor | None = samples.embeddings.values
    if len(samples.embeddings.indices) == 0:
        smoothed = smooth_features(samples.features, context.features)
        image_embeddings = impute_new_embeddings(state, features, smoothed, is_novel, config)
    if state.has_text_prior and image_embeddings is not None and label_set.text_embeddings is not None:
        logits = compute_text_logits(image_embeddings, label_set.text_embeddings, label_set.logit_scale)
    else:
        logits = neighbors.average(state.scorer_logits)
    # `closed_set` describes the fitted samples alone: a new one may belong to a known class.
    offsets = state.model.logit_offsets
    prior_logits = logits + offsets.masked_fill(offsets == EXCLUDED_LOGIT, -config.known_class_penalty)
    prior_logits[:, :excluded_count] = EXCLUDED_LOGIT
    scores = prior_logits + state.model.propagation.score(samples.features, config)

    own_logits = compute_own_logits(image_embeddings, label_set, len(features))
    neighbor_clusters = state.estimates.cluster_indices[neighbors.indices]
    nearest_unlabeled = (neighbor_clusters == NO_CLUSTER).byte().argmin(1, keepdim=True)
    clusters = neighbor_clusters.gather(1, nearest_unlabeled)[:, 0]
    scored = ScoredSamples(samples.features, prior_logits, scores, own_logits, context)
    estimates = estimate_classes(scored, clusters, state.model, label_set, config)
    # The calibration holds only for samples like the fitted ones.
    confidence = estimates.confidence.clamp(max=0.5).where(is_novel, estimates.confidence)
    return NewSamples(samples.features, replace(estimates, confidence=confidence), is_novel)

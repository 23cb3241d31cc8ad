"""Samples that no class fits: negative labels, prototype distance, conformal novelty tests and suggested names."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .assignment import compute_text_logits
from .clusters import compute_centroids
from .config import EngineConfig
from .neighbors import CHUNK_SIZE, Neighbors


def compute_max_logits(image_embeddings: Tensor, text_embeddings: Tensor, logit_scale: float) -> Tensor:
    """Return the (sample_count,) logit of the text that fits each image best.

    Args:
        image_embeddings: (sample_count, embedding_dim) vectors.
        text_embeddings: (text_count, embedding_dim) unit vectors.
        logit_scale: Factor from a cosine to a logit.
    """
    chunks = image_embeddings.split(CHUNK_SIZE)
    return torch.cat([compute_text_logits(chunk, text_embeddings, logit_scale).amax(1) for chunk in chunks])


def compute_negative_label_gaps(
    neighborhood_logits: Tensor, own_logits: Tensor, fitted_logits: Tensor, config: EngineConfig
) -> Tensor:
    """Return the (sample_count,) logit by which the best negative label beats the best class.

    Both logits come from the sample's neighborhood, which has less noise than the sample. The neighborhood of an
    outlier says nothing about it, so each sample's own class logit is compared with a typical negative label too.

    Args:
        neighborhood_logits: (sample_count, 2) best negative-label logit and best class logit of diffused embeddings.
        own_logits: (sample_count,) best class logit of each sample's own embedding.
        fitted_logits: (fitted_count, 2) the same two logits of all fitted samples.
        config: Supplies `outlier_margin`.
    """
    negative_logits, class_logits = neighborhood_logits.T
    outlier_gaps = negative_logits.clamp(min=fitted_logits[:, 0].median()) - own_logits - config.outlier_margin
    return outlier_gaps.maximum(negative_logits - class_logits)


@dataclass(frozen=True)
class ClassReferences:
    """What the samples that fit each class best look like. Other samples are judged relative to them.

    Attributes:
        gaps: (class_count,) negative-label gap of those samples. It is large for a vague or unfamiliar name.
        prototypes: (class_count, feature_dim) their unit mean direction; zero for a class without samples.
        set_gap: () gap of a typical sample. It is large if the names are broad, or the model does not know the domain.
    """

    gaps: Tensor
    prototypes: Tensor
    set_gap: Tensor


def fit_class_references(
    diffused_features: Tensor,
    neighborhood_logits: Tensor,
    class_indices: Tensor,
    labels: Tensor,
    class_count: int,
    config: EngineConfig,
) -> ClassReferences:
    """Take as each class's references its labeled samples, or else the quartile of its samples that fits it best.

    Args:
        diffused_features: (sample_count, feature_dim) diffused features.
        neighborhood_logits: (sample_count, 2) best negative-label logit and best class logit of diffused embeddings.
        class_indices: (sample_count,) predicted classes.
        labels: (sample_count,) known class index, or a negative value for an unlabeled sample.
        class_count: Number of classes.
        config: Supplies `decisive_margin`.
    """
    negative_logits, class_logits = neighborhood_logits.T
    gaps = negative_logits - class_logits
    class_gaps = torch.zeros(class_count)
    references = labels.clone()
    for class_index in range(class_count):
        is_labeled = labels == class_index
        is_member = (class_indices == class_index) & (labels < 0)
        if is_labeled.any():
            class_gaps[class_index] = gaps[is_labeled].median()
        elif is_member.any():
            class_gaps[class_index] = gaps[is_member].quantile(0.25)
            references[is_member & (class_logits >= class_logits[is_member].quantile(0.75))] = class_index
    prototypes = compute_centroids(F.normalize(diffused_features, dim=1), references, class_count)
    is_novel = (class_indices > labels.max()) & (class_indices < class_count)
    reference_gap = class_gaps[class_indices[is_novel & (labels < 0)]].median().nan_to_num()
    # Most samples may be of unlisted classes, so the references limit what the set's own gaps can excuse.
    set_gap = gaps.quantile(0.6).minimum(reference_gap + config.decisive_margin)
    return ClassReferences(class_gaps.clamp(min=0), prototypes, set_gap.clamp(min=0))


def compute_prototype_distances(
    diffused_features: Tensor, class_indices: Tensor, references: ClassReferences
) -> Tensor:
    """Return the (sample_count,) cosine distance to the prototype of each sample's class; 0 if it has none.

    Args:
        diffused_features: (sample_count, feature_dim) diffused features.
        class_indices: (sample_count,) predicted classes.
        references: Result of `fit_class_references`.
    """
    similarities = F.normalize(diffused_features, dim=1) @ references.prototypes.T
    return (1 - similarities.gather(1, class_indices[:, None])[:, 0]) * references.prototypes.any(1)[class_indices]


def compute_rejection_signals(
    gaps: Tensor,
    distances: Tensor,
    class_indices: Tensor,
    references: ClassReferences,
    known_count: int,
    config: EngineConfig,
) -> Tensor:
    """Return the (sample_count, 5) inputs of the logistic regression that decides "none of these".

    They are the negative-label gap, that of the class's references, that of the set, the prototype distance and a
    constant. A known class needs no familiar name, so its gap is relative to that of its labeled samples.

    Args:
        gaps: (sample_count,) result of `compute_negative_label_gaps`.
        distances: (sample_count,) result of `compute_prototype_distances`.
        class_indices: (sample_count,) predicted classes.
        references: Result of `fit_class_references`.
        known_count: Number of known classes.
        config: Supplies `outlier_margin`, which limits the references' gap: they may all be of an unlisted class.
    """
    is_novel = class_indices >= known_count
    class_gaps = references.gaps[class_indices]
    signals = [
        gaps - class_gaps * ~is_novel,
        class_gaps.clamp(max=references.set_gap + config.outlier_margin) * is_novel,
        references.set_gap * is_novel,
        distances,
        torch.ones_like(gaps),
    ]
    return torch.stack(signals, dim=1)


def compute_neighbor_distances(queries: Tensor, features: Tensor, neighbors: Neighbors, config: EngineConfig) -> Tensor:
    """Return the (query_count,) mean cosine distance to the nearest neighbors (Sun et al. 2022).

    Args:
        queries: (query_count, block_dim) unit vectors. Fused features hide novelty, so these should be an encoder's.
        features: (sample_count, block_dim) unit vectors of the fitted samples.
        neighbors: The queries' neighbors among the fitted samples.
        config: Supplies `local_neighbor_count`.
    """
    chunks = zip(queries.split(CHUNK_SIZE), neighbors.indices[:, : config.local_neighbor_count].split(CHUNK_SIZE))
    return torch.cat([1 - (chunk.float() * features[indices].float().mean(1)).sum(1) for chunk, indices in chunks])


def find_outliers(distances: Tensor) -> Tensor:
    """Return whether each sample is beyond Tukey's outer fence: three interquartile ranges above the third quartile.

    Args:
        distances: (sample_count,) result of `compute_neighbor_distances`.
    """
    lower, upper = distances.quantile(torch.tensor([0.25, 0.75]))
    return distances > upper + 3 * (upper - lower)


def detect_novel_samples(distances: Tensor, fitted_distances: Tensor, false_discovery_rate: float = 0.05) -> Tensor:
    """Test conformal p-values with the Benjamini-Hochberg procedure (Bates et al. 2023).

    A conformal p-value is at least `1 / (sample_count + 1)`. So that a small fit can detect novelty too, the p-values
    beyond the largest fitted distance follow an exponential tail, fitted to the upper quartile (peaks over threshold).

    Args:
        distances: (query_count,) neighbor distances of new samples.
        fitted_distances: (sample_count,) leave-one-out neighbor distances of the fitted samples.
        false_discovery_rate: Level of the test. It bounds the probability of any detection in an ordinary batch.

    Returns:
        (query_count,) whether each new sample is novel.
    """
    fitted = fitted_distances.sort().values
    upper_quartile = fitted[3 * len(fitted) // 4 :]
    tail_scale = (upper_quartile.mean() - upper_quartile[0]).clamp(min=1e-3)
    p_values = (len(fitted) - torch.searchsorted(fitted, distances) + 1) / (len(fitted) + 1)
    p_values *= (-(distances - fitted[-1]).relu() / tail_scale).exp()
    ordered = p_values.sort().values
    passes = ordered <= false_discovery_rate * torch.arange(1, len(ordered) + 1) / len(ordered)
    return p_values <= F.pad(ordered[passes], (1, 0)).max()


def suggest_names(
    image_embeddings: Tensor, cluster_indices: Tensor, vocabulary: Tensor, count: int
) -> dict[int, list[int]]:
    """Find the words that are nearest to each cluster's mean embedding.

    Args:
        image_embeddings: (sample_count, embedding_dim) unit vectors.
        cluster_indices: (sample_count,) their clusters. Samples with a negative index are ignored.
        vocabulary: (word_count, embedding_dim) unit vectors.
        count: Maximum number of words for each cluster.

    Returns:
        Word indices, best first, by the index of each cluster that has a sample.
    """
    clusters = cluster_indices[cluster_indices >= 0].unique()
    centroids = compute_centroids(image_embeddings, cluster_indices, int(cluster_indices.max()) + 1)[clusters]
    words = (centroids @ vocabulary.float().T).topk(min(count, len(vocabulary))).indices
    return dict(zip(clusters.tolist(), words.tolist()))

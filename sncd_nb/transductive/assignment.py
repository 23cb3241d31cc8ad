"""Naming by assignment: zero-shot logits, linear assignment of clusters, and quadratic assignment of class graphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..clustering import sinkhorn
from ..metrics import match
from ..prototypes import class_means
from .clusters import build_dendrogram, compute_centroids
from .fusion import compute_whitening
from .neighbors import CHUNK_SIZE, build_graph, diffuse, find_neighbors, select_seeds, smooth_features
from .types import NO_CLASS, ScorerInput

ClusterNames = tuple[Tensor, Tensor]
"""For each cluster, the index of its class among the novel classes, and the probability that it is right."""


def score_zero_shot(inputs: ScorerInput) -> Tensor:
    """The default `LabelScorer`: scaled cosines between image and text embeddings, or zeros if either is missing.

    Args:
        inputs: The samples and classes.
    """
    label_set = inputs.label_set
    if inputs.image_embeddings is None or label_set.text_embeddings is None:
        return torch.zeros(len(inputs.features), label_set.class_count)
    return compute_text_logits(inputs.image_embeddings, label_set.text_embeddings, label_set.logit_scale)


def compute_text_logits(image_embeddings: Tensor, text_embeddings: Tensor, logit_scale: float) -> Tensor:
    """Return the (sample_count, text_count) logits of an image-text model, without its constant bias.

    Args:
        image_embeddings: (sample_count, embedding_dim) vectors of any floating-point type.
        text_embeddings: (text_count, embedding_dim) unit vectors.
        logit_scale: Factor from a cosine to a logit.
    """
    scaled_texts = logit_scale * text_embeddings.float().T
    return torch.cat([chunk.float() @ scaled_texts for chunk in image_embeddings.split(CHUNK_SIZE)])


def name_clusters_by_votes(cluster_indices: Tensor, votes: Tensor, temperature: float = 0.05) -> ClusterNames:
    """Give each cluster a class of its own by linear assignment.

    Args:
        cluster_indices: (sample_count,) clusters, at most as many as classes.
        votes: (sample_count, class_count) class probabilities.
        temperature: Scale of the loss from swapping two clusters' classes, from which the probabilities follow.
    """
    cluster_count = int(cluster_indices.max()) + 1
    shares = class_means(votes, cluster_indices, votes.shape[1])  # A class without a cluster gets a row of zeros.
    classes = match(shares)
    shares = shares[:, classes]
    swap_gains = shares + shares.T - shares.diag() - shares.diag()[:, None]
    return classes[:cluster_count], (swap_gains / temperature).softmax(1).diag()[:cluster_count]


def name_clusters_by_images(
    features: Tensor,
    cluster_indices: Tensor,
    compute_logits: Callable[[Tensor], Tensor],
    sample_count: int,
    seed: int = 0,
) -> ClusterNames:
    """Name given clusters with an image-text model that embeds only some of the images.

    Args:
        features: (image_count, feature_dim) visual features.
        cluster_indices: (image_count,) clusters, at most as many as novel classes.
        compute_logits: Function from image indices to their (index_count, novel_count) zero-shot logits.
        sample_count: Number of images to embed. Each other image takes the votes of its nearest embedded ones.
        seed: Seed of their selection.
    """
    features = F.normalize(features - features.mean(0), dim=1)
    seeds = select_seeds(features, sample_count, seed)
    votes = find_neighbors(features[seeds], 5, features).average(compute_logits(seeds).softmax(1))
    return name_clusters_by_votes(cluster_indices, votes)


def compute_centered_similarity(vectors: Tensor) -> Tensor:
    """Return the (vector_count, vector_count) cosines after centering, which removes hubs.

    Args:
        vectors: (vector_count, vector_dim) vectors.
    """
    centered = F.normalize(vectors - vectors.mean(0), dim=1)
    return centered @ centered.T


def compute_within_class_whitening(features: Tensor, labels: Tensor) -> Tensor:
    """Return the (feature_dim, feature_dim) whitening of the variation within labeled classes.

    Args:
        features: (sample_count, feature_dim) vectors.
        labels: (sample_count,) class indices, numbered from 0.
    """
    means = class_means(features, labels, int(labels.max()) + 1)
    return compute_whitening(features - means[labels], shrinkage=1.0)


def build_visual_graph(features: Tensor, cluster_indices: Tensor, labeled_features: Tensor, labels: Tensor) -> Tensor:
    """Return the similarities among the known classes and then the clusters.

    Args:
        features: (sample_count, feature_dim) features of the unlabeled samples.
        cluster_indices: (sample_count,) their clusters.
        labeled_features: (labeled_count, feature_dim) features of the labeled samples.
        labels: (labeled_count,) their classes.
    """
    labeled_features = F.normalize(labeled_features, dim=1)
    known_means = class_means(labeled_features, labels, int(labels.max()) + 1)
    cluster_means = class_means(F.normalize(features, dim=1), cluster_indices, int(cluster_indices.max()) + 1)
    whitening = compute_within_class_whitening(labeled_features, labels)
    return compute_centered_similarity(torch.cat([known_means, cluster_means]) @ whitening)


def build_word_graph(word_vector_sets: Sequence[Tensor]) -> Tensor:
    """Return the (class_count, class_count) direct links between names: their negated, regularized precision matrix.

    Args:
        word_vector_sets: One or more (class_count, vector_dim) embeddings of the known and the novel names.
    """
    similarity = torch.stack([compute_centered_similarity(vectors.float()) for vectors in word_vector_sets]).mean(0)
    return -torch.linalg.inv(similarity + torch.eye(len(similarity)))


def match_graphs(first: Tensor, second: Tensor, fixed_count: int, restart_count: int = 20) -> Tensor:
    """Solve a seeded quadratic assignment problem approximately (Vogelstein et al. 2015).

    Args:
        first: (node_count, node_count) edge weights.
        second: (node_count, node_count) edge weights.
        fixed_count: Number of leading nodes that are known to correspond.
        restart_count: Number of initializations.

    Returns:
        (node_count,) node of `second` for each node of `first`.
    """
    from scipy.optimize import quadratic_assignment

    matrices = [graph.double().clone().fill_diagonal_(0).numpy() for graph in (first, second)]
    fixed_pairs = np.arange(fixed_count).repeat(2).reshape(-1, 2)
    options = {"maximize": True, "partial_match": fixed_pairs, "rng": np.random.default_rng(0), "maxiter": 20}
    starts = ["barycenter"] + ["randomized"] * (restart_count - 1)
    solutions = [quadratic_assignment(*matrices, options=options | {"P0": start}) for start in starts]
    return torch.from_numpy(max(solutions, key=lambda solution: solution.fun).col_ind).long()


def compute_swap_gains(first: Tensor, second: Tensor) -> Tensor:
    """Return for each pair of nodes the change in the agreement of two aligned graphs if the pair is swapped.

    Args:
        first: (node_count, node_count) symmetric edge weights.
        second: (node_count, node_count) symmetric edge weights, in the same order.
    """
    first = first.clone().fill_diagonal_(0)
    second = second.clone().fill_diagonal_(0)
    agreement = first @ second
    return 2 * (agreement + agreement.T - agreement.diag() - agreement.diag()[:, None] + 2 * first * second)


def name_clusters_by_words(
    features: Tensor,
    cluster_indices: Tensor,
    labeled_features: Tensor,
    labels: Tensor,
    word_vector_sets: Sequence[Tensor],
    temperature: float = 0.025,
) -> ClusterNames:
    """Name given clusters so that classes that look alike have related names.

    Args:
        features: (sample_count, feature_dim) features of the unlabeled samples.
        cluster_indices: (sample_count,) their clusters, at most as many as novel classes.
        labeled_features: (labeled_count, feature_dim) features of the labeled samples.
        labels: (labeled_count,) their classes.
        word_vector_sets: One or more (class_count, vector_dim) embeddings of the known and the novel names.
        temperature: Scale of the loss from swapping two clusters' classes, from which the probabilities follow.
    """
    visual_graph = build_visual_graph(features, cluster_indices, labeled_features, labels)
    word_graph = build_word_graph(word_vector_sets)
    known_count = int(labels.max()) + 1
    clusters = slice(known_count, len(visual_graph))
    spare_count = len(word_graph) - len(visual_graph)
    visual_graph = F.pad(visual_graph, (0, spare_count, 0, spare_count))  # A spare name gets a node without edges.
    restart_count = max(2, min(20, 4000 // len(word_graph)))  # Bounds the time for many classes.
    order = match_graphs(visual_graph, word_graph, known_count, restart_count)
    swap_gains = compute_swap_gains(visual_graph, word_graph[order][:, order])[clusters, known_count:]
    return order[clusters] - known_count, (swap_gains / temperature).softmax(1).diagonal()


def cluster_balanced_kmeans(features: Tensor, cluster_count: int, seed: int = 0, restart_count: int = 6) -> Tensor:
    """Cluster by spherical k-means with a Sinkhorn assignment step, which favors clusters of equal size.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        cluster_count: Maximum number of clusters.
        seed: Seed of the initializations.
        restart_count: Number of initializations.

    Returns:
        (sample_count,) cluster indices, numbered from 0.
    """
    solutions = []
    for restart in range(restart_count):
        centroids = features[select_seeds(features, cluster_count, seed + restart, round_count=cluster_count)]
        for _ in range(20):
            assignments = sinkhorn(features @ centroids.T, 0.1, 5)
            centroids = F.normalize(assignments.T @ features, dim=1)
        solutions.append((float((assignments * (features @ centroids.T)).sum()), assignments.argmax(1)))
    return max(solutions, key=lambda solution: solution[0])[1].unique(return_inverse=True)[1]


def limit_cluster_count(features: Tensor, cluster_indices: Tensor, max_count: int) -> Tensor:
    """Merge clusters by Ward's linkage of their centroids until at most `max_count` remain.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        cluster_indices: (sample_count,) clusters, numbered from 0.
        max_count: Maximum number of clusters.
    """
    cluster_count = int(cluster_indices.max()) + 1
    if cluster_count > max_count:
        merges = build_dendrogram(compute_centroids(features, cluster_indices, cluster_count))
        for node, children in enumerate(merges[: cluster_count - max_count], start=cluster_count):
            cluster_indices = cluster_indices.masked_fill(torch.isin(cluster_indices, torch.tensor(children)), node)
    return cluster_indices.unique(return_inverse=True)[1]


def partition_for_naming(inputs: ScorerInput, max_similarity: float = 0.8, max_split_fraction: float = 0.3) -> Tensor:
    """Partition the unlabeled samples into at most one cluster for each novel class.

    Balanced k-means is the more accurate if the classes have similar sizes. If they do not, it cuts large classes
    into clusters with nearly equal centroids, and the clusterer's own result is used.

    Args:
        inputs: The samples and classes.
        max_similarity: Cosine between two centroids above which they count as one class.
        max_split_fraction: Fraction of the samples in such clusters above which balanced k-means is rejected.

    Returns:
        (unlabeled_count,) cluster indices, numbered from 0.
    """
    is_labeled = inputs.labels != NO_CLASS
    novel_count = inputs.label_set.class_count - inputs.label_set.known_count
    features = inputs.features[~is_labeled]
    if len(features) >= inputs.config.mixture_prior_count * novel_count:
        whitened = features
        if is_labeled.any():
            whitening = compute_within_class_whitening(inputs.features[is_labeled], inputs.labels[is_labeled])
            whitened = F.normalize(features @ whitening, dim=1)
        neighbors = build_graph(whitened, inputs.config)
        smoothed = smooth_features(whitened, diffuse(whitened, neighbors, inputs.config))
        balanced = cluster_balanced_kmeans(smoothed, novel_count, inputs.seed)
        centroids = compute_centroids(smoothed, balanced, int(balanced.max()) + 1)
        is_split = (centroids @ centroids.T).fill_diagonal_(-1).amax(1) > max_similarity
        if is_split[balanced].float().mean() < max_split_fraction:
            return balanced
    return limit_cluster_count(features, inputs.cluster_indices[~is_labeled], novel_count)


@dataclass(frozen=True)
class ClusterNameScorer:
    """A `LabelScorer` from a function that names whole clusters.

    Attributes:
        name_clusters: Function from the scorer's input and the (unlabeled_count,) clusters to their names, or to
            `None` if it names nothing.
    """

    name_clusters: Callable[[ScorerInput, Tensor], ClusterNames | None]

    def __call__(self, inputs: ScorerInput) -> Tensor:
        """Return (sample_count, class_count) prior logits.

        Args:
            inputs: The samples and classes.
        """
        known_count = inputs.label_set.known_count
        logits = torch.zeros(len(inputs.features), inputs.label_set.class_count)
        unlabeled = (inputs.labels == NO_CLASS).nonzero()[:, 0]
        if known_count == logits.shape[1] or len(unlabeled) == 0:
            return logits
        cluster_indices = partition_for_naming(inputs)
        names = self.name_clusters(inputs, cluster_indices)
        if names is None:
            return logits
        classes, probabilities = names
        # The log-odds against the other novel classes, so that the softmax of the prior is the stated probability.
        log_odds = probabilities.float().logit(0.01) + np.log(max(1, logits.shape[1] - known_count - 1))
        logits[unlabeled, known_count + classes[cluster_indices]] = log_odds.clamp(min=1)[cluster_indices]
        return logits


@dataclass(frozen=True)
class WordGraphScorer:
    """The `LabelScorer` that needs no image-text model: it matches the graph of the classes to that of their names.

    Attributes:
        word_vector_sets: One or more (class_count, vector_dim) embeddings of the known and the novel names.
    """

    word_vector_sets: Sequence[Tensor]

    def __call__(self, inputs: ScorerInput) -> Tensor:
        """Return (sample_count, class_count) prior logits; zeros without labeled samples.

        Args:
            inputs: The samples and classes.
        """
        return ClusterNameScorer(self._name_clusters)(inputs)

    def _name_clusters(self, inputs: ScorerInput, cluster_indices: Tensor) -> ClusterNames | None:
        is_labeled = inputs.labels != NO_CLASS
        if not is_labeled.any():
            return None
        # The later blocks describe texture, which the similarity of names does not reflect.
        features = inputs.visual_blocks[0].float() if inputs.visual_blocks else inputs.features
        return name_clusters_by_words(
            features[~is_labeled],
            cluster_indices,
            features[is_labeled],
            inputs.labels[is_labeled],
            self.word_vector_sets,
        )

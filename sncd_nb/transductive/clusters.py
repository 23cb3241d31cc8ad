"""Clustering with an unknown number of clusters, and the clusters' agreement with predicted classes."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from .config import EngineConfig
from .neighbors import CHUNK_SIZE, Neighbors, build_graph, select_seeds
from .types import NO_CLASS, NO_CLUSTER, ClusterEdit, ClusterOperation


def compute_centroids(features: Tensor, cluster_indices: Tensor, cluster_count: int) -> Tensor:
    """Return the (cluster_count, feature_dim) unit mean direction of each cluster; zero for an empty one.

    Args:
        features: (sample_count, feature_dim) vectors.
        cluster_indices: (sample_count,) clusters. Samples with a negative index are ignored.
        cluster_count: Number of clusters.
    """
    sums = torch.zeros(cluster_count + 1, features.shape[1]).index_add_(0, cluster_indices + 1, features.float())
    return F.normalize(sums[1:], dim=1)


def build_adjacency(neighbors: Neighbors, gamma: float) -> sparse.csr_array:
    """Return the symmetric (sample_count, sample_count) matrix of edge weights, without self-loops.

    Args:
        neighbors: The samples' directed graph.
        gamma: An edge weighs `exp(gamma * cosine)` divided by its rank. The strongest edges average 1.
    """
    sample_count, neighbor_count = neighbors.indices.shape
    weights = (gamma * neighbors.similarities).exp() / torch.arange(1, neighbor_count + 1)
    weights *= (neighbors.indices != torch.arange(sample_count)[:, None]) / weights[:, 0].mean()
    row_starts = np.arange(sample_count + 1) * neighbor_count
    entries = (weights.flatten().numpy(), neighbors.indices.flatten().numpy(), row_starts)
    directed = sparse.csr_array(entries, shape=(sample_count, sample_count))
    return directed + directed.T


def run_power_iteration(features: Tensor, adjacency: sparse.csr_array, step_count: int) -> Tensor:
    """Apply a lazy random walk repeatedly, which keeps the Laplacian's smooth eigenvectors (Lin and Cohen 2010).

    Args:
        features: (sample_count, feature_dim) initial vectors.
        adjacency: Symmetric edge weights.
        step_count: Number of steps.

    Returns:
        (sample_count, feature_dim) unit vectors that are nearly constant within a cluster.
    """
    lazy = adjacency + sparse.eye_array(len(features), dtype=np.float32)
    transition = sparse.diags_array(1 / lazy.sum(1)) @ lazy
    embedding = features.numpy()
    for _ in range(step_count):
        embedding = transition @ embedding
    return F.normalize(torch.from_numpy(embedding), dim=1)


def build_dendrogram(features: Tensor) -> list[list[int]]:
    """Return the merges of Ward's linkage. Merge `i` joins two nodes into node `sample_count + i`.

    Args:
        features: (sample_count, feature_dim) vectors, at least two.
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    distances = squareform(torch.cdist(features, features).numpy(), checks=False)
    return linkage(distances, "ward")[:, :2].astype(int).tolist()


def compute_node_modularity(merges: list[list[int]], adjacency: np.ndarray, config: EngineConfig) -> np.ndarray:
    """Compute what each node of a dendrogram adds to the modularity if it is a cluster.

    A cluster adds its fraction of internal edge weight, less `resolution * volume ** exponent`. Newman's exponent of
    2 splits a dominant class and merges small ones (the resolution limit); an exponent nearer to 1 does less of both.

    Args:
        merges: Result of `build_dendrogram`.
        adjacency: (leaf_count, leaf_count) symmetric edge weights between the leaves.
        config: Supplies `cluster_resolution` and `cluster_size_exponent`.

    Returns:
        (2 * leaf_count - 1,) value of each leaf and then of each merge.
    """
    rows = dict(enumerate(adjacency / adjacency.sum()))
    members = {leaf: [leaf] for leaf in rows}
    internal = [row[leaf] for leaf, row in rows.items()]
    volumes = [row.sum() for row in rows.values()]
    for node, (left, right) in enumerate(merges, start=len(adjacency)):
        internal.append(internal[left] + internal[right] + 2 * rows[left][members[right]].sum())
        volumes.append(volumes[left] + volumes[right])
        rows[node] = rows.pop(left) + rows.pop(right)
        members[node] = members.pop(left) + members.pop(right)
    return np.array(internal) - config.cluster_resolution * np.array(volumes) ** config.cluster_size_exponent


def cut_dendrogram(merges: list[list[int]], node_values: np.ndarray) -> Tensor:
    """Find the partition into subtrees with the largest total value, by dynamic programming.

    Args:
        merges: Result of `build_dendrogram`.
        node_values: (2 * leaf_count - 1,) value of each node as a cluster.

    Returns:
        (leaf_count,) cluster indices, numbered from 0.
    """
    leaf_count = len(merges) + 1
    best_values = node_values.copy()
    for node, children in enumerate(merges, start=leaf_count):
        best_values[node] = max(node_values[node], best_values[children].sum())
    roots = np.arange(len(node_values))
    for node in reversed(range(leaf_count, len(node_values))):
        if roots[node] != node or node_values[node] == best_values[node]:
            roots[merges[node - leaf_count]] = roots[node]
    return torch.from_numpy(roots[:leaf_count]).unique(return_inverse=True)[1]


def cluster_by_modularity(
    features: Tensor, config: EngineConfig, neighbors: Neighbors | None = None, max_leaf_count: int = 3000
) -> Tensor:
    """Cluster samples without a given number of clusters.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        config: The engine's constants.
        neighbors: The samples' graph, if it is already computed.
        max_leaf_count: Maximum size of the dendrogram. More samples are first assigned to this many seeds.

    Returns:
        (sample_count,) cluster indices, numbered from 0.
    """
    if torch.allclose(features, features[:1], atol=1e-4):
        return torch.zeros(len(features), dtype=torch.long)
    adjacency = build_adjacency(neighbors or build_graph(features, config), 2 * config.kernel_gamma)
    embedding = run_power_iteration(features, adjacency, config.iteration_count)
    seeds = embedding[select_seeds(embedding, max_leaf_count)]
    leaves = torch.cat([(chunk @ seeds.T).argmax(1) for chunk in embedding.split(CHUNK_SIZE)])
    membership = sparse.eye_array(len(seeds), format="csr")[leaves.numpy()]
    merges = build_dendrogram(seeds)
    node_values = compute_node_modularity(merges, (membership.T @ adjacency @ membership).toarray(), config)
    return cut_dendrogram(merges, node_values)[leaves].unique(return_inverse=True)[1]


def merge_clusters_by_class(
    cluster_indices: Tensor, class_indices: Tensor, confidence: Tensor, config: EngineConfig
) -> Tensor:
    """Replace visual clusters by predicted classes where the predictions are trusted.

    Args:
        cluster_indices: (sample_count,) visual clusters.
        class_indices: (sample_count,) predicted classes. Samples with `NO_CLASS` keep their visual cluster.
        confidence: (sample_count,) probability that each prediction is right.
        config: Supplies `trusted_confidence`, the threshold on the mean of a cluster's and the set's confidence.

    Returns:
        (sample_count,) cluster indices, numbered by decreasing size.
    """
    is_named = class_indices != NO_CLASS
    cluster_confidence = cluster_indices.bincount(confidence * is_named) / cluster_indices.bincount(is_named.float())
    trust = (cluster_confidence + confidence[is_named].mean()) / 2
    follows_class = is_named & (trust[cluster_indices] > config.trusted_confidence)
    keys = torch.where(follows_class, len(trust) + class_indices, cluster_indices)
    return keys.bincount().argsort(descending=True, stable=True).argsort()[keys]


def find_majority_classes(cluster_indices: Tensor, class_indices: Tensor) -> Tensor:
    """Return the (cluster_count,) most frequent class of each cluster, which may be `NO_CLASS`.

    Args:
        cluster_indices: (sample_count,) clusters. Samples with `NO_CLUSTER` are ignored.
        class_indices: (sample_count,) classes.
    """
    counts = torch.zeros(int(cluster_indices.max()) + 2, int(class_indices.max()) + 2)
    counts.index_put_((cluster_indices + 1, class_indices + 1), torch.ones(()), accumulate=True)
    return counts[1:].argmax(1) - 1


def find_nearest_clusters(features: Tensor, class_indices: Tensor, centroids: Tensor, majorities: Tensor) -> Tensor:
    """Return for each sample the nearest cluster whose majority class is its own, or `NO_CLUSTER`.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        class_indices: (sample_count,) classes.
        centroids: (cluster_count, feature_dim) result of `compute_centroids`.
        majorities: (cluster_count,) result of `find_majority_classes`.
    """
    is_candidate = (class_indices[:, None] == majorities) & centroids.any(1)
    similarities = (features.float() @ centroids.T).masked_fill(~is_candidate, -torch.inf)
    return F.pad(similarities, (1, 0), value=-2).argmax(1) - 1


def move_reclassified_samples(
    features: Tensor, cluster_indices: Tensor, class_indices: Tensor, is_reclassified: Tensor
) -> Tensor:
    """Move the samples that annotations gave another class than their cluster's. No other sample moves.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        cluster_indices: (sample_count,) clusters before the annotations.
        class_indices: (sample_count,) classes after the annotations.
        is_reclassified: (sample_count,) whether a sample is annotated or has changed its class.

    Returns:
        (sample_count,) clusters. A class without a cluster gets a new one; so do each cluster's unnamed samples.
    """
    majorities = find_majority_classes(cluster_indices, class_indices)
    candidates = (is_reclassified & (cluster_indices != NO_CLUSTER)).nonzero()[:, 0]
    moved = candidates[class_indices[candidates] != majorities[cluster_indices[candidates]]]
    if len(moved) == 0:
        return cluster_indices
    classes = class_indices[moved]
    centroids = compute_centroids(features, cluster_indices, len(majorities))
    targets = find_nearest_clusters(features[moved], classes, centroids, majorities)
    is_new = (targets == NO_CLUSTER) | (classes == NO_CLASS)
    keys = torch.where(classes == NO_CLASS, cluster_indices[moved], len(majorities) + classes)
    targets[is_new] = len(majorities) + keys[is_new].unique(return_inverse=True)[1]
    return cluster_indices.index_put((moved,), targets)


def bisect_cluster(features: Tensor, iteration_count: int) -> Tensor:
    """Split samples in two by 2-means, starting from the sign of the first principal component.

    Args:
        features: (sample_count, feature_dim) vectors.
        iteration_count: Number of k-means iterations.

    Returns:
        (sample_count,) whether a sample is in the smaller part. Identical samples are not split.
    """
    centered = features - features.mean(0)
    is_second = centered @ torch.linalg.eigh(centered.T @ centered).eigenvectors[:, -1] > 0
    for _ in range(iteration_count):
        if is_second.all() or not is_second.any():
            break
        means = torch.stack([centered[~is_second].mean(0), centered[is_second].mean(0)])
        is_second = torch.cdist(centered, means).argmin(1) == 1
    return is_second if 2 * is_second.sum() <= len(features) else ~is_second


def apply_cluster_edits(
    features: Tensor, cluster_indices: Tensor, class_indices: Tensor, edits: Sequence[ClusterEdit], config: EngineConfig
) -> Tensor:
    """Apply a user's merges and splits in order.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        cluster_indices: (sample_count,) clusters before the edits.
        class_indices: (sample_count,) classes. A merge omits samples whose class is not the most frequent one.
        edits: The merges and splits.
        config: Supplies `iteration_count`.

    Returns:
        (sample_count,) clusters after the edits.
    """
    cluster_indices = cluster_indices.clone()
    for edit in edits:
        members = edit.sample_indices
        if len(members) == 0:
            continue
        if edit.operation == ClusterOperation.MERGE:
            members = members[class_indices[members] == class_indices[members].mode().values]
            cluster_indices[members] = cluster_indices[members].mode().values
        else:
            is_split_off = bisect_cluster(features[members].float(), config.iteration_count)
            cluster_indices[members[is_split_off]] = cluster_indices.max() + 1
    return cluster_indices

"""The nearest-neighbor graph, diffusion on it, and the choice of samples that cover a set."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .config import EngineConfig

CHUNK_SIZE = 2048
"""Rows that are processed at once. It bounds the memory, and changes no result."""

MAX_EXACT_PAIR_COUNT = 25_000**2
"""Above this number of pairs, neighbors come from an approximate index."""


@dataclass(frozen=True)
class Neighbors:
    """The nearest neighbors of some queries, nearest first.

    Attributes:
        similarities: (query_count, neighbor_count) cosines.
        indices: (query_count, neighbor_count) sample indices.
    """

    similarities: Tensor
    indices: Tensor

    @property
    def weights(self) -> Tensor:
        """(query_count, neighbor_count) edge weights: the cosine divided by the rank."""
        return self.similarities.clamp(min=1e-6) / torch.arange(1, self.indices.shape[1] + 1)

    def average(self, values: Tensor) -> Tensor:
        """Return the (query_count, value_dim) weighted mean of `values` over each query's neighbors.

        Args:
            values: (sample_count, value_dim) values of the searched samples.
        """
        if values.shape[1] == 0:  # `embedding_bag` refuses a table without columns.
            return torch.zeros(len(self.indices), 0)
        weights = F.normalize(self.weights, p=1, dim=1)
        return F.embedding_bag(self.indices, values.float(), per_sample_weights=weights, mode="sum")


def _search_exactly(features: Tensor, queries: Tensor, neighbor_count: int) -> Neighbors:
    chunk_size = max(1, CHUNK_SIZE**2 // len(features))
    results = [(chunk @ features.T).topk(neighbor_count) for chunk in queries.split(chunk_size)]
    return Neighbors(torch.cat([top.values for top in results]), torch.cat([top.indices for top in results]))


def _search_inverted_index(features: Tensor, queries: Tensor, neighbor_count: int) -> Neighbors:
    import faiss

    list_count = 4 * int(len(features) ** 0.5)
    quantizer = faiss.IndexFlatIP(features.shape[1])
    index = faiss.IndexIVFFlat(quantizer, features.shape[1], list_count, faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1  # Silences a warning about the size of the training set.
    index.cp.max_points_per_centroid = 40
    index.nprobe = 10
    index.train(features.numpy())
    index.add(features.numpy())
    similarities, indices = index.search(queries.numpy(), neighbor_count)
    # The index pads a short result with index -1 and the lowest float, so these edges have no weight.
    return Neighbors(torch.from_numpy(similarities).clamp(min=-1), torch.from_numpy(indices).clamp(min=0))


def find_neighbors(features: Tensor, neighbor_count: int, queries: Tensor | None = None) -> Neighbors:
    """Find nearest neighbors by cosine among all samples.

    Args:
        features: (sample_count, feature_dim) unit vectors to search.
        neighbor_count: Maximum number of neighbors of each query.
        queries: (query_count, feature_dim) unit vectors. By default each sample is a query and leaves itself out.
    """
    features = features.float()
    if queries is not None:
        is_small = len(queries) * len(features) <= MAX_EXACT_PAIR_COUNT
        search = _search_exactly if is_small else _search_inverted_index
        return search(features, queries.float(), min(neighbor_count, len(features)))
    found = find_neighbors(features, neighbor_count + 1, features)
    is_self = found.indices == torch.arange(len(features))[:, None]
    columns = is_self.byte().argsort(dim=1, stable=True)[:, : max(1, found.indices.shape[1] - 1)]
    return Neighbors(found.similarities.gather(1, columns), found.indices.gather(1, columns))


def build_graph(features: Tensor, config: EngineConfig) -> Neighbors:
    """Link each sample to its nearest neighbors and, last, to itself: the only edge of a sample unlike all others.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        config: Supplies `neighbor_count`.
    """
    others = find_neighbors(features, config.neighbor_count)
    indices = torch.cat([others.indices, torch.arange(len(features))[:, None]], dim=1)
    return Neighbors(F.pad(others.similarities, (0, 1), value=1), indices)


def diffuse(values: Tensor, neighbors: Neighbors, config: EngineConfig) -> Tensor:
    """Average values over the graph with personalized PageRank.

    Args:
        values: (sample_count, value_dim) values of the samples.
        neighbors: The samples' graph.
        config: Supplies `diffusion_weight` and `iteration_count`.

    Returns:
        (sample_count, value_dim) expected value at the end of a random walk from each sample.
    """
    values = values.float()
    diffused = values
    for _ in range(config.iteration_count):
        diffused = neighbors.average(diffused).lerp_(values, 1 - config.diffusion_weight)
    return diffused


def smooth_features(features: Tensor, diffused_features: Tensor) -> Tensor:
    """Return unit vectors halfway between the features and their diffused directions.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        diffused_features: (sample_count, feature_dim) result of `diffuse`.
    """
    smoothed = F.normalize(diffused_features.float(), dim=1).add_(features)
    return F.normalize(smoothed, dim=1, out=smoothed)


def sample_indices(sample_count: int, max_count: int, seed: int = 0) -> Tensor:
    """Draw a uniform sample without replacement, in increasing order.

    Args:
        sample_count: Size of the population.
        max_count: Maximum size of the sample.
        seed: Seed of the draw.
    """
    return torch.randperm(sample_count, generator=torch.Generator().manual_seed(seed))[:max_count].sort().values


def select_seeds(features: Tensor, seed_count: int, seed: int = 0, round_count: int = 16) -> Tensor:
    """Select samples that cover the set, small clusters included (k-means++ in batches, as in k-means||).

    Args:
        features: (sample_count, feature_dim) unit vectors.
        seed_count: Maximum number of samples to select.
        seed: Seed of the draws.
        round_count: Number of batches. Each is drawn in proportion to the squared distance from the earlier ones.

    Returns:
        Distinct sample indices, in increasing order.
    """
    if seed_count >= len(features):
        return torch.arange(len(features))
    generator = torch.Generator().manual_seed(seed)
    distances = torch.full((len(features),), 2.0)
    batches = []
    for positions in torch.arange(seed_count).chunk(round_count):
        batch = torch.multinomial(distances, len(positions), generator=generator)
        nearest = _search_exactly(features[batch], features, 1)
        distances = distances.minimum((1 - nearest.similarities[:, 0]).clamp(min=1e-9)).index_fill(0, batch, 0)
        batches.append(batch)
    return torch.cat(batches).sort().values

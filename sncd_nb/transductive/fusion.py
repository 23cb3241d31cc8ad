"""One feature space from several encoders: concatenation, PCA and local whitening."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from .config import EngineConfig
from .neighbors import CHUNK_SIZE, find_neighbors, sample_indices


def normalize_block(block: Tensor) -> Tensor:
    """Return a block of features with unit rows, in the half precision in which it is stored.

    Args:
        block: (sample_count, block_dim) features of any floating-point type.
    """
    return torch.cat([F.normalize(chunk.float(), dim=1).half() for chunk in block.detach().split(CHUNK_SIZE)])


def compute_whitening(differences: Tensor, shrinkage: float) -> Tensor:
    """Return a (feature_dim, feature_dim) matrix that damps the directions in which `differences` vary.

    Args:
        differences: (pair_count, feature_dim) differences between vectors of one class.
        shrinkage: Multiple of the mean variance that is added to each variance.
    """
    variances, directions = torch.linalg.eigh(differences.T @ differences / len(differences))
    return directions * (variances.clamp(min=0) + shrinkage * variances.mean() + 1e-8).rsqrt()


@dataclass(frozen=True)
class FeatureProjection:
    """The map from blocks of features to fused unit vectors.

    Attributes:
        block_means: The (block_dim,) mean of each block.
        block_weights: (block_count,) length of each centered block.
        matrix: (sum of block_dim, feature_dim) linear map of the concatenated blocks.
    """

    block_means: tuple[Tensor, ...]
    block_weights: Tensor
    matrix: Tensor

    def concatenate(self, blocks: Sequence[Tensor]) -> Tensor:
        """Center, scale and concatenate blocks.

        Args:
            blocks: (sample_count, block_dim) unit vectors, one tensor for each of `block_means`.
        """
        parts = zip(blocks, self.block_means, self.block_weights, strict=True)
        return torch.cat([weight * F.normalize(block - mean, dim=1, eps=1e-3) for block, mean, weight in parts], dim=1)

    def project(self, blocks: Sequence[Tensor]) -> Tensor:
        """Return the (sample_count, feature_dim) fused unit vectors.

        Args:
            blocks: (sample_count, block_dim) unit vectors, one tensor for each of `block_means`.
        """
        chunks = zip(*(block.split(CHUNK_SIZE) for block in blocks))
        return torch.cat([F.normalize(self.concatenate(chunk) @ self.matrix, dim=1) for chunk in chunks])


def fit_projection(
    visual_blocks: Sequence[Tensor], image_embeddings: Tensor | None, config: EngineConfig, max_sample_count: int = 5000
) -> FeatureProjection:
    """Keep the principal components, and damp the directions in which nearest neighbors differ.

    Nearest neighbors mostly share a class, so their differences estimate the within-class covariance without labels.
    The longest tenth is winsorized; otherwise the direction that distinguishes a rare class would be damped too.

    Args:
        visual_blocks: (sample_count, block_dim) unit vectors.
        image_embeddings: (sample_count, embedding_dim) unit vectors, which become the last block.
        config: Supplies the block weights, `feature_dim`, `local_neighbor_count` and `whitening_shrinkage`.
        max_sample_count: Maximum number of samples from which the covariances are estimated.
    """
    blocks = list(visual_blocks)
    weights = [1.0] + [config.secondary_block_weight] * (len(blocks) - 1)
    if image_embeddings is not None:
        blocks.append(image_embeddings)
        weights.append(config.image_text_weight)
    indices = sample_indices(len(blocks[0]), max_sample_count)
    blocks = [block[indices].float() for block in blocks]
    projection = FeatureProjection(tuple(block.mean(0) for block in blocks), torch.tensor(weights), torch.empty(0))
    concatenated = projection.concatenate(blocks)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        components = torch.svd_lowrank(concatenated, min(config.feature_dim, *concatenated.shape))[2]
    reduced = concatenated @ components
    neighbors = find_neighbors(F.normalize(reduced, dim=1), config.local_neighbor_count)
    differences = (reduced[:, None] - reduced[neighbors.indices]).flatten(0, 1)
    lengths = differences.norm(dim=1, keepdim=True).clamp(min=1e-12)
    differences *= (lengths.quantile(0.9) / lengths).clamp(max=1)
    return replace(projection, matrix=components @ compute_whitening(differences, config.whitening_shrinkage))

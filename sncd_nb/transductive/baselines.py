"""Two standard transductive zero-shot methods to compare the engine with. Both use the image-text embeddings alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .clusters import build_adjacency
from .neighbors import find_neighbors


def classify_by_gaussian_mixture(embeddings: Tensor, logits: Tensor, iteration_count: int = 10) -> Tensor:
    """Fit a Gaussian mixture by EM, with a shared diagonal covariance and the zero-shot probabilities as priors.

    Args:
        embeddings: (sample_count, embedding_dim) unit vectors.
        logits: (sample_count, class_count) zero-shot logits.
        iteration_count: Number of EM iterations.

    Returns:
        (sample_count, class_count) responsibilities.
    """
    embeddings = embeddings - embeddings.mean(0)
    responsibilities = logits.softmax(1)
    for _ in range(iteration_count):
        sizes = responsibilities.sum(0)[:, None]
        means = responsibilities.T @ embeddings / (sizes + 1e-6)
        variances = (embeddings.square().sum(0) - (sizes * means.square()).sum(0)) / len(embeddings) + 1e-8
        log_likelihoods = embeddings @ (means / variances).T - (means.square() / variances).sum(1) / 2
        # The dimensions are far from independent, so the likelihood is tempered; otherwise the prior has no effect.
        responsibilities = (logits + log_likelihoods / embeddings.shape[1] ** 0.5).softmax(1)
    return responsibilities


def classify_by_label_propagation(
    embeddings: Tensor, logits: Tensor, neighbor_count: int = 15, alpha: float = 0.9, iteration_count: int = 30
) -> Tensor:
    """Spread the zero-shot probabilities over a symmetrically normalized neighbor graph (Zhou et al. 2004).

    Args:
        embeddings: (sample_count, embedding_dim) unit vectors.
        logits: (sample_count, class_count) zero-shot logits.
        neighbor_count: Number of neighbors of each sample.
        alpha: Weight of the neighbors against a sample's own probabilities.
        iteration_count: Number of iterations.

    Returns:
        (sample_count, class_count) probabilities.
    """
    centered = F.normalize(embeddings - embeddings.mean(0), dim=1)
    adjacency = build_adjacency(find_neighbors(centered, neighbor_count), gamma=3.0)
    scales = adjacency.sum(1)[:, None] ** -0.5
    initial = logits.softmax(1).numpy()
    soft_labels = initial
    for _ in range(iteration_count):
        soft_labels = alpha * scales * (adjacency @ (scales * soft_labels)) + (1 - alpha) * initial
    return F.normalize(torch.from_numpy(soft_labels), p=1, dim=1)

"""Embedding only as many images as the predictions need, and imputing the embeddings of the others."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .config import EngineConfig
from .kernels import KernelRidge
from .neighbors import CHUNK_SIZE

REGULARIZATION = 0.3


@dataclass(frozen=True)
class PartialEmbeddings:
    """The image-text embeddings that have been computed.

    Attributes:
        indices: (embedded_count,) distinct sample indices, in any order.
        values: (embedded_count, embedding_dim) their unit vectors, in half precision.
    """

    indices: Tensor
    values: Tensor

    def extend(self, indices: Tensor, values: Tensor) -> "PartialEmbeddings":
        """Return these embeddings and further ones.

        Args:
            indices: (index_count,) samples that are not yet embedded.
            values: (index_count, embedding_dim) their unit vectors.
        """
        return PartialEmbeddings(torch.cat([self.indices, indices]), torch.cat([self.values, values.half()]))


NO_EMBEDDINGS = PartialEmbeddings(torch.empty(0, dtype=torch.long), torch.empty(0, dtype=torch.half))


def impute_embeddings(features: Tensor, embeddings: PartialEmbeddings, config: EngineConfig) -> Tensor:
    """Fill in the missing embeddings by kernel ridge regression on visual features.

    Args:
        features: (sample_count, feature_dim) smoothed unit vectors.
        embeddings: The computed embeddings, at least one.
        config: Supplies the kernel.

    Returns:
        (sample_count, embedding_dim) embeddings in half precision; the computed ones are unchanged.
    """
    values = embeddings.values.float()
    mean = values.mean(0)
    regression = KernelRidge.fit(features[embeddings.indices], config, REGULARIZATION).solve(values - mean)
    chunks = [(mean + regression.evaluate(chunk, config.kernel_gamma)).half() for chunk in features.split(CHUNK_SIZE)]
    return torch.cat(chunks).index_copy_(0, embeddings.indices, embeddings.values)


def compute_margins(values: Tensor) -> Tensor:
    """Return the (sample_count,) difference between the two largest values of each row; a missing value is 0.

    Args:
        values: (sample_count, class_count) logits or probabilities.
    """
    top = F.pad(values, (0, max(0, 2 - values.shape[1]))).topk(2).values
    return top[:, 0] - top[:, 1]


def estimate_imputation_losses(
    features: Tensor, logits: Tensor, queries: Tensor, decisive_margin: float, config: EngineConfig
) -> tuple[Tensor, Tensor]:
    """Estimate by leave-one-out validation how much accuracy imputed logits lose against computed ones.

    Where the two disagree, the computed logits count as right if they prefer their class by `decisive_margin`, and
    as wrong otherwise. A query's loss is that of the held-out sample whose imputed margin is nearest to its own.

    Args:
        features: (embedded_count, feature_dim) smoothed unit vectors of the embedded samples.
        logits: (embedded_count, class_count) their zero-shot logits.
        queries: (query_count, feature_dim) smoothed unit vectors of the other samples.
        decisive_margin: See above. With 0, every disagreement is a loss.
        config: Supplies the kernel and `bias_weight`.

    Returns:
        (query_count,) losses in {-1, 0, 1}, and (query_count,) margins of the imputed logits.
    """
    logits = logits - config.bias_weight * logits.mean(0)
    logits = logits - logits.mean(1, keepdim=True)
    ridge = KernelRidge.fit(features, config, REGULARIZATION)
    held_out = ridge.predict_leave_one_out(logits)
    regret = logits.amax(1) - logits.gather(1, held_out.argmax(1, keepdim=True))[:, 0]
    losses = (regret > 0) * (regret - decisive_margin).sign()
    held_out_margins, order = compute_margins(held_out).sort()
    margins = compute_margins(ridge.solve(logits).evaluate(queries, config.kernel_gamma))
    return losses[order][torch.searchsorted(held_out_margins[:-1], margins)], margins


def embed_adaptively(
    features: Tensor,
    embeddings: PartialEmbeddings,
    candidates: Tensor,
    embed_images: Callable[[Tensor], Tensor],
    scaled_texts: Tensor,
    config: EngineConfig,
) -> PartialEmbeddings:
    """Embed the samples with the least certain imputation, until imputing the rest is estimated to cost little.

    Args:
        features: (sample_count, feature_dim) smoothed unit vectors.
        embeddings: The embeddings computed so far, at least one.
        candidates: Indices of the samples that may be embedded.
        embed_images: Function from sample indices to their embeddings.
        scaled_texts: (class_count, embedding_dim) text embeddings times the logit scale.
        config: Supplies `imputation_tolerance` and `decisive_margin`.
    """
    remaining = candidates[~torch.isin(candidates, embeddings.indices)]
    while len(remaining) > 0:
        logits = embeddings.values.float() @ scaled_texts.T
        losses, margins = estimate_imputation_losses(
            features[embeddings.indices], logits, features[remaining], config.decisive_margin, config
        )
        if losses.sum() < config.imputation_tolerance * len(candidates):
            break
        remaining = remaining[margins.argsort()]
        batch_size = max(1, min(len(embeddings.indices), len(candidates)) // 4)
        batch = remaining[:batch_size].sort().values
        embeddings = embeddings.extend(batch, embed_images(batch))
        remaining = remaining[batch_size:]
    return embeddings

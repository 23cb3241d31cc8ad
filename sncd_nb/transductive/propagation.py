"""Transductive zero-shot classification: logit bias, label propagation and a Gaussian mixture, by mean field."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .config import EngineConfig
from .kernels import KernelExpansion, KernelRidge


def estimate_logit_bias(logits: Tensor, config: EngineConfig) -> Tensor:
    """Estimate how much each class name attracts all samples alike, as its winsorized mean logit.

    A name that stands out from all the others may be the true class of most samples. The largest mean is therefore
    clipped to the second largest, or to `config.decisive_margin` above the median if that is more.

    Args:
        logits: (sample_count, class_count) prior logits.
        config: Supplies `bias_weight` and `decisive_margin`.

    Returns:
        (class_count,) bias to subtract from the logits.
    """
    means = logits.mean(0)
    means = means - means.median()
    second_largest = means.topk(min(2, len(means))).values[-1]
    return config.bias_weight * means.clamp(max=second_largest.clamp(min=config.decisive_margin))


def compute_sinkhorn_offsets(logits: Tensor, strength: float, iteration_count: int) -> Tensor:
    """Compute the class offsets of unbalanced optimal transport toward classes of equal size.

    Args:
        logits: (sample_count, class_count) negative transport costs.
        strength: From 0, which leaves the class sizes free, to 1, which is balanced Sinkhorn.
        iteration_count: Number of Sinkhorn iterations.

    Returns:
        (class_count,) offsets to add to the logits.
    """
    offsets = torch.zeros(logits.shape[1])
    for _ in range(iteration_count):
        class_sizes = (logits + offsets).softmax(1).sum(0)
        offsets = strength * (offsets - ((class_sizes + 1) / (class_sizes.mean() + 1)).log())
    return offsets


@dataclass(frozen=True)
class GaussianMixture:
    """Sufficient statistics of one isotropic Gaussian for each class.

    Attributes:
        feature_sums: (class_count, feature_dim) weighted sum of each class's features.
        weight_sums: (class_count,) total weight of each class, pseudo-samples included.
    """

    feature_sums: Tensor
    weight_sums: Tensor

    def score(self, features: Tensor, own_weights: Tensor | float = 0.0) -> Tensor:
        """Return the (sample_count, class_count) log-likelihoods `x @ mean - |mean|^2 / 2`.

        Args:
            features: (sample_count, feature_dim) unit vectors.
            own_weights: (sample_count, class_count) weights with which the samples are in the statistics. Each
                sample is scored against means without itself. New samples have 0.
        """
        products = features @ self.feature_sums.T
        squared_norms = self.feature_sums.square().sum(1) + (own_weights - 2 * products).mul_(own_weights)
        other_weights = self.weight_sums - own_weights
        # In place, since a million samples make each temporary tensor large.
        return products.sub_(own_weights).sub_(squared_norms.div_(other_weights), alpha=0.5).div_(other_weights)


def fit_mixture(features: Tensor, soft_labels: Tensor, config: EngineConfig) -> GaussianMixture:
    """Run the M-step, with a prior that shrinks the means of small classes toward the origin.

    Args:
        features: (sample_count, feature_dim) unit vectors.
        soft_labels: (sample_count, class_count) weight of each sample in each class.
        config: Supplies `mixture_prior_count`.
    """
    return GaussianMixture(soft_labels.T @ features, soft_labels.sum(0) + config.mixture_prior_count)


@dataclass(frozen=True)
class PropagationModel:
    """What the fitted samples contribute to the score of any sample.

    Attributes:
        regression: Kernel ridge regression of the soft labels.
        mixture: The Gaussian mixture of the soft labels.
    """

    regression: KernelExpansion
    mixture: GaussianMixture

    def score(
        self, features: Tensor, config: EngineConfig, own_weights: Tensor | float = 0.0, leverage: Tensor | float = 0.0
    ) -> Tensor:
        """Return the (sample_count, class_count) terms to add to the prior logits.

        Args:
            features: (sample_count, feature_dim) unit vectors.
            config: Supplies the weights of the two terms.
            own_weights: (sample_count, class_count) soft labels of fitted samples, which are left out.
            leverage: (sample_count, 1) leverage of fitted samples in the regression.
        """
        fitted = self.regression.evaluate(features, config.kernel_gamma)
        propagated = (fitted - leverage * own_weights) / (1 - leverage)
        likelihoods = self.mixture.score(features, own_weights)
        return config.propagation_weight * propagated + config.mixture_weight * likelihoods


def compute_soft_labels(scores: Tensor, labels: Tensor, label_weights: Tensor) -> Tensor:
    """Return the softmax of the scores, with the labeled samples clamped to their weighted labels.

    Args:
        scores: (sample_count, class_count) logits.
        labels: (sample_count,) class index, or a negative value for an unlabeled sample.
        label_weights: (class_count,) weight of one labeled sample of each class.
    """
    soft_labels = scores.softmax(1)
    is_labeled = labels >= 0
    soft_labels[is_labeled] = F.one_hot(labels[is_labeled], scores.shape[1]) * label_weights
    return soft_labels


def run_mean_field(
    prior_logits: Tensor,
    features: Tensor,
    ridge: KernelRidge,
    labels: Tensor,
    label_weights: Tensor,
    config: EngineConfig,
) -> Tensor:
    """Score each sample by its prior and by the soft labels of all the other samples, repeatedly.

    Args:
        prior_logits: (sample_count, class_count) logits without bias.
        features: (sample_count, feature_dim) unit vectors.
        ridge: Kernel ridge regression on `features`.
        labels: (sample_count,) class index, or a negative value for an unlabeled sample.
        label_weights: (class_count,) weight of one labeled sample of each class.
        config: Supplies `iteration_count` and the weights of the two terms.

    Returns:
        (sample_count, class_count) scores. Those of a labeled sample do not use its own label.
    """
    scores = prior_logits
    for _ in range(config.iteration_count):
        soft_labels = compute_soft_labels(scores, labels, label_weights)
        scores = prior_logits + config.propagation_weight * ridge.predict_leave_one_out(soft_labels)
        scores += config.mixture_weight * fit_mixture(features, soft_labels, config).score(features, soft_labels)
    return scores

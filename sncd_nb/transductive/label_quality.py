"""The probability that a given label is wrong, from leave-one-out scores and a fitted model of the label noise."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from .config import EngineConfig
from .kernels import KernelRidge
from .neighbors import find_neighbors, sample_indices
from .open_set import find_outliers
from .propagation import fit_mixture

ERROR_THRESHOLD = 0.5
"""A label is reported if it is more probably wrong than right."""

_EM_ITERATION_COUNT = 3
_MAX_FIT_SAMPLE_COUNT = 5000
_PRIOR_CORRECT_COUNT = 20  # The beta prior on the noise rate has this many correct labels for one wrong label.
_LOG_CONCENTRATION_VARIANCE = 4.0
_MIN_RELATIVE_SIMILARITY = 0.5


@dataclass(frozen=True)
class LabelNoiseModel:
    """A label is the true class, or with probability `noise_rate` a class that others of that class were given.

    Attributes:
        logits: (sample_count, class_count) logits of the true class, without the sample's own label.
        own_errors: (sample_count, class_count) what each sample adds to its label's row of `error_counts`.
        error_counts: (class_count, class_count) expected number of wrong labels, by label (rows) and true class.
        noise_rate: Scalar fraction of wrong labels.
        concentration: Scalar Dirichlet pseudo-count, which smooths `error_counts` toward uniform noise.
    """

    logits: Tensor
    own_errors: Tensor
    error_counts: Tensor
    noise_rate: Tensor
    concentration: Tensor

    def select(self, indices: Tensor) -> "LabelNoiseModel":
        """Return the model of some samples.

        Args:
            indices: Sample indices, which may repeat.
        """
        return replace(self, logits=self.logits[indices], own_errors=self.own_errors[indices])

    def compute_joint_log_probabilities(self, labels: Tensor) -> Tensor:
        """Return the (sample_count, class_count) log-probability of each true class together with the label.

        Args:
            labels: (sample_count,) given class indices.
        """
        class_count = self.logits.shape[1]
        pair_counts = (self.error_counts[labels] - self.own_errors).clamp(min=0)
        total_counts = (self.error_counts.sum(0) - self.own_errors).clamp(min=0)
        shares = (pair_counts + self.concentration / (class_count - 1)) / (total_counts + self.concentration)
        is_label = labels[:, None] == torch.arange(class_count)
        return self.logits.log_softmax(1) + torch.where(is_label, 1 - self.noise_rate, self.noise_rate * shares).log()

    def compute_posterior(self, labels: Tensor) -> Tensor:
        """Return the (sample_count, class_count) probabilities of the true class, given the label.

        Args:
            labels: (sample_count,) given class indices.
        """
        return self.compute_joint_log_probabilities(labels).softmax(1)


def _maximize_likelihood(signals: Tensor, labels: Tensor, true_probabilities: Tensor) -> LabelNoiseModel:
    """Fit the noise, and a log-normal factor on each of the (sample_count, class_count, signal_count) `signals`."""
    class_count = signals.shape[1]
    own_errors = true_probabilities.scatter(1, labels[:, None], 0)
    error_counts = torch.zeros(class_count, class_count).index_add(0, labels, own_errors)
    log_factors = torch.zeros(signals.shape[2], requires_grad=True)
    noise_logit = torch.tensor(-3.0, requires_grad=True)
    log_concentration = torch.tensor(0.0, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [log_factors, noise_logit, log_concentration], max_iter=30, line_search_fn="strong_wolfe"
    )
    indices = sample_indices(len(labels), _MAX_FIT_SAMPLE_COUNT)

    def create_model(rows: Tensor | slice) -> LabelNoiseModel:
        logits = signals[rows] @ log_factors.exp()
        return LabelNoiseModel(logits, own_errors[rows], error_counts, noise_logit.sigmoid(), log_concentration.exp())

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        log_likelihood = create_model(indices).compute_joint_log_probabilities(labels[indices]).logsumexp(1).sum()
        log_prior = F.logsigmoid(noise_logit) + _PRIOR_CORRECT_COUNT * F.logsigmoid(-noise_logit)
        penalty = (log_factors.square().sum() + log_concentration.square() / _LOG_CONCENTRATION_VARIANCE) / 2
        loss = (penalty - log_prior - log_likelihood) / len(indices)
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    with torch.no_grad():
        return create_model(slice(None))


def fit_label_noise(features: Tensor, prior_logits: Tensor, labels: Tensor, config: EngineConfig) -> LabelNoiseModel:
    """Fit a model of the true classes to labels of which some are wrong, by expectation-maximization.

    The logits are a weighted sum of the prior, the engine's leave-one-out terms, the neighbors' votes and the class
    sizes. The weights are fitted to the labels, so class names that mean nothing to the scorer get little weight.

    Args:
        features: (sample_count, feature_dim) fused unit vectors of distinct samples.
        prior_logits: (sample_count, class_count) the scorer's logits, of at least 2 classes; zeros without a scorer.
        labels: (sample_count,) given class indices.
        config: The engine's constants.
    """
    features = features.float()
    ridge = KernelRidge.fit(features, config)
    neighbors = find_neighbors(features, config.neighbor_count)
    centered_logits = prior_logits - prior_logits.mean(0)
    initial_weights = torch.tensor([0.3, config.propagation_weight, config.mixture_weight, 1.0, 0.5])
    soft_labels = F.one_hot(labels, prior_logits.shape[1]).float()
    for iteration in range(_EM_ITERATION_COUNT):
        terms = [
            centered_logits,
            ridge.predict_leave_one_out(soft_labels),
            fit_mixture(features, soft_labels, config).score(features, soft_labels),
            neighbors.average(soft_labels),
            (soft_labels.sum(0) - soft_labels).log1p(),
        ]
        signals = torch.stack(terms, dim=2).mul_(initial_weights)
        true_probabilities = signals.sum(2).softmax(1) if iteration == 0 else soft_labels
        model = _maximize_likelihood(signals, labels, true_probabilities)
        soft_labels = model.compute_posterior(labels)
    return model


def find_isolated_samples(distances: Tensor) -> Tensor:
    """Return whether each sample is beyond Tukey's fence, or has under half the median similarity to its neighbors.

    In a diverse set the fence lies beyond the distance of unrelated images, so only the second condition applies.

    Args:
        distances: (sample_count,) result of `open_set.compute_neighbor_distances`.
    """
    similarities = 1 - distances
    return find_outliers(distances) | (similarities < _MIN_RELATIVE_SIMILARITY * similarities.median())

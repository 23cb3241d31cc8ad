"""Confidence: logistic regression on a few signals, before and after annotations."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .imputation import compute_margins


def apply_weights(signals: Tensor, weights: Sequence[float]) -> Tensor:
    """Return the (sample_count,) logits of a logistic regression.

    Args:
        signals: (sample_count, signal_count) inputs.
        weights: One weight for each signal.
    """
    return signals @ torch.tensor(weights)


def fit_logistic_regression(
    signals: Tensor,
    targets: Tensor,
    sample_weights: Tensor,
    offsets: Tensor | float = 0.0,
    regularization: float = 1e-4,
) -> tuple[float, ...]:
    """Fit a logistic regression by Newton's method.

    Args:
        signals: (sample_count, signal_count) inputs, which include a constant if an intercept is expected.
        targets: (sample_count,) boolean outcomes.
        sample_weights: (sample_count,) nonnegative weights.
        offsets: (sample_count,) fixed terms of the logits.
        regularization: Weight of the squared norm of the result, relative to the mean loss.

    Returns:
        One weight for each signal.
    """
    signals = signals.double()
    sample_weights = sample_weights / sample_weights.sum()
    weights = torch.zeros(signals.shape[1], dtype=torch.double)
    for _ in range(25):
        probabilities = (signals @ weights + offsets).sigmoid()
        gradient = signals.T @ (sample_weights * (probabilities - targets.double())) + regularization * weights
        curvatures = sample_weights * probabilities * (1 - probabilities)
        hessian = signals.T @ (curvatures[:, None] * signals) + regularization * torch.eye(len(weights))
        weights -= torch.linalg.solve(hessian, gradient) / 2  # Half steps converge from far away too.
    return tuple(weights.tolist())


def compute_confidence_signals(
    scores: Tensor, prior_logits: Tensor, votes: Tensor, distances: Tensor, rejection_logits: Tensor, known_count: int
) -> Tensor:
    """Return the (sample_count, 7) inputs of the logistic regression that predicts whether the best class is right.

    Mean-field scores are overconfident: a whole cluster can agree on a wrong name. The first two signals therefore
    measure how well the prior, which knows nothing of that agreement, supports the prediction. The others are the
    margin of the scores, the prototype distance, the rejection logit, whether the class is known, and a constant.

    Args:
        scores: (sample_count, class_count) mean-field scores.
        prior_logits: (sample_count, class_count) the sample's own logits, without bias.
        votes: (sample_count, class_count) its neighborhood's prior probabilities, balanced by optimal transport. They
            are low for a class that has the samples of a similar class as well.
        distances: (sample_count,) cosine distance to the prototype of the best class.
        rejection_logits: (sample_count,) log-odds that no class fits.
        known_count: Number of known classes.
    """
    best = scores.argmax(1, keepdim=True)
    prior_margins = prior_logits.gather(1, best)[:, 0] - prior_logits.scatter(1, best, -torch.inf).amax(1)
    signals = [
        votes.gather(1, best)[:, 0],
        prior_margins.clamp(-5, 5),
        compute_margins(scores).clamp(0, 20).log1p(),
        distances,
        rejection_logits.clamp(-3, 0),
        (best[:, 0] < known_count).float(),
        torch.ones(len(scores)),
    ]
    return torch.stack(signals, dim=1)


def compute_update_signals(means: Tensor, prior_logits: Tensor, explained: Tensor) -> Tensor:
    """Return the (sample_count, 4) inputs of the logistic regression that updates the confidence after annotations.

    Every signal is scaled by `explained`, so the confidence of a sample far from all annotations does not change.

    Args:
        means: (sample_count, outcome_count) posterior mean of the Gaussian process.
        prior_logits: (sample_count,) log-odds that the now best outcome is right, before the annotations.
        explained: (sample_count,) fraction of each sample's prior variance that the annotations explain.
    """
    signals = [compute_margins(means).clamp(max=1), prior_logits, explained, torch.ones(len(means))]
    return explained[:, None] * torch.stack(signals, dim=1)


def compute_calibration_error(confidence: Tensor, is_right: Tensor, bin_count: int = 10) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy over bins of confidence.

    Args:
        confidence: (sample_count,) probabilities.
        is_right: (sample_count,) whether each prediction is right.
        bin_count: Number of bins of equal width.
    """
    bins = (confidence * bin_count).long().clamp(max=bin_count - 1)
    return float(bins.bincount(confidence - is_right.float()).abs().sum() / len(confidence))

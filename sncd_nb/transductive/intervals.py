"""A confidence interval for accuracy, from a few random spot checks and the model's own confidences.

It is prediction-powered inference in the form of a score test. A candidate accuracy is turned into a probability for
each sample by shifting all logits of the confidences equally. If the candidate is the true accuracy, the checks'
residuals have mean zero however badly the model is calibrated, because the checks are a uniform sample. The interval
holds the candidates that the residuals do not reject. With equal confidences it is Wilson's interval.
Where almost all checks are right, or almost all wrong, the nearer bound is the exact hypergeometric one.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

MIN_CONFIDENCE = 0.02  # confidences are clipped to [0.02, 0.98], so that no single check is decisive
TEMPERATURE = 2.0  # divides their logits: overconfident probabilities would understate the variance
_DISPERSION_PRIOR = 0.3  # squared error that is added to both sides of the dispersion's ratio
_TAIL_PROBABILITY = 0.025  # on each side of a 95% interval
_NORMAL_QUANTILE = NormalDist().inv_cdf(1 - _TAIL_PROBABILITY)
_MAX_RARE_COUNT = 4
_QUANTILE_LEVELS = (np.arange(128) + 0.5) / 128  # summarize the unchecked confidences, however many there are
_LOGIT_SHIFTS = np.linspace(-12, 12, 121)


@dataclass(frozen=True)
class Interval:
    """A range of accuracies, with 0 <= low <= high <= 1."""

    low: float
    high: float


def shift_confidences(confidences: np.ndarray, logit_shifts: np.ndarray) -> np.ndarray:
    """Temper confidences, and add constants to their logits.

    Args:
        confidences: (sample_count,) probabilities.
        logit_shifts: (shift_count,) constants.

    Returns:
        (shift_count, sample_count) probabilities.
    """
    clipped = np.clip(confidences, MIN_CONFIDENCE, 1 - MIN_CONFIDENCE)
    odds = (clipped / (1 - clipped)) ** (1 / TEMPERATURE) * np.exp(logit_shifts)[:, None]
    return odds / (1 + odds)


def estimate_dispersion(is_correct: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the ratio of the observed to the predicted squared error, shrunk towards 1.

    It is above 1 where the confidences separate right from wrong predictions less well than they claim.

    Args:
        is_correct: (check_count,) the outcomes.
        probabilities: (check_count,) their probabilities, with about the same mean.
    """
    observed_error = len(is_correct) * np.var(is_correct - probabilities)
    predicted_error = np.sum(probabilities * (1 - probabilities))
    return float((observed_error + _DISPERSION_PRIOR) / (predicted_error + _DISPERSION_PRIOR))


def compute_min_rare_rate(event_count: int, check_count: int, unchecked_count: int) -> float:
    """Return an exact lower bound for the rate of a rare event, for which the normal approximation fails.

    Args:
        event_count: How often the event occurred among the checks.
        check_count: Number of checked samples.
        unchecked_count: Number of other samples, among which the rate is bounded.

    Returns:
        The lowest rate under which that many events or more are plausible; 1 if the event is not rare.
    """
    if event_count > _MAX_RARE_COUNT:
        return 1.0

    def is_plausible(unchecked_event_count: int) -> bool:
        total_event_count = event_count + unchecked_event_count
        other_count = check_count + unchecked_count - total_event_count
        sample_count = sum(
            math.comb(total_event_count, count) * math.comb(other_count, check_count - count)
            for count in range(event_count)
        )  # of the possible samples, those with fewer events
        return 1 - sample_count / math.comb(check_count + unchecked_count, check_count) > _TAIL_PROBABILITY

    return bisect_left(range(unchecked_count), True, key=is_plausible) / unchecked_count


def compute_accuracy_interval(
    is_correct: np.ndarray, check_confidences: np.ndarray, unchecked_confidences: np.ndarray
) -> Interval:
    """Compute a 95% interval for the accuracy of the samples that were not checked.

    Args:
        is_correct: (check_count,) whether each spot check's prediction was right. The checks are a uniform sample.
        check_confidences: (check_count,) the model's confidence in those predictions.
        unchecked_confidences: (unchecked_count,) its confidence in all the others.
    """
    check_count = len(is_correct)
    unchecked_count = len(unchecked_confidences)
    quantiles = np.sort(unchecked_confidences)[(_QUANTILE_LEVELS * unchecked_count).astype(int)]
    unchecked_probabilities = shift_confidences(quantiles, _LOGIT_SHIFTS)
    check_probabilities = shift_confidences(check_confidences, _LOGIT_SHIFTS)
    candidate_accuracies = unchecked_probabilities.mean(1)
    mean_residuals = is_correct.mean() - check_probabilities.mean(1)

    dispersion = estimate_dispersion(is_correct, check_probabilities[np.abs(mean_residuals).argmin()])
    variances = dispersion * (unchecked_probabilities * (1 - unchecked_probabilities)).mean(1)
    z_scores = mean_residuals / np.sqrt(variances * (1 / check_count + 1 / unchecked_count))
    # The bounds are the candidates at which the falling z-score crosses the two quantiles.
    low, high = np.interp([-_NORMAL_QUANTILE, _NORMAL_QUANTILE], np.maximum.accumulate(-z_scores), candidate_accuracies)

    # The accuracy is a whole number of samples, which matters in a small data set.
    low = math.floor(low * unchecked_count) / unchecked_count
    high = math.ceil(high * unchecked_count) / unchecked_count
    correct_count = int(is_correct.sum())
    low = min(low, compute_min_rare_rate(correct_count, check_count, unchecked_count))
    high = max(high, 1 - compute_min_rare_rate(check_count - correct_count, check_count, unchecked_count))
    return Interval(float(low), float(high))

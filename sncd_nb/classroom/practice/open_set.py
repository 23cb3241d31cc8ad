"""The practice functions of assignment 10: naive reference solutions, test inputs, and common mistakes."""

import torch
import torch.nn.functional as F
from torch import Tensor, rand, randn

from ..questions import Exercise


def _compare_pairs(scores: Tensor, is_unknown: Tensor, tie_credit: float) -> float:
    differences = scores[is_unknown, None] - scores[~is_unknown]
    return ((differences > 0).double() + tie_credit * (differences == 0)).mean().item()


def measure_auroc(scores: Tensor, is_unknown: Tensor) -> float:
    """Compute the probability that an unknown sample scores above a known one. A tie counts half.

    Args:
        scores: (sample,) open-set scores.
        is_unknown: (sample,) booleans.
    """
    return _compare_pairs(scores, is_unknown, tie_credit=0.5)


def _compute_bin_gaps(confidences: Tensor, is_correct: Tensor, bin_count: int) -> tuple[Tensor, Tensor]:
    """Return the accuracy minus the mean confidence, and the fraction of the samples, of each occupied bin."""
    bins = (confidences * bin_count).long().clamp(max=bin_count - 1)
    occupied_bins, sizes = bins.unique(return_counts=True)
    errors = is_correct.float() - confidences
    return torch.stack([errors[bins == index].mean() for index in occupied_bins]), sizes / len(bins)


def measure_calibration_error(confidences: Tensor, is_correct: Tensor, bin_count: int) -> float:
    """Compute the expected calibration error with equal-width bins.

    Args:
        confidences: (sample,) values from 0 to 1.
        is_correct: (sample,) booleans.
        bin_count: The number of bins.
    """
    gaps, fractions = _compute_bin_gaps(confidences, is_correct, bin_count)
    return (gaps.abs() @ fractions).item()


def find_temperature(logits: Tensor, labels: Tensor) -> float:
    """Find the temperature from 0.1 to 10 with the lowest cross-entropy, by grid search.

    Args:
        logits: (sample, class) logits.
        labels: (sample,) class indices.
    """
    temperatures = torch.logspace(-1, 1, 1500, dtype=torch.float64)
    losses = F.cross_entropy(logits[..., None] / temperatures, labels[:, None].expand(-1, 1500), reduction="none")
    return temperatures[losses.mean(0).argmin()].item()


def _draw_scores(has_ties: bool) -> tuple[Tensor, Tensor]:
    is_unknown = torch.randperm(60) < 20
    scores = randn(60) + is_unknown
    return (scores.round() if has_ties else scores), is_unknown


def _draw_confidences(low: float, high: float) -> tuple[Tensor, Tensor, int]:
    confidences = (low + (high - low) * rand(80)).clamp(max=1)
    return confidences, rand(80) < 0.25 + 0.5 * confidences, 10


def _draw_logits(temperature: float) -> tuple[Tensor, Tensor]:
    calibrated_logits = 2 * randn(60, 4)
    return temperature * calibrated_logits, calibrated_logits.softmax(1).multinomial(1)[:, 0]


EXERCISES = [
    Exercise(
        measure_auroc,
        {"distinct scores": lambda: _draw_scores(False), "many ties": lambda: _draw_scores(True)},
        {
            "The direction is reversed: a higher score means unknown.": lambda s, u: measure_auroc(-s, u),
            "Ties count as losses. They count half.": lambda s, u: _compare_pairs(s, u, tie_credit=0),
            "Ties count as wins. They count half.": lambda s, u: _compare_pairs(s, u, tie_credit=1),
        },
    ),
    Exercise(
        measure_calibration_error,
        {
            "confidences over the whole range": lambda: _draw_confidences(0, 1),
            "empty bins": lambda: _draw_confidences(0.45, 0.95),
            "confidences of exactly 1": lambda: _draw_confidences(0.2, 1.3),
        },
        {
            "The bins count equally. Weight each by its fraction of the samples.": lambda *args: (
                _compute_bin_gaps(*args)[0].abs().mean()
            ),
            "The gaps cancel. Take the absolute value in each bin.": lambda c, y, _: measure_calibration_error(c, y, 1),
            "The absolute value is taken for each sample. Average within a bin first.": lambda c, y, _: (
                (y.float() - c).abs().mean()
            ),
        },
    ),
    Exercise(
        find_temperature,
        {"an overconfident model": lambda: _draw_logits(3), "an underconfident model": lambda: _draw_logits(0.4)},
        {
            "This is the inverse temperature. The logits are divided by T.": lambda *args: 1 / find_temperature(*args),
            "This is the logarithm of the temperature.": lambda *args: torch.tensor(find_temperature(*args)).log(),
        },
        tolerance=0.02,
    ),
]

"""The practice functions of assignment 2: their test inputs, and the common mistakes with a hint for each."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...clustering import sinkhorn, swapped_prediction
from ..questions import Exercise
from .inputs import draw_cosines, draw_probabilities


def _normalize_axes(log_plan: Tensor, iterations: int, axes: tuple[int, ...]) -> Tensor:
    for axis in axes * iterations:
        log_plan = log_plan.log_softmax(axis)
    return log_plan.exp()


def _draw_views(view_count: int, head_count: int) -> tuple[Tensor, Tensor, float]:
    return draw_cosines(view_count, head_count, 5, 5).requires_grad_(), draw_probabilities(2, head_count, 5, 5), 0.2


def _average_cross_entropy(log_predictions: Tensor, targets: Tensor, is_paired: Callable[[int, int], bool]) -> Tensor:
    terms = [
        (target * log_prediction).sum(-1).mean(-1)
        for target_view, target in enumerate(targets)
        for view, log_prediction in enumerate(log_predictions)
        if is_paired(target_view, view)
    ]
    return -torch.stack(terms).mean(0)


EXERCISES = [
    Exercise(
        sinkhorn,
        {
            "one matrix of scores": lambda: (draw_cosines(12, 4), 0.1, 2),
            "several views and heads at once": lambda: (draw_cosines(2, 4, 6, 4), 0.05, 3),
            "scores so large that exp overflows": lambda: (20 * draw_cosines(12, 4), 0.05, 3),
            "clusters of given sizes": lambda: (draw_cosines(12, 3), 0.1, 3, torch.tensor([8.0, 3, 1])),
        },
        {
            "This is a plain softmax: the columns are never normalized.": lambda s, e, *_: (s / e).softmax(-1),
            "The axes are swapped: normalize the columns first, and end with rows that sum to 1.": lambda s, e, n, *_: (
                _normalize_axes(s / e, n, (-1, -2))
            ),
            "The sign is lost: these are scores, not costs.": lambda s, *args: sinkhorn(-s, *args),
            "The scores are not divided by `epsilon`.": lambda s, e, *args: sinkhorn(s, 1, *args),
            "Only one iteration is run.": lambda s, e, n, *args: sinkhorn(s, e, 1, *args),
            "The whole matrix sums to 1. Each row should.": lambda s, *args: sinkhorn(s, *args) / s.shape[-2],
            "`sizes` is ignored.": lambda s, e, n, *_: sinkhorn(s, e, n),
            "Axes 0 and 1 are views and heads here. Count from the end: -2 and -1.": lambda s, e, n, *_: (
                _normalize_axes(s / e, n, (0, 1))
            ),
        },
    ),
    Exercise(
        swapped_prediction,
        {
            "two views": lambda: _draw_views(2, 1),
            "small views too": lambda: _draw_views(4, 1),
            "five heads": lambda: _draw_views(4, 5),
        },
        {
            "The sign is lost: a cross-entropy is minus the sum.": lambda *args: -swapped_prediction(*args),
            "The softmax runs over the wrong axis. It belongs on the classes, the last one.": lambda x, q, t: (
                _average_cross_entropy((x / t).log_softmax(-2), q, int.__ne__)
            ),
            "Nothing is swapped: each view predicts its own target.": lambda x, q, t: _average_cross_entropy(
                (x / t).log_softmax(-1), q, int.__eq__
            ),
            "A view also predicts its own target. Leave out v = u.": lambda x, q, t: _average_cross_entropy(
                (x / t).log_softmax(-1), q, lambda u, v: True
            ),
            "The logits are not divided by `temperature`.": lambda x, q, t: swapped_prediction(x, q, 1),
            "The small views are left out. They predict too.": lambda x, q, t: swapped_prediction(x[:2], q, t),
            "The pairs of views are summed. Average them.": lambda x, *args: (
                swapped_prediction(x, *args) * 2 * (len(x) - 1)
            ),
            "The heads are averaged. Return one loss for each.": lambda *args: swapped_prediction(*args).mean(),
        },
    ),
]

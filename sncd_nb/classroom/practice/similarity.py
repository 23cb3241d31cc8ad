"""The practice functions of assignment 4: their test inputs, and the common mistakes with a hint for each."""

import torch.nn.functional as F
from torch import Tensor, randn

from ...similarity import semantic_scores, similarity_matrix
from ..questions import Exercise
from .inputs import draw_cosines


def _draw_scores(sharpen: float, missing_count: int = 0) -> tuple[Tensor, Tensor, float]:
    return draw_cosines(6, 6 - missing_count), similarity_matrix(randn(6, 4))[: 6 - missing_count], sharpen


def _apply_softmax_on_axes(
    s: Tensor, M: Tensor, temperature: float, inner_axis: int = -1, outer_axis: int = -1
) -> Tensor:
    if temperature:
        s = (s / temperature).softmax(inner_axis) / temperature
    return (s @ M).softmax(outer_axis)


EXERCISES = [
    Exercise(
        similarity_matrix,
        {"as many names as dimensions": lambda: (randn(5, 5),), "long word vectors": lambda: (randn(4, 50),)},
        {
            "The vectors are not normalized: these are dot products.": lambda w: w @ w.T,
            "This compares dimensions, not names. Transpose the other factor.": lambda w: similarity_matrix(w.T),
            "The wrong axis is normalized. Each row is a name's vector.": lambda w: (
                F.normalize(w, dim=0) @ F.normalize(w, dim=0).T
            ),
            "These are distances. A name's similarity to itself is 1.": lambda w: 1 - similarity_matrix(w),
        },
    ),
    Exercise(
        semantic_scores,
        {
            "Eq. 2 as written": lambda: _draw_scores(0),
            "sharpened": lambda: _draw_scores(0.3),
            "sharpened, while some classes have no prototype": lambda: _draw_scores(0.3, missing_count=2),
        },
        {
            "The softmax runs over the wrong axis. Each image's row should sum to 1.": lambda s, M, T: (
                _apply_softmax_on_axes(s, M, T, outer_axis=-2)
            ),
            "The inner softmax runs over the wrong axis.": lambda s, M, T: _apply_softmax_on_axes(
                s, M, T, inner_axis=-2
            ),
            "The softmax is missing: these are logits, not probabilities.": lambda s, M, T: s @ M,
            "M is not used.": lambda s, M, T: s.softmax(-1),
            "`sharpen` is ignored.": lambda s, M, T: semantic_scores(s, M),
            "The inner softmax, on s, is missing.": lambda s, M, T: (s @ M / (T or 1)).softmax(-1),
            "The outer softmax needs the temperature too.": lambda s, M, T: ((s / T).softmax(-1) @ M).softmax(-1),
        },
    ),
]

"""The practice functions of assignment 5: their test inputs, and the common mistakes with a hint for each."""

import torch
from torch import Tensor, randn

from ...mutual_information import joint, mi_loss, mutual_information
from ..questions import Exercise
from .inputs import draw_probabilities


def _draw_branch_outputs(*shape: int, name_count: int) -> tuple[Tensor, Tensor]:
    cluster_probabilities = draw_probabilities(*shape)
    name_probabilities = (8 * cluster_probabilities @ randn(shape[-1], name_count)).softmax(-1)
    return cluster_probabilities.requires_grad_(), name_probabilities.requires_grad_()


def _draw_joint_table(*shape: int, has_zeros: bool = False) -> tuple[Tensor]:
    table = torch.rand(shape) ** 4
    if has_zeros:
        table[table < table.median()] = 0
    return ((table / table.sum((-2, -1), keepdim=True)).requires_grad_(),)


EXERCISES = [
    Exercise(
        joint,
        {
            "one batch": lambda: _draw_branch_outputs(8, 4, name_count=4),
            "more names than clusters": lambda: _draw_branch_outputs(8, 3, name_count=5),
            "several views and heads at once": lambda: _draw_branch_outputs(2, 3, 8, 4, name_count=4),
        },
        {
            "The table is not normalized. Divide by the number of images.": lambda g, p: g.mT @ p,
            "The table is transposed: rows are clusters, columns are names.": lambda g, p: joint(p, g),
            "This multiplies the two means. Multiply image by image, then average.": lambda g, p: (
                g.mean(-2)[..., None] * p.mean(-2)[..., None, :]
            ),
            "The table is averaged with its transpose, which ties cluster i to name i.": lambda g, p: (
                (joint(g, p) + joint(p, g)) / 2
            ),
            "`len(g)` is the number of views here. The images lie along axis -2.": lambda g, p: g.mT @ p / len(g),
        },
    ),
    Exercise(
        mutual_information,
        {
            "one table": lambda: _draw_joint_table(4, 4),
            "several tables at once": lambda: _draw_joint_table(3, 4, 5),
            "a table with empty cells": lambda: _draw_joint_table(4, 4, has_zeros=True),
        },
        {
            "The sign is flipped. Mutual information is never negative.": lambda P: -mutual_information(P),
            "These are bits. Use the natural logarithm.": lambda P: mutual_information(P) / torch.tensor(2).log(),
            "This is the table's entropy. Divide by the two marginals inside the logarithm.": lambda P: (
                -P.xlogy(P).sum((-2, -1))
            ),
            "The marginals lie along the wrong axes. Sum with `keepdim=True`.": lambda P: P.xlogy(
                P / (P.sum(-1) * P.sum(-2))
            ).sum(),
            "The tables are added up. Sum over the last two axes only.": lambda P: mutual_information(P).sum(),
        },
    ),
    Exercise(
        mi_loss,
        {
            "one batch": lambda: _draw_branch_outputs(16, 4, name_count=4),
            "several views and heads at once": lambda: _draw_branch_outputs(2, 3, 16, 4, name_count=4),
        },
        {
            "The sign is lost: the loss is minus the mutual information.": lambda g, p: -mi_loss(g, p),
            "Views and heads are summed. Average them.": lambda g, p: -mutual_information(joint(g, p)).sum(),
            "Views and heads are not averaged. Return one number.": lambda g, p: -mutual_information(joint(g, p)),
            "g and p are probabilities already. Take no softmax.": lambda g, p: mi_loss(g.softmax(-1), p.softmax(-1)),
            "The joint table is not normalized.": lambda g, p: -mutual_information(g.mT @ p).mean(),
        },
    ),
]

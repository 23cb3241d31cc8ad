"""Random inputs that several exercises share. They draw from torch's global generator."""

import torch
from torch import Tensor


def draw_probabilities(*shape: int) -> Tensor:
    """Draw probabilities that sum to 1 along the last axis.

    Args:
        *shape: The result's shape.
    """
    return (2 * torch.randn(shape)).softmax(-1)


def draw_cosines(*shape: int) -> Tensor:
    """Draw values uniformly from -1 to 1.

    Args:
        *shape: The result's shape.
    """
    return 2 * torch.rand(shape) - 1

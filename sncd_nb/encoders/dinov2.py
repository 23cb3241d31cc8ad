"""Position embeddings that suit small images, for timm's DINOv2 models."""

# For an input of 8 x 8 patches, timm would shrink the whole grid of position embeddings to 8 x 8, so that neighboring
# patches seem further apart than any in training. The features are better if the image takes the central positions of
# a slightly larger grid.

from typing import Any

import torch

_PATCH_SIZE = 14
_TRAINING_GRID_SIZE = 16  # patches along a side
_MAX_MARGIN = 2  # patches


def compute_padded_size(image_size: int) -> int:
    """Return the side, in pixels, of the grid in whose center an image is placed.

    Args:
        image_size: Side of the image in pixels, a multiple of 14.
    """
    margin = (_TRAINING_GRID_SIZE - image_size // _PATCH_SIZE) // 2
    return image_size + 2 * _PATCH_SIZE * max(0, min(_MAX_MARGIN, margin))


def crop_position_embeddings(network: Any, image_size: int) -> None:
    """Keep only the central position embeddings, so that a model accepts smaller images.

    Args:
        network: A timm `VisionTransformer`, which is modified in place.
        image_size: The new input size in pixels, at most the current one.
    """
    grid_size = network.patch_embed.grid_size[0]
    margin = (grid_size - image_size // _PATCH_SIZE) // 2
    prefix, patch_positions = network.pos_embed.data.tensor_split([-(grid_size**2)], dim=1)
    center = slice(margin, grid_size - margin)
    cropped_grid = patch_positions.unflatten(1, (grid_size, grid_size))[:, center, center]
    network.pos_embed.data = torch.cat([prefix, cropped_grid.flatten(1, 2)], dim=1)
    network.patch_embed.set_input_size(image_size)

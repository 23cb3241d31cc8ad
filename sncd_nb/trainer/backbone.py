"""Adapter that lets any image model replace the ResNet-18."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..base.errors import InputError
from .device import CPU


class BackboneAdapter(nn.Module):
    """Gives a backbone the interface of lesson 03's `ResNet18`: it accepts uint8 images, and has a `feature_dim`.

    Args:
        backbone: Maps (image_count, 3, height, width) floats in [0, 1] to (image_count, feature_dim) features. It
            sees both view sizes, and does its own normalization.
        image_size: Side to which unaugmented uint8 images are resized.
    """

    def __init__(self, backbone: nn.Module, image_size: int):
        super().__init__()
        self.backbone = backbone
        self.image_size = image_size
        device = next((parameter.device for parameter in backbone.parameters()), CPU)
        with torch.no_grad():
            features = backbone.eval()(torch.zeros(2, 3, image_size, image_size, device=device))
        backbone.train()
        if not isinstance(features, Tensor) or features.ndim != 2:
            actual = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
            raise InputError(f"encoder must return a tensor of shape (image_count, feature_dim), got {actual}.")
        self.feature_dim = features.shape[1]

    def forward(self, images: Tensor) -> Tensor:
        """Return (image_count, feature_dim) features.

        Args:
            images: (image_count, 3, height, width) views as floats in [0, 1], or whole images as uint8.
        """
        if images.dtype == torch.uint8:
            images = F.interpolate(images / 255, self.image_size, mode="bilinear", antialias=True)
        return self.backbone(images)

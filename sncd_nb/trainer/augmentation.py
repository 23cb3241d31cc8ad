"""Batched multi-crop augmentation, with independent random parameters for each image."""

# Every shape is static and no operation reads a value back from the device, so the augmentation can be compiled and
# captured in a CUDA graph with the rest of the training step.

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..base.configs import PaperConfig


def compute_resampling_weights(start: Tensor, length: Tensor, input_size: int, output_size: int) -> Tensor:
    """Build the matrices that crop and resize one axis by antialiased bilinear interpolation.

    Args:
        start: (image_count,) first edge of each crop, in input pixels.
        length: (image_count,) extent of each crop. A negative length flips the axis.
        input_size: Number of input pixels along the axis.
        output_size: Number of output pixels along the axis.

    Returns:
        (image_count, output_size, input_size) weights. Rows outside the image are zero, which pads with black.
    """
    stride = (length / output_size)[:, None, None]
    output_centers = start[:, None, None] + stride * (torch.arange(output_size, device=start.device)[:, None] + 0.5)
    input_centers = torch.arange(input_size, device=start.device) + 0.5
    distance = (output_centers - input_centers).abs_()
    weights = distance.div_(-stride.abs().clamp(min=1)).add_(1).clamp_(min=0)
    return weights.div_(weights.sum(-1, keepdim=True).clamp_(min=1e-6))


def crop_and_resize(images: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Resize one box of each image to a square.

    Args:
        images: (image_count, channel_count, height, width) of any dtype.
        boxes: (image_count, 4) top, left, height and width, in pixels. A negative width flips the image.
        size: Side of the output.

    Returns:
        (image_count, channel_count, size, size) floats on the scale of `images`.
    """
    image_count, channel_count, height, width = images.shape
    top, left, box_height, box_width = boxes.T
    horizontal_weights = compute_resampling_weights(left, box_width, width, size)
    vertical_weights = compute_resampling_weights(top, box_height, height, size)
    resized_rows = images.float().reshape(image_count, channel_count * height, width) @ horizontal_weights.mT
    return vertical_weights[:, None] @ resized_rows.view(image_count, channel_count, height, size)


def jitter_colors(images: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor) -> Tensor:
    """Apply color jitter as one affine map of RGB for each image.

    Args:
        images: (image_count, 3, height, width) in [0, 1].
        brightness: (image_count,) factors; 1 is the identity.
        contrast: (image_count,) factors; 1 is the identity.
        saturation: (image_count,) factors; 1 is the identity.
        hue: (image_count,) rotation about the gray axis, in turns; 0 is the identity.
    """
    brightness = brightness[:, None, None]
    contrast = contrast[:, None, None]
    saturation = saturation[:, None, None]
    angle = hue[:, None, None] * math.tau
    # The constants are derived from `eye`, because a CUDA graph cannot capture a copy from host memory.
    identity = torch.eye(3, device=images.device)
    luma = 0.299 * identity[0:1] + 0.587 * identity[1:2] + 0.114 * identity[2:3]
    cross_product = (identity.roll(1, 0) - identity.roll(-1, 0)) / math.sqrt(3)
    rotation = angle.cos() * identity + angle.sin() * cross_product + (1 - angle.cos()) / 3  # Rodrigues' formula
    matrix = rotation @ (saturation * identity + (1 - saturation) * luma) * contrast * brightness
    pixels = images.flatten(2)
    offset = (1 - contrast) * brightness * (luma @ pixels.mean(2, keepdim=True))
    return torch.baddbmm(offset, matrix, pixels).clamp_(0, 1).view_as(images)


def equalize_histograms(images: Tensor) -> Tensor:
    """Equalize each channel's 256-bin histogram, with the results of Pillow and torchvision.

    Args:
        images: (image_count, channel_count, height, width) in [0, 1].
    """
    levels = (images.flatten(2) * 255.999).long()
    histogram = torch.zeros(*levels.shape[:2], 256, dtype=torch.int32, device=images.device)
    histogram.scatter_add_(2, levels, torch.ones_like(levels, dtype=torch.int32))
    # The counts are integers far below 2**24, so floats hold them exactly, and divide faster.
    histogram = histogram.float()
    count_below_maximum = levels.shape[2] - histogram.gather(2, levels.amax(2, keepdim=True))
    pixels_per_level = ((count_below_maximum + 0.5) / 255).floor()
    count_below = F.pad(histogram.cumsum(2), (1, -1)).gather(2, levels)
    equalized = (count_below + (pixels_per_level / 2).floor() + 0.5) / pixels_per_level.clamp(min=1)
    equalized = torch.where(pixels_per_level > 0, equalized.floor().clamp(max=255), levels)
    return (equalized * (1 / 255)).view_as(images)


@dataclass(frozen=True)
class RandomView:
    """One distribution of views: crop, flip, color jitter, solarization and equalization.

    Attributes:
        size: Side of the view, in pixels.
        area_range: Bounds of a resized crop's area, as a fraction of the image.
        shift_probability: Probability of a padded translation in place of the resized crop.
        max_shift: Largest translation, in pixels.
        jitter_probability: Probability of color jitter.
        effect_probability: Probability of solarization and, independently, of equalization.
    """

    size: int
    area_range: tuple[float, float]
    shift_probability: float
    max_shift: int
    jitter_probability: float
    effect_probability: float

    def compute_boxes(self, uniform: Tensor, side: int) -> Tensor:
        """Turn uniform random numbers into crop boxes.

        Args:
            uniform: (6, image_count) in [0, 1).
            side: Side of the square input images.

        Returns:
            (image_count, 4) boxes for `crop_and_resize`.
        """
        min_area, max_area = self.area_range
        area = min_area + uniform[0] * (max_area - min_area)
        aspect_ratio = torch.pow(4 / 3, 2 * uniform[1] - 1)
        extent = side * torch.stack([area / aspect_ratio, area * aspect_ratio]).sqrt().clamp(max=1)
        position = uniform[2:4]
        is_shifted = uniform[4] < self.shift_probability
        is_flipped = uniform[5] < 0.5
        shift = (position * (2 * self.max_shift + 1)).floor() - self.max_shift
        top, left = torch.where(is_shifted, shift, position * (side - extent))
        height, width = extent.masked_fill(is_shifted, side)
        left = torch.where(is_flipped, left + width, left)
        width = torch.where(is_flipped, -width, width)
        return torch.stack([top, left, height, width], 1)

    def __call__(self, images: Tensor, view_count: int = 1) -> Tensor:
        """Draw views with the default random generator of the images' device.

        Args:
            images: (image_count, 3, side, side) uint8.
            view_count: Number of views of each image.

        Returns:
            (view_count, image_count, 3, size, size) floats in [0, 1].
        """
        uniform = torch.rand(view_count, 13, len(images), device=images.device).transpose(0, 1).flatten(1)
        boxes = self.compute_boxes(uniform[:6], images.shape[-1])
        views = crop_and_resize(images.repeat(view_count, 1, 1, 1), boxes, self.size).div_(255)
        change = (2 * uniform[9:] - 1) * (uniform[6] < self.jitter_probability)
        views = jitter_colors(views, 1 + 0.4 * change[0], 1 + 0.4 * change[1], 1 + 0.2 * change[2], 0.1 * change[3])
        is_solarized, is_equalized = uniform[7:9, :, None, None, None] < self.effect_probability
        views = torch.where(is_solarized & (views >= 0.5), 1 - views, views)
        views = torch.where(is_equalized, equalize_histograms(views), views)
        return views.unflatten(0, (view_count, -1))


class MultiCrop:
    """The paper's augmentation: two large views and `config.small_views` small ones (Caron et al., 2020).

    Args:
        config: Gives the sizes of the views and the strength `distortion`.
        pretraining: Draw one large view only.
    """

    def __init__(self, config: PaperConfig, pretraining: bool = False):
        strength = config.distortion
        self.large_view = RandomView(
            size=config.image_size,
            area_range=(1 - 0.5 * min(strength, 1), 1),
            shift_probability=0.0 if config.large_images else 0.5,
            max_shift=math.ceil(strength * config.image_size / 8),
            jitter_probability=0.6 * strength,
            effect_probability=0.1 * strength,
        )
        self.small_view = RandomView(
            size=config.small_size,
            area_range=(0.3, 0.8),
            shift_probability=0.0,
            max_shift=0,
            jitter_probability=0.8 * strength,
            effect_probability=0.2 * strength,
        )
        self.large_view_count = 1 if pretraining else 2
        self.small_view_count = 0 if pretraining else config.small_views

    def __call__(self, images: Tensor, indices: Tensor | None = None) -> list[Tensor]:
        """Draw the views of a batch.

        Args:
            images: (image_count, 3, side, side) uint8.
            indices: Unused; part of the `Augmentation` signature.

        Returns:
            One (view_count, image_count, 3, size, size) tensor for each size, the large views first.
        """
        views = [self.large_view(images, self.large_view_count)]
        if self.small_view_count:
            views.append(self.small_view(images, self.small_view_count))
        return views

"""Winograd's F(4 x 4, 3 x 3) convolution (Lavin and Gray, 2016), for training in fp32 on a CPU."""

# It computes each 4 x 4 output tile from a 6 x 6 input tile with 36 multiplications for each pair of channels, where
# direct convolution needs 144. PyTorch has no such kernel on x86. With input tile d and filter g, the output tile is
#
#     A^T [(G g G^T) * (B^T d B)] A
#
# and summing the elementwise product over the input channels makes it 36 matrix products.

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MIN_CHANNEL_COUNT = 256  # with fewer channels, the transforms cost as much as the matrix products save
TILES_PER_CHUNK = 256  # keeps the transformed tiles in the cache


def _expand_to_two_dimensions(rows: list[list[float]]) -> Tensor:
    """Turn a matrix T into the one that maps a flattened tile X to the flattened T X T^T."""
    matrix = torch.tensor(rows, dtype=torch.float64, device="cpu")
    return torch.kron(matrix, matrix).float()


_INPUT_TRANSFORM = _expand_to_two_dimensions(  # B^T: (36, 36)
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FILTER_TRANSFORM = _expand_to_two_dimensions(  # G: (36, 9)
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
_OUTPUT_TRANSFORM = _expand_to_two_dimensions(  # A^T: (16, 36)
    [
        [1, 1, 1, 1, 1, 0],
        [0, 1, -1, 2, -2, 0],
        [0, 1, 1, 4, 4, 0],
        [0, 1, -1, 8, -8, 1],
    ]
)


def _count_tiles(images: Tensor) -> tuple[int, int]:
    return math.ceil(images.shape[2] / 4), math.ceil(images.shape[3] / 4)


def _get_chunk_size(images: Tensor) -> int:
    return max(1, TILES_PER_CHUNK // math.prod(_count_tiles(images)))


def _transform_tiles(images: Tensor, transform: Tensor, overlap: int) -> Tensor:
    """Cut images into 4 x 4 tiles with a border of `overlap`, and transform them: (36, tile_count, channel_count)."""
    _, channel_count, height, width = images.shape
    padding = (0, 0, overlap, overlap + -width % 4, overlap, overlap + -height % 4)
    side = 4 + 2 * overlap
    tiles = F.pad(images.permute(0, 2, 3, 1), padding).unfold(1, side, 4).unfold(2, side, 4)
    return (transform @ tiles.permute(4, 5, 0, 1, 2, 3).reshape(side**2, -1)).view(36, -1, channel_count)


def _convolve(images: Tensor, weight: Tensor) -> Tensor:
    """Equals `F.conv2d(images, weight, padding=1)`, in the channels-last format."""
    image_count, input_count, height, width = images.shape
    output_count = len(weight)
    row_count, column_count = _count_tiles(images)
    filters = (_FILTER_TRANSFORM @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, output_count, input_count)
    output = images.new_empty(image_count, row_count, 4, column_count, 4, output_count)
    chunk_size = _get_chunk_size(images)
    for chunk, output_chunk in zip(images.split(chunk_size), output.split(chunk_size)):
        products = _transform_tiles(chunk, _INPUT_TRANSFORM, overlap=1) @ filters.mT
        tiles = (_OUTPUT_TRANSFORM @ products.flatten(1)).view(4, 4, -1, row_count, column_count, output_count)
        output_chunk.copy_(tiles.permute(2, 3, 0, 4, 1, 5))
    output = output.view(image_count, 4 * row_count, 4 * column_count, output_count)[:, :height, :width]
    return output.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)


def _compute_weight_gradient(images: Tensor, output_gradient: Tensor) -> Tensor:
    """Apply the transposes of the forward pass's linear maps, in reverse order."""
    shape = (output_gradient.shape[1], images.shape[1])
    filter_gradient = images.new_zeros(36, *shape)
    chunk_size = _get_chunk_size(images)
    for chunk, gradient_chunk in zip(images.split(chunk_size), output_gradient.split(chunk_size)):
        product_gradient = _transform_tiles(gradient_chunk, _OUTPUT_TRANSFORM.T, overlap=0)
        filter_gradient.baddbmm_(product_gradient.mT, _transform_tiles(chunk, _INPUT_TRANSFORM, overlap=1))
    return (_FILTER_TRANSFORM.T @ filter_gradient.flatten(1)).view(3, 3, *shape).permute(2, 3, 0, 1)


class _WinogradConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(images, weight)
        return _convolve(images, weight).detach()  # not a view, so that in-place activations may follow

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor]:
        images, weight = ctx.saved_tensors
        image_gradient = _convolve(output_gradient, weight.flip(2, 3).transpose(0, 1))
        return image_gradient, _compute_weight_gradient(images, output_gradient)


class WinogradConv2d(nn.Conv2d):
    """A 3 x 3 convolution that uses Winograd's algorithm where that is faster. Results agree to about 1e-5."""

    def forward(self, images: Tensor) -> Tensor:
        """Convolve a batch.

        Args:
            images: (image_count, channel_count, height, width).
        """
        is_cpu_fp32 = images.is_cpu and images.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        direct_cost = 9 * images.shape[2] * images.shape[3]
        winograd_cost = 36 * math.prod(_count_tiles(images))  # partial tiles count in full
        if self.training and is_cpu_fp32 and 2 * winograd_cost < direct_cost:
            return _WinogradConvolution.apply(images, self.weight)
        return super().forward(images)


def convert_convolutions(encoder: nn.Module) -> None:
    """Turn every suitable `nn.Conv2d` into a `WinogradConv2d`, in place. The state dict does not change.

    Args:
        encoder: The model to convert.
    """
    for layer in encoder.modules():
        if type(layer) is not nn.Conv2d:
            continue
        geometry = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
        is_wide = min(layer.in_channels, layer.out_channels) >= MIN_CHANNEL_COUNT
        if geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros") and layer.bias is None and is_wide:
            layer.__class__ = WinogradConv2d

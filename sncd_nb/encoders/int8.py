"""Dynamic int8 quantization of a transformer's linear layers, for x86 CPUs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..trainer.device import Precision

_GELU_MIN_MAGNITUDE = 0.17  # GELU(x) >= -0.17
_MIN_SCALE = 1e-12


def _compute_max_magnitude(tensor: Tensor) -> Tensor:
    return torch.maximum(tensor.amax(-1, keepdim=True), -tensor.amin(-1, keepdim=True)).clamp_(min=_MIN_SCALE)


class Int8Linear(nn.Module):
    """An inference-only replacement for `nn.Linear` that multiplies 8-bit integers with oneDNN.

    Each output channel and each token has its own scale, so an output does not depend on the rest of the batch.
    Activations are unsigned, because oneDNN can fall back to a very slow reference kernel for signed ones.

    Args:
        weight: (output_dim, input_dim) in fp32.
        bias: (output_dim,) in fp32.
        has_vnni: Whether the CPU has VNNI instructions. Without them, pairs of products are summed in 16 bits,
            which saturate unless the weights are limited to 7 bits.
        follows_gelu: Whether the input is a GELU's output. That is barely negative, so the zero point is lower.
            It is also a block's largest tensor and has no other consumer, so it is overwritten.
    """

    def __init__(self, weight: Tensor, bias: Tensor, has_vnni: bool = False, follows_gelu: bool = False):
        super().__init__()
        weight_scales = _compute_max_magnitude(weight) / (127 if has_vnni else 63)
        self.packed_weight = torch.ops.onednn.qlinear_prepack((weight / weight_scales).round_().to(torch.int8), None)
        self.weight_scales = weight_scales[:, 0]
        self.weight_zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.bias = bias
        self.follows_gelu = follows_gelu
        self.zero_point = 16 if follows_gelu else 128

    def _quantize_tokens(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return (..., input_dim) uint8 values and their (..., 1) scales."""
        tokens = tokens.float()
        if self.follows_gelu:
            scales = tokens.amax(-1, keepdim=True) / (255 - self.zero_point)
            scales.clamp_(min=_GELU_MIN_MAGNITUDE / self.zero_point)
            scaled = tokens.mul_(scales.reciprocal())
        else:
            scales = _compute_max_magnitude(tokens) / (255 - self.zero_point)
            scaled = tokens * scales.reciprocal()
        shifted = scaled.add_(self.zero_point + 0.5)  # the cast truncates
        return shifted.to(torch.int16).to(torch.uint8), scales  # two casts are vectorized, the direct one is not

    def forward(self, tokens: Tensor) -> Tensor:
        """Apply the layer.

        Args:
            tokens: (..., input_dim). The tensor keeps its quantized values as an attribute, so that the query, key
                and value projections quantize their common input once. It must not be modified between such calls.

        Returns:
            (..., output_dim) in fp32.
        """
        attributes = vars(tokens)
        if "quantized" not in attributes:
            attributes["quantized"] = self._quantize_tokens(tokens)
        quantized, scales = attributes["quantized"]
        output = torch.ops.onednn.qlinear_pointwise(
            quantized,
            1.0,  # input scale: the per-token scales are applied below
            self.zero_point,
            self.packed_weight,
            self.weight_scales,
            self.weight_zero_points,
            None,  # bias
            1.0,  # output scale
            0,  # output zero point
            torch.float32,
            "none",  # fused activation, its arguments and its algorithm
            [],
            "",
        )
        return torch.addcmul(self.bias, output, scales, out=output)


class InPlaceGelu(nn.Module):
    """The exact GELU. On a CPU it is faster than the tanh approximation, from which it differs by under 5e-4."""

    def forward(self, tokens: Tensor) -> Tensor:
        """Overwrite the input with the activation, and return it.

        Args:
            tokens: Any shape.
        """
        return torch.ops.aten.gelu_(tokens)


def is_int8_supported(device: torch.device) -> bool:
    """Return whether `Int8Linear` is fast on a device, and this build of PyTorch has its operators.

    Args:
        device: The device that runs the model.
    """
    if device != torch.device("cpu") or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    try:
        Int8Linear(torch.ones(16, 16), torch.zeros(16))(torch.ones(1, 16))
    except (AttributeError, RuntimeError):  # the operators are not a public API: absent, or with another signature
        return False
    return True


@dataclass(frozen=True)
class BlockLayout:
    """The names of the submodules of one library's transformer block.

    Attributes:
        normalized_layers: For each layer norm, the linear layers that are its only consumers.
        attention_output: The attention's output projection.
        activation: The GELU.
        mlp_output: The linear layer after it.
    """

    normalized_layers: Mapping[str, Sequence[str]]
    attention_output: str
    activation: str
    mlp_output: str


def smooth_activations(norm: nn.LayerNorm, weights: Sequence[Tensor]) -> list[Tensor]:
    """Move the scale of outlier channels from a layer norm into the next weights (SmoothQuant; Xiao et al., 2023).

    The norm's own parameters estimate each channel's magnitude, so no calibration data is needed.

    Args:
        norm: Rescaled in place.
        weights: (output_dim, input_dim) for each linear layer that consumes the norm's output.

    Returns:
        The weights that give the same products after the rescaled norm.
    """
    weight_energy = torch.stack([weight.square().sum(0) for weight in weights]).sum(0).clamp(min=1e-8)
    activation_energy = norm.weight.square() + norm.bias.square() + 1e-4
    factors = (weight_energy / activation_energy) ** 0.25
    norm.weight.data = norm.weight * factors
    norm.bias.data = norm.bias * factors
    return [weight / factors for weight in weights]


@torch.no_grad()
def quantize_blocks(blocks: Sequence[nn.Module], layout: BlockLayout, precision: Precision) -> None:
    """Swap `Int8Linear` into every transformer block except the first.

    On a flat background the first block's input is mostly position embeddings, and quantizing it causes more error
    than quantizing all the others.

    Args:
        blocks: The model's blocks, in order, in fp32 on the CPU.
        layout: The names of their submodules.
        precision: The CPU's floating-point precision. Every CPU with bf16 instructions has VNNI.
    """
    has_vnni = precision is Precision.BF16
    for block in blocks:
        block.set_submodule(layout.activation, InPlaceGelu())
    for block in blocks[1:]:
        weights = {
            name: block.get_parameter(f"{name}.weight").data for name in (layout.attention_output, layout.mlp_output)
        }
        for norm_name, layer_names in layout.normalized_layers.items():
            norm = block.get_submodule(norm_name)
            assert isinstance(norm, nn.LayerNorm)
            layer_weights = [block.get_parameter(f"{name}.weight").data for name in layer_names]
            weights.update(zip(layer_names, smooth_activations(norm, layer_weights)))
        for name, weight in weights.items():
            bias = block.get_parameter(f"{name}.bias").data
            block.set_submodule(name, Int8Linear(weight, bias, has_vnni, follows_gelu=name == layout.mlp_output))

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from sncd_nb.base.configs import FrozenConfig
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.encoders.int8 import BlockLayout, Int8Linear, is_int8_supported, quantize_blocks, smooth_activations
from sncd_nb.trainer.device import CPU, Precision

requires_int8 = pytest.mark.skipif(not is_int8_supported(CPU), reason="int8 needs an x86 CPU")


def draw_tensors(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


@requires_int8
@pytest.mark.parametrize("follows_gelu", [False, True])
def test_int8_linear_is_accurate_for_tokens_of_any_magnitude(follows_gelu):
    tokens, weight, bias = draw_tensors((3, 5, 64), (32, 64), (32,))
    tokens = tokens * torch.tensor([0, 1, 100])[:, None, None]
    if follows_gelu:
        tokens = F.gelu(tokens)
    actual = Int8Linear(weight, bias, follows_gelu=follows_gelu)(tokens.clone())
    expected = F.linear(tokens, weight, bias)
    assert ((actual - expected).norm(dim=-1) < 0.03 * expected.norm(dim=-1)).all()


@requires_int8
def test_int8_linear_output_is_independent_of_batch():
    tokens, weight, bias = draw_tensors((3, 5, 64), (32, 64), (32,))
    layer = Int8Linear(weight, bias)
    assert layer(tokens[1:2]).equal(layer(tokens)[1:2])


@requires_int8
def test_int8_layers_with_shared_input_equal_those_with_separate_inputs():
    tokens, *weights, bias = draw_tensors((3, 5, 64), (32, 64), (32, 64), (32,))
    layers = [Int8Linear(weight, bias) for weight in weights]
    expected = [layer(tokens.clone()) for layer in layers]
    assert all(layer(tokens).equal(output) for layer, output in zip(layers, expected))


@requires_int8
@pytest.mark.slow
def test_int8_linear_does_not_saturate_without_vnni():
    script = (
        "import torch; from sncd_nb.encoders.int8 import Int8Linear;"
        "print(Int8Linear(torch.ones(16, 64), torch.zeros(16), has_vnni=False)(torch.ones(8, 64)).mean().item())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert float(output) == pytest.approx(64, rel=0.01)


@torch.no_grad()
def test_smoothing_preserves_products():
    tokens, gain, shift, *weights = draw_tensors((5, 16), (16,), (16,), (8, 16), (4, 16))
    norm = nn.LayerNorm(16)
    norm.load_state_dict({"weight": gain, "bias": shift})
    expected = norm(tokens) @ torch.cat(weights).T
    smoothed_weights = smooth_activations(norm, weights)
    assert not norm.weight.equal(gain)
    torch.testing.assert_close(norm(tokens) @ torch.cat(smoothed_weights).T, expected, atol=1e-4, rtol=0)


@requires_int8
def test_quantize_blocks_swaps_linear_layers_after_first_block():
    from timm.models.vision_transformer import Block

    blocks = [Block(32, 2, qkv_bias=True) for _ in range(2)]
    layout = BlockLayout({"norm1": ["attn.qkv"], "norm2": ["mlp.fc1"]}, "attn.proj", "mlp.act", "mlp.fc2")
    quantize_blocks(blocks, layout, Precision.FP32)
    assert [sum(isinstance(module, Int8Linear) for module in block.modules()) for block in blocks] == [0, 4]


@requires_int8
def test_int8_and_float_features_have_separate_cache_keys(monkeypatch):
    float_key = TimmImageEncoder(FrozenConfig(), "cpu").cache_key
    monkeypatch.delenv("SNCD_PRECISION")
    assert "int8" in TimmImageEncoder(FrozenConfig(), "cpu").cache_key
    assert "int8" not in float_key


def test_missing_operator_falls_back_to_float(monkeypatch):
    monkeypatch.delenv("SNCD_PRECISION")
    monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace())
    assert TimmImageEncoder(FrozenConfig(), "cpu").precision in ("fp32", "bf16")

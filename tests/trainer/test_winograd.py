from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch import nn

from helpers.training import TINY_CONFIG, create_task
from sncd_nb.trainer import winograd
from sncd_nb.trainer.device import seeded
from sncd_nb.trainer.winograd import WinogradConv2d, convert_convolutions
from sncd_nb.training import pretrain


def compute_output_and_gradients(layer, images):
    output = layer(images).mul_(2)  # in place, as a ReLU may be
    return [output, *torch.autograd.grad(output.square().sum(), (images, layer.weight))]


@pytest.mark.parametrize("height, width", [(3, 3), (4, 4), (8, 8), (7, 12)])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_winograd_equals_direct_convolution(height, width, memory_format, monkeypatch):
    monkeypatch.setattr(winograd, "TILES_PER_CHUNK", 4)  # several chunks, the last one partial
    with seeded(0):
        layer = WinogradConv2d(5, 6, 3, padding=1, bias=False).to(memory_format=memory_format)
        images = torch.randn(5, 5, height, width).contiguous(memory_format=memory_format).requires_grad_()
    assert "Winograd" in layer(images).grad_fn.name()
    expected_tensors = compute_output_and_gradients(deepcopy(layer).double(), images.double())
    for actual, expected in zip(compute_output_and_gradients(layer, images), expected_tensors):
        assert (actual - expected).norm() < 2e-5 * expected.norm()


def test_autocast_uses_direct_convolution():
    with torch.autocast("cpu", torch.bfloat16):
        output = WinogradConv2d(2, 2, 3, padding=1, bias=False)(torch.ones(1, 2, 4, 4))
    assert output.grad_fn.name() == "ConvolutionBackward0"


@pytest.mark.parametrize(
    "overrides",
    [{"stride": 2}, {"padding": 0}, {"dilation": 2}, {"groups": 2}, {"bias": True}, {"padding_mode": "reflect"}],
    ids=str,
)
def test_conversion_skips_other_geometries(overrides):
    options = {"padding": 1, "bias": False, "device": "meta"}
    layers = nn.Sequential(nn.Conv2d(256, 256, 3, **options), nn.Conv2d(256, 256, 3, **options | overrides))
    convert_convolutions(layers)
    assert [type(layer) for layer in layers] == [WinogradConv2d, nn.Conv2d]


def test_cpu_training_converts_wide_layers(monkeypatch):
    monkeypatch.setattr(winograd, "MIN_CHANNEL_COUNT", 32)
    learner = pretrain(create_task(), replace(TINY_CONFIG, image_size=32), device="cpu")
    assert sum(isinstance(layer, WinogradConv2d) for layer in learner.modules()) == 3

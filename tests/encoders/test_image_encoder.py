import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from helpers.tiny_models import save_timm_model
from sncd_nb.base.configs import FrozenConfig
from sncd_nb.base.errors import InputError
from sncd_nb.encoders.image_encoder import ModuleImageEncoder, TimmImageEncoder
from sncd_nb.io.decoding import resize_to_square

TINY_VIT = {"embed_dim": 16, "depth": 2, "num_heads": 2}


def stack_pixels(pil_images, size):
    pixels = np.stack([resize_to_square(image, size, True) for image in pil_images])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


def normalize_for(network, pixels):
    mean, std = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    return (pixels - mean) / std


def encode_images(directory, images, **settings):
    features, failures = TimmImageEncoder(FrozenConfig(str(directory), **settings), "cpu").encode_images(images)
    assert not failures
    return features


@pytest.fixture
def dinov2_directory(tmp_path):
    save_timm_model(tmp_path / "tiny_patch14_dinov2", "vit_small_patch14_dinov2", **TINY_VIT)
    return tmp_path / "tiny_patch14_dinov2"


@pytest.mark.parametrize(
    "size, centred, grid_size", [(112, True, 12), (126, True, 13), (196, True, 16), (252, True, 18), (112, False, 8)]
)
def test_dinov2_uses_central_positions_of_padded_grid(dinov2_directory, images, pil_images, size, centred, grid_size):
    """The reference is timm's model on a padded image, without the tokens of the padding."""
    import timm

    network = timm.create_model(f"local-dir:{dinov2_directory}", pretrained=True, img_size=14 * grid_size).eval()
    margin = (14 * grid_size - size) // 2
    is_image = F.pad(torch.ones(size // 14, size // 14), [margin // 14] * 4).flatten().bool()
    with torch.no_grad():
        padded = F.pad(normalize_for(network, stack_pixels(pil_images, size)), [margin] * 4)
        tokens = network._pos_embed(network.patch_embed(padded))
        tokens = network.norm(network.blocks(torch.cat([tokens[:, :1], tokens[:, 1:][:, is_image]], 1)))
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    actual = encode_images(dinov2_directory, images, image_size=size, centred=centred)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


def test_preprocessing_settings_are_cached_separately(dinov2_directory, images):
    variants = [{}, {"lanczos": False}, {"centred": False}, {"image_size": 126}]
    features = torch.stack([encode_images(dinov2_directory, images, **settings) for settings in variants])
    assert len(features.unique(dim=0)) == len(variants)


def test_image_size_is_rounded_up_to_whole_patches():
    assert TimmImageEncoder(FrozenConfig(image_size=100), "cpu").requested_size == 112


@pytest.mark.parametrize("prefix", ["", "local-dir:"])
def test_convolutional_model_runs_at_requested_size(tmp_path, images, pil_images, prefix):
    network = save_timm_model(tmp_path / "model", "test_resnet")
    with torch.no_grad():
        expected = network(normalize_for(network, stack_pixels(pil_images, 64)))
    actual = encode_images(f"{prefix}{tmp_path / 'model'}", images, image_size=64)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("requested_size", [112, 154])
@pytest.mark.parametrize("architecture", ["maxvit_pico_rw_256", "coatnet_pico_rw_224", "hiera_tiny_224", "levit_128s"])
def test_fixed_size_model_runs_at_its_own_size(tmp_path, images, pil_images, architecture, requested_size):
    network = save_timm_model(tmp_path / "model", architecture)
    with torch.no_grad():
        expected = network(
            normalize_for(network, stack_pixels(pil_images[:1], network.pretrained_cfg["input_size"][-1]))
        )
    actual = encode_images(tmp_path / "model", images.select([0]), image_size=requested_size)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


def test_loading_preserves_random_state(dinov2_directory, images):
    state = torch.get_rng_state()
    encode_images(dinov2_directory, images)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("name", ["dino", "resnet18.no_such_weights"])
def test_unknown_timm_name_is_refused(images, name):
    with pytest.raises(InputError, match=f"timm has no pretrained model '{name}'"):
        encode_images(name, images)


class ChannelMean(nn.Module):
    def __init__(self, exponent=1):
        super().__init__()
        self.exponent = exponent  # not in the state dict
        self.gain = nn.Parameter(torch.ones(3))
        self.dropout = nn.Dropout(0.9)

    def forward(self, pixels):
        return self.dropout(self.gain * pixels.mean((2, 3)) ** self.exponent)


def test_module_receives_unit_range_pixels_in_evaluation_mode(images, pil_images):
    features, _ = ModuleImageEncoder(ChannelMean(), FrozenConfig(image_size=32), "cpu").encode_images(images)
    torch.testing.assert_close(features, stack_pixels(pil_images, 32).mean((2, 3)))


def test_modules_with_equal_name_and_weights_share_no_features(images, tmp_path):
    linear, _ = ModuleImageEncoder(ChannelMean(1), FrozenConfig(), "cpu").encode_images(images)
    squared, _ = ModuleImageEncoder(ChannelMean(2), FrozenConfig(), "cpu").encode_images(images)
    torch.testing.assert_close(squared, linear**2)
    assert not (tmp_path / "cache").exists()


def test_module_keeps_training_mode_of_each_submodule(images):
    module = ChannelMean()
    module.dropout.eval()
    ModuleImageEncoder(module, FrozenConfig(), "cpu").encode_images(images)
    assert [module.training, module.dropout.training] == [True, False]


def test_module_revision_follows_weights():
    encoder = ModuleImageEncoder(ChannelMean().bfloat16(), FrozenConfig(), "cpu")
    revision = encoder.revision
    assert ModuleImageEncoder(ChannelMean().bfloat16(), FrozenConfig(), "cpu").revision == revision
    encoder.module.gain.data += 1
    assert encoder.revision != revision


def test_module_with_wrong_output_shape_is_refused(images):
    with pytest.raises(InputError, match=r"Identity must return a tensor of shape \(3, dim\), got shape \(3, 3, 112"):
        ModuleImageEncoder(nn.Identity(), FrozenConfig(), "cpu").encode_images(images)

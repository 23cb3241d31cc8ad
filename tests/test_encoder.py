import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from sncd_nb.base.configs import PaperConfig
from sncd_nb.encoder import INFERENCE_BATCH_SIZE, ResNet18, cluster_kmeans, cosine, encode_images
from sncd_nb.metrics import clustering_accuracy


@pytest.fixture
def small_encoder():
    torch.manual_seed(0)
    return ResNet18(PaperConfig(image_size=8, width=4))


@pytest.fixture
def images():
    shape = (INFERENCE_BATCH_SIZE + 4, 3, 10, 10)
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("image_size", "parameter_count", "map_size"), [(32, 11_168_832, 4), (224, 11_176_512, 7)])
def test_resnet18_has_the_standard_architecture(image_size, parameter_count, map_size):
    encoder = ResNet18(PaperConfig(image_size=image_size)).eval()
    assert sum(parameter.numel() for parameter in encoder.parameters()) == parameter_count
    with torch.no_grad():
        feature_maps = encoder.stages(encoder.stem(torch.zeros(1, 3, image_size, image_size)))
    assert feature_maps.shape == (1, 512, map_size, map_size)


@pytest.mark.parametrize("width", [2, 4, 8])
def test_narrow_resnet18_has_correct_gradients(width):
    """A strided 1x1 convolution with fewer channels than a CPU vector overruns its buffers in the backward pass."""
    torch.manual_seed(0)
    encoder = ResNet18(PaperConfig(image_size=16, width=width))
    batch = torch.rand(30, 3, 16, 16)
    weight = encoder.stages[1][0].shortcut[0].weight
    fp32_gradient = torch.autograd.grad(encoder(batch).square().mean(), weight)[0]
    fp64_gradient = torch.autograd.grad(encoder.double()(batch.double()).square().mean(), weight)[0]
    assert (fp32_gradient - fp64_gradient).norm() < 0.05 * fp64_gradient.norm()


@given(st.integers(0, 2**31), st.floats(1e-3, 1e3))
def test_cosine_matches_pytorch_at_any_scale(seed, scale):
    a, b = torch.randn(2, 4, 4, generator=torch.Generator().manual_seed(seed))
    assert_close(cosine(a=scale * a, b=b), F.cosine_similarity(a[:, None], b[None], dim=-1))


def test_cosine_keeps_fp32_under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        similarity = cosine(torch.tensor([[300.0, 400.0]], dtype=torch.float16), torch.tensor([[1.0, 0.0]]))
    assert_close(similarity, torch.tensor([[0.6]]))


def test_cosine_of_zero_vector_is_zero():
    assert cosine(torch.zeros(1, 2, dtype=torch.float16), torch.ones(1, 2)).item() == 0


def test_encode_images_keeps_order_across_batches(small_encoder, images):
    indices = torch.tensor([len(images) - 1, 0, INFERENCE_BATCH_SIZE])
    expected = encode_images(small_encoder, images)[indices]
    assert_close(encode_images(small_encoder, images, indices), expected, atol=1e-3, rtol=1e-3)


def test_encode_images_has_no_side_effects(small_encoder, images):
    original_state = copy.deepcopy(small_encoder.state_dict())
    features = encode_images(small_encoder, images)
    assert not features.requires_grad
    assert small_encoder.training
    assert_close(small_encoder.state_dict(), original_state, atol=0, rtol=0)


def test_cluster_kmeans_ignores_feature_length():
    true_labels = torch.arange(3).repeat(4)
    features = F.one_hot(true_labels) * torch.logspace(-2, 2, 12)[:, None]
    assert clustering_accuracy(true_labels, cluster_kmeans(features, 3)) == 1


def test_cluster_kmeans_accepts_fewer_samples_than_clusters():
    assert sorted(cluster_kmeans(torch.eye(2), 5).tolist()) == [0, 1]

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms.v2 import functional as TF

from sncd_nb.base.configs import PaperConfig
from sncd_nb.trainer.augmentation import MultiCrop, RandomView, crop_and_resize, equalize_histograms, jitter_colors
from sncd_nb.trainer.device import seeded

IMAGES = torch.randint(256, (4, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
COPIES = IMAGES[:1].expand(200, -1, -1, -1)
MIDTONE_IMAGES = 0.3 + IMAGES / 255 * 0.3  # never clamped, so the order of the color operations does not matter


@pytest.fixture(autouse=True)
def fixed_seed():
    with seeded(0):
        yield


@given(st.integers(0, 8), st.integers(0, 8), st.integers(12, 24), st.integers(12, 24), st.sampled_from([12, 18, 32]))
def test_crop_and_resize_equals_torchvision(top, left, height, width, size):
    actual = crop_and_resize(IMAGES[:1], torch.tensor([[top, left, height, width]]).float(), size)[0]
    expected = TF.resized_crop(IMAGES[0].float(), top, left, height, width, [size, size], antialias=True)
    # On the border, the filter also covers pixels outside the box, which torchvision has cut off.
    torch.testing.assert_close(actual[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=0.01, rtol=0)


def test_crop_with_negative_width_flips():
    original, flipped = crop_and_resize(COPIES[:2], torch.tensor([[2.0, 3, 20, 21], [2, 24, 20, -21]]), 18)
    torch.testing.assert_close(flipped, original.flip(-1), atol=0.01, rtol=0)


def test_crop_outside_image_pads_with_black():
    shifted = crop_and_resize(IMAGES[:1], torch.tensor([[-3.0, 4, 32, 32]]), 32)
    assert torch.equal(shifted, TF.crop(TF.pad(IMAGES[:1], [4]), 1, 8, 32, 32).float())


def test_color_jitter_equals_torchvision():
    factors = 0.8 + 0.4 * torch.rand(3, 4)
    jittered = jitter_colors(MIDTONE_IMAGES, *factors, torch.zeros(4))
    for image, actual, (brightness, contrast, saturation) in zip(MIDTONE_IMAGES, jittered, factors.T.tolist()):
        expected = TF.adjust_saturation(
            TF.adjust_contrast(TF.adjust_brightness(image, brightness), contrast), saturation
        )
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("hue, tolerance", [(1 / 3, 1e-5), (0.1, 0.1), (-0.1, 0.1)])
def test_hue_rotation_approximates_torchvision(hue, tolerance):
    ones = torch.ones(4)
    actual = jitter_colors(MIDTONE_IMAGES, ones, ones, ones, hue * ones)
    torch.testing.assert_close(actual, TF.adjust_hue(MIDTONE_IMAGES, hue), atol=tolerance, rtol=0)


@pytest.mark.parametrize("size", [8, 18, 32, 224])
def test_equalization_equals_torchvision(size):
    images = torch.rand(4, 3, size, size) ** 3
    images[1] = 0.25
    images[2] = (2 * images[2]).clamp(max=1)
    torch.testing.assert_close(equalize_histograms(images), TF.equalize(images), atol=1e-6, rtol=0)


def test_multi_crop_returns_both_sizes_in_unit_range():
    large, small = MultiCrop(PaperConfig())(COPIES)
    assert large.shape == (2, 200, 3, 32, 32)
    assert small.shape == (2, 200, 3, 18, 18)
    assert all(0 <= views.min() < views.max() <= 1 for views in (large, small))


def test_multi_crop_draws_each_view_independently():
    for views in MultiCrop(PaperConfig())(COPIES):
        assert len(views.flatten(0, 1).flatten(1)[:, ::17].unique(dim=0)) > 370  # a few pure shifts coincide


def test_views_keep_image_order():
    gray_levels = torch.tensor([10, 90, 200], dtype=torch.uint8)
    views = RandomView(8, (0.5, 1), 0, 0, 0, 0)(gray_levels[:, None, None, None].expand(-1, 3, 8, 8), view_count=2)
    torch.testing.assert_close(views.mean((2, 3, 4)), (gray_levels / 255).expand(2, -1))


def test_resized_boxes_cover_area_range_inside_image():
    top, left, height, width = RandomView(18, (0.3, 0.7), 0, 0, 0, 0).compute_boxes(torch.rand(6, 2000), 32).T
    area = (height * width).abs() / 32**2
    assert (area.min(), area.max()) == pytest.approx((0.3, 0.7), abs=0.01)
    edges = torch.stack([top, top + height, left, left + width])
    assert -1e-4 < edges.min() < edges.max() < 32.01


def test_flip_is_independent_of_position():
    top, left, _, width = RandomView(18, (0.3, 0.7), 0, 0, 0, 0).compute_boxes(torch.rand(6, 2000), 32).T
    assert (width < 0).float().mean() == pytest.approx(0.5, abs=0.05)
    correlations = torch.corrcoef(torch.stack([top, torch.minimum(left, left + width), width.sign()]))
    assert correlations[2, :2].abs().max() < 0.1


def test_shifts_cover_whole_pixels_up_to_maximum():
    boxes = RandomView(32, (1, 1), 1, 4, 0, 0).compute_boxes(torch.rand(6, 500), 32)
    assert boxes[:, 0].unique().tolist() == list(range(-4, 5))


@pytest.mark.parametrize("jitter, effect, expected_unchanged", [(0, 0, 1), (0.6, 0, 0.4), (0, 0.2, 0.8 * 0.8)])
def test_color_operations_apply_with_their_probabilities(jitter, effect, expected_unchanged):
    image = IMAGES[0] // 4 + 100
    views = RandomView(32, (1, 1), 1, 0, jitter, effect)(image.expand(1000, -1, -1, -1))[0]
    distance = torch.minimum(*((views - x / 255).abs().amax((1, 2, 3)) for x in (image, image.flip(-1))))
    assert (distance < 1e-5).float().mean() == pytest.approx(expected_unchanged, abs=0.05)

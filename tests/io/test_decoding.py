import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from helpers import samples
from helpers.samples import create_image, get_quadrant_colors, save_image
from sncd_nb.io import decoding, formats
from sncd_nb.io.decoding import UnreadableImageError, resize_to_square
from sncd_nb.io.sources import load_unlabeled_images


def open_first(source, size=64):
    return load_unlabeled_images(source).open_image(0, size)


@pytest.fixture(scope="module")
def unusual_images(tmp_path_factory):
    directory = tmp_path_factory.mktemp("unusual")
    return directory, samples.write_unusual_images(directory)


@pytest.mark.parametrize("size", [64, 8])
@pytest.mark.parametrize("source", ["directory", "opened", "loaded"])
def test_open_image_shows_what_a_viewer_shows(unusual_images, source, size):
    directory, expected = unusual_images
    names = sorted(expected)
    opened = [Image.open(directory / name) for name in names]
    if source == "loaded":
        for image in opened:
            image.load()
    images = load_unlabeled_images(directory if source == "directory" else opened)
    with ThreadPoolExecutor(4) as pool:
        decoded = list(pool.map(lambda index: images.open_image(index, size), range(len(images))))
    for name, image in zip(names, decoded, strict=True):
        assert (image.mode, image.width / image.height) == ("RGB", 1.5), name
        assert image.height >= size, name
        assert abs(get_quadrant_colors(image) - get_quadrant_colors(expected[name])).max() <= 12, name


def test_open_image_applies_a_cmyk_profile(tmp_path):
    image = Image.new("CMYK", (8, 8), (127, 0, 0, 0))
    file = save_image(tmp_path / "a.jpg", image, icc_profile=samples.create_cmyk_profile())
    assert abs(get_quadrant_colors(open_first(file)) - 119).max() <= 2  # L* = 50 is 119 in sRGB.


@pytest.mark.parametrize("color, background", [("white", 105), ("ivory", 105), ("black", 255), ("red", 255)])
def test_open_image_puts_a_shape_on_a_contrasting_background(tmp_path, color, background):
    icon = Image.new("RGBA", (32, 32))
    icon.paste(color, (8, 8, 24, 24))
    image = open_first(save_image(tmp_path / "a.png", icon))
    assert image.getpixel((0, 0)) == (background,) * 3
    assert image.getpixel((16, 16)) == icon.getpixel((16, 16))[:3]


@pytest.mark.parametrize(
    "name, size, expected",
    [
        ("a.jpg", (6000, 4000), (375, 250)),
        ("a.bmp", (1500, 1000), (375, 250)),
        ("a.png", (3, 2), (3, 2)),
        ("a.jpg", (3000, 20), (3000, 20)),
    ],
)
def test_open_image_reduces_only_large_images(tmp_path, name, size, expected):
    assert open_first(save_image(tmp_path / name, create_image(size)), 112).size == expected


def test_open_image_decodes_a_large_jpeg_at_reduced_scale(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "render_image", lambda image, *_: image.copy())
    assert open_first(save_image(tmp_path / "a.jpg", create_image((3000, 2000))), 112).size == (375, 250)


@pytest.mark.parametrize("size", [8, 64])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_open_image_accepts_a_jpeg_without_end_marker_but_none_without_pixels(tmp_path, options, size):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8))
    content = save_image(tmp_path / "a.jpg", noise, **options).read_bytes()
    assert open_first([content[:-2]], size) == open_first([content], size)
    for tenths in range(1, 10):
        with pytest.raises(UnreadableImageError):
            open_first([content[: len(content) * tenths // 10]], size)


def test_open_image_accepts_a_png_with_long_text(tmp_path):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("history", "edited; " * 300_000, zip=True)
    assert open_first(save_image(tmp_path / "a.png", pnginfo=metadata)).tobytes() == create_image().tobytes()
    assert PngImagePlugin.MAX_TEXT_CHUNK == 2**20


def test_open_image_neither_obeys_nor_changes_pillows_pixel_limit(tmp_path, monkeypatch):
    file = save_image(tmp_path / "a.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert open_first(file).size == (96, 64)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_open_image_names_the_heif_extra(tmp_path, monkeypatch, hide_module):
    file = save_image(tmp_path / "a.heic")
    hide_module("pillow_heif")
    monkeypatch.setattr(formats, "_load_formats", lambda: ["JPEG"])
    with pytest.raises(UnreadableImageError, match="extra 'heif'"):
        open_first(file)


def test_open_image_refuses_a_huge_png_by_its_header(tmp_path):
    Image.new("1", (11_000, 11_000)).save(tmp_path / "map.png", compress_level=1)
    with pytest.raises(UnreadableImageError, match="limit of 120 megapixels"):
        open_first(tmp_path)


def test_open_image_refuses_a_file_over_the_size_limit(tmp_path):
    file = save_image(tmp_path / "a.jpg")
    os.truncate(file, formats.MAX_FILE_BYTES + 1)
    with pytest.raises(UnreadableImageError, match="limit of 2 GB"):
        open_first(file)


def test_resize_to_square_crops_a_long_image_to_its_center():
    center = create_image((64, 64))
    panorama = Image.new("RGB", (384, 64))
    panorama.paste(center, (160, 0))
    assert np.array_equal(resize_to_square(panorama, 32), resize_to_square(center, 32))


def test_resize_to_square_keeps_all_of_an_ordinary_image():
    image = create_image((192, 64))
    assert np.array_equal(resize_to_square(image, 32), image.resize((32, 32), reducing_gap=3))


@pytest.mark.parametrize("size", [(4, 1920), (1920, 1), (3, 2)])
def test_resize_to_square_accepts_extreme_shapes(size):
    assert resize_to_square(create_image(size), 32).shape == (32, 32, 3)

import json

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from helpers.samples import create_image, create_transparent_image, get_quadrant_colors, save_image, zip_directory
from sncd_nb.io import intensity
from sncd_nb.io.batches import compute_cache_keys, compute_intensity_window, hash_images
from sncd_nb.io.decoding import UnreadableImageError
from sncd_nb.io.sources import load_unlabeled_images

RAMP = np.linspace(0, 1, 32 * 32).reshape(32, 32)
COLOR_RAMP = np.dstack([RAMP, RAMP.T, 1 - RAMP])

# Each entry maps a signal in [0, 1] to stored samples, and gives options for tifffile.
ENCODINGS = {
    "10-bit color": (COLOR_RAMP, lambda signal: np.uint16(signal * 1023), {"photometric": "rgb"}),
    "12-bit LZW": (COLOR_RAMP, lambda signal: np.uint16(signal * 4095), {"photometric": "rgb", "compression": "lzw"}),
    "float color": (COLOR_RAMP, lambda signal: np.float32(signal * 3000), {"photometric": "rgb"}),
    "big-endian": (RAMP, lambda signal: np.uint16(signal * 4095), {"byteorder": ">"}),
    "signed": (RAMP, lambda signal: np.int16(signal * 1400 - 1000), {}),
    "32-bit": (RAMP, lambda signal: np.uint32(signal * 10**6), {}),
    "decibels": (RAMP, lambda signal: np.float32(signal * 25 - 30), {}),
    "kelvin": (RAMP, lambda signal: signal * 15 + 290, {}),
    "white is zero": (RAMP, lambda signal: np.uint16((1 - signal) * 4095), {"photometric": "miniswhite"}),
}


def load_with_window(source):
    images = hash_images(load_unlabeled_images(source))
    return images.with_intensity_window(compute_intensity_window(images))


def assert_shows(image, signal):
    expected = np.broadcast_to(np.atleast_3d(signal), (*signal.shape[:2], 3)) * 255
    assert abs(np.asarray(image) - expected).max() <= 4


@pytest.mark.parametrize("signal, encode, options", ENCODINGS.values(), ids=ENCODINGS)
def test_window_scales_every_image_of_a_run_alike(tmp_path, signal, encode, options):
    tifffile.imwrite(tmp_path / "bright.tif", encode(signal), **options)
    tifffile.imwrite(tmp_path / "dim.tif", encode(signal / 2), **options)
    images = load_with_window(tmp_path)
    assert_shows(images.open_image(0, 32), signal)
    assert_shows(images.open_image(1, 32), signal / 2)


def test_window_covers_a_12_bit_color_png(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.uint16(COLOR_RAMP * 4095)))
    assert_shows(load_with_window(tmp_path).open_image(0, 32), COLOR_RAMP)


def test_window_covers_images_in_memory():
    images = load_with_window([Image.fromarray(np.float32(signal * 25 - 30)) for signal in (RAMP, RAMP / 2)])
    assert_shows(images.open_image(1, 32), RAMP / 2)
    assert images.hashes[0] != images.hashes[1]


def test_window_ignores_a_saturated_pixel_and_a_saturated_frame(tmp_path):
    samples = np.uint16(RAMP * 1000)
    samples[-1, -1] = 65535
    tifffile.imwrite(tmp_path / "a.tif", samples)
    tifffile.imwrite(tmp_path / "b.tif", np.full((32, 32), 65535, np.uint16))
    assert_shows(load_with_window(tmp_path).open_image(0, 32), RAMP)


@pytest.mark.parametrize("missing, tags", [(np.nan, []), (-9999, [(42113, "s", 0, "-9999")])])
def test_window_ignores_missing_values(tmp_path, missing, tags):
    samples = np.float32(np.vstack([RAMP * 15 + 290, np.full((32, 32), missing)]))
    tifffile.imwrite(tmp_path / "a.tif", samples, extratags=tags)
    assert_shows(load_with_window(tmp_path).open_image(0, 64), np.vstack([RAMP, RAMP * 0]))


def test_window_keeps_the_nominal_range_of_a_16_bit_photograph(tmp_path):
    samples = np.asarray(create_transparent_image(), np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", np.rot90(samples), photometric="rgb", extratags=[(274, "H", 1, 6)])
    image = load_with_window(tmp_path).open_image(0, 64)
    assert np.array_equal(get_quadrant_colors(image), get_quadrant_colors(create_image()))


def test_stored_window_gives_new_images_the_pixels_of_the_run(tmp_path):
    tifffile.imwrite(tmp_path / "bright.tif", np.uint16(RAMP * 4000))
    tifffile.imwrite(tmp_path / "dim.tif", np.uint16(RAMP * 1000))
    run_images = load_with_window(tmp_path)
    new_images = load_unlabeled_images(tmp_path / "dim.tif")
    window = compute_intensity_window(new_images, stored=json.loads(json.dumps(run_images.intensity_window)))
    new_images = new_images.with_intensity_window(window)
    assert new_images.open_image(0, 32) == run_images.open_image(1, 32)
    assert compute_cache_keys(new_images, {})[0] == compute_cache_keys(run_images, {})[1]


def test_stored_window_gains_a_new_sample_type(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32(RAMP * 15 + 290))
    window = compute_intensity_window(load_unlabeled_images(tmp_path), stored={"uint16": [0, 9]})
    assert window == {"uint16": [0, 9], "float": pytest.approx([290, 305], abs=0.1)}


def test_window_is_empty_for_8_bit_images(tmp_path):
    files = [save_image(tmp_path / f"a.{suffix}") for suffix in ("jpg", "png", "tif", "webp")]
    assert compute_intensity_window(load_unlabeled_images(files)) == {}


def test_cache_key_depends_on_the_window_only_for_scientific_images(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16(COLOR_RAMP * 4095), photometric="rgb")
    save_image(tmp_path / "b.jpg")
    images = hash_images(load_unlabeled_images(tmp_path))
    windows = [None, {}, {"uint16": [0, 4095]}, {"uint16": [0, 1023]}]
    keys = [compute_cache_keys(images.with_intensity_window(window), {}) for window in windows]
    assert len({key[0] for key in keys}) == 4
    assert {key[1] for key in keys} == {images.hashes[1]}


@pytest.mark.parametrize("dtype, scale", [(np.float32, 1), (np.uint8, 255)])
@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_read_raster_uses_the_first_three_of_five_bands(tmp_path, dtype, scale, layout):
    samples = (np.dstack([COLOR_RAMP, RAMP, RAMP]) * scale).astype(dtype)
    if layout == "separate":
        samples = samples.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="minisblack", planarconfig=layout)
    with pytest.warns(UserWarning, match="5 bands, the first three"):
        assert_shows(load_with_window(tmp_path).open_image(0, 32), COLOR_RAMP)


@pytest.mark.parametrize("dtype, message", [(np.complex64, "complex numbers"), (np.float64, "over the limit")])
def test_read_raster_gives_the_true_reason_to_skip(tmp_path, monkeypatch, dtype, message):
    monkeypatch.setattr(intensity, "MAX_SAMPLE_BYTES", 1000)
    tifffile.imwrite(tmp_path / "a.tif", RAMP.astype(dtype))
    with pytest.raises(UnreadableImageError, match=message):
        load_with_window(tmp_path).open_image(0, 32)


@pytest.mark.parametrize("bit_count, suffix", [(10, "-1023"), (12, "-4095"), (16, "")])
def test_formats_1_to_3_keep_their_white_point_and_hashes(tmp_path, bit_count, suffix):
    white = 2**bit_count - 1
    dim_file = save_image(tmp_path / "scans/a.tif", Image.fromarray(np.full((4, 4), 200, np.uint16)))
    save_image(tmp_path / "scans/b/b.png", Image.fromarray(np.full((4, 4), white, np.uint16)))
    for source in [tmp_path / "scans", zip_directory(tmp_path / "scans")]:
        images = (load_unlabeled_images(source) + load_unlabeled_images(dim_file)).with_intensity_window(None)
        levels = [images.select([index]).open_image(0, 4).getpixel((0, 0))[0] for index in range(3)]
        assert levels == [round(200 * 255 / white), 255, 200]
        assert images.compute_hash(0) == images.compute_hash(2).removesuffix("-255") + suffix

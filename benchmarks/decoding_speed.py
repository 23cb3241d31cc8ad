"""Time to decode 12-megapixel JPEGs to a model's input size, against Pillow's full decode and resize.

usage: python benchmarks/decoding_speed.py

The files are synthetic: noise at every scale, as in a photo, saved as a phone saves them (4:2:0, about 3.5 MB).
Each decoder runs in its own process with the same number of threads, and the fastest of three passes is reported.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageChops

from processes import call_in_subprocess, time_call
from sncd_nb.io.decoding import resize_to_square
from sncd_nb.io.sources import load_unlabeled_images

FILE_COUNT = 24
IMAGE_SIZE = 112
THREAD_COUNT = min(os.cpu_count() or 1, 4)

Decoder = Callable[[Path, ThreadPoolExecutor], list[np.ndarray]]


def _create_photo() -> Image.Image:
    generator = np.random.default_rng(0)
    image = Image.fromarray(generator.integers(40, 216, (6, 8, 3), np.uint8))
    for reduction, amplitude in [(125, 30), (40, 22), (10, 14), (4, 10), (2, 7), (1, 5)]:
        size = (4000 // reduction, 3000 // reduction)
        noise = Image.fromarray(generator.integers(0, 2 * amplitude + 1, size[::-1], np.uint8)).convert("RGB")
        image = ImageChops.add(image.resize(size, Image.Resampling.BILINEAR), noise, offset=-amplitude)
    return image


def _decode_with_sncd(directory: Path, pool: ThreadPoolExecutor) -> list[np.ndarray]:
    images = load_unlabeled_images(directory)

    def decode_image(index: int) -> np.ndarray:
        return resize_to_square(images.open_image(index, IMAGE_SIZE), IMAGE_SIZE)

    return list(pool.map(decode_image, range(len(images))))


def _decode_with_pillow(directory: Path, pool: ThreadPoolExecutor) -> list[np.ndarray]:
    def decode_image(path: Path) -> np.ndarray:
        with Image.open(path) as image:
            return np.array(image.convert("RGB").resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC))

    return list(pool.map(decode_image, sorted(directory.iterdir())))


def _time_decoder(decode: Decoder, directory: Path) -> tuple[np.ndarray, float]:
    durations = []
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for _ in range(3):
            pixels, seconds = time_call(lambda: decode(directory, pool))
            durations.append(seconds)
    return np.array(pixels, int), min(durations)


def measure_decoding() -> list[dict]:
    """Return one table row, with the seconds that each decoder takes."""
    photo = _create_photo()
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for index in range(FILE_COUNT):
            ImageChops.offset(photo, 301 * index).save(directory / f"{index:02}.jpg", quality=94)
        megabytes = np.mean([path.stat().st_size for path in directory.iterdir()]) / 1e6
        pixels, seconds = call_in_subprocess(_time_decoder, _decode_with_sncd, directory)
        expected_pixels, baseline_seconds = call_in_subprocess(_time_decoder, _decode_with_pillow, directory)
    assert np.abs(pixels - expected_pixels).mean() < 1, "the two decoders return different images"
    task = f"{FILE_COUNT} JPEGs of 12 megapixels ({megabytes:.1f} MB each) to {IMAGE_SIZE} px, {THREAD_COUNT} threads"
    baseline = "Pillow's full decode, then resize"
    return [{"task": task, "baseline": baseline, "seconds": seconds, "baseline_seconds": baseline_seconds}]


if __name__ == "__main__":
    print(*measure_decoding(), sep="\n")

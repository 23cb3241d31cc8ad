"""Recall of `find_duplicates` on resized and recompressed copies, and the pairs that it finds among the originals.

Usage: python benchmarks/duplicates.py IMAGE_DIRECTORY...
"""

import io
import random
import sys
from pathlib import Path

from PIL import Image

from sncd_nb.io.sources import load_unlabeled_images
from sncd_nb.runs.duplicates import find_duplicates

COPY_COUNT = 200


def create_copy(image: Image.Image, generator: random.Random) -> Image.Image:
    """Save an image at JPEG quality 40 to 95. Three in four are first resized by 0.4 to 1.5, to at least 24 pixels.

    Args:
        image: The original.
        generator: Source of the factor, the filter and the quality.
    """
    scale = max(generator.uniform(0.4, 1.5), min(24 / min(image.size), 1))
    if generator.random() < 0.25:
        scale = 1
    resampling = generator.choice([Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS])
    resized = image.convert("RGB").resize((round(image.width * scale), round(image.height * scale)), resampling)
    buffer = io.BytesIO()
    resized.save(buffer, "JPEG", quality=generator.randint(40, 95))
    return Image.open(buffer)


def measure_directory(directory: str) -> None:
    """Print one row of results.

    Args:
        directory: A directory of images.
    """
    originals = load_unlabeled_images(directory)
    generator = random.Random(0)
    indices = generator.sample(range(len(originals)), min(COPY_COUNT, len(originals)))
    copies = [create_copy(originals.open_image(index, 10**6), generator) for index in indices]
    pairs = {
        (pair.first_index, pair.second_index) for pair in find_duplicates(originals + load_unlabeled_images(copies))
    }
    recall = sum((index, len(originals) + offset) in pairs for offset, index in enumerate(indices)) / len(indices)
    other_count = sum(second_index < len(originals) for _, second_index in pairs)
    print(f"{Path(directory).name}: {len(originals)} images, recall {recall:.1%}, {other_count} pairs among originals")


if __name__ == "__main__":
    for image_directory in sys.argv[1:]:
        measure_directory(image_directory)

"""A synthetic data set whose classes are colors. With the fake encoders, a whole run on it takes under a second."""

import zlib
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

COLORS = {
    "maroon": (140, 20, 20),
    "olive": (60, 140, 20),
    "navy": (20, 20, 140),
    "gold": (220, 190, 30),
    "grey": (128, 128, 128),
    "red": (230, 30, 30),
    "green": (40, 220, 50),
    "blue": (30, 50, 235),
    "white": (240, 240, 240),
    "black": (10, 10, 10),
    "cyan": (30, 230, 230),
    "pink": (245, 110, 220),
}
KNOWN_NAMES = list(COLORS)[:5]
NOVEL_NAMES = ["blue", "green", "red"]
TINY_SETTINGS = {
    "width": 4,
    "image_size": 8,
    "hidden": 16,
    "projection": 8,
    "heads": 2,
    "k": 4,
    "pretraining.epochs": 3,
    "pretraining.batch": 16,
    "discovery.epochs": 4,
    "discovery.batch": 32,
}
_PROJECTION = torch.randn(3, 32, generator=torch.Generator().manual_seed(0))


def encode_color(rgb, frequency):
    """Random Fourier features (..., 64) of unit length, whose cosine falls as two colors move apart."""
    angles = torch.as_tensor(rgb).float() / 255 @ _PROJECTION * frequency
    return F.normalize(torch.cat([angles.cos(), angles.sin()], -1), dim=-1)


def create_swatch(name, index):
    """A noisy 16 x 16 image of a color, determined by its name and index."""
    generator = np.random.default_rng([zlib.crc32(name.encode()), index])
    pixels = COLORS[name] + generator.normal(0, 6, 3) + generator.normal(0, 8, (16, 16, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_class_directories(directory, counts):
    """Write `counts[name]` swatches into a subdirectory for each color."""
    for name, count in counts.items():
        Path(directory, name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            create_swatch(name, index).save(Path(directory, name, f"{index}.png"))
    return Path(directory)


def write_word_vectors(path):
    """Write a word vector for each color, in GloVe's text format."""
    lines = []
    for name, rgb in COLORS.items():
        lines.append(" ".join([name, *(f"{value:.5f}" for value in encode_color(rgb, 2).tolist())]))
    Path(path).write_text("\n".join(lines) + "\n")
    return path

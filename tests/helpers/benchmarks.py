"""Tiny data sets in the layouts of CIFAR and ImageNet, and settings with which a benchmark takes under a second."""

import io

from PIL import Image

from .synthetic import COLORS, TINY_SETTINGS, write_class_directories, write_word_vectors

CLASS_NAMES = sorted(COLORS)[:10]
ADAPTER_SETTINGS = {"pretraining.epochs": 1, "discovery.epochs": 2, "discovery.min_steps": 10, "width": 16}
SCRATCH_SETTINGS = TINY_SETTINGS | {
    "pretraining.epochs": 2,
    "discovery.epochs": 2,
    "pretraining.min_steps": 1,
    "discovery.min_steps": 1,
}
SCRATCH_OPTIONS = {"recipe": "paper", "preset": "cpu", "settings": SCRATCH_SETTINGS}


def write_cifar_directory(directory, train_count=12, test_count=3):
    """Ten colors in train/ and test/, and their word vectors in vectors.txt."""
    write_class_directories(directory / "train", dict.fromkeys(CLASS_NAMES, train_count))
    write_class_directories(directory / "test", dict.fromkeys(CLASS_NAMES, test_count))
    write_word_vectors(directory / "vectors.txt")
    return directory


def write_imagenet_directory(directory):
    """ImageNet's directories, with one tiny image in each."""
    from timm.data import ImageNetInfo

    for index, wordnet_id in enumerate(ImageNetInfo().label_names()):
        jpeg = io.BytesIO()
        Image.new("RGB", (12, 9), (index % 10 * 25, index // 10 % 10 * 25, index // 100 * 25)).save(jpeg, "JPEG")
        for part in ("train", "val"):
            (directory / part / wordnet_id).mkdir(parents=True)
            (directory / part / wordnet_id / "0.JPEG").write_bytes(jpeg.getvalue())
    return directory


def get_scores(record):
    return record["unlabeled"], record["test"]

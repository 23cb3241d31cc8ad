"""Compute the features that accuracy.py reads, with the default models.

usage: python benchmarks/accuracy_features.py DATA FEATURES

DATA holds the class directories of each of the 16 sets, and those of CIFAR-100's training images in cifar100/train.
One file for each set is written to FEATURES.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from accuracy_tasks import SETS
from sncd_nb.base.configs import FrozenConfig
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.encoders.prompts import encode_class_names
from sncd_nb.encoders.text_encoder import compute_text_views
from sncd_nb.encoders.vision_language import VisionLanguageModel
from sncd_nb.encoders.vocabulary import encode_words
from sncd_nb.io.sources import load_unlabeled_images

SMALL = FrozenConfig(image_size=112)


def write_features(
    class_directories: list[Path], path: Path, config: FrozenConfig = SMALL, images_per_class: int = 40
) -> None:
    """Encode the first images of each class, and the class names.

    Args:
        class_directories: One directory for each class.
        path: The `.npz` file to write.
        config: The backbone and its image size.
        images_per_class: Number of images of each class.
    """
    class_names = [directory.name for directory in class_directories]
    paths = [file for directory in class_directories for file in sorted(directory.iterdir())[:images_per_class]]
    images = load_unlabeled_images(paths)
    model = VisionLanguageModel()
    np.savez(
        path,
        dinov2=TimmImageEncoder(config).encode_images(images)[0].numpy(),
        siglip=model.encode_images(images).numpy(),
        labels=np.array([class_names.index(file.parent.name) for file in paths]),
        class_names=np.array(class_names),
        text_single=encode_words(model, class_names).numpy(),
        text_ensemble=encode_class_names(model.encode_texts, class_names).numpy(),
        word_vectors=torch.stack(compute_text_views(class_names)).numpy(),
    )


def main(data_directory: Path, output_directory: Path) -> None:
    """Write every file.

    Args:
        data_directory: The images.
        output_directory: The directory to write to.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in SETS:
        write_features(sorted((data_directory / name).glob("[!.]*")), output_directory / f"{name}.npz")
    cifar = sorted((data_directory / "cifar100" / "train").glob("[!.]*"))
    base = FrozenConfig(backbone="vit_base_patch14_dinov2.lvd142m", image_size=112)
    write_features(cifar, output_directory / "cifar100.npz")
    write_features(cifar, output_directory / "cifar100-base.npz", base)
    write_features(cifar, output_directory / "cifar100-words.npz", FrozenConfig(image_size=154))
    write_features(cifar[80:], output_directory / "cifar20.npz", images_per_class=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

"""A synthetic data set of any size, and the `sncd` command with fake models that take almost no time.

usage: python benchmarks/fake_models.py discover ...      (set SNCD_CACHE, or fake embeddings end up in your cache)

Each class is a pattern of 4 x 4 colors. The fake models read those colors, and return vectors of the real length.
"""

import gc
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sncd_nb.cli import main

CLASS_NAMES = [f"kind {index}" for index in range(20)]
PATTERNS = np.random.default_rng(0).uniform(0, 255, (len(CLASS_NAMES), 4, 4, 3))


def write_images(directory: Path, image_count: int) -> Path:
    """Write class directories of JPEGs that are 32 pixels wide.

    Args:
        directory: Their parent, which is returned.
        image_count: Total number of images. It also seeds them.
    """
    generator = np.random.default_rng(image_count)
    for name, pattern in zip(CLASS_NAMES, PATTERNS):
        (directory / name).mkdir(parents=True)
        samples = generator.normal(pattern, 60, (image_count // len(CLASS_NAMES), 4, 4, 3)).clip(0, 255)
        for index, colors in enumerate(samples):
            Image.fromarray(colors.astype(np.uint8).repeat(8, 0).repeat(8, 1)).save(directory / name / f"{index}.jpg")
    return directory


def install_fake_models() -> None:
    """Replace the forward passes of DINOv2 and SigLIP in this process."""
    import torch
    import torch.nn.functional as F

    from sncd_nb.encoders.image_encoder import TimmImageEncoder
    from sncd_nb.encoders.vision_language import VisionLanguageModel

    projection = torch.randn(48, 768, generator=torch.Generator().manual_seed(0)) / 500

    def encode_images(_: Any, images: torch.Tensor) -> torch.Tensor:
        step = images.shape[1] // 4
        colors = images[:, step // 2 :: step, step // 2 :: step].flatten(1) - 127.5
        return F.normalize((colors @ projection).sin(), dim=1)

    def encode_texts(model: Any, texts: list[str]) -> torch.Tensor:
        class_indices = [int(re.findall(r"\d+|$", text)[0] or 0) for text in texts]
        return encode_images(model, torch.tensor(PATTERNS[class_indices]).float())

    TimmImageEncoder.encode_image_batch = encode_images
    VisionLanguageModel.encode_image_batch = encode_images
    VisionLanguageModel.encode_text_batch = encode_texts


if __name__ == "__main__":
    if "SNCD_CACHE" not in os.environ:
        sys.exit(__doc__)
    gc.disable()  # like the command's own threshold, which would come after these imports
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    install_fake_models()
    gc.enable()
    sys.exit(main())

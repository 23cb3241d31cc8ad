"""What the experiments of Part II share: encoded images, seeded draws from them, and paired comparisons."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from pandas import DataFrame
from torch import Tensor

from ..base.configs import FrozenConfig
from ..base.errors import InputError
from ..encoders.image_encoder import TimmImageEncoder
from ..encoders.prompts import encode_class_names
from ..encoders.vision_language import VisionLanguageModel
from ..io.images import ImageSet
from .comparison import compute_interval
from .photos import load_course_images


@dataclass(frozen=True)
class EncodedDataset:
    """Labeled images with their DINOv2 features and SigLIP embeddings.

    Attributes:
        images: The images.
        class_names: The name of each class index.
        labels: (sample_count,) true class indices. A method may read only those that its protocol gives it.
        visual_blocks: DINOv2's class token and mean patch token, each (sample_count, 384) and not normalized.
        image_embeddings: (sample_count, 768) SigLIP unit vectors.
        text_embeddings: (class_count, 768) SigLIP unit vectors of the prompt ensemble.
        logit_scale: SigLIP's factor from a cosine to a logit.
    """

    images: ImageSet
    class_names: list[str]
    labels: Tensor
    visual_blocks: tuple[Tensor, ...]
    image_embeddings: Tensor
    text_embeddings: Tensor
    logit_scale: float

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def class_count(self) -> int:
        """Number of class names, including those without a sample."""
        return len(self.class_names)

    @property
    def logits(self) -> Tensor:
        """(sample_count, class_count) zero-shot logits, without SigLIP's constant bias."""
        return self.logit_scale * self.image_embeddings @ self.text_embeddings.T

    def select(self, indices: Tensor) -> Self:
        """Return a subset of the samples, with all class names.

        Args:
            indices: The samples to keep, in their new order.
        """
        return replace(
            self,
            images=self.images.select(indices.tolist()),
            labels=self.labels[indices],
            visual_blocks=tuple(block[indices] for block in self.visual_blocks),
            image_embeddings=self.image_embeddings[indices],
        )

    def shuffle_classes(self, seed: int) -> Self:
        """Renumber the classes at random, so that "the first classes" are a random choice of known classes.

        Args:
            seed: Seed of the permutation.
        """
        order = torch.randperm(self.class_count, generator=torch.Generator().manual_seed(seed))
        return replace(
            self,
            class_names=[self.class_names[index] for index in order],
            labels=order.argsort()[self.labels],
            text_embeddings=self.text_embeddings[order],
        )

    def draw_even(self, seed: int, class_size: int = 30) -> Self:
        """Draw the same number of samples from each class, in random order.

        Args:
            seed: Seed of the draw.
            class_size: Number of samples of each class.
        """
        return self._draw([class_size] * self.class_count, seed)

    def draw_long_tailed(self, seed: int, max_class_size: int = 40, imbalance_ratio: float = 10) -> Self:
        """Draw classes whose sizes fall geometrically, in random order. A quarter of the classes get no sample.

        Args:
            seed: Seed of the draw, which also decides which classes are large and which are absent.
            max_class_size: Number of samples of the largest class.
            imbalance_ratio: Size of the largest class over that of the smallest one that is present.
        """
        absent_count = self.class_count // 4
        fractions = imbalance_ratio ** -torch.linspace(0, 1, self.class_count - absent_count)
        return self._draw((max_class_size * fractions).round().long().tolist() + [0] * absent_count, seed)

    def _draw(self, class_sizes: list[int], seed: int) -> Self:
        generator = torch.Generator().manual_seed(seed)
        order = torch.randperm(len(self), generator=generator)
        is_drawn = torch.zeros(len(self), dtype=torch.bool)
        for class_index, size in zip(torch.randperm(self.class_count, generator=generator), class_sizes):
            members = order[self.labels[order] == class_index]
            if size > len(members):
                name = self.class_names[class_index]
                raise InputError(f"The size of class {name!r} must be at most {len(members)}, got {size}.")
            is_drawn[members[:size]] = True
        indices = is_drawn.nonzero()[:, 0]
        return self.select(indices[torch.randperm(len(indices), generator=generator)])


def load_encoded_dataset() -> EncodedDataset:
    """Encode the images of `load_course_images` with the default models, and print which images they are.

    The first call downloads the models and runs them. Later calls read the embedding cache.
    """
    images_by_class, description = load_course_images()
    class_names = list(images_by_class)
    images = sum(images_by_class.values(), ImageSet([], []))
    labels = torch.tensor([index for index, part in enumerate(images_by_class.values()) for _ in range(len(part))])
    print(f"{len(images)} images of {len(class_names)} classes from {description}")

    encoder = TimmImageEncoder(FrozenConfig())
    features, failures = encoder.encode_images(images)
    if failures:
        index = min(failures)
        raise InputError(f"{images.ids[index]} is unreadable ({failures[index]}). Remove it, or change SNCD_PHOTOS.")
    model = VisionLanguageModel()
    return EncodedDataset(
        images=images,
        class_names=class_names,
        labels=labels,
        visual_blocks=features.chunk(encoder.block_count, dim=1),
        image_embeddings=model.encode_images(images),
        text_embeddings=encode_class_names(model.encode_texts, class_names),
        logit_scale=model.logit_scale,
    )


def compare_methods(scores: DataFrame, reference: str) -> DataFrame:
    """Summarize a paired experiment, in percent and percentage points.

    Args:
        scores: Fractions such as accuracies, with a row for each draw and a column for each method.
        reference: The column that is subtracted from each of the others.

    Returns:
        A row for each method: its mean, and its mean difference from `reference` with the 95% confidence interval.
    """
    rows = {}
    for method in scores:
        mean, half_width = compute_interval(100 * (scores[method] - scores[reference]))
        difference = "" if method == reference else f"{mean:+.1f} ± {half_width:.1f}"
        rows[method] = {"mean": round(100 * float(scores[method].mean()), 1), f"minus {reference}": difference}
    return DataFrame.from_dict(rows, orient="index")

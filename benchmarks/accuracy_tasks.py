"""The data sets and protocols of docs/accuracy.md, as inputs of the transductive engine."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sncd_nb.metrics import clustering_accuracy
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.types import NO_CLASS, Features, LabelSet, Posterior

DEVELOPMENT_SETS = ["steel", "tomato", "butterflies", "produce", "signs", "cub", "scenes", "eurosat"]
HELD_OUT_SETS = ["waste", "plankton", "clothing", "food101", "pets", "seedlings", "signdigits", "textures"]
SETS = DEVELOPMENT_SETS + HELD_OUT_SETS
LOGIT_SCALE = 117.0  # Of the default image-text model.


@cache
def load_vocabulary_embeddings() -> Tensor:
    """Return the embeddings of the shipped vocabulary."""
    from sncd_nb.encoders.vocabulary import load_default_vocabulary

    return load_default_vocabulary()[1]


@dataclass(frozen=True)
class Task:
    """An input of the engine, and the true classes, which reach only the metrics and the simulated user.

    Attributes:
        features: The samples.
        label_set: The listed classes.
        true_classes: (sample_count,) class indices. Those of withheld classes follow the listed ones.
        single_prompt_embeddings: (class_count, embedding_dim) embeddings of "a photo of a NAME.".
    """

    features: Features
    label_set: LabelSet
    true_classes: Tensor
    single_prompt_embeddings: Tensor

    @property
    def is_unlabeled(self) -> Tensor:
        """(sample_count,) the samples that are scored."""
        return self.label_set.labels == NO_CLASS

    @property
    def is_withheld(self) -> Tensor:
        """(sample_count,) whether a sample's class is not listed."""
        return self.true_classes >= self.label_set.class_count

    def close(self) -> "Task":
        """Return this task as `--closed` sees it."""
        return replace(self, label_set=replace(self.label_set, closed_set=True))

    def fit(self, config: EngineConfig | None = None) -> TransductiveClassifier:
        """Fit the engine.

        Args:
            config: The constants, by default the shipped ones.
        """
        return TransductiveClassifier(config).fit(self.features, self.label_set)

    def compute_accuracy(self, class_indices: Tensor) -> float:
        """Return the fraction of the unlabeled samples that have their true class.

        Args:
            class_indices: (sample_count,) predictions.
        """
        return float((class_indices == self.true_classes)[self.is_unlabeled].float().mean())

    def compute_clustering_accuracy(self, posterior: Posterior) -> float:
        """Return the accuracy of the unlabeled samples' clusters under the best one-to-one matching.

        Args:
            posterior: The engine's result.
        """
        return float(
            clustering_accuracy(self.true_classes[self.is_unlabeled], posterior.cluster_indices[self.is_unlabeled])
        )

    def compute_zero_shot_logits(self) -> Tensor:
        """Return the (sample_count, class_count) logits of the image-text model with a single prompt."""
        return LOGIT_SCALE * self.features.image_embeddings @ self.single_prompt_embeddings.T


@dataclass(frozen=True)
class FeatureSet:
    """The features of a labeled data set, with rows sorted by class.

    Attributes:
        name: Name of the file, without `.npz`.
        class_names: The classes.
        arrays: `dinov2`, `siglip`, `labels`, `text_single` and `text_ensemble`.
    """

    name: str
    class_names: list[str]
    arrays: dict[str, Tensor]

    @property
    def class_count(self) -> int:
        """Number of classes."""
        return len(self.class_names)

    def create_task(
        self,
        unlabeled_counts: Sequence[int],
        labeled_counts: Sequence[int] | None = None,
        withheld_classes: Sequence[int] = (),
    ) -> Task:
        """Take the first samples of each class, shuffled.

        Args:
            unlabeled_counts: Number of unlabeled samples of each class. They follow its labeled samples.
            labeled_counts: Number of labeled samples of each class; none by default.
            withheld_classes: Classes whose names are not listed.
        """
        labeled_counts = labeled_counts or [0] * self.class_count
        order = sorted(
            range(self.class_count), key=lambda index: (index in withheld_classes, labeled_counts[index] == 0)
        )
        sample_indices = []
        true_classes = []
        labels = []
        for class_index, source in enumerate(order):
            members = (self.arrays["labels"] == source).nonzero()[:, 0].tolist()
            members = members[: labeled_counts[source] + unlabeled_counts[source]]
            sample_indices += members
            true_classes += [class_index] * len(members)
            labels += [class_index] * labeled_counts[source] + [NO_CLASS] * (len(members) - labeled_counts[source])
        shuffle = torch.randperm(len(sample_indices), generator=torch.Generator().manual_seed(0))
        indices = torch.tensor(sample_indices)[shuffle]
        listed = order[: self.class_count - len(withheld_classes)]
        features = Features(self.arrays["dinov2"][indices].chunk(2, dim=1), self.arrays["siglip"][indices])
        texts = self.arrays["text_ensemble"][listed]
        label_set = LabelSet(
            len(listed), torch.tensor(labels)[shuffle], texts, LOGIT_SCALE, load_vocabulary_embeddings()
        )
        return Task(features, label_set, torch.tensor(true_classes)[shuffle], self.arrays["text_single"][listed])

    def draw_classes(self, count: int, draw: int) -> list[int]:
        """Return distinct classes in a random order.

        Args:
            count: Number of classes.
            draw: Index of the draw.
        """
        return random.Random(f"{self.name}{draw or ''}").sample(range(self.class_count), count)

    def create_even_task(self, withheld_classes: Sequence[int] = ()) -> Task:
        """Take 40 samples of each class.

        Args:
            withheld_classes: Classes whose names are not listed.
        """
        return self.create_task([40] * self.class_count, withheld_classes=withheld_classes)

    def create_skewed_task(self, counts: Sequence[int], draw: int) -> Task:
        """List all names, and take samples of some random classes.

        Args:
            counts: Number of samples of each drawn class.
            draw: Index of the draw.
        """
        counts_by_class = dict(zip(self.draw_classes(len(counts), draw), counts))
        return self.create_task([counts_by_class.get(index, 0) for index in range(self.class_count)])

    def create_long_tailed_task(self, draw: int) -> Task:
        """Take no samples of a quarter of the classes, and 40 down to 4 of the others.

        Args:
            draw: Index of the draw.
        """
        count = self.class_count - self.class_count // 4
        return self.create_skewed_task([round(40 * 0.1 ** (rank / (count - 1))) for rank in range(count)], draw)

    def create_withheld_task(self, draw: int) -> Task:
        """Take 40 samples of each class, and withhold a quarter of the names.

        Args:
            draw: Index of the draw.
        """
        return self.create_even_task(self.draw_classes(round(self.class_count / 4), draw))

    def create_known_task(self, is_present: bool = True) -> Task:
        """Label 10 samples of every other class.

        Args:
            is_present: Whether the other 30 samples of those classes are in the unlabeled set.
        """
        labeled_counts = [10 if index % 2 == 0 else 0 for index in range(self.class_count)]
        known_unlabeled_count = 30 if is_present else 0
        return self.create_task([known_unlabeled_count if count else 40 for count in labeled_counts], labeled_counts)


@cache
def load_feature_set(directory: Path, name: str) -> FeatureSet:
    """Read `directory/name.npz`.

    Args:
        directory: The directory that `accuracy_features.py` writes.
        name: Name of the data set.
    """
    with np.load(directory / f"{name}.npz") as stored:
        arrays = {key: torch.from_numpy(stored[key]) for key in stored if key != "class_names"}
        arrays = {key: array.long() if key == "labels" else array.float() for key, array in arrays.items()}
        return FeatureSet(name, stored["class_names"].tolist(), arrays)

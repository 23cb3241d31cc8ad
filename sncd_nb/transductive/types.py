"""The inputs and outputs of the transductive engine, and the protocols of its replaceable stages."""

# A sample index is a row of the fitted `Features`. A class index counts the known classes, then the novel classes,
# then the classes that annotations add.

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Protocol, Self

import torch
from torch import Tensor

from .config import EngineConfig

NO_CLASS = -1
"""The label of an unlabeled sample, and the prediction or annotation "none of these"."""

NO_CLUSTER = -1
"""The cluster index of a labeled sample."""


@dataclass(frozen=True)
class Features:
    """What pretrained encoders compute for a set of samples.

    Attributes:
        visual_blocks: One or more (sample_count, block_dim) tensors, the most informative first.
        image_embeddings: (sample_count, embedding_dim) unit vectors of an image-text model, if all are computed.
        embed_images: The alternative to `image_embeddings`: a function from sample indices to their embeddings.
    """

    visual_blocks: tuple[Tensor, ...]
    image_embeddings: Tensor | None = None
    embed_images: Callable[[Tensor], Tensor] | None = None

    def __len__(self) -> int:
        return len(self.visual_blocks[0])


@dataclass(frozen=True)
class LabelSet:
    """The classes to choose from, and the labeled samples.

    Attributes:
        class_count: Number of known and novel classes. It may be 0.
        labels: (sample_count,) known class index of each sample, or `NO_CLASS`. `None` if no sample is labeled.
        text_embeddings: (class_count, embedding_dim) unit vectors of the class names.
        logit_scale: Factor from a cosine between an image and a text to a logit.
        vocabulary_embeddings: (word_count, embedding_dim) unit vectors of negative labels and suggested names.
        closed_set: Whether every unlabeled sample belongs to a novel class.
    """

    class_count: int
    labels: Tensor | None = None
    text_embeddings: Tensor | None = None
    logit_scale: float = 100.0
    vocabulary_embeddings: Tensor | None = None
    closed_set: bool = False

    @property
    def known_count(self) -> int:
        """Number of classes that have labeled samples."""
        return 0 if self.labels is None else int(self.labels.max()) + 1


class ClusterOperation(StrEnum):
    """What a `ClusterEdit` does."""

    MERGE = "merge"
    SPLIT = "split"


@dataclass(frozen=True)
class ClusterEdit:
    """A user's change to the clusters.

    Attributes:
        operation: Whether the samples are merged into one cluster or split into two.
        sample_indices: (member_count,) members of the edited clusters at the time of the edit.
    """

    operation: ClusterOperation
    sample_indices: Tensor


@dataclass(frozen=True)
class Annotations:
    """What a user has stated about the fitted samples.

    Attributes:
        class_indices: Class index, or `NO_CLASS`, by sample index.
        class_count: Number of classes including those added after fitting; 0 if none was added.
        cluster_edits: Merges and splits, oldest first.
    """

    class_indices: Mapping[int, int] = field(default_factory=dict)
    class_count: int = 0
    cluster_edits: Sequence[ClusterEdit] = ()

    def to_tensors(self) -> tuple[Tensor, Tensor]:
        """Return the annotated sample indices in increasing order, and their class indices."""
        indices, order = torch.tensor(list(self.class_indices), dtype=torch.long).sort()
        return indices, torch.tensor(list(self.class_indices.values()), dtype=torch.long)[order]


NO_ANNOTATIONS = Annotations()


class SampleTable:
    """Base of the dataclasses whose fields are all tensors with one row for each sample."""

    def select(self, indices: Tensor | slice) -> Self:
        """Return the rows of some samples.

        Args:
            indices: Sample indices, a boolean mask or a slice.
        """
        return type(self)(*(getattr(self, column.name)[indices] for column in fields(self)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Posterior(SampleTable):
    """The predictions for a set of samples, given all annotations.

    Attributes:
        probabilities: (sample_count, class_count) distribution over the classes, given that one of them fits.
        class_indices: (sample_count,) predicted class, or `NO_CLASS`.
        confidence: (sample_count,) calibrated probability that `class_indices` is right.
        cluster_indices: (sample_count,) cluster, or `NO_CLUSTER`. Cluster 0 is the largest before any annotation.
        typicality: (sample_count,) cosine between a sample and the centroid of its cluster.
        is_annotated: (sample_count,) whether a sample is labeled or annotated.
        is_novel: (sample_count,) whether a new sample is unlike all fitted samples.
        uncertainty: (sample_count,) 1 minus the margin between the two best classes.
    """

    probabilities: Tensor
    class_indices: Tensor
    confidence: Tensor
    cluster_indices: Tensor
    typicality: Tensor
    is_annotated: Tensor
    is_novel: Tensor
    uncertainty: Tensor

    def get_top_classes(self, count: int) -> Tensor:
        """Return the (sample_count, count) most probable classes, best first.

        Args:
            count: Maximum number of classes for each sample.
        """
        return self.probabilities.topk(min(count, self.probabilities.shape[1])).indices


@dataclass(frozen=True)
class ScorerInput:
    """What a `LabelScorer` may use.

    Attributes:
        features: (sample_count, feature_dim) fused unit vectors.
        visual_blocks: The blocks of `Features`, with unit rows, in half precision.
        image_embeddings: (sample_count, embedding_dim) computed or imputed embeddings; `None` without such a model.
        label_set: The classes.
        labels: (sample_count,) known class index, or `NO_CLASS`.
        cluster_indices: (sample_count,) result of the clusterer; `NO_CLUSTER` for labeled samples.
        config: The engine's constants.
        seed: Seed for random draws.
    """

    features: Tensor
    visual_blocks: tuple[Tensor, ...]
    image_embeddings: Tensor | None
    label_set: LabelSet
    labels: Tensor
    cluster_indices: Tensor
    config: EngineConfig
    seed: int


class LabelScorer(Protocol):
    """The source of class names."""

    def __call__(self, inputs: ScorerInput, /) -> Tensor:
        """Return (sample_count, class_count) prior logits. All zeros mean that there is no prior."""
        ...


class Clusterer(Protocol):
    """The stage that partitions the unlabeled samples."""

    def __call__(self, features: Tensor, /) -> Tensor:
        """Return (sample_count,) cluster indices for (sample_count, feature_dim) unit vectors."""
        ...

"""What a fit leaves behind, and its conversion to and from a flat dictionary of tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import reduce
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import torch
from torch import Tensor

from .fusion import FeatureProjection
from .imputation import PartialEmbeddings
from .open_set import ClassReferences
from .propagation import PropagationModel
from .types import LabelSet, SampleTable


@dataclass(frozen=True)
class Samples:
    """Samples in the fused feature space.

    Attributes:
        visual_blocks: (sample_count, block_dim) unit vectors in half precision; none for a migrated run.
        embeddings: The image-text embeddings that were computed.
        projection: The map to the fused features.
        features: (sample_count, feature_dim) fused unit vectors.
    """

    visual_blocks: tuple[Tensor, ...]
    embeddings: PartialEmbeddings
    projection: FeatureProjection
    features: Tensor

    @property
    def primary_block(self) -> Tensor:
        """The unit vectors in which novelty is measured: the first visual block, or else the fused features."""
        return self.visual_blocks[0] if self.visual_blocks else self.features


@dataclass(frozen=True)
class GraphValues(SampleTable):
    """Values that are diffused over the graph. Any sample, fitted or new, reads them from its fitted neighbors.

    Attributes:
        features: (sample_count, feature_dim) diffused features.
        votes: (sample_count, class_count) diffused labels and balanced prior probabilities.
        max_logits: (sample_count, 2) best negative-label logit and best class logit of the diffused embeddings.
    """

    features: Tensor
    votes: Tensor
    max_logits: Tensor


@dataclass(frozen=True)
class ClassModel:
    """The parameters from which the class of any sample follows.

    Attributes:
        logit_offsets: (class_count,) bias and penalties, to add to the scorer's logits.
        propagation: The contribution of the fitted samples to a score.
        graph_values: Values of the fitted samples.
        references: The best-fitting samples of each class.
        has_prior: Whether the scorer gave any nonzero logit.
        has_negative_labels: Whether a vocabulary was compared with the classes.
    """

    logit_offsets: Tensor
    propagation: PropagationModel
    graph_values: GraphValues
    references: ClassReferences
    has_prior: bool
    has_negative_labels: bool


@dataclass(frozen=True)
class Estimates(SampleTable):
    """The predictions for some samples before any annotation.

    Attributes:
        smoothed_features: (sample_count, feature_dim) unit vectors between the fused and the diffused features.
        scores: (sample_count, class_count) mean-field scores.
        class_indices: (sample_count,) best class, or `NO_CLASS`.
        confidence: (sample_count,) probability that it is right.
        cluster_indices: (sample_count,) cluster, or `NO_CLUSTER`.
    """

    smoothed_features: Tensor
    scores: Tensor
    class_indices: Tensor
    confidence: Tensor
    cluster_indices: Tensor


@dataclass(frozen=True)
class FittedState:
    """The result of `TransductiveClassifier.fit`.

    Attributes:
        samples: The fitted samples.
        label_set: The classes. Its `labels` are never `None`, and its vocabulary is not stored.
        scorer_logits: (sample_count, class_count) what the scorer returned.
        has_text_prior: Whether those are zero-shot logits, which can be computed for new samples too.
        model: The parameters for classifying any sample.
        estimates: The predictions for the fitted samples.
        neighbor_distances: (sample_count,) distances of the fitted samples, against which novelty is tested.
    """

    samples: Samples
    label_set: LabelSet
    scorer_logits: Tensor
    has_text_prior: bool
    model: ClassModel
    estimates: Estimates
    neighbor_distances: Tensor

    @property
    def features(self) -> Tensor:
        """(sample_count, feature_dim) fused unit vectors."""
        return self.samples.features

    @property
    def labels(self) -> Tensor:
        """(sample_count,) known class index, or `NO_CLASS`."""
        assert self.label_set.labels is not None
        return self.label_set.labels

    @property
    def embedded_indices(self) -> Tensor:
        """Indices of the samples whose image-text embedding was computed."""
        return self.samples.embeddings.indices

    @property
    def sample_count(self) -> int:
        """Number of labeled and unlabeled samples."""
        return len(self.features)

    @property
    def class_count(self) -> int:
        """Number of known and novel classes."""
        return self.label_set.class_count

    @property
    def known_count(self) -> int:
        """Number of known classes."""
        return self.label_set.known_count


@dataclass(frozen=True)
class FusedRun:
    """Fused features and final predictions without the encoders' own features, as run format 3 stored them.

    Attributes:
        features: (sample_count, feature_dim) fused unit vectors.
        scores: (sample_count, class_count) logits.
        confidence: (sample_count,) probability that the best class is right.
        is_rejected: (sample_count,) whether no class fits.
        cluster_indices: (sample_count,) cluster, or `NO_CLUSTER` for a labeled sample.
        block_means: See `FeatureProjection`.
        block_weights: See `FeatureProjection`.
        projection: `FeatureProjection.matrix`.
        embedded_indices: (embedded_count,) samples that have an image-text embedding.
        image_embeddings: (embedded_count, embedding_dim) their embeddings.
    """

    features: Tensor
    scores: Tensor
    confidence: Tensor
    is_rejected: Tensor
    cluster_indices: Tensor
    block_means: tuple[Tensor, ...]
    block_weights: Tensor
    projection: Tensor
    embedded_indices: Tensor | None = None
    image_embeddings: Tensor | None = None


STORAGE_KEYS = {
    "samples.visual_blocks": "visual_block",
    "samples.embeddings.indices": "embedded_indices",
    "samples.embeddings.values": "image_embeddings",
    "samples.projection.block_means": "projection.block_mean",
    "samples.projection.block_weights": "projection.block_weights",
    "samples.projection.matrix": "projection.matrix",
    "samples.features": "features",
    "label_set.class_count": "class_count",
    "label_set.labels": "labels",
    "label_set.text_embeddings": "text_embeddings",
    "label_set.logit_scale": "logit_scale",
    "label_set.closed_set": "closed_set",
    "scorer_logits": "scorer_logits",
    "has_text_prior": "has_text_prior",
    "model.logit_offsets": "logit_offsets",
    "model.propagation.regression.landmarks": "regression.landmarks",
    "model.propagation.regression.weights": "regression.weights",
    "model.propagation.mixture.feature_sums": "mixture.feature_sums",
    "model.propagation.mixture.weight_sums": "mixture.weight_sums",
    "model.propagation.size_offsets": "size_offsets",
    "model.graph_values.features": "graph.features",
    "model.graph_values.votes": "graph.votes",
    "model.graph_values.max_logits": "graph.max_logits",
    "model.references.gaps": "references.gaps",
    "model.references.prototypes": "references.prototypes",
    "model.references.set_gap": "references.set_gap",
    "model.has_prior": "has_prior",
    "model.has_negative_labels": "has_negative_labels",
    "estimates.smoothed_features": "smoothed_features",
    "estimates.scores": "scores",
    "estimates.class_indices": "class_indices",
    "estimates.confidence": "confidence",
    "estimates.cluster_indices": "cluster_indices",
    "neighbor_distances": "neighbor_distances",
}
"""The stored key of each attribute of `FittedState`. Rename an attribute on the left; never change the right."""


def flatten_state(state: FittedState) -> dict[str, Tensor]:
    """Return the state as contiguous tensors by key. The items of a tuple get the keys `KEY.0`, `KEY.1` and so on.

    Args:
        state: The state to store.
    """
    tensors: dict[str, Tensor] = {}
    for path, key in STORAGE_KEYS.items():
        value: Any = reduce(getattr, path.split("."), state)
        if isinstance(value, tuple):
            tensors |= {f"{key}.{position}": item for position, item in enumerate(value)}
        elif value is not None:
            tensors[key] = torch.as_tensor(value)
    return {key: tensor.contiguous() for key, tensor in tensors.items()}


def _restore_value(annotation: Any, path: str, tensors: Mapping[str, Tensor]) -> Any:
    if isinstance(annotation, type) and is_dataclass(annotation):
        hints = get_type_hints(annotation)
        paths = {column.name: f"{path}.{column.name}".lstrip(".") for column in fields(annotation)}
        return annotation(**{name: _restore_value(hints[name], child, tensors) for name, child in paths.items()})
    key = STORAGE_KEYS.get(path, "")
    if get_origin(annotation) is tuple:
        item_count = sum(name.startswith(f"{key}.") for name in tensors)
        return tuple(tensors[f"{key}.{position}"] for position in range(item_count))
    if isinstance(annotation, UnionType) and NoneType in get_args(annotation):
        return tensors.get(key)
    return tensors[key] if annotation is Tensor else annotation(tensors[key])


def restore_state(tensors: Mapping[str, Tensor]) -> FittedState:
    """Invert `flatten_state`.

    Args:
        tensors: Tensors by key. Other keys are ignored.

    Raises:
        KeyError: If a tensor is missing.
    """
    return _restore_value(FittedState, "", tensors)

"""The interface between a run and its fitted model, whichever recipe produced it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from ...base.errors import InputError
from ...io.images import ImageSet
from ...io.predictions import Prediction
from ...metrics import Scores
from ...review.snapshot import DatasetIssue
from ...trainer.checkpoints import History
from ...trainer.device import Device
from ..manifest import RunManifest
from ..sample_annotations import SampleAnnotations


@dataclass(frozen=True)
class RunPosterior:
    """What a model concludes about the run's own images. Each sequence has an entry for each image of the run.

    Attributes:
        cluster_indices: The cluster of each image.
        class_names: The predicted name of each image; "" where no name fits.
        confidences: The probability that each prediction is correct.
        candidate_names: The known, the novel and the annotated class names.
        top_class_indices: (image_count, at most 5) indices into `candidate_names`, most probable first.
        typicality: (image_count,) cosine similarity of each image to its cluster's centroid.
        features: (image_count, feature_dim) fused features.
        suggestions: Cluster index -> names from the vocabulary, best first.
        select_queries: Query count -> indices of at most that many images to annotate, most useful first.
        notes: Messages for the user that depend on the annotations.
        model: The model conditioned on the annotations, for predicting new images.
    """

    cluster_indices: list[int]
    class_names: list[str]
    confidences: list[float]
    candidate_names: list[str]
    top_class_indices: np.ndarray
    typicality: np.ndarray
    features: np.ndarray
    suggestions: dict[int, list[str]]
    select_queries: Callable[[int], list[int]]
    notes: list[str]
    model: "Model"


class Model:
    """A fitted model. All of its state is in `tensors`, which is the content of model.safetensors.

    Args:
        tensors: The state.
        manifest: The run's settings.
        device: Where encoders run; None selects the fastest.

    Attributes:
        accepts_annotations: Whether `compute_posterior` and `extend` are available.
    """

    accepts_annotations = False

    def __init__(self, tensors: Mapping[str, Tensor], manifest: RunManifest, device: Device = None):
        self.tensors = dict(tensors)
        self.manifest = manifest
        self.device = device

    def extract_features(self, images: ImageSet) -> tuple[Tensor, dict[int, str]]:
        """Run the model's image encoder.

        Args:
            images: Any images, with the run's intensity window.

        Returns:
            (readable_count, feature_dim) features, and sample index -> reason for each unreadable image.
        """
        raise NotImplementedError

    def compute_scores(self, images: ImageSet, features: Tensor) -> Scores:
        """Compute logits over the known classes and the clusters, and over `manifest.class_names`.

        Args:
            images: Readable images.
            features: (image_count, feature_dim) their features from `extract_features`.
        """
        raise NotImplementedError

    def predict(self, images: ImageSet, features: Tensor, novel_only: bool) -> list[Prediction]:
        """Name images that need not belong to the run. An image of a known class has cluster -1.

        Args:
            images: Readable images.
            features: (image_count, feature_dim) their features from `extract_features`.
            novel_only: Exclude the known classes.
        """
        raise NotImplementedError

    def list_novelty_notes(self, images: ImageSet, features: Tensor) -> list[str]:
        """Return a note if new images look unlike everything that the model was fitted on.

        Args:
            images: Readable images.
            features: (image_count, feature_dim) their features from `extract_features`.
        """
        return []

    def compute_posterior(self, annotations: SampleAnnotations, hashes: Sequence[str]) -> RunPosterior:
        """Condition the model on annotations. This loads no pretrained model.

        Args:
            annotations: A person's answers, by index into `hashes`.
            hashes: The content hash of every image of the run, in any order.
        """
        raise NotImplementedError

    def extend(self, images: ImageSet, features: Tensor) -> "Model":
        """Return a model that is fitted on the run's images and on new ones. The earlier image files are not read.

        Args:
            images: The new readable images, with their hashes. Copies of earlier images are allowed.
            features: (image_count, feature_dim) their features from `extract_features`.
        """
        raise InputError("Only runs of the frozen recipe from release 0.3.0 or later can take more images.")


@dataclass(frozen=True)
class FitOutput:
    """What fitting a recipe returns.

    Attributes:
        model: The fitted model. Its manifest includes the provenance.
        images: The readable unlabeled images, with their hashes, in the order in which the user gave them.
        skipped: Path -> reason, for every unreadable image. Labeled paths start with `(labeled) `.
        predictions: One for each image, or None if `model.compute_posterior` gives them.
        notes: Messages for the user that no annotation changes.
        history: The paper recipe's losses, a row for each epoch.
        baseline_clusters: The k-means cluster of each image on the pretrained encoder's features, if it was run.
        issues: The findings of an audit, worst first; None for any other run.
    """

    model: Model
    images: ImageSet
    skipped: dict[str, str]
    predictions: list[Prediction] | None = None
    notes: list[str] = field(default_factory=list)
    history: History = field(default_factory=list)
    baseline_clusters: list[int] | None = None
    issues: list[DatasetIssue] | None = None

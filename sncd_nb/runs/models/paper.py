"""The paper recipe: from a job to lesson 09's two training stages, and back to a model that can be stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...base.configs import PaperConfig
from ...data import Indexable, Task, class_ids
from ...encoder import ResNet18, cluster_kmeans
from ...io.batches import read_batches
from ...io.decoding import resize_to_square
from ...io.images import ImageSet
from ...io.names import normalize_class_name
from ...metrics import Scores, clustering_accuracy, compute_naming_accuracy, match
from ...prototypes import sample_per_class
from ...trainer.batches import extract_features
from ...trainer.checkpoints import Checkpointer, select_by_prefix
from ...trainer.device import Device, seeded, select_device, select_precision
from ...trainer.loop import Callback
from ...training import Learner, Sncd, Supervised, pretrain, train
from ..job import Job
from ..manifest import RunManifest
from ..namers import ClusteredImages, Namer, compute_word_vector_sets
from .base import FitOutput
from .cluster_classifier import NAME_PROBABILITIES_KEY, ClusterClassifier
from .outputs import complete_fit_output

_LEARNER_PREFIX = "learner."
_NAME_CLUSTERS_KEY = "cluster_of"  # (novel_count,) the cluster of each novel name, if a namer chose them after training
_MAX_MONITORED_IMAGES = 2000
_MAX_LABELED_IMAGES_FOR_NAMING = 100  # of each class

# Returns the inputs of a learner for the readable images, and sample index -> reason for the others.
ImageReader = Callable[[ImageSet], tuple[Indexable, dict[int, str]]]


@dataclass(frozen=True)
class LazyImageTensor:
    """Indexes like an (image_count, 3, size, size) uint8 tensor, and decodes the files on demand.

    Attributes:
        images: Readable images.
        size: Side of the decoded images in pixels.
    """

    images: ImageSet
    size: int

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, indices: Any) -> Any:
        if isinstance(indices, slice):
            return LazyImageTensor(self.images.select(range(len(self))[indices]), self.size)
        arrays = [resize_to_square(self.images.open_image(index, self.size), self.size) for index in indices.tolist()]
        return torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2)


def read_pixels(images: ImageSet, config: PaperConfig) -> tuple[Indexable, dict[int, str]]:
    """Decode images as the ResNet takes them. Large ones are only checked here, and decoded again when indexed.

    Args:
        images: Any images.
        config: Sets the size.

    Returns:
        (readable_count, 3, size, size) uint8 images, and sample index -> reason for each unreadable image.
    """
    size = 8 if config.large_images else max(config.image_size, 32)

    def read_image(index: int) -> np.ndarray:
        return resize_to_square(images.open_image(index, size), size)

    failures: dict[int, str] = {}
    batches = read_batches(read_image, range(len(images)), 256, failures, "reading")
    pixels = np.concatenate([np.stack(list(batch.values())) for batch in batches])
    if config.large_images:
        return LazyImageTensor(images.drop_failed(failures), config.image_size * 8 // 7), failures
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous(), failures


def create_task(job: Job, read_images: ImageReader) -> tuple[Task, ImageSet, ImageSet]:
    """Build the training task of a job.

    Args:
        job: The inputs.
        read_images: `read_pixels`, or a frozen encoder.

    Returns:
        The task, and the labeled and the unlabeled images that are in it.
    """
    inputs, failures = read_images(job.labeled + job.unlabeled)
    offset = len(job.labeled)
    labeled = job.labeled.drop_failed({index: reason for index, reason in failures.items() if index < offset})
    unlabeled = job.unlabeled.drop_failed(
        {index - offset: reason for index, reason in failures.items() if index >= offset}
    )
    known_names = job.manifest.known_names
    task = Task(inputs, class_ids(labeled.labels or [], known_names), known_names, job.manifest.novel_names)
    return task, labeled, unlabeled


class PaperModel(ClusterClassifier):
    """A trained `Sncd` learner. See `Model` for the arguments."""

    def __init__(self, tensors: Mapping[str, Tensor], manifest: RunManifest, device: Device = None):
        super().__init__(tensors, manifest, device)
        assert isinstance(manifest.config, PaperConfig)
        self.config = manifest.config
        state = select_by_prefix(tensors, _LEARNER_PREFIX)
        with seeded(0):  # leaves the caller's random state as it was
            encoder = ResNet18(self.config)
            pretrained = Supervised(encoder, encoder.feature_dim, len(manifest.known_names))
            self.learner = Sncd(pretrained, state["M"], self.config)
        self.learner.load_state_dict(state)
        self.learner.to(select_device(device))

    def extract_features(self, images: ImageSet) -> tuple[Tensor, dict[int, str]]:
        """See `Model.extract_features`."""
        pixels, failures = read_pixels(images, self.config)
        return extract_features(self.learner.encoder, pixels), failures

    def compute_scores(self, images: ImageSet, features: Tensor) -> Scores:
        """See `Model.compute_scores`."""
        probabilities = self.learner.predict_scores(features)
        assert probabilities.name_scores is not None
        cluster_logits = probabilities.cluster_scores.clamp(min=1e-38).log()
        if _NAME_CLUSTERS_KEY not in self.tensors:
            return Scores(cluster_logits, probabilities.name_scores.clamp(min=1e-38).log())
        known_count = len(self.manifest.known_names)
        columns = torch.cat([torch.arange(known_count), known_count + self.tensors[_NAME_CLUSTERS_KEY]])
        return Scores(cluster_logits, cluster_logits[:, columns])


def assign_cluster_names(namer: Namer, clustered: ClusteredImages) -> dict[str, Tensor]:
    """Ask a namer for the names of trained clusters.

    Args:
        namer: Any namer. If it names nothing, Eq. 2 names the images.
        clustered: The images, with the indices of the learner's clusters, some of which may be empty.

    Returns:
        The tensors that `PaperModel` stores for the names.
    """
    novel_count = len(namer.novel_names)
    used_clusters, cluster_indices = clustered.cluster_indices.unique(return_inverse=True)
    naming = namer.name_clusters(replace(clustered, cluster_indices=cluster_indices))
    if naming is None:
        return {NAME_PROBABILITIES_KEY: torch.ones(novel_count)}
    name_indices, probabilities = naming
    table = torch.zeros(novel_count, novel_count)  # (name, cluster)
    table[name_indices, used_clusters] = probabilities + 1e-6
    return {_NAME_CLUSTERS_KEY: match(table), NAME_PROBABILITIES_KEY: table.amax(1).clamp(max=1)}


def _create_accuracy_callback(task: Task, images: ImageSet, truth: Mapping[str, str]) -> Callback:
    """Log the accuracy on the unlabeled images after each epoch. Training never reads the log."""
    indices = [index for index, path in enumerate(images.ids) if path in truth][:_MAX_MONITORED_IMAGES]
    true_names = [normalize_class_name(truth[images.ids[index]]) for index in indices]
    novel_names = [normalize_class_name(name) for name in task.novel_classes]
    true_labels = class_ids(true_names, list(dict.fromkeys(novel_names + true_names)))

    def log_accuracy(learner: Learner) -> dict[str, float]:
        features = extract_features(learner.encoder, task.images, task.unlabeled_indices[indices])
        scores = learner.predict_scores(features)
        assert scores.name_scores is not None
        predicted_labels = scores.name_scores[:, task.known_count :].argmax(1)
        cluster_indices = scores.cluster_scores[:, task.known_count :].argmax(1)
        return {
            "naming_accuracy": compute_naming_accuracy(true_labels, predicted_labels),
            "clustering_accuracy": clustering_accuracy(true_labels, cluster_indices),
        }

    return log_accuracy


def fit_paper_model(job: Job, checkpointer: Checkpointer, truth: Mapping[str, str]) -> FitOutput:
    """Pretrain on the labeled images, then train on all images with Eq. 5.

    Args:
        job: The inputs.
        checkpointer: Where training keeps its state, and when it must stop.
        truth: Path -> true name. It reaches only the accuracy curves; if there is any, k-means is run for comparison.
    """
    config = job.manifest.config
    assert isinstance(config, PaperConfig)
    word_vector_sets, text_encoders = compute_word_vector_sets(job.manifest.class_names, job.word_vectors, job.device)
    manifest = replace(
        job.manifest,
        model_revisions={model.name: model.revision for model in [*text_encoders, *job.namer.prepare()]},
        device=select_device(job.device).type,
        precision=select_precision(job.device).value,
    )
    task, labeled, unlabeled = create_task(job, partial(read_pixels, config=config))
    has_truth = not truth.keys().isdisjoint(unlabeled.ids)
    callbacks = [_create_accuracy_callback(task, unlabeled, truth)] if has_truth else []
    options: dict[str, Any] = {"seed": manifest.seed, "checkpointer": checkpointer, "device": job.device}
    pretrained = pretrain(task, config, **options)
    learner = train(pretrained, task, word_vector_sets[0], config, callbacks=callbacks, **options)

    with seeded(manifest.seed):
        labeled_indices = sample_per_class(task.labels, _MAX_LABELED_IMAGES_FOR_NAMING)
    features = extract_features(learner.encoder, task.images, task.unlabeled_indices)
    clustered = ClusteredImages(
        images=unlabeled,
        features=features,
        cluster_indices=learner.predict_scores(features).cluster_scores[:, task.known_count :].argmax(1),
        labeled_features=extract_features(learner.encoder, task.images, labeled_indices),
        labels=task.labels[labeled_indices],
    )
    tensors = {_LEARNER_PREFIX + key: value.cpu() for key, value in learner.state_dict().items()}
    model = PaperModel(tensors | assign_cluster_names(job.namer, clustered), manifest, job.device)
    predictions = model.predict(unlabeled, features, novel_only=True)

    notes = []
    uncertain_fraction = sum(prediction.confidence < 0.5 for prediction in predictions) / len(predictions)
    if uncertain_fraction > 0.25:
        notes.append(
            f"{uncertain_fraction:.0%} of the images have a confidence under 0.5. Check that a name fits every class."
        )
    baseline_clusters = None
    if has_truth:
        pretrained_features = extract_features(pretrained.encoder, task.images, task.unlabeled_indices)
        baseline_clusters = cluster_kmeans(pretrained_features, task.novel_count, manifest.seed).tolist()
    output = FitOutput(model, unlabeled, {}, predictions, notes, learner.history, baseline_clusters)
    return complete_fit_output(output, job, labeled, features)

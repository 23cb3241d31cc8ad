"""The parts of a record that are known only after a run: the scores, the class map and the hardware."""

import platform
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ..data import class_ids
from ..encoder import cosine
from ..io.images import ImageSet
from ..io.predictions import Prediction
from ..metrics import Scores, compute_metrics, evaluate_task_agnostic, evaluate_task_aware
from ..prototypes import class_means, sample_per_class
from ..runs.job import apply_run_window
from ..runs.manifest import RunManifest
from ..trainer.device import Device, seeded, select_device, select_precision
from ..trainer.distributed import get_rank_and_world_size
from .datasets import Split
from .predictors import Predictor
from .records import Record

_TSNE_SAMPLE_COUNT = 600


def _round_values(metrics: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in metrics.items()}


def _evaluate_protocols(scores: Scores, true_labels: Tensor, known_count: int) -> Record:
    return {
        "scored": len(true_labels),
        "task_aware": _round_values(evaluate_task_aware(scores, true_labels, known_count)),
        "task_agnostic": _round_values(evaluate_task_agnostic(scores, true_labels, known_count)),
    }


def _evaluate_predictions(predictions: Sequence[Prediction], split: Split) -> dict[str, float]:
    names = list(dict.fromkeys([*split.novel_names, *(prediction.name for prediction in predictions)]))
    true_labels = class_ids([split.truth[prediction.path] for prediction in predictions], names)
    clusters = torch.tensor([prediction.cluster for prediction in predictions])
    predicted_labels = class_ids([prediction.name for prediction in predictions], names)
    return _round_values(compute_metrics(true_labels, clusters, predicted_labels))


def _compute_class_map(logits: Tensor, true_labels: Tensor, class_names: list[str]) -> Record:
    """For Figures 1 and 4: the cosines between the classes' mean logits, and a t-SNE of a sample's logits."""
    from sklearn.manifold import TSNE

    logits = logits - logits.mean(1, keepdim=True)  # a softmax does not determine the offset of an image's logits
    means = class_means(logits - logits.mean(0), true_labels, len(class_names))
    with seeded(0):
        indices = sample_per_class(true_labels, max(1, _TSNE_SAMPLE_COUNT // len(class_names)))
    points = TSNE(perplexity=min(30, len(indices) - 1), random_state=0).fit_transform(logits[indices].numpy())
    return {
        "names": class_names,
        "likeness": cosine(means, means).double().round(decimals=3).tolist(),
        "classes": true_labels[indices].tolist(),
        "points": points.astype(float).round(1).tolist(),
    }


def measure_scores(
    predict: Predictor, split: Split, manifest: RunManifest, predictions: Sequence[Prediction], with_class_map: bool
) -> Record:
    """Score a method under both protocols, on the unlabeled training images and on the test images.

    Args:
        predict: The trained method. It never receives labels.
        split: The images and their true classes.
        manifest: Gives the order of the classes, and the scaling of high-bit-depth images.
        predictions: The rows of predictions.csv, if the run has any. They give the task-aware scores of the unlabeled
            images, which then agree with `sncd evaluate`.
        with_class_map: Also return `map`, from the test images.
    """

    def predict_with_labels(images: ImageSet, truth: dict[str, str]) -> tuple[Scores, Tensor]:
        scores, readable_images = predict(apply_run_window(replace(images, labels=None), manifest))
        return scores, class_ids([truth[image_id] for image_id in readable_images.ids], manifest.class_names)

    known_count = len(manifest.known_names)
    unlabeled_metrics = _evaluate_protocols(*predict_with_labels(split.unlabeled, split.truth), known_count)
    if predictions:
        unlabeled_metrics["task_aware"] = _evaluate_predictions(predictions, split)
    test_scores, test_labels = predict_with_labels(split.test, dict(zip(split.test.ids, split.test.labels or [])))
    measurements = {"unlabeled": unlabeled_metrics, "test": _evaluate_protocols(test_scores, test_labels, known_count)}
    if with_class_map:
        measurements["map"] = _compute_class_map(test_scores.cluster_scores, test_labels, manifest.class_names)
    return measurements


def _get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu_info_path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpu_info_path.read_text()) if cpu_info_path.exists() else None
    return match[1] if match else platform.machine()


def describe_hardware(requested_device: Device) -> Record:
    """Return the record's `hardware`.

    Args:
        requested_device: The run's device; None for the default.
    """
    device = select_device(requested_device)
    _, process_count = get_rank_and_world_size()
    return {
        "device": device.type,
        "name": _get_device_name(device),
        "processes": process_count,
        "threads": torch.get_num_threads(),
        "precision": select_precision(device).value,
        "torch": str(torch.__version__),
    }

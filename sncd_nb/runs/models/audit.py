"""The model of an audit: a frozen model that names each of its images by the label that it came with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...base.errors import InputError
from ...data import class_ids
from ...io.images import ImageSet
from ...review.snapshot import DatasetIssue, IssueKind
from ...transductive.label_quality import ERROR_THRESHOLD, find_isolated_samples, fit_label_noise
from ..duplicates import DuplicatePair, find_duplicates
from ..job import Job
from ..sample_annotations import SampleAnnotations
from .base import FitOutput, RunPosterior
from .frozen import TOP_CLASS_COUNT, FrozenModel
from .frozen_fitting import fit_frozen_model

LABELS_KEY = "audit.labels"
_CONFIDENCE_KEY = "audit.confidence"
_TOP_CLASSES_KEY = "audit.top_classes"
_TYPICALITY_KEY = "audit.typicality"
_FULL_SIZE = 10**6
_MIN_CLASS_SIZE = 5


class AuditModel(FrozenModel):
    """An answer changes its own image alone. The `audit.` tensors have a row for each image, in the run's order."""

    def compute_posterior(self, annotations: SampleAnnotations, hashes: Sequence[str]) -> RunPosterior:
        """See `Model.compute_posterior`. Each class is one cluster, and a confidence is that of the given label."""
        sample_indices = self.get_sample_indices(hashes)
        model = self._condition_on(annotations, sample_indices)
        class_names = model._get_class_names(self.tensors[LABELS_KEY])
        cluster_keys = dict.fromkeys([*self.state.class_names, "", *model._candidate_names])
        cluster_by_key = {key: cluster for cluster, key in enumerate(cluster_keys)}
        confidence = self.tensors[_CONFIDENCE_KEY]
        return RunPosterior(
            cluster_indices=[
                cluster_by_key[annotations.class_names.get(index, name)] for index, name in enumerate(class_names)
            ],
            class_names=class_names,
            confidences=confidence.tolist(),
            candidate_names=model._candidate_names,
            top_class_indices=self.tensors[_TOP_CLASSES_KEY].numpy(),
            typicality=self.tensors[_TYPICALITY_KEY].numpy(),
            features=self.classifier.state.features[sample_indices].numpy(),
            suggestions={},
            select_queries=lambda query_count: confidence.argsort(stable=True)[:query_count].tolist(),
            notes=[],
            model=model,
        )

    def extend(self, images: ImageSet, features: Tensor) -> FrozenModel:
        """See `Model.extend`."""
        raise InputError(
            "Images cannot be added to an audit. Put them in the data set, and run `sncd audit` with --overwrite, "
            "which keeps your answers. To name them by the audited labels, run `sncd predict`."
        )


def _list_duplicate_pairs(images: ImageSet) -> list[DuplicatePair]:
    """Return the near-duplicates, and the pairs with equal content hashes, which embeddings have too."""
    pairs = find_duplicates(images) if images.has_pixels else []
    first_indices: dict[str, int] = {}
    for index, content_hash in enumerate(images.hashes or []):
        if first_indices.setdefault(content_hash, index) != index:
            pairs.append(DuplicatePair(first_indices[content_hash], index, 1.0))
    return pairs


def _find_duplicate_issues(images: ImageSet, labels: Sequence[str], is_suspect: list[bool]) -> list[DatasetIssue]:
    """Report each image that has a preferred copy: one with a plausible label, then more pixels, then the first."""

    @cache
    def get_preference(index: int) -> tuple[bool, int, int]:
        width, height = images.open_image(index, _FULL_SIZE).size if images.has_pixels else (0, 0)
        return not is_suspect[index], width * height, -index

    similarities: dict[int, dict[int, float]] = defaultdict(dict)
    for pair in _list_duplicate_pairs(images):
        copy_index, original_index = sorted([pair.first_index, pair.second_index], key=get_preference)
        similarities[copy_index][original_index] = pair.similarity
    issues = []
    for index, originals in similarities.items():
        original_index = max(originals, key=get_preference)
        severity = 0.5 if labels[index] == labels[original_index] else 1
        score = severity * originals[original_index]
        issues.append(
            DatasetIssue(images.ids[index], IssueKind.DUPLICATE, labels[index], images.ids[original_index], score)
        )
    return issues


def _list_class_size_notes(class_names: Sequence[str], labels: Tensor) -> list[str]:
    sizes = labels.bincount(minlength=len(class_names)).tolist()
    small_names = [name for name, size in zip(class_names, sizes) if size < _MIN_CLASS_SIZE]
    if not small_names:
        return []
    return [
        f"{len(small_names):,} class(es) have fewer than {_MIN_CLASS_SIZE} distinct images, too few to check their "
        f"labels reliably: {', '.join(small_names):.200}."
    ]


def fit_audit_model(job: Job, labels_by_path: Mapping[str, str]) -> FitOutput:
    """Fit the frozen model to labeled images, and find their wrong labels, duplicates and outliers.

    Args:
        job: The inputs. `job.unlabeled` holds the images to audit.
        labels_by_path: Path -> given label.
    """
    output = fit_frozen_model(job, labels_by_path)
    model = output.model
    assert isinstance(model, FrozenModel)
    images = output.images
    class_names = model.state.class_names
    state = model.classifier.state
    sample_indices = model.get_sample_indices(images.hashes or [])
    label_names = [labels_by_path[path] for path in images.ids]
    labels = class_ids(label_names, class_names)

    # Identical images are one sample, so they do not confirm each other. Each copy's own label is then judged.
    noise_model = fit_label_noise(state.features, state.scorer_logits, state.labels, model.classifier.config)
    posterior = noise_model.select(sample_indices).compute_posterior(labels)
    confidence = posterior.gather(1, labels[:, None])[:, 0]
    suggestions = posterior.scatter(1, labels[:, None], -1).argmax(1)
    is_suspect = 1 - confidence > ERROR_THRESHOLD
    distances = state.neighbor_distances[sample_indices]
    outlier_scores = 1 - state.neighbor_distances.median().clamp(min=0) / distances

    issues = _find_duplicate_issues(images, label_names, is_suspect.tolist())
    for index in np.flatnonzero(is_suspect):
        suggestion = class_names[suggestions[index]]
        score = 1 - float(confidence[index])
        issues.append(DatasetIssue(images.ids[index], IssueKind.LABEL, label_names[index], suggestion, score))
    for index in np.flatnonzero(find_isolated_samples(state.neighbor_distances)[sample_indices]):
        score = float(outlier_scores[index])
        issues.append(DatasetIssue(images.ids[index], IssueKind.OUTLIER, label_names[index], "", score))
    issues.sort(key=lambda issue: (-issue.score, issue.path))

    features = state.features[sample_indices].float()
    centroids = F.normalize(torch.zeros(len(class_names), features.shape[1]).index_add(0, labels, features), dim=1)
    tensors = {
        LABELS_KEY: labels,
        _CONFIDENCE_KEY: confidence,
        _TOP_CLASSES_KEY: posterior.topk(min(TOP_CLASS_COUNT, len(class_names))).indices,
        _TYPICALITY_KEY: torch.linalg.vecdot(features, centroids[labels]),
    }
    return replace(
        output,
        model=AuditModel(model.tensors | tensors, model.manifest, model.device, model.stages),
        notes=output.notes + _list_class_size_notes(class_names, state.labels),
        issues=[replace(issue, score=round(issue.score, 4)) for issue in issues],
    )

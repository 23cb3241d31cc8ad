"""Notes on imported labels that contradict each other, for `discover`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F

from ...transductive.label_quality import fit_label_noise
from ..job import Job
from ..state import RunState
from .frozen import FrozenModel

_REJECTION_THRESHOLD = 0.9
_MIN_CLASS_SIZE = 4  # A smaller class has too few other labels to contradict one.
_EXAMPLE_COUNT = 3


class _Label(NamedTuple):
    path: str
    content_hash: str
    sample_index: int
    class_key: str


def _list_labels(job: Job, state: RunState, model: FrozenModel) -> list[_Label]:
    """Return the readable labeled images, which are the engine's first samples, and the answers that teach."""
    rows = zip(job.labeled.ids, job.labeled.hashes or [], job.labeled.labels or [])
    readable_rows = [row for row in rows if f"(labeled) {row[0]}" not in state.base_record.skipped]
    labels = [_Label(path, content_hash, index, name) for index, (path, content_hash, name) in enumerate(readable_rows)]
    sample_indices = model.get_sample_indices(state.images.hashes).tolist()
    for index, class_key in state.annotations.get_evidence().class_names.items():
        if class_key:
            labels.append(
                _Label(state.images.paths[index], state.images.hashes[index], sample_indices[index], class_key)
            )
    return labels


def _find_rejected_labels(labels: Sequence[_Label], model: FrozenModel) -> list[tuple[_Label, str]]:
    """Return each label that the others strongly reject, with the likelier class, worst first."""
    class_keys = list(dict.fromkeys([*model.state.class_names, *(label.class_key for label in labels)]))
    index_by_key = {key: index for index, key in enumerate(class_keys)}
    all_indices = torch.tensor([index_by_key[label.class_key] for label in labels], dtype=torch.long)
    used_classes, class_indices, class_sizes = all_indices.unique(return_inverse=True, return_counts=True)
    if (class_sizes >= _MIN_CLASS_SIZE).sum() < 2:
        return []
    state = model.classifier.state
    sample_indices = torch.tensor([label.sample_index for label in labels])
    logits = F.pad(state.scorer_logits[sample_indices], (0, len(class_keys) - state.class_count))[:, used_classes]
    if used_classes[-1] >= state.class_count:  # A class that an answer added has no prior, so none is used.
        logits = torch.zeros_like(logits)
    noise_model = fit_label_noise(state.features[sample_indices], logits, class_indices, model.classifier.config)
    probabilities, best_classes = noise_model.compute_posterior(class_indices).max(1)
    is_rejected = (best_classes != class_indices) & (probabilities > _REJECTION_THRESHOLD)
    is_rejected &= class_sizes[class_indices] >= _MIN_CLASS_SIZE
    order = probabilities.argsort(descending=True, stable=True)
    return [(labels[row], class_keys[used_classes[best_classes[row]]]) for row in order[is_rejected[order]].tolist()]


def list_label_conflicts(job: Job, state: RunState) -> list[str]:
    """Return a note on identical images with different labels, and one on labels that the others reject.

    Args:
        job: The inputs, with the labeled images.
        state: The job's run, with its corrections.
    """
    model = state.model
    if not isinstance(model, FrozenModel):
        return []
    get_name = state.annotations.classes.get_name
    labels_by_hash: dict[str, dict[str, _Label]] = defaultdict(dict)
    for label in _list_labels(job, state, model):
        labels_by_hash[label.content_hash].setdefault(get_name(label.class_key), label)
    conflicts = [
        " and ".join(f"{label.path} ({name})" for name, label in copies.items())
        for copies in labels_by_hash.values()
        if len(copies) > 1
    ]
    unique_labels = [label for copies in labels_by_hash.values() if len(copies) == 1 for label in copies.values()]
    rejections = [
        f"{label.path} is labeled {get_name(label.class_key)!r} but looks like {get_name(best_key)!r}"
        for label, best_key in _find_rejected_labels(unique_labels, model)
        if get_name(best_key) != get_name(label.class_key)
    ]
    findings = {
        "image(s) were imported more than once with different labels": conflicts,
        "imported label(s) contradict the labels of similar images": rejections,
    }
    return [
        f"{len(examples):,} {description}: {'; '.join(examples[:_EXAMPLE_COUNT])}. "
        "They are used as given. `sncd audit` checks a whole labeled set."
        for description, examples in findings.items()
        if examples
    ]

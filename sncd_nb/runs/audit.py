"""The job of `sncd audit`: a frozen run whose images all come with a label."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.errors import InputError
from ..base.files import compute_fingerprint
from ..io.images import ImageSet
from ..io.labels import read_labels, resolve_placeholders
from ..io.names import normalize_class_name
from ..io.paths import match_paths
from ..io.rows import report
from ..io.sources import attach_embeddings, load_labeled_images, load_unlabeled_images
from .annotations.image_index import ImageIndex
from .annotations.log import AnnotationEvent, EventKind
from .annotations.replay import replay_log
from .job import Job, create_job
from .manifest import ImageSetSummary
from .request import Request
from .result import Result
from .store import RunStore

if TYPE_CHECKING:
    from ..trainer.checkpoints import Checkpointer


def _apply_label_table(images: ImageSet, labels: Any) -> ImageSet:
    """Return the images that `labels` covers, with their labels. The others are listed as skipped."""
    if isinstance(labels, list | tuple) or (getattr(labels, "ndim", 0) == 1 and not hasattr(labels, "items")):
        return load_labeled_images((images, labels))
    names = resolve_placeholders(read_labels(labels), class_names=["none", "none of these"])
    matches = match_paths(images.ids, names)
    if not matches:
        raise InputError(f"No path in the labels matches an image, such as {images.ids[0]}. Check the path column.")
    unmatched_paths = names.keys() - set(matches.values())
    if unmatched_paths:
        report(f"{len(unmatched_paths):,} path(s) in the labels, such as {min(unmatched_paths)}, match no image.")
    failures = {index: "has no label" for index in range(len(images)) if index not in matches}
    return load_labeled_images((images.drop_failed(failures), [names[matches[index]] for index in sorted(matches)]))


def create_audit_job(request: Request, labels: Any) -> tuple[Job, dict[str, str]]:
    """Read and check the inputs of an audit.

    Args:
        request: The arguments. `unlabeled` holds the images to audit, since they become the run's own images.
        labels: The `labels` argument of `sncd_nb.audit`.

    Returns:
        The job, and path -> given label.
    """
    excluded = [] if request.out is None else [Path(request.out).expanduser()]
    load_images = load_labeled_images if labels is None else load_unlabeled_images
    images = load_images(request.unlabeled, excluded)
    if request.embeddings is not None:
        (images,) = attach_embeddings(request.embeddings, images)
    if labels is not None:
        images = _apply_label_table(images, labels)
    class_names = sorted(set(images.labels or []), key=normalize_class_name)
    if len(class_names) < 2:
        raise InputError(f"An audit needs at least 2 classes, got {class_names}. Give class directories, or --labels.")
    job = create_job(replace(request, unlabeled=images, embeddings=None))
    summary = ImageSetSummary(len(images), compute_fingerprint([images.ids, images.labels]))
    manifest = replace(job.manifest, known_names=class_names, labeled=summary, extra={"command": "audit"})
    job = replace(job, manifest=manifest, namer=replace(job.namer, known_names=class_names))
    return job, dict(zip(images.ids, images.labels or []))


def _restore_own_answers(job: Job, images: ImageSet) -> list[AnnotationEvent]:
    """Return the events that keep each unchanged image's answer as it was in the run that is replaced.

    An answer follows its image's content when the file moves. Without these events, deleting an excluded duplicate
    would therefore exclude the copy that remains.
    """
    if job.run_directory is None:
        return []
    new_images = ImageIndex(images.ids, images.hashes or [])
    previous = RunStore(job.run_directory).read_replaced_context(new_images)
    replayed = replay_log(previous.log, new_images, job.manifest.class_names)
    events = []
    for index, answer in replayed.answers.items():
        previous_index = previous.record.images.index_by_path.get(new_images.paths[index])
        if previous_index is None or previous.record.images.hashes[previous_index] != new_images.hashes[index]:
            continue
        previous_name = previous.annotations.get_answered_name(previous_index)
        if previous_name != replayed.classes.get_name(answer.class_key):
            kind = EventKind.WITHDRAW if previous_name is None else EventKind.ANSWER
            events.append(AnnotationEvent(kind, [new_images.annotate(index, previous_name or "")]))
    return events


def fit_audit(job: Job, labels: Mapping[str, str], checkpointer: "Checkpointer") -> Result:
    """Fit the model and find the issues. Nothing is written.

    Args:
        job: The inputs.
        labels: Path -> given label.
        checkpointer: Unused: an interrupted audit resumes from the embedding cache.
    """
    from .models.audit import fit_audit_model

    output = fit_audit_model(job, labels)
    return Result.from_fit(output, job.run_directory, _restore_own_answers(job, output.images))

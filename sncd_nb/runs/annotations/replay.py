"""Replays an annotation log onto the images and classes of one run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..sample_annotations import ClusterEdit, ClusterEditKind, SampleAnnotations
from .class_registry import ClassRegistry
from .image_index import ImageIndex
from .log import AnnotationEvent, AnnotationLog, EventKind

ANSWER_KINDS = {EventKind.ANSWER, EventKind.CLUSTER_ANSWER, EventKind.CLASS_ANSWER}


class Answer(NamedTuple):
    """The latest answer for an image.

    Attributes:
        class_key: The class, as a key of the `ClassRegistry`.
        event: The event that gave it.
        is_evidence: False if it only confirms a class that was renamed.
    """

    class_key: str
    event: AnnotationEvent
    is_evidence: bool


class KeptPrediction(NamedTuple):
    """A prediction that a person restored with `revert_changes`."""

    class_key: str
    confidence: float


@dataclass
class SpotCheckRound:
    """A uniform random sample of the images that had no answer.

    Attributes:
        number: Rounds count from 1.
        population_size: The number of images that it was drawn from.
        predicted_keys: Sample index -> the class that was predicted when it was drawn, in the order of drawing.
    """

    number: int = 0
    population_size: int = 0
    predicted_keys: dict[int, str] = field(default_factory=dict)


@dataclass
class ResolvedAnnotations:
    """The effect of a log on one run.

    Attributes:
        classes: The classes and their current names.
        answers: Sample index -> a person's latest answer.
        kept_predictions: Sample index -> a pinned prediction, for images without an answer.
        cluster_edits: Merges and splits, oldest first.
        spot_check_round: The latest round. It is empty if the run's images have changed since.
        absent_images: The hash or path of each answered image that the run does not have.
    """

    classes: ClassRegistry
    answers: dict[int, Answer] = field(default_factory=dict)
    kept_predictions: dict[int, KeptPrediction] = field(default_factory=dict)
    cluster_edits: list[ClusterEdit] = field(default_factory=list)
    spot_check_round: SpotCheckRound = field(default_factory=SpotCheckRound)
    absent_images: set[str] = field(default_factory=set)

    def get_answered_name(self, sample_index: int | None) -> str | None:
        """Return the current name of an image's answer, or None if it has none.

        Args:
            sample_index: The image; None for one that the run does not have.
        """
        if sample_index is None or sample_index not in self.answers:
            return None
        return self.classes.get_name(self.answers[sample_index].class_key)

    def list_spot_checks(self) -> list[int]:
        """Return the sample indices of the current round, in order, except those that were named with a cluster."""
        return [
            index
            for index in self.spot_check_round.predicted_keys
            if index not in self.answers or self.answers[index].event.kind == EventKind.ANSWER
        ]

    def get_evidence(self) -> SampleAnnotations:
        """Return what the model learns from. The current spot checks are held out, as a test set."""
        held_out_indices = set(self.list_spot_checks())
        answers = {index: answer for index, answer in self.answers.items() if index not in held_out_indices}
        # After --overwrite with other names, the answers that confirm a class may be all that defines it.
        defined_keys = self.classes.listed_keys | {
            answer.class_key for answer in answers.values() if answer.is_evidence
        }
        class_names = {
            index: answer.class_key
            for index, answer in answers.items()
            if answer.is_evidence or answer.class_key not in defined_keys
        }
        return SampleAnnotations(class_names, self.cluster_edits)


def _locate_images(event: AnnotationEvent, images: ImageIndex) -> dict[int, int]:
    """Return sample index -> position in `event.images`, for those that the run has."""
    indices = map(images.find_image, event.images)
    return {index: position for position, index in enumerate(indices) if index is not None}


def _register_names(event: AnnotationEvent, classes: ClassRegistry, positions: dict[int, int]) -> dict[int, str]:
    names = {index: event.images[position].name for index, position in positions.items()}
    keys = {name: classes.register(name) for name in dict.fromkeys(names.values())}
    return {index: keys[name] for index, name in names.items()}


def _apply_answers(resolved: ResolvedAnnotations, event: AnnotationEvent, positions: dict[int, int]) -> None:
    for index, key in _register_names(event, resolved.classes, positions).items():
        previous_answer = resolved.answers.get(index)
        was_evidence = previous_answer is not None and previous_answer.is_evidence
        resolved.answers[index] = Answer(key, event, was_evidence or event.kind != EventKind.CLASS_ANSWER)
        resolved.kept_predictions.pop(index, None)
    if len(positions) < len(event.images):
        present_positions = set(positions.values())
        for position, image in enumerate(event.images):
            if position not in present_positions:
                resolved.absent_images.add(image.content_hash or image.path)


def _apply_event(resolved: ResolvedAnnotations, event: AnnotationEvent, images: ImageIndex) -> None:
    positions = _locate_images(event, images)
    if event.kind in ANSWER_KINDS:
        _apply_answers(resolved, event, positions)
    elif event.kind == EventKind.WITHDRAW:
        for index in positions:
            resolved.answers.pop(index, None)
    elif event.kind == EventKind.KEEP:
        for index, key in _register_names(event, resolved.classes, positions).items():
            resolved.kept_predictions[index] = KeptPrediction(key, event.confidences[positions[index]])
    elif event.kind == EventKind.RENAME:
        resolved.classes.rename(event.old_name, event.new_name)
    elif event.kind in (EventKind.MERGE, EventKind.SPLIT) and positions:
        resolved.cluster_edits.append(ClusterEdit(ClusterEditKind(event.kind), list(positions)))
    elif event.kind == EventKind.SPOT_CHECK:
        if event.round_number != resolved.spot_check_round.number:
            resolved.spot_check_round = SpotCheckRound(event.round_number, event.population_size)
        if event.images_tag == images.tag:
            resolved.spot_check_round.predicted_keys |= _register_names(event, resolved.classes, positions)


def replay_log(log: AnnotationLog, images: ImageIndex, listed_names: Iterable[str]) -> ResolvedAnnotations:
    """Apply the events that are in effect, oldest first.

    Args:
        log: The log, which may have been recorded with other images and names.
        images: The run's images.
        listed_names: Its known and novel class names.
    """
    resolved = ResolvedAnnotations(ClassRegistry(listed_names))
    for event in log.active_events:
        _apply_event(resolved, event, images)
    return resolved

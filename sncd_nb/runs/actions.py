"""The changes to a run that need its current predictions: the page's edits, reverting side effects, adding images."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ..base.errors import InputError
from ..io.images import ImageSet
from ..review.snapshot import EditAction, ReviewEdit
from .annotations.edits import create_rename_event, parse_name
from .annotations.image_index import ImageIndex
from .annotations.log import AnnotationEvent, EventKind
from .annotations.stamps import Stamp
from .record import ImageBatch
from .spot_checks import draw_spot_checks
from .state import RunState

if TYPE_CHECKING:
    from torch import Tensor

_NOVELTY_NOTE_PREFIX = "In the last batch: "
_EVENT_KINDS = {
    EditAction.NAME: [EventKind.ANSWER],
    EditAction.MERGE: [EventKind.CLUSTER_ANSWER, EventKind.MERGE],
    EditAction.SPLIT: [EventKind.SPLIT],
}


def revert_changes(state: RunState, revision: str) -> list[AnnotationEvent]:
    """Return the event that pins the images of `state.changes` to their old predictions.

    Args:
        state: The run.
        revision: The stamp of the state whose changes the person has seen.
    """
    if revision != state.stamp:
        raise InputError("Nothing was reverted: the run has changed since. Look at its latest changes first.")
    changes = state.record.changes
    if not changes:
        return []
    images = [state.images.annotate(change.sample_index, change.old_name) for change in changes]
    return [AnnotationEvent(EventKind.KEEP, images, confidences=[change.old_confidence for change in changes])]


def create_edit_events(state: RunState, edit: ReviewEdit) -> list[AnnotationEvent]:
    """Return the events of an edit from the review page. Its name is taken literally.

    Args:
        state: The run.
        edit: Any edit but an undo or a redo.
    """
    if edit.action == EditAction.RENAME_CLASS:
        return [create_rename_event(state.context, edit.old_name, edit.name)]
    if edit.action == EditAction.REVERT_CHANGES:
        return revert_changes(state, edit.revision)
    if edit.action == EditAction.DRAW_SPOT_CHECKS:
        return draw_spot_checks(state, edit.count)
    if edit.action == EditAction.SPLIT and state.record.issues is not None:
        raise InputError("In an audit each group is one class. To divide it, select images and name them.")
    name = parse_name(edit.name, "the answer")
    identities = state.context.identify_images(dict.fromkeys(edit.paths, Stamp()))
    images = [identities[path]._replace(name=name) for path in edit.paths]
    return [AnnotationEvent(kind, images) for kind in _EVENT_KINDS[edit.action]]


def add_batch(state: RunState, batch: ImageBatch, images: ImageSet, features: "Tensor") -> RunState:
    """Return the run with more images, and a model that is fitted on all of them.

    Args:
        state: The run.
        batch: Describes the new images.
        images: The readable new images, with their hashes and their paths in the run.
        features: (image_count, feature_dim) their features.
    """
    assert state.posterior is not None
    previous = state.record
    novelty_notes = state.posterior.model.list_novelty_notes(images, features)
    notes = [note for note in previous.notes if not note.startswith(_NOVELTY_NOTE_PREFIX)]
    record = replace(
        previous,
        images=ImageIndex([*previous.images.paths, *images.ids], [*previous.images.hashes, *(images.hashes or [])]),
        batches=[*previous.batches, batch],
        revision=None,
        skipped={**previous.skipped, **images.skipped},
        notes=notes + [_NOVELTY_NOTE_PREFIX + note for note in novelty_notes],
    )
    return RunState(state.model.extend(images, features), record.inherit_history(previous), state.log)

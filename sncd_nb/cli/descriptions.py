"""Sentences that say what a command stored in the annotation log, or took back."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..runs.annotations.context import AnnotationContext
    from ..runs.annotations.log import AnnotationEvent, AnnotationLog
    from ..runs.state import RunState


def _list_answered_paths(events: Iterable["AnnotationEvent"]) -> set[str]:
    from ..runs.annotations.log import EventKind
    from ..runs.annotations.replay import ANSWER_KINDS

    kinds = {*ANSWER_KINDS, EventKind.WITHDRAW}
    return {image.path for event in events if event.kind in kinds for image in event.images}


def describe_import(state: "RunState", stored_context: "AnnotationContext") -> str:
    """Describe the renames and answers that a command has stored; "" if there are none.

    Args:
        state: The run after the command.
        stored_context: The run as it was stored before the command.
    """
    from ..io.names import normalize_class_name
    from ..runs.annotations.log import EventKind

    stored_count = len(stored_context.log.transactions)
    events = [event for event in state.log.events if event.transaction_number > stored_count]
    stored_names = set(map(normalize_class_name, stored_context.annotations.classes.names))
    sentences = []
    for event in events:
        if event.kind != EventKind.RENAME:
            continue
        if normalize_class_name(event.new_name) in stored_names - {normalize_class_name(event.old_name)}:
            sentences.append(f"Merged the class {event.old_name!r} into {event.new_name!r}.")
        else:
            sentences.append(f"Renamed the class {event.old_name!r} to {event.new_name!r}.")
    paths = _list_answered_paths(events)
    if paths:
        sentences.append(
            f"Took {len(paths):,} new answer(s), which changed the names of {len(state.changes):,} other image(s)."
        )
    row_pairs = zip(stored_context.record.rows, state.rows)
    confirmed_count = sum(old_row.path in paths and old_row.name == row.name for old_row, row in row_pairs)
    if confirmed_count:
        sentences.append(
            f"{confirmed_count:,} answer(s) repeat the predicted name, which now counts as checked by you."
        )
    return " ".join(sentences)


def describe_last_undo(log: "AnnotationLog") -> str:
    """Describe, as a noun phrase, the transaction that the last undo or redo applied to.

    Args:
        log: A log that has an undo.
    """
    from ..runs.annotations.log import EventKind

    target = next(event.target for event in reversed(log.events) if event.target)
    events = log.transactions[target - 1].events
    phrases = []
    for event in events:
        if event.kind == EventKind.RENAME:
            phrases.append(f"the rename of {event.old_name!r} to {event.new_name!r}")
        elif event.kind == EventKind.KEEP:
            phrases.append(f"the revert of {len(event.images):,} name(s)")
        elif event.kind in (EventKind.MERGE, EventKind.SPLIT):
            phrases.append(f"a cluster {event.kind}")
    paths = _list_answered_paths(events)
    if paths:
        phrases.append(f"{len(paths):,} answer(s), such as that for {min(paths)}")
    return " and ".join(phrases)

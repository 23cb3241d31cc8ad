"""The append-only annotation log: events, grouped in transactions. Undo and redo are events, so nothing is deleted."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from ...base.files import compute_fingerprint

INITIAL_REVISION = "r0-000000"


class EventKind(StrEnum):
    """What an event does to its images."""

    ANSWER = "answer"  # names each image; the model learns from it
    CLUSTER_ANSWER = "cluster_answer"  # the same, for images that were named together; never answers a spot check
    CLASS_ANSWER = "class_answer"  # names the members of a class that was just renamed; the model learns nothing new
    WITHDRAW = "withdraw"  # removes the images' answers
    KEEP = "keep"  # pins earlier predictions, which do not count as a person's answers
    RENAME = "rename"  # relabels a class
    MERGE = "merge"  # makes one cluster of the images
    SPLIT = "split"  # makes two
    SPOT_CHECK = "spot_check"  # records a random sample and its predictions
    NO_EFFECT = "no_effect"  # records imported answers that were redundant or already superseded
    UNDO = "undo"
    REDO = "redo"


_IRREVERSIBLE_KINDS = {EventKind.SPOT_CHECK, EventKind.NO_EFFECT, EventKind.UNDO, EventKind.REDO}


class ImageAnnotation(NamedTuple):
    """One image of an event. It is stored as a JSON list.

    Attributes:
        path: The image's path when the event was recorded.
        content_hash: Hash of its content, by which the annotation follows a moved file; "" in formats 1 and 2.
        name: The class name as it was typed; "" is "none of these".
    """

    path: str
    content_hash: str
    name: str


@dataclass(frozen=True)
class AnnotationEvent:
    """One recorded action. A field that its kind does not use keeps the default and is not stored.

    Attributes:
        kind: The action.
        images: The images that it applies to.
        old_name: RENAME: the class.
        new_name: RENAME: its new name.
        confidences: KEEP: the confidence of each pinned prediction.
        target: UNDO and REDO: the number of the transaction.
        round_number: SPOT_CHECK: the round that the sample belongs to.
        population_size: SPOT_CHECK: the number of images that the round samples from.
        images_tag: SPOT_CHECK: `ImageIndex.tag` of the run when the sample was drawn.
        origin: The file or report edit that the event was imported from. Importing it again changes nothing.
        time: When the person acted, in milliseconds since the epoch; 0 if unknown.
        id: `<transaction number>.<position>`, assigned by the log.
    """

    kind: EventKind
    images: Sequence[ImageAnnotation] = ()
    old_name: str = ""
    new_name: str = ""
    confidences: Sequence[float] = ()
    target: int = 0
    round_number: int = 0
    population_size: int = 0
    images_tag: str = ""
    origin: str = ""
    time: int = 0
    id: str = ""

    @property
    def transaction_number(self) -> int:
        """The number of the transaction that holds the event."""
        return int(self.id.partition(".")[0])

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable form."""
        return {field.name: getattr(self, field.name) for field in fields(self) if getattr(self, field.name)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "AnnotationEvent":
        """Build an event from its JSON form.

        Args:
            stored: The result of `to_dict`.
        """
        images = [ImageAnnotation(*image) for image in stored.get("images", ())]
        return cls(**{**stored, "kind": EventKind(stored["kind"]), "images": images})


@dataclass(frozen=True)
class Transaction:
    """The events of one action, which are stored, undone and redone together.

    Attributes:
        revision: Identifies the log up to and including this transaction.
        events: The events, in order.
        is_automatic: Whether it holds edits that were found in the run's tables. It then leaves redo available.
    """

    revision: str
    events: Sequence[AnnotationEvent]
    is_automatic: bool = False

    @cached_property
    def json_line(self) -> str:
        """The transaction as one line of answers.json."""
        events = [event.to_dict() for event in self.events]
        stored = {"revision": self.revision, "automatic": self.is_automatic, "events": events}
        return json.dumps(stored, ensure_ascii=False)


@dataclass(frozen=True)
class _UndoHistory:
    undo_stack: list[int]
    redo_stack: list[int]
    undone_numbers: set[int]


@dataclass(frozen=True)
class AnnotationLog:
    """An immutable sequence of transactions, numbered from 1. Each method that adds one returns a new log."""

    transactions: tuple[Transaction, ...] = ()

    @property
    def revision(self) -> str:
        """The transaction count and a hash of the history, so that diverged copies of a run have other revisions."""
        return self.transactions[-1].revision if self.transactions else INITIAL_REVISION

    def append(self, events: Sequence[AnnotationEvent], is_automatic: bool = False) -> "AnnotationLog":
        """Return the log with one more transaction, or this log if there are no events.

        Args:
            events: The transaction's events. They get ids, and the current time unless they have one.
            is_automatic: See `Transaction`.
        """
        if not events:
            return self
        number = len(self.transactions) + 1
        # The clock is left out of the hash, so that reading the same unsaved table edits twice gives one revision.
        content_hash = compute_fingerprint([self.revision, [event.to_dict() for event in events]])
        now = time.time_ns() // 10**6
        numbered_events = [
            replace(event, id=f"{number}.{position}", time=event.time or now)
            for position, event in enumerate(events, 1)
        ]
        transaction = Transaction(f"r{number}-{content_hash[:6]}", numbered_events, is_automatic)
        return AnnotationLog((*self.transactions, transaction))

    @cached_property
    def _history(self) -> _UndoHistory:
        history = _UndoHistory([], [], set())
        for number, transaction in enumerate(self.transactions, 1):
            first_event = transaction.events[0]
            if first_event.kind == EventKind.UNDO:
                history.undo_stack.remove(first_event.target)
                history.redo_stack.append(first_event.target)
                history.undone_numbers.add(first_event.target)
            elif first_event.kind == EventKind.REDO:
                history.redo_stack.remove(first_event.target)
                history.undo_stack.append(first_event.target)
                history.undone_numbers.remove(first_event.target)
            elif any(event.kind not in _IRREVERSIBLE_KINDS for event in transaction.events):
                history.undo_stack.append(number)
                if not transaction.is_automatic:
                    history.redo_stack.clear()
        return history

    @property
    def can_undo(self) -> bool:
        """Whether a transaction can be undone."""
        return bool(self._history.undo_stack)

    @property
    def can_redo(self) -> bool:
        """Whether an undone transaction can be restored."""
        return bool(self._history.redo_stack)

    def undo(self) -> "AnnotationLog":
        """Return the log with an event that takes back the last transaction in effect. It requires `can_undo`."""
        return self.append([AnnotationEvent(EventKind.UNDO, target=self._history.undo_stack[-1])])

    def redo(self) -> "AnnotationLog":
        """Return the log with an event that restores the last undone transaction. It requires `can_redo`."""
        return self.append([AnnotationEvent(EventKind.REDO, target=self._history.redo_stack[-1])])

    @cached_property
    def events(self) -> list[AnnotationEvent]:
        """Every event, undone or not, oldest first."""
        return [event for transaction in self.transactions for event in transaction.events]

    @cached_property
    def active_events(self) -> list[AnnotationEvent]:
        """The events that are not undone, oldest first."""
        return [event for event in self.events if event.transaction_number not in self._history.undone_numbers]

    def truncate(self, revision: str) -> "AnnotationLog | None":
        """Return the log as it was at a revision, or None if that is not in its history.

        Args:
            revision: An earlier value of `revision`.
        """
        revisions = [INITIAL_REVISION, *(transaction.revision for transaction in self.transactions)]
        if revision not in revisions:
            return None
        return AnnotationLog(self.transactions[: revisions.index(revision)])

    def export_events(self, other: "AnnotationLog") -> list[AnnotationEvent]:
        """Return the annotations in effect that another log has never had, ready to be appended to it.

        Args:
            other: The log of another run, or of a copy of this one.
        """
        shared_revisions = {transaction.revision for transaction in other.transactions}
        imported_origins = {event.origin for event in other.events}
        exported_events = []
        for event in self.active_events:
            revision = self.transactions[event.transaction_number - 1].revision
            origin = f"run:{revision}:{event.id}"
            is_new = revision not in shared_revisions and origin not in imported_origins
            if is_new and event.kind not in _IRREVERSIBLE_KINDS:
                exported_events.append(replace(event, origin=origin, id=""))
        return exported_events

    def merge(self, other: "AnnotationLog") -> "AnnotationLog":
        """Return a log that continues this one and has the annotations of both.

        Args:
            other: An ancestor, a descendant or an unrelated log.
        """
        if other.truncate(self.revision) is not None:
            return other
        return self.append(other.export_events(self))

    def to_json(self) -> str:
        """Return the content of answers.json: a JSON list with one transaction a line."""
        return "[\n" + ",\n".join(transaction.json_line for transaction in self.transactions) + "\n]\n"

    @classmethod
    def from_list(cls, stored: Iterable[Mapping[str, Any]]) -> "AnnotationLog":
        """Build a log from the decoded content of answers.json.

        Args:
            stored: One object for each transaction.

        Raises:
            LookupError, TypeError, ValueError: If the content is not a consistent log.
        """
        transactions = []
        for entry in stored:
            events = [AnnotationEvent.from_dict(event) for event in entry["events"]]
            transactions.append(Transaction(entry["revision"], events, entry["automatic"]))
        log = cls(tuple(transactions))
        _ = log.active_events  # validates the ids, and the targets of undo and redo
        return log

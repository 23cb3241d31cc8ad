"""The content of result.json: a run's images, and its predictions as they were last written."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..io.predictions import Prediction
from ..review.snapshot import DatasetIssue, IssueKind
from .annotations.image_index import ImageIndex


@dataclass(frozen=True)
class ImageBatch:
    """Consecutive images of a run that came from one source: `discover`'s, or those of one `add`.

    Attributes:
        image_count: Number of images.
        source: Absolute path of their directory or zip file, if they have one. It is stored relative to the run.
        prefix: What precedes their paths in the run, to keep those unique; "" or ends in a slash.
    """

    image_count: int
    source: Path | None
    prefix: str = ""


class MovedPrediction(NamedTuple):
    """An image whose name a transaction changed without annotating it, and its prediction before that."""

    sample_index: int
    old_name: str
    old_confidence: float


@dataclass(frozen=True)
class RunRecord:
    """What is known about a run without loading its model.

    Attributes:
        images: The readable unlabeled images.
        batches: Their sources, in order.
        rows: The predictions at `revision`. Images that were added since have none.
        revision: The revision of the annotation log that `rows` and `changes` belong to; None if they are out of date.
        changes: The side effects of the transactions that led to `revision`.
        skipped: Path -> reason, for each unreadable file.
        notes: The messages that no annotation changes.
        history: The paper recipe's losses, a row for each epoch.
        issues: The findings of an audit; None for any other run.
        earlier_names: Path -> the other names that the image has had, to recognize stale tables without a revision.
        earlier_hashes: Earlier `ImageIndex.tag` -> the hash that a path had then, for paths that have changed since.
        table_digests: File name -> SHA-256 of each table as it was written.
    """

    images: ImageIndex
    batches: Sequence[ImageBatch] = ()
    rows: Sequence[Prediction] = ()
    revision: str | None = None
    changes: Sequence[MovedPrediction] = ()
    skipped: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    history: Sequence[dict[str, float]] = ()
    issues: Sequence[DatasetIssue] | None = None
    earlier_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    earlier_hashes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    table_digests: Mapping[str, str] = field(default_factory=dict)

    def inherit_history(self, previous: "RunRecord") -> "RunRecord":
        """Return this record with what is needed to import the tables and reports that were made from another.

        Args:
            previous: The record that this one replaces.
        """
        current_names = {row.path: row.name for row in self.rows}
        earlier_names = dict(previous.earlier_names)
        for row in previous.rows:
            if current_names.get(row.path) != row.name and row.name not in earlier_names.get(row.path, ()):
                earlier_names[row.path] = [*earlier_names.get(row.path, ()), row.name]
        earlier_hashes = dict(previous.earlier_hashes)
        if previous.images.tag != self.images.tag:
            current_images = set(zip(self.images.paths, self.images.hashes))
            previous_images = zip(previous.images.paths, previous.images.hashes)
            replaced = dict(image for image in previous_images if image not in current_images)
            earlier_hashes = {tag: {**replaced, **hashes} for tag, hashes in earlier_hashes.items()}
            earlier_hashes[previous.images.tag] = replaced
            earlier_hashes.pop(self.images.tag, None)
        return replace(self, earlier_names=earlier_names, earlier_hashes=earlier_hashes)

    def to_dict(self, run_directory: Path) -> dict[str, Any]:
        """Return the content of result.json.

        Args:
            run_directory: The directory that the paths of the batches are stored relative to.
        """
        batches = [
            {
                "images": batch.image_count,
                "source": _get_relative_path(batch.source, run_directory),
                "prefix": batch.prefix,
            }
            for batch in self.batches
        ]
        return {
            "revision": self.revision,
            "rows": self.rows,
            "hashes": self.images.hashes,
            "batches": batches,
            "changes": self.changes,
            "skipped": self.skipped,
            "notes": self.notes,
            "history": self.history,
            "issues": None if self.issues is None else [vars(issue) for issue in self.issues],
            "earlier_names": self.earlier_names,
            "earlier_hashes": self.earlier_hashes,
            "tables": self.table_digests,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], run_directory: Path) -> "RunRecord":
        """Build a record from the content of result.json.

        Args:
            stored: The content, in the current format.
            run_directory: The directory that holds the file.
        """
        rows = [Prediction(*row) for row in stored["rows"]]
        batches = [
            ImageBatch(batch["images"], _get_absolute_path(batch["source"], run_directory), batch["prefix"])
            for batch in stored["batches"]
        ]
        issues = stored["issues"]
        if issues is not None:
            issues = [DatasetIssue(**issue | {"issue": IssueKind(issue["issue"])}) for issue in issues]
        return cls(
            images=ImageIndex([row.path for row in rows], stored["hashes"]),
            batches=batches,
            rows=rows,
            revision=stored["revision"],
            changes=[MovedPrediction(*change) for change in stored["changes"]],
            skipped=stored["skipped"],
            notes=stored["notes"],
            history=stored["history"],
            issues=issues,
            earlier_names=stored["earlier_names"],
            earlier_hashes=stored["earlier_hashes"],
            table_digests=stored["tables"],
        )


def _get_relative_path(path: Path | None, run_directory: Path) -> str | None:
    if path is None:
        return None
    try:
        return Path(os.path.relpath(path.resolve(), run_directory.resolve())).as_posix()
    except ValueError:  # Windows has no relative path from one drive to another
        return None


def _get_absolute_path(relative_path: str | None, run_directory: Path) -> Path | None:
    return (run_directory / relative_path).resolve() if relative_path else None

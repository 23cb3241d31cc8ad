"""The data that the review page displays, and the edits that it sends back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from PIL import Image

from ..base.errors import InputError


@dataclass(frozen=True)
class ClusterSummary:
    """One row of groups.csv.

    Attributes:
        cluster: The cluster's index.
        name: Its class name, or "" if no name fits.
        size: Number of images.
        confidence: Mean confidence of its images.
        suggestions: Suggested class names, best first.
    """

    cluster: int
    name: str
    size: int
    confidence: float
    suggestions: Sequence[str] = ()


@dataclass(frozen=True)
class NameChange:
    """An image whose predicted name the last transaction changed, although it did not annotate that image."""

    sample_index: int
    old_name: str
    new_name: str


@dataclass(frozen=True)
class SpotCheck:
    """An image of the uniform random sample.

    Attributes:
        sample_index: Index into `ReviewSnapshot.paths`.
        predicted_name: The name that the image had when it was drawn.
        answer: The person's answer ("" for none of these), or None while it is unanswered.
    """

    sample_index: int
    predicted_name: str
    answer: str | None = None


class IssueKind(StrEnum):
    """The `issue` column of issues.csv."""

    LABEL = "label"
    DUPLICATE = "duplicate"
    OUTLIER = "outlier"


@dataclass(frozen=True)
class DatasetIssue:
    """One row of issues.csv.

    Attributes:
        path: The image, one of `ReviewSnapshot.paths`.
        issue: What is suspected.
        label: The label that the image has in the audited data set.
        suggestion: The likelier label, the other path of a duplicate, or "".
        score: Severity in [0, 1]; higher is worse.
    """

    path: str
    issue: IssueKind
    label: str
    suggestion: str
    score: float


@dataclass(frozen=True)
class ReviewSnapshot:
    """The state of a run at one revision, in columns. A sample index is an index into `paths`.

    Attributes:
        run_id: Identifies the run across revisions. Browsers store answers under it, as they did for release 0.3.0.
        paths: (sample_count,) image paths.
        clusters: (sample_count,) cluster indices.
        names: (sample_count,) class names; "" where no name fits.
        confidence: (sample_count,) probability that the name is right.
        annotated: (sample_count,) whether a person gave the name.
        top_classes: (sample_count, up to 5) indices into `class_names`, most probable first; -1 pads.
        typicality: (sample_count,) similarity to the cluster's centroid.
        class_names: Every listed name, known class and name from an answer.
        cluster_summaries: One for each cluster that has images.
        revision: The annotation log's revision. A download from report.html carries it.
        run_directory: Name of the run directory, for the commands that the page prints; "" without one.
        images_hash: Equal for two snapshots if every index has the same image content; "" if unknown.
        features: (sample_count, feature_dim) features that the map is computed from; None hides the map.
        queries: Sample indices to ask about, most informative first.
        spot_checks: Every drawn spot check, answered or not, in the order of drawing.
        estimate: The model's own estimate of its accuracy.
        accuracy_interval: 95% interval from the answered spot checks.
        changes: The side effects of the last transaction.
        issues: The findings of `sncd audit`, worst first; None for a run that is no audit.
        notes: Warnings about the run.
        skipped: Path of each unreadable file, and the reason.
        summary: Labeled facts about the run.
        editable: Whether the run accepts edits.
        can_undo: Whether the log has a transaction to undo.
        can_redo: Whether it has one to redo.
        imported_edits: Ids of the edits from report.html that the log has imported, undone ones too.
    """

    run_id: str
    paths: Sequence[str]
    clusters: Sequence[int] | np.ndarray
    names: Sequence[str]
    confidence: Sequence[float] | np.ndarray
    annotated: Sequence[bool] | np.ndarray
    top_classes: np.ndarray
    typicality: Sequence[float] | np.ndarray
    class_names: Sequence[str]
    cluster_summaries: Sequence[ClusterSummary]
    revision: str = ""
    run_directory: str = ""
    images_hash: str = ""
    features: np.ndarray | None = None
    queries: Sequence[int] | np.ndarray = ()
    spot_checks: Sequence[SpotCheck] = ()
    estimate: float | None = None
    accuracy_interval: tuple[float, float] | None = None
    changes: Sequence[NameChange] = ()
    issues: Sequence[DatasetIssue] | None = None
    notes: Sequence[str] = ()
    skipped: Mapping[str, str] = field(default_factory=dict)
    summary: Mapping[str, str] = field(default_factory=dict)
    editable: bool = True
    can_undo: bool = False
    can_redo: bool = False
    imported_edits: Sequence[str] = ()


class EditAction(StrEnum):
    """What an edit does. Each edit is one transaction of the annotation log."""

    NAME = "name"
    MERGE = "merge"
    SPLIT = "split"
    RENAME_CLASS = "rename_class"
    REVERT_CHANGES = "revert_changes"
    DRAW_SPOT_CHECKS = "draw_spot_checks"
    UNDO = "undo"
    REDO = "redo"


_REQUIRED_FIELDS: dict[EditAction, set[str]] = {
    EditAction.NAME: {"paths", "name"},
    EditAction.MERGE: {"paths", "name"},
    EditAction.SPLIT: {"paths"},
    EditAction.RENAME_CLASS: {"old_name", "name"},
    EditAction.REVERT_CHANGES: {"revision"},
    EditAction.DRAW_SPOT_CHECKS: {"count"},
    EditAction.UNDO: set(),
    EditAction.REDO: set(),
}


@dataclass(frozen=True)
class ReviewEdit:
    """One action of the person on the page.

    Attributes:
        action: What to do.
        paths: The images to name, to merge into one cluster (that of the first), or to split in two.
        name: The class name as typed; "" is "none of these".
        old_name: The class to rename.
        revision: The revision whose `changes` are to be reverted.
        count: Number of spot checks to draw.
    """

    action: EditAction
    paths: Sequence[str] = ()
    name: str = ""
    old_name: str = ""
    revision: str = ""
    count: int = 0


def _is_valid_field(field_name: str, value: Any) -> bool:
    if field_name == "paths":
        return isinstance(value, list) and len(value) > 0 and all(isinstance(path, str) for path in value)
    if field_name == "count":
        return isinstance(value, int) and value > 0
    return isinstance(value, str)


def parse_edit(message: Any) -> ReviewEdit:
    """Validate an edit that the page sent.

    Args:
        message: Decoded JSON: an object with `action` and exactly the fields that the action needs.

    Raises:
        InputError: If the message is not such an object.
    """
    if isinstance(message, dict) and message.get("action") in list(EditAction):
        action = EditAction(message["action"])
        fields = {name: value for name, value in message.items() if name != "action"}
        if fields.keys() == _REQUIRED_FIELDS[action] and all(_is_valid_field(*item) for item in fields.items()):
            return ReviewEdit(action, **fields)
    raise InputError(f"{message!r:.80} is not a valid edit.")


SnapshotGetter = Callable[[], ReviewSnapshot]
"""Returns the current snapshot, including the edits of other tabs and processes."""

EditHandler = Callable[[ReviewEdit], ReviewSnapshot]
"""Stores an edit and returns the new snapshot, or stores nothing and raises `InputError`."""

ImageLoader = Callable[[int, int], Image.Image]
"""Maps (sample_index, minimum side in pixels) to the image; raises `io`'s error for an unreadable image."""

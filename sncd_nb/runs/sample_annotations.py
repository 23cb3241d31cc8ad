"""Annotations as a model takes them: resolved to the sample indices of one run."""

from dataclasses import dataclass, field
from enum import StrEnum


class ClusterEditKind(StrEnum):
    """How a person changed the clusters."""

    MERGE = "merge"
    SPLIT = "split"


@dataclass(frozen=True)
class ClusterEdit:
    """A merge of some images into one cluster, or a split of them into two.

    Attributes:
        kind: The operation.
        sample_indices: The images that it applies to.
    """

    kind: ClusterEditKind
    sample_indices: list[int]


@dataclass(frozen=True)
class SampleAnnotations:
    """The annotations that are in effect.

    Attributes:
        class_names: Sample index -> class name, spelled as in the manifest if it is listed there. Any other name adds
            a class, and "" means none of the classes.
        cluster_edits: Merges and splits, oldest first.
    """

    class_names: dict[int, str] = field(default_factory=dict)
    cluster_edits: list[ClusterEdit] = field(default_factory=list)

"""A run's images, predictions and log, as far as turning a person's input into events needs them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...base.errors import InputError
from ...io.paths import find_suspect_keys, match_paths
from ..record import RunRecord
from .log import AnnotationEvent, AnnotationLog, EventKind, ImageAnnotation
from .replay import ResolvedAnnotations, replay_log
from .stamps import Stamp


@dataclass(frozen=True)
class AnnotationContext:
    """Everything that an edit or an import is compared with. It needs no model.

    Attributes:
        record: The run's images, and its predictions as the person last saw them.
        log: The annotations so far.
        class_names: The run's known and novel class names.
        fixed_names: The classes that naming their clusters does not rename: those that labeled images define.
        image_root: The directory of the images, which paths in a person's file may start with.
    """

    record: RunRecord
    log: AnnotationLog
    class_names: Sequence[str]
    fixed_names: Collection[str] = ()
    image_root: Path | None = None

    def append(self, events: Sequence[AnnotationEvent]) -> "AnnotationContext":
        """Return the context after one more transaction.

        Args:
            events: Its events.
        """
        return replace(self, log=self.log.append(events)) if events else self

    @cached_property
    def annotations(self) -> ResolvedAnnotations:
        """The effect of the log."""
        return replay_log(self.log, self.record.images, self.class_names)

    @cached_property
    def cluster_members(self) -> dict[int, list[int]]:
        """Cluster -> its sample indices, in the order of the clusters."""
        members = defaultdict(list)
        for index, row in enumerate(self.record.rows):
            members[row.cluster].append(index)
        return dict(sorted(members.items()))

    @cached_property
    def cluster_names(self) -> dict[int, str]:
        """Cluster -> the most common name of its images."""
        rows = self.record.rows
        return {
            cluster: Counter(rows[index].name for index in indices).most_common(1)[0][0]
            for cluster, indices in self.cluster_members.items()
        }

    def compute_cluster_confidence(self, cluster: int) -> float:
        """Return the share of a cluster's images that are expected to have the cluster's name correctly.

        Args:
            cluster: A cluster that has images.
        """
        rows = [self.record.rows[index] for index in self.cluster_members[cluster]]
        return round(sum(row.confidence for row in rows if row.name == self.cluster_names[cluster]) / len(rows), 4)

    def get_cluster_subject(self, cluster: int) -> str:
        """Return the text whose checksum identifies the members of a cluster.

        Args:
            cluster: Any number.
        """
        return "\n".join(self.record.images.paths[index] for index in self.cluster_members.get(cluster, ()))

    def _check_batch_prefixes(self, typed_paths: Sequence[str]) -> None:
        """Refuse paths that omit the prefix of an added batch, if some of them are also paths of earlier images."""
        run_paths = self.record.images.index_by_path
        for prefix in sorted({batch.prefix for batch in self.record.batches} - {""}):
            batch_paths = [path for path in typed_paths if prefix + path in run_paths]
            ambiguous_paths = [path for path in batch_paths if path in run_paths]
            if 0 < len(ambiguous_paths) < len(batch_paths):
                path = min(ambiguous_paths)
                raise InputError(
                    f"{path} is ambiguous: the run has both {path} and {prefix}{path}. Start the path of every "
                    f"image of that batch with {prefix!r}, as predictions.csv does."
                )

    def match_images(self, typed_paths: Iterable[str]) -> dict[str, int]:
        """Return typed path -> sample index, for the paths that mean one of the run's images.

        Args:
            typed_paths: Paths as a person or a spreadsheet wrote them.
        """
        images = self.record.images
        keys = list(dict.fromkeys(typed_paths))
        if all(key in images.index_by_path for key in keys):
            return {key: images.index_by_path[key] for key in keys}
        self._check_batch_prefixes(keys)
        matches = match_paths(images.paths, keys)
        suspect_keys = set(find_suspect_keys(images.paths, matches, self.image_root))
        return {key: index for index, key in matches.items() if key not in suspect_keys}

    def identify_images(self, stamps: dict[str, Stamp]) -> dict[str, ImageAnnotation]:
        """Return typed path -> the image that it meant when its row was exported, with an empty name.

        Args:
            stamps: Typed path -> the stamp of its row.

        Raises:
            InputError: If a path is no image of the run.
        """
        images = {}
        for path, stamp in stamps.items():
            earlier_hash = self.record.earlier_hashes.get(stamp.images_tag, {}).get(path)
            if earlier_hash is not None:
                images[path] = ImageAnnotation(path, earlier_hash, "")
        indices = self.match_images(path for path in stamps if path not in images)
        images |= {path: self.record.images.annotate(index) for path, index in indices.items()}
        unknown_paths = stamps.keys() - images.keys()
        if unknown_paths:
            raise InputError(f"{min(unknown_paths)} is not among the unlabeled ones. Fix or remove its row.")
        return images

    def list_events_since(self, revision: str) -> list[AnnotationEvent]:
        """Return the events in effect that a file exported at a revision could not show.

        Args:
            revision: A revision. If the log does not have it, every event is returned.
        """
        earlier_log = self.log.truncate(revision)
        transaction_count = len(earlier_log.transactions) if earlier_log else 0
        return [event for event in self.log.active_events if event.transaction_number > transaction_count]

    def list_renames_since(self, revision: str, own_origins: Collection[str]) -> list[AnnotationEvent]:
        """Return the renames that the author of a file did not know of.

        Args:
            revision: The revision that the file was exported at; "" if it has none, and uses today's names.
            own_origins: The origins of the file's own events.
        """
        events = self.list_events_since(revision) if revision else []
        return [event for event in events if event.kind == EventKind.RENAME and event.origin not in own_origins]

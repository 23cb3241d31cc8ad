"""A model and an annotation log, and all that follows from the two: predictions, clusters, questions and notes."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING

from ..io.names import normalize_class_name
from ..io.predictions import Prediction, create_predictions
from ..review.snapshot import ClusterSummary, DatasetIssue, NameChange
from .annotations.context import AnnotationContext
from .annotations.log import AnnotationLog
from .annotations.replay import ResolvedAnnotations, replay_log
from .annotations.stamps import format_stamp
from .directory import GROUPS_FILE, ISSUES_FILE, PREDICTIONS_FILE, QUESTIONS_FILE, SPOT_CHECKS_FILE
from .issues import list_open_issues
from .record import MovedPrediction, RunRecord
from .sample_annotations import SampleAnnotations
from .tables import TableRows, format_clusters, format_issues, format_predictions, format_questions

if TYPE_CHECKING:
    from .models.base import Model, RunPosterior

MIN_QUERY_COUNT = 20  # in questions.csv; a run with more classes gets one query for each class


class PosteriorCache:
    """Holds a model's last posterior, so that renames and spot checks, which add no evidence, cost nothing.

    Args:
        model: A model that accepts annotations.
        hashes: The content hash of each image of the run.
    """

    def __init__(self, model: "Model", hashes: Sequence[str]):
        self.model = model
        self.hashes = hashes
        self._entry: tuple[SampleAnnotations, RunPosterior] | None = None

    def get_posterior(self, evidence: SampleAnnotations) -> "RunPosterior":
        """Return the posterior, which is computed unless the evidence is that of the last call.

        Args:
            evidence: What the model learns from.
        """
        if self._entry is None or self._entry[0] != evidence:
            self._entry = (evidence, self.model.compute_posterior(evidence, self.hashes))
        return self._entry[1]


class RunState:
    """A run at one revision of its log. It is immutable, and computes each part when that is first needed.

    Args:
        model: The fitted model.
        base_record: The record at this or an earlier revision. `changes` are relative to it.
        log: The annotations.
        posterior_cache: The cache of an earlier state with the same model and images.
    """

    def __init__(
        self, model: "Model", base_record: RunRecord, log: AnnotationLog, posterior_cache: PosteriorCache | None = None
    ):
        self.model = model
        self.base_record = base_record
        self.log = log
        self.images = base_record.images
        self._posterior_cache = posterior_cache or PosteriorCache(model, self.images.hashes)

    def advance(self, log: AnnotationLog, base_record: RunRecord | None = None) -> "RunState":
        """Return the state under another log.

        Args:
            log: The annotations.
            base_record: A record of the same images; by default `base_record`.
        """
        base_record = base_record or self.base_record
        if log.revision == self.log.revision and base_record is self.base_record:
            return self
        return RunState(self.model, base_record, log, self._posterior_cache)

    @property
    def stamp(self) -> str:
        """The revision as exported tables and the report carry it."""
        return format_stamp(self.log.revision, self.images.tag)

    @cached_property
    def annotations(self) -> ResolvedAnnotations:
        """The effect of the log."""
        return replay_log(self.log, self.images, self.model.manifest.class_names)

    @cached_property
    def posterior(self) -> "RunPosterior | None":
        """The model's conclusions, or None if it does not learn from annotations."""
        if not self.model.accepts_annotations:
            return None
        return self._posterior_cache.get_posterior(self.annotations.get_evidence())

    @cached_property
    def _base_annotations(self) -> ResolvedAnnotations | None:
        """The annotations that the rows of `base_record` were computed from, or None if those are unknown."""
        base_log = self.log.truncate(self.base_record.revision or "")
        return None if base_log is None else replay_log(base_log, self.images, self.model.manifest.class_names)

    def _list_renames(self, before: ResolvedAnnotations) -> tuple[set[tuple[str, str | None]], dict[str, str]]:
        """Return each class's (earlier name, current name), and earlier name -> one of its current names."""
        current_names = self.annotations.classes.name_by_key
        pairs = {(name, current_names.get(key)) for key, name in before.classes.name_by_key.items()}
        return pairs, {old_name: new_name for old_name, new_name in sorted(pairs, key=str) if new_name}

    def _restore_stored_predictions(self, rows: list[Prediction]) -> None:
        """Keep the stored predictions while the evidence is unchanged, so that a rename or a spot check moves no image.

        An earlier release, or another device, may have computed other predictions from the same evidence.
        """
        before = self._base_annotations
        if before is None or before.get_evidence() != self.annotations.get_evidence():
            return
        renamed, new_names = self._list_renames(before)
        for index, (old_row, row) in enumerate(zip(self.base_record.rows, rows)):
            if old_row != row and index not in before.answers and index not in before.kept_predictions:
                name = row.name if (old_row.name, row.name) in renamed else new_names.get(old_row.name, old_row.name)
                rows[index] = row._replace(name=name, confidence=old_row.confidence)

    @cached_property
    def unanswered_rows(self) -> list[Prediction]:
        """The predictions before the answers replace those of their own images."""
        if self.posterior is None:
            return list(self.base_record.rows)
        classes = self.annotations.classes
        names = list(map(classes.get_name, self.posterior.class_names))
        rows = create_predictions(self.images.paths, self.posterior.cluster_indices, names, self.posterior.confidences)
        self._restore_stored_predictions(rows)
        for index, kept in self.annotations.kept_predictions.items():
            rows[index] = rows[index]._replace(name=classes.get_name(kept.class_key), confidence=kept.confidence)
        return rows

    @cached_property
    def record(self) -> RunRecord:
        """The record at this revision. A person's answer outranks every model."""
        if self.base_record.revision == self.log.revision:
            return self.base_record
        rows = list(self.unanswered_rows)
        for index, answer in self.annotations.answers.items():
            name = self.annotations.classes.get_name(answer.class_key)
            rows[index] = Prediction(rows[index].path, rows[index].cluster, name, 1.0)
        record = replace(self.base_record, rows=rows, revision=self.log.revision, changes=self._find_changes(rows))
        return record.inherit_history(self.base_record)

    def _find_changes(self, rows: Sequence[Prediction]) -> list[MovedPrediction]:
        """Compare with `base_record`, leaving out renames and the images that either revision annotates."""
        after = self.annotations
        before = self._base_annotations or after
        renamed, new_names = self._list_renames(before)
        annotated_indices = {*before.answers, *before.kept_predictions, *after.answers, *after.kept_predictions}
        return [
            MovedPrediction(index, new_names.get(old_row.name, old_row.name), old_row.confidence)
            for index, (old_row, row) in enumerate(zip(self.base_record.rows, rows))
            if (old_row.name, row.name) not in renamed
            and new_names.get(old_row.name, old_row.name) != row.name
            and index not in annotated_indices
        ]

    @property
    def rows(self) -> Sequence[Prediction]:
        """The prediction for each image."""
        return self.record.rows

    @property
    def changes(self) -> list[NameChange]:
        """The images whose names the last transaction changed without annotating them."""
        return [NameChange(index, old_name, self.rows[index].name) for index, old_name, _ in self.record.changes]

    @cached_property
    def context(self) -> AnnotationContext:
        """What edits and imports are compared with."""
        manifest = self.model.manifest
        image_root = self.record.batches[0].source
        return AnnotationContext(self.record, self.log, manifest.class_names, manifest.known_names, image_root)

    @cached_property
    def class_names(self) -> list[str]:
        """The current names that an answer is likely to have: the model's, then those of held-out answers."""
        classes = self.annotations.classes
        model_keys = self.posterior.candidate_names if self.posterior else self.model.manifest.class_names
        answered_keys = dict.fromkeys(answer.class_key for answer in self.annotations.answers.values())
        return list(dict.fromkeys(classes.get_name(key) for key in [*model_keys, *answered_keys] if key))

    @cached_property
    def cluster_summaries(self) -> list[ClusterSummary]:
        """The rows of groups.csv."""
        suggestions = self.posterior.suggestions if self.posterior else {}
        return [
            ClusterSummary(
                cluster=cluster,
                name=self.context.cluster_names[cluster],
                size=len(indices),
                confidence=self.context.compute_cluster_confidence(cluster),
                suggestions=suggestions.get(cluster, []),
            )
            for cluster, indices in self.context.cluster_members.items()
        ]

    @cached_property
    def estimate(self) -> float:
        """The mean confidence: the model's own, unverified estimate of the share of names that are right."""
        return sum(row.confidence for row in self.rows) / len(self.rows)

    @cached_property
    def typo_notes(self) -> list[str]:
        """A note for each new name among the answers that is close to a listed one."""
        classes = self.annotations.classes
        listed_names = {normalize_class_name(name): name for name in map(classes.get_name, classes.listed_keys)}
        new_keys = {answer.class_key for answer in self.annotations.answers.values()} - classes.listed_keys - {""}
        return [
            f"{name!r} is taken as a new name. Did you mean {listed_names[close_name]!r}?"
            for name in sorted(set(map(classes.get_name, new_keys)) - set(listed_names.values()))
            for close_name in get_close_matches(normalize_class_name(name), listed_names, n=1, cutoff=0.8)
        ]

    def _list_held_out_notes(self) -> list[str]:
        """Return a note for each new name that only spot checks have, and that the model therefore cannot give."""
        if self.posterior is None:
            return []
        model_names = set(map(self.annotations.classes.get_name, self.posterior.candidate_names))
        answered_names = map(self.annotations.get_answered_name, self.annotations.list_spot_checks())
        return [
            f"Only spot checks have the name {name!r}, and the model does not learn from those. "
            "Give that name to one more image, and the model will look for the others."
            for name in dict.fromkeys(answered_names)
            if name and name not in model_names
        ]

    @property
    def notes(self) -> list[str]:
        """What a user should know before trusting the result."""
        notes = [*self.record.notes, *(self.posterior.notes if self.posterior else []), *self.typo_notes]
        notes += self._list_held_out_notes()
        absent_count = len(self.annotations.absent_images)
        if absent_count:
            notes.append(f"{absent_count:,} answered image(s) are gone or have changed. Their answers are kept.")
        if self.annotations.answers and not self.model.accepts_annotations and not self.record.history:
            notes.append("An earlier release made this run. For answers to affect other images, add --overwrite.")
        return notes

    def select_queries(self, query_count: int) -> list[int]:
        """Return the sample indices that are most useful to answer, best first.

        Args:
            query_count: The maximum number.
        """
        if self.posterior is None:
            return []
        # The model does not know of spot checks, or of answers that are no evidence.
        excluded_indices = {*self.annotations.answers, *self.annotations.spot_check_round.predicted_keys}
        requested_count = query_count
        while True:
            candidates = self.posterior.select_queries(requested_count)
            queries = [index for index in candidates if index not in excluded_indices]
            if len(queries) >= query_count or len(candidates) < requested_count:
                return queries[:query_count]
            requested_count *= 2

    @cached_property
    def queries(self) -> list[int]:
        """The sample indices of questions.csv."""
        return self.select_queries(max(len(self.class_names), MIN_QUERY_COUNT))

    @property
    def pending_spot_checks(self) -> list[int]:
        """The sample indices of the spot checks that are drawn and not answered, in order."""
        return [index for index in self.annotations.list_spot_checks() if index not in self.annotations.answers]

    @cached_property
    def issues(self) -> list[DatasetIssue]:
        """The rows of issues.csv: the findings of an audit that no answer resolves."""
        return list_open_issues(self.context)

    def format_tables(self) -> dict[str, TableRows]:
        """Return file name -> rows, for each CSV file that the run has."""
        tables = {
            PREDICTIONS_FILE: format_predictions(self.rows, self.stamp),
            GROUPS_FILE: format_clusters(self.context, self.cluster_summaries, self.stamp),
        }
        paths = self.images.paths
        if self.model.accepts_annotations:
            tables[QUESTIONS_FILE] = format_questions([paths[index] for index in self.queries], self.stamp)
        if self.annotations.spot_check_round.number:
            tables[SPOT_CHECKS_FILE] = format_questions([paths[i] for i in self.pending_spot_checks], self.stamp)
        if self.record.issues is not None:
            tables[ISSUES_FILE] = format_issues(self.issues)
        return tables

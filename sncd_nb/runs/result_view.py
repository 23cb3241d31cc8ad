"""The read-only part of `Result`: a run's state as tables and numbers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..io.predictions import Prediction
from .exported_tables import ExportedPredictions
from .issues import ISSUE_COLUMNS
from .manifest import RunManifest
from .repository import RunRepository
from .spot_checks import measure_accuracy
from .state import RunState
from .summaries import CLASS_COLUMNS, create_confusion_table, create_dataframe, summarize_classes
from .tables import CLUSTER_COLUMNS

if TYPE_CHECKING:
    from pandas import DataFrame

    from .models.base import Model


class ResultView:
    """What a run holds. Reading it changes nothing.

    Args:
        repository: The run's state and storage.
    """

    def __init__(self, repository: RunRepository):
        self._repository = repository
        self._exported_predictions = ExportedPredictions()

    @property
    def state(self) -> RunState:
        """The run as this result last read or changed it."""
        return self._repository.state

    @property
    def run_directory(self) -> Path | None:
        """Where the run is stored, or None if it is only in memory."""
        return self._repository.run_directory

    @property
    def model(self) -> "Model":
        """The fitted model, without the answers."""
        return self.state.model

    @property
    def manifest(self) -> RunManifest:
        """The content of run.json."""
        return self.model.manifest

    @property
    def revision(self) -> str:
        """The revision that the run's tables carry. It changes with every answer, undo and added batch."""
        return self.state.stamp

    def _get_current_names(self, keys: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(self.state.annotations.classes.get_name, keys)))

    @property
    def known(self) -> list[str]:
        """The current names of the labeled classes."""
        return self._get_current_names(self.manifest.known_names)

    @property
    def names(self) -> list[str]:
        """The current names of the novel classes that were listed."""
        return self._get_current_names(self.manifest.novel_names)

    @property
    def rows(self) -> list[Prediction]:
        """`predictions` as named tuples, which need no pandas."""
        return list(self.state.rows)

    @property
    def predictions(self) -> "DataFrame":
        """A row for each unlabeled image: path, cluster, name, confidence. A name that you edit in it is an answer."""
        return self._exported_predictions.get_table(self.state)

    @property
    def groups(self) -> "DataFrame":
        """A row for each cluster: cluster, name, size, confidence, suggestions."""
        rows = [
            (summary.cluster, summary.name, summary.size, summary.confidence, "|".join(summary.suggestions))
            for summary in self.state.cluster_summaries
        ]
        return create_dataframe(rows, CLUSTER_COLUMNS)

    @property
    def classes(self) -> "DataFrame":
        """A row for each class: name, size, answered, estimate (mean confidence), checked, checked_correct."""
        return create_dataframe(summarize_classes(self.state), CLASS_COLUMNS)

    @property
    def confusion(self) -> "DataFrame":
        """The answered spot checks, counted by answer (rows) and recorded prediction (columns)."""
        return create_confusion_table(self.state)

    @property
    def corrections(self) -> dict[str, str]:
        """Path -> name, for every image that a person has answered."""
        rows = self.state.rows
        return {rows[index].path: rows[index].name for index in sorted(self.state.annotations.answers)}

    @property
    def changes(self) -> "DataFrame":
        """The other images whose name the last transaction changed: path, old_name, new_name."""
        paths = self.state.images.paths
        rows = [(paths[change.sample_index], change.old_name, change.new_name) for change in self.state.changes]
        return create_dataframe(rows, ["path", "old_name", "new_name"])

    @property
    def issues(self) -> "DataFrame":
        """The findings of an audit that no answer resolves, worst first: path, issue, label, suggestion, score."""
        rows = [(item.path, item.issue.value, item.label, item.suggestion, item.score) for item in self.state.issues]
        return create_dataframe(rows, ISSUE_COLUMNS)

    @property
    def estimate(self) -> float:
        """The model's own estimate of the share of names that are right. `accuracy_interval` verifies it."""
        return self.state.estimate

    @property
    def accuracy_interval(self) -> tuple[float, float] | None:
        """The 95% interval (low, high) for the share of names that are right; None without answered spot checks."""
        return measure_accuracy(self.state)

    @property
    def skipped(self) -> dict[str, str]:
        """Path -> why the file could not be read."""
        return dict(self.state.record.skipped)

    @property
    def notes(self) -> list[str]:
        """What you should know before trusting the result."""
        return self.state.notes

    @property
    def history(self) -> list[dict[str, float]]:
        """The paper recipe's losses, a row for each epoch."""
        return list(self.state.record.history)

    def __repr__(self) -> str:
        state = self.state
        unnamed_count = sum(not row.name for row in state.rows)
        return (
            f"Result({len(state.rows):,} images in {len(state.context.cluster_members):,} clusters, {unnamed_count:,} "
            f"without a name, {len(state.annotations.answers):,} answered, {len(self.skipped)} skipped)"
        )

"""The methods of `Result` that append to the annotation log."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..base.errors import InputError
from ..review.snapshot import EditAction, ReviewEdit, ReviewSnapshot
from . import actions
from .annotations.edits import create_cluster_events, create_rename_event, parse_name
from .annotations.imports import create_file_source, import_answers, is_file_argument
from .annotations.log import AnnotationEvent
from .annotations.table_import import ImportSource
from .repository import PendingChange
from .result_view import ResultView
from .snapshots import create_snapshot
from .spot_checks import draw_spot_checks
from .state import RunState
from .summaries import create_dataframe
from .tables import QUESTION_COLUMNS

if TYPE_CHECKING:
    from pandas import DataFrame


DEFAULT_SPOT_CHECK_COUNT = 40


def _check_count(count: Any) -> int:
    if not hasattr(count, "__index__") or count < 0:
        raise InputError(f"n must be an integer >= 0, got {count!r}.")
    return int(count)


class ResultEditor(ResultView):
    """Takes a person's answers, from Python and from the review page. Each call is one stored transaction."""

    def _require_learning(self) -> None:
        if self.model.accepts_annotations:
            return
        if self.history:
            raise InputError("Only the frozen recipe learns from answers.")
        raise InputError(
            "This run was made by a release that did not keep its features. "
            "Run its `discover` again with --overwrite, which keeps its corrections."
        )

    @contextmanager
    def _transact(self) -> Iterator[PendingChange]:
        with self._repository.transact(self._exported_predictions.import_edits(self.state)) as change:
            yield change
        self._exported_predictions.discard_table()

    def _commit(self, create_events: Callable[[RunState], list[AnnotationEvent]]) -> Self:
        self._require_learning()
        with self._transact() as change:
            change.append(create_events)
        return self

    def _refresh(self) -> RunState:
        """Return the state with the edits of `predictions`, of the run's tables and of other processes."""
        if self._exported_predictions.has_edits():
            with self._transact():
                pass
        return self._repository.refresh()

    def _create_question_table(self, sample_indices: Sequence[int]) -> "DataFrame":
        return create_dataframe([(self.state.images.paths[index], "") for index in sample_indices], QUESTION_COLUMNS)

    def questions(self, n: int | None = None) -> "DataFrame":
        """Return the images that are most useful to answer, best first.

        Args:
            n: The maximum number; by default as many as questions.csv has.

        Returns:
            A table with `path` and an empty `name`, to fill in and give to `answer`.
        """
        self._require_learning()
        return self._create_question_table(
            self.state.queries if n is None else self.state.select_queries(_check_count(n))
        )

    def spot_check(self, n: int = DEFAULT_SPOT_CHECK_COUNT) -> "DataFrame":
        """Draw a uniform random sample of the unanswered images, and record their predictions.

        Answer them in order, and `accuracy_interval` measures the run. Until then, the same images are returned.

        Args:
            n: The maximum number.

        Returns:
            A table with `path` and an empty `name`, to fill in and give to `answer`.
        """
        check_count = _check_count(n)
        self._commit(lambda state: draw_spot_checks(state, check_count))
        return self._create_question_table(self.state.pending_spot_checks[:check_count])

    def answer(self, answers: Any = None, groups: Mapping[int, str | None] | None = None) -> Self:
        """Learn from answers, in one transaction. A name may be listed, known or new; None is "none of these".

        Args:
            answers: `{path: name}`, a table or a file; or a list of these, of which later ones win.
            groups: Cluster -> a name for all of its images.

        Returns:
            This result, updated.
        """
        self._require_learning()
        # Cluster numbers refer to what the caller has seen, whatever another process has stored since.
        cluster_names = {cluster: parse_name(name, "groups") for cluster, name in (groups or {}).items()}
        cluster_events = create_cluster_events(self.state.context, cluster_names) if cluster_names else []
        sources = answers if isinstance(answers, list | tuple) else [answers]
        sources = [self._exported_predictions.add_revision(source) for source in sources]

        def create_events(state: RunState) -> list[AnnotationEvent]:
            events = list(cluster_events)
            for source in sources:
                if is_file_argument(source):
                    path = Path(source).expanduser()
                    file_source = create_file_source(path, self.run_directory, is_automatic=False)
                    events += import_answers(state.context.append(events), path, file_source)
                elif source is not None:
                    events += import_answers(state.context.append(events), source, ImportSource())
            return events

        earlier_notes = self.state.typo_notes
        self._commit(create_events)
        for note in self.state.typo_notes:
            if note not in earlier_notes:
                warnings.warn(note, stacklevel=2)
        return self

    def rename(self, old_name: str, new_name: str) -> Self:
        """Rename a class. Exactly its images get exactly the new name; none counts as answered, and none moves.

        Args:
            old_name: The class.
            new_name: Its new name. If another class has it, the two are merged.

        Returns:
            This result, updated.
        """
        return self._commit(lambda state: [create_rename_event(state.context, old_name, new_name)])

    def revert_changes(self) -> Self:
        """Give the images in `changes` their old names back, and keep the answers that moved them.

        Returns:
            This result, updated.
        """
        revision = self.revision
        return self._commit(lambda state: actions.revert_changes(state, revision))

    def undo(self) -> Self:
        """Take back the last transaction, whole. Edits that are only typed into a table stay.

        Returns:
            This result, updated.
        """
        self._require_learning()
        with self._transact() as change:
            state = change.state if change.state.log.can_undo else change.include_table_edits()
            if state.log.can_undo:
                change.state = state.advance(state.log.undo())
            else:
                warnings.warn("There is nothing to undo.", stacklevel=2)
        return self

    def redo(self) -> Self:
        """Restore the transaction that `undo` took back last.

        Returns:
            This result, updated.
        """
        self._require_learning()
        with self._transact() as change:
            if change.state.log.can_redo:
                change.state = change.state.advance(change.state.log.redo())
            else:
                warnings.warn("There is nothing to redo.", stacklevel=2)
        return self

    def get_snapshot(self) -> ReviewSnapshot:
        """Return what the review page shows now."""
        return create_snapshot(self._refresh(), self.run_directory)

    def apply_edit(self, edit: ReviewEdit) -> ReviewSnapshot:
        """Store an edit from the review page, and return the new snapshot.

        Args:
            edit: One action, which becomes one transaction.
        """
        if edit.action == EditAction.UNDO:
            self.undo()
        elif edit.action == EditAction.REDO:
            self.redo()
        else:
            self._commit(lambda state: actions.create_edit_events(state, edit))
        return create_snapshot(self.state, self.run_directory)

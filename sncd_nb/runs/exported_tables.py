"""The DataFrames that `Result.predictions` has returned, so that edits to them are a diff against their revision."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..base.errors import InputError
from ..io.predictions import Prediction
from .annotations.imports import import_answers
from .annotations.log import AnnotationEvent
from .annotations.stamps import REVISION_COLUMN, format_row_stamp
from .annotations.table_import import ImportSource
from .state import RunState
from .summaries import create_dataframe

if TYPE_CHECKING:
    from pandas import DataFrame

_MAX_REMEMBERED_REVISIONS = 5


class ExportedPredictions:
    """Creates the predictions table, which keeps the released columns and carries its revision in `attrs`."""

    def __init__(self) -> None:
        self._table: DataFrame | None = None
        self._table_stamp = ""
        self._rows_by_stamp: dict[str, Sequence[Prediction]] = {}

    def get_table(self, state: RunState) -> "DataFrame":
        """Return the same table until the run changes, so that edits to it accumulate.

        Args:
            state: The run.
        """
        if self._table is None or (self._table_stamp != state.stamp and not self.has_edits()):
            self._table = create_dataframe(state.rows, Prediction._fields)
            self._table.attrs[REVISION_COLUMN] = state.stamp
            self._table_stamp = state.stamp
            remembered = list(self._rows_by_stamp.items())[1 - _MAX_REMEMBERED_REVISIONS :]
            self._rows_by_stamp = dict(remembered) | {state.stamp: state.rows}
        return self._table

    def has_edits(self) -> bool:
        """Return whether the names in the current table are no longer those that it was created with."""
        if self._table is None or not {"path", "name"} <= set(self._table.columns):
            return False
        return self._table["name"].tolist() != [row.name for row in self._rows_by_stamp[self._table_stamp]]

    def _stamp_rows(self, table: "DataFrame", stamp: str) -> "DataFrame":
        stamps = {row.path: format_row_stamp(stamp, row.path, row.name) for row in self._rows_by_stamp[stamp]}
        return table.assign(**{REVISION_COLUMN: [stamps.get(path, "") for path in table["path"]]})

    def import_edits(self, state: RunState) -> list[AnnotationEvent]:
        """Return the events for the names that were edited in the current table.

        Args:
            state: The run.
        """
        if self._table is None or not self.has_edits():
            return []
        try:
            return import_answers(state.context, self._stamp_rows(self._table, self._table_stamp), ImportSource())
        except InputError as error:
            raise InputError(f"result.predictions has an edit that cannot be stored: {error}") from None

    def discard_table(self) -> None:
        """Forget the current table, after its edits are stored."""
        self._table = None

    def add_revision(self, answers: Any) -> Any:
        """Return an argument of `Result.answer`, with a `revision` column if it is a whole exported table.

        Args:
            answers: Any source of answers. The current table gives None, since every transaction stores its edits.
        """
        if self._table is not None and answers is self._table:
            return None
        stamp = getattr(answers, "attrs", {}).get(REVISION_COLUMN)
        is_predictions_table = set(Prediction._fields) <= set(getattr(answers, "columns", ()))
        if is_predictions_table and stamp in self._rows_by_stamp and len(answers) == len(self._rows_by_stamp[stamp]):
            return self._stamp_rows(answers, stamp)
        return answers

"""Keeps a run's state in step with its directory, which other processes and spreadsheets may change at any time."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.errors import InputError
from ..base.files import lock_directory, read_json, write_atomically, write_json
from .annotations.log import AnnotationEvent, AnnotationLog
from .directory import CURVES_FILE, MANIFEST_FILE, METRICS_FILE, holds_run, write_manifest
from .manifest import FORMAT_KEY, FORMAT_VERSION
from .record import RunRecord
from .state import RunState
from .store import RunStore

if TYPE_CHECKING:
    from .models.base import Model

LOCK_TIMEOUT_SECONDS = 10

ModelLoader = Callable[[Path, RunRecord], "Model"]
"""Reads the model of a run directory, given its record."""


class RunRepository:
    """The current state of one run, and the only way to change it.

    A transaction is committed by the atomic write of answers.json. Every other file is derived from the log, so after
    a kill at any point the next reader computes what is missing.

    Args:
        state: The run as it is now.
        run_directory: Where it is stored, or None if it is only in memory.
        load_model: Reads the model again after another process has added images.
    """

    def __init__(self, state: RunState, run_directory: Path | None, load_model: ModelLoader):
        self.state = state
        self.store = RunStore(run_directory.absolute()) if run_directory else None
        self._load_model = load_model
        self._signature: list[Any] | None = None

    @classmethod
    def open(cls, run_directory: Path, load_model: ModelLoader) -> "RunRepository":
        """Read a finished run. Nothing is written.

        Args:
            run_directory: The run directory.
            load_model: Reads its model.
        """
        store = RunStore(run_directory.absolute())
        signature = store.get_signature()
        context = store.read_context(is_strict=False)
        state = RunState(load_model(store.directory, context.record), context.record, context.log)
        repository = cls(state, run_directory, load_model)
        repository.store = store
        repository._signature = signature
        return repository

    def copy(self, state: RunState, run_directory: Path | None = None) -> "RunRepository":
        """Return a repository for a copy of this run.

        Args:
            state: The copy's state.
            run_directory: Its directory; by default this run's.
        """
        return RunRepository(state, run_directory or self.run_directory, self._load_model)

    @property
    def run_directory(self) -> Path | None:
        """The absolute path of the run directory, if there is one."""
        return self.store.directory if self.store else None

    def _read_state(self, store: RunStore, log: AnnotationLog) -> RunState:
        record = store.read_record()
        if record.images.tag == self.state.images.tag:
            return self.state.advance(log, record)
        return RunState(self._load_model(store.directory, record), record, log)

    def refresh(self) -> RunState:
        """Return the state with what other processes have stored and spreadsheets have saved. Nothing is written."""
        if self.store is not None:
            signature = self.store.get_signature()
            if signature != self._signature and holds_run(self.store.directory, self.state.model.manifest):
                self.state = self._read_state(self.store, self.store.read_context(is_strict=False).log)
                self._signature = signature
        return self.state

    @contextmanager
    def _lock(self, store: RunStore) -> Iterator[None]:
        if not store.directory.is_dir():
            raise InputError(f"The change was not stored: {store.directory} is gone. Open the run where it is now.")
        with lock_directory(store.directory, LOCK_TIMEOUT_SECONDS):
            if not holds_run(store.directory, self.state.model.manifest):
                raise InputError(
                    f"The change was not stored: another run has replaced the one in {store.directory}. That run has "
                    "the earlier answers. Open it again, and repeat the change."
                )
            self._signature = None
            yield

    @contextmanager
    def transact(self, unsaved_events: list[AnnotationEvent]) -> Iterator["PendingChange"]:
        """Lock the run and read its latest state. What the block leaves in the change is stored, unless it raises.

        Args:
            unsaved_events: Edits that were made to a table in memory. They are stored with those of the run's files.

        Yields:
            The change, whose `state` the block replaces.
        """
        store = self.store
        with self._lock(store) if store else nullcontext():
            stored_state = self._read_state(store, store.read_log()) if store else self.state
            table_events = []
            if store:
                context = store.create_context(stored_state.base_record, stored_state.log)
                table_events = store.import_edited_tables(context, is_strict=True)
            change = PendingChange(stored_state, [*table_events, *unsaved_events])
            yield change
            change.include_table_edits()
            if store is None:
                self.state = change.state.advance(change.state.log, change.state.record)
            elif change.is_rewrite_requested or change.state.log.revision != change.state.base_record.revision:
                self._store_change(store, stored_state, change.state)
            else:
                self.state = stored_state

    def _store_change(self, store: RunStore, stored_state: RunState, state: RunState) -> None:
        from .models.loading import save_model

        record = state.record  # computed first: a transaction that the model cannot process is not stored
        is_extended = state.images.tag != stored_state.images.tag
        if is_extended or read_json(store.directory / MANIFEST_FILE)[FORMAT_KEY] != FORMAT_VERSION:
            write_manifest(store.directory, state.model.manifest)
        stored_digests = stored_state.base_record.table_digests
        store.write_log(state.log)
        if is_extended:
            # The extended model also serves the earlier images, so the batch is committed by the write of result.json.
            save_model(store.directory, state.model)
            store.write_record(record, store.directory)
        self.state = state.advance(state.log, record)
        record = replace(
            record, table_digests=store.write_tables(state.format_tables(), stored_digests, store.directory)
        )
        try:
            store.write_record(record, store.directory)
        except InputError as error:
            warnings.warn(f"Your answers are saved, but a derived file is out of date. {error}", stacklevel=1)
        self.state = state.advance(state.log, record)


class PendingChange:
    """A transaction in progress.

    Args:
        state: The stored state.
        table_events: The edits that were found in tables.

    Attributes:
        state: The state to store.
        is_rewrite_requested: Whether to write the derived files although nothing has changed.
    """

    def __init__(self, state: RunState, table_events: list[AnnotationEvent]):
        self.state = state
        self.is_rewrite_requested = False
        self._table_events = table_events

    def include_table_edits(self) -> RunState:
        """Append the edits of the tables as a transaction of their own, unless that is done, and return the state."""
        self.state = self.state.advance(self.state.log.append(self._table_events, is_automatic=True))
        self._table_events = []
        return self.state

    def append(self, create_events: Callable[[RunState], list[AnnotationEvent]]) -> None:
        """Append one transaction after the edits of the tables.

        Args:
            create_events: Maps the state to the transaction's events.
        """
        state = self.include_table_edits()
        self.state = state.advance(state.log.append(create_events(state)))


def write_run(state: RunState, staging_directory: Path, metrics: Mapping[str, Any] | None) -> RunState:
    """Write every file of a run but the report. The answers that its directory already holds are kept, and apply.

    Args:
        state: The run.
        staging_directory: What `stage_run` yields.
        metrics: The content of metrics.json, if the truth was given.

    Returns:
        The state that was written.
    """
    from .models.loading import save_model

    store = RunStore(staging_directory.parent)
    replaced = store.read_replaced_context(state.images)
    log = replaced.log.merge(state.log)
    if log.revision != state.log.revision:
        state = state.advance(log, replace(state.record, revision=None))
    record = state.record
    if replaced.record.rows:
        record = record.inherit_history(replaced.record)
    save_model(staging_directory, state.model)
    write_manifest(staging_directory, state.model.manifest)
    if metrics is not None:
        write_json(staging_directory / METRICS_FILE, metrics)
    if record.history:
        from ..base.plots import plot_history

        with write_atomically(staging_directory / CURVES_FILE) as temporary_path:
            plot_history(list(record.history)).savefig(temporary_path)
    store.write_log(log)
    digests = store.write_tables(state.format_tables(), replaced.record.table_digests, staging_directory)
    record = replace(record, table_digests=digests)
    store.write_record(record, staging_directory)
    return state.advance(log, record)

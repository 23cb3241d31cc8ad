"""Reads `--corrections` before a run is fitted, so that a bad file costs no time."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...base.errors import InputError
from ...io.images import ImageSet
from ..directory import is_run_directory
from ..record import RunRecord
from ..store import RunStore
from ..tables import TABLE_FILES
from .context import AnnotationContext
from .image_index import ImageIndex
from .imports import create_file_source, import_answers, is_file_argument, is_predictions_table, read_answer_table
from .log import INITIAL_REVISION, AnnotationEvent, AnnotationLog
from .table_import import ImportSource, read_stamps

Corrections = Sequence[AnnotationEvent]

_ARGUMENT_SOURCE = ImportSource("the corrections argument", is_automatic=True)


def _check_copied_predictions(context: AnnotationContext, path: Path, events: Corrections) -> None:
    """A copy of predictions.csv shows which names were typed into it, but not which were answered before."""
    table = read_answer_table(path)
    if not is_predictions_table(table, len(context.record.images), is_file=True):
        return
    origin_prefix = f"table:{path.name}:"
    if not events and not any(event.origin.startswith(origin_prefix) for event in context.log.events):
        raise InputError(
            f"Cannot tell which rows of {path} you corrected: no name in it has been changed. "
            "Keep it in its run directory, or give the columns path,name of the corrected rows alone."
        )
    revisions = {stamp.revision or INITIAL_REVISION for stamp in read_stamps(table)}
    if any(context.log.truncate(revision) is None for revision in revisions):
        warnings.warn(
            f"Only the names that were changed in {path} are taken. For the earlier answers of its run, give the "
            "predictions.csv in that run's directory.",
            stacklevel=1,
        )


def _read_file(context: AnnotationContext, path: Path, run_directory: Path | None) -> list[AnnotationEvent]:
    """A file inside another run's directory brings all of that run's answers."""
    source = create_file_source(path, run_directory, is_automatic=True)
    if not is_run_directory(path.parent):
        events = import_answers(context, path, source)
        _check_copied_predictions(context, path, events)
        return events
    source_log = RunStore(path.parent).read_context(is_strict=True).log
    events = source_log.export_events(context.log) if source.location else []
    if path.name not in TABLE_FILES or not path.exists():
        return events + import_answers(context.append(events), path, source)
    if not source_log.transactions:
        raise InputError(f"No name in {path} has been changed. Edit its name column and save it as CSV.")
    return events


def read_corrections(
    corrections: Any, run_directory: Path | None, images: ImageSet, class_names: Sequence[str]
) -> Corrections:
    """Return the events for the corrections that the run directory has not imported yet.

    Repeating a command with the same corrections therefore undoes nothing that was answered in between.

    Args:
        corrections: None, a file, a table or `{path: name}`; or a list of these, of which later ones win.
        run_directory: The run's directory, which may hold an earlier run or nothing.
        images: The unlabeled images, with their hashes.
        class_names: The known and novel class names.
    """
    if corrections is None:
        return []
    paths = [*images.ids, *images.skipped]
    record = RunRecord(ImageIndex(paths, [*(images.hashes or []), *[""] * len(images.skipped)]))
    log = AnnotationLog()
    if run_directory:
        previous_context = RunStore(run_directory).read_replaced_context(record.images)
        log = previous_context.log
        stored_images = previous_context.record.images
        first_images = set(zip(stored_images.paths[: len(paths)], stored_images.hashes))
        if first_images == set(zip(paths, record.images.hashes)):  # the corrections may name images added since
            record = previous_context.record
        else:
            record = replace(record, earlier_hashes=record.inherit_history(previous_context.record).earlier_hashes)
    context = AnnotationContext(record, log, class_names, image_root=images.root)
    events: list[AnnotationEvent] = []
    for answers in corrections if isinstance(corrections, list | tuple) else [corrections]:
        if is_file_argument(answers):
            events += _read_file(context.append(events), Path(answers).expanduser(), run_directory)
        else:
            events += import_answers(context.append(events), answers, _ARGUMENT_SOURCE)
    return events

"""The labels that an export copies, from a run or from a table of predictions. No model loads."""

import warnings
from dataclasses import replace
from pathlib import Path

from ..io.predictions import read_predictions
from .annotations.context import AnnotationContext
from .annotations.stamps import format_row_stamp, format_stamp
from .directory import ISSUES_FILE, PREDICTIONS_FILE, is_run_directory
from .export import ExportRow
from .issues import list_open_issues
from .store import RunStore


def create_export_rows(context: AnnotationContext) -> list[ExportRow]:
    """Return a run's predictions as last computed, with every answer and rename since.

    Args:
        context: The run.
    """
    record = context.record
    annotations = context.annotations
    stored_log = context.log.truncate(record.revision or "")
    stored_classes = replace(context, log=stored_log).annotations.classes if stored_log else annotations.classes
    current_names = {name: annotations.classes.get_name(key) for key, name in stored_classes.name_by_key.items()}
    stamp = format_stamp(context.log.revision, record.images.tag)
    open_count = len(list_open_issues(context))
    if open_count:
        warnings.warn(
            f"{open_count:,} issue(s) in {ISSUES_FILE} are unresolved. Those images keep their given labels.",
            stacklevel=1,
        )
    rows = []
    for index, (row, content_hash) in enumerate(zip(record.rows, record.images.hashes)):
        answered_name = annotations.get_answered_name(index)
        is_answered = answered_name is not None
        name = current_names.get(row.name, row.name) if answered_name is None else answered_name
        confidence = 1.0 if is_answered else row.confidence
        row_stamp = format_row_stamp(stamp, row.path, name)
        exported = ExportRow(row.path, row.cluster, name, confidence, is_answered, content_hash, row_stamp)
        rows.append(exported if record.issues is None else replace(exported, is_given=not is_answered))
    return rows


def read_export_rows(predictions_file: Path) -> list[ExportRow]:
    """Read the rows that `sncd export` copies.

    Args:
        predictions_file: A run's own predictions.csv, which stands for the run and all its answers; or any other
            table of predictions, which is taken as it is.
    """
    if predictions_file.name == PREDICTIONS_FILE and is_run_directory(predictions_file.parent):
        return create_export_rows(RunStore(predictions_file.parent).read_context(is_strict=True))
    return [ExportRow(*row, annotated=False) for row in read_predictions(predictions_file)]

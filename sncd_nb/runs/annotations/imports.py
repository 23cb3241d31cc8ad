"""Recognizes what kind of file, table or mapping holds a person's answers, and imports it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...base.errors import InputError
from ...base.files import compute_fingerprint
from ...io.tables import NAME_TITLES, PATH_TITLES, Table, read_table
from ..issues import import_issues
from .context import AnnotationContext
from .log import AnnotationEvent
from .report_import import EDIT_COLUMN, import_report_edits
from .stamps import REVISION_COLUMN
from .table_import import (
    ImportSource,
    import_answer_table,
    import_clusters,
    import_labels,
    import_predictions,
    read_stamps,
)


def is_file_argument(answers: Any) -> bool:
    """Return whether answers are given as the path of a file.

    Args:
        answers: Any source of answers.
    """
    return isinstance(answers, str | os.PathLike)


def read_answer_table(source: Any) -> Table:
    """Read any table that may hold answers. An export's metadata.csv is read as a table of predictions.

    Args:
        source: A file or a DataFrame.
    """
    table = read_table(source, [PATH_TITLES, NAME_TITLES])
    if {"path", "label", "label source"} <= set(table.titles) and "name" not in table.titles:
        return replace(table, titles=["name" if title == "label" else title for title in table.titles])
    return table


def is_predictions_table(table: Table, image_count: int, is_file: bool) -> bool:
    """Return whether a table holds predictions, of which only the changed ones are answers.

    Args:
        table: Any table.
        image_count: The number of images of the run.
        is_file: False for a DataFrame. Rows that are selected from `Result.predictions` are all answers.
    """
    if not {"path", "name"} <= set(table.titles):
        return False
    if any(stamp.name_checksum for stamp in read_stamps(table)):
        return True
    model_titles = {"cluster", "confidence"} & set(table.titles)
    return (is_file and len(model_titles) == 2) or (len(model_titles) > 0 and len(table.rows) >= image_count)


def create_file_source(path: Path, run_directory: Path | None, is_automatic: bool) -> ImportSource:
    """Describe a file of answers. The log stores no absolute path, only a fingerprint of the directory.

    Args:
        path: The file.
        run_directory: The run that imports it.
        is_automatic: See `ImportSource`.
    """
    directory = path.parent.resolve()
    is_inside_run = run_directory is not None and directory == run_directory.resolve()
    return ImportSource(path.name, is_automatic, "" if is_inside_run else compute_fingerprint(str(directory))[:6])


def _check_images_tags(context: AnnotationContext, table: Table) -> None:
    """Refuse a table of a run with other images: cameras repeat file names, so its paths may match here by chance."""
    record = context.record
    if {stamp.images_tag for stamp in read_stamps(table)} - {"", record.images.tag, *record.earlier_hashes}:
        raise InputError(
            f"{table.source_name} is from a run with other images, so its paths may mean other files here. Import it "
            "into that run. To transfer that run's answers by image content, give its predictions.csv to "
            "`sncd discover --corrections`."
        )


def import_answers(context: AnnotationContext, answers: Any, source: ImportSource) -> list[AnnotationEvent]:
    """Return the events for whatever is new in some answers.

    Args:
        context: The run.
        answers: A file, a DataFrame, a Series or `{path: name}`.
        source: Where they come from.

    Raises:
        InputError: If a path or a name is invalid, or if the table belongs to other images.
    """
    is_file = is_file_argument(answers)
    if not is_file and not hasattr(answers, "columns"):
        return import_labels(context, answers, source)
    table = read_answer_table(answers)
    if not source.is_automatic:
        _check_images_tags(context, table)
    titles = set(table.titles)
    if {"path", "name", REVISION_COLUMN, EDIT_COLUMN} <= titles:
        return import_report_edits(context, table, source)
    if {"path", "issue", "label"} <= titles:
        return import_issues(context, table, source)
    if {"cluster", "name", "size", "confidence"} <= titles and "path" not in titles:
        return import_clusters(context, table, source)
    if is_predictions_table(table, len(context.record.images), is_file):
        return import_predictions(context, table, source)
    if is_file:
        return import_answer_table(context, table, source)
    return import_labels(context, answers, source)

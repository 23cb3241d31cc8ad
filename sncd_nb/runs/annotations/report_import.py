"""Imports the corrections file that report.html downloads: a row for each image of each edit made in the browser."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from ...base.errors import InputError
from ...io.tables import Table
from .context import AnnotationContext
from .edits import apply_renames, create_rename_event, parse_name
from .log import AnnotationEvent, AnnotationLog, EventKind, ImageAnnotation
from .stamps import Stamp
from .table_import import ImportSource, import_labels, is_current_answer, read_stamps, warn_superseded

EDIT_COLUMN = "edit"
_EDIT_ID_PATTERN = re.compile(r"e(\d+)-[0-9a-f]+")
_ORIGIN_PREFIX = "report:"


@dataclass(frozen=True)
class _ReportRow:
    path: str
    name: str
    stamp: Stamp
    renamed_from: str


def _get_edit_id(origin: str) -> str:
    return origin.removeprefix(_ORIGIN_PREFIX).partition(":")[0]


def list_imported_edits(log: AnnotationLog) -> list[str]:
    """Return the id of every edit from report.html that a log has imported, whether or not it is undone.

    Args:
        log: The log.
    """
    origins = (event.origin for event in log.events if event.origin.startswith(_ORIGIN_PREFIX))
    return list(dict.fromkeys(map(_get_edit_id, origins)))


def _group_rows(table: Table) -> dict[str, list[_ReportRow]]:
    """Return edit id -> its rows. The answers that the report already showed have the id ""."""
    rows_by_edit = defaultdict(list)
    columns = map(table.get_column, ["path", "name", EDIT_COLUMN, "renamed from"])
    for row, (path, name, edit_id, renamed_from, stamp) in enumerate(zip(*columns, read_stamps(table))):
        if edit_id and not _EDIT_ID_PATTERN.fullmatch(edit_id):
            raise InputError(f"{table.describe_row(row)} has the edit id {edit_id!r}. Download the file again.")
        rows_by_edit[edit_id].append(_ReportRow(path, name, stamp, renamed_from))
    return rows_by_edit


def _get_edit_time(edit_id: str) -> int:
    return int(edit_id[1:].partition("-")[0])


def _identify_answers(
    context: AnnotationContext, rows: list[_ReportRow], own_origins: Collection[str], source_name: str
) -> dict[ImageAnnotation, bool]:
    """Return each image with its name as the run spells it now -> whether the row withdraws its answer."""
    identities = context.identify_images({row.path: row.stamp for row in rows})
    renames = context.list_renames_since(rows[0].stamp.revision, own_origins)
    return {
        identities[row.path]._replace(name=apply_renames(parse_name(row.name, source_name), renames)): not row.name
        for row in rows
    }


def _create_answer_events(
    context: AnnotationContext, rows: list[_ReportRow], edit_time: int, own_origins: Collection[str], source_name: str
) -> list[AnnotationEvent]:
    later_paths = {
        image.path
        for event in context.list_events_since(rows[0].stamp.revision)
        if event.time > edit_time and event.kind not in (EventKind.SPOT_CHECK, EventKind.NO_EFFECT, EventKind.SPLIT)
        for image in event.images
    }
    images_by_kind = defaultdict(list)
    for image, is_withdrawn in _identify_answers(context, rows, own_origins, source_name).items():
        kind = EventKind.WITHDRAW if is_withdrawn else EventKind.ANSWER
        if image.path in later_paths or (is_withdrawn and _has_foreign_answer(context, image)):
            kind = EventKind.NO_EFFECT
        images_by_kind[kind].append(image)
    return [AnnotationEvent(kind, images) for kind, images in images_by_kind.items()]


def _has_foreign_answer(context: AnnotationContext, image: ImageAnnotation) -> bool:
    """An undo in the browser may withdraw only an answer that came from a report."""
    index = context.record.images.find_image(image)
    answer = None if index is None else context.annotations.answers.get(index)
    return answer is not None and not answer.event.origin.startswith(_ORIGIN_PREFIX)


def _create_rename_event(
    context: AnnotationContext, row: _ReportRow, own_origins: Collection[str], source_name: str
) -> AnnotationEvent:
    old_name = apply_renames(row.renamed_from, context.list_renames_since(row.stamp.revision, own_origins))
    if context.annotations.classes.find_key(old_name):
        return create_rename_event(context, old_name, row.name)
    warnings.warn(f"{source_name} renames {old_name!r}, which is no longer a class. That is skipped.", stacklevel=1)
    return AnnotationEvent(EventKind.NO_EFFECT, old_name=old_name, new_name=row.name)


def _select_new_edits(context: AnnotationContext, edit_ids: Collection[str], source: ImportSource) -> list[str]:
    """Return the edits to apply, oldest first. An undone edit returns only if the same file is given again."""
    new_ids = set(edit_ids) - set(list_imported_edits(context.log))
    if not new_ids and not source.is_automatic:
        origins = {event.origin for event in context.log.events}
        active_ids = {_get_edit_id(event.origin) for event in context.log.active_events}
        new_ids = {edit_id for edit_id in edit_ids if _get_origin(edit_id, source) in origins} - active_ids
    return sorted(new_ids, key=_get_edit_time)


def _get_origin(edit_id: str, source: ImportSource) -> str:
    return f"{_ORIGIN_PREFIX}{edit_id}:{source.name}"


def import_report_edits(context: AnnotationContext, table: Table, source: ImportSource) -> list[AnnotationEvent]:
    """Import the edits that the log does not have. Downloads may be imported repeatedly and in any order.

    Args:
        context: The run.
        table: The download, with the columns path, name, revision, edit and renamed_from.
        source: Where it comes from.
    """
    rows_by_edit = _group_rows(table)
    earlier_rows = rows_by_edit.pop("", [])
    events = []
    if earlier_rows and context.log.truncate(earlier_rows[0].stamp.revision) is None:
        # The report is of another run, so the answers that it showed are new to this one.
        events = import_labels(context, {row.path: row.name for row in earlier_rows}, source, earlier_rows[0].stamp)
    own_origins = {event.origin for event in context.log.events if _get_edit_id(event.origin) in rows_by_edit}
    own_origins |= {_get_origin(edit_id, source) for edit_id in rows_by_edit}
    for edit_id in _select_new_edits(context, rows_by_edit, source):
        edit_time = _get_edit_time(edit_id)
        answer_rows = [row for row in rows_by_edit[edit_id] if not row.renamed_from]
        edit_events: list[AnnotationEvent] = []
        for row in rows_by_edit[edit_id]:
            if row.renamed_from:
                class_context = context.append([*events, *edit_events])
                edit_events.append(_create_rename_event(class_context, row, own_origins, table.source_name))
        if answer_rows:
            edit_events += _create_answer_events(context, answer_rows, edit_time, own_origins, table.source_name)
        events += [replace(event, origin=_get_origin(edit_id, source), time=edit_time) for event in edit_events]
    _warn_unapplied(context.append(events), rows_by_edit, table.source_name)
    return events


def _warn_unapplied(context: AnnotationContext, rows_by_edit: dict[str, list[_ReportRow]], source_name: str) -> None:
    """Warn about each image whose last edit in the file is not what the run ends with."""
    last_edits: dict[str, tuple[str, str]] = {}  # path -> (edit id, name)
    for edit_id in sorted(rows_by_edit, key=_get_edit_time):
        last_edits |= {row.path: (edit_id, row.name) for row in rows_by_edit[edit_id] if not row.renamed_from}
    paths = []
    for path, index in context.match_images(last_edits).items():
        edit_id, name = last_edits[path]
        answer = context.annotations.answers.get(index)
        is_applied = answer is not None and _get_edit_id(answer.event.origin) == edit_id
        image = context.record.images.annotate(index, parse_name(name, source_name))
        if name and not is_applied and not is_current_answer(context, image):
            paths.append(path)
    warn_superseded(source_name, paths)

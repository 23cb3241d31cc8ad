"""Imports tables of predictions, clusters or answers, as a diff against the revision that they were exported at."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...base.errors import InputError
from ...io.labels import read_labels, resolve_placeholders
from ...io.tables import Table, parse_number
from ..directory import PREDICTIONS_FILE
from .context import AnnotationContext
from .edits import apply_renames, create_cluster_events, create_naming_events, parse_name
from .log import AnnotationEvent, EventKind, ImageAnnotation
from .replay import ANSWER_KINDS
from .stamps import REVISION_COLUMN, Stamp, compute_checksum, parse_stamp

# A column with one of these titles beside `name` holds corrections.
_CORRECTION_TITLES = [
    "correct name",
    "corrected name",
    "correct",
    "corrected",
    "correction",
    "new name",
    "true name",
    "answer",
]


@dataclass(frozen=True)
class ImportSource:
    """Where imported answers come from.

    Attributes:
        name: The file's name; "" for answers that are given directly, which always apply.
        is_automatic: Whether it is read without being asked for, so that its undone answers must stay undone.
        location: Tells apart files of one name in different directories; "" inside the run directory.
    """

    name: str = ""
    is_automatic: bool = False
    location: str = ""

    @property
    def is_run_predictions(self) -> bool:
        """Whether it is the run's own predictions.csv, saved in place."""
        return self.name == PREDICTIONS_FILE and not self.location

    def get_origin(self, revision: str) -> str:
        """Return the `AnnotationEvent.origin` for a table.

        Args:
            revision: The revision that it was exported at, or "".
        """
        if not self.name:
            return ""
        return f"table:{self.name}:{self.location}:{revision}" if revision else f"file:{self.name}"


def read_stamps(table: Table) -> list[Stamp]:
    """Return the stamp of each row.

    Args:
        table: Any table. Without a `revision` column the stamps are empty.
    """
    if REVISION_COLUMN not in table.titles:
        return [Stamp()] * len(table.rows)
    return [parse_stamp(cell) for cell in table.get_column(REVISION_COLUMN)]


def _get_table_stamp(stamps: Iterable[Stamp]) -> Stamp:
    return next((stamp for stamp in stamps if stamp.revision), Stamp())


def _parse_optional_number(cell: str) -> float | None:
    try:
        return parse_number(cell)
    except ValueError:
        return None


def is_same_value(cell: str, name: str) -> bool:
    """Return whether a cell is a name, perhaps as a spreadsheet rewrites it: `007` as `7`, `true` as `TRUE`.

    Args:
        cell: The text that was read.
        name: The name that was written.
    """
    if cell == name or (cell in ("TRUE", "FALSE") and cell == name.upper()):
        return True
    number = _parse_optional_number(name)
    return number is not None and cell == f"{number:.15g}"


def _get_imported_names(context: AnnotationContext, source: ImportSource, origin: str) -> dict[str, str]:
    """Return path -> the name that the last import from an origin gave it."""
    if not origin:
        return {}
    events = context.log.events if source.is_automatic else context.log.active_events
    return {image.path: image.name for event in events if event.origin == origin for image in event.images}


def _parse_names(context: AnnotationContext, cells: Mapping[str, str], source_name: str) -> dict[str, str]:
    """Validate typed names, and drop placeholders such as `?`."""
    names = resolve_placeholders(cells, context.annotations.classes.names)
    parsed_names = {name: parse_name(name, source_name) for name in set(names.values())}
    return {key: parsed_names[name] for key, name in names.items()}


def warn_superseded(source_name: str, paths: list[str]) -> None:
    """Tell the person that some imported answers were not applied.

    Args:
        source_name: The file.
        paths: The images whose answers were changed or undone after the file gave them.
    """
    if paths:
        warnings.warn(
            f"{source_name} repeats {len(paths):,} answer(s) that were changed or undone later, such as that for "
            f"{min(paths)}. The later state stands: redo, or answer those images again, to change it.",
            stacklevel=1,
        )


def is_current_answer(context: AnnotationContext, image: ImageAnnotation) -> bool:
    """Return whether an image already has an answer, with the same class.

    Args:
        context: The run.
        image: The image and a name.
    """
    annotations = context.annotations
    key = annotations.classes.find_key(image.name)
    answered_name = annotations.get_answered_name(context.record.images.find_image(image))
    return key is not None and annotations.classes.get_name(key) == answered_name


def _list_overridden_imports(context: AnnotationContext) -> set[tuple[str, str]]:
    """Return (path, name) for each answer from a file that a person has since replaced directly."""
    imported_names = defaultdict(set)
    overridden: set[tuple[str, str]] = set()
    for event in context.log.active_events:
        for image in event.images if event.kind in ANSWER_KINDS else ():
            if event.origin:
                imported_names[image.path].add(image.name)
            else:
                overridden.update((image.path, name) for name in imported_names.pop(image.path, ()))
    return overridden


def import_labels(
    context: AnnotationContext, labels: Any, source: ImportSource, stamp: Stamp | None = None
) -> list[AnnotationEvent]:
    """Import answers: every row that has a name is one, unless the same file has given it before.

    Args:
        context: The run.
        labels: A mapping, a Series, a DataFrame or a `Table`, of paths and names.
        source: Where they come from.
        stamp: The stamp of the questions that they answer, if they have one.
    """
    stamp = stamp or Stamp()
    origin = source.get_origin(stamp.revision)
    names = _parse_names(context, read_labels(labels, is_answers=True), source.name or "the answers")
    identities = context.identify_images(dict.fromkeys(names, stamp))
    renames = context.list_renames_since(stamp.revision, [origin])
    images = [identities[path]._replace(name=apply_renames(name, renames)) for path, name in names.items()]
    if not origin:
        return [AnnotationEvent(EventKind.ANSWER, images)] if images else []
    imported_names = _get_imported_names(context, source, origin)
    # Without a revision, a file that accumulates answers under a new file name may still hold outdated ones.
    overridden = set() if stamp.revision else _list_overridden_imports(context)
    images_by_kind = defaultdict(list)
    superseded_paths = []
    for image in images:
        is_current = is_current_answer(context, image)
        if imported_names.get(image.path) != image.name and (image.path, image.name) not in overridden:
            images_by_kind[EventKind.NO_EFFECT if is_current else EventKind.ANSWER].append(image)
        elif not is_current:
            superseded_paths.append(image.path)
    warn_superseded(source.name, superseded_paths)
    return [AnnotationEvent(kind, images, origin=origin) for kind, images in images_by_kind.items()]


def import_answer_table(context: AnnotationContext, table: Table, source: ImportSource) -> list[AnnotationEvent]:
    """Import a filled-in questions.csv or spot_checks.csv, or any table of paths and names.

    Args:
        context: The run.
        table: The table.
        source: Where it comes from.
    """
    return import_labels(context, table, source, _get_table_stamp(read_stamps(table)))


def read_corrected_names(table: Table) -> dict[int, str]:
    """Return row -> the name that is typed into a column beside `name`.

    Args:
        table: Any table.
    """
    titles = [title for title in _CORRECTION_TITLES if title in table.titles]
    return {row: cell.strip() for title in titles for row, cell in enumerate(table.get_column(title)) if cell.strip()}


def _has_current_confidences(context: AnnotationContext, table: Table, indices: Mapping[str, int]) -> bool:
    """Return whether a table without a revision is a copy of the current predictions. Cleared cells do not count."""
    if "confidence" not in table.titles:
        return False
    rows = context.record.rows
    for path, cell in zip(table.get_column("path"), table.get_column("confidence")):
        confidence = _parse_optional_number(cell)
        if confidence is not None and path in indices and abs(confidence - rows[indices[path]].confidence) > 5e-5:
            return False
    return True


def _check_earlier_copy(context: AnnotationContext, table: Table, indices: Mapping[str, int]) -> None:
    """Refuse a table without a revision that cannot be an earlier copy of the run's predictions.

    Its differences from the run, like those of the output of `predict`, would be a model's and not a person's.
    """
    record = context.record
    names = {indices[path]: name for path, name in zip(*map(table.get_column, ["path", "name"])) if path in indices}
    recognized_count = sum(
        name in (record.rows[index].name, *record.earlier_names.get(record.rows[index].path, ()))
        for index, name in names.items()
    )
    if not names.keys() >= set(range(record.batches[0].image_count)) or 2 * recognized_count <= len(names):
        raise InputError(
            f"Cannot tell which rows of {table.source_name} you corrected: it has no revision, and is not a copy of "
            "this run's predictions.csv. Give the corrected rows alone, with the columns path,name and the paths "
            "of predictions.csv. Images from `sncd predict` must join the run first, with `sncd add`."
        )


def _find_edited_names(context: AnnotationContext, table: Table, source: ImportSource) -> tuple[dict[str, str], Stamp]:
    """Return typed path -> name for the edited rows of a table of predictions, and the table's stamp."""
    record = context.record
    paths = table.get_column("path")
    stamps = read_stamps(table)
    table_stamp = _get_table_stamp(stamps)
    indices = context.match_images(path for path in paths if path.strip())
    is_current = bool(record.rows) and not table_stamp.revision and _has_current_confidences(context, table, indices)
    if is_current:
        table_stamp = Stamp(record.revision or "")
    elif record.rows and not table_stamp.revision and not source.is_run_predictions:
        _check_earlier_copy(context, table, indices)
    imported_names = _get_imported_names(context, source, source.get_origin(table_stamp.revision))
    corrected_names = read_corrected_names(table)
    edited_names: dict[str, str] = {}
    ambiguous_paths = []
    for row, (path, cell, stamp) in enumerate(zip(paths, table.get_column("name"), stamps)):
        name = corrected_names.get(row, cell.strip())
        index = indices.get(path)
        run_path = path if index is None else record.images.paths[index]
        written_name = record.rows[index].name if index is not None and record.rows else None
        if row in corrected_names or run_path in imported_names:
            is_edited = True
        elif written_name is not None and name != written_name and is_same_value(name, written_name):
            is_edited = False
        elif stamp.subject_checksum == compute_checksum(run_path):
            is_edited = stamp.name_checksum != compute_checksum(name)
        elif index is None:
            is_edited = bool(path.strip()) and any(map(str.isalpha, name))  # not a row of totals
        elif written_name is None:
            raise InputError(
                f"Cannot tell which rows of {table.source_name} you corrected: they cover every image and have no "
                "revision. Keep the file in its run directory, or give the columns path,name of the corrected rows."
            )
        else:
            is_edited = name != written_name
            if is_edited and not is_current and name in record.earlier_names.get(run_path, ()):
                ambiguous_paths.append(run_path)
                is_edited = False
        if is_edited and edited_names.setdefault(path, name) != name:
            raise InputError(f"{table.describe_row(row)} gives {path} a second name, {name!r}. Keep one.")
    if ambiguous_paths:
        warnings.warn(
            f"{table.source_name} has no revision, and {len(ambiguous_paths):,} of its names, such as that of "
            f"{min(ambiguous_paths)}, are earlier predictions. They are not taken as answers. If you typed them, "
            "give them in a file with the columns path,name.",
            stacklevel=1,
        )
    return edited_names, table_stamp


def import_predictions(context: AnnotationContext, table: Table, source: ImportSource) -> list[AnnotationEvent]:
    """Import the names that a person changed in a table of predictions. An emptied cell is "none of these".

    Args:
        context: The run.
        table: A table with the columns of predictions.csv.
        source: Where it comes from.
    """
    edited_names, stamp = _find_edited_names(context, table, source)
    origin = source.get_origin(stamp.revision)
    names = _parse_names(context, edited_names, table.source_name)
    identities = context.identify_images(dict.fromkeys(names, stamp))
    renames = context.list_renames_since(stamp.revision, [origin])
    imported_names = _get_imported_names(context, source, origin)
    respelled_images = {
        (image.path, image.name)
        for event in context.log.active_events
        if event.origin == origin and event.kind == EventKind.NO_EFFECT
        for image in event.images
    }
    images = []
    superseded_paths = []
    for path, name in names.items():
        image = identities[path]._replace(name=apply_renames(name, renames))
        if imported_names.get(image.path) not in (name, image.name):
            images.append(image)
        elif not is_current_answer(context, image) and (image.path, image.name) not in respelled_images:
            superseded_paths.append(image.path)
    warn_superseded(table.source_name, superseded_paths)
    _warn_replaced(table.source_name, [image.path for image in images if image.path in imported_names])
    class_members = defaultdict(list)
    cluster_names = set(context.cluster_names.values())
    for index, row in enumerate(context.record.rows):
        if row.name in cluster_names:
            class_members[row.name].append(index)
    # Correcting the only image of a class says nothing about the class's name.
    whole_classes = {name: indices for name, indices in class_members.items() if len(indices) > 1}
    return create_naming_events(context, images, EventKind.ANSWER, whole_classes, origin)


def _warn_replaced(source_name: str, paths: list[str]) -> None:
    if paths:
        warnings.warn(
            f"{source_name} changes {len(paths):,} answer(s) that an earlier save of it gave, such as that for "
            f"{min(paths)}. If it is another person's copy, undo this and import it under another file name.",
            stacklevel=1,
        )


def _is_cluster_current(context: AnnotationContext, cluster: int, stamp: Stamp, size: str, confidence: str) -> bool:
    """Return whether a row of groups.csv describes the cluster that has its number now."""
    if cluster not in context.cluster_members:
        return False
    if stamp.revision:
        return stamp.subject_checksum == compute_checksum(context.get_cluster_subject(cluster))
    written_confidence = _parse_optional_number(confidence)
    current_confidence = context.compute_cluster_confidence(cluster)
    has_same_confidence = written_confidence is None or abs(written_confidence - current_confidence) < 2e-4
    return has_same_confidence and _parse_optional_number(size) == len(context.cluster_members[cluster])


def import_clusters(context: AnnotationContext, table: Table, source: ImportSource) -> list[AnnotationEvent]:
    """Import the names that a person changed in a table of clusters.

    Args:
        context: The run.
        table: A table with the columns of groups.csv.
        source: Where it comes from.

    Raises:
        InputError: If a changed row describes a cluster whose members are no longer the same.
    """
    stamps = read_stamps(table)
    revision = _get_table_stamp(stamps).revision
    origin = source.get_origin(revision)
    imported_names = _get_imported_names(context, source, origin)
    renames = context.list_renames_since(revision, [origin])
    edited_names = {}
    columns = map(table.get_column, ["cluster", "name", "size", "confidence"])
    for cluster_cell, cell, size, confidence, stamp in zip(*columns, stamps):
        number = _parse_optional_number(cluster_cell)
        if number is None or not number.is_integer():  # a row of totals
            continue
        cluster = int(number)
        name = cell.strip()
        current_name = context.cluster_names.get(cluster)
        member_paths = [context.record.images.paths[index] for index in context.cluster_members.get(cluster, ())]
        earlier_imports = {imported_names[path] for path in member_paths if path in imported_names}
        is_current = _is_cluster_current(context, cluster, stamp, size, confidence)
        if current_name is not None and name != current_name and is_same_value(name, current_name):
            continue
        if {name, apply_renames(parse_name(name, table.source_name), renames)} & earlier_imports:
            continue
        is_edited = stamp.name_checksum != compute_checksum(name) if stamp.revision else name != current_name
        if is_edited and not is_current:
            raise InputError(f"Cluster {cluster} ({name}) has been redrawn since {table.source_name} was opened.")
        if is_edited or (earlier_imports and is_current and stamp.revision):
            edited_names[f"group {cluster}"] = name
    names = _parse_names(context, edited_names, table.source_name)
    cluster_names = {int(key.split()[1]): apply_renames(name, renames) for key, name in names.items()}
    return create_cluster_events(context, cluster_names, origin) if cluster_names else []

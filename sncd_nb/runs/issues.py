"""The findings of an audit under a person's answers, and the import of an edited issues.csv."""

from dataclasses import fields, replace

from ..base.errors import InputError
from ..io.tables import Table
from ..review.snapshot import DatasetIssue, IssueKind
from .annotations.context import AnnotationContext
from .annotations.edits import apply_renames
from .annotations.log import AnnotationEvent, EventKind
from .annotations.stamps import Stamp
from .annotations.table_import import ImportSource, import_labels, is_same_value, read_corrected_names

ISSUE_COLUMNS = tuple(column.name for column in fields(DatasetIssue))


def list_issues(context: AnnotationContext) -> list[DatasetIssue] | None:
    """Return every finding, resolved or not, with the current class names; None if the run is no audit.

    Args:
        context: The run.
    """
    if context.record.issues is None:
        return None
    get_name = context.annotations.classes.get_name
    issues = []
    for issue in context.record.issues:
        suggestion = get_name(issue.suggestion) if issue.issue == IssueKind.LABEL else issue.suggestion
        is_merged = issue.issue == IssueKind.LABEL and suggestion == get_name(issue.label)
        if not is_merged:
            issues.append(replace(issue, label=get_name(issue.label), suggestion=suggestion))
    return issues


def list_open_issues(context: AnnotationContext) -> list[DatasetIssue]:
    """Return the findings that no answer resolves, worst first.

    Any answer resolves a label issue or an outlier. A duplicate is resolved by confirming its label or by excluding
    either copy, so that correcting its label does not hide it.

    Args:
        context: The run.
    """

    def get_answer(path: str) -> str | None:
        return context.annotations.get_answered_name(context.record.images.index_by_path[path])

    def is_resolved(issue: DatasetIssue) -> bool:
        if issue.issue == IssueKind.DUPLICATE:
            return get_answer(issue.path) in ("", issue.label) or get_answer(issue.suggestion) == ""
        return get_answer(issue.path) is not None

    return [issue for issue in list_issues(context) or () if not is_resolved(issue)]


def import_issues(context: AnnotationContext, table: Table, source: ImportSource) -> list[AnnotationEvent]:
    """Import the changed `label` cells of a table of issues, and the filled cells of an added column `name`.

    Args:
        context: The run.
        table: A table with the columns of issues.csv.
        source: Where it comes from.
    """
    given_labels = {issue.path: issue.label for issue in context.record.issues or ()}
    renames = [event for event in context.log.active_events if event.kind == EventKind.RENAME]
    typed_names = read_corrected_names(table)
    if "name" in table.titles:
        typed_names |= {row: cell.strip() for row, cell in enumerate(table.get_column("name")) if cell.strip()}
    names: dict[str, str] = {}
    for row, (path, cell) in enumerate(zip(table.get_column("path"), table.get_column("label"))):
        name = typed_names.get(row, cell.strip())
        if not name:
            continue
        if row not in typed_names:
            if path not in given_labels:
                raise InputError(f"{table.describe_row(row)} is no issue of this run. Give path,name rows instead.")
            current_label = context.annotations.classes.get_name(given_labels[path])
            if is_same_value(name, current_label) or apply_renames(name, renames) == current_label:
                continue
        if name in context.record.images.index_by_path and name not in context.annotations.classes.names:
            raise InputError(f"{table.describe_row(row)} has a path as its name. To exclude it, type 'none of these'.")
        if names.setdefault(path, name) != name:
            raise InputError(f"{table.describe_row(row)} gives {path} a second name, {name!r}. Keep one.")
    # The run's own file is written at every revision. A copy elsewhere may be of any.
    revision = "" if source.location else context.record.revision or ""
    return import_labels(context, names, source, Stamp(revision))

"""The CSV files of a run that a person may edit. Each row carries the revision that it was exported at."""

from collections.abc import Sequence
from typing import Any

from ..io.predictions import Prediction
from ..review.snapshot import ClusterSummary, DatasetIssue
from .annotations.context import AnnotationContext
from .annotations.stamps import REVISION_COLUMN, format_row_stamp
from .directory import GROUPS_FILE, ISSUES_FILE, PREDICTIONS_FILE, QUESTIONS_FILE, SPOT_CHECKS_FILE
from .issues import ISSUE_COLUMNS

TableRows = list[Sequence[Any]]

CLUSTER_COLUMNS = ("cluster", "name", "size", "confidence", "suggestions")
QUESTION_COLUMNS = ("path", "name")
# File name -> its columns before `revision`. Edits are imported in this order, so the most specific one wins.
TABLE_FILES = {
    GROUPS_FILE: CLUSTER_COLUMNS,
    ISSUES_FILE: (*ISSUE_COLUMNS, "name"),  # It has no `revision`; a person may add `name`.
    QUESTIONS_FILE: QUESTION_COLUMNS,
    SPOT_CHECKS_FILE: QUESTION_COLUMNS,
    PREDICTIONS_FILE: Prediction._fields,
}


def format_predictions(rows: Sequence[Prediction], stamp: str) -> TableRows:
    """Return the content of predictions.csv.

    Args:
        rows: The predictions.
        stamp: The table's stamp.
    """
    cells = [
        (path, cluster, name, f"{confidence:.4f}", format_row_stamp(stamp, path, name))
        for path, cluster, name, confidence in rows
    ]
    return [(*Prediction._fields, REVISION_COLUMN), *cells]


def format_clusters(context: AnnotationContext, summaries: Sequence[ClusterSummary], stamp: str) -> TableRows:
    """Return the content of groups.csv.

    Args:
        context: The run.
        summaries: Its clusters.
        stamp: The table's stamp.
    """
    rows: TableRows = [(*CLUSTER_COLUMNS, REVISION_COLUMN)]
    for summary in summaries:
        row_stamp = format_row_stamp(stamp, context.get_cluster_subject(summary.cluster), summary.name)
        suggestions = "|".join(summary.suggestions)
        rows.append((summary.cluster, summary.name, summary.size, f"{summary.confidence:.4f}", suggestions, row_stamp))
    return rows


def format_issues(issues: Sequence[DatasetIssue]) -> TableRows:
    """Return the content of issues.csv.

    Args:
        issues: The unresolved findings, worst first.
    """
    cells = [(item.path, item.issue.value, item.label, item.suggestion, f"{item.score:.4f}") for item in issues]
    return [ISSUE_COLUMNS, *cells]


def format_questions(paths: Sequence[str], stamp: str) -> TableRows:
    """Return the content of questions.csv or spot_checks.csv.

    Args:
        paths: The images to answer.
        stamp: The table's stamp.
    """
    return [(*QUESTION_COLUMNS, REVISION_COLUMN), *((path, "", stamp) for path in paths)]

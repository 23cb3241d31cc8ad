"""A results file as a DataFrame, for analysis."""

import json
from pathlib import Path

from pandas import DataFrame, json_normalize

from ..bench.records import SHIPPED_RESULTS_PATH, Record, read_results


def _format_changes(record: Record) -> str:
    return " ".join(f"{key}={json.dumps(value)}" for key, value in sorted(record["changes"].items()))


def results_table(path: str | Path = SHIPPED_RESULTS_PATH) -> DataFrame:
    """Read a results file into a table with one row for each run.

    Args:
        path: A file that `sncd benchmark --results` wrote; by default the results that ship with the package.

    Returns:
        Nested keys become dotted columns, such as `unlabeled.task_aware.naming`. `changes` is one text column.
    """
    return json_normalize([record | {"changes": _format_changes(record)} for record in read_results(path)])

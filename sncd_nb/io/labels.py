"""Tables that assign class names to images: ground truth, answers and labeled images."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..base.errors import InputError
from .names import CONTROL_PATTERN, clean_class_name, normalize_class_name
from .paths import to_image_id
from .rows import report
from .tables import (
    NAME_TITLES,
    PATH_TITLES,
    Table,
    find_label_columns,
    is_blank,
    normalize_titles,
    read_table,
    report_used_columns,
    reset_named_index,
)

NONE_OF_THESE = "none of these"  # the answer that no class name fits

_PLACEHOLDER_PATTERN = re.compile(r"[-?\s]*|#?n/a|#\w+!|skip")
_AMBIGUOUS_NAME_PATTERN = re.compile(r"na|nan|null|skipped|unsure|not sure|don['’]?t know|tbd")


def _parse_name(cell: str, row_description: str) -> str:
    name = clean_class_name(cell)
    if CONTROL_PATTERN.search(name):
        raise InputError(f"{row_description} has the name {name!r:.60}. Remove its line break or control character.")
    return name


def parse_answer(cell: str, row_description: str) -> str:
    """Return the class name in a cell, or `""` for `NONE_OF_THESE`.

    Args:
        cell: The text of the cell.
        row_description: Start of the error message, such as `Line 7 of answers.csv`.
    """
    name = _parse_name(cell, row_description)
    return "" if normalize_class_name(name) == NONE_OF_THESE else name


def _collect_labels(
    pairs: Iterable[tuple[Any, Any]], describe_row: Callable[[int], str], is_answers: bool
) -> dict[str, str]:
    labels: dict[str, str] = {}
    parse = parse_answer if is_answers else _parse_name
    for index, (path, cell) in enumerate(pairs):
        if is_blank(cell):
            continue
        if not isinstance(cell, str):
            raise InputError(f"Labels must be class names, got {cell!r:.40}.")
        if is_blank(path):
            raise InputError(f"{describe_row(index)} has a name but no path. Fix or remove it.")
        name = parse(cell, describe_row(index))
        first_name = labels.setdefault(to_image_id(path), name)
        if normalize_class_name(first_name) != normalize_class_name(name):
            raise InputError(f"{describe_row(index)} calls {path} {name!r}, but it is already {first_name!r}.")
    return labels


def _read_table_labels(source: Any, is_answers: bool) -> dict[str, str]:
    table = read_table(source, [PATH_TITLES, NAME_TITLES])
    columns = find_label_columns(table.titles, table.get_column, table.source_name)
    paths, names = map(table.get_column, columns)
    labels = _collect_labels(zip(paths, names), table.describe_row, is_answers)
    if not labels and not is_answers:
        raise InputError(f"{table.source_name} has no labels. Give the header path,name and one row for each image.")
    report_used_columns(table.titles, columns, table.find_filled_columns(), table.source_name)
    if not is_answers and any(map(is_blank, names)):
        report(f"{sum(map(is_blank, names)):,} row(s) of {table.source_name} have no name and are ignored.")
    return labels


def read_labels(source: Any, is_answers: bool = False) -> dict[str, str]:
    """Read class names by image. A row without a name gives no label.

    Args:
        source: A CSV file or workbook, a `Table`, a DataFrame, a Series, or {path or position: name}.
        is_answers: Whether the labels are a person's answers. A file of answers may be empty, and
            `NONE_OF_THESE` gives the empty name, as do `None` and `""` in a mapping.

    Returns:
        The name for each path, as the path is written in `source`.
    """
    if isinstance(source, str | os.PathLike | Table):
        return _read_table_labels(source, is_answers)
    if hasattr(source, "columns"):  # The cells keep their types, so that class indices are not taken for names.
        source = reset_named_index(source)
        titles = normalize_titles(source.columns)
        columns = find_label_columns(titles, lambda index: source.iloc[:, index], "the table")
        report_used_columns(titles, columns, range(len(titles)), "the table")
        pairs = list(zip(*(source.iloc[:, index] for index in columns)))
    elif isinstance(source, Mapping) and is_answers:
        pairs = [(path, NONE_OF_THESE if _is_empty(name) else name) for path, name in source.items()]
    elif hasattr(source, "items"):
        pairs = list(source.items())
    else:
        raise InputError("Give labels as a file, as {path: name}, or as a table with the columns path and name.")
    return _collect_labels(pairs, lambda index: f"Row {index + 1} of the labels", is_answers)


def _is_empty(name: Any) -> bool:
    return name is None or isinstance(name, str) and not name.strip()


def is_placeholder(name: str) -> bool:
    """Return whether text stands for a missing label: `?`, `-`, `n/a`, `skip` or a spreadsheet's error value.

    Args:
        name: The text of a cell.
    """
    return bool(_PLACEHOLDER_PATTERN.fullmatch(normalize_class_name(name)))


def resolve_placeholders(labels: Mapping[str, str], class_names: Iterable[str]) -> dict[str, str]:
    """Drop the labels that are placeholders, and replace `none` with the empty name.

    Args:
        labels: The name for each path.
        class_names: Classes of the run. A class that is called `skip` or `none` stays a class.
    """
    class_keys = set(map(normalize_class_name, class_names)) - {""}
    replacements: dict[str, str] = {}
    for name in dict.fromkeys(labels.values()):
        key = normalize_class_name(name)
        if key in class_keys:
            replacements[name] = name
        elif not name or key in ("none", NONE_OF_THESE):
            replacements[name] = ""
        elif is_placeholder(name):
            report(f"Rows with the name {name!r} give no label and are ignored.")
        else:
            replacements[name] = name
            if _AMBIGUOUS_NAME_PATTERN.fullmatch(key):
                report(f"{name!r} is read as a class name. To give no label, leave the cell empty.")
    return {path: replacements[name] for path, name in labels.items() if name in replacements}

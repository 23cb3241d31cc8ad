"""Lists of class names, with optional descriptions, from a file or from Python."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from .names import check_class_names, clean_class_name, normalize_class_name
from .rows import HEADER_SEARCH_ROWS, TABLE_SUFFIXES, Row, read_rows, report, split_rows
from .tables import (
    Table,
    convert_data_frame,
    create_table,
    normalize_titles,
    report_ignored_columns,
    report_title_rows,
    unescape_cell,
)

MAX_VOCABULARY = 100_000
MAX_FILE_MEGABYTES = 5

# Titles of the column of names, most preferred first. Only the explicit ones cannot be the name of a class.
_EXPLICIT_TITLES = ("name", "names", "class name", "class names", "classname")
_NAME_TITLES = (
    *_EXPLICIT_TITLES,
    *("label name", "category name", "common name", "species name", "label", "labels", "class", "classes"),
    *("category", "categories", "species", "taxon", "breed", "variety", "type", "kind", "word", "words", "vocabulary"),
)
_DESCRIPTION_TITLES = {"description", "descriptions", "desc", "definition", "looks like", "appearance", "prompt"}
_METADATA_TITLES = {"id", "class id", "index", "code", "count", "note", "notes", "comment", "comments", "source"}
# A first line that matches is a header, unless another line is equally general.
_HEADING_PATTERN = re.compile(r"(animal|object|item|product|defect|disease|.+ (name|type|class|label|species))s?")
_GENERAL_PATTERN = re.compile(rf"{_HEADING_PATTERN.pattern}|(person|people|human|vehicle|plant|building|food|empty)s?")
_NUMBER_PATTERN = re.compile(r"[-+#]?[\d\s.,]*%?")  # It also matches an empty cell.
_BULLET_PATTERN = re.compile(r"([-*•]|\d+[.)])(\s+|$)")
_MAX_TITLE_ROWS = 3  # above the header of a single column
_MAX_COLUMNS = 100

Entry = tuple[str, str]  # a class name and its description


def _get_titles(row: Row) -> list[str]:
    return normalize_titles(filter(None, row.cells))


def _is_numeric(cells: Collection[str]) -> bool:
    return all(map(_NUMBER_PATTERN.fullmatch, cells))


def _has_titled_numbers(rows: list[Row]) -> bool:
    """Return whether the first row has text above a column of numbers, which marks a header in any language."""
    columns = zip(*(row.cells for row in rows))
    return any(not _is_numeric([title]) and any(cells) and _is_numeric(cells) for title, *cells in columns)


def _find_header(rows: list[Row], source_name: str) -> int | None:
    """Return the index of the header. Only title rows, which fill one cell each, can be above it."""
    for index, row in enumerate(rows[:-1][:HEADER_SEARCH_ROWS]):
        titles = _get_titles(row)
        if len(titles) > 1:
            if _DESCRIPTION_TITLES.union(_NAME_TITLES).intersection(titles) or _has_titled_numbers(rows[index:]):
                return index
            break
        if titles[0] in _EXPLICIT_TITLES and index <= _MAX_TITLE_ROWS:
            if index > 0 and rows[index - 1].line_number + 1 == row.line_number:
                raise InputError(
                    f"Line {row.line_number} of {source_name}, {titles[0]!r}, could be a header or a class. "
                    "Delete the lines above a header, or put the header `name` on the first line."
                )
            return index
    first, *others = (_get_titles(row)[0] for row in rows)
    are_others_specific = len(others) > 1 and not any(map(_GENERAL_PATTERN.fullmatch, others))
    is_header = first in _NAME_TITLES or _HEADING_PATTERN.fullmatch(first) and are_others_specific
    return 0 if is_header and len(_get_titles(rows[0])) == 1 else None


def _select_entries(table: Table) -> list[Entry]:
    """Read the names from the column with the most preferred title, or else from the first column of text."""
    filled = table.find_filled_columns()
    if len(filled) > _MAX_COLUMNS:
        raise InputError(
            f"{table.source_name} has {len(filled):,} columns, over the limit of {_MAX_COLUMNS} for names."
        )
    titles = {index: table.titles[index] if index < len(table.titles) else "" for index in filled}
    described = [index for index in filled if titles[index] in _DESCRIPTION_TITLES][:1]
    others = [index for index in filled if titles[index] not in _DESCRIPTION_TITLES]
    textual = [index for index in others if not _is_numeric(table.get_column(index))]
    candidates = [index for index in textual if titles[index] not in _METADATA_TITLES] or others[-1:]
    if not candidates:
        return []
    if len(candidates) > 1 and not table.titles:
        row_index = next(index for index, cell in enumerate(table.get_column(candidates[1])) if cell)
        raise _create_split_error(table.describe_row(row_index), table.rows[row_index])
    preferred = [index for title in _NAME_TITLES for index in candidates if titles[index] == title]
    name_index = (preferred or candidates)[0]
    names = [cell.strip() for cell in table.get_column(name_index)]
    used = [name_index, *described]
    if titles[name_index] == "species" and "genus" in table.titles:
        used.append(table.titles.index("genus"))
        pairs = zip(table.get_column("genus"), names)
        names = [f"{genus} {name}" if name and not name.startswith(genus) else name for genus, name in pairs]
    unused = [index for index in filled if index not in used]
    report_ignored_columns(table.titles, unused, table.source_name, f"the names in column {name_index + 1}")
    descriptions = table.get_column(described[0]) if described else [""] * len(names)
    return [(name, description) for name, description in zip(names, descriptions) if name]


def _create_split_error(row_description: str, cells: list[str]) -> InputError:
    return InputError(
        f"{row_description} has several parts: {[cell for cell in cells if cell][:3]}. If they are columns, start "
        "with a header such as name,description. If they are one name, put double quotes around it. "
        "If they are several names, give one per line."
    )


def _parse_rows(rows: list[Row], source_name: str) -> list[Entry]:
    has_bullets = all(_BULLET_PATTERN.match(row.cells[0].strip()) for row in rows)
    for row in rows:
        row.cells[:] = [cell.strip() for cell in row.cells]
        if has_bullets:
            row.cells[0] = _BULLET_PATTERN.sub("", row.cells[0], count=1)
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        return []
    if rows[0].cells[0].startswith(("[", "{")):
        raise InputError(
            f"Found brackets at the start of {source_name}. Give one name per line, or commas between names."
        )
    if len(rows) == 1:
        titles = _get_titles(rows[0])
        is_header = titles == ["name"] or _DESCRIPTION_TITLES.intersection(titles)
        return [] if is_header else [(unescape_cell(cell), "") for cell in rows[0].cells if cell]
    header_index = _find_header(rows, source_name)
    if header_index is None:
        if rows[0].delimiter == "," and any(len(row.cells) == 1 for row in rows):
            for row in rows:  # A comma in only some lines may be part of a name, as in `screw 1,5`.
                if len(_get_titles(row)) > 1:
                    raise _create_split_error(f"Line {row.line_number} of {source_name}", row.cells)
        return _select_entries(Table(source_name, [], [row.cells for row in rows], [row.line_number for row in rows]))
    header = rows[header_index]
    report_title_rows(rows[:header_index], source_name)
    if set(_get_titles(header)).isdisjoint([*_EXPLICIT_TITLES, *_DESCRIPTION_TITLES]):
        report(
            f"The line {' '.join(header.cells).strip()!r:.60} of {source_name} is taken for a header. "
            "If it is a class, put the header `name` above it."
        )
    return _select_entries(create_table(header, rows[header_index + 1 :], source_name))


def _read_entries(source: Any, source_name: str) -> tuple[list[Entry], str]:
    """Return the entries of `source`, and what messages call it."""
    entries: list[tuple[Any, Any]]
    if isinstance(source, os.PathLike) or isinstance(source, str) and os.path.exists(os.path.expanduser(source)):
        source_name = str(source)
        entries = _parse_rows(list(read_rows(Path(source), MAX_FILE_MEGABYTES)), source_name)
    elif isinstance(source, str):
        # A mistyped path must not become the one name that every image gets.
        if not re.search(r"[,;\n]", source) or source.lower().endswith((".txt", *TABLE_SUFFIXES)):
            raise InputError(f"There is no names file {source!r}. Give a file, or names with commas between them.")
        entries = _parse_rows(list(split_rows(source, source_name)), source_name)
    elif hasattr(source, "columns"):
        entries = _select_entries(convert_data_frame(source, source_name))
    elif isinstance(source, Mapping) and all(isinstance(key, int) for key in source):  # a model's id2label
        entries = [(name, "") for name in source.values()]
    elif isinstance(source, Mapping):
        entries = [(name, "" if description is None else description) for name, description in source.items()]
    else:
        entries = [(name, "") for name in (source if isinstance(source, Collection) else [source])]
    if not all(isinstance(name, str) and isinstance(description, str) for name, description in entries):
        raise InputError(f"{source_name.capitalize()} must be text, such as ['lynx', 'zebra'], got {source!r:.60}.")
    if not entries:
        raise InputError(f"Found no name in {source_name}. Give one name for each new class.")
    return [(clean_class_name(name), " ".join(description.split())) for name, description in entries], source_name


def read_class_descriptions(source: Any) -> dict[str, str]:
    """Read class names with their descriptions.

    Args:
        source: A file, a string such as `"a,b,c"`, a list, {name: description} or a DataFrame.

    Returns:
        The description of each name, which is empty if there is none.
    """
    entries, source_name = _read_entries(source, "the names")
    check_class_names((name for name, _ in entries), source_name)
    return dict(entries)


def read_class_names(source: Any) -> list[str]:
    """Read class names.

    Args:
        source: Anything that `read_class_descriptions` accepts.
    """
    return list(read_class_descriptions(source))


def read_vocabulary(source: Any) -> list[str]:
    """Read the words that suggested names are drawn from. A repeated word counts once.

    Args:
        source: Anything that `read_class_descriptions` accepts.
    """
    entries, source_name = _read_entries(source, "the vocabulary")
    spellings: dict[str, str] = {}
    for word, _ in entries:
        spellings.setdefault(normalize_class_name(word), word)
    check_class_names(spellings.values(), source_name, MAX_VOCABULARY)
    return list(spellings.values())

"""Embeddings in a table: which column holds the paths, and which columns hold the vectors."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from .columns import is_image_record
from .names import normalize_class_name
from .rows import HEADER_SEARCH_ROWS, Row, read_rows, report
from .tables import (
    INDEX_TITLES,
    NAME_TITLES,
    PATH_TITLES,
    is_blank,
    iterate_body,
    normalize_titles,
    parse_number,
    report_ignored_columns,
    report_title_rows,
    unescape_cell,
)

MAX_FILE_MEGABYTES = 2000
MAX_CELLS = 250_000_000  # 1 GB as float32
MIN_DIMENSIONS = 8  # Beside a column of paths, fewer numbers are metadata, such as a size or a bounding box.

_NUMBERED_PATTERN = re.compile(r"(\D*)\d+\W?")
_NON_FEATURE_TITLES = {*PATH_TITLES, *NAME_TITLES, *INDEX_TITLES, "index"}
_SUMMARY_LABELS = {"total", "grand total", "sum", "mean", "average"}
# A sequence of numbers as Python, NumPy or PyTorch prints it, such as `[np.float32(0.5), ...]` or `tensor([0.5, ...])`.
_LIST_PATTERN = re.compile(r"\s*(tensor\(|array\()?[\[(]\s*(np\.\w+\()?[-+\d.].*[\])]\s*", re.DOTALL)
_LIST_SYNTAX_PATTERN = re.compile(r"(tensor|array|np\.\w+)\(|[,\[\]()]")
# Row names, which have no title, are paths unless another column has a more specific title than `name`.
_PATH_TITLES = (*(title for title in PATH_TITLES if title not in NAME_TITLES), *INDEX_TITLES, "name")


@dataclass(frozen=True)
class _Layout:
    """The roles of a table's columns.

    Attributes:
        path_index: The column of paths, if there is one.
        vector_indices: One column of lists, or several columns of numbers.
        is_explicit: Whether lists or numbered titles mark those columns. Otherwise they are all numeric columns.
    """

    path_index: int | None
    vector_indices: list[int]
    is_explicit: bool


def _is_number(cell: Any) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, int | float | np.number)
    try:
        parse_number(cell)
    except ValueError:
        return False
    return True


def is_vector(value: Any) -> bool:
    """Return whether a value is a list or tuple of numbers, or a one-dimensional array or tensor of floats.

    Args:
        value: A value of any type.
    """
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(number, int | float | np.number) for number in value)
    return getattr(value, "ndim", 0) == 1 and "float" in str(value.dtype)


def _is_list(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_LIST_PATTERN.fullmatch(cell))
    return is_vector(cell.tolist() if getattr(cell, "ndim", 0) == 1 else cell)


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str | os.PathLike) and not (is_blank(cell) or _is_number(cell) or _is_list(cell))


def _find_path_index(titles: list[str], cells: Sequence[Any], source_name: str) -> int | None:
    """Prefer text under a path title, then the only other text that is no label, then ids under a path title."""
    texts = [index for index, cell in enumerate(cells) if _is_text(cell)]
    titled = [index for title in _PATH_TITLES for index in texts if titles[index] == title]
    others = [index for index in texts if titles[index] not in NAME_TITLES]
    if not titled and len(others) > 1:
        raise InputError(
            f"The columns {titles[others[0]]!r} and {titles[others[1]]!r} of {source_name} could each hold the paths. "
            "Call the column of paths 'path'."
        )
    ids = [titles.index(title) for title in PATH_TITLES if title in titles and _is_number(cells[titles.index(title)])]
    return next(chain(titled, others, ids), None)


def _choose_layout(titles: list[str], cells: Sequence[Any], source_name: str) -> _Layout:
    """Assign the columns from their normalized titles, which are empty without a header, and the first row."""
    path_index = _find_path_index(titles, cells, source_name)
    series = defaultdict(list)
    for index, title in enumerate(titles):
        match = _NUMBERED_PATTERN.fullmatch(title)
        if match and index != path_index and not title.startswith("unnamed"):
            series[match[1]].append(index)
    # A candidate is (dimension count, column indices): a column of lists, or a series of numbered columns.
    candidates = [(len(_parse_list(cell)), [index]) for index, cell in enumerate(cells) if _is_list(cell)]
    for indices in series.values():
        if len(indices) > 1 and any(_is_number(cells[index]) for index in indices):
            candidates.append((len(indices), indices))
    wide = [indices for dimension_count, indices in candidates if dimension_count >= MIN_DIMENSIONS]
    if len(wide) > 1:
        raise InputError(
            f"There are two embeddings in {source_name}, starting at the columns {titles[wide[0][0]]!r} and "
            f"{titles[wide[1][0]]!r}. Remove one, or number their columns as one series."
        )
    if wide:
        return _Layout(path_index, wide[0], is_explicit=True)
    numbers = [index for index, cell in enumerate(cells) if _is_number(cell)]
    if any(titles):
        numbers = [index for index in numbers if titles[index] not in _NON_FEATURE_TITLES]
    if len(candidates) == 1 and len(numbers) < candidates[0][0] + MIN_DIMENSIONS:
        return _Layout(path_index, candidates[0][1], is_explicit=True)
    return _Layout(path_index, numbers, is_explicit=False)


def _parse_list(cell: Any) -> Any:
    return _LIST_SYNTAX_PATTERN.sub(" ", cell).split() if isinstance(cell, str) else cell


def _check_columns(titles: list[str], layout: _Layout, vectors: np.ndarray, source_name: str) -> None:
    """Report what was chosen, and refuse integer columns that were taken only because they hold numbers."""
    names = [repr(titles[index]) if titles[index] else f"column {index + 1}" for index in layout.vector_indices]
    if len(names) > 1 and not layout.is_explicit:
        is_integer = (vectors == vectors.round()).all(axis=0)
        is_metadata = is_integer & vectors.any(axis=0)
        if is_metadata.any() and not is_integer.all():
            listed = ", ".join(names[index] for index in np.flatnonzero(is_metadata)[:10])
            raise InputError(
                f"In {source_name}, {listed} hold only integers, unlike the other columns. Remove them, or give "
                "the columns of the embedding numbered titles, such as x0, x1, x2."
            )
        if any(titles):
            report(
                f"All {len(names)} columns of numbers in {source_name}, {names[0]} to {names[-1]}, are the embedding."
            )
    used = {*layout.vector_indices, layout.path_index}
    unused = [index for index, title in enumerate(titles) if index not in used and title not in INDEX_TITLES]
    report_ignored_columns(titles, unused, source_name, f"the embedding {' to '.join(names[:1] + names[1:][-1:])}")


def _holds_vector(titles: list[str], cells: Sequence[Any], source_name: str) -> bool:
    """Return whether the first row of a table holds an embedding, and not only an image with its metadata."""
    layout = _choose_layout(titles, cells, source_name)
    values = [cells[index] for index in layout.vector_indices]
    if len(values) == 1 and _is_list(values[0]):
        values = _parse_list(values[0])
    is_abbreviated = any(isinstance(value, str) and value == "..." for value in values)
    has_path = layout.path_index is not None and _is_text(cells[layout.path_index])
    has_image = any(title in PATH_TITLES and not _is_number(cell) for title, cell in zip(titles, cells))
    if not any(titles) or not (has_path or has_image):
        return len(values) > 1
    if not layout.is_explicit:
        values = [value for value in values if (parse_number(value) if isinstance(value, str) else value) % 1 > 0]
    return len(values) >= MIN_DIMENSIONS or is_abbreviated


def _is_data_row(row: Row, min_numbers: int) -> bool:
    """Return whether a row holds a vector. A header has no numbers, or numbers that count its columns."""
    numbers = [parse_number(cell) for cell in row.cells if _is_number(cell)]
    is_counting = bool(numbers) and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return any(map(_is_list, row.cells)) or len(numbers) >= min_numbers and not is_counting


def _open_table(path: Path) -> tuple[list[Row], Row, Iterator[Row]] | None:
    """Return the title rows, the header and the rows of data, or `None` if no top row holds a vector.

    The header has one cell for each column. Its cells are empty if the file has no header.
    """
    rows = read_rows(path, MAX_FILE_MEGABYTES, MAX_CELLS, delimiters="\t;,| ")
    head = list(islice(rows, HEADER_SEARCH_ROWS))
    min_numbers = max([2, *(sum(map(_is_number, row.cells)) // 2 for row in head)])
    start = next((index for index, row in enumerate(head) if _is_data_row(row, min_numbers)), None)
    if start is None:
        return None
    top_rows = head[:start]
    first_row = head[start]
    # A title row fills one cell, and a header about as many as a row of data.
    has_header = top_rows and 2 * sum(map(bool, top_rows[-1].cells)) >= sum(map(bool, first_row.cells))
    header = top_rows.pop() if has_header else Row(first_row.line_number, [])
    if header.delimiter and len(header.cells) == len(first_row.cells) - 1:  # R writes no title above the row names.
        header.cells.insert(0, "")
    width = max(len(header.cells), len(first_row.cells))
    for row in (header, first_row):  # A workbook omits empty cells at the end of a row.
        row.cells.extend([""] * (width - len(row.cells)))
    return top_rows, header, iterate_body(header, chain(head[start:], rows), str(path))


def has_embeddings(source: Any) -> bool:
    """Return whether a table holds vectors, as opposed to listing images.

    Args:
        source: The `Path` of a CSV file or a workbook, or a DataFrame.
    """
    if not isinstance(source, Path):
        frame = _reset_path_index(source.head(1))
        return len(frame) > 0 and _holds_vector(normalize_titles(frame.columns), list(frame.iloc[0]), "the table")
    table = _open_table(source)
    if table is None:
        return False
    _, header, rows = table
    return _holds_vector(normalize_titles(header.cells), next(rows).cells, str(source))


def _reset_path_index(frame: Any) -> Any:
    """Make a column of an index that is not made of integers."""
    if frame.index.dtype.kind in "iu":
        return frame
    if frame.index.names == [None]:
        frame = frame.rename_axis("image id")
    return frame.reset_index(allow_duplicates=True)


def _parse_numbers(cells: list[str]) -> list[float]:
    """Parse one cell that holds a list, or one cell for each number."""
    if len(cells) == 1:
        cells = _parse_list(cells[0])
    with suppress(ValueError):
        return list(map(float, cells))
    if "..." in cells:
        raise ValueError("a list is abbreviated with '...'; convert each array with tolist() before saving")
    text = "".join(cells)
    if "," in text and "." in text:
        raise ValueError("its numbers have both ',' and '.'; save them without thousands separators")
    return list(map(parse_number, cells))


def stack_vectors(vectors: Sequence[Any]) -> np.ndarray:
    """Stack vectors into a float32 matrix. Raises `ValueError` if their lengths differ.

    Args:
        vectors: Sequences of numbers.
    """
    lengths = set(map(len, vectors))
    if len(lengths) > 1:
        raise ValueError(f"some vectors have {min(lengths)} numbers and others {max(lengths)}")
    return np.array(vectors, np.float32)


def read_embedding_file(path: Path) -> tuple[list[str] | None, np.ndarray]:
    """Read embeddings from a CSV file or a workbook, one row at a time.

    Args:
        path: The file.

    Returns:
        The path of each row, if there are paths, and (row_count, feature_dim) float32 vectors.
    """
    table = _open_table(path)
    if table is None:
        raise ValueError(f"none of its first {HEADER_SEARCH_ROWS} rows holds a vector")
    title_rows, header, rows = table
    report_title_rows(title_rows, str(path))
    titles = normalize_titles(header.cells)
    first_row = next(rows)
    layout = _choose_layout(titles, first_row.cells, str(path))
    paths = []
    vectors = []
    for row in chain([first_row], rows):
        try:
            vectors.append(np.array(_parse_numbers([row.cells[index] for index in layout.vector_indices]), np.float32))
            if layout.path_index is not None:
                paths.append(unescape_cell(row.cells[layout.path_index]))
        except IndexError:
            raise ValueError(f"line {row.line_number} has only {len(row.cells)} cell(s)") from None
        except ValueError as error:
            raise ValueError(f"line {row.line_number}: {error}") from None
    if paths and normalize_class_name(paths[-1]) in _SUMMARY_LABELS:
        report(f"The last row of {path}, {paths.pop()!r}, is a summary and is ignored.")
        vectors.pop()
    matrix = stack_vectors(vectors)
    _check_columns(titles, layout, matrix, str(path))
    return paths or None, matrix


def read_embedding_frame(frame: Any) -> tuple[list[Any] | None, np.ndarray]:
    """Read embeddings from a DataFrame.

    Args:
        frame: The table. An index that is not made of integers counts as a column.

    Returns:
        The path of each row, if there are paths, and (row_count, feature_dim) float32 vectors.
    """
    frame = _reset_path_index(frame)
    titles = normalize_titles(frame.columns)
    cells = list(frame.iloc[0])
    layout = _choose_layout(titles, cells, "the table")
    if len(layout.vector_indices) == 1:
        vectors = stack_vectors([_parse_list(cell) for cell in frame.iloc[:, layout.vector_indices[0]]])
    else:
        vectors = frame.iloc[:, layout.vector_indices].to_numpy(np.float32, copy=True)
    _check_columns(titles, layout, vectors, "the table")
    for index, cell in enumerate(cells):
        if is_image_record(cell):
            paths = [record["path"] for record in frame.iloc[:, index]]
            if all(paths) and len(set(paths)) == len(paths):
                return paths, vectors
    return None if layout.path_index is None else list(frame.iloc[:, layout.path_index]), vectors

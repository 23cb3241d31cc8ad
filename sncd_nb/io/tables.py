"""Tables with a header: the rule that finds the header and the columns, and the CSV writer."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import write_text
from .names import normalize_class_name
from .rows import HEADER_SEARCH_ROWS, Row, read_rows, report

# Normalized column titles, most preferred first.
PATH_TITLES = (
    *("path", "paths", "filepath", "file path", "image path", "img path", "filename", "filenames", "file name"),
    *("file", "image", "image name", "image file", "img", "photo", "picture", "image id", "id", "name"),
)
NAME_TITLES = (
    *("name", "label", "labels", "class", "class name", "classname", "label name", "category", "species"),
    *("truth", "ground truth", "true label", "true name", "correction", "corrected name", "target", "answer"),
)
INDEX_TITLES = ("", "unnamed: 0")  # a row index that pandas wrote, before and after pandas reads the file again
# Columns of the tables that this package writes. Ignoring them is not reported.
_OUTPUT_TITLES = {"cluster", "confidence", "revision", "size", "suggestion", "suggestions"}

# Matching leading apostrophes too makes the escape reversible. The script of the report uses the same pattern.
FORMULA_PATTERN = re.compile(r"^'*(\s*[-=+@]|[\t\r\n])")


def escape_cell(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Args:
        cell: The text.
    """
    return "'" + cell if FORMULA_PATTERN.match(cell) else cell


def unescape_cell(cell: str) -> str:
    """Reverse `escape_cell`.

    Args:
        cell: The text as it is in the file.
    """
    return cell[1:] if cell[:1] == "'" and FORMULA_PATTERN.match(cell) else cell


def parse_number(text: str) -> float:
    """Parse a number as spreadsheets write it. Raises `ValueError` for other text.

    Args:
        text: The number, which may have a decimal comma or a percent sign.
    """
    text = text.strip().removeprefix("'").replace(",", ".").replace("\u2212", "-")
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def is_blank(cell: Any) -> bool:
    """Return whether a cell is whitespace, or one of the missing values of pandas.

    Args:
        cell: A value of any type.
    """
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or str(cell) == "nan"


def write_table(path: str | Path, rows: Iterable[Sequence[Any]]) -> bytes:
    """Write a CSV file atomically, so that a spreadsheet shows accents and runs no text as a formula.

    Args:
        path: The file to create or replace.
        rows: The header, then the rows.

    Returns:
        The bytes that were written.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    quoting_writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [escape_cell(cell) if isinstance(cell, str) else cell for cell in row]
        if any(str(cell).startswith(" ") for cell in cells):  # Only quotes preserve a leading space.
            quoting_writer.writerow(cells)
        else:
            writer.writerow(cells)
    text = buffer.getvalue()
    return write_text(path, text if text.isascii() else "\ufeff" + text)


@dataclass(frozen=True)
class Table:
    """A table of text.

    Attributes:
        source_name: The file or argument that it comes from, for messages.
        titles: The normalized title of each column.
        rows: The cells of each row below the header. A row can be shorter or longer than `titles`.
        line_numbers: The line of the file on which each row starts.
    """

    source_name: str
    titles: list[str]
    rows: list[list[str]]
    line_numbers: list[int]

    def get_column(self, column: str | int) -> list[str]:
        """Return the cells of one column, with `""` for a missing cell.

        Args:
            column: Its normalized title, which must be unique, or its index.
        """
        if isinstance(column, str):
            if self.titles.count(column) != 1:
                raise InputError(f"{self.source_name} has {self.titles.count(column)} columns {column!r}. Give one.")
            column = self.titles.index(column)
        return [unescape_cell(cells[column]) if column < len(cells) else "" for cells in self.rows]

    def describe_row(self, index: int) -> str:
        """Return the start of a message about a row, such as `Line 7 of truth.csv`.

        Args:
            index: Index into `rows`.
        """
        return f"Line {self.line_numbers[index]} of {self.source_name}"

    def find_filled_columns(self) -> list[int]:
        """Return the indices of the columns in which any cell has text."""
        return sorted({index for cells in self.rows for index, cell in enumerate(cells) if cell.strip()})


def iterate_body(header: Row, rows: Iterable[Row], source_name: str) -> Iterator[Row]:
    """Yield the rows below a header, without the copies of the header that concatenated files have.

    Args:
        header: The row of titles. A row of delimited text that fills more cells is refused.
        rows: The rows below it.
        source_name: Where they come from, for messages.
    """
    for row in rows:
        cells = row.cells
        if row.delimiter and "".join(cells[len(header.cells) :]).strip():
            raise InputError(
                f"Line {row.line_number} of {source_name} has more cells than line {header.line_number}. "
                f"Put double quotes around a value that contains {row.delimiter!r}."
            )
        if row.delimiter and len(cells) < len(header.cells) and re.search("[\r\n]", cells[-1]):
            raise InputError(f"The quote before {cells[-1].splitlines()[0]!r:.60} in {source_name} is never closed.")
        if len(cells) < 2 or cells != header.cells:
            yield row


def create_table(header: Row, rows: Iterable[Row], source_name: str) -> Table:
    """Collect the rows below a header.

    Args:
        header: The row of titles.
        rows: The rows below it.
        source_name: Where they come from, for messages.
    """
    body = list(iterate_body(header, rows, source_name))
    titles = normalize_titles(header.cells)
    return Table(source_name, titles, [row.cells for row in body], [row.line_number for row in body])


def normalize_titles(titles: Iterable[Any]) -> list[str]:
    """Return column titles in the form in which they are compared.

    Args:
        titles: The cells of a header, or the column labels of a DataFrame.
    """
    return [normalize_class_name(str(title)) for title in titles]


def report_title_rows(rows: Sequence[Row], source_name: str) -> None:
    """Report the rows that were dropped above a header.

    Args:
        rows: The dropped rows, if any.
        source_name: Where they come from.
    """
    if rows:
        text = " ".join(rows[0].cells).strip()
        report(f"{len(rows)} line(s) above the table in {source_name} are ignored, starting with {text!r:.60}.")


def report_ignored_columns(titles: Sequence[Any], indices: Iterable[int], source_name: str, used: str) -> None:
    """Report the columns that a reader did not use.

    Args:
        titles: The title of each column.
        indices: The unused columns that hold data. An untitled first column is a row index, and is not reported.
        source_name: Where they come from.
        used: Description of what was read instead, such as `'path' and 'label'`.
    """
    ignored = []
    for index in indices:
        title = str(titles[index]) if index < len(titles) else ""
        if title not in _OUTPUT_TITLES and (index > 0 or title not in INDEX_TITLES):
            ignored.append(repr(title) if title else f"column {index + 1}")
    if ignored:
        more = f" and {len(ignored) - 10:,} more" if len(ignored) > 10 else ""
        report(f"Reading {used} from {source_name}, and ignoring {', '.join(ignored[:10])}{more}.")


def reset_named_index(frame: Any) -> Any:
    """Return a DataFrame in which a named index has become a column.

    Args:
        frame: A pandas DataFrame. Its index is dropped if it has no name, or the name of a column.
    """
    return frame.reset_index(drop=frame.index.name is None or frame.index.name in frame.columns)


def convert_data_frame(frame: Any, source_name: str = "the table") -> Table:
    """Convert every cell of a DataFrame to text.

    Args:
        frame: A pandas DataFrame. A named index becomes a column.
        source_name: What messages call it.
    """
    frame = reset_named_index(frame)
    rows = [["" if is_blank(cell) else str(cell) for cell in row] for row in frame.itertuples(index=False, name=None)]
    return Table(source_name, normalize_titles(frame.columns), rows, list(range(1, len(rows) + 1)))


def read_table(source: Any, required_columns: Sequence[str | Sequence[str]]) -> Table:
    """Read a table. Its header is the first row that has a title for every required column.

    Args:
        source: A CSV file or workbook, a DataFrame, or a `Table`.
        required_columns: For each column, its normalized title or a sequence of alternative titles.
    """
    alternatives = [[column] if isinstance(column, str) else column for column in required_columns]

    def is_header(cells: list[str]) -> bool:
        titles = set(normalize_titles(cells)) - {""}
        return len(titles) >= len(alternatives) and all(titles.intersection(column) for column in alternatives)

    expected = ",".join(column[0] for column in alternatives)
    if not isinstance(source, str | os.PathLike):
        table = source if isinstance(source, Table) else convert_data_frame(source)
        if not is_header(table.titles):
            raise InputError(f"The columns {expected} are required in {table.source_name}.")
        return table
    rows = read_rows(Path(source), is_header=is_header)
    title_rows: list[Row] = []
    for row in islice(rows, HEADER_SEARCH_ROWS):
        if is_header(row.cells):
            report_title_rows(title_rows, str(source))
            return create_table(row, rows, str(source))
        title_rows.append(row)
    raise InputError(f"{source} has no header with the required columns. Start it with the line: {expected}")


def report_used_columns(titles: Sequence[str], used: Sequence[int], filled: Iterable[int], source_name: str) -> None:
    """Report which columns hold the paths and the names, if the table has others.

    Args:
        titles: The normalized title of each column.
        used: The indices of the columns that are read.
        filled: The indices of the columns that hold data.
        source_name: Where they come from.
    """
    unused = [index for index in filled if index not in used]
    report_ignored_columns(titles, unused, source_name, " and ".join(repr(titles[index]) for index in used))


def find_path_column(titles: Sequence[str], source_name: str) -> int:
    """Return the index of the column with the most preferred of `PATH_TITLES`.

    Args:
        titles: The normalized title of each column.
        source_name: Where they come from, for the error message.
    """
    for title in PATH_TITLES:
        if title in titles:
            return titles.index(title)
    raise InputError(f"There is no column of paths in {source_name}. Call it 'path'.")


def find_label_columns(
    titles: Sequence[str], get_column: Callable[[int], Sequence[Any]], source_name: str
) -> tuple[int, int]:
    """Find the column of paths and the column of class names. Text is preferred to ids and to an empty column.

    Args:
        titles: The normalized title of each column.
        get_column: Returns the cells of the column with a given index.
        source_name: Where they come from, for error messages.

    Returns:
        The indices of the two columns.
    """
    path_index = find_path_column(titles, source_name)
    candidates = [index for index, title in enumerate(titles) if title in NAME_TITLES and index != path_index]
    if not candidates and titles[path_index] == "name":
        remedy = "To rename clusters, edit the run's own groups.csv." if "cluster" in titles else "Call it 'path'."
        raise InputError(f"There is no column of paths in {source_name}. {remedy}")
    if not candidates:
        raise InputError(f"There is no column of names in {source_name}. Call it 'name' or 'label'.")
    if len(candidates) > 1:
        values = {index: {str(cell) for cell in get_column(index) if not is_blank(cell)} for index in candidates}
        filled = [index for index in candidates if values[index]]
        textual = [index for index in filled if not all(value.strip().isdigit() for value in values[index])]
        candidates = textual or filled or candidates[:1]
    if len(candidates) > 1:
        listed = " and ".join(repr(titles[index]) for index in candidates)
        raise InputError(
            f"The columns {listed} of {source_name} could each hold the names. Rename or remove all but one."
        )
    return path_index, candidates[0]

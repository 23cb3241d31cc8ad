"""The one reader of delimited text and workbooks: a file becomes rows of text cells."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from ..base.errors import InputError, require_extra
from ..base.files import read_bytes

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
MAX_ROWS = 2_000_000
MAX_CELLS = 10_000_000
MAX_LINE_LENGTH = 2_000_000
MAX_WORKBOOK_MEGABYTES = 250  # after decompression
HEADER_SEARCH_ROWS = 20

_SAMPLE_LENGTH = 2**18
_MAX_MESS_RATIO = 0.5  # The default of charset-normalizer, 0.2, refuses short lists with many accents.
_QUOTED_PATTERN = re.compile(r'(?<![^\s,;|])("[^"]*")+')
_DIRECTIVE_PATTERN = re.compile(r"(sep=.|```\w*)\s*")  # Excel's delimiter hint, and a Markdown code fence


@dataclass(frozen=True, slots=True)
class Row:
    """A row that is not blank.

    Attributes:
        line_number: Its number in the file, from 1.
        cells: The text of its cells. Rows of one file can differ in length.
        delimiter: The character that separated the cells; empty in a workbook.
    """

    line_number: int
    cells: list[str]
    delimiter: str = ""


HeaderTest = Callable[[list[str]], bool]


def report(message: str) -> None:
    """Tell the user what a reader dropped or chose.

    Args:
        message: Text of the warning.
    """
    warnings.warn(message, stacklevel=2)


def _detect_encoding(content: bytes, path: str | Path) -> str:
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            content.decode()
            return "utf_8"
    from charset_normalizer import from_bytes

    encodings = ["utf_8", "utf_16", "utf_16_le" if b"\0" in content else "cp1252"]
    matches = from_bytes(content, cp_isolation=encodings, threshold=_MAX_MESS_RATIO, preemptive_behaviour=False)
    if not matches:
        raise InputError(f'Cannot read {path} as text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8" or .xlsx).')
    match = max(matches, key=lambda candidate: "utf_8" in candidate.could_be_from_charset)
    word = re.search(r"\w{0,20}[^\0-\x7f]+\w*", str(match))
    if match.encoding == "cp1252" and word:
        report(f"{path} is not UTF-8 and is read as Windows-1252. If {word[0]!r:.40} is wrong, save it as UTF-8.")
    return match.encoding


def _detect_delimiter(sample: str, delimiters: str, is_header: HeaderTest | None) -> str:
    """Choose the delimiter that yields a header, or else the one that occurs in the most lines."""
    if is_header is not None:
        for delimiter in delimiters:
            with suppress(csv.Error):
                rows = csv.reader(io.StringIO(sample, None), delimiter=delimiter, skipinitialspace=True)
                if any(map(is_header, islice(rows, HEADER_SEARCH_ROWS))):
                    return delimiter
    lines = _QUOTED_PATTERN.sub("", sample).strip().splitlines()
    if len(lines) == 1 and "\t" not in lines[0] and " " not in delimiters:
        delimiter = max(delimiters, key=lines[0].count)
    else:
        delimiter = max(delimiters.strip(" "), key=lambda mark: sum(mark in line for line in lines))
    if delimiter in "".join(lines):
        return delimiter
    return " " if " " in delimiters else ","


def _iterate_lines(file: TextIO, source_name: str) -> Iterator[str]:
    for line in iter(partial(file.readline, MAX_LINE_LENGTH), ""):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"A line of {source_name} is over the limit of {MAX_LINE_LENGTH:,} characters.")
        line = line.replace("\ufeff", "")  # Concatenated files have several byte order marks.
        yield "\n" if _DIRECTIVE_PATTERN.fullmatch(line) else line


def _iterate_text_rows(file: TextIO, source_name: str, delimiters: str, is_header: HeaderTest | None) -> Iterator[Row]:
    sample = file.read(_SAMPLE_LENGTH).replace("\ufeff", "")
    file.seek(0)
    delimiter = _detect_delimiter(sample, delimiters, is_header)
    # A file name can start with a space, so spaces are skipped only in a file that pads its cells.
    is_padded = delimiter == " " or f"{delimiter} " in sample.partition("\n")[0] or f'{delimiter} "' in sample
    reader = csv.reader(_iterate_lines(file, source_name), delimiter=delimiter, skipinitialspace=is_padded)
    line_number = 1
    try:
        for cells in reader:
            yield Row(line_number, cells, delimiter)
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {line_number} of {source_name}: {error}. Look for a quote that is never closed."
        ) from None


def _iterate_workbook_rows(content: bytes, path: str | Path) -> Iterator[Row]:
    require_extra("openpyxl", "excel", f"Reading {path}")
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_MEGABYTES * 10**6:
                raise ValueError(f"it unpacks to over the limit of {MAX_WORKBOOK_MEGABYTES} MB")
        with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as workbook:
            sheet, *others = (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible")
            if any(other.max_row != 1 for other in others):
                report(f"Only the first sheet of {path}, {sheet.title!r}, is read.")
            sheet.reset_dimensions()  # Otherwise every row is padded to the farthest cell that was ever used.
            for line_number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                yield Row(line_number, ["" if value is None else str(value) for value in values])
    except Exception as error:  # openpyxl raises many types of exception for a damaged file.
        raise InputError(f"Cannot read the workbook {path}: {error}. Save it again, as .xlsx or CSV.") from None


def _apply_limits(rows: Iterator[Row], source_name: str, max_cells: int) -> Iterator[Row]:
    cell_count = 0
    for row in rows:
        cell_count += len(row.cells)
        if cell_count > max_cells or row.line_number > MAX_ROWS:
            raise InputError(
                f"{source_name} is over the limit of {MAX_ROWS:,} rows or {max_cells:,} cells at line "
                f"{row.line_number:,}. Delete the rows and columns that are not needed, empty ones included."
            )
        if "".join(row.cells).strip():
            yield row


def split_rows(text: str, source_name: str) -> Iterator[Row]:
    """Split delimited text into its rows that are not blank.

    Args:
        text: Text in any format that `read_rows` accepts.
        source_name: Where it comes from, for error messages.
    """
    rows = _iterate_text_rows(io.StringIO(text, newline=""), source_name, "\t;,|", None)
    return _apply_limits(rows, source_name, MAX_CELLS)


def read_rows(
    path: str | Path,
    max_megabytes: int = 200,
    max_cells: int = MAX_CELLS,
    delimiters: str = "\t;,|",
    is_header: HeaderTest | None = None,
) -> Iterator[Row]:
    """Stream the rows that are not blank from delimited text, or from the first visible sheet of a workbook.

    Args:
        path: The file. Text is UTF-8, UTF-16 or Windows-1252.
        max_megabytes: A larger file is refused before it is read.
        max_cells: A text file with more cells is refused. The limit for a workbook is always `MAX_CELLS`.
        delimiters: Candidate delimiters, most preferred first. A space is used only if no other occurs.
        is_header: Recognizes the cells of the expected header, which then decides the delimiter.
    """
    path = Path(path).expanduser()
    content = read_bytes(path, max_megabytes)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _apply_limits(_iterate_workbook_rows(content, path), str(path), MAX_CELLS)
    if content.count(b"\n") > MAX_ROWS:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Check that it is the right file.")
    file = io.TextIOWrapper(io.BytesIO(content), _detect_encoding(content, path), newline="")
    return _apply_limits(_iterate_text_rows(file, str(path), delimiters, is_header), str(path), max_cells)

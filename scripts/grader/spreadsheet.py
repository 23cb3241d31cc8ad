"""Writes the gradebook's CSV file, and reads back what the teacher typed into it."""

import csv
import re
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import Any

from grader.gradebook import Entry, Gradebook
from grader.rows import Row
from sncd_nb.base.errors import InputError
from sncd_nb.io.rows import read_rows
from sncd_nb.io.tables import parse_number, unescape_cell, write_table

GRADER_COLUMNS = ["file", "student", "assignment", "variant", "percent", "imported", "to_do", "notes", "written_answer"]
TEACHER_COLUMNS = ["file_under", "override", "written_mark", "comment"]
LAST_COLUMNS = ["seed", "model_experiment", "row_id"]
MAX_ANSWER_LENGTH = 30_000  # Excel breaks a row at a cell of over 32,767 characters
LITERAL_ID_PREFIX = "#"  # makes a spreadsheet keep a numeric id as text
_SCIENTIFIC_PATTERN = re.compile(r"\d([.,]\d+)?E\+\d{1,3}", re.IGNORECASE)


def _is_same_id(cell: str, student: str) -> bool:
    """Return whether a cell is an id, or what a spreadsheet makes of one that it takes for a number."""
    if _SCIENTIFIC_PATTERN.fullmatch(cell) and re.fullmatch(r"\d+(E\d{1,3})?", student, re.IGNORECASE):
        mantissa, exponent = cell.upper().replace(",", ".").split("E")
        last_digit_value = Decimal(10) ** (int(exponent) - len(mantissa.partition(".")[2]))
        return abs(Decimal(f"{mantissa}E{exponent}") - Decimal(student)) < last_digit_value
    cell_digits, student_digits = (re.sub(r"^(\d+)[.,]0+$", r"\1", text).lstrip("0") for text in (cell, student))
    return cell_digits == student_digits


def _parse_typed_id(cell: str, entry: Entry, padded_id_length: int) -> str:
    """Return the `file_under` that a cell means, given the length of the class's zero-padded ids (0 without any)."""
    stored_id = entry.teacher_input.file_under
    if not cell or cell.startswith("0"):  # a spreadsheet drops leading zeros, and never adds them
        return cell
    if stored_id and _is_same_id(cell, stored_id):
        return stored_id
    if cell.startswith(LITERAL_ID_PREFIX):
        return cell.removeprefix(LITERAL_ID_PREFIX).strip()
    if _SCIENTIFIC_PATTERN.fullmatch(cell) or (cell.isdecimal() and len(cell) < padded_id_length):
        raise InputError(
            f"The id that you typed for {entry.file} was saved as {cell}, so your spreadsheet may have dropped digits. "
            f"Type {LITERAL_ID_PREFIX} and then the whole id, save, and grade again."
        )
    return cell


def _parse_mark(cell: str) -> float | None:
    if not cell:
        return None
    mark = parse_number(cell.removesuffix("%"))
    if not 0 <= mark <= 100:
        raise ValueError(cell)
    return mark


def _find_entry(gradebook: Gradebook, cells: dict[str, str], path: Path) -> Entry:
    """Return a row's entry. Release 0.3.0 wrote no `row_id`, so there the file and the assignment identify it."""
    file = cells.get("file", "")
    if cells.get("row_id"):
        candidates = [entry for entry in gradebook.entries if entry.row_id == cells["row_id"]]
    else:
        candidates = [
            entry
            for entry in gradebook.entries
            if entry.file == file and entry.assignment == cells.get("assignment", entry.assignment)
        ]
    if not candidates:
        raise InputError(f"{path} has a row for {file!r}, which was never graded. Remove the row.")
    if len(candidates) > 1:
        raise InputError(
            f"{path} has no row_id for {file!r}, of which there are several versions. Restore that column."
        )
    return candidates[0]


def _apply_cells(entry: Entry, cells: dict[str, str], known_columns: set[str], padded_id_length: int) -> None:
    """Copy a row's edits to its entry. A column that is missing leaves the stored value."""
    teacher_input = entry.teacher_input
    teacher_input.custom_columns = {column: cell for column, cell in cells.items() if column not in known_columns}
    teacher_input.comment = cells.get("comment", teacher_input.comment)
    student_cell = cells.get("student", "")
    has_added_zeros = student_cell.startswith("0") and student_cell != entry.student and student_cell != "0"
    if student_cell and (has_added_zeros or not _is_same_id(student_cell, entry.student)):
        teacher_input.file_under = _parse_typed_id(student_cell, entry, padded_id_length)
    elif "file_under" in cells:
        teacher_input.file_under = _parse_typed_id(cells["file_under"], entry, padded_id_length)
    if "written_mark" in cells:
        teacher_input.written_mark = _parse_mark(cells["written_mark"])
    if "override" in cells:
        teacher_input.override = _parse_mark(cells["override"])
    percent = _parse_mark(cells.get("percent", ""))
    if percent is not None and percent not in entry.published_percents:
        teacher_input.override = percent


def apply_teacher_input(gradebook: Gradebook, path: Path) -> None:
    """Copy what the teacher typed into the entries. A copy that was opened before the last run is read correctly too.

    Args:
        gradebook: Modified in place.
        path: The CSV file, with any common delimiter and decimal mark. It may be missing.
    """
    if not path.exists():
        return
    csv.field_size_limit(max(path.stat().st_size, csv.field_size_limit()))
    rows = [row.cells for row in read_rows(path, is_header=lambda cells: "file" in cells or "row_id" in cells)]
    function_names = {name for entry in gradebook.entries for name in entry.marks.function_marks}
    known_columns = {*GRADER_COLUMNS, *TEACHER_COLUMNS, *LAST_COLUMNS, *function_names}
    padded_ids = [entry.student_id for entry in gradebook.entries if re.fullmatch(r"0\d+", entry.student_id)]
    padded_id_length = max(map(len, padded_ids), default=0)
    seen_ids = set()
    for row in rows[1:]:
        cells = {
            column: unescape_cell(cell.strip()) for column, cell in zip_longest(rows[0], row, fillvalue="") if column
        }
        if not any(cells.values()):
            continue
        entry = _find_entry(gradebook, cells, path)
        if entry.row_id in seen_ids:
            raise InputError(f"{path} has two rows for {entry.file!r}. Remove one.")
        seen_ids.add(entry.row_id)
        try:
            _apply_cells(entry, cells, known_columns, padded_id_length)
        except InputError:
            raise
        except ValueError:
            raise InputError(f"In {path}, the marks of {entry.file} must be numbers from 0 to 100, or empty.") from None


def _format_row(row: Row) -> dict[str, Any]:
    entry = row.entry
    cells = vars(entry) | vars(entry.marks) | vars(entry.teacher_input)
    cells |= {"imported": row.is_imported, "to_do": " ".join(row.to_do), "notes": " ".join(row.notes)}
    if len(entry.marks.written_answer) > MAX_ANSWER_LENGTH:
        cells["written_answer"] = f"{entry.marks.written_answer[:MAX_ANSWER_LENGTH]} [Truncated: open the notebook.]"
    standard_cells = {column: cells[column] for column in (*GRADER_COLUMNS, *TEACHER_COLUMNS, *LAST_COLUMNS)}
    return entry.teacher_input.custom_columns | entry.marks.function_marks | standard_cells


def write_spreadsheet(path: Path, rows: list[Row]) -> None:
    """Write the gradebook's CSV file.

    Args:
        path: The file to create or replace.
        rows: Its rows.
    """
    custom_columns = [column for row in rows for column in row.entry.teacher_input.custom_columns]
    function_columns = [column for row in rows for column in row.entry.marks.function_marks]
    header = list(dict.fromkeys([*GRADER_COLUMNS, *TEACHER_COLUMNS, *custom_columns, *function_columns, *LAST_COLUMNS]))
    table = [[cells.get(column) for column in header] for cells in map(_format_row, rows)]
    write_table(path, [header, *(["" if cell is None else cell for cell in cells] for cells in table)])

"""Writes the students' feedback, and the files that Canvas and Moodle import."""

from collections import Counter
from pathlib import Path

from grader.gradebook import Entry, EntryStatus, Gradebook
from grader.rows import Row
from sncd_nb.base.files import write_text
from sncd_nb.io.tables import write_table

ID_COLUMNS = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]  # Canvas requires them; Moodle asks


def _format_feedback(entry: Entry) -> str:
    teacher_input = entry.teacher_input
    lines = [f"{entry.assignment} {entry.student_id}".strip(), f"Code: {entry.code_mark:g} of 100"]
    if teacher_input.override is not None:
        lines[-1] += f" (set by your teacher; the tests gave {entry.marks.percent:g})"
    if teacher_input.written_mark is not None:
        lines.append(f"Written answer: {teacher_input.written_mark:g}")
    lines += [teacher_input.comment, entry.marks.feedback]
    return "\n".join(filter(None, lines)) + "\n"


def write_feedback(output_directory: Path, rows: list[Row]) -> None:
    """Write one text file for each row, named after its submission, and delete the feedback of former rows.

    Args:
        output_directory: The feedback directory. Where an archived row's name is taken, its file goes to
            `earlier/<assignment>/<row_id>/`.
        rows: The gradebook's rows.
    """
    name_counts = Counter(row.entry.file for row in rows)
    written_paths = set()
    for entry in (row.entry for row in rows):
        path = output_directory / f"{entry.file}.txt"
        if name_counts[entry.file] > 1 and entry.status is EntryStatus.ARCHIVED:
            path = output_directory / "earlier" / entry.assignment / entry.row_id / f"{entry.file}.txt"
        write_text(path, _format_feedback(entry))
        written_paths.add(path)
    for path in list(output_directory.rglob("*.txt")):
        is_feedback = path.name.lower().endswith(".ipynb.txt")
        if is_feedback and path not in written_paths and not any(map(path.samefile, written_paths)):
            path.unlink()


def _write_marks(path: Path, columns: list[str], marks_by_id: dict[str, list]) -> None:
    if marks_by_id:
        table = [[student, "", student, student, "", *marks] for student, marks in marks_by_id.items()]
        write_table(path, [[*ID_COLUMNS, *columns], *table])
    else:
        path.unlink(missing_ok=True)


def write_import_files(output_directory: Path, gradebook: Gradebook, rows: list[Row]) -> None:
    """Write the marks of each assignment, with no empty cell: on import, one would erase an existing mark.

    Written marks are a second column once every student has one, and until then a file of their own.

    Args:
        output_directory: The import directory.
        gradebook: All entries, so that the file of an assignment without rows is deleted.
        rows: The gradebook's rows.
    """
    for assignment in {entry.assignment for entry in gradebook.entries} - {""}:
        entries = [row.entry for row in rows if row.is_imported and row.entry.assignment == assignment]
        written_column = f"{assignment}_written"
        columns = [assignment]
        marks = {entry.student_id: [entry.code_mark] for entry in entries}
        written_marks = {
            entry.student_id: [entry.teacher_input.written_mark]
            for entry in entries
            if entry.teacher_input.written_mark is not None
        }
        if len(written_marks) == len(entries):
            columns.append(written_column)
            marks = {student: marks[student] + written_marks[student] for student in marks}
            written_marks = {}
        _write_marks(output_directory / f"{assignment}.csv", columns, marks)
        _write_marks(output_directory / f"{written_column}.csv", [written_column], written_marks)

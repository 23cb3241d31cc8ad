"""The gradebook's records, and marks.json, which stores them.

The CSV file is a view of this store that the teacher can edit, so a spreadsheet that drops an id's leading zeros does
no harm. No entry is ever deleted.
"""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from sncd_nb.base.errors import InputError
from sncd_nb.base.files import read_json, write_json

STORE_FORMAT = 2
NOBODY = "nobody"  # in `file_under`: do not import this row


@dataclass(frozen=True)
class Marks:
    """What executing a submission gave. All but `function_marks` and `feedback` are columns of the gradebook."""

    seed: int = 0
    variant: str = ""
    percent: float = 0
    function_marks: dict[str, float] = field(default_factory=dict)
    notes: str = ""
    written_answer: str = ""
    model_experiment: str = ""
    feedback: str = ""


@dataclass
class TeacherInput:
    """What the teacher typed into a row. `custom_columns` holds the cells of the columns that they added."""

    file_under: str = ""
    override: float | None = None
    written_mark: float | None = None
    comment: str = ""
    custom_columns: dict[str, str] = field(default_factory=dict)


class EntryStatus(StrEnum):
    """Where an entry's file is. The first two have a row in the gradebook."""

    PRESENT = "present"  # in the directory that was graded last
    ARCHIVED = "archived"  # that directory now holds other work, such as the next assignment
    WITHDRAWN = "withdrawn"  # deleted from among the other submissions of its assignment
    REPLACED = "replaced"  # by another version from the same student


@dataclass
class Entry:
    """One version of one student's submission of one assignment.

    Attributes:
        row_id: Identifies the row in the CSV file.
        file: The path relative to `directory`, when it was last seen.
        assignment: The assignment, or an empty string for a file that cannot be graded.
        student: The id in the notebook.
        directory: The absolute path of the directory that was graded.
        content_hash: `Submission.content_hash`.
        status: Where the file is.
        marks: The result of the last execution.
        variant_id: The id that chose the variant in that execution.
        grading_key: A hash of all that determined `marks`.
        published_percents: Every percent that the row has shown. Any other value in its cell is the teacher's.
        teacher_input: What the teacher typed.
        predecessor_id: The `row_id` of the version that this one follows.
        legacy_hash: In place of `content_hash`, what release 0.3.0 stored.
    """

    row_id: str
    file: str
    assignment: str
    student: str
    directory: str = ""
    content_hash: str = ""
    status: EntryStatus = EntryStatus.PRESENT
    marks: Marks = Marks()
    variant_id: str = ""
    grading_key: str = ""
    published_percents: list[float] = field(default_factory=list)
    teacher_input: TeacherInput = field(default_factory=TeacherInput)
    predecessor_id: str = ""
    legacy_hash: str = ""

    @property
    def student_id(self) -> str:
        """The id that the mark is filed under."""
        return self.teacher_input.file_under or self.student

    @property
    def key(self) -> tuple[str, str]:
        """The assignment and the student. At most one entry with each key is imported."""
        return self.assignment, self.student_id.casefold()

    @property
    def is_excluded(self) -> bool:
        """Whether the teacher has filed it under nobody."""
        return self.teacher_input.file_under.casefold() == NOBODY

    @property
    def has_row(self) -> bool:
        """Whether the gradebook shows it."""
        return self.status in (EntryStatus.PRESENT, EntryStatus.ARCHIVED)

    @property
    def code_mark(self) -> float:
        """The mark for the code, out of 100."""
        return self.marks.percent if self.teacher_input.override is None else self.teacher_input.override


@dataclass
class Gradebook:
    """The content of marks.json.

    Attributes:
        seed: Determines the inputs of new executions.
        entries: Every version of every submission.
        pending_marks: By grading key, the results of a run that has not finished.
    """

    seed: int
    entries: list[Entry] = field(default_factory=list)
    pending_marks: dict[str, Marks] = field(default_factory=dict)

    def add_entry(self, file: str, assignment: str, student: str) -> Entry:
        """Append an entry with a new `row_id`, and return it.

        Args:
            file: See `Entry`.
            assignment: See `Entry`.
            student: See `Entry`.
        """
        self.entries.append(Entry(f"r{len(self.entries) + 1}", file, assignment, student))
        return self.entries[-1]

    def get_entry(self, row_id: str) -> Entry | None:
        """Return the entry with a `row_id`, if there is one.

        Args:
            row_id: Any string.
        """
        return next((entry for entry in self.entries if entry.row_id == row_id), None)


def _migrate_first_format(stored: dict[str, Any]) -> Gradebook:
    """Convert the store of release 0.3.0: one flat row by file name, without the teacher's columns."""
    gradebook = Gradebook(stored["seed"])
    for file, stored_row in stored["marks"].items():
        row = {column: value for column, value in stored_row.items() if column != "file"}
        entry = gradebook.add_entry(file, row.pop("assignment"), row.pop("student"))
        entry.legacy_hash = row.pop("inputs")[0]
        entry.published_percents = [stored["written"].get(file, row)["percent"]]
        common_columns = {column: row.pop(column) for column in vars(Marks()) if column in row}
        entry.marks = Marks(**common_columns, function_marks=row)
    return gradebook


def _parse_entry(fields: dict[str, Any]) -> Entry:
    entry = Entry(**fields)
    entry.status = EntryStatus(fields["status"])
    entry.marks = Marks(**fields["marks"])
    entry.teacher_input = TeacherInput(**fields["teacher_input"])
    return entry


def read_store(path: Path) -> Gradebook:
    """Read a store of the current format or of release 0.3.0.

    Args:
        path: A marks.json file.
    """
    stored = read_json(path)
    try:
        if "format" not in stored:
            return _migrate_first_format(stored)
        if stored["format"] == STORE_FORMAT:
            pending_marks = {key: Marks(**marks) for key, marks in stored["pending_marks"].items()}
            return Gradebook(stored["seed"], list(map(_parse_entry, stored["entries"])), pending_marks)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a backup.") from None
    raise InputError(f"{path} has the format {stored['format']}, and this release reads up to {STORE_FORMAT}. Upgrade.")


def write_store(path: Path, gradebook: Gradebook) -> None:
    """Write a store atomically.

    Args:
        path: A marks.json file.
        gradebook: Its content.
    """
    write_json(path, {"format": STORE_FORMAT} | asdict(gradebook))

"""What `sncd grade` runs: it updates a gradebook, feedback and import files from a directory of notebooks."""

import hashlib
import math
import secrets
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

from tqdm.auto import tqdm

from grader.exports import write_feedback, write_import_files
from grader.gradebook import Entry, Gradebook, Marks, read_store, write_store
from grader.marking import mark_submission
from grader.reconciliation import reconcile_entries
from grader.rows import Row, create_rows
from grader.spreadsheet import apply_teacher_input, write_spreadsheet
from grader.submissions import Submission, list_notebooks, list_other_files, read_cells, read_submission
from notebook_files import ANSWERS_DIRECTORY
from sncd_nb.base.errors import InputError, require_extra
from sncd_nb.base.files import compute_fingerprint, lock_directory

DEFAULT_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True)
class GradingResult:
    """The gradebook's rows, and messages about what this run changed in earlier ones and which files it skipped."""

    rows: list[Row]
    messages: list[str]


@cache
def _hash_answers(assignment: str) -> str:
    if not assignment:
        return ""
    cells = read_cells(ANSWERS_DIRECTORY / f"{assignment}.ipynb")
    return compute_fingerprint([cell.source for cell in cells if cell.is_code])


def _compute_grading_key(entry: Entry, variant_id: str, timeout: float, seed: int) -> str:
    return compute_fingerprint([entry.content_hash, _hash_answers(entry.assignment), variant_id, timeout, seed])


def _recognize_legacy_entries(
    gradebook: Gradebook, submissions: list[Submission], directory: Path, timeout: float
) -> None:
    """Find the unchanged files of entries from release 0.3.0, so that their published marks stand."""
    for entry, submission in product(gradebook.entries, submissions):
        if not entry.legacy_hash or submission.error or submission.student != entry.student:
            continue
        content = (directory / submission.file).read_bytes()
        for variant_id, legacy_timeout in product(
            {entry.student, entry.student_id}, {timeout, DEFAULT_TIMEOUT_SECONDS}
        ):
            inputs = repr((content, variant_id, legacy_timeout, entry.marks.seed))
            if hashlib.sha256(inputs.encode()).hexdigest() == entry.legacy_hash:
                entry.legacy_hash = ""
                entry.content_hash = submission.content_hash
                entry.variant_id = variant_id
                entry.grading_key = _compute_grading_key(entry, variant_id, legacy_timeout, entry.marks.seed)


def _record_marks(entry: Entry, marks: Marks, predecessor: Entry | None, messages: list[str]) -> None:
    """Store the result of an execution. A new version inherits the teacher's marks on an unchanged written answer."""
    teacher_input = entry.teacher_input
    if entry.published_percents:
        if marks.percent != entry.marks.percent:
            messages.append(f"{entry.file}: Graded again, from {entry.marks.percent:g} to {marks.percent:g}.")
        if teacher_input.override is not None or teacher_input.written_mark is not None:
            marks = replace(marks, notes=f"{marks.notes} Graded again after you typed your marks: check them.".strip())
    elif predecessor and predecessor.marks.written_answer == marks.written_answer:
        teacher_input.written_mark = predecessor.teacher_input.written_mark
        teacher_input.comment = predecessor.teacher_input.comment
    entry.marks = marks
    entry.published_percents.append(marks.percent)


@dataclass
class _GradingRun:
    """One invocation. `stored` is the store as it was found, plus the marks that have been computed since."""

    directory: Path
    submissions: list[Submission]
    gradebook_path: Path
    store_path: Path
    timeout: float
    stored: Gradebook

    def update_gradebook(self) -> tuple[Gradebook, list[str]]:
        """Return a copy of the store with the teacher's current input and every submission's marks, and messages."""
        gradebook = deepcopy(self.stored)
        apply_teacher_input(gradebook, self.gradebook_path)
        _recognize_legacy_entries(gradebook, self.submissions, self.directory, self.timeout)
        entry_by_file, messages = reconcile_entries(gradebook, self.submissions, str(self.directory.resolve()))
        submission_by_file = {submission.file: submission for submission in self.submissions}
        # In order of creation, so that a predecessor is marked before its successor.
        entries = [entry for entry in gradebook.entries if entry_by_file.get(entry.file) is entry]
        for entry in tqdm(entries, "grading", disable=None, delay=1):
            variant_id = entry.student or ("" if entry.is_excluded else entry.student_id)
            grading_key = _compute_grading_key(entry, variant_id, self.timeout, gradebook.seed)
            if grading_key != entry.grading_key:
                marks = self._get_marks(submission_by_file[entry.file], variant_id, grading_key)
                _record_marks(entry, marks, gradebook.get_entry(entry.predecessor_id), messages)
                entry.variant_id = variant_id
                entry.grading_key = grading_key
        gradebook.pending_marks = {}
        return gradebook, messages

    def _get_marks(self, submission: Submission, variant_id: str, grading_key: str) -> Marks:
        pending_marks = self.stored.pending_marks
        if grading_key not in pending_marks:
            pending_marks[grading_key] = mark_submission(submission, variant_id, self.timeout, self.stored.seed)
            write_store(self.store_path, self.stored)  # an interrupted run resumes from here
        return pending_marks[grading_key]


def _check_arguments(gradebook_path: Path, store_path: Path, timeout: float, seed: int | None) -> None:
    if seed is not None and seed < 0:
        raise InputError(f"--seed must be an integer >= 0, got {seed}.")
    if not 0 < timeout < math.inf:
        raise InputError(f"--seconds must be a finite number > 0, got {timeout}.")
    if gradebook_path.suffix.lower() != ".csv":
        raise InputError(f"{gradebook_path} cannot be the gradebook. Give a name that ends in .csv.")
    for path in (gradebook_path, store_path.parent):
        if path.exists() and not store_path.exists():
            raise InputError(f"{path} exists, and there is no {store_path} that belongs to it. Choose another name.")


def grade_submissions(
    directory: str | Path, gradebook_path: str | Path, timeout: float = DEFAULT_TIMEOUT_SECONDS, seed: int | None = None
) -> GradingResult:
    """Execute the notebooks that are new or changed, and update the gradebook.

    Args:
        directory: Holds the submissions, at any depth.
        gradebook_path: The CSV file. The store, feedback and import files go to the directory with the same stem.
        timeout: Seconds for each cell and each case.
        seed: Determines the inputs. By default the gradebook's is kept, or a new one is drawn.
    """
    directory = Path(directory).expanduser()
    gradebook_path = Path(gradebook_path).expanduser()
    output_directory = gradebook_path.with_suffix("")
    store_path = output_directory / "marks.json"
    _check_arguments(gradebook_path, store_path, timeout, seed)
    require_extra("ipykernel", "course", "Grading")
    submissions = [read_submission(directory, file) for file in list_notebooks(directory)]
    if not submissions:
        raise InputError(f"{directory} is not a directory that holds .ipynb files. Unpack the submissions into one.")

    with lock_directory(output_directory):
        stored = read_store(store_path) if store_path.exists() else Gradebook(secrets.randbelow(10**9))
        if seed is not None:
            stored.seed = seed
        if not store_path.exists():
            write_store(store_path, stored)
        run = _GradingRun(directory, submissions, gradebook_path, store_path, float(timeout), stored)
        run.update_gradebook()
        # Again, from the marks that are now stored: the teacher may have typed more while the notebooks ran.
        gradebook, messages = run.update_gradebook()
        rows = create_rows(gradebook)
        write_store(store_path, gradebook)
        write_spreadsheet(gradebook_path, rows)
        write_feedback(output_directory / "feedback", rows)
        write_import_files(output_directory / "import", gradebook, rows)
    for file in list_other_files(directory, [gradebook_path, output_directory]):
        messages.append(f"{file}: Not graded. If it is a submission, unpack it or give it the extension .ipynb.")
    return GradingResult(rows, messages)

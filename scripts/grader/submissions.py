"""Reads submitted notebooks without executing them. Only the cells' text is used, since editors drop metadata."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from handouts import ANSWER_PROMPT, get_function_name, hash_line
from notebook_files import get_code, get_directives, list_answers, read_notebook
from sncd_nb.base.errors import InputError
from sncd_nb.base.files import compute_fingerprint, read_text

_STUDENT_PATTERN = re.compile(r"""^STUDENT *(?:: *\w+ *)?= *(?:["'](.*?)["']|(\d+))""", re.MULTILINE)
_CANVAS_PATTERN = re.compile(r"(?P<name>.+?)_(?P<late>LATE_)?(?P<user>\d+)_(?P<upload>\d+)_.+")


@dataclass(frozen=True)
class SourceCell:
    """The text of one cell."""

    is_code: bool
    source: str


@dataclass(frozen=True)
class Submission:
    """A submitted file.

    Attributes:
        file: Its POSIX path relative to the graded directory.
        cells: Its cells.
        assignment: The stem of the assignment's file name; empty if `error` is set.
        student: The id that it gives as `STUDENT`, which may be empty.
        error: Why it cannot be graded.
    """

    file: str
    cells: list[SourceCell]
    assignment: str = ""
    student: str = ""
    error: str = ""

    @property
    def content_hash(self) -> str:
        """A hash of the cells, which outputs and metadata do not affect."""
        return compute_fingerprint([self.error, *([cell.is_code, cell.source] for cell in self.cells)])


@dataclass(frozen=True)
class CanvasUpload:
    """What Canvas puts before the name of a downloaded file: `name_[LATE_]user_upload_`."""

    uploader: tuple[str, str]  # the name and the user id
    upload_id: int
    is_late: bool


def parse_canvas_name(file: str) -> CanvasUpload | None:
    """Parse a file name that has the form of a Canvas download. Other names can have that form by chance.

    Args:
        file: A POSIX path.
    """
    parts = _CANVAS_PATTERN.fullmatch(file.rpartition("/")[2])
    if not parts:
        return None
    return CanvasUpload((parts["name"], parts["user"]), int(parts["upload"]), bool(parts["late"]))


def is_earlier_upload(earlier_file: str, later_file: str) -> bool:
    """Return whether two file names are those of one Canvas user's uploads, in this order.

    Args:
        earlier_file: A POSIX path.
        later_file: Another.
    """
    earlier = parse_canvas_name(earlier_file)
    later = parse_canvas_name(later_file)
    return bool(earlier and later and earlier.uploader == later.uploader and earlier.upload_id < later.upload_id)


def read_cells(path: Path) -> list[SourceCell]:
    """Read the cells of a notebook.

    Args:
        path: Any file.

    Raises:
        InputError: If it is not a notebook.
    """
    text = read_text(path)
    try:
        cells = json.loads(text)["cells"]
        return [SourceCell(cell["cell_type"] == "code", "".join(cell.get("source", ""))) for cell in cells]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path.name} is not a notebook, or is truncated.") from None


@cache
def _list_task_functions() -> dict[str, set[str]]:
    """Return the names of the functions that students write or fix, by assignment."""
    return {
        path.stem: {
            get_function_name(get_code(cell))
            for cell in read_notebook(path)["cells"]
            if get_directives(cell) & {"blank", "planted"}
        }
        for path in list_answers()
    }


def read_submission(directory: Path, file: str) -> Submission:
    """Read a submitted file, and recognize its assignment by the functions that it defines or checks.

    Args:
        directory: The graded directory.
        file: A path relative to it.
    """
    try:
        cells = read_cells(directory / file)
    except InputError as error:
        return Submission(file, [], error=str(error))
    code = "\n".join(cell.source for cell in cells if cell.is_code)
    id_matches = _STUDENT_PATTERN.findall(code)
    student = "".join(id_matches[-1]).strip() if id_matches else ""
    function_names = set(re.findall(r"\b(?:def\s+|check\(\s*)(\w+)", code))
    shared_counts = {assignment: len(function_names & names) for assignment, names in _list_task_functions().items()}
    assignment = max(shared_counts, key=shared_counts.__getitem__)
    if not shared_counts[assignment]:
        return Submission(file, cells, student=student, error="The notebook has no function of any assignment.")
    return Submission(file, cells, assignment, student)


def _list_visible_files(directory: Path) -> list[Path]:
    paths = [path.relative_to(directory) for path in sorted(directory.rglob("*")) if not path.is_dir()]
    return [path for path in paths if not any(part.startswith((".", "__MACOSX")) for part in path.parts)]


def list_notebooks(directory: Path) -> list[str]:
    """Return the relative POSIX paths of the notebooks in a directory tree, except hidden ones.

    Args:
        directory: The graded directory.
    """
    return [path.as_posix() for path in _list_visible_files(directory) if path.suffix.lower() == ".ipynb"]


def list_other_files(directory: Path, excluded_paths: Collection[Path]) -> list[str]:
    """Return the relative POSIX paths of the files that are not graded, except hidden ones.

    Args:
        directory: The graded directory.
        excluded_paths: Files and directories to leave out, such as the grader's own outputs.
    """
    resolved_paths = [path.resolve() for path in excluded_paths]
    return [
        path.as_posix()
        for path in _list_visible_files(directory)
        if path.suffix.lower() != ".ipynb" and not any(map((directory / path).resolve().is_relative_to, resolved_paths))
    ]


def extract_written_answer(cells: list[SourceCell], handout_line_hashes: Collection[str]) -> tuple[str, str]:
    """Find what a student wrote, wherever it stands.

    Args:
        cells: The submission.
        handout_line_hashes: `hash_line` of each line that the student was given.

    Returns:
        The added prose, with everything that was added below the written question; and the added comments in the code.
    """
    prose = []
    comments = []
    is_below_question = False
    for cell in cells:
        is_below_question |= "# Written question" in cell.source or ANSWER_PROMPT in cell.source
        added_lines = [line for line in cell.source.splitlines() if hash_line(line) not in handout_line_hashes]
        if not cell.is_code or is_below_question or cell.source.lstrip().startswith(("'", '"')):
            prose += [line.replace(ANSWER_PROMPT, "") for line in added_lines]
            continue
        for line in added_lines:
            comment = re.search(r"(?:^|\s)(#.*)", line)
            if comment and comment[1].strip() not in ("# your student id", "# your code"):
                comments.append(comment[1])
    return "\n".join(prose).strip(), "\n".join(comments)

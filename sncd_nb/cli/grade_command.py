"""`sncd grade`: marks submitted assignments."""

import sys
from pathlib import Path

from ..base.errors import InputError
from .arguments import Subparsers, add_command


def _find_course_directory(course: str | None) -> Path:
    """Return the teacher's copy of the project, which holds the model answers and the grader."""
    candidates = [Path(course).expanduser()] if course else [Path(__file__).parents[2], Path.cwd()]
    for candidate in candidates:
        if (candidate / "nbs/answers").is_dir():
            if not (candidate / "scripts/grader/gradebook.py").is_file():
                raise InputError(f"The grader in {candidate} is missing or from an earlier release. Update that copy.")
            return candidate.resolve()
    raise InputError("The answers are not in the package. Give --course the teacher's copy of the project.")


def _handle_grade(directory: str, out: str, seconds: float, seed: int | None, course: str | None) -> None:
    sys.path.append(str(_find_course_directory(course) / "scripts"))
    from grader.grading import grade_submissions

    result = grade_submissions(directory, out, seconds, seed)
    print(f"{out} holds {len(result.rows)} notebook(s). The feedback and the files to import are in {out[:-4]}.")
    for message in result.messages:
        print(f"  {message}")
    for row in result.rows:
        if row.to_do:
            print(f"  {row.entry.file}: {' '.join(row.to_do)}")


def register_commands(commands: Subparsers) -> None:
    """Add `grade`.

    Args:
        commands: The subparsers of `sncd`.
    """
    parser = add_command(commands, "grade", _handle_grade, "mark submitted assignments (this runs the students' code)")
    parser.add_argument("directory", metavar="DIR", help="holds the submitted .ipynb files, at any depth")
    parser.add_argument("--out", default="gradebook.csv", metavar="FILE.csv", help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=float, default=60, metavar="S", help="timeout for each cell and case (default: %(default)s)"
    )
    parser.add_argument(
        "--seed", type=int, metavar="N", help="draws the inputs (default: the gradebook's, or a new one)"
    )
    parser.add_argument(
        "--course",
        metavar="DIR",
        help="the teacher's copy of the project (default: the installed one, or the current directory)",
    )

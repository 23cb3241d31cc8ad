"""Marks one submission by executing the student's code.

The student's kernel receives a question's arguments and returns numbers. The seed, the expected values and the marks
stay in this process.
"""

import json
import re
from contextlib import closing
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from grader.gradebook import Marks
from grader.kernel import Kernel
from grader.key import AnswerKey
from grader.submissions import Submission, extract_written_answer
from handouts import collect_line_hashes
from notebook_files import ANSWERS_DIRECTORY
from sncd_nb.base.files import read_text
from sncd_nb.classroom import execution
from sncd_nb.classroom.execution import UNDEFINED_MESSAGE, Request, Response, write_request
from sncd_nb.classroom.questions import Question, Verdict
from sncd_nb.trainer.device import derive_seed

MAX_ABORTED_CELLS = 10  # after this many cells have hung or crashed, the remaining ones are skipped
# An expression, so that it binds no name in the student's namespace.
_IMPORT_EXECUTION = f"__import__('importlib').import_module({execution.__name__!r})"
_DEFINITION_PATTERN = re.compile(r"^((?:@.*\n)*(?:def |class |import |from |\w+ *=))", re.MULTILINE)


def _run_cell(kernel: Kernel, source: str) -> tuple[str, bool]:
    """Return a cell's error, and whether it was aborted. After a syntax error, its other definitions still run."""
    abort_reason = kernel.run(source)
    if abort_reason:
        return abort_reason, True
    if not kernel.last_error:
        return "", False
    syntax_error = re.match(r"((?:Syntax|Indentation|Tab)Error.*) \(.*, line (\d+)\)", kernel.last_error)
    if not syntax_error:
        return f"raised {kernel.last_error}", False
    line = source.lstrip("\n").splitlines()[: int(syntax_error[2])][-1]
    parts = _DEFINITION_PATTERN.split(source)
    was_aborted = any(kernel.run(start + rest) for start, rest in zip(parts[1::2], parts[2::2]))
    return f"raised {syntax_error[1]}, at `{line.strip()[:100]}`", was_aborted


def _run_notebook(kernel: Kernel, code_cells: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return a note for each cell that failed, and that note by the name of each function in the cell."""
    notes = []
    note_by_function: dict[str, str] = {}
    aborted_count = 0
    for cell_number, source in enumerate(code_cells, 1):
        error, was_aborted = _run_cell(kernel, source)
        aborted_count += was_aborted
        if error:
            notes.append(f"Code cell {cell_number} {error}.")
            note_by_function |= dict.fromkeys(re.findall(r"def\s+(\w+)", source), notes[-1])
        if aborted_count == MAX_ABORTED_CELLS:
            notes.append("The cells after it were not run.")
            break
    return notes, note_by_function


def _ask_question(
    kernel: Kernel, key: AnswerKey, function_name: str, question: Question, replaced_functions: tuple[str, ...] = ()
) -> Verdict:
    model_source = key.get_source_without(function_name) if replaced_functions else ""
    request = Request(function_name, question.calls, question.restrictions, model_source, replaced_functions)
    with TemporaryDirectory() as exchange_directory:
        request_path = f"{exchange_directory}/request.pt"
        response_path = f"{exchange_directory}/response.json"
        write_request(request, Path(request_path))
        call = f"{_IMPORT_EXECUTION}.serve_request(globals(), {request_path!r}, {response_path!r})"
        abort_reason = kernel.run(call, replay=False)
        if abort_reason:
            return Verdict(0, f"It {abort_reason}.")
        try:
            return question.score_response(Response(**json.loads(read_text(response_path, max_megabytes=20))))
        except (ValueError, KeyError, TypeError):
            return Verdict(0, "It gave no answer that could be read.")


def _describe_dependency(code_cells: list[str], caller: str, wrong_functions: tuple[str, ...]) -> str:
    caller_source = "\n".join(source for source in code_cells if f"def {caller}(" in source)
    callees = [name for name in wrong_functions if re.search(rf"(?<!def )\b{name}\(", caller_source)]
    return f"Correct once you fix `{'` and `'.join(callees or wrong_functions)}`."


def _collect_verdicts(
    code_cells: list[str], key: AnswerKey, timeout: float
) -> tuple[dict[str, list[Verdict]], list[str]]:
    """Return each function's verdicts, and notes on the cells that failed.

    A case that fails is retried with the model answers in place of the other wrong functions, so a mistake costs once.
    """
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as working_directory,
        closing(Kernel(Path(working_directory), timeout, prelude=_IMPORT_EXECUTION)) as kernel,
    ):
        notes, note_by_function = _run_notebook(kernel, code_cells)
        verdicts = {
            name: [_ask_question(kernel, key, name, question) for question in questions]
            for name, questions in key.questions.items()
        }
        wrong_functions = [name for name in verdicts if any(verdict.credit < 1 for verdict in verdicts[name])]
        for name in wrong_functions:
            other_wrong_functions = tuple(other for other in wrong_functions if other != name)
            for index, verdict in enumerate(verdicts[name]):
                if verdict.hint == UNDEFINED_MESSAGE:
                    verdicts[name][index] = Verdict(0, note_by_function.get(name, UNDEFINED_MESSAGE))
                elif verdict.credit < 1 and other_wrong_functions:
                    retry = _ask_question(kernel, key, name, key.questions[name][index], other_wrong_functions)
                    if retry.credit >= verdict.credit:
                        hint = retry.hint or _describe_dependency(code_cells, name, other_wrong_functions)
                        verdicts[name][index] = Verdict(retry.credit, hint)
    return verdicts, notes


def mark_submission(submission: Submission, variant_id: str, timeout: float, seed: int) -> Marks:
    """Execute a submission and mark it.

    Args:
        submission: The notebook.
        variant_id: The student id that chooses the variant.
        timeout: Seconds for each cell and each question.
        seed: Determines the inputs, which are never those that `check` uses.
    """
    if submission.error:
        return Marks(seed=seed, notes=submission.error, feedback=submission.error)
    answers_path = ANSWERS_DIRECTORY / f"{submission.assignment}.ipynb"
    key = AnswerKey(answers_path, variant_id, derive_seed(seed))
    verdicts, notes = _collect_verdicts([cell.source for cell in submission.cells if cell.is_code], key, timeout)
    if not variant_id:
        notes.append("No student id was found.")
    written_answer, comments = extract_written_answer(submission.cells, collect_line_hashes(answers_path))
    if not written_answer:
        notes.append(f"No written answer was found{', only comments in the code' if comments else ''}.")
    if comments:
        written_answer += f"\n\nComments in the code:\n{comments}"

    feedback_lines = [f"Variant {key.variant}.", *notes] if key.variant else list(notes)
    function_marks = {}
    for name, max_mark in key.max_marks.items():
        function_marks[name] = round(max_mark * fmean(verdict.credit for verdict in verdicts[name]), 1)
        feedback_lines.append(f"\n{name}: {function_marks[name]:g} of {max_mark}")
        for question, verdict in zip(key.questions[name], verdicts[name]):
            feedback_lines.append(verdict.format_line(question.title))
    return Marks(
        seed=seed,
        variant=key.variant,
        percent=round(sum(function_marks.values()), 1),
        function_marks=function_marks,
        notes=" ".join(notes),
        written_answer=written_answer.strip(),
        model_experiment=key.run_experiment(),
        feedback="\n".join(feedback_lines),
    )

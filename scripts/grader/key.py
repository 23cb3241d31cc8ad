"""The answer key: an assignment's model answers in nbs/answers/, evaluated for one student's variant."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from grader.submissions import read_cells
from handouts import PLANTED_BUG_PATTERN, execute_source, get_parameters, plant_bugs
from sncd_nb.classroom.checkers import draw_questions
from sncd_nb.classroom.questions import Exercise, Question


class AnswerKey:
    """Executes the model answers under a student's id.

    Args:
        answers_path: A notebook in nbs/answers/.
        student: The id that chooses the variant.
        seed: Determines the questions' inputs.

    Attributes:
        namespace: The globals of the executed notebook.
        variant: The student's variant, or an empty string if the assignment has none.
        max_marks: The marks of each function, by name.
        questions: The questions of each function, by name.
    """

    def __init__(self, answers_path: Path, student: str, seed: int):
        code_cells = [cell.source for cell in read_cells(answers_path) if cell.is_code]
        sources = [source.replace('STUDENT = ""', f"STUDENT = {student!r}") for source in code_cells]
        self._definitions = [source for source in sources if not re.match(r"#\| (example|marks|experiment)", source)]
        self.namespace: dict[str, Any] = {}
        self._experiments = [source for source in sources if source.startswith("#| experiment")]
        for source in sources:
            if not re.match(r"#\| (example|experiment)", source):
                execute_source(source, self.namespace)
        self.variant: str = getattr(get_parameters(self.namespace), "variant", "")
        self.max_marks: dict[str, int] = self.namespace["MARKS"]
        self.questions = {name: self._draw_questions(name, seed) for name in self.max_marks}

    def run_experiment(self) -> str:
        """Return what the student's experiment should print."""
        namespace = dict(self.namespace)
        return "".join(execute_source(source, namespace) for source in self._experiments)

    def get_source(self, function_name: str) -> str:
        """Return the cell that defines a model answer, or an empty string if the answer is imported.

        Args:
            function_name: A key of `max_marks`.
        """
        return next((source for source in self._definitions if f"def {function_name}(" in source), "")

    def get_source_without(self, function_name: str) -> str:
        """Return a program that defines every model answer but one.

        Args:
            function_name: The answer to leave out.
        """
        return "\n".join(source for source in self._definitions if source != self.get_source(function_name))

    def _draw_questions(self, function_name: str, seed: int) -> list[Question]:
        specification = self.namespace["MARKED"].get(function_name)
        if isinstance(specification, Exercise):
            return self._add_planted_bugs(specification, function_name).draw_questions(seed)
        return specification or draw_questions(function_name, seed)

    def _add_planted_bugs(self, exercise: Exercise, function_name: str) -> Exercise:
        """Return a copy of `exercise` that recognizes the planted bugs that a student has left in."""
        source = self.get_source(function_name)
        line_by_hint = {
            f"One bug is left. Its line should be: {bug[0].split('  #')[0].strip()}": bug[0]
            for bug in PLANTED_BUG_PATTERN.finditer(source)
        }
        if not line_by_hint:
            return exercise
        mistakes = dict(exercise.mistakes)
        for hint, line in (line_by_hint | {"Both bugs are still there.": ""}).items():
            namespace = dict(self.namespace)
            exec(plant_bugs(source, line), namespace)
            mistakes[hint] = namespace[function_name]
        return replace(exercise, mistakes=mistakes, half_credit_hints=tuple(line_by_hint))

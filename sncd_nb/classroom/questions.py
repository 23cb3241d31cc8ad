"""Test cases for a student's function, and how the returned values are scored."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from textwrap import shorten
from typing import Any

import torch
from torch import Tensor

from ..trainer.device import seeded
from .execution import Response, run_calls
from .guard import Restrictions

MAX_ERROR_LENGTH = 300


@dataclass(frozen=True)
class Verdict:
    """The result of one question.

    Attributes:
        credit: The fraction of the question's marks that was earned, from 0 to 1.
        hint: What to tell the student.
    """

    credit: float
    hint: str = ""

    def format_line(self, title: str) -> str:
        """Return one line of feedback.

        Args:
            title: The question's title.
        """
        line = f"{'✓' if self.credit == 1 else '✗'} {title}"
        return f"{line}: {self.hint}" if self.hint else line


@dataclass(frozen=True)
class Question:
    """Calls to a function, and how to score the values that they return.

    Attributes:
        title: Describes the inputs to the student.
        calls: The positional arguments of each call.
        restrictions: What the function must not do.
        score_values: Maps the returned values, one for each call, to a verdict.
    """

    title: str
    calls: list[tuple]
    restrictions: Restrictions
    score_values: Callable[[list], Verdict]

    def score_response(self, response: Response) -> Verdict:
        """Score the outcome of the calls.

        Args:
            response: From `run_calls`, in this process or in a student's kernel.
        """
        if response.error:
            return Verdict(0, str(response.error)[:MAX_ERROR_LENGTH])
        return self.score_values(response.values)

    def score_function(self, function: Callable) -> Verdict:
        """Run a function in this process, and score it.

        Args:
            function: The answer to the question.
        """
        return self.score_response(run_calls(function, self.calls, self.restrictions))


@dataclass(frozen=True)
class Exercise:
    """A function that is scored against a reference solution on random inputs.

    Attributes:
        solution: The reference solution.
        cases: For each question's title, a function that draws the arguments of one call from torch's generator.
        mistakes: For each hint, a wrong implementation that earns it.
        canonicalize: Maps `(value, *arguments)` to what is compared, where several values are correct.
        tolerance: The relative tolerance. The absolute one is a tenth of it.
        half_credit_hints: The keys of `mistakes` that earn half of the marks.
        restrictions: What an answer must not do.
        draw_count: Calls for each case, so that a mistake does not pass by chance.
    """

    solution: Callable
    cases: dict[str, Callable[[], tuple]]
    mistakes: dict[str, Any] = field(default_factory=dict)
    canonicalize: Callable = lambda value, *arguments: value
    tolerance: float = 1e-3
    half_credit_hints: tuple[str, ...] = ()
    restrictions: Restrictions = Restrictions()
    draw_count: int = 6

    def draw_questions(self, seed: int) -> list[Question]:
        """Draw one question for each case.

        Args:
            seed: Determines the inputs. The caller's random state is preserved.
        """
        questions = []
        with seeded(seed):
            for title, draw_arguments in self.cases.items():
                calls = [draw_arguments() for _ in range(self.draw_count)]
                questions.append(Question(title, calls, self.restrictions, partial(self._score_values, calls)))
        return questions

    def _matches(self, function: Callable, calls: list[tuple], values: list) -> bool:
        """Return whether `values` are what `function` returns for `calls`."""
        try:
            for arguments, value in zip(calls, values, strict=True):
                actual = _to_tensor(self.canonicalize(_to_tensor(value), *arguments))
                expected = _to_tensor(self.canonicalize(_to_tensor(function(*arguments)), *arguments))
                if actual.shape != expected.shape or not actual.allclose(expected, self.tolerance, self.tolerance / 10):
                    return False
        except (RuntimeError, IndexError, ValueError):
            return False
        return True

    def _score_values(self, calls: list[tuple], values: list) -> Verdict:
        if self._matches(self.solution, calls, values):
            return Verdict(1)
        if not all(_to_tensor(value).isfinite().all() for value in values):
            return Verdict(0, "The result holds NaN or inf. Look for 0 / 0, the log of 0, or an exp that overflows.")
        for hint, mistake in self.mistakes.items():
            if self._matches(mistake, calls, values):
                return Verdict(0.5 if hint in self.half_credit_hints else 0, hint)
        return Verdict(0, self._describe_difference(calls, values))

    def _describe_difference(self, calls: list[tuple], values: list) -> str:
        arguments, value = next(
            (arguments, value)
            for arguments, value in zip(calls, values)
            if not self._matches(self.solution, [arguments], [value])
        )
        expected = self.solution(*arguments)
        actual_shape = tuple(_to_tensor(value).shape)
        expected_shape = tuple(_to_tensor(expected).shape)
        if actual_shape != expected_shape:
            message = f"The result has the shape {actual_shape}, and should have {expected_shape}."
            return f"{message} Is it transposed?" if actual_shape == expected_shape[::-1] else message
        inputs = ", ".join(map(_abbreviate, arguments))
        return f"For ({inputs}) it returns {_abbreviate(value)}, and should return {_abbreviate(expected)}."


def _to_tensor(value: Any) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64).detach()


def _abbreviate(value: Any) -> str:
    if isinstance(value, dict):
        return "{...}"
    if isinstance(value, str | int):
        return repr(value)
    return shorten(str(_to_tensor(value).round(decimals=5).tolist()), 150, placeholder=" ...")

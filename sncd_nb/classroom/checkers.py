"""What assignments call: `check` tests a function and names the likely mistake; `parameters` draws a variant."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

from ..base.errors import InputError
from ..trainer.device import seeded
from .capstone import create_naming_question
from .guard import Restrictions
from .practice import (
    clustering,
    metrics,
    mutual_information,
    open_set,
    propagation,
    prototypes,
    pseudo_labels,
    similarity,
)
from .questions import Question, Verdict

_PRACTICE_MODULES = (
    metrics,
    clustering,
    prototypes,
    similarity,
    mutual_information,
    pseudo_labels,
    propagation,
    open_set,
)
PRACTICE_EXERCISES = {
    exercise.solution.__name__: replace(exercise, restrictions=Restrictions((exercise.solution.__name__,)))
    for module in _PRACTICE_MODULES
    for exercise in module.EXERCISES
}
CHECKED_FUNCTIONS = (*PRACTICE_EXERCISES, "name_clusters")


def draw_questions(function_name: str, seed: int) -> list[Question]:
    """Draw the questions that `check` asks of a function.

    Args:
        function_name: One of `CHECKED_FUNCTIONS`.
        seed: Determines the inputs.
    """
    if function_name not in CHECKED_FUNCTIONS:
        raise InputError(f"{function_name!r} has no checker. These functions have one: {', '.join(CHECKED_FUNCTIONS)}.")
    if function_name == "name_clusters":
        return [create_naming_question(seed)]
    return PRACTICE_EXERCISES[function_name].draw_questions(seed)


def score_function(function: Callable, function_name: str, seed: int = 0) -> dict[str, Verdict]:
    """Score a function as the answer to an exercise.

    Args:
        function: The answer.
        function_name: One of `CHECKED_FUNCTIONS`.
        seed: Determines the inputs. The caller's random state is preserved.

    Returns:
        The verdict for each case's title.
    """
    questions = draw_questions(function_name, seed)
    with seeded(seed):
        return {question.title: question.score_function(function) for question in questions}


def check(function: Callable) -> None:
    """Print how a function does in each case of its exercise, with a hint where it fails.

    Args:
        function: The answer. Its `__name__` selects the exercise.
    """
    verdicts = score_function(function, function.__name__)
    for title, verdict in verdicts.items():
        print(verdict.format_line(title))
    print(f"{function.__name__}: {fmean(verdict.credit for verdict in verdicts.values()):.0%}")


def parameters(student: str | int, **options: Sequence) -> SimpleNamespace:
    """Choose and print one value of each option, determined by a student's id.

    Args:
        student: The id. Case and surrounding spaces are ignored.
        **options: The values to choose from. Their names, order and `repr` are part of the seed, so changing any of
            them changes every student's variant.

    Returns:
        The chosen values as attributes.
    """
    student = str(student).strip().casefold()
    generator = random.Random(f"{student} {options}")
    chosen = {name: values[int(generator.random() * len(values))] for name, values in options.items()}
    if student:
        print("\n".join(f"{name}: {value}" for name, value in chosen.items()))
    else:
        print("Type your student id above, and run this cell again to see your tasks.")
    return SimpleNamespace(**chosen)

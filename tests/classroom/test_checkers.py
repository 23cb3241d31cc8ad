import importlib
import random

import pytest
import torch

from handouts import read_lesson_solutions, remove_body
from helpers.students import CORRECT_ANSWERS, MISTAKES, define_function
from sncd_nb.base.errors import InputError
from sncd_nb.classroom.checkers import PRACTICE_EXERCISES, check, draw_questions, parameters, score_function
from sncd_nb.classroom.execution import run_calls
from sncd_nb.classroom.guard import Restrictions

each_exercise = pytest.mark.parametrize("name", PRACTICE_EXERCISES)
LESSON_EXERCISES = [name for name, item in PRACTICE_EXERCISES.items() if "classroom" not in item.solution.__module__]


@pytest.fixture(autouse=True)
def seed_python_random():
    random.seed(0)


def collect_credits(function, name, seed=0):
    return {verdict.credit for verdict in score_function(function, name, seed).values()}


def define_in_lesson_module(source, name):
    module = importlib.import_module(PRACTICE_EXERCISES[name].solution.__module__)
    namespace = dict(vars(module), Tensor=torch.Tensor)
    exec(source, namespace)
    return namespace[name]


def has_only_hint(function, name, text):
    return all(verdict.credit == 0 and text in verdict.hint for verdict in score_function(function, name).values())


@pytest.mark.parametrize("name", LESSON_EXERCISES)
def test_check_accepts_the_lessons_solution_retyped(name):
    assert collect_credits(define_in_lesson_module(read_lesson_solutions()[name], name), name) == {1}


@each_exercise
def test_check_accepts_an_independent_solution(name):
    for seed in range(3):
        assert collect_credits(define_function(CORRECT_ANSWERS[name], name), name, seed) == {1}


@pytest.mark.parametrize("name", LESSON_EXERCISES)
def test_check_tells_a_blank_that_it_returns_nothing(name):
    blank = define_in_lesson_module(remove_body(read_lesson_solutions()[name]), name)
    assert has_only_hint(blank, name, "returns nothing")


@each_exercise
def test_check_rejects_a_constant(name):
    assert collect_credits(lambda *arguments: 0.5, name) == {0}


@each_exercise
def test_check_rejects_the_packages_own_function(name):
    assert has_only_hint(PRACTICE_EXERCISES[name].solution, name, "package's own")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@each_exercise
def test_check_names_common_mistakes(name):
    for original, replacement, hint in MISTAKES[name]:
        assert original in CORRECT_ANSWERS[name]
        function = define_function(CORRECT_ANSWERS[name].replace(original, replacement), name)
        verdicts = score_function(function, name).values()
        assert any(verdict.credit == 0 and hint in verdict.hint for verdict in verdicts), (replacement, verdicts)


@each_exercise
def test_listed_mistakes_are_distinguishable(name):
    questions = draw_questions(name, 0)
    for hint, mistake in PRACTICE_EXERCISES[name].mistakes.items():
        verdicts = [
            question.score_response(run_calls(mistake, question.calls, Restrictions())) for question in questions
        ]
        assert hint in [verdict.hint for verdict in verdicts]


@pytest.mark.parametrize(
    "value", ["text", {"a": 1}, [[1], [1, 2]], (torch.ones(2), torch.ones(3)), torch.empty(0), 1j, 10**6], ids=repr
)
def test_check_gives_a_hint_for_a_malformed_result(value):
    for name in ("match", "anchors", "sample_per_class"):
        assert all(verdict.credit == 0 and verdict.hint for verdict in score_function(lambda *_: value, name).values())


def test_check_reports_a_failing_backward_pass():
    assert has_only_hint(lambda g, p: g.exp().mul_(2).mT @ p, "joint", "inplace")


def test_check_prints_partial_credit(capsys):
    check(define_function(CORRECT_ANSWERS["sinkhorn"].replace("sizes.log()", "0"), "sinkhorn"))
    assert capsys.readouterr().out.endswith("✗ clusters of given sizes: `sizes` is ignored.\nsinkhorn: 75%\n")


def test_check_preserves_the_random_state():
    state = torch.get_rng_state()
    check(define_function(CORRECT_ANSWERS["match"], "match"))
    assert torch.equal(torch.get_rng_state(), state)


def test_check_lists_the_exercises_for_an_unknown_name():
    with pytest.raises(InputError, match="'my_sinkhorn'.*sinkhorn, swapped_prediction"):
        check(define_function("def my_sinkhorn(): ...", "my_sinkhorn"))


def test_seed_determines_the_inputs():
    first, repeated, other = (draw_questions("match", seed)[0].calls[0][0] for seed in (1, 1, 2))
    assert torch.equal(first, repeated)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("student", [" AB123 ", "ab123"])
def test_parameters_ignore_case_and_spaces(student):
    assert vars(parameters(student, variant="ABC", k=range(100))) == {"variant": "A", "k": 57}


def test_parameters_spread_variants_evenly():
    variants = [parameters(student, variant="ABC").variant for student in range(300)]
    assert all(80 < variants.count(variant) < 120 for variant in "ABC")


def test_parameters_ask_for_a_missing_id(capsys):
    parameters("", variant="ABC")
    assert capsys.readouterr().out.startswith("Type your student id")

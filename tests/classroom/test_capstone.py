from functools import cache

import pytest
import torch
import torch.nn.functional as F

from grader.key import AnswerKey
from helpers.submissions import create_key, get_answers_path
from sncd_nb.classroom.capstone import accuracies, create_naming_question, draw_piles, paper_names
from sncd_nb.data import fashion
from sncd_nb.encoder import cosine


@cache
def enumerate_namings(cluster_count, name_count):
    """Return the one-hot namings in which two names have two clusters each, as the problems are drawn."""
    namings = F.one_hot(torch.cartesian_prod(*[torch.arange(name_count)] * cluster_count)).float()
    counts = namings.sum(1)
    return namings[(counts.amin(1) == 1) & (counts.amax(1) == 2)]


def name_by_sizes(known, clusters, words, sizes, stock):
    """Apply the Bayes-optimal rule for the sizes and the stock list."""
    namings = enumerate_namings(len(sizes), len(stock))
    posterior = (-((sizes @ namings) / stock).log().square().sum(1) / (2 * 0.2**2)).softmax(0)
    return (posterior[:, None, None] * namings).sum(0).argmax(1)


def name_by_equation_2(known, clusters, words, *_):
    return (cosine(clusters.mean(1), known.mean(1)) @ cosine(words[: len(known)], words[len(known) :])).argmax(1)


def name_by_order(known, clusters, words, sizes, stock):
    return torch.arange(len(clusters)) % len(stock)


def name_as_the_paper(*problem):
    return paper_names(*problem[:3])


@pytest.mark.parametrize("baseline", [name_by_sizes, name_by_equation_2, name_by_order, name_as_the_paper])
def test_baseline_earns_nothing(baseline):
    verdict = create_key("7_capstone").questions["name_clusters"][0].score_function(baseline)
    assert "of the names are correct" in verdict.hint
    assert verdict.credit == 0, verdict.hint


def test_marked_problems_ignore_the_student_and_the_seed():
    other_key = AnswerKey(get_answers_path("7_capstone"), "another", seed=4)
    assert other_key.questions == create_key("7_capstone").questions


def test_marked_problems_differ_from_those_of_check():
    public_sizes = create_naming_question(0).calls[0][3]
    marked_problems = create_key("7_capstone").questions["name_clusters"][0].calls
    assert not any(torch.equal(public_sizes, problem[3]) for problem in marked_problems)


def test_draw_piles_is_deterministic():
    problems, true_names = draw_piles(0)
    assert torch.equal(problems[7][1], create_naming_question(0).calls[7][1])
    assert accuracies(true_names, true_names).mean() == 1


def test_malformed_names_get_a_hint():
    question = create_naming_question(0)
    assert "from 0" in question.score_values([[7] * len(problem[1]) for problem in question.calls]).hint
    assert "each cluster" in question.score_values([[0] * 20 for _ in question.calls]).hint


def test_loading_the_data_set_is_refused():
    question = create_naming_question(0)
    assert "package's own `fashion`" in question.score_function(lambda *problem: fashion()).hint

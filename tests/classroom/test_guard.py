import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers.students import CORRECT_ANSWERS, define_function
from helpers.submissions import compute_credit, create_key
from sncd_nb import clustering, metrics
from sncd_nb.classroom.checkers import draw_questions

SINKHORN_SOURCES = {
    "pasted": CORRECT_ANSWERS["sinkhorn"] + "solve = sinkhorn\n",
    "pasted and renamed": CORRECT_ANSWERS["sinkhorn"].replace("def sinkhorn", "def solve"),
    "imported": "from sncd_nb.clustering import sinkhorn as solve\n",
}
WRAPPERS = {
    "queued_targets": """
def queued_targets(scores, queue, epsilon, iterations):
    return solve(torch.cat([queue, scores]), epsilon, iterations)[len(queue):]
""",
    "predicted_target": """
def predicted_target(share, margin, epsilon):
    return solve(margin * torch.eye(2), epsilon, 300, torch.tensor([share, 1 - share]))[0, 0] / (2 * share)
""",
}


def match_in_thread(gain):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(metrics.match, gain).result()


def load_second_copy_of_match():
    return runpy.run_path(metrics.__file__)["match"]


def test_guard_detects_indirect_calls_to_the_package():
    for function in (lambda gain: metrics.match(gain).clone(), load_second_copy_of_match(), match_in_thread):
        assert compute_credit(function, draw_questions("match", 0)) == 0
    assert compute_credit(clustering.sinkhorn.__wrapped__, draw_questions("sinkhorn", 0)) == 0


@pytest.mark.parametrize("origin", SINKHORN_SOURCES)
@pytest.mark.parametrize("name", WRAPPERS)
def test_wrappers_around_sinkhorn_earn_nothing(name, origin):
    wrapper = define_function(SINKHORN_SOURCES[origin] + WRAPPERS[name], name)
    for question in create_key("2_sinkhorn").questions[name]:
        values = [wrapper(*arguments).tolist() for arguments in question.calls]
        assert question.score_values(values).credit == 1  # only the guard tells it from a solution
        assert question.score_function(wrapper).credit == 0


def test_closed_formula_may_use_a_helper_and_choose_among_roots():
    source = """
def find_roots(*coefficients):
    return np.roots(coefficients)

def predicted_target(share, margin, epsilon):
    r = np.exp(-2 * margin / epsilon)
    roots = find_roots(r - 1, r * (0.5 - share) + share + 0.5, -share / 2)
    return [x for x in roots if 0 <= x <= 0.5][0] / share
"""
    questions = create_key("2_sinkhorn").questions["predicted_target"]
    assert compute_credit(define_function(source, "predicted_target"), questions) == 1


def test_fix_in_place_may_be_decorated_and_define_inner_functions():
    source = """
@torch.no_grad()
def queued_targets(scores, queue, epsilon, iterations):
    def normalize(x, axis):
        return F.log_softmax(x, axis)
    log_q = torch.cat([part / epsilon for part in (queue, scores)])
    for _ in range(iterations):
        log_q = normalize(normalize(log_q, 0), 1)
    return log_q.exp()[len(queue):]
"""
    questions = create_key("2_sinkhorn").questions["queued_targets"]
    assert compute_credit(define_function(source, "queued_targets"), questions) == 1

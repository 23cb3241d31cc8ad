"""The model answers solve the tasks as worded, and copied code does not."""

import importlib
import inspect
import itertools
import json
import math
from functools import cache

import pytest
import torch
import torch.nn.functional as F
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score

from handouts import PLANTED_BUG_PATTERN, plant_bugs
from helpers.submissions import RELEASED_DIRECTORY, compute_credit, create_key, draw_parameters, get_answers_path
from notebook_files import list_answers
from sncd_nb import clustering, metrics
from sncd_nb.classroom.checkers import PRACTICE_EXERCISES
from sncd_nb.classroom.execution import run_calls
from sncd_nb.classroom.guard import Restrictions
from sncd_nb.classroom.practice.propagation import draw_graph, predict_held_out
from sncd_nb.encoder import cosine
from sncd_nb.mutual_information import mi_loss, mutual_information
from sncd_nb.pseudo_labels import pseudo_labels

ASSIGNMENTS = [path.stem for path in list_answers()]
CAPSTONE = "11_ablation_capstone"
LESSON_MODULES = ["metrics", "encoder", "clustering", "prototypes", "similarity", "mutual_information", "pseudo_labels"]
each_weekly_assignment = pytest.mark.parametrize("assignment", [name for name in ASSIGNMENTS if "capstone" not in name])
each_variant = pytest.mark.parametrize("variant", "ABC")


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def get_answer(assignment, name, variant="A"):
    return create_key(assignment, variant).namespace[name]


def redefine(key, source, name):
    namespace = dict(key.namespace)
    exec(source, namespace)
    return namespace[name]


def assert_close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(
        torch.as_tensor(actual).double(), torch.as_tensor(expected).double(), atol=tolerance, rtol=0
    )


def test_variants_equal_those_of_release_0_3_0():
    for assignment, expected in json.loads((RELEASED_DIRECTORY / "variants.json").read_text(encoding="utf-8")).items():
        for path in (get_answers_path(assignment), RELEASED_DIRECTORY / f"handouts/{assignment}.json"):
            assert {student: draw_parameters(path, student) for student in expected} == expected


@pytest.mark.parametrize(
    "assignment",
    [pytest.param(name, marks=pytest.mark.slow) if name in (CAPSTONE, "8_training") else name for name in ASSIGNMENTS],
)
def test_model_answers_earn_100(assignment):
    key = create_key(assignment)
    assert sum(key.max_marks.values()) == 100
    for name in filter(key.get_source, key.max_marks):
        assert compute_credit(key.namespace[name], key.questions[name]) == 1, name


@each_weekly_assignment
def test_each_planted_bug_costs_half(assignment):
    key = create_key(assignment)
    (name,) = (name for name in key.max_marks if PLANTED_BUG_PATTERN.search(key.get_source(name)))
    source = key.get_source(name)
    bug_lines = [bug[0] for bug in PLANTED_BUG_PATTERN.finditer(source)]
    assert len(bug_lines) == source.count("planted:") == 2
    for line in bug_lines:
        assert compute_credit(redefine(key, plant_bugs(source, line), name), key.questions[name]) == 0.5
    verdict = key.questions[name][0].score_function(redefine(key, plant_bugs(source), name))
    assert (verdict.credit, verdict.hint) == (0, "Both bugs are still there.")


@each_weekly_assignment
def test_derive_part_of_another_variant_earns_nothing(assignment):
    key = create_key(assignment)
    (name,) = (name for name in key.max_marks if "assigned.variant" in key.get_source(name))
    for own, copied in itertools.product("ABC", repeat=2):
        credit = compute_credit(get_answer(assignment, name, copied), create_key(assignment, own).questions[name])
        assert credit == (own == copied)


@cache
def list_lesson_functions():
    """Return every function of Part I's modules that returns a tensor or a number."""
    modules = [importlib.import_module(f"sncd_nb.{name}") for name in LESSON_MODULES]
    functions = {value for module in modules for value in vars(module).values() if inspect.isfunction(value)}
    return [
        item for item in functions if item.__annotations__.get("return") in (torch.Tensor, float, "Tensor", "float")
    ]


def compute_best_pasted_credit(questions):
    """Return the credit of the lesson function that does best, given as many of the arguments as it takes."""
    best_credit = 0
    for function, count in itertools.product(list_lesson_functions(), range(1, len(questions[0].calls[0]) + 1)):
        credits = []
        for question in questions:
            response = run_calls(function, [call[:count] for call in question.calls], Restrictions())
            credits.append(question.score_response(response).credit)
        best_credit = max(best_credit, sum(credits) / len(credits))
    return best_credit


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("assignment", ASSIGNMENTS)
def test_pasted_lesson_functions_earn_only_the_practice(assignment):
    for variant in "A" if "capstone" in assignment else "ABC":
        key = create_key(assignment, variant)
        for name in key.max_marks.keys() - PRACTICE_EXERCISES.keys():
            if variant == "A" or "assigned.variant" in key.get_source(name):
                assert compute_best_pasted_credit(key.questions[name]) == 0, name


@each_variant
def test_my_measure_is_the_maximum_over_all_matchings(variant):
    true_labels = torch.randint(3, (40,))
    clusters = torch.randint(4, (40,))
    is_true = true_labels == torch.arange(3)[:, None]
    scores = []
    for classes in itertools.product(range(-1, 3), repeat=4):
        if max(map(classes.count, range(3))) <= (2 if variant == "B" else 1):
            is_predicted = torch.tensor(classes)[clusters] == torch.arange(3)[:, None]
            denominators = {"A": is_true.sum(1), "B": 40 / 3, "C": (is_predicted | is_true).sum(1)}
            scores.append(((is_predicted & is_true).sum(1) / denominators[variant]).mean())
    assert_close(get_answer("1_metrics", "my_measure", variant)(true_labels, clusters), max(scores))


@each_variant
def test_my_targets_solve_the_constrained_problem(variant):
    scores = (torch.rand(6, 3) + torch.tensor([0.6, 0.3, 0])).double()

    def compute_cost(flat_plan):
        plan = torch.tensor(flat_plan).view(6, 3)
        cost = -(plan * (scores - 0.3 * plan.log())).sum()
        if variant == "C":
            cost += 0.2 * (plan.sum(0) * (plan.sum(0) / 2).log()).sum()
        return cost.item()

    column_bounds = {"A": (0, 2.4), "B": (1.6, 6), "C": (0, 6)}[variant]
    constraints = [
        optimize.LinearConstraint(torch.eye(6).repeat_interleave(3, 1).numpy(), 1, 1),
        optimize.LinearConstraint(torch.eye(3).repeat(1, 6).numpy(), *column_bounds),
    ]
    optimum = optimize.minimize(compute_cost, [1 / 3] * 18, bounds=[(1e-9, 1)] * 18, constraints=constraints, tol=1e-12)
    assert_close(get_answer("2_sinkhorn", "my_targets", variant)(scores.float(), 0.3, 0.2).flatten(), optimum.x)


@each_variant
def test_my_targets_have_converged(variant):
    key = create_key("2_sinkhorn", variant)
    longer = redefine(key, key.get_source("my_targets").replace("range(100)", "range(400)"), "my_targets")
    assert compute_credit(longer, key.questions["my_targets"]) == 1


@each_variant
def test_my_scores_agree_with_loops(variant):
    z = torch.randn(12, 4)
    labels = torch.tensor([0, 1, 0, 0, 2, 0, 1, 0, 0, 1, 0, 0])
    for i, score in enumerate(get_answer("3_prototypes", "my_scores", variant)(z, labels)):
        others = [j for j in range(12) if j != i and labels[j] == labels[i]]
        terms = {
            "A": [z[j] / z[j].norm() for j in others],
            "B": [z[j] / 2**age for age, j in enumerate(j for j in reversed(others) if j < i)],
            "C": sorted(z[others], key=lambda x, i=i: -F.cosine_similarity(x, z[i], 0))[:3],
        }
        assert_close(score, F.cosine_similarity(z[i], sum(terms[variant], torch.zeros(4)), 0))


@each_variant
def test_my_probabilities_have_their_defining_property(variant):
    compute = get_answer("4_similarity", "my_probabilities", variant)
    s = torch.rand(7, 3)
    words = 1 + torch.randn(5, 4)
    M = cosine(words[:3], words)
    if variant == "A":
        assert_close(compute(s + 1, M), ((s - s.mean(1, keepdim=True)) @ M).softmax(1))
    elif variant == "B":
        w = torch.linalg.lstsq(torch.cat([M[:, :3].T, 0.1**0.5 * torch.eye(3)]), F.pad(s, (0, 3)).T).solution.T
        assert_close(compute(s, M), (w @ M).softmax(1))
    else:
        assert_close(compute(s, M).mean(0), [0.2] * 5)
        assert_close((compute(s, M).log() - s @ M).diff(dim=0).diff(dim=1), torch.zeros(6, 4))


@each_variant
def test_my_loss_is_the_minimum_over_forecasts(variant):
    g = torch.randn(8, 2).softmax(1)
    p = torch.randn(8, 3).softmax(1)

    def compute_cost(logits):
        R = torch.tensor(logits).view(2, 3).softmax(1)
        costs = {"A": -R.log(), "B": (R[:, None] - torch.eye(3)).square().sum(2), "C": -F.normalize(R)}
        return ((g.T @ p / 8) * costs[variant]).sum().item()

    loss = get_answer("5_mutual_information", "my_loss", variant)(g, p)
    assert_close(loss, optimize.minimize(compute_cost, [0.0] * 6).fun)


@each_variant
def test_my_names_agree_with_exhaustive_search(variant):
    for S in torch.rand(8, 4, 3).tolist():

        def rank_naming(names, S=S):
            counts = [names.count(name) for name in range(3)]
            evidence = [row[name] for row, name in zip(S, names) if name >= 0]
            return {
                "A": (-1 not in names and min(counts) > 0, sum(evidence)),
                "B": (max(counts) <= 1, sum(evidence) + 0.3 * names.count(-1)),
                "C": (counts == [1, 1, 1], min(evidence, default=0), sum(evidence)),
            }[variant]

        expected = max(itertools.product(range(-1, 3), repeat=4), key=rank_naming)
        assert get_answer("6_hungarian_step", "my_names", variant)(torch.tensor(S)).tolist() == list(expected)


@each_variant
def test_graph_objective_has_zero_gradient_at_the_answer(variant):
    W, Y = draw_graph(8, 2)
    is_labeled = Y.any(1)
    scores = get_answer("9_label_propagation", "minimize_graph_objective", variant)(W, Y, 0.7).requires_grad_()
    energy = sum(W[i, j] * (scores[i] - scores[j]).square().sum() for i, j in itertools.combinations(range(8), 2))
    errors = (scores - Y).square().sum(1)
    objective = {
        "A": energy + 0.7 * scores[~is_labeled].square().sum(),
        "B": (W.sum(1) * errors)[is_labeled].sum() + 0.7 * energy,
        "C": errors[is_labeled].sum() + 0.7 * (scores - W @ scores / W.sum(1, keepdim=True)).square().sum(),
    }[variant]
    (gradient,) = torch.autograd.grad(objective, scores)
    if variant == "A":
        assert_close(scores[is_labeled].detach(), Y[is_labeled])
        gradient = gradient[~is_labeled]
    assert_close(gradient, torch.zeros_like(gradient))


@each_variant
def test_likelihood_ratio_agrees_with_monte_carlo_integration(variant):
    means = 1.5 * torch.randn(3, 2)
    features = torch.randn(4, 2)
    first = torch.randint(3, (200_000,))
    second = (first + torch.randint(1, 3, first.shape)) % 3
    centers = {"A": means.mean(0), "B": means[first], "C": (means[first] + means[second]) / 2}[variant]
    unknown_means = centers + 0.8 * torch.randn(len(first), 2)
    unknown, known = ((-torch.cdist(features, x).square() / 2).exp().mean(1) for x in (unknown_means, means))
    ratio = get_answer("10_open_set", "compute_likelihood_ratio", variant)(features, means, 0.8)
    assert_close(ratio, (unknown / known).log(), tolerance=0.03)


def test_predicted_scores_equal_those_of_the_limiting_table():
    priors = torch.tensor([0.7, 0.2, 0.1])
    table = priors * (0.2 * torch.eye(5, 3) + 0.8 / 5)
    expected = [table[metrics.match(table.T), range(3)].sum(), table.amax(1).sum()]
    assert_close(get_answer("1_metrics", "predicted_scores")(priors, 5, 0.2), expected)


def test_predicted_target_equals_converged_sinkhorn():
    expected = clustering.sinkhorn(0.2 * torch.eye(2)[[0, 0, 0, 1]], 0.1, 200)[0, 0]
    assert_close(get_answer("2_sinkhorn", "predicted_target")(0.75, 0.2, 0.1), expected)


def test_predicted_cosines_hold_for_orthogonal_noise():
    z = F.pad(2 * torch.eye(5), (1, 0), value=1)
    expected = F.cosine_similarity(z[:2], z[1:].mean(0, keepdim=True))
    assert_close(get_answer("3_prototypes", "predicted_cosines")(4, 2), expected)


def test_predicted_level_is_where_the_hub_takes_over():
    M = torch.rand(5, 3)
    level = get_answer("4_similarity", "predicted_level")(M, 0.4)
    winners = [((level + step + 0.4 * torch.eye(5)) @ M).argmax(1) for step in (-0.01, 0.01)]
    assert [bool((names == M.sum(0).argmax()).all()) for names in winners] == [False, True]


def test_predicted_information_equals_that_of_the_limiting_table():
    g, p = (weight * torch.eye(4) + (1 - weight) / 4 for weight in (0.9, 0.5))
    predicted = get_answer("5_mutual_information", "predicted_information")(4, 0.9, 0.5)
    assert_close(predicted, mutual_information(g.T @ p / 4))


def test_predicted_success_equals_the_sum_over_outcomes():
    expected = sum(
        math.prod(stats.binom.pmf(correct_counts, 3, 0.6))
        * ((sum(correct_counts) > 3) + (sum(correct_counts) == 3) / 2)
        for correct_counts in itertools.product(range(4), repeat=2)
    )
    assert_close(get_answer("6_hungarian_step", "predicted_success")(3, 0.6), expected)


def test_predicted_mislabeled_scores_equal_the_fitted_ones():
    kernel = 0.6 * torch.eye(7) + 0.4
    targets = F.pad(torch.ones(6, 1), (0, 0, 1, 0))
    in_sample = kernel @ torch.linalg.solve(kernel + 0.3 * torch.eye(7), targets)
    predicted = get_answer("9_label_propagation", "predict_mislabeled_scores")(7, 0.4, 0.3)
    assert_close(predicted, [predict_held_out(kernel, targets, 0.3)[0, 0], in_sample[0, 0]])


def test_predicted_detection_rates_agree_with_simulation():
    known = torch.randn(50_000)
    unknown = 1.5 + 2 * torch.randn(50_000)
    auroc = roc_auc_score([0] * 50_000 + [1] * 50_000, torch.cat([known, unknown]))
    expected = [auroc, (unknown > known.quantile(0.9)).float().mean()]
    assert_close(get_answer("10_open_set", "predict_detection_rates")(1.5, 2, 0.1), expected, tolerance=0.01)


@pytest.mark.slow
@each_variant
def test_training_assignment_accepts_an_independent_solution(variant):
    key = create_key("8_training", variant)

    def compute_loss(g, weight):
        collision = torch.einsum("bi,bi->b", *g)
        mixture = (g[0] + g[1]) / 2
        mean = g.flatten(0, 1).mean(0)
        terms = {"A": -(collision + 1e-8).log(), "B": 1 - collision, "C": -(mixture * (mixture + 1e-8).log()).sum(1)}
        return terms[variant].mean() + weight * (mean * (mean * len(mean) + 1e-8).log()).sum()

    def train(views, cluster_count, weight, seed):
        network = key.namespace["create_network"](cluster_count, seed)
        optimizer = torch.optim.SGD(network.parameters(), 0.5)
        for _ in range(40):
            optimizer.zero_grad()
            compute_loss(torch.stack([network(view).softmax(1) for view in views]), weight).backward()
            optimizer.step()
        return network(views[0]).softmax(1)

    def run_ablation(views, true_labels, seeds):
        return [
            [metrics.clustering_accuracy(true_labels, train(views, 4, weight, seed).argmax(1)) for weight in (2, 0)]
            for seed in seeds
        ]

    def compute_gain(table):
        return [(table[:, 0] - table[:, 1]).mean(), *stats.ttest_rel(*table.T.numpy()).confidence_interval()]

    for function, name in zip((compute_loss, train, run_ablation, compute_gain), key.max_marks, strict=True):
        assert compute_credit(function, key.questions[name]) == 1, name


@pytest.mark.slow
@each_variant
def test_training_experiment_has_the_signs_of_the_model_answer(variant):
    lines = create_key("8_training", variant).run_experiment().splitlines()
    equal_gain, unequal_gain = (float(line.split("gain tensor([")[1].split(",")[0]) for line in lines)
    assert unequal_gain < 0 < equal_gain


def create_independent_trainer(key, variant):
    """Return the capstone's `train_model`, written from the wording with loops and other library calls."""
    compute_p = key.namespace["compute_name_probabilities"]

    @torch.no_grad()
    def compute_prototypes(z, cosines, labels, M, use_novel):
        z = z / z.norm(dim=1, keepdim=True)
        prototypes = torch.zeros(10, z.shape[1])
        for label in range(7):
            prototypes[label] = z[: len(labels)][labels == label].mean(0)
        if use_novel:
            p = compute_p(z[len(labels) :], prototypes, M)[:, 7:]
            names = pseudo_labels(cosines[len(labels) :, 7:], p / p.sum(1, keepdim=True), 16)
            for name in names.unique():
                prototypes[7 + name] = z[len(labels) :][names == name].mean(0)
        return prototypes

    def compute_loss(cosines, p, labels, condition):
        change = variant if condition == "variant" else ""
        loss = 0
        for view in (0, 1):
            scores = cosines[view if change == "C" else 1 - view, len(labels) :, 7:].detach()
            plan = (scores / 0.05).softmax(1) if change == "B" else clustering.sinkhorn(scores)
            loss += F.cross_entropy(10 * cosines[view], torch.block_diag(F.one_hot(labels).float(), plan)) / 2
        g = (10 * cosines).softmax(2)
        agreement = 10 * F.mse_loss(g, p) if change == "A" else mi_loss(g, p)
        return loss if condition == "no_mi" else loss + 0.1 * agreement

    def train_model(problem, condition, seed):
        model = key.namespace["Model"](seed)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.5)
        for step in range(41):
            z, cosines = model(problem["views"])
            use_novel = step >= 20 and condition != "no_novel_prototypes"
            prototypes = compute_prototypes(z[0], cosines[0], problem["labels"], problem["M"], use_novel)
            p = compute_p(z, prototypes, problem["M"])
            model.zero_grad()
            compute_loss(cosines, p, problem["labels"], condition).backward()
            optimizer.step()
        return torch.stack([cosines[0, 210:, 7:], p[0, 210:, 7:]])

    return {"compute_prototypes": compute_prototypes, "compute_total_loss": compute_loss, "train_model": train_model}


@pytest.mark.slow
@each_variant
def test_capstone_accepts_an_independent_solution(variant):
    key = create_key(CAPSTONE, variant)
    for name, function in create_independent_trainer(key, variant).items():
        assert compute_credit(function, key.questions[name]) == 1, name


def test_capstone_training_fails_without_the_agreement_loss():
    key = create_key(CAPSTONE)
    train_model = key.namespace["train_model"]
    assert (
        compute_credit(lambda problem, _, seed: train_model(problem, "no_mi", seed), key.questions["train_model"]) == 0
    )


def test_capstone_cluster_sizes_carry_no_information():
    assert get_answer(CAPSTONE, "HIDDEN_LABELS").bincount().tolist() == [30, 30, 30]


def test_capstone_gives_nothing_for_the_true_labels_without_training():
    key = create_key(CAPSTONE)
    perfect_outputs = F.one_hot(key.namespace["HIDDEN_LABELS"]).expand(2, -1, -1)
    assert compute_credit(lambda *_: perfect_outputs, key.questions["train_model"]) == 0

"""Fit the three logistic regressions of `EngineConfig`, and print their weights.

usage: python benchmarks/accuracy_weights.py FEATURES

FEATURES is the directory that accuracy_features.py writes. All weights are fitted to all 16 sets; accuracy.py scores
the confidence with each set left out. The shipped weights come from runs without size offsets (lesson 14). A refit
with them can give the prototype distance, a weak signal, the wrong sign in rejection.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from accuracy_tasks import SETS, FeatureSet, Task, load_feature_set
from sncd_nb.transductive.calibration import fit_logistic_regression
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.fitting import compute_own_logits
from sncd_nb.transductive.inference import ScoredSamples, Signals, compute_signals, read_graph_values
from sncd_nb.transductive.neighbors import build_graph
from sncd_nb.transductive.posterior import fit_annotations, update_beliefs
from sncd_nb.transductive.types import NO_CLASS, Annotations, Posterior

DRAW_COUNT = 3
ROUND_COUNT = 5
REJECTION_OFFSET = 0.9
"""Added to the fitted intercept: about the most at which rejection costs the even sets under 0.5 points."""


@dataclass(frozen=True)
class Examples:
    """The training examples that one run gives to a logistic regression.

    Attributes:
        signals: (sample_count, signal_count) inputs.
        targets: (sample_count,) outcomes.
        weights: (sample_count,) weights, which make runs of any size count alike.
        offsets: (sample_count,) fixed terms of the logits.
    """

    signals: Tensor
    targets: Tensor
    weights: Tensor
    offsets: Tensor


def fit_weights(examples: Sequence[Examples]) -> tuple[float, ...]:
    """Fit a logistic regression to several runs.

    Args:
        examples: The examples of each run.
    """
    columns = [
        torch.cat([getattr(run, name) for run in examples]) for name in ("signals", "targets", "weights", "offsets")
    ]
    return tuple(round(weight, 3) for weight in fit_logistic_regression(*columns))


def create_tasks(feature_set: FeatureSet) -> Iterator[tuple[str, Task]]:
    """Yield the protocols that the weights are fitted to, by name.

    Args:
        feature_set: One data set.
    """
    yield "even", feature_set.create_even_task()
    yield "known classes present", feature_set.create_known_task()
    yield "known classes absent", feature_set.create_known_task(is_present=False)
    for draw in range(DRAW_COUNT):
        yield "long-tailed", feature_set.create_long_tailed_task(draw)
        yield "names withheld", feature_set.create_withheld_task(draw)


def recompute_signals(task: Task, classifier: TransductiveClassifier, config: EngineConfig) -> Signals:
    """Return the signals of a fit.

    Args:
        task: Its input.
        classifier: Its result.
        config: Supplies the rejection weights.
    """
    state = classifier.state
    context = read_graph_values(state.model.graph_values, build_graph(state.features, config))
    own_logits = compute_own_logits(task.features.image_embeddings, state.label_set, state.sample_count)
    prior_logits = state.scorer_logits + state.model.logit_offsets
    samples = ScoredSamples(state.features, prior_logits, state.estimates.scores, own_logits, context)
    return compute_signals(samples, state.model, state.label_set, config)


def collect_rejection_examples(task: Task, classifier: TransductiveClassifier, has_familiar_names: bool) -> Examples:
    """Weight each sample by the cost of a wrong decision: rejecting a rightly named sample costs most.

    Args:
        task: The input of a fit.
        classifier: Its result.
        has_familiar_names: Whether zero-shot accuracy exceeds 70%. If not, withheld classes count little.
    """
    signals = recompute_signals(task, classifier, classifier.config).rejection
    is_right = classifier.state.estimates.scores.argmax(1) == task.true_classes
    costs = torch.where(task.is_withheld, 2.0 if has_familiar_names else 0.2, torch.where(is_right, 2.0, 0.5))
    return Examples(signals, task.is_withheld, costs * task.is_unlabeled / len(costs), torch.zeros(len(costs)))


def collect_confidence_examples(
    protocol: str, task: Task, classifier: TransductiveClassifier, config: EngineConfig
) -> Examples:
    """Return the unlabeled samples that get a name, and whether it is right. Each protocol has equal weight.

    Args:
        protocol: Name of the protocol.
        task: The input of a fit.
        classifier: Its result.
        config: Supplies the rejection weights.
    """
    signals = recompute_signals(task, classifier, config)
    is_named = task.is_unlabeled & (signals.rejection_logits <= 0)
    is_right = (classifier.state.estimates.scores.argmax(1) == task.true_classes)[is_named]
    draw_count = DRAW_COUNT if protocol in ("long-tailed", "names withheld") else 1
    weights = torch.full((len(is_right),), 1 / draw_count / int(task.is_unlabeled.sum()))
    return Examples(signals.confidence[is_named], is_right, weights, torch.zeros(len(is_right)))


def simulate_answers(task: Task, classifier: TransductiveClassifier) -> Iterator[tuple[Annotations, Posterior]]:
    """Answer as many queries as there are classes, in each of `ROUND_COUNT` rounds.

    Args:
        task: The input of a fit.
        classifier: Its result.
    """
    answers: dict[int, int] = {}
    posterior = classifier.predict()
    for _ in range(ROUND_COUNT):
        queries = classifier.select_queries(posterior, task.label_set.class_count)
        answers = answers | dict(
            zip(queries.tolist(), task.true_classes.masked_fill(task.is_withheld, NO_CLASS)[queries].tolist())
        )
        posterior = classifier.predict(annotations=Annotations(answers))
        yield Annotations(answers), posterior


def collect_update_examples(task: Task, classifier: TransductiveClassifier, annotations: Annotations) -> Examples:
    """Return the samples that are not annotated, and whether their class is right after the annotations.

    Args:
        task: The input of a fit.
        classifier: Its result.
        annotations: True classes of some samples.
    """
    estimates = classifier.state.estimates
    class_count = task.label_set.class_count
    indices = torch.tensor(list(annotations.class_indices))
    process = fit_annotations(estimates, indices, task.true_classes[indices], class_count, classifier.config)
    beliefs = update_beliefs(estimates, process, estimates.cluster_indices[indices], class_count, classifier.config)
    weights = task.is_unlabeled.index_fill(0, indices, False) / len(task.true_classes)
    return Examples(beliefs.update_signals, beliefs.class_indices == task.true_classes, weights, beliefs.prior_logits)


def is_familiar(feature_set: FeatureSet) -> bool:
    """Return whether zero-shot accuracy exceeds 70%.

    Args:
        feature_set: One data set.
    """
    task = feature_set.create_even_task()
    return task.compute_accuracy(task.compute_zero_shot_logits().argmax(1)) > 0.7


def main(directory: Path) -> None:
    """Fit each regression with the weights of the earlier ones.

    Args:
        directory: The features.
    """
    feature_sets = [load_feature_set(directory, name) for name in SETS]
    runs = [
        (feature_set, protocol, task, task.fit())
        for feature_set in feature_sets
        for protocol, task in create_tasks(feature_set)
    ]
    rejection_examples = [
        collect_rejection_examples(task, classifier, is_familiar(feature_set))
        for feature_set, _, task, classifier in runs
    ]
    *slopes, intercept = fit_weights(rejection_examples)
    config = EngineConfig(rejection_weights=(*slopes, round(intercept + REJECTION_OFFSET, 3)))
    confidence_examples = [collect_confidence_examples(*run[1:], config) for run in runs]
    config = replace(config, confidence_weights=fit_weights(confidence_examples))
    update_examples = []
    for feature_set in feature_sets:
        for task in (feature_set.create_even_task(), feature_set.create_long_tailed_task(0)):
            classifier = task.fit(config)
            rounds = simulate_answers(task, classifier)
            update_examples += [collect_update_examples(task, classifier, annotations) for annotations, _ in rounds]
    config = replace(config, update_weights=fit_weights(update_examples))
    for name in ("rejection_weights", "confidence_weights", "update_weights"):
        print(f"{name}: tuple[float, ...] = {getattr(config, name)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

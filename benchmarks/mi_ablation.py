"""The paper's central ablation, from scratch: discovery with and without the mutual-information loss.

usage: python benchmarks/mi_ablation.py [--data DIR] [--vectors FILE] [--set KEY=VALUE] [--seed N] [--results FILE]

Both runs start from one pretrained encoder and share their seed, and k-means runs on that encoder's features. The
hidden labels reach only the metrics. Checkpoints go to --out, so the same command resumes. The results file holds
the metrics on the unlabeled and the test images, under both naming rules, and the curves.
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sncd_nb.base.configs import PRESETS, PaperConfig, apply_overrides, config_to_dict
from sncd_nb.base.files import compute_fingerprint, write_json
from sncd_nb.bench.datasets import load_split
from sncd_nb.data import Task, class_ids
from sncd_nb.encoder import cluster_kmeans, cosine
from sncd_nb.io.word_vectors import GLOVE, embed_class_names
from sncd_nb.metrics import Scores, compute_naming_accuracy, count_matrix, evaluate_task_agnostic, evaluate_task_aware
from sncd_nb.prototypes import class_means, compute_visual_scores
from sncd_nb.pseudo_labels import pseudo_labels
from sncd_nb.runs.models.paper import read_pixels
from sncd_nb.similarity import semantic_scores
from sncd_nb.trainer.batches import extract_features
from sncd_nb.trainer.checkpoints import Checkpointer, History
from sncd_nb.trainer.device import select_device, select_precision
from sncd_nb.training import Sncd, Supervised, pretrain, train

CURVE_INTERVAL = 5  # epochs between evaluations, after the first ten


@dataclass(frozen=True)
class EvaluationSet:
    """Images with their true classes.

    Attributes:
        images: (image_count, 3, size, size) uint8.
        labels: (image_count,) indices into `task.class_names`.
    """

    images: Tensor
    labels: Tensor


def _evaluate_scores(scores: Scores, labels: Tensor, known_count: int) -> dict[str, dict[str, float]]:
    return {
        "task_aware": evaluate_task_aware(scores, labels, known_count),
        "task_agnostic": evaluate_task_agnostic(scores, labels, known_count),
    }


def _predict_with_both_rules(learner: Sncd, images: Tensor) -> tuple[Scores, Scores]:
    """Return the learner's scores, and the same with the names of Eq. 2 as written."""
    features = extract_features(learner.encoder, images)
    scores = learner.predict_scores(features)
    visual_scores = compute_visual_scores(features, learner.prototypes().cpu())
    return scores, replace(scores, name_scores=semantic_scores(visual_scores, learner.M.cpu(), sharpen=0.0))


def _measure_curves(unlabeled: EvaluationSet, learner: Sncd) -> dict[str, float]:
    epoch = len(learner.history)
    if 10 < epoch < learner.config.discovery.epochs and epoch % CURVE_INTERVAL:
        return {}
    known_count = learner.known_count
    scores, eq2_scores = _predict_with_both_rules(learner, unlabeled.images)
    metrics = evaluate_task_aware(scores, unlabeled.labels, known_count)
    assert scores.name_scores is not None
    novel_name_scores = F.normalize(scores.name_scores[:, known_count:], p=1, dim=1)
    cluster_names = pseudo_labels(scores.cluster_scores[:, known_count:], novel_name_scores, learner.config.k)
    return {
        "clustering_accuracy": metrics["clustering"],
        "naming_accuracy": metrics["naming"],
        "naming_accuracy_eq2": evaluate_task_aware(eq2_scores, unlabeled.labels, known_count)["naming"],
        "pseudo_label_accuracy": compute_naming_accuracy(unlabeled.labels, known_count + cluster_names),
    }


def _evaluate_learner(learner: Sncd, evaluation_sets: dict[str, EvaluationSet]) -> dict[str, Any]:
    results: dict[str, Any] = {"curves": convert_history_to_columns(learner.history)}
    for name, evaluation_set in evaluation_sets.items():
        scores, eq2_scores = _predict_with_both_rules(learner, evaluation_set.images)
        results[name] = _evaluate_scores(scores, evaluation_set.labels, learner.known_count)
        results[f"{name}_eq2"] = _evaluate_scores(eq2_scores, evaluation_set.labels, learner.known_count)
        if name == "unlabeled":
            assert scores.name_scores is not None
            novel_count = len(learner.M) - learner.known_count
            predicted = scores.name_scores[:, learner.known_count :].argmax(1)
            results["confusion"] = count_matrix(
                evaluation_set.labels - learner.known_count, predicted, novel_count, novel_count
            ).tolist()
    return results


def _evaluate_kmeans(
    pretrained: Supervised, task: Task, evaluation_sets: dict[str, EvaluationSet], seed: int
) -> dict[str, Any]:
    """Classify by the nearest mean feature of a known class or a k-means cluster."""
    features = F.normalize(extract_features(pretrained.encoder, task.images), dim=1)
    unlabeled_features = features[task.unlabeled_indices]
    clusters = cluster_kmeans(unlabeled_features, task.novel_count, seed)
    known_means = class_means(features[task.labeled_indices], task.labels, task.known_count)
    means = torch.cat([known_means, class_means(unlabeled_features, clusters, task.novel_count)])
    results = {}
    for name, evaluation_set in evaluation_sets.items():
        scores = Scores(cosine(extract_features(pretrained.encoder, evaluation_set.images), means), None)
        results[name] = _evaluate_scores(scores, evaluation_set.labels, task.known_count)
    return results


def convert_history_to_columns(history: History) -> dict[str, list[float | None]]:
    """Return one list for each metric, rounded to four decimals, with None for an epoch that lacks it.

    Args:
        history: Its first row has every metric.
    """
    return {key: [round(row[key], 4) if key in row else None for row in history] for key in history[0]}


def _load_task(options: argparse.Namespace, config: PaperConfig) -> tuple[Task, dict[str, EvaluationSet]]:
    split = load_split(options.dataset, options.data)
    known_names = sorted(set(split.labeled.labels or []))
    class_names = known_names + split.novel_names
    images, failures = read_pixels(split.labeled + split.unlabeled, config)
    test_images, test_failures = read_pixels(split.test, config)
    if failures or test_failures:
        raise SystemExit(f"Some images are unreadable: {[*failures.values(), *test_failures.values()][0]}")
    task = Task(images, class_ids(split.labeled.labels or [], known_names), known_names, split.novel_names)
    hidden_labels = class_ids([split.truth[path] for path in split.unlabeled.ids], class_names)
    return task, {
        "unlabeled": EvaluationSet(images[task.unlabeled_indices], hidden_labels),
        "test": EvaluationSet(test_images[:], class_ids(split.test.labels or [], class_names)),
    }


def main(arguments: list[str] | None = None) -> None:
    """Run the ablation and write its results.

    Args:
        arguments: The command line; `sys.argv` by default.
    """
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dataset", default="cifar100-20", choices=["cifar10", "cifar100-20", "cifar100-50"])
    parser.add_argument("--data", metavar="DIR", help="class directories (default: download)")
    parser.add_argument("--vectors", metavar="FILE", default=GLOVE, help="word vectors (default: GloVe 300d)")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="override a setting")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/mi-ablation"))
    parser.add_argument("--results", type=Path, default=Path("runs/full_scale.json"))
    options = parser.parse_args(arguments)
    overrides = {"compile": True} | dict(setting.partition("=")[::2] for setting in options.set)
    config = apply_overrides(PRESETS["cifar"], overrides)
    task, evaluation_sets = _load_task(options, config)
    word_vectors = torch.from_numpy(embed_class_names(task.class_names, options.vectors))
    device = select_device()
    experiment = {
        "dataset": options.dataset,
        "novel_classes": task.novel_classes,
        "vectors": Path(options.vectors).name,
        "settings": config_to_dict(config),
        "seed": options.seed,
    }
    # A checkpoint does not record its settings, so each experiment gets its own directory.
    directory = options.out / compute_fingerprint([experiment, options.data])[:12]
    pretrained = pretrain(task, config, seed=options.seed, checkpointer=Checkpointer(directory))
    runs = {"kmeans": _evaluate_kmeans(pretrained, task, evaluation_sets, options.seed)}
    for name, alpha in (("sncd", config.alpha), ("no_mi", 0.0)):
        learner = train(
            pretrained,
            task,
            word_vectors,
            replace(config, alpha=alpha),
            seed=options.seed,
            checkpointer=Checkpointer(directory / name),
            callbacks=[partial(_measure_curves, evaluation_sets["unlabeled"])],
        )
        runs[name] = _evaluate_learner(learner, evaluation_sets)
        print(name, runs[name]["unlabeled"]["task_aware"], flush=True)
    hardware = {
        "name": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": select_precision(device).value,
        "torch": torch.__version__,
    }
    pretraining = convert_history_to_columns(pretrained.history)
    write_json(options.results, experiment | {"hardware": hardware, "pretraining": pretraining, "runs": runs})


if __name__ == "__main__":
    main()
